//! Fails the writes and syncs of a pipeline in turn: once as a disk that is full for a while, and once
//! as a power cut. Nothing acknowledged may be lost, and nothing may happen twice or in part.
//!
//! SQLite makes two writes for each page of a commit. Of such a run of writes to one file, the seed
//! picks one to fail; `EVERY_WRITE=1` fails them all.

mod disk;
mod writers;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, stream};
use rand::Rng;
use snowmelt::{Engine, ErrorKind};
use tempfile::TempDir;

use self::disk::{Disk, Fault};
use crate::support::{assert_sound, files, rows, run, seeds, setting, simulated, sorted};

/// Each changes what `STATE` shows by one commit, or not at all.
const STEPS: &[&str] = &[
    "CREATE TABLE orders (id INT, shop INT, cents INT, note STRING)",
    "CREATE DYNAMIC TABLE paid SCHEDULER = DISABLE AS SELECT id, shop, cents FROM orders WHERE cents > 0",
    "CREATE DYNAMIC TABLE takings SCHEDULER = DISABLE AS SELECT shop, SUM(cents) AS cents FROM paid GROUP BY 1",
    "CREATE STREAM changes ON DYNAMIC TABLE takings",
    "CREATE TABLE ledger (shop INT, cents INT)",
    "CREATE TASK post AS MERGE INTO ledger l USING (
         SELECT shop, SUM(IFF(METADATA$ACTION = 'INSERT', cents, -cents)) AS cents FROM changes GROUP BY 1
     ) c ON l.shop = c.shop
     WHEN MATCHED THEN UPDATE SET cents = l.cents + c.cents WHEN NOT MATCHED THEN INSERT VALUES (c.shop, c.cents)",
    "PUT file://orders.csv @%orders AUTO_COMPRESS = FALSE",
    "COPY INTO orders",
    "ALTER DYNAMIC TABLE paid REFRESH",
    "ALTER DYNAMIC TABLE takings REFRESH",
    "EXECUTE TASK post",
    "UPDATE orders SET cents = cents + 1 WHERE id % 10 = 0",
    COMPACT,
    "ALTER DYNAMIC TABLE paid REFRESH",
    "ALTER DYNAMIC TABLE takings REFRESH",
    "EXECUTE TASK post",
];
const COMPACT: &str = "compact";

const STATE: &[&str] = &[
    "SELECT COUNT(*), SUM(cents), SUM(LENGTH(note)) FROM orders",
    "SELECT COUNT(*), SUM(cents) FROM paid",
    "SELECT * FROM takings",
    "SELECT shop, cents, METADATA$ACTION FROM changes",
    "SELECT * FROM ledger",
    "SELECT GET_DDL('task', 'post')",
    "SELECT COUNT(*) FROM @%orders",
];

/// `None` for what does not exist yet.
type State = Vec<Option<Vec<String>>>;

struct Pipeline {
    inputs: TempDir,
    /// Before each step, and after the last.
    states: Vec<State>,
}

async fn open(disk: &Path) -> snowmelt::Result<Engine> {
    simulated().workers(1).directory(disk.join("db")).open().await
}

async fn state(engine: &Engine) -> State {
    let (mut session, mut state) = (engine.session(), State::new());
    for query in STATE {
        state.push(match session.execute(query).await {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            answer => Some(sorted(&answer.unwrap())),
        });
    }
    state
}

impl Pipeline {
    /// Its error as text, which for a task is in the history.
    async fn step(&self, engine: &Engine, step: usize) -> Result<(), String> {
        let mut session = engine.session();
        session.set_base_directory(self.inputs.path());
        if STEPS[step] == COMPACT {
            return engine.compact().await.map_err(|error| error.to_string());
        }
        session.execute(STEPS[step]).await.map_err(|error| error.to_string())?;
        if !STEPS[step].starts_with("EXECUTE TASK") {
            return Ok(());
        }
        let last = "CALL SYSTEM$WAIT(1); SELECT state, error_message
            FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) ORDER BY scheduled_time DESC LIMIT 1";
        let last = session.execute(last).await.map_err(|error| error.to_string())?;
        let last = sorted(&last).concat();
        if last.starts_with("SUCCEEDED") { Ok(()) } else { Err(last) }
    }

    /// Also gives the calls that it makes when nothing fails.
    async fn new() -> (Self, Vec<disk::Call>) {
        let inputs = TempDir::new().unwrap();
        // Long enough to be stored in a file, and not in the commit log.
        let line = |id| format!("{id},{},{},{}\n", id % 3, id % 50, "x".repeat(6000));
        fs::write(inputs.path().join("orders.csv"), String::from_iter((0..100).map(line))).unwrap();
        let (mut pipeline, disk) = (Self { inputs, states: Vec::new() }, Disk::new(None));
        let engine = open(disk.path()).await.unwrap();
        for step in 0..STEPS.len() {
            pipeline.states.push(state(&engine).await);
            pipeline.step(&engine, step).await.unwrap();
        }
        pipeline.states.push(state(&engine).await);
        engine.close().await.unwrap();
        assert_eq!(
            pipeline.states[STEPS.len()][4].as_deref().unwrap(),
            ["0 837", "1 820", "2 803"]
        );
        (pipeline, disk.calls())
    }

    /// Which step comes next, in a database where this one failed.
    async fn after_failed(&self, engine: &Engine, step: usize) -> usize {
        let state = state(engine).await;
        let found = (step..self.states.len()).take(2).find(|at| self.states[*at] == state);
        found.unwrap_or_else(|| panic!("after step {step}: {state:?}"))
    }

    async fn fill_the_disk(&self, call: usize) {
        let disk = Disk::new(Some(Fault { call, error: libc::ENOSPC, lands: false }));
        let mend = |error: &str| {
            let names_cause = ["No space left", "disk is full"].iter().any(|it| error.contains(it));
            assert!(disk.is_failing() && names_cause, "{error}");
            disk.mend();
        };
        let engine = match open(disk.path()).await {
            Ok(engine) => engine,
            Err(error) => {
                mend(error.message());
                open(disk.path()).await.unwrap()
            }
        };
        let mut step = 0;
        while step < STEPS.len() {
            let Err(error) = self.step(&engine, step).await else {
                step += 1;
                continue;
            };
            mend(&error);
            // A failed commit has not happened. A file whose name failed to sync is there.
            let next = self.after_failed(&engine, step).await;
            assert!(
                next == step || STEPS[step].contains("PUT") || STEPS[step].contains("TASK post")
            );
            step = if STEPS[step].contains("PUT") { step } else { next };
        }
        engine.close().await.unwrap_or_else(|error| mend(error.message()));
        self.recover(&disk, STEPS.len()).await;
    }

    async fn cut_the_power(&self, call: usize, lands: bool) {
        let disk = Disk::new(Some(Fault { call, error: libc::EIO, lands }));
        let mut step = 0;
        if let Ok(engine) = open(disk.path()).await {
            while step < STEPS.len() && self.step(&engine, step).await.is_ok() {
                step += 1;
            }
            assert!(step == STEPS.len() || disk.is_failing(), "step {step} failed by itself");
            engine.close().await.ok();
        }
        self.recover(&disk, step).await;
    }

    /// Reopens what is durable, in which the steps before this one were acknowledged, and goes on.
    async fn recover(&self, disk: &Disk, step: usize) {
        let left = disk.after_power_cut();
        let engine = open(left.path()).await.unwrap();
        for step in self.after_failed(&engine, step).await..STEPS.len() {
            self.step(&engine, step).await.unwrap();
        }
        assert_eq!(state(&engine).await, self.states[STEPS.len()]);
        assert_sound(&engine).await;
        engine.close().await.unwrap();
        let log = rusqlite::Connection::open(left.path().join("db/commits.sqlite")).unwrap();
        let named = "SELECT count(*) FROM parts WHERE payload IS NULL";
        let named: i64 = log.query_row(named, [], |row| row.get(0)).unwrap();
        assert_eq!(files(&left.path().join("db/parts")).len() as i64, named, "a file is orphaned");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_write_and_sync_of_a_pipeline_may_fail() {
    let (pipeline, calls) = Pipeline::new().await;
    for (part, is_sync) in [("-wal", false), ("-wal", true), (".parquet", false), ("stages", true)]
    {
        let is_seen = |call: &disk::Call| call.path.to_str().unwrap().contains(part);
        assert!(
            calls.iter().any(|call| is_seen(call) && call.is_sync == is_sync),
            "{part} {is_sync}"
        );
    }
    let (pipeline, mut faults) = (Arc::new(pipeline), Vec::new());
    for (_, mut rng) in seeds(1) {
        let mut start = 0;
        for run in calls.chunk_by(|a, b| a == b && !a.is_sync && setting("EVERY_WRITE", 0) == 0) {
            let call = start + rng.random_range(0..run.len());
            faults.extend([(call, None), (call, Some(rng.random_bool(0.5)))]);
            start += run.len();
        }
    }
    println!("{} faults among {} calls", faults.len(), calls.len());
    let trials = faults.into_iter().map(|(call, lands)| {
        let (pipeline, name) = (pipeline.clone(), format!("{call}: {:?}, {lands:?}", calls[call]));
        let trial = tokio::spawn(async move {
            match lands {
                None => pipeline.fill_the_disk(call).await,
                Some(lands) => pipeline.cut_the_power(call, lands).await,
            }
        });
        async move { trial.await.err().map(|panic| format!("{name}: {panic}")) }
    });
    let failures: Vec<_> =
        stream::iter(trials).buffer_unordered(3).filter_map(async |it| it).take(8).collect().await;
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn history_can_be_read_on_a_full_disk() {
    let disk = Disk::new(None);
    let engine = open(disk.path()).await.unwrap();
    let mut session = engine.session();
    let setup = "CREATE TABLE t (id INT AUTOINCREMENT, n INT); CREATE SEQUENCE ids; CREATE TASK chore AS SELECT 1;
        CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT n FROM t; INSERT INTO t (n) VALUES (1)";
    run(&mut session, setup).await;
    disk.fill();
    for write in
        ["ALTER DYNAMIC TABLE d REFRESH", "SELECT ids.NEXTVAL", "INSERT INTO t (n) VALUES (2)"]
    {
        assert_eq!(session.execute(write).await.unwrap_err().kind(), ErrorKind::Storage, "{write}");
    }
    run(&mut session, "EXECUTE TASK chore").await;
    for (column, function, expected) in [
        ("state", "DYNAMIC_TABLE_REFRESH_HISTORY", &["FAILED", "SUCCEEDED"][..]),
        ("last_completed_refresh_state", "DYNAMIC_TABLES", &["FAILED"]),
        ("name", "DYNAMIC_TABLE_GRAPH_HISTORY", &["D"]),
        ("state", "TASK_HISTORY", &["FAILED"]),
        ("state", "COMPLETE_TASK_GRAPHS", &["FAILED"]),
    ] {
        let query = format!("SELECT {column} FROM TABLE(INFORMATION_SCHEMA.{function}())");
        assert_eq!(rows(&mut session, &query).await, expected);
    }
    disk.mend();
    engine.close().await.unwrap();
}
