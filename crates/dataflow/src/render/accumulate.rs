//! How COUNT, SUM and AVG become integers that add up, and are read back.
//!
//! After the weight, each argument has a lane that counts its NULLs. A summed one has more: its
//! digits, in parts small enough that no partial sum overflows. A float is an integer times a power
//! of two, so it goes to the lane for its range of exponents, and float sums are exact too.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, i256};
use snowmelt_functions::{ExactSum, canonical_float, finish_avg, finish_sum};
use snowmelt_types::Result;

use crate::data::{Lane, Rows, overflow};
use crate::plan::{Argument, Total, Totals};

const EXPONENTS_PER_LANE: usize = 32;
const FINITE_LANES: usize = 2048 / EXPONENTS_PER_LANE;
const NOT_FINITE: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
/// The power of two of a float's last bit, when its exponent field is zero.
const LOWEST_EXPONENT: i32 = -1075;

fn sum_lanes(argument: &Argument) -> usize {
    match argument.data_type {
        _ if !argument.is_summed => 0,
        DataType::Float64 => FINITE_LANES + NOT_FINITE.len(),
        DataType::Decimal128(19.., _) => 2,
        _ => 1,
    }
}

/// Moves the arguments, which follow the key, out of the columns and into the lanes.
pub fn contribute(totals: &Totals, rows: &Rows) -> Result<Rows> {
    let mut lanes = vec![Lane::Constant(1)];
    for (argument, column) in totals.arguments.iter().zip(&rows.columns[totals.keys..]) {
        lanes.push(match column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => Lane::Small(nulls.iter().map(|valid| i8::from(!valid)).collect()),
            None => Lane::Constant(0),
        });
        match (sum_lanes(argument), &argument.data_type) {
            (0, _) => {}
            (_, DataType::Float64) => lanes.extend(float_lanes(column.as_primitive())),
            (1, DataType::Int64) => {
                let values = column.as_primitive::<Int64Type>().iter();
                lanes.push(Lane::Medium(values.map(Option::unwrap_or_default).collect()));
            }
            (parts, _) => {
                let values = column.as_primitive::<Decimal128Type>();
                let values = || values.iter().map(Option::unwrap_or_default);
                let low = || values().map(|value| value as i64);
                lanes.push(Lane::Medium(low().collect()));
                if parts == 2 {
                    let high =
                        values().zip(low()).map(|(value, low)| (value - i128::from(low)) >> 64);
                    lanes.push(Lane::new(&high.collect::<Vec<_>>()));
                }
            }
        }
    }
    let lanes = lanes.iter().map(|lane| lane.times(rows.weights(), rows.len));
    let columns = rows.columns[..totals.keys].to_vec();
    Ok(Rows { columns, lanes: lanes.collect::<Result<_>>()?, len: rows.len })
}

fn float_lanes(floats: &arrow::array::PrimitiveArray<Float64Type>) -> impl Iterator<Item = Lane> {
    let mut lanes = vec![Vec::new(); FINITE_LANES + NOT_FINITE.len()];
    for (row, float) in floats.iter().enumerate() {
        let Some(float) = float.filter(|float| *float != 0.0) else { continue };
        let (lane, value) = if float.is_finite() {
            let bits = float.to_bits();
            let exponent = (bits >> 52) as usize & 0x7FF;
            let mantissa = i128::from(bits & ((1 << 52) - 1) | u64::from(exponent > 0) << 52);
            let exponent = exponent.max(1);
            let magnitude = mantissa << (exponent % EXPONENTS_PER_LANE);
            (exponent / EXPONENTS_PER_LANE, if float < 0.0 { -magnitude } else { magnitude })
        } else {
            (FINITE_LANES + NOT_FINITE.iter().position(|special| *special == float).unwrap_or(2), 1)
        };
        lanes[lane].resize(floats.len(), 0);
        lanes[lane][row] = value;
    }
    lanes.into_iter().map(|values| Lane::new(&values))
}

/// Appends each aggregate's value to rows that carry their group's lanes after their weight.
pub fn finish(totals: &Totals, types: &[DataType], rows: &Rows) -> Result<Rows> {
    let mut columns = rows.columns.clone();
    for (total, data_type) in totals.results.iter().zip(&types[totals.keys..]) {
        columns.push(match *total {
            Total::Count(argument) => Arc::new(counts(totals, argument, rows)?),
            Total::Sum(argument) => sums(totals, argument, false, data_type, rows)?,
            Total::Avg(argument) => sums(totals, argument, true, data_type, rows)?,
        });
    }
    Ok(rows.with_columns(columns))
}

fn lanes_of(totals: &Totals, argument: usize) -> Range<usize> {
    let width = |argument| 1 + sum_lanes(argument);
    let start = 2 + totals.arguments[..argument].iter().map(width).sum::<usize>();
    start..start + width(&totals.arguments[argument])
}

fn counts(totals: &Totals, argument: Option<usize>, rows: &Rows) -> Result<Int64Array> {
    let nulls = argument.map_or(&Lane::Constant(0), |at| &rows.lanes[lanes_of(totals, at).start]);
    let count =
        |row| i64::try_from(rows.lanes[1].get(row) - nulls.get(row)).map_err(|_| overflow());
    Ok((0..rows.len).map(count).collect::<Result<Vec<_>>>()?.into())
}

fn sums(
    totals: &Totals,
    argument: usize,
    average: bool,
    result: &DataType,
    rows: &Rows,
) -> Result<ArrayRef> {
    let counts = counts(totals, Some(argument), rows)?;
    let lanes = &rows.lanes[lanes_of(totals, argument)][1..];
    let groups = counts.values().iter().enumerate().map(|(row, n)| (*n > 0).then_some((row, *n)));
    let scale = match totals.arguments[argument].data_type {
        DataType::Float64 => {
            let used: Vec<_> =
                lanes.iter().enumerate().filter(|(_, lane)| !lane.is_zero()).collect();
            let value =
                |(row, count)| float_sum(&used, row) / if average { count as f64 } else { 1.0 };
            let values = groups.map(|group| group.map(value).map(canonical_float));
            return Ok(Arc::new(values.collect::<Float64Array>()));
        }
        DataType::Decimal128(_, scale) => scale,
        _ => 0,
    };
    let total = |(row, _): (usize, i64)| {
        let part = |lane: &Lane| i256::from_i128(lane.get(row));
        lanes
            .get(1)
            .map_or(part(&lanes[0]), |high| (part(high) << 64_u8).wrapping_add(part(&lanes[0])))
    };
    let sums: Decimal256Array = groups.map(|group| group.map(total)).collect();
    let sums = sums.with_data_type(DataType::Decimal256(76, scale));
    if average { finish_avg(&sums, &counts, result) } else { finish_sum(&sums, result) }
}

fn float_sum(lanes: &[(usize, &Lane)], row: usize) -> f64 {
    let mut sum = ExactSum::default();
    for (index, lane) in lanes.iter().filter(|(_, lane)| lane.get(row) != 0) {
        match index.checked_sub(FINITE_LANES) {
            Some(special) => sum.add(NOT_FINITE[special]),
            None => {
                sum.add_scaled(lane.get(row), LOWEST_EXPONENT + (index * EXPONENTS_PER_LANE) as i32)
            }
        }
    }
    sum.finish()
}
