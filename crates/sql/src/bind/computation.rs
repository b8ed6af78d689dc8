//! Values that a statement works out for only some of its rows, such as those of one MERGE clause.
//!
//! They are kept out of the statement's plan, where the optimiser could move them to rows that they
//! are not meant for, and fail on those.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use snowmelt_functions::{Typed, from_datafusion};
use snowmelt_types::{Column, Result};

use super::decorrelate::decorrelate;
use super::dml::{assign, check_insert_width};
use super::errors::{Locate, start};
use super::expr::operands;
use super::ledger::{Ledger, Named};
use super::planner::{Field, Planner};
use super::scope::Scope;
use super::subquery::{contains_subquery, subquery_of};
use super::{compile, plan};
use crate::ast;

/// It reads, by name, the columns of the plan that it was bound with.
pub struct Computation {
    draws: Vec<Named>,
    values: Vec<Named>,
    /// How many column names had been handed out when it was bound.
    ids_used: usize,
    /// The names of the columns that the values are for. A condition has none.
    pub targets: Vec<String>,
}

impl Computation {
    pub(super) fn going_to<'c>(self, columns: impl IntoIterator<Item = &'c Column>) -> Self {
        Self { targets: columns.into_iter().map(|column| column.name.clone()).collect(), ..self }
    }

    /// Whether it takes a query to run it, and so should be given all of its rows at once.
    pub fn needs_plan(&self) -> bool {
        !self.draws.is_empty() || self.values.iter().any(|value| contains_subquery(&value.expr))
    }

    /// Gives the columns of `input`, and then the values.
    pub fn plan(&self, input: LogicalPlan) -> Result<LogicalPlan> {
        let kept = input.schema().columns().into_iter().map(Expr::Column);
        let outputs = kept.chain(self.values.iter().cloned().map(Named::aliased));
        let plan = plan::project(plan::extend(input, self.draws.clone())?, outputs)?;
        decorrelate(&Ledger::resuming(self.ids_used), plan)
    }

    /// The values, unless it needs a plan.
    pub fn compile(&self, input: &DFSchema) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        self.values.iter().map(|value| compile(&value.expr, input)).collect()
    }

    pub(super) fn add_columns_read(&self, read: &mut HashSet<String>) -> Result<()> {
        for value in &self.values {
            read.extend(columns_read(&value.expr)?);
        }
        Ok(())
    }
}

/// The columns that an expression reads, those that its subqueries correlate with included.
pub fn columns_read(expr: &Expr) -> Result<HashSet<String>> {
    let mut read = HashSet::new();
    let note = |part: &Expr| {
        let outer = subquery_of(part).into_iter().flat_map(|inner| &inner.outer_ref_columns);
        for part in outer.chain([part]) {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = part {
                read.insert(column.name.clone());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(note).map_err(from_datafusion)?;
    Ok(read)
}

impl Planner<'_> {
    pub fn computation(
        &self,
        fields: &[Field],
        bind: impl FnOnce(&mut Scope<'_>) -> Result<Vec<Expr>>,
    ) -> Result<Computation> {
        let mut scope = Scope::for_select(self, fields, &[]);
        let values = bind(&mut scope)?.into_iter().map(|value| self.ledger.define("value", value));
        let values = values.collect::<Result<_>>()?;
        let draws = scope.draws.unwrap_or_default();
        let ids_used = self.ledger.ids_used();
        Ok(Computation { draws, values, ids_used, targets: Vec::new() })
    }

    /// The terms of a WHEN's condition, so that `n <> 0 AND 6 / n > 2` can be tested in turn.
    pub fn when(
        &self,
        fields: &[Field],
        condition: Option<&ast::Expr>,
    ) -> Result<Vec<Computation>> {
        let terms = condition.into_iter().flat_map(|all| operands(all, &ast::BinaryOperator::And));
        let bind =
            |term| self.computation(fields, |scope| Ok(vec![scope.row_condition(term, "WHEN")?]));
        terms.map(bind).collect()
    }

    /// A row of VALUES, converted to `targets`.
    pub fn row_into(
        &self,
        fields: &[Field],
        values: &[ast::Expr],
        targets: &[Column],
    ) -> Result<Computation> {
        check_insert_width(targets.len(), values.len()).located(values.first().and_then(start))?;
        self.computation(fields, |scope| {
            let bind = |(value, target)| {
                let bound = assign(scope.assigned_value(value, target, "VALUES")?, target);
                Ok(bound.located(start(value))?.expr)
            };
            values.iter().zip(targets).map(bind).collect()
        })
        .map(|it| it.going_to(targets))
    }

    /// Bound values, converted to `targets`.
    pub fn values_as(&self, values: Vec<Typed>, targets: &[Column]) -> Result<Computation> {
        check_insert_width(targets.len(), values.len())?;
        let convert = |(value, target)| Ok(assign(value, target)?.expr);
        self.computation(&[], |_| values.into_iter().zip(targets).map(convert).collect())
            .map(|it| it.going_to(targets))
    }
}
