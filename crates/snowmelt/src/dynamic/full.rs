//! A full refresh: runs the query, and replaces every row that is not frozen.

use arrow::array::AsArray;
use futures::TryStreamExt;
use snowmelt_storage::{Projection, StagedWrite};
use snowmelt_types::{Result, Timestamp};

use super::binding::Binding;
use super::refresh::{Job, Work};
use crate::read;

pub async fn refresh(job: &Job, work: &mut Work) -> Result<StagedWrite> {
    // A plan holds its snapshots and its time, and so serves only once.
    let (_, plan) = Binding::new(&job.object, &job.sources)?;
    let (region, mut writer) = (job.frozen_region()?, job.writer());
    work.rows_read = job.tables.values().map(|table| table.row_count(Timestamp::MAX)).sum();
    match (&job.last, &region) {
        (Some((_, stored)), Some(region)) => {
            let columns = job.binding.layout.stored();
            let mut batches =
                read::scan(stored, Timestamp::MAX, Projection { columns, row_id: true })?;
            while let Some(rows) = batches.try_next().await? {
                let mut active = region.active_rows(rows.columns())?;
                let ids = active.remove(active.len() - 1);
                writer.delete(ids.as_fixed_size_binary().clone(), active).await?;
            }
        }
        (Some((_, stored)), None) => {
            work.deleted = stored.row_count(Timestamp::MAX);
            writer.truncate();
        }
        (None, _) => {}
    }
    let mut batches = read::run(&job.database, &plan).await?;
    while let Some(rows) = batches.try_next().await? {
        let rows = rows.columns();
        writer.insert(region.as_ref().map_or(Ok(rows.to_vec()), |r| r.active_rows(rows))?).await?;
    }
    writer.finish().await
}
