//! Every object, as an immutable value that shares most of itself with the one before.
//!
//! A statement changes a copy, and the commit stores whatever differs from what is on disk. So no
//! code has to remember which records it touched.
//!
//! An object is *live* if neither it nor any ancestor is dropped. Only objects that are not dropped
//! have an entry in `names`.

mod constraint;
mod dynamic;
mod files;
mod grant;
mod home;
mod names;
mod object;
mod procedure;
mod records;
mod retention;
mod sequence;
mod stream;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use snowmelt_sql::statement::{CreateMode, ObjectKind};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp, quote_identifier};

pub use self::constraint::*;
pub use self::dynamic::*;
pub use self::files::*;
pub use self::grant::*;
pub use self::names::{SessionId, Space};
pub use self::object::*;
pub use self::procedure::{StoredRoutine, routines};
pub use self::records::{decode, encode};
pub use self::retention::DAY;
pub use self::sequence::*;
pub use self::stream::*;
pub use self::task::*;
use crate::tasks::history::Entry;

pub const DEFAULT_DATABASE: &str = "SNOWMELT";
pub const DEFAULT_SCHEMA: &str = "PUBLIC";
pub const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";
pub const DEFAULT_ROLE: &str = "ACCOUNTADMIN";
pub const DEFAULT_USER: &str = "ADMIN";

#[derive(Clone, Default)]
pub struct Catalog {
    objects: OrdMap<Id, Arc<Object>>,
    names: OrdMap<names::Key, Id>,
    /// The session whose temporary objects can be named.
    pub viewer: Option<SessionId>,
    /// These two change far more often than their objects, and so are records of their own.
    pub progress: OrdMap<Id, Arc<Progress>>,
    pub offsets: OrdMap<Id, Offset>,
    pub tasks: OrdMap<Id, Arc<Task>>,
    pub task_progress: OrdMap<Id, TaskProgress>,
    /// The runs of tasks and of graphs that are under way.
    pub task_runs: OrdMap<u64, Entry>,
    pub labels: OrdMap<Id, Label>,
    pub grants: OrdMap<Id, Arc<Vec<Grant>>>,
    /// As of the last commit. `draws` has what came after.
    counters: OrdMap<Id, NextValues>,
    pub draws: Arc<Draws>,
    /// The files that each table, pipe or directory has taken in, by their keys.
    pub intakes: OrdMap<(Id, String), Arc<Intake>>,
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
    /// The sessions' parameters that cannot change a result.
    #[serde(default)]
    pub session_defaults: Arc<BTreeMap<String, String>>,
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
    pub fn lineage<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Object> {
        std::iter::successors(Some(object), |below| self.get(below.parent).map(Arc::as_ref))
    }

    /// Whether CREATE has anything to do, given what holds the name.
    pub fn may_create(&self, new: &Object, mode: CreateMode) -> Result<bool> {
        let Some(old) = self.holder(new) else { return Ok(true) };
        match mode {
            CreateMode::New => Err(already_exists(old)),
            _ if old.object_kind() != new.object_kind() => Err(already_exists(old)),
            CreateMode::IfNotExists => Ok(false),
            CreateMode::OrReplace | CreateMode::OrAlter => Ok(true),
        }
    }

    /// Adds an object, and drops the one that it replaces. False if IF NOT EXISTS found one.
    pub fn create(&mut self, mut new: Object, mode: CreateMode) -> Result<bool> {
        if new.parent != ACCOUNT && self.live(new.parent).is_none() {
            return Err(not_found("The schema or database for", quote_identifier(&new.name)));
        }
        if !self.may_create(&new, mode)? {
            return Ok(false);
        }
        let old = self.holder(&new).map(|old| old.id);
        let copies_grants = std::mem::take(&mut new.properties.copies_grants);
        match old.filter(|_| copies_grants || mode == CreateMode::OrAlter) {
            Some(old) => self.copy_grants(old, new.id),
            None => {
                let owner =
                    self.inherit_grants(new.id, new.kind_name(), new.parent, new.created_on);
                new.owner = owner.unwrap_or(new.owner);
            }
        }
        if let Some(old) = old {
            self.drop_object(old, new.created_on);
        }
        self.put(new);
        Ok(true)
    }

    /// Adds an object or changes one. Its name must be free, unless it is dropped.
    pub fn put(&mut self, object: Object) {
        self.forget_name(object.id);
        if object.dropped_on.is_none() {
            self.names.insert(object.key(), object.id);
        }
        self.objects.insert(object.id, Arc::new(object));
    }

    fn forget_name(&mut self, id: Id) {
        let key = self.get(id).map(|old| old.key());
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
        self.move_to(id, self.parent_of(to)?, &to.name)
    }

    pub fn move_to(&mut self, id: Id, parent: Id, name: &str) -> Result<()> {
        let Some(object) = self.get(id) else { return Ok(()) };
        let moved = Object { parent, name: name.into(), ..Object::clone(object) };
        if let Some(taken) = self.holder(&moved) {
            return Err(already_exists(taken));
        }
        self.put(moved);
        Ok(())
    }

    pub fn swap(&mut self, one: &Object, other: &Object) {
        for (object, place) in [(one, other), (other, one)] {
            self.put(Object { parent: place.parent, name: place.name.clone(), ..object.clone() });
        }
    }

    /// What cannot be undropped goes at once.
    pub fn drop_object(&mut self, id: Id, now: Timestamp) {
        match self.get(id).filter(|object| !object.is_temporary()).map(|object| &object.kind) {
            None
            | Some(
                Kind::View(_)
                | Kind::Stream(_)
                | Kind::Procedure(_)
                | Kind::Function(_)
                | Kind::Sequence(_)
                | Kind::ExternalTable(_)
                | Kind::Stage(_)
                | Kind::FileFormat(_)
                | Kind::Pipe(_),
            ) => self.remove(id),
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
        self.grants.remove(&id);
        self.counters.remove(&id);
        for (role, label) in self.labels.clone() {
            if label.key.database == Some(id) {
                self.labels.remove(&role);
                self.move_grants(&label.key, None);
            }
        }
        self.change_intakes(IntakeChange::ForgetAll(id));
        self.remove_tasks_in(id);
    }

    /// What a dynamic table's rows are the result of, unless it is not initialised.
    pub fn last_refresh(&self, id: Id) -> Option<&Refreshed> {
        self.progress.get(&id)?.last.as_ref()
    }

    /// Refuses a dynamic table that has never been refreshed, and a directory that is not enabled.
    pub fn check_initialized(&self, object: &Object) -> Result<()> {
        if matches!(&object.kind, Kind::Stage(stage) if !stage.has_directory) {
            return Err(no_directory(object));
        }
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
