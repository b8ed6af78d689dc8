//! ALTER DYNAMIC TABLE ... REFRESH.

use std::fmt;

use snowmelt_catalog::{AccessControl, Id, wrong_kind};
use snowmelt_database::output::{Listing, Output};
use snowmelt_refresh::history::Trigger;
use snowmelt_refresh::job::{Action, RefreshStats};
use snowmelt_refresh::run::{self, Done, Report};
use snowmelt_sql::statement::{ObjectKind, Privilege, Refresh};
use snowmelt_types::{Error, ObjectName, Result};

use crate::session::context::StatementContext;

/// Gives the tables that were named. The report says which of them failed.
pub async fn refresh_tables(
    cx: &mut StatementContext,
    names: &[ObjectName],
    if_exists: bool,
) -> Result<(Vec<Id>, Report)> {
    if cx.session.transaction.is_some() {
        return Err(Error::invalid("A dynamic table cannot be refreshed inside a transaction.")
            .with_code("002743", "55000")
            .with_hint("COMMIT first."));
    }
    let state = cx.database.state();
    let catalog = &state.catalog;
    let mut tables = Vec::new();
    for name in names {
        let Some(object) =
            cx.resolve_if_exists(catalog, ObjectKind::Table, name, if_exists, Privilege::Operate)?
        else {
            continue;
        };
        if object.dynamic().is_none() {
            return Err(wrong_kind(&object, ObjectKind::DynamicTable));
        }
        if tables.contains(&object.id) {
            let problem = format!("The dynamic table '{name}' is named twice.");
            return Err(Error::invalid(problem).with_code("002008", "42710"));
        }
        tables.push(object.id);
    }
    if catalog.account.access_control != AccessControl::Off {
        let reached = cx.services.refresher.lineage(&state).graph.refresh_order(&tables);
        for upstream in
            reached.iter().filter(|id| !tables.contains(id)).filter_map(|id| catalog.get(*id))
        {
            cx.authorize(catalog, upstream, Privilege::Operate).map_err(|error| {
                error.context("A dynamic table upstream").with_code("002756", "42501")
            })?;
        }
    }
    let report = run::start(&cx.services.refresher, &tables, Trigger::Manual, None).await?.await?;
    cx.database.save().await?;
    Ok((tables, report))
}

pub async fn refresh_statement(cx: &mut StatementContext, refresh: &Refresh) -> Result<Output> {
    let (tables, report) = refresh_tables(cx, &refresh.names, refresh.if_exists).await?;
    let tables = tables.iter().map(|id| report.of(*id)).collect::<Result<Vec<_>>>()?;
    let changed = tables.iter().filter(|done| done.work.action != Action::NoData);
    cx.committed = changed.map(|done| done.at).max();
    let had_data = report.refreshed().any(|done| done.work.action != Action::NoData);
    let count = if had_data { report.refreshed().count() as u64 } else { 0 };
    Listing::of(&tables)
        .text("dt_name", |done| done.name.to_string())
        .text("statistics", |done| statistics(done))
        .int("refreshed_dt_count", |_| count)
        .time("data_timestamp", |_| report.data_timestamp)
        .finish()
}

fn statistics(Done { work, .. }: &Done) -> String {
    if work.action == Action::NoData {
        return "No new data".into();
    }
    let RefreshStats { inserted, deleted, reread_reason, .. } = work;
    let mut fields = format!(r#""insertedRows":{inserted},"copiedRows":0,"deletedRows":{deleted}"#);
    if let Some(reason) = reread_reason {
        fields += &format!(r#","rereadReason":{}"#, serde_json::json!(reason));
    }
    format!("{{{fields}}}")
}

/// How a table was brought up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RefreshAction {
    /// No source had changed.
    NoData,
    /// Only the rows that changed were written.
    Incremental,
    /// The query was run again, and replaced the rows.
    Full,
    /// The definition, a source or the release of Snowmelt was replaced, so an incremental table
    /// started again.
    Reinitialize,
    /// The statement of REFRESH USING was run.
    CustomIncremental,
}

impl From<Action> for RefreshAction {
    fn from(action: Action) -> Self {
        match action {
            Action::NoData => Self::NoData,
            Action::Incremental => Self::Incremental,
            Action::Full => Self::Full,
            Action::Reinitialize => Self::Reinitialize,
            Action::Custom => Self::CustomIncremental,
        }
    }
}

impl fmt::Display for RefreshAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NoData => "NO_DATA",
            Self::Incremental => "INCREMENTAL",
            Self::Full => "FULL",
            Self::Reinitialize => "REINITIALIZE",
            Self::CustomIncremental => "CUSTOM_INCREMENTAL",
        })
    }
}
