//! The logs of runs. An entry's subject is its task or root, and its time the scheduled time.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::{DAY, Failure, Id, RunLog, RunRecord, RunStatus, decode, encode};
use snowmelt_database::{Database, Edit, LogChange};
use snowmelt_types::{Result, Timestamp};

/// As long as a run can be retried.
pub const KEPT: Duration = DAY.saturating_mul(14);
/// Two weeks of a one-minute schedule.
const KEPT_PER_TASK: u64 = 21_000;
const ENTRIES_BETWEEN_TRIMS: u64 = 1_000;

/// Logs a run that has ended, and takes it out of those under way.
pub fn append(edit: &mut Edit, key: u64, entry: &RunRecord) -> Result<()> {
    edit.catalog.task_runs.remove(&key);
    let log = entry.log.name();
    let subject = entry.task;
    edit.notes.push(LogChange::Append { log, subject, at: entry.scheduled, body: encode(entry)? });
    if entry.log == RunLog::Tasks && edit.catalog.tasks().contains_key(&subject) {
        let progress = edit.catalog.task_progress.entry(subject).or_default();
        progress.logged += 1;
        if progress.logged.is_multiple_of(ENTRIES_BETWEEN_TRIMS) {
            let trim = |log: RunLog| LogChange::KeepNewest {
                log: log.name(),
                subject,
                count: KEPT_PER_TASK,
            };
            edit.notes.extend([RunLog::Tasks, RunLog::Graphs].map(trim));
        }
    }
    Ok(())
}

/// Logs the runs that the last process left unfinished.
pub async fn recover(database: &Arc<Database>) -> Result<()> {
    let mut edit = database.edit().await;
    let unfinished = edit.catalog.task_runs.clone();
    for (key, entry) in &unfinished {
        let mut entry = RunRecord { completed: Some(edit.now), ..entry.clone() };
        let message = "The process ended during the run. What it had committed stays.";
        let failure = Failure::new("000603", message);
        // A graph's entry names the first task that went wrong, which need not be its root.
        let mut tasks = unfinished.values().filter(|it| it.log == RunLog::Tasks);
        let task = tasks.find(|it| entry.log == RunLog::Graphs && it.attempt == entry.attempt);
        let name = task.map_or(&entry.name, |task| &task.name).name.clone();
        entry.status = RunStatus::Failed;
        entry.error = entry.error.take().or(Some((name, failure)));
        append(&mut edit, *key, &entry)?;
    }
    if unfinished.is_empty() { Ok(()) } else { edit.commit().await.map(drop) }
}

/// The runs that have ended, newest first. Each is decoded only when it is asked for.
pub async fn read(
    database: &Arc<Database>,
    log: RunLog,
    task: Option<Id>,
    range: Range<Timestamp>,
) -> Result<impl Iterator<Item = Result<RunRecord>> + use<>> {
    let logged = database.log(log.name(), task, range).await?;
    Ok(logged.into_iter().rev().map(move |entry| decode(log.name(), &entry.body)))
}
