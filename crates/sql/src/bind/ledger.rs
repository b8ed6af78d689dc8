//! Hands out column names, and keeps a statement small enough to run.
//!
//! Large expressions are sealed, and large plans are cut into subplans. What is refused here is what
//! neither can shrink, such as a chain of correlated subqueries. The limits fit a deep stack.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use datafusion::common::TableReference;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use snowmelt_functions::from_datafusion;
use snowmelt_types::{Error, Interrupt, Result};

use super::plan::column;
use super::planner::{Reading, Rows};

/// The binder's own recursion, in units of one nested expression.
const MAX_NESTING: usize = 8000;
pub const EXPRESSION_NESTING: usize = 1;
pub const QUERY_NESTING: usize = 4;

const MAX_EXPRESSION_HEIGHT: usize = 500;
const MAX_PLAN_HEIGHT: usize = 500;

const MAX_EXPRESSION_NODES: usize = 500_000;
const MAX_PLAN_NODES: usize = 100_000;
const MAX_COLUMNS: usize = 1_000_000;
/// A function's body is bound at each call, so a short text can stand for very many terms.
const MAX_TERMS_BOUND: usize = 10_000_000;

/// An expression, and the internal name of the column that holds its value.
#[derive(Clone)]
pub struct Named {
    pub id: String,
    pub expr: Expr,
}

impl Named {
    pub fn column(&self) -> Expr {
        column(&self.id)
    }

    pub fn aliased(self) -> Expr {
        match &self.expr {
            Expr::Column(same) if same.name == self.id => self.expr,
            _ => self.expr.alias(self.id),
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    ids: Cell<usize>,
    nesting: Cell<usize>,
    /// How many fields of a staged file the statement reads.
    pub highest_field: Cell<usize>,
    terms_bound: Cell<usize>,
    pub is_in_policy: Cell<bool>,
    /// The depth of what computes each column, since the optimiser may inline it.
    depths: RefCell<HashMap<String, Depth>>,
    /// The views that have been bound, each as it was read.
    pub views: RefCell<HashMap<TableReference, Vec<(Reading, Rows)>>>,
}

/// How deep an expression is, with the columns that it reads written out.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub height: usize,
    /// How many CASEs stand within each other.
    pub cases: usize,
}

impl Depth {
    fn max(self, other: Self) -> Self {
        Self { height: self.height.max(other.height), cases: self.cases.max(other.cases) }
    }
}

/// One level of the binder's recursion, which ends when this is dropped.
pub struct Level<'a> {
    ledger: &'a Ledger,
    cost: usize,
}

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.ledger.nesting.set(self.ledger.nesting.get() - self.cost);
    }
}

impl Ledger {
    /// For a plan that is finished after its statement was bound.
    pub fn resuming(ids_used: usize) -> Self {
        Self { ids: Cell::new(ids_used), ..Self::default() }
    }

    pub fn ids_used(&self) -> usize {
        self.ids.get()
    }

    pub fn descend(&self, cost: usize) -> Result<Level<'_>> {
        Interrupt::check()?;
        self.terms_bound.set(self.terms_bound.get() + 1);
        if self.terms_bound.get() > MAX_TERMS_BOUND {
            return Err(too_complex("a query this large"));
        }
        let nesting = self.nesting.get() + cost;
        if nesting > MAX_NESTING {
            return Err(too_complex(&format!(
                "views, subqueries or expressions that are nested this deeply; the limit is \
                 {MAX_NESTING} levels, of which a query takes {QUERY_NESTING}"
            )));
        }
        self.nesting.set(nesting);
        Ok(Level { ledger: self, cost })
    }

    /// A name that no other column of the statement has. `label` only helps a reader of the plan.
    pub fn fresh_id(&self, label: &str) -> Result<String> {
        self.ids.set(self.ids.get() + 1);
        if self.ids.get() > MAX_COLUMNS {
            return Err(too_complex("a query this large"));
        }
        let is_plain = label.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$');
        Ok(format!("{}#{}", if is_plain { label } else { "expr" }, self.ids.get()))
    }

    pub fn define(&self, label: &str, expr: Expr) -> Result<Named> {
        self.define_as(self.fresh_id(label)?, expr)
    }

    /// Each branch of a union defines the same columns.
    pub fn define_as(&self, id: String, expr: Expr) -> Result<Named> {
        let depth = self.check_expr(&expr)?;
        self.depths
            .borrow_mut()
            .entry(id.clone())
            .and_modify(|it| *it = it.max(depth))
            .or_insert(depth);
        Ok(Named { id, expr })
    }

    pub fn depth_of(&self, id: &str) -> Depth {
        self.depths.borrow().get(id).copied().unwrap_or_default()
    }

    /// For a column that the optimiser can no longer write out.
    pub fn forget_depth(&self, id: &str) {
        self.depths.borrow_mut().remove(id);
    }

    /// Refuses an expression that is too high or too large, and otherwise gives its depth.
    pub fn check_expr(&self, expr: &Expr) -> Result<Depth> {
        let mut pending = vec![(expr, Depth::default())];
        let mut deepest = Depth::default();
        let mut nodes = 0;
        while let Some((expr, above)) = pending.pop() {
            let beneath = expr.try_as_col().map(|it| self.depth_of(&it.name)).unwrap_or_default();
            let height = above.height + beneath.height;
            let cases = above.cases + beneath.cases + usize::from(matches!(expr, Expr::Case(_)));
            deepest = deepest.max(Depth { height, cases });
            nodes += 1;
            if height > MAX_EXPRESSION_HEIGHT || nodes > MAX_EXPRESSION_NODES {
                return Err(too_complex(&format!(
                    "an expression this deep or this large; the limits are {MAX_EXPRESSION_HEIGHT} \
                     levels and {MAX_EXPRESSION_NODES} terms"
                )));
            }
            expr.apply_children(|child| {
                pending.push((child, Depth { height: height + 1, cases }));
                Ok(TreeNodeRecursion::Continue)
            })
            .map_err(from_datafusion)?;
        }
        Ok(deepest)
    }
}

/// Refuses to make so many copies of an expression that together they are too large.
pub fn check_copies(expr: &Expr, copies: usize) -> Result<()> {
    let mut nodes = 0_usize;
    let count = |_: &Expr| {
        nodes = nodes.saturating_add(copies);
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(count).map_err(from_datafusion)?;
    if nodes > MAX_EXPRESSION_NODES {
        return Err(too_complex("an expression this large"));
    }
    Ok(())
}

/// Refuses a plan that is too high or too large. Its parts have been checked already.
pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    Interrupt::check()?;
    measure(plan, 0, &mut 0)
}

fn measure(plan: &LogicalPlan, depth: usize, nodes: &mut usize) -> Result<()> {
    let mut pending = vec![(plan, depth)];
    while let Some((plan, mut depth)) = pending.pop() {
        let mut subqueries = Vec::new();
        plan.apply_subqueries(|subquery| {
            subqueries.push(subquery.clone());
            Ok(TreeNodeRecursion::Continue)
        })
        .map_err(from_datafusion)?;
        // Each subquery will become a join, and stacked filters one long chain of ANDs.
        depth += subqueries.len() * 2;
        depth += match plan {
            LogicalPlan::Filter(filter) => 1 + split_conjunction(&filter.predicate).len() / 2,
            _ => 1,
        };
        *nodes += 1;
        if depth > MAX_PLAN_HEIGHT || *nodes > MAX_PLAN_NODES {
            return Err(too_complex(&format!(
                "a query with this many steps; the limits are {MAX_PLAN_HEIGHT} in a row and \
                 {MAX_PLAN_NODES} in all"
            )));
        }
        subqueries.iter().try_for_each(|subquery| measure(subquery, depth, nodes))?;
        pending.extend(plan.inputs().into_iter().map(|input| (input, depth)));
    }
    Ok(())
}

fn too_complex(what: &str) -> Error {
    Error::unsupported(what).with_hint("Store a part of it in a table or a dynamic table.")
}
