//! The SQLite database, which holds everything but the Parquet files.
//!
//! SQLite's integers are signed, so ours are stored with the same bits.

mod checksum;
mod edit;
mod load;

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use rusqlite::types::ValueRef::{Integer, Null};
use rusqlite::{Connection, OpenFlags, Result, params};
use serde::{Deserialize, Serialize};
use snowmelt_types::Timestamp;

use crate::LogEntry;
pub(crate) use edit::Edit;
pub(crate) use load::load;

pub(crate) const PAGE_BYTES: i64 = 4096;

pub(crate) struct Counters {
    pub last_commit: Option<Timestamp>,
    pub next_table_id: u64,
    pub next_row_id: u64,
}

/// A part, its first row, and the row after its last.
type StoredSlice = (u64, usize, usize);

#[derive(Serialize, Deserialize)]
struct StoredStep {
    truncates: bool,
    deletes: Vec<StoredSlice>,
    inserts: Vec<StoredSlice>,
}

/// Carries a fault in the stored data out through rusqlite's error type.
fn malformed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(cause.into())
}

pub(crate) fn connect(path: &Path, durable: bool) -> Result<Connection> {
    // An absolute path is never mistaken for a URI.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "OFF" })?;
    connection.pragma_update(None, "fullfsync", durable)?;
    // The janitor checkpoints long before this. A log that is not cut back is quicker to sync.
    connection.pragma_update(None, "wal_autocheckpoint", (32 << 20) / PAGE_BYTES)?;
    connection.pragma_update(None, "journal_size_limit", 48 << 20)?;
    Ok(connection)
}

pub(crate) fn exists(connection: &Connection) -> Result<bool> {
    connection.query_row("SELECT count(*) > 0 FROM sqlite_schema", [], |row| row.get(0))
}

pub(crate) fn create(connection: &Connection) -> Result<()> {
    // These settings are kept in the file.
    connection.pragma_update(None, "page_size", PAGE_BYTES)?;
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.unchecked_transaction()?;
    transaction.execute_batch(include_str!("schema.sql"))?;
    let checksum = checksum::of(&[Null, Integer(1), Integer(1)]);
    transaction.execute("INSERT INTO store VALUES (NULL, 1, 1, 0, ?)", [checksum])?;
    transaction.commit()
}

/// How much of the write-ahead log has yet to be copied into the database.
pub(crate) fn logged_bytes(connection: &Connection) -> Result<i64> {
    let mut pragma = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
    pragma.query_row([], |row| Ok((row.get::<_, i64>(1)? - row.get::<_, i64>(2)?) * PAGE_BYTES))
}

/// Copies what it can of the log into the database, and waits for no one.
pub(crate) fn checkpoint(connection: &Connection) -> Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
}

pub(crate) fn free_bytes(connection: &Connection) -> Result<i64> {
    connection.query_row("PRAGMA freelist_count", [], |row| Ok(row.get::<_, i64>(0)? * PAGE_BYTES))
}

/// Gives up to this much free space back to the file system.
pub(crate) fn shrink(connection: &Connection, bytes: i64) -> Result<()> {
    connection.pragma(None, "incremental_vacuum", bytes / PAGE_BYTES, |_| Ok(()))
}

/// What is wrong with the file's own structure.
pub(crate) fn faults(connection: &Connection) -> Result<Vec<String>> {
    let mut check = connection.prepare("PRAGMA integrity_check(10)")?;
    let lines = check.query_map([], |row| row.get::<_, String>(0))?;
    lines.filter(|line| !line.as_ref().is_ok_and(|line| line == "ok")).collect()
}

/// Writes what the connection sees to a new file, which it does not sync.
pub(crate) fn copy(connection: &Connection, to: &Path) -> Result<()> {
    let name = std::path::absolute(to).unwrap_or_else(|_| to.to_owned());
    let name = name.to_str().ok_or_else(|| rusqlite::Error::InvalidPath(to.to_owned()))?;
    connection.execute("VACUUM INTO ?", [name])?;
    connect(to, true)?.pragma_update(None, "journal_mode", "WAL")
}

pub(crate) fn payload(connection: &Connection, part: u64) -> Result<Bytes> {
    let mut select = connection.prepare_cached("SELECT payload FROM parts WHERE id = ?")?;
    select.query_row([part as i64], |row| row.get::<_, Vec<u8>>(0)).map(Bytes::from)
}

pub(crate) fn records(connection: &Connection) -> Result<Vec<(String, String)>> {
    let mut select = connection.prepare("SELECT key, value FROM records ORDER BY key")?;
    select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
}

/// The condition for a subject in parameter 2, such that SQLite picks the index that fits.
fn subject_condition(subject: Option<u64>) -> &'static str {
    if subject.is_some() { "subject = ?2" } else { "?2 IS NULL" }
}

pub(crate) fn log(
    connection: &Connection,
    log: &str,
    subject: Option<u64>,
    range: Range<Timestamp>,
) -> Result<Vec<LogEntry>> {
    let mut select = connection.prepare_cached(&format!(
        "SELECT subject, at, committed, body FROM logs
         WHERE log = ?1 AND {} AND at >= ?3 AND at < ?4 ORDER BY at, id",
        subject_condition(subject)
    ))?;
    let subject = subject.map(u64::cast_signed);
    let entries = select.query_map(params![log, subject, range.start.0, range.end.0], |row| {
        Ok(LogEntry {
            subject: row.get::<_, i64>(0)? as u64,
            at: Timestamp(row.get(1)?),
            committed: Timestamp(row.get(2)?),
            body: row.get(3)?,
        })
    });
    entries?.collect()
}

pub(crate) fn log_start(connection: &Connection, log: &str) -> Result<Option<Timestamp>> {
    let mut select = connection.prepare_cached("SELECT min(at) FROM logs WHERE log = ?")?;
    select.query_row([log], |row| Ok(row.get::<_, Option<i64>>(0)?.map(Timestamp)))
}
