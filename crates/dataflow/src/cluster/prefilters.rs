//! Filters a source's rows in the coordinator, so that neither those that are dropped nor the columns that
//! only the filter reads have to travel.

use foldhash::HashMap;
use snowmelt_types::Result;

use crate::data::Rows;
use crate::plan::{Operator, Plan};
use crate::profile::Counters;
use crate::render::filter;

type Filter = dyn Fn(&Rows) -> Result<Rows> + Send + Sync;

struct Prefilter {
    apply: Box<Filter>,
    dropped: u64,
}

/// By input.
#[derive(Default)]
pub struct Prefilters(HashMap<usize, Prefilter>);

impl Prefilters {
    pub fn new(plan: &Plan) -> Result<Self> {
        let mut all = Self::default();
        for (input, _) in plan.sources() {
            if let Some(node) = plan.first_filter(input).map(|node| &plan.nodes[node])
                && let Operator::Filter { predicate, outputs } = &node.operator
            {
                let apply = filter(predicate, outputs.clone(), &plan.nodes[node.inputs[0]].types)?;
                all.0.insert(input, Prefilter { apply: Box::new(apply), dropped: 0 });
            }
        }
        Ok(all)
    }

    pub fn apply(&mut self, input: usize, rows: Rows) -> Result<Rows> {
        let Some(filter) = self.0.get_mut(&input) else { return Ok(rows) };
        let passed = (filter.apply)(&rows)?;
        filter.dropped += (rows.len - passed.len) as u64;
        Ok(passed)
    }

    /// Counts the rows of each source that no worker has seen, since the last call.
    pub fn take_counters(&mut self, plan: &Plan) -> Vec<Counters> {
        let mut counters = Vec::new();
        for (input, filter) in &mut self.0 {
            counters.resize(plan.nodes.len(), Counters::default());
            if let Some(node) = plan.node_of_input(*input) {
                counters[node].rows_out = std::mem::take(&mut filter.dropped);
            }
        }
        counters
    }
}
