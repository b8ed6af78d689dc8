//! Which columns of a result are NOT NULL columns of tables. Drivers tell their users.

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};

use super::StoredTable;

/// A flag for each column. It may say no where there can be no NULL.
pub fn never_null(plan: &LogicalPlan) -> Vec<bool> {
    let mut flags = snowmelt_types::with_deep_stack(|| match plan {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
            let provider = source_as_provider(&scan.source).ok();
            provider
                .and_then(|it| Some(it.downcast_ref::<StoredTable>()?.never_null()))
                .unwrap_or_default()
        }
        LogicalPlan::Projection(projection) => {
            let below = never_null(&projection.input);
            let of =
                |expr: &Expr| match if let Expr::Alias(alias) = expr { &*alias.expr } else { expr }
                {
                    Expr::Column(column) => projection
                        .input
                        .schema()
                        .maybe_index_of_column(column)
                        .is_some_and(|at| below[at]),
                    _ => false,
                };
            projection.expr.iter().map(of).collect()
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            [never_null(&join.left), never_null(&join.right)].concat()
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Left => never_null(&join.left),
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_) => plan.inputs().into_iter().flat_map(never_null).collect(),
        _ => Vec::new(),
    });
    flags.resize(plan.schema().fields().len(), false);
    flags
}
