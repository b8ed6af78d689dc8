//! The table functions, by name.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::common::ScalarValue;
use futures::{StreamExt, stream};
use snowmelt_catalog::{AccountKey, INFORMATION_SCHEMA, SHARED_DATABASE};
use snowmelt_database::read::computed;
use snowmelt_sql::bind::{GENERATED_ROW, Relation, misspelt_table_function};
use snowmelt_sql::statement::AccountKind;
use snowmelt_types::{Column, ColumnType, Error, ErrorKind, ObjectName, QualifiedName, Result};

use crate::objects::pipeline::pipeline_graph;
use crate::objects::table_function::Arguments;
use crate::objects::{access, activity, alert, dynamic_table, messages, policy, stage, tag, task};
use crate::session::resolver::Resolver;
use crate::session::services::Services;

type Function = fn(Arc<Services>, &mut Arguments) -> Result<Relation>;

/// Those that ACCOUNT_USAGE also has as views.
fn history(name: &str) -> Option<Function> {
    Some(match name {
        "ALERT_HISTORY" => alert::alert_history,
        "COMPLETE_TASK_GRAPHS" => task::complete_graphs,
        "COPY_HISTORY" => stage::copy_history,
        "DYNAMIC_TABLE_REFRESH_HISTORY" => dynamic_table::refresh_history,
        "NOTIFICATION_HISTORY" => messages::notification_history,
        "QUERY_HISTORY" => activity::query_history,
        "TAG_REFERENCES" => tag::tag_references,
        "TASK_HISTORY" => task::task_history,
        _ => return None,
    })
}

/// A view of the database SNOWFLAKE.
pub fn shared_view(resolver: &Resolver, name: &QualifiedName) -> Result<Relation> {
    let services = resolver.cx.services.clone();
    let shared = AccountKey::new(AccountKind::SharedDatabase, SHARED_DATABASE);
    resolver
        .cx
        .rights(&resolver.state.catalog)
        .authorize_on(&shared, &"IMPORTED PRIVILEGES".into())?;
    match (&*name.schema, &*name.name) {
        ("ACCOUNT_USAGE", view) if let Some(function) = history(view) => function(
            services,
            &mut Arguments {
                given: Vec::new(),
                cx: resolver.cx,
                now: resolver.now,
                is_for_view: true,
            },
        ),
        ("TELEMETRY", "EVENTS" | "EVENTS_VIEW") => Ok(messages::events(services)),
        _ => Err(Error::unsupported(name)),
    }
}

pub fn table_function(
    services: &Arc<Services>,
    name: &ObjectName,
    mut arguments: Arguments,
) -> Result<Relation> {
    let function: Function = match &*name.name {
        "DYNAMIC_TABLES" => dynamic_table::dynamic_tables,
        "DYNAMIC_TABLE_GRAPH_HISTORY" => dynamic_table::history_of_graph,
        "DYNAMIC_TABLE_OPERATOR_STATS" => dynamic_table::operator_stats,
        "TASK_DEPENDENTS" => task::dependents,
        "CURRENT_TASK_GRAPHS" => task::current_graphs,
        "QUERY_HISTORY_BY_SESSION" => activity::session_history,
        "PIPELINE_GRAPH" => pipeline_graph,
        "ACCESS_DENIALS" => access::access_denials,
        "POLICY_REFERENCES" => policy::policy_references,
        "GENERATOR" => generator,
        other => history(other).ok_or_else(|| {
            let refused = || Error::unsupported(format_args!("the table function {name}"));
            misspelt_table_function(other).unwrap_or_else(refused)
        })?,
    };
    let schema = name.schema.as_deref().or(arguments.cx.session.namespace.schema.as_deref());
    if schema != Some(INFORMATION_SCHEMA) && name.name != "GENERATOR" {
        return Err(Error::new(ErrorKind::NotFound, format!("Unknown table function {name}."))
            .with_hint(format!("Write {INFORMATION_SCHEMA}.{}.", name.name)));
    }
    let relation = function(services.clone(), &mut arguments)?;
    arguments.finish(name).map(|()| relation)
}

/// Rows that have nothing but a hidden number, which SEQ4 and its kin read.
fn generator(_: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    const BATCH_ROWS: i64 = 8192;
    if arguments.take("TIMELIMIT", ColumnType::Float)?.is_some() {
        return Err(Error::unsupported("GENERATOR with a TIMELIMIT"));
    }
    let Some(ScalarValue::Int64(Some(count @ 0..))) =
        arguments.take("ROWCOUNT", ColumnType::Int)?
    else {
        return Err(Error::invalid("GENERATOR needs ROWCOUNT => a number that is not negative."));
    };
    let numbers = move |first: i64| {
        let numbers =
            Int64Array::from_iter_values(first..count.min(first.saturating_add(BATCH_ROWS)));
        Ok(RecordBatch::try_from_iter([(GENERATED_ROW, Arc::new(numbers) as ArrayRef)])?)
    };
    let columns = vec![Column::new(GENERATED_ROW, ColumnType::Int)];
    let open = move || stream::iter((0..count).step_by(BATCH_ROWS as usize).map(numbers)).boxed();
    let relation = Box::new(computed(columns, count as usize, open));
    Ok(Relation::Hiding { relation, hidden: vec![GENERATED_ROW.into()] })
}
