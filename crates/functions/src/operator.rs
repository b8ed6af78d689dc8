//! The binary operators.

use datafusion::logical_expr::{Operator as Plain, binary_expr};
use snowmelt_types::{ColumnType, Result};

use crate::arithmetic::{Arithmetic, arithmetic};
use crate::coerce::{comparison_keys, condition};
use crate::{Typed, scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Plus,
    Minus,
    Multiply,
    Divide,
    Modulo,
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    IsDistinctFrom,
    IsNotDistinctFrom,
    And,
    Or,
    Concat,
}

/// `left operator right`. Comparisons, AND and OR are DataFusion's own, which its optimiser knows.
pub fn binary(operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    match operator {
        Operator::Plus => arithmetic(Arithmetic::Add, left, right),
        Operator::Minus => arithmetic(Arithmetic::Subtract, left, right),
        Operator::Multiply => arithmetic(Arithmetic::Multiply, left, right),
        Operator::Divide => arithmetic(Arithmetic::Divide, left, right),
        Operator::Modulo => arithmetic(Arithmetic::Modulo, left, right),
        Operator::Eq => compare(Plain::Eq, left, right),
        Operator::NotEq => compare(Plain::NotEq, left, right),
        Operator::Lt => compare(Plain::Lt, left, right),
        Operator::LtEq => compare(Plain::LtEq, left, right),
        Operator::Gt => compare(Plain::Gt, left, right),
        Operator::GtEq => compare(Plain::GtEq, left, right),
        Operator::IsDistinctFrom => compare(Plain::IsDistinctFrom, left, right),
        Operator::IsNotDistinctFrom => compare(Plain::IsNotDistinctFrom, left, right),
        Operator::And => {
            Ok(Typed::new(condition(left)?.and(condition(right)?), ColumnType::Boolean))
        }
        Operator::Or => Ok(Typed::new(condition(left)?.or(condition(right)?), ColumnType::Boolean)),
        Operator::Concat => scalar::concat(vec![left, right]),
    }
}

fn compare(operator: Plain, left: Typed, right: Typed) -> Result<Typed> {
    let (left, right) = comparison_keys(left, right)?;
    Ok(Typed::new(binary_expr(left.expr, operator, right.expr), ColumnType::Boolean))
}
