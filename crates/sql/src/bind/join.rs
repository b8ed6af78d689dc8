//! Joins, and the commas of FROM.

use datafusion::logical_expr::{Expr, JoinType};
use snowmelt_functions::{self as functions, Operator};
use snowmelt_types::{Error, Result};

use super::errors::{self, Locate, invalid, name_start, refuse_any, start};
use super::flatten::Expansion;
use super::ledger::check_plan;
use super::planner::{Field, Planner, Rows, stored};
use super::predicate::all_of;
use super::scope::Scope;
use super::{decorrelate, plan};
use crate::ast;
use crate::names::object_name;

enum JoinKind {
    Plain(JoinType),
    /// With its MATCH_CONDITION.
    AsOf(Expr),
}

impl Planner<'_> {
    pub fn from(&self, tables: &[ast::TableWithJoins], items: &[ast::SelectItem]) -> Result<Rows> {
        let Some((first, others)) = tables.split_first() else {
            return Ok(Rows { plan: plan::one_row()?, fields: Vec::new() });
        };
        let mut rows = self.joins(first, &[], items)?;
        for table in others {
            // The joins that follow may take in all that is to their left, unless they pad it.
            let pads_left = |join: &ast::Join| {
                !matches!(join_type(&join.join_operator), Ok((JoinType::Inner | JoinType::Left, _)))
            };
            if let Some(call) = Expansion::of(&table.relation)?
                && !table.joins.iter().any(pads_left)
            {
                let expanded = self.expand(rows, &[], &call, false)?;
                rows = self.joins_onto(expanded, &table.joins, &[], items)?;
                continue;
            }
            let right = self.joins(table, &rows.fields, items)?;
            rows = self.join(rows, right, JoinType::Inner, &ast::JoinConstraint::None, items)?;
        }
        Ok(rows)
    }

    /// `before` are the columns to its left in FROM.
    pub fn joins(
        &self,
        table: &ast::TableWithJoins,
        before: &[Field],
        items: &[ast::SelectItem],
    ) -> Result<Rows> {
        let ast::TableWithJoins { relation, joins } = table;
        self.joins_onto(self.factor(relation, before, items)?, joins, before, items)
    }

    fn joins_onto(
        &self,
        mut rows: Rows,
        joins: &[ast::Join],
        before: &[Field],
        items: &[ast::SelectItem],
    ) -> Result<Rows> {
        for ast::Join { relation, global, join_operator } in joins {
            refuse_any(&[(*global, "GLOBAL JOIN")])?;
            let (join_type, constraint) = join_type(join_operator)?;
            if let ast::JoinOperator::AsOf { match_condition, .. } = join_operator {
                if Expansion::of(relation)?.is_some() {
                    return Err(Error::invalid("The right side of ASOF JOIN cannot be LATERAL."));
                }
                let right = self.factor(relation, &[before, &rows.fields].concat(), items)?;
                let fields = [rows.fields.as_slice(), &right.fields].concat();
                let mut scope = Scope::for_join(self, &fields, items);
                let kind = JoinKind::AsOf(scope.row_condition(match_condition, "MATCH_CONDITION")?);
                rows = self
                    .join_as(rows, right, kind, constraint, items)
                    .located(start(match_condition))?;
                continue;
            }
            match (Expansion::of(relation)?, join_type, constraint) {
                (Some(call), JoinType::Inner | JoinType::Left, _) if always_holds(constraint) => {
                    rows = self.expand(rows, before, &call, join_type == JoinType::Left)?;
                    continue;
                }
                (Some(call), JoinType::Inner, ast::JoinConstraint::On(condition)) => {
                    let Rows { plan, fields } = self.expand(rows, before, &call, false)?;
                    let on =
                        Scope::for_join(self, &fields, items).row_condition(condition, "ON")?;
                    rows =
                        self.decorrelated(Rows { plan: plan::filter(plan, Some(on))?, fields })?;
                    continue;
                }
                _ => {}
            }
            let right = self.factor(relation, &[before, &rows.fields].concat(), items)?;
            rows = self.join(rows, right, join_type, constraint, items)?;
        }
        Ok(rows)
    }

    pub fn join(
        &self,
        left: Rows,
        right: Rows,
        join_type: JoinType,
        constraint: &ast::JoinConstraint,
        items: &[ast::SelectItem],
    ) -> Result<Rows> {
        self.join_as(left, right, JoinKind::Plain(join_type), constraint, items)
    }

    fn join_as(
        &self,
        left: Rows,
        right: Rows,
        kind: JoinKind,
        constraint: &ast::JoinConstraint,
        items: &[ast::SelectItem],
    ) -> Result<Rows> {
        check_distinct_tables(&left.fields, &right.fields)?;
        let rows = match constraint {
            ast::JoinConstraint::None => self.join_on(left, right, &kind, None)?,
            ast::JoinConstraint::On(condition) => {
                let fields = [left.fields.as_slice(), &right.fields].concat();
                let bound = Scope::for_join(self, &fields, items).row_condition(condition, "ON")?;
                self.join_on(left, right, &kind, Some(bound)).located(start(condition))?
            }
            ast::JoinConstraint::Using(names) => {
                let pairs = names.iter().map(|name| {
                    let column = object_name(name)?;
                    refuse_any(&[(column.schema.is_some(), "a qualified name in USING")])
                        .and_then(|()| pair(&left, &right, &column.name))
                        .located(name_start(name))
                });
                let pairs = pairs.collect::<Result<_>>()?;
                self.join_using(left, right, &kind, pairs)?
            }
            ast::JoinConstraint::Natural => {
                let pairs = (left.fields.iter())
                    .filter(|field| {
                        !field.merged
                            && !field.is_hidden
                            && named(&right, &field.name).any(|it| !it.is_hidden)
                    })
                    .map(|field| pair(&left, &right, &field.name))
                    .collect::<Result<_>>()?;
                self.join_using(left, right, &kind, pairs)?
            }
        };
        check_plan(&rows.plan)?;
        Ok(rows)
    }

    fn join_on(&self, left: Rows, right: Rows, kind: &JoinKind, on: Option<Expr>) -> Result<Rows> {
        let plan = match kind {
            JoinKind::Plain(join_type) => {
                decorrelate::join(self.ledger, left.plan, right.plan, *join_type, on)?
            }
            JoinKind::AsOf(test) => {
                decorrelate::asof_join(self.ledger, [left.plan, right.plan], test.clone(), on)?
            }
        };
        Ok(Rows { plan, fields: [left.fields, right.fields].concat() })
    }

    /// Joins on equal columns. Each pair becomes one column, and these come first.
    fn join_using(
        &self,
        left: Rows,
        right: Rows,
        kind: &JoinKind,
        pairs: Vec<(Field, Field)>,
    ) -> Result<Rows> {
        let equalities = (pairs.iter())
            .map(|(l, r)| Ok(functions::binary(Operator::Eq, l.value(), r.value())?.expr))
            .collect::<Result<_>>()?;
        let mut rows = self.join_on(left, right, kind, all_of(equalities))?;
        let mut merged = Vec::<Field>::new();
        let mut computed = Vec::new();
        for (left, right) in &pairs {
            if merged.iter().any(|field| field.name == left.name) {
                return Err(invalid("002025", format!("Duplicate column name '{}'.", left.name)));
            }
            merged.push(match kind {
                JoinKind::Plain(JoinType::Full) => {
                    let either = self.scalar("COALESCE", vec![left.value(), right.value()])?;
                    let named = self.ledger.define(&left.name, stored(either.clone()))?;
                    let field = Field::holding(&left.name, &named.id, &either);
                    computed.push(named);
                    field
                }
                JoinKind::Plain(JoinType::Right) => {
                    Field::holding(&right.name, &right.id, &right.value())
                }
                _ => Field::holding(&left.name, &left.id, &left.value()),
            });
        }
        for field in &mut rows.fields {
            field.merged |= pairs.iter().any(|(l, r)| field.id == l.id || field.id == r.id);
        }
        merged.append(&mut rows.fields);
        Ok(Rows { plan: plan::extend(rows.plan, computed)?, fields: merged })
    }
}

fn always_holds(constraint: &ast::JoinConstraint) -> bool {
    match constraint {
        ast::JoinConstraint::On(ast::Expr::Value(on)) => on.value == ast::Value::Boolean(true),
        other => *other == ast::JoinConstraint::None,
    }
}

fn join_type(operator: &ast::JoinOperator) -> Result<(JoinType, &ast::JoinConstraint)> {
    use ast::JoinOperator as J;
    let refused = match operator {
        J::Join(on) | J::Inner(on) | J::CrossJoin(on) => return Ok((JoinType::Inner, on)),
        J::Left(on) | J::LeftOuter(on) | J::AsOf { constraint: on, .. } => {
            return Ok((JoinType::Left, on));
        }
        J::Right(on) | J::RightOuter(on) => return Ok((JoinType::Right, on)),
        J::FullOuter(on) => return Ok((JoinType::Full, on)),
        J::Semi(_) | J::LeftSemi(_) | J::RightSemi(_) => "SEMI JOIN",
        J::Anti(_) | J::LeftAnti(_) | J::RightAnti(_) => "ANTI JOIN",
        J::CrossApply | J::OuterApply => "APPLY",
        J::StraightJoin(_) => "STRAIGHT_JOIN",
        J::ArrayJoin | J::LeftArrayJoin | J::InnerArrayJoin => "ARRAY JOIN",
    };
    Err(Error::unsupported(refused))
}

fn named<'r>(rows: &'r Rows, name: &str) -> impl Iterator<Item = &'r Field> {
    rows.fields.iter().filter(move |field| !field.merged && field.name == name)
}

/// The column called `name` on each side.
fn pair(left: &Rows, right: &Rows, name: &str) -> Result<(Field, Field)> {
    let only = |rows| match named(rows, name).collect::<Vec<_>>()[..] {
        [field] => Ok(field.clone()),
        [] => Err(errors::invalid_identifier(name).with_hint("Both sides of USING need it.")),
        _ => Err(errors::ambiguous_column(name)),
    };
    Ok((only(left)?, only(right)?))
}

pub fn check_distinct_tables(left: &[Field], right: &[Field]) -> Result<()> {
    let firsts = right.iter().filter(|field| field.ordinal == 1);
    // The answers that `->>` passes on need no aliases.
    let mut tables =
        firsts.filter_map(|field| field.table.as_ref()).filter(|table| table.name != "RESULT_SCAN");
    match tables.find(|table| left.iter().any(|field| field.table.as_ref() == Some(table))) {
        Some(table) => Err(invalid("002027", format!("Duplicate alias '{}'.", table.name))
            .with_hint("Give each use of a table its own alias.")),
        None => Ok(()),
    }
}
