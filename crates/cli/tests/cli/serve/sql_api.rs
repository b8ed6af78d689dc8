use serde_json::{Value, json};

use super::{ENDLESS, PASSWORD, Reply, STATEMENTS, Server};
use crate::process::Scratch;

fn finished(server: &Server, accepted: &Value) -> Reply {
    let poll = || server.get(accepted["statementStatusUrl"].as_str().unwrap());
    std::iter::repeat_with(poll).find(|reply| reply.status != 202).unwrap()
}

#[test]
fn writes_each_type() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let query =
        "SELECT -12.34 AS n, 1.5::FLOAT, 'a\"b', TRUE, TO_BINARY('0aff'), '1969-12-31'::DATE,
        '01:02:03.5'::TIME(3), '1969-12-31 23:59:58.75'::TIMESTAMP_NTZ,
        '1970-01-01 01:00:01 +01:00'::TIMESTAMP_TZ, PARSE_JSON('7'), NULL::TIMESTAMP_TZ";
    let answer = server.run(query).json(200);
    let values = json!([[
        "-12.34",
        "1.5",
        "a\"b",
        "true",
        "0AFF",
        "-1",
        "3723.500000000",
        "-1.250000000",
        "1.000000000 1500",
        "7",
        null
    ]]);
    assert_eq!(answer["data"], values);
    let columns = answer["resultSetMetaData"]["rowType"].as_array().unwrap();
    let types = Vec::from_iter(columns.iter().map(|column| column["type"].as_str().unwrap()));
    let expected =
        "fixed real text boolean binary date time timestamp_ntz timestamp_tz variant timestamp_tz";
    assert_eq!(types.join(" "), expected);
    assert_eq!([&columns[0]["name"], &columns[0]["scale"]], [&json!("N"), &json!(2)]);

    let text = server.submit("?nativeText=true", json!({ "statement": query })).json(200);
    assert_eq!(text["data"][0][7], "1969-12-31 23:59:58.750");
}

#[test]
fn binds_values_as_values() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let bound = |statement: &str, values: &[(&str, Value)]| {
        let binding = |((kind, value), number): (&(&str, Value), u32)| {
            (number.to_string(), json!({ "type": kind, "value": value }))
        };
        let bindings = serde_json::Map::from_iter(values.iter().zip(1..).map(binding));
        server.submit("?nativeText=true", json!({ "statement": statement, "bindings": bindings }))
    };
    let cases = [
        ("TEXT", "'); DROP --", "'); DROP --"),
        ("FIXED", "-0.050", "-0.050"),
        ("FIXED", "1.5E+3", "1500"),
        ("FIXED", "99999999999999999999", "99999999999999999999"),
        ("REAL", "-inf", "-inf"),
        ("BOOLEAN", "true", "true"),
        ("BINARY", "0aff", "0AFF"),
        ("DATE", "-86400000", "1969-12-31"),
        ("TIME", "3723000000000", "01:02:03"),
        ("TIMESTAMP_NTZ", "253402214400000000000", "9999-12-31 00:00:00.000"),
        ("TIMESTAMP_LTZ", "-1000000", "1969-12-31 23:59:59.999 +0000"),
        ("TIMESTAMP_TZ", "0 1500", "1970-01-01 01:00:00.000 +0100"),
    ];
    for (kind, value, shown) in cases {
        let answer = bound("SELECT ?, ?", &[(kind, json!(value)), (kind, json!(null))]).json(200);
        assert_eq!(answer["data"], json!([[shown, null]]), "{kind} {value}");
    }
    for (kind, value) in [("FIXED", "1.-2"), ("FIXED", "1e39"), ("BINARY", "é0f"), ("TIME", "-1")]
    {
        bound("SELECT ?", &[(kind, json!(value))]).refuses(422, "is not recognized");
    }

    server.rows("CREATE TABLE t (n INT NOT NULL, s STRING)");
    let columns = |numbers, texts| [("FIXED", numbers), ("TEXT", texts)];
    let insert = "INSERT INTO t VALUES (? + 1, UPPER(?))";
    let inserted = bound(insert, &columns(json!(["0", "1"]), json!(["a", null]))).json(200);
    assert_eq!(inserted["stats"], json!({ "numRowsInserted": 2 }));
    let update = "UPDATE t SET n = :2::INT WHERE n = :1";
    bound(update, &columns(json!(["1", "2"]), json!(["7", "x"]))).refuses(422, "'x'");
    assert_eq!(server.rows("SELECT * FROM t ORDER BY n"), json!([["1", "A"], ["2", null]]));
    let updated = bound(update, &columns(json!(["1", "2"]), json!(["7", "8"]))).json(200);
    assert_eq!(updated["data"], json!([["2", "0"]]));
    assert_eq!(server.rows("SELECT SUM(n) FROM t"), json!([["15"]]));
    bound(insert, &columns(json!(["1"]), json!(["a", "b"]))).refuses(422, "different numbers");
    bound("SELECT ?", &[("FIXED", json!(["1", "2"]))]).refuses(422, "other than for DML");
}

#[test]
fn a_large_result_comes_in_partitions() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let query = "SELECT value, REPEAT('x', 500) FROM TABLE(FLATTEN(ARRAY_GENERATE_RANGE(0, 20000))) ORDER BY index";
    let first = server.run(query).json(200);
    let url = first["statementStatusUrl"].as_str().unwrap();
    let mut numbers = Vec::new();
    let partitions = first["resultSetMetaData"]["partitionInfo"].as_array().unwrap();
    assert!(partitions.len() > 2);
    for (number, partition) in partitions.iter().enumerate() {
        let rows = server.get(&format!("{url}?partition={number}")).json(200)["data"].take();
        let rows = rows.as_array().unwrap();
        assert_eq!(partition["rowCount"], rows.len());
        numbers.extend(rows.iter().map(|row| row[0].as_str().unwrap().parse::<u32>().unwrap()));
    }
    assert_eq!(numbers, Vec::from_iter(0..20000));
    server.get(&format!("{url}?partition={}", partitions.len())).refuses(400, "partitions 0 to");
}

#[test]
fn several_statements_have_a_result_each() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let script = "CREATE TABLE t (n INT); INSERT INTO t VALUES (1); SELECT n + 1 FROM t";
    server.submit("", json!({ "statement": script })).refuses(422, "count 3 did not match");
    let handles = server.run(script).json(200)["statementHandles"].take();
    let last = server.get(&format!("{STATEMENTS}/{}", handles[2].as_str().unwrap()));
    assert_eq!(last.json(200)["data"], json!([["2"]]));

    server
        .run("INSERT INTO t VALUES (2); SELECT 1 / 0; DROP TABLE t")
        .refuses(422, "Statement 2 failed");
    server.run("BEGIN; INSERT INTO t VALUES (4)").refuses(422, "left a transaction open");
    server.run("-- nothing").refuses(422, "Empty SQL statement");
    assert_eq!(server.rows("SELECT SUM(n) FROM t"), json!([["3"]]));
}

#[test]
fn a_handle_given_early_is_a_query_id() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t (n INT)");
    let accepted =
        server.submit("?async=True", json!({ "statement": "INSERT INTO t VALUES (1), (2)" }));
    let handle = finished(&server, &accepted.json(202)).json(200)["statementHandle"].take();
    assert_eq!(handle, accepted.json(202)["statementHandle"]);
    server.rows("DELETE FROM t");
    let id = handle.as_str().unwrap();
    assert_eq!(server.rows(&format!("SELECT * FROM TABLE(RESULT_SCAN('{id}'))")), json!([["2"]]));
    assert_eq!(
        server.rows(&format!("SELECT SUM(n) FROM t AT(STATEMENT => '{id}')")),
        json!([["3"]])
    );
    server.get(&format!("{STATEMENTS}/unknown")).refuses(404, "unknown");
}

#[test]
fn a_statement_can_be_cancelled_or_time_out() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let accepted = server.submit("?async=true", json!({ "statement": ENDLESS })).json(202);
    let url = accepted["statementStatusUrl"].as_str().unwrap();
    assert_eq!(server.get(url).status, 202);
    let cancelled = server.send_as(PASSWORD, "POST", &format!("{url}/cancel"), b"").json(200);
    assert_eq!(cancelled["code"], "000604");
    server.get(url).refuses(422, "cancelled");
    server.submit("", json!({ "statement": ENDLESS, "timeout": 1 })).refuses(408, "timeout of 1");
}

#[test]
fn a_cancelled_insert_says_whether_it_happened() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t (n INT)");
    let succeeded = (0..200).filter(|round| {
        let accepted =
            server.submit("?async=true", json!({ "statement": "INSERT INTO t VALUES (1)" }));
        std::thread::sleep(std::time::Duration::from_micros(round * 30));
        let url = format!("{}/cancel", accepted.json(202)["statementStatusUrl"].as_str().unwrap());
        server.send_as(PASSWORD, "POST", &url, b"").json(200)["code"] == "090001"
    });
    let succeeded = succeeded.count().to_string();
    assert_eq!(server.rows("SELECT COUNT(*) FROM t"), json!([[succeeded]]));
}

#[test]
fn a_resent_request_runs_once_even_across_a_crash() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t (n INT)");
    let insert = |server: &Server, id: &str| {
        server
            .submit(&format!("?requestId={id}"), json!({ "statement": "INSERT INTO t VALUES (1)" }))
    };
    let handles = std::thread::scope(|threads| {
        let sent = [(); 8].map(|()| threads.spawn(|| insert(&server, "first").json(200)));
        sent.map(|thread| thread.join().unwrap()["statementHandle"].take())
    });
    assert!(handles.iter().all(|handle| *handle == handles[0]));
    drop(server);

    let server = Server::start(&scratch, &[]);
    insert(&server, "first").refuses(422, "before the server restarted");
    insert(&server, "second").json(200);
    assert_eq!(server.rows("SELECT COUNT(*) FROM t"), json!([["2"]]));
}

#[test]
fn the_context_is_that_of_the_request() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let query = "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA(), CURRENT_WAREHOUSE(), CURRENT_ROLE()";
    let body = json!({
        "statement": query, "database": "a\"; b", "schema": "", "warehouse": "w.1", "role": "R",
        "parameters": { "query_tag": "it's \\", "unheard_of": 1 },
    });
    assert_eq!(
        server.submit("", body).json(200)["data"],
        json!([["a\"; b", "PUBLIC", "w.1", "R"]])
    );
    let elsewhere = json!({ "statement": "CREATE TABLE t (n INT)", "database": "MISSING" });
    server.submit("", elsewhere).refuses(422, "MISSING");
    let zoned = |zone| json!({ "statement": "SELECT HOUR(TO_TIMESTAMP_LTZ(0))", "parameters": { "timezone": zone } });
    assert_eq!(server.submit("", zoned("Asia/Tokyo")).json(200)["data"], json!([["9"]]));
    server.submit("", zoned("Mars/Olympus")).refuses(422, "Mars/Olympus");
    server.submit("", json!({ "sql": query })).refuses(400, "statement");
}

#[test]
fn binds_by_name_and_takes_output_formats() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let body = json!({
        "statement": "SELECT :day, :word, :word || '!', '01:02:03'::TIME",
        "bindings": { "word": { "type": "TEXT", "value": "a" }, "day": { "type": "DATE", "value": "-86400000" } },
        "parameters": { "date_output_format": "DD/MM/YYYY" },
    });
    let row = json!([["31/12/1969", "a", "a!", "3723.000000000"]]);
    assert_eq!(server.submit("", body).json(200)["data"], row);
}

#[test]
fn a_failed_request_runs_again_only_if_it_changed_nothing() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    let send = |id: &str, statement: &str| {
        server.submit(&format!("?requestId={id}"), json!({ "statement": statement }))
    };
    send("a", "INSERT INTO t VALUES (1)").refuses(422, "does not exist");
    let created = server.run("CREATE TABLE t AS SELECT 10 AS n UNION ALL SELECT 20").json(200);
    assert_eq!(created["stats"], json!({ "numRowsInserted": 2 }));
    for _ in 0..2 {
        send("a", "INSERT INTO t VALUES (1)").json(200);
        send("b", "BEGIN INSERT INTO t VALUES (100); SELECT 1 / 0; END").refuses(422, "by zero");
    }
    assert_eq!(server.rows("SELECT SUM(n) FROM t"), json!([["131"]]));
}
