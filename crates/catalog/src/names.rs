//! The namespace that a definition's names are looked up in, when its schema moves or is copied.

use std::sync::Arc;

use snowmelt_sql::statement::ObjectKind;
use snowmelt_types::{Error, Namespace, QualifiedName, Result, quote_identifier};

use crate::constraint::{Constraint, Referenced, Rule};
use crate::object::{ACCOUNT, Id, Object};
use crate::{Catalog, INFORMATION_SCHEMA, not_found};

/// Unique within a process, which no temporary object outlives.
pub type SessionId = u64;

pub type Key = (Id, String, ObjectKind, Option<SessionId>);

impl Catalog {
    pub fn child(&self, parent: Id, name: &str) -> Option<&Arc<Object>> {
        self.child_in(ObjectKind::Table, parent, name)
    }

    pub fn child_in(&self, kind: ObjectKind, parent: Id, name: &str) -> Option<&Arc<Object>> {
        let named =
            |session| self.names.get(&(parent, name.to_owned(), kind.info().names, session));
        self.get(*self.viewer.and_then(|session| named(Some(session))).or_else(|| named(None))?)
    }

    /// The object that has the very name that this one has, or would have.
    pub fn holder(&self, object: &Object) -> Option<&Arc<Object>> {
        self.get(*self.names.get(&object.key())?)
    }

    /// In the order of their names. Those that a temporary object hides are among them.
    pub fn children(&self, parent: Id) -> impl Iterator<Item = &Arc<Object>> {
        let first = |parent| (parent, String::new(), ObjectKind::Table, None);
        (self.names.range(first(parent)..first(parent + 1)))
            .filter(|((.., session), _)| session.is_none() || *session == self.viewer)
            .filter_map(|(_, id)| self.get(*id))
    }

    /// What the schemas hold, of the account, of one database or of one schema.
    pub fn contents(&self, within: Id) -> Vec<&Arc<Object>> {
        let mut level = Vec::from_iter(self.children(within));
        while level.first().is_some_and(|object| object.is_container()) {
            level = level.iter().flat_map(|parent| self.children(parent.id)).collect();
        }
        level
    }

    pub fn database(&self, name: &str) -> Result<&Arc<Object>> {
        self.own_database(name).map_err(|error| match name {
            "SNOWFLAKE" | "SNOWFLAKE_SAMPLE_DATA" => {
                Error::unsupported(format_args!("the shared database {name}"))
                    .with_hint("Each database has an INFORMATION_SCHEMA.")
            }
            _ => error,
        })
    }

    /// Like `database`, but those that Snowflake shares with every account merely do not exist.
    pub fn own_database(&self, name: &str) -> Result<&Arc<Object>> {
        self.child(ACCOUNT, name).ok_or_else(|| {
            let error = not_found("Database", quote_identifier(name));
            self.suggest(error, ObjectKind::Database, ACCOUNT, name)
        })
    }

    /// Hints at the nearest name that `parent` has. Where objects can be hidden, only a catalog without them does.
    pub fn suggest(&self, error: Error, kind: ObjectKind, parent: Id, name: &str) -> Error {
        let is_safe = self.is_narrowed || !self.is_enforcing();
        let alike = self
            .children(parent)
            .filter(|it| is_safe && it.object_kind().info().names == kind.info().names);
        error.suggesting(name, alike.map(|it| it.short_name()))
    }

    pub fn schema(&self, database: &str, name: &str) -> Result<&Arc<Object>> {
        let parent = self.database(database)?.id;
        self.child(parent, name).ok_or_else(|| {
            if name == INFORMATION_SCHEMA {
                return Error::invalid(format!("The views of {name} can only be queried."));
            }
            let shown = format!("{}.{}", quote_identifier(database), quote_identifier(name));
            self.suggest(not_found("Schema", shown), ObjectKind::Schema, parent, name)
        })
    }

    pub fn parent_of(&self, name: &QualifiedName) -> Result<Id> {
        Ok(self.schema(&name.database, &name.schema)?.id)
    }

    pub fn find(&self, name: &QualifiedName) -> Option<&Arc<Object>> {
        self.find_in(ObjectKind::Table, name)
    }

    pub fn find_in(&self, kind: ObjectKind, name: &QualifiedName) -> Option<&Arc<Object>> {
        self.child_in(kind, self.parent_of(name).ok()?, &name.name)
    }

    pub fn object(&self, name: &QualifiedName) -> Result<&Arc<Object>> {
        self.object_in(ObjectKind::Table, name)
    }

    pub fn object_in(&self, kind: ObjectKind, name: &QualifiedName) -> Result<&Arc<Object>> {
        let parent = self.parent_of(name)?;
        self.child_in(kind, parent, &name.name).ok_or_else(|| {
            use ObjectKind::{Alert, FileFormat, Pipe, Secret, Source, Stage, Tag, Task};
            let noun = if kind.is_policy()
                || matches!(kind, Stage | FileFormat | Pipe | Task | Alert | Tag | Secret | Source)
            {
                kind.noun()
            } else {
                "Object".into()
            };
            self.suggest(not_found(&noun, name), kind, parent, &name.name)
        })
    }

    /// The procedures or the functions that a call of this name can mean.
    pub fn overloads(&self, kind: ObjectKind, name: &QualifiedName) -> Vec<&Arc<Object>> {
        let Ok(parent) = self.parent_of(name) else { return Vec::new() };
        let bound =
            |after: char| (parent, format!("{}{after}", name.name), ObjectKind::Table, None);
        let found = self.names.range(bound('(')..bound(')')).filter_map(|((_, name, ..), id)| {
            self.child_in(kind, parent, name).filter(|visible| visible.id == *id)
        });
        found.filter(|it| it.object_kind() == kind && it.short_name() == name.name).collect()
    }

    /// The name of an object in a schema.
    pub fn name_of(&self, object: &Object) -> QualifiedName {
        let mut names = self.lineage(object).map(|above| above.name.clone());
        let [name, schema, database] = std::array::from_fn(|_| names.next().unwrap_or_default());
        QualifiedName { database, schema, name }
    }

    /// The name of any object, as a statement would write it.
    pub fn full_name(&self, object: &Object) -> String {
        let mut parts = Vec::from_iter(self.lineage(object).map(|above| {
            let (name, types) = above.name.split_at(above.short_name().len());
            format!("{}{types}", quote_identifier(name))
        }));
        parts.reverse();
        parts.join(".")
    }

    /// As GRANT would write it.
    pub fn subject(&self, object: &Object) -> String {
        let kind = if object.is_materialized_view() {
            "MATERIALIZED VIEW"
        } else {
            object.object_kind().info().keyword
        };
        format!("{kind} {}", self.full_name(object))
    }

    /// Removes the temporary objects of one session, or of all. False if there were none.
    pub fn remove_temporaries(&mut self, session: Option<SessionId>) -> bool {
        let is_gone = |own| session.is_none_or(|session| session == own);
        let gone = self.all().filter(|object| object.properties.session.is_some_and(is_gone));
        let gone = Vec::from_iter(gone.map(|object| object.id));
        gone.iter().for_each(|id| self.remove(*id));
        !gone.is_empty()
    }

    /// The schema, or else the database, that a namespace stands for.
    pub fn container_of(&self, namespace: &Namespace) -> Option<Id> {
        let database = self.child(ACCOUNT, namespace.database.as_ref()?)?.id;
        namespace
            .schema
            .as_ref()
            .map_or(Some(database), |name| Some(self.child(database, name)?.id))
    }

    pub fn namespace_of(&self, container: Id) -> Option<Namespace> {
        let container = self.get(container)?;
        let own = Some(container.name.clone());
        Some(match self.get(container.parent) {
            Some(database) => Namespace { database: Some(database.name.clone()), schema: own },
            None => Namespace { database: own, schema: None },
        })
    }

    /// What a namespace of `before` is called now.
    pub fn moved(&self, before: &Self, namespace: &Namespace) -> Namespace {
        let now = before.container_of(namespace).and_then(|id| self.namespace_of(id));
        now.unwrap_or_else(|| namespace.clone())
    }

    /// After a database or a schema is renamed, so that unqualified names mean what they meant.
    pub fn follow_moves(&mut self, before: &Self) {
        for old in Vec::from_iter(self.all().cloned()) {
            let mut object = Object::clone(&old);
            for namespace in object.namespaces_mut() {
                *namespace = self.moved(before, namespace);
            }
            if object != *old {
                self.put(object);
            }
        }
    }

    pub fn referenced(&self, constraint: &Constraint) -> Option<Referenced<'_>> {
        let Rule::ForeignKey { table, referenced, .. } = &constraint.rule else { return None };
        let table = self.live(*table)?;
        let layout = table.layout()?;
        let key = layout.constraints.iter().find(
            |it| matches!(&it.rule, Rule::PrimaryKey(key) | Rule::Unique(key) if key == referenced),
        );
        Some(Referenced { table, columns: layout.names_of(referenced)?, key })
    }

    /// A table's constraints, less the foreign keys to what has been dropped.
    pub fn constraints<'a>(&self, table: &'a Object) -> Vec<&'a Constraint> {
        let all = table.layout().into_iter().flat_map(|layout| &layout.constraints);
        let is_foreign = |it: &Constraint| matches!(it.rule, Rule::ForeignKey { .. });
        all.filter(|it| !is_foreign(it) || self.referenced(it).is_some()).collect()
    }
}
