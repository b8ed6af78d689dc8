//! The jobs that can still be asked for, within a limit on their size.
//!
//! A result counts from its first batch. Room is made by forgetting the oldest results: first those
//! that went out whole in their first answer, and are kept only in case that was lost. One that a
//! client may still be reading is not forgotten to make room.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Ended, Job};
use crate::failure::{Failure, Result};
use crate::settings::{MAX_RUNNING, RESULT_LIFE};
use crate::wire::Pages;

/// About what a job with no rows takes.
pub const JOB_BYTES: usize = 2 << 10;
const DELIVERED_BYTES: usize = 64 << 20;
/// A job may hold this much that does not spill.
const UNSPILLED_BYTES: usize = 16 << 10;
/// A result that is not read within this time is taken to be abandoned.
const TIME_TO_READ: Duration = Duration::from_secs(3600);

pub struct Kept {
    by_id: HashMap<String, Arc<Job>>,
    delivered: Queue,
    awaited: Queue,
    /// Of results that are still being computed.
    reserved: usize,
    limit: usize,
    /// The memory for what does not spill.
    heap: usize,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Arc<Job>, usize, Instant)>,
    bytes: usize,
}

fn is_spent((job, _, ended): &(Arc<Job>, usize, Instant)) -> bool {
    job.pages().is_some_and(Pages::were_all_taken) || ended.elapsed() > TIME_TO_READ
}

impl Queue {
    fn forget_oldest(&mut self, by_id: &mut HashMap<String, Arc<Job>>) -> bool {
        self.forget(0, by_id)
    }

    fn forget_oldest_spent(&mut self, by_id: &mut HashMap<String, Arc<Job>>) -> bool {
        let spent = self.jobs.iter().position(is_spent);
        spent.is_some_and(|position| self.forget(position, by_id))
    }

    fn forget(&mut self, position: usize, by_id: &mut HashMap<String, Arc<Job>>) -> bool {
        let Some((job, bytes, _)) = self.jobs.remove(position) else { return false };
        self.bytes -= bytes;
        by_id.remove(&job.id);
        if let Some(id) = job.ended().and_then(|ended| ended.query_id.as_ref()) {
            by_id.remove(id);
        }
        true
    }
}

impl Kept {
    pub fn new(limit: usize, memory_limit: usize) -> Self {
        let (by_id, delivered, awaited) = Default::default();
        Self { by_id, delivered, awaited, reserved: 0, limit, heap: memory_limit / 16 }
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
        // Room is made only once the result is whole, so that one which is too large pushes out no other.
        let unread = || {
            self.awaited
                .jobs
                .iter()
                .filter(|it| !is_spent(it))
                .map(|(_, bytes, _)| bytes)
                .sum::<usize>()
        };
        if self.bytes() + bytes > self.limit && self.reserved + bytes + unread() > self.limit {
            let problem = format!(
                "The result does not fit in the {} bytes that the server keeps for all results, \
                 beside those that are still to be read. \
                 Hint: Select less, unload it with COPY INTO, or raise --max-results.",
                self.limit
            );
            return Err(Failure::of_statement("390414", "54000", problem));
        }
        self.reserved += bytes;
        Ok(())
    }

    pub fn reserve_anyway(&mut self, bytes: usize) {
        self.reserved += bytes;
    }

    fn make_room(&mut self, bytes: usize) {
        while self.delivered.bytes + self.awaited.bytes + bytes > self.limit
            && (self.delivered.forget_oldest(&mut self.by_id)
                || self.awaited.forget_oldest_spent(&mut self.by_id))
        {}
    }

    pub fn release(&mut self, bytes: usize) {
        self.reserved -= bytes;
    }

    pub fn end(&mut self, job: &Arc<Job>, ended: Ended, reserved: usize) {
        let bytes = reserved + JOB_BYTES;
        self.release(reserved);
        self.make_room(bytes);
        self.by_id.extend(ended.query_id.clone().map(|id| (id, job.clone())));
        let _ = job.ended.set(ended);
        let has_more_pages = job.pages().is_some_and(|pages| pages.len() > 1);
        let is_awaited = has_more_pages || job.is_promised.load(Ordering::Relaxed);
        let queue = if is_awaited { &mut self.awaited } else { &mut self.delivered };
        queue.jobs.push_back((job.clone(), bytes, Instant::now()));
        queue.bytes += bytes;
        while self.delivered.bytes > DELIVERED_BYTES.min(self.heap) {
            self.delivered.forget_oldest(&mut self.by_id);
        }
        if self.awaited.jobs.len() > MAX_RUNNING.max(self.heap / UNSPILLED_BYTES)
            && !self.awaited.forget_oldest_spent(&mut self.by_id)
        {
            self.awaited.forget_oldest(&mut self.by_id);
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
