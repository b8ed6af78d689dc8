//! Guesses how many rows a plan has. A scan's filters are tried on a sample.

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use snowmelt_functions::{Cardinality, selectivity};

use crate::read::StoredTable;

pub fn of(plan: &LogicalPlan, inputs: &[Cardinality]) -> Option<Cardinality> {
    match plan {
        LogicalPlan::TableScan(scan) => of_scan(scan),
        // Nothing says how long its lists are.
        LogicalPlan::Unnest(_) => None,
        _ => Some(Cardinality::of_node(plan, inputs)),
    }
}

fn of_scan(scan: &TableScan) -> Option<Cardinality> {
    let Some(table) = StoredTable::of(scan) else {
        let statistics = source_as_provider(&scan.source).ok()?.statistics()?;
        return Some(Cardinality::of(*statistics.num_rows.get_value()? as f64));
    };
    let guess = || scan.filters.iter().map(selectivity).product();
    Some(
        Cardinality::of(table.rows() as f64)
            .times(table.share_passing(&scan.filters).unwrap_or_else(guess)),
    )
}
