use std::error::Error as StdError;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;

use snowmelt_types::Error as Cause;

use super::engine::{Engine, EngineBuilder};
use super::error::Error;
use super::rows::Answer;
use super::session::Session;
use crate::session::context::StatementContext;
use crate::session::native::NativeProcedure;

type Failure = Box<dyn StdError + Send + Sync>;

impl Engine {
    /// Gives an open engine the procedures of a builder.
    #[doc(hidden)]
    pub fn add_procedures(&self, builder: EngineBuilder) {
        self.services.procedures.write().extend(builder.0.procedures);
    }
}

impl EngineBuilder {
    /// Lets `CALL name(...)` run Rust, in any schema that has no SQL procedure of that name. The
    /// name has one part, and matches in any case. It is not stored, so register it at each opening.
    ///
    /// `body` is given the caller's session, and the arguments as one row. Its answer is that of the
    /// CALL, and its error fails the CALL. Transactions are scoped as in a SQL procedure.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> snowmelt::Result<()> {
    /// use snowmelt::{Engine, Statement};
    ///
    /// let builder = Engine::builder().procedure("shout", |session, arguments| {
    ///     Box::pin(async move {
    ///         let row = arguments.to_text()?.remove(0);
    ///         let [Some(text)] = row.as_slice() else { return Err("Give one string.".into()) };
    ///         let loud = Statement::new("SELECT ? AS shout").bind(text.to_uppercase());
    ///         Ok(session.query(loud).await?.into_answer().await?)
    ///     })
    /// });
    /// let answer = builder.open().await?.session().execute("CALL shout('thaw')").await?;
    /// assert_eq!(answer.to_text()?, [[Some("THAW".to_owned())]]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn procedure<F>(mut self, name: impl Into<String>, body: F) -> Self
    where
        F: for<'a> Fn(
                &'a mut Session,
                Answer,
            )
                -> Pin<Box<dyn Future<Output = Result<Answer, Failure>> + Send + 'a>>
            + Send
            + Sync
            + 'static,
    {
        let body = Arc::new(body);
        self.0.procedures.push(NativeProcedure {
            name: name.into(),
            body: Arc::new(move |context, arguments| {
                let body = body.clone();
                Box::pin(async move {
                    let mut loan = Loan::new(Engine::borrowed(context.services.clone()), context);
                    let answer = body(&mut loan.session, Answer::of(arguments)).await;
                    answer.map(Answer::into_table).map_err(|error| {
                        match error.downcast::<Error>() {
                            Ok(ours) => ours.cause,
                            Err(other) => Cause::data(other.to_string()),
                        }
                    })
                })
            }),
        });
        self
    }
}

/// The caller's context within a [`Session`]. It goes back even if the call is cancelled.
struct Loan<'a> {
    session: Session,
    home: &'a mut StatementContext,
}

impl<'a> Loan<'a> {
    fn new(engine: Engine, home: &'a mut StatementContext) -> Self {
        let session = Session::new(engine);
        mem::swap(&mut *session.context_now(), home);
        Self { session, home }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        mem::swap(&mut *self.session.context_now(), self.home);
    }
}
