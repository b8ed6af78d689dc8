//! The last steps of a SELECT: its output, DISTINCT and ORDER BY.

use std::sync::Arc;

use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Sort, SortExpr};
use snowmelt_functions::Typed;
use snowmelt_types::{Error, Position, Result};

use super::errors::{Locate, invalid, refuse_any, start};
use super::group::substitute;
use super::plan::{self, Computed};
use super::planner::{Field, Planner, Rows, key, stored};
use super::scope::{Item, Scope};
use crate::ast;
use crate::names::fold;

pub struct SortKey {
    by: SortBy,
    direction: Direction,
    position: Option<Position>,
}

enum SortBy {
    Item(usize),
    Value(Typed),
}

#[derive(Clone, Copy)]
pub struct Direction {
    ascending: bool,
    /// Unless NULLS is written, NULL is larger than every value.
    nulls_first: Option<bool>,
}

impl Direction {
    pub const ASCENDING: Self = Self { ascending: true, nulls_first: Some(false) };

    fn of(ast::OrderByOptions { sort, nulls_first }: &ast::OrderByOptions) -> Result<Self> {
        let ascending = match sort {
            None | Some(ast::OrderBySort::Asc) => true,
            Some(ast::OrderBySort::Desc) => false,
            Some(ast::OrderBySort::Using(_)) => return Err(Error::unsupported("ORDER BY USING")),
        };
        Ok(Self { ascending, nulls_first: *nulls_first })
    }

    /// Follows DEFAULT_NULL_ORDERING.
    pub fn in_session(self, planner: &Planner<'_>) -> Self {
        let default = planner.binder.catalog.nulls_are_least().then_some(self.ascending);
        Self { nulls_first: self.nulls_first.or(default), ..self }
    }

    pub fn sort(self, value: Typed) -> Result<SortExpr> {
        Ok(key(value)?.sort(self.ascending, self.nulls_first.unwrap_or(!self.ascending)))
    }
}

/// The expression of an ORDER BY term, and its direction.
pub fn term(term: &ast::OrderByExpr) -> Result<(&ast::Expr, Direction)> {
    let ast::OrderByExpr { expr, options, with_fill } = term;
    refuse_any(&[(with_fill.is_some(), "WITH FILL")])?;
    Ok((expr, Direction::of(options)?))
}

impl SortKey {
    pub fn rewrite(&mut self, rewrite: impl FnOnce(&mut Expr) -> Result<()>) -> Result<()> {
        match &mut self.by {
            SortBy::Item(_) => Ok(()),
            SortBy::Value(value) => rewrite(&mut value.expr).located(self.position),
        }
    }
}

impl Scope<'_> {
    pub fn order_by(&mut self, order_by: &ast::OrderBy) -> Result<Vec<SortKey>> {
        let ast::OrderBy { kind, interpolate } = order_by;
        refuse_any(&[(interpolate.is_some(), "INTERPOLATE")])?;
        let terms = match kind {
            ast::OrderByKind::All(options) => return Ok(self.order_by_all(Direction::of(options)?)),
            ast::OrderByKind::Expressions(terms) => terms,
        };
        let terms = terms.iter().map(term).collect::<Result<Vec<_>>>()?;
        if let [(ast::Expr::Identifier(word), direction)] = terms[..]
            && word.quote_style.is_none()
            && fold(word) == "ALL"
        {
            return Ok(self.order_by_all(direction));
        }
        let keys = terms.into_iter().map(|(expr, direction)| {
            let position = start(expr);
            Ok(SortKey { by: self.sort_by(expr).located(position)?, direction, position })
        });
        keys.collect()
    }

    fn order_by_all(&self, direction: Direction) -> Vec<SortKey> {
        let key = |index| SortKey { by: SortBy::Item(index), direction, position: None };
        (0..self.items.len()).map(key).collect()
    }

    /// Here alone, a bare name means an output column before it means a column of FROM.
    fn sort_by(&mut self, expr: &ast::Expr) -> Result<SortBy> {
        let index = match expr {
            ast::Expr::Identifier(name) => self.item_named(&fold(name), |_| true)?,
            _ => self.ordinal(expr, "ORDER BY")?,
        };
        match index {
            Some(index) => Ok(SortBy::Item(index)),
            None => self.expr(expr).map(SortBy::Value),
        }
    }

    /// The item that a bare whole number stands for.
    pub fn ordinal(&self, expr: &ast::Expr, clause: &str) -> Result<Option<usize>> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) =
            expr
        else {
            return Ok(None);
        };
        match digits.parse::<usize>() {
            Ok(ordinal) if (1..=self.items.len()).contains(&ordinal) => Ok(Some(ordinal - 1)),
            _ => {
                let message = format!("{clause} position {digits} is not in the select list.");
                Err(invalid("000904", message).at(start(expr)))
            }
        }
    }
}

impl Planner<'_> {
    pub fn finish(
        &self,
        mut input: LogicalPlan,
        items: Vec<Item>,
        distinct: bool,
        mut order: Vec<SortKey>,
    ) -> Result<Rows> {
        let mut values: Vec<_> = items.into_iter().map(|item| (item.name, item.value)).collect();
        if distinct {
            let selected: Vec<_> = values.iter().map(|(_, value)| value.expr.clone()).collect();
            let rows = self.distinct(self.output(input, values)?)?;
            if order.is_empty() {
                return Ok(rows);
            }
            let outputs: Vec<_> =
                selected.into_iter().zip(rows.fields.iter().map(Field::value)).collect();
            for key in &mut order {
                key.rewrite(|expr| match substitute(expr, &outputs, rows.plan.schema())?[..] {
                    [] => Ok(()),
                    _ => Err(invalid("002024", "This is not a valid ORDER BY expression.")
                        .with_hint("With DISTINCT, only what is selected can be sorted by.")),
                })?;
            }
            (values, input) = (rows.values(), rows.plan);
        }
        self.sorted(input, values, order)
    }

    /// Sort keys that are not selected ride along as extra columns, until the rows are sorted.
    fn sorted(
        &self,
        input: LogicalPlan,
        mut values: Vec<(String, Typed)>,
        order: Vec<SortKey>,
    ) -> Result<Rows> {
        let width = values.len();
        let mut terms = Vec::new();
        for SortKey { by, direction, position: _ } in order {
            let index = match by {
                SortBy::Item(index) => index,
                SortBy::Value(value) => {
                    values.push(("order".into(), value));
                    values.len() - 1
                }
            };
            terms.push((index, direction.in_session(self)));
        }
        let Rows { mut plan, mut fields } = self.output(input, values)?;
        if !terms.is_empty() {
            let sort =
                |(index, direction): (usize, Direction)| direction.sort(fields[index].value());
            let expr = terms.into_iter().map(sort).collect::<Result<_>>()?;
            plan = LogicalPlan::Sort(Sort { expr, input: Arc::new(plan), fetch: None });
        }
        if fields.len() > width {
            fields.truncate(width);
            plan = plan::project(plan, fields.iter().map(|field| plan::column(&field.id)))?;
        }
        Ok(Rows { plan, fields })
    }

    pub fn distinct(&self, rows: Rows) -> Result<Rows> {
        let is_own_key =
            |field: &Field| key(field.value()).is_ok_and(|key| key == stored(field.value()));
        if rows.fields.iter().all(is_own_key) {
            let plan = LogicalPlan::Distinct(Distinct::All(Arc::new(rows.plan)));
            return Ok(Rows { plan, ..rows });
        }
        let (names, keys): (Vec<_>, Vec<_>) = rows.values().into_iter().unzip();
        let (plan, values) = self.aggregate(rows.plan, &keys, None, Computed::default())?;
        self.output(plan, names.into_iter().zip(values).collect())
    }
}
