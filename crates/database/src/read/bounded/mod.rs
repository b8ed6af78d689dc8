//! Holds to the memory limit those of DataFusion's operators that would pass it, or fail at it.
//!
//! Most are replaced by a [`substitute`], once the plan is final.

mod batch_size;
mod distinct;
mod join;
mod sort;
mod window;

pub use self::batch_size::{batch_rows, paced_projections, with_batch_rows};
pub use self::distinct::group_distinct_values;
pub use self::join::spilling_join;
pub use self::sort::spilling_top_sorts;
pub use self::window::streaming_windows;
use super::substitute::{Batches, Method, Plan, substitute};
