//! The log of how the graph of dynamic tables has changed. Its JSON is part of the stored format.
//!
//! Only entries that have ended are logged, at the time of their end. A table's current entry is
//! read off the catalog, so it outlives the log's seven days.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Catalog, DynamicTable, Id, Lag, Object, Suspension, encode};
use snowmelt_database::{Edit, LogChange, State};
use snowmelt_types::{QualifiedName, Result, Timestamp};

use crate::lineage::Lineage;
use crate::refresher::Refresher;

pub const LOG: &str = "graph";

/// A table's place in the graph.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphNode {
    pub name: QualifiedName,
    pub inputs: Vec<Edge>,
    pub lag: Lag,
    /// Its own, or the one that it inherits.
    pub lag_millis: Option<u64>,
    pub query: String,
    pub warehouse: Option<String>,
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub name: String,
    pub kind: String,
    pub is_boundary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scheduling {
    pub suspension: Option<Suspension>,
    /// The table that the suspension is inherited from.
    pub upstream: Option<String>,
    pub suspended_on: Option<Timestamp>,
    pub resumed_on: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GraphRecord {
    pub place: GraphNode,
    pub valid_from: Timestamp,
    pub valid_to: Option<Timestamp>,
    pub triggers: Vec<String>,
}

impl Scheduling {
    pub fn of(lineage: &Lineage, object: &Object, table: &DynamicTable) -> Self {
        let cause = lineage.graph.suspended_by(object.id).and_then(|id| lineage.catalog.get(id));
        let suspended = cause.and_then(|cause| cause.dynamic());
        let upstream = cause.filter(|cause| cause.id != object.id);
        Self {
            suspension: suspended.and_then(|table| table.suspension),
            upstream: upstream.map(|cause| lineage.catalog.name_of(cause).to_string()),
            suspended_on: suspended.unwrap_or(table).last_suspended_on,
            resumed_on: table.resumed_on,
        }
    }

    pub fn state(&self) -> &'static str {
        if self.suspension.is_some() { "SUSPENDED" } else { "ACTIVE" }
    }
}

impl GraphNode {
    fn of(lineage: &Lineage, object: &Object, table: &DynamicTable) -> Self {
        let inputs = lineage.inputs(object.id).iter().filter(|lookup| !lookup.is_function());
        let inputs = inputs.map(|lookup| Edge {
            name: lookup.name.to_string(),
            kind: lookup.object.kind_name(),
            is_boundary: lookup.is_boundary,
        });
        Self {
            name: lineage.catalog.name_of(object),
            inputs: inputs.collect(),
            lag: table.lag,
            lag_millis: lineage.graph.lag(object.id).map(|lag| lag.as_millis() as u64),
            query: table.query.text.clone(),
            warehouse: table.warehouse.clone(),
            scheduling: Scheduling::of(lineage, object, table),
        }
    }

    fn triggers_since(&self, old: &Self) -> Vec<String> {
        let was = old.scheduling.suspension.is_some();
        let is = self.scheduling.suspension.is_some();
        let triggers = [
            (old.lag != self.lag, "ALTER_TARGET_LAG"),
            (is && !was, "SUSPEND"),
            (was && !is, "RESUME"),
            (old.warehouse != self.warehouse, "ALTER_WAREHOUSE"),
        ];
        let fired = triggers.into_iter().filter(|(fired, _)| *fired).map(|(_, name)| name.into());
        Some(Vec::from_iter(fired)).filter(|fired| !fired.is_empty()).unwrap_or(vec!["NONE".into()])
    }
}

/// Each live table's current entry.
pub fn current(lineage: &Lineage, catalog: &Catalog) -> BTreeMap<Id, GraphRecord> {
    let entry = |(object, table): (&Arc<Object>, _)| {
        let since = catalog.progress.get(&object.id).and_then(|progress| progress.placed.clone());
        let (valid_from, triggers) =
            since.unwrap_or_else(|| (object.created_on, vec!["CREATE_DYNAMIC_TABLE".into()]));
        let place = GraphNode::of(lineage, object, table);
        (object.id, GraphRecord { place, valid_from, valid_to: None, triggers })
    };
    lineage.tables().map(entry).collect()
}

/// Ends the entries that an edit outdates.
pub fn record(refresher: &Refresher, edit: &mut Edit) -> Result<()> {
    if edit.catalog.has_same_objects(&edit.before.catalog) {
        return Ok(());
    }
    let before = refresher.lineage(&edit.before);
    let after = refresher.lineage(&State { catalog: edit.catalog.clone(), ..edit.before.clone() });
    if Arc::ptr_eq(&before.graph, &after.graph) {
        return Ok(());
    }
    let before = current(&before, &edit.before.catalog);
    let after = current(&after, &edit.catalog);
    for (id, old) in before {
        match after.get(&id) {
            Some(new) if new.place == old.place => continue,
            Some(new) => {
                let triggers = new.place.triggers_since(&old.place);
                edit.catalog.progress_mut(id).placed = Some((edit.now, triggers));
            }
            None => {}
        }
        let body = encode(&GraphRecord { valid_to: Some(edit.now), ..old })?;
        edit.notes.push(LogChange::Append { log: LOG, subject: id, at: edit.now, body });
    }
    Ok(())
}
