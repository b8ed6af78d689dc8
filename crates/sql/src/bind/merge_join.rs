//! The join of a MERGE, whose condition may hold subqueries although it is an outer join.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, SortExpr, Window, lit, when};
use snowmelt_functions::{from_datafusion, to_datafusion};
use snowmelt_types::Result;

use super::computation::columns_read;
use super::plan::{self, Computed};
use super::planner::Planner;
use super::predicate::all_of;
use super::subquery::{contains_subquery, subquery_of};

impl Planner<'_> {
    /// Pairs source rows with the target rows that they match. If `keeps_unmatched`, each other
    /// source row comes once, with NULL in the column `id`, which may be given another name.
    pub fn matches(
        &self,
        source: LogicalPlan,
        target: LogicalPlan,
        id: &mut String,
        condition: Expr,
        keeps_unmatched: bool,
    ) -> Result<LogicalPlan> {
        let (source, condition) = self.answer_in_source(source, condition)?;
        let (later, on) =
            split_conjunction_owned(condition).into_iter().partition(contains_subquery);
        let (later, on) = (all_of(later), all_of(on).or(Some(lit(true))));
        if !keeps_unmatched {
            return plan::filter(plan::join(source, target, JoinType::Inner, on)?, later);
        }
        let Some(later) = later else { return plan::join(source, target, JoinType::Left, on) };

        // The rest is tested after the join. A source row that then has no pair keeps one that failed.
        let (source, source_row) = self.numbered(source, Vec::new(), Vec::new())?;
        let pairs = plan::join(source, target, JoinType::Left, on)?;
        let test = plan::column(id).is_not_null().and(later).is_true();
        let test = self.ledger.define("matches", test)?;
        let (passed, pairs) = (test.column(), plan::extend(pairs, vec![test])?);
        let (pairs, rank) =
            self.numbered(pairs, vec![source_row], vec![passed.clone().sort(false, false)])?;
        let kept = plan::filter(pairs, Some(passed.clone().or(rank.eq(lit(1_u64)))))?;
        let matched = when(passed, plan::column(id)).end().map_err(from_datafusion)?;
        let matched = self.ledger.define("matched", matched)?;
        id.clone_from(&matched.id);
        plan::extend(kept, vec![matched])
    }

    /// Makes a column of each subquery that depends on the source alone. It can then be a join key.
    fn answer_in_source(
        &self,
        source: LogicalPlan,
        condition: Expr,
    ) -> Result<(LogicalPlan, Expr)> {
        let mut answers = Computed::default();
        let is_in_source = |name: &String| source.schema().has_column_with_unqualified_name(name);
        let condition = condition.transform_down(|part| {
            if subquery_of(&part).is_none()
                || !columns_read(&part).map_err(to_datafusion)?.iter().all(is_in_source)
            {
                return Ok(Transformed::no(part));
            }
            let answer = answers.column(self.ledger, "answer", part).map_err(to_datafusion)?;
            Ok(Transformed::new(answer, true, TreeNodeRecursion::Jump))
        });
        let condition = condition.map_err(from_datafusion)?.data;
        Ok((plan::extend(source, answers.0)?, condition))
    }

    /// Adds ROW_NUMBER, and gives its column.
    fn numbered(
        &self,
        input: LogicalPlan,
        partition_by: Vec<Expr>,
        order_by: Vec<SortExpr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
        (call.params.partition_by, call.params.order_by) = (partition_by, order_by);
        let number = self.ledger.define("number", call.into())?;
        let column = number.column();
        let window = Window::try_new(vec![number.aliased()], Arc::new(input));
        Ok((LogicalPlan::Window(window.map_err(from_datafusion)?), column))
    }
}
