//! Does a server stay within 512 MB while 100 clients ask for large results at once, and stop reading?

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::serve::{PASSWORD, agent, serving};
use crate::answer::check;
use crate::process::{sample_unreclaimable_memory, take_peak_unreclaimable_memory};
use crate::report::{self, megabytes, result};
use crate::{Options, Result};

const LIMIT: usize = 512_000_000;
const CLIENTS: usize = 100;

pub async fn run(options: &Options) -> Result<()> {
    crate::allocator::hold_within(Some(LIMIT));
    let rows = options.scaled(300_000).max(10_000);
    let (directory, builder) = options.database()?;
    let engine = builder.memory_limit(LIMIT).open().await?;
    let table = format!(
        "CREATE TABLE t AS SELECT n, REPEAT(MD5(n::STRING), 3) AS s
         FROM (SELECT SEQ8() AS n FROM TABLE(GENERATOR(ROWCOUNT => {rows})))"
    );
    engine.session().execute(&table).await?;
    sample_unreclaimable_memory();
    let held = serving(&engine, directory.path(), move |url| {
        let paths = (0..CLIENTS).map(|client| submit(url, client)).collect::<Result<Vec<_>>>()?;
        let _connections = stall(url, &paths)?;
        let held = take_peak_unreclaimable_memory();
        for path in &paths {
            let first = answer(
                agent().get(format!("{url}{path}")).header("authorization", bearer()).call()?,
            )?;
            check(
                "The number of rows that are kept",
                &first["resultSetMetaData"]["numRows"],
                &json!(rows),
            )?;
        }
        Ok(held)
    });
    let held = held.await?;
    result(
        &format!("Unreclaimable memory, with {CLIENTS} stalled readers under 512 MB"),
        megabytes(held),
    );
    report::target(
        "at most 1.25 times the limit",
        held.is_some_and(|held| held as usize <= LIMIT / 4 * 5),
    );
    Ok(engine.close().await?)
}

fn bearer() -> String {
    format!("Bearer {PASSWORD}")
}

fn answer(mut response: ureq::http::Response<ureq::Body>) -> Result<Value> {
    Ok(serde_json::from_slice(&response.body_mut().read_to_vec()?)?)
}

/// Gives the path of the result.
fn submit(url: &str, client: usize) -> Result<String> {
    let query = json!({ "statement": format!("SELECT n + {client}, UPPER(s) FROM t") });
    let request = agent()
        .post(format!("{url}/api/v2/statements?async=true"))
        .header("authorization", bearer());
    let started = answer(request.send(query.to_string())?)?;
    Ok(started["statementStatusUrl"].as_str().ok_or_else(|| started.to_string())?.into())
}

/// Asks for all second pages at once, until each has begun to arrive.
fn stall(url: &str, paths: &[String]) -> Result<Vec<TcpStream>> {
    let host = url.trim_start_matches("http://");
    let ask = |path| {
        let mut connection = TcpStream::connect(host)?;
        write!(
            connection,
            "GET {path}?partition=1 HTTP/1.1\r\nhost: {host}\r\nauthorization: {}\r\n\r\n",
            bearer()
        )?;
        Ok((path, connection))
    };
    let mut awaited = Vec::from_iter(paths);
    let mut stalled = Vec::new();
    while !awaited.is_empty() {
        thread::sleep(Duration::from_secs(1));
        for (path, mut connection) in awaited.drain(..).map(ask).collect::<Result<Vec<_>>>()? {
            let mut status = [0; "HTTP/1.1 200".len()];
            connection.read_exact(&mut status)?;
            match &status {
                b"HTTP/1.1 200" => stalled.push(connection),
                b"HTTP/1.1 202" => awaited.push(path),
                other => return Err(String::from_utf8_lossy(other).into()),
            }
        }
    }
    Ok(stalled)
}
