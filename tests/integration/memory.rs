//! Under a memory limit, state is spilled, and what cannot be fails only its own statement.

use snowmelt::{ErrorKind, Session};

use crate::support::{Database, files, numbers, rows, run};

const LIMIT: usize = 1 << 20;

async fn create(session: &mut Session, name: &str, query: &str) -> snowmelt::Result<()> {
    let options = "SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL";
    session.execute(&format!("CREATE DYNAMIC TABLE {name} {options} AS {query}")).await.map(drop)
}

/// Its table T has 30,000 rows of 100 bytes.
async fn limited() -> Database {
    let mut database = Database::new().await;
    let table = "CREATE TABLE t AS SELECT n * 3 + c AS n, RPAD(n::STRING, 90, c::STRING) AS s
        FROM source, (VALUES (0), (1), (2)) copies (c)";
    run(&mut database.engine.session(), &(numbers("source", 4) + table)).await;
    database.restart_within(LIMIT).await;
    database
}

#[tokio::test(flavor = "multi_thread")]
async fn state_beyond_the_limit_is_spilled() {
    const QUERIES: [&str; 3] = [
        "SELECT a.n % 7 AS k, COUNT_IF(a.s < b.s) AS c FROM t a JOIN t b ON a.n = b.n + 1 GROUP BY 1",
        "SELECT n % 5 AS k, MAX(s) AS top FROM t GROUP BY 1",
        "SELECT n, LAG(s) OVER (ORDER BY n) AS before FROM t",
    ];
    let (names, mut database) = (["d0", "d1", "d2"], limited().await);
    let mut session = database.engine.session();
    for (name, query) in names.iter().zip(QUERIES) {
        create(&mut session, name, query).await.unwrap();
    }
    for change in ["DELETE FROM t WHERE n % 3 = 0", "UPDATE t SET s = s || '!' WHERE n % 100 = 1"] {
        let mut session = database.engine.session();
        run(&mut session, change).await;
        for table in session.refresh(&names).await.unwrap().tables {
            assert!(!table.rebuilt && table.peak_state_bytes > 2 * LIMIT as u64, "{table:?}");
        }
        // State on the heap would have taken all the memory that queries have.
        assert_eq!(rows(&mut session, "SELECT COUNT(DISTINCT k) FROM d0").await, ["7"]);
        database.restart_within(LIMIT).await;
    }
    database.restart(2).await;
    let mut session = database.engine.session();
    for (name, query) in names.iter().zip(QUERIES) {
        let stored = rows(&mut session, &format!("SELECT * FROM {name}")).await;
        assert!(stored == rows(&mut session, query).await, "{query}");
    }
}

#[tokio::test]
async fn a_spill_that_cannot_be_written_fails_that_refresh() {
    let database = limited().await;
    let (mut session, query) = (database.engine.session(), "SELECT MAX(s) AS top FROM t");
    std::fs::write(database.state(), "in the way").unwrap();
    let error = create(&mut session, "d", query).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Storage);
    assert!(error.to_string().contains("Cannot write operator state in"), "{error}");

    std::fs::remove_file(database.state()).unwrap();
    create(&mut session, "d", query).await.unwrap();
    assert!(!files(&database.state()).is_empty());
    assert_eq!(rows(&mut session, "SELECT * FROM d").await, rows(&mut session, query).await);
}

#[tokio::test]
async fn a_recursion_or_a_query_that_does_not_fit_fails_alone() {
    let database = limited().await;
    let mut session = database.engine.session();
    let recursion = |rows: usize| {
        format!(
            "WITH RECURSIVE r (n, s) AS (SELECT n, s FROM t WHERE n = 0 UNION ALL
             SELECT t.n, t.s FROM r JOIN t ON t.n = r.n + 10 AND t.n < {rows}) SELECT n, s FROM r"
        )
    };
    let too_large = create(&mut session, "d", &recursion(30_000)).await.unwrap_err();
    let join = "SELECT MAX(a.s || b.s) FROM t a JOIN t b USING (n)";
    for error in [too_large, session.execute(join).await.unwrap_err()] {
        assert!(error.to_string().contains("needs more memory than the limit allows"), "{error}");
    }
    create(&mut session, "d", &recursion(100)).await.unwrap();
    assert_eq!(rows(&mut session, "SELECT COUNT(*) FROM d").await, ["10"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_over_more_than_the_limit_fails_by_itself() {
    let engine = crate::support::simulated().memory_limit(32 << 20).open().await.unwrap();
    let query = |rows| {
        format!(
            "SELECT MAX(n) FROM (SELECT COUNT(s) OVER () AS n FROM (
                 SELECT REPEAT('x', 1000) || SEQ4() AS s FROM TABLE(GENERATOR(ROWCOUNT => {rows}))))"
        )
    };
    let error = engine.session().execute(&query(50_000)).await.unwrap_err();
    assert!(error.message().contains("more memory than the limit"), "{error}");
    assert_eq!(rows(&mut engine.session(), &query(5000)).await, ["5000"]);
}
