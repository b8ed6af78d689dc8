//! SHOW TABLES and SHOW OBJECTS, and DESCRIBE of any table or view.

use snowmelt_catalog::{
    ColumnDefault, Kind, Layout, Object, TableColumn, View, declare, wrong_kind,
};
use snowmelt_database::State;
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::parse_query;
use snowmelt_sql::statement::ObjectKind;
use snowmelt_types::{ColumnType, Result};

use super::show_columns::lengths;
use crate::objects::ddl_text::collate;
use crate::objects::listing::{
    Item, change_tracking, cluster_by, comment, named, sizes, yes_or_no,
};
use crate::session::resolver::Resolver;

pub fn describe_columns(layout: &Layout) -> Result<Output> {
    let is_in = |kind: &str, column: &TableColumn| {
        let mut keys = layout.constraints.iter().filter(|it| it.rule.kind_name() == kind);
        yes_or_no(keys.any(|key| key.rule.columns().contains(&column.id)))
    };
    Listing::of(&layout.columns)
        .text("name", |column| column.name.clone())
        .text("type", |column| {
            let length = match column.column_type {
                open @ (ColumnType::Varchar { max_length: None }
                | ColumnType::Binary { max_length: None }) => lengths(open),
                _ => None,
            };
            column.column_type.to_string()
                + &length.map(|(length, _)| format!("({length})")).unwrap_or_default()
                + &collate(column.collation.as_deref())
        })
        .text("kind", |column| {
            String::from(if column.expression().is_some() { "VIRTUAL" } else { "COLUMN" })
        })
        .text("null?", |column| yes_or_no(!column.not_null))
        .text("default", |column| {
            column
                .default
                .as_ref()
                .filter(|_| column.expression().is_none())
                .map(ColumnDefault::text)
        })
        .text("primary key", |column| is_in("PRIMARY KEY", column))
        .text("unique key", |column| is_in("UNIQUE", column))
        .null("check")
        .text("expression", |column| column.expression().map(String::from))
        .text("comment", |column| column.comment.clone())
        .null("policy name")
        .null("privacy domain")
        .finish()
}

/// Those of a table, or those that a view has now.
pub fn relation_columns(resolver: &Resolver, object: &Object) -> Result<Layout> {
    let Kind::View(View { query }) = &object.kind else {
        return object
            .layout()
            .map(Layout::declared)
            .ok_or_else(|| wrong_kind(object, ObjectKind::Table));
    };
    let bound = parse_query(&query.text).and_then(|ast| {
        resolver.cx.within_view(&resolver.state.catalog, object, || {
            resolver.cx.describe_with(resolver.state, &query.namespace, |binder| binder.query(&ast))
        })
    });
    let columns = declare(bound.map_err(|error| error.at(None))?.columns, &query.columns)?;
    let mut layout = Layout::default();
    for (position, column) in columns.into_iter().enumerate() {
        let changed = object.properties.column_comments.get(&column.name).cloned();
        let declared = || query.columns.get(position).and_then(|it| it.comment.clone());
        layout.add(column).comment = changed.unwrap_or_else(declared);
    }
    Ok(layout)
}

pub fn show_tables(state: &State, items: &[Item]) -> Result<Output> {
    let recorded = |name| {
        move |(_, object): &Item| {
            object.properties.recorded.get(name).cloned().unwrap_or("OFF".into())
        }
    };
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
        .text("is_external", |(_, o)| yes_or_no(o.object_kind() == ObjectKind::ExternalTable))
        .text("is_dynamic", |(_, object)| yes_or_no(object.dynamic().is_some()))
        .text("automatic_clustering", recorded("AUTOMATIC_CLUSTERING"))
        .text("search_optimization", recorded("SEARCH_OPTIMIZATION"))
        .text("enable_schema_evolution", |(_, object)| {
            yes_or_no(object.properties.schema_evolution)
        })
        .text("is_iceberg", |(_, object)| yes_or_no(object.properties.iceberg.is_some()))
        .finish()
}

/// SHOW OBJECTS.
pub fn show_relations(state: &State, items: &[Item]) -> Result<Output> {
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
        .text("is_iceberg", |(_, object)| yes_or_no(object.properties.iceberg.is_some()))
        .finish()
}
