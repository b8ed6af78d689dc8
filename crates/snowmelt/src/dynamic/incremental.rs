//! An incremental refresh: feeds a dataflow its sources' changes, and stages its own.
//!
//! Without a dataflow that can go on, a new one is fed the whole of each source, and the stored rows
//! with their weights negated. What comes out is then still only the difference.

use std::sync::Arc;

use futures::TryStreamExt;
use futures::stream::select_all;
use snowmelt_dataflow::{Changes, Dataflow, Outcome};
use snowmelt_storage::{Projection, StagedWrite};
use snowmelt_types::Result;

use super::binding::Maintenance;
use super::frozen::Detached;
use super::refresh::{Job, Work};
use crate::catalog::{Basis, Versions};

/// A dataflow between refreshes.
pub struct Running {
    dataflow: Dataflow,
    maintenance: Maintenance,
    basis: Arc<Basis>,
    /// Ahead of the table's own versions while rows fail.
    fed: Versions,
    detached: Detached,
}

/// The caller must drop `kept` unless it commits the write.
pub async fn refresh(
    job: &Job,
    maintenance: &Maintenance,
    kept: &mut Option<Running>,
    work: &mut Work,
) -> Result<StagedWrite> {
    let region = job.frozen_region()?;
    let mut usable = kept.take().filter(|running| {
        running.basis == job.binding.basis
            && running.dataflow.is_alive()
            && job.can_follow(&running.fed)
    });
    if let Some(running) = usable.as_mut().filter(|it| it.maintenance.is_outgrown(&job.sources)) {
        if running.maintenance.plan.fingerprint() == maintenance.plan.fingerprint() {
            running.maintenance = maintenance.clone();
        } else {
            usable = None;
        }
    }
    loop {
        let mut running = match usable.take() {
            Some(running) => running.follow(job, work).await?,
            None => Running::rebuild(job, maintenance, work).await?,
        };
        running.dataflow.set_clock(job.sources.state.at).await?;
        let outcome = running.dataflow.finish().await?;
        work.peak_state_bytes = running.dataflow.take_peak_bytes() as u64;
        let write = match (outcome, &region) {
            (Outcome::Failed(error), _) => Err(error),
            (Outcome::Changed(changes), None) => Ok(stage(job, changes).await?),
            (Outcome::Changed(changes), Some(region)) => {
                let Some(write) =
                    region.stage(job.writer(), changes, &mut running.detached).await?
                else {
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
    async fn rebuild(job: &Job, maintenance: &Maintenance, work: &mut Work) -> Result<Self> {
        work.rebuilt = true;
        let mut dataflow = Dataflow::start(&job.database.pool, maintenance.plan.clone()).await?;
        job.database.refresher.watch(job.object.id, dataflow.gauge());
        for feed in &maintenance.feeds {
            let mut batches = job.tables[&feed.table].scan_once(feed.projection.clone());
            while let Some(rows) = batches.try_next().await? {
                work.rows_read += rows.num_rows() as u64;
                dataflow.feed(feed.input, &rows, 1).await?;
            }
        }
        if let Some((_, stored)) = &job.last {
            let columns = job.binding.layout.stored();
            let mut batches = stored.scan_once(Projection { columns, row_id: true });
            while let Some(rows) = batches.try_next().await? {
                dataflow.already_published(&rows).await?;
            }
        }
        Ok(Self {
            dataflow,
            maintenance: maintenance.clone(),
            basis: job.binding.basis.clone(),
            fed: job.versions.clone(),
            detached: Detached::default(),
        })
    }

    async fn follow(mut self, job: &Job, work: &mut Work) -> Result<Self> {
        // Opened together, so that each source's change is worked out while another's is fed.
        let changes = self.maintenance.feeds.iter().map(|feed| {
            let (from, to, input) = (self.fed[&feed.table], job.versions[&feed.table], feed.input);
            let changes = job.tables[&feed.table].changes(from, to, feed.projection.clone())?;
            Ok(changes.map_ok(move |change| (input, change)))
        });
        let mut changes = select_all(changes.collect::<Result<Vec<_>>>()?);
        while let Some((input, change)) = changes.try_next().await? {
            work.rows_read += change.rows.num_rows() as u64;
            self.dataflow.feed(input, &change.rows, change.weight).await?;
        }
        Ok(Self { fed: job.versions.clone(), ..self })
    }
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
