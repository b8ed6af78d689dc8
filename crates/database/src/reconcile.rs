//! Turns "these rows went and those came" into the least change, for a table that follows an outside one.
//!
//! A row that came is paired with one that went if their keys are equal, those with equal values first. It
//! then keeps the old row's id: an equal pair is no change, and any other is an update. Keys may repeat, and
//! each row has at most one partner.
//!
//! Rows are dealt into spools by their keys, so that only one share of them need be in memory at a time.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter, take};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use snowmelt_storage::TableWriter;
use snowmelt_types::{Result, row_id};

use crate::memory::Spool;
use crate::read::hash_keys;
use crate::{Database, blocking};

/// What a row takes in memory while it is paired, besides its values.
pub const PAIRING_BYTES: usize = 128;
const MOST_SHARES: usize = 1024;
const ROWS_PER_STEP: usize = 32 << 10;

/// Every batch starts with the table's own columns. A row that went ends with its id.
pub struct Reconciler {
    database: Arc<Database>,
    width: usize,
    /// Positions that both sides have. They may lie beyond the table's columns.
    key: Vec<usize>,
    /// Those that went, and those that came.
    shares: Vec<[Spool; 2]>,
}

/// Each column as bytes that are equal exactly if the values are, NULLs too.
pub fn comparable(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    Ok(RowConverter::new(fields.collect())?.convert_columns(columns)?)
}

pub fn filtered(columns: &[ArrayRef], is_kept: &BooleanArray) -> Result<Vec<ArrayRef>> {
    Ok(columns.iter().map(|column| filter(column, is_kept)).collect::<Result<_, _>>()?)
}

/// Gives a partner to each new row that has none yet, among the old rows that are not taken and have its key.
fn pair<K: Hash + Eq>(
    partners: &mut [Option<usize>],
    is_taken: &mut [bool],
    old: impl Fn(usize) -> K,
    new: impl Fn(usize) -> K,
) {
    let mut first = HashMap::default();
    let mut next = vec![None; is_taken.len()];
    for row in (0..is_taken.len()).rev().filter(|row| !is_taken[*row]) {
        next[row] = first.insert(old(row), Some(row)).flatten();
    }
    for (row, partner) in partners.iter_mut().enumerate().filter(|(_, partner)| partner.is_none()) {
        if let Some(free) = first.get_mut(&new(row))
            && let Some(found) = *free
        {
            (*partner, *free, is_taken[found]) = (Some(found), next[found], true);
        }
    }
}

/// For each new row, its partner and whether that is equal.
fn partners(
    old: &RecordBatch,
    new: &RecordBatch,
    width: usize,
    key: &[usize],
) -> Result<Vec<Option<(usize, bool)>>> {
    let (mut partners, mut is_taken) = (vec![None; new.num_rows()], vec![false; old.num_rows()]);
    let mut pair_by = |positions: &[usize]| -> Result<_> {
        let [old, new] = [old, new].map(|side| comparable(side.project(positions)?.columns()));
        let (old, new) = (old?, new?);
        pair(&mut partners, &mut is_taken, |row| old.row(row), |row| new.row(row));
        Ok(partners.clone())
    };
    let whole = Vec::from_iter((0..width).chain(key.iter().copied().filter(|at| *at >= width)));
    let equal = pair_by(&whole)?;
    let all = if key == whole { equal.clone() } else { pair_by(key)? };
    Ok(all
        .into_iter()
        .zip(equal)
        .map(|(partner, equal)| Some((partner?, equal.is_some())))
        .collect())
}

impl Reconciler {
    /// Without a key, only equal rows pair. `bytes` is about how much both sides take in memory.
    pub fn new(database: &Arc<Database>, width: usize, key: Vec<usize>, bytes: usize) -> Self {
        let count = bytes
            .div_ceil((database.memory.limit() / 32).clamp(1, 256 << 20))
            .clamp(1, MOST_SHARES);
        let shares = (0..count).map(|_| [(); 2].map(|()| database.memory.spool())).collect();
        let key = if key.is_empty() { (0..width).collect() } else { key };
        Self { database: database.clone(), width, key, shares }
    }

    pub fn went(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        self.deal(0, columns)
    }

    pub fn came(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        self.deal(1, columns)
    }

    fn deal(&mut self, side: usize, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = |columns: Vec<ArrayRef>| {
            RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|it| ("", it, true)))
        };
        if let [only] = &mut self.shares[..] {
            return only[side].push(batch(columns)?);
        }
        let mut rows = vec![Vec::new(); self.shares.len()];
        for (row, hash) in
            hash_keys(&Vec::from_iter(self.key.iter().map(|at| columns[*at].clone())))?
                .into_iter()
                .enumerate()
        {
            rows[(hash >> 32) as usize % self.shares.len()].push(row as u32);
        }
        for (share, rows) in self.shares.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let rows = UInt32Array::from(rows);
            share[side].push(batch(
                columns.iter().map(|column| take(column, &rows, None)).collect::<Result<_, _>>()?,
            )?)?;
        }
        Ok(())
    }

    /// Writes the change of the next share. Gives the ids of the rows that came in it, with their columns
    /// beyond the table's, or `None` once all is written.
    pub async fn write_next(
        &mut self,
        writer: &mut TableWriter,
    ) -> Result<Option<(Vec<u128>, Vec<ArrayRef>)>> {
        let Some(share) = self.shares.pop() else { return Ok(None) };
        let (width, key) = (self.width, self.key.clone());
        let (old, new, partners) = blocking(move || {
            let [old, new] = share.map(|spool| -> Result<_> {
                let (batches, _held) = spool.finish()?;
                Ok(batches
                    .first()
                    .map(|first| concat_batches(first.schema_ref(), &batches))
                    .transpose()?)
            });
            let (old, new) = (old?, new?);
            let partners = match (&old, &new) {
                (Some(old), Some(new)) => partners(old, new, width, &key)?,
                (_, new) => vec![None; new.as_ref().map_or(0, RecordBatch::num_rows)],
            };
            Ok((old, new, partners))
        })
        .await?;

        let old_ids = Vec::from_iter(old.iter().flat_map(|old| {
            row_id::values(old.column(old.num_columns() - 1).as_fixed_size_binary())
        }));
        let mut goes = vec![true; old_ids.len()];
        partners.iter().flatten().for_each(|(row, is_equal)| goes[*row] = !is_equal);
        let mut fresh =
            self.database.store.new_row_ids(partners.iter().filter(|it| it.is_none()).count());
        let ids = Vec::from_iter(
            partners
                .iter()
                .filter_map(|it| it.map(|(row, _)| old_ids[row]).or_else(|| fresh.next())),
        );
        let comes = Vec::from_iter(
            partners.iter().map(|partner| partner.is_none_or(|(_, is_equal)| !is_equal)),
        );

        for (rows, ids, is_written, is_old) in
            [(&old, &old_ids, goes, true), (&new, &ids, comes, false)]
        {
            let Some(rows) = rows else { continue };
            for start in (0..ids.len()).step_by(ROWS_PER_STEP) {
                let step = start..ids.len().min(start + ROWS_PER_STEP);
                let values = filtered(
                    &rows.slice(start, step.len()).columns()[..width],
                    &is_written[step.clone()].to_vec().into(),
                )?;
                let ids = row_id::array(step.filter(|row| is_written[*row]).map(|row| ids[row]));
                if is_old {
                    writer.delete(ids, values).await?
                } else {
                    writer.insert_with_ids(ids, values).await?
                }
            }
        }
        Ok(Some((ids, new.map_or_else(Vec::new, |new| new.columns()[width..].to_vec()))))
    }
}
