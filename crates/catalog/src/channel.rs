//! The channels through which rows are streamed into a table. They are among its positions, so that an offset
//! token commits with its rows.

use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, Result, Timestamp};

use crate::{Catalog, Id, PositionChange, Positions};

const PREFIX: &str = "channel/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelKey {
    pub table: Id,
    /// `None` for the table's default pipe.
    pub pipe: Option<Id>,
    pub name: String,
}

/// Its JSON is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelRecord {
    pub created_on: Timestamp,
    /// What the next append has to show. Each open and each append changes it, which shuts out any other writer.
    pub continuation: u64,
    pub offset_token: Option<String>,
    pub rows_inserted: u64,
    pub rows_parsed: u64,
    pub rows_refused: u64,
    pub last_error: Option<ChannelError>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelError {
    pub message: String,
    /// That of the append which had the row.
    pub offset_token: Option<String>,
    pub at: Timestamp,
}

/// What some rows add to their channel.
pub struct ChannelAppend {
    pub key: ChannelKey,
    /// `None` for the elastic channel, which keeps no order.
    pub continuation: Option<u64>,
    /// Its counts are those of these rows alone.
    pub record: ChannelRecord,
}

impl ChannelKey {
    fn text(&self) -> String {
        format!("{PREFIX}{}/{}", self.pipe.unwrap_or(0), self.name)
    }

    /// Without a record, it is dropped.
    pub fn put(&self, catalog: &mut Catalog, record: Option<&ChannelRecord>) -> Result<()> {
        let change = record.map_or(Ok(PositionChange::remove(self.text())), |record| {
            PositionChange::set(self.text(), record)
        })?;
        catalog.change_positions(self.table, [change]);
        Ok(())
    }
}

impl ChannelRecord {
    pub fn new(created_on: Timestamp, continuation: u64) -> Self {
        Self {
            created_on,
            continuation,
            offset_token: None,
            rows_inserted: 0,
            rows_parsed: 0,
            rows_refused: 0,
            last_error: None,
        }
    }
}

impl ChannelAppend {
    /// The code of the error for an append that is out of turn.
    pub const STALE: &str = "390410";

    /// Gives the channel as it is, unless this append may not come next.
    pub fn in_turn(&self, catalog: &Catalog) -> Result<Option<ChannelRecord>> {
        let (key, old) = (&self.key, catalog.positions.channel(&self.key)?);
        if self.continuation.is_some()
            && self.continuation != old.as_ref().map(|old| old.continuation)
        {
            return Err(Error::invalid(format!(
                "The channel {} has since been opened again, written to or dropped.",
                key.name
            ))
            .with_code(Self::STALE, "55000")
            .with_hint("Open it again, and go on after its offset token."));
        }
        Ok(old)
    }

    pub fn apply(self, catalog: &mut Catalog) -> Result<()> {
        let old = self.in_turn(catalog)?;
        let Self { key, record: new, .. } = self;
        let old = old.unwrap_or(ChannelRecord::new(new.created_on, 0));
        let record = ChannelRecord {
            created_on: old.created_on,
            continuation: new.continuation,
            offset_token: new.offset_token.or(old.offset_token),
            rows_inserted: old.rows_inserted + new.rows_inserted,
            rows_parsed: old.rows_parsed + new.rows_parsed,
            rows_refused: old.rows_refused + new.rows_refused,
            last_error: new.last_error.or(old.last_error),
        };
        key.put(catalog, Some(&record))
    }
}

impl Positions {
    pub fn channel(&self, key: &ChannelKey) -> Result<Option<ChannelRecord>> {
        self.get(key.table, &key.text())
    }

    pub fn channels(&self, table: Id) -> impl Iterator<Item = ChannelKey> {
        self.keys(table, PREFIX).filter_map(move |text| {
            let (pipe, name) = text[PREFIX.len()..].split_once('/')?;
            Some(ChannelKey {
                table,
                pipe: pipe.parse().ok().filter(|id| *id != 0),
                name: name.into(),
            })
        })
    }
}
