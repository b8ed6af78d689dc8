//! A session on a server, over the drivers' protocol. The server knows us, and sends values as text.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::StatusCode;

use super::Client;
use crate::failure::{Failure, Result};

const RUNNING: &str = "333333";

pub type TextRows = Vec<Vec<Option<String>>>;

pub struct RemoteSession {
    pub(super) client: Client,
    token: String,
}

/// A statement's columns, and its rows a page at a time.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RemoteAnswer {
    #[serde(rename = "rowtype")]
    pub columns: Vec<RemoteColumn>,
    pub(super) rowset: Option<TextRows>,
    pub(super) chunks: VecDeque<Chunk>,
    pub(super) chunk_headers: HashMap<String, String>,
}

impl RemoteAnswer {
    /// Whether a page is still on the server.
    pub fn has_more(&self) -> bool {
        !self.chunks.is_empty()
    }
}

#[derive(Deserialize)]
pub struct RemoteColumn {
    pub name: String,
    /// Such as `fixed` or `text`.
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Deserialize)]
pub struct Chunk {
    url: String,
}

#[derive(Deserialize)]
struct Reply {
    success: bool,
    code: Option<String>,
    message: Option<String>,
    data: Value,
}

impl Reply {
    fn into_data(mut self) -> Result<Value> {
        if self.success {
            return Ok(self.data);
        }
        let state = self.data["sqlState"].as_str().unwrap_or_default();
        let failure = Failure::of_statement(
            &self.code.unwrap_or_default(),
            state,
            self.message.unwrap_or_default(),
        );
        Err(Failure {
            line: self.data["line"].as_u64(),
            column: self.data["pos"].as_u64(),
            parts: serde_json::from_value(self.data["messageParts"].take()).ok(),
            ..failure
        })
    }
}

impl RemoteSession {
    /// Without a user, the password is that of admin, or a token.
    pub fn log_in(client: Client, user: Option<&str>) -> Result<Self> {
        let body = json!({ "data": { "LOGIN_NAME": user, "PASSWORD": client.password } });
        let mut session = Self { client, token: String::new() };
        let data = session.post("/session/v1/login-request", body)?.into_data()?;
        session.token = data["token"].as_str().unwrap_or_default().into();
        Ok(session)
    }

    pub fn log_out(&self) -> Result<()> {
        self.post("/session", json!({})).map(drop)
    }

    /// An id for `run`, by which another thread can cancel it.
    pub fn new_request() -> String {
        uuid::Uuid::new_v4().to_string()
    }

    /// The files of a PUT or a GET are on this machine, and a relative path starts at `directory`.
    pub fn run(&self, sql: &str, request: &str, directory: &Path) -> Result<RemoteAnswer> {
        let data = self.finish(sql, request).map_err(|failure| {
            match failure.status == StatusCode::BAD_GATEWAY {
                true => Failure {
                    message: format!("{} The statement may have run.", failure.message),
                    ..failure
                },
                false => failure,
            }
        })?;
        let foreign = |_| self.client.foreign(StatusCode::OK);
        match data["command"].as_str() {
            Some("UPLOAD") => self.put(serde_json::from_value(data).map_err(foreign)?, directory),
            Some("DOWNLOAD") => self.get(serde_json::from_value(data).map_err(foreign)?, directory),
            _ => serde_json::from_value(data).map_err(foreign),
        }
    }

    fn finish(&self, sql: &str, request: &str) -> Result<Value> {
        let route = format!("/queries/v1/query-request?requestId={request}");
        let body = json!({ "sqlText": sql, "parameters": { "MULTI_STATEMENT_COUNT": 1 } });
        let mut reply = self.post(&route, body)?;
        // The server holds each of these requests open for a while.
        while reply.code.as_deref() == Some(RUNNING) {
            let route = reply.data["getResultUrl"].as_str().unwrap_or_default();
            let request = self.client.agent.get(self.own_url(route)?);
            reply = self
                .client
                .json(request.header("authorization", self.authorization()).call())
                .map_err(|it| it.with_status(StatusCode::BAD_GATEWAY))?;
        }
        reply.into_data()
    }

    /// The request then ends, with an error unless it was too late.
    pub fn cancel(&self, request: &str) -> Result<()> {
        self.post("/queries/v1/abort-request", json!({ "requestId": request }))?
            .into_data()
            .map(drop)
    }

    pub fn next_page(&self, answer: &mut RemoteAnswer) -> Result<Option<TextRows>> {
        if let Some(first) = answer.rowset.take() {
            return Ok(Some(first));
        }
        let Some(Chunk { url }) = answer.chunks.pop_front() else { return Ok(None) };
        let request = self.client.agent.get(self.own_url(&url)?);
        let request =
            answer.chunk_headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        let (status, rows) = self.client.read(self.client.succeeded(request.call())?)?;
        serde_json::from_slice(&[b"[", &rows[..], b"]"].concat())
            .map_err(|_| self.client.foreign(status))
    }

    /// The same path on the server that the user named, whatever host the server calls itself.
    pub(super) fn own_url(&self, given: &str) -> Result<String> {
        let given = given.parse::<ureq::http::Uri>().ok();
        let path = given
            .as_ref()
            .and_then(|it| it.path_and_query())
            .filter(|it| it.path().starts_with('/'));
        path.map(|path| format!("{}{path}", self.client.url))
            .ok_or_else(|| self.client.foreign(StatusCode::OK))
    }

    fn authorization(&self) -> String {
        format!("Snowflake Token=\"{}\"", self.token)
    }

    fn post(&self, route: &str, body: Value) -> Result<Reply> {
        let request = self.client.agent.post(self.own_url(route)?).content_type("application/json");
        self.client
            .json(request.header("authorization", self.authorization()).send(body.to_string()))
    }
}
