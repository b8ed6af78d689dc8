//! After random DML, each dynamic table equals its query, has unique row ids, and got there
//! incrementally.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use snowmelt::{RefreshAction, Session};

use crate::support::{Database, rows, run, seeds};

const TABLES: [&str; 3] = ["a", "b", "c"];

/// The first is `d0`, and so on.
const QUERIES: &[&str] = &[
    "SELECT k, n * 2 + 1 AS odd, s || '!' AS loud FROM a WHERE n > 0 OR s IS NULL",
    "SELECT k, s FROM a UNION ALL SELECT k, s FROM b UNION ALL SELECT k, s FROM a",
    "SELECT DISTINCT s, f FROM a",
    "SELECT a.s, b.n FROM a JOIN b ON a.k = b.k",
    "SELECT x.n, y.n AS m FROM a x JOIN a y ON x.k = y.k AND x.n <= y.n",
    "SELECT a.k, b.s, c.f FROM a, b, c WHERE a.k = b.k AND b.s = c.s AND a.n <> c.n",
    "SELECT k, COUNT(*) AS c, COUNT(n) AS cn, SUM(n) AS sn, AVG(n) AS an, MIN(s) AS lo, MAX(f) AS hi
     FROM a GROUP BY k",
    "SELECT s, COUNT(DISTINCT k) AS c, SUM(DISTINCT n) AS sn, AVG(DISTINCT k) AS ak FROM b GROUP BY s",
    "SELECT COUNT(*) AS c, SUM(f) AS sf, AVG(f) AS af, MIN(n) AS lo, MAX(n) AS hi FROM c",
    "SELECT b.s, SUM(a.n) AS total FROM a JOIN b USING (k) GROUP BY 1 HAVING COUNT(*) > 1",
    "SELECT d6.c, COUNT(*) AS pairs, MAX(d3.n) AS hi FROM d6 JOIN d1 USING (k) JOIN d3 USING (s) GROUP BY 1",
];

fn row(random: &mut StdRng) -> [String; 4] {
    let columns: [&[&str]; 4] = [
        &["0", "1", "2", "3", "4", "NULL"],
        &["-2.5", "0", "0.01", "2.5", "7", "99999.99", "NULL"],
        &["''", "'a'", "'b'", "'é'", "NULL"],
        &["0.1", "'-0.0'::FLOAT", "0", "1e20::FLOAT", "-1e20::FLOAT", "'NaN'::FLOAT", "NULL"],
    ];
    columns.map(|values| values.choose(random).unwrap().to_string())
}

fn statement(random: &mut StdRng) -> String {
    let (table, other) = (TABLES.choose(random).unwrap(), TABLES.choose(random).unwrap());
    let ([k, n, s, f], key) = (row(random), random.random_range(0..5));
    match random.random_range(0..20) {
        0..8 => {
            let count = random.random_range(1..6);
            let rows = Vec::from_iter((0..count).map(|_| format!("({})", row(random).join(", "))));
            format!("INSERT INTO {table} VALUES {}", rows.join(", "))
        }
        8..10 => format!("UPDATE {table} SET k = {k}, f = {f} WHERE s = {s}"),
        10..13 => format!("UPDATE {table} SET n = {n}, s = {s} WHERE k = {key}"),
        13..15 => format!("DELETE FROM {table} WHERE k = {key} OR n = {n}"),
        15..17 => format!("DELETE FROM {table} WHERE n = (SELECT MAX(n) FROM {table})"),
        17 => format!("INSERT INTO {table} SELECT * FROM {other} WHERE k = {key}"),
        18 => format!("INSERT OVERWRITE INTO {table} SELECT * FROM {other} WHERE k <> {key}"),
        _ => format!("TRUNCATE {table}"),
    }
}

async fn check(session: &mut Session, name: &str, query: &str) {
    let expected = rows(session, query).await;
    assert_eq!(rows(session, &format!("SELECT * FROM {name}")).await, expected, "{query}");
    // The table was empty when its stream began, so the stream shows every row with its id.
    let mut ids = rows(session, &format!("SELECT METADATA$ROW_ID FROM of_{name}")).await;
    ids.dedup();
    assert_eq!(ids.len(), expected.len(), "{query}");
}

#[tokio::test(flavor = "multi_thread")]
async fn dynamic_tables_equal_their_queries() {
    let names = Vec::from_iter((0..QUERIES.len()).map(|number| format!("d{number}")));
    for (seed, mut random) in seeds(3) {
        let mut database = Database::new().await;
        let workers = 1 + seed as usize % 3;
        database.restart(workers).await;
        let mut session = database.engine.session();
        for table in TABLES {
            let columns = "k INT, n NUMBER(7, 2), s STRING, f FLOAT";
            run(&mut session, &format!("CREATE TABLE {table} ({columns})")).await;
        }
        for (name, query) in names.iter().zip(QUERIES) {
            let options =
                "TARGET_LAG = DOWNSTREAM REFRESH_MODE = INCREMENTAL INITIALIZE = ON_SCHEDULE";
            run(&mut session, &format!("CREATE DYNAMIC TABLE {name} {options} AS {query}")).await;
            run(&mut session, &format!("CREATE STREAM of_{name} ON DYNAMIC TABLE {name}")).await;
        }
        let (mut has_state, mut followed) = (vec![false; names.len()], vec![0; names.len()]);
        for round in 0..20 {
            for _ in 0..random.random_range(1..6) {
                run(&mut session, &statement(&mut random)).await;
            }
            if round % 7 == 3 {
                database.engine.compact().await.unwrap();
            }
            if round == 6 {
                database.restart(workers).await;
                session = database.engine.session();
            }
            if round == 12 {
                let later_workers = random.random_range(1..4);
                database.restart(later_workers).await;
                session = database.engine.session();
                has_state.iter_mut().for_each(|it| *it &= later_workers == workers);
            }
            for table in session.refresh(&names).await.unwrap().tables {
                let number: usize = table.name.rsplit_once('D').unwrap().1.parse().unwrap();
                if table.action != RefreshAction::NoData {
                    assert_eq!(table.action, RefreshAction::Incremental);
                    assert_eq!(table.rebuilt, !has_state[number], "{}", table.name);
                    followed[number] += usize::from(!table.rebuilt);
                    has_state[number] = true;
                }
                check(&mut session, &names[number], QUERIES[number]).await;
            }
        }
        assert!(followed.iter().all(|count| *count > 0), "{followed:?}");
        database.engine.close().await.unwrap();
    }
}
