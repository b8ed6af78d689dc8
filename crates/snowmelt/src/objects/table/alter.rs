//! ALTER TABLE. Rows are read only to test a new rule, and written only to fill a new column with
//! its default.

use futures::TryStreamExt;
use snowmelt_catalog::{
    Catalog, Kind, Layout, Object, Properties, Rule, TagValue, duplicate_column, wrong_kind,
};
use snowmelt_database::cluster_keys::check_cluster_keys;
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::Output;
use snowmelt_database::{State, read};
use snowmelt_sql::statement::{
    AlterDynamicTable, AlterTable, ColumnAction, CreateTable, DynamicTableAction, ObjectKind,
    Privilege, Property, TableAction, TableSource,
};
use snowmelt_storage::{Projection, StagedWrite};
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use super::columns::{
    add_column, add_constraint, alter_column, constraint_position, rename_constraint, settle,
    widened,
};
use super::ddl::{add_constraints, texts};
use crate::dml;
use crate::objects::{dynamic_table, iceberg, policy};
use crate::session::context::StatementContext;
use crate::session::resolver::Resolver;
use crate::session::rules::bind_rules;

/// Rows that are staged were checked against the table as it is, and must commit first.
fn waits_for_writers(action: &TableAction) -> bool {
    match action {
        TableAction::AddColumns { .. } | TableAction::DropColumns { .. } => true,
        TableAction::AddConstraint(_) | TableAction::Become(_) => true,
        TableAction::AlterColumns(actions) => {
            actions.iter().any(|(_, action)| !matches!(action, ColumnAction::Comment(_)))
        }
        _ => false,
    }
}

fn only_comments(action: &TableAction) -> Option<Vec<(String, Option<String>)>> {
    let TableAction::AlterColumns(actions) = action else { return None };
    let comments = actions.iter().map(|(column, action)| match action {
        ColumnAction::Comment(comment) => Some((column.clone(), comment.clone())),
        _ => None,
    });
    comments.collect()
}

pub async fn alter_table(cx: &mut StatementContext, alter: &AlterTable) -> Result<Output> {
    if let TableAction::Rename(_) | TableAction::Swap(_) = alter.action {
        return move_table(cx, alter).await;
    }
    let locks = cx.locks();
    loop {
        let state = cx.state()?;
        let Some(object) = cx.resolve_if_exists(
            &state.catalog,
            ObjectKind::Table,
            &alter.name,
            alter.if_exists,
            Privilege::Ownership,
        )?
        else {
            return Output::done();
        };
        // dbt writes the comments of a dynamic table's columns so.
        if let Some(comments) = object.dynamic().and_then(|_| only_comments(&alter.action)) {
            let name = alter.name.clone();
            let if_exists = alter.if_exists;
            let action = DynamicTableAction::CommentOnColumns(comments);
            return dynamic_table::alter_dynamic_table(
                cx,
                &AlterDynamicTable { name, if_exists, action },
            )
            .await;
        }
        let Kind::Table(old) = &object.kind else {
            return Err(wrong_kind(&object, ObjectKind::Table));
        };
        if only_comments(&alter.action).is_none() {
            iceberg::check_alteration(&object, &alter.action)?;
        }
        let waiting = waits_for_writers(&alter.action).then_some(object.id);
        if cx.lock(&locks, &state.catalog, waiting, LockMode::Exclusive).await? {
            continue;
        }
        let mut altered = Object::clone(&object);
        let mut new = old.declared();
        change_table(cx, &state, &mut altered, &mut new, &alter.action)?;
        let new = settle(&cx.resolver(&state), new).map_err(|error| match alter.action {
            TableAction::DropColumns { .. } if error.kind() == ErrorKind::NotFound => {
                error.with_code("011208", "42601")
            }
            _ => error,
        })?;
        if new.constraints.iter().any(|it| {
            matches!(it.rule, Rule::Check(_))
                && old.constraints.iter().all(|known| known.rule != it.rule)
        }) {
            policy::authorize_raw_rows(cx, &state.catalog, &object)?;
        }
        iceberg::check_columns(&object, &new)?;
        let write = follow_rows(cx, &state, &object, old, &new, &alter.action).await?;
        let mut edit = cx.edit().await;
        if edit.catalog.live(object.id) != Some(&object) {
            continue;
        }
        put_altered(&mut edit.catalog, altered, new)?;
        write.into_iter().for_each(|write| edit.write(write));
        edit.hold(locks);
        return cx.commit(edit).await.and_then(|()| Output::done());
    }
}

/// Gives a table other columns. Its policies and tags stay with those that are left.
fn put_altered(catalog: &mut Catalog, mut table: Object, new: Layout) -> Result<()> {
    let (old, declared) =
        (table.layout().map(Layout::declared).unwrap_or_default(), new.declared());
    policy::follow_columns(&mut table.properties.policies, &old, &declared)?;
    catalog.change_tags(table.id, |tags| follow_columns(tags, &old, &declared));
    catalog.put(Object { kind: Kind::Table(new), ..table });
    Ok(())
}

/// The same for a table that follows another system's. There a masked column can go, and come back bare, with
/// nobody here to see it.
#[cfg(any(feature = "iceberg", feature = "postgres"))]
pub fn put_followed(catalog: &mut Catalog, table: Object, new: Layout) -> Result<()> {
    let is_gone = |name: &&String| {
        table
            .layout()
            .and_then(|old| old.find(name))
            .is_some_and(|old| new.columns.iter().all(|it| it.id != old.id))
    };
    match table.properties.policies.iter().flat_map(|it| it.column.iter().chain(&it.arguments)).find(is_gone) {
Some(name) => Err(Error::data(format!("The column {name} of {} has been dropped or has changed its type, and a policy depends on it.", table.name))
.with_hint("Take the policy off the table, refresh, and set one again where it is needed.")),
None => put_altered(catalog, table, new),
}
}

async fn move_table(cx: &mut StatementContext, alter: &AlterTable) -> Result<Output> {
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
    match &alter.action {
        // As in Snowflake, which dbt relies on, this renames a view or a dynamic table too.
        TableAction::Rename(name) if object.is_relation() => {
            cx.rename(&mut edit.catalog, object.id, name)?;
        }
        TableAction::Swap(name) if object.object_kind() == ObjectKind::Table => {
            let name = cx.session.namespace.qualify(name)?;
            let other =
                cx.resolve(&edit.catalog, ObjectKind::Table, &name, Privilege::Ownership)?.clone();
            if object.is_temporary() != other.is_temporary() {
                return Err(Error::invalid("A temporary table can only be swapped with another."));
            }
            edit.catalog.swap(&object, &other);
        }
        _ => return Err(wrong_kind(&object, ObjectKind::Table)),
    }
    cx.commit(edit).await?;
    Output::done()
}

fn change_table(
    cx: &StatementContext,
    state: &State,
    table: &mut Object,
    layout: &mut Layout,
    action: &TableAction,
) -> Result<()> {
    let resolver = cx.resolver(state);
    match action {
        TableAction::AddColumns { columns, if_not_exists, constraints } => {
            let rows = state.snapshot.table(table.table_id())?.row_count(Timestamp::MAX);
            let width = layout.columns.len();
            for column in columns {
                match layout.find(&column.name) {
                    Some(_) if *if_not_exists => {}
                    Some(_) => return Err(duplicate_column(&column.name)),
                    None if column.not_null && column.default.is_none() && rows > 0 => {
                        let problem = "A NOT NULL column needs an empty table, or a DEFAULT.";
                        return Err(Error::invalid(problem));
                    }
                    None => add_column(&resolver, table, layout, column)?,
                }
            }
            if columns.is_empty() || layout.columns.len() > width {
                constraints
                    .iter()
                    .try_for_each(|it| add_constraint(&resolver, table, layout, it))?;
            }
        }
        TableAction::DropColumns { columns, if_exists } => {
            for name in columns {
                if !if_exists || layout.find(name).is_some() {
                    let gone = layout.columns.remove(layout.position(name)?).id;
                    layout.constraints.retain(|it| !it.rule.columns().contains(&gone));
                }
            }
        }
        TableAction::RenameColumn { from, to } => {
            let position = layout.position(from)?;
            if layout.find(to).is_some() {
                return Err(duplicate_column(to));
            }
            layout.columns[position].name.clone_from(to);
        }
        TableAction::AlterColumns(actions) => {
            for (name, action) in actions {
                let position = layout.position(name)?;
                alter_column(&resolver, table, &mut layout.columns[position], action)?;
            }
        }
        TableAction::AddConstraint(new) => add_constraint(&resolver, table, layout, new)?,
        TableAction::DropConstraint(name) => {
            layout.constraints.remove(constraint_position(layout, name)?);
        }
        TableAction::AlterConstraint(name, rely) => {
            let position = constraint_position(layout, name)?;
            let constraint = &mut layout.constraints[position];
            constraint.rely = rely.unwrap_or(constraint.rely);
        }
        TableAction::RenameConstraint { from, to } => rename_constraint(layout, from, to)?,
        TableAction::ClusterBy(keys) => layout.cluster_by = texts(keys),
        TableAction::Set(written) => {
            table.properties.set(written)?;
            layout.keep_row_times(written.row_timestamp);
        }
        TableAction::Unset(names) => {
            names.iter().for_each(|name| table.properties.unset(*name));
            layout.keep_row_times(names.contains(&Property::RowTimestamp).then_some(false));
        }
        TableAction::Become(create) => redefine(&resolver, table, layout, create)?,
        TableAction::Rename(_) | TableAction::Swap(_) => {}
    }
    check_cluster_keys(&resolver.binder(&cx.session.namespace), layout)
}

/// CREATE OR ALTER. A column is known by its name, so one that is no longer listed goes with its values.
fn redefine(
    resolver: &Resolver,
    table: &mut Object,
    layout: &mut Layout,
    create: &CreateTable,
) -> Result<()> {
    let TableSource::Columns(columns) = &create.source else {
        return Err(Error::internal("a table has no columns"));
    };
    let refuse = |what: &str| {
        Err(Error::invalid(format!("CREATE OR ALTER cannot change {what}."))
            .with_hint("Use CREATE OR REPLACE."))
    };
    let properties = resolver.cx.modified(
        Properties::new(&create.properties, create.modifiers.transient)?,
        create.modifiers,
    );
    if properties.transient != table.properties.transient {
        return refuse("TRANSIENT or TEMPORARY");
    }
    table.properties = properties.replacing(&table.properties, &create.properties);
    let old = std::mem::take(&mut layout.columns);
    let constraints = std::mem::take(&mut layout.constraints);
    let mut places = Vec::new();
    for written in columns {
        add_column(resolver, table, layout, written)?;
        let place = old.iter().position(|was| was.name == written.name);
        places.push(place.unwrap_or(usize::MAX));
        let Some((was, column)) = place.map(|at| &old[at]).zip(layout.columns.last_mut()) else {
            continue;
        };
        if column.collation != was.collation
            || column.expression().is_some() != was.expression().is_some()
        {
            return refuse(&format!("the kind or the collation of {}", was.name));
        }
        column.id = was.id;
        if column.expression().is_none() {
            column.column_type = widened(was, column.column_type)?;
        }
    }
    if !places.is_sorted() {
        return refuse("the order of columns, and adds new ones only at the end");
    }
    add_constraints(resolver, table, layout, create)?;
    for constraint in layout.constraints.iter_mut().filter(|it| !it.is_named) {
        let same = constraints.iter().find(|was| was.rule == constraint.rule && !was.is_named);
        same.into_iter().for_each(|was| constraint.name.clone_from(&was.name));
    }
    layout.cluster_by = texts(&create.cluster_by);
    layout.keep_row_times(create.properties.row_timestamp);
    Ok(())
}

/// A tag stays with its column through a rename, and goes with it.
fn follow_columns(tags: &mut Vec<TagValue>, old: &Layout, new: &Layout) {
    tags.retain_mut(|tag| {
        let Some(name) = &tag.column else { return true };
        let now = old.find(name).and_then(|was| new.columns.iter().find(|it| it.id == was.id));
        tag.column = now.map(|column| column.name.clone());
        now.is_some()
    });
}

/// Checks that the new rules bind and that the rows obey them, and fills the new columns.
async fn follow_rows(
    cx: &StatementContext,
    state: &State,
    table: &Object,
    old: &Layout,
    new: &Layout,
    action: &TableAction,
) -> Result<Option<StagedWrite>> {
    let before = |id| old.columns.iter().find(|column| column.id == id);
    // An old default whose sequence is gone must not block the ALTER that mends another.
    let mut changed = new.clone();
    for column in &mut changed.columns {
        let was = before(column.id);
        column.not_null &= !was.is_some_and(|was| was.not_null);
        column.default.take_if(|now| was.is_some_and(|was| was.default.as_ref() == Some(now)));
    }
    if !matches!(action, TableAction::DropConstraint(_)) {
        bind_rules(&cx.resolver(state), table, &changed).verify()?;
    }
    let skips_rows = matches!(action, TableAction::AddConstraint(new) if new.skips_old_rows);
    changed.constraints.retain(|it| {
        let is_new = old.constraints.iter().all(|known| known.rule != it.rule);
        is_new && matches!(it.rule, Rule::Check(_)) && !skips_rows
    });
    let is_filled =
        |at: &usize| before(new.columns[*at].id).is_none() && new.columns[*at].default.is_some();
    let filled = Vec::from_iter((0..new.columns.len()).filter(is_filled));
    if filled.is_empty()
        && changed.constraints.is_empty()
        && !changed.columns.iter().any(|it| it.not_null)
    {
        return Ok(None);
    }

    let rules = bind_rules(&cx.resolver(state), table, &changed);
    let projection = Projection { columns: new.stored(), row_id: true };
    let stored = state.snapshot.table(table.table_id())?;
    let mut batches = read::scan(&stored, Timestamp::MAX, projection)?;
    let mut writer = cx.database.writer(table.table_id(), new);
    while let Some(rows) = batches.try_next().await? {
        if filled.is_empty() {
            rules.check(&rows.columns()[..new.columns.len()])?;
            continue;
        }
        let values = filled.iter().map(|at| rules.default(*at, rows.num_rows()));
        let values = values.collect::<Result<Vec<_>>>()?;
        dml::change_rows(&mut writer, &rules, &rows, &filled, &values).await?;
    }
    Ok(Some(writer.finish().await?).filter(|write| !write.is_empty()))
}
