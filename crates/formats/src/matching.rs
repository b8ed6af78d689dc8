//! Which field of a file fills which column, under MATCH_BY_COLUMN_NAME.

use snowmelt_types::{ColumnMatch, Error, Result};

use crate::Target;
use crate::convert::excerpt;

/// The field for each target. A target without one is NULL, but some target must have one.
pub fn by_name(
    fields: &[String],
    targets: &[Target],
    column_match: ColumnMatch,
) -> Result<Vec<Option<usize>>> {
    let ignore_case = column_match == ColumnMatch::CaseInsensitive;
    let key =
        |name: &str| if ignore_case { name.trim().to_uppercase() } else { name.trim().into() };
    let keys: Vec<String> = fields.iter().map(|field| key(field)).collect();
    let field_of = |Target { column, .. }: &Target| {
        let wanted = key(&column.name);
        let mut matches = (0..keys.len()).filter(|&index| keys[index] == wanted);
        match (matches.next(), matches.next()) {
            (Some(first), Some(second)) => Err(Error::data(format!(
                "the header names the column {} twice, as fields {} and {}.",
                column.name,
                first + 1,
                second + 1
            ))),
            (None, _) if keys.contains(&format!("\"{wanted}\"")) => {
                Err(Error::data(format!("the header has the column {} in quotes.", column.name))
                    .with_hint(crate::csv::hints::ENCLOSE))
            }
            (field, _) => Ok(field),
        }
    };
    let matched: Vec<_> = targets.iter().map(field_of).collect::<Result<_>>()?;
    if matched.iter().all(Option::is_none) {
        return Err(no_match(fields, targets));
    }
    match targets.iter().zip(&matched).find(|(target, field)| target.not_null && field.is_none()) {
        Some((Target { column, .. }, _)) => {
            Err(Error::data(format!("it has no field for the NOT NULL column {}.", column.name)))
        }
        None => Ok(matched),
    }
}

pub fn is_named(field: &str, target: &Target) -> bool {
    field.trim().to_uppercase() == target.column.name.to_uppercase()
}

fn no_match(fields: &[String], targets: &[Target]) -> Error {
    let names = excerpt(fields.join(", ").as_bytes());
    let error = Error::data(format!("none of its fields has the name of a column: {names}."));
    if fields.iter().any(|field| targets.iter().any(|target| is_named(field, target))) {
        return error.with_hint("Set MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE.");
    }
    error
}
