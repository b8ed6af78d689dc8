use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use snowmelt_database::memory::Shares;
use snowmelt_dataflow::{Host, HostOptions, Memory, Secret};
use snowmelt_refresh::recipe;
use snowmelt_stages::failed;
use snowmelt_storage::{Store, StoreOptions};
use snowmelt_types::Timestamp;
use tempfile::TempDir;

use super::error::{Error, Result};
use super::memory::default_memory_limit;
use super::options::count_workers;

/// One process of a cluster. It holds a share of the state of dynamic tables, and does a share of
/// their refreshes, for an engine that names it in [`cluster`](crate::EngineBuilder::cluster).
///
/// Its connections are not encrypted, and so need a private network. When a peer is lost, timely's
/// threads end by panics. Those are contained, but the panic hook sees them.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> snowmelt::Result<()> {
/// let secret = "known to the cluster alone";
/// let any_port = ([127, 0, 0, 1], 0).into();
/// let worker = snowmelt::Worker::builder(secret).listen(any_port).bind().await?;
/// let engine = snowmelt::Engine::builder().cluster([worker.address()], secret).open().await?;
/// tokio::spawn(worker.run_until(std::future::pending()));
///
/// let script = "CREATE TABLE t AS SELECT 20 AS n;
///               CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' AS SELECT SUM(n) AS total FROM t;
///               SELECT * FROM d";
/// assert_eq!(engine.session().execute(script).await?.to_text()?, [[Some("20".to_owned())]]);
/// # engine.close().await
/// # }
/// ```
pub struct Worker {
    host: Host,
    temporary: Option<TempDir>,
}

impl Worker {
    /// The settings for a worker that serves whoever knows this secret, of at least 16 characters.
    pub fn builder(secret: &str) -> WorkerBuilder {
        WorkerBuilder {
            secret: Secret::new(secret),
            address: (Ipv4Addr::LOCALHOST, 8086).into(),
            directory: None,
            threads: None,
            memory_limit: None,
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.host.address()
    }

    /// Serves one engine after another, until `stop` ends.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.host.run(stop).await;
        let removed = self.temporary.map_or(Ok(()), TempDir::close);
        removed.map_err(|cause| Error::new(failed("delete", "its temporary directory", cause)))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// The settings for a [`Worker`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkerBuilder {
    secret: snowmelt_types::Result<Secret>,
    address: SocketAddr,
    directory: Option<PathBuf>,
    threads: Option<usize>,
    memory_limit: Option<usize>,
}

impl WorkerBuilder {
    /// The default is `127.0.0.1:8086`.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    /// Keeps checkpoints and spilled state in this directory. Without one they are temporary, and
    /// state is rebuilt after the worker restarts.
    pub fn directory(self, path: impl Into<PathBuf>) -> Self {
        Self { directory: Some(path.into()), ..self }
    }

    /// How many threads it offers. The default is one for each core, or fewer under a small memory limit.
    /// A cluster uses as many of each process as the one with the fewest has.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// As [`EngineBuilder::memory_limit`](crate::EngineBuilder::memory_limit), for this process.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Starts to listen. Connections wait for [`Worker::run_until`].
    pub async fn bind(self) -> Result<Worker> {
        self.build().await.map_err(Error::new)
    }

    async fn build(self) -> snowmelt_types::Result<Worker> {
        let shares = Shares::new(self.memory_limit, default_memory_limit());
        let secret = self.secret?;
        let threads = count_workers(self.threads, shares)?;
        let (directory, temporary) = match self.directory {
            Some(directory) => (directory, None),
            None => {
                let temporary = TempDir::with_prefix("snowmelt-worker-")
                    .map_err(|cause| failed("create", "a temporary directory", cause))?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let empty = Store::open(StoreOptions {
            directory: None,
            cache_bytes: 0,
            lock_timeout: Duration::ZERO,
            holder: String::new(),
            clock: Arc::new(|| Timestamp::MIN),
        })
        .await?;
        let snapshot = empty.snapshot();
        empty.close().await?;
        let host = Host::bind(HostOptions {
            address: self.address,
            secret,
            threads,
            directory,
            memory: Memory::new(&shares.pool()),
            planner: Box::new(move |bytes| recipe::plan(bytes, snapshot.clone())),
        });
        Ok(Worker { host: host.await?, temporary })
    }
}
