//! Strict mode: refuses what we accept and Snowflake would not, before the statement runs.

use std::time::Duration;

use snowmelt_catalog::{AccountKey, Catalog};
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::statement::{
    AccountKind, AlertChange, AlertStatement, Class, DynamicBody, DynamicTableAction,
    DynamicTableOptions, Explain, FileStatement, ObjectKind, OutputColumn, Root, Statement,
    TableSource, TargetLag, TaskAction, TaskDefinition, TaskStatement, Use,
};
use snowmelt_sql::strict::unnamed_column;
use snowmelt_sql::{ast, parse_duration};
use snowmelt_types::{Error, ErrorKind, OptionValue, Result};

use crate::objects::dynamic_table;
use crate::session::context::StatementContext;
use crate::session::settings::Parameter;

const OWN_FUNCTIONS: &[&str] = &["PIPELINE_GRAPH", "DYNAMIC_TABLE_OPERATOR_STATS", "SYSTEM$BACKUP"];

const LEAST_SCHEDULE: &str = "it is in seconds, minutes or hours, and at least 10 seconds";

pub fn check(cx: &StatementContext, statement: &Statement) -> Result<()> {
    let catalog = cx.database.state().catalog;
    if !cx.is_strict(&catalog) {
        return Ok(());
    }
    let checked =
        check_mentions(cx, statement).and_then(|()| check_clauses(cx, &catalog, statement));
    checked.map_err(|error| error.context("In strict mode"))
}

fn extension(what: &str) -> Error {
    Error::new(
        ErrorKind::Syntax,
        format!("{what} is an extension of Snowmelt's, which Snowflake lacks."),
    )
}

fn check_mentions(cx: &StatementContext, statement: &Statement) -> Result<()> {
    // The statements within a block are checked as each runs.
    if statement.class() == Class::Call || matches!(statement, Statement::Tagged(..)) {
        return Ok(());
    }
    let mut touches_rows = false;
    for mention in mentions::in_parsed(statement) {
        match mention {
            Mention::Function(name) if OWN_FUNCTIONS.contains(&&*name.name) => {
                return Err(extension(&name.name).with_code("002140", "42601"));
            }
            other => touches_rows |= other.touches_rows(),
        }
    }
    let computes = match statement {
        Statement::CreateTable(create) => matches!(create.source, TableSource::Query { .. }),
        other => other.class().is_dml() || matches!(other.class(), Class::Query | Class::Unload),
    };
    // A task that names no warehouse is serverless.
    let has_warehouse =
        cx.session.warehouse.as_ref().is_some_and(|name| {
            check_warehouse(&cx.database.state().catalog, name, "000606").is_ok()
        });
    if computes && touches_rows && !has_warehouse && cx.session.task.is_none() {
        return Err(Error::invalid("No active warehouse selected in the current session.")
            .with_code("000606", "57P03")
            .with_hint("Run USE WAREHOUSE."));
    }
    Ok(())
}

fn check_clauses(cx: &StatementContext, catalog: &Catalog, statement: &Statement) -> Result<()> {
    match statement {
        Statement::Use(Use::Warehouse(name)) => check_warehouse(catalog, name, "002043"),
        Statement::Source(it) if it.kind == ObjectKind::Source => Err(extension("A source")),
        Statement::Explain(Explain::Query(_)) => Ok(()),
        Statement::Explain(_) => Err(extension("EXPLAIN of a dynamic table")),
        Statement::AlterAccount(change)
            if Parameter::all(change)
                .iter()
                .any(|it| it.name == "MINIMUM_SCHEDULE_INTERVAL" && it.value.is_some()) =>
        {
            Err(extension("MINIMUM_SCHEDULE_INTERVAL").with_code("001006", "22023"))
        }
        Statement::CreateView(create) => check_names(&create.columns, &create.query.ast),
        Statement::CreateTable(create)
            if let TableSource::Query { columns, query } = &create.source =>
        {
            check_names(columns, query)
        }
        Statement::CreateDynamicTable(create) => {
            if create.options.warehouse.is_none() && !create.is_materialized_view {
                return Err(Error::invalid("A dynamic table needs a WAREHOUSE.")
                    .with_code("002736", "22023"));
            }
            check_dynamic_options(catalog, &create.options)?;
            if let DynamicBody::Query(query) = &create.body {
                check_names(&create.columns, &query.ast)?;
            }
            dynamic_table::check_deploys(cx, create)
        }
        Statement::CloneDynamicTable(clone) => check_dynamic_options(catalog, &clone.options),
        Statement::AlterDynamicTable(alter)
            if let DynamicTableAction::Set(options) = &alter.action =>
        {
            check_dynamic_options(catalog, options)
        }
        Statement::Task(task) => match &**task {
            TaskStatement::Create {
                definition: TaskDefinition::Written { clauses, .. }, ..
            }
            | TaskStatement::Alter { action: TaskAction::Add(clauses), .. } => {
                check_scheduled(catalog, &clauses.options)
            }
            _ => Ok(()),
        },
        Statement::Alert(alert) => match &**alert {
            AlertStatement::Create { options, .. }
            | AlertStatement::Alter { change: AlertChange::Set(options), .. } => {
                check_scheduled(catalog, options)
            }
            _ => Ok(()),
        },
        Statement::Files(files) => check_files(files),
        _ => Ok(()),
    }
}

fn check_warehouse(catalog: &Catalog, name: &str, code: &str) -> Result<()> {
    match catalog.account_object(&AccountKey::new(AccountKind::Warehouse, name)) {
        Some(_) => Ok(()),
        None => Err(snowmelt_catalog::not_found("Warehouse", name)
            .with_code(code, "02000")
            .with_hint("Run CREATE WAREHOUSE.")),
    }
}

fn check_names(listed: &[OutputColumn], query: &ast::Query) -> Result<()> {
    match unnamed_column(query).filter(|_| listed.is_empty()) {
        Some(column) => Err(Error::invalid(format!("Missing column specification for {column}."))
            .with_code("002022", "42601")
            .with_hint("Give it an alias.")),
        None => Ok(()),
    }
}

fn check_dynamic_options(catalog: &Catalog, options: &DynamicTableOptions) -> Result<()> {
    if let Some(TargetLag::Interval { duration, text }) = &options.target_lag
        && *duration < Duration::from_secs(60)
    {
        return Err(Error::invalid(format!("Invalid TARGET_LAG '{text}': the least is 1 minute."))
            .with_code("002755", "22023"));
    }
    let mut warehouses = options.warehouse.iter().chain(&options.initialization_warehouse);
    warehouses.try_for_each(|name| check_warehouse(catalog, name, "002725"))
}

/// The options of a task or an alert.
fn check_scheduled(catalog: &Catalog, options: &[(String, OptionValue)]) -> Result<()> {
    options.iter().try_for_each(|(name, value)| match (name.as_str(), value.as_text()) {
        ("WAREHOUSE", Some(warehouse)) => check_warehouse(catalog, warehouse, "091083"),
        ("SCHEDULE", Some(text)) if let Ok(interval) = parse_duration(text) => {
            let unit = text.trim_start_matches(|c: char| !c.is_alphabetic()).to_ascii_uppercase();
            let is_known = !["D", "MS", "MIL"].iter().any(|start| unit.starts_with(start));
            match is_known && interval >= Duration::from_secs(10) {
                true => Ok(()),
                false => {
                    Err(Error::invalid(format!("Invalid SCHEDULE '{text}': {LEAST_SCHEDULE}.")))
                }
            }
        }
        _ => Ok(()),
    })
}

fn check_files(statement: &FileStatement) -> Result<()> {
    let url = match statement {
        FileStatement::CreateStage(create) => create.settings.url.as_ref(),
        FileStatement::Alter(alter)
            if let snowmelt_sql::statement::FileAction::Set(settings) = &alter.action =>
        {
            settings.url.as_ref()
        }
        FileStatement::Load(load) if let Root::Url(url) = &load.files.location.root => Some(url),
        FileStatement::Unload(unload) if let Root::Url(url) = &unload.location.root => Some(url),
        _ => None,
    };
    match url.filter(|url| !url.contains("://") || url.to_ascii_lowercase().starts_with("file:")) {
        Some(_) => Err(extension("A local path as a location")
            .with_hint("Use an internal stage and PUT, or a cloud URL and --map-url.")),
        None => Ok(()),
    }
}
