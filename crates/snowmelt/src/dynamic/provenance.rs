//! Where a column of a query's result comes from.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Whether the column at `index` draws on an aggregate, a window function or a random value. Such
/// a value can change although the row that it describes stays.
pub fn is_unsettled(plan: &LogicalPlan, index: usize) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => draws_on(&projection.expr[index], &projection.input),
        LogicalPlan::Aggregate(aggregate) => {
            let keys = aggregate.schema.fields().len() - aggregate.aggr_expr.len();
            let is_unsettled = |key| draws_on(key, &aggregate.input);
            match &aggregate.group_expr[..] {
                _ if index >= keys => true,
                [sets @ Expr::GroupingSet(_)] => is_unsettled(sets),
                keys => keys.get(index).is_some_and(is_unsettled),
            }
        }
        LogicalPlan::Window(window) if index >= window.input.schema().fields().len() => true,
        LogicalPlan::Join(_) => {
            let column = Column::from(plan.schema().qualified_field(index));
            plan.inputs().into_iter().any(|input| draws_on(&Expr::Column(column.clone()), input))
        }
        // The rest pass their inputs' columns on by position.
        _ => {
            let has_it = |schema: &DFSchema| index < schema.fields().len();
            let mut inputs = plan.inputs().into_iter();
            inputs.any(|input| has_it(input.schema()) && is_unsettled(input, index))
        }
    }
}

fn draws_on(expression: &Expr, input: &LogicalPlan) -> bool {
    let columns = expression.column_refs().into_iter();
    let mut indices = columns.filter_map(|column| input.schema().maybe_index_of_column(column));
    expression.is_volatile() || indices.any(|index| is_unsettled(input, index))
}
