//! What a coordinator and a host say to each other: `Option`s in bincode, of which `None` is a heartbeat.

use std::collections::BTreeSet;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use snowmelt_types::Result;

use super::Recipe;
use crate::data::{Chunk, Rows};
use crate::health::Tally;
use crate::render::{Inlet, Version};

/// Each side sends a heartbeat when it has had nothing to say for this long.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A process that says nothing for this long counts as lost.
pub const SILENCE: Duration = Duration::from_secs(15);

/// Pairs an answer with its order.
pub type Ticket = u64;

/// A session's first message, which a `Result<()>` answers once the host has reached its peers.
#[derive(Serialize, Deserialize)]
pub struct Formation {
    pub session: u64,
    /// Keeps its checkpoints apart from those of others.
    pub database: u64,
    pub addresses: Vec<String>,
    /// This host's place among them.
    pub process: usize,
    /// Of each host.
    pub threads: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// All that can fail of an installation, which would leave the other hosts waiting.
    Prepare {
        dataflow: u64,
        ticket: Ticket,
        recipe: Recipe,
        plan: u128,
        checkpoint: Option<u64>,
    },
    Install {
        dataflow: u64,
    },
    Feed {
        dataflow: u64,
        thread: usize,
        batches: Vec<(Inlet, Rows)>,
        ticket: Option<Ticket>,
    },
    Advance {
        dataflow: u64,
        thread: usize,
        ticket: Ticket,
    },
    Settle {
        dataflow: u64,
        thread: usize,
        versions: Vec<Option<Version>>,
    },
    Shorten {
        dataflow: u64,
        thread: usize,
    },
    Save {
        dataflow: u64,
        ticket: Ticket,
        checkpoint: u64,
    },
    Drop {
        dataflow: u64,
        thread: usize,
    },
    KeepOnly {
        tables: BTreeSet<u64>,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// What an `Advance` put out comes first, in parts, so that no message is large.
    Output {
        ticket: Ticket,
        chunk: Arc<Chunk>,
    },
    Done {
        ticket: Ticket,
        answer: Result<Tally>,
    },
    /// The bytes that the host holds for a dataflow, and the most since it last said so.
    State {
        dataflow: u64,
        level: usize,
        peak: usize,
    },
}

/// Words a failure to read.
pub fn explained(cause: io::Error) -> io::Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("it closed the connection"),
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            io::Error::other("it does not answer")
        }
        _ => cause,
    }
}

fn io_error(error: bincode::ErrorKind) -> io::Error {
    match error {
        bincode::ErrorKind::Io(cause) => explained(cause),
        other => io::Error::other(other),
    }
}

/// Straight into the stream, since each copy of a batch shows in a refresh's time.
fn write(stream: &mut impl Write, message: Option<&impl Serialize>) -> io::Result<()> {
    bincode::serialize_into(stream, &message).map_err(|error| io_error(*error))
}

pub fn send(stream: &TcpStream, message: &impl Serialize) -> io::Result<()> {
    let mut stream = BufWriter::new(stream);
    write(&mut stream, Some(message))?;
    stream.flush()
}

/// Only for a process that has proved the secret.
pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    loop {
        if let Some(message) =
            bincode::deserialize_from(&mut *stream).map_err(|it| io_error(*it))?
        {
            return Ok(message);
        }
    }
}

/// Handles messages until the connection fails, and says how it did.
pub fn listen<T: DeserializeOwned>(stream: &TcpStream, mut handle: impl FnMut(T)) -> io::Error {
    let mut stream = BufReader::new(stream);
    loop {
        match receive(&mut stream) {
            Ok(message) => handle(message),
            Err(cause) => return cause,
        }
    }
}

/// Sends messages and heartbeats, for as long as there can be any and we are `alive`.
pub fn speak<T: Serialize>(
    stream: &TcpStream,
    messages: &Receiver<T>,
    alive: impl Fn() -> bool,
) -> io::Result<()> {
    let mut stream = BufWriter::new(stream);
    while alive() {
        let first = match messages.recv_timeout(HEARTBEAT) {
            Err(RecvTimeoutError::Disconnected) => break,
            first => first.ok(),
        };
        write(&mut stream, first.as_ref())?;
        messages.try_iter().try_for_each(|message| write(&mut stream, Some(&message)))?;
        stream.flush()?;
    }
    Ok(())
}
