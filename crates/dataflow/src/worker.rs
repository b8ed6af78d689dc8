//! One worker thread: it obeys commands, and steps its dataflows. With nothing to do it merges runs,
//! and then parks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use snowmelt_types::Result;
use timely::worker::Worker;
use tokio::sync::oneshot;

use crate::data::{Rows, Run};
use crate::health::Tally;
use crate::render::{Blueprint, Indexes, Inlet, SavedArrangements, Version, WorkerDataflow};

/// How long after a refresh merging waits, which leaves the processors to the commit.
const REST: Duration = Duration::from_millis(3);

/// Takes a worker's answer. It is dropped uncalled if the worker is lost.
pub type Reply<T> = Box<dyn FnOnce(Result<T>) + Send>;

/// What a worker put out at one time.
pub type Output = (Run, Tally);

pub fn reply<T: Send + 'static>() -> (Reply<T>, oneshot::Receiver<Result<T>>) {
    let (sender, receiver) = oneshot::channel();
    // No one listens if the refresh was cancelled.
    (Box::new(|answer| drop(sender.send(answer))), receiver)
}

/// Every worker must see the same `Install`s in the same order.
pub enum Command {
    Install(Blueprint, SavedArrangements),
    /// The permit is held until the rows have been handled, which slows the sender to our pace.
    Feed {
        batches: Vec<(Inlet, Rows)>,
        permit: Option<Box<dyn Send>>,
    },
    /// Closes the current time, and replies with its output once it has run its course.
    Advance(Reply<Output>),
    /// Says that the last time has succeeded on every worker, and which version each input is at.
    Settle(Vec<Option<Version>>),
    Shorten,
    Save(Reply<SavedArrangements>),
    Drop,
}

/// A command for the dataflow of this id.
pub type Message = (u64, Command);

struct Installed {
    index: usize,
    dataflow: WorkerDataflow,
}

/// Runs until the sender of `messages` is dropped, or a panic escapes.
pub fn run(mut worker: Worker, messages: &Receiver<Message>) {
    let mut dataflows = HashMap::default();
    if catch_unwind(AssertUnwindSafe(|| serve(&mut worker, &mut dataflows, messages))).is_err() {
        // Dropping a half-changed trace may panic again, which during unwinding would abort.
        for Installed { index, dataflow } in dataflows.into_values() {
            drop(catch_unwind(AssertUnwindSafe(|| drop(dataflow))));
            drop(catch_unwind(AssertUnwindSafe(|| worker.drop_dataflow(index))));
        }
    }
}

fn serve(
    worker: &mut Worker,
    dataflows: &mut HashMap<u64, Installed>,
    messages: &Receiver<Message>,
) {
    let indexes = Indexes::default();
    let mut awaited = HashMap::<u64, Reply<Output>>::default();
    let mut uncompacted = HashSet::<u64>::default();
    let mut last_busy = Instant::now();
    loop {
        let mut permits = Vec::new();
        let mut was_commanded = false;
        loop {
            let (id, command) = match messages.try_recv() {
                Ok(message) => message,
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            };
            was_commanded = true;
            match (command, dataflows.get_mut(&id)) {
                (Command::Install(blueprint, saved), _) => {
                    let index = worker.next_dataflow_index();
                    let dataflow = worker.dataflow(|scope| {
                        WorkerDataflow::render(scope, &blueprint, saved, &indexes)
                    });
                    dataflows.insert(id, Installed { index, dataflow });
                }
                (Command::Feed { batches, permit }, Some(Installed { dataflow, .. })) => {
                    batches.into_iter().for_each(|(inlet, rows)| dataflow.feed(inlet, rows));
                    permits.push(permit);
                }
                (Command::Advance(reply), Some(Installed { dataflow, .. })) => {
                    dataflow.advance();
                    awaited.insert(id, reply);
                }
                (Command::Settle(versions), Some(Installed { dataflow, .. })) => {
                    dataflow.settle(&versions);
                    uncompacted.insert(id);
                }
                (Command::Shorten, Some(Installed { dataflow, .. })) => dataflow.shorten(),
                (Command::Save(reply), Some(Installed { dataflow, .. })) => reply(dataflow.save()),
                (Command::Drop, Some(&mut Installed { index, .. })) => {
                    dataflows.remove(&id);
                    awaited.remove(&id);
                    uncompacted.remove(&id);
                    worker.drop_dataflow(index);
                }
                (_, None) => {}
            }
        }
        let to_compact = uncompacted.iter().next().copied().filter(|_| awaited.is_empty());
        match to_compact {
            _ if was_commanded => worker.step(),
            Some(id) if last_busy.elapsed() >= REST => {
                if !dataflows[&id].dataflow.compact() {
                    uncompacted.remove(&id);
                }
                worker.step()
            }
            Some(_) => worker.step_or_park(Some(REST.saturating_sub(last_busy.elapsed()))),
            None => worker.step_or_park(None),
        };
        drop(permits);
        if was_commanded || !awaited.is_empty() {
            last_busy = Instant::now();
        }
        for (id, reply) in awaited.extract_if(|id, _| dataflows[id].dataflow.has_caught_up()) {
            reply(dataflows[&id].dataflow.take_output());
        }
    }
}
