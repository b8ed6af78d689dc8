//! The catalog as records in storage: `account`, and for the rest a kind and an id, as in `object/7`.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use snowmelt_storage::Commit;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use crate::Catalog;
use crate::object::{Id, Kind, Object, Properties};
use crate::task::TaskState;

/// Adds to `commit` all that turns the `saved` catalog into `catalog`.
pub fn save_catalog(catalog: &Catalog, saved: &Catalog, commit: &mut Commit) -> Result<()> {
    if catalog.account != saved.account {
        commit.put_record("account", encode(&catalog.account)?);
    }
    for difference in saved.objects.diff(&catalog.objects) {
        match difference {
            DiffItem::Add(id, object) | DiffItem::Update { new: (id, object), .. } => {
                match TaskRecord::of(object) {
                    Some(task) => commit.put_record(format!("task/{id}"), encode(&task)?),
                    None => commit.put_record(format!("object/{id}"), encode(object)?),
                }
            }
            DiffItem::Remove(id, object) if matches!(object.kind, Kind::Task(_)) => {
                commit.remove_record(format!("task/{id}"))
            }
            DiffItem::Remove(id, object) => {
                commit.remove_record(format!("object/{id}"));
                commit.drop_table(object.table_id());
            }
        }
    }
    save_map("progress", &saved.progress, &catalog.progress, commit)?;

    save_map("task_progress", &saved.task_progress, &catalog.task_progress, commit)?;
    save_map("task_run", &saved.task_runs, &catalog.task_runs, commit)?;
    // Warehouses and users are stored as roles are.
    save_map("role", &saved.account_objects, &catalog.account_objects, commit)?;
    save_map("grants", &saved.grants, &catalog.grants, commit)?;
    save_map("denial", &saved.denials, &catalog.denials, commit)?;
    save_map("tags", &saved.tag_values, &catalog.tag_values, commit)?;
    save_map("counters", &saved.counters, &catalog.counters, commit)?;
    for difference in saved.load_records.diff(&catalog.load_records) {
        match difference {
            DiffItem::Add((id, file), record)
            | DiffItem::Update { new: ((id, file), record), .. } => {
                // The prefix is part of the stored format.
                commit.put_record(format!("intake/{id}/{file}"), encode(record)?);
            }
            DiffItem::Remove((id, file), _) => commit.remove_record(format!("intake/{id}/{file}")),
        }
    }
    for difference in saved.positions.0.diff(&catalog.positions.0) {
        match difference {
            DiffItem::Add((id, key), text) | DiffItem::Update { new: ((id, key), text), .. } => {
                commit.put_record(format!("position/{id}/{key}"), &**text)
            }
            DiffItem::Remove((id, key), _) => {
                commit.remove_record(format!("position/{id}/{key}"));
                saved
                    .positions
                    .side_table(*id)
                    .filter(|_| key == crate::SIDE_TABLE)
                    .into_iter()
                    .for_each(|table| commit.drop_table(table));
            }
        }
    }
    save_map("offset", &saved.offsets, &catalog.offsets, commit)
}

/// How a task is stored.
#[derive(Serialize, Deserialize)]
struct TaskRecord {
    id: Id,
    schema: Id,
    name: String,
    owner: String,
    created_on: Timestamp,
    #[serde(flatten)]
    state: Arc<TaskState>,
}

impl TaskRecord {
    fn of(object: &Object) -> Option<Self> {
        let Kind::Task(state) = &object.kind else { return None };
        Some(Self {
            id: object.id,
            schema: object.parent,
            name: object.name.clone(),
            owner: object.owner.clone(),
            created_on: object.created_on,
            state: state.clone(),
        })
    }
}

impl From<TaskRecord> for Object {
    fn from(TaskRecord { id, schema, name, owner, created_on, state }: TaskRecord) -> Self {
        Self {
            id,
            parent: schema,
            name,
            owner,
            created_on,
            dropped_on: None,
            properties: Properties::default(),
            kind: Kind::Task(state),
        }
    }
}

fn save_map<T: Serialize + PartialEq>(
    kind: &str,
    old: &OrdMap<Id, T>,
    new: &OrdMap<Id, T>,
    commit: &mut Commit,
) -> Result<()> {
    for difference in old.diff(new) {
        match difference {
            DiffItem::Add(id, value) | DiffItem::Update { new: (id, value), .. } => {
                commit.put_record(format!("{kind}/{id}"), encode(value)?);
            }
            DiffItem::Remove(id, _) => commit.remove_record(format!("{kind}/{id}")),
        }
    }
    Ok(())
}

pub fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub fn decode<T: DeserializeOwned>(key: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| unreadable(key, cause))
}

fn unreadable(key: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("The record '{key}' cannot be read: {cause}."))
        .with_hint("The database is damaged, or was written by a newer release.")
}

pub fn load_catalog(records: Vec<(String, String)>) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    let keyed = |text: &str| {
        text.split_once('/').and_then(|(id, key)| Some((id.parse::<Id>().ok()?, key.to_owned())))
    };
    for (key, value) in &records {
        let (kind, id) = key.split_once('/').unwrap_or((key, ""));
        match (kind, id.parse::<Id>()) {
            ("account", _) => catalog.account = decode(key, value)?,
            ("object", _) => catalog.put(decode(key, value)?),
            ("progress", Ok(id)) => drop(catalog.progress.insert(id, decode(key, value)?)),
            ("offset", Ok(id)) => drop(catalog.offsets.insert(id, decode(key, value)?)),
            ("task", _) => catalog.put(decode::<TaskRecord>(key, value)?.into()),
            ("task_progress", Ok(id)) => {
                drop(catalog.task_progress.insert(id, decode(key, value)?))
            }
            ("task_run", Ok(id)) => drop(catalog.task_runs.insert(id, decode(key, value)?)),
            ("role", Ok(id)) => drop(catalog.account_objects.insert(id, decode(key, value)?)),
            ("grants", Ok(id)) => drop(catalog.grants.insert(id, decode(key, value)?)),
            ("denial", Ok(id)) => drop(catalog.denials.insert(id, decode(key, value)?)),
            ("tags", Ok(id)) => drop(catalog.tag_values.insert(id, decode(key, value)?)),
            ("counters", Ok(id)) => drop(catalog.counters.insert(id, decode(key, value)?)),
            ("intake", _) if let Some(file) = keyed(id) => {
                drop(catalog.load_records.insert(file, decode(key, value)?))
            }
            ("position", _) if let Some(own) = keyed(id) => {
                drop(catalog.positions.0.insert(own, value.as_str().into()))
            }
            _ => return Err(unreadable(key, "it is of no known kind")),
        }
    }
    Ok(catalog)
}
