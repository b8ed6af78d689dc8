use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use futures::{Stream, StreamExt};
use snowmelt_functions::TimeSettings;

use super::engine::Engine;
use super::error::{Error, Result};
use super::rows::{Column, Rows};
use super::session::{Session, guarded, name};
use crate::objects::stream::{self, Subscriber};
use crate::session::transaction::WriteSet;

impl Session {
    /// Reads a stream's changes, and keeps its other consumers waiting meanwhile. Only
    /// [`Consumption::commit`] consumes them; without that, the next reader gets them again.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> snowmelt::Result<()> {
    /// # let mut session = snowmelt::Engine::builder().open().await?.session();
    /// use futures::TryStreamExt;
    ///
    /// let script = "CREATE TABLE orders (id INT);
    ///               CREATE STREAM new_orders ON TABLE orders;
    ///               INSERT INTO orders VALUES (1), (2);";
    /// session.execute(script).await?;
    ///
    /// let mut changes = session.consume("new_orders").await?;
    /// let mut count = 0;
    /// while let Some(batch) = changes.try_next().await? {
    ///     count += batch.num_rows();
    /// }
    /// changes.commit().await?;
    ///
    /// assert_eq!(count, 2);
    /// assert_eq!(session.execute("SELECT * FROM new_orders").await?.num_rows(), 0);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn consume(&mut self, stream: &str) -> Result<Consumption<'_>> {
        let stream = name(stream)?;
        let (output, effects) = self
            .call(|mut context| async move { stream::consume(&mut context, &stream).await })
            .await?;
        let settings = self.context().await.current_time_settings();
        Ok(Consumption {
            session: self,
            rows: Rows::new(output, None, &settings),
            effects,
            read: Read::Partly,
        })
    }

    /// Follows a table, a dynamic table, or a view that a stream could be made on. Nothing is
    /// stored, so a subscription ends with its process; use a stream to go on after a restart.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> snowmelt::Result<()> {
    /// # let mut session = snowmelt::Engine::builder().open().await?.session();
    /// session.execute("CREATE TABLE stock AS SELECT 'bolt' AS part, 5 AS count").await?;
    /// let mut stock = session.subscribe("stock").await?;
    /// assert_eq!(stock.next().await?.into_answer().await?.num_rows(), 1);
    ///
    /// session.execute("UPDATE stock SET count = 4").await?;
    /// let change = stock.next().await?.into_answer().await?;
    /// assert_eq!(change.num_rows(), 2); // The old row as DELETE, and the new as INSERT.
    /// # Ok(())
    /// # }
    /// ```
    pub async fn subscribe(&mut self, table: &str) -> Result<Subscription> {
        let table = name(table)?;
        let follower =
            self.call(|context| async move { stream::subscribe(&context, &table) }).await?;
        Ok(Subscription { engine: self.engine.clone(), follower })
    }
}

/// A stream's pending changes, as Arrow batches with the columns of `SELECT * FROM stream`.
#[must_use = "the stream is consumed only by `commit`"]
pub struct Consumption<'a> {
    session: &'a mut Session,
    rows: Rows,
    effects: WriteSet,
    read: Read,
}

#[derive(Clone, Copy, PartialEq)]
enum Read {
    Partly,
    Wholly,
    Failed,
}

impl Consumption<'_> {
    /// The source's columns, and the three `METADATA$` columns.
    pub fn columns(&self) -> &[Column] {
        self.rows.columns()
    }

    /// Moves the stream's offset past these changes, which must have been read to their end.
    /// Inside a transaction it moves when that commits, together with the transaction's writes.
    pub async fn commit(self) -> Result<()> {
        if self.read != Read::Wholly {
            let problem = "The stream was not consumed: its changes were not read to their end.";
            return Err(Error::new(snowmelt_types::Error::invalid(problem)));
        }
        let finish = async { self.session.context().await.finish(self.effects).await };
        guarded(&self.session.engine.services.database, finish).await
    }
}

impl Stream for Consumption<'_> {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = ready!(self.rows.poll_next_unpin(context));
        self.read = match (&next, self.read) {
            (Some(Err(_)), _) => Read::Failed,
            (None, Read::Partly) => Read::Wholly,
            (_, read) => read,
        };
        Poll::Ready(next)
    }
}

impl fmt::Debug for Consumption<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumption").field("columns", &self.columns()).finish_non_exhaustive()
    }
}

/// Follows a table's changes. It holds their history as a stream would.
pub struct Subscription {
    engine: Engine,
    follower: Subscriber,
}

impl Subscription {
    /// The first call gives the table's rows as inserts. Each later one waits for a commit, and
    /// gives the net change since the call before, which may be empty. The columns are a stream's.
    ///
    /// Dropping the future loses no change, but rows that are dropped unread do not come again.
    pub async fn next(&mut self) -> Result<Rows> {
        let output = guarded(&self.engine.services.database, self.follower.next()).await?;
        Ok(Rows::new(output, None, &TimeSettings::utc()))
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
