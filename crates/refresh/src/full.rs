//! A full refresh: runs the query, and replaces every row that is not frozen. If the query has a
//! unique key, that is a reload, so the tables downstream get only the rows that differ.
//!
//! After an upgrade it replaces only the rows that differ. No source need have changed then, and new
//! row ids would show as changes in the streams of the tables downstream.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::not;
use futures::TryStreamExt;
use snowmelt_database::output::Batches;
use snowmelt_database::threads::off_runtime;
use snowmelt_database::{read, reloads};
use snowmelt_storage::{Projection, StagedWrite, Table, TableWriter};
use snowmelt_types::{Result, Timestamp};

use crate::difference::Unmatched;
use crate::frozen::{Region, keep};
use crate::job::{Job, RefreshStats};
use crate::unique_keys::unique_key;

pub async fn refresh(job: &Job, work: &mut RefreshStats) -> Result<StagedWrite> {
    let region = job.frozen_region()?;
    let plan = job.query(&region).await?;
    let run = || read::run_as(&job.refresher.database, &plan, job.column_names());
    let mut writer = job.writer();
    work.rows_read = job.tables.values().map(|table| table.row_count(Timestamp::MAX)).sum();
    let mut reload = None;
    match (&job.last, &region) {
        (Some((_, stored)), _) if job.is_upgrade() => {
            let computed = run().await?;
            write_difference(job, stored, computed, &region, &mut writer).await?;
            return writer.finish().await;
        }
        (Some((_, stored)), Some(_)) => {
            let mut batches = scan(job, stored, true)?;
            while let Some(rows) = batches.try_next().await? {
                delete(&mut writer, active(&region, rows.columns())?).await?;
            }
        }
        (Some((_, stored)), None) => {
            work.deleted = stored.row_count(Timestamp::MAX);
            writer.truncate();
            let database = &job.refresher.database;
            if reloads::is_awaited(&job.sources.state.catalog, stored.id(), Timestamp::MAX)
                && let Some(key) = key_of(job).await?
            {
                let layout = &job.binding.layout;
                reload = database.reloads.begin(&database.state(), stored.id(), layout, key)?;
                // No other write will add to it, so it goes with this one, even if that fails.
                database.reloads.end(stored.id());
            }
        }
        (None, _) => {}
    }
    let mut batches = run().await?;
    while let Some(rows) = batches.try_next().await? {
        reloads::insert(reload.as_deref(), &mut writer, active(&region, rows.columns())?).await?;
    }
    writer.finish().await
}

async fn key_of(job: &Job) -> Result<Option<Vec<usize>>> {
    let (sources, object) = (job.sources.clone(), job.object.clone());
    off_runtime(async move { Ok(unique_key(&sources, &object)) }).await
}

async fn write_difference(
    job: &Job,
    stored: &Table,
    mut computed: Batches,
    region: &Option<Region>,
    writer: &mut TableWriter,
) -> Result<()> {
    let mut unmatched = Unmatched::default();
    let mut batches = scan(job, stored, false)?;
    while let Some(rows) = batches.try_next().await? {
        unmatched.add(&active(region, rows.columns())?)?;
    }
    while let Some(rows) = computed.try_next().await? {
        let rows = active(region, rows.columns())?;
        writer.insert(keep(&rows, &not(&unmatched.take(&rows)?)?)?).await?;
    }
    let mut batches = scan(job, stored, true)?;
    while let Some(rows) = batches.try_next().await? {
        let rows = active(region, rows.columns())?;
        delete(writer, keep(&rows, &unmatched.take(&rows[..rows.len() - 1])?)?).await?;
    }
    Ok(())
}

fn scan(job: &Job, stored: &Table, row_id: bool) -> Result<Batches> {
    read::scan(stored, Timestamp::MAX, Projection { columns: job.binding.layout.stored(), row_id })
}

fn active(region: &Option<Region>, rows: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    region.as_ref().map_or(Ok(rows.to_vec()), |region| region.active_rows(rows))
}

/// The last of `rows` has their ids.
async fn delete(writer: &mut TableWriter, mut rows: Vec<ArrayRef>) -> Result<()> {
    let ids = rows.remove(rows.len() - 1);
    writer.delete(ids.as_fixed_size_binary().clone(), rows).await
}
