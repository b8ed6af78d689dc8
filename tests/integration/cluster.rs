//! Dynamic tables in worker processes. `random_queries` has more.

use std::time::Duration;

use snowmelt::{Error, ErrorKind, Session};

use crate::support::{Database, assert_sound, eventually, files, numbers, rows, run, simulated};
use crate::workers::{SECRET, Workers};

const PIPELINE: &str = "
    CREATE TABLE t AS SELECT n, n % 7 AS k, IFF(n % 5 = 0, NULL, 'v' || n % 13) AS s FROM n;
    CREATE VIEW v AS SELECT n, k, s, PARSE_JSON('{\"n\":' || n || '}') AS j FROM t;
    CREATE FUNCTION twice(x INT) RETURNS INT AS 'x * 2';
    CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' AS
        SELECT a.k, b.s, SUM(twice(a.j:n::INT)) AS total, MAX(a.s) AS most
        FROM v a LEFT JOIN t b ON a.n = b.n + 1 GROUP BY 1, 2;
    CREATE STREAM changes ON DYNAMIC TABLE d SHOW_INITIAL_ROWS = TRUE;
    CREATE TABLE seen AS SELECT k, s, total, most, METADATA$ROW_ID AS id FROM changes";

async fn loaded(database: &Database) -> Session {
    let mut session = database.engine.session();
    run(&mut session, &(numbers("n", 4) + PIPELINE)).await;
    session
}

async fn was_rebuilt(session: &mut Session) -> bool {
    session.refresh(&["d"]).await.unwrap().tables[0].rebuilt
}

/// Kills a worker while it is in a refresh that would take hours, and gives that refresh's error.
pub async fn kill_during_a_refresh(
    database: &mut Database,
    index: usize,
    others: &[String],
) -> Error {
    let (mut session, mut watcher) = (database.engine.session(), database.engine.session());
    let endless = "CREATE DYNAMIC TABLE endless SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS
        SELECT COUNT(*) AS n FROM many a, many b WHERE a.n + b.n < 0";
    run(&mut session, &(numbers("many", 5) + endless)).await;
    let names = [&["endless".into()], others].concat();
    let kill = async {
        let has_state = "SELECT 1 FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())
            WHERE name = 'ENDLESS' AND state = 'EXECUTING'";
        eventually(&mut watcher, has_state).await;
        tokio::time::sleep(Duration::from_millis(150)).await;
        database.cluster.as_mut().unwrap().kill(index);
    };
    let (refreshed, ()) = tokio::join!(session.refresh(&names), kill);
    run(&mut session, "DROP DYNAMIC TABLE endless; DROP TABLE many").await;
    refreshed.unwrap_err()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_gives_the_same_rows_and_row_ids() {
    let mut answers = Vec::new();
    for database in [Database::new().await, Database::on_cluster(2).await] {
        let mut session = loaded(&database).await;
        run(&mut session, "UPDATE t SET k = 9 WHERE n % 100 = 0; DELETE FROM t WHERE n < 50").await;
        assert!(!was_rebuilt(&mut session).await);
        let state = "SELECT state_bytes > 100000 FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES())";
        assert_eq!(rows(&mut session, state).await, ["true"]);
        let seen = rows(&mut session, "SELECT * FROM seen").await;
        answers.push((seen, rows(&mut session, "SELECT * FROM changes").await));
        assert_sound(&database.engine).await;
    }
    assert!(answers[0].1.len() > 100);
    assert_eq!(answers[0], answers[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn refreshes_go_on_when_a_lost_worker_is_back() {
    let mut database = Database::on_cluster(1).await;
    loaded(&database).await;
    database.restart(2).await;
    let mut session = database.engine.session();
    let before = rows(&mut session, "SELECT * FROM d").await;

    let error = kill_during_a_refresh(&mut database, 1, &[]).await;
    assert!(error.kind() == ErrorKind::Unavailable && error.message().contains("worker at 127."));
    // Far more failures than would suspend the table if they were its own fault.
    run(&mut session, "INSERT INTO t VALUES (-5, 8, 'new'); CALL SYSTEM$WAIT(20, 'MINUTES')").await;
    assert_eq!(rows(&mut session, "SELECT * FROM d").await, before);

    database.cluster.as_mut().unwrap().revive(1);
    run(&mut session, "CALL SYSTEM$WAIT(1, 'MINUTE')").await;
    let changes = "SELECT k, total, METADATA$ACTION FROM changes";
    assert_eq!(rows(&mut session, changes).await, ["8 -10 INSERT"]);
    let last = "SELECT statistics:stateRebuilt FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())
        WHERE refresh_action = 'INCREMENTAL' AND state = 'SUCCEEDED' ORDER BY data_timestamp DESC LIMIT 1";
    assert_eq!(rows(&mut session, last).await, ["false"]);

    // One that comes back without its files costs a rebuild, and still changes no other row.
    let cluster = database.cluster.as_mut().unwrap();
    cluster.kill(0);
    std::fs::remove_dir_all(cluster.directory_of(0)).unwrap();
    cluster.revive(0);
    run(&mut session, "DELETE FROM t WHERE n = -5").await;
    assert!(was_rebuilt(&mut session).await);
    assert_eq!(rows(&mut session, changes).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_delete_the_state_of_a_dropped_table() {
    let mut database = Database::on_cluster(1).await;
    loaded(&database).await;
    database.restart(2).await;
    let directory = database.cluster.as_ref().unwrap().directory_of(0);
    let has_state = || files(&directory).iter().any(|file| file.ends_with("manifest"));
    assert!(has_state());
    let script = "DROP DYNAMIC TABLE d;
        CREATE DYNAMIC TABLE e SCHEDULER = DISABLE AS SELECT n FROM t WHERE n = 1";
    run(&mut database.engine.session(), script).await;
    let is_chunks = |file: &std::path::PathBuf| file.extension().is_some_and(|it| it == "chunks");
    for _ in 0..3000 {
        if !files(&directory).iter().any(is_chunks) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("{:?} are left", files(&directory));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_serves_one_coordinator_that_knows_its_secret() {
    let workers = Workers::start(1, 1);
    let script = "CREATE TABLE t AS SELECT 1 AS n;
        CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT n FROM t";
    let attempt = async |secret: &str| {
        let engine = simulated().cluster(workers.addresses(), secret).open().await?;
        engine.session().execute(script).await.map(|_| engine)
    };
    let refusal = |attempt: snowmelt::Result<_>| attempt.unwrap_err().message().to_owned();
    assert!(refusal(attempt("short").await).contains("at least 16 characters"));
    assert!(refusal(attempt("the secret of another").await).contains("it has another secret"));
    let first = attempt(SECRET).await.unwrap();
    assert!(refusal(attempt(SECRET).await).contains("It serves another coordinator"));
    first.close().await.unwrap();
    attempt(SECRET).await.unwrap().close().await.unwrap();
}
