use serde_json::{Value, json};

use super::{PASSWORD, Reply, Server};
use crate::process::Scratch;

const SCHEMA: &str = "databases/snowmelt/schemas/public";

fn open(server: &Server, pipe: &str) -> Value {
    server
        .send_as(PASSWORD, "PUT", &format!("/v2/streaming/{SCHEMA}/pipes/{pipe}/channels/c"), b"")
        .json(200)
}

/// `last` is the answer before.
fn append(
    server: &Server,
    pipe: &str,
    (last, offset): (&Value, u32),
    (encoding, rows): (&str, &[u8]),
) -> Reply {
    let token = last["next_continuation_token"].as_str().unwrap();
    let path = format!(
        "/v2/streaming/data/{SCHEMA}/pipes/{pipe}/channels/c/rows?continuationToken={token}&endOffsetToken={offset}"
    );
    server.send(
        "POST",
        &path,
        &[("authorization", &format!("Bearer {PASSWORD}")), ("content-encoding", encoding)],
        rows,
    )
}

#[test]
fn a_channel_takes_each_append_once_and_in_order() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t (n INT, word STRING)");
    let send =
        |turn, rows: &str| append(&server, "t-streaming", turn, ("identity", rows.as_bytes()));
    let opened = open(&server, "t-streaming");
    assert_eq!(opened["channel_status"]["last_committed_offset_token"], Value::Null);

    let first = send((&opened, 1), "{\"n\": 1, \"Word\": \"a\"}\r\n{\"n\": \"many\"}\n").json(200);
    assert_eq!(
        send((&opened, 1), "{\"n\": 1}").json(400)["code"],
        "STALE_CONTINUATION_TOKEN_SEQUENCER"
    );
    for rows in ["{\"n\": 2}\n{\"n\": ", "hello", "[{\"n\": 2}]"] {
        send((&first, 2), rows).refuses(400, "Nothing of the request");
    }
    let large = zstd::encode_all(&vec![b' '; (4 << 20) + 1][..], 1).unwrap();
    append(&server, "t-streaming", (&first, 2), ("zstd", &large)).refuses(413, "limit");
    append(
        &server,
        "t-streaming",
        (&first, 3),
        ("zstd", &zstd::encode_all(&b"{\"n\": 3}"[..], 1).unwrap()),
    )
    .json(200);
    assert_eq!(server.rows("SELECT * FROM t ORDER BY n"), json!([["1", "a"], ["3", null]]));

    let path = format!("/v2/streaming/{SCHEMA}/pipes/T-STREAMING");
    let all = server
        .send_as(
            PASSWORD,
            "POST",
            &format!("{path}:bulk-channel-status"),
            br#"{"channel_names": ["c", "none"]}"#,
        )
        .json(200);
    let status = &all["channel_statuses"]["c"];
    let figures = [
        "last_committed_offset_token",
        "rows_parsed",
        "rows_inserted",
        "rows_errors",
        "last_error_offset_upper_bound",
    ];
    assert_eq!(json!(figures.map(|name| &status[name])), json!(["3", 3, 2, 1, "1"]));
    let listed = r#"SHOW CHANNELS IN TABLE t ->> SELECT "name", "offset_token", CONTAINS("last_error_message", 'many') FROM $1"#;
    assert_eq!(server.rows(listed), json!([["C", "3", "true"]]));

    server.send_as(PASSWORD, "DELETE", &format!("{path}/channels/c"), b"").json(200);
    assert_eq!(server.rows(listed), json!([]));
    server.send_as("wrong", "PUT", &format!("{path}/channels/c"), b"").refuses(401, "Incorrect");
    server
        .send_as(PASSWORD, "PUT", &format!("/v2/streaming/{SCHEMA}/pipes/none/channels/c"), b"")
        .refuses(404, "does not exist");
}

#[test]
fn a_pipe_reshapes_rows_and_can_be_paused() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t (n INT, note STRING DEFAULT 'streamed'); CREATE PIPE p AS COPY INTO t (n) FROM (SELECT $1:deep.n * 2 FROM TABLE(DATA_SOURCE(TYPE => 'STREAMING')))");
    let rows = ("identity", &br#"{"deep": {"n": 4}}"#[..]);
    let first = append(&server, "p", (&open(&server, "p"), 1), rows).json(200);
    server.rows("ALTER PIPE p SET PIPE_EXECUTION_PAUSED = TRUE");
    append(&server, "p", (&first, 2), rows).refuses(400, "paused");
    assert_eq!(server.rows("SELECT * FROM t"), json!([["8", "streamed"]]));
    assert_eq!(
        open(&server, "t-streaming")["channel_status"]["last_committed_offset_token"],
        Value::Null
    );
}

#[test]
fn the_elastic_channel_needs_no_token_and_a_table_can_evolve() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &[]);
    server.rows("CREATE TABLE t (n INT) ENABLE_SCHEMA_EVOLUTION = TRUE");
    assert_eq!(
        server.get("/v2/streaming/hostname").text(),
        server.url.trim_start_matches("http://")
    );
    let grant = b"grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&scope=localhost";
    let token = server.send_as(PASSWORD, "POST", "/oauth/token", grant).text();
    for place in ["tables/t", "pipes/t-streaming/channels/elastic"] {
        let path = format!("/v2/streaming/data/{SCHEMA}/{place}/rows");
        server.send_as(&token, "POST", &path, br#"{"n": 1, "word": "new"}"#).json(200);
    }
    let path = format!("/v2/streaming/data/{SCHEMA}/tables/t/rows");
    server.send_as(&token, "POST", &path, b"{\"stray\": 1}\n{\"broken").json(400);
    assert_eq!(server.rows("SELECT * FROM t"), json!([["1", "new"], ["1", "new"]]));
}
