//! Iceberg tables with no server: one is published, and another follows it. `tests/outside` has other engines do both.

use std::path::PathBuf;

use rand::Rng;
use snowmelt::Session;
use tempfile::TempDir;

use crate::support::{Database, assert_sound, files, numbers, rows, run, seeds, simulated};

const SETUP: &str = "
    CREATE EXTERNAL VOLUME v STORAGE_LOCATIONS = ((NAME = 'a' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://lake/'));
    CREATE CATALOG INTEGRATION files CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = ICEBERG ENABLED = TRUE;
    ALTER ACCOUNT SET EXTERNAL_VOLUME = 'v';";

async fn publish(session: &mut Session, table: &str) -> String {
    let location =
        "SELECT PARSE_JSON($1):metadataLocation::STRING FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))";
    rows(session, &format!("SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('{table}'); {location}"))
        .await
        .remove(0)
}

/// Reads a table's files afresh, and compares them with its rows.
async fn assert_readable(session: &mut Session, table: &str, location: &str) {
    run(session, &format!("CREATE OR REPLACE ICEBERG TABLE fresh CATALOG = files METADATA_FILE_PATH = '{location}'")).await;
    assert_eq!(digest(session, "fresh").await, digest(session, table).await);
}

async fn digest(session: &mut Session, table: &str) -> Vec<String> {
    rows(session, &format!("SELECT COUNT(*), HASH_AGG(*) FROM {table}")).await
}

fn with_ending(database: &Database, ending: &str) -> Vec<PathBuf> {
    files(database.lake.path())
        .into_iter()
        .filter(|file| file.to_string_lossy().ends_with(ending))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn random_changes_arrive_through_the_files() {
    for (seed, mut rng) in seeds(3) {
        let mut database = Database::new().await;
        let mut session = database.engine.session();
        let behavior = ["ENABLED", "DISABLED", "AUTO"][seed as usize % 3];
        let script = format!(
            "{SETUP} {} CREATE TABLE t AS SELECT n AS k, n % 7 AS v FROM numbers;
             CREATE DYNAMIC ICEBERG TABLE ours SCHEDULER = DISABLE ICEBERG_MERGE_ON_READ_BEHAVIOR = '{behavior}'
                 AS SELECT k, v, COUNT(*) AS n, MAX(MD5(k::STRING)) AS text FROM t GROUP BY ALL",
            numbers("numbers", 3)
        );
        run(&mut session, &script).await;
        let location = publish(&mut session, "ours").await;
        run(
            &mut session,
            &format!(
                "CREATE ICEBERG TABLE theirs CATALOG = files METADATA_FILE_PATH = '{location}'"
            ),
        )
        .await;
        for step in 0..40 {
            let (modulus, rest) = ([2, 30, 300][rng.random_range(0..3)], rng.random_range(0..2));
            let change = match rng.random_range(0..7) {
                0 => format!("DELETE FROM t WHERE k % {modulus} = {rest}"),
                1 | 2 => format!("UPDATE t SET v = v + 1 WHERE k % {modulus} = {rest}"),
                3 => "CALL SYSTEM$WAIT(50, 'MINUTES')".into(),
                _ => format!(
                    "INSERT INTO t SELECT n + {step} * 100, 0 FROM numbers WHERE n < {modulus}"
                ),
            };
            run(&mut session, &format!("{change}; ALTER DYNAMIC TABLE ours REFRESH")).await;
            if rng.random_ratio(1, 10) {
                database.engine.compact().await.unwrap();
                database.restart(2).await;
                session = database.engine.session();
            }
            let location = publish(&mut session, "ours").await;
            if rng.random_ratio(2, 3) {
                run(&mut session, &format!("ALTER ICEBERG TABLE theirs REFRESH '{location}'"))
                    .await;
                assert_eq!(
                    digest(&mut session, "theirs").await,
                    digest(&mut session, "ours").await
                );
            }
        }
        let location = publish(&mut session, "ours").await;
        assert_readable(&mut session, "ours", &location).await;
        assert_sound(&database.engine).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn small_files_are_merged_and_old_ones_go_in_time() {
    let database = Database::new().await;
    let session = &mut database.engine.session();
    run(session, &format!("{SETUP} CREATE ICEBERG TABLE t (n INT)")).await;
    for n in 0..30 {
        run(session, &format!("INSERT INTO t VALUES ({n}); CALL SYSTEM$WAIT(1)")).await;
    }
    let before = publish(session, "t").await;
    run(session, "CALL SYSTEM$WAIT(2, 'HOURS'); CREATE TABLE then_ CLONE t; INSERT INTO t VALUES (30); CALL SYSTEM$WAIT(1)").await;
    assert!(
        with_ending(&database, ".parquet").len() > 30,
        "a reader may still be at a snapshot that has just expired"
    );
    run(session, "CALL SYSTEM$WAIT(2, 'HOURS')").await;
    assert!(with_ending(&database, ".parquet").len() < 8);
    assert_eq!(with_ending(&database, ".metadata.json").len(), 2);
    assert_readable(session, "then_", &before).await;
    let now = publish(session, "t").await;
    assert_readable(session, "t", &now).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewrite_larger_than_memory_is_paired_in_shares() {
    let mut database = Database::new().await;
    database.restart_within(64 << 20).await;
    let session = &mut database.engine.session();
    run(
        session,
        &format!(
            "{SETUP} {} CREATE ICEBERG TABLE ours AS SELECT n, n % 3 AS v FROM numbers",
            numbers("numbers", 5)
        ),
    )
    .await;
    let location = publish(session, "ours").await;
    run(
        session,
        &format!("CREATE ICEBERG TABLE theirs CATALOG = files METADATA_FILE_PATH = '{location}'"),
    )
    .await;
    run(session, "CREATE STREAM s ON TABLE theirs; INSERT OVERWRITE INTO ours SELECT IFF(n = 5, -5, n), v FROM ours ORDER BY v").await;
    let location = publish(session, "ours").await;
    let changes = format!(
        "ALTER ICEBERG TABLE theirs REFRESH '{location}'; SELECT n, METADATA$ACTION FROM s"
    );
    assert_eq!(rows(session, &changes).await, ["-5 INSERT", "5 DELETE"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_never_writes_where_its_original_does() {
    let (mut database, copy) = (Database::new().await, TempDir::new().unwrap());
    let directory = |location: &str| location.split("/metadata/").next().unwrap().to_owned();
    let session = &mut database.engine.session();
    run(session, &format!("{SETUP} CREATE ICEBERG TABLE t AS SELECT 1 AS n")).await;
    let first = publish(session, "t").await;
    database.engine.backup(copy.path().join("a")).await.unwrap();
    database.engine.backup(copy.path().join("b")).await.unwrap();

    let elsewhere = simulated()
        .directory(copy.path().join("a"))
        .map_url("s3://lake", database.lake.path())
        .open()
        .await
        .unwrap();
    let moved = publish(&mut elsewhere.session(), "t").await;
    assert_ne!(directory(&moved), directory(&first));
    assert_readable(&mut elsewhere.session(), "t", &moved).await;

    // Closing publishes.
    run(session, "INSERT INTO t VALUES (2)").await;
    database.engine.close().await.unwrap();
    assert_eq!(with_ending(&database, ".metadata.json").len(), 3);
    std::fs::remove_dir_all(database.directory.path()).unwrap();
    std::fs::rename(copy.path().join("b"), database.directory.path()).unwrap();
    database.restart(2).await;
    let restored = publish(&mut database.engine.session(), "t").await;
    assert_ne!(directory(&restored), directory(&first));
    assert_readable(&mut database.engine.session(), "t", &restored).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_whose_files_are_gone_is_published_anew() {
    for ending in [".parquet", ""] {
        let database = Database::new().await;
        let mut session = database.engine.session();
        run(
            &mut session,
            &format!("{SETUP} CREATE ICEBERG TABLE t AS SELECT * FROM VALUES (1), (2), (3) v (n)"),
        )
        .await;
        with_ending(&database, ending)
            .into_iter()
            .for_each(|file| std::fs::remove_file(file).unwrap());
        run(&mut session, "DELETE FROM t WHERE n = 2").await;
        let location = publish(&mut session, "t").await;
        assert_readable(&mut session, "t", &location).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_masked_column_cannot_come_back_bare() {
    let database = Database::new().await;
    let mut session = database.engine.session();
    run(
        &mut session,
        &format!("{SETUP} CREATE ICEBERG TABLE t AS SELECT 1 AS n, 'private' AS note"),
    )
    .await;
    let location = publish(&mut session, "t").await;
    assert_readable(&mut session, "t", &location).await;
    let changes = "CREATE MASKING POLICY m AS (v STRING) RETURNS STRING -> '*';
        ALTER TABLE fresh MODIFY COLUMN note SET MASKING POLICY m;
        ALTER TABLE t DROP COLUMN note";
    run(&mut session, changes).await;
    let refresh =
        format!("ALTER ICEBERG TABLE fresh REFRESH '{}'", publish(&mut session, "t").await);
    let error = session.execute(&refresh).await.unwrap_err();
    assert!(error.message().contains("a policy depends on it"), "{error}");
}
