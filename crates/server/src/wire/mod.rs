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
    /// Unless this parameter of the session says JSON.
    DriverArrow(&'static str),
    DriverJson,
    Api(Formatted),
    /// Each value as a user would see it.
    Text,
    /// The same, with the microseconds that the default formats leave out.
    ExactText,
}

/// Which of dates, times, and timestamps without a zone, in the session's and with their own are written in the
/// session's format, and not as numbers.
pub type Formatted = [bool; 5];

/// From the names of the parameters that a request gives.
pub fn formatted(has: impl Fn(&str) -> bool) -> Formatted {
    let timestamp = |own| has(own) || has("TIMESTAMP_OUTPUT_FORMAT");
    [
        has("DATE_OUTPUT_FORMAT"),
        has("TIME_OUTPUT_FORMAT"),
        timestamp("TIMESTAMP_NTZ_OUTPUT_FORMAT"),
        timestamp("TIMESTAMP_LTZ_OUTPUT_FORMAT"),
        timestamp("TIMESTAMP_TZ_OUTPUT_FORMAT"),
    ]
}
