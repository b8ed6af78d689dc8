//! Logging in and out.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::answer::parameters;
use super::sessions::Driver;
use super::{LoggedIn, Reply, success, token};
use crate::access::key_pair_refusal;
use crate::context::{self, Names, Parameters, quoted};
use crate::jobs::SessionAfter;
use crate::net::{Peer, body, query_string};
use crate::server::Shared;
use crate::settings::{LOGIN_BYTES, SESSION_IDLE};

pub const OWN_AGENT: &str = "SnowmeltCommandLine/1";

#[derive(Deserialize)]
struct Body {
    data: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Credentials {
    login_name: Option<String>,
    password: Option<String>,
    authenticator: Option<String>,
    token: Option<String>,
    session_parameters: Option<Map<String, Value>>,
}

/// What a login's query string asks the session to start with.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoginContext {
    database_name: Option<String>,
    schema_name: Option<String>,
    warehouse: Option<String>,
    role_name: Option<String>,
}

/// A name arrives as the user typed it. One that SQL would need quotes for is taken as it is.
fn as_typed(name: Option<String>) -> Option<String> {
    let name = name.filter(|name| !name.is_empty())?;
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$');
    Some(match name.starts_with('"') {
        true => name,
        false => quoted(&if is_plain { name.to_ascii_uppercase() } else { name }),
    })
}

fn driver(headers: &HeaderMap) -> Driver {
    let agent = headers.get(header::USER_AGENT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let python = agent.strip_prefix("PythonConnector/");
    let major = python.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
    let format_parameter = match agent.split('/').next() {
        Some("PythonConnector") => Some("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT"),
        Some("Go") => Some("GO_QUERY_RESULT_FORMAT"),
        Some("JDBC") => Some("JDBC_QUERY_RESULT_FORMAT"),
        _ => None,
    };
    let names_each_file = major.is_some_and(|it| it < 5) || agent.starts_with("JavaScript/");
    Driver { format_parameter, names_each_file, is_own: agent == OWN_AGENT }
}

pub async fn log_in(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Reply {
    let context: LoginContext = query_string(request.uri())?;
    let driver = driver(request.headers());
    let Body { data } = body::json(request, LOGIN_BYTES).await?;
    let (access, name) = (&shared.access, data.login_name.as_deref());
    let login = match data.authenticator.map(|it| it.to_ascii_uppercase()).as_deref() {
        None | Some("" | "SNOWFLAKE") => {
            access.check(peer.address, name, &data.password.unwrap_or_default()).await?
        }
        Some("PROGRAMMATIC_ACCESS_TOKEN" | "OAUTH") => {
            access
                .check(peer.address, name, &data.token.or(data.password).unwrap_or_default())
                .await?
        }
        Some("SNOWFLAKE_JWT") => {
            access.check_signed(peer.address, &data.token.unwrap_or_default(), true)?
        }
        Some(_) => return Err(key_pair_refusal().into()),
    };
    let mut session = shared.jobs.session(&shared.engine, &login)?;
    session.leave_uploads_to_caller();
    let names = Names {
        database: as_typed(context.database_name),
        schema: as_typed(context.schema_name),
        warehouse: as_typed(context.warehouse),
        role: as_typed(context.role_name),
    };
    context::enter(&mut session, names, &Parameters::new(data.session_parameters)).await?;
    let after = SessionAfter::of(&session);
    let token = shared.sessions.open(session, driver, login)?;
    let status = &after.status;
    tracing::info!(session = status.id, from = %peer.address, "logged in");
    Ok(success(json!({
        "token": token, "masterToken": token, "sessionId": status.id,
        "validityInSeconds": SESSION_IDLE.as_secs(),
        "masterValidityInSeconds": SESSION_IDLE.as_secs(),
        "serverVersion": env!("CARGO_PKG_VERSION"),
        "parameters": parameters(&after),
        "sessionInfo": {
            "databaseName": status.database, "schemaName": status.schema,
            "warehouseName": status.warehouse, "roleName": status.role,
        },
    })))
}

pub async fn renew(LoggedIn(login): LoggedIn, headers: HeaderMap) -> Reply {
    let token = token(&headers);
    let life = SESSION_IDLE.as_secs();
    Ok(success(json!({
        "sessionToken": token, "masterToken": token, "sessionId": login.id,
        "validityInSecondsST": life, "validityInSecondsMT": life,
    })))
}

pub async fn log_out(State(shared): State<Arc<Shared>>, _: LoggedIn, headers: HeaderMap) -> Reply {
    shared.sessions.close(token(&headers));
    Ok(success(Value::Null))
}
