//! Values as JSON text, with each object's keys in order.

use snowmelt_types::Result;

use super::Value;
use crate::batch::Writer;
use crate::cast::{Purpose, with_exponent, write_fixed, write_moment};
use crate::decimal;

#[derive(Clone, Copy)]
pub enum Layout {
    Compact,
    /// Compact, and with no more digits of a float than Snowflake's casts give.
    Cast,
    /// A line for each member, starting at this depth.
    Indented(usize),
}

impl Layout {
    fn new_line(self, out: &mut Writer) -> Result<()> {
        match self {
            Self::Compact | Self::Cast => Ok(()),
            Self::Indented(depth) => write!(out, "\n{:1$}", "", depth * 2),
        }
    }
}

pub fn print(value: &Value, layout: Layout, out: &mut Writer) -> Result<()> {
    match *value {
        Value::Undefined => out.push("undefined"),
        Value::Null => out.push("null"),
        Value::Boolean(value) => write!(out, "{value}"),
        Value::Fixed(units, scale) => write_fixed(out, units, scale),
        Value::Float(float) => print_float(float, layout, out),
        Value::Text(ref text) => print_string(text, out),
        Value::Binary(bytes) => quoted(out, |out| out.push_hex(bytes, true)),
        Value::Moment(moment, source) => {
            let Some(settings) =
                out.settings.clone().filter(|it| it.output_format(source).is_some())
            else {
                return quoted(out, |out| write_moment(out, moment, source, Purpose::Cast));
            };
            // A user's format may hold what JSON has to escape.
            let mut text = Writer::default();
            text.settings = Some(settings);
            write_moment(&mut text, moment, source, Purpose::Cast)?;
            print_string(&String::from_utf8_lossy(text.value()), out)
        }
        Value::Array(ref items) => {
            print_members(["[", "]"], items.iter().map(|item| (None, item)), layout, out)
        }
        Value::Object(ref fields) => {
            let members = fields.iter().map(|(key, field)| (Some(&**key), field));
            print_members(["{", "}"], members, layout, out)
        }
    }
}

fn print_members<'v>(
    [open, close]: [&str; 2],
    members: impl ExactSizeIterator<Item = (Option<&'v str>, &'v Value<'v>)>,
    layout: Layout,
    out: &mut Writer,
) -> Result<()> {
    let (inner, colon) = match layout {
        Layout::Compact | Layout::Cast => (layout, ":"),
        Layout::Indented(depth) => (Layout::Indented(depth + 1), ": "),
    };
    let is_empty = members.len() == 0;
    out.push(open)?;
    for (index, (key, member)) in members.enumerate() {
        out.push(if index == 0 { "" } else { "," })?;
        inner.new_line(out)?;
        if let Some(key) = key {
            print_string(key, out)?;
            out.push(colon)?;
        }
        print(member, inner, out)?;
    }
    if !is_empty {
        layout.new_line(out)?;
    }
    out.push(close)
}

fn quoted(out: &mut Writer, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
    out.push("\"")?;
    write(out)?;
    out.push("\"")
}

fn print_string(text: &str, out: &mut Writer) -> Result<()> {
    quoted(out, |out| {
        text.bytes().try_for_each(|byte| match byte {
            b'"' | b'\\' => out.push([b'\\', byte]),
            b'\x08' => out.push("\\b"),
            b'\x0c' => out.push("\\f"),
            b'\n' => out.push("\\n"),
            b'\r' => out.push("\\r"),
            b'\t' => out.push("\\t"),
            ..b' ' => write!(out, "\\u{byte:04x}"),
            _ => out.push([byte]),
        })
    })
}

/// Snowflake's 16 digits or, except in a cast, 17 where those would read back as another float.
fn print_float(value: f64, layout: Layout, out: &mut Writer) -> Result<()> {
    if value.is_nan() {
        return out.push("NaN");
    }
    if value.is_infinite() {
        return out.push(if value < 0.0 { "-Infinity" } else { "Infinity" });
    }
    let is_enough = matches!(layout, Layout::Cast)
        || decimal::with_text(format_args!("{value:.15e}"), |text| text.parse().ok())
            == Some(value);
    let decimals = if is_enough { 15 } else { 16 };
    with_exponent(format_args!("{value:.decimals$e}"), |digits, exponent| {
        write!(out, "{digits}e{exponent:+03}")
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use crate::{parse_json, to_text};

    #[test]
    fn a_user_sees_values_indented() {
        let values = parse_json(&StringArray::from(vec![Some("{b: [1, {}], a: 'x'}"), None]));
        let indented = "{\n  \"a\": \"x\",\n  \"b\": [\n    1,\n    {}\n  ]\n}";
        assert_eq!(to_text(&values.unwrap()).unwrap(), vec![Some(indented), None].into());
    }
}
