//! Moves a simulated clock across ticks on which nothing can happen, without running them.
//!
//! A table is *idle* if a scheduled refresh has just found no data, and neither its sources nor any object has
//! changed since. Each further tick would find the same, so its progress and its history can be written at once.
//! The outcome is that of running the ticks, but for the real time that they would have taken.

use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::Id;
use snowmelt_database::{Edit, State};
use snowmelt_scheduler::tick_after;
use snowmelt_storage::TableId;
use snowmelt_types::{Result, Timestamp};

use crate::history::{self, RefreshRecord, Row, Trigger};
use crate::idle_history::{self, PACKED};
use crate::refresher::Refresher;

/// The table's last entry, if it is idle.
fn idle_entry(refresher: &Refresher, state: &State, id: Id, since: Timestamp) -> Option<Row> {
    let (row, last) = (
        refresher.with_streak(id, |streak| streak.last().cloned())?,
        state.catalog.last_refresh(id)?,
    );
    let is_read = |(source, version): (&Id, &Timestamp)| {
        state
            .snapshot
            .table(TableId(*source))
            .is_ok_and(|it| it.version_at(Timestamp::MAX) == *version)
    };
    let is_fresh = row.entry.trigger == Trigger::Scheduled
        && row.data_timestamp == last.data_timestamp
        && row.data_timestamp > since;
    (is_fresh && last.versions.iter().all(is_read)).then_some(row)
}

/// Passes the idle ticks before `end`, up to the first tick of any other table. No tick may be due now, and nothing but
/// refreshes has happened since `quiet` was the state.
pub async fn coast(refresher: &Arc<Refresher>, quiet: &State, mut end: Timestamp) -> Result<()> {
    let mut edit = refresher.database.edit().await;
    if !edit.catalog.has_same_objects(&quiet.catalog) {
        return Ok(());
    }
    let mut idle = Vec::new();
    for (id, period) in refresher.periods(&refresher.lineage(&edit.before)) {
        match idle_entry(refresher, &edit.before, id, quiet.at) {
            Some(row) => idle.push((row, period)),
            None => end = end.min(tick_after(edit.now, period)),
        }
    }
    let mut reached = None;
    for (row, period) in idle {
        reached = reached.max(pass_ticks(refresher, &mut edit, row, period, end)?);
    }
    if let Some(reached) = reached {
        refresher.database.clock.advance_to(reached);
        // So that every later commit follows these data timestamps.
        edit.moment();
        edit.publish();
    }
    Ok(())
}

/// Gives the last of them, if there is any.
fn pass_ticks(
    refresher: &Refresher,
    edit: &mut Edit,
    mut last: Row,
    period: Duration,
    end: Timestamp,
) -> Result<Option<Timestamp>> {
    // The history would not keep earlier ones.
    let kept = history::KEPT.max(period).min(period * history::KEPT_PER_TABLE as u32) + period;
    let first = tick_after(last.data_timestamp.max(end.minus(kept)), period);
    let ticks = Vec::from_iter(
        std::iter::successors(Some(first), |tick| Some(tick.plus(period)))
            .take_while(|tick| *tick < end),
    );
    last.data_timestamp = last.data_timestamp.max(first.minus(period));
    for some in ticks.chunks(PACKED) {
        let rows = Vec::from_iter(some.iter().map(|at| {
            let previous = Some(std::mem::replace(&mut last.data_timestamp, *at));
            let entry = RefreshRecord {
                start: *at,
                end: *at,
                previous,
                millis: [0; 3],
                ..last.entry.clone()
            };
            Row { table: last.table, data_timestamp: *at, entry }
        }));
        if idle_history::fits_a_pack(rows.len(), period) {
            idle_history::add_pack(edit, &rows)?;
            history::count_entries(edit, last.table, rows.len() as u64);
        } else {
            rows.iter().try_for_each(|row| {
                history::append(refresher, edit, row.table, row.data_timestamp, &row.entry)
            })?;
        }
    }
    if let (Some(refreshed), Some(tick)) =
        (&mut edit.catalog.progress_mut(last.table).last, ticks.last())
    {
        refreshed.data_timestamp = *tick;
    }
    Ok(ticks.last().copied())
}
