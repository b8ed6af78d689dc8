//! CREATE TABLE.

use snowmelt_catalog::{Id, Kind, Layout, Object, Properties, declare, wrong_kind};
use snowmelt_database::cluster_keys::check_cluster_keys;
use snowmelt_database::output::Output;
use snowmelt_database::{Edit, State};
use snowmelt_sql::ast;
use snowmelt_sql::bind::{Binder, BoundQuery};
use snowmelt_sql::statement::{
    AlterTable, ColumnDefault, ColumnDefinition, CreateMode, CreateTable, ObjectKind, OutputColumn,
    PointInTime, Privilege, Rule, TableAction, TableSource, Written,
};
use snowmelt_types::{Column, Error, ObjectName, Result, Timestamp};

use super::alter::alter_table;
use super::columns::{add_column, add_constraint, settle};
use super::show::relation_columns;
use super::template::template_columns;
use crate::dml::Inserter;
use crate::objects::{iceberg, policy, source};
use crate::session::context::{StatementContext, already_there, created};
use crate::session::resolver::Resolver;
use crate::session::rules::bind_rules;
use crate::session::time_travel::{evaluate_point, readable_point};
use crate::session::transaction::Prepared;

pub fn texts(keys: &[Written<ast::Expr>]) -> Vec<String> {
    keys.iter().map(|key| key.text.clone()).collect()
}

/// COPY GRANTS takes those of the table that is copied, where there is one.
fn copy_grants(edit: &mut Edit, create: &CreateTable, from: Id, to: Id) {
    if create.properties.copies_grants {
        edit.catalog.copy_grants(from, to);
    }
}

pub async fn create_table(cx: &mut StatementContext, create: &CreateTable) -> Result<Output> {
    let state = cx.state()?;
    let properties = Properties::new(&create.properties, create.modifiers.transient)?;
    let source = if let TableSource::Clone { source, .. } = &create.source {
        cx.resolve_any(&state.catalog, ObjectKind::Table, source, Privilege::Select).ok()
    } else {
        None
    };
    let iceberg = iceberg::defined(
        cx,
        &state.catalog,
        &create.name,
        create.properties.iceberg.as_deref(),
        source.map(|it| &**it),
    )?;
    let properties = cx.modified(Properties { iceberg, ..properties }, create.modifiers);
    let kind = Kind::Table(Layout::default());
    let object = cx.new_object(&state.catalog, (&create.name, create.mode), properties, kind)?;
    if !state.catalog.may_create(&object, create.mode)? {
        return already_there(&object);
    }
    if create.mode == CreateMode::OrAlter && state.catalog.holder(&object).is_some() {
        let action = TableAction::Become(Box::new(create.clone()));
        return alter_table(
            cx,
            &AlterTable { name: create.name.clone(), if_exists: false, action },
        )
        .await;
    }
    match object.properties.iceberg {
        Some(_) => Box::pin(iceberg::create_iceberg_table(cx, object, create)).await,
        None => create_new(cx, object, create).await,
    }
}

/// Gives a new table its columns and its first rows, and commits it.
pub async fn create_new(
    cx: &mut StatementContext,
    object: Object,
    create: &CreateTable,
) -> Result<Output> {
    let state = cx.state()?;
    let (layout, like) = match &create.source {
        TableSource::Template(query) => {
            let columns = template_columns(cx, query).await?;
            (layout_of(cx, &state, &object, &columns, create)?, None)
        }
        TableSource::Columns(columns) => (layout_of(cx, &state, &object, columns, create)?, None),
        TableSource::Like(source) => {
            let source =
                cx.resolve_any(&state.catalog, ObjectKind::Table, source, Privilege::Any)?;
            let mut layout = relation_columns(&cx.resolver(&state), source)?.separated();
            layout.redirect(|table| if table == source.id { object.id } else { table });
            (layout, Some(source.id))
        }
        TableSource::Query { columns, query } => {
            return create_as(cx, object, create, columns, query).await;
        }
        TableSource::Mirror { source, table, types } => {
            return Box::pin(source::create_mirror(cx, object, create, (source, table, types)))
                .await;
        }
        TableSource::Clone { source, point } => {
            return create_clone(cx, &state, object, create, source, point.as_ref()).await;
        }
    };
    let id = object.table_id();
    let object = laid_out(cx, object, layout, create)?;
    cx.create(object, create.mode, |edit| {
        edit.storage.create_table(id);
        like.into_iter().for_each(|source| copy_grants(edit, create, source, id.0));
        Ok(())
    })
    .await
}

fn layout_of(
    cx: &StatementContext,
    state: &State,
    table: &Object,
    columns: &[ColumnDefinition],
    create: &CreateTable,
) -> Result<Layout> {
    let resolver = cx.resolver(state);
    let mut layout = Layout::default();
    columns.iter().try_for_each(|column| add_column(&resolver, table, &mut layout, column))?;
    add_constraints(&resolver, table, &mut layout, create)?;
    let layout = settle(&resolver, layout)?;
    bind_rules(&resolver, table, &layout).verify()?;
    Ok(layout)
}

pub fn add_constraints(
    resolver: &Resolver,
    table: &Object,
    layout: &mut Layout,
    create: &CreateTable,
) -> Result<()> {
    // A foreign key may refer to the table's own primary key.
    let mut constraints = Vec::from_iter(&create.constraints);
    constraints.sort_by_key(|it| matches!(it.rule, Rule::ForeignKey { .. }));
    constraints.into_iter().try_for_each(|it| add_constraint(resolver, table, layout, it))?;
    let key = layout.primary_key().map(|key| key.rule.columns().to_vec()).unwrap_or_default();
    layout.columns.iter_mut().for_each(|column| column.not_null |= key.contains(&column.id));
    Ok(())
}

fn laid_out(
    cx: &StatementContext,
    object: Object,
    mut layout: Layout,
    create: &CreateTable,
) -> Result<Object> {
    layout.keep_row_times(create.properties.row_timestamp);
    if !create.cluster_by.is_empty() {
        layout.cluster_by = texts(&create.cluster_by);
    }
    cx.bind(&cx.state()?, |binder| check_cluster_keys(binder, &layout))?;
    iceberg::check_columns(&object, &layout)?;
    let mut object = Object { kind: Kind::Table(layout), ..object };
    policy::change_policies(cx, &cx.state()?, &mut object, &create.properties.policies)?;
    Ok(object)
}

async fn create_as(
    cx: &mut StatementContext,
    object: Object,
    create: &CreateTable,
    list: &[OutputColumn],
    query: &ast::Query,
) -> Result<Output> {
    let is_stored =
        |column: &&OutputColumn| !matches!(column.default, Some(ColumnDefault::Virtual(_)));
    let declared: Vec<_> = list.iter().filter(is_stored).map(Into::into).collect();
    let bind = |binder: &Binder, _: &[_]| {
        let bound = binder.query(query)?;
        let columns = declare(bound.columns.clone(), &declared)?;
        if columns == bound.columns {
            Ok(bound)
        } else {
            Ok(BoundQuery { collations: bound.collations, ..binder.query_into(query, &columns)? })
        }
    };
    let Prepared { bound, mut effects, .. } = cx.prepare_query(bind).await?;
    let mut found = bound.columns.into_iter().zip(bound.collations);
    let mut columns = Vec::new();
    for position in 0..list.len().max(found.len()) {
        let written = list.get(position);
        let (Column { name, column_type }, collation) = match written.filter(|it| !is_stored(it)) {
            Some(computed) => (
                Column::new(
                    &computed.name,
                    computed
                        .column_type
                        .ok_or_else(|| Error::invalid("A virtual column needs a type."))?,
                ),
                None,
            ),
            None => found
                .next()
                .ok_or_else(|| Error::invalid("The list of names has only virtual columns."))?,
        };
        columns.push(ColumnDefinition {
            name,
            column_type,
            not_null: written.is_some_and(|written| written.not_null),
            comment: written.and_then(|written| written.comment.clone()),
            default: written.and_then(|written| written.default.clone()),
            collation: written
                .filter(|it| it.column_type.is_some() || it.collation.is_some())
                .map_or(collation, |it| it.collation.clone()),
        });
    }
    let state = cx.state()?;
    let mut layout = layout_of(cx, &state, &object, &columns, create)?;
    layout.keep_row_times(create.properties.row_timestamp);
    let rules = bind_rules(&cx.resolver(&state), &object, &layout);
    let id = object.table_id();
    let object = laid_out(cx, object, layout, create)?;
    let mut inserter = Inserter::new(&cx.database, id, &rules, &[])?;
    inserter.insert_result(&cx.database, &bound.plan).await?;
    cx.details.rows_created = Some(effects.writes.push_mut(inserter.finish().await?).inserted());
    cx.create(object, create.mode, |edit| {
        edit.storage.create_table(id);
        effects.apply(edit)
    })
    .await
}

async fn create_clone(
    cx: &mut StatementContext,
    state: &State,
    object: Object,
    create: &CreateTable,
    source: &ObjectName,
    point: Option<&PointInTime>,
) -> Result<Output> {
    let source =
        cx.resolve_any(&state.catalog, ObjectKind::Table, source, Privilege::Select)?.clone();
    let layout = source
        .layout()
        .filter(|_| !source.is_materialized_view())
        .ok_or_else(|| wrong_kind(&source, ObjectKind::Table))?;
    state.catalog.check_initialized(&source)?;
    policy::authorize_clone(cx, &state.catalog, &source)?;
    let at = point.map_or(Ok(Timestamp::MAX), |clause| {
        let resolver = cx.resolver(state);
        readable_point(&resolver, &source, &evaluate_point(&resolver, clause)?, clause.before)
    })?;
    let mut layout = layout.clone();
    layout.redirect(|table| if table == source.id { object.id } else { table });
    let mut object = laid_out(
        cx,
        Object {
            properties: cx.modified(
                Properties {
                    iceberg: object.properties.iceberg.clone(),
                    mirror: None,
                    ..source.properties.clone()
                },
                create.modifiers,
            ),
            ..object
        },
        layout,
        create,
    )?;
    object.properties.set(&create.properties)?;
    let id = object.table_id();
    let mode = create.mode;

    let mut edit = cx.edit().await;
    if edit.catalog.get(source.id).map(|now| now.layout()) != Some(source.layout()) {
        return Err(Error::invalid("The table to clone was altered meanwhile. Try again."));
    }
    // Before the source goes, as it may if the clone replaces it.
    edit.catalog.copy_counters(source.id, id.0);
    edit.catalog.copy_tags(source.id, id.0, |tag| tag);
    copy_grants(&mut edit, create, source.id, id.0);
    if !edit.catalog.create(object.clone(), mode)? {
        return already_there(&object);
    }

    edit.storage.clone_table(id, source.table_id(), at);
    cx.commit(edit).await?;
    Output::status(created(&object))
}
