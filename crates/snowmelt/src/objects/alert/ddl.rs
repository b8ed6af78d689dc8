//! CREATE, ALTER and EXECUTE ALERT.

use std::sync::Arc;

use snowmelt_catalog::task_options::{self, SCHEDULE};
use snowmelt_catalog::{
    Alert, Catalog, Kind, Offset, Properties, RunCause, Task, TaskDefinition, TaskState,
    TaskSuspension, resume_tasks,
};
use snowmelt_database::output::Output;
use snowmelt_database::{Edit, State};
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::statement::{
    AlertChange, AlertStatement, Class, CreateMode, ObjectKind, Privilege, Statement,
};
use snowmelt_sql::{Source, parse};
use snowmelt_types::{Error, Namespace, ObjectName, Result};

use crate::objects::task;
use crate::session::context::{StatementContext, already_there, created};
use crate::session::streams::{change_source, check_tracked};
use crate::session::tasks::graph_run::GraphRun;

pub async fn alert_statement(
    cx: &mut StatementContext,
    statement: &AlertStatement,
) -> Result<Output> {
    match statement {
        AlertStatement::Create { mode, name, options, condition, action } => {
            let mut definition = TaskDefinition::default();
            for change in [
                AlertChange::Set(options.clone()),
                AlertChange::Condition(condition.clone()),
                AlertChange::Action(action.clone()),
            ] {
                redefine(&mut definition, &change, &cx.database.state().catalog)?;
            }
            create_alert(cx, *mode, name, definition).await
        }
        AlertStatement::Alter { name, if_exists, change } => {
            alter_alert(cx, name, *if_exists, change).await
        }
        AlertStatement::Execute(name) => {
            let catalog = cx.database.state().catalog;
            let alert = &catalog.tasks()
                [&cx.resolve(&catalog, ObjectKind::Alert, name, Privilege::Operate)?.id];
            if alert.definition.is_triggered() {
                return Err(Error::invalid("An alert on new data cannot be run by EXECUTE ALERT."));
            }
            snowmelt_catalog::Rights::check_runnable(&catalog, alert)?;
            let run = GraphRun::new(
                &cx.services,
                &catalog,
                alert,
                RunCause::Execute,
                cx.database.clock.now(),
            );
            task::start(cx, Arc::new(run)).await?;
            Output::status(format!("Alert {} is scheduled to run immediately.", name.name))
        }
    }
}

async fn create_alert(
    cx: &mut StatementContext,
    mode: CreateMode,
    name: &ObjectName,
    mut definition: TaskDefinition,
) -> Result<Output> {
    let mut edit = cx.edit().await;
    let state = edit.moment();
    watch(cx, &state, &cx.session.namespace.qualify(name)?.namespace(), &mut definition)?;
    let kind =
        Kind::Task(Arc::new(TaskState { definition: definition.clone(), ..TaskState::default() }));
    let new = cx.new_object(&edit.catalog, (name, mode), Properties::default(), kind)?;
    Task::of(&Arc::new(new.clone()))
        .map_or(Ok(()), |alert| cx.rights(&edit.catalog).authorize_compute(&alert))?;
    match edit.catalog.holder(&new).and_then(Task::of).filter(|_| mode == CreateMode::OrAlter) {
        Some(old) => replace(&mut edit, &old, definition),
        None if edit.catalog.create(new.clone(), mode)? => {}
        None => return already_there(&new),
    }
    cx.commit(edit).await?;
    Output::status(created(&new))
}

async fn alter_alert(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
    change: &AlertChange,
) -> Result<Output> {
    let mut edit = cx.edit().await;
    let state = edit.moment();
    let only_operates = matches!(change, AlertChange::Resume | AlertChange::Suspend);
    let privilege = if only_operates { Privilege::Operate } else { Privilege::Ownership };
    let found =
        cx.resolve_if_exists(&state.catalog, ObjectKind::Alert, name, if_exists, privilege)?;
    let Some(alert) = found.as_ref().and_then(Task::of) else { return Output::done() };
    let now = cx.database.clock.now();
    if *change == AlertChange::Suspend {
        edit.catalog.update_task(alert.id, |it| it.suspend(TaskSuspension::UserSuspended, now));
    } else {
        let mut definition = alert.definition.clone();
        redefine(&mut definition, change, &state.catalog)?;
        watch(cx, &state, &state.catalog.name_of(&alert.object).namespace(), &mut definition)?;
        replace(&mut edit, &alert, definition);
    }
    if *change == AlertChange::Resume {
        resume_tasks(&mut edit.catalog, &[alert], now)?;
    }
    cx.commit(edit).await?;
    Output::done()
}

fn redefine(
    definition: &mut TaskDefinition,
    change: &AlertChange,
    catalog: &Catalog,
) -> Result<()> {
    match change {
        AlertChange::Resume | AlertChange::Suspend => {}
        AlertChange::Set(options) => {
            for (name, value) in options {
                definition
                    .options
                    .insert(name.clone(), task_options::checked(name, value, &catalog.account)?);
            }
        }
        AlertChange::Unset(names) => definition.options.retain(|name, _| !names.contains(name)),
        AlertChange::Action(action) => definition.body = task::checked(action)?,
        AlertChange::Condition(condition) => {
            if !matches!(
                parse(condition)?.statement.class(),
                Class::Query | Class::Show | Class::Call
            ) {
                return Err(Error::invalid(
                    "The condition of an alert is a SELECT, a SHOW or a CALL.",
                )
                .at(condition.start));
            }
            definition.alert = Some(Alert { condition: task::checked(condition)?, watches: None });
        }
    }
    Ok(())
}

/// Rows count as new from now, unless the alert was already running on the same table.
fn replace(edit: &mut Edit, old: &Task, definition: TaskDefinition) {
    let watched = |it: &TaskDefinition| it.alert.as_ref()?.watches;
    if watched(&definition).is_none() {
        edit.catalog.offsets.remove(&old.id);
    } else if !old.is_started() || watched(&definition) != watched(&old.definition) {
        let at = edit.moment().at;
        edit.catalog.offsets.insert(old.id, Offset { at, shows_initial_rows: false });
    }
    edit.catalog.update_task(old.id, |alert| alert.definition = definition);
}

/// Finds the table or view whose new rows an alert with no schedule reads.
fn watch(
    cx: &StatementContext,
    state: &State,
    namespace: &Namespace,
    definition: &mut TaskDefinition,
) -> Result<()> {
    let is_scheduled = definition.option(SCHEDULE).is_some();
    let Some(alert) = &mut definition.alert else { return Ok(()) };
    alert.watches = None;
    if is_scheduled {
        return Ok(());
    }
    let condition = parse(&Source::new(&alert.condition))?.statement;
    let reads = mentions::in_parsed(&condition)
        .into_iter()
        .filter_map(|it| if let Mention::Read(name) = it { Some(name) } else { None });
    let (Statement::Query(_), [name]) = (&condition, &Vec::from_iter(reads)[..]) else {
        return Err(Error::invalid(
            "The condition of an alert on new data is a SELECT from one table or view.",
        )
        .with_hint("Or give the alert a SCHEDULE."));
    };
    let source = cx.resolve_any(
        &state.catalog,
        ObjectKind::Table,
        &namespace.qualify(name)?,
        Privilege::Select,
    )?;
    let resolver = cx.resolver(state);
    check_tracked(&resolver, &change_source(&resolver, source)?.1, true)?;
    alert.watches = Some(source.id);
    Ok(())
}
