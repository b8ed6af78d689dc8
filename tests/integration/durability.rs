//! The directory: its lock, its format, and what it keeps.

use std::fs;
use std::path::Path;

use snowmelt::{Engine, ErrorKind};

use crate::support::{Database, numbers, rows, run, simulated};

fn files(directory: &Path, least_bytes: u64) -> usize {
    let files = directory.join("parts").read_dir().unwrap();
    files.filter(|file| file.as_ref().unwrap().metadata().unwrap().len() >= least_bytes).count()
}

#[tokio::test]
async fn a_second_process_is_told_who_holds_the_directory() {
    let directory = tempfile::tempdir().unwrap();
    let builder = Engine::builder().directory(directory.path());
    let holder = builder.clone().process_name("the nightly load").open().await.unwrap();
    let error = builder.clone().open().await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Locked && error.message().contains("the nightly load"),
        "{error}"
    );

    // Dropping it lets go too, though not at once.
    drop(holder);
    let patient = builder.lock_timeout(std::time::Duration::from_secs(300));
    patient.open().await.unwrap().close().await.unwrap();
}

#[tokio::test]
async fn a_newer_format_and_a_clock_that_is_behind_are_refused() {
    let database = Database::new().await;
    run(&mut database.engine.session(), "CALL SYSTEM$WAIT(300000, 'DAYS')").await;
    database.engine.close().await.unwrap();
    let error = Engine::builder().directory(database.directory.path()).open().await.unwrap_err();
    assert!(error.message().contains("the last commit was at 2851-"), "{error}");

    let engine = simulated().directory(database.directory.path()).open().await.unwrap();
    assert_eq!(rows(&mut engine.session(), "SELECT YEAR(CURRENT_DATE())").await, ["2851"]);
    engine.close().await.unwrap();

    fs::write(database.directory.path().join("format"), "snowmelt format 3\n").unwrap();
    let error = simulated().directory(database.directory.path()).open().await.unwrap_err();
    assert!(error.message().contains("format version 3"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn history_is_deleted_once_nothing_needs_it() {
    let database = Database::new().await;
    let (mut session, directory) = (database.engine.session(), database.directory.path());
    run(&mut session, &numbers("n", 4)).await;
    let load = "AS SELECT n, SHA2(n, 512) AS padding FROM n";
    let script = format!(
        "CREATE TABLE dropped {load}; CREATE TABLE streamed {load}; CREATE TABLE read {load};
         CREATE STREAM s ON TABLE streamed;
         CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT COUNT(*) AS n FROM read;
         DROP TABLE dropped; DROP TABLE n; TRUNCATE streamed; TRUNCATE read;
         CALL SYSTEM$WAIT(23, 'HOURS')"
    );
    run(&mut session, &script).await;
    assert_eq!(files(directory, 100_000), 3);

    for (script, left) in [
        ("SELECT 1", 2),
        ("CREATE TABLE counted AS SELECT COUNT(*) AS n FROM s", 1),
        ("ALTER DYNAMIC TABLE d REFRESH", 0),
    ] {
        run(&mut session, &format!("{script}; CALL SYSTEM$WAIT(2, 'HOURS')")).await;
        assert_eq!(files(directory, 100_000), left, "after {script}");
    }
    assert_eq!(rows(&mut session, "SELECT * FROM counted, d").await, ["10000 0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn small_commits_are_compacted_into_files_unasked() {
    let mut database = Database::new().await;
    let mut session = database.engine.session();
    run(&mut session, "CREATE TABLE t (n INT); CREATE STREAM s ON TABLE t").await;
    for n in 1..=100 {
        run(&mut session, &format!("INSERT INTO t VALUES ({n})")).await;
    }
    database.restart(2).await;
    assert!(files(database.directory.path(), 0) > 0);
    let sums = "SELECT SUM(n), (SELECT SUM(n) FROM s) FROM t";
    assert_eq!(rows(&mut database.engine.session(), sums).await, ["5050 5050"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_of_refreshes_is_bounded() {
    let mut database = Database::new().await;
    let script = "ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '1 second';
        CREATE TABLE t (n INT);
        CREATE DYNAMIC TABLE d TARGET_LAG = '1 second' AS SELECT n FROM t;
        CALL SYSTEM$WAIT(5, 'HOURS');";
    run(&mut database.engine.session(), script).await;
    database.engine.close().await.unwrap();
    // 24,001 refreshes. The wait logs the first two and the last, and of those between only the 20,000 that would be kept.
    // Idle ones are packed by 64.
    let log = rusqlite::Connection::open(database.directory.path().join("commits.sqlite")).unwrap();
    let kept: i64 = log.query_row("SELECT count(*) FROM logs", [], |row| row.get(0)).unwrap();
    assert_eq!(kept, 20_000 / 64 + 20_000 % 64 + 3);

    // Further entries push out the oldest packs.
    database.restart(1).await;
    run(&mut database.engine.session(), "CALL SYSTEM$WAIT(1, 'HOURS')").await;
    database.engine.close().await.unwrap();
    let packs = "SELECT count(*) FROM logs WHERE log = 'idle_refreshes'";
    let packs: i64 = log.query_row(packs, [], |row| row.get(0)).unwrap();
    assert!((20_000 / 64..=21_000 / 64 + 1).contains(&packs), "{packs}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_does_not_try_a_failed_tick_again() {
    let mut database = Database::new().await;
    let script = "CREATE TABLE t (n INT);
        CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' AS SELECT 1 / n AS inverse FROM t;
        CREATE DYNAMIC TABLE e TARGET_LAG = '1 hour' AS SELECT * FROM d;
        INSERT INTO t VALUES (0); CALL SYSTEM$WAIT(1536)";
    run(&mut database.engine.session(), script).await;
    database.restart(1).await;
    let failures = "CALL SYSTEM$WAIT(0);
        SELECT name, state FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())
        WHERE state <> 'SUCCEEDED' ORDER BY 1";
    let failures = rows(&mut database.engine.session(), failures).await;
    assert_eq!(failures, ["D FAILED", "E UPSTREAM_FAILED"]);
}
