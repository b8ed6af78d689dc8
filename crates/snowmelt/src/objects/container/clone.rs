//! CLONE of a schema or a database. No row is copied, and nothing in the clone starts by itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::{
    ACCOUNT, AccessControl, AccountKey, Iceberg, Id, Kind, LoadRecord, LoadRecordChange, Mirror,
    Object, Offset, On, Suspension, Task, TaskState,
};
use snowmelt_database::{Database, Edit, State};
use snowmelt_sql::statement::{ObjectKind, PointInTime, Privilege};
use snowmelt_storage::TableId;
use snowmelt_types::{Error, Result, Timestamp, quote_identifier};

use crate::objects::{account, policy};
use crate::session::context::StatementContext;
use crate::session::resolver::Resolver;
use crate::session::time_travel::{evaluate_point, readable_point, time_of};

/// The time of AT or BEFORE, which every table that existed then must still reach back to.
pub fn clone_time(resolver: &Resolver, source: &Object, clause: &PointInTime) -> Result<Timestamp> {
    let point = evaluate_point(resolver, clause)?;
    let at = time_of(resolver, &point, clause.before)?;
    if at < source.created_on {
        let name = resolver.state.catalog.full_name(source);
        return Err(Error::invalid(format!(
            "Time travel data is not available: '{name}' did not exist at {at}."
        ))
        .with_code("000707", "02000"));
    }
    for table in
        held_at(resolver.state, source, Some(at)).into_iter().filter(|it| it.layout().is_some())
    {
        readable_point(resolver, table, &point, clause.before)?;
    }
    Ok(at)
}

/// What a container holds, each object after its schema. At an earlier time, that takes in the tables
/// and schemas that have been dropped or replaced since. Nothing else leaves a past behind.
fn held_at<'a>(state: &'a State, source: &Object, at: Option<Timestamp>) -> Vec<&'a Arc<Object>> {
    let catalog = &state.catalog;
    let existed = |object: &Object| match at {
        None => object.dropped_on.is_none(),
        Some(at) => {
            // On a still clock, only storage knows whether a table is older than a statement.
            let stored =
                state.snapshot.table(object.table_id()).ok().filter(|_| object.layout().is_some());
            let is_later = stored.is_some_and(|it| {
                it.oldest_readable() > at
                    && it.oldest_readable().since(object.created_on) < Duration::from_secs(1)
            });
            object.created_on <= at
                && !is_later
                && object.dropped_on.is_none_or(|dropped| dropped > at)
        }
    };
    let children = |parent: Id| {
        catalog.all().filter(move |it| it.parent == parent && !it.is_temporary() && existed(it))
    };
    let mut objects = Vec::from_iter(children(source.id));
    objects.extend(Vec::from_iter(
        objects.iter().filter(|it| it.is_container()).flat_map(|schema| children(schema.id)),
    ));
    objects
}

/// A child that the cloner lacks this for is left out.
fn privilege_to_clone(object: &Object) -> Privilege {
    use ObjectKind::*;
    match object.object_kind() {
        Table | View | DynamicTable | ExternalTable => Privilege::Select,
        Stream | Task | Alert | Pipe | Secret | Source => Privilege::Ownership,
        Stage => Privilege::Read,
        Tag | MaskingPolicy | RowAccessPolicy => Privilege::Any,
        Procedure | Function | Sequence | FileFormat | Schema | Database => Privilege::Usage,
    }
}

/// Fills a new container with copies of what the source held before this edit. Whatever referred
/// to something within the source refers to its copy.
pub async fn clone_contents(
    cx: &StatementContext,
    edit: &mut Edit,
    source: &Object,
    clone: &Object,
    at: Option<Timestamp>,
) -> Result<()> {
    let before = edit.moment();
    let catalog = &before.catalog;
    let now = edit.now;
    let mut objects = held_at(&before, source, at);
    let rights = cx.rights(catalog);
    objects.retain(|object| {
        rights.may(object, &privilege_to_clone(object))
            && rights.reads_text(object)
            && policy::authorize_clone(cx, catalog, object).is_ok()
            && catalog
                .get(object.parent)
                .is_some_and(|parent| rights.may(parent, &Privilege::Usage))
    });
    // Tasks that are ready together start in the order of their ids, which their copies keep.
    objects.sort_by_key(|object| Task::of(object).map(|task| task.id));
    let new_id = || edit.database.store.new_table_id().0;
    let mut ids = BTreeMap::from_iter(objects.iter().map(|object| (object.id, new_id())));
    ids.insert(source.id, clone.id);

    let copy_of = |id: Id| ids.get(&id).copied().unwrap_or(id);

    for old in objects {
        let id = copy_of(old.id);
        let parent = copy_of(old.parent);
        let mut object =
            Object { id, parent, created_on: now, dropped_on: None, ..Object::clone(old) };
        // Its names now mean whatever the cloner puts there, so it must not act as a role beyond the cloner's.
        let acts_as_owner = object.routine().is_some()
            || object.properties.iceberg.is_some()
            || matches!(object.object_kind(), ObjectKind::View | ObjectKind::DynamicTable);
        if catalog.is_enforcing() && acts_as_owner && !rights.has_role(&object.owner) {
            object.owner.clone_from(&rights.role);
        }
        if let Some(Iceberg::External(table)) = &mut object.properties.iceberg {
            table.is_automatic = false;
        }
        // Without its source, a mirror's copy is an ordinary table.
        object.properties.mirror = object
            .properties
            .mirror
            .and_then(|it| Some(Mirror { source: *ids.get(&it.source)?, ..it }));
        object.properties.policies.iter_mut().for_each(|it| it.policy = copy_of(it.policy));
        for namespace in object.namespaces_mut() {
            let copy = catalog.container_of(namespace).and_then(|home| ids.get(&home));
            if let Some(copy) = copy.and_then(|home| edit.catalog.namespace_of(*home)) {
                *namespace = copy;
            }
        }
        match &mut object.kind {
            Kind::Table(layout) => layout.redirect(copy_of),
            Kind::Secret(_) => {}
            Kind::Source(source) => source.is_suspended = true,
            Kind::DynamicTable(table) => {
                // It keeps its rows, but knows no version of its new sources.
                table.revision += 1;
                table.suspend(Suspension::Cloned, now);
                let mut last = catalog.last_refresh(old.id).cloned();
                if let Some(last) = &mut last {
                    // Only a table with REFRESH USING goes on, from the sources that it had caught up with.
                    let goes_on = |(source, version): &(Id, Timestamp)| {
                        table.is_custom()
                            && at.is_none()
                            && (!ids.contains_key(source)
                                || before
                                    .snapshot
                                    .table(TableId(*source))
                                    .is_ok_and(|it| it.version_at(Timestamp::MAX) == *version))
                    };
                    last.versions = std::mem::take(&mut last.versions)
                        .into_iter()
                        .filter(goes_on)
                        .map(|(source, version)| (copy_of(source), version))
                        .collect();
                    last.data_timestamp = last.data_timestamp.min(at.unwrap_or(Timestamp::MAX));
                }
                edit.catalog.progress_mut(id).last = last;
            }
            Kind::Stream(stream) => {
                stream.source = copy_of(stream.source);
                stream.reads.iter_mut().for_each(|read| *read = copy_of(*read));
                edit.catalog
                    .offsets
                    .insert(id, Offset { at: before.at, shows_initial_rows: false });
            }
            Kind::Database | Kind::Schema | Kind::View(_) | Kind::Sequence(_) => {}
            Kind::Procedure(_) | Kind::Function(_) | Kind::FileFormat(_) => {}
            Kind::Stage(_) | Kind::ExternalTable(_) | Kind::Tag(_) | Kind::Policy(_) => {}
            Kind::Pipe(pipe) => {
                pipe.is_paused = true;
                if catalog.is_enforcing() {
                    object.owner.clone_from(&rights.role);
                }
            }
            Kind::Task(state) => {
                let mut definition = state.definition.clone();
                definition
                    .after
                    .iter_mut()
                    .chain(&mut definition.finalizes)
                    .for_each(|it| *it = copy_of(*it));
                definition
                    .alert
                    .iter_mut()
                    .flat_map(|it| &mut it.watches)
                    .for_each(|it| *it = copy_of(*it));
                *state =
                    Arc::new(TaskState { definition, is_edited: true, ..TaskState::default() });
            }
        }
        if object.layout().is_some() {
            edit.storage.clone_table(
                object.table_id(),
                old.table_id(),
                at.unwrap_or(Timestamp::MAX),
            );
        }
        edit.catalog.copy_counters(old.id, id);
        edit.catalog.copy_grants(old.id, id);
        edit.catalog.copy_tags(old.id, id, copy_of);
        if let Some(other) = edit.catalog.holder(&object) {
            let name = quote_identifier(&other.name);
            return Err(Error::unsupported(format_args!(
                "a clone from before {name} passed from one object to another by RENAME or SWAP"
            ))
            .with_hint("Clone the tables one by one, after UNDROP."));
        }
        edit.catalog.put(object);
        for (key, record) in
            catalog.load_records_of(old.id, "").filter(|(_, it)| at.is_none_or(|at| it.at <= at))
        {
            let record =
                Arc::new(LoadRecord { table: copy_of(record.table), ..LoadRecord::clone(record) });
            edit.catalog.change_load_records(LoadRecordChange::Remember(id, key.clone(), record));
        }
    }

    if catalog.account.access_control != AccessControl::Off {
        clone_roles(edit, source.id, clone.id, ids.values().copied());
    }
    Ok(())
}

/// Gives the clone of a database its own roles, which take over the grants on the copies.
fn clone_roles(edit: &mut Edit, source: Id, clone: Id, copies: impl Iterator<Item = Id>) {
    let follow = |key: &mut AccountKey| {
        if key.database == Some(source) {
            key.database = Some(clone);
        }
    };
    for mut role in Vec::from_iter(
        edit.catalog.account_objects.values().filter(|it| it.key.database == Some(source)).cloned(),
    ) {
        follow(&mut role.key);
        account::put_account_object(edit, role);
    }
    copies.for_each(|id| {
        edit.catalog.change_grants(id, |grants| {
            grants.iter_mut().for_each(|grant| follow(&mut grant.grantee))
        })
    });
    edit.catalog.change_grants(ACCOUNT, |grants| {
        for mut grant in
            Vec::from_iter(grants.iter().filter(|it| it.grantee.database == Some(source)).cloned())
        {
            follow(&mut grant.grantee);
            if let On::AccountObject(role) = &mut grant.on {
                follow(role);
            }
            grants.push(grant);
        }
    });
}

/// The history of a clone starts with its commit, whose time is known only afterwards. Until this
/// has moved them there, its streams are stale.
pub async fn start_streams(database: &Arc<Database>, clone: Id, at: Timestamp) -> Result<()> {
    let mut edit = database.edit().await;
    for object in edit.before.catalog.contents(clone) {
        if let Some(offset) = edit.catalog.offsets.get_mut(&object.id) {
            offset.at = offset.at.max(at);
        }
        if object.dynamic().is_some()
            && let Some(last) = &mut edit.catalog.progress_mut(object.id).last
        {
            last.versions
                .iter_mut()
                .filter(|(source, _)| **source > clone)
                .for_each(|(_, version)| *version = at);
        }
    }
    edit.commit().await.map(drop)
}
