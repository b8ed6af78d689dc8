//! Every change to the database.

use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::types::ValueRef::{self, Blob, Integer, Null, Text};
use rusqlite::{Connection, Params, Result, params, params_from_iter};
use snowmelt_types::Timestamp;

use super::{Counters, StoredSlice, StoredStep, checksum, malformed, subject_condition};
use crate::TableId;
use crate::commit::Note;
use crate::disk::Disk;
use crate::history::{Base, History, Version};
use crate::part::Part;
use crate::slice::Slice;

/// A transaction under way. It saves each new part when something first names it.
pub(crate) struct Edit<'a> {
    connection: &'a Connection,
    new_parts: HashMap<u64, Arc<Part>>,
}

impl Edit<'_> {
    pub fn run(
        disk: &Disk,
        work: impl FnOnce(&mut Edit) -> Result<()>,
    ) -> snowmelt_types::Result<()> {
        let new_parts = disk.transact(|connection| {
            let mut edit = Edit { connection, new_parts: HashMap::default() };
            work(&mut edit).map(|()| edit.new_parts)
        })?;
        for part in new_parts.values() {
            let mut status = part.status.lock();
            (status.committed, status.payload) = (true, None);
        }
        Ok(())
    }

    pub fn put_counters(&self, counters: &Counters) -> Result<()> {
        let Counters { last_commit, next_table_id, next_row_id } = *counters;
        let last_commit = last_commit.map_or(Null, |at| Integer(at.0));
        self.put(
            "UPDATE store SET last_commit = ?, next_table_id = ?, next_row_id = ?, checksum = ?",
            &[last_commit, Integer(next_table_id as i64), Integer(next_row_id as i64)],
        )
    }

    pub fn create_table(&mut self, table: TableId, history: &History) -> Result<()> {
        self.execute("INSERT INTO tables VALUES (?, 0)", [table.0 as i64])?;
        self.put_version(table, 0, history.version(0))?;
        history.bases.get(&0).map_or(Ok(()), |base| self.put_base(table, 0, base, None))
    }

    pub fn drop_table(&self, table: TableId) -> Result<()> {
        self.execute("DELETE FROM tables WHERE id = ?", [table.0 as i64])?;
        self.remove_history(table, i64::MAX, i64::MAX)
    }

    /// Records how far `history` is compacted, and removes what lies before its first version.
    pub fn trim_table(&self, table: TableId, history: &History) -> Result<()> {
        let values = [history.compacted as i64, table.0 as i64];
        self.execute("UPDATE tables SET compacted = ? WHERE id = ?", values)?;
        let epoch = history.version(history.first).epoch;
        self.remove_history(table, history.first as i64, epoch as i64)
    }

    pub fn put_version(&mut self, table: TableId, number: u64, version: &Version) -> Result<()> {
        let mut steps = Vec::new();
        for step in &version.steps {
            let deletes = self.name_all(&step.deletes)?;
            let inserts = self.name_all(&step.inserts)?;
            steps.push(StoredStep { truncates: step.truncates, deletes, inserts });
        }
        let steps = serde_json::to_string(&steps).map_err(malformed)?;
        let Version { at, epoch, rows, .. } = *version;
        let numbers = [table.0 as i64, number as i64, at.0, epoch as i64, rows as i64].map(Integer);
        self.put(
            "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)",
            &[&numbers[..], &[Text(steps.as_bytes())]].concat(),
        )
    }

    /// Writes only the segments that differ from those of `old`.
    pub fn put_base(
        &mut self,
        table: TableId,
        epoch: u64,
        base: &Base,
        old: Option<&Base>,
    ) -> Result<()> {
        let table = table.0 as i64;
        let epoch = epoch as i64;
        let values = &[table, epoch, base.version as i64].map(Integer);
        self.put("INSERT OR REPLACE INTO bases VALUES (?, ?, ?, ?)", values)?;
        for (position, slice) in base.segments.iter().enumerate() {
            if old.and_then(|old| old.segments.get(position)) == Some(slice) {
                continue;
            }
            let (part, start, end) = self.name(slice)?;
            let mask = slice.mask().map(|mask| mask.sliced());
            let mask = mask.as_ref().map(|mask| &mask[..slice.range.len().div_ceil(8)]);
            let numbers = [table, epoch, position as i64, part as i64, start as i64, end as i64];
            self.put(
                "INSERT OR REPLACE INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                &[&numbers.map(Integer)[..], &[mask.map_or(Null, Blob)]].concat(),
            )?;
        }
        self.execute(
            "DELETE FROM segments WHERE table_id = ? AND epoch = ? AND position >= ?",
            [table, epoch, base.segments.len() as i64],
        )
    }

    pub fn note(&self, note: &Note, committed: Timestamp) -> Result<()> {
        match note {
            Note::PutRecord { key, value } => self.put(
                "INSERT INTO records VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET value = ?2, checksum = ?3",
                &[Text(key.as_bytes()), Text(value.as_bytes())],
            ),
            Note::RemoveRecord { key } => self.execute("DELETE FROM records WHERE key = ?", [key]),
            Note::AppendLog { log, subject, at, body } => self.execute(
                "INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?)",
                params![log, *subject as i64, at.0, committed.0, body],
            ),
            Note::CapLog { log, subject, count } => self.execute(
                "DELETE FROM logs WHERE log = ?1 AND subject = ?2 AND at <= (
                     SELECT at FROM logs WHERE log = ?1 AND subject = ?2
                     ORDER BY at DESC LIMIT 1 OFFSET ?3)",
                params![log, *subject as i64, *count as i64],
            ),
            Note::TrimLog { log, subject, range } => {
                let condition = subject_condition(*subject);
                self.execute(
                    &format!(
                        "DELETE FROM logs WHERE log = ?1 AND {condition} AND at >= ?3 AND at < ?4"
                    ),
                    params![log, subject.map(u64::cast_signed), range.start.0, range.end.0],
                )
            }
        }
    }

    pub fn remove_parts(&self, parts: &[u64]) -> Result<()> {
        for part in parts {
            self.execute("DELETE FROM parts WHERE id = ?", [*part as i64])?;
        }
        // The transaction has to reach the disk even if none of the parts had a row.
        self.execute("UPDATE store SET sweeps = sweeps + 1", [])
    }

    fn remove_history(&self, table: TableId, before_version: i64, before_epoch: i64) -> Result<()> {
        let versions = [table.0 as i64, before_version];
        let epochs = [table.0 as i64, before_epoch];
        self.execute("DELETE FROM versions WHERE table_id = ? AND number < ?", versions)?;
        self.execute("DELETE FROM bases WHERE table_id = ? AND epoch < ?", epochs)?;
        self.execute("DELETE FROM segments WHERE table_id = ? AND epoch < ?", epochs)
    }

    fn name_all(&mut self, slices: &[Slice]) -> Result<Vec<StoredSlice>> {
        slices.iter().map(|slice| self.name(slice)).collect()
    }

    fn name(&mut self, Slice { part, range, .. }: &Slice) -> Result<StoredSlice> {
        let (committed, payload) = {
            let mut status = part.status.lock();
            status.named = true;
            (status.committed, status.payload.clone())
        };
        if !committed && self.new_parts.insert(part.id, part.clone()).is_none() {
            let description = serde_json::to_string(&part.description).map_err(malformed)?;
            let checksum = checksum::of(&[Integer(part.id as i64), Text(description.as_bytes())]);
            self.execute(
                "INSERT INTO parts VALUES (?, ?, ?, ?)",
                params![part.id as i64, description, checksum, payload.as_deref()],
            )?;
        }
        Ok((part.id, range.start, range.end))
    }

    /// The last parameter is the checksum of the others.
    fn put(&self, sql: &str, values: &[ValueRef]) -> Result<()> {
        let checksum = Integer(checksum::of(values));
        self.execute(sql, params_from_iter(values.iter().chain([&checksum])))
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(values).map(drop)
    }
}
