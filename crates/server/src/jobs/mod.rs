//! Statements that run apart from the requests that started them, and their results.
//!
//! A job has an id from its start. The engine gives its statement another at the end, which holds
//! the time of its commit. A client gets the second unless it had to be answered early, and both
//! lead to the job for as long as it is kept.

mod kept;
mod request_log;
mod work;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use axum::http::StatusCode;
use futures::FutureExt;
use parking_lot::Mutex;
use snowmelt::{Answer, Budget, Engine, Session, SessionStatus, Upload};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::kept::Kept;
pub use self::request_log::{Claim, RequestLog};
pub use self::work::Work;
use crate::access::secret;
use crate::failure::{Failure, Result, blocking_if};
use crate::metrics::StatementCounts;
use crate::settings::{GRACE, MAX_RUNNING};
use crate::wire::{Pages, Style};

pub type SharedSession = Arc<tokio::sync::Mutex<Session>>;

pub struct Job {
    pub id: String,
    /// The user whose it is. To any other it does not exist.
    holder: String,
    pub created: SystemTime,
    pub style: Style,
    /// Drivers fetch the pages of a result with this alone.
    pub page_key: String,
    pub cancel: CancellationToken,
    /// Whether a client was told to come back for the result.
    is_promised: AtomicBool,
    was_shown: AtomicBool,
    /// It failed, and is sure to have changed nothing.
    is_void: AtomicBool,
    /// The ids of a script's statements whose results are kept.
    pub finished: SetOnce<Vec<String>>,
    ended: SetOnce<Ended>,
}

pub struct Ended {
    /// The engine's, if it ran a statement.
    pub query_id: Option<String>,
    pub outcome: Result<Outcome>,
    /// As the statement left the session.
    pub session: Option<SessionAfter>,
}

#[derive(Clone)]
pub struct SessionAfter {
    pub status: SessionStatus,
    /// The values of [`DRIVER_PARAMETERS`].
    parameters: Vec<String>,
}

/// Those by which drivers read their answers.
#[rustfmt::skip]
const DRIVER_PARAMETERS: [&str; 13] = [
    "AUTOCOMMIT", "BINARY_OUTPUT_FORMAT", "DATE_OUTPUT_FORMAT", "GO_QUERY_RESULT_FORMAT", "JDBC_QUERY_RESULT_FORMAT",
    "JS_TREAT_INTEGER_AS_BIGINT", "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT", "TIMESTAMP_LTZ_OUTPUT_FORMAT",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT", "TIMESTAMP_OUTPUT_FORMAT", "TIMESTAMP_TZ_OUTPUT_FORMAT", "TIMEZONE", "TIME_OUTPUT_FORMAT",
];

impl SessionAfter {
    pub fn of(session: &Session) -> Self {
        let parameters =
            DRIVER_PARAMETERS.iter().map(|name| session.parameter(name).unwrap_or_default());
        Self { status: session.status(), parameters: parameters.collect() }
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        DRIVER_PARAMETERS.into_iter().zip(self.parameters.iter().map(String::as_str))
    }
}

pub enum Outcome {
    Rows(Box<Pages>),
    /// A PUT, whose files the client is yet to send.
    Upload(Upload),
    Download(snowmelt::Download),
    Several(Vec<Child>),
}

/// One of several statements. Its result is kept under its own id.
pub struct Child {
    pub id: String,
    pub kind: snowmelt::StatementKind,
}

impl Job {
    pub fn new(holder: &str, style: Style, cancel: CancellationToken) -> Arc<Self> {
        // As a point in history this lies in the far future, so it can never be taken for one.
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let id = Uuid::from_u64_pair(high >> 4 | 7 << 60, low).to_string();
        Self::with_id(id, holder, style, cancel)
    }

    fn with_id(id: String, holder: &str, style: Style, cancel: CancellationToken) -> Arc<Self> {
        let (is_promised, was_shown, is_void, finished, ended) = Default::default();
        let created = SystemTime::now();
        let page_key = secret();
        Arc::new(Self {
            id,
            holder: holder.into(),
            created,
            style,
            page_key,
            cancel,
            is_promised,
            was_shown,
            is_void,
            finished,
            ended,
        })
    }

    pub fn had_no_effect(&self) -> bool {
        self.ended().is_some() && self.is_void.load(Ordering::Relaxed)
    }

    pub fn ended(&self) -> Option<&Ended> {
        self.ended.get()
    }

    /// `None` means that the client is to be given the job's id, and to ask again.
    pub async fn wait(&self, patience: Duration) -> Option<&Ended> {
        let ended = match patience {
            Duration::ZERO => None,
            _ => timeout(patience, self.ended.wait()).await.ok(),
        };
        self.is_promised.fetch_or(ended.is_none(), Ordering::Relaxed);
        ended
    }

    pub fn promise(&self) {
        self.is_promised.store(true, Ordering::Relaxed);
    }

    /// Ends a job that was never started.
    pub fn refuse(&self, refusal: Failure) {
        let _ = self.ended.set(Ended { query_id: None, outcome: Err(refusal), session: None });
    }

    /// Writes a page. A large one takes many times its size meanwhile, and so waits its turn.
    pub async fn writing<T: Send + 'static>(
        self: Arc<Self>,
        is_large: bool,
        write: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let is_secret = |pages: &Pages| {
            pages.answer.kind() != snowmelt::StatementKind::Query
                && pages
                    .answer
                    .columns()
                    .iter()
                    .map(snowmelt::Column::name)
                    .eq(snowmelt::TOKEN_COLUMNS)
        };
        if self.pages().is_some_and(is_secret) && self.was_shown.swap(true, Ordering::Relaxed) {
            return Err(Failure::not_found("The secret of a token is shown only once."));
        }
        let turn = match self.pages().filter(|_| is_large) {
            Some(pages) => pages.writers.clone().acquire_owned().await.ok(),
            None => None,
        };
        blocking_if(is_large, move || (write(&self), turn).0).await
    }

    pub fn pages(&self) -> Option<&Pages> {
        match &self.ended()?.outcome {
            Ok(Outcome::Rows(pages)) => Some(pages),
            _ => None,
        }
    }
}

pub struct Jobs {
    kept: Mutex<Kept>,
    memory: Arc<Budget>,
    page_writers: Arc<Semaphore>,
    permits: Arc<Semaphore>,
    is_stopping: AtomicBool,
    cancel_all: CancellationToken,
    pub counts: StatementCounts,
}

/// The right to start a job.
pub struct JobPermit(OwnedSemaphorePermit);

impl Jobs {
    pub fn new(result_bytes: usize, memory: Arc<Budget>) -> Self {
        Self {
            kept: Kept::new(result_bytes, memory.limit()).into(),
            page_writers: Semaphore::new(memory.slots().div_ceil(2)).into(),
            memory,
            permits: Semaphore::new(MAX_RUNNING).into(),
            is_stopping: AtomicBool::new(false),
            cancel_all: CancellationToken::new(),
            counts: StatementCounts::default(),
        }
    }

    /// A session in which RESULT_SCAN and time travel know the ids of its user's kept jobs.
    pub fn session(self: &Arc<Self>, engine: &Engine, login: &snowmelt::Login) -> Result<Session> {
        let (mut session, holder) = (engine.session_for(login)?, login.holder());
        let jobs = Arc::downgrade(self);
        session.find_answers_with(move |id| -> Option<Answer> {
            Some(jobs.upgrade()?.find_for(&holder, id).ok()?.pages()?.answer.clone())
        });
        Ok(session)
    }

    /// Whoever's it is, for a request that has its key.
    pub fn find(&self, id: &str) -> Option<Arc<Job>> {
        self.kept.lock().find(id)
    }

    pub fn find_for(&self, holder: &str, id: &str) -> Result<Arc<Job>> {
        self.find(id).filter(|job| job.holder == holder).ok_or_else(|| {
            Failure::not_found(format!(
                "Statement {id} is unknown, or its result is no longer kept."
            ))
        })
    }

    /// The job that a request started when it was first sent.
    pub fn find_resent(&self, id: &str) -> Result<Arc<Job>> {
        self.kept.lock().find(id).ok_or_else(|| Failure::already_taken("earlier"))
    }

    pub fn permit(&self) -> Result<JobPermit> {
        if self.is_stopping.load(Ordering::Relaxed) {
            let refusal = Failure::busy("The server is stopping.");
            return Err(refusal.with_status(StatusCode::SERVICE_UNAVAILABLE));
        }
        self.permits.clone().try_acquire_owned().map(JobPermit).map_err(|_| {
            Failure::busy(format!(
                "The server has its limit of {MAX_RUNNING} statements under way."
            ))
        })
    }

    /// The jobs of one session run in the order of these calls.
    pub fn start(
        self: &Arc<Self>,
        permit: JobPermit,
        job: Arc<Job>,
        session: SharedSession,
        work: Work,
    ) {
        self.kept.lock().begin(&job);
        let turn = tokio::task::unconstrained(session.lock_owned());
        let mut turn = Box::pin(futures::future::maybe_done(turn));
        // One poll takes a place in the lock's queue.
        turn.as_mut().now_or_never();
        let turn = async move {
            turn.as_mut().await;
            turn.as_mut().take_output()
        };
        let jobs = self.clone();
        let start = Instant::now();
        tokio::spawn(async move {
            let run = AssertUnwindSafe(work.run(&jobs, &job, turn)).catch_unwind();
            let (ended, bytes) = run.await.unwrap_or_else(|_| {
                let outcome = Err(Failure::internal("Internal error: the statement panicked."));
                (Ended { query_id: None, outcome, session: None }, 0)
            });
            let code = ended.outcome.as_ref().err().map(|failure| &*failure.code);
            jobs.counts.note(code.is_none(), start.elapsed());
            let id = ended.query_id.as_ref().unwrap_or(&job.id);
            tracing::debug!(%id, error = code, took = ?start.elapsed(), "statement");
            jobs.kept.lock().end(&job, ended, bytes);
            drop(permit.0);
        });
    }

    /// Ends when the server gives up on what is under way.
    pub async fn given_up(&self) -> Failure {
        self.cancel_all.cancelled().await;
        let message = "The statement was cancelled, as the server is stopping.".into();
        Failure { message, ..Failure::cancelled() }
    }

    pub fn running(&self) -> usize {
        MAX_RUNNING - self.permits.available_permits()
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.lock().bytes()
    }

    pub fn forget_expired(&self) {
        self.kept.lock().forget_expired();
    }

    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let all_permits = || timeout(GRACE, self.permits.acquire_many(MAX_RUNNING as u32));
        if all_permits().await.is_err() {
            self.cancel_all.cancel();
            let _ = all_permits().await;
        }
    }
}
