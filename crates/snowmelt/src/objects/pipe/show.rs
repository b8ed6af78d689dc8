//! SHOW PIPES.

use serde_json::json;
use snowmelt_catalog::{Catalog, Kind, Object, Pipe};
use snowmelt_database::output::Output;
use snowmelt_types::{ErrorKind, Result};

use super::run::copy_of;
use crate::objects::listing::{Item, named, watch_fault, with_owner};
use crate::session::context::StatementContext;

pub fn as_pipe(object: &Object) -> Option<&Pipe> {
    if let Kind::Pipe(pipe) = &object.kind { Some(pipe) } else { None }
}

pub fn show_pipes(cx: &StatementContext, items: &[Item]) -> Result<Output> {
    let fault = |item: &Item| watch_fault(cx, item);
    let listing = named(items)
        .sql("definition", |(_, o)| Some(as_pipe(o)?.text.clone()))
        .null("notification_channel")
        .text("pattern", |(_, o)| copy_of(as_pipe(o)?).ok()?.files.pattern)
        .text("error_integration", |(_, o)| as_pipe(o)?.integration.clone())
        .text("invalid_reason", fault);
    with_owner(listing).finish()
}

/// SYSTEM$PIPE_STATUS.
pub fn pipe_status(cx: &StatementContext, catalog: &Catalog, object: &Object) -> String {
    let fault = cx.services.watcher.fault(object.id);
    let state = if as_pipe(object).is_some_and(|pipe| pipe.is_paused) {
        "PAUSED"
    } else if fault.as_ref().is_some_and(|it| {
        catalog.is_enforcing() && matches!(it.kind(), ErrorKind::Denied | ErrorKind::NotFound)
    }) {
        "STALLED_COMPILATION_ERROR"
    } else if fault.is_some() {
        "STALLED_EXECUTION_ERROR"
    } else {
        "RUNNING"
    };
    let mut status = json!({ "executionState": state, "pendingFileCount": 0 });
    let loaded = catalog.load_records_of(object.id, "").map(|it| it.1).filter(|it| it.is_loaded());
    if let Some(last) = loaded.max_by_key(|record| record.at) {
        status["lastIngestedTimestamp"] = last.at.to_string().into();
        status["lastIngestedFilePath"] = last.file.clone().into();
    }
    if let Some(fault) = fault {
        status["error"] = fault.message().into();
    }
    status.to_string()
}
