//! The sizes of the pieces in which work is done. No result depends on them.
//!
//! A test shrinks them, so that a few rows meet every boundary that millions would. They hold for a
//! whole process, and must be the same in all that share a cluster or a checkpoint.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

static CURRENT: OnceLock<Sizes> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    /// About how many rows an operator of a dataflow handles before it yields.
    pub step_rows: usize,
    /// The most rows of a chunk: enough to spread the overhead, few enough to stay in cache.
    pub chunk_rows: usize,
    /// So many steps of rows may always wait for the rest, before they are sorted.
    pub patient_steps: usize,
    /// How many ranges of hashes rows are dealt into, on all workers together.
    pub buckets: usize,
    /// So few rows are sorted by insertion, and scanned rather than summarised.
    pub near_rows: usize,
    /// Condensing gives up unless one in 32 of this many rows is a repeat.
    pub trial_rows: usize,
    /// With more runs than this, each lookup costs more than the merging that was put off.
    pub most_runs: usize,
    /// How many bits of a row's prefix hash its key, from 1 to 40.
    pub key_hash_bits: u32,
    /// How many bits of a row's prefix hash the whole row, up to 24.
    pub row_hash_bits: u32,
    /// Whether dataflows share their indexes of sources.
    pub shares_indexes: bool,
    /// State beyond this is spilled, whatever the memory limit.
    pub heap_bytes: usize,
    /// The cache of columns is no larger, whatever the memory limit.
    pub cache_bytes: usize,
    /// A smaller chunk is not worth a write.
    pub least_spilled_bytes: usize,
    /// A file of chunks is larger only if it holds a single one.
    pub file_bytes: usize,
    /// Smaller runs share a file. A larger one has its own, which goes when the run is merged.
    pub large_run_bytes: usize,
    /// The rows of a batch in a query.
    pub query_batch_rows: usize,
    pub query_partitions_per_worker: usize,
    /// A smaller share of a scan is not worth a thread.
    pub partition_rows: usize,
    /// A join in a query is partitioned unless one side has fewer rows.
    pub broadcast_rows: usize,
    /// A join or a set of distinct values in a query is no larger in memory, whatever the limit.
    pub operator_bytes: usize,
}

impl Sizes {
    pub const PRODUCTION: Self = Self {
        step_rows: 32_768,
        chunk_rows: 16_384,
        patient_steps: 32,
        buckets: 1024,
        near_rows: 20,
        trial_rows: 1024,
        most_runs: 14,
        key_hash_bits: 40,
        row_hash_bits: 24,
        shares_indexes: true,
        heap_bytes: usize::MAX,
        cache_bytes: usize::MAX,
        least_spilled_bytes: 2 << 10,
        file_bytes: 64 << 20,
        large_run_bytes: 1 << 20,
        query_batch_rows: 8192,
        query_partitions_per_worker: 1,
        partition_rows: 64 << 10,
        broadcast_rows: 1 << 20,
        operator_bytes: usize::MAX,
    };

    /// Those of production, unless others were adopted first.
    #[inline]
    pub fn current() -> &'static Self {
        CURRENT.get_or_init(|| Self::PRODUCTION)
    }

    /// For tests. It panics if other sizes are in use already.
    pub fn adopt(self) {
        assert_eq!(*CURRENT.get_or_init(|| self), self, "other sizes are in use");
    }
}
