//! CLUSTER BY, which tables and dynamic tables check alike.

use snowmelt_catalog::Layout;
use snowmelt_sql::bind::Binder;
use snowmelt_sql::{ast, parse_expression};
use snowmelt_types::Result;

/// A clustering key is only shown back, but must still name columns that exist.
pub fn check_cluster_keys(binder: &Binder, layout: &Layout) -> Result<()> {
    layout.cluster_by.iter().try_for_each(|key| {
        let test = parse_expression(key).map(|key| ast::Expr::IsNull(Box::new(key)));
        let bound = test.and_then(|test| binder.condition_over((&layout.visible(), &[]), &test));
        bound.map(drop).map_err(|error| error.at(None).context("In CLUSTER BY"))
    })
}
