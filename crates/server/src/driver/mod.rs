//! The protocol of Snowflake's drivers.
//!
//! Every answer has the status 200, and says in its body whether it is a failure: drivers take most
//! other statuses as a reason to send the request again, some without end.

mod answer;
mod download;
mod login;
mod query;
mod sessions;
mod upload;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde_json::{Value, json};

pub use self::login::OWN_AGENT;
use self::sessions::Login;
pub use self::sessions::Sessions;
pub use self::upload::{ONLY_IF_NEW, Uploads};
use crate::failure::Failure;
use crate::server::Shared;

pub fn routes() -> Router<Arc<Shared>> {
    let nothing = async |_: LoggedIn| success(Value::Null);
    Router::new()
        .route("/session/v1/login-request", post(login::log_in))
        .route("/session/token-request", post(login::renew))
        .route("/session/heartbeat", post(nothing))
        .route("/session", post(login::log_out).delete(login::log_out))
        .route("/telemetry/send", post(nothing))
        .route("/queries/v1/query-request", post(query::submit))
        .route("/queries/v1/abort-request", post(query::abort_request))
        .route("/queries/{id}/abort-request", post(query::abort))
        .route("/queries/{id}/result", get(query::result))
        // One driver doubles the slash before the id.
        .route("/monitoring/queries/{*id}", get(query::status))
        .route("/pages/{id}/{page}", get(answer::page))
        .route("/downloads/{id}/{key}/{index}", get(download::send))
        // Node's driver first asks for the file, and sends it only if there is none.
        .route("/uploads/{secret}", put(upload::receive).get(StatusCode::NOT_FOUND))
}

type Reply = Result<Response, Refusal>;

struct Refusal {
    failure: Failure,
    query_id: Option<String>,
    /// Whether it goes to our own command line.
    has_parts: bool,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, query_id: None, has_parts: false }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Failure { code, sql_state, message, line, column, parts, .. } = self.failure;
        let mut data = json!({ "sqlState": sql_state, "errorCode": code });
        let known = [
            ("queryId", json!(self.query_id)),
            ("line", json!(line)),
            ("pos", json!(column)),
            ("messageParts", json!(parts.filter(|_| self.has_parts))),
        ];
        for (key, value) in known.into_iter().filter(|(_, value)| !value.is_null()) {
            data[key] = value;
        }
        Json(json!({ "success": false, "code": code, "message": message, "data": data }))
            .into_response()
    }
}

fn success(data: Value) -> Response {
    Json(json!({ "success": true, "code": null, "message": null, "data": data })).into_response()
}

fn token(headers: &HeaderMap) -> &str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|it| it.strip_prefix("Snowflake Token=")).unwrap_or_default().trim_matches('"')
}

/// The session whose token a request has.
struct LoggedIn(Arc<Login>);

impl FromRequestParts<Arc<Shared>> for LoggedIn {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Refusal> {
        let login = shared.sessions.find(token(&parts.headers))?;
        shared.engine.check_login(&login.user).map_err(Failure::from)?;
        Ok(Self(login))
    }
}
