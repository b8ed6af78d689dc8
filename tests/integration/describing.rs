//! What the engine says of its statements and its objects can be relied on.

use snowmelt::ErrorKind;
use snowmelt::StatementKind::{Describe, Show};

use crate::support::{Database, rows, run};

#[tokio::test]
async fn every_show_and_describe_has_its_kind_and_its_columns() {
    let database = Database::new().await;
    let mut session = database.engine.session();
    run(&mut session, "CREATE TASK chore AS SELECT 1; CREATE WAREHOUSE w; CREATE TABLE t (n INT)")
        .await;
    #[rustfmt::skip]
    let statements = [
        (Show, "SHOW TASKS"), (Show, "SHOW TERSE TASKS"), (Show, "SHOW GRANTS"), (Show, "SHOW GRANTS ON t"),
        (Show, "SHOW FUTURE GRANTS IN SCHEMA public"), (Show, "SHOW ROLES"), (Show, "SHOW USERS"),
        (Show, "SHOW WAREHOUSES"), (Show, "SHOW TABLES"), (Describe, "DESCRIBE TASK chore"),
        (Describe, "DESCRIBE USER admin"), (Describe, "DESCRIBE WAREHOUSE w"), (Describe, "DESCRIBE t"),
    ];
    for (kind, sql) in statements {
        let described = session.describe(sql).await.unwrap();
        let answer = run(&mut session, sql).await;
        assert_eq!((described.kind(), answer.kind()), (kind, kind), "{sql}");
        assert_eq!(described.columns(), answer.columns(), "{sql}");
    }
}

#[tokio::test]
async fn the_ddl_of_a_database_or_a_schema_runs_in_the_order_given() {
    let database = Database::new().await;
    let mut session = database.engine.session();
    let script = "CREATE DATABASE shop; CREATE SCHEMA early; CREATE TABLE t (n INT); CREATE TABLE other (n INT);
        CREATE FUNCTION f() RETURNS INT AS '1';
        CREATE VIEW v AS SELECT n + f() AS n FROM t;
        CREATE DYNAMIC TABLE d TARGET_LAG = '1 day' AS SELECT n FROM v;
        CREATE TASK child AS SELECT 1; CREATE TASK root SCHEDULE = '1 h' AS SELECT 2;
        ALTER TASK child ADD AFTER root;
        CREATE STAGE files; CREATE PIPE p AS COPY INTO t FROM @files;
        CREATE OR REPLACE TABLE t (n INT PRIMARY KEY, m INT REFERENCES other (n));
        ALTER TABLE other ADD FOREIGN KEY (n) REFERENCES t (n);
        CREATE STREAM s ON TABLE t;
        CREATE SEQUENCE ids; ALTER TABLE other ALTER n SET DEFAULT ids.NEXTVAL;
        CREATE FILE FORMAT csv TYPE = CSV; ALTER STAGE files SET FILE_FORMAT = csv;
        CREATE OR REPLACE FUNCTION f() RETURNS INT AS 'SELECT MAX(n) FROM other';
        CREATE PROCEDURE two() RETURNS INT AS BEGIN LET n := 1; RETURN n + 1; END;
        CREATE FUNCTION f(n INT, s STRING) RETURNS INT AS 'n'; CREATE TAG own; CREATE TAG public.wide;
        ALTER DATABASE shop SET TAG public.wide = 'a'; ALTER SCHEMA early SET TAG own = 'it''s';
        ALTER TABLE t SET TAG own = 'b', public.wide = 'c'; ALTER TABLE t ALTER m SET TAG own = 'd';
        ALTER VIEW v SET TAG own = 'e'; ALTER DYNAMIC TABLE d ALTER n SET TAG own = 'f';
        ALTER TASK root SET TAG own = 'g'; ALTER STREAM s SET TAG own = 'h';
        ALTER FUNCTION f(INT, STRING) SET TAG own = 'i'; ALTER PROCEDURE two() SET TAG own = 'j';
        CREATE SCHEMA late; CREATE TABLE u (n INT); CREATE VIEW w AS SELECT * FROM early.d;
        CREATE VIEW public.above AS SELECT * FROM late.u";
    run(&mut session, script).await;
    let tags = "SELECT tag_value, tag_name, domain, object_name, column_name
        FROM snowflake.account_usage.tag_references ORDER BY 1";
    let tagged = rows(&mut session, tags).await;
    assert_eq!(tagged.len(), 11);
    for (kind, name) in [("schema", "shop.early"), ("database", "shop")] {
        let get = format!("SELECT GET_DDL('{kind}', '{name}')");
        let ddl = rows(&mut session, &get).await.remove(0);
        run(&mut session, &format!("DROP {kind} {name}")).await;
        run(&mut session, &ddl).await;
        let creates = |ddl: &str| {
            let mut statements =
                Vec::from_iter(ddl.split("\n\n").map(|it| it.trim_end_matches(';').to_owned()));
            statements.retain(|it| !it.starts_with("use "));
            statements.sort();
            statements
        };
        assert_eq!(creates(&rows(&mut session, &get).await[0]), creates(&ddl));
        assert_eq!(rows(&mut session, tags).await, tagged);
        assert_eq!(
            run(&mut session, "SHOW IMPORTED KEYS IN SCHEMA shop.early").await.num_rows(),
            2
        );
    }
    assert_eq!(
        rows(&mut session, "SELECT COUNT(*) FROM shop.public.above, shop.late.w").await,
        ["0"]
    );
}

#[tokio::test]
async fn cancelling_its_own_session_spares_the_statement_that_asks() {
    let database = Database::new().await;
    let mut session = database.engine.session();
    let unread = session.query("SELECT 1").await.unwrap();
    let cancel = "SELECT SYSTEM$CANCEL_ALL_QUERIES(CURRENT_SESSION())";
    assert_eq!(rows(&mut session, cancel).await, ["1 cancelled."]);
    assert_eq!(unread.into_answer().await.unwrap_err().kind(), ErrorKind::Cancelled);
}
