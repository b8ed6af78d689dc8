//! The coordinator's side of a session: a connection to each host, with a thread for each direction.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Weak, mpsc};
use std::{io, mem, thread};

use foldhash::HashMap;
use futures::future::try_join_all;
use parking_lot::Mutex;
use snowmelt_types::{Error, Result};

use super::handshake::{self, Role};
use super::wire::{self, Formation, Order, Report, Ticket};
use super::{Cluster, Recipe, unavailable};
use crate::data::{Charge, Chunk, Gauge, Run};
use crate::worker::{Command, Output, Reply, reply};

pub struct Links {
    addresses: Vec<String>,
    streams: Vec<Arc<TcpStream>>,
    /// Of each host.
    threads: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// Empty once a link is lost.
    orders: Vec<mpsc::Sender<Order>>,
    cause_of_loss: Option<Error>,
    /// Each with its output so far.
    awaited: HashMap<Ticket, (Reply<Output>, Vec<Arc<Chunk>>)>,
    last_ticket: Ticket,
    /// For each dataflow, what each host holds of it.
    charges: HashMap<u64, Vec<Charge>>,
}

impl Ledger {
    fn order(&self, host: usize, order: Order) {
        if let Some(orders) = self.orders.get(host) {
            drop(orders.send(order));
        }
    }

    fn ticket(&mut self, reply: Reply<Output>) -> Ticket {
        self.last_ticket += 1;
        if self.cause_of_loss.is_none() {
            self.awaited.insert(self.last_ticket, (reply, Vec::new()));
        }
        self.last_ticket
    }
}

fn lost(address: &str, cause: impl Display) -> Error {
    unavailable(format!("Lost the worker at {address}: {cause}."))
        .with_hint("Refreshes go on once every worker is running again.")
}

impl Links {
    pub async fn connect(cluster: Cluster, database: u64) -> Result<Arc<Self>> {
        // Not one of the runtime's threads, for which its shutdown would have to wait.
        let (reply, formed) = reply();
        thread::Builder::new()
            .spawn(move || reply(Self::form(cluster, database)))
            .map_err(Error::internal)?;
        formed.await.map_err(Error::internal)?
    }

    fn form(Cluster { addresses, secret }: Cluster, database: u64) -> Result<Arc<Self>> {
        let call = |address: &String| handshake::call(address, &secret, Role::Coordinator);
        let hosts = addresses.iter().map(call).collect::<Result<Vec<_>>>()?;
        // Timely wants as many workers in one process as in another.
        let threads = hosts.iter().map(|(_, threads)| *threads).min().unwrap_or(1);
        let streams = Vec::from_iter(hosts.into_iter().map(|(stream, _)| Arc::new(stream)));
        let session = rand::random();
        for (process, stream) in streams.iter().enumerate() {
            let formation =
                Formation { session, database, addresses: addresses.clone(), process, threads };
            wire::send(stream, &formation).map_err(|e| lost(&addresses[process], e))?;
        }
        // The last host calls all the others, and so is the first to know what is wrong.
        for (stream, address) in streams.iter().zip(&addresses).rev() {
            let formed: Result<()> = wire::receive(&mut &**stream).map_err(|e| lost(address, e))?;
            formed.map_err(|error| error.context(format_args!("The worker at {address}")))?;
        }
        let (orders, queues): (_, Vec<_>) = streams.iter().map(|_| mpsc::channel()).unzip();
        let ledger = Mutex::new(Ledger { orders, ..Ledger::default() });
        let links = Arc::new(Self { addresses, streams, threads, ledger });
        for (host, orders) in queues.into_iter().enumerate() {
            links.attend(host, move |stream, _| wire::speak(stream, &orders, || true).err())?;
            links.attend(host, move |stream, links| {
                let take = |report| links.upgrade().map_or((), |links| links.take(host, report));
                Some(wire::listen(stream, take))
            })?;
        }
        Ok(links)
    }

    /// Starts a thread for one link. If it fails, so do all.
    fn attend(
        self: &Arc<Self>,
        host: usize,
        work: impl FnOnce(&TcpStream, &Weak<Self>) -> Option<io::Error> + Send + 'static,
    ) -> Result<()> {
        let stream = Arc::clone(&self.streams[host]);
        let links = Arc::downgrade(self);
        let thread =
            thread::Builder::new().name(format!("snowmelt-link-{host}")).spawn(move || {
                if let Some((cause, links)) = work(&stream, &links).zip(links.upgrade()) {
                    links.fail(lost(&links.addresses[host], cause));
                }
            });
        thread.map(drop).map_err(Error::internal)
    }

    fn take(&self, host: usize, report: Report) {
        let mut ledger = self.ledger.lock();
        match report {
            Report::Output { ticket, chunk } => {
                ledger.awaited.entry(ticket).and_modify(|(_, output)| output.push(chunk));
            }
            Report::Done { ticket, answer } => {
                if let Some((reply, output)) = ledger.awaited.remove(&ticket) {
                    reply(answer.map(|tally| (Run::new(output), tally)));
                }
            }
            Report::State { dataflow, level, peak } => {
                if let Some(charges) = ledger.charges.get_mut(&dataflow) {
                    charges[host].resize(peak);
                    charges[host].resize(level);
                }
            }
        }
    }

    fn fail(&self, cause: Error) {
        let mut ledger = self.ledger.lock();
        let cause_of_loss = ledger.cause_of_loss.take().or(Some(cause));
        let _abandoned = mem::replace(&mut *ledger, Ledger { cause_of_loss, ..Ledger::default() });
        self.streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn hang_up(&self) {
        self.fail(unavailable("The connections to the workers are closed.".into()));
    }

    pub fn are_up(&self) -> bool {
        self.ledger.lock().cause_of_loss.is_none()
    }

    pub fn cause_of_loss(&self) -> Error {
        let cause = self.ledger.lock().cause_of_loss.clone();
        cause.unwrap_or_else(|| Error::internal("a worker's answer was dropped"))
    }

    pub fn workers(&self) -> usize {
        self.streams.len() * self.threads
    }

    pub fn send(&self, worker: usize, dataflow: u64, command: Command) {
        let host = worker / self.threads;
        let thread = worker % self.threads;
        let mut ledger = self.ledger.lock();
        let order = match command {
            Command::Feed { batches, .. } if batches.is_empty() => return,
            Command::Feed { batches, permit } => {
                let ticket = permit.map(|permit| ledger.ticket(Box::new(|_| drop(permit))));
                Order::Feed { dataflow, thread, batches, ticket }
            }
            Command::Advance(reply) => {
                Order::Advance { dataflow, thread, ticket: ledger.ticket(reply) }
            }
            Command::Settle(versions) => Order::Settle { dataflow, thread, versions },
            Command::Shorten => Order::Shorten { dataflow, thread },
            Command::Drop => {
                ledger.charges.remove(&dataflow);
                Order::Drop { dataflow, thread }
            }
            Command::Install { .. } | Command::Save(_) => {
                unreachable!("these are for all of a host's threads at once")
            }
        };
        ledger.order(host, order);
    }

    /// Orders every host at once. The future waits for all their answers.
    fn ask_all<F: Fn(Ticket) -> Order>(
        self: &Arc<Self>,
        order: F,
    ) -> impl Future<Output = Result<()>> + use<F> {
        let links = Arc::clone(self);
        let mut ledger = self.ledger.lock();
        let answers = Vec::from_iter((0..self.streams.len()).map(|host| {
            let (reply, answer) = reply();
            let ticket = ledger.ticket(reply);
            ledger.order(host, order(ticket));
            answer
        }));
        drop(ledger);
        async move {
            let answers = try_join_all(answers).await.map_err(|_| links.cause_of_loss())?;
            answers.into_iter().zip(&links.addresses).try_for_each(|(answer, address)| {
                answer.map(drop).map_err(|e| e.context(format_args!("The worker at {address}")))
            })
        }
    }

    /// `plan` is the fingerprint that each host must arrive at.
    pub async fn install(
        self: &Arc<Self>,
        dataflow: u64,
        recipe: Recipe,
        plan: u128,
        checkpoint: Option<u64>,
        gauge: &Gauge,
    ) -> Result<()> {
        let prepare = move |ticket| Order::Prepare {
            dataflow,
            ticket,
            recipe: recipe.clone(),
            plan,
            checkpoint,
        };
        self.ask_all(prepare).await?;
        // Under one lock, so that all install in the same order.
        let mut ledger = self.ledger.lock();
        let hosts = 0..self.streams.len();
        ledger.charges.insert(dataflow, hosts.clone().map(|_| gauge.charge_file(0)).collect());
        hosts.for_each(|host| ledger.order(host, Order::Install { dataflow }));
        Ok(())
    }

    /// Has each host write a checkpoint. The future gives its name.
    pub fn save(self: &Arc<Self>, dataflow: u64) -> impl Future<Output = Result<u64>> + use<> {
        let checkpoint = rand::random();
        let saved = self.ask_all(move |ticket| Order::Save { dataflow, ticket, checkpoint });
        async move { saved.await.map(|()| checkpoint) }
    }

    pub fn keep_only(&self, tables: &BTreeSet<u64>) {
        let ledger = self.ledger.lock();
        for host in 0..self.streams.len() {
            ledger.order(host, Order::KeepOnly { tables: tables.clone() });
        }
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.hang_up();
    }
}
