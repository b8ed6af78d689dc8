//! What a coordinator and a host say to each other: each message is its length, and then bincode.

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
use crate::health::Errors;
use crate::render::Inlet;

/// Each side sends an empty message when it has had nothing to say for this long.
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
        answer: Result<Errors>,
    },
    /// The bytes that the host holds for a dataflow, and the most since it last said so.
    State {
        dataflow: u64,
        level: usize,
        peak: usize,
    },
}

pub fn write_frame(stream: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&(bytes.len() as u64).to_le_bytes())?;
    stream.write_all(bytes)
}

pub fn read_frame(stream: &mut impl Read, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut read = || {
        let mut length = [0; 8];
        stream.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > most_bytes {
            return Err(io::Error::other("it speaks another protocol"));
        }
        let mut bytes = vec![0; length as usize];
        stream.read_exact(&mut bytes).map(|()| bytes)
    };
    read().map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("it closed the connection"),
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            io::Error::other("it does not answer")
        }
        _ => cause,
    })
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    // Not `bincode::serialize`, which would encode every batch twice to learn the size.
    let mut bytes = Vec::new();
    bincode::serialize_into(&mut bytes, message).map_err(io::Error::other)?;
    write_frame(stream, &bytes)?;
    stream.flush()
}

/// Only for a process that has proved the secret.
pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    loop {
        let bytes = read_frame(stream, 1 << 40)?;
        if !bytes.is_empty() {
            return bincode::deserialize(&bytes).map_err(io::Error::other);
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
        match messages.recv_timeout(HEARTBEAT) {
            Ok(message) => send(&mut stream, &message)?,
            Err(RecvTimeoutError::Timeout) => {
                write_frame(&mut stream, &[])?;
                stream.flush()?;
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}
