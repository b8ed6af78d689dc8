//! Values as the text of an unloaded file. Unlike what a user sees, it keeps every digit.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use snowmelt_functions::{
    Batch, Layout, Moment, TimeFormat, TimeSettings, Value, print_value, to_text,
};
use snowmelt_types::{ColumnType, Error, Result};

use crate::FileFormat;
use crate::convert::{excerpt, is_semi_structured};
use crate::format::BinaryFormat;

/// How each type of date and time is spelt under AUTO: to the second, the millisecond or the
/// microsecond, whichever is the first to hold the value.
const AUTOMATIC: [(ColumnType, [&str; 3]); 4] = [
    (ColumnType::Date, ["YYYY-MM-DD"; 3]),
    (ColumnType::Time { precision: 9 }, ["HH24:MI:SS", "HH24:MI:SS.FF3", "HH24:MI:SS.FF6"]),
    (
        ColumnType::TIMESTAMP_NTZ,
        ["YYYY-MM-DD HH24:MI:SS.FF3", "YYYY-MM-DD HH24:MI:SS.FF3", "YYYY-MM-DD HH24:MI:SS.FF6"],
    ),
    (
        ColumnType::TIMESTAMP_TZ,
        [
            "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
            "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
            "YYYY-MM-DD HH24:MI:SS.FF6 TZHTZM",
        ],
    ),
];

pub struct Speller {
    /// As in `AUTOMATIC`, in one list.
    times: Vec<TimeFormat>,
    binary: BinaryFormat,
    settings: TimeSettings,
}

impl Speller {
    pub fn new(format: &FileFormat) -> Result<Self> {
        let times = AUTOMATIC.iter().flat_map(|(of, spellings)| {
            let chosen = format.time_option(*of).and_then(|(_, chosen)| chosen);
            let of_session = format.settings.output_format(*of).filter(|_| chosen.is_none());
            spellings.map(|automatic| {
                of_session.cloned().map_or_else(|| TimeFormat::new(chosen.unwrap_or(automatic)), Ok)
            })
        });
        Ok(Self {
            times: times.collect::<Result<_>>()?,
            binary: format.binary_format,
            settings: format.settings.clone(),
        })
    }

    pub fn spell(&self, array: &ArrayRef, of: ColumnType) -> Result<StringArray> {
        let batch =
            Batch::new(vec![array.clone()], array.len(), ColumnType::TEXT).with(&self.settings);
        let text = match of {
            ColumnType::Binary { .. } => return self.binary(array),
            ColumnType::Date
            | ColumnType::Time { .. }
            | ColumnType::TimestampNtz { .. }
            | ColumnType::TimestampLtz { .. }
            | ColumnType::TimestampTz { .. } => {
                let moment = batch.moments(0);
                batch.map_text(|row, out| self.time(moment(row), of).write(moment(row), out))?
            }
            _ if is_semi_structured(of) => {
                let value = batch.decoded(0);
                batch.map_text(|row, out| {
                    let mut value = value(row);
                    self.spell_within(&mut value)?;
                    print_value(&value, Layout::Compact, out)
                })?
            }
            _ => return to_text(array),
        };
        Ok(text.as_string().clone())
    }

    fn time(&self, moment: Moment, of: ColumnType) -> &TimeFormat {
        let kind = match of {
            ColumnType::Date => 0,
            ColumnType::Time { .. } => 1,
            ColumnType::TimestampNtz { .. } => 2,
            _ => 3,
        };
        let coarser = [1_000_000, 1_000].iter().filter(|&&unit| moment.local % unit != 0).count();
        &self.times[kind * 3 + coarser]
    }

    fn binary(&self, array: &ArrayRef) -> Result<StringArray> {
        let values = array.as_binary::<i32>().iter();
        let as_text = |bytes| {
            str::from_utf8(bytes).map_err(|_| {
                let error = Error::data(format!("Cannot unload {} as UTF-8.", excerpt(bytes)));
                error.with_hint("Set BINARY_FORMAT = HEX.")
            })
        };
        match self.binary {
            BinaryFormat::Hex => to_text(array),
            BinaryFormat::Base64 => Ok(values.map(|v| v.map(|v| STANDARD.encode(v))).collect()),
            BinaryFormat::Utf8 => values.map(|value| value.map(as_text).transpose()).collect(),
        }
    }

    /// Turns the values that JSON has no type for into strings.
    fn spell_within(&self, value: &mut Value) -> Result<()> {
        let text = match value {
            Value::Array(items) => return items.iter_mut().try_for_each(|v| self.spell_within(v)),
            Value::Object(map) => return map.values_mut().try_for_each(|v| self.spell_within(v)),
            Value::Binary(bytes) => {
                self.binary(&(Arc::new(BinaryArray::from_vec(vec![*bytes])) as ArrayRef))?
            }
            Value::Moment(moment, of) => {
                let one = Batch::new(Vec::new(), 1, ColumnType::TEXT);
                let text = one.map_text(|_, out| {
                    self.time(*moment, *of).write(self.settings.shown(*moment, *of), out)
                })?;
                text.as_string().clone()
            }
            _ => return Ok(()),
        };
        *value = Value::Text(Cow::Owned(text.value(0).into()));
        Ok(())
    }
}
