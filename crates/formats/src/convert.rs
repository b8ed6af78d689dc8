//! Converts a batch to its targets' types, and finds the value to blame if that fails.

use arrow::array::{Array, ArrayRef};
use snowmelt_functions::cast_array;
use snowmelt_types::{Error, Result};

use crate::Target;

const EXCERPT_CHARACTERS: usize = 80;

/// The first value of a batch that cannot be loaded.
pub struct BadValue {
    pub row: usize,
    pub target: usize,
    pub error: Error,
}

/// Converts each array with `convert`, which must judge each row alone.
pub fn convert_batch(
    arrays: &[ArrayRef],
    targets: &[Target],
    convert: fn(&ArrayRef, &Target) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>, BadValue> {
    let (mut converted, mut first_bad) = (Vec::with_capacity(arrays.len()), None::<BadValue>);
    for (index, (array, target)) in arrays.iter().zip(targets).enumerate() {
        match convert(array, target) {
            Ok(array) => converted.push(array),
            Err(error) => {
                let (row, error) = first_failure(array, error, |part| convert(part, target));
                if first_bad.as_ref().is_none_or(|bad| row < bad.row) {
                    first_bad = Some(BadValue { row, target: index, error });
                }
            }
        }
    }
    first_bad.map_or(Ok(converted), Err)
}

pub fn to_target(array: &ArrayRef, target: &Target) -> Result<ArrayRef> {
    let array = cast_array(array, target.column.column_type)?;
    if target.not_null && array.logical_null_count() > 0 {
        return Err(Error::data("NULL in a NOT NULL column.").with_code("100072", "22000"));
    }
    Ok(array)
}

/// Bisects an array that failed as a whole, so that good batches pay nothing for exact errors.
fn first_failure(
    array: &ArrayRef,
    error: Error,
    convert: impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> (usize, Error) {
    let (mut start, mut end) = (0, array.len());
    while end - start > 1 {
        let middle = start.midpoint(end);
        match convert(&array.slice(start, middle - start)) {
            Ok(_) => start = middle,
            Err(_) => end = middle,
        }
    }
    (start, convert(&array.slice(start, end - start)).err().unwrap_or(error))
}

/// The start of some text in quotes, with whatever cannot be seen spelled out.
pub fn excerpt(bytes: &[u8]) -> String {
    let mut pieces = bytes.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|c| match c {
            '\\' | '\'' | '"' => c.to_string(),
            _ => c.escape_debug().to_string(),
        });
        valid.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")))
    });
    let start: String = pieces.by_ref().take(EXCERPT_CHARACTERS).collect();
    format!("'{start}{}'", if pieces.next().is_some() { "..." } else { "" })
}
