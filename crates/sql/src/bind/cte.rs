//! WITH. Each CTE is bound once, in order. `sharing` decides whether its readers get a copy of its plan.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use snowmelt_types::{Error, Result};

use super::errors::{Locate, body_start, invalid, refuse_any};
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
    /// `query` is the one that the clause belongs to.
    pub fn with(&self, with: &ast::With, query: &ast::Query) -> Result<Self> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        let mut planner = self.clone();
        let readers = count_mentions(query);
        for definition in cte_tables {
            let at = position(definition.alias.name.span);
            let cte = planner.cte(definition, *recursive).located(at)?;
            if planner.ctes[self.ctes.len()..].iter().any(|earlier| earlier.name == cte.name) {
                return Err(invalid("002027", format!("Duplicate CTE name '{}'.", cte.name)).at(at));
            }
            let own = usize::from(recursive_terms(&definition.query, &cte.name).is_some());
            let has_several = readers.get(&cte.name).is_some_and(|count| *count > 1 + own);
            let rows = planner.for_readers(cte.rows, has_several)?;
            planner.ctes.push(Rc::new(Cte { rows, ..cte }));
        }
        Ok(planner)
    }

    /// One use of a CTE or a view. Its ids are new, so that it can be joined to itself.
    pub fn read_again(&self, rows: &Rows) -> Result<Rows> {
        let Rows { plan, fields } = self.renumbered(rows)?;
        let fields =
            fields.iter().map(|field| Field::holding(&field.name, &field.id, &field.value()));
        Ok(Rows { plan, fields: fields.collect() })
    }

    fn cte(&self, cte: &ast::Cte, declared_recursive: bool) -> Result<Cte> {
        let ast::Cte { alias, query, from, materialized, closing_paren_token: _ } = cte;
        refuse_any(&[
            (from.is_some(), "FROM after a CTE"),
            (materialized.is_some(), "MATERIALIZED"),
        ])?;
        let name = fold(&alias.name);
        let columns = alias_columns(alias)?;
        // The keyword RECURSIVE is optional: the shape decides.
        let rows = match recursive_terms(query, &name) {
            Some((anchor, step)) => {
                let anchor = rename(self.body(anchor)?, &columns)?;
                let next = |planner: &Planner<'_>, rows| {
                    let mut planner = planner.clone();
                    planner.ctes.push(Rc::new(Cte { name: name.clone(), rows }));
                    planner.body(step)
                };
                self.recursion(&name, anchor, &next).located(body_start(step))?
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

/// How often each unqualified name stands for a table.
fn count_mentions(query: &ast::Query) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    let _never_breaks = ast::visit_relations(query, |relation| {
        if let [ast::ObjectNamePart::Identifier(name)] = relation.0.as_slice() {
            *counts.entry(fold(name)).or_default() += 1;
        }
        ControlFlow::<()>::Continue(())
    });
    counts
}

fn mentions(node: &impl ast::Visit, name: &str) -> bool {
    let found = ast::visit_relations(node, |relation| match relation.0.as_slice() {
        [ast::ObjectNamePart::Identifier(ident)] if fold(ident) == name => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
