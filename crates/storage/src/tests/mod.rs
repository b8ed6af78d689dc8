//! Tests of the public API, with sizes lowered so that a few rows make files.

mod columns;
mod compaction;
mod durability;
mod model;
mod store;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use snowmelt_types::{ColumnType, Result, Timestamp, row_id};

use crate::store::Tuning;
use crate::*;

const SMALL: Tuning = Tuning {
    batch_rows: 24,
    inline_bytes: 400,
    part_rows: 100,
    part_bytes: 1 << 20,
    backlog_writes: 8,
    backlog_bytes: 1 << 20,
};

const NUMBER: StoredColumn = column(1, ColumnType::Int);

const fn column(id: u32, column_type: ColumnType) -> StoredColumn {
    StoredColumn { id: ColumnId(id), column_type }
}

/// The clock stands still.
fn options(directory: Option<&Path>) -> StoreOptions {
    StoreOptions {
        directory: directory.map(Path::to_owned),
        cache_bytes: 1 << 24,
        lock_timeout: Duration::ZERO,
        holder: "a test".into(),
        clock: Arc::new(|| Timestamp(1_000_000)),
    }
}

async fn open(directory: &Path) -> Store {
    Store::open_tuned(options(Some(directory)), SMALL).await.unwrap()
}

async fn reopen(store: Store, directory: &Path) -> Store {
    store.close().await.unwrap();
    open(directory).await
}

async fn create(store: &Store) -> TableId {
    let table = store.new_table_id();
    let mut commit = Commit::default();
    commit.create_table(table);
    store.commit(commit).await.unwrap();
    table
}

fn integers(values: impl IntoIterator<Item = i64>) -> Vec<ArrayRef> {
    vec![Arc::new(Int64Array::from_iter_values(values))]
}

async fn stage(store: &Store, table: TableId, values: Range<i64>) -> Result<StagedWrite> {
    let mut writer = store.writer(table, vec![NUMBER]);
    writer.insert(integers(values)).await?;
    writer.finish().await
}

async fn commit(store: &Store, write: StagedWrite) -> Result<Timestamp> {
    let mut commit = Commit::default();
    commit.write(write);
    store.commit(commit).await
}

async fn insert(store: &Store, table: TableId, values: Range<i64>) -> Timestamp {
    commit(store, stage(store, table, values).await.unwrap()).await.unwrap()
}

async fn delete(store: &Store, table: TableId, doomed: impl Fn(i64) -> bool) -> Timestamp {
    let mut rows = rows(&store.snapshot(), table).await.unwrap();
    rows.retain(|(_, value)| doomed(*value));
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let mut writer = store.writer(table, vec![NUMBER]);
    writer.delete(row_id::array(ids), integers(values)).await.unwrap();
    commit(store, writer.finish().await.unwrap()).await.unwrap()
}

fn request(columns: &[StoredColumn], row_id: bool) -> ScanRequest {
    let projection = Projection { columns: columns.to_vec(), row_id };
    ScanRequest { at: Timestamp::MAX, projection, ranges: Vec::new(), keys: None, partitions: 1 }
}

async fn scan(
    snapshot: &Snapshot,
    table: TableId,
    request: ScanRequest,
) -> Result<Vec<RecordBatch>> {
    snapshot.table(table)?.scan(request)?.remove(0).try_collect().await
}

/// The id and `NUMBER` of each row, in the order of the scan.
async fn rows(snapshot: &Snapshot, table: TableId) -> Result<Vec<(u128, i64)>> {
    let mut rows = Vec::new();
    for batch in scan(snapshot, table, request(&[NUMBER], true)).await? {
        let values = batch.column(0).as_primitive::<Int64Type>().values().iter().copied();
        rows.extend(row_id::values(batch.column(1).as_fixed_size_binary()).zip(values));
    }
    Ok(rows)
}

async fn values(snapshot: &Snapshot, table: TableId) -> Vec<i64> {
    rows(snapshot, table).await.unwrap().into_iter().map(|(_, value)| value).collect()
}

/// The files on disk, once the janitor has caught up.
async fn files(store: &Store, directory: &Path) -> Vec<PathBuf> {
    store.shared.swept().await;
    let entries = std::fs::read_dir(directory.join("parts")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn query(store: &Store, sql: &str) -> i64 {
    store.shared.parts.disk.query(|db| db.query_row(sql, [], |row| row.get(0))).unwrap()
}

fn inline_parts(store: &Store) -> i64 {
    query(store, "SELECT count(payload) FROM parts")
}
