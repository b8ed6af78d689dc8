//! A commit, and what it does to the tables in memory and on the disk.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use snowmelt_types::{Error, Result, Timestamp};

use crate::database::Edit;
use crate::group_commit::Change;
use crate::history::History;
use crate::snapshot::no_such_table;
use crate::store::{Shared, Tables};
use crate::writer::{check_uncommitted, steps_by_table};
use crate::{StagedWrite, TableId};

/// Changes that happen together or not at all.
///
/// Tables are created and cloned first, then written, then dropped. Writes, records and logs each
/// keep the order in which they were given.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// With the table and time to clone, if any.
    created: Vec<(TableId, Option<(TableId, Timestamp)>)>,
    writes: Vec<StagedWrite>,
    dropped: Vec<TableId>,
    notes: Vec<Note>,
}

/// A change to the records or logs, whose meaning is the caller's.
#[derive(Clone, Debug)]
pub(crate) enum Note {
    PutRecord { key: String, value: String },
    RemoveRecord { key: String },
    AppendLog { log: String, subject: u64, at: Timestamp, body: String },
    TrimLog { log: String, subject: Option<u64>, range: Range<Timestamp> },
    CapLog { log: String, subject: u64, count: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogEntry {
    pub subject: u64,
    pub at: Timestamp,
    /// The commit that appended it.
    pub committed: Timestamp,
    pub body: String,
}

impl Commit {
    pub fn create_table(&mut self, id: TableId) {
        self.created.push((id, None));
    }

    /// Creates a table that shares the rows and row ids that `source` had at `at`, as committed
    /// before this commit. The clone's history starts here.
    pub fn clone_table(&mut self, id: TableId, source: TableId, at: Timestamp) {
        self.created.push((id, Some((source, at))));
    }

    /// Removes a table and its history for good, if it exists.
    pub fn drop_table(&mut self, id: TableId) {
        self.dropped.push(id);
    }

    /// All writes to one table become one version. A later one sees the rows of an earlier one.
    pub fn write(&mut self, write: StagedWrite) {
        self.writes.push(write);
    }

    pub fn put_record(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.notes.push(Note::PutRecord { key: key.into(), value: value.into() });
    }

    pub fn remove_record(&mut self, key: impl Into<String>) {
        self.notes.push(Note::RemoveRecord { key: key.into() });
    }

    pub fn append_log(
        &mut self,
        log: impl Into<String>,
        subject: u64,
        at: Timestamp,
        body: impl Into<String>,
    ) {
        self.notes.push(Note::AppendLog { log: log.into(), subject, at, body: body.into() });
    }

    /// Removes the entries whose `at` is in `range`, of one subject or of all.
    pub fn trim_log(
        &mut self,
        log: impl Into<String>,
        subject: Option<u64>,
        range: Range<Timestamp>,
    ) {
        self.notes.push(Note::TrimLog { log: log.into(), subject, range });
    }

    /// Removes a subject's entries that are older than its newest `count`.
    pub fn cap_log(&mut self, log: impl Into<String>, subject: u64, count: u64) {
        self.notes.push(Note::CapLog { log: log.into(), subject, count });
    }

    /// After an error, `tables` is of no use.
    pub(crate) fn apply(
        self,
        shared: &Shared,
        tables: &mut Tables,
        at: Timestamp,
    ) -> Result<Change> {
        check_uncommitted(&self.writes)?;
        let created = self.create_tables(shared, tables, at)?;
        let mut written = Vec::new();
        for (id, steps) in steps_by_table(&self.writes) {
            let mut history = History::clone(tables.get(&id.0).ok_or_else(|| no_such_table(id))?);
            history.push(at, steps)?;
            let history = Arc::new(history);
            tables.insert(id.0, history.clone());
            written.push((id, history));
        }
        for id in &self.dropped {
            tables.remove(&id.0);
        }
        let Self { writes, dropped, notes, .. } = self;
        writes.iter().for_each(|write| write.set_committed(true));
        let save = move |edit: &mut Edit| {
            created.iter().try_for_each(|(id, history)| edit.create_table(*id, history))?;
            for (id, history) in &written {
                edit.put_version(*id, history.last, history.version(history.last))?;
            }
            dropped.iter().try_for_each(|id| edit.drop_table(*id))?;
            notes.iter().try_for_each(|note| edit.note(note, at))
        };
        Ok(Change { at: Some(at), writes, save: Box::new(save) })
    }

    fn create_tables(
        &self,
        shared: &Shared,
        tables: &mut Tables,
        at: Timestamp,
    ) -> Result<Vec<(TableId, Arc<History>)>> {
        let mut created = Vec::new();
        for &(id, source) in &self.created {
            if tables.contains_key(&id.0) {
                return Err(Error::internal(format!("table {} was created twice", id.0)));
            }
            let rows = source.map(|(source, as_of)| {
                let history = tables.get(&source.0).ok_or_else(|| no_such_table(source))?;
                history.rows(&shared.parts, history.readable(as_of)?)
            });
            let history = Arc::new(History::new(at, rows.transpose()?.unwrap_or_default()));
            shared.next_table_id.fetch_max(id.0.saturating_add(1), Ordering::Relaxed);
            tables.insert(id.0, history.clone());
            created.push((id, history));
        }
        Ok(created)
    }
}
