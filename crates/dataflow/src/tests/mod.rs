//! Dataflows are checked from outside: SQL and changes go in, and DataFusion says what must come out.

mod clock;
mod database;
mod errors;
mod explain;
mod operators;
mod queries;
mod restore;
mod sharing;
mod store;
mod view;
mod workers;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Filter, LogicalPlan, ScalarFunctionImplementation, Volatility, create_udf,
    lit,
};

/// `query`, under a filter that calls `watch` with the size of each batch.
/// The filter keeps every row if `keep`, and otherwise none.
fn watched(
    query: LogicalPlan,
    keep: bool,
    watch: impl Fn(usize) + Send + Sync + 'static,
) -> LogicalPlan {
    let body: ScalarFunctionImplementation = Arc::new(move |args| {
        watch(ColumnarValue::values_to_arrays(args)?[0].len());
        Ok(ColumnarValue::Scalar(Some(keep).into()))
    });
    let types = query.schema().fields().iter().map(|field| field.data_type().clone()).collect();
    let function = create_udf("WATCH", types, DataType::Boolean, Volatility::Immutable, body);
    // It reads every column, so that it stays above joins and aggregates.
    let call = function.call(query.schema().columns().into_iter().map(Expr::Column).collect());
    LogicalPlan::Filter(Filter::try_new(call.eq(lit(true)), Arc::new(query)).unwrap())
}
