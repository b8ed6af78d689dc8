//! Functions that choose among their arguments. One that is not chosen raises no error.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and, is_not_null, is_null, nullif, or, prep_null_mask_filter};
use datafusion::logical_expr::{Case, Expr};
use snowmelt_types::{ColumnType, Result};

use super::Entry;
use super::call::Call;
use crate::batch::Batch;
use crate::collation::Rules;
use crate::error::is_semi_structured;
use crate::kernel::kernel;
use crate::variant::key_column;
use crate::{Operator, Typed, binary, cast, condition, unify};

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["BOOLAND"], "number, other", |call| connect(call, Operator::And)),
    Entry::new(&["BOOLNOT"], "number", |mut call| {
        Ok(Typed::new(!truth(&mut call)?.expr, ColumnType::Boolean))
    }),
    Entry::new(&["BOOLOR"], "number, other", |call| connect(call, Operator::Or)),
    Entry::new(&["BOOLXOR"], "number, other", |call| connect(call, Operator::NotEq)),
    Entry::new(&["COALESCE"], "value, other [, ...]", |mut call| coalesce(call.rest())),
    Entry::new(&["DECODE"], "value, search, result [, ...]", decode),
    Entry::new(&["EQUAL_NULL"], "value, other", |mut call| {
        binary(Operator::IsNotDistinctFrom, call.any()?, call.any()?)
    }),
    Entry::new(&["GREATEST"], "value [, ...]", |call| extreme(call, true, false)),
    Entry::new(&["GREATEST_IGNORE_NULLS"], "value [, ...]", |call| extreme(call, true, true)),
    Entry::new(&["IFF"], "condition, then, otherwise", |mut call| {
        choose(vec![condition(call.any()?)?], call.rest())
    }),
    Entry::new(&["LEAST"], "value [, ...]", |call| extreme(call, false, false)),
    Entry::new(&["LEAST_IGNORE_NULLS"], "value [, ...]", |call| extreme(call, false, true)),
    Entry::new(&["NULLIF"], "value, other", |mut call| null_if(call.any()?, call.any()?)),
    Entry::new(&["NULLIFZERO"], "number", |mut call| null_if(call.number()?, Typed::int(0))),
    Entry::new(&["NVL", "IFNULL"], "value, other", |mut call| coalesce(call.rest())),
    Entry::new(&["NVL2"], "value, then, otherwise", |mut call| {
        choose(vec![call.any()?.expr.is_not_null()], call.rest())
    }),
    Entry::new(&["REGR_VALX"], "y, x", |mut call| {
        let y = call.float()?;
        paired(call.float()?, y)
    }),
    Entry::new(&["REGR_VALY"], "y, x", |mut call| paired(call.float()?, call.float()?)),
    Entry::new(&["ZEROIFNULL"], "number", |mut call| zero_if_null(call.number()?)),
];

/// Whether the function names its first argument more than once, so that a random value there has
/// to be drawn beforehand.
pub fn repeats_first_argument(name: &str) -> bool {
    matches!(name, "DECODE" | "NULLIF" | "NULLIFZERO")
}

/// CASE. A result beyond the last condition is the ELSE.
pub fn choose(conditions: Vec<Expr>, results: Vec<Typed>) -> Result<Typed> {
    let results = unify(results)?;
    let Some(column_type) = results.first().and_then(|result| result.column_type) else {
        return Ok(Typed::null());
    };
    let collation = results[0].collation.clone();
    let mut results = results.into_iter().map(|result| Box::new(result.expr));
    let arms = conditions.into_iter().map(Box::new).zip(results.by_ref()).collect();
    Ok(Typed::new(Expr::Case(Case::new(None, arms, results.next())), column_type)
        .collated(collation))
}

pub fn zero_if_null(number: Typed) -> Result<Typed> {
    coalesce(vec![number, Typed::int(0)])
}

/// A FLOAT, or NULL where its partner is.
pub fn paired(value: Typed, partner: Typed) -> Result<Typed> {
    kernel("PAIRED", ColumnType::Float, [value, partner]).run(|batch| {
        let value = batch.floats(0);
        batch.map_float(|row| Ok(value(row)))
    })
}

/// A number is rounded first, so 0.3 is FALSE.
fn truth(call: &mut Call) -> Result<Typed> {
    match call.args.front().and_then(|value| value.column_type) {
        Some(ColumnType::Boolean) => call.any(),
        _ => cast(call.whole()?, ColumnType::Boolean),
    }
}

fn connect(mut call: Call, operator: Operator) -> Result<Typed> {
    binary(operator, truth(&mut call)?, truth(&mut call)?)
}

fn coalesce(values: Vec<Typed>) -> Result<Typed> {
    let values = unify(values)?;
    let Some(result) = values[0].column_type else { return Ok(Typed::null()) };
    let cannot_fail = |value: &Typed| matches!(value.expr, Expr::Column(_) | Expr::Literal(..));
    if values[1..].iter().all(cannot_fail) {
        return kernel("COALESCE", result, values).never_fails_if(true).run(|batch| {
            (1..batch.columns.len()).try_fold(batch.expanded(0)?, |found, next| {
                Ok(zip(&is_not_null(&found)?, &found, &batch.expanded(next)?)?)
            })
        });
    }
    // Only CASE evaluates an argument for some rows alone, at the price of naming each twice.
    let values = Vec::from_iter(values.into_iter().map(Typed::for_copying));
    let is_present = |value: &Typed| Ok(value.repeated("COALESCE")?.expr.is_not_null());
    choose(values[..values.len() - 1].iter().map(is_present).collect::<Result<_>>()?, values)
}

/// Unlike in CASE, NULL matches NULL.
fn decode(mut call: Call) -> Result<Typed> {
    let value = call.any()?;
    let mut conditions = Vec::new();
    let mut results = Vec::new();
    while call.args.len() >= 2 {
        let value = value.repeated(call.name)?;
        conditions.push(binary(Operator::IsNotDistinctFrom, value, call.any()?)?.expr);
        results.push(call.any()?);
    }
    results.extend(call.rest());
    choose(conditions, results)
}

fn null_if(value: Typed, other: Typed) -> Result<Typed> {
    let Some(result) = value.column_type else { return Ok(value) };
    let is_equal = binary(Operator::Eq, value.repeated("NULLIF")?, other)?;
    kernel("NULLIF", result, [value, is_equal]).run(|batch| {
        let is_equal = BooleanArray::from(batch.expanded(1)?.to_data());
        Ok(nullif(&batch.expanded(0)?, &is_equal)?)
    })
}

fn extreme(mut call: Call, is_greatest: bool, skips_nulls: bool) -> Result<Typed> {
    let values = unify(call.rest())?;
    let Some(result) = values[0].column_type else { return Ok(Typed::null()) };
    let Some(collation) = values[0].collation.clone() else {
        return kernel(call.name, result, values)
            .run_with((is_greatest, skips_nulls), |batch, how| pick_extreme(batch, *how, None));
    };
    let parameters = ((is_greatest, skips_nulls), collation.rules()?);
    kernel(call.name, result, values)
        .run_with(parameters, |batch, (how, rules)| pick_extreme(batch, *how, Some(rules)))
}

fn pick_extreme(
    batch: &Batch,
    (is_greatest, skips_nulls): (bool, bool),
    rules: Option<&Rules>,
) -> Result<ArrayRef> {
    let order = |values: &ArrayRef| match batch.result {
        _ if let Some(rules) = rules => rules.keys(values),
        ColumnType::TimestampTz { .. } => crate::cast_array(values, ColumnType::TIMESTAMP_LTZ),
        other if is_semi_structured(other) => key_column(values),
        _ => Ok(values.clone()),
    };
    let beats = if is_greatest { cmp::gt } else { cmp::lt };
    (1..batch.columns.len()).try_fold(batch.expanded(0)?, |best, next| {
        let next = batch.expanded(next)?;
        let mut wins = beats(&order(&next)?, &order(&best)?)?;
        if wins.null_count() > 0 {
            wins = prep_null_mask_filter(&wins);
        }
        let by_null = match skips_nulls {
            true => and(&is_null(&best)?, &is_not_null(&next)?)?,
            false => is_null(&next)?,
        };
        Ok(zip(&or(&wins, &by_null)?, &next, &best)?)
    })
}
