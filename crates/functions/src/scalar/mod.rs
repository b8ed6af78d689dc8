//! Scalar functions: a table for each topic, whose entries build a call from its arguments.

mod array_search;
mod arrays;
mod bitwise;
mod bucket;
mod call;
mod conditional;
mod context;
mod conversion;
mod date_math;
mod date_parts;
mod digest;
mod encoding;
mod from_parts;
mod hash;
mod notification;
mod numeric;
mod objects;
mod path;
mod pattern;
mod random;
mod regexp;
mod rounding;
mod search;
mod semi_structured;
mod similarity;
#[cfg(test)]
mod tests;
mod text;
mod time_zone;
mod unit;
mod url;
mod variant_types;

use std::collections::HashMap;
use std::sync::LazyLock;

use snowmelt_types::{Namespace, Result, Timestamp};

use self::call::Call;
pub(crate) use self::conditional::paired;
pub use self::conditional::{choose, repeats_first_argument};
pub use self::context::{advances, clock_at};
pub(crate) use self::date_math::add_days;
pub use self::date_math::add_interval;
pub(crate) use self::hash::hash;
pub use self::path::get;
pub(crate) use self::semi_structured::container;
pub(crate) use self::text::concat;
pub(crate) use self::variant_types::without_json_null;
use crate::Typed;
use crate::signature::{Function, unknown_function};

/// What a function may know of the session.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub now: Timestamp,
    pub namespace: Namespace,
}

type Entry = Function<fn(Call) -> Result<Typed>>;

/// Every function, under its heading in the manual.
pub(crate) const TOPICS: &[(&str, &[Entry])] = &[
    ("Conditional", conditional::FUNCTIONS),
    ("Numbers", numeric::FUNCTIONS),
    ("Bits", bitwise::FUNCTIONS),
    ("Conversion", conversion::FUNCTIONS),
    ("Text", text::FUNCTIONS),
    ("Search", search::FUNCTIONS),
    ("Regular expressions", regexp::FUNCTIONS),
    ("Similarity", similarity::FUNCTIONS),
    ("Encoding", encoding::FUNCTIONS),
    ("Digests", digest::FUNCTIONS),
    ("Date parts", date_parts::FUNCTIONS),
    ("Dates from parts", from_parts::FUNCTIONS),
    ("Date arithmetic", date_math::FUNCTIONS),
    ("Semi-structured data", semi_structured::FUNCTIONS),
    ("Types in a VARIANT", variant_types::FUNCTIONS),
    ("Building arrays", arrays::FUNCTIONS),
    ("Searching and sorting arrays", array_search::FUNCTIONS),
    ("Objects", objects::FUNCTIONS),
    ("Context", context::FUNCTIONS),
    ("Random", random::FUNCTIONS),
    ("Notifications", notification::FUNCTIONS),
];

static BY_NAME: LazyLock<HashMap<&str, &Entry>> = LazyLock::new(|| {
    let entries = TOPICS.iter().flat_map(|(_, entries)| *entries);
    entries.flat_map(|entry| entry.names.iter().map(move |&name| (name, entry))).collect()
});

pub fn is_scalar(name: &str) -> bool {
    BY_NAME.contains_key(name)
}

/// Which argument may be a bare word such as `day`. Pass it to [`scalar`] as a text literal.
pub fn date_part_argument(name: &str) -> Option<usize> {
    BY_NAME.get(name)?.position_of("unit")
}

/// Binds the function called `name`, in capitals.
pub fn scalar(name: &str, args: Vec<Typed>, context: &Context) -> Result<Typed> {
    let function = BY_NAME.get(name).ok_or_else(|| unknown_function(name))?;
    function.check_count(args.len())?;
    let args = crate::collation::for_call(function.name(), args)?;
    (function.build)(Call { name: function.name(), args: args.into(), context })
}
