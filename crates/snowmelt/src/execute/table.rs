//! CREATE and ALTER TABLE. No change of columns rewrites a row.

use snowmelt_sql::bind::Binder;
use snowmelt_sql::statement::{
    AlterTable, ColumnDefinition, CreateTable, ObjectKind, OutputColumn, PointInTime, TableAction,
    TableSource, Written,
};
use snowmelt_sql::{ast, parse_expression};
use snowmelt_types::{Column, Error, ObjectName, Result, Timestamp};

use super::dml::Inserter;
use super::transaction::Prepared;
use super::{Context, already_there};
use crate::catalog::{Kind, Layout, Object, Properties, declare, duplicate_column, wrong_kind};
use crate::database::{Edit, State};
use crate::locks::Mode;
use crate::output::Output;

pub fn texts(keys: &[Written<ast::Expr>]) -> Vec<String> {
    keys.iter().map(|key| key.text.clone()).collect()
}

/// A clustering key is only shown back, but must still name columns that exist.
pub fn check_cluster_keys(binder: &Binder, layout: &Layout) -> Result<()> {
    layout.cluster_by.iter().try_for_each(|key| {
        let test = parse_expression(key).map(|key| ast::Expr::IsNull(Box::new(key)));
        let bound = test.and_then(|test| binder.condition_over(&layout.visible(), &test));
        bound.map(drop).map_err(|error| error.at(None).context("In CLUSTER BY"))
    })
}

fn add_column(layout: &mut Layout, definition: &ColumnDefinition) {
    let ColumnDefinition { name, column_type, not_null, comment } = definition;
    let column = layout.add(Column::new(name, *column_type));
    (column.not_null, column.comment) = (*not_null, comment.clone());
}

impl Context {
    pub(super) async fn create_table(&mut self, create: &CreateTable) -> Result<Output> {
        let state = self.state()?;
        let properties = Properties::new(&create.properties, create.transient)?;
        let kind = Kind::Table(Layout::default());
        let object = self.new_object(&state.catalog, &create.name, properties, kind)?;
        if !state.catalog.may_create(&object, create.mode)? {
            return already_there(&object);
        }
        match &create.source {
            TableSource::Columns(columns) => {
                let mut layout = Layout::default();
                columns.iter().for_each(|column| add_column(&mut layout, column));
                let (id, object) = (object.table_id(), self.laid_out(object, layout, create)?);
                self.create(object, create.mode, |edit| {
                    edit.storage.create_table(id);
                    Ok(())
                })
                .await
            }
            TableSource::Query { columns, query } => {
                self.create_as(object, create, columns, query).await
            }
            TableSource::Clone { source, point } => {
                self.create_clone(&state, object, create, source, point.as_ref()).await
            }
        }
    }

    fn laid_out(&self, object: Object, mut layout: Layout, create: &CreateTable) -> Result<Object> {
        if !create.cluster_by.is_empty() {
            layout.cluster_by = texts(&create.cluster_by);
        }
        self.bind(&self.state()?, |binder| check_cluster_keys(binder, &layout))?;
        Ok(Object { kind: Kind::Table(layout), ..object })
    }

    async fn create_as(
        &mut self,
        object: Object,
        create: &CreateTable,
        list: &[OutputColumn],
        query: &ast::Query,
    ) -> Result<Output> {
        let declared: Vec<_> = list.iter().map(Into::into).collect();
        let bind = |binder: &Binder, _: &[_]| {
            let bound = binder.query(query)?;
            let columns = declare(bound.columns.clone(), &declared)?;
            if columns == bound.columns { Ok(bound) } else { binder.query_into(query, &columns) }
        };
        let Prepared { bound, mut effects, .. } =
            self.prepare("CREATE", &[], Mode::Insert, bind).await?;
        let mut layout = Layout::default();
        for (position, column) in bound.columns.into_iter().enumerate() {
            let column = layout.add(column);
            if let Some(written) = list.get(position) {
                (column.not_null, column.comment) = (written.not_null, written.comment.clone());
            }
        }
        let (id, object) = (object.table_id(), self.laid_out(object, layout.clone(), create)?);
        let mut inserter = Inserter::new(&self.database, id, &layout, &[])?;
        inserter.insert_result(&self.database, &bound.plan).await?;
        effects.writes.push(inserter.finish().await?);
        self.create(object, create.mode, |edit| {
            edit.storage.create_table(id);
            effects.apply(edit)
        })
        .await
    }

    async fn create_clone(
        &mut self,
        state: &State,
        object: Object,
        create: &CreateTable,
        source: &ObjectName,
        point: Option<&PointInTime>,
    ) -> Result<Output> {
        let source = state.catalog.object(&self.namespace.qualify(source)?)?.clone();
        let layout = source.layout().ok_or_else(|| wrong_kind(&source, ObjectKind::Table))?;
        state.catalog.check_initialized(&source)?;
        let at = point.map_or(Ok(Timestamp::MAX), |clause| {
            let resolver = self.resolver(state);
            resolver.past(&source, &resolver.evaluate(clause)?, clause.before)
        })?;
        let mut object = self.laid_out(object, layout.clone(), create)?;
        object.properties = Properties { transient: create.transient, ..source.properties.clone() };
        object.properties.set(&create.properties)?;
        let id = object.table_id();
        self.create(object, create.mode, |edit| {
            if edit.catalog.get(source.id).map(|now| now.layout()) != Some(source.layout()) {
                return Err(Error::invalid("The table to clone was altered meanwhile. Try again."));
            }
            edit.storage.clone_table(id, source.table_id(), at);
            Ok(())
        })
        .await
    }

    pub(super) async fn alter_table(&mut self, alter: &AlterTable) -> Result<Output> {
        use TableAction::{AddColumns, DropColumns};
        let locks = self.locks();
        // Rows that are staged were checked against the columns as they are, and must commit first.
        let waits = matches!(alter.action, AddColumns { .. } | DropColumns { .. });
        let (mut edit, object) = loop {
            let edit = self.database.edit().await;
            let Some(object) = self.existing(&edit.catalog, &alter.name, alter.if_exists)? else {
                return Output::done();
            };
            if !waits || locks.holds(object.id, Mode::Exclusive) {
                break (edit, object);
            }
            let catalog = edit.catalog.clone();
            drop(edit);
            self.lock(&locks, &catalog, [object.id], Mode::Exclusive).await?;
        };
        match (&alter.action, &object.kind) {
            // As in Snowflake, which dbt relies on, this renames a view or a dynamic table too.
            (TableAction::Rename(name), Kind::Table(_) | Kind::View(_) | Kind::DynamicTable(_)) => {
                edit.catalog.rename(object.id, &self.namespace.qualify(name)?)?;
            }
            (TableAction::Swap(name), Kind::Table(_)) => {
                let name = self.namespace.qualify(name)?;
                let other = edit.catalog.object_of_kind(&name, ObjectKind::Table)?.clone();
                edit.catalog.swap(&object, &other);
            }
            (action, Kind::Table(layout)) => {
                let altered =
                    self.altered(&edit, Object::clone(&object), layout.clone(), action)?;
                edit.catalog.put(altered);
            }
            _ => return Err(wrong_kind(&object, ObjectKind::Table)),
        }
        edit.hold(locks);
        self.commit(edit).await?;
        Output::done()
    }

    fn altered(
        &self,
        edit: &Edit,
        mut object: Object,
        mut layout: Layout,
        action: &TableAction,
    ) -> Result<Object> {
        match action {
            TableAction::AddColumns { columns, if_not_exists } => {
                let rows = edit.before.snapshot.table(object.table_id())?.row_count(Timestamp::MAX);
                for column in columns {
                    match layout.find(&column.name) {
                        Some(_) if *if_not_exists => {}
                        Some(_) => return Err(duplicate_column(&column.name)),
                        None if column.not_null && rows > 0 => {
                            return Err(Error::invalid("A NOT NULL column needs an empty table."));
                        }
                        None => add_column(&mut layout, column),
                    }
                }
            }
            TableAction::DropColumns { columns, if_exists } => {
                for name in columns {
                    if !if_exists || layout.find(name).is_some() {
                        layout.columns.remove(layout.position(name)?);
                    }
                }
                if layout.columns.is_empty() {
                    return Err(Error::invalid("A table must keep at least one column."));
                }
            }
            TableAction::RenameColumn { from, to } => {
                let position = layout.position(from)?;
                if layout.find(to).is_some() {
                    return Err(duplicate_column(to));
                }
                layout.columns[position].name.clone_from(to);
            }
            TableAction::ClusterBy(keys) => layout.cluster_by = texts(keys),
            TableAction::Set(written) => object.properties.set(written)?,
            TableAction::Unset(names) => {
                names.iter().for_each(|name| object.properties.unset(*name))
            }
            TableAction::Rename(_) | TableAction::Swap(_) => {}
        }
        self.bind(&edit.before, |binder| check_cluster_keys(binder, &layout))?;
        Ok(Object { kind: Kind::Table(layout), ..object })
    }
}
