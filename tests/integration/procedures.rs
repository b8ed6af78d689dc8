//! Procedures and blocks: restarts, cancellation, depth, and procedures in Rust.

use std::time::Duration;

use snowmelt::{ErrorKind, Session, Statement};
use tokio::time::timeout;

use crate::support::{Database, rows, run, simulated};

async fn cancel(session: &mut Session, sql: &str) {
    assert!(timeout(Duration::from_millis(500), session.execute(sql)).await.is_err());
}

#[tokio::test]
async fn a_procedure_survives_a_restart() {
    let mut database = Database::new().await;
    let create = "CREATE PROCEDURE p(n INT DEFAULT 2) RETURNS INT AS BEGIN RETURN n * 2; END;
                  CREATE PROCEDURE gone() RETURNS INT AS BEGIN NULL; END; DROP PROCEDURE gone()";
    run(&mut database.engine.session(), create).await;
    database.restart(1).await;
    let mut session = database.engine.session();
    let answer = run(&mut session, "CALL p()").await;
    assert_eq!(answer.columns()[0].name(), "P");
    assert_eq!(run(&mut session, "SHOW PROCEDURES").await.num_rows(), 1);
    let call = session.query(Statement::new("CALL p(?)").bind(21)).await.unwrap();
    assert_eq!(call.into_answer().await.unwrap().to_text().unwrap(), [[Some("42".into())]]);
}

#[tokio::test]
async fn a_cancelled_call_leaves_the_session_as_it_found_it() {
    let mut session = simulated().open().await.unwrap().session();
    let setup = "CREATE TABLE t (n INT);
        CREATE PROCEDURE spin() RETURNS INT AS
        BEGIN BEGIN TRANSACTION; INSERT INTO t VALUES (2); LOOP NULL; END LOOP; END;
        CREATE SCHEMA other; USE SCHEMA other; BEGIN; INSERT INTO public.t VALUES (1)";
    run(&mut session, setup).await;
    cancel(&mut session, "CALL public.spin()").await;
    let after = "COMMIT; SELECT n, CURRENT_SCHEMA() FROM public.t";
    assert_eq!(rows(&mut session, after).await, ["1 OTHER"]);
    run(&mut session, "ALTER SESSION SET LOCK_TIMEOUT = 0; TRUNCATE public.t").await;
}

#[tokio::test]
async fn depth_is_an_error_and_not_an_overflow() {
    let mut session = simulated().open().await.unwrap().session();
    let nest = |open: &str, inner: &str, close: &str, levels| {
        format!("BEGIN {}{inner}{} END", open.repeat(levels), close.repeat(levels))
    };
    let last = "IF (n = 0) THEN LOOP NULL; END LOOP; END IF; CALL deep(n - 1);";
    let body = nest("IF (TRUE) THEN ", last, " END IF;", 40);
    run(&mut session, &format!("CREATE PROCEDURE deep(n INT) RETURNS INT AS {body}")).await;
    for sql in [
        "CALL deep(-1)".to_owned(),
        nest("BEGIN ", "NULL;", " END;", 2000),
        nest("LOOP ", "BREAK;", " END LOOP;", 200),
        nest("CREATE PROCEDURE p() RETURNS INT AS BEGIN ", "NULL;", " END;", 200),
    ] {
        let error = session.execute(&sql).await.unwrap_err();
        assert!(error.message().contains("nested at most"), "{error}");
    }
    cancel(&mut session, "CALL deep(90)").await;
    assert_eq!(rows(&mut session, "BEGIN RETURN 1; END").await, ["1"]);
}

#[tokio::test]
async fn a_rust_procedure_runs_on_the_callers_session() {
    let builder = simulated().procedure("run", |session, arguments| {
        Box::pin(async move {
            let sql = arguments.to_text()?.remove(0).pop().flatten().ok_or("Give some SQL.")?;
            Ok(session.execute(&sql).await?)
        })
    });
    let builder = builder.procedure("again", |session, _| {
        Box::pin(async move { Ok(session.execute("CALL again()").await?) })
    });
    let mut session = builder.open().await.unwrap().session();
    run(&mut session, "CREATE TABLE t (n INT); BEGIN; CALL run('INSERT INTO t VALUES (1)')").await;
    cancel(&mut session, "CALL run('BEGIN; BEGIN LOOP NULL; END LOOP; END')").await;
    assert_eq!(rows(&mut session, "CALL run('SELECT n FROM t')").await, ["1"]);
    assert_eq!(rows(&mut session, "ROLLBACK; SELECT COUNT(*) FROM t").await, ["0"]);
    for (sql, kind, message) in [
        ("CALL run()", ErrorKind::Data, "Give some SQL."),
        ("CALL run('SELECT * FROM u')", ErrorKind::NotFound, "does not exist"),
        ("CALL run('BEGIN')", ErrorKind::Invalid, "left open"),
        ("CALL again()", ErrorKind::Invalid, "nested at most"),
    ] {
        let error = session.execute(sql).await.unwrap_err();
        assert!(error.kind() == kind && error.message().contains(message), "{error}");
    }
}
