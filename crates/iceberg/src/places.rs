//! Where each stored row is in an Iceberg table's files. It is a stored table of its own, whose rows have the ids of
//! the rows that they are about. So a file's rows are found without the file, and a row's file without a scan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use foldhash::HashSet;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use snowmelt_catalog::{Id, PositionChange, SIDE_TABLE};
use snowmelt_database::output::Batches;
use snowmelt_database::{Database, State, read};
use snowmelt_storage::{
    ColumnId, ColumnRange, Projection, ScanRequest, StoredColumn, Table, TableId, TableWriter,
};
use snowmelt_types::{ColumnType, Result, Timestamp, row_id};

use crate::Changes;

/// These ids are part of the stored format.
const FILE: StoredColumn = StoredColumn { id: ColumnId(1), column_type: ColumnType::Int };
const POSITION: StoredColumn = StoredColumn { id: ColumnId(2), column_type: ColumnType::Int };
const KEY: StoredColumn = StoredColumn { id: ColumnId(3), column_type: ColumnType::Int };

#[derive(Clone, Copy)]
pub struct Place {
    pub id: u128,
    /// Files are numbered as they come, so that those of one time lie together.
    pub file: i64,
    pub position: u64,
    /// In a table that we follow, the row's `_row_id`. In one that we publish, the lower half of its id.
    pub key: Option<i64>,
}

pub type Found = BoxStream<'static, Result<Vec<Place>>>;

pub struct Places {
    id: TableId,
    /// `None` before the first commit.
    stored: Option<Table>,
    writer: TableWriter,
}

fn everything() -> Projection {
    Projection { columns: vec![FILE, POSITION, KEY], row_id: true }
}

/// `columns` are the file, the position and the key.
pub fn from_columns(ids: impl IntoIterator<Item = u128>, columns: &[ArrayRef]) -> Vec<Place> {
    let [file, position, key] = [0, 1, 2].map(|at| columns[at].as_primitive::<Int64Type>());
    let place = |(row, id)| Place {
        id,
        file: file.value(row),
        position: position.value(row) as u64,
        key: key.is_valid(row).then(|| key.value(row)),
    };
    ids.into_iter().enumerate().map(place).collect()
}

/// The ids that a batch ends with.
pub fn ids_of(batch: &RecordBatch) -> impl Iterator<Item = u128> {
    row_id::values(batch.column(batch.num_columns() - 1).as_fixed_size_binary())
}

fn to_columns(places: &[Place]) -> Vec<ArrayRef> {
    let column = |value: fn(&Place) -> Option<i64>| {
        Arc::new(Int64Array::from_iter(places.iter().map(value))) as ArrayRef
    };
    vec![column(|it| Some(it.file)), column(|it| Some(it.position as i64)), column(|it| it.key)]
}

impl Places {
    pub fn open(database: &Database, state: &State, owner: Id) -> Result<Self> {
        let known = state.catalog.positions.side_table(owner);
        let id = known.unwrap_or_else(|| database.store.new_table_id());
        let stored = known.map(|id| state.snapshot.table(id)).transpose()?;
        Ok(Self { id, stored, writer: database.store.writer(id, everything().columns) })
    }

    /// Reads see the places as they were, whatever has been written since.
    fn find(
        &self,
        scan: impl FnOnce(&Table) -> Result<Batches>,
        is_wanted: impl Fn(&Place) -> bool + Send + 'static,
    ) -> Result<Found> {
        let batches = self.stored.as_ref().map_or_else(|| Ok(stream::empty().boxed()), scan)?;
        let places = move |batch: RecordBatch| {
            from_columns(ids_of(&batch), batch.columns()).into_iter().filter(&is_wanted).collect()
        };
        Ok(batches.map_ok(places).boxed())
    }

    pub fn in_files(&self, files: impl IntoIterator<Item = i64>) -> Result<Found> {
        let files = HashSet::from_iter(files);
        if files.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(files.iter().copied()));
        let ranges = Vec::from_iter(ColumnRange::among(FILE.id, &numbers));
        let request = ScanRequest {
            at: Timestamp::MAX,
            projection: everything(),
            ranges,
            keys: None,
            partitions: 1,
        };
        self.find(
            |table| Ok(table.scan(request)?.remove(0)),
            move |place| files.contains(&place.file),
        )
    }

    /// Whether there are this many, and each has a key.
    pub async fn are_all_keyed(&self, rows: u64) -> Result<bool> {
        let keyed =
            self.find(|table| Ok(table.scan_once(everything())), |place| place.key.is_some())?;
        Ok(keyed.try_fold(0, async |count, places| Ok(count + places.len() as u64)).await? == rows)
    }

    /// For ids that were counted up.
    pub fn with_ids(&self, mut ids: Vec<u128>) -> Result<Found> {
        ids.sort_unstable();
        self.find(|table| Ok(table.rows_with_ids(ids, everything())), |_| true)
    }

    /// For ids that may be hashes, and so need an index.
    pub fn with_keyed_ids(&self, ids: HashSet<u128>) -> Result<Found> {
        if ids.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let keys: ArrayRef =
            Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| *id as i64)));
        self.find(
            |table| read::by_key(table, vec![KEY], &[keys], everything()),
            move |place| ids.contains(&place.id),
        )
    }

    pub async fn add(&mut self, places: &[Place]) -> Result<()> {
        self.writer
            .insert_with_ids(row_id::array(places.iter().map(|it| it.id)), to_columns(places))
            .await
    }

    pub async fn remove(&mut self, places: &[Place]) -> Result<()> {
        self.writer.delete(row_id::array(places.iter().map(|it| it.id)), to_columns(places)).await
    }

    pub fn clear(&mut self) {
        self.writer.truncate();
    }

    pub async fn finish(self, changes: &mut Changes) -> Result<()> {
        if self.stored.is_none() {
            changes.new_side_table = Some(self.id);
            changes.positions.push(PositionChange::set(SIDE_TABLE, &self.id)?);
        }
        changes.writes.push(self.writer.finish().await?);
        Ok(())
    }
}
