//! `snowmelt serve`, spoken to over HTTP. The real clients are tested by `tests/clients/run`.

mod access;
mod driver;
mod files;
mod kills;
mod lifecycle;
mod limits;
mod remote;
mod sql_api;
mod streaming;
mod users;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use ureq::Agent;

use crate::process::{Finished, Running, Scratch};

const PASSWORD: &str = "thaw & flow";
const STATEMENTS: &str = "/api/v2/statements";
/// It waits until it is cancelled.
const ENDLESS: &str = "CALL SYSTEM$WAIT(1, 'HOURS')";

struct Server {
    process: Option<Running>,
    url: String,
    /// What it said before it listened.
    notices: String,
    agent: Agent,
}

struct Reply {
    status: u16,
    headers: ureq::http::HeaderMap,
    bytes: Vec<u8>,
}

impl Reply {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.bytes).unwrap()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    #[track_caller]
    fn refuses(&self, status: u16, reason: &str) {
        let message = self.json(status)["message"].to_string();
        assert!(message.contains(reason), "{reason:?} is not in {message}");
    }
}

impl Server {
    fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        Self::start_with(scratch, Some(PASSWORD), flags)
    }

    fn start_with(scratch: &Scratch, password: Option<&str>, flags: &[&str]) -> Self {
        let arguments = ["serve", "--db", "db", "--listen", "127.0.0.1:0", "--log-level", "error"];
        let mut process = scratch.start_with_password(password, &[&arguments, flags].concat());
        let mut notices = String::new();
        let url = loop {
            let line = process.notice();
            assert!(!line.is_empty(), "it ended, and said: {notices}");
            match line.strip_prefix("Listening on ") {
                Some(url) => break url.trim().to_owned(),
                None => notices += &line,
            }
        };
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        Self { process: Some(process), url, notices, agent }
    }

    fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let url = if path.starts_with('/') { format!("{}{path}", self.url) } else { path.into() };
        let request = ureq::http::Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let mut response = self.agent.run(request.body(body).unwrap()).unwrap();
        let bytes = response.body_mut().with_config().read_to_vec().unwrap();
        Reply { status: response.status().as_u16(), headers: response.headers().clone(), bytes }
    }

    fn send_as(&self, token: &str, method: &str, path: &str, body: &[u8]) -> Reply {
        self.send(method, path, &[("authorization", &format!("Bearer {token}"))], body)
    }

    fn get(&self, path: &str) -> Reply {
        self.send_as(PASSWORD, "GET", path, b"")
    }

    /// `options` is a query string.
    fn submit(&self, options: &str, body: Value) -> Reply {
        self.send_as(
            PASSWORD,
            "POST",
            &format!("{STATEMENTS}{options}"),
            body.to_string().as_bytes(),
        )
    }

    fn run(&self, script: &str) -> Reply {
        self.submit(
            "",
            json!({ "statement": script, "parameters": { "multi_statement_count": "0" } }),
        )
    }

    #[track_caller]
    fn rows(&self, script: &str) -> Value {
        self.run(script).json(200)["data"].take()
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url.trim_start_matches("http://")).unwrap()
    }

    /// Sends bytes as they are, and gives all that comes back.
    fn exchange(&self, request: &str) -> String {
        let mut stream = self.connect();
        let mut answer = String::new();
        stream.write_all(request.as_bytes()).unwrap();
        // The server may reset a connection that it has answered.
        let _ = stream.read_to_string(&mut answer);
        answer
    }

    fn stop(&mut self) -> Finished {
        self.process.take().unwrap().signal("TERM")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            process.kill();
        }
    }
}
