//! Functions of numbers. Fixed-point arguments stay exact wherever the result can be.

use snowmelt_types::{ColumnType, Error, Result};

use super::Entry;
use super::call::Call;
use super::conditional::zero_if_null;
use super::rounding::{self, Rounding};
use crate::Typed;
use crate::arithmetic::{Arithmetic, arithmetic};
use crate::cast::value_text;
use crate::error::overflow;
use crate::kernel::kernel;

const FLOAT: ColumnType = ColumnType::Float;

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["ABS"], "number", absolute),
    Entry::new(&["CEIL"], "number [, scale]", |call| rounding::round(call, Rounding::Up)),
    Entry::new(&["DIV0"], "dividend, divisor", |mut call| {
        arithmetic(Arithmetic::DivideOrZero, call.number()?, call.number()?)
    }),
    Entry::new(&["DIV0NULL"], "dividend, divisor", |mut call| {
        arithmetic(Arithmetic::DivideOrZero, call.number()?, zero_if_null(call.number()?)?)
    }),
    Entry::new(&["EXP"], "number", |call| real(call, Real::Exp)),
    Entry::new(&["FLOOR"], "number [, scale]", |call| rounding::round(call, Rounding::Down)),
    Entry::new(&["LN"], "number", |call| real(call, Real::Ln)),
    Entry::new(&["LOG"], "base, number", |call| real(call, Real::Log)),
    Entry::new(&["MOD"], "dividend, divisor", |mut call| {
        arithmetic(Arithmetic::Modulo, call.number()?, call.number()?)
    }),
    Entry::new(&["POWER", "POW"], "number, exponent", |call| real(call, Real::Power)),
    Entry::new(&["ROUND"], "number [, scale [, mode]]", |call| {
        rounding::round(call, Rounding::HalfAwayFromZero)
    }),
    Entry::new(&["SIGN"], "number", sign),
    Entry::new(&["SQRT"], "number", |call| real(call, Real::Sqrt)),
    Entry::new(&["TRUNC", "TRUNCATE"], "number [, scale]", rounding::truncate),
];

fn absolute(mut call: Call) -> Result<Typed> {
    let value = call.number()?;
    match value.column_type {
        Some(FLOAT) | None => kernel(call.name, FLOAT, [value]).run(|batch| {
            let value = batch.floats(0);
            batch.map_float(|row| Ok(value(row).abs()))
        }),
        Some(result) => kernel(call.name, result, [value]).run(|batch| {
            let value = batch.fixed(0);
            batch.require_all(batch.map_fixed(|row| value(row).checked_abs())?, |row| {
                overflow(format_args!("ABS({})", value_text(batch, 0, row)), batch.result)
            })
        }),
    }
}

fn sign(mut call: Call) -> Result<Typed> {
    let value = call.number()?;
    if value.column_type == Some(FLOAT) {
        return kernel(call.name, FLOAT, [value]).run(|batch| {
            let value = batch.floats(0);
            batch.map_float(|row| Ok(if value(row) == 0.0 { 0.0 } else { value(row).signum() }))
        });
    }
    kernel(call.name, ColumnType::Int, [value]).run(|batch| {
        let value = batch.fixed(0);
        batch.map_fixed(|row| Some(value(row).signum()))
    })
}

/// A function of one or two floats.
#[derive(Clone, Copy, Debug)]
enum Real {
    Exp,
    Ln,
    Log,
    Power,
    Sqrt,
}

impl Real {
    /// `None` outside the function's domain. NaN passes through.
    fn apply(self, first: f64, last: f64) -> Option<f64> {
        let (is_undefined, value) = match self {
            Self::Exp => (false, first.exp()),
            Self::Ln => (first <= 0.0, first.ln()),
            Self::Log => (first <= 0.0 || first == 1.0 || last <= 0.0, logarithm(first, last)),
            Self::Power => (first < 0.0 && last.fract().abs() > 0.0, first.powf(last)),
            Self::Sqrt => (first < 0.0, first.sqrt()),
        };
        (!is_undefined).then_some(value)
    }
}

/// A quotient of logarithms would make LOG(10, 1000) a little less than 3.
fn logarithm(base: f64, value: f64) -> f64 {
    match base {
        2.0 => value.log2(),
        10.0 => value.log10(),
        _ => value.log(base),
    }
}

fn real(mut call: Call, function: Real) -> Result<Typed> {
    let args = (0..call.args.len()).map(|_| call.float()).collect::<Result<Vec<_>>>()?;
    kernel(call.name, FLOAT, args).run_with((call.name, function), |batch, &(name, function)| {
        let (first, last) = (batch.floats(0), batch.floats(batch.columns.len() - 1));
        batch.map_float(|row| {
            function.apply(first(row), last(row)).ok_or_else(|| {
                let args = (0..batch.columns.len()).map(|arg| value_text(batch, arg, row));
                let args = args.collect::<Vec<_>>().join(", ");
                Error::data(format!("Invalid floating point operation: {name}({args})"))
                    .with_code("100044", "22000")
            })
        })
    })
}
