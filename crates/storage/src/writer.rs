//! Stages a write. Rows pile up in memory and leave as Parquet files, so a load of any size holds
//! only a few parts at a time. What is left at the end goes inline if it is small.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, mem};

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, UInt64Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::Decimal128Type;
use foldhash::HashSet;
use snowmelt_types::{Error, Result, row_id, used_bytes};
use tokio::task::JoinHandle;

use crate::history::Step;
use crate::part::{Form, Parts};
use crate::slice::{self, Slice};
use crate::store::{Shared, Tuning, joined};
use crate::{StoredColumn, TableId, ids};

/// How many files one writer encodes while its caller goes on.
const SPILLS_IN_FLIGHT: usize = 2;

/// Only so much of one write stays in the cache, which a bulk load would otherwise fill.
const CACHED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ChangeType {
    Deleted,
    InsertedWithIds,
    Inserted,
}

/// Rows that are not yet a part. Each chunk ends with the ids, unless they are still to be given.
#[derive(Default)]
struct RowBuffer {
    chunks: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

/// Builds one write to one table. Whatever the order of the calls, the write truncates first,
/// then deletes, then inserts. Arrays follow the writer's columns, in order and in type.
pub struct TableWriter {
    shared: Arc<Shared>,
    table: TableId,
    columns: Arc<[StoredColumn]>,
    /// By `ChangeType`.
    buffers: [RowBuffer; 3],
    spills: VecDeque<(ChangeType, JoinHandle<Result<Slice>>)>,
    step: Step,
    sealed_bytes: usize,
    /// A call failed or was cancelled, and may have taken only some of its rows.
    broken: bool,
    /// The value of the last column, if the writer supplies it.
    stamp: Option<ArrayRef>,
}

/// A finished write that waits for a commit. If the last clone is dropped first, its files go.
#[derive(Clone)]
pub struct StagedWrite(Arc<Staged>);

struct Staged {
    table: TableId,
    step: Step,
    committed: AtomicBool,
}

impl TableWriter {
    pub(crate) fn new(shared: Arc<Shared>, table: TableId, columns: Vec<StoredColumn>) -> Self {
        Self {
            shared,
            table,
            columns: columns.into(),
            buffers: Default::default(),
            spills: VecDeque::new(),
            step: Step::default(),
            sealed_bytes: 0,
            broken: false,
            stamp: None,
        }
    }

    /// Supplies the last column, which callers then leave out: `value` for an inserted row, and
    /// NULL for a deleted one.
    pub fn stamping(self, value: ArrayRef) -> Self {
        Self { stamp: Some(value), ..self }
    }

    /// Inserts rows under ids that the store has never used.
    pub async fn insert(&mut self, values: Vec<ArrayRef>) -> Result<()> {
        self.add(ChangeType::Inserted, None, values).await
    }

    /// Inserts rows under ids that are not live, or that this write deletes.
    pub async fn insert_with_ids(
        &mut self,
        ids: FixedSizeBinaryArray,
        values: Vec<ArrayRef>,
    ) -> Result<()> {
        self.add(ChangeType::InsertedWithIds, Some(ids), values).await
    }

    /// Deletes rows that were live before this write, each once. Change feeds and time travel
    /// return `old_values` as given.
    pub async fn delete(
        &mut self,
        ids: FixedSizeBinaryArray,
        old_values: Vec<ArrayRef>,
    ) -> Result<()> {
        self.add(ChangeType::Deleted, Some(ids), old_values).await
    }

    /// Removes all rows that existed before this write.
    pub fn truncate(&mut self) {
        self.step.truncates = true;
    }

    pub async fn finish(mut self) -> Result<StagedWrite> {
        self.begin_call()?;
        for change_type in [ChangeType::Deleted, ChangeType::InsertedWithIds, ChangeType::Inserted]
        {
            let buffer = &self.buffers[change_type as usize];
            let Tuning { inline_bytes, part_bytes, .. } = self.shared.tuning;
            // A long transaction would otherwise hold all its rows in memory.
            let is_crowded = self.shared.parts.uncommitted.load(Ordering::Relaxed) > 2 * part_bytes;
            if buffer.bytes > if is_crowded { inline_bytes / 64 } else { inline_bytes } {
                self.spill(change_type).await?;
            } else if buffer.rows > 0 {
                self.await_spills(0).await?;
                // This only copies a little memory, which costs less than changing threads.
                let slice = self.seal(change_type, Form::Inline)(&self.shared.parts)?;
                self.keep(change_type, slice);
            }
        }
        self.await_spills(0).await?;
        if self.step.truncates {
            self.step.deletes.clear();
        }
        let staged = Staged { table: self.table, step: self.step, committed: false.into() };
        Ok(StagedWrite(Arc::new(staged)))
    }

    fn begin_call(&mut self) -> Result<()> {
        self.shared.check_open()?;
        if mem::replace(&mut self.broken, true) {
            return Err(Error::internal("a write went on after one of its calls had failed"));
        }
        Ok(())
    }

    async fn add(
        &mut self,
        change_type: ChangeType,
        ids: Option<FixedSizeBinaryArray>,
        mut arrays: Vec<ArrayRef>,
    ) -> Result<()> {
        self.begin_call()?;
        if let Some(stamp) = &self.stamp {
            let rows = arrays.first().map_or(0, |array| array.len());
            arrays.push(match change_type {
                ChangeType::Deleted => new_null_array(stamp.data_type(), rows),
                _ => take(stamp, &UInt64Array::from_value(0, rows), None)?,
            });
        }
        check(&self.columns, ids.as_ref(), &arrays)?;
        arrays.extend(ids.map(|ids| Arc::new(ids) as ArrayRef));
        let tuning = self.shared.tuning;
        let mut done = 0;
        let total = arrays.first().map_or(0, |array| array.len());
        while done < total {
            let buffer = &mut self.buffers[change_type as usize];
            let cut = |rows| arrays.iter().map(|array| array.slice(done, rows)).collect::<Vec<_>>();
            let mut chunk = cut((total - done).min(tuning.part_rows - buffer.rows));
            let mut bytes = used_bytes(&chunk);
            while bytes > tuning.part_bytes && chunk[0].len() > 1 {
                chunk = cut(chunk[0].len() / 2);
                bytes = used_bytes(&chunk);
            }
            done += chunk[0].len();
            buffer.rows += chunk[0].len();
            buffer.bytes += bytes;
            buffer.chunks.push(chunk);
            if buffer.rows == tuning.part_rows || buffer.bytes >= tuning.part_bytes {
                self.spill(change_type).await?;
            }
        }
        self.broken = false;
        Ok(())
    }

    /// Empties a buffer, and returns the work of making it a part. New ids are given only here, so
    /// that a part's are consecutive even when writers run side by side.
    fn seal(
        &mut self,
        change_type: ChangeType,
        form: Form,
    ) -> impl FnOnce(&Parts) -> Result<Slice> + use<> {
        let RowBuffer { chunks, rows, bytes } = mem::take(&mut self.buffers[change_type as usize]);
        self.sealed_bytes += bytes;
        let is_cached = form == Form::Inline || self.sealed_bytes <= CACHED_BYTES;
        let new_ids = (change_type == ChangeType::Inserted).then(|| {
            let first = self.shared.next_row_id.fetch_add(rows as u64, Ordering::Relaxed);
            first..first + rows as u64
        });
        let columns = self.columns.clone();
        move |parts| {
            let join = |slot: usize| {
                concat(&chunks.iter().map(|chunk| chunk[slot].as_ref()).collect::<Vec<_>>())
            };
            let mut arrays = (0..columns.len()).map(join).collect::<Result<Vec<_>, _>>()?;
            arrays.push(match new_ids {
                Some(ids) => Arc::new(UInt64Array::from_iter_values(ids)),
                None => ids::narrowed(join(columns.len())?.as_fixed_size_binary()),
            });
            drop(chunks);
            let part = parts.create(form, &columns, arrays)?;
            if !is_cached {
                parts.forget(&part);
            }
            Ok(Slice::whole(part))
        }
    }

    async fn spill(&mut self, change_type: ChangeType) -> Result<()> {
        self.await_spills(SPILLS_IN_FLIGHT - 1).await?;
        let work = self.seal(change_type, Form::File);
        let spill = self.shared.start(move |shared| work(&shared.parts)).await?;
        self.spills.push_back((change_type, spill));
        Ok(())
    }

    async fn await_spills(&mut self, leave: usize) -> Result<()> {
        while self.spills.len() > leave
            && let Some((change_type, spill)) = self.spills.pop_front()
        {
            let slice = joined(spill).await?;
            self.keep(change_type, slice);
        }
        Ok(())
    }

    fn keep(&mut self, change_type: ChangeType, slice: Slice) {
        match change_type {
            ChangeType::Deleted => self.step.deletes.push(slice),
            ChangeType::InsertedWithIds | ChangeType::Inserted => self.step.inserts.push(slice),
        }
    }
}

fn check(
    columns: &[StoredColumn],
    ids: Option<&FixedSizeBinaryArray>,
    arrays: &[ArrayRef],
) -> Result<()> {
    if ids.is_some_and(|ids| ids.null_count() > 0 || *ids.data_type() != row_id::DATA_TYPE) {
        return Err(Error::internal("a row id must have 16 bytes and not be NULL"));
    }
    let rows = ids.map(Array::len).or(arrays.first().map(|array| array.len()));
    if arrays.len() != columns.len() || arrays.iter().any(|array| Some(array.len()) != rows) {
        return Err(Error::internal("a write needs an array for each column, all of one length"));
    }
    for (StoredColumn { id, column_type }, array) in columns.iter().zip(arrays) {
        let given = array.data_type();
        if *given != column_type.arrow() {
            let message = format!("column {} is {column_type}, but was given {given}", id.0);
            return Err(Error::internal(message));
        }
        // Parquet stores only the bytes that the precision needs, and would drop the rest.
        if let Some(numbers) = array.as_primitive_opt::<Decimal128Type>()
            && let limit = 10u128.pow(numbers.precision().into())
            // The slower test skips NULLs.
            && numbers.values().iter().any(|value| value.unsigned_abs() >= limit)
        {
            numbers
                .validate_decimal_precision(numbers.precision())
                .map_err(|_| Error::data(format!("A number is out of range for {column_type}.")))?;
        }
    }
    Ok(())
}

impl StagedWrite {
    pub fn table(&self) -> TableId {
        self.0.table
    }

    pub fn inserted(&self) -> u64 {
        slice::count(&self.0.step.inserts)
    }

    /// The rows deleted by id. Zero if the write truncates.
    pub fn deleted(&self) -> u64 {
        slice::count(&self.0.step.deletes)
    }

    /// How many parts hold its rows.
    pub fn parts(&self) -> u64 {
        self.0.step.slices().count() as u64
    }

    pub fn truncates(&self) -> bool {
        self.0.step.truncates
    }

    /// An empty write makes no version.
    pub fn is_empty(&self) -> bool {
        !self.truncates() && self.0.step.slices().next().is_none()
    }

    pub(crate) fn step(&self) -> &Step {
        &self.0.step
    }

    pub(crate) fn set_committed(&self, is_committed: bool) {
        self.0.committed.store(is_committed, Ordering::Relaxed);
    }
}

impl fmt::Debug for StagedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StagedWrite")
            .field("table", &self.table())
            .field("truncates", &self.truncates())
            .field("deleted", &self.deleted())
            .field("inserted", &self.inserted())
            .finish()
    }
}

/// The steps of each table that `writes` change, in order.
pub(crate) fn steps_by_table(writes: &[StagedWrite]) -> BTreeMap<TableId, Vec<Step>> {
    let mut steps = BTreeMap::<_, Vec<_>>::new();
    for write in writes.iter().filter(|write| !write.is_empty()) {
        steps.entry(write.table()).or_default().push(write.0.step.clone());
    }
    steps
}

/// A write that was committed twice would give two rows one id.
pub(crate) fn check_uncommitted(writes: &[StagedWrite]) -> Result<()> {
    let mut seen = HashSet::default();
    for StagedWrite(staged) in writes.iter().filter(|write| !write.is_empty()) {
        if staged.committed.load(Ordering::Relaxed) || !seen.insert(Arc::as_ptr(staged)) {
            return Err(Error::internal("a write was committed twice"));
        }
    }
    Ok(())
}
