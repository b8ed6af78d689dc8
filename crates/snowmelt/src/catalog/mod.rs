//! Every object, as an immutable value that shares most of itself with the one before.
//!
//! A statement changes a copy, and the commit stores whatever differs from what is on disk. So no
//! code has to remember which records it touched.
//!
//! An object is *live* if neither it nor any ancestor is dropped. Only objects that are not dropped
//! have an entry in `names`.

mod dynamic;
mod object;
mod procedure;
mod records;
mod retention;
mod stream;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use snowmelt_sql::statement::{CreateMode, ObjectKind};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp, quote_identifier};

pub use self::dynamic::*;
pub use self::object::*;
pub use self::procedure::Procedure;
pub use self::records::{decode, encode};
pub use self::retention::DAY;
pub use self::stream::*;
pub use self::task::*;
use crate::tasks::history::Entry;

pub const DEFAULT_DATABASE: &str = "SNOWMELT";
pub const DEFAULT_SCHEMA: &str = "PUBLIC";
pub const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";
pub const DEFAULT_ROLE: &str = "ACCOUNTADMIN";

#[derive(Clone, Default)]
pub struct Catalog {
    objects: OrdMap<Id, Arc<Object>>,
    names: OrdMap<(Id, String), Id>,
    /// These two change far more often than their objects, and so are records of their own.
    pub progress: OrdMap<Id, Arc<Progress>>,
    pub offsets: OrdMap<Id, Offset>,
    pub tasks: OrdMap<Id, Arc<Task>>,
    pub task_progress: OrdMap<Id, TaskProgress>,
    /// The runs of tasks and of graphs that are under way.
    pub task_runs: OrdMap<u64, Entry>,
    pub roles: OrdMap<Id, Role>,
    pub account: Account,
}

/// What ALTER ACCOUNT has set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub minimum_interval_millis: Option<u64>,
    pub retention_days: Option<u32>,
    pub max_extension_days: Option<u32>,
    /// The parameters that tasks inherit.
    #[serde(default)]
    pub task_defaults: Arc<BTreeMap<String, String>>,
}

impl Catalog {
    /// Whether no DDL lies between the two. It may say no when none does.
    pub fn has_same_objects(&self, other: &Self) -> bool {
        self.objects.ptr_eq(&other.objects)
    }

    /// Live or not.
    pub fn get(&self, id: Id) -> Option<&Arc<Object>> {
        self.objects.get(&id)
    }

    pub fn live(&self, id: Id) -> Option<&Arc<Object>> {
        let object = self.get(id)?;
        self.lineage(object).all(|above| above.dropped_on.is_none()).then_some(object)
    }

    /// Live or not, in the order of their creation.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    /// The object, its schema and its database, as far as it has them.
    fn lineage<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Object> {
        std::iter::successors(Some(object), |below| self.get(below.parent).map(Arc::as_ref))
    }

    pub fn child(&self, parent: Id, name: &str) -> Option<&Arc<Object>> {
        self.get(*self.names.get(&(parent, name.to_owned()))?)
    }

    /// In the order of their names.
    pub fn children(&self, parent: Id) -> impl Iterator<Item = &Arc<Object>> {
        let names = self.names.range((parent, String::new())..(parent + 1, String::new()));
        names.filter_map(|(_, id)| self.get(*id))
    }

    pub fn database(&self, name: &str) -> Result<&Arc<Object>> {
        self.child(ACCOUNT, name).ok_or_else(|| not_found("Database", quote_identifier(name)))
    }

    pub fn schema(&self, database: &str, name: &str) -> Result<&Arc<Object>> {
        self.child(self.database(database)?.id, name).ok_or_else(|| {
            let (database, name) = (quote_identifier(database), quote_identifier(name));
            not_found("Schema", format_args!("{database}.{name}"))
        })
    }

    pub fn parent_of(&self, name: &QualifiedName) -> Result<Id> {
        Ok(self.schema(&name.database, &name.schema)?.id)
    }

    pub fn find(&self, name: &QualifiedName) -> Option<&Arc<Object>> {
        self.child(self.parent_of(name).ok()?, &name.name)
    }

    pub fn object(&self, name: &QualifiedName) -> Result<&Arc<Object>> {
        if name.schema == INFORMATION_SCHEMA {
            return Err(Error::unsupported(format_args!("{INFORMATION_SCHEMA}.{}", name.name)));
        }
        let parent = self.parent_of(name)?;
        self.child(parent, &name.name).ok_or_else(|| {
            let error = not_found("Object", name);
            match self.children(parent).find(|other| other.name.eq_ignore_ascii_case(&name.name)) {
                Some(other) => error.with_hint(format!(
                    "Did you mean {}? A name is read in capitals unless it is quoted.",
                    quote_identifier(&other.name)
                )),
                None => error,
            }
        })
    }

    pub fn object_of_kind(&self, name: &QualifiedName, kind: ObjectKind) -> Result<&Arc<Object>> {
        let object = self.object(name)?;
        if object.object_kind() == Some(kind) { Ok(object) } else { Err(wrong_kind(object, kind)) }
    }

    /// The name of an object in a schema.
    pub fn name_of(&self, object: &Object) -> QualifiedName {
        let mut names = self.lineage(object).map(|above| above.name.clone());
        let [name, schema, database] = std::array::from_fn(|_| names.next().unwrap_or_default());
        QualifiedName { database, schema, name }
    }

    /// Whether CREATE has anything to do, given what holds the name.
    pub fn may_create(&self, new: &Object, mode: CreateMode) -> Result<bool> {
        let Some(old) = self.child(new.parent, &new.name) else { return Ok(true) };
        match mode {
            CreateMode::New => Err(already_exists(old)),
            _ if old.object_kind() != new.object_kind() => Err(already_exists(old)),
            CreateMode::IfNotExists => Ok(false),
            CreateMode::OrReplace | CreateMode::OrAlter => Ok(true),
        }
    }

    /// Adds an object, and drops the one that it replaces. False if IF NOT EXISTS found one.
    pub fn create(&mut self, new: Object, mode: CreateMode) -> Result<bool> {
        if new.parent != ACCOUNT && self.live(new.parent).is_none() {
            return Err(not_found("The schema or database for", quote_identifier(&new.name)));
        }
        if !self.may_create(&new, mode)? {
            return Ok(false);
        }
        if let Some(old) = self.child(new.parent, &new.name) {
            self.drop_object(old.id, new.created_on);
        }
        self.put(new);
        Ok(true)
    }

    /// Adds an object or changes one. Its name must be free, unless it is dropped.
    pub fn put(&mut self, object: Object) {
        self.forget_name(object.id);
        if object.dropped_on.is_none() {
            self.names.insert((object.parent, object.name.clone()), object.id);
        }
        self.objects.insert(object.id, Arc::new(object));
    }

    fn forget_name(&mut self, id: Id) {
        let key = self.get(id).map(|old| (old.parent, old.name.clone()));
        if let Some(key) = key.filter(|key| self.names.get(key) == Some(&id)) {
            self.names.remove(&key);
        }
    }

    /// Changes an object, if it still exists.
    pub fn update(&mut self, id: Id, change: impl FnOnce(&mut Object)) {
        if let Some(mut object) = self.get(id).map(|object| Object::clone(object)) {
            change(&mut object);
            self.put(object);
        }
    }

    pub fn update_dynamic(&mut self, id: Id, change: impl FnOnce(&mut DynamicTable)) {
        self.update(id, |object| object.dynamic_mut().map_or((), change));
    }

    pub fn rename(&mut self, id: Id, to: &QualifiedName) -> Result<()> {
        let parent = self.parent_of(to)?;
        if let Some(taken) = self.child(parent, &to.name) {
            return Err(already_exists(taken));
        }
        self.update(id, |object| (object.parent, object.name) = (parent, to.name.clone()));
        Ok(())
    }

    pub fn swap(&mut self, one: &Object, other: &Object) {
        for (object, place) in [(one, other), (other, one)] {
            self.put(Object { parent: place.parent, name: place.name.clone(), ..object.clone() });
        }
    }

    /// Views, streams and procedures cannot be undropped, and so go at once.
    pub fn drop_object(&mut self, id: Id, now: Timestamp) {
        match self.get(id).map(|object| &object.kind) {
            Some(Kind::View(_) | Kind::Stream(_) | Kind::Procedure(_)) => self.remove(id),
            _ => {
                // UNDROP goes by these times, so they must differ although the clock stands still.
                let place = |object: &Arc<Object>| (object.parent, object.name.clone());
                let own = self.get(id).map(place);
                let dropped = self.all().filter(|other| other.dropped_on >= Some(now));
                let namesakes = dropped.filter(|other| Some(place(other)) == own);
                let latest = namesakes.filter_map(|other| other.dropped_on).max();
                let at = latest.map_or(now, |latest| Timestamp(latest.0 + 1));
                self.update(id, |object| object.dropped_on = Some(at));
                self.suspend_dropped_tasks(now);
            }
        }
    }

    /// Removes one object for good, with its rows.
    fn remove(&mut self, id: Id) {
        self.forget_name(id);
        self.objects.remove(&id);
        self.progress.remove(&id);
        self.offsets.remove(&id);
        self.remove_tasks_in(id);
    }

    /// What a dynamic table's rows are the result of, unless it is not initialised.
    pub fn last_refresh(&self, id: Id) -> Option<&Refreshed> {
        self.progress.get(&id)?.last.as_ref()
    }

    /// Refuses a dynamic table that has never been refreshed.
    pub fn check_initialized(&self, object: &Object) -> Result<()> {
        if object.dynamic().is_none() || self.last_refresh(object.id).is_some() {
            return Ok(());
        }
        let name = self.name_of(object);
        Err(Error::invalid(format!("Dynamic table '{name}' is not initialized."))
            .with_code("002741", "55000")
            .with_hint("Refresh it, or wait for its first scheduled refresh."))
    }

    pub fn progress_mut(&mut self, id: Id) -> &mut Progress {
        Arc::make_mut(self.progress.entry(id).or_default())
    }
}

pub fn not_found(what: &str, name: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, format!("{what} '{name}' does not exist."))
}

pub fn already_exists(object: &Object) -> Error {
    let (name, kind) = (quote_identifier(&object.name), object.kind_name());
    Error::new(ErrorKind::AlreadyExists, format!("Object '{name}' already exists as {kind}."))
}

pub fn wrong_kind(object: &Object, wanted: ObjectKind) -> Error {
    let (name, kind) = (quote_identifier(&object.name), object.kind_name());
    Error::invalid(format!("Object '{name}' is a {kind}, not a {wanted}."))
        .with_code("002203", "42601")
}
