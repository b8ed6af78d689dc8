//! Subqueries in expressions: scalar, EXISTS, IN, ANY and ALL. They stay DataFusion's subquery
//! expressions until the query around them is bound, and `decorrelate` replaces them.

use std::sync::Arc;

use datafusion::common::Spans;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions::core::r#struct;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, FetchType, LogicalPlan, Operator as Plain, Subquery,
};
use snowmelt_functions::{self as functions, Operator, Typed};
use snowmelt_types::{Column, ColumnType, Error, Result};

use super::decorrelate::outer_references;
use super::errors::invalid;
use super::expr::unnested;
use super::plan;
use super::planner::{Field, Planner, Rows};
use super::scope::Scope;
use crate::ast;

impl Planner<'_> {
    /// Binds a query that may read `fields`.
    pub fn query_within(&self, fields: &[Field], query: &ast::Query) -> Result<Rows> {
        let mut planner: Planner<'_> = self.clone();
        planner.outer.push(fields);
        planner.query(query)
    }
}

impl Scope<'_> {
    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let rows = self.inner_rows(query)?;
        check_width(&rows, 1)?;
        // An untyped NULL is given a type, so that a second row is still an error.
        let column_type = rows.fields[0].column_type.unwrap_or(ColumnType::TEXT);
        let column = Column::new("", column_type);
        let collation = rows.fields[0].collation.clone();
        let plan = self.planner.assign(rows, &[column])?;
        Ok(Typed::new(Expr::ScalarSubquery(self.subquery(plan)), column_type).collated(collation))
    }

    pub fn exists(&mut self, query: &ast::Query) -> Result<Expr> {
        let rows = without_output(self.inner_rows(query)?.plan);
        Ok(Expr::Exists(Exists::new(self.subquery(rows), false)))
    }

    pub fn in_subquery(&mut self, left: &ast::Expr, query: &ast::Query) -> Result<Expr> {
        let parts = match left {
            ast::Expr::Tuple(parts) => parts.as_slice(),
            _ => std::slice::from_ref(left),
        };
        let (values, _, subquery) = self.compare_with_rows(parts, Operator::Eq, query)?;
        let value = match <[_; 1]>::try_from(values) {
            Ok([only]) => only,
            Err(several) => r#struct().call(several),
        };
        Ok(Expr::InSubquery(InSubquery::new(Box::new(value), subquery, false)))
    }

    /// `left operator ANY (query)`, or ALL.
    pub fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        right: &ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        let ast::Expr::Subquery(query) = unnested(right) else {
            return Err(Error::unsupported("ANY or ALL over anything but a subquery"));
        };
        match (operator, all) {
            (Operator::Eq, false) => return self.in_subquery(left, query),
            (Operator::NotEq, true) => return Ok(!self.in_subquery(left, query)?),
            _ => {}
        }
        let (mut values, op, subquery) =
            self.compare_with_rows(std::slice::from_ref(left), operator, query)?;
        let value = values.remove(0);
        let quantifier = if all { SetQuantifier::All } else { SetQuantifier::Any };
        Ok(Expr::SetComparison(SetComparison::new(Box::new(value), subquery, op, quantifier)))
    }

    /// Converts both sides as `operator` would, the right one inside the subquery.
    fn compare_with_rows(
        &mut self,
        left: &[ast::Expr],
        operator: Operator,
        query: &ast::Query,
    ) -> Result<(Vec<Expr>, Plain, Subquery)> {
        let values = self.exprs(left)?;
        let rows = self.inner_rows(query)?;
        check_width(&rows, values.len())?;
        let mut keys = Vec::new();
        let mut outputs = Vec::new();
        let mut plain = Plain::Eq;
        for (value, field) in values.into_iter().zip(&rows.fields) {
            let Expr::BinaryExpr(BinaryExpr { left, op, right }) =
                functions::binary(operator, value, field.value())?.expr
            else {
                return Err(Error::internal("a comparison has no operator"));
            };
            keys.push(*left);
            outputs.push(self.planner.ledger.define(&field.name, *right)?.aliased());
            plain = op;
        }
        Ok((keys, plain, self.subquery(plan::project(rows.plan, outputs)?)))
    }

    fn inner_rows(&self, query: &ast::Query) -> Result<Rows> {
        self.planner.query_within(self.fields, query)
    }

    /// It lists only the columns that it reads of this query, and not those of any further out.
    fn subquery(&self, plan: LogicalPlan) -> Subquery {
        let mut outer_ref_columns = outer_references(&plan);
        outer_ref_columns.retain(|reference| {
            matches!(reference, Expr::OuterReferenceColumn(_, column)
                if self.fields.iter().any(|field| field.id == column.name))
        });
        Subquery { subquery: Arc::new(plan), outer_ref_columns, spans: Spans::new() }
    }
}

/// Drops the steps that cannot change whether there is a row.
fn without_output(mut plan: LogicalPlan) -> LogicalPlan {
    loop {
        let input = match &plan {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Sort(sort) => &sort.input,
            LogicalPlan::Distinct(Distinct::All(input)) => input,
            LogicalPlan::Limit(limit)
                if limit.skip.is_none()
                    && matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(1..)))) =>
            {
                &limit.input
            }
            _ => return plan,
        };
        // The projection over a scan stays, since it hides the row id.
        if matches!(**input, LogicalPlan::TableScan(_)) {
            return plan;
        }
        plan = input.as_ref().clone();
    }
}

fn check_width(rows: &Rows, expected: usize) -> Result<()> {
    match rows.fields.len() {
        found if found == expected => Ok(()),
        found => Err(invalid(
            "002031",
            format!("The subquery has {found} columns, but needs {expected}."),
        )),
    }
}

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

pub fn contains_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true)
}
