//! PostgreSQL's simple query protocol, in which every value is text.

use std::io;
use std::str::FromStr;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use snowmelt_remote::unavailable;
use snowmelt_types::{Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::malformed;

pub const READ_BYTES: usize = 256 << 10;
const COPY_BOTH: u8 = b'W';

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// After an error it is of no more use.
pub struct Connection {
    socket: Box<dyn Socket>,
    unread: BytesMut,
    /// The server's major version.
    pub version: u32,
}

pub struct Row(Vec<Option<String>>);

impl Row {
    pub fn optional<T: FromStr>(&self, column: usize) -> Result<Option<T>> {
        let text = self.0.get(column).ok_or_else(malformed)?;
        text.as_ref().map(|text| text.parse().map_err(|_| malformed())).transpose()
    }

    pub fn get<T: FromStr>(&self, column: usize) -> Result<T> {
        self.optional(column)?.ok_or_else(malformed)
    }

    pub fn flag(&self, column: usize) -> Result<bool> {
        Ok(self.optional(column)? == Some('t'))
    }
}

pub fn broken(cause: io::Error) -> Error {
    unavailable(format!("The connection to PostgreSQL failed: {cause}."), [])
}

pub fn closed() -> Error {
    unavailable("PostgreSQL closed the connection.".into(), [])
}

/// The server's error, with its SQLSTATE. If something was only in use, the same work may well succeed at once.
fn refusal(body: &ErrorResponseBody) -> Error {
    let field = |kind| {
        let found = body.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
        found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    let state = field(b'C').unwrap_or_default();
    let said =
        format!("PostgreSQL says: {}.", field(b'M').unwrap_or_default().trim_end_matches('.'));
    let error = match &*state {
        "55006" | "55P03" => Error::new(ErrorKind::Locked, said),
        // A text that has no form in UTF-8.
        "22021" | "22P05" => Error::data(said),
        _ => unavailable(said, []),
    };
    field(b'H').or(field(b'D')).into_iter().fold(error, Error::with_hint)
}

/// Takes the next message out of `unread`, if the whole of it is there.
pub fn take_message(unread: &mut BytesMut) -> Result<Option<Message>> {
    loop {
        // A message's length is not trusted with an allocation.
        match Header::parse(unread).map_err(|_| malformed())? {
            Some(header) if unread.len() > header.len() as usize => {}
            _ => return Ok(None),
        }
        match Message::parse(unread).map_err(|_| malformed())? {
            Some(Message::ErrorResponse(body)) => return Err(refusal(&body)),
            Some(Message::NoticeResponse(_)) => {}
            message => return Ok(message),
        }
    }
}

/// Gives `take` each value of a row.
pub fn each_value<'a>(row: &'a DataRowBody, mut take: impl FnMut(Option<&'a str>)) -> Result<()> {
    let mut ranges = row.ranges();
    while let Some(range) = ranges.next().map_err(|_| malformed())? {
        take(
            range
                .map(|range| str::from_utf8(&row.buffer()[range]))
                .transpose()
                .map_err(|_| malformed())?,
        );
    }
    Ok(())
}

impl Connection {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        Self { socket, unread: BytesMut::new(), version: 0 }
    }

    pub async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|cause| {
            Error::invalid(format!("This cannot be sent to PostgreSQL: {cause}."))
        })?;
        self.socket.write_all(&message).await.map_err(broken)?;
        self.socket.flush().await.map_err(broken)
    }

    async fn fill(&mut self) -> Result<()> {
        self.unread.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.unread).await.map_err(broken)? {
            0 => Err(closed()),
            _ => Ok(()),
        }
    }

    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            match take_message(&mut self.unread)? {
                Some(message) => return Ok(message),
                None => self.fill().await?,
            }
        }
    }

    pub async fn start(&mut self, sql: &str) -> Result<()> {
        self.send(|out| frontend::query(sql, out)).await
    }

    /// `None` once the query that was started has ended.
    pub async fn next_row(&mut self) -> Result<Option<DataRowBody>> {
        loop {
            match self.receive().await? {
                Message::DataRow(row) => return Ok(Some(row)),
                Message::ReadyForQuery(_) => return Ok(None),
                _ => {}
            }
        }
    }

    pub async fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.start(sql).await?;
        let mut rows = Vec::new();
        while let Some(row) = self.next_row().await? {
            let values = &mut rows.push_mut(Row(Vec::new())).0;
            each_value(&row, |value| values.push(value.map(String::from)))?;
        }
        Ok(rows)
    }

    pub async fn row(&mut self, sql: &str) -> Result<Row> {
        self.query(sql).await?.pop().ok_or_else(malformed)
    }

    /// Runs a command that starts a stream in both directions. Gives the socket, and what has come of the stream.
    pub async fn into_stream(mut self, command: &str) -> Result<(Box<dyn Socket>, BytesMut)> {
        self.start(command).await?;
        loop {
            match Header::parse(&self.unread).map_err(|_| malformed())? {
                Some(header) if self.unread.len() > header.len() as usize => {
                    let mut message = self.unread.split_to(header.len() as usize + 1);
                    // The library does not know this message.
                    if message.chunk()[0] == COPY_BOTH {
                        return Ok((self.socket, self.unread));
                    }
                    take_message(&mut message)?;
                }
                _ => self.fill().await?,
            }
        }
    }

    /// Says goodbye, so that the server logs no complaint, and waits until it has let go of all that we held.
    pub async fn close(mut self) {
        if self
            .send(|out| {
                frontend::terminate(out);
                Ok(())
            })
            .await
            .is_ok()
        {
            while self.fill().await.is_ok() {}
        }
    }
}
