//! Literals, intervals and placeholders.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use snowmelt_functions::{self as functions, Typed};
use snowmelt_types::{ColumnType, Error, Result};

use super::errors::refuse_any;
use super::planner::boolean;
use super::scope::Scope;
use crate::{ast, column_type};

impl Scope<'_> {
    pub fn literal(&mut self, literal: &ast::ValueWithSpan) -> Result<Typed> {
        if let Some(text) = text(&literal.value) {
            return Ok(functions::text_literal(text));
        }
        match &literal.value {
            ast::Value::Number(digits, false) => functions::number_literal(digits),
            ast::Value::Boolean(value) => Ok(boolean(lit(*value))),
            ast::Value::Null => Ok(Typed::null()),
            ast::Value::HexStringLiteral(digits) => functions::cast(
                functions::text_literal(digits),
                ColumnType::Binary { max_length: None },
            ),
            ast::Value::Placeholder(name) => match name.split_at_checked(1) {
                Some((":", name)) => match self.planner.binder.catalog.variable(name) {
                    Some(value) => Ok(value),
                    None => self.parameter(name),
                },
                Some(("$", number)) if is_number(number) => {
                    self.identifier(&[ast::Ident::with_span(literal.span, name)])
                }
                _ => Err(Error::unsupported(format!("the variable {name}"))),
            },
            other => Err(Error::unsupported(format!("the literal {other}"))),
        }
    }

    pub fn typed_literal(&mut self, literal: &ast::TypedString) -> Result<Typed> {
        let ast::TypedString { data_type, value, uses_odbc_syntax: _ } = literal;
        functions::cast(self.literal(value)?, column_type(data_type)?)
    }

    fn parameter(&self, number: &str) -> Result<Typed> {
        let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let Some(value) = index.and_then(|index| self.planner.binder.parameters.get(index)) else {
            return Err(Error::invalid(format!("Bind variable :{number} is not set."))
                .with_code("002049", "42601"));
        };
        if *value == ScalarValue::Null {
            return Ok(Typed::null());
        }
        let column_type = nearest_type(value)?;
        Ok(Typed::new(lit(functions::cast_value(value, column_type)?), column_type))
    }
}

/// The SQL type for a program's value, which may be in any of Arrow's forms.
fn nearest_type(value: &ScalarValue) -> Result<ColumnType> {
    use arrow::datatypes::DataType as T;
    let data_type = value.data_type();
    let nearest = ColumnType::from_arrow(&data_type).or(match &data_type {
        T::UInt64 => Some(ColumnType::Number { precision: 20, scale: 0 }),
        integer if integer.is_integer() => Some(ColumnType::Int),
        float if float.is_floating() => Some(ColumnType::Float),
        T::LargeUtf8 | T::Utf8View => Some(ColumnType::TEXT),
        T::LargeBinary | T::BinaryView => Some(ColumnType::Binary { max_length: None }),
        T::Date64 => Some(ColumnType::Date),
        T::Time32(_) | T::Time64(_) => Some(ColumnType::Time { precision: 9 }),
        T::Timestamp(_, None) => Some(ColumnType::TIMESTAMP_NTZ),
        T::Timestamp(_, Some(_)) => Some(ColumnType::TIMESTAMP_LTZ),
        _ => None,
    });
    nearest.ok_or_else(|| Error::unsupported(format!("a parameter of Arrow type {data_type}")))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn text(value: &ast::Value) -> Option<&str> {
    match value {
        ast::Value::SingleQuotedString(text) | ast::Value::NationalStringLiteral(text) => {
            Some(text)
        }
        ast::Value::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}

/// A sign and a number are one literal, since the least INT has no positive twin.
pub fn signed_number(sign: &str, operand: &ast::Expr) -> Option<Result<Typed>> {
    match operand {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Number(digits, false), ..
        }) => Some(functions::number_literal(&format!("{sign}{digits}"))),
        _ => None,
    }
}

/// `INTERVAL '1 day'` and `INTERVAL '1' DAY` both give `1 day`.
pub fn interval_text(interval: &ast::Interval) -> Result<String> {
    let ast::Interval {
        value,
        leading_field,
        leading_precision,
        last_field,
        fractional_seconds_precision,
    } = interval;
    let has_precision = leading_precision.is_some() || fractional_seconds_precision.is_some();
    refuse_any(&[
        (last_field.is_some(), "INTERVAL ... TO"),
        (has_precision, "a precision in an INTERVAL"),
    ])?;
    let amount = match &**value {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Number(digits, false), ..
        }) => Some(digits.as_str()),
        ast::Expr::Value(literal) => text(&literal.value),
        _ => None,
    };
    match (amount, leading_field) {
        (Some(amount), Some(unit)) => Ok(format!("{amount} {unit}")),
        (Some(amount), None) => Ok(amount.into()),
        (None, _) => {
            Err(Error::invalid("An INTERVAL must be a literal.").with_hint("Use DATEADD."))
        }
    }
}
