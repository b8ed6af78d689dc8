//! Snowpipe Streaming's REST interface. Rows are durable, with their offset token, before an append is answered.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use snowmelt::{ChannelAppend, ChannelRecord, ChannelRequest, ErrorKind, Login};

use crate::access::Admitted;
use crate::context::quoted;
use crate::failure::{Failure, Result};
use crate::net::{Peer, body, host};
use crate::server::Shared;
use crate::settings::LOGIN_BYTES;

const ROW_BYTES: usize = 4 << 20;
const MOST_STATUSES: usize = 10_000;
const ELASTIC: &str = "ELASTIC";

pub fn routes() -> Router<Arc<Shared>> {
    const SCHEMA: &str = "databases/{database}/schemas/{schema}";
    Router::new()
        .route("/v2/streaming/hostname", get(hostname))
        .route("/oauth/token", post(token))
        .route(&format!("/v2/streaming/{SCHEMA}/pipes/{{pipe}}"), post(statuses))
        .route(
            &format!("/v2/streaming/{SCHEMA}/pipes/{{pipe}}/channels/{{channel}}"),
            put(open).delete(drop_channel),
        )
        .route(
            &format!("/v2/streaming/data/{SCHEMA}/pipes/{{pipe}}/channels/{{channel}}/rows"),
            post(append),
        )
        .route(&format!("/v2/streaming/data/{SCHEMA}/tables/{{table}}/rows"), post(append_to_table))
}

/// Case does not count in a name, unless it is in double quotes.
fn folded(name: &str) -> String {
    let quoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| name.to_ascii_uppercase(), |name| name.replace("\"\"", "\""))
}

/// The status tells a client whether the same request may succeed later.
fn refusal(error: snowmelt::Error) -> Failure {
    let status = match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::Locked | ErrorKind::Cancelled | ErrorKind::Storage | ErrorKind::Unavailable => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    };
    match Failure::from(error) {
        failure if failure.code == ChannelAppend::STALE => stale(failure.message),
        failure if failure.status == StatusCode::UNAUTHORIZED => failure,
        failure => failure.with_status(status),
    }
}

fn stale(message: String) -> Failure {
    Failure::new(StatusCode::BAD_REQUEST, "STALE_CONTINUATION_TOKEN_SEQUENCER", "55000", message)
}

/// A channel, by the database, the schema and the pipe that it is in.
struct Address([String; 3], String);

impl Address {
    fn new([database, schema, pipe, channel]: [String; 4]) -> Self {
        Self([database, schema, pipe].map(|name| folded(&name)), channel.to_uppercase())
    }

    async fn ask(
        &self,
        shared: &Shared,
        login: &Login,
        request: ChannelRequest,
    ) -> Result<Option<ChannelRecord>> {
        let _permit = shared.jobs.permit()?;
        let mut session = shared.engine.session_for(login)?;
        tokio::select! {
            answer = session.channel_request(self.0.clone(), self.1.clone(), request) => answer.map_err(refusal),
            stopping = shared.jobs.given_up() => Err(stopping.with_status(StatusCode::SERVICE_UNAVAILABLE)),
        }
    }

    async fn existing(
        &self,
        shared: &Shared,
        login: &Login,
        request: ChannelRequest,
    ) -> Result<ChannelRecord> {
        self.ask(shared, login, request)
            .await?
            .ok_or_else(|| Failure::not_found(format!("There is no channel {}.", self.1)))
    }

    fn status(&self, record: &ChannelRecord) -> Value {
        let (Self([database, schema, pipe], channel), error) = (self, record.last_error.as_ref());
        json!({
            "database_name": database,
            "schema_name": schema,
            "pipe_name": pipe,
            "channel_name": channel,
            "channel_status_code": "SUCCESS",
            "last_committed_offset_token": record.offset_token,
            "created_on_ms": record.created_on.0 / 1000,
            "rows_inserted": record.rows_inserted,
            "rows_parsed": record.rows_parsed,
            // Snowflake's two answers each have their own name for it.
            "rows_error_count": record.rows_refused,
            "rows_errors": record.rows_refused,
            "last_error_offset_upper_bound": error.map(|it| &it.offset_token),
            "last_error_message": error.map(|it| &it.message),
            "last_error_timestamp": error.map(|it| it.at.0 / 1000),
            "snowflake_avg_processing_latency_ms": null,
        })
    }
}

/// Snowflake's tutorial takes these two answers as plain text, and its reference shows them as JSON.
fn one_value(headers: &HeaderMap, name: &str, value: String) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok());
    match accepted.is_some_and(|it| it.contains("application/json")) {
        true => Json(json!({ name: value })).into_response(),
        false => value.into_response(),
    }
}

async fn hostname(_: Admitted, headers: HeaderMap) -> Result<Response> {
    Ok(one_value(&headers, "hostname", host(&headers)?.to_string()))
}

/// Trades whatever admits a request for a short-lived token.
async fn token(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<Response> {
    let headers = request.headers().clone();
    let form = HashMap::<_, _>::from_iter(
        url::form_urlencoded::parse(&body::bytes(request, LOGIN_BYTES).await?).into_owned(),
    );
    if form
        .get("grant_type")
        .is_none_or(|kind| kind != "urn:ietf:params:oauth:grant-type:jwt-bearer")
    {
        return Err(Failure::malformed(
            "Send grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer.",
        ));
    }
    Ok(one_value(&headers, "token", shared.access.trade_bearer(peer.address, &headers).await?))
}

async fn open(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    Path(names): Path<[String; 4]>,
    request: Request,
) -> Result<Json<Value>> {
    #[derive(Default, Deserialize)]
    struct Options {
        #[serde(alias = "offsetToken")]
        offset_token: Option<String>,
    }
    let (address, bytes) = (Address::new(names), body::bytes(request, LOGIN_BYTES).await?);
    if address.1 == ELASTIC {
        return Err(Failure::malformed(
            "The elastic channel is not opened. Send rows to it at once.",
        ));
    }
    let Options { offset_token } =
        if bytes.trim_ascii().is_empty() { Options::default() } else { body::parsed(&bytes)? };
    let record = address.existing(&shared, &login, ChannelRequest::Open { offset_token }).await?;
    Ok(Json(
        json!({ "next_continuation_token": record.continuation.to_string(), "channel_status": address.status(&record) }),
    ))
}

async fn drop_channel(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    Path(names): Path<[String; 4]>,
) -> Result<Json<Value>> {
    Address::new(names)
        .existing(&shared, &login, ChannelRequest::Drop)
        .await
        .map(|_| Json(json!({})))
}

async fn append(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    Path(names): Path<[String; 4]>,
    Query(mut query): Query<HashMap<String, String>>,
    request: Request,
) -> Result<Json<Value>> {
    let address = Address::new(names);
    let offset_token = query.remove("endOffsetToken").or(query.remove("offsetToken"));
    if offset_token.is_none()
        && query.keys().any(|name| name.to_ascii_lowercase().contains("offset"))
    {
        return Err(Failure::malformed(
            "The token that is stored with the rows is called endOffsetToken.",
        ));
    }
    let continuation = match query.get("continuationToken") {
        None if address.1 == ELASTIC && offset_token.is_none() => None,
        _ if address.1 == ELASTIC => {
            return Err(Failure::malformed("The elastic channel takes no tokens."));
        }
        None => {
            return Err(Failure::malformed(
                "Send the continuationToken that the last answer gave.",
            ));
        }
        Some(text) => Some(
            text.parse()
                .map_err(|_| stale("That continuation token is none of this server's.".into()))?,
        ),
    };
    let lines = body::bytes(request, ROW_BYTES).await?.into();
    let next = address
        .existing(&shared, &login, ChannelRequest::Append { continuation, offset_token, lines })
        .await?;
    Ok(Json(match continuation {
        Some(_) => json!({ "next_continuation_token": next.continuation.to_string() }),
        None => json!({ "message": "OK" }),
    }))
}

async fn append_to_table(
    shared: State<Arc<Shared>>,
    login: Admitted,
    Path([database, schema, table]): Path<[String; 3]>,
    query: Query<HashMap<String, String>>,
    request: Request,
) -> Result<Json<Value>> {
    let pipe = quoted(&format!("{}-STREAMING", folded(&table)));
    append(shared, login, Path([database, schema, pipe, ELASTIC.into()]), query, request).await
}

/// A channel that does not exist is left out.
async fn statuses(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    Path([database, schema, pipe]): Path<[String; 3]>,
    request: Request,
) -> Result<Json<Value>> {
    #[derive(Deserialize)]
    struct Wanted {
        channel_names: Vec<String>,
    }
    let pipe = pipe
        .strip_suffix(":bulk-channel-status")
        .ok_or_else(|| Failure::not_found("There is no such route."))?;
    let Wanted { channel_names } = body::json(request, ROW_BYTES).await?;
    if channel_names.len() > MOST_STATUSES {
        return Err(Failure::malformed(format!("Name at most {MOST_STATUSES} channels.")));
    }
    let mut found = Map::new();
    for name in channel_names {
        let address = Address::new([database.clone(), schema.clone(), pipe.into(), name.clone()]);
        if let Some(record) = address.ask(&shared, &login, ChannelRequest::Status).await? {
            found.insert(name, address.status(&record));
        }
    }
    Ok(Json(json!({ "channel_statuses": found })))
}
