//! What CREATE and ALTER do for an Iceberg table, beyond what they do for any.

use snowmelt_catalog::{
    Catalog, ExternalIceberg, ExternalName, Iceberg, Layout, ManagedIceberg, Object, Rights,
};
use snowmelt_database::output::Output;
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::{
    AccountKind, AlterIcebergTable, CreateTable, IcebergAction, IcebergOptions, ObjectKind,
    Privilege, Rule, TableAction, TableSource,
};
use snowmelt_stages::location::relative;
use snowmelt_types::{Error, ObjectName, Result};

use super::connector;
use super::volumes::{check_allows_writes, is_rest, is_vended};
use crate::objects::table;
use crate::session::context::StatementContext;
use crate::session::store_access::usable;

/// Snowflake's name for its own catalog.
pub const OWN_CATALOG: &str = "SNOWFLAKE";

/// That of the schema, else of the database, else of the account.
fn inherited(
    cx: &StatementContext,
    catalog: &Catalog,
    table: &ObjectName,
    option: &str,
) -> Result<Option<String>> {
    let schema = catalog.get(cx.parent_of(catalog, &cx.session.namespace.qualify(table)?)?);
    let own = schema.and_then(|schema| {
        catalog.lineage(schema).find_map(|it| it.properties.recorded.get(option))
    });
    let text =
        own.or(catalog.account.session_defaults.get(option)).map(|text| text.trim_matches('\''));
    Ok(text.map(|text| parse_name(text).map_or_else(|_| text.into(), |name| name.name)))
}

fn refuse_options(is_written: [(&str, bool); 3], whose: &str) -> Result<()> {
    is_written.iter().find(|(_, is_written)| *is_written).map_or(Ok(()), |(name, _)| {
        Err(Error::invalid(format!("{name} is only for a table that {whose}.")))
    })
}

fn check_managed(written: &IcebergOptions) -> Result<()> {
    let IcebergOptions { catalog_namespace, is_automatic, .. } = written;
    let others = [
        ("METADATA_FILE_PATH or CATALOG_TABLE_NAME", written.is_external()),
        ("CATALOG_NAMESPACE", catalog_namespace.is_some()),
        ("AUTO_REFRESH", is_automatic.is_some()),
    ];
    refuse_options(others, "a catalog integration names")
}

fn check_external(written: &IcebergOptions, is_rest: bool) -> Result<()> {
    let IcebergOptions { base_location, target_file_megabytes, merges_on_read, .. } = written;
    let others = [
        ("BASE_LOCATION", base_location.is_some()),
        ("TARGET_FILE_SIZE", target_file_megabytes.is_some()),
        ("ICEBERG_MERGE_ON_READ_BEHAVIOR", merges_on_read.is_some()),
    ];
    refuse_options(others, "has CATALOG = 'SNOWFLAKE'")?;
    match written.is_automatic {
        Some(true) if !is_rest => Err(Error::invalid(
            "AUTO_REFRESH needs a REST catalog, which can say what the newest metadata is.",
        )),
        _ => Ok(()),
    }
}

/// What the options of a CREATE come to, if it says ICEBERG. `source` is the table that it clones.
pub fn defined(
    cx: &StatementContext,
    catalog: &Catalog,
    name: &ObjectName,
    written: Option<&IcebergOptions>,
    source: Option<&Object>,
) -> Result<Option<Iceberg>> {
    let Some(written) = written else { return Ok(None) };
    let rights = cx.rights(catalog);
    let like = source.and_then(Object::managed_iceberg);
    let option = |own: &Option<String>, option| {
        own.clone().map_or_else(|| inherited(cx, catalog, name, option), |own| Ok(Some(own)))
    };
    let volume =
        option(&written.volume.clone().or(like.map(|it| it.volume.clone())), "EXTERNAL_VOLUME")?;
    let Some(integration) = option(&written.catalog, "CATALOG")?.filter(|name| name != OWN_CATALOG)
    else {
        check_managed(written)?;
        let volume = volume.ok_or_else(lacks_volume)?;
        check_allows_writes(&volume, &usable(&rights, AccountKind::ExternalVolume, &volume)?)?;
        let name = cx.session.namespace.qualify(name)?;
        let plain = |part: &String| {
            part.replace(|c: char| !c.is_ascii_alphanumeric() && !"-$".contains(c), "_")
        };
        let base_location = written
            .base_location
            .as_deref()
            .map(|path| path.trim_matches('/'))
            .filter(|path| !path.is_empty());
        let base_location = base_location.map_or_else(
            || [&name.database, &name.schema, &name.name].map(plain).join("/"),
            String::from,
        );
        relative(&base_location)?;
        if base_location.contains(['#', '?']) {
            return Err(Error::invalid(
                "A BASE_LOCATION cannot have # or ?, where readers would end its URL.",
            ));
        }
        let target_file_megabytes =
            written.target_file_megabytes.unwrap_or(like.and_then(|it| it.target_file_megabytes));
        let merges_on_read =
            written.merges_on_read.unwrap_or(like.and_then(|it| it.merges_on_read));
        return Ok(Some(Iceberg::Managed(ManagedIceberg {
            volume,
            base_location,
            target_file_megabytes,
            merges_on_read,
        })));
    };
    external(&rights, written, integration, volume).map(Iceberg::External).map(Some)
}

fn lacks_volume() -> Error {
    Error::invalid("An Iceberg table needs an EXTERNAL_VOLUME.")
        .with_hint("Name one here, or set it on the schema, the database or the account.")
}

fn external(
    rights: &Rights,
    written: &IcebergOptions,
    catalog: String,
    volume: Option<String>,
) -> Result<ExternalIceberg> {
    let integration = usable(rights, AccountKind::Integration, &catalog)?;
    let is_rest = is_rest(&integration)
        .ok_or_else(|| Error::invalid(format!("{catalog} is not a catalog integration.")))?;
    if !written.is_external() {
        return Err(Error::unsupported("creating an Iceberg table in another catalog")
            .with_hint("Name one that is there, by CATALOG_TABLE_NAME or METADATA_FILE_PATH, or write CATALOG = 'SNOWFLAKE'."));
    }
    check_external(written, is_rest)?;
    let table = match (&written.metadata_path, &written.catalog_table) {
        (Some(path), None) if !is_rest && written.catalog_namespace.is_none() => {
            ExternalName::MetadataFile(path.clone())
        }
        (None, Some(name)) if is_rest => {
            let namespace =
                written.catalog_namespace.as_deref().or(integration.get("CATALOG_NAMESPACE"));
            let namespace = namespace.ok_or_else(|| {
                Error::invalid("The table or its catalog integration needs a CATALOG_NAMESPACE.")
            })?;
            ExternalName::InCatalog { namespace: namespace.into(), name: name.clone() }
        }
        _ => {
            return Err(Error::invalid(
                "A REST catalog takes CATALOG_TABLE_NAME, and OBJECT_STORE takes METADATA_FILE_PATH.",
            ));
        }
    };
    let volume = if is_rest && is_vended(&integration) {
        None
    } else {
        Some(volume.ok_or_else(lacks_volume)?)
    };
    Ok(ExternalIceberg {
        volume,
        catalog,
        table,
        is_automatic: written.is_automatic.unwrap_or(false),
    })
}

/// Refuses columns that a table of ours could not be published with.
pub fn check_columns(object: &Object, layout: &Layout) -> Result<()> {
    if object.managed_iceberg().is_none() {
        return Ok(());
    } else if !layout.virtual_columns.is_empty() {
        return Err(Error::unsupported("a virtual column in an Iceberg table"));
    }
    layout.columns.iter().try_for_each(|column| {
        connector::check_type(column.column_type)
            .map_err(|error| error.context(format_args!("Column {}", column.name)))
    })
}

/// The columns of a table that another engine manages are not ours to change, nor can its rows be held to a rule.
pub fn check_alteration(object: &Object, action: &TableAction) -> Result<()> {
    match action {
        TableAction::AddConstraint(new) if !matches!(new.rule, Rule::Check(_)) => Ok(()),
        TableAction::Set(properties) if properties.row_timestamp != Some(true) => Ok(()),
        TableAction::Rename(_)
        | TableAction::Swap(_)
        | TableAction::ClusterBy(_)
        | TableAction::Unset(_) => Ok(()),
        TableAction::DropConstraint(_)
        | TableAction::AlterConstraint(..)
        | TableAction::RenameConstraint { .. } => Ok(()),
        _ => object.check_writable(),
    }
}

pub async fn create_iceberg_table(
    cx: &mut StatementContext,
    mut object: Object,
    create: &CreateTable,
) -> Result<Output> {
    if object.external_iceberg().is_none() {
        let (id, output) = (object.id, table::create_new(cx, object, create).await?);
        return publish_new(cx, id).await.map(|remark| remark.unwrap_or(output));
    }
    let is_bare = matches!(&create.source, TableSource::Columns(columns) if columns.is_empty())
        && create.cluster_by.is_empty();
    if !is_bare
        || create.properties.row_timestamp.is_some()
        || !create.properties.policies.is_empty()
    {
        return Err(Error::invalid(
            "A table that another engine manages takes its columns and rows from there.",
        )
        .with_hint("Add keys and policies afterwards, with ALTER."));
    }
    object.properties.change_tracking = true;
    connector::create_external(cx, object, create.mode).await
}

/// Publishes a table that was just created. It exists whatever comes of that, so a failure is only another answer.
pub async fn publish_new(
    cx: &StatementContext,
    id: snowmelt_catalog::Id,
) -> Result<Option<Output>> {
    let Some(object) = cx.database.state().catalog.live(id).cloned() else { return Ok(None) };
    let Err(error) = connector::publish_if_outstanding(&cx.services, &object).await else {
        return Ok(None);
    };
    let remark = format!(
        "{} It is not published yet: {}",
        crate::session::context::created(&object),
        error.message()
    );
    cx.services.watcher.note(&object, Err(error), cx.database.clock.now());
    Output::status(remark).map(Some)
}

pub async fn alter_iceberg_table(
    cx: &mut StatementContext,
    alter: &AlterIcebergTable,
) -> Result<Output> {
    let mut edit = cx.edit().await;
    let Some(object) = cx.resolve_if_exists(
        &edit.catalog,
        ObjectKind::Table,
        &alter.name,
        alter.if_exists,
        Privilege::Ownership,
    )?
    else {
        return Output::done();
    };
    let mut iceberg =
        object.properties.iceberg.clone().ok_or_else(|| super::show::not_iceberg(&object))?;
    match (&alter.action, &mut iceberg) {
        (IcebergAction::Refresh(_), Iceberg::Managed(_)) => {
            return Err(Error::invalid("Only a table that another engine manages is refreshed.")
                .with_hint("SYSTEM$GET_ICEBERG_TABLE_INFORMATION publishes this one."));
        }
        (IcebergAction::Refresh(path), Iceberg::External(_)) => {
            drop(edit);
            connector::refresh_table(cx, object.id, path.as_deref()).await?;
            cx.services.watcher.forget_fault(object.id);
            return Output::done();
        }
        (IcebergAction::Set(written), iceberg) => {
            let IcebergOptions { is_automatic, target_file_megabytes, merges_on_read, .. } =
                *written;
            if *written
                != (IcebergOptions {
                    is_automatic,
                    target_file_megabytes,
                    merges_on_read,
                    ..Default::default()
                })
            {
                return Err(Error::invalid("Where an Iceberg table is cannot be changed."));
            }
            match iceberg {
                Iceberg::Managed(table) => {
                    check_managed(written)?;
                    table.target_file_megabytes =
                        target_file_megabytes.unwrap_or(table.target_file_megabytes);
                    table.merges_on_read = merges_on_read.unwrap_or(table.merges_on_read);
                }
                Iceberg::External(table) => {
                    check_external(written, matches!(table.table, ExternalName::InCatalog { .. }))?;
                    table.is_automatic = is_automatic.unwrap_or(table.is_automatic);
                }
            }
        }
    }
    edit.catalog.update(object.id, |object| object.properties.iceberg = Some(iceberg));
    cx.commit(edit).await.and_then(|()| Output::done())
}
