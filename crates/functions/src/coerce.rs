//! Implicit casts: the type in which values of different types meet.

use arrow::array::AsArray;
use arrow::datatypes::Decimal128Type;
use datafusion::logical_expr::Expr;
use parquet_variant::Variant;
use snowmelt_types::{ColumnType, Error, Result};

use crate::batch::Batch;
use crate::cast::{Family, cast, convert_strictly};
use crate::collation::Collation;
use crate::decimal::{self, Digits, MAX_PRECISION};
use crate::error::{invalid_types, is_semi_structured};
use crate::kernel::kernel;
use crate::settings::TimeSettings;
use crate::variant::key_column;
use crate::{Typed, calendar, number_literal};

/// The type that holds a value of any of `types`, or `None` if all are bare NULLs.
pub fn common_type(types: &[Option<ColumnType>]) -> Result<Option<ColumnType>> {
    types.iter().flatten().try_fold(None, |common, &next| {
        Ok(Some(common.map_or(Ok(next), |common| meet(common, next))?))
    })
}

/// Casts the values to their common type. Literals widen it only as far as they need.
pub fn unify(mut values: Vec<Typed>) -> Result<Vec<Typed>> {
    if values.iter().any(|value| value.digits().is_some()) {
        values = values.into_iter().map(read_number).collect();
    }
    let has_decimal = values.iter().any(|value| {
        value.is_text() || matches!(value.column_type, Some(ColumnType::Number { .. }))
    });
    let narrowest = |value: &Typed| match (value.literal(), value.digits()) {
        (Some(_), Some((leading, scale))) if has_decimal => Some(decimal::number(leading, scale)),
        _ => value.column_type,
    };
    match common_type(&values.iter().map(narrowest).collect::<Vec<_>>())? {
        Some(common) => {
            let collation = Collation::common(&values)?;
            values
                .into_iter()
                .map(|value| Ok(cast(value, common)?.collated(collation.clone())))
                .collect()
        }
        None => Ok(values),
    }
}

fn meet(left: ColumnType, right: ColumnType) -> Result<ColumnType> {
    use ColumnType::{Binary, Varchar};
    use Family::{Boolean, Date, Fixed, Float, SemiStructured, Text, Time, Timestamp};
    let (low, high) = if rank(left) <= rank(right) { (left, right) } else { (right, left) };
    let longer = |one: Option<u32>, other: Option<u32>| Some(one?.max(other?));
    match (low, high) {
        _ if low == high => return Ok(high),
        (Varchar { max_length: one }, Varchar { max_length: other }) => {
            return Ok(Varchar { max_length: longer(one, other) });
        }
        (Binary { max_length: one }, Binary { max_length: other }) => {
            return Ok(Binary { max_length: longer(one, other) });
        }
        _ => {}
    }
    if let Some((one, other)) = decimal::digits_of(low).zip(decimal::digits_of(high)) {
        return Ok(decimal::number(one.0.max(other.0), one.1.max(other.1)));
    }
    match (Family::of(low), Family::of(high)) {
        (Text, Fixed) => meet(ColumnType::Number { precision: 18, scale: 5 }, high),
        (Text, Time | Timestamp) => Ok(calendar::with_precision(high, 9)),
        (Text | Fixed, Float) | (Text | Fixed | Float, Boolean) | (Text, Date) => Ok(high),
        (Time, Time) | (Date | Timestamp, Timestamp) => {
            let precision = calendar::precision(low).max(calendar::precision(high));
            Ok(calendar::with_precision(high, precision.unwrap_or(9)))
        }
        (SemiStructured, SemiStructured) => Ok(ColumnType::Variant),
        // Text does not coerce to VARIANT. The other scalars do, and so lose nothing.
        (Text, SemiStructured) if high == ColumnType::Variant => Ok(ColumnType::TEXT),
        (_, SemiStructured) if high == ColumnType::Variant => Ok(high),
        _ => Err(Error::invalid(format!("Incompatible types: {left} and {right}"))
            .with_code("001790", "42601")),
    }
}

/// Of two types that meet, the one of higher rank prevails.
fn rank(column_type: ColumnType) -> (Family, u8) {
    let zone = match column_type {
        ColumnType::TimestampLtz { .. } => 1,
        ColumnType::TimestampTz { .. } => 2,
        _ => 0,
    };
    (Family::of(column_type), zone)
}

/// The value as a BOOLEAN, for WHERE and its kind.
pub fn condition(value: Typed) -> Result<Expr> {
    use Family::{Boolean, Fixed, Float, SemiStructured, Text};
    match value.column_type {
        Some(one)
            if !matches!(Family::of(one), Boolean | Fixed | Float | Text | SemiStructured) =>
        {
            Err(Error::invalid(format!("Invalid data type {one} for a condition"))
                .with_code("001020", "42601"))
        }
        _ => Ok(cast(value, ColumnType::Boolean)?.expr),
    }
}

/// A key whose equality and order in Arrow are those of the value in SQL.
pub fn comparable(value: Typed) -> Result<Expr> {
    Ok(key(value)?.expr)
}

pub(crate) fn key(value: Typed) -> Result<Typed> {
    if let Some(collation) = value.collation.clone() {
        return collation.key(value);
    }

    match value.column_type {
        Some(ColumnType::TimestampTz { precision }) => {
            cast(value, ColumnType::TimestampLtz { precision })
        }
        Some(one) if is_semi_structured(one) => {
            kernel("VARIANT_KEY", ColumnType::Binary { max_length: None }, [value])
                .run(|batch| key_column(&batch.expanded(0)?))
        }
        _ => Ok(value),
    }
}

/// The value as INT, NUMBER or FLOAT.
pub(crate) fn numeric(function: &str, value: Typed) -> Result<Typed> {
    let value = read_number(value);
    match value.column_type.map(Family::of) {
        None => Typed::null_of(ColumnType::Int),
        Some(Family::Fixed | Family::Float) => Ok(value),
        _ if value.is_untyped() => cast(value, ColumnType::Float),
        Some(_) => Err(invalid_types(function, &[value.column_type])),
    }
}

/// The value rounded to an INT or a NUMBER(38,0).
pub(crate) fn whole(function: &str, value: Typed) -> Result<Typed> {
    match if value.is_untyped() { value } else { numeric(function, value)? } {
        int @ Typed { column_type: Some(ColumnType::Int), .. } => Ok(int),
        other => cast(other, decimal::WHOLE),
    }
}

/// A text literal that spells a number is that number, exactly.
fn read_number(value: Typed) -> Typed {
    value.as_text_literal().and_then(|text| number_literal(text).ok()).unwrap_or(value)
}

/// Two keys of one Arrow type that compare as the values do. A column is left bare where it can
/// be, so that joins use it as a key and scans prune by it.
pub(crate) fn comparison_keys(left: Typed, right: Typed) -> Result<(Typed, Typed)> {
    let is_text = |value: &Typed| value.is_untyped() || value.column_type.is_none();
    if is_text(&left)
        && is_text(&right)
        && let Some(collation) = Collation::common([&left, &right])?
    {
        let key = |value| collation.key(cast(value, ColumnType::TEXT)?);
        return Ok((key(left)?, key(right)?));
    }
    let left = beside(left, &right)?;
    let right = beside(right, &left)?;
    let Some(common) = common_type(&[left.column_type, right.column_type])? else {
        return Ok((Typed::null_of(ColumnType::Boolean)?, Typed::null_of(ColumnType::Boolean)?));
    };
    if let Some(right) = exactly_as(&right, &left) {
        return Ok((key(left)?, key(right)?));
    }
    if let Some(left) = exactly_as(&left, &right) {
        return Ok((key(left)?, key(right)?));
    }
    Ok((widened(left, common)?, widened(right, common)?))
}

/// A VARIANT takes the type of the scalar that it is compared with.
fn beside(value: Typed, other: &Typed) -> Result<Typed> {
    if other.digits().is_some() {
        return match read_number(value) {
            untyped if untyped.is_untyped() => number_key(untyped),
            typed => Ok(typed),
        };
    }
    match (value.column_type, other.column_type) {
        (Some(ColumnType::Variant), Some(scalar)) if !is_semi_structured(scalar) => {
            cast(value, ColumnType::from_arrow(&scalar.arrow()).unwrap_or(scalar))
        }
        (Some(one), None) if is_semi_structured(one) => {
            // Beside a bare NULL, all that matters is whether the value is NULL too.
            kernel("PRESENT", ColumnType::Boolean, [value])
                .run(|batch| batch.map_boolean(|_| Ok(Some(true))))
        }
        _ => Ok(value),
    }
}

/// Text or a VARIANT as it compares with fixed-point numbers: with far more digits than a FLOAT.
fn number_key(value: Typed) -> Result<Typed> {
    const SCALE: u8 = 18;
    kernel("NUMBER_KEY", decimal::number(MAX_PRECISION, SCALE), [value]).run(|batch| {
        let floats = Batch::new(batch.columns.clone(), batch.rows, ColumnType::Float);
        let columns = vec![convert_strictly(batch)?, convert_strictly(&floats)?];
        let both = Batch::new(columns, batch.rows, batch.result);
        let rounded = both.fixed(0);
        let float = both.floats(1);
        let variant = batch.columns[0].as_struct_opt().map(|_| batch.variants(0));
        both.map_fixed(|row| {
            // A DOUBLE counts as the digits that it prints as, so that 1.1e0 equals 1.1.
            let units = match variant.as_ref().map(|variant| variant(row)) {
                Some(Variant::Double(double)) => {
                    let read = |text: &str| Digits::parse(text)?.at_scale(SCALE);
                    decimal::with_text(format_args!("{double:e}"), read)?
                }
                _ => rounded(row),
            };
            if units % 10 != 0 {
                return Some(units);
            }
            // Rounding must not make it equal to a shorter number, as it would 1e-30 to 0.
            Some(units + float(row).partial_cmp(&decimal::to_float(units, SCALE))? as i128)
        })
    })
}

/// A constant in the type of `column`, if it is of the same kind and loses nothing there.
fn exactly_as(constant: &Typed, column: &Typed) -> Option<Typed> {
    use ColumnType::{TimestampLtz, TimestampNtz};
    use Family::{Date, Fixed, Timestamp};
    let source = constant.column_type?;
    let target = column.column_type?;
    if let (TimestampLtz { .. }, TimestampNtz { .. }) = (source, target)
        && TimeSettings::current().is_utc()
    {
        // In UTC this holds for the clock too, whose value is not yet known.
        let is_constant = !constant.expr.any_column_refs();
        return is_constant.then(|| cast(constant.clone(), ColumnType::TIMESTAMP_NTZ).ok())?;
    }
    let literal = constant.literal()?;
    let ((Fixed, Fixed) | (Timestamp, Date)) = (Family::of(source), Family::of(target)) else {
        return None;
    };
    let converted = cast(constant.clone(), target).ok()?;
    let restored = cast(converted.clone(), source).ok()?;
    (restored.literal() == Some(literal)).then_some(converted)
}

/// The key of `value` in the type `common`, which may have given up leading digits.
fn widened(value: Typed, common: ColumnType) -> Result<Typed> {
    let (Some(from), Some(to)) = (value.digits(), decimal::digits_of(common)) else {
        return key(cast(value, common)?);
    };
    if from.0 <= to.0 {
        return cast(value, common);
    }
    // The other side already has this scale, so a value too large for it is beyond all of those.
    kernel("COMPARABLE", common, [value]).run(|batch| {
        let value = batch.fixed(0);
        let from = batch.scale(0);
        let to = decimal::scale_of(batch.result);
        let beyond = decimal::power(MAX_PRECISION);
        batch.map_or_null::<Decimal128Type>(|row| {
            let scaled = decimal::rescale(value(row), from, to);
            Ok(Some(scaled.unwrap_or(beyond * value(row).signum())))
        })
    })
}
