//! Lowers each subplan once, with all the columns that its readers ask for.
//!
//! What they ask for shows only as they are lowered. So a query with subplans is lowered twice: first
//! from the readers down, to learn those columns, and then from the subplans up.

use std::collections::BTreeSet;

use arrow::array::new_empty_array;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use snowmelt_functions::{Cardinality, OptimizedSubplan, Subplan};
use snowmelt_types::{Error, Result};

use super::NodeId;
use super::builder::Builder;
use super::lower::Lowering;

pub struct Shared {
    pub size: Cardinality,
    columns: BTreeSet<usize>,
    /// None during the first lowering.
    node: Option<NodeId>,
}

impl Lowering<'_> {
    /// Readies the subplans for lowering these columns of `root`.
    pub fn subplans(
        &mut self,
        subplans: &[OptimizedSubplan],
        root: &LogicalPlan,
        columns: &[usize],
    ) -> Result<()> {
        if subplans.is_empty() {
            return Ok(());
        }
        for OptimizedSubplan { key, plan, .. } in subplans {
            let size = self.estimate(plan);
            self.shared.insert(*key, Shared { size, columns: BTreeSet::new(), node: None });
        }
        self.lower(root, columns)?;
        for subplan in subplans.iter().rev() {
            self.lower_subplan(subplan)?;
        }
        self.builder = Builder::default();
        for subplan in subplans {
            let node = self.lower_subplan(subplan)?;
            self.shared.entry(subplan.key).and_modify(|shared| shared.node = Some(node));
        }
        Ok(())
    }

    fn lower_subplan(&mut self, subplan: &OptimizedSubplan) -> Result<NodeId> {
        let columns = Vec::from_iter(self.shared[&subplan.key].columns.iter().copied());
        self.lower(&subplan.plan, &columns)
    }

    pub fn scan_subplan(
        &mut self,
        scan: &TableScan,
        subplan: &Subplan,
        columns: &[usize],
    ) -> Result<NodeId> {
        let unplanned = || Error::internal("a subplan lacks what its reader needs");
        let shared = self.shared.get_mut(&subplan.key()).ok_or_else(unplanned)?;
        let Some(node) = shared.node else {
            shared.columns.extend(columns);
            let empty = |at: &usize| new_empty_array(scan.projected_schema.field(*at).data_type());
            return self.builder.constant(columns.iter().map(empty).collect(), 0);
        };
        let place = |column| shared.columns.iter().position(|kept| kept == column);
        let places = columns.iter().map(place).collect::<Option<Vec<_>>>();
        self.builder.select(node, places.ok_or_else(unplanned)?)
    }
}
