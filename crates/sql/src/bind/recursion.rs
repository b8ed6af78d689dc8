//! Recursive CTEs. Every row carries a hidden count of iterations, so that a cycle is an error.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::TableReference;
use datafusion::common::cast::as_int64_array;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    ColumnarValue, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Volatility, create_udf, lit,
};
use snowmelt_functions::{Typed, common_type, from_datafusion, to_datafusion};
use snowmelt_types::{ColumnType, Error, Result};

use super::errors::refuse_any;
use super::plan;
use super::planner::{Field, Planner, Rows};
use super::set_operation::check_width;

const MAX_ITERATIONS: i64 = 100_000;
pub const MAY_ITERATE: &str = "may_iterate";

/// How often a recursive term is bound again, with the wider types that it gave the last time.
pub const MAX_WIDENINGS: usize = 16;

/// Makes the rows of one iteration from those of the one before.
type Step<'a> = dyn Fn(&Planner<'_>, Rows) -> Result<Rows> + 'a;

impl Planner<'_> {
    pub fn recursion(&self, name: &str, anchor: Rows, step: &Step<'_>) -> Result<Rows> {
        let anchor = self.decorrelated(anchor)?;
        let mut types: Vec<_> = anchor.fields.iter().map(|f| f.column_type.map(widest)).collect();
        for _ in 0..MAX_WIDENINGS {
            let mut fields = self.fresh_fields(anchor.fields.iter().map(|f| &f.name).zip(types))?;
            for (field, first) in fields.iter_mut().zip(&anchor.fields) {
                field.collation.clone_from(&first.collation);
            }
            let round = self.ledger.fresh_id("iteration")?;
            let round = Field::new("", &round, Some(ColumnType::Int));
            let first_round = Typed::new(lit(0_i64), ColumnType::Int);
            let values = anchor.fields.iter().map(Field::value).chain([first_round]);
            fields.push(round);
            let start = Rows { plan: self.conform(anchor.plan.clone(), values, &fields)?, fields };
            match self.iterate(name, start, step)? {
                ControlFlow::Break(rows) => return Ok(rows),
                ControlFlow::Continue(wider) => types = wider,
            }
        }
        Err(Error::invalid(format!("The column types of '{name}' keep growing."))
            .with_hint("Cast the columns of the recursive SELECT."))
    }

    /// Plans the recursion from `start`, whose last column counts the iterations, or else gives the
    /// wider types that `step` needs.
    fn iterate(
        &self,
        name: &str,
        start: Rows,
        step: &Step<'_>,
    ) -> Result<ControlFlow<Rows, Vec<Option<ColumnType>>>> {
        let visible = &start.fields[..start.fields.len() - 1];
        let round = &start.fields[visible.len()];
        let table = self.ledger.fresh_id(name)?;
        let planner = Planner { is_in_recursion: true, ..self.clone() };
        let rows = Rows { plan: work_table(&table, &start.plan)?, fields: visible.to_vec() };
        let step = self.decorrelated(step(&planner, rows)?)?;
        check_width(visible.len(), step.fields.len())?;

        let types = (visible.iter().zip(&step.fields))
            .map(|(known, new)| Ok(common_type(&[known.column_type, new.column_type])?.map(widest)))
            .collect::<Result<Vec<_>>>()?;
        if visible.iter().zip(&types).any(|(known, needed)| known.column_type != *needed) {
            return Ok(ControlFlow::Continue(types));
        }

        let counted = carry(&step.plan, &table, &round.id)?;
        let counted = plan::filter(counted, Some(may_iterate(name, round.value().expr)))?;
        let next_round = Typed::new(round.value().expr + lit(1_i64), ColumnType::Int);
        let values = step.fields.iter().map(Field::value).chain([next_round]);
        let step = self.conform(counted, values, &start.fields)?;
        let recursion = LogicalPlanBuilder::new(start.plan).to_recursive_query(table, step, false);
        let columns = visible.iter().map(|field| plan::column(&field.id));
        let plan = plan::project(plan::build(recursion)?, columns)?;
        Ok(ControlFlow::Break(Rows { plan, fields: visible.to_vec() }))
    }
}

/// Values grow as a recursion goes on, so its columns are not held to the anchor's lengths.
pub fn widest(column_type: ColumnType) -> ColumnType {
    match column_type {
        ColumnType::Varchar { .. } => ColumnType::TEXT,
        ColumnType::Binary { .. } => ColumnType::Binary { max_length: None },
        ColumnType::Number { scale, .. } => ColumnType::Number { precision: 38, scale },
        other => other,
    }
}

/// The rows of the previous iteration.
fn work_table(table: &str, start: &LogicalPlan) -> Result<LogicalPlan> {
    let fields = start.schema().fields().iter().map(|f| f.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let source = provider_as_source(Arc::new(CteWorkTable::new(table, schema)));
    let scan = plan::build(LogicalPlanBuilder::scan(TableReference::bare(table), source, None))?;
    let columns = scan.schema().columns().into_iter();
    plan::project(scan, columns.map(|column| Expr::Column(column.clone()).alias(column.name)))
}

fn count_nodes(plan: &LogicalPlan, wanted: impl Fn(&LogicalPlan) -> bool) -> Result<usize> {
    let mut count = 0;
    plan.apply(|node| {
        count += usize::from(wanted(node));
        Ok(TreeNodeRecursion::Continue)
    })
    .map_err(from_datafusion)?;
    Ok(count)
}

/// Carries the column `round` from the work table to the top of the recursive term.
///
/// Only a term that is linear in the work table has such a path, and only it can be run an
/// iteration at a time.
fn carry(step: &LogicalPlan, table: &str, round: &str) -> Result<LogicalPlan> {
    let is_work_table = |node: &LogicalPlan| matches!(node, LogicalPlan::TableScan(scan) if scan.table_name.table() == table);
    let is_recursion = |node: &LogicalPlan| matches!(node, LogicalPlan::RecursiveQuery(_));
    refuse_any(&[
        (
            count_nodes(step, is_work_table)? != 1,
            "a recursive SELECT that reads its CTE twice, or whose subquery needs to",
        ),
        (count_nodes(step, is_recursion)? > 0, "a recursive SELECT that reads another recursion"),
    ])?;
    let has_round = |node: &LogicalPlan| node.schema().has_column_with_unqualified_name(round);
    let carried = step.clone().transform_up(|node| {
        let Some(side) = node.inputs().into_iter().position(has_round) else {
            return Ok(Transformed::no(node));
        };
        let carried = match node {
            LogicalPlan::Filter(_) => Ok(node),
            LogicalPlan::Join(ref join) if keeps_whole(join.join_type, side) => {
                node.recompute_schema().map_err(from_datafusion)
            }
            LogicalPlan::Projection(_) if has_round(&node) => Ok(node),
            LogicalPlan::Projection(projection) => {
                let exprs = projection.expr.into_iter().chain([plan::column(round)]);
                plan::project(Arc::unwrap_or_clone(projection.input), exprs)
            }
            _ => Err(Error::unsupported(
                "grouping, windows, sorting, limits, unions, subqueries or outer padding of a \
                 recursive CTE inside its own definition",
            )),
        };
        carried.map(Transformed::yes).map_err(to_datafusion)
    });
    Ok(carried.map_err(from_datafusion)?.data)
}

/// Whether each row of a join comes from one row of its input number `side`.
fn keeps_whole(join_type: JoinType, side: usize) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
    matches!(
        (join_type, side),
        (Inner, _) | (Left | LeftSemi | LeftAnti | LeftMark, 0) | (Right, 1)
    )
}

/// True, until a recursion has gone on for too long. Then an error, as a cycle would never end.
fn may_iterate(name: &str, round: Expr) -> Expr {
    let error =
        Error::data(format!("The recursion of '{name}' exceeded {MAX_ITERATIONS} iterations."))
            .with_code("100189", "22000")
            .with_hint("Look for a cycle in the data, or bound the depth in WHERE.");
    let check = move |args: &[ColumnarValue]| {
        let rounds = ColumnarValue::values_to_arrays(args)?;
        match arrow::compute::max(as_int64_array(&rounds[0])?) {
            Some(round) if round >= MAX_ITERATIONS => Err(to_datafusion(error.clone())),
            _ => Ok(ColumnarValue::Scalar(true.into())),
        }
    };
    // Volatile, so that it is not pushed beneath the conditions that end the recursion.
    let input = vec![DataType::Int64];
    let output = DataType::Boolean;
    create_udf(MAY_ITERATE, input, output, Volatility::Volatile, Arc::new(check)).call(vec![round])
}
