//! Which objects would fail once their owners' privileges are checked.
//!
//! It goes by the names that definitions mention, and runs nothing. So it cannot see into EXECUTE IMMEDIATE,
//! and takes any privilege to write for the one that a statement needs.

use std::sync::Arc;

use snowmelt_catalog::{ACCOUNT, AccessControl, Catalog, Kind, Object, Rights, Task};
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::statement::{ObjectKind, Privilege, Use};
use snowmelt_types::{Namespace, Result};

/// Each GRANT that is needed, with the object that needs it.
pub fn missing_grants(catalog: &Catalog) -> Vec<String> {
    let mut trial = catalog.clone();
    trial.account.access_control = AccessControl::Report;
    let mut lines = Vec::new();
    for object in catalog.contents(ACCOUNT) {
        trial.new_denials = Arc::default();
        // REPORT refuses nothing.
        try_out(&trial, object).ok();
        let (kind, name) = (object.object_kind().noun().to_lowercase(), catalog.full_name(object));
        lines.extend(
            trial
                .new_denials
                .all
                .lock()
                .keys()
                .map(|cure| format!("{cure}; -- for the {kind} {name}")),
        );
    }
    lines
}

fn try_out(catalog: &Catalog, object: &Arc<Object>) -> Result<()> {
    let rights = Rights::of_owner(catalog, &object.owner);
    let mut namespace = catalog.name_of(object).namespace();
    let mentions = match &object.kind {
        Kind::View(view) => {
            namespace.clone_from(&view.query.namespace);
            mentions::in_statement(&view.query.text)
        }
        Kind::DynamicTable(table) => {
            rights.authorize_warehouse(table.warehouse.as_deref())?;
            namespace.clone_from(&table.query.namespace);
            mentions::in_statement(&table.query.text)
        }
        Kind::Pipe(pipe) => {
            namespace.clone_from(&pipe.namespace);
            mentions::in_statement(&pipe.text)
        }
        Kind::Function(stored) => mentions::in_function_body(&stored.parse()?.body),
        Kind::Procedure(stored) => Some(stored.parse()?)
            .filter(|it| !it.as_caller)
            .map(|it| mentions::in_procedure_body(&it.body))
            .unwrap_or_default(),
        Kind::Policy(policy) => mentions::in_expression(&policy.body),
        Kind::Task(state) => {
            let Some(task) = Task::of(object).filter(|task| task.is_started()) else {
                return Ok(());
            };
            Rights::check_runnable(catalog, &task)?;
            let definition = &state.definition;
            let statements = definition
                .alert
                .iter()
                .map(|it| &it.condition)
                .chain([&definition.body])
                .flat_map(|text| mentions::in_statement(text));
            definition
                .condition
                .iter()
                .flat_map(|text| mentions::in_expression(text))
                .chain(statements)
                .collect()
        }
        Kind::ExternalTable(table) => {
            return catalog
                .find_in(ObjectKind::Stage, &table.stage)
                .map_or(Ok(()), |stage| rights.authorize(stage, &Privilege::Read));
        }
        Kind::Source(source) => {
            return catalog
                .find_in(ObjectKind::Secret, &source.secret_name()?)
                .map_or(Ok(()), |secret| rights.authorize(secret, &Privilege::Read));
        }
        Kind::Secret(_)
        | Kind::Database
        | Kind::Schema
        | Kind::Table(_)
        | Kind::Stream(_)
        | Kind::Sequence(_)
        | Kind::Stage(_)
        | Kind::FileFormat(_)
        | Kind::Tag(_) => Vec::new(),
    };
    mentions.iter().try_for_each(|mention| try_mention(&rights, &namespace, mention))
}

fn try_mention(rights: &Rights, namespace: &Namespace, mention: &Mention) -> Result<()> {
    use Privilege::{Delete, Insert, Operate, Read, Select, Truncate, Update, Usage, Write};
    let catalog = rights.catalog;
    let (kind, name, enough): (_, _, &[_]) = match mention {
        Mention::Read(name) => (ObjectKind::Table, name, &[Select]),
        Mention::Write(name) => {
            (ObjectKind::Table, name, &[Insert, Update, Delete, Truncate, Operate])
        }
        Mention::ReadStage(name) => (ObjectKind::Stage, name, &[Read]),
        Mention::WriteStage(name) => (ObjectKind::Stage, name, &[Write]),
        Mention::Function(name) => (ObjectKind::Function, name, &[Usage]),
        Mention::Procedure(name) => (ObjectKind::Procedure, name, &[Usage]),
        Mention::Task(name) => (ObjectKind::Task, name, &[Operate]),
        Mention::Use(Use::Role(_) | Use::SecondaryRoles(_)) => {
            return rights.forbid_to_owner("USE ROLE");
        }
        Mention::Use(_) => return Ok(()),
    };
    let name = namespace.qualify(name)?;
    let mut found = catalog.overloads(kind, &name);
    found.extend(catalog.find_in(kind, &name));
    let held = found
        .iter()
        .find_map(|object| Some((*object, enough.iter().find(|it| rights.holds(object, it))?)));
    let Some((object, privilege)) = held.or(found.first().map(|object| {
        (*object, if object.dynamic().is_some() { &enough[enough.len() - 1] } else { &enough[0] })
    })) else {
        return Ok(());
    };
    rights.authorize(object, privilege)?;
    let source =
        if let Kind::Stream(stream) = &object.kind { catalog.live(stream.source) } else { None };
    source.map_or(Ok(()), |source| {
        rights.authorize(source, if source.is_relation() { &Select } else { &Read })
    })
}
