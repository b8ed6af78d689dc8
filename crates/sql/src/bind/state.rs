//! The DataFusion session that optimises and runs bound plans.

use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::Optimizer;
use datafusion::prelude::SessionConfig;
use snowmelt_functions::PushDownFilters;
use snowmelt_types::Sizes;

use super::dependencies::without_dependencies;
use super::guard::GuardFilterTerms;
use super::join_rules::{EqualityKeys, UnmarkJoins};
use super::sorts::physical_rules;

const OMITTED_RULES: [&str; 9] = [
    // These take a function named SUM, MIN or MAX to be DataFusion's own, with its result type.
    "single_distinct_aggregation_to_group_by",
    "eliminate_aggregate_distinct",
    // These look for shapes that the binder never makes.
    "rewrite_set_comparison",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
    "extract_leaf_expressions",
    "push_down_leaf_projections",
    "unions_to_filter",
];

/// Plans carry their own tables and functions, so the state has no catalog and no registry.
/// Cloning it is cheap.
pub fn session_state(partitions: usize, runtime: Arc<RuntimeEnv>) -> SessionState {
    let sizes = Sizes::current();
    let mut config = SessionConfig::new()
        .with_target_partitions(partitions.max(1) * sizes.query_partitions_per_worker)
        .with_batch_size(sizes.query_batch_rows)
        .with_create_default_catalog_and_schema(false);
    // The logical and the physical planner differ on whether a CASE can be NULL.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;
    if let MemoryLimit::Finite(pool) = runtime.memory_pool.memory_limit() {
        let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *for_merging = (*for_merging).min(pool / 32);
    }
    let options = &mut config.options_mut().optimizer;
    options.hash_join_single_partition_threshold_rows = sizes.broadcast_rows;
    options.hash_join_single_partition_threshold = 32 * sizes.broadcast_rows;
    // A dynamic filter outlives one iteration of a recursion, and our scans make no use of one.
    options.enable_dynamic_filter_pushdown = false;
    options.enable_join_dynamic_filter_pushdown = false;
    options.enable_topk_dynamic_filter_pushdown = false;
    options.enable_aggregate_dynamic_filter_pushdown = false;

    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| !OMITTED_RULES.contains(&rule.name()));
    for rule in &mut rules {
        match rule.name() {
            "extract_equijoin_predicate" => *rule = Arc::new(EqualityKeys),
            "push_down_filter" => *rule = Arc::new(PushDownFilters),
            _ => {}
        }
    }
    rules.insert(0, Arc::new(UnmarkJoins));
    let mut physical_rules = physical_rules();
    // It would copy the filters that `PushDownFilters` held back, and our scans take none from it.
    physical_rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_optimizer_rules(without_dependencies(rules))
        .with_physical_optimizer_rules(physical_rules)
        .with_physical_optimizer_rule(Arc::new(GuardFilterTerms))
        .build()
}
