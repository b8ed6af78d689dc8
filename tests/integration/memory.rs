//! Under a memory limit, state and rows are spilled, and what cannot be fails only its own statement.

use futures::TryStreamExt;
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
    let one_group = session.execute("SELECT LISTAGG(s) FROM t").await.unwrap_err();
    for (error, cause) in [(too_large, "A recursion"), (one_group, "One group of an aggregate")] {
        assert!(
            error.message().contains(&format!("{cause} needs more memory than the limit")),
            "{error}"
        );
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
    assert!(error.message().contains("One partition of a window needs more"), "{error}");
    assert_eq!(rows(&mut engine.session(), &query(5000)).await, ["5000"]);
}

/// Under this, each of T's 30,000 rows can be counted, and none of these statements can hold them all.
const SMALL_LIMIT: usize = 8 << 20;

async fn answers(database: &Database, statements: &[String]) -> Vec<Vec<String>> {
    let mut session = database.engine.session();
    let mut answers = Vec::new();
    for statement in statements {
        answers.push(rows(&mut session, statement).await);
    }
    answers
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_that_spill_give_the_same_rows() {
    let mut queries = Vec::new();
    // The second key is NULL in half of the rows.
    for (left, right) in
        [("a.n", "b.n + 7"), ("IFF(a.n % 2 = 0, NULL, a.n)", "IFF(b.n % 2 = 0, NULL, b.n)")]
    {
        for join in ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"] {
            queries.push(format!("SELECT COUNT(*), HASH_AGG(a.s, b.s) FROM t a {join} t b ON {left} = {right} AND a.s < b.s || 'x'"));
        }
        for test in ["EXISTS", "NOT EXISTS"] {
            queries.push(format!("SELECT COUNT(*), MAX(s) FROM t a WHERE {test} (SELECT 1 FROM t b WHERE {left} = {right} AND a.s <= b.s)"));
        }
    }
    queries.extend([
        "SELECT a.n, LENGTH(b.s) FROM (SELECT n FROM t ORDER BY n LIMIT 30000) a
         JOIN (SELECT * FROM t WHERE n < 28000) b ON a.n = b.n ORDER BY a.n LIMIT 5 OFFSET 20000",
        "SELECT COUNT(*) FROM (SELECT a.s, b.s FROM t a JOIN t b USING (n) LIMIT 77)",
        "SELECT COUNT(*), COUNT(DISTINCT s), SUM(n), MIN(n) FROM t",
        "SELECT n % 2 AS a, n % 3 AS b, GROUPING(a, b), COUNT(DISTINCT n % 77), COUNT(*) FROM t GROUP BY CUBE (a, b)",
        "SELECT COUNT(DISTINCT s), COUNT(*), MAX(n) FROM t WHERE s = 'none' GROUP BY ROLLUP (n)",
        "SELECT HASH_AGG(n, total) FROM (SELECT n, SUM(n) OVER (PARTITION BY n % 1000) AS total FROM t)",
        "SELECT HASH_AGG(s, total) FROM (SELECT s, SUM(n) OVER () AS total FROM t)",
    ].map(String::from));
    let mut database = limited().await;
    database.restart(2).await;
    let expected = answers(&database, &queries).await;
    database.restart_within(SMALL_LIMIT).await;
    assert_eq!(answers(&database, &queries).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_and_its_stream_spill() {
    let mut database = limited().await;
    database.restart_within(SMALL_LIMIT).await;
    let mut session = database.engine.session();
    let merge = "CREATE STREAM changes ON TABLE t;
        MERGE INTO t USING (SELECT n + 10000 AS n, s FROM t) new ON t.n = new.n
        WHEN MATCHED THEN UPDATE SET s = new.s WHEN NOT MATCHED THEN INSERT VALUES (new.n, new.s)";
    run(&mut session, merge).await;
    let counts = "SELECT METADATA$ACTION || METADATA$ISUPDATE::STRING || COUNT(*) FROM changes GROUP BY METADATA$ACTION, METADATA$ISUPDATE";
    assert_eq!(
        rows(&mut session, counts).await,
        ["DELETEtrue20000", "INSERTfalse10000", "INSERTtrue20000"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_of_wide_values_have_few_rows() {
    let engine = crate::support::simulated().open().await.unwrap();
    let mut session = engine.session();
    let tables = "CREATE TABLE few AS SELECT SEQ4() AS n FROM TABLE(GENERATOR(ROWCOUNT => 1000));
        CREATE TABLE mixed AS SELECT SEQ4() AS k, IFF(k = 5000, REPEAT('x', 200000), '') AS s FROM TABLE(GENERATOR(ROWCOUNT => 9000))";
    run(&mut session, tables).await;
    for query in [
        "SELECT REPEAT(MD5(n::STRING), 6250) FROM few",
        "SELECT s FROM few JOIN mixed ON n * 0 + 5000 = k",
        "SELECT s FROM few, (SELECT MAX(s) AS s FROM mixed)",
    ] {
        let sizes = session
            .query(query)
            .await
            .unwrap()
            .map_ok(|batch| snowmelt::used_bytes(batch.columns()));
        let sizes: Vec<_> = sizes.try_collect().await.unwrap();
        assert!(sizes.iter().sum::<usize>() >= 200_000_000, "{query}");
        assert!(sizes.iter().all(|bytes| *bytes < 32 << 20), "{query}: {sizes:?}");
    }
}
