use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;
use snowmelt_database::memory::Budget;
use snowmelt_database::threads::off_runtime;
use snowmelt_dataflow::{Cluster, Secret};
use snowmelt_refresh::checkpoints;
use snowmelt_refresh::refresher::Refresher;
use tokio_util::sync::DropGuard;

use super::error::{Error, Result};
use super::open::{close, open};
use super::options::Options;
use super::session::{Session, guarded};
use crate::background::{maintenance, scheduler};
use crate::execute::backup;
use crate::session::services::Services;
use crate::session::tasks::history;

/// An open database. Clones share it.
///
/// Call [`close`](Self::close) when done. Without that, the database closes in the background once
/// the last engine and session are dropped. Nothing that was acknowledged is lost either way.
#[derive(Clone)]
pub struct Engine {
    pub(crate) services: Arc<Services>,
    _stop_when_unused: Option<Arc<DropGuard>>,
}

impl Engine {
    /// The settings for opening a database.
    pub fn builder() -> EngineBuilder {
        EngineBuilder(Options::default())
    }

    /// A handle that does not keep the database open.
    pub(super) fn borrowed(services: Arc<Services>) -> Self {
        Self { services, _stop_when_unused: None }
    }

    /// A new session, in `SNOWMELT.PUBLIC`. Sessions run side by side.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// For a server, whose results share the engine's memory.
    #[doc(hidden)]
    pub fn memory(&self) -> Arc<Budget> {
        self.services.database.memory.clone()
    }

    /// Compacts every table now, and deletes the history that has expired. That also happens in
    /// the background whenever it is worth its cost.
    pub async fn compact(&self) -> Result<()> {
        maintenance::compact_all(&self.services).await.map_err(Error::new)
    }

    /// Copies the database, as of one commit, to a directory that is new or empty. Work goes on
    /// meanwhile. The copy is a database like any other.
    pub async fn backup(&self, directory: impl Into<PathBuf>) -> Result<()> {
        guarded(&self.services.database, backup::copy(&self.services.database, directory.into()))
            .await
    }

    /// Cancels the work under way, and releases the directory. Later calls on any session fail.
    pub async fn close(&self) -> Result<()> {
        self.closing().await
    }

    fn closing(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { close(&self.services).await.map_err(Error::new) })
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}

/// The settings for opening a database.
///
/// A simulated clock tests a week of a pipeline in a moment:
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> snowmelt::Result<()> {
/// let start = std::time::SystemTime::UNIX_EPOCH;
/// let engine = snowmelt::Engine::builder().simulated_clock(start).open().await?;
/// let script = "CALL SYSTEM$WAIT(7, 'DAYS'); SELECT CURRENT_DATE()";
/// let answer = engine.session().execute(script).await?;
/// assert_eq!(answer.to_text()?, [[Some("1970-01-08".to_owned())]]);
/// # engine.close().await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineBuilder(pub(super) Options);

impl EngineBuilder {
    /// Keeps the database in this directory, which is created if need be. Without one, it is
    /// temporary.
    pub fn directory(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.directory = Some(path.into());
        self
    }

    /// How many threads maintain dynamic tables, and how many a query uses. The default is one for
    /// each core, or fewer under a small memory limit.
    pub fn workers(mut self, workers: usize) -> Self {
        self.0.workers = Some(workers);
        self
    }

    /// Has these [`Worker`](crate::Worker)s maintain dynamic tables, in place of threads of this
    /// process. Each address is `host:port`, by which the workers must also reach each other.
    ///
    /// Opening does not wait for them. While one is lost, a refresh that needs it fails with
    /// [`Unavailable`](crate::ErrorKind::Unavailable), and all else goes on.
    pub fn cluster(mut self, addresses: impl IntoIterator<Item: ToString>, secret: &str) -> Self {
        let addresses =
            addresses.into_iter().map(|address| address.to_string().trim().into()).collect();
        self.0.cluster = Some(Secret::new(secret).and_then(|it| Cluster::new(addresses, it)));
        self
    }

    /// Bounds the engine's memory, in bytes. What does not fit is spilled to the database's directory,
    /// and a statement that cannot spill fails. The default is three quarters of the machine's or the
    /// container's memory, for each engine.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.0.memory_limit = Some(bytes);
        self
    }

    /// Uses a clock that stands still until `SYSTEM$WAIT` moves it. It starts at `start`, or at
    /// the database's last commit if that is later.
    pub fn simulated_clock(mut self, start: SystemTime) -> Self {
        self.0.simulated_start = Some(start.into());
        self
    }

    /// Whether dynamic tables refresh and tasks run in the background, as they do by default. If not, and always
    /// on a simulated clock, scheduled work happens only inside `SYSTEM$WAIT`.
    pub fn background_scheduler(mut self, enabled: bool) -> Self {
        self.0.background_scheduler = enabled;
        self
    }

    /// Whether to refuse what Snowflake would refuse, whatever the account's `STRICT_MODE` says.
    pub fn strict(mut self, enabled: bool) -> Self {
        self.0.is_strict = enabled;
        self
    }

    /// How long to wait for another process to release the directory. The default is not at all.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.0.lock_timeout = timeout;
        self
    }

    /// The name by which others who find the directory locked are told of this process.
    pub fn process_name(mut self, name: impl Into<String>) -> Self {
        self.0.process_name = name.into();
        self
    }

    /// Lets a local directory stand for a cloud URL such as `s3://bucket/path`, and for all below it.
    /// Stages, volumes and COPY INTO then use the directory, and not the network.
    pub fn map_url(mut self, url: impl Into<String>, directory: impl Into<PathBuf>) -> Self {
        self.0.mapped_urls.push((url.into(), directory.into()));
        self
    }

    /// Lets SQL reach no local files but those within these directories, which must exist, and
    /// within those of [`map_url`](Self::map_url). A link that leads elsewhere is not followed.
    pub fn confine_files(mut self, directories: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.0.allowed_directories = Some(directories.into_iter().map(Into::into).collect());
        self
    }

    /// Lets SQL reach no hosts but these, wherever a redirect or a catalog may point. Each is a name or an
    /// address, perhaps with a port, as in `10.0.0.7:9000`. `*.example.com` stands for every name below.
    pub fn confine_hosts(mut self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.allowed_hosts = Some(hosts.into_iter().map(Into::into).collect());
        self
    }

    /// Whether storage integrations, and volumes without keys, use this machine's own identity on AWS. That
    /// is looked for in the environment, and then at the cloud's metadata address. The default is no, and
    /// their requests are then unsigned.
    pub fn cloud_identity(mut self, enabled: bool) -> Self {
        self.0.lends_identity = enabled;
        self
    }

    /// Opens the database, or creates it.
    pub async fn open(self) -> Result<Engine> {
        self.opening().await
    }

    fn opening(self) -> BoxFuture<'static, Result<Engine>> {
        Box::pin(async move {
            let services = open(self.0).await.map_err(Error::new)?;
            let database = &services.database;
            history::recover(database).await.map_err(Error::new)?;
            database.spawn(maintenance::run(services.clone()));
            database.spawn(checkpoints::run(services.refresher.clone()));
            if services.schedules_in_background {
                database.spawn(off_runtime(scheduler::in_background(services.clone()).map(Ok)));
                database.spawn(warn_of_missing_workers(services.refresher.clone()));
            }
            let _stop_when_unused = Some(Arc::new(database.closing.clone().drop_guard()));
            Ok(Engine { services, _stop_when_unused })
        })
    }
}

async fn warn_of_missing_workers(refresher: Arc<Refresher>) {
    if let Some(Err(error)) =
        refresher.database.closing.run_until_cancelled(refresher.pool.connect()).await
    {
        tracing::warn!(error = error.message(), "dynamic tables cannot refresh yet");
    }
}
