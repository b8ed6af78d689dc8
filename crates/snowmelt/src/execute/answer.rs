//! What stands between a statement's rows and whoever asked for them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_types::{Error, ErrorKind, Result};
use tokio::time::{Instant, sleep_until};

use crate::database::Database;
use crate::output::Output;

/// When STATEMENT_TIMEOUT_IN_SECONDS ends a statement, in real time.
#[derive(Clone, Copy, Default)]
pub struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| (Instant::now() + timeout, timeout)))
    }

    /// Ends, with the reason, when the statement has to.
    async fn reached(self) -> Error {
        let Some((at, timeout)) = self.0 else { return std::future::pending().await };
        sleep_until(at).await;
        let seconds = timeout.as_secs();
        let problem =
            format!("The statement reached its timeout of {seconds} second(s), and was cancelled.");
        Error::new(ErrorKind::Cancelled, problem).with_code("000630", "57014")
    }

    pub async fn or(self, stop: impl Future<Output = ()>) -> Error {
        tokio::select! {
            reason = self.reached() => reason,
            () = stop => Error::new(ErrorKind::Cancelled, "The statement was cancelled."),
        }
    }

    async fn bound<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.reached() => Err(reason),
            done = work => done,
        }
    }
}

/// Holds each batch back until the sequence values that it may show can never be given again.
pub fn guarded(output: Output, database: Arc<Database>, deadline: Deadline) -> Output {
    let batches =
        stream::try_unfold((output.batches, database), move |(mut batches, database)| async move {
            let Some(batch) = deadline.bound(batches.try_next()).await? else { return Ok(None) };
            database.save_draws().await?;
            Ok(Some((batch, (batches, database))))
        });
    Output { batches: batches.boxed(), ..output }
}
