//! EXPLAIN: how a query would be kept current, and what that has cost.

use std::time::Duration;

use snowmelt_catalog::{Id, Object};
use snowmelt_database::State;
use snowmelt_database::output::{Listing, Output};
use snowmelt_dataflow::OperatorProfile;
use snowmelt_refresh::binding::{Binding, definition};
use snowmelt_refresh::planning::IncrementalPlan;
use snowmelt_refresh::sources::{Lookup, Sources};
use snowmelt_sql::statement::{Explain, ObjectKind, Privilege};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result};

use super::ddl::define;
use crate::session::context::StatementContext;
use crate::session::resolver::is_veiled;

pub fn explain(cx: &StatementContext, explain: &Explain) -> Result<Output> {
    let state = cx.state()?;
    let is_veiled;
    let (maintenance, full_reason) = match explain {
        Explain::Query(query) => {
            let resolver = cx.describer(&state);
            let bound = resolver.binder(&cx.session.namespace).query(query)?;
            is_veiled = resolver.uses.borrow().is_veiled;
            (Some(IncrementalPlan::new(&bound.plan)), None)
        }
        Explain::CreateDynamicTable(create) => {
            let (_, binding) = define(cx, &state, create, None)?;
            is_veiled = any_veiled(cx, &state, &binding.lookups);
            (binding.maintenance, None)
        }
        Explain::DynamicTable(name) | Explain::Analyze(name) => {
            let name = cx.session.namespace.qualify(name)?;
            let object =
                cx.resolve(&state.catalog, ObjectKind::DynamicTable, &name, Privilege::Monitor)?;
            if definition(object)?.is_custom() {
                return Output::line("plan", "Refresh mode: CUSTOM_INCREMENTAL");
            }
            is_veiled = has_veiled_inputs(cx, &state, object.id);
            if matches!(explain, Explain::Analyze(_)) && !is_veiled {
                return analyze(cx, object, &name);
            }
            let (binding, _) = Binding::new(object, &Sources::new(state.clone()))?;
            (binding.maintenance.transpose()?.map(Ok), definition(object)?.full_reason.clone())
        }
    };
    let text = match maintenance {
        Some(Ok(_)) if is_veiled => {
            "Refresh mode: INCREMENTAL\nThe plan reads what this role may not see.".into()
        }
        Some(Ok(IncrementalPlan { plan, .. })) => format!("Refresh mode: INCREMENTAL\n{plan}"),
        Some(Err(why)) if why.kind() != ErrorKind::Unsupported => return Err(why),
        Some(Err(why)) => format!("Refresh mode: FULL\n{}", why.message()),
        None => format!("Refresh mode: FULL\n{}", full_reason.unwrap_or_default()),
    };
    Listing::of(&Vec::from_iter(text.lines())).text("plan", |line| line.to_string()).finish()
}

fn any_veiled(cx: &StatementContext, state: &State, inputs: &[Lookup]) -> bool {
    let rights = cx.rights(&state.catalog);
    inputs
        .iter()
        .filter_map(|input| state.catalog.get(input.object.id))
        .any(|input| is_veiled(&rights, input))
}

pub fn has_veiled_inputs(cx: &StatementContext, state: &State, table: Id) -> bool {
    any_veiled(cx, state, cx.services.refresher.lineage(state).inputs(table))
}

/// The plan that is running, with the figures of its last refresh and of all since it started.
fn analyze(cx: &StatementContext, object: &Object, name: &QualifiedName) -> Result<Output> {
    let Some(profile) = cx.services.refresher.profile(object.id) else {
        return Err(Error::invalid(format!("The dynamic table {name} has no operators at work."))
            .with_hint("A table has them after an incremental refresh that read changes. A FULL table has none."));
    };
    let millis = |time: Duration| time.as_micros() as f64 / 1000.0;
    let figure = |of: fn(&OperatorProfile) -> u64| {
        move |it: &OperatorProfile| (!it.is_repeat).then(|| of(it))
    };
    Listing::of(&profile.operators())
        .text("plan", |it| format!("{}{}", "  ".repeat(it.depth), it.text))
        .int("rows_in", figure(|it| it.last.rows_in))
        .int("rows_out", figure(|it| it.last.rows_out))
        .float("ms", |it| (!it.is_repeat).then(|| millis(it.last.time)))
        .int("total_rows_in", figure(|it| it.total.rows_in))
        .int("total_rows_out", figure(|it| it.total.rows_out))
        .float("total_ms", |it| (!it.is_repeat).then(|| millis(it.total.time)))
        .int("state_bytes", figure(|it| it.state_bytes))
        .finish()
}
