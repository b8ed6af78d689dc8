//! AT, BEFORE and CHANGES.

use snowmelt_types::{Error, Result};

use super::call::plain_arguments;
use super::errors::start;
use super::planner::Planner;
use super::{Changes, Point, TableVersion};
use crate::ast;
use crate::names::{fold, object_name};

/// The kind of point that a CHANGES has which names none.
pub const LAST_REFRESH: &str = "the last refresh";
const POINT_KINDS: [&str; 4] = ["TIMESTAMP", "OFFSET", "STATEMENT", "STREAM"];

impl Planner<'_> {
    pub fn version(&self, version: &ast::TableVersion) -> Result<TableVersion> {
        let (at, changes) = match version {
            ast::TableVersion::Function(at) => (at, None),
            ast::TableVersion::Changes { changes, at, end } => {
                let end = end.as_ref().map(|end| self.point(&Clause::of(end)?)).transpose()?;
                (at, Some(Changes { append_only: is_append_only(&Clause::of(changes)?)?, end }))
            }
            ast::TableVersion::ForSystemTimeAsOf(_)
            | ast::TableVersion::TimestampAsOf(_)
            | ast::TableVersion::VersionAsOf(_) => {
                return Err(Error::unsupported("AS OF").with_hint("Write AT(TIMESTAMP => ...)."));
            }
        };
        let clause = Clause::of(at)?;
        if clause.keyword != "AT" && clause.keyword != "BEFORE" {
            return Err(Error::invalid("CHANGES must be followed by AT or BEFORE.").at(start(at)));
        }
        Ok(TableVersion {
            point: self.point(&clause)?,
            before: clause.keyword == "BEFORE",
            changes,
        })
    }

    fn point(&self, Clause { keyword, option, value }: &Clause<'_>) -> Result<Point> {
        if !POINT_KINDS.contains(&option.as_str()) && option != LAST_REFRESH {
            let message = format!("{keyword} takes one of {}.", POINT_KINDS.join(", "));
            return Err(Error::invalid(message).at(start(value)));
        }
        Ok(Point { kind: option.clone(), value: self.constant(value)? })
    }
}

/// `KEYWORD(OPTION => value)`, which is parsed as a call.
struct Clause<'e> {
    keyword: String,
    option: String,
    value: &'e ast::Expr,
}

impl<'e> Clause<'e> {
    fn of(clause: &'e ast::Expr) -> Result<Self> {
        if let ast::Expr::Function(call) = clause
            && let [(Some(option), value)] = plain_arguments(call)?[..]
        {
            return Ok(Self {
                keyword: object_name(&call.name)?.name,
                option: fold(option),
                value,
            });
        }
        Err(Error::invalid("This clause takes one argument, written NAME => value.")
            .at(start(clause)))
    }
}

fn is_append_only(changes: &Clause<'_>) -> Result<bool> {
    match (changes.option.as_str(), changes.value) {
        ("INFORMATION", ast::Expr::Identifier(kind)) if fold(kind) == "DEFAULT" => Ok(false),
        ("INFORMATION", ast::Expr::Identifier(kind)) if fold(kind) == "APPEND_ONLY" => Ok(true),
        _ => Err(Error::invalid("CHANGES takes INFORMATION => DEFAULT or APPEND_ONLY.")
            .at(start(changes.value))),
    }
}
