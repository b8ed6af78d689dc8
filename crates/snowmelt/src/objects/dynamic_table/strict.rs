//! What Snowflake would make of a dynamic table, for strict mode.

use snowmelt_catalog::{ConfiguredMode, Kind, Object};
use snowmelt_database::State;
use snowmelt_refresh::binding::{Binding, definition};
use snowmelt_refresh::sources::{Lookup, Sources};
use snowmelt_refresh::unique_keys::unique_key;
use snowmelt_sql::mentions::{Mention, in_statement};
use snowmelt_sql::statement::CreateDynamicTable;
use snowmelt_sql::strict::{Obstacle, Severity, obstacles};
use snowmelt_sql::{parse_function_body, parse_query};
use snowmelt_types::{Error, Result};

use super::ddl::define;
use crate::session::context::StatementContext;

pub fn check_deploys(cx: &StatementContext, create: &CreateDynamicTable) -> Result<()> {
    let state = cx.state()?;
    // The statement itself reports what we refuse too.
    let Ok((object, binding)) = define(cx, &state, create, None) else { return Ok(()) };
    let table = definition(&object)?;
    if table.is_materialized_view {
        let is_one_table = matches!(&binding.lookups[..], [only] if only.object.is_table())
            && in_statement(&table.query.text)
                .iter()
                .filter(|it| matches!(it, Mention::Read(_)))
                .count()
                == 1;
        let is_plain = is_one_table
            && worst(&state, &object, &binding.lookups, 0)
                .is_none_or(|it| it.severity == Severity::Discouraged);
        let problem = "A materialized view reads one table, with no subquery, LIMIT or the like.";
        return if is_plain {
            Ok(())
        } else {
            Err(Error::invalid(problem).with_code("002212", "42601"))
        };
    }
    let is_maintained =
        matches!(table.configured_mode, ConfiguredMode::Incremental | ConfiguredMode::Adaptive);
    let problem = |Obstacle { what, code, .. }, rest: &str| {
        Error::invalid(format!("Snowflake {rest} {what}.")).with_code(code, "0A000")
    };
    match worst(&state, &object, &binding.lookups, 0) {
        Some(found) if found.severity == Severity::Refused => {
            Err(problem(found, "refuses a dynamic table with"))
        }
        Some(found) if found.severity == Severity::FullOnly && is_maintained => {
            Err(problem(found, "cannot refresh incrementally with")
                .with_hint("Use REFRESH_MODE = AUTO or FULL."))
        }
        _ => Ok(()),
    }
}

/// Why Snowflake would refresh a table in full, if it would.
pub fn full_reason(state: &State, object: &std::sync::Arc<Object>, depth: usize) -> Option<String> {
    let least = match object.dynamic()?.configured_mode {
        ConfiguredMode::Full => return Some("REFRESH_MODE = FULL".into()),
        ConfiguredMode::Auto => Severity::Discouraged,
        _ => Severity::FullOnly,
    };
    let (binding, _) = Binding::new(object, &Sources::new(state.clone())).ok()?;
    worst(state, object, &binding.lookups, depth)
        .filter(|it| it.severity >= least)
        .map(|it| it.what)
}

fn worst(state: &State, object: &Object, lookups: &[Lookup], depth: usize) -> Option<Obstacle> {
    // A FULL table further upstream than this shows in the reasons of those between.
    const MAX_DEPTH: usize = 8;
    let table = object.dynamic().filter(|it| !it.is_custom())?;
    let mut found = obstacles(&parse_query(&table.query.text).ok()?);
    let mut refuse = |what: String| found.push(Obstacle::new(Severity::Refused, what));
    if lookups.iter().all(|it| it.object.layout().is_none()) {
        refuse("no base table".into());
    }
    let mut inner = Vec::new();
    for Lookup { name, object: read, is_boundary } in lookups {
        match &read.kind {
            Kind::View(view) => {
                inner.extend(parse_query(&view.query.text).iter().flat_map(obstacles));
                if !is_boundary && reads_dynamic_table(state, &view.query) {
                    refuse(format!(
                        "the view '{name}' over a dynamic table, outside a refresh boundary"
                    ));
                }
            }
            Kind::Function(function) => inner.extend(
                function
                    .parse()
                    .and_then(|it| parse_function_body(&it.body))
                    .iter()
                    .flat_map(obstacles),
            ),
            Kind::ExternalTable(_) | Kind::Stage(_) => {
                refuse(format!("the external table '{name}' as a source"))
            }
            Kind::DynamicTable(upstream) if upstream.is_materialized_view => {
                refuse(format!("the materialized view '{name}' as a source"))
            }
            Kind::DynamicTable(upstream)
                if depth < MAX_DEPTH
                    && upstream.frozen_where.is_none()
                    && full_reason(state, read, depth + 1).is_some() =>
            {
                let has_key = unique_key(&Sources::new(state.clone()), read).is_some();
                let severity = if has_key { Severity::Discouraged } else { Severity::FullOnly };
                inner.push(Obstacle {
                    code: "091941",
                    ..Obstacle::new(severity, format!("the upstream table '{name}', which is FULL"))
                });
            }
            Kind::Database
            | Kind::Schema
            | Kind::Table(_)
            | Kind::DynamicTable(_)
            | Kind::Stream(_)
            | Kind::Procedure(_)
            | Kind::Sequence(_)
            | Kind::FileFormat(_)
            | Kind::Pipe(_)
            | Kind::Secret(_)
            | Kind::Source(_)
            | Kind::Task(_)
            | Kind::Tag(_)
            | Kind::Policy(_) => {}
        }
    }
    found.into_iter().chain(inner).rev().max_by_key(|it| it.severity)
}

fn reads_dynamic_table(state: &State, view: &snowmelt_catalog::Definition) -> bool {
    let is_bounded = view.text.to_ascii_uppercase().contains("DYNAMIC_TABLE_REFRESH_BOUNDARY");
    let is_dynamic = |name| {
        view.namespace
            .qualify(&name)
            .ok()
            .and_then(|name| state.catalog.find(&name)?.dynamic().map(drop))
            .is_some()
    };
    !is_bounded
        && in_statement(&view.text)
            .into_iter()
            .any(|it| matches!(it, Mention::Read(name) if is_dynamic(name.clone())))
}
