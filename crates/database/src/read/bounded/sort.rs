//! A sort with a limit keeps its rows in a heap, which cannot spill. With too many for that, it sorts them all.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::Plan;
use crate::memory::Budget;

/// The heap gets a row for each this many bytes of the limit.
const BYTES_PER_ROW: usize = 4 << 10;

pub fn spilling_top_sorts(plan: Plan, budget: &Budget) -> Result<Plan> {
    plan.transform_up(|node| match node.downcast_ref::<SortExec>().zip(node.fetch()) {
        Some((sort, rows)) if rows > budget.limit() / BYTES_PER_ROW => {
            let all = SortExec::new(sort.expr().clone(), sort.input().clone());
            let all = Arc::new(all.with_preserve_partitioning(sort.preserve_partitioning()));
            Ok(Transformed::yes(Arc::new(LocalLimitExec::new(all, rows)) as Plan))
        }
        _ => Ok(Transformed::no(node)),
    })
    .data()
}
