//! Some rows of a part. Tables, versions and changes are all lists of slices.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use crate::part::Part;

#[derive(Clone)]
pub(crate) struct Slice {
    pub part: Arc<Part>,
    pub range: Range<usize>,
    /// A bit for each row of `range`, set if the row belongs. Without it, all do.
    mask: Option<BooleanBuffer>,
    count: usize,
}

impl Slice {
    pub fn new(part: Arc<Part>, range: Range<usize>, mask: Option<BooleanBuffer>) -> Self {
        let count = mask.as_ref().map_or(range.len(), BooleanBuffer::count_set_bits);
        Self { part, mask: mask.filter(|_| count < range.len()), range, count }
    }

    pub fn whole(part: Arc<Part>) -> Self {
        let rows = part.description.rows;
        Self::new(part, 0..rows, None)
    }

    pub fn mask(&self) -> Option<&BooleanBuffer> {
        self.mask.as_ref()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn spans_part(&self) -> bool {
        self.range.len() == self.part.description.rows
    }

    /// Whether the row with this number within the part belongs.
    pub fn has(&self, row: usize) -> bool {
        self.range.contains(&row)
            && self.mask().is_none_or(|mask| mask.value(row - self.range.start))
    }

    /// The numbers within the part of the rows that belong.
    pub fn rows(&self) -> impl Iterator<Item = usize> + '_ {
        self.range.clone().filter(|row| self.has(*row))
    }

    /// Leaves out `rows`, which are numbers within the part and lie in this slice's range.
    pub fn without(&self, rows: &[usize]) -> Self {
        if rows.is_empty() {
            return self.clone();
        }
        let mut mask = BooleanBufferBuilder::new(self.range.len());
        match self.mask() {
            Some(old) => mask.append_buffer(old),
            None => mask.append_n(self.range.len(), true),
        }
        rows.iter().for_each(|row| mask.set_bit(row - self.range.start, false));
        Self::new(self.part.clone(), self.range.clone(), Some(mask.finish()))
    }

    /// Keeps the rows whose bit is set in `chosen`, which has one for each row that belongs.
    pub fn choose(&self, chosen: BooleanBuffer) -> Self {
        let mask = self.mask().map_or(chosen.clone(), |old| {
            let mut mask = BooleanBufferBuilder::new(old.len());
            mask.append_n(old.len(), false);
            // A word at a time, as few rows may be chosen among millions.
            let mut wanted = chosen.set_indices().peekable();
            let mut before = 0;
            for (mut word, start) in old.bit_chunks().iter_padded().zip((0..).step_by(64)) {
                let after = before + word.count_ones() as usize;
                while let Some(rank) = wanted.next_if(|rank| *rank < after) {
                    (before..rank).for_each(|_| word &= word - 1);
                    before = rank;
                    mask.set_bit(start + word.trailing_zeros() as usize, true);
                }
                before = after;
            }
            mask.finish()
        });
        Self::new(self.part.clone(), self.range.clone(), Some(mask))
    }

    /// Up to `length` rows of the range, from `offset` within it.
    pub fn piece(&self, offset: usize, length: usize) -> Self {
        let length = length.min(self.range.len() - offset);
        let start = self.range.start + offset;
        Self::new(
            self.part.clone(),
            start..start + length,
            self.mask().map(|it| it.slice(offset, length)),
        )
    }

    /// Splits it into pieces to each of which at most `rows` belong, and some do.
    pub fn split(self, rows: usize) -> impl Iterator<Item = Self> {
        let mut offset = 0;
        let next = move || {
            let left = self.range.len().checked_sub(offset).filter(|left| *left > 0)?;
            let mut piece = self.piece(offset, if self.count <= rows { left } else { rows });
            while piece.count <= rows / 2 && piece.range.len() < left {
                let longer = self.piece(offset, 2 * piece.range.len());
                if longer.count > rows {
                    break;
                }
                piece = longer;
            }
            offset += piece.range.len();
            Some(piece)
        };
        std::iter::from_fn(next).filter(|piece| piece.count > 0)
    }

    /// An estimate, which takes all rows of the part to be of one size.
    pub fn decoded_bytes(&self) -> usize {
        self.share_of(self.part.description.decoded_bytes as u64) as usize
    }

    /// An estimate likewise.
    pub fn stored_bytes(&self) -> u64 {
        self.share_of(self.part.description.stored_bytes())
    }

    fn share_of(&self, total: u64) -> u64 {
        total.saturating_mul(self.count as u64) / self.part.description.rows as u64
    }
}

impl PartialEq for Slice {
    fn eq(&self, other: &Self) -> bool {
        self.part.id == other.part.id && self.range == other.range && self.mask == other.mask
    }
}

pub(crate) fn count(slices: &[Slice]) -> u64 {
    slices.iter().map(|slice| slice.count as u64).sum()
}
