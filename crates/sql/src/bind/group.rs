//! GROUP BY, with ROLLUP, CUBE and GROUPING SETS.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Case, Expr, GroupingSet, LogicalPlan, lit};
use snowmelt_functions::{
    self as functions, Typed, from_datafusion, replace_across_seals, to_datafusion,
};
use snowmelt_types::{ColumnType, Error, Result};

use super::constant::{is_constant, reads_nothing};
use super::errors::{Locate, invalid, refuse_any, start};
use super::input_order::{Ordered, in_order, order_for};
use super::ledger::Named;
use super::plan::{self, Computed};
use super::planner::{Field, Planner, boolean, key};
use super::scope::Scope;
use super::subquery::{contains_subquery, subquery_of};
use crate::ast;

const MAX_SETS: usize = 4096;

/// DataFusion marks the keys of each set in the bits of one integer.
pub const MAX_SET_KEYS: usize = 31;

/// Positions among a grouping's keys.
type Set = Vec<usize>;

#[derive(Default)]
pub struct Grouping {
    pub keys: Vec<Typed>,
    /// `None` for a plain GROUP BY.
    pub sets: Option<Vec<Set>>,
}

impl Scope<'_> {
    /// `None` if the query has no GROUP BY.
    pub fn group_by(&mut self, group_by: &ast::GroupByExpr) -> Result<Option<Grouping>> {
        let (ast::GroupByExpr::All(modifiers) | ast::GroupByExpr::Expressions(_, modifiers)) =
            group_by;
        refuse_any(&[(!modifiers.is_empty(), "WITH after GROUP BY")])?;
        let terms = match group_by {
            ast::GroupByExpr::All(_) => return self.group_by_all().map(Some),
            ast::GroupByExpr::Expressions(terms, _) if terms.is_empty() => return Ok(None),
            ast::GroupByExpr::Expressions(terms, _) => terms,
        };
        let mut keys = Vec::new();
        let mut sets = vec![Set::new()];
        for term in terms {
            let choices = self.term_sets(term, &mut keys)?;
            check_set_count(sets.len() * choices.len())?;
            let product =
                sets.iter().flat_map(|set| choices.iter().map(|c| [&set[..], c].concat()));
            sets = product.collect();
        }
        if sets.len() > 1 && keys.len() > MAX_SET_KEYS {
            return Err(Error::unsupported(format!(
                "grouping sets over more than {MAX_SET_KEYS} keys"
            )));
        }
        for set in &mut sets {
            set.sort_unstable();
            set.dedup();
        }
        Ok(Some(Grouping { keys, sets: Some(sets).filter(|sets| sets.len() > 1) }))
    }

    fn group_by_all(&mut self) -> Result<Grouping> {
        let mut keys = Vec::new();
        for index in 0..self.items.len() {
            let expr = &self.items[index].value.expr;
            if !is_constant(expr) && self.check_row_value(expr, "GROUP BY").is_ok() {
                add_key(&mut keys, self.item(index)?);
            }
        }
        Ok(Grouping { keys, sets: None })
    }

    /// The sets that one term of GROUP BY stands for.
    fn term_sets(&mut self, term: &ast::Expr, keys: &mut Vec<Typed>) -> Result<Vec<Set>> {
        let mut sets_of = |lists: &[Vec<ast::Expr>]| {
            check_set_count(lists.len())?;
            lists.iter().map(|list| self.set(list, keys)).collect::<Result<Vec<_>>>()
        };
        match term {
            ast::Expr::GroupingSets(lists) => sets_of(lists),
            ast::Expr::Rollup(lists) => {
                let parts = sets_of(lists)?;
                Ok((0..=parts.len()).rev().map(|length| parts[..length].concat()).collect())
            }
            ast::Expr::Cube(lists) => {
                sets_of(lists)?.iter().try_fold(vec![Set::new()], |sets, part| {
                    check_set_count(sets.len() * 2)?;
                    Ok(sets.into_iter().flat_map(|set| [[&set[..], part].concat(), set]).collect())
                })
            }
            ast::Expr::Tuple(list) => Ok(vec![self.set(list, keys)?]),
            _ => Ok(vec![self.set(std::slice::from_ref(term), keys)?]),
        }
    }

    fn set(&mut self, list: &[ast::Expr], keys: &mut Vec<Typed>) -> Result<Set> {
        let indices = list.iter().map(|expr| {
            let value = match self.ordinal(expr, "GROUP BY")? {
                Some(index) => self.item(index)?,
                None => self.expr(expr)?,
            };
            self.check_row_value(&value.expr, "GROUP BY").located(start(expr))?;
            Ok(add_key(keys, value))
        });
        indices.collect()
    }
}

fn add_key(keys: &mut Vec<Typed>, value: Typed) -> usize {
    keys.iter().position(|key| key.expr == value.expr).unwrap_or_else(|| {
        keys.push(value);
        keys.len() - 1
    })
}

fn check_set_count(count: usize) -> Result<()> {
    refuse_any(&[(count > MAX_SETS, &format!("more than {MAX_SETS} grouping sets"))])
}

impl Planner<'_> {
    /// Adds a call that the user did not write.
    pub fn aggregate_call(&self, calls: &mut Computed, name: &str, arg: Typed) -> Result<Typed> {
        let collation = arg.collation.clone();
        let call = functions::aggregate(name, vec![arg], false, false)?;
        let expr =
            AggregateFunction::new_udf(call.udaf, call.args, call.distinct, None, Vec::new(), None);
        Ok(Typed::new(
            calls.column(self.ledger, name, Expr::AggregateFunction(expr))?,
            call.column_type,
        )
        .collated(collation))
    }

    /// Groups by `keys`, and gives the value that each of them has afterwards.
    pub fn aggregate(
        &self,
        input: LogicalPlan,
        keys: &[Typed],
        sets: Option<&[Set]>,
        mut calls: Computed,
    ) -> Result<(LogicalPlan, Vec<Typed>)> {
        let mut inputs = Computed::default();
        let mut columns = Vec::new();
        let mut values = Vec::new();
        let compared = keys.iter().cloned().map(key).collect::<Result<Vec<_>>>()?;
        for (value, compared) in keys.iter().zip(&compared) {
            let column = inputs.column(self.ledger, "key", compared.clone())?;
            values.push(self.key_value(value, &column, &mut calls)?);
            columns.push(column);
        }
        if keys.is_empty() && calls.0.is_empty() {
            // DataFusion wants something to compute, even for one group.
            self.aggregate_call(&mut calls, "COUNT", boolean(lit(true)))?;
        }
        let Ordered { plan: input, order } =
            order_for(self.ledger, input, calls.0.iter().map(|call| &call.expr))?;
        let calls = calls.0.into_iter().map(|Named { id, expr }| {
            let expr = match expr {
                Expr::AggregateFunction(call) if call.func.name() == "grouping" => {
                    over_keys(call, &compared, &columns)?
                }
                // The standard makes it an aggregate of the enclosing query.
                call if call.contains_outer()
                    && !call.any_column_refs()
                    && !contains_subquery(&call) =>
                {
                    return Err(Error::unsupported(
                        "an aggregate of only an enclosing query's columns",
                    ));
                }
                call => self.over_columns(in_order(call, &order)?, &mut inputs)?,
            };
            Ok(expr.alias(id))
        });
        let calls = calls.collect::<Result<_>>()?;
        let input = Arc::new(plan::extend(input, inputs.0)?);
        let aggregate = Aggregate::try_new(input, group_exprs(&columns, sets)?, calls);
        Ok((LogicalPlan::Aggregate(aggregate.map_err(from_datafusion)?), values))
    }

    /// Of equal values that are stored differently, such as one instant with two offsets, the least
    /// stands for the group.
    fn key_value(&self, value: &Typed, column: &Expr, calls: &mut Computed) -> Result<Typed> {
        use ColumnType::{Array, Object, TimestampTz, Variant};
        let expr = match value.column_type {
            None => value.expr.clone(),
            Some(it)
                if matches!(it, TimestampTz { .. } | Variant | Object | Array)
                    || value.collation.is_some() =>
            {
                let least = self.aggregate_call(calls, "MIN", value.clone().collated(None))?.expr;
                let arm = (Box::new(column.clone().is_not_null()), Box::new(least));
                Expr::Case(Case::new(None, vec![arm], None))
            }
            Some(_) => column.clone(),
        };
        Ok(value.with_expr(expr))
    }

    /// Moves what a call of an aggregate or a window function reads into columns beneath it.
    pub fn over_columns(&self, call: Expr, inputs: &mut Computed) -> Result<Expr> {
        let call = call.map_children(|child| match is_constant(&child) {
            true => Ok(Transformed::no(child)),
            false => inputs
                .column(self.ledger, "arg", child)
                .map(Transformed::yes)
                .map_err(to_datafusion),
        });
        Ok(call.map_err(from_datafusion)?.data)
    }
}

/// Points the arguments of GROUPING at the columns of the keys.
fn over_keys(mut call: AggregateFunction, keys: &[Expr], columns: &[Expr]) -> Result<Expr> {
    for arg in &mut call.params.args {
        let index = keys.iter().position(|key| key == arg).ok_or_else(|| {
            invalid("000979", "Each argument of GROUPING must be an expression of GROUP BY.")
        })?;
        *arg = columns[index].clone();
    }
    Ok(Expr::AggregateFunction(call))
}

fn group_exprs(columns: &[Expr], sets: Option<&[Set]>) -> Result<Vec<Expr>> {
    let distinct = |indices: &mut dyn Iterator<Item = usize>| {
        let mut exprs = Vec::new();
        for column in indices.map(|index| &columns[index]) {
            if !exprs.contains(column) {
                exprs.push(column.clone());
            }
        }
        exprs
    };
    let Some(sets) = sets else { return Ok(distinct(&mut (0..columns.len()))) };
    refuse_any(&[(columns.is_empty(), "several grouping sets that are all empty")])?;
    let sets = sets.iter().map(|set| distinct(&mut set.iter().copied())).collect();
    Ok(vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))])
}

/// Rewrites expressions over the rows of FROM into expressions over their groups.
pub struct Groups<'a> {
    /// Each key as it was bound, and its value after grouping.
    pub keys: Vec<(Expr, Typed)>,
    pub schema: &'a DFSchema,
    pub fields: &'a [Field],
}

impl Groups<'_> {
    /// A whole item can be a key even if it is constant, and so be NULL in a rolled-up row.
    pub fn rewrite_item(&self, item: &mut Typed) -> Result<()> {
        match self.keys.iter().find(|(key, _)| *key == item.expr) {
            Some((_, value)) => item.expr = value.expr.clone(),
            None => self.rewrite(&mut item.expr)?,
        }
        Ok(())
    }

    pub fn rewrite(&self, expr: &mut Expr) -> Result<()> {
        let missing = substitute(expr, &self.keys, self.schema)?;
        match missing.iter().find_map(|column| self.fields.iter().find(|f| f.id == column.name)) {
            None => Ok(()),
            Some(Field { name, .. }) => {
                Err(invalid("000979", format!("'{name}' is not a valid GROUP BY expression."))
                    .with_hint("Add it to GROUP BY, or put it inside an aggregate function."))
            }
        }
    }
}

/// Replaces each part of `expr` that is already computed, and gives the columns that it then still
/// reads and that `schema` lacks.
pub fn substitute(
    expr: &mut Expr,
    known: &[(Expr, Typed)],
    schema: &DFSchema,
) -> Result<Vec<Column>> {
    let mut missing = Vec::new();
    let keys = known.iter().filter(|(key, _)| !reads_nothing(key));
    let keys = Vec::from_iter(keys.map(|(key, value)| (key, &value.expr)));
    let opened = replace_across_seals(std::mem::take(expr), &keys).map_err(from_datafusion)?;
    let replaced = opened.transform_down(|part| {
        let same = known.iter().find(|(known, _)| *known == part);
        if let Some((_, value)) = same.filter(|_| !reads_nothing(&part)) {
            return Ok(Transformed::new(value.expr.clone(), true, TreeNodeRecursion::Jump));
        }
        let outer = subquery_of(&part).into_iter().flat_map(|subquery| &subquery.outer_ref_columns);
        for read in outer.chain([&part].into_iter().filter(|part| part.try_as_col().is_some())) {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = read
                && !schema.has_column(column)
            {
                missing.push(column.clone());
            }
        }
        Ok(Transformed::no(part))
    });
    *expr = replaced.map_err(from_datafusion)?.data;
    Ok(missing)
}
