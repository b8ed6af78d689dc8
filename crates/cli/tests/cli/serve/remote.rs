//! `run --url` and `shell --url`.

use std::fs;

use serde_json::json;

use super::{ENDLESS, PASSWORD, Server};
use crate::process::{Running, Scratch};

fn start(scratch: &Scratch, server: &Server, arguments: &[&str]) -> Running {
    scratch.start_with_password(Some(PASSWORD), &[arguments, &["--url", &server.url]].concat())
}

#[test]
fn a_script_prints_the_same_through_a_server() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    scratch.write(
        "script.sql",
        "ALTER SESSION SET TIMEZONE = 'Europe/Oslo';
        CREATE OR REPLACE TEMPORARY TABLE t AS SELECT SEQ8() AS n FROM TABLE(GENERATOR(ROWCOUNT => 60000));
        SELECT 1.50, 1e300::FLOAT, TRUE, NULL, '', 'é', '2030-01-07 01:02:03'::TIMESTAMP_LTZ, [1, 'a'], X'00FF';
        SELECT n, n::STRING FROM t ORDER BY n; SELECT * FROM t WHERE FALSE;
        BEGIN; DELETE FROM t; ROLLBACK; SELECT 1 / (n - 7) FROM t ORDER BY 1;
        SELECT 1; SELECT
            nn, 1 FROM t; SELECT COUNT(*), CUONT(*) FROM t",
    );
    for format in ["json", "csv"] {
        let arguments = ["run", "script.sql", "--keep-going", "--format", format];
        let local = scratch.run(&arguments).exits(1);
        let remote = start(&scratch, &server, &arguments).finish().exits(1);
        assert!(
            local.stdout.contains("59999")
                && (local.stdout.clone() + &local.stderr).contains("N = 7")
        );
        assert!(local.stdout == remote.stdout, "{:.2000}\n{:.2000}", local.stdout, remote.stdout);
        assert_eq!(local.stderr, remote.stderr);
    }
}

#[test]
fn files_go_both_ways() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    scratch.write("load/a.csv", "1\n");
    scratch.write("load/b c.csv", "2\n");
    scratch.write(
        "load/script.sql",
        "CREATE TABLE t (n INT); CREATE STAGE s; PUT file://*.csv @s; COPY INTO t FROM @s; SELECT SUM(n) FROM t;
        PUT file://a.csv @s/plain/ AUTO_COMPRESS = FALSE; GET @s/plain/ file://back",
    );
    let rows = start(&scratch, &server, &["run", "load/script.sql", "--format=json"])
        .finish()
        .exits(0)
        .rows();
    assert_eq!(
        rows[2],
        json!([["a.csv", "a.csv.gz", "UPLOADED"], ["b c.csv", "b c.csv.gz", "UPLOADED"]])
    );
    assert_eq!(rows[4], json!([[3]]));
    assert_eq!(fs::read_to_string(scratch.path("load/back/a.csv")).unwrap(), "1\n");

    scratch.write("load/a.csv", "9\n");
    let again =
        start(&scratch, &server, &["run", "--format=json", "-c", "PUT file://load/a.csv @s"]);
    assert_eq!(again.finish().exits(0).rows()[0][0][2], "SKIPPED");
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_statement_on_the_server_and_rolls_back() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t AS SELECT 1 AS n");
    let mut shell = start(&scratch, &server, &["shell", "--format=json"]);
    shell.send(format!("BEGIN; DELETE FROM t; {ENDLESS};"));
    let waiting = "SELECT execution_status FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY()) WHERE query_text LIKE 'CALL%'";
    while server.rows(waiting) != json!([["RUNNING"]]) {}
    assert_eq!(shell.signal("INT").exits(130).answers()[2]["error"]["code"], "000604");
    assert_eq!(server.rows(waiting), json!([["FAILED_WITH_ERROR"]]));
    assert_eq!(server.rows("UPDATE t SET n = 2")[0][0], "1");
}

#[test]
fn a_user_logs_in_and_refusals_say_what_to_do() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE; CREATE USER ada PASSWORD = 'her own'");
    let who = [
        "run",
        "--url",
        &server.url,
        "--user",
        "ada",
        "--format=json",
        "-c",
        "SELECT CURRENT_USER()",
    ];
    assert_eq!(
        scratch.start_with_password(Some("her own"), &who).finish().exits(0).rows(),
        json!([[["ADA"]]])
    );
    scratch
        .start_with_password(Some("wrong"), &who)
        .finish()
        .exits(1)
        .says("Incorrect username or password");
    scratch.run(&who).exits(1).says("SNOWMELT_PASSWORD");
    scratch
        .run(&["shell", "--url", &server.url, "--workers", "2"])
        .exits(2)
        .says("cannot be used with");
    scratch.run(&["shell", "--db", "db"]).exits(1).says(&format!("--url {}", server.url));
}
