//! The jobs that can still be asked for, within a limit of memory.
//!
//! A result counts from its first batch. Room is made by forgetting the oldest results: first those
//! that went out whole in their first answer, and are kept only in case that was lost.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::{Ended, Job};
use crate::failure::{Failure, Result};
use crate::settings::RESULT_LIFE;

/// About what a job with no rows takes.
pub const JOB_BYTES: usize = 2 << 10;
const DELIVERED_BYTES: usize = 64 << 20;

pub struct Kept {
    by_id: HashMap<String, Arc<Job>>,
    delivered: Queue,
    awaited: Queue,
    /// Of results that are still being computed.
    reserved: usize,
    limit: usize,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Arc<Job>, usize, Instant)>,
    bytes: usize,
}

impl Queue {
    fn forget_oldest(&mut self, by_id: &mut HashMap<String, Arc<Job>>) -> bool {
        let Some((job, bytes, _)) = self.jobs.pop_front() else { return false };
        self.bytes -= bytes;
        by_id.remove(&job.id);
        if let Some(id) = job.ended().and_then(|ended| ended.query_id.as_ref()) {
            by_id.remove(id);
        }
        true
    }
}

impl Kept {
    pub fn new(limit: usize) -> Self {
        let (by_id, delivered, awaited) = Default::default();
        Self { by_id, delivered, awaited, reserved: 0, limit }
    }

    pub fn find(&self, id: &str) -> Option<Arc<Job>> {
        self.by_id.get(id).cloned()
    }

    pub fn bytes(&self) -> usize {
        self.reserved + self.delivered.bytes + self.awaited.bytes
    }

    pub fn begin(&mut self, job: &Arc<Job>) {
        self.by_id.insert(job.id.clone(), job.clone());
    }

    /// The bytes go back by [`release`](Self::release), or stay with a job that ends.
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.reserved + bytes > self.limit {
            let problem = format!(
                "The result does not fit in the {} bytes that the server keeps for all results. \
                 Hint: Select less, unload it with COPY INTO, or raise --max-results.",
                self.limit
            );
            return Err(Failure::of_statement("390414", "54000", problem));
        }
        self.reserve_anyway(bytes);
        Ok(())
    }

    pub fn reserve_anyway(&mut self, bytes: usize) {
        self.reserved += bytes;
        while self.bytes() > self.limit
            && (self.delivered.forget_oldest(&mut self.by_id)
                || self.awaited.forget_oldest(&mut self.by_id))
        {}
    }

    pub fn release(&mut self, bytes: usize) {
        self.reserved -= bytes;
    }

    pub fn end(&mut self, job: &Arc<Job>, ended: Ended, reserved: usize) {
        let bytes = reserved + JOB_BYTES;
        self.reserve_anyway(JOB_BYTES);
        self.release(bytes);
        self.by_id.extend(ended.query_id.clone().map(|id| (id, job.clone())));
        let _ = job.ended.set(ended);
        let has_more_pages = job.pages().is_some_and(|pages| pages.len() > 1);
        let is_awaited = has_more_pages || job.is_promised.load(Ordering::Relaxed);
        let queue = if is_awaited { &mut self.awaited } else { &mut self.delivered };
        queue.jobs.push_back((job.clone(), bytes, Instant::now()));
        queue.bytes += bytes;
        while self.delivered.bytes > DELIVERED_BYTES {
            self.delivered.forget_oldest(&mut self.by_id);
        }
    }

    pub fn forget_expired(&mut self) {
        for queue in [&mut self.delivered, &mut self.awaited] {
            while queue.jobs.front().is_some_and(|(.., ended)| ended.elapsed() > RESULT_LIFE) {
                queue.forget_oldest(&mut self.by_id);
            }
        }
    }
}
