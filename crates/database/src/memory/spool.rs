//! Keeps batches for later: on the heap while the pool is nearly empty, and else mapped from spill files.
//!
//! Either way they come back as they went in, one for one, so those who read them cannot tell.

use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::Buffer;
use arrow::compute::take;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use snowmelt_types::{Result, used_bytes};

use super::Budget;
use crate::output::with_schema;
use crate::read::bytes_of;

/// Less is not worth a file.
const SMALL_BYTES: usize = 16 << 10;
/// Files grow with the spool, since a process can map only so many.
const FILE_BYTES: (usize, usize) = (1 << 20, 16 << 20);

pub struct Spool {
    budget: Arc<Budget>,
    batches: Vec<RecordBatch>,
    /// Those that follow, and will be the next file.
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    spilled_bytes: usize,
    reserved: MemoryReservation,
}

/// Counts a spool's batches for as long as it lives.
pub struct Held {
    _reserved: MemoryReservation,
}

impl Budget {
    pub fn spool(self: &Arc<Self>) -> Spool {
        let (batches, waiting, waiting_bytes, spilled_bytes) = Default::default();
        let reserved = self.reservation();
        Spool { budget: self.clone(), batches, waiting, waiting_bytes, spilled_bytes, reserved }
    }

    /// The same for bytes. They stay as they are if they cannot be spilled.
    pub fn keep(&self, bytes: Bytes) -> Bytes {
        struct Counted(
            Bytes,
            #[expect(dead_code, reason = "it is only dropped")] MemoryReservation,
        );
        impl AsRef<[u8]> for Counted {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        if !self.has_room(bytes.len())
            && let Ok(mapped) = self.files.mapped(|file| file.write_all(&bytes))
        {
            return mapped;
        }
        let reserved = self.reservation();
        reserved.grow(bytes.len());
        Bytes::from_owner(Counted(bytes, reserved))
    }

    fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new("kept rows").register(&self.pool)
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.pool.reserved() + bytes <= self.limit / 8
    }
}

impl Spool {
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = bytes_of(&batch);
        self.waiting.push(batch);
        self.waiting_bytes += bytes;
        if self.budget.has_room(self.waiting_bytes) {
            return self.hold();
        }
        if self.waiting_bytes >= (self.spilled_bytes / 16).clamp(FILE_BYTES.0, FILE_BYTES.1) {
            return self.spill();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Vec<RecordBatch>, Held)> {
        if self.waiting_bytes > SMALL_BYTES { self.spill() } else { self.hold() }?;
        Ok((self.batches, Held { _reserved: self.reserved }))
    }

    fn hold(&mut self) -> Result<()> {
        self.reserved.grow(std::mem::take(&mut self.waiting_bytes));
        for batch in self.waiting.drain(..) {
            self.batches.push(compact(&batch)?);
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let write = |file: &mut dyn io::Write| -> Result<(), ArrowError> {
            let mut writer = StreamWriter::try_new(file, self.waiting[0].schema_ref())?;
            self.waiting.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish()
        };
        let mapped = self.budget.files.mapped(|file| match write(file) {
            Err(ArrowError::IoError(_, cause)) => Err(cause),
            other => other.map_err(io::Error::other),
        });
        let mut unread = Buffer::from(mapped?);
        let mut decoder = StreamDecoder::new();
        while let Some(batch) = decoder.decode(&mut unread)? {
            self.batches.push(batch);
        }
        self.waiting.clear();
        self.spilled_bytes += std::mem::take(&mut self.waiting_bytes);
        Ok(())
    }
}

/// A few rows may be a slice of a large block, all of which they would keep in memory.
fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    const SLACK_BYTES: usize = 1 << 10;
    let column = |column: &ArrayRef| {
        let used = used_bytes(std::slice::from_ref(column));
        if column.get_array_memory_size() <= used + used / 4 + SLACK_BYTES {
            return Ok(column.clone());
        }
        take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None)
    };
    let columns = batch.columns().iter().map(column).collect::<Result<_, _>>()?;
    with_schema(batch.schema_ref(), columns, batch.num_rows())
}
