//! Lets only so many large queries run at once.
//!
//! Nothing waits for ever: a query may itself be waiting for the one that asks, or may never end. So the first in line
//! gives up waiting after a while, which doubles for each query that is running on those terms.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct Admission {
    pub slots: usize,
    free: Arc<Semaphore>,
    /// The queue. Each query that runs without a slot holds a clone.
    line: Mutex<Arc<()>>,
}

/// Held while a query runs.
pub struct Ticket {
    _slot: Result<OwnedSemaphorePermit, Arc<()>>,
}

impl Admission {
    pub fn new(slots: usize) -> Self {
        Self { slots, free: Semaphore::new(slots).into(), line: Mutex::default() }
    }

    pub async fn enter(&self) -> Ticket {
        let beyond = self.line.lock().await;
        let patience = PATIENCE * 2_u32.saturating_pow(Arc::strong_count(&beyond) as u32 - 1);
        let slot = timeout(patience, self.free.clone().acquire_owned()).await;
        Ticket { _slot: slot.ok().and_then(Result::ok).ok_or_else(|| beyond.clone()) }
    }
}
