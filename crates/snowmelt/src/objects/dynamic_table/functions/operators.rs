//! DYNAMIC_TABLE_OPERATOR_STATS: what each operator of a table's plan has done.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use snowmelt_database::output::Listing;
use snowmelt_dataflow::OperatorProfile;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{ObjectKind, Privilege};
use snowmelt_types::{ColumnType, Error, Result};

use crate::objects::table_function::{Arguments, fetched};
use crate::session::services::Services;

struct Operator {
    profile: OperatorProfile,
    /// Those that read it.
    parents: Vec<usize>,
    refreshes: u64,
}

pub fn operator_stats(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let name = arguments.name("NAME")?.ok_or_else(|| {
        Error::invalid("DYNAMIC_TABLE_OPERATOR_STATS needs NAME => the name of a dynamic table.")
    })?;
    let state = arguments.cx.state()?;
    let id = arguments
        .cx
        .resolve(&state.catalog, ObjectKind::DynamicTable, &name, Privilege::Monitor)?
        .id;
    let is_veiled = super::super::explain::has_veiled_inputs(arguments.cx, &state, id);
    let operators = move || {
        let Some(profile) = services.refresher.profile(id).filter(|_| !is_veiled) else {
            return Vec::new();
        };
        let lines = profile.operators();
        let operator = |line: &OperatorProfile| Operator {
            profile: line.clone(),
            parents: lines
                .iter()
                .filter(|it| it.id == line.id)
                .filter_map(|it| it.parent)
                .collect(),
            refreshes: profile.refreshes(),
        };
        lines.iter().filter(|line| !line.is_repeat).map(operator).collect()
    };
    Ok(fetched(listing, move || ready(Ok(operators()))))
}

fn listing(operators: &[Operator]) -> Listing<'_, Operator> {
    let millis = |time: Duration| Some(time.as_micros() as f64 / 1000.0);
    Listing::of(operators)
        .int("OPERATOR_ID", |it| it.profile.id as u64)
        .json("PARENT_OPERATORS", ColumnType::Array, |it| Some(it.parents.clone().into()))
        .text("OPERATOR", |it| it.profile.text.clone())
        .text("CLAUSE", |it| it.profile.clause.clone())
        .int("LAST_ROWS_IN", |it| it.profile.last.rows_in)
        .int("LAST_ROWS_OUT", |it| it.profile.last.rows_out)
        .float("LAST_TIME_MS", |it| millis(it.profile.last.time))
        .int("TOTAL_ROWS_IN", |it| it.profile.total.rows_in)
        .int("TOTAL_ROWS_OUT", |it| it.profile.total.rows_out)
        .float("TOTAL_TIME_MS", |it| millis(it.profile.total.time))
        .int("STATE_BYTES", |it| it.profile.state_bytes)
        .int("REFRESHES", |it| it.refreshes)
}
