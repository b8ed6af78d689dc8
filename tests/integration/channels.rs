//! Appends with offset tokens, through the library.

use std::sync::Arc;

use snowmelt::arrow::array::{ArrayRef, Int64Array, RecordBatch};

use crate::support::{Database, rows, run};

fn batch(number: i64) -> [RecordBatch; 1] {
    [RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![number])) as ArrayRef)])
        .unwrap()]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_commits_with_its_rows_or_not_at_all() {
    let mut database = Database::new().await;
    let mut session = database.engine.session();
    run(&mut session, "CREATE TABLE t (n NUMBER(2))").await;
    let mut channel = session.open_channel("t", "queue").await.unwrap();
    session.append_to(&mut channel, batch(1), "1").await.unwrap();
    session.append_to(&mut channel, batch(100), "too large").await.unwrap_err();
    for (end, number) in [("COMMIT", 2), ("ROLLBACK", 4)] {
        run(&mut session, "BEGIN").await;
        for number in [number, number + 1] {
            session.append_to(&mut channel, batch(number), &number.to_string()).await.unwrap();
        }
        run(&mut session, end).await;
    }
    session.append_to(&mut channel, batch(6), "after a gap").await.unwrap_err();

    database.restart(2).await;
    let mut session = database.engine.session();
    assert_eq!(session.open_channel("t", "QUEUE").await.unwrap().offset_token(), Some("3"));
    assert_eq!(rows(&mut session, "SELECT n FROM t ORDER BY n").await, ["1", "2", "3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_last_to_open_a_channel_can_write() {
    let database = Database::new().await;
    let mut session = database.engine.session();
    run(&mut session, "CREATE TABLE t (n INT)").await;
    let mut first = session.open_channel("t", "queue").await.unwrap();
    let mut second = session.open_channel("t", "queue").await.unwrap();
    let error = session.append_to(&mut first, batch(1), "1").await.unwrap_err();
    assert!(error.message().contains("opened again"), "{error}");
    session.append_to(&mut second, batch(2), "2").await.unwrap();
    assert_eq!(rows(&mut session, "SELECT n FROM t").await, ["2"]);

    // A table that takes the name has none of the rows that the token stands for.
    run(&mut session, "CREATE OR REPLACE TABLE t (n INT)").await;
    session.append_to(&mut second, batch(3), "3").await.unwrap_err();
    assert_eq!(session.open_channel("t", "queue").await.unwrap().offset_token(), None);
}
