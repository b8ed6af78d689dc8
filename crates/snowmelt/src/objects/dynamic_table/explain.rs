//! EXPLAIN: how a query would be kept current, and what that has cost.

use std::time::Duration;

use snowmelt_catalog::Object;
use snowmelt_database::output::{Listing, Output};
use snowmelt_dataflow::OperatorProfile;
use snowmelt_refresh::binding::{Binding, definition};
use snowmelt_refresh::planning::IncrementalPlan;
use snowmelt_refresh::sources::Sources;
use snowmelt_sql::statement::{Explain, ObjectKind, Privilege};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result};

use super::ddl::define;
use crate::session::context::StatementContext;

pub fn explain(cx: &StatementContext, explain: &Explain) -> Result<Output> {
    let state = cx.state()?;
    let (maintenance, full_reason) = match explain {
        Explain::Query(query) => {
            let bound =
                cx.describe_with(&state, &cx.session.namespace, |binder| binder.query(query))?;
            (Some(IncrementalPlan::new(&bound.plan)), None)
        }
        Explain::CreateDynamicTable(create) => {
            (define(cx, &state, create, None)?.1.maintenance, None)
        }
        Explain::DynamicTable(name) | Explain::Analyze(name) => {
            let name = cx.session.namespace.qualify(name)?;
            let object =
                cx.resolve(&state.catalog, ObjectKind::DynamicTable, &name, Privilege::Monitor)?;
            if definition(object)?.is_custom() {
                return Output::line("plan", "Refresh mode: CUSTOM_INCREMENTAL");
            }
            if let Explain::Analyze(_) = explain {
                return analyze(cx, object, &name);
            }
            let (binding, _) = Binding::new(object, &Sources::new(state.clone()))?;
            (binding.maintenance.transpose()?.map(Ok), definition(object)?.full_reason.clone())
        }
    };
    let text = match maintenance {
        Some(Ok(IncrementalPlan { plan, .. })) => format!("Refresh mode: INCREMENTAL\n{plan}"),
        Some(Err(why)) if why.kind() != ErrorKind::Unsupported => return Err(why),
        Some(Err(why)) => format!("Refresh mode: FULL\n{}", why.message()),
        None => format!("Refresh mode: FULL\n{}", full_reason.unwrap_or_default()),
    };
    Listing::of(&Vec::from_iter(text.lines())).text("plan", |line| line.to_string()).finish()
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
