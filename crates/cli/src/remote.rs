//! Calls of a server. Each blocks, and so has a thread of its own, for which Ctrl-C need not wait.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use snowmelt::Statement;
use snowmelt::arrow::array::StringArray;
use snowmelt_server::{Client, RemoteAnswer, RemoteSession};
use tokio::time::timeout;

use crate::arguments::ServerArguments;
use crate::environment;
use crate::failure::{Cut, Failure, Stop};
use crate::interrupts::Interrupts;
use crate::output::{Heading, Printer, ValueType};

/// A cancel can overtake its statement, and is then sent again.
const BETWEEN_CANCELS: Duration = Duration::from_millis(250);
const TIME_TO_LOG_OUT: Duration = Duration::from_secs(3);

pub fn client(server: &ServerArguments) -> Result<Client, Stop> {
    let missing = || Stop::fatal("Give the server's password in SNOWMELT_PASSWORD.");
    let password = environment::password()?.ok_or_else(missing)?;
    Ok(Client::new(server.url.as_deref().unwrap_or_default(), password, server.ca_cert.as_deref())?)
}

pub async fn call<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Stop> {
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(work()).is_ok());
    answer.await.map_err(Stop::fatal)
}

pub struct Remote {
    session: Arc<RemoteSession>,
    /// Where the relative paths of PUT and GET start.
    pub directory: PathBuf,
}

impl Remote {
    pub async fn log_in(server: &ServerArguments, user: Option<String>) -> Result<Self, Stop> {
        let client = client(server)?;
        let session = call(move || RemoteSession::log_in(client, user.as_deref())).await??;
        Ok(Self { session: session.into(), directory: ".".into() })
    }

    /// The server also ends a session that is left idle.
    pub async fn log_out(self) {
        let _ = timeout(TIME_TO_LOG_OUT, call(move || self.session.log_out())).await;
    }

    pub async fn answer(
        &self,
        statement: Statement,
        printer: &mut dyn Printer,
        interrupts: &Interrupts,
    ) -> Result<(), Cut> {
        let mut answer = self.run(statement, interrupts).await?;
        let headings = answer.columns.iter().map(|column| {
            let value_type = match &*column.kind {
                "fixed" | "real" => ValueType::Number,
                "boolean" => ValueType::Boolean,
                _ => ValueType::Text,
            };
            Heading { name: column.name.clone(), value_type }
        });
        printer.begin(headings.collect())?;
        // The first page is at hand, and is printed even after Ctrl-C, since its statement has had its effect.
        let mut page = self.session.next_page(&mut answer);
        while let Some(rows) = page.map_err(Failure::from)? {
            let column =
                |at: usize| StringArray::from_iter(rows.iter().map(|row| row.get(at)?.as_deref()));
            printer.rows(&Vec::from_iter((0..answer.columns.len()).map(column)))?;
            if !answer.has_more() {
                break;
            }
            let session = self.session.clone();
            (page, answer) =
                interrupts.allow(call(move || (session.next_page(&mut answer), answer))).await??;
        }
        Ok(printer.end()?)
    }

    /// After Ctrl-C it waits for the server, which alone knows whether the statement committed first.
    async fn run(
        &self,
        statement: Statement,
        interrupts: &Interrupts,
    ) -> Result<RemoteAnswer, Cut> {
        interrupts.allow(async {}).await?;
        let start = statement.start();
        let request = RemoteSession::new_request();
        let (session, id, directory) =
            (self.session.clone(), request.clone(), self.directory.clone());
        let mut running = pin!(call(move || session.run(statement.text(), &id, &directory)));
        let Ok(ended) = interrupts.allow(&mut running).await else {
            loop {
                let (session, id) = (self.session.clone(), request.clone());
                let _ = timeout(BETWEEN_CANCELS, call(move || session.cancel(&id))).await;
                if let Ok(ended) = timeout(BETWEEN_CANCELS, &mut running).await {
                    return ended?.map_err(|failure| match &*failure.code {
                        "000604" => Stop::Interrupted.into(),
                        _ => Failure::from(failure).into(),
                    });
                }
            }
        };
        ended?.map_err(|failure| {
            let failure = Failure::from(failure);
            // The server counts from the start of the statement.
            let (line, column) = failure.position.unwrap_or((1, 1));
            let column = if line == 1 { column + start.column - 1 } else { column };
            Failure { position: Some((line + start.line - 1, column)), ..failure }.into()
        })
    }
}
