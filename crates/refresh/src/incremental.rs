//! An incremental refresh: feeds a dataflow its sources' changes, and stages its own.
//!
//! The dataflow is the one that the last refresh left, or else one restored from a checkpoint.
//! Failing both, a new one is fed the whole of each source, and the stored rows with their weights
//! negated. What comes out is then still only the difference.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::BoxFuture;
use futures::stream::select_all;
use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Basis, Versions};
use snowmelt_database::read;
use snowmelt_database::threads::off_runtime;
use snowmelt_dataflow::{Changes, CheckpointStore, Dataflow, Outcome, SavedState};
use snowmelt_storage::{Projection, StagedWrite};
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};
use xxhash_rust::xxh3::Xxh3;

use crate::binding::definition;
use crate::checkpoints::with_checkpoint_store;
use crate::frozen::Detached;
use crate::job::{Job, RefreshStats};
use crate::planning::{Feed, IncrementalPlan, Sizes};
use crate::{feeding, recipe};

/// A dataflow between refreshes.
pub struct Running {
    dataflow: Dataflow,
    maintenance: IncrementalPlan,
    basis: Arc<Basis>,
    /// Ahead of the table's own versions while rows fail.
    fed: Versions,
    data_timestamp: Timestamp,
    /// The table's version that holds its output. None until the refresh has committed.
    published: Option<Timestamp>,
    detached: Detached,
    /// Some of its chunks may still prove to be damaged.
    is_restored: bool,
}

/// A dataflow's state as of a committed refresh.
pub struct Capture {
    pub state: BoxFuture<'static, Result<SavedState>>,
    pub metadata: CheckpointMetadata,
}

/// What a checkpoint is the state of: the rest of its [`Running`].
#[derive(Serialize, Deserialize)]
pub struct CheckpointMetadata {
    basis: Arc<Basis>,
    sizes: Sizes,
    versions: Versions,
    data_timestamp: Timestamp,
    published: Timestamp,
    detached: Detached,
    #[serde(default)]
    leaves_out: Option<String>,
}

/// The caller must drop `kept` unless it commits the write.
pub async fn refresh(
    job: &Job,
    maintenance: &IncrementalPlan,
    kept: &mut Option<Running>,
    work: &mut RefreshStats,
) -> Result<StagedWrite> {
    let region = job.frozen_region()?;
    // Why there is no dataflow to go on with, whenever there is none.
    let mut lost = String::from(match kept {
        _ if job.last.is_none() => "This is its first refresh.",
        Some(running) if running.basis != job.binding.basis => "The columns that it reads changed.",
        Some(_) => "Its operator state was lost, and no checkpoint fits.",
        None => "Its operator state was not in memory, and no checkpoint fits.",
    });
    let mut usable = kept.take().filter(|running| {
        running.basis == job.binding.basis
            && running.dataflow.is_alive()
            && job.can_follow(&running.fed)
    });
    if usable.is_none() && work.reinit_reason.is_none() {
        match Running::restore(job, maintenance, work).await {
            Ok(restored) => usable = restored,
            // The checkpoint is needed when the worker is back.
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => {
                tracing::info!(table = job.object.id, %error, "could not use a checkpoint");
                lost = format!("Its checkpoint could not be used: {}", error.message());
            }
        }
    }
    if let Some(running) = usable.as_mut().filter(|it| it.maintenance.is_outgrown(&job.sources)) {
        if running.maintenance.plan.fingerprint() == maintenance.plan.fingerprint() {
            running.maintenance = maintenance.clone();
        } else {
            usable = None;
            lost = "Its sources grew, so its joins were put in another order.".into();
        }
    }
    let mut maintenance = Cow::Borrowed(maintenance);
    loop {
        let mut running = match usable.take() {
            Some(running) => running.follow(job, &job.versions, work).await?,
            None => {
                work.reread_reason = Some(work.reinit_reason.clone().unwrap_or(lost));
                Running::rebuild(job, &maintenance, work).await?
            }
        };
        let outcome = match running.finish(job, job.sources.state.at).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            // The fault may lie in its files, or in a merge that failed long ago.
            Err(error)
                if running.is_restored || (error.kind() == ErrorKind::Storage && !work.rebuilt) =>
            {
                tracing::info!(table = job.object.id, %error, "lost operator state");
                lost = format!("Its operator state could not be used: {}", error.message());
                continue;
            }
            outcome => outcome?,
        };
        work.peak_state_bytes = running.dataflow.take_peak_bytes() as u64;
        let frozen_where = &definition(&job.object)?.frozen_where;
        let write = match (outcome, &region) {
            (Outcome::Failed(error), Some(_))
                if running.maintenance.leaves_out != *frozen_where =>
            {
                // Some regions cannot be maintained as a filter.
                if let Ok(active) = plan_again(job, Sizes::new(), frozen_where.clone()).await {
                    maintenance = Cow::Owned(active);
                    lost = "A row failed, so its frozen rows are now left out.".into();
                    continue;
                }
                Err(error)
            }
            (Outcome::Failed(error), _) => Err(error),
            (Outcome::Changed(changes), None) => Ok(stage(job, changes).await?),
            (Outcome::Changed(changes), Some(region)) => {
                let Some(write) =
                    region.stage(job.writer(), changes, &mut running.detached).await?
                else {
                    lost = "A row that had been frozen changed.".into();
                    continue;
                };
                Ok(write)
            }
        };
        *kept = Some(running);
        return write;
    }
}

impl Running {
    /// For one whose refresh has ended. False if that left nothing new to save.
    pub fn note_published(&mut self, version: impl FnOnce() -> Option<Timestamp>) -> bool {
        if self.published.is_some() || !self.dataflow.is_settled() {
            return false;
        }
        self.published = version();
        true
    }

    /// None while rows fail. Refreshes may go on meanwhile.
    pub fn snapshot(&self, is_last: bool) -> Option<Capture> {
        let metadata = CheckpointMetadata {
            published: self.published?,
            basis: self.basis.clone(),
            sizes: self.maintenance.sizes.clone(),
            versions: self.fed.clone(),
            data_timestamp: self.data_timestamp,
            detached: self.detached.clone(),
            leaves_out: self.maintenance.leaves_out.clone(),
        };
        if is_last {
            self.dataflow.shorten();
        }
        Some(Capture { state: self.dataflow.save(), metadata })
    }

    /// From the table's checkpoint, if it has one that can be brought to the table's last refresh.
    async fn restore(
        job: &Job,
        planned: &IncrementalPlan,
        work: &mut RefreshStats,
    ) -> Result<Option<Self>> {
        let Some((last, stored)) = &job.last else { return Ok(None) };
        let checkpoint =
            with_checkpoint_store(&job.refresher, job.object.id, |store| Ok(store.read()));
        let Some((state, metadata)) = checkpoint.await? else { return Ok(None) };
        let metadata: CheckpointMetadata =
            serde_json::from_str(&metadata).map_err(Error::internal)?;
        let is_current = metadata.published == stored.version_at(Timestamp::MAX)
            && metadata.versions == last.versions
            && (metadata.data_timestamp == last.data_timestamp || !job.binding.reads_clock);
        let fits = metadata.basis == job.binding.basis
            && metadata.basis == last.basis
            && metadata.data_timestamp <= last.data_timestamp
            && job.can_follow(&metadata.versions)
            && (is_current || can_catch_up(job, &metadata.versions, &last.versions)?);
        if !fits {
            return Ok(None);
        }
        // Today's sizes may order the joins otherwise.
        let maintenance = match state.is_of(&planned.plan) {
            true => planned.clone(),
            false => plan_again(job, metadata.sizes.clone(), metadata.leaves_out).await?,
        };
        let plan = maintenance.plan.clone();
        let recipe = recipe::write(job, &maintenance)?;
        let dataflow = Dataflow::restore(&job.refresher.pool, plan, recipe, state).await?;
        job.refresher.watch(job.object.id, &dataflow);
        let running = Self {
            dataflow,
            maintenance,
            basis: metadata.basis,
            fed: metadata.versions,
            data_timestamp: metadata.data_timestamp,
            published: None,
            detached: metadata.detached,
            is_restored: true,
        };
        if is_current {
            return Ok(Some(running));
        }
        // What comes out of these changes is in the table already.
        let mut running = running.follow(job, &last.versions, work).await?;
        match running.finish(job, last.data_timestamp).await? {
            Outcome::Changed(_) => Ok(Some(running)),
            Outcome::Failed(error) => Err(error),
        }
    }

    async fn rebuild(
        job: &Job,
        maintenance: &IncrementalPlan,
        work: &mut RefreshStats,
    ) -> Result<Self> {
        work.rebuilt = true;
        let store = with_checkpoint_store(&job.refresher, job.object.id, |store| {
            store.discard();
            Ok(store)
        });
        let mut dataflow = start(job, maintenance, &*store.await?).await?;
        job.refresher.watch(job.object.id, &dataflow);
        work.rows_read += load(job, maintenance, &mut dataflow).await?;
        Ok(Self {
            dataflow,
            maintenance: maintenance.clone(),
            basis: job.binding.basis.clone(),
            fed: job.versions.clone(),
            data_timestamp: job.sources.state.at,
            published: None,
            detached: Detached::default(),
            is_restored: false,
        })
    }

    async fn follow(
        mut self,
        job: &Job,
        versions: &Versions,
        work: &mut RefreshStats,
    ) -> Result<Self> {
        // Opened together, so that each source's change is worked out while another's is fed.
        let changes = self.maintenance.feeds.iter().map(|feed| {
            let from = self.fed[&feed.table];
            let to = versions[&feed.table];
            let input = feed.input;
            let changes = feeding::changes(&job.tables[&feed.table], from, to, &feed.projection)?;
            Ok(changes.map_ok(move |change| (input, change)))
        });
        let mut changes = select_all(changes.collect::<Result<Vec<_>>>()?);
        while let Some((input, change)) = changes.try_next().await? {
            work.rows_read += change.rows.num_rows() as u64;
            self.dataflow.feed(input, &change.rows, change.weight).await?;
        }
        Ok(Self { fed: versions.clone(), ..self })
    }

    async fn finish(&mut self, job: &Job, data_timestamp: Timestamp) -> Result<Outcome> {
        for Feed { input, table, .. } in &self.maintenance.feeds {
            // A column can be replaced by one of the same name without a new version.
            let mut hasher = Xxh3::new();
            self.fed[table].hash(&mut hasher);
            let sources = job.binding.lookups.iter().filter(|it| it.object.id == *table);
            for column in sources.filter_map(|it| it.object.layout()).flat_map(|it| &it.columns) {
                (&column.name, column.stored()).hash(&mut hasher);
            }
            self.dataflow.name_version(*input, hasher.digest128());
        }
        self.data_timestamp = data_timestamp;
        self.published = None;
        self.dataflow.set_clock(data_timestamp).await?;
        self.dataflow.finish().await
    }
}

async fn plan_again(
    job: &Job,
    sizes: Sizes,
    leaves_out: Option<String>,
) -> Result<IncrementalPlan> {
    let (object, sources) = (job.object.clone(), job.sources.clone());
    off_runtime(async move { IncrementalPlan::again(&object, &sources, &sizes, leaves_out) }).await
}

pub async fn start(
    job: &Job,
    maintenance: &IncrementalPlan,
    store: &CheckpointStore,
) -> Result<Dataflow> {
    let plan = maintenance.plan.clone();
    let recipe = recipe::write(job, maintenance)?;
    Dataflow::start(&job.refresher.pool, plan, recipe, Some(store)).await
}

/// Feeds a new dataflow its whole sources, and the stored rows to differ from. Gives the rows read
/// from the sources.
pub async fn load(
    job: &Job,
    maintenance: &IncrementalPlan,
    dataflow: &mut Dataflow,
) -> Result<u64> {
    let mut rows_read = 0;
    for feed in &maintenance.feeds {
        let table = &job.tables[&feed.table];
        let projection = feed.projection.clone();
        let mut batches = match job.sources.earlier.get(&feed.table) {
            Some(version) => read::scan(table, *version, projection)?,
            None => table.scan_once(projection),
        };
        while let Some(rows) = batches.try_next().await? {
            rows_read += rows.num_rows() as u64;
            dataflow.feed(feed.input, &feeding::with_origins(rows, &feed.projection)?, 1).await?;
        }
    }
    if let Some((_, stored)) = &job.last {
        let columns = job.binding.layout.stored();
        let mut batches = stored.scan_once(Projection { columns, row_id: true });
        while let Some(rows) = batches.try_next().await? {
            dataflow.already_published(&rows).await?;
        }
    }
    Ok(rows_read)
}

/// Whether it is sound to replay the refreshes that a checkpoint missed, and cheaper than a rebuild.
/// With a frozen region it is not: which rows they detached is unknown.
fn can_catch_up(job: &Job, saved: &Versions, consumed: &Versions) -> Result<bool> {
    let mut missed = 0;
    let mut held = 0;
    for (id, table) in &job.tables {
        let written = |versions: &Versions| {
            let (inserted, deleted) = table.rows_written_since(versions.get(id).copied());
            inserted + deleted
        };
        if saved.get(id) > consumed.get(id) {
            return Ok(false);
        }
        missed += written(saved).saturating_sub(written(consumed));
        held += table.row_count(Timestamp::MAX);
    }
    Ok(missed <= held && definition(&job.object)?.frozen_where.is_none())
}

async fn stage(job: &Job, changes: Changes) -> Result<StagedWrite> {
    let mut writer = job.writer();
    for change in changes {
        let change = change?;
        writer.delete(change.deleted.ids, change.deleted.columns).await?;
        writer.insert_with_ids(change.inserted.ids, change.inserted.columns).await?;
        tokio::task::coop::consume_budget().await;
    }
    writer.finish().await
}
