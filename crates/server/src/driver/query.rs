//! Starting a statement, following it, and cancelling it.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, Request, State};
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::answer::{Requester, answer, pending};
use super::sessions::Login;
use super::{LoggedIn, Reply, success};
use crate::context::Parameters;
use crate::failure::{Failure, Result};
use crate::jobs::{Job, Work};
use crate::net::{Peer, body, query_string};
use crate::server::Shared;
use crate::settings::PATIENCE;
use crate::wire::{Bindings, Style, bound_values};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestId {
    request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Query {
    sql_text: String,
    async_exec: Option<bool>,
    describe_only: Option<bool>,
    parameters: Option<Map<String, Value>>,
    bindings: Option<Bindings>,
}

impl Query {
    fn into_work(self) -> Result<Work> {
        let mut parameters = Parameters::new(self.parameters);
        let count = parameters.take_number("MULTI_STATEMENT_COUNT")?;
        let timeout = parameters.take_number("STATEMENT_TIMEOUT_IN_SECONDS")?;
        Ok(Work {
            text: self.sql_text,
            values: bound_values(self.bindings)?,
            count,
            timeout: timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs),
            only_describes: self.describe_only == Some(true),
            row_limit: parameters.take_number("ROWS_PER_RESULTSET")?,
            parameters,
            ends_session: false,
        })
    }
}

pub async fn submit(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    LoggedIn(login): LoggedIn,
    request: Request,
) -> Reply {
    let RequestId { request_id } = query_string(request.uri())?;
    let base_url = peer.base_url(request.headers())?;
    let query: Query = body::json(request, shared.settings.limits.request_bytes).await?;
    let is_async = query.async_exec == Some(true);
    let request_id = request_id.filter(|id| !id.is_empty());
    let job = start_once(&shared, &login, request_id.as_deref(), query.into_work()?, is_async)?;
    let patience = if is_async { Duration::ZERO } else { PATIENCE };
    match job.wait(patience).await.map(|ended| ended.query_id.clone()) {
        Some(id) => {
            let id = id.unwrap_or_else(|| job.id.clone());
            answer(job, Requester { shared, driver: login.driver, base_url, id }).await
        }
        None => Ok(pending(&job.id, is_async)),
    }
}

fn start_once(
    shared: &Shared,
    login: &Login,
    request_id: Option<&str>,
    work: Work,
    is_async: bool,
) -> Result<Arc<Job>> {
    let mut requests = login.requests.lock();
    if let Some(id) = request_id.and_then(|id| requests.job(id)) {
        return shared.jobs.find_resent(id);
    }
    let permit = shared.jobs.permit()?;
    let json = if login.driver.is_own { Style::Text } else { Style::DriverJson };
    let style = login.driver.format_parameter.map_or(json, Style::DriverArrow);
    let job = Job::new(
        &login.user.holder(),
        style,
        if is_async { Default::default() } else { login.closed.child_token() },
    );
    if is_async {
        job.promise();
    }
    request_id.inspect(|id| requests.add(id, job.id.clone()));
    shared.jobs.start(permit, job.clone(), login.session.clone(), work);
    Ok(job)
}

/// Held open, since a driver asks again without a pause.
pub async fn result(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    LoggedIn(login): LoggedIn,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Reply {
    let job = shared.jobs.find_for(&login.user.holder(), &id)?;
    let base_url = peer.base_url(&headers)?;
    if job.wait(PATIENCE).await.is_none() {
        return Ok(pending(&id, false));
    }
    answer(job, Requester { shared, driver: login.driver, base_url, id }).await
}

pub async fn status(
    State(shared): State<Arc<Shared>>,
    LoggedIn(login): LoggedIn,
    Path(id): Path<String>,
) -> Reply {
    let id = id.trim_start_matches('/');
    let job = shared.jobs.find_for(&login.user.holder(), id)?;
    let mut query = json!({ "id": id, "status": "RUNNING" });
    match job.ended().map(|ended| &ended.outcome) {
        None if job.cancel.is_cancelled() => query["status"] = "ABORTING".into(),
        None => {}
        Some(Ok(_)) => query["status"] = "SUCCESS".into(),
        Some(Err(Failure { code, message, .. })) => {
            query["status"] = "FAILED_WITH_ERROR".into();
            (query["errorCode"], query["errorMessage"]) = (json!(code), json!(message));
        }
    }
    Ok(success(json!({ "queries": [query] })))
}

pub async fn abort(
    State(shared): State<Arc<Shared>>,
    LoggedIn(login): LoggedIn,
    Path(id): Path<String>,
) -> Reply {
    shared.jobs.find_for(&login.user.holder(), &id)?.cancel.cancel();
    Ok(success(Value::Null))
}

pub async fn abort_request(
    State(shared): State<Arc<Shared>>,
    LoggedIn(login): LoggedIn,
    request: Request,
) -> Reply {
    let RequestId { request_id } =
        body::json(request, shared.settings.limits.request_bytes).await?;
    let job = request_id.and_then(|id| login.requests.lock().job(&id).map(String::from));
    let job = job.ok_or_else(|| Failure::not_found("No statement has that request id."))?;
    shared.jobs.find_for(&login.user.holder(), &job)?.cancel.cancel();
    Ok(success(Value::Null))
}
