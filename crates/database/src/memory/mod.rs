//! The memory limit, as statements meet it.
//!
//! What grows with the data is reserved in one [pool](pool), and what the pool refuses goes to files that have no
//! names. So the system removes them when they are let go, even by a crash. The batches that a query has in flight are
//! not counted: instead, only so many large queries [run at once](admission).

mod admission;
mod files;
mod pool;
mod spool;

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use snowmelt_functions::from_datafusion;
use snowmelt_types::Result;

pub(crate) use self::admission::Admission;
use self::files::SpillFiles;
use self::pool::SharedPool;
pub use self::spool::{Held, Spool};

/// Without a limit of the user's, the cache gains little from more.
const DEFAULT_CACHE_BYTES: usize = 1 << 30;
/// About the most that a query has in flight for each worker, with as much again for the rest of the limit.
const BYTES_PER_PARTITION: usize = 64 << 20;

/// How the limit is shared out. Three sixteenths are left for what nothing counts.
#[derive(Clone, Copy)]
pub struct Shares {
    limit: Option<usize>,
    pub cache: usize,
}

impl Shares {
    pub fn new(given: Option<usize>, default: Option<usize>) -> Self {
        let limit = given.or(default);
        let cache = limit.unwrap_or(usize::MAX) / 16 * 3;
        Self { limit, cache: if given.is_some() { cache } else { cache.min(DEFAULT_CACHE_BYTES) } }
    }

    /// The most workers that have room for what they hold in flight.
    pub fn most_workers(self) -> usize {
        (self.limit.unwrap_or(usize::MAX) / BYTES_PER_PARTITION / 2).max(2)
    }

    /// For queries, results and operator state together.
    pub fn pool(self) -> Arc<dyn MemoryPool> {
        match self.limit {
            Some(limit) => Arc::new(SharedPool::new(limit / 8 * 5)),
            None => Arc::new(UnboundedMemoryPool::default()),
        }
    }
}

/// An engine's memory, and the place for what does not fit.
pub struct Budget {
    limit: usize,
    pub(crate) admission: Admission,
    pool: Arc<dyn MemoryPool>,
    files: Arc<SpillFiles>,
}

impl Budget {
    pub fn new(shares: Shares, directory: PathBuf, workers: usize) -> Arc<Self> {
        let limit = shares.limit.unwrap_or(usize::MAX);
        let admission = Admission::new((limit / BYTES_PER_PARTITION / workers).clamp(2, 1 << 16));
        Arc::new(Self {
            limit,
            admission,
            pool: shares.pool(),
            files: Arc::new(SpillFiles(directory)),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// How many large pieces of work have room side by side.
    pub fn slots(&self) -> usize {
        self.admission.slots
    }

    /// For DataFusion.
    pub fn runtime(&self) -> Result<Arc<RuntimeEnv>> {
        let disk = DiskManagerBuilder::default().with_temp_file_factory(self.files.clone());
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(self.pool.clone());
        runtime.with_disk_manager_builder(disk).build_arc().map_err(from_datafusion)
    }
}
