//! What an alert's run has that a task's lacks: a statement as its condition, and new rows as its trigger.

use std::sync::Arc;

use futures::TryStreamExt;
use snowmelt_catalog::{Offset, Stream, Task, TaskSuspension};
use snowmelt_database::State;
use snowmelt_functions::TimeSettings;
use snowmelt_sql::Source;
use snowmelt_storage::TableId;
use snowmelt_types::{Error, Result};

use crate::execute::execute;
use crate::session::context::StatementContext;
use crate::session::services::{Services, Watched};
use crate::session::streams::{change_source, may_have_data};
use crate::session::tasks::task_run::TaskRun;

/// Runs the condition. An alert on new data reads each new row once, even if its condition then fails.
pub async fn finds_rows(cx: &mut StatementContext, task_run: &TaskRun) -> Result<bool> {
    let task = &task_run.task;
    let Some(alert) = &task.definition.alert else { return Ok(true) };
    let until = cx.database.moment().await;
    if alert.watches.is_some_and(|table| until.catalog.live(table).is_none()) {
        let mut edit = cx.database.edit().await;
        let now = edit.now;
        edit.catalog
            .update_task(task.id, |it| it.suspend(TaskSuspension::SuspendedDueToErrors, now));
        edit.commit().await?;
        return Err(Error::invalid(
            "What this alert reads was dropped or replaced, so it is suspended. ALTER ALERT ... RESUME starts it on the new one.",
        ));
    }
    let offset = until.catalog.offsets.get(&task.id);
    cx.session.new_rows =
        alert.watches.zip(offset).map(|(table, offset)| (table, offset.at..until.at));
    let found = async {
        let mut output =
            execute(cx, &Source::new(&alert.condition), Default::default(), std::future::pending())
                .await?;
        let mut has_rows = false;
        // To its end, since the action may read it with RESULT_SCAN.
        while let Some(batch) = output.batches.try_next().await? {
            has_rows |= batch.num_rows() > 0;
        }
        Ok(has_rows)
    }
    .await;
    *task_run.condition_query_id.lock() = cx.session.results.id(-1);
    if cx.session.new_rows.take().is_some() {
        let mut edit = cx.database.edit().await;
        if let Some(Offset { at, .. }) = edit.catalog.offsets.get_mut(&task.id) {
            *at = until.at.max(*at);
        }
        edit.publish();
    }
    found
}

/// Whether rows may have been added to what an alert on new data reads. The tables are then `watched`.
pub fn has_new_rows(
    services: &Arc<Services>,
    state: &State,
    alert: &Task,
    watched: &mut Watched,
) -> bool {
    let source = alert.definition.alert.as_ref().and_then(|it| state.catalog.live(it.watches?));
    let Some((source, offset)) = source.zip(state.catalog.offsets.get(&alert.id)) else {
        // A run reports that the table is gone.
        return alert.definition.alert.as_ref().is_some_and(|it| it.watches.is_some());
    };
    let cx = StatementContext::as_owner(services, &state.catalog, &alert.object);
    // A view that no longer binds is left for a run to report.
    let Ok((_, reads)) = change_source(&cx.resolver(state), source) else { return true };
    watched.tables.extend(reads.iter().copied().map(TableId));
    may_have_data(
        state,
        &Stream {
            source: source.id,
            reads,
            append_only: true,
            insert_only: false,
            settings: TimeSettings::utc(),
        },
        *offset,
        state.at,
    )
}
