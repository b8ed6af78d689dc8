//! Carries our errors through DataFusion, and words the ones that several modules raise.

use std::fmt::Display;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use snowmelt_types::{ColumnType, Error, ErrorKind};

pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Recovers the error that [`to_datafusion`] wrapped, or translates one of DataFusion's own.
pub fn from_datafusion(error: DataFusionError) -> Error {
    let outermost: &(dyn std::error::Error + 'static) = &error;
    let mut causes = std::iter::successors(Some(outermost), |cause| {
        // An error of I/O skips the one that it wraps.
        let wrapped = cause.downcast_ref::<std::io::Error>().and_then(|it| it.get_ref());
        wrapped.map(|it| it as _).or_else(|| cause.source())
    });
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::ArrowError(inner, _) => from_arrow(inner),
        DataFusionError::NotImplemented(what) => {
            Error::unsupported(in_words(what).trim_end_matches('.'))
        }
        DataFusionError::Plan(message) => Error::invalid(in_words(message)),
        DataFusionError::SchemaError(inner, _) => Error::invalid(in_words(&inner.to_string())),
        DataFusionError::Execution(message) => Error::data(in_words(message)),
        DataFusionError::ResourcesExhausted(operator) => out_of_memory(operator),
        DataFusionError::IoError(inner) => Error::new(ErrorKind::Storage, inner.to_string()),
        other => Error::internal(in_words(&other.message())),
    }
}

/// Names what could not be spilled, by the operator that asked for more.
fn out_of_memory(operator: &str) -> Error {
    let causes = [
        ("window", "One partition of a window"),
        ("Recursive", "A recursion"),
        ("Aggregate", "One group of an aggregate"),
        ("Sort", "A sort of rows this wide"),
        ("TopK", "An ORDER BY with a LIMIT, of rows this wide,"),
        ("join", "A join that cannot be divided by its keys"),
        ("subquery", "A subquery in a clause of this statement"),
    ];
    let cause =
        causes.iter().find(|(word, _)| operator.contains(word)).map_or("The query", |it| it.1);
    Error::new(ErrorKind::Storage, format!("{cause} needs more memory than the limit allows."))
        .with_hint("Raise --memory-limit, or give it fewer or narrower rows.")
}

/// A shared error cannot be moved out of its wrapper, and Arrow's cannot be cloned.
fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => division_by_zero(),
        ArrowError::OffsetOverflowError(size) => ArrowError::OffsetOverflowError(*size).into(),
        ArrowError::CastError(message)
        | ArrowError::ParseError(message)
        | ArrowError::ComputeError(message)
        | ArrowError::ArithmeticOverflow(message) => Error::data(in_words(message)),
        other => Error::internal(in_words(&other.to_string())),
    }
}

/// A library's message, up to where it prints a Rust value such as `Int64(1)` or `Field { .. }`.
fn in_words(message: &str) -> &str {
    let printed = message.match_indices(['(', '{']).find_map(|(at, opening)| {
        let before = if opening == "{" { message[..at].trim_end() } else { &message[..at] };
        let prose = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric());
        let name = &before[prose.len()..];
        (name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)).then_some(prose)
    });
    match printed.map(|prose| prose.trim_end_matches([' ', ':', ',', '[', '(', '\''])) {
        None => message,
        Some("") => "the query cannot be run as it is written",
        Some(prose) => prose,
    }
}

pub(crate) fn division_by_zero() -> Error {
    ArrowError::DivideByZero.into()
}

pub(crate) fn overflow(value: impl Display, result: ColumnType) -> Error {
    let message = |room| format!("Number out of representable range: {value} does not fit {room}");
    let error = match result {
        ColumnType::Int => Error::data(message("a 64-bit INT".into()))
            .with_hint("NUMBER(38,0), spelt out, holds 38 digits."),
        _ => Error::data(message(result.to_string())),
    };
    error.with_code("100046", "22003")
}

pub(crate) fn invalid_types(function: &str, types: &[Option<ColumnType>]) -> Error {
    let name = |one: &Option<ColumnType>| one.map_or("NULL".into(), |one| one.to_string());
    let names = types.iter().map(name).collect::<Vec<_>>().join(", ");
    Error::invalid(format!("Invalid argument types for function '{function}': ({names})"))
        .with_code("001044", "42P13")
}

pub(crate) fn is_semi_structured(column_type: ColumnType) -> bool {
    matches!(column_type, ColumnType::Variant | ColumnType::Object | ColumnType::Array)
}

#[cfg(test)]
mod tests {
    use datafusion::logical_expr::{col, lit};

    use super::*;

    #[test]
    fn a_librarys_message_ends_before_a_rust_value() {
        let field = arrow::datatypes::Field::new("a", ColumnType::Int.arrow(), true);
        for (message, shown) in [
            (format!("Cannot evaluate: {:?}", col("a") + lit(1)), "Cannot evaluate"),
            (format!("No column among {:?}", [&field]), "No column among"),
            (format!("{field:?} is missing"), "the query cannot be run as it is written"),
            ("SUM(a) is too large (for now)".into(), "SUM(a) is too large (for now)"),
        ] {
            assert_eq!(from_datafusion(DataFusionError::Execution(message)).message(), shown);
        }
    }
}
