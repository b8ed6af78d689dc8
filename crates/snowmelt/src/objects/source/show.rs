//! SHOW SOURCES and SHOW SECRETS, and these objects as text. No password is ever among it.

use snowmelt_catalog::{Catalog, Kind, Mirror, Object, Secret, Source, SourcePosition, mirrors_of};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{HIDDEN, Privilege};
use snowmelt_sql::write_string;
use snowmelt_types::{ErrorKind, QualifiedName, Result, Timestamp};

use super::slots::check_no_gap;
use crate::objects::ddl_text::{column, full_name, list, properties, settings, written_name};
use crate::objects::listing::Item;
use crate::objects::messages::with_hint;
use crate::session::context::StatementContext;

struct Shown<'a> {
    name: &'a QualifiedName,
    object: &'a Object,
    source: &'a Source,
    position: Option<SourcePosition>,
    state: &'static str,
    tables: u64,
    current_at: Option<Timestamp>,
    retained_bytes: Option<u64>,
    error: Option<String>,
}

fn shown<'a>(
    cx: &StatementContext,
    catalog: &Catalog,
    (name, object): &'a Item,
) -> Option<Shown<'a>> {
    let (source, activity) =
        (object.source()?, cx.services.sources.get(object.id).activity.lock().clone());
    let (position, tables) = (
        catalog.positions.source(object.id).ok().flatten(),
        mirrors_of(catalog, object.id).len() as u64,
    );
    let fault = check_no_gap(&cx.services, catalog, object.id).err().or(activity.fault);
    let state = match &fault {
        _ if source.is_suspended => "SUSPENDED",
        Some(error) if error.kind() == ErrorKind::Data => "FAILED",
        _ if activity.is_copying => "COPYING",
        Some(_) => "STALLED",
        None if tables > 0 && cx.services.schedules_in_background => "RUNNING",
        None => "IDLE",
    };
    // An error can quote a row.
    let error = fault.map(|error| {
        if cx.rights(catalog).may(object, &Privilege::Monitor) {
            with_hint(&error)
        } else {
            HIDDEN.into()
        }
    });
    let current_at = activity.current_at.max(position.as_ref().and_then(|it| it.current_at));
    Some(Shown {
        name,
        object,
        source,
        position,
        state,
        tables,
        current_at,
        retained_bytes: activity.retained_bytes,
        error,
    })
}

fn secret_name(source: &Source) -> Option<String> {
    source.secret_name().ok().as_ref().map(written_name)
}

fn ssl_mode(uses_tls: bool) -> String {
    String::from(if uses_tls { "VERIFY-FULL" } else { "DISABLE" })
}

pub fn show_sources(cx: &StatementContext, catalog: &Catalog, items: &[Item]) -> Result<Output> {
    let now = cx.database.clock.now();
    Listing::of(&Vec::from_iter(items.iter().filter_map(|item| shown(cx, catalog, item))))
        .time("created_on", |it| it.object.created_on)
        .text("name", |it| it.name.name.clone())
        .text("database_name", |it| it.name.database.clone())
        .text("schema_name", |it| it.name.schema.clone())
        .text("state", |it| it.state.to_owned())
        .float("lag_seconds", |it| Some(now.since(it.current_at?).as_secs_f64()))
        .time("current_at", |it| it.current_at)
        .int("retained_wal_bytes", |it| it.retained_bytes)
        .text("last_error", |it| it.error.clone())
        .int("tables", |it| it.tables)
        .constant("type", "POSTGRES")
        .text("host", |it| it.source.host.clone())
        .int("port", |it| u64::from(it.source.port))
        .text("source_database", |it| it.source.database.clone())
        .text("publication", |it| it.source.publication.clone())
        .text("secret", |it| secret_name(it.source))
        .text("ssl_mode", |it| ssl_mode(it.source.uses_tls()))
        .text("slot_name", |it| Some(it.position.as_ref()?.slot.clone()))
        .text("lsn", |it| Some(it.position.as_ref()?.lsn?.to_string()))
        .text("owner", |it| it.object.owner.clone())
        .text("comment", |it| it.object.properties.comment.clone().unwrap_or_default())
        .finish()
}

pub fn show_secrets(items: &[Item]) -> Result<Output> {
    Listing::of(items)
        .time("created_on", |(_, object)| object.created_on)
        .text("name", |(name, _)| name.name.clone())
        .text("schema_name", |(name, _)| name.schema.clone())
        .text("database_name", |(name, _)| name.database.clone())
        .text("owner", |(_, object)| object.owner.clone())
        .text("comment", |(_, object)| object.properties.comment.clone())
        .constant("secret_type", "PASSWORD")
        .text("username", |(_, object)| {
            if let Kind::Secret(secret) = &object.kind {
                Some(secret.username.clone())
            } else {
                None
            }
        })
        .nulls(&[
            "oauth_access_token_expiry_time",
            "oauth_refresh_token_expiry_time",
            "oauth_scopes",
            "integration_name",
        ])
        .finish()
}

pub fn secret_text(object: &Object, secret: &Secret) -> String {
    format!(
        " type = password username = {} password = '{HIDDEN}'{}",
        write_string(&secret.username),
        properties(object)
    )
}

pub fn source_text(object: &Object, source: &Source) -> String {
    let options = settings([
        ("type", Some("postgres".into())),
        ("host", Some(write_string(&source.host))),
        ("port", Some(source.port.to_string())),
        ("database", Some(write_string(&source.database))),
        ("publication", Some(write_string(&source.publication))),
        ("secret", secret_name(source)),
        ("ssl_mode", source.tls.map(|uses_tls| write_string(&ssl_mode(uses_tls)))),
        ("ssl_root_certificate", source.root_certificate.as_deref().map(write_string)),
    ]);
    options + &properties(object)
}

/// `None` if the source cannot be seen.
pub fn mirror_text(catalog: &Catalog, object: &Object) -> Option<String> {
    let Mirror { source, table, types } = object.properties.mirror.as_ref()?;
    let types = list(types.iter().map(|(name, chosen)| column(name, Some(*chosen), "", None)));
    Some(format!(
        "{types} from source {} table {}{}",
        full_name(catalog, catalog.live(*source)?),
        write_string(table),
        properties(object)
    ))
}
