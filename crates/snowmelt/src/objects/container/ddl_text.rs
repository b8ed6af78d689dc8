//! GET_DDL of a database or a schema: a script that creates each object after those that it needs.
//!
//! The order of creation will not do, since a table can be replaced under its views, and ALTER can
//! link an object to a later one.

use std::collections::BTreeSet;
use std::sync::Arc;

use snowmelt_catalog::{Catalog, ColumnDefault, Constraint, Id, Kind, Object, Rule};
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::statement::ObjectKind;
use snowmelt_sql::write_identifier;

use crate::objects::ddl_text::{alterations, full_name, properties, statement};
use crate::objects::table;

pub fn container_script(catalog: &Catalog, container: &Object) -> String {
    let mut script =
        Script { catalog, statements: Vec::new(), schema: container.id, last: Vec::new() };
    script.statements.push(statement(catalog, container));
    script.last.extend(alterations(catalog, container));
    let mut schemas =
        Vec::from_iter(catalog.children(container.id).filter(|it| it.kind == Kind::Schema));
    schemas.sort_by_key(|schema| schema.id);
    for schema in &schemas {
        script.statements.push(statement(catalog, schema));
        script.last.extend(alterations(catalog, schema));
        script.schema = schema.id;
    }

    let mut objects = catalog.contents(container.id);
    objects.retain(|object| !object.is_temporary());
    objects.sort_by_key(|object| (rank(object), object.parent, object.id));
    let mut missing = BTreeSet::from_iter(objects.iter().map(|object| object.id));
    let needs = |id| catalog.get(id).map(|object| needs(catalog, object)).unwrap_or_default();
    let order = needs_first(objects.iter().map(|object| object.id).collect(), needs);
    for object in order.into_iter().filter_map(|id| catalog.get(id)) {
        missing.remove(&object.id);
        script.create(object, &missing);
    }

    script.statements.append(&mut script.last);
    script.statements.join(";\n\n") + ";"
}

struct Script<'a> {
    catalog: &'a Catalog,
    statements: Vec<String>,
    /// The schema that the statements so far leave current.
    schema: Id,
    /// What has to wait until every object exists.
    last: Vec<String>,
}

impl Script<'_> {
    fn add(&mut self, schema: Id, statement: String) {
        if let Some(other) = self.catalog.get(schema).filter(|_| schema != self.schema) {
            self.statements.push(format!("use schema {}", write_identifier(&other.name)));
            self.schema = schema;
        }
        self.statements.push(statement);
    }

    /// Tables can refer to each other, so a foreign key to one that is still `missing` is added last.
    fn create(&mut self, object: &Object, missing: &BTreeSet<Id>) {
        let mut object = object.clone();
        let name = full_name(self.catalog, &object);
        self.last.extend(alterations(self.catalog, &object));
        if let Kind::Table(layout) = &mut object.kind {
            let must_wait = |it: &mut Constraint| matches!(&it.rule, Rule::ForeignKey { table, .. } if missing.contains(table));
            for key in Vec::from_iter(layout.constraints.extract_if(.., must_wait)) {
                let key = table::constraint(self.catalog, layout, &key);
                self.last.push(format!("alter table {name} add {key}"));
            }
        }
        self.add(object.parent, statement(self.catalog, &object));
    }
}

/// Sequences, file formats, stages and sources need nothing of the other kinds, and so can all come first.
fn rank(object: &Object) -> u8 {
    match object.kind {
        Kind::Sequence(_) | Kind::Tag(_) | Kind::FileFormat(_) | Kind::Secret(_) => 0,
        Kind::Stage(_) | Kind::Source(_) => 1,
        Kind::Table(_)
        | Kind::View(_)
        | Kind::DynamicTable(_)
        | Kind::ExternalTable(_)
        | Kind::Stream(_)
        | Kind::Procedure(_)
        | Kind::Function(_)
        | Kind::Pipe(_)
        | Kind::Task(_)
        | Kind::Database
        | Kind::Policy(_)
        | Kind::Schema => 2,
    }
}

/// Keeps the order of `ids`, but moves forward those among them that an earlier one needs.
fn needs_first(ids: Vec<Id>, needs: impl Fn(Id) -> Vec<Id>) -> Vec<Id> {
    let mut unseen = BTreeSet::from_iter(ids.iter().copied());
    let mut order = Vec::new();
    // Each with whether its needs have been seen to.
    let mut pending = Vec::from_iter(ids.into_iter().rev().map(|id| (id, false)));
    while let Some((id, is_ready)) = pending.pop() {
        if is_ready {
            order.push(id);
        } else if unseen.remove(&id) {
            pending.push((id, true));
            pending.extend(needs(id).into_iter().rev().map(|id| (id, false)));
        }
    }
    order
}

/// The tables, views, streams, functions and tasks without which an object cannot be created.
fn needs(catalog: &Catalog, object: &Object) -> Vec<Id> {
    let in_expressions = |texts: Vec<&String>| {
        texts.into_iter().flat_map(|it| mentions::in_expression(it)).collect()
    };
    let mut namespace = catalog.name_of(object).namespace();
    let mentions = match &object.kind {
        Kind::Stream(stream) => return vec![stream.source],
        Kind::Secret(_) | Kind::Source(_) | Kind::Tag(_) => return Vec::new(),
        Kind::Policy(policy) => mentions::in_expression(&policy.body),
        Kind::Task(task) => {
            return task
                .parents()
                .chain(task.definition.alert.as_ref().and_then(|it| it.watches))
                .collect();
        }
        Kind::View(view) => mentions::in_statement(&view.query.text),
        Kind::DynamicTable(table) => {
            let frozen = in_expressions(table.frozen_where.iter().collect());
            [mentions::in_statement(&table.query.text), frozen].concat()
        }
        Kind::Pipe(pipe) => {
            namespace = pipe.namespace.clone();
            mentions::in_statement(&pipe.text)
        }
        Kind::Function(stored) => {
            stored.parse().map(|it| mentions::in_function_body(&it.body)).unwrap_or_default()
        }
        Kind::ExternalTable(table) => in_expressions(table.values.iter().collect()),
        Kind::Table(layout) => {
            let defaults = layout.columns.iter().filter_map(|column| match &column.default {
                Some(ColumnDefault::Expression { text, .. }) => Some(text),
                _ => None,
            });
            let checks = layout.constraints.iter().filter_map(|it| match &it.rule {
                Rule::Check(text) => Some(text),
                _ => None,
            });
            in_expressions(defaults.chain(checks).chain(&layout.cluster_by).collect())
        }
        Kind::Database | Kind::Schema | Kind::Procedure(_) => Vec::new(),
        Kind::Sequence(_) | Kind::Stage(_) | Kind::FileFormat(_) => Vec::new(),
    };
    let named = |mention: &Mention| -> Option<Vec<&Arc<Object>>> {
        match mention {
            Mention::Read(name) | Mention::Write(name) => {
                Some(vec![catalog.find(&namespace.qualify(name).ok()?)?])
            }
            Mention::Function(name) => {
                Some(catalog.overloads(ObjectKind::Function, &namespace.qualify(name).ok()?))
            }
            _ => None,
        }
    };
    mentions.iter().filter_map(named).flatten().map(|object| object.id).collect()
}

pub fn container_text(object: &Object) -> String {
    let managed = if object.properties.managed_access { " with managed access" } else { "" };
    format!("{managed}{}", properties(object))
}
