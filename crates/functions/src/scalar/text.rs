//! Functions that build text. Positions and lengths count characters, and positions start at 1.

use arrow::array::ArrayRef;
use snowmelt_types::{ColumnType, Error, Result};

use super::Entry;
use super::call::{Call, text};
use crate::batch::{Batch, Writer};
use crate::error::invalid_types;
use crate::kernel::kernel;
use crate::variant::text_array;
use crate::{Typed, cast, text_literal};

const TEXT: ColumnType = ColumnType::TEXT;
const BINARY: ColumnType = ColumnType::Binary { max_length: None };

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["COLLATE"], "text, collation", |mut call| {
        let text = call.text()?;
        crate::collate(text, &call.constant_text("collation")?)
    }),
    Entry::new(&["COLLATION"], "text", |mut call| {
        let collation = call.text()?.collation;
        cast(collation.map_or_else(Typed::null, |it| text_literal(it.name())), ColumnType::TEXT)
    }),
    Entry::new(&["CHR", "CHAR"], "code", character),
    Entry::new(&["CONCAT"], "text [, ...]", |mut call| concat(call.rest())),
    Entry::new(&["CONCAT_WS"], "separator, text [, ...]", concat_with_separator),
    Entry::new(&["INITCAP"], "text [, delimiters]", initial_capitals),
    Entry::new(&["INSERT"], "text, start, length, new", insert),
    Entry::new(&["LEFT"], "text, length", |mut call| {
        kernel(call.name, TEXT, [call.text()?, Typed::int(1), call.int()?]).run(substring)
    }),
    Entry::new(&["LOWER"], "text", |call| change_case(call, false)),
    Entry::new(&["LPAD"], "text, length [, padding]", |call| pad(call, true)),
    Entry::new(&["LTRIM"], "text [, characters]", |call| trim(call, true, false)),
    Entry::new(&["REPEAT"], "text, count", |mut call| {
        kernel(call.name, TEXT, [call.text()?, call.int()?]).run(repeat)
    }),
    Entry::new(&["REPLACE"], "text, old [, new]", replace),
    Entry::new(&["REVERSE"], "text", reverse),
    Entry::new(&["RIGHT"], "text, length", right),
    Entry::new(&["RPAD"], "text, length [, padding]", |call| pad(call, false)),
    Entry::new(&["RTRIM"], "text [, characters]", |call| trim(call, false, true)),
    Entry::new(&["SPACE"], "count", |mut call| {
        kernel(call.name, TEXT, [crate::text_literal(" "), call.int()?]).run(repeat)
    }),
    Entry::new(&["SPLIT"], "text, delimiter", split),
    Entry::new(&["SPLIT_PART"], "text, delimiter, part", split_part),
    Entry::new(&["STRTOK"], "text [, delimiters [, part]]", token),
    Entry::new(&["STRTOK_TO_ARRAY"], "text [, delimiters]", token_array),
    Entry::new(&["SUBSTR", "SUBSTRING"], "text, start [, length]", |mut call| {
        kernel(call.name, TEXT, [call.text()?, call.int()?, call.int_or(i64::MAX)?]).run(substring)
    }),
    Entry::new(&["TRANSLATE"], "text, from, to", translate),
    Entry::new(&["TRIM"], "text [, characters]", |call| trim(call, true, true)),
    Entry::new(&["UPPER"], "text", |call| change_case(call, true)),
];

/// The byte at which the text has had `chars` characters, or its end.
pub fn byte_offset(text: &str, chars: usize) -> usize {
    match text.as_bytes().get(..chars) {
        None => text.len(),
        Some(head) if head.is_ascii() => chars,
        Some(_) => text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset),
    }
}

/// A count, of which a negative one is none.
fn count(value: i64) -> usize {
    usize::try_from(value).unwrap_or(0)
}

/// Joins text, or BINARY. NULL in any part gives NULL.
pub fn concat(parts: Vec<Typed>) -> Result<Typed> {
    let types: Vec<_> = parts.iter().map(|part| part.column_type).collect();
    let is_binary = |one: &ColumnType| matches!(one, ColumnType::Binary { .. });
    let result = if types.iter().flatten().any(is_binary) { BINARY } else { TEXT };
    if result == BINARY && !types.iter().flatten().all(is_binary) {
        return Err(invalid_types("CONCAT", &types));
    }
    let parts = parts.into_iter().map(|part| cast(part, result)).collect::<Result<Vec<_>>>()?;
    kernel("CONCAT", result, parts).run(|batch| {
        let parts: Vec<_> = (0..batch.columns.len()).map(|part| batch.bytes(part)).collect();
        batch.map_text(|row, out| parts.iter().try_for_each(|part| out.push(part(row))))
    })
}

fn concat_with_separator(mut call: Call) -> Result<Typed> {
    let args = call.rest().into_iter().map(|arg| text(call.name, arg));
    kernel(call.name, TEXT, args.collect::<Result<Vec<_>>>()?).run(|batch| {
        let separator = batch.texts(0);
        let first = batch.texts(1);
        let others: Vec<_> = (2..batch.columns.len()).map(|part| batch.texts(part)).collect();
        batch.map_text(|row, out| {
            out.push(first(row))?;
            others
                .iter()
                .flat_map(|part| [separator(row), part(row)])
                .try_for_each(|it| out.push(it))
        })
    })
}

fn character(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.int()?]).run(|batch| {
        let code = batch.ints(0);
        batch.map_text(|row, out| {
            let invalid = || Error::data(format!("Invalid character code {}", code(row)));
            let found = u32::try_from(code(row)).ok().and_then(char::from_u32);
            out.push_chars([found.ok_or_else(invalid)?])
        })
    })
}

fn change_case(mut call: Call, to_upper: bool) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?]).run_with(to_upper, |batch, &to_upper| {
        let text = batch.texts(0);
        let mut ascii = String::new();
        batch.map_text(|row, out| match (text(row).is_ascii(), to_upper) {
            (false, true) => out.push(text(row).to_uppercase()),
            (false, false) => out.push(text(row).to_lowercase()),
            (true, _) => {
                ascii.replace_range(.., text(row));
                if to_upper {
                    ascii.make_ascii_uppercase()
                } else {
                    ascii.make_ascii_lowercase()
                }
                out.push(&ascii)
            }
        })
    })
}

fn initial_capitals(mut call: Call) -> Result<Typed> {
    const DELIMITERS: &str = " \t\n\r\x0b\x0c!?@\"^#$&~_,.:;+-*%/|\\[](){}<>";
    kernel(call.name, TEXT, [call.text()?, call.text_or(DELIMITERS)?]).run(|batch| {
        let text = batch.texts(0);
        let delimiters = batch.texts(1);
        batch.map_text(|row, out| {
            let mut starts_word = true;
            text(row).chars().try_for_each(|one| {
                match std::mem::replace(&mut starts_word, delimiters(row).contains(one)) {
                    true => out.push_chars(one.to_uppercase()),
                    false => out.push_chars(one.to_lowercase()),
                }
            })
        })
    })
}

/// A start of 0 is 1, and a negative one counts from the end.
fn substring(batch: &Batch) -> Result<ArrayRef> {
    let text = batch.texts(0);
    let start = batch.ints(1);
    let length = batch.ints(2);
    batch.map_text(|row, out| {
        let text = text(row);
        let skipped = match start(row) {
            start @ 0.. => Some(count(start - 1)),
            start => text.chars().count().checked_sub(start.unsigned_abs() as usize),
        };
        let tail = skipped.map_or("", |skipped| &text[byte_offset(text, skipped)..]);
        out.push(&tail[..byte_offset(tail, count(length(row)))])
    })
}

/// Replaces `length` characters from `start` on.
fn insert(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?, call.int()?, call.int()?, call.text()?]).run(|batch| {
        let text = batch.texts(0);
        let start = batch.ints(1);
        let length = batch.ints(2);
        let new = batch.texts(3);
        batch.map_text(|row, out| {
            let (head, tail) =
                text(row).split_at(byte_offset(text(row), count(start(row).max(1) - 1)));
            let tail = &tail[byte_offset(tail, count(length(row)))..];
            [head, new(row), tail].into_iter().try_for_each(|piece| out.push(piece))
        })
    })
}

fn right(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?, call.int()?]).run(|batch| {
        let text = batch.texts(0);
        let length = batch.ints(1);
        batch.map_text(|row, out| {
            let skipped = text(row).chars().count().saturating_sub(count(length(row)));
            out.push(&text(row)[byte_offset(text(row), skipped)..])
        })
    })
}

pub fn trim(mut call: Call, start: bool, end: bool) -> Result<Typed> {
    let args = [call.text()?, call.text_or(" ")?];
    kernel(call.name, TEXT, args).run_with((start, end), |batch, &(start, end)| {
        let text = batch.texts(0);
        let characters = batch.texts(1);
        batch.map_text(|row, out| {
            let is_trimmed = |one: char| characters(row).contains(one);
            let text = if start { text(row).trim_start_matches(is_trimmed) } else { text(row) };
            out.push(if end { text.trim_end_matches(is_trimmed) } else { text })
        })
    })
}

/// Text that is too long already is cut.
fn pad(mut call: Call, on_left: bool) -> Result<Typed> {
    let args = [call.text()?, call.int()?, call.text_or(" ")?];
    kernel(call.name, TEXT, args).run_with(on_left, |batch, &on_left| {
        let text = batch.texts(0);
        let length = batch.ints(1);
        let padding = batch.texts(2);
        batch.map_text(|row, out| {
            let kept = &text(row)[..byte_offset(text(row), count(length(row)))];
            let missing = count(length(row)) - kept.chars().count();
            out.allow(missing)?;
            out.push(if on_left { "" } else { kept })?;
            out.push_chars(padding(row).chars().cycle().take(missing))?;
            out.push(if on_left { kept } else { "" })
        })
    })
}

fn repeat(batch: &Batch) -> Result<ArrayRef> {
    let text = batch.texts(0);
    let times = batch.ints(1);
    batch.map_text(|row, out| {
        let times = if text(row).is_empty() { 0 } else { count(times(row)) };
        out.allow(text(row).len().saturating_mul(times))?;
        (0..times).try_for_each(|_| out.push(text(row)))
    })
}

fn replace(mut call: Call) -> Result<Typed> {
    fn write(out: &mut Writer, text: &str, old: &str, new: &str) -> Result<()> {
        if old.is_empty() {
            return out.push(text);
        }
        text.split(old).flat_map(|piece| [new, piece]).skip(1).try_for_each(|it| out.push(it))
    }
    kernel(call.name, TEXT, [call.text()?, call.text()?, call.text_or("")?]).run(|batch| {
        let text = batch.texts(0);
        let old = batch.texts(1);
        let new = batch.texts(2);
        batch.map_text(|row, out| write(out, text(row), old(row), new(row)))
    })
}

fn reverse(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?]).run(|batch| {
        let text = batch.texts(0);
        batch.map_text(|row, out| out.push_chars(text(row).chars().rev()))
    })
}

/// An empty delimiter parts nothing.
fn parts<'a>(text: &'a str, delimiter: &'a str) -> impl Iterator<Item = &'a str> {
    text.splitn(if delimiter.is_empty() { 1 } else { usize::MAX }, delimiter)
}

/// Any one of the delimiters ends a token, and none is empty.
fn tokens<'a>(text: &'a str, delimiters: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|one| delimiters.contains(one)).filter(|piece| !piece.is_empty())
}

fn split(mut call: Call) -> Result<Typed> {
    kernel(call.name, ColumnType::Array, [call.text()?, call.text()?]).run(|batch| {
        let text = batch.texts(0);
        let delimiter = batch.texts(1);
        batch.map_variant(|row| text_array(parts(text(row), delimiter(row))))
    })
}

fn token_array(mut call: Call) -> Result<Typed> {
    kernel(call.name, ColumnType::Array, [call.text()?, call.text_or(" ")?]).run(|batch| {
        let text = batch.texts(0);
        let delimiters = batch.texts(1);
        batch.map_variant(|row| text_array(tokens(text(row), delimiters(row))))
    })
}

/// Part 0 is part 1, a negative one counts from the end, and one that is not there is empty.
fn split_part(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?, call.text()?, call.int()?]).run(|batch| {
        let text = batch.texts(0);
        let delimiter = batch.texts(1);
        let part = batch.ints(2);
        batch.map_text(|row, out| {
            let parts = || parts(text(row), delimiter(row));
            let index = match part(row) {
                part @ 0.. => Some(count(part - 1)),
                part => parts().count().checked_sub(part.unsigned_abs() as usize),
            };
            out.push(index.and_then(|index| parts().nth(index)).unwrap_or_default())
        })
    })
}

fn token(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?, call.text_or(" ")?, call.int_or(1)?]).run(|batch| {
        let text = batch.texts(0);
        let delimiters = batch.texts(1);
        let part = batch.ints(2);
        batch.map_text_or_null(|row, out| {
            let mut tokens = tokens(text(row), delimiters(row));
            let token = count(part(row)).checked_sub(1).and_then(|index| tokens.nth(index));
            token.map(|token| out.push(token)).transpose()
        })
    })
}

/// A character of `from` that has no partner in `to` is dropped.
fn translate(mut call: Call) -> Result<Typed> {
    kernel(call.name, TEXT, [call.text()?, call.text()?, call.text()?]).run(|batch| {
        let text = batch.texts(0);
        let from = batch.texts(1);
        let to = batch.texts(2);
        batch.map_text(|row, out| {
            out.push_chars(text(row).chars().filter_map(|one| {
                let index = from(row).chars().position(|known| known == one);
                index.map_or(Some(one), |index| to(row).chars().nth(index))
            }))
        })
    })
}
