//! JSON: values one after another, each of which is a row.

mod documents;
mod frame;
mod parse;
mod reader;
mod writer;

pub use self::reader::{JsonReader, not_an_object};
pub use self::writer::JsonWriter;
