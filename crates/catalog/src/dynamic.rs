//! A dynamic table's definition, and how far it has come. Their JSON is part of the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use snowmelt_functions::TimeSettings;
use snowmelt_storage::StoredColumn;
use snowmelt_types::{QualifiedName, Timestamp};

use crate::Catalog;
use crate::object::{Definition, Id, Layout};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DynamicTable {
    pub query: Definition,
    /// Counts the changes after which the table has to be reinitialised.
    pub revision: u64,
    pub layout: Layout,
    pub lag: Lag,
    /// Whether SCHEDULER was ever written, since SHOW gives NULL if not.
    pub names_scheduler: bool,
    pub configured_mode: ConfiguredMode,
    pub is_incremental: bool,
    /// Why AUTO chose FULL.
    pub full_reason: Option<String>,
    pub initializes_on_create: bool,
    pub warehouse: Option<String>,
    pub initialization_warehouse: Option<String>,
    pub frozen_where: Option<String>,
    /// Only its own. One that it inherits follows from the graph.
    pub suspension: Option<Suspension>,
    pub last_suspended_on: Option<Timestamp>,
    pub resumed_on: Option<Timestamp>,
    /// Those of the session that defined it.
    #[serde(default = "TimeSettings::utc", skip_serializing_if = "TimeSettings::is_default")]
    pub settings: TimeSettings,
    #[serde(default)]
    pub is_materialized_view: bool,
    /// The table that its first rows were copied from.
    #[serde(default)]
    pub backfill_from: Option<QualifiedName>,
    /// Where the first refresh under REFRESH USING starts to read changes, unless it reads all rows.
    #[serde(default)]
    pub start_at: Option<Timestamp>,
}

impl DynamicTable {
    /// Whether the text of its query is that of REFRESH USING.
    pub fn is_custom(&self) -> bool {
        self.configured_mode == ConfiguredMode::Custom
    }

    pub fn suspend(&mut self, reason: Suspension, now: Timestamp) {
        if self.suspension.is_none() {
            self.suspension = Some(reason);
            self.last_suspended_on = Some(now);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lag {
    Millis(u64),
    Downstream,
    SchedulerDisabled,
}

impl Lag {
    pub fn interval(self) -> Option<Duration> {
        if let Self::Millis(millis) = self { Some(Duration::from_millis(millis)) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfiguredMode {
    Auto,
    Full,
    Incremental,
    Adaptive,
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suspension {
    User,
    Errors,
    Cloned,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// `None` until the table is initialised.
    pub last: Option<Refreshed>,
    /// Scheduled failures since the last success.
    pub failures: u32,
    /// The data timestamp of the last scheduled refresh that failed. Its tick is not tried again.
    pub failed_tick: Option<Timestamp>,
    /// How many entries its history has ever had.
    pub logged: u64,
    /// When and why its place in the graph last changed, if it has since its creation.
    pub placed: Option<(Timestamp, Vec<String>)>,
}

/// What the stored rows are the result of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refreshed {
    pub data_timestamp: Timestamp,
    pub basis: Arc<Basis>,
    pub versions: Versions,
    /// The release that computed them. Release 0.1.0 neither writes nor keeps this field.
    #[serde(default)]
    pub release: Option<String>,
}

/// This release of Snowmelt.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

impl Refreshed {
    /// If so, the same query over the same rows may now have another result.
    pub fn is_of_another_release(&self) -> bool {
        self.release.as_deref() != Some(RELEASE)
    }
}

/// The version of each source table.
pub type Versions = BTreeMap<Id, Timestamp>;

/// What a definition meant when it was bound. While this stays the same, so does the meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub revision: u64,
    pub inputs: Vec<Input>,
    pub output: Vec<StoredColumn>,
    /// The policies on its sources, and the roles that they were applied for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
}

/// A table or a view that a definition reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub name: QualifiedName,
    pub id: Id,
    pub is_boundary: bool,
    /// The columns that are used, in their order, on which `*` depends. `None` for a view.
    pub columns: Option<Vec<(String, StoredColumn)>>,
    /// The name, type and expression of each of its virtual columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub virtual_columns: Vec<String>,
}

impl Input {
    /// Whether its name still stands for the same object, with the same columns for every reader.
    pub fn is_current(&self, catalog: &Catalog) -> bool {
        let Some(object) = catalog
            .live(self.id)
            .filter(|it| catalog.name_of(it) == self.name && it.properties.policies.is_empty())
        else {
            return false;
        };
        let Some((layout, used)) = object.layout().zip(self.columns.as_ref()) else { return true };
        let is_kept = |(name, stored): &(String, StoredColumn)| {
            layout.find(name).is_some_and(|it| it.stored() == *stored)
        };
        used.iter().all(is_kept) && layout.virtual_texts() == self.virtual_columns
    }
}
