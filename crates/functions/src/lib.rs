//! Snowflake's types, operators, casts and functions, as typed builders of DataFusion expressions.
//!
//! This crate is internal; programs use `snowmelt`. A builder takes [`Typed`] operands and does all
//! coercion itself, so its result has exactly the type that it states and needs nothing from
//! DataFusion's analyzer. Every expression keeps these promises, on which incremental refresh relies:
//!
//! - Floats are canonical: no negative zero, and one NaN, which equals itself and sorts last.
//! - Fixed-point overflow and division by zero are errors.
//! - An error depends only on its own row: never on what lies under a NULL, nor on the batch.
//! - An aggregate does not depend on the order of its rows.

mod aggregate;
mod arithmetic;
mod batch;
mod calendar;
mod cast;
mod coerce;
mod collation;
mod counters;
mod decimal;
mod error;
mod flatten;
mod identity;
mod kernel;
mod lacking;
mod lambda;
mod like;
#[cfg(test)]
mod manual;
mod operator;
mod optimizer;
mod row_pattern;
mod scalar;
mod seal;
mod settings;
mod signature;
mod sql_text;
mod typed;
mod variant;
pub mod views;
mod zone;

pub use aggregate::{
    Aggregate, Average, ExactSum, Halves, Neighbours, Percentile, Spread, aggregate, finish_avg,
    finish_sum, is_aggregate,
};
pub use aggregate::{WithinGroup, lacks_order, order_by, within_group};
pub use arithmetic::{canonical_float, float_of, negate, sortable};
pub use batch::Batch;
pub use calendar::Moment;
pub use cast::{TimeFormat, assign, cast, cast_array, cast_value, to_text, try_cast};
pub use coerce::{common_type, comparable, condition, unify};
pub use collation::{Collation, collate};
pub use counters::{INPUT_NUMBER_TYPE, input_number, is_input_number, wrapped_count};
pub use error::{from_datafusion, to_datafusion};
pub use flatten::{ElementPart, Flatten};
pub use identity::{hash_aggregate, hash_function};
pub use kernel::{may_fail, may_reject};
pub use lacking::refusal;
pub use lambda::{HigherOrder, Lambda};
pub use like::like;
pub use operator::{Operator, binary};
pub use optimizer::{Cardinality, selectivity};
pub use optimizer::{Difference, Interval, Sides, ascending, inequality, intervals, small_literal};
pub use optimizer::{OptimizedSubplan, PushDownFilters, Subplan, SubplanKey};
pub use optimizer::{any_node, optimize_apart, ranks, subplans};
pub use row_pattern::{AfterMatch, MatchPart, MatchedRows, Pattern, RowPattern};
pub use scalar::{
    Context, add_interval, advances, choose, clock_at, date_part_argument, get, is_scalar,
    repeats_first_argument, scalar,
};
pub use seal::{MAX_NESTED_CASES, Size, replace_across_seals, seal};
pub use settings::TimeSettings;
pub use signature::function_names;
pub use sql_text::sql_text;
pub use typed::{Typed, number_literal, text_literal};
pub use variant::{
    Duplicates, JsonError, JsonProblem, Layout, Value, parse_json, parse_value,
    print as print_value, variant_column,
};
