//! Access control: what each statement needs, what a role with no grants can learn, and sessions of users.

use std::fs;
use std::sync::Arc;

use futures::TryStreamExt;
use snowmelt::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use snowmelt::{Engine, Error, ErrorKind, Session};
use tempfile::TempDir;

use crate::support::{Database, files, rows, run, simulated, sorted};

const OBJECTS: &str = "
    CREATE WAREHOUSE wh; CREATE USER ada; CREATE DATABASE d; CREATE SCHEMA s;
    CREATE TABLE t (k INT PRIMARY KEY); INSERT INTO t VALUES (1), (424242); CREATE TABLE spare (k INT);
    CREATE VIEW v AS SELECT k FROM t; CREATE STREAM str ON TABLE t; CREATE SEQUENCE seq; CREATE TAG tg;
    CREATE DYNAMIC TABLE dt TARGET_LAG = DOWNSTREAM AS SELECT k FROM t;
    CREATE DYNAMIC TABLE dt2 TARGET_LAG = DOWNSTREAM AS SELECT k FROM dt;
    CREATE FUNCTION f(n INT) RETURNS INT AS 'n + 1';
    CREATE PROCEDURE p() RETURNS INT AS $$ BEGIN RETURN (SELECT max(k) FROM t); END $$;
    CREATE TASK tk WAREHOUSE = wh SCHEDULE = '1 minute' AS SELECT * FROM t;
    CREATE ALERT al SCHEDULE = '1 minute' IF (EXISTS (SELECT * FROM t)) THEN SELECT 1;
    CREATE STAGE st DIRECTORY = (ENABLE = TRUE); COPY INTO @st FROM t;
    CREATE EXTERNAL VOLUME vol STORAGE_LOCATIONS = ((NAME = 'a' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://lake/'));
    CREATE STAGE outside URL = 's3://bucket/samples'; CREATE FILE FORMAT ff TYPE = CSV;
    CREATE EXTERNAL TABLE ext LOCATION = @st FILE_FORMAT = (TYPE = CSV) AUTO_REFRESH = FALSE;
    CREATE PIPE pp AS COPY INTO spare FROM @st;
    CREATE SECRET pw TYPE = PASSWORD USERNAME = 'u' PASSWORD = 'p';
    CREATE SOURCE src TYPE = POSTGRES HOST = 'db.invalid' DATABASE = 'd' PUBLICATION = 'p' SECRET = pw;
    CREATE MASKING POLICY mask AS (v INT) RETURNS INT -> 0;
    ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE; CALL SYSTEM$WAIT(10)";

/// The lines of `privileges.txt`: what is needed, the statement, and what has to come before it.
fn cases() -> impl Iterator<Item = (Vec<&'static str>, &'static str, &'static str)> {
    include_str!("privileges.txt").lines().filter(|line| !line.starts_with('#')).filter_map(
        |line| {
            let (needs, rest) = line.split_once(" => ")?;
            let (statement, before) = rest
                .rsplit_once(" -> ")
                .filter(|_| !rest.contains("RETURNS INT ->"))
                .unwrap_or((rest, ""));
            let spelt_out = |need| match need {
                "D" => "USAGE ON DATABASE d",
                "S" => "USAGE ON SCHEMA s",
                other => other,
            };
            Some((needs.split(", ").map(spelt_out).collect(), statement, before))
        },
    )
}

async fn prepared() -> (Engine, Session, TempDir) {
    let (engine, directory) = (simulated().open().await.unwrap(), TempDir::new().unwrap());
    fs::write(directory.path().join("one.csv"), "1\n").unwrap();
    let mut admin = engine.session();
    admin.execute(OBJECTS).await.unwrap();
    (engine, admin, directory)
}

/// Runs a statement as a new role that has these privileges.
async fn try_with(
    engine: &Engine,
    admin: &mut Session,
    role: &str,
    grants: &[&str],
    statement: &str,
) -> Result<(), Error> {
    run(admin, &format!("CREATE ROLE {role}")).await;
    for grant in grants {
        let copy = if grant.starts_with("OWNERSHIP") { "COPY CURRENT GRANTS" } else { "" };
        run(admin, &format!("GRANT {grant} TO ROLE {role} {copy}")).await;
    }
    if !grants.contains(&"ROLE ACCOUNTADMIN") {
        run(admin, &format!("GRANT ROLE {role} TO ROLE SYSADMIN")).await;
    }
    let mut session = engine.session();
    run(&mut session, &format!("USE SCHEMA d.s; USE ROLE {role}")).await;
    session.execute(statement).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_statement_needs_exactly_its_privileges() {
    let mut faults = Vec::new();
    for (needs, statement, before) in cases() {
        let (engine, mut admin, directory) = prepared().await;
        let statement = statement.replace("{directory}", directory.path().to_str().unwrap());
        admin.execute(before).await.unwrap();
        let everything =
            "SELECT GET_DDL('database', 'd'), (SELECT sum(k) FROM t), (SELECT count(*) FROM @st)";
        let unchanged = rows(&mut admin, everything).await;
        for (at, need) in needs.iter().enumerate() {
            // WRITE cannot be held without READ.
            let is_kept = |other: &&str| {
                other != need && !(*need == "READ ON STAGE st" && *other == "WRITE ON STAGE st")
            };
            let mut fewer = Vec::from_iter(needs.iter().copied().filter(is_kept));
            // With the object in sight, it is the very privilege that is missed.
            let glimpse = need
                .split_once(" ON TABLE ")
                .filter(|(what, _)| *what != "REFERENCES" && !statement.contains("LIKE"))
                .map(|(_, table)| format!("REFERENCES ON TABLE {table}"));
            fewer.extend(glimpse.as_deref());
            match try_with(&engine, &mut admin, &format!("lacking_{at}"), &fewer, &statement).await
            {
                Err(error)
                    if error.kind() == ErrorKind::Denied
                        || error.kind() == ErrorKind::NotFound && glimpse.is_none() => {}
                other => faults.push(format!("{statement}\n  without {need}: {other:?}")),
            }
            assert_eq!(rows(&mut admin, everything).await, unchanged, "{statement}");
        }
        if let Err(error) = try_with(&engine, &mut admin, "enough", &needs, &statement).await {
            faults.push(format!("{statement}\n  with all: {error}"));
        }
        engine.close().await.unwrap();
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

const LISTINGS: &str = "DATABASES, SCHEMAS IN ACCOUNT, TABLES IN ACCOUNT, VIEWS IN ACCOUNT, OBJECTS IN ACCOUNT, \
    DYNAMIC TABLES IN ACCOUNT, MATERIALIZED VIEWS IN ACCOUNT, STREAMS IN ACCOUNT, TASKS IN ACCOUNT, ALERTS IN ACCOUNT, \
    PIPES IN ACCOUNT, STAGES IN ACCOUNT, FILE FORMATS IN ACCOUNT, SEQUENCES IN ACCOUNT, USER FUNCTIONS IN ACCOUNT, \
    PROCEDURES IN ACCOUNT, EXTERNAL TABLES IN ACCOUNT, TAGS IN ACCOUNT, MASKING POLICIES IN ACCOUNT, \
    COLUMNS IN ACCOUNT, PRIMARY KEYS IN ACCOUNT, WAREHOUSES, GRANTS ON ACCOUNT, GRANTS TO ROLE ACCOUNTADMIN, \
    USERS LIKE 'ada', ROLES LIKE '%ADMIN', LOCKS IN ACCOUNT, TRANSACTIONS IN ACCOUNT";

const FUNCTIONS: &str = "TASK_HISTORY COMPLETE_TASK_GRAPHS CURRENT_TASK_GRAPHS ALERT_HISTORY DYNAMIC_TABLES \
    DYNAMIC_TABLE_REFRESH_HISTORY DYNAMIC_TABLE_GRAPH_HISTORY PIPELINE_GRAPH NOTIFICATION_HISTORY POLICY_REFERENCES QUERY_HISTORY";

const BY_NAME: &[&str] = &[
    "DESCRIBE TABLE t",
    "DESCRIBE TABLE \"t\"",
    "DESCRIBE TASK tk",
    "DESCRIBE STAGE st",
    "DESCRIBE USER ada",
    "DESCRIBE WAREHOUSE wh",
    "DESCRIBE MASKING POLICY mask",
    "SHOW GRANTS ON TABLE t",
    "SHOW COLUMNS IN t",
    "SHOW FUTURE GRANTS IN SCHEMA s",
    "SHOW PARAMETERS IN TASK tk",
    "SHOW USER PROGRAMMATIC ACCESS TOKENS FOR USER ada",
    "SHOW DATABASE ROLES IN DATABASE d",
    "SELECT GET_DDL('database', 'd')",
    "SELECT GET_DDL('view', 'v')",
    "SELECT SYSTEM$GET_TAG('tg', 't', 'table')",
    "SELECT * FROM d.information_schema.tables",
    "EXPLAIN DYNAMIC TABLE dt",
    "EXPLAIN ANALYZE DYNAMIC TABLE dt",
    "SELECT * FROM TABLE(information_schema.copy_history(TABLE_NAME => 'spare'))",
    "SELECT * FROM TABLE(information_schema.task_dependents(TASK_NAME => 'tk'))",
    "SELECT * FROM TABLE(information_schema.dynamic_table_operator_stats(NAME => 'dt'))",
    "SELECT * FROM TABLE(information_schema.tag_references('t', 'table'))",
    "SELECT * FROM TABLE(infer_schema(LOCATION => '@st', FILE_FORMAT => 'ff'))",
    "SELECT * FROM TABLE(validate(spare, JOB_ID => '_last'))",
    "SELECT * FROM snowflake.telemetry.events",
    "EXECUTE IMMEDIATE FROM @st/script.sql",
    "BEGIN SELECT * FROM t; END",
    "DROP TABLE IF EXISTS t",
    "DROP DATABASE d",
    "DROP USER ada",
    "REVOKE SELECT ON TABLE t FROM ROLE PUBLIC",
    "GRANT OWNERSHIP ON TABLE t TO ROLE PUBLIC",
];

/// What a user with no grants is told by every statement and call.
async fn answers(session: &mut Session) -> Vec<String> {
    let mut told = Vec::new();
    // Two things show that a name is taken: USE of a warehouse, and a temporary table that would hide another.
    let statements = cases()
        .map(|case| case.1)
        .filter(|it| !it.starts_with("USE WAREHOUSE") && !it.starts_with("CREATE TEMPORARY"));
    for statement in statements.chain(BY_NAME.iter().copied()) {
        told.push(format!(
            "{statement}: {:?}",
            session.execute(statement).await.map(|it| sorted(&it)).map_err(|it| it.to_string())
        ));
    }
    let batch =
        RecordBatch::try_from_iter([("k", Arc::new(Int64Array::from(vec![1])) as ArrayRef)])
            .unwrap();
    told.push(session.append("t", [batch]).await.unwrap_err().to_string());
    told.push(session.refresh(&["dt"]).await.unwrap_err().to_string());
    told.push(session.consume("str").await.unwrap_err().to_string());
    told.push(session.subscribe("t").await.unwrap_err().to_string());
    told.push(session.describe("SELECT * FROM t").await.unwrap_err().to_string());
    told
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_with_no_grants_cannot_tell_a_full_account_from_an_empty_one() {
    const NOBODY: &str = "CREATE USER nobody DEFAULT_NAMESPACE = d.s;";
    const WORK: &str = "ALTER TASK tk RESUME; EXECUTE ALERT al; CALL SYSTEM$WAIT(90); CALL SYSTEM$SEND_EMAIL('mail', 'a@example.com', 'a', 'b');
        ALTER TABLE ext ADD ROW ACCESS POLICY kept ON (value); BEGIN; DELETE FROM spare";
    // First with no way into the database, and then with no more than that.
    for way_in in
        ["", "GRANT USAGE ON DATABASE d TO ROLE PUBLIC; GRANT USAGE ON SCHEMA d.s TO ROLE PUBLIC"]
    {
        let (full, mut admin, _directory) = prepared().await;
        run(&mut admin, &format!("CREATE ROW ACCESS POLICY kept AS (v VARIANT) RETURNS BOOLEAN -> TRUE; {NOBODY} {way_in}; {WORK}")).await;
        let empty = simulated().open().await.unwrap();
        let containers = if way_in.is_empty() { "" } else { "CREATE DATABASE d; CREATE SCHEMA s;" };
        run(
            &mut empty.session(),
            &format!("{containers} ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE; {NOBODY} {way_in}"),
        )
        .await;

        let nobody = &mut full.session_as("nobody").unwrap();
        let functions = FUNCTIONS
            .split(' ')
            .map(|name| format!("SELECT * FROM TABLE(information_schema.{name}())"));
        let listings = LISTINGS
            .split(", ")
            .filter(|it| way_in.is_empty() || !["DATABASES", "SCHEMAS IN ACCOUNT"].contains(it))
            .map(|it| format!("SHOW {it}"));
        for statement in functions.chain(listings) {
            assert!(
                run(&mut admin, &statement).await.num_rows() > 0
                    || statement.contains("MATERIALIZED")
                    || statement.contains("CURRENT_TASK"),
                "{statement}"
            );
            let seen = full
                .session_as("nobody")
                .unwrap()
                .execute(&statement)
                .await
                .map(|it| sorted(&it))
                .unwrap_or_default();
            assert!(
                seen.iter()
                    .all(|row| row.contains("NOBODY") && statement.contains("QUERY_HISTORY")),
                "{statement}: {seen:?}"
            );
        }

        let expected = answers(&mut empty.session_as("nobody").unwrap()).await;
        let differences =
            answers(nobody).await.into_iter().zip(expected).filter(|(one, other)| one != other);
        assert_eq!(Vec::from_iter(differences), []);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_follows_its_user() {
    let (engine, mut admin, _directory) = prepared().await;
    run(&mut admin, "CREATE ROLE reader; CREATE ROLE writer; GRANT ROLE reader, writer TO USER ada;
        GRANT USAGE ON DATABASE d TO ROLE PUBLIC; GRANT USAGE ON SCHEMA s TO ROLE PUBLIC; GRANT SELECT ON TABLE t TO ROLE reader;
        GRANT CREATE TABLE ON SCHEMA s TO ROLE writer; ALTER USER ada SET DEFAULT_ROLE = writer DEFAULT_NAMESPACE = d.s; COPY INTO @~/own FROM t").await;
    let ada = &mut engine.session_as("ada").unwrap();
    assert_eq!(
        rows(ada, "SELECT CURRENT_USER(), CURRENT_ROLE(), count(*) FROM t").await,
        ["ADA WRITER 2"]
    );
    assert_eq!(rows(ada, "LIST @~").await, [""; 0]);
    // A CREATE has the primary role alone.
    assert_eq!(
        ada.execute("CREATE TABLE copy AS SELECT * FROM t").await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(ada.execute("USE ROLE SYSADMIN").await.unwrap_err().code(), "003013");

    let mut changes = ada.subscribe("t").await.unwrap();
    assert_eq!(changes.next().await.unwrap().try_next().await.unwrap().unwrap().num_rows(), 2);
    run(ada, "BEGIN").await;
    run(&mut admin, "REVOKE ROLE reader FROM USER ada; INSERT INTO t VALUES (3)").await;
    assert_eq!(changes.next().await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(ada.execute("SELECT * FROM t").await.unwrap_err().kind(), ErrorKind::NotFound);

    // Another's statement is not Ada's to cancel.
    let unread = admin.query("SELECT * FROM t").await.unwrap();
    let cancel = format!("SELECT SYSTEM$CANCEL_ALL_QUERIES({})", admin.status().id);
    assert_eq!(ada.execute(&cancel).await.unwrap_err().kind(), ErrorKind::Denied);
    run(&mut engine.session(), "GRANT CANCEL QUERY ON ACCOUNT TO ROLE writer").await;
    assert_eq!(rows(ada, &cancel).await, ["1 cancelled."]);
    drop(unread);

    run(&mut admin, "REVOKE ROLE writer FROM USER ada").await;
    assert_eq!(ada.execute("SELECT 1").await.unwrap_err().code(), "003013");
    run(ada, "USE ROLE PUBLIC; SELECT 1").await;
    run(&mut admin, "CREATE OR REPLACE USER ada").await;
    assert_eq!(ada.execute("SELECT 1").await.unwrap_err().code(), "390111");
    let ada = &mut engine.session_as("ada").unwrap();
    run(&mut admin, "ALTER USER ada SET DISABLED = TRUE; ALTER USER ada SET DISABLED = FALSE")
        .await;
    assert_eq!(ada.execute("SELECT 1").await.unwrap_err().code(), "390111");
    let ada = &mut engine.session_as("ada").unwrap();
    run(&mut admin, "ALTER ACCOUNT SET ACCESS_CONTROL = OFF").await;
    assert_eq!(ada.execute("SELECT 1").await.unwrap_err().code(), "390111");
    assert!(engine.session_as("ada").is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_secret_is_stored_and_no_masked_text_lets_anyone_in() {
    let mut database = Database::new().await;
    let admin = &mut database.engine.session();
    run(admin, "CREATE USER early PASSWORD = 'first secret'; ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE; CREATE USER late PASSWORD = 'second secret'").await;
    let token = rows(admin, "ALTER USER late ADD PAT one").await[0].replace("ONE ", "");
    assert!(admin.execute("SELECT * FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))").await.is_err());
    let history = rows(admin, "SELECT query_text FROM TABLE(information_schema.query_history())")
        .await
        .concat();
    assert!(!(history + &rows(admin, "DESCRIBE USER late").await.concat()).contains(" secret"));
    database.restart(2).await;
    for file in files(database.directory.path()) {
        let bytes = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(
            !["first secret", "second secret", &token].iter().any(|it| bytes.contains(it)),
            "{}",
            file.display()
        );
    }
    let engine = &database.engine;
    for password in ["first secret", "********", ""] {
        assert_eq!(engine.check_password("early", password).await.unwrap_err().code(), "390100");
    }
    engine.check_password("LATE", "second secret").await.unwrap();
    for _ in 0..5 {
        assert_eq!(engine.check_password("late", "wrong").await.unwrap_err().code(), "390100");
    }
    assert_eq!(engine.check_password("late", "second secret").await.unwrap_err().code(), "390102");
    engine.check_token(None, &token).unwrap().unwrap();
    run(&mut engine.session(), "ALTER USER late SET MINS_TO_UNLOCK = 0").await;
    engine.check_password("late", "second secret").await.unwrap();
    run(
        &mut engine.session(),
        "ALTER USER late SET DISABLED = TRUE; ALTER USER late SET DISABLED = FALSE",
    )
    .await;
    assert_eq!(engine.check_token(None, &token).unwrap().unwrap_err().code(), "394400");
}
