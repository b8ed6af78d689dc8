//! Starts the runs of tasks that are due, by a schedule or by a stream's changes.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use snowmelt_catalog::task_options::HEALTH_CHECK;
use snowmelt_catalog::{RunCause, Task};
use snowmelt_database::State;
use snowmelt_sql::{ast, parse_expression};
use snowmelt_storage::TableId;
use snowmelt_types::Timestamp;

use super::task_run::{task_context, test_condition};
use crate::session::services::{Quiet, Services, Watched};
use crate::session::streams::stream_of;
use crate::session::tasks::graph_run::GraphRun;

const HAS_DATA: &str = "SYSTEM$STREAM_HAS_DATA";

/// What a look at the tasks found.
#[derive(Default)]
pub struct Outlook {
    pub has_started: bool,
    pub next: Option<Timestamp>,
}

/// Starts every run that is due.
pub async fn tick(services: &Arc<Services>) -> Outlook {
    let runner = &services.runner;
    // Until it is known which commits matter, all do.
    services.scheduler.watched.lock().all = true;
    let mut watched = Watched::default();
    let state = services.database.state();
    let catalog = &state.catalog;
    let now = services.database.clock.now();
    let mut outlook = Outlook::default();
    for runs in runner.roots.lock().values_mut() {
        outlook.has_started |= runs.start_queued();
        let queued = runs.queued.as_ref().map(|run| run.entry.lock().scheduled);
        outlook.next = outlook.next.into_iter().chain(queued.filter(|at| *at > now)).min();
    }
    for root in catalog.live_tasks().filter(|task| task.is_started() && task.is_root()) {
        let (due, cause) = match root.definition.is_triggered() {
            true => (trigger_time(services, &state, root, now, &mut watched), RunCause::Trigger),
            false => (runner.next_time(catalog, root), RunCause::Schedule),
        };
        let Some(due) = due.filter(|due| *due <= now) else {
            outlook.next = outlook.next.into_iter().chain(due).min();
            continue;
        };
        let mut edit = services.database.edit().await;
        // It may have been suspended or replaced meanwhile.
        if edit.catalog.tasks().get(&root.id) == Some(root) {
            edit.catalog.task_progress.entry(root.id).or_default().last_due = Some(now);
            runner.try_start(
                &Arc::new(GraphRun::new(services, &edit.catalog, root, cause, due)),
                false,
            );
            edit.publish();
        }
        outlook.has_started = true;
    }
    *services.scheduler.watched.lock() = watched;
    outlook
}

/// When to run a triggered task or to look at it again, unless a commit comes first.
fn trigger_time(
    services: &Arc<Services>,
    state: &State,
    root: &Task,
    now: Timestamp,
    watched: &mut Watched,
) -> Option<Timestamp> {
    let catalog = &state.catalog;
    if services.runner.roots.lock().get(&root.id).is_some_and(|runs| !runs.under_way.is_empty()) {
        return None;
    }
    let last_due = catalog.task_progress.get(&root.id).and_then(|progress| progress.last_due);
    let earliest = last_due.map(|due| due.plus(root.definition.trigger_interval(&catalog.account)));
    if earliest > Some(now) {
        return earliest;
    }
    if root.definition.alert.is_some() {
        return super::alerts::has_new_rows(services, state, root, watched).then_some(now);
    }
    match is_quiet(services, state, root, watched) {
        true => last_due.max(root.resumed_on).map(|since| since.plus(HEALTH_CHECK).max(now)),
        false => Some(now),
    }
}

/// Whether the task's condition is false. One that fails is left for a run to report.
fn is_quiet(services: &Arc<Services>, state: &State, root: &Task, watched: &mut Watched) -> bool {
    let version =
        |id: TableId| Some((id, state.snapshot.table(id).ok()?.version_at(Timestamp::MAX)));
    let mut quiet = services.scheduler.quiet.lock();
    if !quiet.catalog.has_same_objects(&state.catalog) {
        *quiet = Quiet { catalog: state.catalog.clone(), ..Quiet::default() };
    }
    let known = quiet.tasks.remove(&root.id);
    let versions = match known.filter(|known| known.iter().all(|it| version(it.0) == Some(*it))) {
        Some(versions) => versions,
        None => {
            let Ok(cx) = task_context(services, &state.catalog, root, None) else { return false };
            let Ok((false, uses)) = test_condition(&cx, root) else { return false };
            if uses.has_found_data || !asks_only_streams(root) {
                watched.all = true;
                return true;
            }
            let streams =
                uses.found_empty.iter().filter_map(|id| stream_of(state.catalog.get(*id)?));
            streams
                .flat_map(|stream| &stream.reads)
                .filter_map(|id| version(TableId(*id)))
                .collect()
        }
    };
    watched.tables.extend(versions.iter().map(|(table, _)| *table));
    quiet.tasks.insert(root.id, versions);
    true
}

/// Whether the condition stays as it is while its streams do. One that reads the clock does not.
fn asks_only_streams(task: &Task) -> bool {
    let condition = task.definition.condition.as_deref().and_then(|it| parse_expression(it).ok());
    let asks_more = |part: &ast::Expr| match part {
        ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case(HAS_DATA) => {
            Continue(())
        }
        ast::Expr::BinaryOp { .. } | ast::Expr::Nested(_) | ast::Expr::Value(_) => Continue(()),
        _ => Break(()),
    };
    condition.is_some_and(|it| ast::visit_expressions(&it, asks_more).is_continue())
}
