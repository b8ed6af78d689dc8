//! Brings a stored table in line with an Iceberg table that another engine writes.
//!
//! It compares two states, and never replays snapshots. So it does not matter how many came between, whether
//! they have expired, or whether the table was rolled back. `files` finds the files that were gained and lost
//! from the manifests that differ, `deletes` and `losses` which stored rows that takes away, and `rows` pairs those with the
//! rows that came.

mod columns;
mod deletes;
mod files;
mod losses;
mod rows;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Catalog, Id, Layout, PositionChange};
use snowmelt_database::{Database, State};
use snowmelt_types::{Error, Result};

use self::columns::Columns;
pub(crate) use self::deletes::read_positions;
use self::files::Difference;
use crate::{Changes, Metadata, Volume};

const HEAD: &str = "iceberg/followed";

/// What the stored rows reflect. Its JSON is part of the stored format.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub location: String,
    pub snapshot: Option<i64>,
    uuid: String,
    next_file: i64,
    columns: Columns,
}

/// `None` before the first refresh.
pub fn followed(catalog: &Catalog, table: Id) -> Result<Option<Head>> {
    catalog.positions.get(table, HEAD)
}

/// Stages a refresh, and gives the columns that go with it. `None` if the metadata is the same as last time. The
/// table need not exist yet, and nobody else may write to it.
pub async fn follow(
    database: &Arc<Database>,
    state: &State,
    (id, layout): (Id, &Layout),
    volume: &Volume,
    metadata: &Metadata,
) -> Result<Option<(Layout, Changes)>> {
    let (old, uuid) = (followed(&state.catalog, id)?, metadata.table.uuid().to_string());
    if old.as_ref().is_some_and(|old| old.uuid != uuid) {
        return Err(Error::data(format!("'{}' is of another table than the one that was followed: its UUID differs.", metadata.location))
            .with_hint("If the table was replaced there, replace it here too, with CREATE OR REPLACE ICEBERG TABLE."));
    } else if old.as_ref().is_some_and(|old| {
        old.location == metadata.location && old.snapshot == metadata.table.current_snapshot_id()
    }) {
        return Ok(None);
    }
    let (columns, layout, is_reread) =
        Columns::evolve(old.as_ref().map(|old| &old.columns), layout, metadata)?;
    let mut next_file = old.map_or(0, |old| old.next_file);
    let mut changes = Changes::default();
    let difference = Difference::find(
        (&state.catalog, id),
        volume,
        metadata,
        is_reread,
        &mut next_file,
        &mut changes,
    )
    .await?;
    rows::Refresh::new(database, state, (id, &layout), volume, metadata)?
        .write(difference, is_reread, &mut changes)
        .await?;
    let head = Head {
        location: metadata.location.clone(),
        snapshot: metadata.table.current_snapshot_id(),
        uuid,
        next_file,
        columns,
    };
    changes.positions.push(PositionChange::set(HEAD, &head)?);
    Ok(Some((layout, changes)))
}
