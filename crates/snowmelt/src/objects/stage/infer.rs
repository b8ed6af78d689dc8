//! INFER_SCHEMA: the columns of a table that staged files would load into.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use snowmelt_catalog::Format;
use snowmelt_database::blocking;
use snowmelt_database::output::Listing;
use snowmelt_formats::{FileColumn, FileType, file_columns};
use snowmelt_sql::bind::Relation;
use snowmelt_sql::parse_location;
use snowmelt_sql::statement::{Files, Privilege, Root};
use snowmelt_stages::file::StagedFile;
use snowmelt_types::{ColumnType, Error, ObjectName, Result};

use super::locate::locate;
use crate::objects::file_format;
use crate::objects::table_function::{Arguments, fetched};
use crate::session::resolver::Resolver;

const MAX_DIGITS: u8 = 38;

pub struct Inferred {
    /// As the first file that has the column spells it.
    pub stored: FileColumn,
    pub name: String,
    position: u64,
    pub files: Vec<String>,
}

pub fn infer_schema(
    resolver: &Resolver,
    function: &ObjectName,
    mut given: Arguments,
) -> Result<Relation> {
    let location = given.text("LOCATION")?;
    let format = given.name("FILE_FORMAT")?;
    let names = given.text("FILES")?;
    let ignores_case = given.flag("IGNORE_CASE")?;
    let mut count = |name| match given.take(name, ColumnType::Int)? {
        None => Ok(usize::MAX),
        Some(ScalarValue::Int64(Some(count @ 1..))) => Ok(count as usize),
        Some(_) => Err(Error::invalid(format!("{name} is at least 1."))),
    };
    let max_files = count("MAX_FILE_COUNT")?;
    let max_records = count("MAX_RECORDS_PER_FILE")?;
    if given.text("KIND")?.is_some_and(|kind| !kind.eq_ignore_ascii_case("STANDARD"))
        || given.flag("INFER_NESTED_TYPES")?
    {
        return Err(Error::unsupported("INFER_SCHEMA for Iceberg, or of nested types"));
    }
    given.finish(function)?;
    let location = location.as_deref().map(parse_location).transpose()?;
    let location = location.filter(|location| !matches!(location.root, Root::Url(_)));
    let (Some(location), name @ Some(_)) = (location, format) else {
        return Err(Error::invalid(
            "INFER_SCHEMA needs LOCATION => '@stage' and FILE_FORMAT => 'name'.",
        ));
    };
    let catalog = &resolver.state.catalog;
    let format =
        file_format::resolve_format(resolver.cx, catalog, &Format { name, options: Vec::new() })?;
    let place = locate(resolver.cx, catalog, &location, Privilege::Read)?.place;
    let files = Files { names: Vec::from_iter(names), ..location.into() };
    let request = Arc::new((place, files, format));
    Ok(fetched(listing, move || {
        let request = request.clone();
        async move {
            let mut files = request.0.chosen(&request.1).await?;
            files.truncate(max_files);
            let format = request.2.clone();
            blocking(move || {
                let read = |file: &StagedFile| {
                    Ok((
                        file.path.clone(),
                        file.read(|contents| {
                            file_columns(contents, &file.name, &format, max_records, false)
                        })?,
                    ))
                };
                Ok(merged(
                    files.iter().map(read).collect::<Result<_>>()?,
                    format.file_type(),
                    ignores_case,
                ))
            })
            .await
        }
    }))
}

/// The columns of several files, each of which comes with its path.
pub fn merged(
    files: Vec<(String, Vec<FileColumn>)>,
    file_type: FileType,
    ignores_case: bool,
) -> Vec<Inferred> {
    let count = files.len();
    let mut columns: Vec<Inferred> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for (path, own) in files {
        for stored in own {
            let name = if ignores_case { stored.name.to_uppercase() } else { stored.name.clone() };
            let place = *places.entry(name.clone()).or_insert(columns.len());
            let Some(known) = columns.get_mut(place) else {
                columns.push(Inferred {
                    stored,
                    name,
                    position: place as u64,
                    files: vec![path.clone()],
                });
                continue;
            };
            known.stored.widen(stored.column_type, file_type);
            known.stored.not_null &= stored.not_null;
            known.files.extend((known.files.last() != Some(&path)).then(|| path.clone()));
        }
    }
    columns.iter_mut().for_each(|it| it.stored.not_null &= it.files.len() == count);
    columns
}

fn type_name(column: &Inferred) -> String {
    match column.stored.column_type {
        None | Some(ColumnType::Varchar { .. }) => "TEXT".into(),
        Some(ColumnType::Int) => format!("NUMBER({MAX_DIGITS}, 0)"),
        Some(ColumnType::Number { precision, scale }) => format!("NUMBER({precision}, {scale})"),
        Some(ColumnType::Float) => "REAL".into(),
        Some(other) => snowmelt_sql::statement::type_family(other),
    }
}

fn listing(columns: &[Inferred]) -> Listing<'_, Inferred> {
    Listing::of(columns)
        .text("COLUMN_NAME", |column| column.name.clone())
        .text("TYPE", type_name)
        .boolean("NULLABLE", |column| !column.stored.not_null)
        .text("EXPRESSION", |column| {
            let name = &column.stored.name;
            match column.name == *name {
                true => format!("$1:\"{}\"::{}", name.replace('"', "\"\""), type_name(column)),
                false => {
                    let key = snowmelt_sql::write_string(name);
                    format!("GET_IGNORE_CASE($1, {key})::{}", type_name(column))
                }
            }
        })
        .text("FILENAMES", |column| column.files.join(", "))
        .int("ORDER_ID", |column| column.position)
}
