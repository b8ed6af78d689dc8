//! ROW_NUMBER, RANK and DENSE_RANK in a plain query.
//!
//! Under a condition such as `QUALIFY ROW_NUMBER() ... = 1`, `top_k` drops most rows before they are sorted.
//! `ranks` then numbers the sorted rows, which DataFusion does slowly when partitions are many and small.

mod ranks;
mod top_k;

pub use self::ranks::own_ranks;
pub use self::top_k::{TopKPlanner, top_ks};
