//! The log of refreshes. An entry's subject is its table, and its time the data timestamp.
//!
//! An entry is stored by the commit that stores the refresh's rows. So the log is also the durable
//! map from data timestamp to version. Long stretches with no data move to [`idle_history`]. Its JSON is part of the stored format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use snowmelt_catalog::{DAY, Disclosure, Failure, Id, decode, encode};
use snowmelt_database::{Edit, LogChange};
use snowmelt_types::{QualifiedName, Result, Timestamp};

use crate::idle_history::{self, Pack};
use crate::job::RefreshStats;
use crate::refresher::Refresher;

pub const LOG: &str = "refreshes";
pub const KEPT: Duration = DAY.saturating_mul(7);
/// More than a week at the shortest lag that needs no asking.
pub const KEPT_PER_TABLE: u64 = 20_000;
const ENTRIES_BETWEEN_TRIMS: u64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Scheduled,
    Manual,
    Creation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Executing,
    NoData,
    Succeeded(RefreshStats),
    Failed(Failure),
    Cancelled(Failure),
    /// With the name of the table that failed.
    UpstreamFailed(String),
    Skipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefreshRecord {
    /// As it was then.
    pub name: QualifiedName,
    pub trigger: Trigger,
    pub ending: Ending,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The data timestamp that the table had before.
    pub previous: Option<Timestamp>,
    /// When its entry in the graph's history began.
    pub placed_on: Timestamp,
    pub lag_millis: Option<u64>,
    /// Real time spent waiting, binding and running.
    pub millis: [u64; 3],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warehouse: Option<String>,
    /// The upstream table that finished last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_dependency: Option<String>,
}

impl Ending {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::NoData | Self::Succeeded(_))
    }

    pub fn state(&self) -> &'static str {
        match self {
            Self::Executing => "EXECUTING",
            Self::NoData | Self::Succeeded(_) => "SUCCEEDED",
            Self::Failed(_) => "FAILED",
            Self::Cancelled(_) => "CANCELLED",
            Self::UpstreamFailed(_) => "UPSTREAM_FAILED",
            Self::Skipped => "SKIPPED",
        }
    }

    pub fn code(&self) -> Option<String> {
        Some(match self {
            Self::Executing => return None,
            Self::NoData | Self::Succeeded(_) => "SUCCESS".into(),
            Self::Failed(failure) | Self::Cancelled(failure) => failure.code.clone(),
            Self::UpstreamFailed(_) => "UPSTREAM_FAILED".into(),
            Self::Skipped => "NOT_EFFECTIVE_TICK_TO_REFRESH".into(),
        })
    }

    /// Adds to a failure's message what the reader may see of its trace.
    pub fn explain(&mut self, disclosure: &Disclosure) {
        if let Self::Failed(failure) = self {
            disclosure.explain(failure);
        }
    }

    pub fn message(&self) -> Option<String> {
        match self {
            Self::Failed(failure) | Self::Cancelled(failure) => Some(failure.message.clone()),
            Self::UpstreamFailed(name) => Some(format!("The refresh of '{name}' failed.")),
            Self::Skipped => Some("An earlier refresh was still running.".into()),
            Self::Executing | Self::NoData | Self::Succeeded(_) => None,
        }
    }
}

pub fn append(
    refresher: &Refresher,
    edit: &mut Edit,
    table: Id,
    data_timestamp: Timestamp,
    entry: &RefreshRecord,
) -> Result<()> {
    edit.notes.push(LogChange::Append {
        log: LOG,
        subject: table,
        at: data_timestamp,
        body: encode(entry)?,
    });
    if edit.catalog.get(table).is_some() {
        idle_history::follow(refresher, edit, table, data_timestamp, entry)?;
        count_entries(edit, table, 1);
    }
    Ok(())
}

/// Notes that some were logged, and now and then removes those beyond the limit.
pub fn count_entries(edit: &mut Edit, table: Id, added: u64) {
    let logged = &mut edit.catalog.progress_mut(table).logged;
    *logged += added;
    if *logged % ENTRIES_BETWEEN_TRIMS < added {
        edit.notes.push(LogChange::KeepNewest { log: LOG, subject: table, count: KEPT_PER_TABLE });
        let count = KEPT_PER_TABLE / idle_history::PACKED as u64;
        edit.notes.push(LogChange::KeepNewest { log: idle_history::LOG, subject: table, count });
    }
}

#[derive(Clone)]
pub struct Row {
    pub table: Id,
    pub data_timestamp: Timestamp,
    pub entry: RefreshRecord,
}

/// What the logs have for a range of data timestamps.
pub struct Stored {
    /// Oldest first.
    pub rows: Vec<Row>,
    /// Each lies wholly within the range.
    pub packs: Vec<Pack>,
    pub executing: Vec<Row>,
}

/// Of one table or of all.
pub async fn stored(
    refresher: &Arc<Refresher>,
    table: Option<Id>,
    range: Range<Timestamp>,
) -> Result<Stored> {
    let database = &refresher.database;
    let range = range.start.max(database.clock.now().minus(KEPT))..range.end;
    // In the order in which an entry moves, so that none is missed on its way.
    let mut executing = refresher.executing();
    let loose = database.log(LOG, table, range.clone()).await?;
    let packs = idle_history::read(database, table, range.clone()).await?;

    let ends =
        BTreeMap::from_iter(packs.iter().map(|it| ((it.table, *it.span().end()), it.span())));
    let is_packed = |table: Id, at: Timestamp| {
        let next = ends.range((table, at)..(table, Timestamp::MAX)).next();
        next.is_some_and(|(_, span)| span.contains(&at))
    };
    let mut rows = Vec::new();
    for logged in loose.iter().filter(|logged| !is_packed(logged.subject, logged.at)) {
        executing.retain(|(id, at, _)| (*id, *at) != (logged.subject, logged.at));
        let entry = decode(LOG, &logged.body)?;
        rows.push(Row { table: logged.subject, data_timestamp: logged.at, entry });
    }
    let is_within =
        |pack: &Pack| range.contains(pack.span().start()) && range.contains(pack.span().end());
    let (packs, cut): (_, Vec<_>) = packs.into_iter().partition(is_within);
    for pack in cut {
        rows.extend(pack.rows()?.into_iter().filter(|row| range.contains(&row.data_timestamp)));
    }
    rows.sort_by_key(|row| row.data_timestamp);
    executing.retain(|(id, at, _)| table.is_none_or(|table| table == *id) && range.contains(at));
    let row = |(table, data_timestamp, entry)| Row { table, data_timestamp, entry };
    Ok(Stored { rows, packs, executing: executing.into_iter().map(row).collect() })
}

/// The refreshes of one table or of all, oldest first. Those under way come last.
pub async fn read(
    refresher: &Arc<Refresher>,
    table: Option<Id>,
    range: Range<Timestamp>,
) -> Result<Vec<Row>> {
    let Stored { mut rows, packs, executing } = stored(refresher, table, range).await?;
    for pack in packs {
        rows.extend(pack.rows()?);
    }
    rows.sort_by_key(|row| (row.data_timestamp, row.entry.end));
    rows.extend(executing);
    Ok(rows)
}
