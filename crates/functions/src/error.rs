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
    let mut causes = std::iter::successors(Some(outermost), |cause| cause.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::ArrowError(inner, _) => from_arrow(inner),
        DataFusionError::NotImplemented(what) => Error::unsupported(what.trim_end_matches('.')),
        DataFusionError::Plan(message) => Error::invalid(message),
        DataFusionError::SchemaError(inner, _) => Error::invalid(inner.to_string()),
        DataFusionError::Execution(message) => Error::data(message),
        DataFusionError::ResourcesExhausted(_) => {
            Error::new(ErrorKind::Storage, "The query needs more memory than the limit allows.")
                .with_hint("Raise --memory-limit, or make the query's groups or joins smaller.")
        }
        DataFusionError::IoError(inner) => Error::new(ErrorKind::Storage, inner.to_string()),
        other => Error::internal(other.message()),
    }
}

/// A shared error cannot be moved out of its wrapper, and Arrow's cannot be cloned.
fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => division_by_zero(),
        ArrowError::OffsetOverflowError(size) => ArrowError::OffsetOverflowError(*size).into(),
        ArrowError::CastError(message)
        | ArrowError::ParseError(message)
        | ArrowError::ComputeError(message)
        | ArrowError::ArithmeticOverflow(message) => Error::data(message),
        other => Error::internal(other),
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
