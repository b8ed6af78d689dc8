//! What a condition says of a rank, which is how QUALIFY comes to be top-k.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator as Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

impl Ranking {
    pub fn of(call: &WindowFunction) -> Option<Self> {
        Self::named(call.fun.name())
    }

    pub fn named(function: &str) -> Option<Self> {
        match function {
            "row_number" => Some(Self::RowNumber),
            "rank" => Some(Self::Rank),
            "dense_rank" => Some(Self::DenseRank),
            _ => None,
        }
    }
}

/// Looks through names, and the cast that makes a rank signed.
pub fn bare(expression: &Expr) -> &Expr {
    match expression {
        Expr::Alias(alias) => bare(&alias.expr),
        Expr::Cast(cast) => bare(&cast.expr),
        other => other,
    }
}

fn whole_number(expression: &Expr) -> Option<u64> {
    match *expression.as_literal()? {
        ScalarValue::Int64(number) => number?.try_into().ok(),
        ScalarValue::UInt64(number) => number,
        _ => None,
    }
}

/// The highest value of the column `rank` in a row that meets the condition, if that is known.
pub fn highest(condition: &Expr, rank: &Expr) -> Option<u64> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Op::And, right }) => {
            highest(left, rank).into_iter().chain(highest(right, rank)).min()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Op::Or, right }) => {
            Some(highest(left, rank)?.max(highest(right, rank)?))
        }
        Expr::Between(between) if !between.negated && bare(&between.expr) == rank => {
            whole_number(&between.high)
        }
        Expr::InList(list) if !list.negated && bare(&list.expr) == rank => {
            list.list.iter().try_fold(0, |most, item| Some(whole_number(item)?.max(most)))
        }
        _ => match comparison(condition, rank)? {
            (Op::Eq | Op::LtEq, limit) => Some(limit),
            (Op::Lt, limit) => Some(limit.saturating_sub(1)),
            _ => None,
        },
    }
}

/// Whether every row whose rank is at most `last` meets the condition.
pub fn is_implied(condition: &Expr, rank: &Expr, last: u64) -> bool {
    match comparison(condition, rank) {
        Some((Op::LtEq, limit)) => last <= limit,
        Some((Op::Lt, limit)) => last < limit,
        Some((Op::Eq, limit)) => (last, limit) == (1, 1),
        _ => false,
    }
}

fn comparison(condition: &Expr, rank: &Expr) -> Option<(Op, u64)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let sides = [(left, *op, right), (right, op.swap()?, left)];
    let (_, op, limit) = sides.into_iter().find(|(value, ..)| bare(value) == rank)?;
    Some((op, whole_number(limit)?))
}
