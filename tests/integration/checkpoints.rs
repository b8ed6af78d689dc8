//! Operator state outlives the process. Whatever becomes of its files, the rows are right.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use snowmelt::{RefreshAction, TableRefresh};
use tempfile::TempDir;

use crate::support::{Database, files, numbers, rows, run};

const JOIN: &str = "SELECT k, SUM(n) AS total, MAX(s) AS last FROM t JOIN u USING (k) GROUP BY k";
const RECURSION: &str = "WITH RECURSIVE r (n) AS (SELECT n FROM t WHERE n < 3 UNION ALL
    SELECT t.n FROM r JOIN t ON t.n = r.n + 100) SELECT n FROM r";
const RECENT: &str = "SELECT n FROM t WHERE DATEADD(hour, n, '2030-01-07'::TIMESTAMP) > SYSDATE()";

/// A database whose dynamic table D keeps one query.
struct Subject {
    database: Database,
    query: &'static str,
}

impl Subject {
    async fn new(query: &'static str, options: &str) -> Self {
        let subject = Self { database: Database::new().await, query };
        let setup = format!(
            "CREATE TABLE t AS SELECT n, n % 50 AS k FROM source;
             CREATE TABLE u AS SELECT n AS k, 'name ' || n AS s FROM source WHERE n < 40;
             CREATE TABLE v AS SELECT n AS k FROM source WHERE n < 10;
             CREATE DYNAMIC TABLE d SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL {options} AS {query}"
        );
        subject.run(&(numbers("source", 3) + &setup)).await;
        subject
    }

    async fn run(&self, sql: &str) {
        run(&mut self.database.engine.session(), sql).await;
    }

    async fn refresh(&self) -> TableRefresh {
        self.database.engine.session().refresh(&["d"]).await.unwrap().tables.remove(0)
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&mut self.database.engine.session(), sql).await
    }

    /// Changes the sources, refreshes, and checks the rows.
    async fn follow(&self, change: &str) -> TableRefresh {
        self.run(change).await;
        let refresh = self.refresh().await;
        assert_eq!(self.rows("SELECT * FROM d").await, self.rows(self.query).await);
        refresh
    }

    /// Does something to the closed database's `state/`.
    async fn restart_after(&mut self, meddle: impl FnOnce(&Path)) {
        self.database.engine.close().await.unwrap();
        meddle(&self.database.state());
        self.database.restart(2).await;
    }
}

fn named(directory: &Path, ending: &str) -> Vec<PathBuf> {
    let mut files = files(directory);
    files.retain(|path| path.to_string_lossy().ends_with(ending));
    files
}

fn replace(target: &Path, source: &Path) {
    fs::remove_dir_all(target).unwrap();
    for file in files(source) {
        let copy = target.join(file.strip_prefix(source).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// The limit only keeps a failure from hanging.
async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(300), poll).await.unwrap();
}

#[tokio::test]
async fn each_process_reads_only_what_changed() {
    for query in [JOIN, RECURSION, RECENT, "SELECT n FROM t"] {
        let mut subject = Subject::new(query, "").await;
        for round in 0..12 {
            subject.database.restart(2).await;
            let change = format!(
                "CALL SYSTEM$WAIT(3, 'HOURS'); UPDATE t SET n = n + 1000 WHERE n = {}",
                900 - 100 * (round / 3) + round % 3
            );
            let refresh = subject.follow(&change).await;
            assert!(!refresh.rebuilt && refresh.rows_read <= 4, "{query}: {refresh:?}");
            assert!(refresh.rows_deleted > 0, "{query}");
        }
    }
}

#[tokio::test]
async fn every_kind_of_damage_means_a_rebuild() {
    type Damage = fn(&Path);
    let damages: [Damage; 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, &fs::read(file).unwrap()[..50]).unwrap(),
        |file| {
            let mut bytes = fs::read(file).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::write(file, bytes).unwrap();
        },
    ];
    for query in [JOIN, RECURSION] {
        let mut subject = Subject::new(query, "").await;
        for (ending, damage) in
            ["manifest", ".chunks"].iter().flat_map(|it| damages.map(|d| (it, d)))
        {
            subject
                .restart_after(|state| named(state, ending).iter().for_each(|it| damage(it)))
                .await;
            let change = "UPDATE t SET n = n + 1; UPDATE u SET s = s || '!'";
            assert!(subject.follow(change).await.rebuilt, "{ending} of {query}");
        }
        subject.database.restart(2).await;
        assert!(!subject.follow("DELETE FROM t WHERE n = 20").await.rebuilt);
        subject.database.restart(3).await;
        assert!(subject.follow("DELETE FROM t WHERE n = 21").await.rebuilt);
    }
}

#[tokio::test]
async fn damage_is_found_by_the_first_refresh_that_needs_the_chunk() {
    let mut subject = Subject::new(JOIN, "").await;
    let damage = |file: &PathBuf| fs::remove_file(file).unwrap();
    subject.restart_after(|state| named(state, ".chunks").iter().for_each(damage)).await;
    assert!(!subject.follow("UPDATE t SET k = k WHERE n = 1").await.rebuilt);
    let refresh = subject.follow("DELETE FROM t WHERE n = 1").await;
    assert_eq!((refresh.rebuilt, refresh.rows_deleted, refresh.rows_inserted), (true, 1, 1));
}

#[tokio::test]
async fn a_checkpoint_that_is_a_little_behind_catches_up() {
    for query in [JOIN, RECURSION, RECENT] {
        let (mut subject, old) = (Subject::new(query, "").await, TempDir::new().unwrap());
        subject.restart_after(|state| replace(old.path(), state)).await;
        subject.follow("CALL SYSTEM$WAIT(5, 'HOURS'); DELETE FROM t WHERE n = 501").await;
        subject.follow("CALL SYSTEM$WAIT(5, 'HOURS'); INSERT INTO t VALUES (1002, 2)").await;
        subject.restart_after(|state| replace(state, old.path())).await;
        let refresh = subject.follow("DELETE FROM t WHERE n = 900").await;
        assert_eq!((refresh.rebuilt, refresh.rows_deleted), (false, 1), "{query}");

        subject.follow("UPDATE t SET k = k + 1").await;
        subject.restart_after(|state| replace(state, old.path())).await;
        assert!(subject.follow("DELETE FROM t WHERE n = 800").await.rebuilt, "far behind: {query}");
    }
}

#[tokio::test]
async fn a_checkpoint_from_the_future_or_of_another_definition_is_not_used() {
    let mut subject = Subject::new(JOIN, "").await;
    let [past, future] = [(); 2].map(|()| TempDir::new().unwrap());
    subject.restart_after(|state| replace(past.path(), state.parent().unwrap())).await;
    subject.follow("DELETE FROM t WHERE n = 1").await;
    let go_back = |state: &Path| {
        replace(future.path(), state);
        replace(state.parent().unwrap(), past.path());
        replace(state, future.path());
    };
    subject.restart_after(go_back).await;
    assert!(subject.follow("DELETE FROM t WHERE n = 2").await.rebuilt);

    subject.restart_after(|state| replace(past.path(), state)).await;
    let replaced = subject.follow("CREATE OR REPLACE TABLE u AS SELECT k + 1 AS k, s FROM u").await;
    assert_eq!(replaced.action, RefreshAction::Reinitialize);
    subject.restart_after(|state| replace(state, past.path())).await;
    assert!(subject.follow("DELETE FROM t WHERE n = 3").await.rebuilt);
}

#[tokio::test]
async fn the_order_of_joins_is_kept_though_the_sizes_now_favour_another() {
    let query = "SELECT n, s FROM t JOIN u USING (k) JOIN v ON v.k = t.n";
    let mut subject = Subject::new(query, "").await;
    let explain = format!("EXPLAIN {query}");
    let before = subject.rows(&explain).await;
    subject.follow("INSERT INTO v SELECT n + 10 FROM source; DELETE FROM u WHERE k > 2").await;
    assert_ne!(subject.rows(&explain).await, before);
    subject.database.restart(2).await;
    assert!(!subject.follow("DELETE FROM t WHERE n = 1").await.rebuilt);
}

#[tokio::test]
async fn frozen_rows_stay_frozen() {
    let mut subject = Subject::new("SELECT n, k FROM t WHERE n < 3", "FROZEN WHERE (k = 0)").await;
    let old = TempDir::new().unwrap();
    subject.restart_after(|state| replace(old.path(), state)).await;
    subject.run("UPDATE t SET n = -1 WHERE n = 0").await;
    assert!(!subject.refresh().await.rebuilt);
    subject.database.restart(2).await;
    subject.run("UPDATE t SET k = 7 WHERE n = -1").await;
    subject.refresh().await;
    assert_eq!(subject.rows("SELECT * FROM d").await, ["-1 7", "0 0", "1 1", "2 2"]);

    subject.restart_after(|state| replace(state, old.path())).await;
    subject.run("DELETE FROM t WHERE n = -1").await;
    assert!(subject.refresh().await.rebuilt);
    assert_eq!(subject.rows("SELECT * FROM d").await, ["0 0", "1 1", "2 2"]);
}

#[tokio::test]
async fn a_row_that_fails_at_a_close_costs_no_rebuild() {
    let mut subject = Subject::new("SELECT SUM(1 / (n + 1)) AS total FROM t", "").await;
    subject.database.restart(2).await;
    subject.run("INSERT INTO t VALUES (-1, 0)").await;
    for _ in 0..2 {
        subject.database.engine.session().refresh(&["d"]).await.unwrap_err();
        subject.database.restart(2).await;
    }
    assert!(!subject.follow("DELETE FROM t WHERE n < 1").await.rebuilt);
}

#[tokio::test]
async fn a_checkpoint_that_cannot_be_written_fails_nothing() {
    let mut subject = Subject::new(JOIN, "").await;
    let obstruct = |state: &Path| {
        fs::remove_dir_all(state).unwrap();
        fs::write(state, "").unwrap();
    };
    subject.restart_after(obstruct).await;
    assert!(subject.follow("DELETE FROM t WHERE n = 1").await.rebuilt);
    subject.restart_after(|state| fs::remove_file(state).unwrap()).await;
    assert!(subject.follow("DELETE FROM t WHERE n = 2").await.rebuilt);
    subject.database.restart(2).await;
    assert!(!subject.follow("DELETE FROM t WHERE n = 3").await.rebuilt);
}

#[tokio::test]
async fn state_is_saved_in_the_background_and_collected() {
    let (mut subject, crashed) = (Subject::new(JOIN, "").await, TempDir::new().unwrap());
    let state = subject.database.state();
    until(|| !named(&state, "manifest").is_empty()).await;
    replace(crashed.path(), &state);
    let stray = state.join("chunks/0123456789abcdef.chunks");
    let crash = |state: &Path| {
        replace(state, crashed.path());
        fs::write(&stray, "half a checkpoint").unwrap();
    };
    subject.restart_after(crash).await;
    until(|| !stray.exists()).await;
    assert!(!subject.follow("DELETE FROM t WHERE n = 1").await.rebuilt);

    let old = named(&state, ".chunks");
    subject.follow("TRUNCATE t; CREATE OR REPLACE TABLE u CLONE u").await;
    until(|| old.iter().all(|file| !file.exists())).await;
    subject.database.restart(2).await;
    subject.run("DROP DYNAMIC TABLE d").await;
    until(|| files(&state).is_empty()).await;
    let undropped = subject.follow("UNDROP DYNAMIC TABLE d; INSERT INTO t VALUES (1, 1)").await;
    assert!(undropped.rebuilt);
}
