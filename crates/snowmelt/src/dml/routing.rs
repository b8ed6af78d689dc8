//! Deals a statement's rows out to its clauses, and computes each clause over its own rows only.

use std::mem;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not, prep_null_mask_filter};
use datafusion::common::DFSchemaRef;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_database::output::Batches;
use snowmelt_database::read::Tracer;
use snowmelt_database::{Database, read};
use snowmelt_functions::from_datafusion;
use snowmelt_sql::bind::Computation;
use snowmelt_types::Result;

/// Enough that compiling the clauses anew for each round costs nothing.
const ROUND_BYTES: usize = 2 << 20;

/// Hands out the result of a plan in rounds.
pub struct Router<'a> {
    database: &'a Database,
    schema: DFSchemaRef,
    batches: Batches,
    /// Present if all rows come in one round, so that a subquery is not run for each.
    held: Option<MemoryReservation>,
}

impl<'a> Router<'a> {
    pub async fn start(database: &'a Database, plan: &LogicalPlan, at_once: bool) -> Result<Self> {
        let pool = &database.datafusion.runtime_env().memory_pool;
        let held = at_once.then(|| MemoryConsumer::new("rows for a subquery").register(pool));
        let batches = read::run_source_first(database, plan).await?.fuse().boxed();
        Ok(Self { database, schema: plan.schema().clone(), batches, held })
    }

    pub async fn next_round(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        let mut round = Vec::new();
        let mut bytes = 0;
        while bytes < ROUND_BYTES
            && let Some(batch) = self.batches.try_next().await?
        {
            match &self.held {
                Some(held) => held.try_grow(read::bytes_of(&batch)).map_err(from_datafusion)?,
                None => bytes += read::bytes_of(&batch),
            }
            round.push(batch);
        }
        Ok(Some(round).filter(|round| !round.is_empty()))
    }

    /// The rows, in any order, with their values. Without rows nothing is evaluated.
    pub fn compute<'c>(
        &self,
        computation: &'c Computation,
        mut rows: Vec<RecordBatch>,
    ) -> impl Future<Output = Result<Vec<(RecordBatch, Vec<ArrayRef>)>>> + use<'a, 'c> {
        // A stream is not `Sync`, so the future must not borrow the router.
        let database = self.database;
        let schema = self.schema.clone();
        rows.retain(|batch| batch.num_rows() > 0);
        async move {
            if rows.is_empty() {
                return Ok(Vec::new());
            }
            let count = rows.iter().map(RecordBatch::num_rows).sum();
            let held = rows.clone();
            let plan = || {
                computation.plan(read::held(&schema, count, move || {
                    stream::iter(held.clone()).map(Ok).boxed()
                })?)
            };
            let targets = computation.targets.clone();
            if !computation.needs_plan() {
                let values = computation.compile(&schema)?;
                let compute = |rows| read::evaluate(&values, &rows).map(|values| (rows, values));
                return match rows.into_iter().map(compute).collect() {
                    Err(error) => Err(Tracer::new(database, plan()?, targets).trace(error).await),
                    computed => computed,
                };
            }
            let kept = Vec::from_iter(0..schema.fields().len());
            let split = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                Ok((batch.project(&kept)?, batch.columns()[kept.len()..].to_vec()))
            };
            read::run_as(database, &plan()?, targets).await?.map(split).try_collect().await
        }
    }

    /// Moves the rows for which all terms are true out of `rows`.
    pub async fn take(
        &mut self,
        terms: &[Computation],
        rows: &mut Vec<RecordBatch>,
    ) -> Result<Vec<RecordBatch>> {
        let mut taken = mem::take(rows);
        for term in terms {
            for (batch, answer) in self.compute(term, mem::take(&mut taken)).await? {
                let (passed, others) = split(&batch, answer[0].as_boolean())?;
                taken.push(passed);
                rows.push(others);
            }
        }
        Ok(taken)
    }
}

/// The rows for which `test` is true, and those for which it is false or NULL.
pub fn split(rows: &RecordBatch, test: &BooleanArray) -> Result<(RecordBatch, RecordBatch)> {
    let test = if test.nulls().is_some() { prep_null_mask_filter(test) } else { test.clone() };
    Ok((filter_record_batch(rows, &test)?, filter_record_batch(rows, &not(&test)?)?))
}
