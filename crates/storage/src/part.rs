//! Parts: immutable blocks of rows, and the only place where values are stored.
//!
//! A part's columns are addressed by *slot*: first the table's columns, then the row ids. Two
//! more slots exist only in the cache, for the order of the rows by id and by key.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema, SchemaRef, UInt32Type};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, Result, used_bytes};

use crate::cache::Cache;
use crate::directory::{DATABASE_FILE, FILES, file_name};
use crate::disk::{Disk, damaged};
use crate::encoding::{self, Extent};
use crate::ids::{IdSummary, Ids};
use crate::janitor::{Chore, Chores, Discarded};
use crate::{ColumnId, StoredColumn, bounds, database};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    Inline,
    File,
}

/// All that is known of a part without reading it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub form: Form,
    pub rows: usize,
    pub decoded_bytes: usize,
    pub ids: IdSummary,
    pub columns: Vec<StoredColumn>,
    /// Each column's least and greatest key. Empty for an inline part.
    pub bounds: Vec<Option<(i128, i128)>>,
    pub extents: Vec<Extent>,
}

impl Description {
    pub fn slot(&self, column: ColumnId) -> Option<usize> {
        self.columns.iter().position(|stored| stored.id == column)
    }

    /// The slot of the ids, unless they are consecutive and so need no reading.
    pub fn id_slot(&self) -> Option<usize> {
        let IdSummary { min, max, ascending } = self.ids;
        (!ascending || max - min != self.rows as u128 - 1).then_some(self.columns.len())
    }

    pub fn stored_bytes(&self) -> u64 {
        self.extents.last().map_or(0, |extent| extent.end)
    }

    pub fn is_consistent(&self) -> bool {
        let (bounds, extents) = match self.form {
            Form::Inline => (0, 1),
            Form::File => (self.columns.len(), self.columns.len() + 2),
        };
        self.rows > 0
            && self.ids.min <= self.ids.max
            && (self.bounds.len(), self.extents.len()) == (bounds, extents)
    }

    fn order_slot(&self) -> usize {
        self.columns.len() + 1
    }

    pub fn key_slot(&self) -> usize {
        self.order_slot() + 1
    }

    fn schema(&self) -> SchemaRef {
        let field = |column: &StoredColumn| {
            Field::new(format!("c{}", column.id.0), column.column_type.arrow(), true)
        };
        let id = Field::new("id", self.ids.data_type(), false);
        Arc::new(Schema::new(self.columns.iter().map(field).chain([id]).collect::<Vec<_>>()))
    }
}

pub(crate) struct Part {
    pub id: u64,
    pub description: Description,
    pub status: Mutex<Status>,
    chores: Chores,
}

/// How far a part has come towards the database.
#[derive(Default)]
pub(crate) struct Status {
    /// A transaction named it. Even one that failed may have reached the disk.
    pub named: bool,
    pub committed: bool,
    /// The bytes of an inline part, until it is committed.
    pub payload: Option<Bytes>,
}

impl Part {
    pub fn committed(id: u64, description: Description, chores: Chores) -> Self {
        let status = Mutex::new(Status { named: true, committed: true, payload: None });
        Self { id, description, status, chores }
    }

    pub fn is_inline(&self) -> bool {
        self.description.form == Form::Inline
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        // Once the store is closed nobody listens, and the next open collects what is left.
        let _ = self.chores.send(Chore::Discard(Discarded {
            id: self.id,
            form: self.description.form,
            named: self.status.get_mut().named,
            slots: self.description.key_slot() + 1,
        }));
    }
}

/// Makes parts and reads them. Whatever may touch the disk blocks.
pub(crate) struct Parts {
    pub disk: Arc<Disk>,
    pub cache: Arc<Cache>,
    pub chores: Chores,
    pub next_id: AtomicU64,
    /// The bytes of the inline parts that are not yet committed.
    pub uncommitted: Arc<AtomicUsize>,
}

/// Counts itself among the uncommitted bytes.
struct Payload(Bytes, Arc<AtomicUsize>);

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

impl Parts {
    /// Makes a part of at least one row. `arrays` ends with the ids in their stored form.
    pub fn create(
        &self,
        form: Form,
        columns: &[StoredColumn],
        arrays: Vec<ArrayRef>,
    ) -> Result<Arc<Part>> {
        let bounded = if form == Form::File { &arrays[..columns.len()] } else { &[] };
        let mut description = Description {
            form,
            rows: arrays[columns.len()].len(),
            decoded_bytes: used_bytes(&arrays),
            ids: IdSummary::of(&arrays[columns.len()]),
            columns: columns.to_vec(),
            bounds: bounded.iter().map(|array| bounds::of(array)).collect(),
            extents: Vec::new(),
        };
        let batch = RecordBatch::try_new(description.schema(), arrays)?;
        let encode = if form == Form::File { encoding::write_parquet } else { encoding::write_ipc };
        let bytes;
        (bytes, description.extents) = encode(&batch).map_err(Error::internal)?;

        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let part = Part { id, description, status: Mutex::default(), chores: self.chores.clone() };
        match form {
            Form::Inline => {
                self.uncommitted.fetch_add(bytes.len(), Ordering::Relaxed);
                part.status.lock().payload =
                    Some(Bytes::from_owner(Payload(bytes, self.uncommitted.clone())));
            }
            Form::File => self.disk.put_file(id, bytes)?,
        }
        // What was just written is what the next refresh reads.
        for slot in (0..columns.len()).chain(part.description.id_slot()) {
            self.cache.insert((id, slot), unshared(batch.column(slot))?);
        }
        Ok(Arc::new(part))
    }

    /// Drops a part's columns from the cache.
    pub fn forget(&self, part: &Part) {
        (0..=part.description.key_slot()).for_each(|slot| self.cache.remove((part.id, slot)));
    }

    /// The columns at `slots`, if all of them are in memory. Never blocks.
    pub fn cached(&self, part: &Part, slots: &[usize]) -> Option<Vec<ArrayRef>> {
        slots.iter().map(|slot| self.cache.get((part.id, *slot))).collect()
    }

    /// What has to be decoded is cached if the reader `keeps` it.
    pub fn load(&self, part: &Part, slots: &[usize], keeps: bool) -> Result<Vec<ArrayRef>> {
        let found: Vec<_> = slots.iter().map(|slot| self.cache.get((part.id, *slot))).collect();
        let absent = slots.iter().zip(&found).filter(|(_, array)| array.is_none());
        let mut missing: Vec<usize> = absent.map(|(slot, _)| *slot).collect();
        missing.sort_unstable();
        missing.dedup();
        let decoded = if missing.is_empty() { Vec::new() } else { self.decode(part, &missing)? };
        for (slot, array) in missing.iter().zip(&decoded).filter(|_| keeps) {
            self.cache.insert((part.id, *slot), unshared(array)?);
        }
        let fresh = |slot: &usize| decoded[missing.partition_point(|other| other < slot)].clone();
        Ok(slots.iter().zip(found).map(|(slot, old)| old.unwrap_or_else(|| fresh(slot))).collect())
    }

    pub fn ids(&self, part: &Part) -> Result<Ids> {
        Ok(match part.description.id_slot() {
            Some(slot) => Ids::new(&self.load(part, &[slot], true)?[0]),
            None => Ids::Consecutive(part.description.ids.min),
        })
    }

    /// The part's rows in the order of their `ids`.
    pub fn order(&self, part: &Part, ids: &Ids) -> ScalarBuffer<u32> {
        let key = (part.id, part.description.order_slot());
        let order = self.cache.get(key).unwrap_or_else(|| {
            let mut rows: Vec<u32> = (0..part.description.rows as u32).collect();
            rows.sort_unstable_by_key(|row| ids.get(*row as usize));
            let order: ArrayRef = Arc::new(UInt32Array::from(rows));
            self.cache.insert(key, order.clone());
            order
        });
        order.as_primitive::<UInt32Type>().values().clone()
    }

    /// Reads from the disk, whatever the cache holds.
    pub fn decode(&self, part: &Part, slots: &[usize]) -> Result<Vec<ArrayRef>> {
        let Description { rows, extents, .. } = &part.description;
        if part.is_inline() {
            let payload = part.status.lock().payload.clone();
            let bytes = match payload {
                Some(bytes) => bytes,
                None => self.disk.query(|connection| database::payload(connection, part.id))?,
            };
            return encoding::read_ipc(extents[0], &bytes, slots)
                .map_err(|cause| damaged(format!("part {} of {DATABASE_FILE}", part.id), cause));
        }
        let wanted: Vec<Extent> =
            slots.iter().map(|slot| extents[*slot]).chain(extents.last().copied()).collect();
        let ranges: Vec<_> = wanted.iter().map(|extent| extent.start..extent.end).collect();
        let pieces = wanted.into_iter().zip(self.disk.read_file(part.id, &ranges)?).collect();
        encoding::read_parquet(part.description.schema(), *rows, slots, pieces)
            .map_err(|cause| damaged(format!("{FILES}/{}", file_name(part.id)), cause))
    }
}

/// Copies an array that would keep much larger buffers alive.
fn unshared(array: &ArrayRef) -> Result<ArrayRef> {
    let needed = used_bytes(std::slice::from_ref(array));
    if array.get_buffer_memory_size() <= needed + needed / 4 + 256 {
        return Ok(array.clone());
    }
    // Given one array alone, `concat` would not copy.
    Ok(concat(&[array, &array.slice(0, 0)])?)
}
