//! A host's side of a session: it turns the coordinator's orders into commands for its threads.

use std::net::{Shutdown, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::{io, mem, thread};

use foldhash::HashMap;
use snowmelt_types::{Error, RaiseOnDrop, Result};
use tokio::sync::oneshot;

use super::host::Planner;
use super::wire::{self, Formation, Order, Report, Ticket};
use super::{Recipe, unavailable};
use crate::health::Tally;
use crate::render::{Blueprint, SavedArrangements};
use crate::threads::Threads;
use crate::worker::{Command, Output, reply};
use crate::{CheckpointStore, CheckpointStores, Gauge, Plan, SavedState};

struct Session<'a> {
    formation: &'a Formation,
    threads: &'a Threads,
    stores: &'a CheckpointStores,
    planner: &'a Planner,
    reports: mpsc::Sender<Report>,
    saves: mpsc::Sender<Save>,
    dataflows: HashMap<u64, Hosted>,
}

struct Hosted {
    plan: Arc<Plan>,
    store: Arc<CheckpointStore>,
    gauge: Gauge,
    interrupt: RaiseOnDrop,
    /// For each thread, until it is installed.
    saved: Vec<SavedArrangements>,
}

/// A checkpoint to write, once each thread has listed its share.
struct Save {
    shares: Vec<oneshot::Receiver<Result<SavedArrangements>>>,
    store: Arc<CheckpointStore>,
    metadata: String,
    ticket: Ticket,
}

/// Tells the coordinator when it is dropped that some rows have been handled.
struct Receipt(mpsc::Sender<Report>, Ticket);

impl Drop for Receipt {
    fn drop(&mut self) {
        done(&self.0, self.1, Ok(()));
    }
}

fn done(reports: &mpsc::Sender<Report>, ticket: Ticket, answer: Result<()>) {
    drop(reports.send(Report::Done { ticket, answer: answer.map(|()| Tally::default()) }));
}

/// Runs until the link or a thread fails.
pub fn run(
    link: &TcpStream,
    formation: &Formation,
    threads: &Threads,
    stores: &CheckpointStores,
    planner: &Planner,
) -> io::Error {
    let ((reports, to_report), (saves, to_save)) = (mpsc::channel(), mpsc::channel::<Save>());
    thread::scope(|scope| {
        scope.spawn(move || {
            drop(wire::speak(link, &to_report, || threads.are_running()));
            drop(link.shutdown(Shutdown::Both));
        });
        let saved = reports.clone();
        scope
            .spawn(move || to_save.iter().for_each(|save| done(&saved, save.ticket, save.write())));
        let dataflows = HashMap::default();
        let mut session =
            Session { formation, threads, stores, planner, reports, saves, dataflows };
        let cause =
            catch_unwind(AssertUnwindSafe(|| wire::listen(link, |order| session.obey(order))));
        drop(link.shutdown(Shutdown::Both));
        threads.dismiss();
        cause.unwrap_or_else(|panic| io::Error::other(Error::from_panic(&*panic)))
    })
}

impl Session<'_> {
    fn obey(&mut self, order: Order) {
        let threads = self.threads;
        let reports = self.reports.clone();
        match order {
            Order::Prepare { dataflow, ticket, recipe, plan, checkpoint } => {
                let hosted = self.prepare(&recipe, plan, checkpoint);
                done(&reports, ticket, hosted.map(|it| drop(self.dataflows.insert(dataflow, it))));
            }
            Order::Install { dataflow } => {
                let Some(hosted) = self.dataflows.get_mut(&dataflow) else { return };
                let plan = Arc::clone(&hosted.plan);
                let gauge = hosted.gauge.clone();
                let interrupt = hosted.interrupt.0.clone();
                let blueprint = Blueprint { plan, gauge, interrupt, is_prefiltered: true };
                threads.install(dataflow, &blueprint, mem::take(&mut hosted.saved));
            }
            Order::Feed { dataflow, thread, batches, ticket } => {
                let permit = ticket.map(|ticket| Box::new(Receipt(reports, ticket)) as _);
                threads.send(thread, dataflow, Command::Feed { batches, permit });
            }
            Order::Advance { dataflow, thread, ticket } => {
                let Some(Hosted { gauge, .. }) = self.dataflows.get(&dataflow) else { return };
                let gauge = gauge.clone();
                let reply = move |answer: Result<Output>| {
                    let level = gauge.level();
                    let peak = gauge.take_peak();
                    drop(reports.send(Report::State { dataflow, level, peak }));
                    let answer = answer.map(|(run, tally)| {
                        run.into_chunks()
                            .for_each(|chunk| drop(reports.send(Report::Output { ticket, chunk })));
                        tally
                    });
                    drop(reports.send(Report::Done { ticket, answer }));
                };
                threads.send(thread, dataflow, Command::Advance(Box::new(reply)));
            }
            Order::Settle { dataflow, thread, versions } => {
                threads.send(thread, dataflow, Command::Settle(versions));
            }
            Order::Shorten { dataflow, thread } => threads.send(thread, dataflow, Command::Shorten),
            Order::Save { dataflow, ticket, checkpoint } => {
                let Some(Hosted { store, .. }) = self.dataflows.get(&dataflow) else { return };
                let store = store.clone();
                let metadata = self.metadata(checkpoint);
                let mut shares = Vec::new();
                threads.send_to_all(dataflow, || {
                    let (reply, share) = reply();
                    shares.push(share);
                    Command::Save(reply)
                });
                drop(self.saves.send(Save { shares, store, metadata, ticket }));
            }
            Order::Drop { dataflow, thread } => {
                self.dataflows.remove(&dataflow);
                threads.send(thread, dataflow, Command::Drop);
            }
            Order::KeepOnly { tables } => {
                self.stores.retain(|table, is_held| is_held || tables.contains(&table));
            }
        }
    }

    /// A share of the state is good only in the place that it was saved from.
    fn metadata(&self, checkpoint: u64) -> String {
        let Formation { addresses, process, threads, .. } = self.formation;
        format!("{checkpoint:016x}, process {process} of {}, {threads} threads", addresses.len())
    }

    fn prepare(&self, recipe: &Recipe, expected: u128, checkpoint: Option<u64>) -> Result<Hosted> {
        let plan = catch_unwind(AssertUnwindSafe(|| (self.planner)(&recipe.bytes)));
        let plan = plan.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))?;
        if plan.fingerprint() != expected {
            return Err(unavailable(
                "It plans the query otherwise. Run the same build in every process.".into(),
            ));
        }
        let plan = Arc::new(plan);
        let store = self.stores.of(recipe.table);
        let interrupt = RaiseOnDrop::default();
        let Some(checkpoint) = checkpoint else {
            return Ok(Hosted { plan, gauge: store.gauge(), store, saved: Vec::new(), interrupt });
        };
        match store.read().filter(|(_, metadata)| *metadata == self.metadata(checkpoint)) {
            Some((state, _)) if state.workers.len() == self.threads.count => {
                Ok(Hosted { plan, store, gauge: state.gauge, saved: state.workers, interrupt })
            }
            _ => Err(Error::invalid("It does not have its share of the checkpoint.")),
        }
    }
}

impl Save {
    fn write(self) -> Result<()> {
        let share = |share: oneshot::Receiver<_>| share.blocking_recv().map_err(Error::internal)?;
        let workers = self.shares.into_iter().map(share).collect::<Result<Vec<_>>>()?;
        if workers.is_empty() {
            return Err(Error::internal("the workers stopped"));
        }
        self.store.write(&SavedState { workers, ..SavedState::default() }, self.metadata)
    }
}
