//! CONNECT BY, as a recursion whose step joins the table to the rows of the level above.
//!
//! Each row carries its LEVEL, and a column for each SYS_CONNECT_BY_PATH and CONNECT_BY_ROOT that the
//! SELECT has.

use datafusion::common::JoinType;
use datafusion::logical_expr::lit;
use snowmelt_functions::{self as functions, Operator, Typed};
use snowmelt_types::{ColumnType, Error, Result};
use sqlparser::ast;

use super::call::plain_arguments;
use super::errors::{Locate, refuse_any, start};
use super::expr::own_parts;
use super::planner::{Field, Planner, Rows};
use super::predicate::all_of;
use super::scope::Scope;
use super::{decorrelate, plan};
use crate::names::{fold, object_name};

type Given = Vec<(ast::Expr, Typed)>;

fn is_carried(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Prefixed { prefix, .. } => fold(prefix) == "CONNECT_BY_ROOT",
        ast::Expr::Function(call) => {
            object_name(&call.name).is_ok_and(|name| name.to_string() == "SYS_CONNECT_BY_PATH")
        }
        _ => false,
    }
}

impl Planner<'_> {
    /// The rows of the hierarchy, if the SELECT has one, and what they carry.
    pub fn connect_by(
        &self,
        source: Rows,
        select: &ast::Select,
        order_by: Option<&ast::OrderBy>,
    ) -> Result<(Rows, Given)> {
        use ast::ConnectByKind::{ConnectBy, StartWith};
        let (roots, nocycle, links) = match &select.connect_by[..] {
            [] => return Ok((source, Vec::new())),
            [ConnectBy { nocycle, relationships, .. }] => (None, nocycle, relationships),
            [StartWith { condition, .. }, ConnectBy { nocycle, relationships, .. }]
            | [ConnectBy { nocycle, relationships, .. }, StartWith { condition, .. }] => {
                (Some(condition), nocycle, relationships)
            }
            _ => {
                return Err(Error::invalid(
                    "A SELECT takes one CONNECT BY, and one START WITH beside it.",
                ));
            }
        };
        refuse_any(&[
            (*nocycle, "NOCYCLE"),
            (
                select.from.len() > 1 && select.selection.is_some(),
                "CONNECT BY over tables that WHERE joins",
            ),
        ])?;
        let mut carried = own_parts(select, is_carried);
        carried.extend(order_by.into_iter().flat_map(|order_by| own_parts(order_by, is_carried)));
        let source = self.for_readers(self.renumbered(&self.decorrelated(source)?)?, true)?;

        let mut scope = Scope::new(self, &source.fields);
        let is_root = roots.map(|it| scope.row_condition(it, "START WITH")).transpose()?;
        let mut values = source.values();
        values.push(("LEVEL".into(), Typed::new(lit(1_i64), ColumnType::Int)));
        for expr in &carried {
            values.push((String::new(), scope.carried(expr, None).located(start(expr))?));
        }
        let anchor = self.output(plan::filter(source.plan.clone(), is_root)?, values)?;
        let step =
            |planner: &Planner<'_>, above| planner.level_below(&above, &source, links, &carried);
        let Rows { plan, mut fields } = self.recursion("CONNECT BY", anchor, &step)?;

        let added = fields.split_off(source.fields.len());
        let given = carried.into_iter().zip(added[1..].iter().map(Field::value)).collect();
        let mut fields = like(&source.fields, &fields);
        fields.push(level(&source, &added[0].id));
        fields.extend(added[1..].iter().map(|field| Field::unnamed(&field.id, &field.value())));
        Ok((Rows { plan, fields }, given))
    }

    fn level_below(
        &self,
        above: &Rows,
        source: &Rows,
        links: &[ast::Expr],
        carried: &[ast::Expr],
    ) -> Result<Rows> {
        let Rows { plan, fields: mut parents } = self.renumbered(above)?;
        let added = parents.split_off(source.fields.len());
        let parents = like(&source.fields, &parents);
        let depth =
            functions::binary(Operator::Plus, added[0].value(), functions::number_literal("1")?)?;
        let depth = self.ledger.define("LEVEL", functions::cast(depth, ColumnType::Int)?.expr)?;
        let children = self.renumbered(source)?;
        let fields = [&children.fields[..], &[level(source, &depth.id)]].concat();
        let mut scope = Scope::new(self, &fields);
        for prior in
            links.iter().flat_map(|link| own_parts(link, |it| matches!(it, ast::Expr::Prior(_))))
        {
            let ast::Expr::Prior(inner) = &prior else { continue };
            let value = Scope::new(self, &parents).row_value(inner, "PRIOR")?;
            scope.given.push((prior, value));
        }
        let links = links.iter().map(|link| scope.row_condition(link, "CONNECT BY"));
        let links = all_of(links.collect::<Result<_>>()?);
        let mut values = children.values();
        values.push(("LEVEL".into(), Typed::new(depth.column(), ColumnType::Int)));
        for (expr, so_far) in carried.iter().zip(&added[1..]) {
            values.push((String::new(), scope.carried(expr, Some(so_far.value()))?));
        }
        let above = plan::extend(plan, vec![depth])?;
        self.output(
            decorrelate::join(self.ledger, above, children.plan, JoinType::Inner, links)?,
            values,
        )
    }
}

impl Scope<'_> {
    /// The value for a row, given that of its parent.
    fn carried(&mut self, expr: &ast::Expr, parent: Option<Typed>) -> Result<Typed> {
        match expr {
            ast::Expr::Prefixed { value, .. } => {
                parent.map_or_else(|| self.row_value(value, "CONNECT_BY_ROOT"), Ok)
            }
            ast::Expr::Function(call)
                if let [(None, value), (None, separator)] = plain_arguments(call)?[..] =>
            {
                let value = self.row_value(value, "SYS_CONNECT_BY_PATH")?;
                let parts = [self.row_value(separator, "SYS_CONNECT_BY_PATH")?, value];
                self.planner.scalar("CONCAT", parent.into_iter().chain(parts).collect())
            }
            _ => Err(Error::invalid("Write SYS_CONNECT_BY_PATH(value, separator).")),
        }
    }
}

/// The columns of `values`, under the names and tables of `named`.
fn like(named: &[Field], values: &[Field]) -> Vec<Field> {
    let field = |(named, value): (&Field, &Field)| Field {
        id: value.id.clone(),
        column_type: value.column_type,
        ..named.clone()
    };
    named.iter().zip(values).map(field).collect()
}

/// A column of that name hides it.
fn level(source: &Rows, id: &str) -> Field {
    let merged = source.fields.iter().any(|field| field.name == "LEVEL");
    Field { is_hidden: true, merged, ..Field::new("LEVEL", id, Some(ColumnType::Int)) }
}
