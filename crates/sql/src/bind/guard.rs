//! Makes `WHERE n <> 0 AND 6 / n > 2` safe. DataFusion evaluates each term for the whole batch, so
//! a term that calls a function is put under a CASE, which shows it only the rows that are left.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

/// Runs after every other rule, since it hides a filter's terms from them.
#[derive(Debug)]
pub struct GuardFilterTerms;

impl PhysicalOptimizerRule for GuardFilterTerms {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let guard = |node: Arc<dyn ExecutionPlan>| {
            let Some(filter) = node.downcast_ref::<FilterExec>() else {
                return Ok(Transformed::no(node));
            };
            let predicate = guard_terms(filter.predicate())?;
            let filter = FilterExecBuilder::from(filter).with_predicate(predicate).build()?;
            Ok(Transformed::yes(Arc::new(filter) as _))
        };
        plan.transform_up(guard).data()
    }

    fn name(&self) -> &str {
        "guard_filter_terms"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// For a filter only: it gives NULL where the predicate may give FALSE.
pub fn guard_terms(predicate: &Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
    let terms = split_conjunction(predicate);
    terms[1..].iter().copied().cloned().try_fold(Arc::clone(terms[0]), |earlier, term| {
        Ok(match term.exists(|part| Ok(part.is::<ScalarFunctionExpr>()))? {
            true => Arc::new(CaseExpr::try_new(None, vec![(earlier, term)], None)?) as _,
            false => Arc::new(BinaryExpr::new(earlier, Operator::And, term)) as _,
        })
    })
}
