//! The clock and the session's namespace.

use std::slice;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, Volatility};
use snowmelt_types::{ColumnType, Error, Result};

use super::Entry;
use super::call::Call;
use crate::batch::Batch;
use crate::calendar::{self, Moment};
use crate::cast::Family;
use crate::kernel::{kernel, stable_kernel};
use crate::{Typed, cast, text_literal};

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["CURRENT_DATABASE"], "", |call| name(&call.context.namespace.database)),
    Entry::new(&["CURRENT_DATE"], "", |call| clock(call, ColumnType::Date)),
    Entry::new(&["CURRENT_SCHEMA"], "", |call| name(&call.context.namespace.schema)),
    Entry::new(&["CURRENT_TIME", "LOCALTIME"], "[precision]", |call| {
        clock(call, ColumnType::Time { precision: 9 })
    }),
    Entry::new(
        &["CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "GETDATE", "SYSTIMESTAMP"],
        "[precision]",
        |call| clock(call, ColumnType::TIMESTAMP_LTZ),
    ),
    Entry::new(&["SYSDATE"], "", |call| {
        clock(Call { name: "CURRENT_TIMESTAMP", ..call }, ColumnType::TIMESTAMP_NTZ)
    }),
    Entry::new(&["SYSTEM$TYPEOF"], "value", |mut call| Ok(text_literal(&type_name(&call.any()?)))),
];

fn name(name: &Option<String>) -> Result<Typed> {
    cast(name.as_deref().map_or_else(Typed::null, text_literal), ColumnType::TEXT)
}

/// Stays a stable call rather than a literal, which is how a plan shows that it reads the clock.
fn clock(mut call: Call, result: ColumnType) -> Result<Typed> {
    let precision @ 0..=9 = call.constant_int_or(9, "precision")? else {
        return Err(Error::invalid(format!("The precision of {} must be from 0 to 9", call.name)));
    };
    kernel(call.name, calendar::with_precision(result, precision as u8), [])
        .volatility(Volatility::Stable)
        .run_with(call.context.now, |batch, now| batch.map_moment(|_| Some(reading(batch, now.0))))
}

/// SYSDATE, the only TIMESTAMP_NTZ among them, reads UTC.
fn reading(batch: &Batch, now: i64) -> Moment {
    match batch.result {
        ColumnType::TimestampNtz { .. } => Moment::epoch(now),
        _ => batch.settings.zone().at(now),
    }
}

/// If this is a call of a clock function, what it gives when the time is `now`, a TIMESTAMP_LTZ.
pub fn clock_at(call: &ScalarFunction, now: Expr) -> Option<Result<Expr>> {
    let (name, result, settings) = stable_kernel(call)?;
    let call = kernel(name, result, [Typed::new(now, ColumnType::TIMESTAMP_LTZ)]);
    let reading = settings.within(|| {
        call.run(|batch| {
            let now = batch.moments(0);
            batch.map_moment(|row| Some(reading(batch, now(row).instant())))
        })
    });
    Some(reading.map(|reading| reading.expr))
}

/// Whether a value never goes back while the clock goes forward, as far as its form shows. `is_clock`
/// knows the calls of clock functions.
pub fn advances(value: &Expr, is_clock: &dyn Fn(&Expr) -> bool) -> bool {
    let is_fixed = |part: &Expr| part.exists(|it| Ok(is_clock(it))).is_ok_and(|found| !found);
    let (moved, others) = match value {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            (&**left, slice::from_ref(&**right))
        }
        Expr::ScalarFunction(call) => {
            let result = call.func.inner().return_type(&[]);
            let is_dated = matches!(result, Ok(DataType::Date32 | DataType::Timestamp(..)));
            match (call.name(), &call.args[..]) {
                ("DATEDIFF", [start, end]) => (end, slice::from_ref(start)),
                ("+" | "-" | "EPOCH", [moved, rest @ ..]) => (moved, rest),
                ("CAST" | "DATEADD" | "ADD_MONTHS" | "DATE_TRUNC", [moved, rest @ ..])
                    if is_dated =>
                {
                    (moved, rest)
                }
                _ => return !matches!(result, Ok(DataType::Time64(_))) && is_clock(value),
            }
        }
        _ => return false,
    };
    advances(moved, is_clock) && others.iter().all(is_fixed)
}

/// The type, and in brackets how Snowflake would hold it.
fn type_name(value: &Typed) -> String {
    let Some(column_type) = value.column_type else { return "NULL[LOB]".into() };
    if let Some((leading, scale)) = value.digits() {
        let precision = leading + scale;
        let bytes = 1 << [2, 4, 9, 18].partition_point(|most| *most < precision);
        return format!("NUMBER({precision},{scale})[SB{bytes}]");
    }
    if let Some(text) = value.as_text_literal().filter(|_| column_type == ColumnType::TEXT) {
        return format!("VARCHAR({})[LOB]", text.chars().count().max(1));
    }
    let held = match column_type {
        ColumnType::Boolean => "SB1",
        ColumnType::Float => "DOUBLE",
        ColumnType::Date => "SB4",
        ColumnType::Time { precision: ..=4 } => "SB4",
        ColumnType::Time { .. } => "SB8",
        other if Family::of(other) == Family::Timestamp => "SB16",
        _ => "LOB",
    };
    format!("{column_type}[{held}]")
}
