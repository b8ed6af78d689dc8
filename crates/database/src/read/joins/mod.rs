//! Plans the joins of a plain query by the sizes of their inputs, of which DataFusion knows little.
//!
//! One pass from the leaves up guesses each plan's rows, puts inner joins in order, and marks each join's
//! inputs with their sizes, so that the smaller is hashed. That one also hands its keys to the scans
//! beneath the other, which then skip the rows that cannot match. No result depends on a guess.

mod estimate;
mod input;
mod order;
mod runtime_filter;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Join, JoinType, LogicalPlan};
use snowmelt_functions::{Cardinality, to_datafusion};
use snowmelt_types::{Interrupt, Sizes};

use self::input::SizedInput;
pub use self::input::SizedInputPlanner;
use self::order::Region;
pub use self::runtime_filter::RuntimeFilter;
use super::StoredTable;

/// A plan, and about how many rows it has if that can be said.
struct Estimated {
    plan: LogicalPlan,
    size: Option<Cardinality>,
}

/// For a plan that is already optimised. It may read a few rows of each table, and so blocks.
pub fn plan_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_large = |node: &LogicalPlan| {
        let table =
            if let LogicalPlan::TableScan(scan) = node { StoredTable::of(scan) } else { None };
        Ok(table.is_some_and(|table| table.rows() as usize >= Sizes::current().partition_rows))
    };
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? || !plan.exists(is_large)? {
        return Ok(plan);
    }
    Ok(arrange(plan)?.plan)
}

fn arrange(plan: LogicalPlan) -> Result<Estimated> {
    Interrupt::check().map_err(to_datafusion)?;
    // Keys that one round had would filter the next.
    if matches!(plan, LogicalPlan::RecursiveQuery(_)) {
        return Ok(Estimated { plan, size: None });
    }
    match Region::of(&plan) {
        Some(region) => region.join(),
        None => arrange_as_written(plan),
    }
}

fn arrange_as_written(plan: LogicalPlan) -> Result<Estimated> {
    let mut sizes = Vec::new();
    let plan = plan.map_children(|input| {
        let Estimated { plan, size } = arrange(input)?;
        sizes.push(size);
        Ok(Transformed::yes(plan))
    });
    let plan = plan?.data;
    let Some(sizes) = sizes.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok(Estimated { plan, size: None });
    };
    let size = estimate::of(&plan, &sizes);
    let plan = match plan {
        LogicalPlan::Join(join) => with_sizes(join, [sizes[0], sizes[1]])?,
        other => other,
    };
    Ok(Estimated { plan, size })
}

fn with_sizes(mut join: Join, sizes: [Cardinality; 2]) -> Result<LogicalPlan> {
    use JoinType::*;
    if join.on.is_empty() {
        return Ok(LogicalPlan::Join(join));
    }
    let hashed = usize::from(sizes[0].rows > sizes[1].rows);
    let drops_unmatched = match join.join_type {
        Inner | LeftSemi | RightSemi => true,
        Left | LeftAnti | LeftMark => hashed == 0,
        Right | RightAnti | RightMark => hashed == 1,
        Full => false,
    };
    let mut inputs = [(join.left, sizes[0]), (join.right, sizes[1])]
        .map(|(plan, size)| SizedInput::new(Arc::unwrap_or_clone(plan), size.rows));
    // A side that has all its keys would pass every row of the other.
    if drops_unmatched && !join.null_aware && sizes[hashed].share() < 1.0 {
        let [left, right] = &mut inputs;
        let (held, probing) = if hashed == 0 { (left, right) } else { (right, left) };
        for (left, right) in &join.on {
            let (key, probe) = if hashed == 0 { (left, right) } else { (right, left) };
            runtime_filter::connect(held, key, probing, probe)?;
        }
    }
    [join.left, join.right] = inputs.map(|input| Arc::new(input.into_plan()));
    Ok(LogicalPlan::Join(join))
}
