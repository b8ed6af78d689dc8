//! Finds a table's volume and catalog, and has the connector follow or publish it.

use std::sync::Arc;

use snowmelt_catalog::{
    Catalog, ExternalIceberg, ExternalName, Iceberg, Id, Kind, Layout, Object, Rights,
};
use snowmelt_database::State;
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::Output;
use snowmelt_iceberg::{Changes, Login, Metadata, RestCatalog, Volume};
use snowmelt_remote::Identity;
use snowmelt_sql::statement::{AccessOptions, AccountKind, CreateMode};
use snowmelt_types::{ColumnType, Error, ErrorKind, Result};

use super::volumes::{active_location, check_allows_writes, is_vended};
use crate::objects::table;
use crate::session::context::StatementContext;
use crate::session::services::Services;
use crate::session::store_access::{store_access, usable};

pub fn check_type(of: ColumnType) -> Result<()> {
    snowmelt_iceberg::iceberg_type(of).map(drop)
}

fn open_volume(services: &Services, rights: &Rights, name: &str, writes: bool) -> Result<Volume> {
    let options = usable(rights, AccountKind::ExternalVolume, name)?;
    if writes {
        check_allows_writes(name, &options)?;
    }
    let mut location = active_location(&options);
    location.0.extend(location.0.get("STORAGE_ENDPOINT").map(|it| ("ENDPOINT".into(), it.clone())));
    let url = location.get("STORAGE_BASE_URL").unwrap_or_default();
    let access = || {
        let mut access = store_access(rights, url, &location, None)?;
        if matches!(access.identity, Identity::Anonymous)
            && location.get("STORAGE_AWS_ROLE_ARN").is_some()
        {
            access.identity = Identity::Machine;
        }
        Ok(access)
    };
    let place = services.roots.directory(url, &access)?;
    Ok(Volume::new(place, url))
}

fn rest_catalog(options: &AccessOptions) -> RestCatalog {
    let (config, login) = (options.within("REST_CONFIG"), options.within("REST_AUTHENTICATION"));
    let text = |options: &AccessOptions, name| options.get(name).map(String::from);
    RestCatalog {
        uri: text(&config, "CATALOG_URI").unwrap_or_default(),
        prefix: text(&config, "PREFIX"),
        warehouse: text(&config, "CATALOG_NAME").or(text(&config, "WAREHOUSE")),
        login: match (
            text(&login, "BEARER_TOKEN"),
            text(&login, "OAUTH_CLIENT_ID").zip(text(&login, "OAUTH_CLIENT_SECRET")),
        ) {
            (Some(token), _) => Login::Bearer(token),
            (None, Some((id, secret))) => {
                let scopes =
                    login.list("OAUTH_ALLOWED_SCOPES").into_iter().map(String::from).collect();
                Login::OAuth { token_uri: text(&login, "OAUTH_TOKEN_URI"), id, secret, scopes }
            }
            (None, None) => Login::Anonymous,
        },
        asks_for_credentials: is_vended(options),
    }
}

async fn current_metadata(
    services: &Services,
    catalog: &Catalog,
    owner: &str,
    table: &ExternalIceberg,
) -> Result<(Volume, Metadata)> {
    let (integration, volume) = {
        let rights = Rights::of_owner(catalog, owner);
        let volume = table.volume.as_ref().map(|name| open_volume(services, &rights, name, false));
        (usable(&rights, AccountKind::Integration, &table.catalog)?, volume.transpose()?)
    };
    let (namespace, name) = match (&table.table, &volume) {
        (ExternalName::InCatalog { namespace, name }, _) => (namespace, name),
        (ExternalName::MetadataFile(path), Some(volume)) => {
            return Ok((volume.clone(), Metadata::read(volume, path).await?));
        }
        (ExternalName::MetadataFile(_), None) => {
            return Err(Error::internal("a metadata file is in no volume"));
        }
    };
    let (metadata, vended) =
        rest_catalog(&integration).load(&services.roots.network, namespace, name).await?;
    let in_bucket = || {
        let url = Volume::bucket_of(&metadata.location)
            .ok_or_else(|| Error::invalid("A table that is not on S3 needs an EXTERNAL_VOLUME."))?;
        Ok::<_, Error>(Volume::new(services.roots.directory(&url, &|| Ok(vended.clone()))?, &url))
    };
    Ok((volume.map_or_else(in_bucket, Ok)?, metadata))
}

async fn stage_refresh(
    cx: &StatementContext,
    state: &State,
    object: &Object,
    table: &ExternalIceberg,
) -> Result<Option<(Layout, Changes)>> {
    let (volume, metadata) =
        current_metadata(&cx.services, &state.catalog, &object.owner, table).await?;
    let layout =
        object.layout().ok_or_else(|| Error::internal("an Iceberg table has no columns"))?;
    Box::pin(snowmelt_iceberg::follow(&cx.database, state, (object.id, layout), &volume, &metadata))
        .await
}

/// Creates a table that another engine manages, together with its first rows.
pub async fn create_external(
    cx: &mut StatementContext,
    object: Object,
    mode: CreateMode,
) -> Result<Output> {
    let table =
        object.external_iceberg().ok_or_else(|| Error::internal("a table is not external"))?;
    let (layout, changes) =
        stage_refresh(cx, &cx.state()?, &object, table).await?.unwrap_or_default();
    let id = object.table_id();
    let add = |edit: &mut snowmelt_database::Edit| {
        edit.storage.create_table(id);
        changes.apply(edit, id.0);
        Ok(())
    };
    cx.create(Object { kind: Kind::Table(layout), ..object }, mode, add).await
}

/// `path` is that of a new metadata file.
pub async fn refresh_table(cx: &mut StatementContext, id: Id, path: Option<&str>) -> Result<()> {
    let locks = cx.locks();
    cx.lock(&locks, &cx.state()?.catalog, [id], LockMode::Exclusive).await?;
    loop {
        let state = cx.state()?;
        let object = state
            .catalog
            .live(id)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "The table was dropped meanwhile."))?;
        let mut table = object
            .external_iceberg()
            .cloned()
            .ok_or_else(|| Error::internal("a table is not external"))?;
        match (path, &mut table.table) {
            (Some(path), ExternalName::MetadataFile(own)) => *own = path.into(),
            (Some(_), ExternalName::InCatalog { .. }) => {
                return Err(Error::invalid(
                    "This table's catalog names its metadata file. Write REFRESH alone.",
                ));
            }
            (None, ExternalName::MetadataFile(_)) => {
                return Err(Error::invalid(
                    "This table has no catalog to ask. Write REFRESH 'path/of/a.metadata.json'.",
                ));
            }
            (None, ExternalName::InCatalog { .. }) => {}
        }
        let Some((layout, changes)) = stage_refresh(cx, &state, object, &table).await? else {
            return Ok(());
        };
        let mut edit = cx.edit().await;
        if edit.catalog.live(id) != Some(object) {
            continue;
        }
        let mut refreshed = Object::clone(object);
        refreshed.properties.iceberg = Some(Iceberg::External(table));
        if Some(&layout) != object.layout() || refreshed != **object {
            table::put_followed(&mut edit.catalog, refreshed, layout)?;
        }
        changes.apply(&mut edit, id);
        edit.hold(locks);
        return cx.commit(edit).await;
    }
}

/// The metadata file and the snapshot that the rows are from.
pub fn last_refresh(catalog: &Catalog, table: Id) -> Result<Option<(String, Option<i64>)>> {
    Ok(snowmelt_iceberg::followed(catalog, table)?.map(|head| (head.location, head.snapshot)))
}

fn own_volume(services: &Services, object: &Object, writes: bool) -> Result<Volume> {
    let table = object
        .managed_iceberg()
        .ok_or_else(|| Error::internal("a table is not ours to publish"))?;
    let catalog = services.database.state().catalog;
    let volume =
        open_volume(services, &Rights::of_owner(&catalog, &object.owner), &table.volume, writes)?;
    let (root, url) = (&volume.place.directory, volume.url_of(""));
    if volume.place.bucket.is_none() && !root.is_dir() {
        // It may be a disk that is not mounted just now.
        if snowmelt_iceberg::published(&catalog, object.id)?
            .is_some_and(|last| last.starts_with(&url))
        {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("The volume's directory '{}' is gone.", root.display()),
            )
            .with_hint("Put it back, or create it to have the table published anew."));
        }
        std::fs::create_dir_all(root)
            .map_err(|cause| snowmelt_stages::failed("create", &url, cause))?;
    }
    Ok(volume)
}

/// Gives the URL of the metadata.
pub async fn publish(services: &Arc<Services>, object: &Object) -> Result<String> {
    let volume = own_volume(services, object, true)?;
    let _turn = services.watcher.turn_to_publish(object.id).await;
    let location =
        Box::pin(snowmelt_iceberg::publish(&services.database, object.id, &volume)).await?;
    services.watcher.forget_fault(object.id);
    Ok(location)
}

pub async fn publish_if_outstanding(services: &Arc<Services>, object: &Object) -> Result<()> {
    let state = services.database.state();
    let Some(object) =
        state.catalog.live(object.id).filter(|it| state.catalog.check_initialized(it).is_ok())
    else {
        return Ok(());
    };
    match snowmelt_iceberg::is_outstanding(&services.database, &state, object)?
        || services.watcher.fault(object.id).is_some()
    {
        true => publish(services, object).await.map(drop),
        false => Ok(()),
    }
}

/// The URL and the JSON of the newest metadata. If what is outstanding cannot be written, readers still get the last.
pub async fn published_metadata(
    services: &Arc<Services>,
    object: &Object,
) -> Result<(String, String)> {
    let location = match publish(services, object).await {
        Ok(location) => location,
        Err(error) => {
            services.watcher.note(object, Err(error.clone()), services.database.clock.now());
            snowmelt_iceberg::published(&services.database.state().catalog, object.id)?
                .ok_or(error)?
        }
    };
    let read =
        async { Metadata::read(&own_volume(services, object, false)?, &location).await?.to_json() };
    // Whatever is wrong now, the table exists.
    let json = read.await.map_err(|error| Error::new(ErrorKind::Unavailable, error.message()))?;
    Ok((location, json))
}
