//! Sizes batches by their bytes. DataFusion knows only a number of rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_types::{Sizes, used_bytes};

use super::{Batches, Method, Plan, substitute};
use crate::memory::Budget;
use crate::read::{StoredTable, bytes_of};

const BATCH_BYTES: usize = 8 << 20;

/// How many rows of this size make a batch.
pub fn rows_of(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, Sizes::current().query_batch_rows)
}

fn can_be_wide(data_type: &DataType) -> bool {
    !data_type.is_primitive()
        && !matches!(data_type, DataType::Boolean | DataType::FixedSizeBinary(_))
}

pub fn can_have_wide_rows(schema: &Schema) -> bool {
    schema.fields().iter().any(|field| can_be_wide(field.data_type()))
}

/// The sum of each column's longest value. Of a nested column it takes the mean.
pub fn widest_row(batch: &RecordBatch) -> usize {
    let longest =
        |offsets: &[i32]| offsets.windows(2).map(|it| it[1] - it[0]).max().unwrap_or(0) as usize;
    let of_column = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8 => longest(column.as_string::<i32>().value_offsets()),
        DataType::Binary => longest(column.as_binary::<i32>().value_offsets()),
        // A copy of a view shares its bytes.
        DataType::Utf8View | DataType::BinaryView => 0,
        other if can_be_wide(other) => {
            used_bytes(std::slice::from_ref(column)) / column.len().max(1)
        }
        other => other.primitive_width().unwrap_or(0),
    };
    batch.columns().iter().map(of_column).sum()
}

/// For a query, by the mean row of the widest table that it reads. An operator needs room for several batches
/// even to spill, so a small limit makes them smaller.
pub fn batch_rows(plan: &LogicalPlan, budget: &Budget) -> Result<usize> {
    let mut widest = 0;
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && can_have_wide_rows(scan.projected_schema.as_arrow())
            && let Some(table) = StoredTable::of(scan)
        {
            widest = widest.max(table.snapshot.table(table.id).map_or(0, |it| it.row_bytes()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(rows_of(widest * BATCH_BYTES.div_ceil((budget.limit() / 128).max(1))))
}

pub fn context_with(
    context: &TaskContext,
    batch_rows: usize,
    runtime: Arc<RuntimeEnv>,
) -> Arc<TaskContext> {
    let config = context.session_config().clone().with_batch_size(batch_rows);
    let (scalars, higher_order, aggregates, windows) = Default::default();
    let id = context.session_id();
    Arc::new(TaskContext::new(
        None,
        id,
        config,
        scalars,
        higher_order,
        aggregates,
        windows,
        runtime,
    ))
}

/// For the root of a plan.
pub fn with_batch_rows(plan: Plan, rows: usize) -> Plan {
    if rows < Sizes::current().query_batch_rows { substitute(plan, BatchRows(rows)) } else { plan }
}

struct BatchRows(usize);

impl Method for BatchRows {
    fn execute(
        &self,
        operator: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        Ok(operator
            .execute(partition, context_with(&context, self.0, context.runtime_env()))?
            .boxed())
    }

    fn anew(&self) -> Self {
        Self(self.0)
    }
}

/// Has each projection that could make wide values learn how wide they are, on a few rows first.
pub fn paced_projections(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let Some(projection) = node.downcast_ref::<ProjectionExec>() else {
            return Ok(Transformed::no(node));
        };
        let schema = node.schema();
        let mut outputs = projection.expr().iter().zip(schema.fields());
        if !outputs.any(|(it, field)| !it.expr.is::<Column>() && can_be_wide(field.data_type())) {
            return Ok(Transformed::no(node));
        }
        let input = projection.input().schema();
        let projector =
            projection.projection_expr().make_projector_with_schema_metadata(&input, &schema)?;
        Ok(Transformed::yes(substitute(node, Paced(Arc::new(projector)))))
    })
    .data()
}

struct Paced(Arc<Projector>);

impl Paced {
    const FIRST_ROWS: usize = 8;
    const GROWTH: usize = 32;

    /// Projects rows from the front of `left` until they fill a batch, `pace` at a time.
    fn next_batch(&self, left: &mut RecordBatch, pace: &mut usize) -> Result<RecordBatch> {
        let mut pieces = Vec::new();
        let mut bytes = 0;
        while pieces.is_empty() || (left.num_rows() > 0 && bytes < BATCH_BYTES / 4) {
            let rows = left.num_rows().min(*pace);
            let piece = self.0.project_batch(&left.slice(0, rows))?;
            *left = left.slice(rows, left.num_rows() - rows);
            let added = bytes_of(&piece);
            *pace = (BATCH_BYTES / (added / rows.max(1)).max(1))
                .clamp(1, (*pace).max(rows * Self::GROWTH));
            bytes += added;
            pieces.push(piece);
        }
        Ok(if pieces.len() == 1 {
            pieces.remove(0)
        } else {
            concat_batches(pieces[0].schema_ref(), &pieces)?
        })
    }
}

impl Method for Paced {
    fn execute(
        &self,
        operator: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let state = (
            operator.children()[0].execute(partition, context)?,
            self.anew(),
            None,
            Self::FIRST_ROWS,
        );
        let batches =
            stream::try_unfold(state, async |(mut input, paced, left, mut pace)| -> Result<_> {
                let left = if left.is_some() { left } else { input.try_next().await? };
                let Some(mut left) = left else { return Ok(None) };
                let batch = paced.next_batch(&mut left, &mut pace)?;
                Ok(Some((batch, (input, paced, Some(left).filter(|it| it.num_rows() > 0), pace))))
            });
        Ok(batches.boxed())
    }

    fn anew(&self) -> Self {
        Self(self.0.clone())
    }
}
