//! A source's rows as a dataflow is to see them: a reloaded row is the same row as its ancestor.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use snowmelt_database::read;
use snowmelt_storage::{ChangeBatch, Projection, Table};
use snowmelt_types::{Result, Timestamp, row_id};

use crate::difference::Unmatched;

type Changes = BoxStream<'static, Result<ChangeBatch>>;

pub fn with_origins(rows: RecordBatch, projection: &Projection) -> Result<RecordBatch> {
    let Some(ids) = rows.columns().last().filter(|_| projection.row_id) else { return Ok(rows) };
    let ids = ids.as_fixed_size_binary();
    if !row_id::values(ids).any(row_id::is_heir) {
        return Ok(rows);
    }
    let mut columns = rows.columns().to_vec();
    columns[projection.columns.len()] =
        Arc::new(row_id::array(row_id::values(ids).map(row_id::origin)));
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

/// The change between two versions. Of a reload, only the rows that differ.
pub fn changes(
    table: &Table,
    from: Timestamp,
    to: Timestamp,
    projection: &Projection,
) -> Result<Changes> {
    if table.is_reloaded(from, to) && *projection != Projection::default() {
        return difference(table, from, to, projection);
    }
    let changes = table.changes(from, to, projection.clone())?;
    let projection = projection.clone();
    let seen = move |change: Result<ChangeBatch>| {
        let ChangeBatch { rows, weight } = change?;
        Ok(ChangeBatch { rows: with_origins(rows, &projection)?, weight })
    };
    Ok(changes.map(seen).boxed())
}

/// Reads the old rows, the new ones, and the old ones again.
fn difference(
    table: &Table,
    from: Timestamp,
    to: Timestamp,
    projection: &Projection,
) -> Result<Changes> {
    let scan = |at| {
        let projection = projection.clone();
        let batches = read::scan(table, at, projection.clone());
        batches.map(|batches| batches.map(move |rows| with_origins(rows?, &projection)))
    };
    let unmatched = Arc::new(Mutex::new(Unmatched::default()));
    let noted = Arc::clone(&unmatched);
    let noting =
        scan(from)?.try_for_each(move |rows| std::future::ready(noted.lock().add(rows.columns())));
    let weighed = |weight| move |rows: RecordBatch| ChangeBatch { rows, weight };
    let both = scan(to)?.map_ok(weighed(1)).chain(scan(from)?.map_ok(weighed(-1)));
    let differing = both.map(move |change| {
        let ChangeBatch { rows, weight } = change?;
        let taken = unmatched.lock().take(rows.columns())?;
        let differs = if weight > 0 { not(&taken)? } else { taken };
        Ok(ChangeBatch { rows: filter_record_batch(&rows, &differs)?, weight })
    });
    Ok(stream::once(async move { noting.await.map(|()| differing) }).try_flatten().boxed())
}
