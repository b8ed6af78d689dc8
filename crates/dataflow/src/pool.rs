//! The worker threads that all dataflows share.
//!
//! Timely's workers depend on each other, so if one dies they all stop. Their dataflows then fail,
//! and the next one to be installed starts new workers.

use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::Mutex;
use snowmelt_types::{Error, ErrorKind, Result};
use timely::communication::allocator::{Allocator, AllocatorBuilder};
use timely::worker::Worker;
use timely::{CommunicationConfig, WorkerConfig};

use crate::worker::{self, Command, Message};

/// Plans nest as deep as users' expressions do.
const STACK_BYTES: usize = 32 << 20;

/// A pool of workers, started when first needed.
pub struct Pool {
    workers: usize,
    crew: Mutex<Option<Arc<Crew>>>,
}

impl Pool {
    pub fn new(workers: usize) -> Self {
        Self { workers: workers.max(1), crew: Mutex::new(None) }
    }

    pub(crate) fn crew(&self) -> Result<Arc<Crew>> {
        let mut current = self.crew.lock();
        match &*current {
            Some(crew) if crew.is_running() => Ok(Arc::clone(crew)),
            _ => Ok(Arc::clone(current.insert(Crew::start(self.workers)?))),
        }
    }

    /// Stops the workers and waits for them, which takes at most one step.
    pub fn stop(&self) {
        let crew = self.crew.lock().take();
        for thread in crew.iter().flat_map(|crew| crew.dismiss()) {
            // A worker that panicked has already failed its dataflows.
            drop(thread.join());
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.crew.get_mut().iter().for_each(|crew| drop(crew.dismiss()));
    }
}

/// One generation of workers.
pub(crate) struct Crew {
    pub size: usize,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    /// Empty once dismissed.
    members: Vec<(mpsc::Sender<Message>, JoinHandle<()>)>,
    next_dataflow: u64,
}

impl Roster {
    fn send(&self, worker: usize, message: Message) {
        // A lost command drops its reply channel, which is how the sender learns of it.
        if let Some((sender, thread)) = self.members.get(worker) {
            drop(sender.send(message));
            thread.thread().unpark();
        }
    }
}

/// Dismisses the crew when one of its threads ends, for whatever reason.
struct AllOrNone(Weak<Crew>);

impl Drop for AllOrNone {
    fn drop(&mut self) {
        self.0.upgrade().iter().for_each(|crew| drop(crew.dismiss()));
    }
}

impl Crew {
    fn start(size: usize) -> Result<Arc<Self>> {
        let (allocators, _) =
            CommunicationConfig::Process(size).try_build().map_err(Error::internal)?;
        let crew = Arc::new(Self { size, roster: Mutex::default() });
        let mut members = Vec::new();
        for (index, allocator) in allocators.into_iter().enumerate() {
            let AllocatorBuilder::Process(allocator) = allocator else {
                return Err(Error::internal("timely did not give workers of one process"));
            };
            let (sender, messages) = mpsc::channel();
            let all_or_none = AllOrNone(Arc::downgrade(&crew));
            let builder = thread::Builder::new().name(format!("snowmelt-worker-{index}"));
            let thread = builder.stack_size(STACK_BYTES).spawn(move || {
                let _all_or_none = all_or_none;
                let allocator = Allocator::Process(allocator.build());
                let worker = Worker::new(WorkerConfig::default(), allocator, Some(Instant::now()));
                worker::run(worker, &messages);
            });
            let thread = thread.map_err(|error| {
                Error::new(ErrorKind::Storage, format!("Cannot start {size} workers: {error}"))
            })?;
            members.push((sender, thread));
        }
        crew.roster.lock().members = members;
        Ok(crew)
    }

    pub fn is_running(&self) -> bool {
        !self.roster.lock().members.is_empty()
    }

    /// For whoever finds a reply dropped, which can be before the dying worker has told the others.
    pub fn lost(&self) -> Error {
        self.dismiss();
        Error::internal("the dataflow's workers stopped")
    }

    fn dismiss(&self) -> Vec<JoinHandle<()>> {
        let members = std::mem::take(&mut self.roster.lock().members);
        let threads: Vec<_> = members.into_iter().map(|(_, thread)| thread).collect();
        threads.iter().for_each(|thread| thread.thread().unpark());
        threads
    }

    /// Sends each worker its command under one lock, so that all install in the same order.
    pub fn install(&self, mut command: impl FnMut(usize) -> Command) -> u64 {
        let mut roster = self.roster.lock();
        roster.next_dataflow += 1;
        (0..self.size)
            .for_each(|worker| roster.send(worker, (roster.next_dataflow, command(worker))));
        roster.next_dataflow
    }

    pub fn send(&self, worker: usize, dataflow: u64, command: Command) {
        self.roster.lock().send(worker, (dataflow, command));
    }
}
