//! Runs every sqllogictest file under `sql/`. `SLT=text` runs those whose path holds the text.
//!
//! Each file gets a new database, with a simulated clock that starts at 2030-01-07 00:00 UTC. A
//! relative path in COPY INTO starts at the file's directory. The statement `RESTART` reopens the
//! database, `OPEN path` goes on with a copy of another, and `connection NAME` picks another session.
//! An empty string shows as `(empty)`.
//! The files in `wrong_results` run twice: on one worker, and on three. `CLUSTER=1` has worker processes
//! maintain the dynamic tables, as they always do in a second run of the files in `cluster`.
//!
//! A `query` record has a letter for each column: I for a NUMBER of scale 0, R for any other number, and
//! T for all else. `RETYPE=1` corrects the letters in the files, and leaves those records' rows unchecked.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use snowmelt::{Column, Session};
use sqllogictest::{
    AsyncDB, DBOutput, DefaultColumnType, Location, Record, Runner, TestErrorKind,
    strict_column_validator,
};
use tokio::sync::Mutex;

use crate::support::{Database, setting, slt_files};

struct Shared {
    database: Database,
    restarts: usize,
}

struct Connection {
    shared: Arc<Mutex<Shared>>,
    directory: PathBuf,
    /// With the number of restarts before it.
    session: Option<(usize, Session)>,
}

#[async_trait]
impl AsyncDB for Connection {
    type Error = snowmelt::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> snowmelt::Result<DBOutput<DefaultColumnType>> {
        let mut shared = self.shared.lock().await;
        if sql == "RESTART" {
            shared.restarts += 1;
            let workers = 1 + shared.restarts % 3;
            shared.database.restart(workers).await;
            return Ok(DBOutput::StatementComplete(0));
        }
        if let Some(path) = sql.strip_prefix("OPEN ") {
            shared.restarts += 1;
            shared.database.replace_with(&self.directory.join(path)).await;
            return Ok(DBOutput::StatementComplete(0));
        }
        self.session.take_if(|(restarts, _)| *restarts != shared.restarts);
        let new = || (shared.restarts, shared.database.engine.session());
        let (_, session) = self.session.get_or_insert_with(new);
        session.set_base_directory(&self.directory);
        let answer = session.execute(sql).await?;
        let shown = |value: Option<String>| match value {
            Some(text) if text.is_empty() => "(empty)".into(),
            value => value.unwrap_or("NULL".into()),
        };
        let rows = answer.to_text()?.into_iter().map(|row| row.into_iter().map(shown).collect());
        let types = answer.columns().iter().map(letter).collect();
        Ok(DBOutput::Rows { types, rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}

fn letter(column: &Column) -> DefaultColumnType {
    let name = column.type_name();
    match name.strip_prefix("NUMBER") {
        Some(digits) if digits.ends_with(",0)") => DefaultColumnType::Integer,
        Some(_) => DefaultColumnType::FloatingPoint,
        None if name == "FLOAT" => DefaultColumnType::FloatingPoint,
        None => DefaultColumnType::Text,
    }
}

/// Gives the `query` record at this place other letters.
fn retype(record: &Location, letters: &str) {
    let text = fs::read_to_string(record.file()).unwrap();
    let mut lines = Vec::from_iter(text.split('\n'));
    let at = record.line() as usize - 1;
    let rest = lines[at].split(' ').skip(2);
    let header = Vec::from_iter(["query", letters].into_iter().chain(rest)).join(" ");
    lines[at] = &header;
    fs::write(record.file(), lines.join("\n")).unwrap();
}

/// Goes on after a failure, so that one run shows them all.
async fn failures((file, workers, on_cluster): (PathBuf, usize, bool)) -> Vec<String> {
    let database = match on_cluster || setting("CLUSTER", 0) > 0 {
        false => Database::with_workers(workers).await,
        true => Database::on_cluster(workers).await,
    };
    let shared = Arc::new(Mutex::new(Shared { database, restarts: 0 }));
    let mut runner = Runner::new(|| {
        let directory = file.parent().unwrap().to_owned();
        std::future::ready(Ok(Connection { shared: shared.clone(), directory, session: None }))
    });
    runner.with_column_validator(strict_column_validator);
    let records: Vec<Record<_>> = match sqllogictest::parse_file(&file) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let mut failures = Vec::new();
    for record in records {
        let Err(error) = runner.run_async(record).await else { continue };
        match error.kind() {
            TestErrorKind::QueryResultColumnsMismatch { actual, .. }
                if setting("RETYPE", 0) > 0 =>
            {
                retype(&error.location(), &actual);
            }
            _ => failures.push(error.to_string()),
        }
    }
    shared.lock().await.database.engine.close().await.unwrap();
    failures
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files() {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let mut files = slt_files();
    files.retain(|file| file.to_string_lossy().contains(&wanted));
    assert!(!files.is_empty(), "no file matches");
    let runs = files.into_iter().flat_map(|file| {
        let ways: &[_] = match file.parent().unwrap() {
            folder if folder.ends_with("wrong_results") => &[(1, false), (3, false)],
            folder if folder.ends_with("cluster") => &[(2, false), (2, true)],
            _ => &[(2, false)],
        };
        ways.iter().map(move |&(workers, on_cluster)| (file.clone(), workers, on_cluster))
    });
    let failures = stream::iter(runs).map(failures).buffer_unordered(4).concat().await;
    assert!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures.join("\n"));
}
