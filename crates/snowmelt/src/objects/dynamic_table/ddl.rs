//! CREATE and ALTER DYNAMIC TABLE.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use snowmelt_catalog::{
    Account, Catalog, ConfiguredMode, Definition, DynamicTable, Kind, Lag, Layout, Object,
    Properties, Suspension, wrong_kind,
};
use snowmelt_database::cluster_keys::check_cluster_keys;
use snowmelt_database::output::Output;
use snowmelt_database::{Edit, State};
use snowmelt_functions::{any_node, from_datafusion};
use snowmelt_refresh::binding::{Binding, definition};
use snowmelt_refresh::frozen::Region;
use snowmelt_refresh::history::Trigger;
use snowmelt_refresh::lineage::{Lineage, NO_CONSUMER};
use snowmelt_refresh::run::{self, Creation};
use snowmelt_refresh::sources::Sources;
use snowmelt_sql::statement::{
    AlterDynamicTable, CreateDynamicTable, CreateMode, DynamicBody, DynamicTableAction,
    DynamicTableOptions, DynamicTableProperty, Initialize, ObjectKind, Privilege, Property,
    RefreshMode, Scheduler, TargetLag,
};
use snowmelt_types::{Error, ErrorKind, Result};

use super::ddl_text::lag_text;
use super::seed::create_then_refresh;
use crate::objects::{account, iceberg, policy, table};
use crate::session::context::{StatementContext, already_there, created};

/// The table that a statement describes, with its columns and its refresh mode settled. It takes
/// over the id and the columns of `old`.
pub fn define(
    cx: &StatementContext,
    state: &State,
    create: &CreateDynamicTable,
    old: Option<&Object>,
) -> Result<(Object, Binding)> {
    check_clauses(create)?;
    let (text, query) = match &create.body {
        DynamicBody::Query(query) => (&query.text, Some(&query.ast)),
        DynamicBody::Dml(text) => (text, None),
    };
    let mut table = DynamicTable {
        query: Definition {
            text: text.clone(),
            namespace: cx.session.namespace.qualify(&create.name)?.namespace(),
            columns: create.columns.iter().map(Into::into).collect(),
        },
        revision: 0,
        layout: old.and_then(Object::layout).cloned().unwrap_or_else(Layout::default),
        lag: Lag::SchedulerDisabled,
        names_scheduler: false,
        configured_mode: match create.refresh_mode {
            _ if query.is_none() => ConfiguredMode::Custom,
            RefreshMode::Auto | RefreshMode::Custom => ConfiguredMode::Auto,
            RefreshMode::Full => ConfiguredMode::Full,
            RefreshMode::Incremental => ConfiguredMode::Incremental,
            RefreshMode::Adaptive => ConfiguredMode::Adaptive,
        },
        is_incremental: create.refresh_mode != RefreshMode::Full,
        full_reason: None,
        initializes_on_create: create.initialize != Some(Initialize::OnSchedule),
        warehouse: None,
        initialization_warehouse: None,
        frozen_where: None,
        suspension: None,
        last_suspended_on: None,
        resumed_on: None,
        settings: old
            .and_then(Object::dynamic)
            .map_or_else(|| cx.time_settings(&state.catalog), |old| old.settings.clone()),
        is_materialized_view: create.is_materialized_view,
        backfill_from: create
            .backfill
            .as_ref()
            .map(|(name, _)| cx.session.namespace.qualify(name))
            .transpose()?,
        start_at: None,
    };
    table.layout.cluster_by = table::texts(&create.cluster_by);
    set_options(&mut table, &create.options, &state.catalog.account)?;
    let iceberg = iceberg::defined(
        cx,
        &state.catalog,
        &create.name,
        create.options.properties.iceberg.as_deref(),
        None,
    )?;
    if iceberg.as_ref().is_some_and(|it| it.managed().is_none()) {
        return Err(Error::invalid("A dynamic Iceberg table needs CATALOG = 'SNOWFLAKE'."));
    }
    let properties =
        Properties { iceberg, ..Properties::new(&create.options.properties, create.transient)? };
    let kind = Kind::DynamicTable(Box::new(table.clone()));
    let object =
        Arc::new(cx.new_object(&state.catalog, (&create.name, create.mode), properties, kind)?);

    let sources = Sources::new(state.clone());
    let (binding, plan) = match query {
        Some(query) => Binding::of(&object, query, &sources)?,
        None => Binding::new(&object, &sources)?,
    };
    if create.is_materialized_view {
        check_view(&binding, &plan)?;
    }
    table.layout = binding.layout.clone();
    iceberg::check_columns(old.unwrap_or(&object), &table.layout)?;
    match &binding.maintenance {
        Some(Err(why))
            if why.kind() == ErrorKind::Unsupported && create.refresh_mode == RefreshMode::Auto =>
        {
            table.is_incremental = false;
            table.full_reason = Some(why.message().into());
        }
        Some(Err(why)) if why.kind() == ErrorKind::Unsupported => {
            return Err(why
                .clone()
                .with_hint("REFRESH_MODE = AUTO or FULL recomputes it instead."));
        }
        Some(Err(error)) => return Err(error.clone()),
        _ => {}
    }
    for (column, declared) in table.layout.columns.iter_mut().zip(&table.query.columns) {
        column.comment.clone_from(&declared.comment);
    }
    if let Some(region) = region(&object, &table, &sources)? {
        region.check_columns(&plan, &table.layout)?;
    }
    authorize_warehouses(cx, &state.catalog, &create.options)?;
    let mut object = Object { kind: Kind::DynamicTable(Box::new(table)), ..Object::clone(&object) };
    policy::change_policies(cx, state, &mut object, &create.options.properties.policies)?;
    Ok((object, binding))
}

fn authorize_warehouses(
    cx: &StatementContext,
    catalog: &Catalog,
    options: &DynamicTableOptions,
) -> Result<()> {
    [&options.warehouse, &options.initialization_warehouse]
        .iter()
        .try_for_each(|name| cx.rights(catalog).authorize_warehouse(name.as_deref()))
}

fn check_clauses(create: &CreateDynamicTable) -> Result<()> {
    let is_custom = matches!(create.body, DynamicBody::Dml(_));
    let is_frozen = create.options.frozen_where.is_some();
    let misuses = [
        (
            create.refresh_mode != RefreshMode::Auto
                && is_custom != (create.refresh_mode == RefreshMode::Custom),
            "REFRESH USING and REFRESH_MODE = CUSTOM_INCREMENTAL need each other.",
        ),
        (is_custom && is_frozen, "REFRESH USING does not go with FROZEN WHERE."),
        (
            create.backfill.is_some() && !is_custom && !is_frozen,
            "BACKFILL FROM needs FROZEN WHERE or REFRESH USING.",
        ),
        (
            create.start.is_some() && !(is_custom && create.backfill.is_some()),
            "START AT needs BACKFILL FROM and REFRESH USING.",
        ),
    ];
    misuses
        .iter()
        .find(|(is_wrong, _)| *is_wrong)
        .map_or(Ok(()), |(_, problem)| Err(Error::invalid(*problem)))
}

/// A materialized view has to be a function of its tables alone, or reading it would change something.
fn check_view(binding: &Binding, plan: &LogicalPlan) -> Result<()> {
    let is_random = |node: &LogicalPlan| Ok(node.expressions().iter().any(|it| it.is_volatile()));
    let is_undecided = binding.maintenance.as_ref().is_some_and(Result::is_err)
        && any_node(plan, is_random).map_err(from_datafusion)?;
    if binding.reads_clock || is_undecided {
        return Err(Error::invalid("A materialized view cannot depend on the clock or on chance."));
    }
    match binding.lookups.iter().find(|lookup| lookup.object.dynamic().is_some()) {
        Some(lookup) => Err(Error::unsupported(format_args!(
            "a materialized view that reads '{}', which is itself refreshed",
            lookup.name
        ))),
        None => Ok(()),
    }
}

pub async fn create_dynamic_table(
    cx: &mut StatementContext,
    create: &CreateDynamicTable,
) -> Result<Output> {
    let mut state = cx.state()?;
    let existing = cx.resolve_if_exists(
        &state.catalog,
        ObjectKind::Table,
        &create.name,
        true,
        Privilege::Any,
    )?;
    match (
        existing.filter(|old| {
            old.dynamic().is_some_and(|it| it.is_materialized_view == create.is_materialized_view)
        }),
        create.mode,
    ) {
        (Some(old), CreateMode::IfNotExists) => return already_there(&old),
        (Some(_), CreateMode::OrAlter) => {
            return create_or_alter(cx, create).await;
        }
        _ => {}
    }
    let (object, binding) = define(cx, &state, create, None)?;
    let read = binding.lookups.iter().filter(|it| {
        !it.is_boundary
            && it.object.dynamic().is_some()
            && create.initialize != Some(Initialize::OnSchedule)
    });
    // What lies beneath a view is its owner's concern.
    for upstream in read.filter(|it| cx.rights(&state.catalog).sees(&it.object)) {
        cx.authorize(&state.catalog, &upstream.object, Privilege::Operate)
            .map_err(|error| error.with_code("002757", "42501"))?;
    }
    state.catalog.create(object.clone(), create.mode)?;
    let lineage = cx.services.refresher.lineage(&state);
    check_place(&lineage, &object)?;

    let mut status = created(&object);
    if let Some(reason) = &definition(&object)?.full_reason {
        status += &format!(" FULL refresh mode was selected because: {reason}");
    }
    let status = with_warning(status, &lineage, &object);
    let id = object.id;
    let mode = create.mode;
    if create.backfill.is_some() || definition(&object)?.is_custom() {
        return create_then_refresh(cx, &state, create, object).await.and(Output::status(status));
    }
    if create.initialize == Some(Initialize::OnSchedule) {
        let table = object.table_id();
        let add = |edit: &mut Edit| {
            edit.storage.create_table(table);
            Ok(())
        };
        return cx.create(object, mode, add).await.and(Output::status(status));
    }
    let creation = Some(Creation { object, mode });
    let report =
        run::start(&cx.services.refresher, &[id], Trigger::Creation, creation).await?.await?;
    cx.committed = Some(report.of(id)?.at);
    let remark = if create.options.properties.iceberg.is_some() {
        iceberg::publish_new(cx, id).await?
    } else {
        None
    };
    remark.map_or_else(|| Output::status(status), Ok)
}

/// Keeps the object and its rows, and does not refresh it.
async fn create_or_alter(cx: &mut StatementContext, create: &CreateDynamicTable) -> Result<Output> {
    let edit = cx.database.edit().await;
    let name = cx.session.namespace.qualify(&create.name)?;
    let old =
        cx.resolve(&edit.catalog, ObjectKind::DynamicTable, &name, Privilege::Ownership)?.clone();
    let (new, _) = define(cx, &edit.before, create, Some(&old))?;
    let was = definition(&old)?;
    let mut table = definition(&new)?.clone();
    if new.properties.transient != old.properties.transient
        || create.initialize.is_some() && was.initializes_on_create != table.initializes_on_create
    {
        return Err(Error::invalid("CREATE OR ALTER cannot change TRANSIENT or INITIALIZE.")
            .with_hint("Use CREATE OR REPLACE."));
    }
    if was.backfill_from != table.backfill_from || was.is_custom() != table.is_custom() {
        return Err(Error::invalid(
            "CREATE OR ALTER cannot change BACKFILL FROM, or add or remove REFRESH USING.",
        )
        .with_hint("Use CREATE OR REPLACE."));
    }
    let is_same_query = was.query.means_the_same_as(&table.query);
    // A later release may be able to maintain what an earlier one could not, but the mode is settled.
    if is_same_query && was.configured_mode == table.configured_mode && !was.is_incremental {
        table.is_incremental = false;
        table.full_reason.clone_from(&was.full_reason);
    }
    let is_redefined = !is_same_query || was.is_incremental != table.is_incremental;
    table = DynamicTable {
        revision: was.revision + u64::from(is_redefined),
        initializes_on_create: was.initializes_on_create,
        suspension: was.suspension,
        last_suspended_on: was.last_suspended_on,
        resumed_on: was.resumed_on,
        start_at: was.start_at,
        ..table
    };
    let properties = new.properties.replacing(&old.properties, &create.options.properties);
    replace_definition(cx, edit, &old, properties, table).await
}

pub async fn alter_dynamic_table(
    cx: &mut StatementContext,
    alter: &AlterDynamicTable,
) -> Result<Output> {
    let mut edit = cx.database.edit().await;
    let only_operates = match &alter.action {
        DynamicTableAction::Suspend | DynamicTableAction::Resume => true,
        DynamicTableAction::Set(options) => {
            options.frozen_where.is_none() && options.properties == Default::default()
        }
        _ => false,
    };
    let privilege = if only_operates { Privilege::Operate } else { Privilege::Ownership };
    let Some(object) = cx.resolve_if_exists(
        &edit.catalog,
        ObjectKind::Table,
        &alter.name,
        alter.if_exists,
        privilege,
    )?
    else {
        return Output::done();
    };
    let table = object.dynamic().ok_or_else(|| wrong_kind(&object, ObjectKind::DynamicTable))?;
    let mut table = table.clone();
    let mut properties = object.properties.clone();
    match &alter.action {
        DynamicTableAction::Rename(name) => {
            cx.rename(&mut edit.catalog, object.id, name)?;
        }
        DynamicTableAction::Swap(name) => {
            let name = cx.session.namespace.qualify(name)?;
            let other = cx
                .resolve(&edit.catalog, ObjectKind::DynamicTable, &name, Privilege::Ownership)?
                .clone();
            edit.catalog.swap(&object, &other);
        }
        DynamicTableAction::Suspend => table.suspend(Suspension::User, edit.now),
        DynamicTableAction::Resume => resume_dynamic_table(cx, &mut edit, &object, &mut table)?,
        DynamicTableAction::ClusterBy(keys) => {
            table.layout.cluster_by = table::texts(keys);
            cx.bind(&edit.before, |binder| check_cluster_keys(binder, &table.layout))?;
        }
        DynamicTableAction::CommentOnColumns(comments) => {
            for (column, comment) in comments {
                let position = table.layout.position(column)?;
                table.layout.columns[position].comment.clone_from(comment);
            }
        }
        DynamicTableAction::Set(options)
            if table.is_materialized_view
                && (options.target_lag.is_some() || options.scheduler.is_some()) =>
        {
            return Err(wrong_kind(&object, ObjectKind::DynamicTable));
        }
        DynamicTableAction::Set(options) => {
            authorize_warehouses(cx, &edit.catalog, options)?;
            set_options(&mut table, options, &edit.catalog.account)?;
            properties.set(&options.properties)?;
            if options.frozen_where.is_some() {
                let sources = Sources::new(edit.before.clone());
                let (Binding { layout, .. }, plan) = Binding::new(&object, &sources)?;
                let bound = DynamicTable { layout, ..table.clone() };
                let region = region(&object, &bound, &sources)?;
                region.map_or(Ok(()), |region| region.check_columns(&plan, &bound.layout))?;
            }
        }
        DynamicTableAction::Unset(names) => names.iter().for_each(|name| match name {
            DynamicTableProperty::InitializationWarehouse => table.initialization_warehouse = None,
            DynamicTableProperty::FrozenWhere => table.frozen_where = None,
            DynamicTableProperty::Common(Property::RowTimestamp) => {
                table.layout.keep_row_times(Some(false))
            }
            DynamicTableProperty::Common(property) => properties.unset(*property),
        }),
    }
    replace_definition(cx, edit, &object, properties, table).await
}

fn resume_dynamic_table(
    cx: &StatementContext,
    edit: &mut Edit,
    object: &Object,
    table: &mut DynamicTable,
) -> Result<()> {
    let lineage = cx.services.refresher.lineage(&edit.before);
    let upstream = lineage.graph.suspended_upstream(object.id).and_then(|id| edit.catalog.get(id));
    if let Some(upstream) = upstream {
        let name = edit.catalog.name_of(upstream);
        return Err(Error::invalid(format!("The upstream table '{name}' is suspended."))
            .with_hint("Resume that one first."));
    }
    if table.suspension.take().is_some() {
        table.resumed_on = Some(edit.now);
        edit.catalog.progress_mut(object.id).failures = 0;
    }
    Ok(())
}

/// Ends an ALTER, with the checks that its changes call for.
async fn replace_definition(
    cx: &mut StatementContext,
    mut edit: Edit,
    old: &Object,
    mut properties: Properties,
    mut table: DynamicTable,
) -> Result<Output> {
    let was = definition(old)?;
    if table.layout != was.layout {
        policy::follow_columns(&mut properties.policies, &was.layout, &table.layout)?;
    }
    if table.frozen_where != was.frozen_where {
        policy::authorize_raw_rows(cx, &edit.catalog, old)?;
        let sources = Sources::new(edit.before.clone());
        let is_no_narrower =
            match (region(old, was, &sources).ok().flatten(), region(old, &table, &sources)?) {
                (Some(before), Some(after)) => after.covers(&before),
                _ => was.frozen_where.is_none(),
            };
        table.revision += u64::from(!is_no_narrower);
    }
    let has_moved = table.lag != was.lag || table.query != was.query;
    edit.catalog.update(old.id, |object| {
        object.properties = properties;
        object.kind = Kind::DynamicTable(Box::new(table));
    });
    let mut status = "Statement executed successfully.".to_owned();
    if let Some(object) = edit.catalog.get(old.id).filter(|_| has_moved) {
        let state = State { catalog: edit.catalog.clone(), ..edit.before.clone() };
        let lineage = cx.services.refresher.lineage(&state);
        check_place(&lineage, object)?;
        status = with_warning(status, &lineage, object);
    }
    cx.commit(edit).await?;
    Output::status(status)
}

pub fn set_options(
    table: &mut DynamicTable,
    options: &DynamicTableOptions,
    account: &Account,
) -> Result<()> {
    if (table.is_custom() || table.is_materialized_view) && options.frozen_where.is_some() {
        return Err(Error::invalid("This table cannot have a frozen region."));
    }
    table.layout.keep_row_times(options.properties.row_timestamp);
    table.names_scheduler |= options.scheduler.is_some();
    table.lag = match (&options.target_lag, options.scheduler) {
        (Some(TargetLag::Downstream), _) => Lag::Downstream,
        (Some(TargetLag::Interval { duration, text }), _)
            if *duration < account::minimum_lag(account) =>
        {
            let least = lag_text(account::minimum_lag(account));
            return Err(Error::invalid(format!(
                "Invalid TARGET_LAG '{text}': the least is {least}."
            ))
            .with_code("002755", "22023")
            .with_hint(
                "ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds' lowers it.",
            ));
        }
        (Some(TargetLag::Interval { duration, .. }), _) => Lag::Millis(duration.as_millis() as u64),
        (None, Some(Scheduler::Disable)) => Lag::SchedulerDisabled,
        (None, Some(Scheduler::Enable)) if table.lag == Lag::SchedulerDisabled => {
            return Err(Error::invalid("SCHEDULER = ENABLE needs a TARGET_LAG.")
                .with_code("001425", "22023"));
        }
        (None, _) => table.lag,
    };
    table.warehouse = options.warehouse.clone().or(table.warehouse.take());
    let initializing = options.initialization_warehouse.clone();
    table.initialization_warehouse = initializing.or(table.initialization_warehouse.take());
    let frozen = options.frozen_where.as_ref().map(|condition| condition.text.clone());
    table.frozen_where = frozen.or(table.frozen_where.take());
    Ok(())
}

pub fn region(object: &Object, table: &DynamicTable, sources: &Sources) -> Result<Option<Region>> {
    table
        .frozen_where
        .as_ref()
        .map(|text| Region::new(text, (&object.owner, table), &table.layout, sources))
        .transpose()
}

/// Refuses a cycle, and a lag that an upstream table's own would contradict.
pub fn check_place(lineage: &Lineage, object: &Object) -> Result<()> {
    if lineage.graph.is_cyclic(object.id) {
        return Err(run::cycle());
    }
    let Some(lag) = definition(object)?.lag.interval() else { return Ok(()) };
    for upstream in
        lineage.graph.upstream(object.id).iter().filter_map(|id| lineage.catalog.get(*id))
    {
        if let Some(theirs) = definition(upstream)?.lag.interval().filter(|theirs| *theirs > lag) {
            let name = lineage.catalog.name_of(upstream);
            let lag = lag_text(lag);
            let theirs = lag_text(theirs);
            return Err(Error::invalid(format!(
                "The target lag of {lag} is shorter than that of the upstream table '{name}', {theirs}."
            ))
            .with_hint("Lengthen it, or give the upstream table TARGET_LAG = DOWNSTREAM."));
        }
    }
    Ok(())
}

fn with_warning(status: String, lineage: &Lineage, object: &Object) -> String {
    if lineage.lacks_consumer(object.id) {
        format!("{status} Warning: {NO_CONSUMER}")
    } else {
        status
    }
}
