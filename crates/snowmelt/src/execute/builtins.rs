//! The functions that need the session or the catalog. Each is worked out once, while binding.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use snowmelt_catalog::{DEFAULT_DATABASE, INFORMATION_SCHEMA};
use snowmelt_functions::{Typed, cast_value};
use snowmelt_sql::bind::{Argument, Relation};
use snowmelt_sql::statement::{Files, FormatChoice, ObjectKind, Privilege};
use snowmelt_types::{ColumnType, Error, ObjectName, QualifiedName, Result, Timestamp};

use super::side_effects::{SideEffect, misplaced};
use super::table_functions::{shared_view, table_function};
use crate::objects::alert::alert_run;
use crate::objects::ddl_text::get_ddl;
use crate::objects::information_schema::information_view;
use crate::objects::table_function::Arguments;
use crate::objects::{iceberg, pipe, stage, tag, task};
use crate::session::resolver::Resolver;
use crate::session::services::Builtins;
use crate::session::streams::{stream_has_data, stream_table_timestamp};

type Function = fn(&Resolver, &[ScalarValue]) -> Option<Result<Typed>>;

/// Each with its parameters. A function gives `None` for arguments that do not fit them.
const FUNCTIONS: &[(&str, &str, Function)] = &[
    ("CURRENT_ACCOUNT", "", |_, args| fixed(args, DEFAULT_DATABASE)),
    ("CURRENT_ACCOUNT_NAME", "", |_, args| fixed(args, DEFAULT_DATABASE)),
    ("CURRENT_ORGANIZATION_NAME", "", |_, args| fixed(args, DEFAULT_DATABASE)),
    ("CURRENT_REGION", "", |_, args| fixed(args, "LOCAL")),
    ("CURRENT_VERSION", "", |_, args| fixed(args, env!("CARGO_PKG_VERSION"))),
    ("CURRENT_SESSION", "", |r, args| fixed(args, &r.cx.session.temporaries.session.to_string())),
    ("CURRENT_ROLE_TYPE", "", |_, args| fixed(args, "ROLE")),
    ("CURRENT_SECONDARY_ROLES", "", |r, args| {
        let value = r.cx.session.secondary_roles.join(",");
        let value = if value == "NONE" { "" } else { &value };
        let roles = if value == "ALL" { "" } else { value };
        fixed(args, &serde_json::json!({ "roles": roles, "value": value }).to_string())
    }),
    ("GETVARIABLE", "'NAME'", |r, args| {
        let variable = r.cx.session.variables.get(optional_text(args)??);
        Some(variable.map_or(Ok(None), |variable| variable.text(&r.settings)).and_then(text))
    }),
    ("CURRENT_WAREHOUSE", "", |r, args| {
        args.is_empty().then(|| text(r.cx.session.warehouse.clone()))
    }),
    ("GET_DDL", "'kind', 'name'", |r, args| {
        let (kind, name) = match args {
            [kind, name] | [kind, name, ScalarValue::Boolean(Some(false))] => (kind, name),
            [_, _, ScalarValue::Boolean(Some(true))] => {
                return Some(Err(Error::unsupported("GET_DDL with fully qualified names")));
            }
            _ => return None,
        };
        Some(
            get_ddl(r.cx, &r.state.catalog, kind.try_as_str()??, name.try_as_str()??)
                .map(Some)
                .and_then(text),
        )
    }),
    ("LAST_QUERY_ID", "[position]", |r, args| match args {
        [] => Some(text(r.cx.session.results.id(-1))),
        [ScalarValue::Int64(Some(position))] => Some(text(r.cx.session.results.id(*position))),
        _ => None,
    }),
    ("SNOWFLAKE.ALERT.GET_CONDITION_QUERY_UUID", "", |r, args| {
        args.is_empty().then(|| text(alert_run(r.cx)?.condition_query_id.lock().clone()))
    }),
    ("SNOWFLAKE.ALERT.LAST_SUCCESSFUL_SCHEDULED_TIME", "", |r, args| {
        args.is_empty().then(|| {
            time(
                alert_run(r.cx)?
                    .graph_run()
                    .entry
                    .lock()
                    .attempt
                    .last_success
                    .as_ref()
                    .map(|(_, at)| *at),
            )
        })
    }),
    ("SNOWFLAKE.ALERT.SCHEDULED_TIME", "", |r, args| {
        args.is_empty().then(|| time(Some(alert_run(r.cx)?.graph_run().entry.lock().scheduled)))
    }),
    ("SYSTEM$AUTO_REFRESH_STATUS", "'table'", |r, args| {
        let [name] = args else { return None };
        Some(
            r.name_in(name)?
                .and_then(|name| iceberg::auto_refresh_status(r.cx, &r.state.catalog, &name))
                .map(Some)
                .and_then(text),
        )
    }),
    ("SYSTEM$GET_TAG", "'tag', 'name', 'domain'", |r, args| {
        let [tag, name, domain] = args else { return None };
        let name = name.try_as_str()??;
        let domain = domain.try_as_str()??;
        Some(r.name_in(tag)?.and_then(|tag| tag::get_tag(r, &tag, name, domain)).and_then(text))
    }),
    ("SYSTEM$PIPE_STATUS", "'pipe'", |r, args| {
        let [name] = args else { return None };
        let catalog = &r.state.catalog;
        let pipe = r
            .name_in(name)?
            .and_then(|name| r.cx.resolve(catalog, ObjectKind::Pipe, &name, Privilege::Monitor));
        Some(pipe.and_then(|pipe| text(Some(pipe::pipe_status(r.cx, catalog, pipe)))))
    }),
    ("SYSTEM$STREAM_GET_TABLE_TIMESTAMP", "'stream'", |r, args| {
        let [name] = args else { return None };
        Some(r.name_in(name)?.and_then(|name| stream_table_timestamp(r, &name)))
    }),
    ("SYSTEM$STREAM_HAS_DATA", "'stream'", |r, args| {
        let [name] = args else { return None };
        let has_data = r.name_in(name)?.and_then(|name| stream_has_data(r, &name));
        Some(has_data.map(|has_data| Typed::new(lit(has_data), ColumnType::Boolean)))
    }),
    ("SYSTEM$GET_PREDECESSOR_RETURN_VALUE", "['NAME']", |r, args| {
        Some(task::predecessor_return_value(r.cx, optional_text(args)?).and_then(text))
    }),
    ("SYSTEM$GET_TASK_GRAPH_CONFIG", "['path']", |r, args| {
        Some(task::graph_config(r.cx, optional_text(args)?).and_then(text))
    }),
    ("SYSTEM$TASK_RUNTIME_INFO", "'key'", |r, args| {
        Some(task::runtime_info(r.cx, optional_text(args)??).and_then(text))
    }),
];

fn fixed(args: &[ScalarValue], value: &str) -> Option<Result<Typed>> {
    args.is_empty().then(|| text(Some(value.into())))
}

fn optional_text(args: &[ScalarValue]) -> Option<Option<&str>> {
    match args {
        [] => Some(None),
        [value] => value.try_as_str()?.map(Some),
        _ => None,
    }
}

fn text(value: Option<String>) -> Result<Typed> {
    Ok(Typed::new(lit(ScalarValue::Utf8(value)), ColumnType::TEXT))
}

fn time(value: Option<Timestamp>) -> Result<Typed> {
    let instant = ScalarValue::TimestampMicrosecond(value.map(|at| at.0), Some("UTC".into()));
    Ok(Typed::new(lit(cast_value(&instant, ColumnType::TIMESTAMP_LTZ)?), ColumnType::TIMESTAMP_LTZ))
}

fn call_session_function(
    resolver: &Resolver,
    name: &str,
    args: &[ScalarValue],
) -> Result<Option<Typed>> {
    if SideEffect::named(name).is_some() {
        return Err(misplaced(name));
    }
    let Some((_, parameters, function)) = FUNCTIONS.iter().find(|(known, ..)| *known == name)
    else {
        return Ok(None);
    };
    let misuse = || Err(Error::invalid(format!("Invalid arguments: write {name}({parameters}).")));
    function(resolver, args).unwrap_or_else(misuse).map(Some)
}

pub struct SqlBuiltins;

impl Builtins for SqlBuiltins {
    fn information_view(&self, resolver: &Resolver, name: &QualifiedName) -> Result<Relation> {
        if name.schema == INFORMATION_SCHEMA {
            information_view(resolver, name)
        } else {
            shared_view(resolver, name)
        }
    }

    fn table_function(
        &self,
        resolver: &Resolver,
        name: &ObjectName,
        args: Vec<Argument>,
    ) -> Result<Relation> {
        let cx = resolver.cx;
        if name.schema.is_none() && name.name == "RESULT_SCAN" {
            return cx.session.results.scan(&args);
        }
        let arguments = Arguments { given: args, cx, now: resolver.now, is_for_view: false };
        if name.schema.is_none() && name.name == "VALIDATE" {
            return stage::validate_past_load(name, arguments);
        }
        if name.schema.is_none() && name.name == "INFER_SCHEMA" {
            return stage::infer_schema(resolver, name, arguments);
        }
        table_function(&cx.services, name, arguments)
    }

    fn session_function(
        &self,
        resolver: &Resolver,
        name: &str,
        args: &[ScalarValue],
    ) -> Result<Option<Typed>> {
        call_session_function(resolver, name, args)
    }

    fn staged_files(
        &self,
        resolver: &Resolver,
        files: &Files,
        format: Option<&FormatChoice>,
        width: usize,
    ) -> Result<Relation> {
        stage::read_staged_files(resolver, files, format, width)
    }
}
