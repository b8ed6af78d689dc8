//! Writers, a refresher and two competing consumers run at once, with rollbacks, cancellations and
//! restarts. A copy that MERGE feeds from a stream must end up equal to its source.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use snowmelt::{Engine, ErrorKind, Session};

use crate::support::{Database, rows, run, seeds};

const SOURCES: [(&str, &str); 3] = [("TABLE", "t"), ("VIEW", "v"), ("DYNAMIC TABLE", "d")];

const SETUP: &str = "
    CREATE TABLE t (k INT, n INT);
    CREATE TABLE factors AS SELECT * FROM VALUES (0, 1), (1, 2), (2, 3), (2, 4) AS v (k, factor);
    CREATE VIEW v AS SELECT k, n * factor AS n FROM t JOIN factors USING (k) WHERE n % 5 <> 0
                     UNION ALL SELECT k, factor FROM factors;
    CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT k, SUM(n) AS n FROM t GROUP BY k;";

/// Keyed by row id, so that a change applied twice or never leaves a wrong row. The ledger counts
/// each change as well, since MERGE would forgive an update that came twice.
fn consume(name: &str) -> String {
    format!(
        "MERGE INTO copy_{name} c USING of_{name} s ON c.id = s.METADATA$ROW_ID
         WHEN MATCHED AND METADATA$ACTION = 'DELETE' AND NOT METADATA$ISUPDATE THEN DELETE
         WHEN MATCHED AND METADATA$ACTION = 'INSERT' AND METADATA$ISUPDATE THEN UPDATE SET k = s.k, n = s.n
         WHEN NOT MATCHED THEN INSERT VALUES (METADATA$ROW_ID, s.k, s.n);
         INSERT INTO ledger_{name} SELECT IFF(METADATA$ACTION = 'INSERT', n, -n) FROM of_{name}"
    )
}

fn write(random: &mut StdRng) -> String {
    let (k, n) = (random.random_range(0..4), random.random_range(1..100));
    match random.random_range(0..10) {
        0..4 => format!("INSERT INTO t VALUES ({k}, {n}), (3 - {k}, {n} + 1)"),
        4..6 => format!("UPDATE t SET n = n + 1 WHERE k = {k}"),
        6 => format!("UPDATE t SET k = {k} WHERE n % 7 = {n} % 7"),
        7 => format!("DELETE FROM t WHERE n % 4 = {k} AND n < {n}"),
        8 => format!("UPDATE factors SET factor = factor + 1 WHERE k = {k}"),
        _ => format!("INSERT OVERWRITE INTO t SELECT * FROM t WHERE k <> {k}"),
    }
}

/// Runs a transaction, which may commit, roll back, be abandoned, or be cancelled at any point.
async fn transact(engine: &Engine, statements: &str, random: &mut StdRng) {
    let mut session = engine.session();
    let end =
        ["ROLLBACK", "SELECT 1", "COMMIT", "COMMIT", "COMMIT", "COMMIT"][random.random_range(0..6)];
    let patience = if random.random_bool(0.2) { random.random_range(0..40) } else { 600_000 };
    let script = format!("BEGIN; {statements}; {end}");
    match tokio::time::timeout(Duration::from_millis(patience), session.execute(&script)).await {
        Ok(Err(error)) if error.kind() != ErrorKind::Locked => panic!("{error}\nin: {script}"),
        Ok(Err(deadlock)) => assert!(deadlock.message().contains("Deadlock"), "{deadlock}"),
        _ => {}
    }
}

async fn round(engine: &Engine, random: &mut StdRng) {
    let is_over = Arc::new(AtomicBool::new(false));
    let mut task = || (engine.clone(), StdRng::seed_from_u64(random.random()), is_over.clone());
    let writers = [task(), task()].map(|(engine, mut random, _)| {
        tokio::spawn(async move {
            for _ in 0..15 {
                let statements = format!("{}; {}", write(&mut random), write(&mut random));
                transact(&engine, &statements, &mut random).await;
                engine.session().refresh(&["d"]).await.unwrap();
            }
        })
    });
    let consumers = [task(), task()].map(|(engine, mut random, is_over)| {
        tokio::spawn(async move {
            while !is_over.load(Ordering::Relaxed) {
                let (_, name) = SOURCES[random.random_range(0..SOURCES.len())];
                transact(&engine, &consume(name), &mut random).await;
            }
        })
    });
    let written = join_all(writers).await;
    is_over.store(true, Ordering::Relaxed);
    written.into_iter().chain(join_all(consumers).await).for_each(Result::unwrap);
}

async fn check(session: &mut Session, name: &str) {
    run(session, &format!("BEGIN; {}; COMMIT", consume(name))).await;
    let source = rows(session, &format!("SELECT k, n FROM {name}")).await;
    assert_eq!(rows(session, &format!("SELECT k, n FROM copy_{name}")).await, source, "{name}");
    let total = |table: &str| format!("SELECT ZEROIFNULL(SUM(n)) FROM {table}");
    let ledger = rows(session, &total(&format!("ledger_{name}"))).await;
    assert_eq!(ledger, rows(session, &total(name)).await, "{name}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merged_copy_equals_its_source() {
    for (_, mut random) in seeds(2) {
        let mut database = Database::new().await;
        let mut session = database.engine.session();
        run(&mut session, SETUP).await;
        for (kind, name) in SOURCES {
            let script = format!(
                "CREATE STREAM of_{name} ON {kind} {name} SHOW_INITIAL_ROWS = TRUE;
                 CREATE TABLE copy_{name} (id STRING, k INT, n INT);
                 CREATE TABLE ledger_{name} (n INT);
                 BEGIN; {}; COMMIT",
                consume(name)
            );
            run(&mut session, &script).await;
        }
        for _ in 0..3 {
            let fed = "SELECT COUNT(*) FROM (SELECT * FROM ledger_t UNION ALL
                       SELECT * FROM ledger_v UNION ALL SELECT * FROM ledger_d)";
            let before = rows(&mut database.engine.session(), fed).await;
            round(&database.engine, &mut random).await;
            let after = rows(&mut database.engine.session(), fed).await;
            assert_ne!(before, after, "the competing consumers took nothing");
            database.restart(random.random_range(1..4)).await;
            for (_, name) in SOURCES {
                check(&mut database.engine.session(), name).await;
            }
        }
        database.engine.close().await.unwrap();
    }
}
