//! Runs every sqllogictest file under `sql/`. `SLT=text` runs those whose path holds the text.
//!
//! Each file gets a new database, with a simulated clock that starts at 2030-01-07 00:00 UTC. A
//! relative path in COPY INTO starts at the file's directory. The statement `RESTART` reopens the
//! database, `OPEN path` goes on with a copy of another, and `connection NAME` picks another session.
//! An empty string shows as `(empty)`.
//! The files in `wrong_results` run twice: on one worker, and on three. `CLUSTER=1` has worker processes
//! maintain the dynamic tables.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use snowmelt::Session;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Record, Runner};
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
        let types = vec![DefaultColumnType::Any; answer.columns().len()];
        Ok(DBOutput::Rows { types, rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}

/// Goes on after a failure, so that one run shows them all.
async fn failures((file, workers): (PathBuf, usize)) -> Vec<String> {
    let database = match setting("CLUSTER", 0) {
        0 => Database::with_workers(workers).await,
        _ => Database::on_cluster(workers).await,
    };
    let shared = Arc::new(Mutex::new(Shared { database, restarts: 0 }));
    let mut runner = Runner::new(|| {
        let directory = file.parent().unwrap().to_owned();
        std::future::ready(Ok(Connection { shared: shared.clone(), directory, session: None }))
    });
    let records: Vec<Record<_>> = match sqllogictest::parse_file(&file) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let mut failures = Vec::new();
    for record in records {
        failures.extend(runner.run_async(record).await.err().map(|error| error.to_string()));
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
        let workers: &[_] =
            if file.parent().unwrap().ends_with("wrong_results") { &[1, 3] } else { &[2] };
        workers.iter().map(move |&workers| (file.clone(), workers))
    });
    let failures = stream::iter(runs).map(failures).buffer_unordered(4).concat().await;
    assert!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures.join("\n"));
}
