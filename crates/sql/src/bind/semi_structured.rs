//! Paths into VARIANT values, and OBJECT and ARRAY constants. No key is ever folded.

use snowmelt_functions::{self as functions, Typed, text_literal};
use snowmelt_types::Result;

use super::expr::unsupported_expr;
use super::scope::Scope;
use crate::ast::{self, JsonPathElem};

impl Scope<'_> {
    pub fn semi_structured(&mut self, node: &ast::Expr) -> Result<Typed> {
        match node {
            ast::Expr::JsonAccess { value, path } => {
                let value = self.expr(value)?;
                let steps = path.path.iter().map(|step| match step {
                    JsonPathElem::Dot { key, quoted: _ } => Ok(text_literal(key)),
                    JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => {
                        self.expr(key)
                    }
                });
                functions::get(value, steps.collect::<Result<_>>()?)
            }
            ast::Expr::Array(ast::Array { elem, named: _ }) => {
                let items = self.exprs(elem)?;
                self.planner.scalar("ARRAY_CONSTRUCT", items)
            }
            ast::Expr::Dictionary(fields) => {
                let mut args = Vec::new();
                for ast::DictionaryField { key, value } in fields {
                    args.extend([text_literal(&key.value), self.expr(value)?]);
                }
                self.planner.scalar("OBJECT_CONSTRUCT", args)
            }
            other => Err(unsupported_expr(other)),
        }
    }
}
