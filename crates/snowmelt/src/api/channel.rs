//! Appends whose offset tokens commit with their rows.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;
use snowmelt_catalog::{ChannelAppend, ChannelKey, ChannelRecord};
use snowmelt_types::{ObjectName, QualifiedName};

use super::error::Result;
use super::session::{Session, guarded, name};
use crate::dml;
use crate::objects::pipe::{self, Inlet};
use crate::session::context::StatementContext;

/// A writer's place in its own input, such as a queue, which is kept with a table.
///
/// Each append stores an offset token in the same commit as its rows. A program that opens the channel when it
/// starts, and goes on after that token, loses no row and repeats none, wherever it was stopped.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mut session = snowmelt::Engine::builder().open().await?.session();
/// use std::sync::Arc;
/// use snowmelt::arrow::array::{ArrayRef, Int64Array, RecordBatch};
///
/// session.execute("CREATE TABLE clicks (page INT)").await?;
/// let mut channel = session.open_channel("clicks", "partition_0").await?;
/// assert_eq!(channel.offset_token(), None);
///
/// let pages: ArrayRef = Arc::new(Int64Array::from(vec![7, 9]));
/// let batch = RecordBatch::try_from_iter([("page", pages)])?;
/// session.append_to(&mut channel, [batch], "41").await?;
///
/// let reopened = session.open_channel("clicks", "partition_0").await?;
/// assert_eq!(reopened.offset_token(), Some("41"));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Channel {
    table: ObjectName,
    key: ChannelKey,
    continuation: u64,
    offset_token: Option<String>,
}

impl Channel {
    /// That of the last append, or `None` if there has been none.
    pub fn offset_token(&self) -> Option<&str> {
        self.offset_token.as_deref()
    }
}

/// What a server's Snowpipe Streaming routes ask of a channel.
#[doc(hidden)]
pub enum ChannelRequest {
    Open {
        offset_token: Option<String>,
    },
    /// Without a continuation, it is for the elastic channel. The answer has only the next one.
    Append {
        continuation: Option<u64>,
        offset_token: Option<String>,
        lines: Bytes,
    },
    Status,
    Drop,
}

fn new_append(
    cx: &StatementContext,
    key: ChannelKey,
    continuation: Option<u64>,
    offset_token: Option<String>,
) -> snowmelt_types::Result<ChannelAppend> {
    Inlet::check_token(offset_token.as_deref())?;
    let record = ChannelRecord {
        offset_token,
        ..ChannelRecord::new(cx.database.clock.now(), rand::random())
    };
    Ok(ChannelAppend { key, continuation, record })
}

impl Session {
    /// Opens a table's channel, or creates it. Appends through any earlier [`Channel`] of that name fail from now on.
    /// This takes effect at once, even within a transaction.
    pub async fn open_channel(&mut self, table: &str, channel: &str) -> Result<Channel> {
        self.opening(name(table)?, channel.into()).await
    }

    fn opening(&self, table: ObjectName, channel: String) -> BoxFuture<'_, Result<Channel>> {
        Box::pin(self.call(|mut cx| async move {
            let catalog = cx.state()?.catalog;
            let inlet = Inlet::of_table(&cx, &catalog, &table)?;
            let ChannelRecord { continuation, offset_token, .. } =
                inlet.open(&mut cx, &channel, None).await?;
            let QualifiedName { database, schema, name } = catalog.name_of(&inlet.table);
            let table = ObjectName { database: Some(database), schema: Some(schema), name };
            Ok(Channel { table, key: inlet.key(&channel)?, continuation, offset_token })
        }))
    }

    /// As [`append`](Self::append), and stores `offset_token` with the rows. Within a transaction, both commit with it.
    ///
    /// If it fails or is dropped, or its transaction is rolled back, open the channel again to learn where to go on.
    pub async fn append_to(
        &mut self,
        channel: &mut Channel,
        batches: impl IntoIterator<Item = RecordBatch>,
        offset_token: &str,
    ) -> Result<u64> {
        let append = async {
            let mut cx = self.context().await;
            let append = new_append(
                &cx,
                channel.key.clone(),
                Some(channel.continuation),
                Some(offset_token.into()),
            )?;
            let next = append.record.continuation;
            let appended =
                dml::append(&mut cx, &channel.table, batches.into_iter(), Some(append)).await;
            let rows = cx.abort_on_error(appended)?;
            (channel.continuation, channel.offset_token) = (next, Some(offset_token.into()));
            Ok(rows)
        };
        guarded(&self.engine.services.database, append).await
    }

    /// `None` if there is no such channel.
    #[doc(hidden)]
    pub fn channel_request(
        &mut self,
        [database, schema, name]: [String; 3],
        channel: String,
        request: ChannelRequest,
    ) -> BoxFuture<'_, Result<Option<ChannelRecord>>> {
        Box::pin(self.call(|mut cx| async move {
            let catalog = cx.state()?.catalog;
            let inlet = Inlet::of_pipe(&cx, &catalog, &QualifiedName { database, schema, name })?;
            match request {
                ChannelRequest::Open { offset_token } => {
                    inlet.open(&mut cx, &channel, offset_token).await.map(Some)
                }
                ChannelRequest::Append { continuation, offset_token, lines } => {
                    let append = new_append(&cx, inlet.key(&channel)?, continuation, offset_token)?;
                    let next = append.record.clone();
                    pipe::append_json(&mut cx, &inlet, append, lines).await.map(|()| Some(next))
                }
                ChannelRequest::Status => catalog.positions.channel(&inlet.key(&channel)?),
                ChannelRequest::Drop => inlet.drop_channel(&mut cx, &channel).await,
            }
        }))
    }
}
