//! How much state may stay on the heap.
//!
//! State is counted in the pool that queries draw on, so they get what it leaves. Nothing is evicted:
//! a chunk goes to a file or not as it is made, and merging makes every chunk anew in time.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use snowmelt_types::{Error, ErrorKind, Result};

use crate::sizes;

/// Left for a load's rows in flight, which nothing counts.
const IN_FLIGHT_BYTES: usize = if cfg!(test) { 0 } else { 128 << 20 };

/// The heap of all dataflows together.
#[derive(Debug)]
pub struct Memory {
    pool: Arc<dyn MemoryPool>,
    pool_bytes: usize,
    held: MemoryReservation,
}

impl Memory {
    pub fn new(pool: &Arc<dyn MemoryPool>) -> Self {
        let pool_bytes = match pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes,
            _ => usize::MAX,
        };
        let held = MemoryConsumer::new("operator state").register(pool);
        Self { pool: Arc::clone(pool), pool_bytes, held }
    }

    pub(crate) fn take(&self, bytes: usize) {
        self.held.grow(bytes);
    }

    pub(crate) fn give_back(&self, bytes: usize) {
        self.held.shrink(bytes);
    }

    fn is_beyond(&self, bytes: usize) -> bool {
        self.held.size() > bytes || self.pool.reserved() > self.pool_bytes
    }

    /// Whether a new chunk should go to a file. Those of loads and large merges go sooner, which
    /// leaves room for those of small refreshes, as they soon die.
    pub(crate) fn is_short(&self, is_bulk: bool) -> bool {
        let for_bulk = (self.pool_bytes / 5 * 2).saturating_sub(IN_FLIGHT_BYTES);
        let share = if is_bulk { for_bulk } else { for_bulk + self.pool_bytes / 5 };
        self.is_beyond(share.min(sizes().heap_bytes))
    }

    /// Fails if a recursion may grow no further.
    pub(crate) fn check_recursion(&self) -> Result<()> {
        if !self.is_beyond(self.pool_bytes) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Storage, "A recursion needs more memory than the limit allows.")
            .with_hint("Raise --memory-limit, or look for a cycle in the data."))
    }
}
