//! The pool that all reservations are made in.
//!
//! An operator that can spill has to leave some multiple of what it holds free. That is room for the copies which it makes as
//! it spills, and for the operators that come after it. One that holds little is let in even when the pool is full, since it
//! could not spill its way to less.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

#[derive(Debug)]
pub struct SharedPool {
    size: usize,
    used: AtomicUsize,
}

impl SharedPool {
    pub fn new(size: usize) -> Self {
        Self { size, used: AtomicUsize::new(0) }
    }
}

/// How many times its own size a consumer leaves free. DataFusion's operators are known only by their names.
fn margin(consumer: &MemoryConsumer) -> usize {
    match consumer.name() {
        // It hands on all that it holds as one batch, which the next operators copy.
        name if name.starts_with("Partial") && consumer.can_spill() => 8,
        name if name.contains("Aggregate") && consumer.can_spill() => 3,
        // With less, it merges fewer files at a time.
        name if name.starts_with("ExternalSorterMerge") => 1,
        _ => consumer.can_spill().into(),
    }
}

impl MemoryPool for SharedPool {
    fn name(&self) -> &str {
        "shared"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let own = reservation.size().saturating_add(bytes);
        let most = match reservation.size() <= self.size / 16 && own <= self.size / 4 {
            true => self.size + self.size / 4,
            false => self.size.saturating_sub(own.saturating_mul(margin(reservation.consumer()))),
        };
        let grown = |used: usize| used.checked_add(bytes).filter(|used| *used <= most);
        let refusal = |_| resources_datafusion_err!("{}", reservation.consumer().name());
        self.used.fetch_update(Relaxed, Relaxed, grown).map(drop).map_err(refusal)
    }

    fn reserved(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.size)
    }
}

impl fmt::Display for SharedPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
