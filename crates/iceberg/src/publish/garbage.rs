//! Expires snapshots, and deletes the files that only they named, a while later: a reader may be in the middle of one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Catalog, Id, PositionChange};
use snowmelt_types::{Result, Timestamp};

use crate::{Changes, Volume};

const GARBAGE: &str = "iceberg/garbage/";
/// A snapshot expires once it has been superseded for this long, or this many times.
const KEPT: Duration = Duration::from_secs(60 * 60);
const SNAPSHOTS_KEPT: usize = 100;
const GRACE: Duration = Duration::from_secs(60 * 60);

/// What one publication superseded. Its JSON is part of the stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Superseded {
    pub snapshot: Option<i64>,
    /// No later snapshot names them.
    pub files: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Garbage {
    superseded: Superseded,
    /// When it was superseded, or once it has expired, when it did.
    at: Timestamp,
}

/// Keys sort by age, with those that have expired apart, so that only the first few of either are ever decoded.
fn key(has_expired: bool, rest: impl std::fmt::Display) -> String {
    format!("{GARBAGE}{}/{rest}", if has_expired { "expired" } else { "kept" })
}

pub fn note(publication: i64, superseded: Superseded, at: Timestamp) -> Result<PositionChange> {
    PositionChange::set(key(false, format_args!("{publication:012}")), &Garbage { superseded, at })
}

/// The oldest of one sort, for as long as `is_old` says so, given how many are younger.
fn oldest(
    catalog: &Catalog,
    id: Id,
    has_expired: bool,
    is_old: impl Fn(&Garbage, usize) -> bool,
) -> Result<Vec<(String, Garbage)>> {
    let start = key(has_expired, "");
    let keys = Vec::from_iter(catalog.positions.keys(id, &start));
    let mut found = Vec::new();
    for own in &keys {
        let Some(garbage) =
            catalog.positions.get(id, own)?.filter(|it| is_old(it, keys.len() - found.len()))
        else {
            break;
        };
        found.push((own[start.len()..].into(), garbage));
    }
    Ok(found)
}

/// The snapshots that the next metadata is to leave out.
pub fn expire(
    catalog: &Catalog,
    id: Id,
    now: Timestamp,
    changes: &mut Changes,
) -> Result<Vec<i64>> {
    let mut snapshots = Vec::new();
    for (number, garbage) in oldest(catalog, id, false, |it, younger| {
        younger + 1 >= SNAPSHOTS_KEPT || now.since(it.at) >= KEPT
    })? {
        snapshots.extend(garbage.superseded.snapshot);
        changes.positions.extend([
            PositionChange::remove(key(false, &number)),
            PositionChange::set(key(true, &number), &Garbage { at: now, ..garbage })?,
        ]);
    }
    Ok(snapshots)
}

pub fn due(catalog: &Catalog, id: Id, now: Timestamp) -> Result<Vec<(String, Garbage)>> {
    oldest(catalog, id, true, |it, _| now.since(it.at) >= GRACE)
}

/// Deletes the files that are due.
pub async fn collect(
    catalog: &Catalog,
    id: Id,
    volume: &Volume,
    now: Timestamp,
) -> Result<Vec<PositionChange>> {
    let mut done = Vec::new();
    for (number, garbage) in due(catalog, id, now)? {
        for location in garbage.superseded.files {
            if let Some(file) = volume.place.find(&volume.path_of(&location)?).await? {
                file.remove().await?;
            }
        }
        done.push(PositionChange::remove(key(true, number)));
    }
    Ok(done)
}

/// For a table that moves to another directory. What is in the old one may be another copy's.
pub fn forget(catalog: &Catalog, id: Id) -> Vec<PositionChange> {
    catalog.positions.keys(id, GARBAGE).map(PositionChange::remove).collect()
}
