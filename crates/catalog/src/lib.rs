//! Every object, as an immutable value that shares most of itself with the one before.
//!
//! A statement changes a copy, and the commit stores whatever differs from what is on disk. So no
//! code has to remember which records it touched.
//!
//! An object is *live* if neither it nor any ancestor is dropped. Only objects that are not dropped
//! have an entry in `names`.
//!
//! This crate is internal; programs use `snowmelt`.

mod access;
mod channel;
mod constraint;
mod credentials;
mod disclosure;
mod dynamic;
mod files;
mod followed;
mod iceberg;
mod names;
mod object;
mod policy;
mod positions;
mod records;
mod retention;
mod rights;
mod routine;
mod sequence;
mod source;
mod stream;
mod system_roles;
mod tag;
mod task;
mod task_graph;
pub mod task_options;
mod task_run;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};
use snowmelt_sql::statement::{CreateMode, ObjectKind};
use snowmelt_storage::ColumnId;
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp, quote_identifier};

use self::dynamic::Progress;
use self::sequence::NextValues;
use self::task::TaskProgress;

pub use self::access::{AccountKey, AccountObject, Grant, On};
pub use self::channel::{ChannelAppend, ChannelError, ChannelKey, ChannelRecord};
pub use self::constraint::{ColumnDefault, Constraint, Rule};
pub use self::credentials::{Credentials, PublicKey, Token};
pub use self::disclosure::{Disclosure, having_read};
pub use self::dynamic::{
    Basis, ConfiguredMode, DynamicTable, Input, Lag, RELEASE, Refreshed, Suspension, Versions,
};
pub use self::files::{
    ExternalTable, FILENAME, FileError, Format, LoadRecord, LoadRecordChange, LoadStatus, Pipe,
    ROW_NUMBER, Stage, no_directory,
};
pub use self::followed::folded_name;
pub use self::iceberg::{ExternalIceberg, ExternalName, Iceberg, ManagedIceberg};
pub use self::names::SessionId;
pub use self::object::{
    ACCOUNT, DeclaredColumn, Definition, Id, Kind, Layout, Object, Properties, TableColumn, View,
    checked_collation, declare, duplicate_column,
};
pub use self::policy::{Attachment, Policy, check_unused, protection};
pub use self::positions::{HELD_VERSION, PositionChange, Positions, SIDE_TABLE};
pub use self::records::{decode, encode, load_catalog, save_catalog};
pub use self::retention::DAY;
pub use self::rights::{AccessControl, Denial, Denials, Rights, SYSTEM_USER, or_not_authorized};
pub use self::routine::{StoredRoutine, routines};
pub use self::sequence::{Counter, Numbering, OWN, SequenceValues};
pub use self::source::{
    Lsn, Mirror, Secret, Source, SourceActivity, SourceCommit, SourcePosition, hand_over_mirrors,
    mirrors_of,
};
pub use self::stream::{Offset, Stream};
pub use self::system_roles::{ACCOUNT_PRIVILEGES, BUILT_IN_ROLES, MANAGE_GRANTS, built_in_grants};
pub use self::tag::{Tag, TagValue};
pub use self::task::{Alert, Task, TaskDefinition, TaskState, TaskSuspension};
pub use self::task_graph::{
    TaskGraph, commit_graph, detach_task, edit_graph, resume_tasks, unlink_task,
};
pub use self::task_run::{Failure, RunAttempt, RunCause, RunLog, RunRecord, RunStatus};

pub const DEFAULT_DATABASE: &str = "SNOWMELT";
pub const DEFAULT_SCHEMA: &str = "PUBLIC";
pub const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";
/// It holds only the views of ACCOUNT_USAGE, unless the user has made one of that name.
pub const SHARED_DATABASE: &str = "SNOWFLAKE";
pub const DEFAULT_ROLE: &str = "ACCOUNTADMIN";
pub const DEFAULT_USER: &str = "ADMIN";

#[derive(Clone, Default)]
pub struct Catalog {
    objects: OrdMap<Id, Arc<Object>>,
    names: OrdMap<names::Key, Id>,
    /// The session whose temporary objects can be named.
    pub viewer: Option<SessionId>,
    /// Whether it has been left with only what one reader may see.
    is_narrowed: bool,
    /// These two change far more often than their objects, and so are records of their own.
    pub progress: OrdMap<Id, Arc<Progress>>,
    pub offsets: OrdMap<Id, Offset>,
    /// An index of the objects that are tasks.
    tasks: OrdMap<Id, Task>,
    pub task_progress: OrdMap<Id, TaskProgress>,
    /// The runs of tasks and of graphs that are under way.
    pub task_runs: OrdMap<u64, RunRecord>,
    pub account_objects: OrdMap<Id, AccountObject>,
    pub grants: OrdMap<Id, Arc<Vec<Grant>>>,
    /// An index of the roles that each role or user was granted.
    members: Arc<std::sync::OnceLock<foldhash::HashMap<AccountKey, Vec<AccountKey>>>>,
    /// As of the last commit. `new_denials` has what came after.
    pub denials: OrdMap<Id, Denial>,
    pub new_denials: Arc<Denials>,
    tag_values: OrdMap<Id, Arc<Vec<TagValue>>>,
    /// As of the last commit. `sequence_values` has what came after.
    counters: OrdMap<Id, NextValues>,
    pub sequence_values: Arc<SequenceValues>,
    /// The files that each table, pipe or directory has taken in, by their keys.
    pub load_records: OrdMap<(Id, String), Arc<LoadRecord>>,
    pub positions: Positions,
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
    #[serde(default)]
    pub is_strict: bool,
    #[serde(default)]
    pub access_control: AccessControl,
    /// The parameters that sessions inherit.
    #[serde(default)]
    pub session_defaults: Arc<BTreeMap<String, String>>,
}

impl Catalog {
    /// Whether no DDL lies between the two. It may say no when none does.
    pub fn has_same_objects(&self, other: &Self) -> bool {
        self.objects.ptr_eq(&other.objects)
    }

    /// Each object that differs, as it is here and as it is there.
    pub fn changed_objects<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Arc<Object>> {
        self.objects.diff(&other.objects).flat_map(|difference| match difference {
            DiffItem::Add(_, object) | DiffItem::Remove(_, object) => vec![object],
            DiffItem::Update { old, new } => vec![old.1, new.1],
        })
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
            _ if old.object_kind() != new.object_kind()
                || old.is_materialized_view() != new.is_materialized_view() =>
            {
                Err(already_exists(old))
            }
            CreateMode::IfNotExists => Ok(false),
            CreateMode::OrReplace | CreateMode::OrAlter => {
                policy::check_unused(self, old).map(|()| true)
            }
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
            Some(old) => {
                self.copy_grants(old, new.id);
                if mode == CreateMode::OrAlter {
                    self.copy_tags(old, new.id, |tag| tag);
                    self.get(old).into_iter().for_each(|old| {
                        new.properties.policies.clone_from(&old.properties.policies)
                    });
                }
            }
            None => {
                let owner =
                    self.inherit_grants(new.id, new.granted_kind(), new.parent, new.created_on);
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
        let object = Arc::new(object);
        self.tasks.extend(Task::of(&object).map(|task| (task.id, task)));
        self.objects.insert(object.id, object);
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
        let can_undrop =
            |object: &Arc<Object>| object.object_kind().info().can_undrop && !object.is_temporary();
        if !self.get(id).is_some_and(can_undrop) {
            return self.remove(id);
        }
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

    /// Removes one object for good, with its rows.
    pub fn remove(&mut self, id: Id) {
        if self.get(id).is_some_and(|it| it.source().is_some()) {
            source::hand_over_mirrors(&self.clone(), self, id, None);
        }
        self.forget_name(id);
        self.objects.remove(&id);
        self.progress.remove(&id);
        self.offsets.remove(&id);
        self.grants.remove(&id);
        self.tag_values.remove(&id);
        self.counters.remove(&id);
        for (role, object) in self.account_objects.clone() {
            if object.key.database == Some(id) {
                self.account_objects.remove(&role);
                self.move_grants(&object.key, None);
            }
        }
        self.change_load_records(LoadRecordChange::ForgetAll(id));
        self.positions.forget(id);
        self.tasks.remove(&id);
        self.task_progress.remove(&id);
    }

    /// Those on an object and on its columns, but for tags that have been dropped.
    pub fn tags_on(&self, holder: Id) -> impl Iterator<Item = &TagValue> {
        self.tag_values
            .get(&holder)
            .into_iter()
            .flat_map(|values| values.iter())
            .filter(|it| self.live(it.tag).is_some())
    }

    /// `copy_of` gives the tag that stands for each in the copy.
    pub fn copy_tags(&mut self, from: Id, to: Id, copy_of: impl Fn(Id) -> Id) {
        let values = Vec::from_iter(
            self.tags_on(from).map(|it| TagValue { tag: copy_of(it.tag), ..it.clone() }),
        );
        self.change_tags(to, |own| *own = values);
    }

    pub fn change_tags(&mut self, holder: Id, change: impl FnOnce(&mut Vec<TagValue>)) {
        let mut values = Vec::from_iter(self.tags_on(holder).cloned());
        change(&mut values);
        match values.is_empty() {
            true => self.tag_values.remove(&holder),
            false => self.tag_values.insert(holder, Arc::new(values)),
        };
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

    pub fn load_record(&self, owner: Id, key: &str) -> Option<&Arc<LoadRecord>> {
        self.load_records.get(&(owner, key.to_owned()))
    }

    /// Those of one object whose keys start with `prefix`.
    pub fn load_records_of<'a>(
        &'a self,
        owner: Id,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Arc<LoadRecord>)> {
        let own = self.load_records.range((owner, prefix.to_owned())..(owner + 1, String::new()));
        own.map(|((_, key), record)| (key, record)).take_while(move |it| it.0.starts_with(prefix))
    }

    pub fn change_load_records(&mut self, change: LoadRecordChange) {
        match change {
            LoadRecordChange::Remember(owner, key, record) if self.get(owner).is_some() => {
                self.load_records.insert((owner, key), record);
            }
            LoadRecordChange::Remember(..) => {}
            LoadRecordChange::Forget(owner, key) => drop(self.load_records.remove(&(owner, key))),
            LoadRecordChange::ForgetAll(owner) => {
                for key in Vec::from_iter(self.load_records_of(owner, "").map(|it| it.0.clone())) {
                    self.load_records.remove(&(owner, key));
                }
            }
        }
    }

    /// An object that is gone takes none.
    pub fn change_positions(
        &mut self,
        owner: Id,
        changes: impl IntoIterator<Item = PositionChange>,
    ) {
        if self.get(owner).is_some() {
            changes.into_iter().for_each(|change| self.positions.change(owner, change));
        }
    }

    /// Takes the counters' positions in, and gives the number of draws that they cover.
    pub fn record_sequences(&mut self) -> u64 {
        self.sequence_values.record_in(&mut self.counters)
    }

    /// A clone goes on from where its source is.
    pub fn copy_counters(&mut self, from: Id, to: Id) {
        self.record_sequences();
        self.counters.extend(self.counters.get(&from).cloned().map(|next| (to, next)));
    }

    pub fn peek(&self, object: Id, column: ColumnId, numbering: Numbering) -> i128 {
        let drawn = self.sequence_values.next((object, column.0));
        let stored = || self.counters.get(&object)?.get(&column.0).copied();
        drawn.or_else(stored).unwrap_or(numbering.start.into())
    }

    /// Live or not.
    pub fn tasks(&self) -> &OrdMap<Id, Task> {
        &self.tasks
    }

    pub fn live_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().filter(|task| self.live(task.object.parent).is_some())
    }

    pub fn find_task(&self, name: &QualifiedName) -> Option<&Task> {
        self.tasks.get(&self.find_in(ObjectKind::Task, name)?.id)
    }

    /// Changes a task, if it still exists.
    pub fn update_task(&mut self, id: Id, change: impl FnOnce(&mut TaskState)) {
        self.update(id, |object| {
            if let Kind::Task(state) = &mut object.kind {
                change(Arc::make_mut(state));
            }
        });
    }

    /// After a schema or a database is dropped, so that UNDROP starts nothing.
    pub fn suspend_dropped_tasks(&mut self, now: Timestamp) {
        for task in self.tasks.clone().values() {
            if task.is_started() && self.live(task.object.parent).is_none() {
                let reason = TaskSuspension::SchemaOrDatabaseDeleted;
                self.update_task(task.id, |task| task.suspend(reason, now));
            }
        }
    }
}

pub fn not_found(what: &str, name: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, format!("{what} '{name}' does not exist."))
}

pub fn already_exists(object: &Object) -> Error {
    let name = quote_identifier(&object.name);
    let kind = object.kind_name();
    Error::new(ErrorKind::AlreadyExists, format!("Object '{name}' already exists as {kind}."))
}

pub fn wrong_kind(object: &Object, wanted: impl std::fmt::Display) -> Error {
    let name = quote_identifier(&object.name);
    let kind =
        if object.is_materialized_view() { "MATERIALIZED_VIEW".into() } else { object.kind_name() };
    Error::invalid(format!("Object '{name}' is a {kind}, not a {wanted}."))
        .with_code("002203", "42601")
}
