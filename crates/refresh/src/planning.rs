//! The dataflow plan for a bound query, and what to feed it from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, TableScan};
use foldhash::HashMap;
use snowmelt_catalog::{Id, Object};
use snowmelt_database::read::StoredTable;
use snowmelt_dataflow::{Plan, SourceTable};
use snowmelt_storage::{Projection, TableId};
use snowmelt_types::{Result, Timestamp};

use crate::binding::{Binding, definition};
use crate::frozen::Region;
use crate::sources::Sources;

#[derive(Clone)]
pub struct IncrementalPlan {
    pub plan: Arc<Plan>,
    pub feeds: Vec<Feed>,
    /// What the plan was made for.
    pub sizes: Sizes,
    /// The frozen region whose rows it leaves out, if it does.
    pub leaves_out: Option<String>,
}

/// How many rows each source has.
pub type Sizes = BTreeMap<Id, u64>;

/// Some columns of a source, and the plan's input that they go to.
#[derive(Clone)]
pub struct Feed {
    pub input: usize,
    pub table: Id,
    pub projection: Projection,
}

impl IncrementalPlan {
    pub fn new(query: &LogicalPlan) -> Result<Self> {
        Self::for_sizes(query, &Sizes::new())
    }

    /// Plans as if the sources had these sizes, where they are given.
    pub fn for_sizes(query: &LogicalPlan, sizes: &Sizes) -> Result<Self> {
        let rows = |table: &StoredTable| sizes.get(&table.id.0).copied().unwrap_or(table.rows());
        let tables = RefCell::new(HashMap::default());
        let identify = |scan: &TableScan| {
            let table = StoredTable::of(scan)?;
            tables.borrow_mut().insert(table.id.0, table.clone());
            Some(SourceTable { id: table.id.0, rows: rows(&table) })
        };
        let plan = Arc::new(Plan::new(query, &identify)?);
        let tables = tables.into_inner();
        let feeds = plan.sources().map(|(input, source)| {
            let projection = tables[&source.table].projection(&source.columns);
            Feed { input, table: source.table, projection }
        });
        let sizes = tables.iter().map(|(id, table)| (*id, rows(table))).collect();
        Ok(Self { feeds: feeds.collect(), plan, sizes, leaves_out: None })
    }

    /// Plans a table's stored definition for these sizes, and perhaps without a frozen region.
    pub fn again(
        object: &Arc<Object>,
        sources: &Sources,
        sizes: &Sizes,
        leaves_out: Option<String>,
    ) -> Result<Self> {
        let (binding, mut query) = Binding::new(object, sources)?;
        if let Some(region) = &leaves_out {
            query = Region::new(
                region,
                (&object.owner, definition(object)?),
                &binding.layout,
                sources,
            )?
            .active_part(query)?;
        }
        Ok(Self { leaves_out, ..Self::for_sizes(&query, sizes)? })
    }

    /// Tables are often empty when a pipeline is created. Since each new plan needs this much growth,
    /// all the rebuilds together cost little more than the last.
    pub fn is_outgrown(&self, sources: &Sources) -> bool {
        const GROWTH: u64 = 8;
        const SMALL: u64 = 1000;
        let has_grown = |(id, planned): (&Id, &u64)| {
            let table = sources.of(*id).snapshot.table(TableId(*id));
            table.is_ok_and(|table| table.row_count(Timestamp::MAX) > GROWTH * SMALL.max(*planned))
        };
        self.plan.depends_on_sizes() && self.sizes.iter().any(has_grown)
    }
}
