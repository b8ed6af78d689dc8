//! Keeps the first rows of each partition within each block of rows. A row that is not among the first of its
//! block is not among the first of all, and the window above still decides. So memory is bounded by a block.

use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::row::{RowConverter, Rows, SortField};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, SortExpr, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
    Window,
};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_functions::ranks::{self, Ranking};
use snowmelt_functions::to_datafusion;
use snowmelt_sql::bind::compile;

use crate::read::bytes_of;

const NAME: &str = "TopK";
const BLOCK_BATCHES: usize = 8;
const BLOCK_BYTES: usize = 8 << 20;
/// After a block of which most rows stay, so many pass untried.
const BLOCKS_SKIPPED: usize = 16;

/// For a plan that is already optimised.
pub fn top_ks(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| match &node {
        LogicalPlan::Filter(filter) => {
            let condition = filter.predicate.clone();
            node.map_children(|input| beneath(&condition, input))
        }
        _ => Ok(Transformed::no(node)),
    })
    .data()
}

fn beneath(condition: &Expr, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Projection(ref it) if it.expr.iter().all(|it| it.try_as_col().is_some()) => {
            plan.map_children(|input| beneath(condition, input))
        }
        LogicalPlan::Window(window) if let Some(top) = TopK::of(condition, &window) => {
            let input = Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(top) }));
            Ok(Transformed::yes(LogicalPlan::Window(Window { input, ..window })))
        }
        other => Ok(Transformed::no(other)),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
struct TopK {
    input: Arc<LogicalPlan>,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    ranking: Ranking,
    last: u64,
}

impl TopK {
    /// Any other function of the window would miss the rows that are dropped.
    fn of(condition: &Expr, window: &Window) -> Option<Self> {
        let calls = window.window_expr.iter().map(|call| match ranks::bare(call) {
            Expr::WindowFunction(it) if !call.is_volatile() => {
                Some((Ranking::of(it)?, (&it.params.partition_by, &it.params.order_by)))
            }
            _ => None,
        });
        let calls = calls.collect::<Option<Vec<_>>>()?;
        let (partition_by, order_by) = calls.first()?.1;
        let first = window.input.schema().fields().len();
        let limit = |(at, (ranking, _)): (usize, &(Ranking, _))| {
            let rank = Expr::from(window.schema.qualified_field(first + at));
            Some((*ranking, ranks::highest(condition, &rank)?))
        };
        let (ranking, last) = calls.iter().enumerate().find_map(limit)?;
        let (partition_by, order_by) = (partition_by.clone(), order_by.clone());
        let is_worthwhile =
            last > 0 && !order_by.is_empty() && calls.iter().all(|it| it.1 == calls[0].1);
        is_worthwhile.then(|| Self {
            input: window.input.clone(),
            partition_by,
            order_by,
            ranking,
            last,
        })
    }
}

impl UserDefinedLogicalNodeCore for TopK {
    fn name(&self) -> &str {
        NAME
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    /// No rule runs after this node is made.
    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAME)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: Arc::new(inputs.remove(0)), ..self.clone() })
    }
}

pub struct TopKPlanner;

#[async_trait]
impl ExtensionPlanner for TopKPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(top) = node.as_any().downcast_ref::<TopK>() else { return Ok(None) };
        let ready = |key: &SortExpr| {
            let expr = compile(&key.expr, top.input.schema()).map_err(to_datafusion)?;
            let options =
                arrow::compute::SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
            Ok(PhysicalSortExpr::new(expr, options))
        };
        let selection = Selection {
            partition_by: top
                .partition_by
                .iter()
                .map(|it| ready(&it.clone().sort(true, true)))
                .collect::<Result<_>>()?,
            order_by: top.order_by.iter().map(ready).collect::<Result<_>>()?,
            ranking: top.ranking,
            last: usize::try_from(top.last).unwrap_or(usize::MAX),
        };
        Ok(Some(Arc::new(TopKExec { input: inputs[0].clone(), selection: Arc::new(selection) })))
    }
}

#[derive(Debug)]
struct Selection {
    partition_by: Vec<PhysicalSortExpr>,
    order_by: Vec<PhysicalSortExpr>,
    ranking: Ranking,
    last: usize,
}

/// In a form that compares as bytes.
fn encoded(keys: &[PhysicalSortExpr], block: &[RecordBatch]) -> Result<Rows> {
    let field = |key: &PhysicalSortExpr| {
        Ok(SortField::new_with_options(key.expr.data_type(block[0].schema_ref())?, key.options))
    };
    let converter = RowConverter::new(keys.iter().map(field).collect::<Result<_>>()?)?;
    let mut rows = converter.empty_rows(block.iter().map(RecordBatch::num_rows).sum(), 0);
    for batch in block {
        let columns = keys.iter().map(|key| key.expr.evaluate(batch)?.into_array(batch.num_rows()));
        converter.append(&mut rows, &columns.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(rows)
}

impl Selection {
    /// The numbers of a block's rows, a partition after another, and where each partition ends.
    fn partitions(&self, block: &[RecordBatch], rows: usize) -> Result<(Vec<u32>, Vec<usize>)> {
        if self.partition_by.is_empty() {
            return Ok((Vec::from_iter(0..rows as u32), vec![rows]));
        }
        let keys = encoded(&self.partition_by, block)?;
        let mut numbers = HashMap::<&[u8], usize>::default();
        let mut places = Vec::new();
        let mut last = None;
        let partitions = Vec::from_iter(keys.iter().map(|key| {
            let known = last.filter(|(last, _)| *last == key).map(|(_, number)| number);
            let number =
                known.unwrap_or_else(|| *numbers.entry(key.data()).or_insert(places.len()));
            last = Some((key, number));
            places.resize(places.len().max(number + 1), 0);
            places[number] += 1;
            number
        }));
        let mut start = 0;
        for place in &mut places {
            start += std::mem::replace(place, start);
        }
        let mut sorted = vec![0; rows];
        for (row, number) in (0..).zip(partitions) {
            sorted[places[number]] = row;
            places[number] += 1;
        }
        Ok((sorted, places))
    }

    fn apply(&self, block: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        let order = encoded(&self.order_by, block)?;
        let key = |row: &u32| order.row(*row as usize);
        let (mut rows, ends) = self.partitions(block, order.num_rows())?;
        let mut is_kept = vec![false; rows.len()];
        let mut start = 0;
        for end in ends {
            let rows = &mut rows[std::mem::replace(&mut start, end)..end];
            let kept = match self.ranking {
                _ if rows.len() <= self.last => rows.len(),
                Ranking::RowNumber => {
                    rows.select_nth_unstable_by_key(self.last - 1, |row| (key(row), *row));
                    self.last
                }
                Ranking::Rank => {
                    rows.sort_unstable_by_key(key);
                    rows.partition_point(|row| key(row) <= key(&rows[self.last - 1]))
                }
                Ranking::DenseRank => {
                    rows.sort_unstable_by_key(key);
                    rows.chunk_by(|a, b| key(a) == key(b)).take(self.last).map(<[_]>::len).sum()
                }
            };
            rows[..kept].iter().for_each(|row| is_kept[*row as usize] = true);
        }
        let is_kept = BooleanArray::from(is_kept);
        let mut before = 0;
        let filtered = block.iter().map(|batch| {
            before += batch.num_rows();
            Ok(filter_record_batch(
                batch,
                &is_kept.slice(before - batch.num_rows(), batch.num_rows()),
            )?)
        });
        filtered.collect()
    }
}

#[derive(Debug)]
struct TopKExec {
    input: Arc<dyn ExecutionPlan>,
    selection: Arc<Selection>,
}

async fn next_block(batches: &mut SendableRecordBatchStream) -> Result<Vec<RecordBatch>> {
    let mut block = Vec::new();
    let mut bytes = 0;
    while block.len() < BLOCK_BATCHES
        && bytes < BLOCK_BYTES
        && let Some(batch) = batches.try_next().await?
    {
        bytes += bytes_of(&batch);
        block.push(batch);
    }
    Ok(block)
}

impl ExecutionPlan for TopKExec {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), selection: self.selection.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context)?.fuse();
        let input: SendableRecordBatchStream =
            Box::pin(RecordBatchStreamAdapter::new(self.schema(), input));
        let state = (input, self.selection.clone(), 0_usize);
        let blocks =
            stream::try_unfold(state, async |(mut input, selection, to_skip)| -> Result<_> {
                let block = next_block(&mut input).await?;
                if block.is_empty() {
                    return Ok(None);
                }
                if to_skip > 0 {
                    return Ok(Some((block, (input, selection, to_skip - 1))));
                }
                let kept = selection.apply(&block)?;
                let [before, after] =
                    [&block, &kept].map(|it| it.iter().map(RecordBatch::num_rows).sum::<usize>());
                let to_skip = if after > before / 4 * 3 { BLOCKS_SKIPPED } else { 0 };
                Ok(Some((kept, (input, selection, to_skip))))
            });
        let batches = blocks.map_ok(|block| stream::iter(block).map(Ok)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for TopKExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAME)
    }
}
