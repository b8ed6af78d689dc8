//! SHOW.

use std::sync::Arc;

use arrow::array::StringArray;
use snowmelt_sql::statement::{ObjectKind, Show, ShowFilter, ShowKind, ShowScope};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp};

use super::{Context, ddl_text, procedure, sequence};
use crate::catalog::{ACCOUNT, Catalog, ConfiguredMode, DynamicTable, Id, Object};
use crate::database::State;
use crate::dynamic::binding::definition;
use crate::dynamic::graph_history::Scheduling;
use crate::output::{Listing, Output};

/// An object and its name. A schema's has no `schema`, and a database's only a `name`.
pub type Item<'a> = (QualifiedName, &'a Arc<Object>);

impl Context {
    pub(super) fn show(&self, show: &Show) -> Result<Output> {
        let state = self.state()?;
        match show.kind {
            ShowKind::Parameters => return self.show_parameters(&show.filter),
            ShowKind::Variables => return self.show_variables(&show.filter),
            ShowKind::Columns
            | ShowKind::PrimaryKeys
            | ShowKind::UniqueKeys
            | ShowKind::ImportedKeys => {
                return self.show_parts(&state, show);
            }
            _ => {}
        }
        let mut items = filtered(self.in_scope(&state.catalog, show)?, &show.filter)?;
        // dbt gives a table's name as the pattern, in which `_` is a wildcard, and takes the first row.
        if let (ShowKind::Objects(ObjectKind::Table | ObjectKind::DynamicTable), Some(pattern)) =
            (show.kind, &show.filter.like)
        {
            items.sort_by_key(|(it, _)| {
                (it.name != *pattern, !it.name.eq_ignore_ascii_case(pattern))
            });
        }
        match show.kind {
            ShowKind::Objects(ObjectKind::Stream) => self.show_streams(&state, &items, show.terse),
            _ if show.terse => terse(&items),
            ShowKind::Databases | ShowKind::Schemas => {
                self.containers(&state.catalog, &items, show.kind)
            }
            ShowKind::Objects(ObjectKind::Table) => tables(&state, &items),
            ShowKind::Objects(ObjectKind::View) => views(&state.catalog, &items),
            ShowKind::Objects(ObjectKind::DynamicTable) => self.dynamic_tables(&state, &items),
            ShowKind::Objects(ObjectKind::Procedure | ObjectKind::Function) => {
                procedure::show(&items)
            }
            ShowKind::Objects(ObjectKind::Sequence) => sequence::show(&state.catalog, &items),
            ShowKind::Objects(kind) => self.show_file_objects(kind, &items),
            _ => relations(&state, &items),
        }
    }

    /// The account, the database or the schema that an IN clause, or the lack of one, stands for.
    pub(super) fn scope_id(&self, catalog: &Catalog, scope: Option<&ShowScope>) -> Result<Id> {
        let (current, schema) = (self.namespace.database.as_ref(), self.namespace.schema.as_ref());
        let missing = |error: Error| match error.kind() {
            ErrorKind::NotFound => error.with_code("002043", "02000"),
            _ => error,
        };
        Ok(match scope {
            None => {
                current.and_then(|name| catalog.child(ACCOUNT, name)).map_or(ACCOUNT, |db| db.id)
            }
            Some(ShowScope::Table(name)) => catalog.object(&self.namespace.qualify(name)?)?.id,
            Some(ShowScope::Task(name)) => catalog.task(&self.namespace.qualify(name)?)?.id,
            Some(ShowScope::Account) => ACCOUNT,
            Some(ShowScope::Database(name)) => {
                catalog.database(self.database_name(name.as_ref())?).map_err(missing)?.id
            }
            Some(ShowScope::Schema(name)) => {
                let database =
                    self.database_name(name.as_ref().and_then(|n| n.database.as_ref()))?;
                let schema = name.as_ref().map(|name| &name.name).or(schema);
                let schema = schema.ok_or_else(|| {
                    Error::invalid("This session does not have a current schema.")
                })?;
                catalog.schema(database, schema).map_err(missing)?.id
            }
        })
    }

    /// In the order of database, schema and name.
    pub(super) fn in_scope<'a>(&self, catalog: &'a Catalog, show: &Show) -> Result<Vec<Item<'a>>> {
        let within = match show.kind {
            ShowKind::Databases => ACCOUNT,
            _ => self.scope_id(catalog, show.filter.scope.as_ref())?,
        };
        let is_wanted = |object: &Object| match show.kind {
            ShowKind::Databases => object.kind_name() == "DATABASE",
            ShowKind::Schemas => object.kind_name() == "SCHEMA",
            ShowKind::Objects(ObjectKind::Table) => object.is_table(),
            ShowKind::Objects(kind) => object.object_kind() == Some(kind),
            _ => object.is_relation(),
        };
        let mut level: Vec<_> = catalog.children(within).collect();
        level.extend(catalog.get(within).filter(|named| named.object_kind().is_some()));
        while level.first().is_some_and(|o| o.object_kind().is_none() && !is_wanted(o)) {
            level = level.iter().flat_map(|parent| catalog.children(parent.id)).collect();
        }
        let item = |object: &'a Arc<Object>| {
            let mut name =
                QualifiedName { name: object.short_name().into(), ..catalog.name_of(object) };
            if object.object_kind().is_none() {
                name.database = std::mem::take(&mut name.schema);
            }
            (name, object)
        };
        Ok(level.into_iter().filter(|object| is_wanted(object)).map(item).collect())
    }

    fn containers(&self, catalog: &Catalog, items: &[Item], kind: ShowKind) -> Result<Output> {
        let is_current = |(name, _): &Item| match kind {
            ShowKind::Databases => self.namespace.database.as_ref() == Some(&name.name),
            _ => {
                self.namespace.database.as_ref() == Some(&name.database)
                    && self.namespace.schema.as_ref() == Some(&name.name)
            }
        };
        let listing = Listing::of(items)
            .time("created_on", |(_, object)| object.created_on)
            .text("name", |(name, _)| name.name.clone())
            .constant("is_default", "N")
            .text("is_current", |item| yes_or_no(is_current(item)));
        let listing = match kind {
            ShowKind::Databases => listing.constant("origin", ""),
            _ => listing.text("database_name", |(name, _)| name.database.clone()),
        };
        listing
            .text("owner", |(_, object)| object.owner.clone())
            .text("comment", comment)
            .text("options", |(_, o)| {
                let options = [
                    (o.properties.transient, "TRANSIENT"),
                    (o.properties.managed_access, "MANAGED ACCESS"),
                ];
                Vec::from_iter(
                    options.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)),
                )
                .join(", ")
            })
            .text("retention_time", |(_, object)| catalog.retention_days(object).to_string())
            .finish()
    }

    fn dynamic_tables(&self, state: &State, items: &[Item]) -> Result<Output> {
        let (catalog, lineage) = (&state.catalog, self.database.refresher.lineage(state));
        let of =
            |value: fn(&DynamicTable) -> Option<String>| move |(_, o): &Item| value(o.dynamic()?);
        let scheduling = |(_, o): &Item| definition(o).ok().map(|t| Scheduling::of(&lineage, o, t));
        let mode = |table: &DynamicTable| match table.configured_mode {
            ConfiguredMode::Auto if table.is_incremental => Some("INCREMENTAL".into()),
            ConfiguredMode::Auto => Some("FULL".into()),
            _ => Some(ddl_text::configured_mode(table).into()),
        };
        sizes(named(items).text("cluster_by", cluster_by), state)
            .text("owner", |(_, object)| object.owner.clone())
            .text("target_lag", of(|table| ddl_text::target_lag(table.lag)))
            .text("refresh_mode", of(mode))
            .text("refresh_mode_reason", of(|table| table.full_reason.clone()))
            .text("warehouse", of(|table| table.warehouse.clone()))
            .text("comment", comment)
            .text("text", |(_, object)| ddl_text::statement(catalog, object))
            .constant("automatic_clustering", "OFF")
            .text("scheduling_state", |item| scheduling(item).map(|it| it.state().to_owned()))
            .time("last_suspended_on", |item| scheduling(item)?.suspended_on)
            .constant("is_clone", "false")
            .constant("is_replica", "false")
            .constant("is_iceberg", "false")
            .time("data_timestamp", |(_, o)| {
                catalog.last_refresh(o.id).map(|last| last.data_timestamp)
            })
            .constant("owner_role_type", "ROLE")
            .null("execute_as_user")
            .null("secondary_role_names")
            .null("insert_only_inputs")
            .text(
                "immutable_where",
                of(|t| Some(format!("IMMUTABLE WHERE ({})", t.frozen_where.as_ref()?))),
            )
            .text(
                "initialization_warehouse",
                of(|t| Some(t.initialization_warehouse.clone().unwrap_or_default())),
            )
            .null("backfill_from")
            .text("scheduler", of(|table| ddl_text::scheduler(table).map(String::from)))
            .text("frozen_where", of(|table| table.frozen_where.clone()))
            .text(
                "configured_refresh_mode",
                of(|table| Some(ddl_text::configured_mode(table).into())),
            )
            .finish()
    }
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

fn change_tracking((_, object): &Item) -> String {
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

fn sizes<'a, 'i>(listing: Listing<'a, Item<'i>>, state: &State) -> Listing<'a, Item<'i>> {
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

fn terse(items: &[Item]) -> Result<Output> {
    terse_listing(items).finish()
}

fn tables(state: &State, items: &[Item]) -> Result<Output> {
    let listing = named(items)
        .text("kind", |(_, object)| {
            String::from(match object.properties.transient {
                true if object.is_temporary() => "TEMPORARY",
                true => "TRANSIENT",
                false => "TABLE",
            })
        })
        .text("comment", comment)
        .text("cluster_by", cluster_by);
    sizes(listing, state)
        .text("owner", |(_, object)| object.owner.clone())
        .text("retention_time", |(_, object)| state.catalog.retention_days(object).to_string())
        .text("change_tracking", change_tracking)
        .text("is_external", |(_, o)| yes_or_no(o.object_kind() == Some(ObjectKind::ExternalTable)))
        .text("is_dynamic", |(_, object)| yes_or_no(object.dynamic().is_some()))
        .finish()
}

/// SHOW OBJECTS.
fn relations(state: &State, items: &[Item]) -> Result<Output> {
    let listing = named(items)
        .text("kind", |(_, o)| String::from(if o.layout().is_some() { "TABLE" } else { "VIEW" }))
        .text("comment", comment)
        .text("cluster_by", cluster_by);
    sizes(listing, state)
        .text("owner", |(_, object)| object.owner.clone())
        .text("retention_time", |(_, object)| state.catalog.retention_days(object).to_string())
        .constant("owner_role_type", "ROLE")
        .constant("is_hybrid", "N")
        .text("is_dynamic", |(_, object)| yes_or_no(object.dynamic().is_some()))
        .constant("is_iceberg", "N")
        .finish()
}

fn views(catalog: &Catalog, items: &[Item]) -> Result<Output> {
    named(items)
        .text("owner", |(_, object)| object.owner.clone())
        .text("comment", comment)
        .text("text", |(_, object)| ddl_text::statement(catalog, object))
        .text("is_secure", |(_, object)| object.properties.secure.to_string())
        .constant("is_materialized", "false")
        .text("change_tracking", change_tracking)
        .finish()
}
