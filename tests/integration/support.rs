//! A database on disk with a simulated clock, which a test can reopen.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rand::SeedableRng;
use rand::rngs::StdRng;
use snowmelt::{Answer, CheckOutcome, Engine, EngineBuilder, Session};
use tempfile::TempDir;

use crate::workers::Workers;

/// Monday, 7 January 2030, at midnight.
const START: Duration = Duration::from_secs(1_893_974_400);

pub fn simulated() -> EngineBuilder {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/sql/files/samples");
    let builder = Engine::builder().map_url("s3://bucket/samples", samples).confine_hosts([""; 0]);
    builder.simulated_clock(SystemTime::UNIX_EPOCH + START).workers(2)
}

pub struct Database {
    pub engine: Engine,
    pub directory: TempDir,
    /// It stands for `s3://lake`.
    pub lake: TempDir,
    /// The processes that maintain its dynamic tables, if any do.
    pub cluster: Option<Workers>,
}

impl Database {
    pub async fn new() -> Self {
        Self::with_workers(2).await
    }

    pub async fn with_workers(workers: usize) -> Self {
        Self::open(workers, None).await
    }

    /// With two worker processes, of so many threads each.
    pub async fn on_cluster(threads: usize) -> Self {
        Self::open(2, Some(Workers::start(2, threads))).await
    }

    async fn open(workers: usize, cluster: Option<Workers>) -> Self {
        let directory = TempDir::new().unwrap();
        let lake = TempDir::new().unwrap();
        let builder = simulated()
            .directory(directory.path())
            .workers(workers)
            .map_url("s3://lake", lake.path());
        let builder = cluster.iter().fold(builder, |builder, cluster| cluster.serve(builder));
        Self { engine: builder.open().await.unwrap(), directory, lake, cluster }
    }

    /// Rewrites the JSON of each record of the catalog. The database must be closed.
    pub fn edit_records(&self, change: impl Fn(&str) -> String) {
        let log = rusqlite::Connection::open(self.directory.path().join("commits.sqlite")).unwrap();
        let mut select = log.prepare("SELECT key, value FROM records").unwrap();
        let records = select.query_map([], |row| Ok([row.get::<_, String>(0)?, row.get(1)?]));
        for [key, value] in Vec::from_iter(records.unwrap().map(Result::unwrap)) {
            let record = [key, change(&value)];
            let bytes = record
                .iter()
                .flat_map(|text| text.len().to_le_bytes().into_iter().chain(text.bytes()));
            let checksum = xxhash_rust::xxh3::xxh3_64(&Vec::from_iter(bytes)) as i64;
            log.execute(
                "REPLACE INTO records VALUES (?, ?, ?)",
                (&record[0], &record[1], checksum),
            )
            .unwrap();
        }
    }

    /// Where operator state is saved.
    pub fn state(&self) -> PathBuf {
        self.directory.path().join("state")
    }

    pub async fn restart(&mut self, workers: usize) {
        self.reopen(simulated().workers(workers)).await;
    }

    pub async fn restart_within(&mut self, memory_limit: usize) {
        self.reopen(simulated().memory_limit(memory_limit)).await;
    }

    /// Goes on with a copy of another database, which must be sound.
    pub async fn replace_with(&mut self, other: &Path) {
        self.engine.close().await.unwrap();
        self.directory = TempDir::new().unwrap();
        copy_tree(other, self.directory.path());
        let lake = other.with_extension("lake");
        if lake.exists() {
            copy_tree(&lake, self.lake.path());
        }
        self.restart(2).await;
        assert!(self.engine.check().await.unwrap().is_sound());
    }

    async fn reopen(&mut self, builder: EngineBuilder) {
        self.engine.close().await.unwrap();
        let builder = self.cluster.iter().fold(builder, |builder, cluster| cluster.serve(builder));
        self.engine = builder
            .directory(self.directory.path())
            .map_url("s3://lake", self.lake.path())
            .open()
            .await
            .unwrap();
    }
}

/// All that are below a directory, which need not exist.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The sqllogictest files under `sql/`, in order.
pub fn slt_files() -> Vec<PathBuf> {
    let mut files = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("sql"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "slt"));
    files.sort();
    files
}

pub async fn run(session: &mut Session, sql: &str) -> Answer {
    println!("{sql};");
    session.execute(sql).await.unwrap_or_else(|error| panic!("{error}\nin: {sql}"))
}

/// Each row as its values between spaces, in sorted order.
pub fn sorted(answer: &Answer) -> Vec<String> {
    let line = |row: Vec<Option<String>>| {
        Vec::from_iter(row.into_iter().map(|value| value.unwrap_or("NULL".into()))).join(" ")
    };
    let mut lines = Vec::from_iter(answer.to_text().unwrap().into_iter().map(line));
    lines.sort();
    lines
}

pub async fn rows(session: &mut Session, sql: &str) -> Vec<String> {
    sorted(&run(session, sql).await)
}

/// Waits for other tasks to make a query give a row. The limit only keeps a failure from hanging.
pub async fn eventually(session: &mut Session, sql: &str) {
    let poll = async {
        while run(session, sql).await.num_rows() == 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let outcome = tokio::time::timeout(Duration::from_secs(300), poll).await;
    outcome.unwrap_or_else(|_| panic!("never a row from: {sql}"));
}

/// A table of the numbers from 0 to below `10^digits`, in the column N.
pub fn numbers(table: &str, digits: u32) -> String {
    let sum = Vec::from_iter((0..digits).map(|at| format!("d{at}.n * {}", 10_u64.pow(at))));
    let from = Vec::from_iter((0..digits).map(|at| format!("digit d{at}")));
    format!(
        "CREATE TABLE {table} AS
         WITH digit (n) AS (SELECT * FROM VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))
         SELECT {} AS n FROM {};",
        sum.join(" + "),
        from.join(", ")
    )
}

fn copy_tree(from: &Path, to: &Path) {
    for file in files(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub async fn assert_sound(engine: &Engine) {
    let report = engine.check().await.unwrap();
    assert!(report.findings.iter().all(|it| it.outcome == CheckOutcome::Passed), "{report:#?}");
}

pub fn seeds(default: u64) -> impl Iterator<Item = (u64, StdRng)> {
    (0..setting("SEEDS", default)).map(|seed| {
        println!("seed {seed}");
        (seed, StdRng::seed_from_u64(seed))
    })
}
