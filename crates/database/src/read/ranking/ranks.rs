//! Over sorted rows, a rank follows from comparing each row with the one before.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{cast, concat, partition};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use futures::{StreamExt, TryStreamExt, future};
use snowmelt_functions::ranks::Ranking;

use crate::read::substitute::{Batches, Method, Plan, substitute};

/// For a plan that is already optimised.
pub fn own_ranks(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let window = node.downcast_ref::<BoundedWindowAggExec>();
        let Some(window) = window.filter(|it| it.input_order_mode == InputOrderMode::Sorted) else {
            return Ok(Transformed::no(node));
        };
        let Some(counters) = window.window_expr().iter().map(Counter::of).collect() else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(substitute(node, Ranks(counters))))
    })
    .data()
}

/// Finds where the values of some keys change, from one batch to the next too.
#[derive(Clone, Debug)]
struct Boundaries {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    last: Vec<ArrayRef>,
}

impl Boundaries {
    /// For each row, whether it differs from the one before. The first of all may be either.
    fn find(&mut self, batch: &RecordBatch) -> Result<Vec<bool>> {
        let rows = batch.num_rows();
        let mut starts = vec![false; rows];
        let before = usize::from(!self.last.is_empty());
        let mut columns = Vec::new();
        for (at, key) in self.keys.iter().enumerate() {
            let values = key.evaluate(batch)?.into_array(rows)?;
            columns.push(
                self.last.get(at).map_or(Ok(values.clone()), |last| concat(&[last, &values]))?,
            );
        }
        if !columns.is_empty() {
            for range in partition(&columns)?.ranges().iter().skip(1) {
                starts[range.start - before] = true;
            }
        }
        self.last = columns.iter().map(|column| column.slice(column.len() - 1, 1)).collect();
        Ok(starts)
    }
}

#[derive(Clone, Debug)]
struct Counter {
    ranking: Ranking,
    partitions: Boundaries,
    peers: Boundaries,
    /// Of the last row.
    number: u64,
    rank: u64,
}

impl Counter {
    fn of(call: &Arc<dyn WindowExpr>) -> Option<Self> {
        let function = call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let ranking =
            Ranking::named(function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().name())?;
        let order = call.order_by().iter().filter(|_| ranking != Ranking::RowNumber);
        let [partitions, peers] =
            [call.partition_by().to_vec(), order.map(|it| it.expr.clone()).collect()]
                .map(|keys| Boundaries { keys, last: Vec::new() });
        Some(Self { ranking, partitions, peers, number: 0, rank: 0 })
    }

    fn ranks(&mut self, batch: &RecordBatch) -> Result<UInt64Array> {
        let rows = self.partitions.find(batch)?.into_iter().zip(self.peers.find(batch)?);
        Ok(UInt64Array::from_iter_values(rows.map(|(is_first, is_new)| {
            self.number = if is_first { 1 } else { self.number + 1 };
            self.rank = match self.ranking {
                _ if self.number == 1 => 1,
                Ranking::RowNumber => self.number,
                Ranking::Rank if is_new => self.number,
                Ranking::DenseRank if is_new => self.rank + 1,
                Ranking::Rank | Ranking::DenseRank => self.rank,
            };
            self.rank
        })))
    }
}

struct Ranks(Vec<Counter>);

impl Method for Ranks {
    fn execute(
        &self,
        window: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let mut counters = self.0.clone();
        let schema = window.schema();
        let batches = window.children()[0].execute(partition, context)?;
        let batches = batches.try_filter(|it| future::ready(it.num_rows() > 0));
        let ranked = batches.map(move |batch| {
            let batch = batch?;
            let mut columns = batch.columns().to_vec();
            for counter in &mut counters {
                columns
                    .push(cast(&counter.ranks(&batch)?, schema.field(columns.len()).data_type())?);
            }
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        });
        Ok(ranked.boxed())
    }

    fn anew(&self) -> Self {
        Self(self.0.clone())
    }
}
