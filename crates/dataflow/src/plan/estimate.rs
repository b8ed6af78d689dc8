//! Guesses how many rows a plan has, from its tables' sizes alone. A plan outlives any finer
//! statistics, and only the order of joins depends on the guess.

use datafusion::logical_expr::LogicalPlan;
use snowmelt_functions::{Cardinality, Subplan};

use super::lower::Lowering;

impl Lowering<'_> {
    pub fn estimate(&self, plan: &LogicalPlan) -> Cardinality {
        match plan {
            LogicalPlan::TableScan(scan) if let Some(subplan) = Subplan::of(scan) => {
                self.shared[&subplan.key()].size
            }
            LogicalPlan::TableScan(scan) => {
                Cardinality::of((self.identify)(scan).map_or(0, |table| table.rows) as f64)
            }
            _ => {
                let inputs = plan.inputs().into_iter().map(|input| self.estimate(input));
                Cardinality::of_node(plan, &Vec::from_iter(inputs))
            }
        }
    }
}
