//! An expression with its SQL type, and literals.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use snowmelt_types::{ColumnType, Error, Result};

use crate::canonical_float;
use crate::collation::Collation;
use crate::decimal::{self, Digits, MAX_PRECISION, MAX_SCALE};
use crate::error::{from_datafusion, overflow};

/// An expression whose Arrow type is exactly that of `column_type`.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    /// `None` is the type of a bare NULL, whose Arrow type is `Null`.
    pub column_type: Option<ColumnType>,
    /// How it compares. Only text has one.
    pub collation: Option<Collation>,
}

impl Typed {
    pub fn new(expr: Expr, column_type: ColumnType) -> Self {
        Self::of(expr, Some(column_type))
    }

    pub fn of(expr: Expr, column_type: Option<ColumnType>) -> Self {
        Self { expr, column_type, collation: None }
    }

    /// With this collation, if it is text.
    #[must_use]
    pub fn collated(self, collation: Option<Collation>) -> Self {
        Self { collation: collation.filter(|_| self.is_text()), ..self }
    }

    /// Another expression of the same type.
    #[must_use]
    pub fn with_expr(&self, expr: Expr) -> Self {
        Self { expr, column_type: self.column_type, collation: self.collation.clone() }
    }

    /// A bare NULL.
    pub fn null() -> Self {
        Self::of(lit(ScalarValue::Null), None)
    }

    pub(crate) fn null_of(column_type: ColumnType) -> Result<Self> {
        let null = ScalarValue::try_new_null(&column_type.arrow()).map_err(from_datafusion)?;
        Ok(Self::new(lit(null), column_type))
    }

    pub(crate) fn int(value: i64) -> Self {
        Self::new(lit(value), ColumnType::Int)
    }

    pub(crate) fn literal(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    pub(crate) fn as_text_literal(&self) -> Option<&str> {
        self.literal()?.try_as_str()?
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.column_type, Some(ColumnType::Varchar { .. }))
    }

    /// Text and VARIANT, whose values convert to whichever scalar is needed.
    pub(crate) fn is_untyped(&self) -> bool {
        self.is_text() || self.column_type == Some(ColumnType::Variant)
    }

    /// The digits before and after the point of a fixed-point value. An integer literal counts
    /// only those that it has, so that `price + 1` does not widen to 38.
    pub(crate) fn digits(&self) -> Option<(u8, u8)> {
        match self.literal() {
            Some(ScalarValue::Int64(value)) => {
                Some((decimal::digit_count(value.unwrap_or(0).into()), 0))
            }
            _ => decimal::digits_of(self.column_type?),
        }
    }

    /// As `digits`, where an INT has only those that 64 bits can.
    pub(crate) fn digits_in_use(&self) -> Option<(u8, u8)> {
        let (leading, scale) = self.digits()?;
        let is_int = self.column_type == Some(ColumnType::Int);
        Some((if is_int { leading.min(decimal::INT_DIGITS) } else { leading }, scale))
    }

    /// A copy for a second place in one expression. A random value would differ between the places,
    /// and is refused.
    pub(crate) fn repeated(&self, function: &str) -> Result<Self> {
        if self.expr.is_volatile() {
            return Err(Error::unsupported(format_args!("a random value here in {function}"))
                .with_hint("Compute the value in a subquery."));
        }
        Ok(self.clone())
    }
}

pub fn text_literal(text: &str) -> Typed {
    Typed::new(lit(text), ColumnType::TEXT)
}

/// A number as written: fixed-point without trailing zeros if 38 digits hold it, otherwise FLOAT.
pub fn number_literal(text: &str) -> Result<Typed> {
    let malformed = || Error::invalid(format!("Numeric value '{text}' is not recognized"));
    let digits = Digits::parse(text).ok_or_else(malformed)?;
    let scale = u8::try_from(digits.scale()).ok().filter(|&scale| scale <= MAX_SCALE);
    if let Some((scale, value)) = scale.and_then(|scale| Some((scale, digits.at_scale(scale)?))) {
        if let (0, Ok(int)) = (scale, i64::try_from(value)) {
            return Ok(Typed::int(int));
        }
        let precision = decimal::digit_count(value).max(scale + 1);
        let value = ScalarValue::Decimal128(Some(value), precision, scale as i8);
        return Ok(Typed::new(lit(value), ColumnType::Number { precision, scale }));
    }
    if !text.contains(['.', 'e', 'E']) {
        return Err(overflow(text, decimal::number(MAX_PRECISION, 0)));
    }
    match text.trim().parse::<f64>().map_err(|_| malformed())? {
        float if float.is_finite() => {
            Ok(Typed::new(lit(canonical_float(float)), ColumnType::Float))
        }
        _ => Err(overflow(text, ColumnType::Float)),
    }
}
