//! Computes a window that needs whole partitions a few partitions at a time. DataFusion would gather all its input.
//!
//! Of a partition, only the columns that the functions read have to fit in memory. The rest wait in a spool.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::{SortColumn, concat};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_functions::to_datafusion;
use snowmelt_types::used_bytes;

use super::{Batches, Method, Plan, substitute};
use crate::memory::Budget;
use crate::output::with_schema;

/// A guess for a result that has no fixed width.
const RESULT_BYTES: usize = 32;

pub fn streaming_windows(plan: Plan, budget: &Arc<Budget>) -> Result<Plan> {
    plan.transform_up(|node| match node.is::<WindowAggExec>() {
        true => Ok(Transformed::yes(substitute(node, Streaming(budget.clone())))),
        false => Ok(Transformed::no(node)),
    })
    .data()
}

struct Streaming(Arc<Budget>);

impl Method for Streaming {
    fn execute(
        &self,
        operator: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let window = operator
            .downcast_ref::<WindowAggExec>()
            .ok_or_else(|| internal_datafusion_err!("no window"))?;
        let parts = window.window_expr().iter().map(|function| function.all_expressions());
        let parts =
            parts.flat_map(|it| [it.args, it.partition_by_exprs, it.order_by_exprs]).flatten();
        let reader = Reader {
            read: parts.flat_map(|it| collect_columns(&it)).map(|column| column.index()).collect(),
            functions: window.window_expr().to_vec(),
            schema: operator.schema(),
            budget: self.0.clone(),
            reserved: MemoryConsumer::new("window").register(context.memory_pool()),
            input: window.input().execute(partition, context)?.fuse(),
            begun: None,
        };
        let chunks = stream::try_unfold(reader, async |mut reader| -> Result<_> {
            Ok(reader.next_chunk().await?.map(|chunk| (chunk, reader)))
        });
        Ok(chunks.try_flatten().boxed())
    }

    fn anew(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Reader {
    functions: Vec<Arc<dyn WindowExpr>>,
    /// The columns that they read.
    read: HashSet<usize>,
    schema: SchemaRef,
    budget: Arc<Budget>,
    reserved: MemoryReservation,
    /// In the order of the partitions.
    input: Fuse<SendableRecordBatchStream>,
    /// The first rows of a partition that the last chunk left.
    begun: Option<RecordBatch>,
}

impl Reader {
    /// The results of one or more whole partitions.
    async fn next_chunk(&mut self) -> Result<Option<Batches>> {
        self.reserved.free();
        let mut spool = self.budget.spool();
        let mut last = None;
        let mut next = self.begun.take();
        loop {
            if let Some(batch) = next.filter(|batch| batch.num_rows() > 0) {
                let read = Vec::from_iter(self.read.iter().map(|at| batch.column(*at).clone()));
                let results = self.schema.fields()[batch.num_columns()..].iter();
                let widths =
                    results.map(|it| it.data_type().primitive_width().unwrap_or(RESULT_BYTES));
                let results = batch.num_rows() * widths.sum::<usize>();
                self.reserved.try_grow(used_bytes(&read) + results)?;
                last = Some(batch.slice(batch.num_rows() - 1, 1));
                spool.push(batch).map_err(to_datafusion)?;
            }
            if self.begun.is_some() {
                break;
            }
            let Some(batch) = self.input.try_next().await? else { break };
            let end = self.last_start(last.as_ref(), &batch)?;
            self.begun = end.map(|end| batch.slice(end, batch.num_rows() - end));
            next = Some(batch.slice(0, end.unwrap_or(batch.num_rows())));
        }
        let (batches, held) = spool.finish().map_err(to_datafusion)?;
        if batches.is_empty() {
            return Ok(None);
        }
        let results = self.evaluate(&batches)?;
        let (schema, mut start) = (self.schema.clone(), 0);
        let widened = batches.into_iter().map(move |batch| {
            let _held = &held;
            let rows = batch.num_rows();
            start += rows;
            let own = results.iter().map(|result| result.slice(start - rows, rows));
            with_schema(&schema, batch.columns().iter().cloned().chain(own).collect(), rows)
                .map_err(to_datafusion)
        });
        Ok(Some(stream::iter(widened).boxed()))
    }

    /// Where in `batch` the last partition starts, if another comes before it, there or in the row `before`.
    fn last_start(
        &self,
        before: Option<&RecordBatch>,
        batch: &RecordBatch,
    ) -> Result<Option<usize>> {
        let ranges =
            self.partitions(&Vec::from_iter(before.into_iter().chain([batch]).cloned()))?;
        Ok(ranges
            .last()
            .filter(|_| ranges.len() > 1)
            .map(|last| last.start - usize::from(before.is_some())))
    }

    fn partitions(&self, batches: &[RecordBatch]) -> Result<Vec<Range<usize>>> {
        let mut keys = Vec::new();
        for key in self.functions[0].partition_by() {
            let pieces =
                batches.iter().map(|batch| key.evaluate(batch)?.into_array(batch.num_rows()));
            keys.push(SortColumn { values: joined(pieces)?, options: None });
        }
        evaluate_partition_ranges(batches.iter().map(RecordBatch::num_rows).sum(), &keys)
    }

    fn evaluate(&self, batches: &[RecordBatch]) -> Result<Vec<ArrayRef>> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (at, field) in batches[0].schema_ref().fields().iter().enumerate() {
            let column = match self.read.contains(&at) {
                true => joined(batches.iter().map(|batch| Ok(batch.column(at).clone())))?,
                false => Arc::new(NullArray::new(rows)),
            };
            fields.push(Field::new(field.name(), column.data_type().clone(), true));
            columns.push(column);
        }
        let all =
            with_schema(&Arc::new(Schema::new(fields)), columns, rows).map_err(to_datafusion)?;
        let partitions = self.partitions(std::slice::from_ref(&all))?;
        let results = self.functions.iter().map(|function| {
            joined(
                partitions.iter().map(|rows| function.evaluate(&all.slice(rows.start, rows.len()))),
            )
        });
        results.collect()
    }
}

fn joined(pieces: impl Iterator<Item = Result<ArrayRef>>) -> Result<ArrayRef> {
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    Ok(concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref)))?)
}
