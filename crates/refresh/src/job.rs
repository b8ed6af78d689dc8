//! One table's refresh: deciding what it takes, and staging its change.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use snowmelt_catalog::{
    AccessControl, Basis, ConfiguredMode, Id, Object, RELEASE, Refreshed, Rights, Versions,
};
use snowmelt_database::read::Tracer;
use snowmelt_storage::{StagedWrite, Table, TableId, TableWriter};
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use crate::binding::{Binding, definition};
use crate::frozen::Region;
use crate::full;
use crate::incremental::{self, Running};
use crate::refresher::Refresher;
use crate::sources::Sources;

const UPGRADED: &str = "Another release of Snowmelt last refreshed it.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    NoData,
    Incremental,
    Full,
    Reinitialize,
    Custom,
}

/// What a refresh that succeeded did. Its JSON is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RefreshStats {
    pub action: Action,
    pub reinit_reason: Option<String>,
    pub rebuilt: bool,
    /// Why it read the whole of its sources rather than their changes, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reread_reason: Option<String>,
    pub rows_read: u64,
    pub inserted: u64,
    pub deleted: u64,
    pub parts_added: u64,
    pub peak_state_bytes: u64,
    pub changed_inputs: Vec<ChangedInput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedInput {
    pub name: String,
    pub kind: String,
    pub inserted: u64,
    pub deleted: u64,
}

/// Runs the statement of REFRESH USING, which takes the layers above this one.
pub trait CustomRefresh: Send + Sync {
    fn stage<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Vec<StagedWrite>>>;
}

/// A table that is to be brought to the data timestamp of `sources`.
pub struct Job {
    pub refresher: Arc<Refresher>,
    pub object: Arc<Object>,
    pub binding: Arc<Binding>,
    pub sources: Sources,
    /// What the table is the result of, and its rows, unless it is not initialised.
    pub last: Option<(Refreshed, Table)>,
    pub tables: BTreeMap<Id, Table>,
    /// The version to read of each of `tables`.
    pub versions: Versions,
}

impl Job {
    pub fn new(
        refresher: Arc<Refresher>,
        object: Arc<Object>,
        binding: Arc<Binding>,
        sources: Sources,
        last: Option<(Refreshed, Table)>,
    ) -> Result<Self> {
        let mut tables = BTreeMap::new();
        let mut versions = Versions::new();
        let catalog = &sources.state.catalog;
        if catalog.account.access_control != AccessControl::Off {
            binding.access.authorize(catalog)?;
            let warehouse = definition(&object)?.warehouse.as_deref();
            Rights::of_owner(catalog, &object.owner)
                .authorize_warehouse(warehouse)
                .map_err(|error| error.with_code("002725", "42501"))?;
        }
        for lookup in binding.lookups.iter().filter(|lookup| lookup.object.layout().is_some()) {
            let id = lookup.object.id;
            let state = sources.of(lookup.object.id);
            state.catalog.check_initialized(&lookup.object)?;
            // Its stored rows are what its owner sees, and every other reader has it computed afresh.
            let inputs = state
                .catalog
                .last_refresh(id)
                .filter(|_| lookup.object.is_materialized_view())
                .into_iter()
                .flat_map(|last| &last.basis.inputs);
            if inputs
                .filter_map(|input| catalog.get(input.id))
                .any(|table| !table.properties.policies.is_empty())
            {
                return Err(Error::unsupported(
                    "a materialized view over a table with a policy, as the source of a dynamic table",
                ));
            }
            let table = state.snapshot.table(TableId(id))?;
            versions.insert(id, table.version_at(Timestamp::MAX));
            tables.insert(id, table);
        }
        Ok(Self { refresher, object, binding, sources, last, tables, versions })
    }

    /// Decided from metadata alone.
    pub fn has_no_data(&self) -> bool {
        let is_same =
            |last: &Refreshed| last.versions == self.versions && last.basis == self.binding.basis;
        !self.binding.reads_clock
            && !self.is_upgrade()
            && self.last.as_ref().is_some_and(|(last, _)| is_same(last))
    }

    /// Whether another release computed the stored rows, which then have to be computed again.
    pub fn is_upgrade(&self) -> bool {
        self.last.as_ref().is_some_and(|(last, _)| last.is_of_another_release())
    }

    pub fn progress(&self) -> Refreshed {
        Refreshed {
            data_timestamp: self.sources.state.at,
            basis: self.binding.basis.clone(),
            versions: self.versions.clone(),
            release: Some(RELEASE.into()),
        }
    }

    /// Stages the table's change. On an error, `running` is kept only if it can go on.
    pub async fn stage(
        &self,
        running: &mut Option<Running>,
    ) -> Result<(Vec<StagedWrite>, RefreshStats)> {
        let mut work =
            RefreshStats { changed_inputs: self.changed_inputs(), ..RefreshStats::default() };
        let writes = match &self.binding.maintenance {
            Some(Ok(maintenance)) => {
                work.reinit_reason = self.reinit_reason();
                if work.reinit_reason.is_none() && self.is_cheaper_afresh(&work.changed_inputs)? {
                    work.reinit_reason = Some("More rows changed than the sources hold.".into());
                    *running = None;
                }
                let is_afresh = work.reinit_reason.is_some();
                work.action = if is_afresh { Action::Reinitialize } else { Action::Incremental };
                match incremental::refresh(self, maintenance, running, &mut work).await {
                    Ok(write) => vec![write],
                    Err(error) => return Err(self.traced(error).await),
                }
            }
            Some(Err(reason)) => {
                let error = reason.clone().context("It can no longer be refreshed incrementally");
                return Err(error.with_code("002766", "0A000"));
            }
            None if definition(&self.object)?.is_custom() => {
                work.action = Action::Custom;
                let runner = self
                    .refresher
                    .custom
                    .get()
                    .ok_or_else(|| Error::internal("nothing runs REFRESH USING"))?;
                runner.stage(self).await?
            }
            None => {
                *running = None;
                work.action = Action::Full;
                work.reread_reason = Some(self.full_reason()?);
                vec![full::refresh(self, &mut work).await?]
            }
        };
        for write in &writes {
            work.inserted += write.inserted();
            work.deleted += write.deleted();
            work.parts_added += write.parts();
        }
        Ok((writes, work))
    }

    /// The plan that computes the rows outside `region` afresh. It holds its snapshots and its time, and so
    /// serves only this refresh.
    pub async fn query(&self, region: &Option<Region>) -> Result<LogicalPlan> {
        let (_, plan) = Binding::stored(&self.object, &self.sources).await?;
        match region {
            Some(region) => region.active_part(plan),
            None => Ok(plan),
        }
    }

    pub fn column_names(&self) -> Vec<String> {
        self.binding.layout.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// A dataflow only counts its errors. The query fails on the same rows, and can say which they are.
    async fn traced(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Data
            && let Ok(region) = self.frozen_region()
            && let Ok(plan) = self.query(&region).await
        {
            return Tracer::new(&self.refresher.database, plan, self.column_names())
                .trace(error)
                .await;
        }
        error
    }

    pub fn writer(&self) -> TableWriter {
        self.refresher.database.writer(self.object.table_id(), &self.binding.layout)
    }

    /// The rows to leave alone. A first refresh has none, unless they were copied in.
    pub fn frozen_region(&self) -> Result<Option<Region>> {
        let table = definition(&self.object)?;
        let text = table
            .frozen_where
            .as_ref()
            .filter(|_| self.last.is_some() || table.backfill_from.is_some());
        text.map(|text| {
            Region::new(text, (&self.object.owner, table), &self.binding.layout, &self.sources)
        })
        .transpose()
    }

    /// Whether every source still has its changes since `versions`.
    pub fn can_follow(&self, versions: &Versions) -> bool {
        self.tables.iter().all(|(id, table)| {
            let range = table.oldest_readable()..=self.versions[id];
            versions.get(id).is_some_and(|version| range.contains(version))
        })
    }

    fn changed_inputs(&self) -> Vec<ChangedInput> {
        let changed = self.binding.lookups.iter().filter_map(|lookup| {
            let table = self.tables.get(&lookup.object.id)?;
            let consumed =
                self.last.as_ref().and_then(|(last, _)| last.versions.get(&lookup.object.id));
            let (inserted, deleted) = table.rows_written_since(consumed.copied());
            let name = lookup.name.to_string();
            let kind = lookup.object.kind_name();
            (inserted + deleted > 0).then_some(ChangedInput { name, kind, inserted, deleted })
        });
        changed.collect()
    }

    /// Only ADAPTIVE asks: after an overwrite, say, taking back every old row is the slower way.
    fn is_cheaper_afresh(&self, changed: &[ChangedInput]) -> Result<bool> {
        let is_adaptive = definition(&self.object)?.configured_mode == ConfiguredMode::Adaptive;
        let written: u64 = changed.iter().map(|input| input.inserted + input.deleted).sum();
        let held = self.tables.values().chain(self.last.iter().map(|(_, stored)| stored));
        let held: u64 = held.map(|table| table.row_count(Timestamp::MAX)).sum();
        let Some((last, _)) = self.last.as_ref().filter(|_| is_adaptive && written > held) else {
            return Ok(false);
        };
        // Most of the rows of a reload are likely to cancel.
        let is_reloaded = |(id, from): (&Id, &Timestamp)| {
            self.tables.get(id).is_some_and(|table| table.is_reloaded(*from, self.versions[id]))
        };
        Ok(!last.versions.iter().any(is_reloaded))
    }

    fn full_reason(&self) -> Result<String> {
        Ok(match &definition(&self.object)?.full_reason {
            _ if self.is_upgrade() => UPGRADED.into(),
            Some(why) => format!("Its refresh mode is FULL: {why}"),
            None => "Its refresh mode is FULL.".into(),
        })
    }

    fn reinit_reason(&self) -> Option<String> {
        let (last, _) = self.last.as_ref()?;
        difference(&last.basis, &self.binding.basis)
            .or_else(|| {
                let is_new = |id| !last.versions.contains_key(id);
                let has_expired =
                    !self.versions.keys().any(is_new) && !self.can_follow(&last.versions);
                has_expired.then(|| "The changes of a source are no longer kept.".into())
            })
            .or_else(|| self.is_upgrade().then(|| UPGRADED.into()))
    }
}

/// Why the stored rows say nothing of the new ones. A column that comes or goes is no reason.
fn difference(old: &Basis, new: &Basis) -> Option<String> {
    if old.revision != new.revision {
        return Some("The definition of the dynamic table changed.".into());
    }
    if old.policies != new.policies {
        return Some("A policy on a source changed, or the roles that it applies to.".into());
    }
    for input in &new.inputs {
        let name = &input.name;
        let Some(before) = old.inputs.iter().find(|before| before.name == *name) else { continue };
        if before.id != input.id {
            return Some(format!("'{name}' was replaced."));
        }
        let Some((before, now)) = before.columns.as_ref().zip(input.columns.as_ref()) else {
            continue;
        };
        let mut old_places = Vec::new();
        for (column, stored) in now {
            let Some(place) = before.iter().position(|(old, _)| old == column) else { continue };
            if before[place].1.id != stored.id {
                return Some(format!("The column {column} of '{name}' was replaced."));
            }
            old_places.push(place);
        }
        if !old_places.is_sorted() {
            return Some(format!("The columns of '{name}' changed their order."));
        }
    }
    let is_old = new.output.iter().map(|column| old.output.iter().any(|old| old.id == column.id));
    let has_shifted = is_old.skip_while(|is_old| *is_old).any(|is_old| is_old);
    has_shifted.then(|| "A new column comes before older ones.".into())
}

pub fn redefined() -> Error {
    Error::new(ErrorKind::Cancelled, "It was dropped or redefined meanwhile.")
        .with_code("002724", "57014")
}
