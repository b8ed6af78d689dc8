//! CLONE of a schema or a database. No row is copied, and nothing in the clone starts by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use snowmelt_catalog::{
    Id, Kind, LoadRecord, LoadRecordChange, Object, Offset, Suspension, Task, TaskState,
};
use snowmelt_database::{Database, Edit};
use snowmelt_types::{Result, Timestamp};

/// Fills a new container with copies of what the source held before this edit. Whatever referred
/// to something within the source refers to its copy.
pub async fn clone_contents(edit: &mut Edit, source: &Object, clone: &Object) -> Result<()> {
    let before = edit.moment();
    let catalog = &before.catalog;
    let now = edit.now;
    let schemas = catalog.children(source.id).filter(|object| object.kind == Kind::Schema);
    let mut objects = Vec::from_iter(schemas.chain(catalog.contents(source.id)));
    // Tasks that are ready together start in the order of their ids, which their copies keep.
    objects.sort_by_key(|object| Task::of(object).map(|task| task.id));
    let new_id = || edit.database.store.new_table_id().0;
    let mut ids = BTreeMap::from_iter(objects.iter().map(|object| (object.id, new_id())));
    ids.insert(source.id, clone.id);

    let copy_of = |id: Id| ids.get(&id).copied().unwrap_or(id);

    for old in objects {
        let id = copy_of(old.id);
        let parent = copy_of(old.parent);
        let mut object = Object { id, parent, created_on: now, ..Object::clone(old) };
        for namespace in object.namespaces_mut() {
            let copy = catalog.container_of(namespace).and_then(|home| ids.get(&home));
            if let Some(copy) = copy.and_then(|home| edit.catalog.namespace_of(*home)) {
                *namespace = copy;
            }
        }
        match &mut object.kind {
            Kind::Table(layout) => layout.redirect(copy_of),
            Kind::DynamicTable(table) => {
                // It keeps its rows, but knows no version of its new sources.
                table.revision += 1;
                table.suspend(Suspension::User, now);
                let mut last = catalog.last_refresh(old.id).cloned();
                last.iter_mut().for_each(|last| last.versions.clear());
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
            Kind::Stage(_) | Kind::ExternalTable(_) => {}
            Kind::Pipe(pipe) => pipe.is_paused = true,
            Kind::Task(state) => {
                let mut definition = state.definition.clone();
                definition
                    .after
                    .iter_mut()
                    .chain(&mut definition.finalizes)
                    .for_each(|it| *it = copy_of(*it));
                *state =
                    Arc::new(TaskState { definition, is_edited: true, ..TaskState::default() });
            }
        }
        if object.layout().is_some() {
            edit.storage.clone_table(object.table_id(), old.table_id(), Timestamp::MAX);
        }
        edit.catalog.copy_counters(old.id, id);
        edit.catalog.copy_grants(old.id, id);
        edit.catalog.put(object);
        for (key, record) in catalog.load_records_of(old.id, "") {
            let record =
                Arc::new(LoadRecord { table: copy_of(record.table), ..LoadRecord::clone(record) });
            edit.catalog.change_load_records(LoadRecordChange::Remember(id, key.clone(), record));
        }
    }

    Ok(())
}

/// The history of a clone starts with its commit, whose time is known only afterwards. Until this
/// has moved them there, its streams are stale.
pub async fn start_streams(database: &Arc<Database>, clone: Id, at: Timestamp) -> Result<()> {
    let mut edit = database.edit().await;
    for object in edit.before.catalog.contents(clone) {
        if let Some(offset) = edit.catalog.offsets.get_mut(&object.id) {
            offset.at = offset.at.max(at);
        }
    }
    edit.commit().await.map(drop)
}
