//! Packs the history of a table that finds no data, refresh after refresh.
//!
//! Such entries differ only in their times. Once there are enough in a row, one commit replaces them by a
//! *pack*, which gives the same entries back. It has their lag added up, so that need not unpack them.
//! Its JSON is part of the stored format.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use snowmelt_catalog::{DAY, Id, decode, encode};
use snowmelt_database::{Database, Edit, LogChange};
use snowmelt_types::{Result, Timestamp};

use crate::history::{self, Ending, RefreshRecord, Row};
use crate::lag::Stretch;
use crate::refresher::Refresher;

/// A pack is logged at the last of its data timestamps.
pub const LOG: &str = "idle_refreshes";
pub const PACKED: usize = 64;
/// Bounds how far beyond a range a reader has to look.
const LONGEST_SPAN: Duration = DAY;

/// A table's newest entries, as far as they are alike.
#[derive(Default)]
pub struct Streak {
    rows: Vec<Row>,
    /// The latest data timestamp of any entry. One that was skipped can be ahead of those that follow it.
    latest: Option<Timestamp>,
}

/// The first line of a pack.
#[derive(Serialize, Deserialize)]
struct Summary {
    first: Timestamp,
    stretch: Stretch,
}

/// The second: the first entry, and the times of all.
#[derive(Serialize, Deserialize)]
struct Details(RefreshRecord, Vec<Times>);

/// Microseconds from the data timestamp before, from its own to its start, and from that to its end; and
/// its `millis`.
#[derive(Serialize, Deserialize)]
struct Times(i64, i64, i64, [u64; 3]);

pub struct Pack {
    pub table: Id,
    last: Timestamp,
    summary: Summary,
    details: String,
}

impl Streak {
    /// The table's newest entry, if that found no data.
    pub fn last(&self) -> Option<&Row> {
        self.rows.last()
    }

    /// Gives the rows of a pack, once there are enough.
    fn add(&mut self, row: Row) -> Option<Vec<Row>> {
        let is_newest = self.latest < Some(row.data_timestamp);
        self.latest = self.latest.max(Some(row.data_timestamp));
        if !is_newest || !matches!(row.entry.ending, Ending::NoData) {
            self.rows.clear();
            return None;
        }
        let constants = |it: &RefreshRecord| {
            (it.name.clone(), it.trigger, it.placed_on, it.lag_millis, it.last_dependency.clone())
        };
        let goes_on = self.rows.first().zip(self.rows.last()).is_some_and(|(first, last)| {
            constants(&first.entry) == constants(&row.entry)
                && row.entry.previous == Some(last.data_timestamp)
                && row.data_timestamp.since(first.data_timestamp) < LONGEST_SPAN
        });
        if !goes_on {
            self.rows.clear();
        }
        self.rows.push(row);
        (self.rows.len() == PACKED).then(|| std::mem::take(&mut self.rows))
    }
}

/// To be told of each entry, in the edit that logs it.
pub fn follow(
    refresher: &Refresher,
    edit: &mut Edit,
    table: Id,
    data_timestamp: Timestamp,
    entry: &RefreshRecord,
) -> Result<()> {
    let row = Row { table, data_timestamp, entry: entry.clone() };
    let Some(rows) = refresher.with_streak(table, |streak| streak.add(row)) else { return Ok(()) };
    let range = rows[0].data_timestamp..Timestamp(data_timestamp.0 + 1);
    edit.notes.push(LogChange::Remove { log: history::LOG, subject: table, range });
    add_pack(edit, &rows)
}

/// Whether so many entries, this far apart, can be one pack.
pub fn fits_a_pack(count: usize, period: Duration) -> bool {
    count == PACKED && period * (PACKED as u32) < LONGEST_SPAN
}

/// `rows` are a streak.
pub fn add_pack(edit: &mut Edit, rows: &[Row]) -> Result<()> {
    let first = rows[0].data_timestamp;
    let stretch = rows[1..].iter().map(Stretch::of).fold(Stretch::of(&rows[0]), Stretch::then);
    let mut before = first;
    let times = rows.iter().map(|Row { data_timestamp: at, entry, .. }| {
        let step = at.0 - std::mem::replace(&mut before, *at).0;
        Times(step, entry.start.0 - at.0, entry.end.0 - entry.start.0, entry.millis)
    });
    let details = Details(rows[0].entry.clone(), times.collect());
    let body = format!("{}\n{}", encode(&Summary { first, stretch })?, encode(&details)?);
    edit.notes.push(LogChange::Append { log: LOG, subject: rows[0].table, at: before, body });
    Ok(())
}

/// The packs of one table or of all that reach into `range`, oldest first.
pub async fn read(
    database: &Database,
    table: Option<Id>,
    range: Range<Timestamp>,
) -> Result<Vec<Pack>> {
    let mut packs = Vec::new();
    for logged in database.log(LOG, table, range.start..range.end.plus(LONGEST_SPAN)).await? {
        let (summary, details) = logged.body.split_once('\n').unwrap_or_default();
        let summary: Summary = decode(LOG, summary)?;
        if summary.first < range.end {
            packs.push(Pack {
                table: logged.subject,
                last: logged.at,
                summary,
                details: details.into(),
            });
        }
    }
    Ok(packs)
}

impl Pack {
    /// Of its data timestamps.
    pub fn span(&self) -> RangeInclusive<Timestamp> {
        self.summary.first..=self.last
    }

    pub fn stretch(&self) -> Stretch {
        self.summary.stretch
    }

    pub fn rows(&self) -> Result<Vec<Row>> {
        let Details(mut entry, times) = decode(LOG, &self.details)?;
        let mut at = self.summary.first;
        let row = |Times(step, wait, length, millis)| {
            at = Timestamp(at.0.saturating_add(step));
            let start = Timestamp(at.0.saturating_add(wait));
            let end = Timestamp(start.0.saturating_add(length));
            let own = RefreshRecord { start, end, millis, ..entry.clone() };
            entry.previous = Some(at);
            Row { table: self.table, data_timestamp: at, entry: own }
        };
        Ok(times.into_iter().map(row).collect())
    }
}
