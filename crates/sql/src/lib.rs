//! SQL text to statements, and queries to DataFusion plans with Snowflake's meaning.
//!
//! This crate is internal; programs use `snowmelt`. A [`Splitter`] cuts a script into sources,
//! and [`parse`] turns each into a [`statement::Statement`]. No clause is ever dropped: it is in
//! the statement, or it is refused by name. Every position is a position in the whole script.

pub mod bind;
mod column_type;
mod duration;
pub mod mentions;
pub mod names;
mod nesting;
pub mod overload;
mod parse;
mod split;
pub mod statement;
pub mod strict;

pub use column_type::column_type;
pub use duration::parse_duration;
pub use parse::{
    Parsed, Variables, number_parameters, parse, parse_block, parse_column_type, parse_expression,
    parse_function_body, parse_in, parse_location, parse_name, parse_overload, parse_query,
    parse_routine, select_of, without_secrets, write_identifier, write_string,
};
pub use split::{Source, Splitter};
pub use sqlparser::ast;
use sqlparser::tokenizer;
