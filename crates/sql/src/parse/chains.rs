//! Makes long chains shallow.
//!
//! sqlparser reads `a OR b OR ...` into a tree that is as deep as the chain is long, and generated SQL
//! has chains of thousands. The binder reads only the order of a chain's operands, and no operator
//! prints parentheses of its own. So the tree can be balanced without changing its meaning or its text.

use std::mem;
use std::ops::ControlFlow;

use snowmelt_types::Error;

use super::depth::{self, MAX_CHAIN, check_depth};
use crate::ast::{self, BinaryOperator, SetExpr, SetOperator, SetQuantifier, VisitorMut};

/// A shorter chain is left as it was read.
const LONG: usize = 64;

#[derive(Default)]
pub struct Balance {
    depth: usize,
}

impl VisitorMut for Balance {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        self.depth += 1;
        check_depth(self.depth)?;
        balance(expr)
    }

    fn post_visit_expr(&mut self, _: &mut ast::Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut ast::TableFactor) -> ControlFlow<Error> {
        super::row_pattern::restore_subquery(factor);
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        let mut pending = vec![(&mut *query.body, 1)];
        while let Some((body, depth)) = pending.pop() {
            check_depth(depth)?;
            balance(body)?;
            if let SetExpr::SetOperation { left, right, .. } = body {
                pending.extend([(&mut **left, depth + 1), (&mut **right, depth + 1)]);
            }
        }
        ControlFlow::Continue(())
    }
}

/// A tree whose operators have two operands.
trait Chain: Sized {
    type Operator;
    /// Operators of one family make one chain.
    type Family: PartialEq;

    /// The family of its operator, if that can be regrouped, and its left operand.
    fn link(&self) -> Option<(Self::Family, &Self)>;
    fn split(self) -> (Self, Self::Operator, Self);
    fn join(left: Self, operator: Self::Operator, right: Self) -> Self;
    fn placeholder() -> Self;
}

fn balance<T: Chain>(tree: &mut T) -> ControlFlow<Error> {
    let Some((family, _)) = tree.link() else { return ControlFlow::Continue(()) };
    let links = std::iter::successors(tree.link(), |(_, left)| left.link());
    let length = links.take_while(|(other, _)| *other == family).count();
    if length >= MAX_CHAIN {
        return ControlFlow::Break(depth::too_deep());
    }
    if length > LONG {
        let mut first = mem::replace(tree, T::placeholder());
        // From the last operand to the second.
        let mut rest = Vec::new();
        for _ in 0..length {
            let (left, operator, right) = first.split();
            rest.push((operator, right));
            first = left;
        }
        // A recursive CTE is known by its last operand, which therefore stays on top.
        let (operator, last) = rest.remove(0);
        *tree = T::join(balanced(first, &mut rest, length - 1), operator, last);
    }
    ControlFlow::Continue(())
}

/// A tree of `first` and the `count` operands that follow it, which are taken off the end of `rest`.
fn balanced<T: Chain>(first: T, rest: &mut Vec<(T::Operator, T)>, count: usize) -> T {
    if count == 0 {
        return first;
    }
    let left = balanced(first, rest, count / 2);
    let (operator, next) = rest.pop().expect("the chain has this many operands");
    T::join(left, operator, balanced(next, rest, count - count / 2 - 1))
}

impl Chain for ast::Expr {
    type Operator = BinaryOperator;
    type Family = BinaryOperator;

    fn link(&self) -> Option<(BinaryOperator, &Self)> {
        use BinaryOperator::{And, Divide, Minus, Modulo, Multiply, Or, Plus, StringConcat};
        let Self::BinaryOp { left, op, .. } = self else { return None };
        match op {
            And | Or => Some((op.clone(), left)),
            Plus | Minus | Multiply | Divide | Modulo | StringConcat => Some((Plus, left)),
            _ => None,
        }
    }

    fn split(self) -> (Self, BinaryOperator, Self) {
        let Self::BinaryOp { left, op, right } = self else { unreachable!("it is a link") };
        (*left, op, *right)
    }

    fn join(left: Self, op: BinaryOperator, right: Self) -> Self {
        Self::BinaryOp { left: left.into(), op, right: right.into() }
    }

    fn placeholder() -> Self {
        Self::Tuple(Vec::new())
    }
}

impl Chain for SetExpr {
    type Operator = SetQuantifier;
    type Family = SetQuantifier;

    fn link(&self) -> Option<(SetQuantifier, &Self)> {
        use SetQuantifier::{All, Distinct, None as Unspecified};
        match self {
            Self::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier: quantifier @ (All | Distinct | Unspecified),
                ..
            } => Some((*quantifier, left)),
            _ => None,
        }
    }

    fn split(self) -> (Self, SetQuantifier, Self) {
        let Self::SetOperation { left, set_quantifier, right, .. } = self else {
            unreachable!("it is a link")
        };
        (*left, set_quantifier, *right)
    }

    fn join(left: Self, set_quantifier: SetQuantifier, right: Self) -> Self {
        let op = SetOperator::Union;
        Self::SetOperation { left: left.into(), op, set_quantifier, right: right.into() }
    }

    fn placeholder() -> Self {
        Self::Values(ast::Values { explicit_row: false, value_keyword: false, rows: Vec::new() })
    }
}
