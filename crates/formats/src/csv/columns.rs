//! The names and types of a file's fields.

use snowmelt_types::{Error, Result};

use super::records::{Found, Records};
use super::scanner::{Field, Scanner};
use super::{hints, is_null};
use crate::convert::utf8;
use crate::infer::{FileColumn, MAX_COLUMNS, too_wide};
use crate::text::Input;
use crate::{Contents, FileFormat, FileType};

pub fn columns(
    file: Contents,
    name: &str,
    format: &FileFormat,
    mut wanted: usize,
) -> Result<Vec<FileColumn>> {
    let mut records = Records::new(Input::new(file, name, format)?, Scanner::new(format));
    for _ in 0..format.csv.skip_header {
        if !records.skip_line().map_err(|bad| bad.error)? {
            break;
        }
    }
    let mut columns = Vec::new();
    while wanted > 0 {
        match records.advance(|_| None).map_err(|bad| bad.error)? {
            Found::End => break,
            Found::Flawed(bad) => return Err(bad.error),
            Found::Record
                if records.text().trim_ascii().is_empty() && records.fields().len() == 1 =>
            {
                continue;
            }
            Found::Record => {}
        }
        let is_header = columns.is_empty() && format.csv.parse_header;
        let seen = if is_header {
            header(&records, format).map(|named| columns = named)
        } else {
            see(&records, format, &mut columns)
        };
        seen.map_err(|error| error.context(format_args!("line {}", records.line())))?;
        wanted -= usize::from(!is_header);
    }
    Ok(columns)
}

fn text(records: &Records, field: Field, format: &FileFormat) -> Result<String> {
    Ok(utf8(
        &records.scanner.value(records.text(), field),
        format.replaces_invalid_text(),
        hints::ENCODING,
    )?
    .into_owned())
}

fn header(records: &Records, format: &FileFormat) -> Result<Vec<FileColumn>> {
    let is_alone = records.fields().len() == 1 && format.csv.field_delimiter.is_some();
    if let Some(hint) =
        is_alone.then(|| hints::for_delimiter(format, records.text(), |count| count > 1)).flatten()
    {
        return Err(
            Error::data("the header is one field, with another delimiter in it.").with_hint(hint)
        );
    }
    if records.fields().len() > MAX_COLUMNS {
        return Err(too_wide());
    }
    let mut columns = Vec::<FileColumn>::new();
    for (field, number) in records.fields().iter().zip(1..) {
        let name = text(records, *field, format)?.trim().to_owned();
        if name.starts_with('"') && format.csv.quote.is_none() {
            return Err(Error::data("the header has a name in quotes.").with_hint(hints::ENCLOSE));
        } else if columns.iter().any(|earlier| earlier.name == name) {
            return Err(Error::data(format!("the header names the column {name} twice.")));
        }
        columns.push(FileColumn::named(if name.is_empty() { format!("c{number}") } else { name }));
    }
    Ok(columns)
}

fn see(records: &Records, format: &FileFormat, columns: &mut Vec<FileColumn>) -> Result<()> {
    let expected = columns.len();
    let found = records.fields().len();
    if found > MAX_COLUMNS {
        return Err(too_wide());
    }
    if expected > 0 && found != expected && format.csv.error_on_column_count_mismatch {
        let error = Error::data(format!("expected {expected} fields, found {found}."))
            .with_code("100080", "22000");
        return Err(error.with_hint(hints::for_field_count(format, records, expected, false)));
    }
    if !format.csv.parse_header {
        columns
            .extend((expected + 1..=found).map(|number| FileColumn::named(format!("c{number}"))));
    }
    for (column, field) in columns.iter_mut().zip(records.fields()) {
        if !is_null(format, *field, records.raw(*field)) {
            column.see(&text(records, *field, format)?, FileType::Csv);
        }
    }
    Ok(())
}
