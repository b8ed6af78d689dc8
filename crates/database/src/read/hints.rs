//! What a scan's conditions say about single columns, by which storage can skip rows.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use snowmelt_storage::{ColumnId, ColumnRange};

/// With more keys than this, a scan is about as quick.
const MOST_COMBINATIONS: usize = 1 << 16;

pub enum Hint {
    Among(ArrayRef),
    AtLeast(ArrayRef),
    AtMost(ArrayRef),
}

impl Hint {
    /// Of a condition that compares one column with constants.
    pub fn of(term: &Expr) -> Option<(&Column, Self)> {
        match comparison(term) {
            Some((column, Operator::Gt | Operator::GtEq, value)) => {
                Some((column, Self::AtLeast(value.to_array().ok()?)))
            }
            Some((column, Operator::Lt | Operator::LtEq, value)) => {
                Some((column, Self::AtMost(value.to_array().ok()?)))
            }
            _ => alternatives(term).map(|(column, values)| (column, Self::Among(values))),
        }
    }

    pub fn range(&self, column: ColumnId) -> Option<ColumnRange> {
        match self {
            Self::Among(values) => ColumnRange::among(column, values),
            Self::AtLeast(least) => ColumnRange::between(column, Some(least), None),
            Self::AtMost(greatest) => ColumnRange::between(column, None, Some(greatest)),
        }
    }

    pub fn values(&self) -> Option<ArrayRef> {
        if let Self::Among(values) = self { Some(values.clone()) } else { None }
    }
}

fn comparison(term: &Expr) -> Option<(&Column, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
    match (&**left, &**right) {
        (Expr::Column(column), Expr::Literal(value, _)) => Some((column, *op, value)),
        (Expr::Literal(value, _), Expr::Column(column)) => Some((column, op.swap()?, value)),
        _ => None,
    }
}

/// The values that `=`, IN and OR allow a column.
fn alternatives(term: &Expr) -> Option<(&Column, ArrayRef)> {
    let mut pairs = Vec::new();
    for alternative in split_binary(term, Operator::Or) {
        match (alternative, comparison(alternative)) {
            (_, Some((column, Operator::Eq, value))) => pairs.push((column, value)),
            (Expr::InList(list), _) if !list.negated => {
                for item in &list.list {
                    pairs.push((list.expr.try_as_col()?, item.as_literal()?));
                }
            }
            _ => return None,
        }
    }
    let column = pairs.first()?.0;
    let values = pairs.iter().map(|(_, value)| (*value).clone());
    let is_one_column = pairs.iter().all(|(other, _)| *other == column);
    is_one_column.then(|| Some((column, ScalarValue::iter_to_array(values).ok()?)))?
}

/// Each way to take one value from every array, as rows.
pub fn combinations(choices: &[ArrayRef]) -> Option<Vec<ArrayRef>> {
    let count = choices.iter().try_fold(1_usize, |count, it| count.checked_mul(it.len()));
    let count = count.filter(|count| (1..=MOST_COMBINATIONS).contains(count))?;
    let mut repeats = count;
    let column = |values: &ArrayRef| {
        repeats /= values.len();
        let rows = (0..count).map(|row| (row / repeats % values.len()) as u32);
        take(values, &UInt32Array::from_iter_values(rows), None).ok()
    };
    choices.iter().map(column).collect()
}
