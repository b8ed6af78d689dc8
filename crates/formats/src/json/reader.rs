//! Reads rows whole, or their top-level keys into the columns of the same names.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::mem::replace;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use snowmelt_functions::{Batch, Duplicates, Value, cast_array, parse_value};
use snowmelt_types::{ColumnMatch, ColumnType, Error, Result};

use super::documents::{Documents, Found, TextPosition, invalid};
use super::parse::{STRIP_OUTER_ARRAY, explain_broken, parse, prepare};
use crate::convert::{Converter, excerpt, is_semi_structured};
use crate::ledger::Ledger;
use crate::reader::FormatReader;
use crate::text::Input;
use crate::{BATCH_BYTES, BadRow, Contents, FileFormat, Shape, matching};

/// How many of a file's keys are remembered, so as not to be matched again.
const MAX_KEYS: usize = 10_000;

pub struct JsonReader {
    format: FileFormat,
    documents: Documents,
    converters: Vec<Converter>,
    names: Option<Names>,
    rows: u64,
    /// A warning that holds if the first row is the only one.
    if_only_row: Option<String>,
}

/// The keys and columns of MATCH_BY_COLUMN_NAME.
struct Names {
    column_match: ColumnMatch,
    columns: Vec<String>,
    /// The column of each key that has been seen, if it has one.
    keys: HashMap<String, Option<usize>>,
    filled: BTreeSet<usize>,
}

impl JsonReader {
    pub fn new(
        file: Contents,
        name: &str,
        format: &FileFormat,
        shape: &Shape,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let converters = shape.converters(format)?;
        let column_match = shape.column_match();
        let takes_rows =
            matches!(&converters[..], [only] if is_semi_structured(only.column_type()));
        if matches!(shape, Shape::Columns { .. })
            && column_match == ColumnMatch::ByPosition
            && !takes_rows
        {
            let message =
                "by position, JSON goes into one column of type VARIANT, OBJECT or ARRAY.";
            return Err(Error::invalid(message).with_code("002019", "0A000").with_hint(
                "Set MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE, or load from a SELECT of $1:key.",
            ));
        }
        let names = (column_match != ColumnMatch::ByPosition).then(|| {
            let key = |it: &Converter| matching::key(&it.target.column.name, column_match);
            let columns = converters.iter().map(key).collect();
            Names { column_match, columns, keys: HashMap::new(), filled: BTreeSet::new() }
        });
        let mut input = Input::new(file, name, format)?;
        input.warnings.drain(..).for_each(|warning| ledger.warn(warning));
        let documents = Documents::new(input, format.json.strip_outer_array);
        Ok(Self {
            format: format.clone(),
            documents,
            converters,
            names,
            rows: 0,
            if_only_row: None,
        })
    }

    /// Gathers the text of rows until the batch is full or the file ends.
    fn gather(
        &mut self,
        rows: &mut Vec<(String, TextPosition)>,
        ledger: &mut Ledger,
    ) -> Result<(), BadRow> {
        let mut bytes = 0;
        while ledger.has_room() && bytes < BATCH_BYTES {
            let found = self.documents.advance()?;
            let text = self.documents.text();
            let position = self.documents.position();
            match found {
                Found::End => ledger.has_ended = true,
                Found::Broken => ledger.reject(|| explain_broken(text, position)),
                Found::Row => match prepare(text, position, &self.format) {
                    Err(bad) => ledger.reject(|| bad),
                    Ok(text) => {
                        bytes += text.len() + self.converters.len() * size_of::<Value>() / 8;
                        rows.push((text.into_owned(), position));
                        ledger.accept(position.line);
                    }
                },
            }
        }
        Ok(())
    }

    fn whole_rows(
        &mut self,
        rows: &[(String, TextPosition)],
        ledger: &mut Ledger,
    ) -> Result<ArrayRef> {
        variants(rows.len(), |row| {
            let (text, position) = &rows[row];
            self.rows += 1;
            match parse(text, *position, self.format.json) {
                Ok(value) if self.rows == 1 => {
                    self.doubt_first_row(&value, position.line, ledger);
                    value
                }
                Ok(value) => value,
                Err(bad) => {
                    ledger.drop_row(row, |_| bad);
                    Value::Undefined
                }
            }
        })
    }

    fn doubt_first_row(&mut self, value: &Value, line: u64, ledger: &mut Ledger) {
        let takes_arrays =
            self.converters.first().is_some_and(|it| it.column_type() == ColumnType::Array);
        match value {
            Value::Array(items) if !takes_arrays && !self.format.json.strip_outer_array => {
                self.if_only_row = Some(format!(
                    "The file is one array of {} elements, and is read as one row. {STRIP_OUTER_ARRAY}",
                    items.len()
                ));
            }
            Value::Text(text)
                if matches!(parse_value(text, Duplicates::Refused), Ok(Value::Object(_))) =>
            {
                ledger.warn(format!(
                    "Line {line} is a string that holds JSON, and is read as a string. Load it \
                     from a SELECT of PARSE_JSON($1::STRING)."
                ));
            }
            _ => {}
        }
    }

    /// A column of VARIANTs for each target.
    fn named_fields(
        format: &FileFormat,
        converters: &[Converter],
        names: &mut Names,
        rows: &[(String, TextPosition)],
        ledger: &mut Ledger,
    ) -> Result<Vec<ArrayRef>> {
        let empty = |_| rows.iter().map(|_| Value::Undefined).collect::<Vec<_>>();
        let mut columns: Vec<_> = converters.iter().map(empty).collect();
        for (row, (text, position)) in rows.iter().enumerate() {
            let filled = parse(text, *position, format.json).and_then(|value| {
                let fields = match value {
                    Value::Object(fields) => fields,
                    other => return Err(position.blame(not_an_object(&other))),
                };
                for (key, value) in fields {
                    let Some(column) = names.column_of(&key) else { continue };
                    if !matches!(replace(&mut columns[column][row], value), Value::Undefined) {
                        let name = &converters[column].target.column.name;
                        let error = invalid(format!("two keys match the column {name}."));
                        let hint = "Set MATCH_BY_COLUMN_NAME = CASE_SENSITIVE.";
                        return Err(position.blame(error.with_hint(hint)));
                    }
                }
                Ok(())
            });
            if let Err(bad) = filled {
                ledger.drop_row(row, |_| bad);
            }
        }
        let encode = |mut values: Vec<Value>| {
            variants(rows.len(), |row| match replace(&mut values[row], Value::Undefined) {
                Value::Text(text) => format
                    .cleaned(&text)
                    .map_or(Value::Undefined, |kept| Value::Text(Cow::Owned(kept.into()))),
                other => other,
            })
        };
        columns.into_iter().map(encode).collect()
    }

    fn report(&mut self, ledger: &mut Ledger) {
        self.converters.iter().for_each(|converter| converter.report(ledger));
        if let Some(warning) = self.if_only_row.take().filter(|_| self.rows == 1) {
            ledger.warn(warning);
        }
        let Some(names) = &self.names else { return };
        let unmatched = names.keys.iter().filter(|(_, column)| column.is_none());
        let mut keys: Vec<_> = unmatched.map(|(key, _)| key.clone()).collect();
        keys.sort_unstable();
        if names.filled.is_empty() && !keys.is_empty() {
            ledger.warn(format!(
                "No key has the name of a column, so MATCH_BY_COLUMN_NAME leaves every value NULL. \
                 The keys are {}.",
                excerpt(keys.join(", ").as_bytes())
            ));
        }
        let targets = self.converters.iter().enumerate();
        let unfilled = targets.filter(|(column, _)| !names.filled.contains(column));
        matching::warn_of_near_misses(&keys, unfilled.map(|(_, it)| &it.target), ledger);
    }
}

impl Names {
    fn column_of(&mut self, key: &str) -> Option<usize> {
        if let Some(known) = self.keys.get(key) {
            return *known;
        }
        let wanted = matching::key(key, self.column_match);
        let column = self.columns.iter().position(|name| *name == wanted);
        self.filled.extend(column);
        if self.keys.len() < MAX_KEYS {
            self.keys.insert(key.into(), column);
        }
        column
    }
}

impl FormatReader for JsonReader {
    fn read(&mut self, ledger: &mut Ledger) -> Result<Vec<ArrayRef>> {
        let mut rows = Vec::new();
        if let Err(fault) = self.gather(&mut rows, ledger) {
            ledger.stop(fault);
        }
        let mut arrays = match &mut self.names {
            Some(names) => {
                Self::named_fields(&self.format, &self.converters, names, &rows, ledger)?
            }
            None => vec![self.whole_rows(&rows, ledger)?],
        };
        arrays.resize(
            self.converters.len(),
            new_null_array(&ColumnType::Variant.arrow(), rows.len()),
        );
        for (array, converter) in arrays.iter_mut().zip(&mut self.converters) {
            let values = array.clone();
            let name = converter.target.column.name.clone();
            let blame = |row: usize, line, error: Error| {
                let text = cast_array(&values.slice(row, 1), ColumnType::TEXT).ok();
                let text =
                    text.as_ref().map(|it| it.as_string::<i32>()).filter(|it| it.is_valid(0));
                let value = text.map_or(String::new(), |it| {
                    format!(", value {}", excerpt(it.value(0).as_bytes()))
                });
                let error = error.context(format_args!("line {line}, column {name}{value}"));
                BadRow { character: Some(rows[row].1.character), ..BadRow::at(line, error) }
            };
            *array = converter.convert(&values, |part| Ok(part.clone()), ledger, blame)?;
        }
        if ledger.has_ended {
            self.report(ledger);
        }
        Ok(arrays)
    }

    fn bytes_read(&self) -> u64 {
        self.documents.bytes_read()
    }
}

fn variants<'a>(rows: usize, mut value: impl FnMut(usize) -> Value<'a>) -> Result<ArrayRef> {
    Batch::new(Vec::new(), rows, ColumnType::Variant).map_every_variant(|row| Ok(value(row)))
}

pub fn not_an_object(value: &Value) -> Error {
    let found = value.type_name();
    let error =
        invalid(format!("MATCH_BY_COLUMN_NAME needs an object, and the row is of type {found}."));
    match value {
        Value::Array(_) => error.with_hint(STRIP_OUTER_ARRAY),
        _ => error,
    }
}
