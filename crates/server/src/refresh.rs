//! The route behind `snowmelt refresh --url`, which says more than ALTER ... REFRESH does.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::post;
use axum::{Json, Router};
use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use snowmelt::RefreshReport;

use crate::access::Admitted;
use crate::failure::{Failure, Result};
use crate::net::body;
use crate::server::Shared;

pub const ROUTE: &str = "/api/refresh";

#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub tables: Vec<String>,
}

/// The tables that were refreshed, which stay so even if another failed.
#[derive(Serialize, Deserialize)]
pub struct Refreshed {
    pub tables: Vec<RefreshedTable>,
    pub error: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefreshedTable {
    pub name: String,
    pub action: String,
    pub rebuilt: bool,
    pub read: u64,
    pub inserted: u64,
    pub deleted: u64,
    pub seconds: f64,
    pub data_timestamp: String,
    pub reread_reason: Option<String>,
}

impl RefreshedTable {
    pub fn all(report: &RefreshReport) -> Vec<Self> {
        let time = DateTime::<Utc>::from(report.data_timestamp);
        Vec::from_iter(report.tables.iter().map(|table| Self {
            name: table.name.clone(),
            action: table.action.to_string(),
            rebuilt: table.rebuilt,
            reread_reason: table.reread_reason.clone(),
            read: table.rows_read,
            inserted: table.rows_inserted,
            deleted: table.rows_deleted,
            seconds: table.duration.as_secs_f64(),
            data_timestamp: time.to_rfc3339_opts(SecondsFormat::Millis, true),
        }))
    }
}

pub fn routes() -> Router<Arc<Shared>> {
    Router::new().route(ROUTE, post(refresh))
}

/// It is no job: hanging up cancels it, as Ctrl-C does under `--db`.
async fn refresh(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
    request: Request,
) -> Result<Json<Refreshed>> {
    let Wanted { tables } = body::json(request, shared.settings.limits.request_bytes).await?;
    if tables.is_empty() {
        return Err(Failure::malformed("Name at least one table."));
    }
    let _permit = shared.jobs.permit()?;
    let mut session = shared.engine.session_for(&login)?;
    let refreshed = tokio::select! {
        refreshed = session.refresh(&tables) => refreshed,
        stopping = shared.jobs.given_up() => return Err(stopping),
    };
    Ok(Json(match refreshed {
        Ok(report) => Refreshed { tables: RefreshedTable::all(&report), error: None },
        Err(error) => Refreshed {
            tables: error.refreshed().map(RefreshedTable::all).unwrap_or_default(),
            error: Some(error.into()),
        },
    }))
}
