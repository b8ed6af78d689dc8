//! CREATE, ALTER and DROP TASK, and the transfer of a task to another owner.

use std::sync::Arc;

use snowmelt_catalog::{
    Catalog, Id, Kind, Object, Properties, Task, TaskDefinition, TaskGraph, TaskState,
    TaskSuspension, detach_task, edit_graph, resume_tasks, task_options, unlink_task,
};
use snowmelt_database::Edit;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    CreateMode, ObjectKind, ParameterChange, Privilege, TaskAction, TaskClauses, TaskStatement,
};
use snowmelt_sql::{Source, parse, statement};
use snowmelt_types::{Error, Namespace, ObjectName, Result};

use super::execute::execute_task;
use super::show::{describe_task, show_tasks};
use crate::session::context::StatementContext;
use crate::session::settings::Settings;
use crate::session::status;

pub async fn task_statement(
    cx: &mut StatementContext,
    statement: &TaskStatement,
) -> Result<Output> {
    match statement {
        TaskStatement::Describe(name) => return describe_task(cx, name),
        TaskStatement::Show { terse, roots_only, filter } => {
            return show_tasks(cx, *terse, *roots_only, filter);
        }
        TaskStatement::Execute { name, how } => {
            return execute_task(cx, name, how).await;
        }
        _ => {}
    }
    let mut edit = cx.database.edit().await;
    let output = match statement {
        TaskStatement::Create { mode, name, definition } => {
            create_task(cx, &mut edit, *mode, name, definition)
        }
        TaskStatement::Alter { name, if_exists, action } => {
            let only_operates = matches!(action, TaskAction::Resume | TaskAction::Suspend);
            let privilege = if only_operates { Privilege::Operate } else { Privilege::Ownership };
            let task = existing_task(cx, &edit.catalog, name, *if_exists, privilege)?;
            task.map_or(Ok(()), |task| alter_task(cx, &mut edit, &task, action))?;
            Output::done()
        }
        TaskStatement::Drop { name, if_exists } => drop_task(cx, &mut edit, name, *if_exists),

        _ => Err(Error::internal("a task statement that changes nothing")),
    }?;
    cx.commit(edit).await?;
    Ok(output)
}

fn existing_task(
    cx: &StatementContext,
    catalog: &Catalog,
    name: &ObjectName,
    if_exists: bool,
    privilege: Privilege,
) -> Result<Option<Task>> {
    let found = cx.resolve_if_exists(catalog, ObjectKind::Task, name, if_exists, privilege)?;
    Ok(found.as_ref().and_then(Task::of))
}

fn create_task(
    cx: &StatementContext,
    edit: &mut Edit,
    mode: CreateMode,
    written_name: &ObjectName,
    written: &statement::TaskDefinition,
) -> Result<Output> {
    let name = cx.session.namespace.qualify(written_name)?;
    let catalog = &mut edit.catalog;
    let blank = cx.new_object(
        catalog,
        (written_name, mode),
        Properties::default(),
        Kind::Task(Arc::default()),
    )?;
    let old = catalog.find_task(&name).cloned();
    match (&old, mode) {
        (Some(_), CreateMode::IfNotExists) => return status::already_there(&name.name),
        (Some(_), CreateMode::New) => return Err(status::name_taken("Task", &name.name)),
        _ => {}
    }
    let definition = match written {
        statement::TaskDefinition::Written { clauses, body } => {
            let mut definition = TaskDefinition { body: checked(body)?, ..Default::default() };
            add(cx, &mut definition, clauses, catalog, &name.namespace())?;
            definition
        }
        statement::TaskDefinition::Clone(source) => {
            cx.resolve_task(catalog, source, Privilege::Ownership)?.definition.clone()
        }
    };
    if let Some(old) = old {
        if mode == CreateMode::OrAlter {
            return redefine(edit, &old, definition).and_then(|()| Output::done());
        }
        if definition.after.contains(&old.id) || definition.finalizes == Some(old.id) {
            return Err(Error::invalid("A task cannot follow the task that it replaces."));
        }
        detach_task(catalog, old.id, edit.now)?;
        catalog.drop_object(old.id, edit.now);
    }
    definition.check()?;
    let kind = Kind::Task(Arc::new(TaskState { definition, ..TaskState::default() }));
    let object = Object { created_on: edit.now, kind, ..blank };
    let schema = object.parent;
    let id = object.id;
    catalog.put(object);
    cx.rights(catalog).authorize_compute(&catalog.tasks()[&id])?;
    // It stays with the role that made it, as the tasks of its graph share an owner.
    catalog.inherit_grants(id, ObjectKind::Task.name(), schema, edit.now);
    edit_graph(catalog, id)?.check_links(id)?;
    Output::status(status::created("Task", &name.name))
}

fn alter_task(
    cx: &StatementContext,
    edit: &mut Edit,
    task: &Task,
    action: &TaskAction,
) -> Result<()> {
    // A schedule counts from the clock's own time, which commits can be slightly ahead of.
    let now = cx.database.clock.now();
    let catalog = &mut edit.catalog;
    let mut definition = task.definition.clone();
    let namespace = catalog.name_of(&task.object).namespace();
    match action {
        TaskAction::Resume => return resume_tasks(catalog, std::slice::from_ref(task), now),
        TaskAction::Suspend => {
            if task.is_started() && !task.is_root() {
                edit_graph(catalog, task.id)?;
            }
            catalog.update_task(task.id, |it| it.suspend(TaskSuspension::UserSuspended, now));
            return Ok(());
        }
        TaskAction::RemoveAfter(names) => {
            for name in names {
                let parent = task_id(cx, catalog, &namespace, name)?;
                if !task.definition.after.contains(&parent) {
                    return Err(Error::invalid(format!(
                        "{} is not AFTER {name}.",
                        task.object.name
                    )));
                }
                edit_graph(catalog, task.id)?;
                unlink_task(catalog, task.id, |other| other == parent, now);
            }
            return Ok(());
        }
        TaskAction::Add(clauses) => add(cx, &mut definition, clauses, catalog, &namespace)?,
        TaskAction::Unset(names) => {
            for name in names {
                if name == "FINALIZE" {
                    definition.finalizes = None;
                } else if !task_options::is_property(name) {
                    Settings::default().changed(&ParameterChange::Unset(vec![name.clone()]))?;
                }
                definition.options.remove(task_options::canonical(name));
            }
        }
        TaskAction::RemoveCondition => {
            definition.condition = None;
            definition.tests_a_stream = false;
        }
        TaskAction::Body(body) => definition.body = checked(body)?,
    }
    redefine(edit, task, definition)
}

fn drop_task(
    cx: &StatementContext,
    edit: &mut Edit,
    name: &ObjectName,
    if_exists: bool,
) -> Result<Output> {
    let Some(task) = existing_task(cx, &edit.catalog, name, if_exists, Privilege::Ownership)?
    else {
        return Output::status(status::already_dropped(&name.name));
    };
    detach_task(&mut edit.catalog, task.id, edit.now)?;
    edit.catalog.drop_object(task.id, edit.now);
    Output::status(status::dropped(&name.name))
}

/// A task that goes `alone` leaves its graph. A whole schema's stay linked, since they still share
/// an owner.
pub fn transfer_task(edit: &mut Edit, id: Id, role: &str, alone: bool) -> Result<()> {
    let catalog = &mut edit.catalog;
    let now = edit.now;
    if catalog.tasks().get(&id).is_none_or(|task| task.object.owner == role) {
        return Ok(());
    }
    if alone && TaskGraph::around(catalog, id).tasks.len() > 1 {
        edit_graph(catalog, id)?;
    }
    catalog.update_task(id, |task| {
        task.suspend(TaskSuspension::GrantOwnership, now);
        task.is_edited = true;
    });
    catalog.update(id, |object| object.owner = role.into());
    if alone {
        detach_task(catalog, id, now)?;
    }
    Ok(())
}

/// Names in a body are resolved only when it runs, but its syntax is checked now.
pub fn checked(body: &Source) -> Result<String> {
    match parse(body)?.parameters {
        0 => Ok(body.text.clone()),
        _ => Err(Error::invalid("The body of a task cannot have parameters.").at(body.start)),
    }
}

fn task_id(
    cx: &StatementContext,
    catalog: &Catalog,
    namespace: &Namespace,
    name: &ObjectName,
) -> Result<Id> {
    Ok(cx.resolve_task(catalog, &namespace.qualify(name)?, Privilege::Ownership)?.id)
}

/// `namespace` is the task's own, where its predecessors have to be.
fn add(
    cx: &StatementContext,
    definition: &mut TaskDefinition,
    clauses: &TaskClauses,
    catalog: &Catalog,
    namespace: &Namespace,
) -> Result<()> {
    for (name, value) in &clauses.options {
        if !task_options::is_property(name) {
            Settings::default()
                .changed(&ParameterChange::Set(vec![(name.clone(), value.clone())]))?;
        }
        let text = task_options::checked(name, value, &catalog.account)?;
        definition.options.insert(task_options::canonical(name).into(), text);
    }
    for name in &clauses.after {
        let parent = task_id(cx, catalog, namespace, name)?;
        if !definition.after.contains(&parent) {
            definition.after.push(parent);
        }
    }
    if let Some(root) = &clauses.finalize {
        definition.finalizes = Some(task_id(cx, catalog, namespace, root)?);
    }
    if let Some(condition) = &clauses.condition {
        definition.condition = Some(condition.text.clone());
        definition.tests_a_stream = condition.tests_a_stream;
    }
    Ok(())
}

/// Both the graph that the task leaves and the one that it joins must be suspended.
fn redefine(edit: &mut Edit, task: &Task, definition: TaskDefinition) -> Result<()> {
    let catalog = &mut edit.catalog;
    if definition == task.definition {
        return Ok(());
    }
    definition.check()?;
    edit_graph(catalog, task.id)?;
    let is_root = definition.after.is_empty() && definition.finalizes.is_none();
    unlink_task(catalog, task.id, |_| is_root, edit.now);
    catalog.update_task(task.id, |task| task.definition = definition);
    edit_graph(catalog, task.id)?.check_links(task.id)
}
