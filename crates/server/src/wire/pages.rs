//! A result cut into the pieces that go out one at a time. A page is written when it is asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use snowmelt::arrow::array::{AsArray, RecordBatch};
use snowmelt::arrow::datatypes::Decimal128Type;
use snowmelt::{Answer, Held, used_bytes};
use tokio::sync::Semaphore;

const FIRST_PAGE_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = 4 << 20;
/// Less is written sooner than a thread is found for it.
const SMALL_BYTES: usize = 16 << 10;

pub struct Pages {
    pub answer: Answer,
    /// There is always one.
    pages: Vec<Page>,
    /// For each column, whether it is a decimal whose every value fits in 64 bits. Clients give
    /// those to pandas as numbers, and wider ones as objects.
    pub(super) is_narrow: Vec<bool>,
    /// The turns to write a large page, of any result.
    pub writers: Arc<Semaphore>,
    _held: Held,
}

#[derive(Default)]
pub struct Page {
    pub(super) batches: Vec<RecordBatch>,
    pub rows: usize,
    /// In memory, which is near enough to its size on the wire.
    pub bytes: usize,
    was_asked_for: AtomicBool,
}

impl Pages {
    pub fn new(answer: Answer, held: Held, writers: Arc<Semaphore>) -> Self {
        let mut pages = Vec::new();
        let mut page = Page::default();
        for batch in answer.batches().iter().filter(|batch| batch.num_rows() > 0) {
            let row_bytes = used_bytes(batch.columns()).div_ceil(batch.num_rows()).max(1);
            let mut start = 0;
            while start < batch.num_rows() {
                let size = if pages.is_empty() { FIRST_PAGE_BYTES } else { PAGE_BYTES };
                if page.bytes >= size {
                    pages.push(std::mem::take(&mut page));
                    continue;
                }
                let rows = (size - page.bytes).div_ceil(row_bytes).min(batch.num_rows() - start);
                page.batches.push(batch.slice(start, rows));
                (page.rows, page.bytes) = (page.rows + rows, page.bytes + rows * row_bytes);
                start += rows;
            }
        }
        pages.push(page);
        let is_narrow = |column: usize| {
            answer.batches().iter().all(|batch| {
                let decimals = batch.column(column).as_primitive_opt::<Decimal128Type>();
                decimals.is_some_and(|it| it.iter().flatten().all(|n| i64::try_from(n).is_ok()))
            })
        };
        Self {
            is_narrow: (0..answer.columns().len()).map(is_narrow).collect(),
            answer,
            pages,
            writers,
            _held: held,
        }
    }

    pub fn len(&self) -> usize {
        self.pages.len()
    }

    pub fn all(&self) -> &[Page] {
        &self.pages
    }

    /// A page that is to be sent.
    pub fn take(&self, number: usize) -> Option<&Page> {
        self.pages.get(number).inspect(|page| page.was_asked_for.store(true, Relaxed))
    }

    pub fn were_all_taken(&self) -> bool {
        self.pages.iter().rev().all(|page| page.was_asked_for.load(Relaxed))
    }

    pub fn is_small(&self, page: usize) -> bool {
        self.pages.get(page).is_none_or(|page| page.bytes <= SMALL_BYTES)
    }
}
