//! Which correlated subqueries can be run.
//!
//! DataFusion turns one into a join by lifting its correlated conditions to the top. That is sound
//! only along a plain path, so each other shape is refused here, by name:
//!
//! ```text
//! Projection, Distinct, or an uncorrelated Filter     any number
//!   Aggregate                                         at most one
//!     Filter: inner_column = outer_value              any condition, if no Aggregate is above
//!       (uncorrelated)
//! ```

use datafusion::logical_expr::utils::{split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, LogicalPlan, Operator, binary_expr,
};
use snowmelt_types::{Error, Result};

use super::errors::unsupported_subquery;
use super::plan::{self, Computed};
use super::planner::Planner;
use super::predicate::all_of;
use super::subquery::contains_subquery;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Scalar,
    /// In EXISTS, IN, ANY or ALL.
    Set,
}

impl Planner<'_> {
    /// Applies WHERE. Its correlated terms come last, with the inner side of each equality as a column.
    pub fn filter_rows(&self, input: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
        let (correlated, local): (Vec<_>, Vec<_>) = match condition {
            Some(condition) if condition.contains_outer() => {
                split_conjunction_owned(condition).into_iter().partition(Expr::contains_outer)
            }
            local => return plan::filter(input, local),
        };
        let mut keys = Computed::default();
        let correlated = correlated.into_iter().map(|term| match equated(&term) {
            Some((inner, outer)) => {
                let inner = keys.column(self.ledger, "key", inner.clone())?;
                Ok(binary_expr(inner, Operator::Eq, outer.clone()))
            }
            None => Ok(term),
        });
        let correlated = all_of(correlated.collect::<Result<_>>()?);
        plan::filter(plan::extend(plan::filter(input, all_of(local))?, keys.0)?, correlated)
    }
}

/// The inner and the outer side of an equality between the two.
fn equated(term: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { return None };
    [(&**left, &**right), (&**right, &**left)].into_iter().find(|(inner, outer)| {
        inner.any_column_refs() && !inner.contains_outer() && !outer.any_column_refs()
    })
}

pub fn check(mut plan: &LogicalPlan, usage: Use) -> Result<()> {
    let is_correlated = |plan: &LogicalPlan| !plan.all_out_ref_exprs().is_empty();
    let mut aggregated = false;
    while is_correlated(plan) {
        let is_filter = matches!(plan, LogicalPlan::Filter(_));
        if plan.contains_outer_reference() && !is_filter {
            return Err(refused("an outer column anywhere but in WHERE"));
        }
        if usage == Use::Scalar && !aggregated && plan.expressions().iter().any(contains_subquery) {
            return Err(refused("another subquery in its select list"));
        }
        plan = match plan {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Aggregate(aggregate) if !aggregated => {
                check_aggregate(aggregate, usage)?;
                aggregated = true;
                &aggregate.input
            }
            LogicalPlan::Filter(_) | LogicalPlan::Distinct(_)
                if usage == Use::Scalar && !aggregated =>
            {
                return Err(not_one_row());
            }
            LogicalPlan::Filter(filter) => {
                check_terms(&filter.predicate, aggregated)?;
                &filter.input
            }
            LogicalPlan::Distinct(Distinct::All(input)) if !aggregated => input,
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
                return Err(refused("ORDER BY or LIMIT"));
            }
            LogicalPlan::Window(_) => return Err(refused("a window function")),
            LogicalPlan::Union(_) => return Err(refused("a set operation")),
            _ => return Err(refused("an outer column beneath a join or a second grouping")),
        };
    }
    Ok(())
}

fn check_aggregate(aggregate: &Aggregate, usage: Use) -> Result<()> {
    match (usage, aggregate.group_expr.as_slice()) {
        (Use::Scalar, []) => Ok(()),
        (Use::Scalar, _) => Err(not_one_row()),
        (Use::Set, []) => Err(refused("an aggregate and no GROUP BY, in EXISTS, IN, ANY or ALL")),
        (Use::Set, [Expr::GroupingSet(_)]) => Err(refused("grouping sets")),
        (Use::Set, _) => Ok(()),
    }
}

fn check_terms(condition: &Expr, aggregated: bool) -> Result<()> {
    for term in split_conjunction(condition).into_iter().filter(|term| term.contains_outer()) {
        if contains_subquery(term) || term.is_volatile() {
            return Err(refused("an outer column beside a subquery or a random value"));
        }
        if aggregated && !matches!(equated(term), Some((Expr::Column(_), _))) {
            return Err(refused("an aggregate, and a correlated condition other than an equality"));
        }
    }
    Ok(())
}

fn refused(part: &str) -> Error {
    unsupported_subquery(&format!("a correlated subquery with {part}"))
}

fn not_one_row() -> Error {
    unsupported_subquery("a correlated scalar subquery that is not a plain aggregate").with_hint(
        "Select an aggregate such as ANY_VALUE, without GROUP BY or HAVING, or use a join.",
    )
}
