//! Grace hash join: rows with equal keys meet in a bucket, and a bucket that is still too large is dealt again.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, filter_record_batch, not};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use snowmelt_functions::to_datafusion;

use super::table::Table;
use super::{Batches, Join, fits, weight};
use crate::memory::{Budget, Held};
use crate::read::bytes_of;

/// Every level divides the same hash, so these have no factor in common.
const BUCKETS_BY_LEVEL: [usize; 4] = [31, 29, 23, 19];
/// So much is dealt at a time, so that the pieces are not tiny.
const DEALT_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Bucket {
    batches: Vec<RecordBatch>,
    /// Whether it got every row that was dealt, as it would again.
    has_all: bool,
    held: Arc<Held>,
}

impl Bucket {
    fn rows(self) -> Batches {
        stream::iter(self.batches)
            .map(move |batch| {
                let _held = &self.held;
                Ok(batch)
            })
            .boxed()
    }
}

pub async fn deal(
    join: &HashJoinExec,
    side: JoinSide,
    rows: Batches,
    level: usize,
    budget: &Arc<Budget>,
) -> Result<Vec<Bucket>> {
    let keys =
        join.on.iter().map(|(left, right)| if side == JoinSide::Left { left } else { right });
    let keys = Vec::from_iter(keys.cloned());
    let count = BUCKETS_BY_LEVEL[level];
    let mut partitioner = BatchPartitioner::new_hash_partitioner(keys.clone(), count, Time::new())?;
    let mut rows = rows.fuse();
    let mut spool = budget.spool();
    let mut numbers = Vec::new();
    let mut turns = (0..count).cycle();
    while let Some(block) = next_block(&mut rows).await? {
        let (keyed, unmatched) = match join.null_equality {
            NullEquality::NullEqualsNothing => split_off_nulls(block, &keys)?,
            NullEquality::NullEqualsNull => (block, None),
        };
        // These may go anywhere, and could overfill the bucket of their hash.
        let mut pieces =
            Vec::from_iter(unmatched.map(|rows| Ok((turns.next().unwrap_or(0), rows))));
        pieces.extend(partitioner.partition_iter(keyed)?);
        for piece in pieces {
            let (number, piece) = piece?;
            numbers.push(number);
            spool.push(piece).map_err(to_datafusion)?;
        }
        tokio::task::yield_now().await;
    }
    let (pieces, held) = spool.finish().map_err(to_datafusion)?;
    let has_all = numbers.iter().all(|number| *number == numbers[0]);
    let mut buckets = vec![Bucket { batches: Vec::new(), has_all, held: Arc::new(held) }; count];
    numbers.into_iter().zip(pieces).for_each(|(number, piece)| buckets[number].batches.push(piece));
    Ok(buckets)
}

/// The rows whose keys are all there, and any others.
fn split_off_nulls(
    rows: RecordBatch,
    keys: &[Arc<dyn PhysicalExpr>],
) -> Result<(RecordBatch, Option<RecordBatch>)> {
    let mut valid = None;
    for key in keys {
        let values = key.evaluate(&rows)?.into_array(rows.num_rows())?;
        valid = NullBuffer::union(valid.as_ref(), values.logical_nulls().as_ref());
    }
    let Some(valid) = valid.filter(|valid| valid.null_count() > 0) else { return Ok((rows, None)) };
    let is_keyed = BooleanArray::new(valid.into_inner(), None);
    Ok((
        filter_record_batch(&rows, &is_keyed)?,
        Some(filter_record_batch(&rows, &not(&is_keyed)?)?),
    ))
}

async fn next_block(rows: &mut stream::Fuse<Batches>) -> Result<Option<RecordBatch>> {
    let (mut block, mut bytes) = (Vec::new(), 0);
    while bytes < DEALT_BYTES
        && let Some(batch) = rows.try_next().await?
    {
        bytes += bytes_of(&batch);
        block.push(batch);
    }
    Ok(block.first().map(|first| concat_batches(first.schema_ref(), &block)).transpose()?)
}

/// Whether each row of the result comes of one row of this side, whatever its other rows are.
pub fn is_row_by_row(join: &Join, side: JoinSide) -> bool {
    use JoinType::*;
    join.divisible().is_some_and(|join| match join.join_type {
        Inner => true,
        Left | LeftSemi | LeftAnti | LeftMark => side == JoinSide::Left,
        Right | RightSemi | RightAnti | RightMark => side == JoinSide::Right,
        Full => false,
    })
}

/// Joins the buckets of the left side, which were dealt at `level`, with the rows of the right.
pub fn join(join: Join, left: Vec<Bucket>, right: Batches, level: usize) -> Batches {
    let joined = async move {
        let right = deal(hashed(&join)?, JoinSide::Right, right, level, &join.budget).await?;
        let pairs = stream::iter(left.into_iter().zip(right));
        Result::<_>::Ok(
            pairs
                .then(move |(left, right)| join_pair(join.clone(), left, right, level))
                .try_flatten(),
        )
    };
    joined.try_flatten_stream().boxed()
}

fn hashed(join: &Join) -> Result<&HashJoinExec> {
    join.divisible().ok_or_else(|| internal_datafusion_err!("a join without keys was dealt"))
}

async fn join_pair(whole: Join, left: Bucket, right: Bucket, level: usize) -> Result<Batches> {
    if left.batches.is_empty() && right.batches.is_empty() {
        return Ok(stream::empty().boxed());
    }
    let bytes = left.batches.iter().map(weight).sum();
    let mut reserved = whole.reservation(true);
    if !fits(&reserved, bytes) {
        if level + 1 < BUCKETS_BY_LEVEL.len() && !left.has_all {
            let left = deal(hashed(&whole)?, JoinSide::Left, left.rows(), level + 1, &whole.budget)
                .await?;
            return Ok(join(whole, left, right.rows(), level + 1));
        }
        // One key has too many rows.
        if is_row_by_row(&whole, JoinSide::Left) {
            return Ok(in_blocks(whole, JoinSide::Left, left, right));
        } else if is_row_by_row(&whole, JoinSide::Right) {
            return Ok(in_blocks(whole, JoinSide::Right, right, left));
        }
        reserved = whole.reservation(false);
        reserved.try_grow(bytes)?;
    }
    Ok(Table::new(&whole, JoinSide::Left, left.batches, 1, reserved)?.probe(0, right.rows()))
}

/// Holds as much of one side as fits, and passes all of the other by it, again and again.
fn in_blocks(join: Join, side: JoinSide, mut held: Bucket, other: Bucket) -> Batches {
    let blocks = std::iter::from_fn(move || {
        let reserved = join.reservation(true);
        let mut block = vec![held.batches.pop()?];
        reserved.grow(weight(&block[0]));
        while let Some(batch) = held.batches.pop_if(|batch| fits(&reserved, weight(batch))) {
            block.push(batch);
        }
        Some(
            Table::new(&join, side, block, 1, reserved)
                .map(|table| table.probe(0, other.clone().rows())),
        )
    });
    stream::iter(blocks).try_flatten().boxed()
}
