//! How long history and dropped objects are kept.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use snowmelt_types::Timestamp;

use crate::Catalog;
use crate::object::{Id, Kind, Object};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DEFAULT_RETENTION_DAYS: u32 = 1;
const DEFAULT_EXTENSION_DAYS: u32 = 14;

impl Catalog {
    /// How far back time travel and UNDROP reach.
    pub fn retention_days(&self, object: &Object) -> u32 {
        let set = self.lineage(object).find_map(|above| above.properties.retention_days);
        let days = set.or(self.account.retention_days).unwrap_or(DEFAULT_RETENTION_DAYS);
        let is_transient = self.lineage(object).any(|above| above.properties.transient);
        if is_transient { days.min(1) } else { days }
    }

    /// How long a stream or a dynamic table that has fallen behind can hold a table's history.
    pub fn longest_hold(&self, object: &Object) -> Duration {
        let set = self.lineage(object).find_map(|above| above.properties.max_extension_days);
        let days = set.or(self.account.max_extension_days).unwrap_or(DEFAULT_EXTENSION_DAYS);
        DAY * days.max(self.retention_days(object))
    }

    /// Each stored table, with the oldest time at which it must stay readable.
    /// `pins` are what readers outside the catalog hold.
    pub fn horizons(&self, now: Timestamp, pins: Vec<(Id, Timestamp)>) -> Vec<(Id, Timestamp)> {
        let mut held = HashMap::<Id, Timestamp>::default();
        let mut hold = |table: Id, at: Timestamp| {
            held.entry(table).and_modify(|oldest| *oldest = at.min(*oldest)).or_insert(at);
        };
        pins.into_iter().for_each(|(table, at)| hold(table, at));
        for last in self.progress.values().filter_map(|progress| progress.last.as_ref()) {
            // An earlier version was still the newest at the data timestamp.
            for (table, version) in &last.versions {
                hold(*table, last.data_timestamp.max(*version));
            }
        }
        for (id, offset) in &self.offsets {
            let Some(object) = self.get(*id) else { continue };
            if let Kind::Stream(stream) = &object.kind {
                stream.reads.iter().for_each(|table| hold(*table, offset.at));
            } else if let Kind::Task(task) = &object.kind {
                task.definition
                    .alert
                    .iter()
                    .flat_map(|it| it.watches)
                    .for_each(|table| hold(table, offset.at));
            }
        }
        let horizon = |table: &Arc<Object>| {
            let retained = now.minus(DAY * self.retention_days(table));
            let wanted = held.get(&table.id).map_or(retained, |held| retained.min(*held));
            let wanted =
                self.positions.held_version(table.id).map_or(wanted, |held| held.min(wanted));
            (table.id, wanted.max(now.minus(self.longest_hold(table))))
        };
        let tables = || self.all().filter(|object| object.layout().is_some());
        let side_tables =
            tables().filter_map(|table| Some((self.positions.side_table(table.id)?.0, now)));
        tables().map(horizon).chain(side_tables).collect()
    }

    /// Whether an object was dropped too long ago for UNDROP.
    pub fn has_expired(&self, object: &Object, now: Timestamp) -> bool {
        object.dropped_on.is_some_and(|at| now.since(at) >= DAY * self.retention_days(object))
    }

    /// Removes the objects that have expired, and all within them. False if there were none.
    pub fn purge(&mut self, now: Timestamp) -> bool {
        let is_gone =
            |object: &&Arc<Object>| self.lineage(object).any(|above| self.has_expired(above, now));
        let gone: Vec<Id> = self.all().filter(is_gone).map(|object| object.id).collect();
        gone.iter().for_each(|id| self.remove(*id));
        !gone.is_empty()
    }
}
