//! A job's end, as a driver is told of it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};
use snowmelt::StatementKind;

use super::sessions::Driver;
use super::{Refusal, Reply, download, success, upload};
use crate::access::digest;
use crate::failure::{Failure, Result};
use crate::jobs::{Child, Job, Outcome, SessionAfter};
use crate::server::Shared;
use crate::wire::{
    Pages, SEVERAL_DONE, Style, row_type, several_row_type, statistics, text_row_type,
};

const PAGE_KEY_HEADER: &str = "x-snowmelt-page-key";
const SEVERAL: u32 = 0xA000;

/// Who asks for an answer, and by which id.
pub struct Requester {
    pub shared: Arc<Shared>,
    pub driver: Driver,
    pub base_url: String,
    pub id: String,
}

pub fn pending(id: &str, is_async: bool) -> Response {
    let code = if is_async { "333334" } else { "333333" };
    let data = json!({ "queryId": id, "getResultUrl": format!("/queries/{id}/result") });
    Json(json!({ "success": true, "code": code, "message": "The statement is running.", "data": data }))
        .into_response()
}

/// A list replaces all that a driver knew, so it is always whole.
pub fn parameters(session: &SessionAfter) -> Value {
    let own = session
        .parameters()
        .map(|(name, text)| (name, text.parse::<bool>().map_or_else(|_| json!(text), Value::from)));
    let fixed = [
        // Bound rows stay in the request, however many they are. To Node's driver, 0 means that none do.
        ("CLIENT_STAGE_ARRAY_BINDING_THRESHOLD", json!(i32::MAX)),
        ("CLIENT_TELEMETRY_ENABLED", json!(false)),
        ("CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY", json!(3600)),
    ];
    own.chain(fixed).map(|(name, value)| json!({ "name": name, "value": value })).collect()
}

fn type_id(kind: StatementKind) -> u32 {
    use StatementKind::*;
    match kind {
        Query => 0x1000,
        Explain => 0x2000,
        Insert => 0x3100,
        Update => 0x3200,
        Delete => 0x3300,
        Merge => 0x3400,
        MultiInsert => 0x3500,
        Load => 0x3600,
        Unload => 0x3700,
        Session => 0x4100,
        Use => 0x4300,
        Show => 0x4400,
        Describe => 0x4500,
        List => 0x4701,
        Transaction => 0x5000,
        Get => 0x7101,
        Put => 0x7102,
        Remove => 0x7103,
        Call => 0x9000,
        _ => 0x6000,
    }
}

/// Drivers read the counts of any other statement from JSON alone.
fn is_in_arrow(job: &Job, pages: &Pages) -> bool {
    let Style::DriverArrow(parameter) = job.style else { return false };
    let mut parameters = job
        .ended()
        .and_then(|it| it.session.as_ref())
        .into_iter()
        .flat_map(SessionAfter::parameters);
    pages.answer.kind() == StatementKind::Query
        && !parameters.any(|(name, value)| name == parameter && value.eq_ignore_ascii_case("JSON"))
}

fn json_style(job: &Job) -> Style {
    if job.style == Style::Text { Style::Text } else { Style::DriverJson }
}

pub async fn answer(job: Arc<Job>, requester: Requester) -> Reply {
    let is_large = job.pages().is_some_and(|pages| !pages.is_small(0));
    let id = requester.id.clone();
    let has_parts = requester.driver.is_own;
    let written = job.writing(is_large, move |job| data(job, &requester).map(success)).await;
    written.map_err(|failure| Refusal { failure, query_id: Some(id), has_parts })
}

fn data(job: &Job, requester: &Requester) -> Result<Value> {
    let ended = job.ended().ok_or_else(|| Failure::internal("The statement has not ended."))?;
    let mut data = match ended.outcome.as_ref().map_err(Failure::clone)? {
        Outcome::Rows(pages) => rows(job, pages, requester)?,
        Outcome::Upload(upload) => upload::instructions(upload, requester)?,
        Outcome::Download(download) => download::instructions(job, download, requester),
        Outcome::Several(children) => several(children),
    };
    data["queryId"] = json!(requester.id);
    // Without it, JDBC reads a TIMESTAMP_TZ in an older form.
    data["version"] = 1.into();
    if let Some(session) = &ended.session {
        data["parameters"] = parameters(session);
        data["finalDatabaseName"] = json!(session.status.database);
        data["finalSchemaName"] = json!(session.status.schema);
        data["finalWarehouseName"] = json!(session.status.warehouse);
        data["finalRoleName"] = json!(session.status.role);
    }
    Ok(data)
}

fn rows(job: &Job, pages: &Pages, requester: &Requester) -> Result<Value> {
    let answer = &pages.answer;
    let first = pages.take(0).ok_or_else(|| Failure::internal("A result has no page."))?;
    let mut data = json!({
        "rowtype": row_type(answer.columns(), is_in_arrow(job, pages)),
        "total": answer.num_rows(), "returned": answer.num_rows(),
        "statementTypeId": type_id(answer.kind()),
        "arrayBindSupported": answer.kind() == StatementKind::Insert,
    });
    // A parameter takes any type.
    let parameter = text_row_type("")[0].take();
    data["numberOfBinds"] = answer.parameter_count().into();
    data["metaDataOfBinds"] = vec![parameter; answer.parameter_count()].into();
    // A statement that was only described may have no columns, which one driver cannot read.
    if answer.columns().is_empty() {
        data["rowtype"] = text_row_type("status");
    }
    if is_in_arrow(job, pages) {
        data["queryResultFormat"] = "arrow".into();
        data["rowsetBase64"] = BASE64.encode(pages.arrow(first)?).into();
    } else {
        data["queryResultFormat"] = "json".into();
        data["rowset"] = pages.json_value(first, json_style(job))?;
    }
    if let Some(statistics) = statistics(answer, "numDmlDuplicates") {
        data["stats"] = statistics;
    }
    if pages.len() > 1 {
        let chunks = pages.all().iter().enumerate().skip(1).map(|(number, page)| {
            let url = format!("{}/pages/{}/{number}", requester.base_url, job.id);
            json!({
                "url": url, "rowCount": page.rows,
                "uncompressedSize": page.bytes, "compressedSize": page.bytes,
            })
        });
        data["chunks"] = chunks.collect();
        data["chunkHeaders"] = json!({ PAGE_KEY_HEADER: job.page_key });
    }
    Ok(data)
}

fn several(children: &[Child]) -> Value {
    let list = |item: fn(&Child) -> String| Vec::from_iter(children.iter().map(item)).join(",");
    json!({
        "rowtype": several_row_type(), "queryResultFormat": "json", "rowset": [[SEVERAL_DONE]],
        "total": 1, "returned": 1, "statementTypeId": SEVERAL,
        "resultIds": list(|child| child.id.clone()),
        "resultTypes": list(|child| type_id(child.kind).to_string()),
    })
}

/// Drivers fetch these as they would from cloud storage: without their token, and going by status.
pub async fn page(
    State(shared): State<Arc<Shared>>,
    Path((id, number)): Path<(String, usize)>,
    headers: HeaderMap,
) -> Result<Vec<u8>> {
    let key = headers.get(PAGE_KEY_HEADER).map(digest);
    let unknown = || Failure::not_found("That page is unknown, or no longer kept.");
    let job = shared.jobs.find(&id).filter(|job| key == Some(digest(&job.page_key)));
    let job = job.ok_or_else(unknown)?;
    job.writing(true, move |job| {
        let pages = job.pages().ok_or_else(unknown)?;
        let page = pages.take(number).ok_or_else(unknown)?;
        match is_in_arrow(job, pages) {
            true => pages.arrow(page),
            false => pages.json(page, json_style(job)),
        }
    })
    .await
}
