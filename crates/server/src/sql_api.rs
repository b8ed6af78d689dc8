//! Snowflake's SQL API, version 2. Each request has a session of its own.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::access::Admitted;
use crate::context::{self, Names, Parameters, quoted};
use crate::failure::{Failure, Result, blocking_if};
use crate::jobs::{Claim, Job, Outcome, Work};
use crate::net::{body, query_string};
use crate::server::Shared;
use crate::settings::PATIENCE;
use crate::wire::{
    Bindings, Pages, SEVERAL_DONE, Style, bound_values, formatted, row_type, several_row_type,
    statistics,
};

const STATEMENTS: &str = "/api/v2/statements";

pub fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route(STATEMENTS, post(submit))
        .route(&format!("{STATEMENTS}/"), post(submit))
        .route(&format!("{STATEMENTS}/{{handle}}"), get(poll))
        .route(&format!("{STATEMENTS}/{{handle}}/cancel"), post(cancel))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    request_id: Option<String>,
    r#async: Option<String>,
    nullable: Option<String>,
    native_text: Option<String>,
    partition: Option<usize>,
}

fn says(flag: &Option<String>, word: &str) -> bool {
    flag.as_ref().is_some_and(|flag| flag.eq_ignore_ascii_case(word))
}

#[derive(Deserialize)]
struct Submission {
    statement: String,
    timeout: Option<u64>,
    database: Option<String>,
    schema: Option<String>,
    warehouse: Option<String>,
    role: Option<String>,
    bindings: Option<Bindings>,
    parameters: Option<Map<String, Value>>,
}

async fn submit(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    request: Request,
) -> Result<Response> {
    let options: Options = query_string(request.uri())?;
    if says(&options.nullable, "false") {
        return Err(Failure::unsupported("nullable=false").with_status(StatusCode::BAD_REQUEST));
    }
    let submission: Submission = body::json(request, shared.settings.limits.request_bytes).await?;
    let has = |name: &str| {
        submission
            .parameters
            .iter()
            .flatten()
            .any(|(own, value)| own.eq_ignore_ascii_case(name) && !value.is_null())
    };
    let style = if says(&options.native_text, "true") {
        Style::Text
    } else if says(&options.native_text, "exact") {
        Style::ExactText
    } else {
        Style::Api(formatted(has))
    };
    let (job, is_async) =
        (Job::new(&login.holder(), style, Default::default()), says(&options.r#async, "true"));
    if is_async {
        job.promise();
    }
    let job = start_once(shared, &login, job, options.request_id, submission).await?;
    match job.wait(if is_async { Duration::ZERO } else { PATIENCE }).await {
        Some(ended) => {
            let handle = ended.query_id.clone().unwrap_or_else(|| job.id.clone());
            answer(job, handle, 0).await
        }
        None => Ok(pending(&job.id)),
    }
}

async fn start_once(
    shared: Arc<Shared>,
    login: &snowmelt::Login,
    job: Arc<Job>,
    request_id: Option<String>,
    submission: Submission,
) -> Result<Arc<Job>> {
    let exact = |name: Option<String>| name.filter(|it| !it.is_empty()).map(|it| quoted(&it));
    let Submission { statement, timeout, database, schema, warehouse, role, bindings, parameters } =
        submission;
    let [database, schema, warehouse, role] = [database, schema, warehouse, role].map(exact);
    let mut parameters = Parameters::new(parameters);
    let work = Work {
        text: statement,
        values: bound_values(bindings)?,
        count: parameters.take_number("MULTI_STATEMENT_COUNT")?,
        timeout: timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs),
        only_describes: false,
        row_limit: None,
        parameters: Parameters::new(None),
        ends_session: true,
    };
    let mut session = shared.jobs.session(&shared.engine, login)?;
    context::enter(&mut session, Names { database, schema, warehouse, role }, &parameters).await?;

    let permit = shared.jobs.permit()?;
    let jobs = shared.jobs.clone();
    let started = job.clone();
    let start = move || jobs.start(permit, started, Arc::new(session.into()), work);
    let Some(request_id) = request_id.filter(|id| !id.is_empty()).map(|id| match login.holder() {
        admin if admin.is_empty() => id,
        holder => format!("\0{holder}{id}"),
    }) else {
        start();
        return Ok(job);
    };
    let is_void =
        |shared: &Shared, id: &str| shared.jobs.find(id).is_some_and(|job| job.had_no_effect());
    blocking_if(true, move || {
        match shared.requests.claim(&request_id, &job, |id| is_void(&shared, id), start)? {
            Claim::New => Ok(job),
            Claim::Starting(first) => Ok(first),
            Claim::Started(id) => shared.jobs.find_resent(&id),
            Claim::BeforeRestart => Err(Failure::already_taken("before the server restarted")),
        }
    })
    .await
}

async fn poll(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    Path(handle): Path<String>,
    uri: Uri,
) -> Result<Response> {
    let (Options { partition, .. }, job) =
        (query_string(&uri)?, shared.jobs.find_for(&login.holder(), &handle)?);
    match job.ended() {
        Some(_) => answer(job, handle, partition.unwrap_or(0)).await,
        None => Ok(pending(&handle)),
    }
}

async fn cancel(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    Path(handle): Path<String>,
) -> Result<Json<Value>> {
    let job = shared.jobs.find_for(&login.holder(), &handle)?;
    job.cancel.cancel();
    // It may end by itself all the same, and the caller has to know which it was.
    let (code, state, message) = match job.wait(PATIENCE).await.map(|ended| &ended.outcome) {
        Some(Ok(_)) => ("090001", "00000", "The statement had already succeeded."),
        Some(Err(failure)) => (&*failure.code, &*failure.sql_state, &*failure.message),
        None => ("333334", "00000", "The statement is being cancelled."),
    };
    Ok(Json(with_handle(json!({ "code": code, "sqlState": state, "message": message }), &handle)))
}

fn with_handle(mut body: Value, handle: &str) -> Value {
    body["statementHandle"] = handle.into();
    body["statementStatusUrl"] = format!("{STATEMENTS}/{handle}").into();
    body
}

fn pending(handle: &str) -> Response {
    let body = json!({ "code": "333334", "message": "The statement is running." });
    (StatusCode::ACCEPTED, Json(with_handle(body, handle))).into_response()
}

async fn answer(job: Arc<Job>, handle: String, partition: usize) -> Result<Response> {
    let is_large = job.pages().is_some_and(|pages| !pages.is_small(partition));
    job.writing(is_large, move |job| {
        let mut body = match job.ended().map(|ended| &ended.outcome) {
            Some(Ok(Outcome::Rows(pages))) => rows(pages, partition, job.style)?,
            Some(Ok(Outcome::Several(children))) => json!({
                "resultSetMetaData": metadata(several_row_type(), [(1, SEVERAL_DONE.len())]),
                "data": [[SEVERAL_DONE]],
                "statementHandles": Vec::from_iter(children.iter().map(|child| &child.id)),
            }),
            Some(Err(failure)) => {
                let mut body = with_handle(json!(failure), &handle);
                if let Some(ids) = job.finished.get() {
                    body["statementHandles"] = json!(ids);
                }
                return Ok((failure.status, Json(body)).into_response());
            }
            Some(Ok(Outcome::Upload(_) | Outcome::Download(_))) | None => {
                return Err(Failure::not_found("It has no result."));
            }
        };
        let created = job.created.duration_since(UNIX_EPOCH).unwrap_or_default();
        (body["code"], body["sqlState"]) = ("090001".into(), "00000".into());
        body["message"] = "Statement executed successfully.".into();
        body["createdOn"] = (created.as_millis() as u64).into();
        Ok(Json(with_handle(body, &handle)).into_response())
    })
    .await
}

/// Each partition is its rows and its bytes.
fn metadata(row_type: Value, partitions: impl IntoIterator<Item = (usize, usize)>) -> Value {
    let partitions = Vec::from_iter(partitions);
    let describe = |(rows, bytes): &_| json!({ "rowCount": rows, "uncompressedSize": bytes });
    json!({
        "numRows": partitions.iter().map(|(rows, _)| rows).sum::<usize>(),
        "format": "jsonv2",
        "rowType": row_type,
        "partitionInfo": Vec::from_iter(partitions.iter().map(describe)),
    })
}

fn rows(pages: &Pages, partition: usize, style: Style) -> Result<Value> {
    let page = pages.take(partition).ok_or_else(|| {
        Failure::malformed(format!("The result has partitions 0 to {}.", pages.len() - 1))
    })?;
    let style = if let Style::Text | Style::ExactText | Style::Api(_) = style {
        style
    } else {
        Style::Api(Default::default())
    };
    let mut body = json!({});
    body["data"] = pages.json_value(page, style)?;
    if partition == 0 {
        let partitions = pages.all().iter().map(|page| (page.rows, page.bytes));
        body["resultSetMetaData"] = metadata(row_type(pages.answer.columns(), false), partitions);
        if let Some(statistics) = statistics(&pages.answer, "numDuplicateRowsUpdated") {
            body["stats"] = statistics;
        }
    }
    Ok(body)
}
