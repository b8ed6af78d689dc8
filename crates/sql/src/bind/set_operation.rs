//! UNION, INTERSECT and EXCEPT.
//!
//! INTERSECT and EXCEPT are a union, grouped by every column, that counts each side's rows. For
//! their ALL forms, the copies of a row are numbered first, which makes each side a set.

use datafusion::common::ScalarValue;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use snowmelt_functions::{Collation, Typed, common_type};
use snowmelt_types::{Error, Result};

use super::errors::{Locate, ambiguous_column, body_start, invalid};
use super::ledger::{QUERY_NESTING, check_plan};
use super::plan::{self, Computed};
use super::planner::{Field, Planner, Rows, boolean, key};
use super::window::signed;
use crate::ast::{self, SetOperator, SetQuantifier};

impl Planner<'_> {
    /// Walks a chain without recursion, and makes each run of UNIONs one node.
    pub fn set_operations(&self, body: &ast::SetExpr) -> Result<Rows> {
        let _level = self.ledger.descend(QUERY_NESTING)?;
        let (first, chain) = links(body);
        let mut run = Run { branches: vec![self.body(first)?], distinct: false };
        for (operator, quantifier, right) in chain {
            let rows = self.body(right)?;
            run = self.continue_run(run, operator, quantifier, rows).located(body_start(right))?;
        }
        self.end_run(run)
    }

    fn continue_run(
        &self,
        mut run: Run,
        operator: SetOperator,
        quantifier: SetQuantifier,
        mut right: Rows,
    ) -> Result<Run> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let all = matches!(quantifier, All | AllByName);
        if matches!(quantifier, ByName | AllByName | DistinctByName) {
            if operator != SetOperator::Union {
                return Err(Error::unsupported(format!("{operator} BY NAME")));
            }
            let left;
            (left, right) = self.align_by_name(self.end_run(run)?, right)?;
            run = Run { branches: vec![left], distinct: false };
        }
        check_width(run.branches[0].fields.len(), right.fields.len())?;
        if operator != SetOperator::Union {
            let intersect = operator == SetOperator::Intersect;
            let rows = self.compare_sets(self.end_run(run)?, right, intersect, all)?;
            return Ok(Run { branches: vec![rows], distinct: false });
        }
        if all && run.distinct {
            run = Run { branches: vec![self.end_run(run)?], distinct: false };
        }
        run.branches.push(right);
        Ok(Run { distinct: !all, ..run })
    }

    fn end_run(&self, Run { branches, distinct }: Run) -> Result<Rows> {
        let rows = match <[_; 1]>::try_from(branches) {
            Ok([only]) => only,
            Err(branches) => self.union_all(branches)?,
        };
        check_plan(&rows.plan)?;
        if distinct { self.distinct(rows) } else { Ok(rows) }
    }

    /// The first branch's names, with the types that all have in common.
    fn common_fields(&self, branches: &[Rows]) -> Result<Vec<Field>> {
        let first = &branches[0].fields;
        let types = (0..first.len())
            .map(|index| {
                common_type(
                    &branches.iter().map(|rows| rows.fields[index].column_type).collect::<Vec<_>>(),
                )
            })
            .collect::<Result<Vec<_>>>()?;
        let mut fields = self.fresh_fields(first.iter().map(|field| &field.name).zip(types))?;
        for (index, field) in fields.iter_mut().enumerate() {
            let collated =
                branches.iter().map(|rows| &rows.fields[index]).filter(|it| it.collation.is_some());
            field.collation = Collation::common(&Vec::from_iter(collated.map(Field::value)))?;
        }
        Ok(fields)
    }

    fn conform_rows(&self, rows: Rows, fields: &[Field]) -> Result<LogicalPlan> {
        self.conform(rows.plan, rows.fields.iter().map(Field::value), fields)
    }

    fn union_all(&self, branches: Vec<Rows>) -> Result<Rows> {
        let fields = self.common_fields(&branches)?;
        let inputs = branches.into_iter().map(|rows| self.conform_rows(rows, &fields));
        Ok(Rows { plan: plan::union_all(inputs.collect::<Result<_>>()?)?, fields })
    }

    /// Gives both sides the columns of either, with NULL for those that one lacks.
    fn align_by_name(&self, left: Rows, right: Rows) -> Result<(Rows, Rows)> {
        let mut names: Vec<String> = Vec::new();
        for field in left.fields.iter().chain(&right.fields) {
            if !names.contains(&field.name) {
                names.push(field.name.clone());
            }
        }
        let align = |rows: Rows| {
            let values = names.iter().map(|name| {
                let mut same = rows.fields.iter().filter(|field| field.name == *name);
                match (same.next(), same.next()) {
                    (_, Some(_)) => Err(ambiguous_column(name)),
                    (field, None) => {
                        Ok((name.clone(), field.map_or_else(Typed::null, Field::value)))
                    }
                }
            });
            let values = values.collect::<Result<_>>()?;
            self.output(rows.plan, values)
        };
        Ok((align(left)?, align(right)?))
    }

    fn compare_sets(&self, left: Rows, right: Rows, intersect: bool, all: bool) -> Result<Rows> {
        let width = left.fields.len();
        let sides = [left, right];
        let fields = self.common_fields(&sides)?;
        let mut branches = Vec::new();
        for (side, is_left) in sides.into_iter().zip([true, false]) {
            let rows = Rows { plan: self.conform_rows(side, &fields)?, fields: fields.clone() };
            let rows = if all { self.number_copies(rows)? } else { rows };
            let marks = [("left", is_left), ("right", !is_left)].map(|(name, present)| {
                (name.to_owned(), boolean(lit(ScalarValue::Boolean(present.then_some(true)))))
            });
            let values = rows.values().into_iter().chain(marks).collect();
            branches.push(self.output(rows.plan, values)?);
        }
        let both = self.union_all(branches)?;
        let (keys, marks) = both.fields.split_at(both.fields.len() - 2);
        let mut calls = Computed::default();
        let mut count = |mark: &Field| self.aggregate_call(&mut calls, "COUNT", mark.value());
        let in_left = count(&marks[0])?.expr;
        let in_right = count(&marks[1])?.expr;
        let kept = match intersect {
            true => in_left.gt(lit(0_i64)).and(in_right.gt(lit(0_i64))),
            false => in_right.eq(lit(0_i64)),
        };
        let keys: Vec<Typed> = keys.iter().map(Field::value).collect();
        let (grouped, values) = self.aggregate(both.plan, &keys, None, calls)?;
        let values = fields.into_iter().map(|field| field.name).zip(values).take(width);
        self.output(plan::filter(grouped, Some(kept))?, values.collect())
    }

    /// Adds a column that counts up among equal rows.
    fn number_copies(&self, rows: Rows) -> Result<Rows> {
        let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
        let keys = rows.fields.iter().map(|field| key(field.value()));
        call.params.partition_by = keys.collect::<Result<_>>()?;
        let copy = self.ledger.define("copy", Expr::from(call))?;
        let mut values = rows.values();
        values.push(("copy".into(), signed(copy.column())));
        self.output(
            plan::build(LogicalPlanBuilder::new(rows.plan).window([copy.aliased()]))?,
            values,
        )
    }
}

type Link<'q> = (SetOperator, SetQuantifier, &'q ast::SetExpr);

/// The first operand of a chain, and the others in their order. A UNION stands to the right of another
/// only where the parser has balanced a long run of them.
fn links(mut body: &ast::SetExpr) -> (&ast::SetExpr, Vec<Link<'_>>) {
    let mut chain = Vec::new();
    while let ast::SetExpr::SetOperation { left, op, set_quantifier, right } = body {
        let mut operand = right.as_ref();
        if let ast::SetExpr::SetOperation { op: SetOperator::Union, .. } = operand {
            let (first, rest) = links(operand);
            chain.extend(rest.into_iter().rev());
            operand = first;
        }
        chain.push((*op, *set_quantifier, operand));
        body = left;
    }
    chain.reverse();
    (body, chain)
}

/// Branches that are still to be united.
struct Run {
    branches: Vec<Rows>,
    distinct: bool,
}

pub fn check_width(expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let problem = "Invalid number of result columns for set operator input branches";
    Err(invalid("001789", format!("{problem}: expected {expected}, got {found}.")))
}
