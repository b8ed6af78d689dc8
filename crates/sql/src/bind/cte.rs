//! WITH. Each CTE is bound once, in order, and its plan is inlined wherever it is named.

use std::ops::ControlFlow;
use std::rc::Rc;

use snowmelt_types::{Error, Result};

use super::errors::{Locate, invalid, refuse_any};
use super::from::{alias_columns, rename};
use super::planner::{Field, Planner, Rows};
use super::query::bare_body;
use crate::ast;
use crate::names::{fold, position};

pub struct Cte {
    pub name: String,
    pub rows: Rows,
}

impl Planner<'_> {
    pub fn with(&self, with: &ast::With) -> Result<Self> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        let mut planner = self.clone();
        for definition in cte_tables {
            let at = position(definition.alias.name.span);
            let cte = planner.cte(definition, *recursive).located(at)?;
            if planner.ctes[self.ctes.len()..].iter().any(|earlier| earlier.name == cte.name) {
                return Err(invalid("002027", format!("Duplicate CTE name '{}'.", cte.name)).at(at));
            }
            planner.ctes.push(Rc::new(cte));
        }
        Ok(planner)
    }

    /// One use of a CTE. Its ids are new, so that it can be joined to itself.
    pub fn read_cte(&self, cte: &Cte) -> Result<Rows> {
        let Rows { plan, fields } = &cte.rows;
        let fresh =
            self.fresh_fields(fields.iter().map(|field| (&field.name, field.column_type)))?;
        let plan = self.conform(plan.clone(), fields.iter().map(Field::value), &fresh)?;
        Ok(Rows { plan, fields: fresh })
    }

    fn cte(&self, cte: &ast::Cte, declared_recursive: bool) -> Result<Cte> {
        let ast::Cte { alias, query, from, materialized, closing_paren_token: _ } = cte;
        refuse_any(&[
            (from.is_some(), "FROM after a CTE"),
            (materialized.is_some(), "MATERIALIZED"),
        ])?;
        let (name, columns) = (fold(&alias.name), alias_columns(alias)?);
        // The keyword RECURSIVE is optional: the shape decides.
        let rows = match recursive_terms(query, &name) {
            Some((anchor, step)) => {
                self.recursion(&name, rename(self.body(anchor)?, &columns)?, step)?
            }
            None if declared_recursive && mentions(query, &name) => {
                return Err(Error::unsupported(
                    "a recursive CTE that is not an anchor, UNION ALL and one recursive SELECT",
                ));
            }
            None => rename(self.query(query)?, &columns)?,
        };
        Ok(Cte { name, rows })
    }
}

pub fn recursive_terms<'q>(
    query: &'q ast::Query,
    name: &str,
) -> Option<(&'q ast::SetExpr, &'q ast::SetExpr)> {
    match bare_body(query)? {
        ast::SetExpr::SetOperation {
            left,
            op: ast::SetOperator::Union,
            set_quantifier: ast::SetQuantifier::All,
            right,
        } if mentions(right, name) && !mentions(left, name) => Some((left, right)),
        _ => None,
    }
}

fn mentions(node: &impl ast::Visit, name: &str) -> bool {
    let found = ast::visit_relations(node, |relation| match relation.0.as_slice() {
        [ast::ObjectNamePart::Identifier(ident)] if fold(ident) == name => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
