use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::{PASSWORD, STATEMENTS, Server};
use crate::process::Scratch;

#[test]
fn a_request_is_limited_after_decompression() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &["--max-request", "10000"]);
    let padded = |length| json!({ "statement": format!("SELECT 1{}", " ".repeat(length)) });
    let bearer = format!("Bearer {PASSWORD}");
    let send = |encoding, bytes: &[u8]| {
        server.send(
            "POST",
            STATEMENTS,
            &[("authorization", &bearer), ("content-encoding", encoding)],
            bytes,
        )
    };
    let gzip = |length| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(padded(length).to_string().as_bytes()).unwrap();
        gzip.finish().unwrap()
    };
    send("gzip", &gzip(9000)).json(200);
    send("gzip", &gzip(1_000_000)).refuses(413, "limit of 10000");
    send("gzip", b"{}").refuses(400, "not valid gzip");
    send("br", b"{}").refuses(415, "Content-Encoding");
    // Too much for the sockets' buffers, so the refusal is read only if the rest is taken.
    send("identity", &vec![b' '; 30_000_000]).refuses(413, "limit of 10000");
    send("identity", "[".repeat(9000).as_bytes()).refuses(400, "not valid");
}

#[test]
fn a_connection_too_many_is_told_so() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &["--max-connections", "2"]);
    let held = [(); 2].map(|()| {
        let mut stream = server.connect();
        stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; 12]).unwrap();
        stream
    });
    server.get("/healthz").refuses(503, "limit of 2 connections");
    drop(held);
    while server.get("/healthz").status != 200 {}
}

#[test]
fn results_share_a_limit_and_only_those_that_were_read_make_room() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, &["--max-results", "1MB"]);
    let query = |rows: u32| {
        let statement = format!(
            "SELECT REPEAT('x', 1000) || value FROM TABLE(FLATTEN(ARRAY_GENERATE_RANGE(0, {rows})))"
        );
        server.submit(&format!("?requestId={rows}"), json!({ "statement": statement }))
    };
    query(2000).refuses(422, "--max-results");
    let select = |rows| {
        format!("SELECT REPEAT('x', 1000) || SEQ4() FROM TABLE(GENERATOR(ROWCOUNT => {rows}))")
    };
    server.run(&format!("{0}; {0}", select(600))).refuses(422, "Statement 2 failed");
    server.run(&format!("EXECUTE IMMEDIATE $${}$$", select(2000))).refuses(422, "has run");
    let first = query(600).json(200)["statementStatusUrl"].take();
    query(602).refuses(422, "still to be read");
    server.get(&format!("{}?partition=1", first.as_str().unwrap())).json(200);
    let second = query(601).json(200)["statementStatusUrl"].take();
    server.get(first.as_str().unwrap()).refuses(404, "no longer kept");
    server.get(&format!("{}?partition=1", second.as_str().unwrap())).json(200);
    // One that can never fit pushes out no other.
    query(2001).refuses(422, "--max-results");
    server.get(second.as_str().unwrap()).json(200);
    query(600).refuses(422, "not run again");
}
