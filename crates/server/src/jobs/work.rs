//! What a job does: it waits for its session, runs its statements, and gathers their rows.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::StatusCode;
use snowmelt::arrow::array::RecordBatch;
use snowmelt::{Rows, Script, Session, Statement, StatementKind};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until};

use super::{Child, Ended, Job, Jobs, Outcome, SessionAfter};
use crate::context::Parameters;
use crate::failure::{Failure, Result};
use crate::wire::{Pages, Style};

pub struct Work {
    pub text: String,
    pub values: Option<RecordBatch>,
    /// How many statements the text is said to have, or 0 for any number. Otherwise the session says.
    pub count: Option<u64>,
    pub timeout: Option<Duration>,
    pub only_describes: bool,
    /// The most rows to answer with, whatever the session says.
    pub row_limit: Option<u64>,
    /// Asked for this statement alone.
    pub parameters: Parameters,
    pub ends_session: bool,
}

type Turn = OwnedMutexGuard<Session>;

/// A job under way.
struct RunningJob<'a> {
    jobs: &'a Jobs,
    job: &'a Job,
    deadline: Option<(Instant, Duration)>,
    query_id: Option<String>,
    session: Option<SessionAfter>,
    /// For the result in hand. It goes back unless it is taken.
    reserved: usize,
}

impl Work {
    /// Also gives the bytes that are reserved for the result.
    pub(super) async fn run(
        self,
        jobs: &Jobs,
        job: &Job,
        turn: impl Future<Output = Option<Turn>>,
    ) -> (Ended, usize) {
        let deadline = self.timeout.and_then(|it| Some((Instant::now().checked_add(it)?, it)));
        let mut run =
            RunningJob { jobs, job, deadline, query_id: None, session: None, reserved: 0 };
        let outcome = run.all(self, turn).await;
        let bytes = if outcome.is_ok() { std::mem::take(&mut run.reserved) } else { 0 };
        (Ended { query_id: run.query_id.take(), outcome, session: run.session.take() }, bytes)
    }

    fn statements(&self, session: &Session) -> Result<Vec<Statement>> {
        let changes = self.parameters.changes(session);
        if let Some((name, _)) = changes.iter().find(|(name, _)| {
            !name.ends_with("_TAG")
                && !name.ends_with("_RESULT_FORMAT")
                && !name.starts_with("CLIENT_")
        }) {
            return Err(Failure::unsupported(format!(
                "{name} for one statement. Use ALTER SESSION"
            )));
        }
        let count = self.count.or_else(|| session.parameter("MULTI_STATEMENT_COUNT")?.parse().ok());
        let mut script = Script::new();
        script.push(&self.text);
        let statements = Vec::from_iter(std::iter::from_fn(|| script.finish()));
        match (statements.len() as u64, count.unwrap_or(1)) {
            (0, _) => Err(Failure::of_statement("000900", "42601", "Empty SQL statement.")),
            (found, wanted) if wanted != 0 && found != wanted => {
                let problem = format!(
                    "Actual statement count {found} did not match the desired statement count \
                     {wanted}. Hint: Set MULTI_STATEMENT_COUNT to the number, or to 0 for any."
                );
                Err(Failure::of_statement("000008", "0A000", problem))
            }
            (2.., _) if self.values.is_some() || self.only_describes => Err(Failure::unsupported(
                "binding values to several statements, or describing them",
            )),
            _ => Ok(statements),
        }
    }

    fn check_ending(&self, session: &Session) -> Result<()> {
        if self.ends_session && session.status().is_in_transaction {
            let problem = "The request left a transaction open, which was rolled back. \
                           Hint: Send COMMIT in the same request.";
            return Err(Failure::of_statement("000625", "25000", problem));
        }
        Ok(())
    }
}

impl<'a> RunningJob<'a> {
    async fn all(
        &mut self,
        work: Work,
        turn: impl Future<Output = Option<Turn>>,
    ) -> Result<Outcome> {
        let mut session = tokio::select! {
            biased;
            stopped = self.stopped() => return Err(stopped),
            turn = turn => turn.ok_or_else(|| Failure::internal("The session is gone."))?,
        };
        let mut statements = work.statements(&session)?;
        if statements.len() > 1 {
            let outcome = self.several(&mut session, statements).await?;
            return work.check_ending(&session).map(|()| outcome);
        }
        let statement =
            work.values.iter().cloned().try_fold(statements.remove(0), Statement::bind_columns)?;
        let rows = match work.only_describes {
            true => session.describe(statement).await?,
            false if work.ends_session => self.begin_alone(&mut session, statement).await?,
            false => self.begin(&mut session, statement).await?,
        };
        work.check_ending(&session)?;
        // A query needs its session no longer, so the next can run beside it.
        drop(session);
        let is_query = rows.kind() == StatementKind::Query;
        let outcome = self.gather(rows.limited(work.row_limit.unwrap_or(0) as usize)).await;
        self.job.is_void.store(outcome.is_err() && is_query, Relaxed);
        outcome
    }

    /// Notes whether a failure has changed nothing. A block or a CALL keeps the statements that it finished.
    async fn begin_alone(&mut self, session: &mut Session, statement: Statement) -> Result<Rows> {
        let rows = self.begin(session, statement.clone()).await;
        if rows.is_err() {
            let is_void = tokio::select! {
                biased;
                _ = self.stopped() => false,
                described = session.describe(statement) => !described.is_ok_and(|it| it.kind() == StatementKind::Call),
            };
            self.job.is_void.store(is_void, Relaxed);
        }
        rows
    }

    /// Each result stays reserved until the last is in, so that none pushes out another.
    async fn several(&mut self, session: &mut Session, all: Vec<Statement>) -> Result<Outcome> {
        let mut results = Vec::new();
        for (statement, number) in all.into_iter().zip(1..) {
            let before = self.reserved;
            match self.child(session, statement).await {
                Ok((child, ended)) => results.push((child, ended, self.reserved - before)),
                Err(mut failure) => {
                    failure.message = format!("Statement {number} failed: {}", failure.message);
                    failure.parts = None;
                    // Snowflake's clients would never read them.
                    if matches!(self.job.style, Style::Text | Style::ExactText) {
                        self.keep(results);
                    }
                    return Err(failure);
                }
            }
        }
        Ok(Outcome::Several(self.keep(results)))
    }

    /// Makes each result a job of its own.
    fn keep(&mut self, results: Vec<(Child, Ended, usize)>) -> Vec<Child> {
        let mut kept = self.jobs.kept.lock();
        let mut children = Vec::new();
        for (child, ended, bytes) in results {
            let job = Job::with_id(
                child.id.clone(),
                &self.job.holder,
                self.job.style,
                Default::default(),
            );
            job.promise();
            kept.begin(&job);
            kept.end(&job, ended, bytes);
            self.reserved -= bytes;
            children.push(child);
        }
        self.job.finished.set(children.iter().map(|it| it.id.clone()).collect()).ok();
        children
    }

    async fn child(
        &mut self,
        session: &mut Session,
        statement: Statement,
    ) -> Result<(Child, Ended)> {
        let rows = self.begin(session, statement).await?;
        if rows.upload().is_some() || rows.download().is_some() {
            return Err(Failure::unsupported("PUT or GET as one of several statements"));
        }
        let kind = rows.kind();
        let outcome = Ok(self.gather(rows).await?);
        let id = self.query_id.take().ok_or_else(|| Failure::internal("A statement has no id."))?;
        Ok((Child { id, kind }, Ended { query_id: None, outcome, session: self.session.clone() }))
    }

    async fn begin(&mut self, session: &mut Session, statement: Statement) -> Result<Rows> {
        let stopped = self.stopped();
        let mut reason = None;
        let previous = session.status().last_query_id;
        let rows = session.query_until(statement, async { reason = Some(stopped.await) }).await;
        let after = SessionAfter::of(session);
        // One whose values are refused never starts, and gets no id.
        self.query_id =
            after.status.last_query_id.clone().filter(|id| Some(id) != previous.as_ref());
        self.session = Some(after);
        rows.map_err(|error| reason.unwrap_or_else(|| error.into()))
    }

    async fn gather(&mut self, rows: Rows) -> Result<Outcome> {
        if let Some(upload) = rows.upload() {
            return Ok(Outcome::Upload(upload));
        } else if let Some(download) = rows.download() {
            return Ok(Outcome::Download(download));
        }
        // Any other statement has had its effect, and so must not be said to have failed.
        let is_query = rows.kind() == StatementKind::Query;
        let stopped = self.stopped();
        let is_call = rows.kind() == StatementKind::Call;
        let answer = rows.into_spooled_answer(&self.jobs.memory, |bytes| {
            let mut kept = self.jobs.kept.lock();
            if is_query {
                kept.reserve(bytes)?
            } else if is_call {
                // Its rows can be those of any query.
                kept.reserve(bytes).map_err(|failure| Failure {
                    message: format!("The statement has run. {}", failure.message),
                    ..failure
                })?
            } else {
                kept.reserve_anyway(bytes)
            }
            self.reserved += bytes;
            Ok::<_, Failure>(())
        });
        tokio::select! {
            biased;
            stopped = stopped, if is_query => Err(stopped),
            answer = answer => answer.map(|(answer, held)| Outcome::Rows(Pages::new(answer, held, self.jobs.page_writers.clone()).into())),
        }
    }

    fn stopped(&self) -> impl Future<Output = Failure> + use<'a> {
        let Self { jobs, job, deadline, .. } = *self;
        let timed_out = async move {
            let Some((at, timeout)) = deadline else { return std::future::pending().await };
            sleep_until(at).await;
            let problem = format!(
                "The statement reached its timeout of {} second(s), and was cancelled.",
                timeout.as_secs()
            );
            Failure { message: problem, ..Failure::cancelled() }
                .with_status(StatusCode::REQUEST_TIMEOUT)
        };
        async move {
            tokio::select! {
                () = job.cancel.cancelled() => Failure::cancelled(),
                failure = jobs.given_up() => failure,
                failure = timed_out => failure,
            }
        }
    }
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        self.jobs.kept.lock().release(self.reserved);
    }
}
