//! Objects as the statements that would create them again.

use snowmelt_catalog::{Catalog, Kind, Layout, Object, Properties, Rights, not_found};
use snowmelt_sql::statement::{ObjectKind, Privilege, Subject};
use snowmelt_sql::{
    parse_name, parse_overload, without_secrets, write_identifier, write_string as string,
};
use snowmelt_types::{ColumnType, Error, QualifiedName, Result};

use super::{
    access, alert, container, dynamic_table, external_table, file_format, iceberg, pipe, policy,
    routine, sequence, source, stage, stream, table, tag, task, view,
};
use crate::session::context::StatementContext;

pub fn get_ddl(cx: &StatementContext, catalog: &Catalog, kind: &str, name: &str) -> Result<String> {
    let unknown = || {
        Error::unsupported(format_args!("GET_DDL of a {}", kind.to_uppercase().replace(' ', "_")))
    };
    let kind =
        ObjectKind::named(&kind.to_uppercase().replace("ICEBERG_", "").replace("ICEBERG ", ""))
            .ok_or_else(unknown)?;
    let is_routine = matches!(kind, ObjectKind::Procedure | ObjectKind::Function);
    let name = if is_routine { parse_overload(name) } else { parse_name(name) }
        .map_err(|error| error.at(None))?;
    if kind.is_container() {
        let shown = name.to_string();
        let found = access::securable(cx, catalog, &Subject::Named { kind, name }, Privilege::Any)?;
        let object = catalog.get(found.holder).ok_or_else(|| not_found("Database", &shown))?;
        return Ok(container::container_script(
            &cx.rights(catalog).narrowed(|rights, it| rights.sees(it) && rights.reads_text(it)),
            object,
        ));
    }
    let object = cx.resolve_any(catalog, kind, &name, Privilege::Any)?;
    if !object.answers_to(kind) {
        let problem = format!(
            "Object '{}' is a {}, not a {}.",
            catalog.name_of(object),
            object.kind_name(),
            kind.name()
        );
        return Err(Error::invalid(problem).with_code("002203", "42601"));
    }
    cx.authorize(catalog, object, Rights::privilege_for_text(object))?;
    let seen = cx.rights(catalog).seen();
    Ok([vec![statement(&seen, object)], alterations(&seen, object)].concat().join(";\n") + ";")
}

/// The statements that give an object its policies and tags, once it exists.
pub fn alterations(catalog: &Catalog, object: &Object) -> Vec<String> {
    let policies = policy::attachment_clauses(catalog, object).into_iter();
    let alter = |clause| {
        let kind = object.object_kind().noun().to_lowercase();
        format!("alter {kind} {} {clause}", full_name(catalog, object))
    };
    policies.chain(tag::value_clauses(catalog, object)).map(alter).collect()
}

/// The statement of a view or a dynamic table, for those who may read it.
pub fn readable(rights: &Rights, object: &Object) -> Option<String> {
    rights.reads_text(object).then(|| statement(rights.catalog, object))
}

/// Unlike [`Catalog::full_name`], this quotes reserved words, and writes a schema that is out of
/// sight as `""`, so that the name cannot find another object.
pub fn full_name(catalog: &Catalog, object: &Object) -> String {
    let QualifiedName { database, schema, .. } = catalog.name_of(object);
    let (name, argument_types) = object.name.split_at(object.short_name().len());
    let parts = [database.as_str(), &schema, name].map(write_identifier);
    let is_container = object.object_kind().is_container();
    let first = if is_container { parts.len() - catalog.lineage(object).count() } else { 0 };
    parts[first..].join(".") + argument_types
}

/// INT is shown as NUMBER(38,0), but that is another type.
pub fn type_text(column_type: ColumnType) -> String {
    if column_type == ColumnType::Int { "INT".into() } else { column_type.to_string() }
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    let items = Vec::from_iter(items).join(",\n\t");
    if items.is_empty() { items } else { format!("(\n\t{items}\n)") }
}

pub fn column(
    name: &str,
    column_type: Option<ColumnType>,
    rules: &str,
    comment: Option<&str>,
) -> String {
    let column_type = column_type.map(|it| format!(" {}", type_text(it))).unwrap_or_default();
    let comment = comment.map(|text| format!(" COMMENT {}", string(text))).unwrap_or_default();
    format!("{}{column_type}{rules}{comment}", write_identifier(name))
}

/// ` name = value` for each option that is set.
pub fn settings<const N: usize>(options: [(&str, Option<String>); N]) -> String {
    options.into_iter().filter_map(|(name, value)| Some(format!(" {name} = {}", value?))).collect()
}

pub fn collate(collation: Option<&str>) -> String {
    collation.map(|name| format!(" COLLATE {}", string(name))).unwrap_or_default()
}

pub fn properties(object @ Object { properties, .. }: &Object) -> String {
    let recorded = properties
        .recorded
        .iter()
        .filter(|(name, _)| !Properties::ONLY_BY_ALTER.contains(&name.as_str()));
    let recorded = String::from_iter(
        recorded.map(|(name, value)| format!(" {} = {value}", name.to_lowercase())),
    );
    iceberg::options_text(object)
        + &recorded
        + &settings([
            ("enable_schema_evolution", properties.schema_evolution.then(|| "true".into())),
            ("row_timestamp", object.layout().and_then(|it| it.row_time).map(|_| "true".into())),
            ("data_retention_time_in_days", properties.retention_days.map(|days| days.to_string())),
            (
                "max_data_extension_time_in_days",
                properties.max_extension_days.map(|days| days.to_string()),
            ),
            ("change_tracking", properties.change_tracking.then(|| "true".into())),
            ("comment", properties.comment.as_deref().map(string)),
        ])
}

pub fn clustering(layout: &Layout) -> String {
    match layout.cluster_by.join(", ") {
        keys if keys.is_empty() => keys,
        keys => format!(" cluster by ({keys})"),
    }
}

/// Without its `;`.
pub fn statement(catalog: &Catalog, object: &Object) -> String {
    let rest = match &object.kind {
        Kind::Database | Kind::Schema => container::container_text(object),
        Kind::Table(layout) => table::table_text(catalog, object, layout),
        Kind::View(view) => view::view_text(object, view),
        Kind::DynamicTable(table) => dynamic_table::dynamic_table_text(object, table),
        Kind::Stream(stream) => stream::stream_text(catalog, object, stream),
        Kind::Procedure(routine) | Kind::Function(routine) => routine::routine_text(routine),
        Kind::Sequence(numbering) => sequence::sequence_text(object, numbering),
        Kind::ExternalTable(table) => external_table::external_table_text(object, table),
        Kind::Stage(stage) => stage::stage_text(object, stage),
        Kind::FileFormat(options) => file_format::file_format_text(object, options),
        Kind::Secret(secret) => source::secret_text(object, secret),
        Kind::Source(it) => source::source_text(object, it),
        Kind::Pipe(pipe) => pipe::pipe_text(object, pipe),
        Kind::Task(task) if let Some(alert) = &task.definition.alert => {
            alert::alert_text(&task.definition, alert)
        }
        Kind::Task(task) => task::task_text(catalog, task),
        Kind::Tag(tag) => tag::tag_text(object, tag),
        Kind::Policy(found) => policy::policy_text(object, found),
    };
    let secure = if object.properties.secure { "secure " } else { "" };
    let transient = match object.properties.transient {
        true if object.is_temporary() => "temporary ",
        true => "transient ",
        false => "",
    };
    let kind = match object.dynamic() {
        Some(table) if table.is_materialized_view => "materialized view".into(),
        _ if object.properties.iceberg.is_some() => {
            object.object_kind().noun().to_lowercase().replace("table", "iceberg table")
        }
        _ => object.object_kind().noun().to_lowercase(),
    };
    format!(
        "create or replace {secure}{transient}{kind} {}{}",
        write_identifier(object.short_name()),
        without_secrets(&rest)
    )
}

/// ` name = 'value'`, if there is a value.
pub fn text_option(name: &str, value: &Option<String>) -> String {
    settings([(name, value.as_deref().map(string))])
}

pub fn written_name(name: &QualifiedName) -> String {
    [&name.database, &name.schema, &name.name].map(|part| write_identifier(part)).join(".")
}
