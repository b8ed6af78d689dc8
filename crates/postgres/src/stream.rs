//! The replication stream. A task of its own serves the socket, so that PostgreSQL hears from us, and can send
//! ahead, while a commit or a copy is slow.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use snowmelt_catalog::Lsn;
use snowmelt_remote::{Task, on_network, unavailable};
use snowmelt_types::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval, sleep, timeout};

use crate::connection::{READ_BYTES, Socket, broken, closed, take_message};
use crate::login::{Link, Purpose};

const BYTES_AHEAD: usize = 8 << 20;
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A server that is busy decoding answers only now and then.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// PostgreSQL sends each row on its own, and to wake for each would cost more than to apply it.
const GATHERING: Duration = Duration::from_millis(2);

pub struct Stream {
    unread: BytesMut,
    received: mpsc::Receiver<BytesMut>,
    confirmed: watch::Sender<Lsn>,
    pump: Task<()>,
}

impl Stream {
    /// It gives the transactions that the slot has not had confirmed.
    pub async fn start(link: &Link, slot: &str) -> Result<Self> {
        let publication = escape_identifier(&link.source.publication).replace('\'', "''");
        let command = format!(
            "START_REPLICATION SLOT {slot} LOGICAL 0/0 (proto_version '1', publication_names '{publication}')"
        );
        let (socket, unread) =
            link.connect(Purpose::Replication).await?.into_stream(&command).await?;
        let (sender, received) = mpsc::channel(1);
        let (confirmed, watched) = watch::channel(Lsn(0));
        Ok(Self { unread, received, confirmed, pump: on_network(pump(socket, sender, watched)) })
    }

    /// The next message, if it has arrived.
    pub fn take(&mut self) -> Result<Option<Bytes>> {
        loop {
            match take_message(&mut self.unread)? {
                Some(Message::CopyData(data)) => return Ok(Some(data.into_bytes())),
                Some(Message::ParameterStatus(_)) => {}
                Some(_) => return Err(closed()),
                None => return Ok(None),
            }
        }
    }

    /// Waits for more. If it is cancelled, nothing is lost.
    pub async fn fill(&mut self) -> Result<()> {
        match self.received.recv().await {
            Some(bytes) => self.unread.unsplit(bytes),
            None => return (&mut self.pump).await.and(Err(closed())),
        }
        Ok(())
    }

    /// Lets PostgreSQL discard its log up to here.
    pub fn confirm(&self, durable: Lsn) {
        self.confirmed.send_replace(durable);
    }

    /// Waits until the last confirmation has arrived, and the slot is free.
    pub async fn close(self) {
        drop(self.confirmed);
        self.pump.await.ok();
    }
}

async fn pump(
    mut socket: Box<dyn Socket>,
    sender: mpsc::Sender<BytesMut>,
    mut confirmed: watch::Receiver<Lsn>,
) -> Result<()> {
    let (mut bytes, mut ticks, mut heard) =
        (BytesMut::new(), interval(STATUS_INTERVAL), Instant::now());
    loop {
        bytes.reserve(READ_BYTES);
        let (has_bytes, is_full) = (!bytes.is_empty(), bytes.len() >= BYTES_AHEAD);
        let is_last = tokio::select! {
            biased;
            changed = confirmed.changed() => changed.is_err(),
            _ = ticks.tick() => false,
            Ok(permit) = sender.reserve(), if has_bytes => {
                permit.send(bytes.split());
                heard = Instant::now();
                continue;
            }
            count = socket.read_buf(&mut bytes), if !is_full => {
                match count.map_err(broken)? {
                    // They may end with the reason.
                    0 => {
                        timeout(STATUS_INTERVAL, sender.send(bytes)).await.ok();
                        return Ok(());
                    }
                    1..4096 => sleep(GATHERING).await,
                    _ => {}
                }
                continue;
            }
        };
        if !has_bytes && heard.elapsed() > LONGEST_SILENCE {
            return Err(unavailable("PostgreSQL has stopped answering.".into(), []));
        }
        let mut message = status(*confirmed.borrow());
        if is_last {
            frontend::terminate(&mut message);
        }
        socket.write_all(&message).await.map_err(broken)?;
        socket.flush().await.map_err(broken)?;
        if is_last {
            return tokio::io::copy(&mut socket, &mut tokio::io::sink())
                .await
                .map(drop)
                .map_err(broken);
        }
    }
}

/// A standby status update that asks for an answer.
fn status(confirmed: Lsn) -> BytesMut {
    let mut message = BytesMut::from(&b"d\0\0\0\x26r"[..]);
    // Written, flushed and applied; and our clock, which is only shown.
    for number in [confirmed.0, confirmed.0, confirmed.0, 0] {
        message.put_u64(number);
    }
    message.put_u8(1);
    message
}
