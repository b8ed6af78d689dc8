//! SHOW ICEBERG TABLES, the functions that report on one, and its options as text.

use serde_json::json;
use snowmelt_catalog::{Catalog, ExternalName, Iceberg, Object};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{ObjectKind, Privilege};
use snowmelt_sql::{write_identifier, write_string};
use snowmelt_types::{Error, QualifiedName, Result, quote_identifier};

use super::connector;
use super::ddl::OWN_CATALOG;
use crate::objects::ddl_text::settings;
use crate::objects::listing::{Item, named, watch_fault, with_owner, yes_or_no};
use crate::objects::policy;
use crate::session::context::StatementContext;

pub fn not_iceberg(object: &Object) -> Error {
    Error::invalid(format!("{} is not an Iceberg table.", quote_identifier(&object.name)))
}

fn in_catalog(object: &Object) -> Option<(&String, &String)> {
    if let ExternalName::InCatalog { namespace, name } = &object.external_iceberg()?.table {
        Some((namespace, name))
    } else {
        None
    }
}

fn catalog_name(object: &Object) -> &str {
    object.external_iceberg().map_or(OWN_CATALOG, |table| &table.catalog)
}

pub fn show_iceberg_tables(
    cx: &StatementContext,
    catalog: &Catalog,
    items: &[Item],
) -> Result<Output> {
    let listing = named(items)
        .text("external_volume_name", |(_, it)| {
            it.properties.iceberg.as_ref().and_then(Iceberg::volume).cloned()
        })
        .text("catalog_name", |(_, it)| catalog_name(it).to_owned())
        .text("iceberg_table_type", |(_, it)| {
            it.managed_iceberg().map_or("UNMANAGED", |_| "MANAGED").to_owned()
        })
        .text("catalog_table_name", |(_, it)| Some(in_catalog(it)?.1.clone()))
        .text("catalog_namespace", |(_, it)| Some(in_catalog(it)?.0.clone()))
        .text("base_location", |(_, it)| Some(it.managed_iceberg()?.base_location.clone()))
        .text("can_write_metadata", |(_, it)| yes_or_no(it.managed_iceberg().is_some()))
        .text("auto_refresh_status", |(_, it)| {
            status(cx, catalog, it)
                .ok()
                .filter(|_| it.external_iceberg().is_some_and(|it| it.is_automatic))
        })
        .text("invalid", |item| watch_fault(cx, item).is_some().to_string())
        .text("invalid_reason", |item| watch_fault(cx, item));
    with_owner(listing).finish()
}

fn status(cx: &StatementContext, catalog: &Catalog, object: &Object) -> Result<String> {
    let table = object.external_iceberg().ok_or_else(|| {
        Error::invalid("Only an Iceberg table that another engine manages is refreshed.")
    })?;
    let fault = cx.services.watcher.fault(object.id).filter(|_| table.is_automatic);
    let state = if !table.is_automatic {
        "STOPPED"
    } else if fault.is_some() {
        "STALLED"
    } else {
        "RUNNING"
    };
    let (file, snapshot) = connector::last_refresh(catalog, object.id)?.unzip();
    let mut status = json!({ "executionState": state, "pendingSnapshotCount": 0, "currentSnapshotId": snapshot.flatten(), "currentMetadataFile": file });
    if let Some(fault) = fault {
        status["invalidExecutionStateReason"] = fault.message().into();
    }
    Ok(status.to_string())
}

/// SYSTEM$AUTO_REFRESH_STATUS.
pub fn auto_refresh_status(
    cx: &StatementContext,
    catalog: &Catalog,
    name: &QualifiedName,
) -> Result<String> {
    status(cx, catalog, cx.resolve_any(catalog, ObjectKind::Table, name, Privilege::Any)?)
}

/// A table whose files the session may learn of. They hold every row, whatever a policy says.
pub fn readable_files(
    cx: &StatementContext,
    name: &QualifiedName,
) -> Result<std::sync::Arc<Object>> {
    let catalog = cx.state()?.catalog;
    let object = cx.resolve_any(&catalog, ObjectKind::Table, name, Privilege::Select)?;
    object.properties.iceberg.as_ref().ok_or_else(|| not_iceberg(object))?;
    policy::authorize_raw_rows(cx, &catalog, object).map(|()| object.clone())
}

/// SYSTEM$GET_ICEBERG_TABLE_INFORMATION, which first publishes what is outstanding.
pub async fn table_information(cx: &StatementContext, name: &QualifiedName) -> Result<String> {
    let object = readable_files(cx, name)?;
    let location = match object.managed_iceberg() {
        Some(_) => Some(connector::publish(&cx.services, &object).await?),
        None => {
            connector::last_refresh(&cx.state()?.catalog, object.id)?.map(|(location, _)| location)
        }
    };
    Ok(json!({ "metadataLocation": location, "status": "success" }).to_string())
}

/// Nothing for any other object.
pub fn options_text(object: &Object) -> String {
    let Some(iceberg) = &object.properties.iceberg else { return String::new() };
    let name = |name: &str| write_string(&write_identifier(name));
    let text = |text: &String| write_string(text);
    let (managed, external) = (iceberg.managed(), iceberg.external());
    let path = external.and_then(|it| {
        if let ExternalName::MetadataFile(path) = &it.table { Some(path) } else { None }
    });
    settings([
        ("external_volume", iceberg.volume().map(|it| name(it))),
        ("catalog", Some(name(catalog_name(object)))),
        ("base_location", managed.map(|it| text(&it.base_location))),
        (
            "target_file_size",
            managed.and_then(|it| it.target_file_megabytes).map(|size| format!("'{size}MB'")),
        ),
        (
            "iceberg_merge_on_read_behavior",
            managed
                .and_then(|it| it.merges_on_read)
                .map(|is_on| if is_on { "'ENABLED'" } else { "'DISABLED'" }.into()),
        ),
        ("metadata_file_path", path.map(text)),
        ("catalog_namespace", in_catalog(object).map(|it| text(it.0))),
        ("catalog_table_name", in_catalog(object).map(|it| text(it.1))),
        ("auto_refresh", external.filter(|it| it.is_automatic).map(|_| "true".into())),
    ])
}
