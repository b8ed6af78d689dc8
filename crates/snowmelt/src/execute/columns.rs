//! What a statement would answer with.

use datafusion::common::ScalarValue;
use futures::{StreamExt, stream};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::Statement;
use snowmelt_sql::{Parsed, Source, parse_in};
use snowmelt_types::Result;

use super::{dispatch, side_effects};
use crate::session::context::StatementContext;
use crate::session::details::Details;

/// The columns of a statement that only reads. Nothing is changed, and no query is run.
pub async fn describe_statement(
    cx: &mut StatementContext,
    source: &Source,
    values: Vec<ScalarValue>,
) -> Result<Output> {
    cx.session.login.check(&cx.database.state().catalog)?;
    cx.parameters = values;
    let Parsed { statement, parameters } = parse_in(source, &cx.visible())?;
    cx.parameters.resize(parameters, ScalarValue::Null);
    cx.class = statement.class();
    cx.details = Details { parameters, ..Details::default() };
    let columns = match &statement {
        Statement::Query(query) if side_effects::split(query).is_none() => {
            let bound = cx.bind(&cx.state()?, |binder| binder.query(query))?.0;
            cx.details.never_null = snowmelt_database::read::never_null(&bound.plan);
            bound.columns
        }
        _ if statement.class().only_reports() => {
            dispatch(cx, Parsed { statement, parameters }).await?.columns
        }
        _ => Vec::new(),
    };
    Ok(Output { columns, batches: stream::empty().boxed() })
}
