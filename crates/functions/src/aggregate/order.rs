//! Orders the rows of an aggregate by one more argument, whose bytes sort as its keys do.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr};
use snowmelt_types::Result;

use super::{BINARY, Percentile, encode_rows, udaf};
use crate::Typed;
use crate::kernel::kernel;

/// Makes the call of `function` on `args` take its rows in this order.
pub fn order_by(
    function: &mut Arc<AggregateUDF>,
    args: &mut Vec<Expr>,
    order: Vec<SortExpr>,
) -> Result<()> {
    // A percentile sorts its values upwards anyway.
    let is_implied = matches!(&order[..], [key] if key.asc && Some(&key.expr) == args.first())
        && Percentile::of(function).is_some();
    if order.is_empty() || is_implied {
        return Ok(());
    }
    let options = |key: &SortExpr| SortOptions::new(!key.asc, key.nulls_first);
    let options: Vec<_> = order.iter().map(options).collect();
    // The kernel takes any Arrow type, and so need not be told which.
    let keys = order.into_iter().map(|key| Typed::of(key.expr, None));
    let joined = kernel("SORT_KEY", BINARY, keys).run_with(options, |batch, options| {
        let rows = encode_rows(batch, options.iter().copied())?;
        batch.strict_in(0).map_text(|row, out| out.push(rows.row(row)))
    })?;
    args.push(joined.expr);
    *function = udaf::with_sort_key(function)?;
    Ok(())
}
