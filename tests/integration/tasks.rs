//! Tasks at their limits, on the real clock, and through a crash.

use std::fs;
use std::path::Path;

use snowmelt::Engine;

use crate::support::{Database, eventually, numbers, rows, run};

const HISTORY: &str = "TABLE(INFORMATION_SCHEMA.TASK_HISTORY(RESULT_LIMIT => 10000))";

#[tokio::test(flavor = "multi_thread")]
async fn a_graph_of_a_thousand_tasks_runs_and_takes_no_more() {
    let database = Database::new().await;
    let mut session = database.engine.session();
    run(&mut session, "CREATE TABLE trail (n INT); CREATE TASK t0 SCHEDULE = '1 h' AS SELECT 1")
        .await;
    let create = |n: usize, after: &str| {
        format!("CREATE TASK t{n} AFTER {after} AS INSERT INTO trail VALUES ({n})")
    };
    let refusal = async |session: &mut snowmelt::Session, sql: String| {
        session.execute(&sql).await.unwrap_err().message().to_owned()
    };
    for n in 1..1000 {
        if n == 101 {
            assert!(refusal(&mut session, create(n, "t0")).await.contains("at most 100 children"));
            let all = Vec::from_iter((0..n).map(|n| format!("t{n}"))).join(", ");
            assert!(refusal(&mut session, create(n, &all)).await.contains("100 predecessors"));
        }
        session.execute(&create(n, &format!("t{}", n.saturating_sub(100)))).await.unwrap();
    }
    let refused = refusal(&mut session, create(1000, "t999")).await;
    assert_eq!(refused, "A task graph can have at most 1000 tasks.");

    let script = "SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('t0'); EXECUTE TASK t0 AWAIT;
        SELECT COUNT(*), SUM(n) FROM trail";
    assert_eq!(rows(&mut session, script).await, ["999 499500"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn on_the_real_clock_commits_trigger_and_timeouts_stop() {
    let engine = Engine::builder().workers(2).open().await.unwrap();
    let mut session = engine.session();
    run(&mut session, &numbers("wide", 5)).await;
    let script = "ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds';
        CREATE TABLE t (n INT); CREATE TABLE sink (n INT); CREATE STREAM s ON TABLE t;
        CREATE TASK react WAREHOUSE = w USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS = 0
            WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO sink SELECT n FROM s;
        CREATE TASK tick SCHEDULE = '100 milliseconds' AS INSERT INTO t VALUES (1);
        CREATE TASK endless USER_TASK_TIMEOUT_MS = 200 AS
            SELECT COUNT(*) FROM wide a, wide b, wide c WHERE a.n + b.n * c.n < 0;
        ALTER TASK react RESUME; ALTER TASK tick RESUME";
    run(&mut session, script).await;
    eventually(&mut session, "SELECT 1 FROM sink HAVING COUNT(*) > 3").await;
    let error = session.execute("EXECUTE TASK endless AWAIT").await.unwrap_err();
    assert!(error.message().contains("timeout"), "{error}");
    engine.close().await.unwrap();
}

fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_directory(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A copy of an open directory is what a crash at that moment would leave.
#[tokio::test(flavor = "multi_thread")]
async fn a_crash_fails_the_run_and_missed_times_are_not_made_up() {
    let mut database = Database::new().await;
    let script = "CREATE TASK slow SCHEDULE = '1 hour' AS CALL SYSTEM$WAIT(10, 'MINUTES');
        ALTER TASK slow RESUME; CALL SYSTEM$WAIT(65, 'MINUTES')";
    run(&mut database.engine.session(), script).await;
    let crashed = tempfile::tempdir().unwrap();
    copy_directory(database.directory.path(), crashed.path());

    let states = format!(
        "CALL SYSTEM$WAIT(0); SELECT TO_CHAR(scheduled_time, 'DD HH24:MI'), state FROM {HISTORY}"
    );
    database.restart(1).await;
    let closed = rows(&mut database.engine.session(), &states).await;
    assert_eq!(closed, ["07 01:00 CANCELLED", "07 02:00 SCHEDULED"]);

    // 2030-01-08 at 00:30.
    let later = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_894_062_600);
    let engine = Engine::builder().directory(crashed.path()).simulated_clock(later);
    let engine = engine.open().await.unwrap();
    assert_eq!(
        rows(&mut engine.session(), &states).await,
        ["07 01:00 FAILED", "08 01:00 SCHEDULED"]
    );
    engine.close().await.unwrap();
}
