//! A read-only Iceberg REST catalog of the tables that we manage, at the path where Snowflake has its own.
//!
//! A warehouse is a database, and a namespace is a schema. Each request is answered by a session of its user, so it
//! shows what SQL would. It hands out no keys: readers reach the volume with their own.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use snowmelt::ErrorKind;

use crate::access::Admitted;
use crate::context::quoted;
use crate::failure::{Failure, Result};
use crate::net::{Peer, body};
use crate::server::Shared;
use crate::settings::{LOGIN_BYTES, TOKEN_LIFE};

const ROOT: &str = "/polaris/api/catalog/v1";
const ENDPOINTS: [&str; 6] = [
    "GET /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
];
const NO_NAMESPACE: &str = "NoSuchNamespaceException";

/// A failure in the protocol's own form, by whose `type` clients choose an exception.
struct Refusal(StatusCode, &'static str, String);

type Answer<T = Json<Value>> = Result<T, Refusal>;
type Caller = Result<Admitted, Failure>;

impl From<Failure> for Refusal {
    fn from(Failure { status, message, .. }: Failure) -> Self {
        let kind = match status {
            StatusCode::UNAUTHORIZED => "NotAuthorizedException",
            StatusCode::FORBIDDEN => "ForbiddenException",
            _ => "ServiceFailureException",
        };
        Self(status, kind, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, kind, message) = self;
        (
            status,
            Json(json!({ "error": { "message": message, "type": kind, "code": status.as_u16() } })),
        )
            .into_response()
    }
}

fn refusal(missing: &'static str) -> impl Fn(snowmelt::Error) -> Refusal {
    move |error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Syntax => {
            Refusal(StatusCode::NOT_FOUND, missing, error.message().into())
        }
        ErrorKind::Denied => Failure::forbidden(error.message()).into(),
        _ => Failure::internal(error.message()).into(),
    }
}

pub fn routes() -> Router<Arc<Shared>> {
    let read_only = async || {
        Refusal::from(Failure::forbidden("This catalog is read-only. Change its tables with SQL."))
    };
    let routes = Router::new()
        .route("/config", get(config))
        .route("/oauth/tokens", post(token))
        .route("/{database}/namespaces", get(namespaces))
        .route(
            "/{database}/namespaces/{schema}",
            get(namespace).head(async |state, caller, path| {
                namespace(state, caller, path).await.map(|_| StatusCode::NO_CONTENT)
            }),
        )
        .route("/{database}/namespaces/{schema}/tables", get(tables))
        .route(
            "/{database}/namespaces/{schema}/tables/{table}",
            get(table).head(async |state, caller, path| {
                table(state, caller, path).await.map(|_| StatusCode::NO_CONTENT)
            }),
        )
        .method_not_allowed_fallback(read_only)
        .fallback(read_only);
    Router::new().nest(ROOT, routes)
}

/// OAuth's client credentials: the id is a user, and the secret its password or access token.
async fn token(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let issue = async {
        let form = HashMap::<_, _>::from_iter(
            url::form_urlencoded::parse(&body::bytes(request, LOGIN_BYTES).await?).into_owned(),
        );
        let field = |name| form.get(name).map(String::as_str);
        let secret =
            field("client_secret").filter(|_| field("grant_type") == Some("client_credentials"));
        let secret = secret.ok_or_else(|| {
            Failure::malformed("Send grant_type=client_credentials, and a client_secret.")
        })?;
        let role = field("scope").and_then(|scopes| {
            scopes.split(' ').find_map(|scope| scope.strip_prefix("session:role:"))
        });
        shared.access.trade(peer.address, field("client_id"), secret, role).await
    };
    match issue.await {
        Ok(token) => {
            let kind = "urn:ietf:params:oauth:token-type:access_token";
            Json(json!({ "access_token": token, "token_type": "bearer", "expires_in": TOKEN_LIFE.as_secs(), "issued_token_type": kind })).into_response()
        }
        Err(Failure { status, message, .. }) => {
            (status, Json(json!({ "error": "invalid_client", "error_description": message })))
                .into_response()
        }
    }
}

/// The names that a SHOW gives, where `condition` holds.
async fn names(
    shared: &Shared,
    caller: Caller,
    show: String,
    condition: &str,
) -> Answer<Vec<String>> {
    let _permit = shared.jobs.permit()?;
    let mut session = shared.engine.session_for(&caller?.0).map_err(Failure::from)?;
    let query = format!(r#"{show} ->> SELECT "name" FROM $1 WHERE {condition}"#);
    let rows = session
        .execute(&query)
        .await
        .and_then(|answer| answer.to_text())
        .map_err(refusal(NO_NAMESPACE))?;
    Ok(rows.into_iter().flatten().flatten().collect())
}

async fn schemas(shared: &Shared, caller: Caller, database: &str) -> Answer<Vec<String>> {
    names(
        shared,
        caller,
        format!("SHOW SCHEMAS IN DATABASE {}", quoted(database)),
        r#""name" <> 'INFORMATION_SCHEMA'"#,
    )
    .await
}

async fn config(
    State(shared): State<Arc<Shared>>,
    caller: Caller,
    Query(query): Query<HashMap<String, String>>,
) -> Answer {
    let database = query.get("warehouse").map_or("SNOWMELT", String::as_str);
    schemas(&shared, caller, database).await?;
    let prefix = String::from_iter(url::form_urlencoded::byte_serialize(database.as_bytes()))
        .replace('+', "%20");
    Ok(Json(json!({ "defaults": {}, "overrides": { "prefix": prefix }, "endpoints": ENDPOINTS })))
}

async fn namespaces(
    State(shared): State<Arc<Shared>>,
    caller: Caller,
    Path(database): Path<String>,
    Query(query): Query<HashMap<String, String>>,
) -> Answer {
    let mut all = schemas(&shared, caller, &database).await?;
    // No schema holds another.
    all.retain(|_| query.get("parent").is_none_or(String::is_empty));
    Ok(Json(json!({ "namespaces": Vec::from_iter(all.iter().map(|name| [name])) })))
}

async fn namespace(
    State(shared): State<Arc<Shared>>,
    caller: Caller,
    Path((database, schema)): Path<(String, String)>,
) -> Answer {
    match schemas(&shared, caller, &database).await?.contains(&schema) {
        true => Ok(Json(json!({ "namespace": [schema], "properties": {} }))),
        false => Err(Refusal(
            StatusCode::NOT_FOUND,
            NO_NAMESPACE,
            format!("Schema '{schema}' does not exist or not authorized."),
        )),
    }
}

async fn tables(
    State(shared): State<Arc<Shared>>,
    caller: Caller,
    Path((database, schema)): Path<(String, String)>,
) -> Answer {
    let show = format!("SHOW ICEBERG TABLES IN SCHEMA {}.{}", quoted(&database), quoted(&schema));
    let all = names(&shared, caller, show, r#""iceberg_table_type" = 'MANAGED'"#).await?;
    Ok(Json(
        json!({ "identifiers": Vec::from_iter(all.iter().map(|name| json!({ "namespace": [schema], "name": name }))) }),
    ))
}

async fn table(
    State(shared): State<Arc<Shared>>,
    caller: Caller,
    Path(name): Path<[String; 3]>,
) -> Answer<Response> {
    let _permit = shared.jobs.permit()?;
    let mut session = shared.engine.session_for(&caller?.0).map_err(Failure::from)?;
    let (location, metadata) =
        session.iceberg_metadata(name).await.map_err(refusal("NoSuchTableException"))?;
    let body = format!(
        r#"{{"metadata-location":{},"metadata":{metadata},"config":{{}}}}"#,
        Value::from(location)
    );
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}
