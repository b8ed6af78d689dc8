//! Measuring text and finding one text in another.

use snowmelt_types::{ColumnType, Result};

use super::Entry;
use super::call::Call;
use super::text::byte_offset;
use crate::Typed;
use crate::kernel::kernel;

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["CONTAINS"], "text, part", |call| holds(call, Place::Anywhere)),
    Entry::new(&["ENDSWITH"], "text, part", |call| holds(call, Place::End)),
    Entry::new(&["LENGTH", "LEN"], "text", |mut call| length(call.bytes()?)),
    Entry::new(&["OCTET_LENGTH"], "text", |mut call| size(call.bytes()?)),
    Entry::new(&["POSITION", "CHARINDEX"], "part, text [, start]", position),
    Entry::new(&["STARTSWITH"], "text, part", |call| holds(call, Place::Start)),
];

#[derive(Debug)]
enum Place {
    Start,
    Anywhere,
    End,
}

fn holds(mut call: Call, place: Place) -> Result<Typed> {
    let args = [call.text()?, call.text()?];
    kernel(call.name, ColumnType::Boolean, args).run_with(place, |batch, place| {
        let (text, part) = (batch.texts(0), batch.texts(1));
        batch.map_boolean(|row| {
            Ok(Some(match place {
                Place::Start => text(row).starts_with(part(row)),
                Place::Anywhere => text(row).contains(part(row)),
                Place::End => text(row).ends_with(part(row)),
            }))
        })
    })
}

fn length(value: Typed) -> Result<Typed> {
    if !value.is_text() {
        return size(value);
    }
    kernel("LENGTH", ColumnType::Int, [value]).run(|batch| {
        let text = batch.texts(0);
        batch.map_int(|row| Ok(text(row).chars().count() as i64))
    })
}

fn size(value: Typed) -> Result<Typed> {
    kernel("OCTET_LENGTH", ColumnType::Int, [value]).run(|batch| {
        let bytes = batch.bytes(0);
        batch.map_int(|row| Ok(bytes(row).len() as i64))
    })
}

/// 0 if the part is not there.
fn position(mut call: Call) -> Result<Typed> {
    kernel(call.name, ColumnType::Int, [call.text()?, call.text()?, call.int_or(1)?]).run(|batch| {
        let (part, text, start) = (batch.texts(0), batch.texts(1), batch.ints(2));
        batch.map_int(|row| {
            let text = text(row);
            let from = byte_offset(text, start(row).max(1) as usize - 1);
            let found = text[from..].find(part(row));
            let position = found.map_or(0, |at| text[..from + at].chars().count() as i64 + 1);
            Ok(if position < start(row) { 0 } else { position })
        })
    })
}
