//! Values as Snowflake's protocols write them: types, results in JSON and Arrow, and bindings.

mod arrow;
mod bindings;
mod json;
mod pages;
mod statistics;
mod types;

pub use self::bindings::{Bindings, bound_values};
pub use self::pages::Pages;
pub use self::statistics::statistics;
pub use self::types::{SEVERAL_DONE, row_type, several_row_type, text_row_type};

/// How a job's rows are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    DriverArrow,
    DriverJson,
    Api,
    /// The SQL API, with each value as a user would see it.
    ApiText,
}
