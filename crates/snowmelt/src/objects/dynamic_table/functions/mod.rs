//! The table functions of INFORMATION_SCHEMA that describe dynamic tables, across all databases.

pub mod graph;
pub mod operators;
pub mod refreshes;
pub mod tables;

use serde_json::{Value as Json, json};
use snowmelt_catalog::{Lag, Suspension};
use snowmelt_database::output::Listing;
use snowmelt_refresh::graph_history::Scheduling;
use snowmelt_types::QualifiedName;

/// The columns that the lists of tables start with.
fn named<T>(items: &[T], name: fn(&T) -> &QualifiedName) -> Listing<'_, T> {
    Listing::of(items)
        .text("NAME", |item| name(item).name.clone())
        .text("SCHEMA_NAME", |item| name(item).schema.clone())
        .text("DATABASE_NAME", |item| name(item).database.clone())
}

/// Lags may be shorter than a second.
fn seconds(millis: Option<u64>) -> Option<f64> {
    millis.map(|millis| millis as f64 / 1000.0)
}

fn lag_type(lag: Lag) -> Option<String> {
    match lag {
        Lag::Millis(_) => Some("USER_DEFINED".into()),
        Lag::Downstream => Some("DOWNSTREAM".into()),
        Lag::SchedulerDisabled => None,
    }
}

fn scheduling_state(scheduling: &Scheduling) -> Json {
    let mut state = json!({ "state": scheduling.state() });
    if let Some(suspension) = scheduling.suspension {
        let (code, why) = match suspension {
            Suspension::User => ("USER_SUSPENDED", "was suspended by a user"),
            Suspension::Cloned => ("CLONED_AUTO_SUSPENDED", "is a clone, which starts suspended"),
            Suspension::Errors => {
                ("SUSPENDED_DUE_TO_ERRORS", "failed five scheduled refreshes in a row")
            }
        };
        let (prefix, table) = match &scheduling.upstream {
            Some(name) => ("UPSTREAM_", format!("The upstream table '{name}'")),
            None => ("", "The table".into()),
        };
        state["reason_code"] = format!("{prefix}{code}").into();
        state["reason_message"] = format!("{table} {why}.").into();
    }
    for (key, time) in
        [("suspended_on", scheduling.suspended_on), ("resumed_on", scheduling.resumed_on)]
    {
        if let Some(time) = time {
            state[key] = time.to_string().into();
        }
    }
    state
}
