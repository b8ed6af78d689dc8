use serde_json::{Value, json};

use crate::process::{Running, Scratch};

/// A database in `db` whose dynamic tables are one insert behind.
fn stale_database() -> Scratch {
    let script = "CREATE TABLE t (n INT);
        INSERT INTO t VALUES (1), (2), (3);
        CREATE DYNAMIC TABLE large TARGET_LAG = DOWNSTREAM AS SELECT n FROM t WHERE n > 1;
        CREATE DYNAMIC TABLE total TARGET_LAG = '1 day' AS SELECT SUM(n) n FROM large;
        CREATE DYNAMIC TABLE inverse SCHEDULER = DISABLE AS SELECT 1 / n AS n FROM t;
        INSERT INTO t VALUES (0), (10);";
    let scratch = Scratch::new();
    scratch.run(&["run", "--db", "db", "-c", script]).exits(0);
    scratch
}

fn total(scratch: &Scratch) -> Value {
    let done = scratch.run(&["run", "--db", "db", "--format=json", "-c", "SELECT n FROM total"]);
    done.exits(0).rows()[0][0][0].clone()
}

fn hold(scratch: &Scratch) -> Running {
    let mut holder = scratch.start(&["run", "--db", "db", "--format=json"]);
    holder.send("SELECT 1;");
    holder.answer();
    holder
}

#[test]
fn it_prints_what_it_did_to_each_table_upstream_first() {
    let scratch = stale_database();
    let done = scratch.run(&["refresh", "total", "--db", "db", "--format=json"]).exits(0);
    let rows = &done.rows()[0];
    let summary: Vec<_> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row[0], row[1], row[2], row[3], row[4], row[5]]))
        .collect();
    assert_eq!(
        summary,
        [
            json!(["SNOWMELT.PUBLIC.LARGE", "INCREMENTAL", false, 2, 1, 0]),
            json!(["SNOWMELT.PUBLIC.TOTAL", "INCREMENTAL", false, 1, 1, 1])
        ]
    );
    assert_eq!(total(&scratch), 15);
    let again = scratch.run(&["refresh", "total", "--db", "db"]).exits(0);
    assert_eq!(again.stdout.matches("NO_DATA").count(), 2);
}

#[test]
fn two_at_once_take_turns() {
    let scratch = stale_database();
    let holder = hold(&scratch);
    let mut both =
        [(); 2].map(|()| scratch.start(&["refresh", "total", "--db=db", "--format=json"]));
    for process in &mut both {
        assert!(process.notice().contains("in use by snowmelt run"));
    }
    holder.finish().exits(0);
    let mut actions = both.map(|process| process.finish().exits(0).rows()[0][1][1].clone());
    actions.sort_by_key(Value::to_string);
    assert_eq!(actions, ["INCREMENTAL", "NO_DATA"]);
    assert_eq!(total(&scratch), 15);
}

#[test]
fn it_gives_up_on_the_lock_after_the_timeout() {
    let scratch = stale_database();
    let holder = hold(&scratch);
    for timeout in ["0", "50ms"] {
        let done = scratch.run(&["refresh", "total", "--db", "db", "--lock-timeout", timeout]);
        done.exits(1).says("error 000625").says("in use by snowmelt run");
    }
    holder.finish().exits(0);
    assert_eq!(total(&scratch), 5);
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_wait_for_the_lock() {
    let scratch = stale_database();
    let holder = hold(&scratch);
    let mut waiting = scratch.start(&["refresh", "total", "--db", "db"]);
    waiting.notice();
    waiting.signal("INT").exits(130);
    holder.finish().exits(0);
}

#[test]
fn a_failure_exits_with_1() {
    let scratch = stale_database();
    scratch.run(&["refresh", "inverse", "--db", "db"]).exits(1).says("Division by zero");
    scratch.run(&["refresh", "total", "missing", "--db", "db"]).exits(1).says("MISSING");
    assert_eq!(total(&scratch), 5);
}

#[test]
fn it_creates_no_database() {
    let scratch = Scratch::new();
    for directory in ["missing", "."] {
        scratch.run(&["refresh", "total", "--db", directory]).exits(1).says("no database");
    }
    assert_eq!(scratch.path(".").read_dir().unwrap().count(), 0);
}

#[test]
fn a_failure_does_not_hide_the_tables_that_were_refreshed() {
    let scratch = stale_database();
    let done = scratch.run(&["refresh", "inverse", "total", "--db=db", "--format=json"]).exits(1);
    let line: Value = serde_json::from_str(&done.stdout).unwrap();
    assert_eq!(line["error"]["code"], "002742");
    let names = Vec::from_iter(line["rows"].as_array().unwrap().iter().map(|row| &row[0]));
    assert!(names.contains(&&"SNOWMELT.PUBLIC.TOTAL".into()), "{line}");
}
