//! PIPELINE_GRAPH: every object that data passes through, with those directly before it.
//!
//! Edges are read off the definitions as they are written, and nothing is bound or run. Functions
//! and procedures are no nodes: what their bodies do counts as done by the caller.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::json;
use snowmelt_catalog::{ACCOUNT, Catalog, DEFAULT_SCHEMA, Definition, Id, Kind, Object, TaskState};
use snowmelt_database::State;
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::statement::{ObjectKind, Use};
use snowmelt_types::{ColumnType, Namespace, ObjectName, QualifiedName, Result, Timestamp};

use super::table_function::{Arguments, fetched};
use crate::session::services::Services;

/// A task can have the name of a table, so the kind is part of the key.
type Key = (QualifiedName, String);

struct Node {
    key: Key,
    rows: Option<u64>,
    inputs: BTreeSet<Key>,
}

pub fn pipeline_graph(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let mut state = services.database.state();
    state.catalog = arguments.cx.rights(&state.catalog).seen();
    Ok(fetched(listing, move || {
        let state = state.clone();
        async move { Ok(nodes(&state)) }
    }))
}

fn listing(nodes: &[Node]) -> Listing<'_, Node> {
    let input = |(name, kind): &Key| json!({ "name": name.to_string(), "kind": kind });
    Listing::of(nodes)
        .text("NAME", |node| node.key.0.name.clone())
        .text("SCHEMA_NAME", |node| node.key.0.schema.clone())
        .text("DATABASE_NAME", |node| node.key.0.database.clone())
        .text("QUALIFIED_NAME", |node| node.key.0.to_string())
        .text("KIND", |node| node.key.1.clone())
        .json("INPUTS", ColumnType::Array, |node| Some(node.inputs.iter().map(input).collect()))
        .int("ROW_COUNT", |node| node.rows)
}

fn nodes(State { catalog, snapshot, .. }: &State) -> Vec<Node> {
    let mut nodes = BTreeMap::new();
    let mut edges = Vec::new();
    for object in catalog.contents(ACCOUNT) {
        let mut tracer = Tracer::new(catalog, key(catalog, object), &mut edges);
        if tracer.node(object) {
            let stored = snapshot.table(object.table_id()).ok().filter(|_| object.is_table());
            nodes.insert(tracer.own, stored.map(|table| table.row_count(Timestamp::MAX)));
        }
    }

    let mut inputs = BTreeMap::<Key, BTreeSet<Key>>::new();
    for (from, to) in edges.into_iter().filter(|(from, _)| nodes.contains_key(from)) {
        inputs.entry(to).or_default().insert(from);
    }
    let node = |(key, rows)| Node { inputs: inputs.remove(&key).unwrap_or_default(), key, rows };
    nodes.into_iter().map(node).collect()
}

fn key(catalog: &Catalog, object: &Object) -> Key {
    (catalog.name_of(object), object.kind_name())
}

/// Finds the edges that one node's definition makes.
struct Tracer<'a> {
    catalog: &'a Catalog,
    own: Key,
    edges: &'a mut Vec<(Key, Key)>,
    /// The text that is yet to be traced, with the place where its names are looked up.
    pending: Vec<(Vec<Mention>, Namespace)>,
    /// Routines may call each other, so each is traced once for each such place.
    called: HashSet<(Id, Option<String>, Option<String>)>,
}

impl<'a> Tracer<'a> {
    fn new(catalog: &'a Catalog, own: Key, edges: &'a mut Vec<(Key, Key)>) -> Self {
        Self { catalog, own, edges, pending: Vec::new(), called: HashSet::new() }
    }

    /// False if the object is no part of a pipeline.
    fn node(&mut self, object: &Object) -> bool {
        match &object.kind {
            Kind::Table(_) => self.reads(
                object.properties.mirror.as_ref().and_then(|it| self.catalog.live(it.source)),
            ),
            Kind::Stage(_) | Kind::Source(_) => {}
            Kind::View(view) => self.query(&view.query),
            Kind::DynamicTable(table) => self.query(&table.query),
            Kind::Stream(stream) => self.reads(self.catalog.live(stream.source)),
            Kind::ExternalTable(it) => {
                self.reads(self.catalog.find_in(ObjectKind::Stage, &it.stage))
            }
            Kind::Pipe(pipe) => self.trace(mentions::in_statement(&pipe.text), &pipe.namespace),
            Kind::Task(task) => self.task(task),
            Kind::Database
            | Kind::Schema
            | Kind::Procedure(_)
            | Kind::Function(_)
            | Kind::Sequence(_)
            | Kind::Secret(_)
            | Kind::Tag(_)
            | Kind::Policy(_)
            | Kind::FileFormat(_) => return false,
        }
        true
    }

    fn task(&mut self, task: &TaskState) {
        for parent in task.parents().filter_map(|id| self.catalog.tasks().get(&id)) {
            self.edges.push((key(self.catalog, &parent.object), self.own.clone()));
        }
        let definition = &task.definition;
        let namespace = self.own.0.namespace();
        if let Some(condition) = &definition.condition {
            self.trace(mentions::in_expression(condition), &namespace);
        }
        if let Some(alert) = &definition.alert {
            self.trace(mentions::in_statement(&alert.condition), &namespace);
        }
        self.trace(mentions::in_statement(&definition.body), &namespace);
    }

    fn query(&mut self, query: &Definition) {
        self.trace(mentions::in_statement(&query.text), &query.namespace);
    }

    fn trace(&mut self, mentions: Vec<Mention>, namespace: &Namespace) {
        self.pending.push((mentions, namespace.clone()));
        while let Some((mentions, mut namespace)) = self.pending.pop() {
            mentions.into_iter().for_each(|mention| self.mention(mention, &mut namespace));
        }
    }

    fn mention(&mut self, mention: Mention, namespace: &mut Namespace) {
        let catalog = self.catalog;
        let find = |kind, name| catalog.find_in(kind, &namespace.qualify(name).ok()?);
        match &mention {
            Mention::Read(name) => {
                let places = self.search_path(name, namespace);
                self.reads(places.iter().find_map(|name| catalog.find(name)));
            }
            Mention::Write(name) => self.writes(find(ObjectKind::Table, name)),
            Mention::ReadStage(name) => self.reads(find(ObjectKind::Stage, name)),
            Mention::WriteStage(name) => self.writes(find(ObjectKind::Stage, name)),
            Mention::Function(name) => {
                let places = self.search_path(name, namespace);
                let mut found = places.iter().map(|it| catalog.overloads(ObjectKind::Function, it));
                self.calls(found.find(|it| !it.is_empty()).unwrap_or_default(), namespace);
            }
            Mention::Procedure(name) => {
                if let Ok(name) = namespace.qualify(name) {
                    self.calls(catalog.overloads(ObjectKind::Procedure, &name), namespace);
                }
            }
            Mention::Task(name) => {
                let task = namespace.qualify(name).ok().and_then(|name| catalog.find_task(&name));
                self.edges.extend(task.map(|task| (self.own.clone(), key(catalog, &task.object))));
            }
            Mention::Use(Use::Database(name)) => {
                *namespace =
                    Namespace { database: Some(name.clone()), schema: Some(DEFAULT_SCHEMA.into()) };
            }
            Mention::Use(Use::Schema(schema)) => {
                let database = schema.database.clone().or(namespace.database.take());
                *namespace = Namespace { database, schema: Some(schema.name.clone()) };
            }
            Mention::Use(_) => {}
        }
    }

    /// A task's queries also look in PUBLIC, as those of any session do.
    fn search_path(&self, written: &ObjectName, namespace: &Namespace) -> Vec<QualifiedName> {
        let Ok(name) = namespace.qualify(written) else { return Vec::new() };
        let has_session =
            [ObjectKind::Task, ObjectKind::Alert].iter().any(|it| it.name() == self.own.1);
        let public = (has_session && written.schema.is_none())
            .then(|| QualifiedName { schema: DEFAULT_SCHEMA.into(), ..name.clone() });
        [name].into_iter().chain(public).collect()
    }

    /// Without types, a call could mean any of the overloads.
    fn calls(&mut self, overloads: Vec<&Arc<Object>>, caller: &Namespace) {
        for object in overloads {
            let Some(Ok(routine)) = object.routine().map(|stored| stored.parse()) else { continue };
            let is_procedure = matches!(object.kind, Kind::Procedure(_));
            let place = match is_procedure && routine.as_caller {
                true => caller.clone(),
                false => self.catalog.name_of(object).namespace(),
            };
            if self.called.insert((object.id, place.database.clone(), place.schema.clone())) {
                let mentions = match is_procedure {
                    true => mentions::in_procedure_body(&routine.body),
                    false => mentions::in_function_body(&routine.body),
                };
                self.pending.push((mentions, place));
            }
        }
    }

    fn reads(&mut self, object: Option<&Arc<Object>>) {
        self.edges.extend(object.map(|object| (key(self.catalog, object), self.own.clone())));
    }

    fn writes(&mut self, object: Option<&Arc<Object>>) {
        self.edges.extend(object.map(|object| (self.own.clone(), key(self.catalog, object))));
    }
}
