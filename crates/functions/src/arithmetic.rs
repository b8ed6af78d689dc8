//! `+ - * / %` with Snowflake's result types.
//!
//! Each loop computes every slot without a branch for NULLs and only notes whether one failed.
//! If so, a second pass looks for a failed row that is not NULL.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Float64Type, Int64Type, i256};
use datafusion::common::ScalarValue;
use snowmelt_types::{ColumnType, Error, Result};

use crate::batch::Batch;
use crate::cast::{Family, cast, value_text};
use crate::coerce::numeric;
use crate::decimal::{self, INT_DIGITS, MAX_PRECISION, power};
use crate::error::{division_by_zero, invalid_types, overflow};
use crate::kernel::kernel;
use crate::{Typed, scalar};

/// The one form of each float that Snowmelt stores, compares and hashes.
#[inline]
pub fn canonical_float(value: f64) -> f64 {
    // Adding zero turns a negative zero into a positive one, and changes nothing else.
    if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value + 0.0 }
}

/// A float as an integer that sorts as it does.
pub fn sortable(float: f64) -> i64 {
    flip_negative(canonical_float(float).to_bits() as i64)
}

pub fn float_of(sortable: i64) -> f64 {
    f64::from_bits(flip_negative(sortable) as u64)
}

/// Makes a float's bits sort as the float does. It is its own inverse.
fn flip_negative(bits: i64) -> i64 {
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Division that gives zero for a divisor of zero.
    DivideOrZero,
    Modulo,
}

impl Arithmetic {
    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::DivideOrZero => "DIV0",
            Self::Modulo => "%",
        }
    }

    /// The result's type, from each operand's digits before and after the point.
    fn result(self, left: (u8, u8), right: (u8, u8)) -> ColumnType {
        let leading = left.0.max(right.0);
        let scale = left.1.max(right.1);
        match self {
            Self::Add | Self::Subtract => decimal::number(leading + 1, scale),
            Self::Multiply => {
                decimal::number(left.0 + right.0, (left.1 + right.1).min(scale.max(12)))
            }
            Self::Divide | Self::DivideOrZero => {
                decimal::number(left.0 + right.1, quotient_scale(left.1, 6))
            }
            Self::Modulo => decimal::number(leading, scale),
        }
    }

    /// Whether any two fixed-point values of these types have a result that its type holds.
    fn always_fits(self, left: &Typed, right: &Typed) -> bool {
        let Some((left_digits, right_digits)) = left.digits_in_use().zip(right.digits_in_use())
        else {
            return false;
        };
        let ColumnType::Number { precision, scale } = self.result(left_digits, right_digits) else {
            return false;
        };
        precision < MAX_PRECISION
            && match self {
                Self::Add | Self::Subtract => true,
                Self::Multiply => scale == left_digits.1 + right_digits.1,
                Self::Divide => matches!(right.literal(), Some(ScalarValue::Int64(Some(1..)))),
                Self::DivideOrZero | Self::Modulo => false,
            }
    }
}

/// A quotient gains `extra` digits over its dividend, but not beyond 12.
pub(crate) fn quotient_scale(scale: u8, extra: u8) -> u8 {
    scale.max((scale + extra).min(12))
}

/// Unary minus.
pub fn negate(value: Typed) -> Result<Typed> {
    let value = numeric("-", value)?;
    match value.column_type {
        Some(number @ ColumnType::Number { .. }) => {
            kernel("NEGATE", number, [value]).run(|batch| {
                let value = batch.fixed(0);
                batch.map_fixed(|row| value(row).checked_neg())
            })
        }
        _ => arithmetic(Arithmetic::Subtract, Typed::int(0), value),
    }
}

pub(crate) fn arithmetic(operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    use ColumnType::{Float, Int};
    let name = operation.symbol();
    let types = [left.column_type, right.column_type];
    if types.contains(&Some(ColumnType::Date)) {
        return date_arithmetic(operation, left, right);
    }
    let operand = |value| numeric(name, value).map_err(|_| invalid_types(name, &types));
    let left = operand(left)?;
    let right = operand(right)?;
    let Some((left_digits, right_digits)) = left.digits().zip(right.digits()) else {
        let operands = [cast(left, Float)?, cast(right, Float)?];
        let never_fails =
            matches!(operation, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply);
        return kernel(name, Float, operands)
            .never_fails_if(never_fails)
            .run_with(operation, on_floats);
    };
    let is_division = matches!(operation, Arithmetic::Divide | Arithmetic::DivideOrZero);
    if [left.column_type, right.column_type] == [Some(Int); 2] && !is_division {
        return kernel(name, Int, [left, right]).run_with(operation, on_ints);
    }
    let as_number = |value: Typed| match value.column_type {
        Some(Int) => cast(value, decimal::number(INT_DIGITS, 0)),
        _ => Ok(value),
    };
    let result = operation.result(left_digits, right_digits);
    let never_fails = operation.always_fits(&left, &right);
    let operands = [as_number(left)?, as_number(right)?];
    kernel(name, result, operands).never_fails_if(never_fails).run_with(operation, on_numbers)
}

/// A date plus or minus a number of days, or the days between two dates.
fn date_arithmetic(operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    use Arithmetic::{Add, Subtract};
    use Family::{Date, Fixed, Text};
    let types = [left.column_type, right.column_type];
    match (types[0].map(Family::of), operation, types[1].map(Family::of)) {
        (Some(Date), Add, Some(Fixed) | None) => scalar::add_days(left, right),
        (Some(Fixed) | None, Add, Some(Date)) => scalar::add_days(right, left),
        (Some(Date), Subtract, Some(Fixed) | None) => scalar::add_days(left, negate(right)?),
        (Some(Date | Text) | None, Subtract, Some(Date | Text)) => {
            let dates = [cast(left, ColumnType::Date)?, cast(right, ColumnType::Date)?];
            kernel("-", ColumnType::Int, dates).run(|batch| {
                let end = batch.moments(0);
                let start = batch.moments(1);
                batch.map_int(|row| Ok((end(row).day() - start(row).day()).into()))
            })
        }
        _ => Err(invalid_types(operation.symbol(), &types)),
    }
}

fn on_ints(batch: &Batch, &operation: &Arithmetic) -> Result<ArrayRef> {
    let pairs = Pairs::<Int64Type>::new(batch, operation);
    match operation {
        Arithmetic::Add => pairs.map(i64::checked_add),
        Arithmetic::Subtract => pairs.map(i64::checked_sub),
        Arithmetic::Multiply => pairs.map(i64::checked_mul),
        _ => pairs.map(|left, right| (right != 0).then(|| left.wrapping_rem(right))),
    }
}

fn on_floats(batch: &Batch, &operation: &Arithmetic) -> Result<ArrayRef> {
    let pairs = Pairs::<Float64Type>::new(batch, operation);
    let divide = |left: f64, right: f64| (right != 0.0).then(|| canonical_float(left / right));
    match operation {
        Arithmetic::Add => pairs.map(|left, right| Some(canonical_float(left + right))),
        Arithmetic::Subtract => pairs.map(|left, right| Some(canonical_float(left - right))),
        Arithmetic::Multiply => pairs.map(|left, right| Some(canonical_float(left * right))),
        Arithmetic::Divide => pairs.map(divide),
        Arithmetic::DivideOrZero => pairs.map(|left, right| divide(left, right).or(Some(0.0))),
        Arithmetic::Modulo => {
            pairs.map(|left, right| (right != 0.0).then(|| canonical_float(left % right)))
        }
    }
}

/// Works in 128 bits, and in 256 for the rare row whose intermediate values need them.
fn on_numbers(batch: &Batch, &operation: &Arithmetic) -> Result<ArrayRef> {
    let ColumnType::Number { precision, scale } = batch.result else {
        return Err(Error::internal("fixed-point arithmetic without a NUMBER result"));
    };
    let left_scale = batch.scale(0);
    let right_scale = batch.scale(1);
    let pairs = Pairs::<Decimal128Type>::new(batch, operation);
    if let Some(result) = pairs.in_words([left_scale, right_scale], precision, scale) {
        return result;
    }
    let checked = |value: Option<i128>| value.filter(|&value| decimal::fits(value, precision));
    let aligned =
        |left, right, narrow: fn(i128, i128) -> _, wide: fn(i256, i256) -> Option<i256>| {
            let left_shift = scale - left_scale;
            let right_shift = scale - right_scale;
            let operands = decimal::multiply(left, power(left_shift))
                .zip(decimal::multiply(right, power(right_shift)));
            checked(operands.map_or_else(
                || {
                    wide(decimal::widen(left, left_shift)?, decimal::widen(right, right_shift)?)?
                        .to_i128()
                },
                |(left, right)| narrow(left, right),
            ))
        };
    match operation {
        Arithmetic::Add => pairs.map(|a, b| aligned(a, b, i128::checked_add, i256::checked_add)),
        Arithmetic::Subtract => {
            pairs.map(|a, b| aligned(a, b, i128::checked_sub, i256::checked_sub))
        }
        Arithmetic::Modulo => pairs.map(|a, b| aligned(a, b, i128::checked_rem, i256::checked_rem)),
        Arithmetic::Multiply => match left_scale + right_scale - scale {
            0 => pairs.map(|left, right| checked(decimal::multiply(left, right))),
            excess => pairs.map(|left, right| checked(rounded_product(left, right, excess))),
        },
        Arithmetic::Divide | Arithmetic::DivideOrZero => {
            let shift = scale - left_scale + right_scale;
            pairs.map(|left, right| match right {
                0 => (operation == Arithmetic::DivideOrZero).then_some(0),
                _ => checked(rounded_quotient(left, right, shift)),
            })
        }
    }
}

/// `left × right / 10^excess`.
fn rounded_product(left: i128, right: i128, excess: u8) -> Option<i128> {
    match decimal::multiply(left, right) {
        Some(product) => decimal::divide(product, power(excess)),
        None => {
            let product = i256::from_i128(left).checked_mul(i256::from_i128(right))?;
            decimal::divide_wide(product, i256::from_i128(power(excess)))
        }
    }
}

/// `left × 10^shift / right`.
fn rounded_quotient(left: i128, right: i128, shift: u8) -> Option<i128> {
    match (shift <= MAX_PRECISION).then(|| decimal::multiply(left, power(shift))).flatten() {
        Some(dividend) => decimal::divide(dividend, right),
        None => decimal::divide_wide(decimal::widen(left, shift)?, i256::from_i128(right)),
    }
}

/// The two operands of a batch.
struct Pairs<'a, T: ArrowPrimitiveType> {
    batch: &'a Batch,
    operation: Arithmetic,
    left: &'a [T::Native],
    right: &'a [T::Native],
}

impl Pairs<'_, Decimal128Type> {
    /// Works in 64 bits and checks no row, if the batch's largest operands show that this is safe.
    fn in_words(&self, scales: [u8; 2], precision: u8, scale: u8) -> Option<Result<ArrayRef>> {
        let bound = |values: &[i128]| {
            let magnitudes = values.iter().fold(0, |all, value| all | (value ^ (value >> 127)));
            i64::try_from(magnitudes).ok()?.checked_add(1)
        };
        let word = |value: i128| value as i64;
        match self.operation {
            Arithmetic::Multiply if scales[0] + scales[1] == scale => {
                let product = |a, b| i128::from(word(a)) * i128::from(word(b));
                let largest = i128::from(bound(self.left)?) * i128::from(bound(self.right)?);
                decimal::fits(largest, precision).then(|| self.map(|a, b| Some(product(a, b))))
            }
            Arithmetic::Add | Arithmetic::Subtract => {
                let [left, right] = scales.map(|own| i64::try_from(power(scale - own)).ok());
                let (left, right) = left.zip(right)?;
                let largest = bound(self.left)?.checked_mul(left)?;
                let largest = largest.checked_add(bound(self.right)?.checked_mul(right)?)?;
                let right = if self.operation == Arithmetic::Add { right } else { -right };
                let sum = |a, b| Some((word(a) * left + word(b) * right).into());
                decimal::fits(largest.into(), precision).then(|| self.map(sum))
            }
            _ => None,
        }
    }
}

impl<'a, T: ArrowPrimitiveType> Pairs<'a, T> {
    fn new(batch: &'a Batch, operation: Arithmetic) -> Self {
        let values = |column: usize| &batch.columns[column].as_primitive::<T>().values()[..];
        Self { batch, operation, left: values(0), right: values(1) }
    }

    fn map(&self, compute: impl Fn(T::Native, T::Native) -> Option<T::Native>) -> Result<ArrayRef> {
        let mut any_failed = false;
        let mut step = |left, right| {
            let value = compute(left, right);
            any_failed |= value.is_none();
            value.unwrap_or_default()
        };
        let values: Vec<T::Native> = match (self.left, self.right) {
            (&[left], right) => right.iter().map(|&right| step(left, right)).collect(),
            (left, &[right]) => left.iter().map(|&left| step(left, right)).collect(),
            (left, right) => left.iter().zip(right).map(|(&a, &b)| step(a, b)).collect(),
        };
        let nulls = self.batch.nulls();
        if any_failed {
            let left = self.batch.values::<T>(0);
            let right = self.batch.values::<T>(1);
            let failed = (0..self.batch.rows)
                .filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
                .find(|&row| compute(left(row), right(row)).is_none());
            if let Some(row) = failed {
                return Err(self.failure(row, right(row) == T::Native::default()));
            }
        }
        let array = PrimitiveArray::<T>::new(values.into(), nulls);
        Ok(Arc::new(array.with_data_type(self.batch.result.arrow())))
    }

    fn failure(&self, row: usize, right_is_zero: bool) -> Error {
        if right_is_zero && matches!(self.operation, Arithmetic::Divide | Arithmetic::Modulo) {
            return division_by_zero();
        }
        let [left, right] = [0, 1].map(|column| value_text(self.batch, column, row));
        overflow(format_args!("{left} {} {right}", self.operation.symbol()), self.batch.result)
    }
}
