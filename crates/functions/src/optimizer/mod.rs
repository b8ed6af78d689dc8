//! What plain queries and dataflows both add to DataFusion's logical optimiser.

mod apart;
mod cardinality;
mod pushdown;
mod ranges;
pub mod ranks;
mod subplan;

pub use self::apart::{OptimizedSubplan, optimize_apart};
pub use self::cardinality::{Cardinality, selectivity};
pub use self::pushdown::PushDownFilters;
pub use self::ranges::{
    Difference, Interval, Sides, ascending, inequality, intervals, small_literal,
};
pub use self::subplan::{Subplan, SubplanKey, any_node, subplans};
