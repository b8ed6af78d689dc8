//! Snowflake's compilation errors, and where in the script they point.

use std::fmt::Display;

use snowmelt_types::{Error, ErrorKind, Position, Result};

use crate::ast;
use crate::names::position;

pub trait Locate {
    /// Gives an error a position, unless it has a more exact one.
    fn located(self, position: Option<Position>) -> Self;
}

impl<T> Locate for Result<T> {
    fn located(self, position: Option<Position>) -> Self {
        self.map_err(|error| match position {
            Some(position) => error.or_at(position),
            None => error,
        })
    }
}

/// Where an expression starts, near enough. `Spanned::span` would visit the whole tree.
pub fn start(mut node: &ast::Expr) -> Option<Position> {
    use ast::Expr as E;
    loop {
        node = match node {
            E::Identifier(ident) => return position(ident.span),
            E::CompoundIdentifier(parts) => return position(parts.first()?.span),
            E::Value(value) | E::TypedString(ast::TypedString { value, .. }) => {
                return position(value.span);
            }
            E::Function(function) => return name_start(&function.name),
            E::Case { case_token, .. } => return position(case_token.0.span),
            E::Subquery(subquery) | E::Exists { subquery, .. } => return query_start(subquery),
            E::Tuple(parts) => parts.first()?,
            E::BinaryOp { left, .. } | E::AnyOp { left, .. } | E::AllOp { left, .. } => left,
            E::JsonAccess { value, .. } | E::Interval(ast::Interval { value, .. }) => value,
            E::Nested(expr)
            | E::OuterJoin(expr)
            | E::IsNull(expr)
            | E::IsNotNull(expr)
            | E::IsDistinctFrom(expr, _)
            | E::IsNotDistinctFrom(expr, _)
            | E::UnaryOp { expr, .. }
            | E::Cast { expr, .. }
            | E::Collate { expr, .. }
            | E::Between { expr, .. }
            | E::InList { expr, .. }
            | E::InSubquery { expr, .. }
            | E::Like { expr, .. }
            | E::ILike { expr, .. }
            | E::RLike { expr, .. }
            | E::Extract { expr, .. }
            | E::Ceil { expr, .. }
            | E::Floor { expr, .. }
            | E::Position { expr, .. }
            | E::Substring { expr, .. }
            | E::Trim { expr, .. } => expr,
            _ => return None,
        };
    }
}

pub fn name_start(name: &ast::ObjectName) -> Option<Position> {
    position(name.0.first()?.as_ident()?.span)
}

pub fn query_start(query: &ast::Query) -> Option<Position> {
    body_start(&query.body)
}

pub fn body_start(mut body: &ast::SetExpr) -> Option<Position> {
    loop {
        body = match body {
            ast::SetExpr::Select(select) => return position(select.select_token.0.span),
            ast::SetExpr::Values(values) => {
                return position(values.rows.first()?.opening_token.0.span);
            }
            ast::SetExpr::Query(query) => &query.body,
            ast::SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

pub fn refusal(feature: impl Display, position: Option<Position>) -> Error {
    Error::unsupported(feature).at(position)
}

/// Refuses the first of the named clauses that is present.
pub fn refuse_any(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, name)) => Err(Error::unsupported(name)),
        None => Ok(()),
    }
}

pub fn invalid(code: &str, message: impl Into<String>) -> Error {
    Error::invalid(message).with_code(code, "42601")
}

pub fn invalid_identifier(name: impl Display) -> Error {
    Error::new(ErrorKind::NotFound, format!("Invalid identifier '{name}'."))
        .with_code("000904", "42000")
}

pub fn ambiguous_column(name: impl Display) -> Error {
    invalid("002028", format!("Ambiguous column name '{name}'."))
}

pub fn unsupported_subquery(shape: &str) -> Error {
    Error::unsupported(shape).with_code("002031", "42601").with_hint("Write it as a join.")
}
