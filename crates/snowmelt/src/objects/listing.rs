//! What every SHOW shares: its scope, its filters and its usual columns.

use std::sync::Arc;

use arrow::array::StringArray;
use snowmelt_catalog::{ACCOUNT, Catalog, Id, Object};
use snowmelt_database::State;
use snowmelt_database::output::Listing;
use snowmelt_sql::statement::{ObjectKind, Privilege, Show, ShowFilter, ShowKind, ShowScope};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp};

use crate::session::context::StatementContext;

/// An object and its name. A schema's has no `schema`, and a database's only a `name`.
pub type Item<'a> = (QualifiedName, &'a Arc<Object>);

/// The account, the database or the schema that an IN clause, or the lack of one, stands for.
pub fn scope_id(cx: &StatementContext, catalog: &Catalog, scope: Option<&ShowScope>) -> Result<Id> {
    let current = cx.session.namespace.database.as_ref();
    let schema = cx.session.namespace.schema.as_ref();
    let missing = |error: Error| match error.kind() {
        ErrorKind::NotFound => error.with_code("002043", "02000"),
        _ => error,
    };
    Ok(match scope {
        None => current
            .and_then(|name| catalog.child(ACCOUNT, name))
            .filter(|it| cx.rights(catalog).sees(it))
            .map_or(ACCOUNT, |db| db.id),
        Some(ShowScope::Table(name)) => {
            cx.resolve_any(catalog, ObjectKind::Table, name, Privilege::Any)?.id
        }
        Some(ShowScope::Task(name)) => cx.resolve_task(catalog, name, Privilege::Monitor)?.id,
        Some(ShowScope::Pipe(name)) => {
            cx.resolve(catalog, ObjectKind::Pipe, name, Privilege::Any)?.id
        }
        Some(ShowScope::Account) => ACCOUNT,
        Some(ShowScope::Database(name)) => {
            cx.resolve_database(catalog, name.as_ref(), Privilege::Usage).map_err(missing)?.id
        }
        Some(ShowScope::Schema(name)) => {
            let database = cx.database_name(name.as_ref().and_then(|n| n.database.as_ref()))?;
            let schema = name.as_ref().map(|name| &name.name).or(schema);
            let schema = schema
                .ok_or_else(|| Error::invalid("This session does not have a current schema."))?;
            cx.resolve_schema(catalog, Some(database), schema, Privilege::Usage)
                .map_err(missing)?
                .id
        }
    })
}

/// In the order of database, schema and name.
pub fn in_scope<'a>(
    cx: &StatementContext,
    catalog: &'a Catalog,
    show: &Show,
) -> Result<Vec<Item<'a>>> {
    let kind = if let ShowKind::Objects(kind) = show.kind { Some(kind) } else { None };
    let within = if kind == Some(ObjectKind::Database) {
        ACCOUNT
    } else {
        scope_id(cx, catalog, show.filter.scope.as_ref())?
    };
    let is_wanted = |object: &Object| kind.map_or(object.is_relation(), |kind| object.is_a(kind));
    let mut level: Vec<_> = catalog.children(within).collect();
    level.extend(catalog.get(within).filter(|named| !named.is_container()));
    while level.first().is_some_and(|o| o.is_container() && !is_wanted(o)) {
        level = level.iter().flat_map(|parent| catalog.children(parent.id)).collect();
    }
    let item = |object: &'a Arc<Object>| {
        let mut name =
            QualifiedName { name: object.short_name().into(), ..catalog.name_of(object) };
        if object.is_container() {
            name.database = std::mem::take(&mut name.schema);
        }
        (name, object)
    };
    let rights = cx.rights(catalog);
    Ok(level
        .into_iter()
        .filter(|object| is_wanted(object) && rights.sees(object))
        .map(item)
        .collect())
}

pub fn filtered<T>(
    items: Vec<(QualifiedName, T)>,
    show: &ShowFilter,
) -> Result<Vec<(QualifiedName, T)>> {
    filtered_by(items, show, |(name, _)| &name.name)
}

pub fn filtered_by<T>(
    mut items: Vec<T>,
    show: &ShowFilter,
    name: impl Fn(&T) -> &str,
) -> Result<Vec<T>> {
    if let Some(pattern) = &show.like {
        let names = StringArray::from_iter_values(items.iter().map(&name));
        let matches = arrow::compute::ilike(&names, &StringArray::new_scalar(pattern))?;
        let mut matches = matches.values().iter();
        items.retain(|_| matches.next() == Some(true));
    }
    items.retain(|item| {
        let name = name(item);
        show.starts_with.as_ref().is_none_or(|start| name.starts_with(start))
            && show.from.as_ref().is_none_or(|from| name > from.as_str())
    });
    items.truncate(show.limit.unwrap_or(usize::MAX));
    Ok(items)
}

pub fn yes_or_no(flag: bool) -> String {
    String::from(if flag { "Y" } else { "N" })
}

pub fn comment((_, object): &Item) -> String {
    object.properties.comment.clone().unwrap_or_default()
}

pub fn cluster_by((_, object): &Item) -> String {
    let keys = object.layout().map(|layout| layout.cluster_by.join(", "));
    keys.filter(|keys| !keys.is_empty()).map(|keys| format!("LINEAR({keys})")).unwrap_or_default()
}

pub fn change_tracking((_, object): &Item) -> String {
    String::from(if object.properties.change_tracking { "ON" } else { "OFF" })
}

/// The columns that most listings start with.
pub fn named<'a, 'i>(items: &'a [Item<'i>]) -> Listing<'a, Item<'i>> {
    Listing::of(items)
        .time("created_on", |(_, object)| object.created_on)
        .text("name", |(name, _)| name.name.clone())
        .text("database_name", |(name, _)| name.database.clone())
        .text("schema_name", |(name, _)| name.schema.clone())
}

pub fn sizes<'a, 'i>(listing: Listing<'a, Item<'i>>, state: &State) -> Listing<'a, Item<'i>> {
    let stored = |object: &Object| state.snapshot.table(object.table_id()).ok();
    listing
        .int("rows", |(_, object)| stored(object).map(|table| table.row_count(Timestamp::MAX)))
        .int("bytes", |(_, object)| stored(object).map(|table| table.stored_bytes()))
}

/// The columns of SHOW TERSE.
pub fn terse_listing<'a, 'i>(items: &'a [Item<'i>]) -> Listing<'a, Item<'i>> {
    let unless_empty = |part: &String| Some(part.clone()).filter(|part| !part.is_empty());
    Listing::of(items)
        .time("created_on", |(_, object)| object.created_on)
        .text("name", |(name, _)| name.name.clone())
        .text("kind", |(_, object)| object.kind_name().replace("STREAM", "DELTA"))
        .text("database_name", |(name, _)| unless_empty(&name.database))
        .text("schema_name", |(name, _)| unless_empty(&name.schema))
}

/// Why the last look for an object's new files failed, if it did.
pub fn watch_fault(cx: &StatementContext, (_, object): &Item) -> Option<String> {
    cx.services.watcher.fault(object.id).map(|error| error.message().to_owned())
}

/// The columns that many listings end with.
pub fn with_owner<'a, 'i>(listing: Listing<'a, Item<'i>>) -> Listing<'a, Item<'i>> {
    listing.text("owner", |(_, object)| object.owner.clone()).text("comment", comment)
}
