use serde_json::json;

use crate::process::{CLOCK, Scratch};

#[test]
fn files_and_commands_run_in_the_order_given() {
    let scratch = Scratch::new();
    scratch.write("a.sql", "SELECT 2;; -- The last needs no semicolon.\nSELECT 3");
    scratch.write("b.sql", "SELECT 6;");
    let mut process = scratch.start(&[
        "run",
        "-c",
        "-- A comment, not a flag.\nSELECT 1",
        "a.sql",
        "--format=json",
        "-",
        "-cSELECT 5",
        "b.sql",
    ]);
    process.send("SELECT 4");
    assert_eq!(process.finish().exits(0).rows(), json!([[[1]], [[2]], [[3]], [[4]], [[5]], [[6]]]));
}

#[test]
fn a_statement_is_answered_as_soon_as_its_semicolon_is_read() {
    let scratch = Scratch::new();
    let mut process = scratch.start(&["run", "-", "--format", "json", "--keep-going"]);
    process.send(b"SELECT 1; SELECT '\xc3");
    assert_eq!(process.answer()["rows"], json!([[1]]));
    process.send(b"\xa9;';");
    assert_eq!(process.answer()["rows"], json!([["é;"]]));
    process.send("SELECT * FROM missing;");
    assert_eq!(process.answer()["error"]["code"], "002003");
    assert_eq!(process.finish().exits(1).stdout, "");
}

#[test]
fn a_path_is_relative_to_the_script_that_holds_it() {
    let scratch = Scratch::new();
    let copy = "COPY INTO t FROM 'file://n.csv'";
    scratch.write("job/load.sql", format!("CREATE TABLE t (n INT); {copy}"));
    scratch.write("job/n.csv", "1\n");
    scratch.write("n.csv", "20\n");
    let sum = "SELECT SUM(n) FROM t";
    let done = scratch.run(&["run", "--format=json", "job/load.sql", "-c", copy, "-c", sum]);
    assert_eq!(done.exits(0).rows()[3], json!([[21]]));
}

#[test]
fn the_first_failure_ends_the_run_unless_told_to_keep_going() {
    let scratch = Scratch::new();
    scratch.write("a.sql", "SELECT 1 a;\n\nSELECT * FROM missing; SELECT 2 b;");
    let arguments = ["run", "--format=csv", "a.sql", "-c", "SELECT 3 c"];
    let done = scratch.run(&arguments).exits(1).says("002003").says("a.sql, line 3, column 15");
    assert_eq!(done.stdout, "A\n1\n");
    let done = scratch.run(&[&arguments[..], &["--keep-going"]].concat()).exits(1);
    assert_eq!(done.stdout, "A\n1\nB\n2\nC\n3\n");
}

#[test]
fn invalid_utf8_fails_only_its_own_statement() {
    let scratch = Scratch::new();
    scratch.write("a.sql", b"SELECT 1;\nSELECT 'caf\xe9';\nSELECT 3;");
    let done = scratch.run(&["run", "a.sql", "--format=json", "--keep-going"]).exits(1);
    assert_eq!(done.rows(), json!([[[1]], null, [[3]]]));
    let done = scratch.run(&["run", "a.sql"]).exits(1);
    done.says("not valid UTF-8").says("a.sql, line 2, column 12").says("hint: ");
}

#[test]
fn nothing_runs_if_a_script_is_unreadable() {
    let scratch = Scratch::new();
    for script in ["missing.sql", "."] {
        let done = scratch.run(&["run", "--db", "db", "-c", "SELECT 1", script]).exits(1);
        assert_eq!(done.says(&format!("Cannot read the script '{script}'")).stdout, "");
        assert!(!scratch.path("db").exists());
    }
}

#[test]
fn a_wrong_flag_is_a_usage_error() {
    let scratch = Scratch::new();
    for flag in ["--workers=0", "--memory-limit=lots", "--clock=noon", "--format=xml"] {
        let (name, _) = flag.split_once('=').unwrap();
        scratch.run(&["run", flag]).exits(2).says(name);
    }
}

#[test]
fn a_wait_moves_the_simulated_clock_and_runs_what_is_due() {
    let script = "CREATE TABLE t (n INT);
        CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' AS SELECT n FROM t;
        INSERT INTO t VALUES (7);
        SELECT * FROM d;
        CALL SYSTEM$WAIT(1, 'DAYS');
        SELECT n, CURRENT_DATE() FROM d;";
    let flags = ["--clock", CLOCK, "--workers=3", "--memory-limit=512MB", "--format=json"];
    let rows = Scratch::new().run(&[&["run", "-c", script], &flags[..]].concat()).exits(0).rows();
    assert_eq!([&rows[3], &rows[5]], [&json!([]), &json!([[7, "2030-01-08"]])]);
}

#[test]
fn a_locked_directory_is_refused_with_its_holder_named() {
    let scratch = Scratch::new();
    let mut shell = scratch.start(&["--db", "db", "--format=json"]);
    shell.send("SELECT 1;");
    shell.answer();
    scratch.run(&["run", "--db", "db", "-c", "SELECT 1"]).exits(1).says("in use by snowmelt shell");
    shell.finish().exits(0);
    scratch.run(&["run", "--db", "db", "-c", "SELECT 1"]).exits(0);
}

#[test]
fn a_shell_without_a_terminal_runs_all_its_input_without_prompts() {
    let scratch = Scratch::new();
    let mut shell = scratch.start(&["shell", "--format=csv"]);
    shell.send("SELECT nothing;\nSELECT\n1 a;");
    assert_eq!(shell.finish().exits(1).says("<stdin>, line 1").stdout, "A\n1\n");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let scratch = Scratch::new();
    for format in ["table", "csv", "json"] {
        let mut process = scratch.start(&["run", "--format", format]);
        process.stop_reading();
        process.send("SELECT 1;");
        assert_eq!(process.finish().exits(141).stderr, "");
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_statement_and_closes_the_database() {
    let scratch = Scratch::new();
    let script = "CREATE TABLE t AS SELECT 1 n; CALL SYSTEM$WAIT(1, 'HOURS'); DROP TABLE t";
    let mut process =
        scratch.start(&["run", "--db=db", "--format=json", "--keep-going", "-c", script]);
    process.answer();
    let answers = process.signal("INT").exits(130).answers();
    assert_eq!((answers.len(), &answers[0]["error"]["code"]), (1, &json!("000604")));
    // A holder that is killed leaves its name behind.
    assert_eq!(std::fs::read_to_string(scratch.path("db/lock")).unwrap(), "");
    let done = scratch.run(&["run", "--db=db", "--format=json", "-c", "SELECT n FROM t"]);
    assert_eq!(done.exits(0).rows(), json!([[[1]]]));
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_run_that_waits_for_input() {
    let scratch = Scratch::new();
    let mut process = scratch.start(&["run", "--format=json"]);
    process.send("SELECT 1; SELECT 2");
    process.answer();
    assert_eq!(process.signal("INT").exits(130).stdout, "");
}
