//! `check` and `backup`.

use serde_json::json;

use crate::process::Scratch;

#[test]
fn a_backup_opens_and_a_check_finds_damage() {
    let scratch = Scratch::new();
    scratch.run(&["check", "--db", "db"]).exits(1).says("There is no database in 'db'");
    let script = "CREATE TABLE t AS SELECT REPEAT('x', 600000) AS s;
        CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT LENGTH(s) AS n FROM t";
    scratch.run(&["run", "--db", "db", "-c", script]).exits(0);
    scratch.run(&["backup", "copy", "--db", "db"]).exits(0);
    scratch.run(&["backup", "copy", "--db", "db"]).exits(1).says("not an empty directory");

    let part = scratch.path("db/parts").read_dir().unwrap().next().unwrap().unwrap();
    std::fs::remove_file(part.path()).unwrap();
    let outcomes = |db, status| {
        let rows = scratch.run(&["check", "--db", db, "--format", "json"]).exits(status).rows();
        json!(Vec::from_iter(rows[0].as_array().unwrap().iter().map(|row| &row[1])))
    };
    assert_eq!(outcomes("db", 1), json!(["FAILED", "FAILED", "FAILED"]));
    assert_eq!(outcomes("copy", 0), json!(["PASSED", "PASSED", "PASSED"]));
}

#[test]
fn a_commit_log_that_lost_its_end_is_refused() {
    let scratch = Scratch::new();
    let mut process = scratch.start(&["run", "--db", "db", "--format", "json"]);
    process.send("CREATE TABLE t AS SELECT REPEAT('x', 600000) AS s;");
    process.answer();
    process.kill();
    std::fs::remove_file(scratch.path("db/commits.sqlite-wal")).unwrap();
    scratch.run(&["check", "--db", "db"]).exits(1).says("damaged in commits.sqlite");
    assert_eq!(scratch.path("db/parts").read_dir().unwrap().count(), 1);
}

#[test]
fn neither_command_lets_time_pass() {
    let scratch = Scratch::new();
    let run = |sql| {
        scratch.run(&["run", "--db", "db", "--clock", "2001-01-01", "--format", "json", "-c", sql])
    };
    run("CREATE TABLE t (n INT); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1); UPDATE t SET n = 2").exits(0);
    scratch.run(&["check", "--db", "db"]).exits(0);
    scratch.run(&["backup", "copy", "--db", "db"]).exits(0);
    assert_eq!(run("SELECT n, YEAR(CURRENT_DATE()) FROM s").exits(0).rows(), json!([[[2, 2001]]]));
}
