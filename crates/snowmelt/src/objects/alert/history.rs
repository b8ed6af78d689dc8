//! ALERT_HISTORY, and what an alert can ask of its own run.

use std::sync::Arc;

use snowmelt_catalog::{RunCause, RunRecord, RunStatus};
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_types::{Error, Result};

use crate::objects::table_function::Arguments;
use crate::objects::task::{is_named, listed_runs, word};
use crate::session::context::StatementContext;
use crate::session::queries::censored;
use crate::session::services::Services;
use crate::session::tasks::task_run::TaskRun;

pub fn alert_run(cx: &StatementContext) -> Result<&Arc<TaskRun>> {
    let run = cx.session.task.as_ref().filter(|run| run.task.definition.alert.is_some());
    run.ok_or_else(|| Error::invalid("This function can be called only by a running alert."))
}

pub fn alert_history(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let name = arguments.text("ALERT_NAME")?;
    listed_runs(services, arguments, columns, move |run| {
        run.is_alert && is_named(&name, &run.name.name)
    })
}

fn state(run: &RunRecord) -> Option<String> {
    Some(String::from(match run.status {
        RunStatus::Skipped => "CONDITION_FALSE",
        RunStatus::Succeeded => "TRIGGERED",
        RunStatus::Failed | RunStatus::FailedAndAutoSuspended if run.started.is_some() => {
            "ACTION_FAILED"
        }
        RunStatus::Failed | RunStatus::FailedAndAutoSuspended => "CONDITION_FAILED",
        other => return word(other),
    }))
}

fn columns(runs: &[RunRecord]) -> Listing<'_, RunRecord> {
    let failure = |run: &RunRecord| {
        run.error.clone().filter(|_| run.status.is_error()).map(|(_, failure)| failure)
    };
    Listing::of(runs)
        .text("NAME", |it| it.name.name.clone())
        .text("DATABASE_NAME", |it| it.name.database.clone())
        .text("SCHEMA_NAME", |it| it.name.schema.clone())
        .text("CONDITION", |it| it.condition.clone())
        .text("CONDITION_QUERY_ID", |it| it.condition_query_id.clone())
        .text("ACTION", |it| it.body.as_deref().map(censored))
        .text("ACTION_QUERY_ID", |it| it.query_id.clone())
        .text("STATE", state)
        .int("SQL_ERROR_CODE", |it| failure(it)?.code.parse().ok())
        .text("SQL_ERROR_MESSAGE", |it| Some(failure(it)?.message))
        .time("SCHEDULED_TIME", |it| it.scheduled)
        .time("COMPLETED_TIME", |it| it.completed)
        .text("SCHEDULED_FROM", |it| {
            if it.attempt.cause == RunCause::Execute {
                Some("EXECUTE ALERT".into())
            } else {
                word(it.attempt.cause)
            }
        })
        .boolean("WAS_AUTO_SUSPENDED", |it| it.status == RunStatus::FailedAndAutoSuspended)
}
