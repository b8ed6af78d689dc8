//! INSERT, UPDATE, DELETE and TRUNCATE, and appending Arrow batches.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use snowmelt_functions::cast_array;
use snowmelt_sql::bind::{Binder, RowsToChange};
use snowmelt_sql::statement::{Delete, Insert, Truncate, Update};
use snowmelt_sql::{ast, names};
use snowmelt_storage::{StagedWrite, TableId, TableWriter};
use snowmelt_types::{Error, ObjectName, Result, quote_identifier};

use super::Context;
use super::transaction::{Prepared, Target};
use crate::catalog::{Layout, TableColumn};
use crate::database::Database;
use crate::locks::Mode;
use crate::output::Output;
use crate::read;

/// The columns that a statement lists, or all of them if it lists none.
pub fn listed(layout: &Layout, names: &[String]) -> Result<Vec<TableColumn>> {
    if names.is_empty() {
        return Ok(layout.columns.clone());
    }
    names.iter().map(|name| Ok(layout.columns[layout.position(name)?].clone())).collect()
}

pub fn check_not_null(layout: &Layout, values: &[ArrayRef]) -> Result<()> {
    let mut columns = layout.columns.iter().zip(values);
    match columns.find(|(column, values)| column.not_null && values.logical_null_count() > 0) {
        Some((column, _)) => {
            let name = quote_identifier(&column.name);
            Err(Error::data(format!("NULL result in the non-nullable column {name}."))
                .with_code("100072", "22000"))
        }
        None => Ok(()),
    }
}

/// Stages new rows that have values for some columns, and NULL in the others.
pub struct Inserter {
    pub writer: TableWriter,
    layout: Layout,
    /// For each of the table's columns, its place among the values.
    places: Vec<Option<usize>>,
}

impl Inserter {
    pub fn new(
        database: &Database,
        table: TableId,
        layout: &Layout,
        names: &[String],
    ) -> Result<Self> {
        let listed = listed(layout, names)?;
        let place = |column: &TableColumn| listed.iter().position(|one| one.id == column.id);
        let places = layout.columns.iter().map(place).collect();
        let writer = database.store.writer(table, layout.stored());
        Ok(Self { writer, layout: layout.clone(), places })
    }

    pub fn of(database: &Database, target: &Target, names: &[String]) -> Result<Self> {
        Self::new(database, target.object.table_id(), &target.layout, names)
    }

    /// The values have their columns' types already.
    pub async fn insert(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = values.first().map_or(0, |values| values.len());
        let column = |(place, column): (&Option<usize>, &TableColumn)| match place {
            Some(place) => values[*place].clone(),
            None => new_null_array(&column.column_type.arrow(), rows),
        };
        let values: Vec<_> = self.places.iter().zip(&self.layout.columns).map(column).collect();
        check_not_null(&self.layout, &values)?;
        self.writer.insert(values).await
    }

    pub async fn insert_result(&mut self, database: &Database, plan: &LogicalPlan) -> Result<()> {
        let mut batches = read::run(database, plan).await?;
        while let Some(batch) = batches.try_next().await? {
            self.insert(batch.columns()).await?;
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<StagedWrite> {
        self.writer.finish().await
    }
}

/// Deletes `rows`, which begin with the table's columns and the row id. If any columns are
/// assigned, it inserts them again under their ids, with `values` in those columns.
pub async fn change_rows(
    writer: &mut TableWriter,
    layout: &Layout,
    rows: &RecordBatch,
    assigned: &[usize],
    values: &[ArrayRef],
) -> Result<()> {
    let (old, rest) = rows.columns().split_at(layout.columns.len());
    let ids = rest[0].as_fixed_size_binary();
    writer.delete(ids.clone(), old.to_vec()).await?;
    if assigned.is_empty() {
        return Ok(());
    }
    let mut new = old.to_vec();
    assigned.iter().zip(values).for_each(|(at, values)| new[*at] = values.clone());
    check_not_null(layout, &new)?;
    writer.insert_with_ids(ids.clone(), new).await
}

pub fn table_name(table: &ast::TableFactor) -> Result<ObjectName> {
    match table {
        ast::TableFactor::Table { name, .. } => names::object_name(name),
        _ => Err(Error::invalid("Only a table can be changed.")),
    }
}

impl Context {
    /// Ends a statement that only inserts, and gives the number of rows.
    pub(super) async fn finish_insert<T>(
        &mut self,
        Prepared { mut effects, .. }: Prepared<T>,
        inserter: Inserter,
    ) -> Result<u64> {
        let rows = effects.writes.push_mut(inserter.finish().await?).inserted();
        self.finish(effects).await.map(|()| rows)
    }

    pub(super) async fn insert(&mut self, insert: &Insert) -> Result<Output> {
        let bind = |binder: &Binder, targets: &[Target]| {
            let columns = listed(&targets[0].layout, &insert.columns)?;
            binder.query_into(
                &insert.query,
                &Vec::from_iter(columns.iter().map(TableColumn::visible)),
            )
        };
        let mode = if insert.overwrite { Mode::Exclusive } else { Mode::Insert };
        let prepared = self.prepare("INSERT", &[&insert.table], mode, bind).await?;
        let mut inserter = Inserter::of(&self.database, &prepared.targets[0], &insert.columns)?;
        if insert.overwrite {
            inserter.writer.truncate();
        }
        inserter.insert_result(&self.database, &prepared.bound.plan).await?;
        Output::counts([("number of rows inserted", self.finish_insert(prepared, inserter).await?)])
    }

    pub async fn append(
        &mut self,
        table: &ObjectName,
        batches: impl Iterator<Item = RecordBatch>,
    ) -> Result<u64> {
        let prepared = self.prepare("INSERT", &[table], Mode::Insert, |_, _| Ok(())).await?;
        let columns = &prepared.targets[0].layout.columns;
        let mut inserter = Inserter::of(&self.database, &prepared.targets[0], &[])?;
        for batch in batches {
            if batch.num_columns() != columns.len() {
                let (found, width) = (batch.num_columns(), columns.len());
                let problem = format!("A batch has {found} columns, but '{table}' has {width}.");
                return Err(Error::invalid(problem).with_code("002020", "21S01"));
            }
            let convert = |(values, column): (&ArrayRef, &TableColumn)| {
                cast_array(values, column.column_type).map_err(|error| {
                    error.context(format_args!("Column {}", quote_identifier(&column.name)))
                })
            };
            let values = batch.columns().iter().zip(columns).map(convert);
            inserter.insert(&values.collect::<Result<Vec<_>>>()?).await?;
        }
        self.finish_insert(prepared, inserter).await
    }

    pub(super) async fn truncate(&mut self, truncate: &Truncate) -> Result<Output> {
        if self.existing(&self.state()?.catalog, &truncate.table, truncate.if_exists)?.is_some() {
            let prepared = self
                .prepare("TRUNCATE", &[&truncate.table], Mode::Exclusive, |_, _| Ok(()))
                .await?;
            let mut inserter = Inserter::of(&self.database, &prepared.targets[0], &[])?;
            inserter.writer.truncate();
            self.finish_insert(prepared, inserter).await?;
        }
        Output::done()
    }

    pub(super) async fn update(&mut self, update: &Update) -> Result<Output> {
        let Update { table, assignments, from, selection } = update;
        let selection = selection.as_ref();
        let (rows, multi_joined) = if from.is_empty() {
            (self.change("UPDATE", table, assignments, selection).await?, 0)
        } else {
            let counts = self.joined_change("UPDATE", table, assignments, from, selection).await?;
            (counts.updated, counts.multi_joined)
        };
        Output::counts([
            ("number of rows updated", rows),
            ("number of multi-joined rows updated", multi_joined),
        ])
    }

    pub(super) async fn delete(&mut self, delete: &Delete) -> Result<Output> {
        let Delete { table, from, selection } = delete;
        let rows = if from.is_empty() {
            self.change("DELETE", table, &[], selection.as_ref()).await?
        } else {
            self.joined_change("DELETE", table, &[], from, selection.as_ref()).await?.deleted
        };
        Output::counts([("number of rows deleted", rows)])
    }

    /// An UPDATE of one table, or a DELETE if there are no assignments.
    async fn change(
        &mut self,
        verb: &str,
        table: &ast::TableFactor,
        assignments: &[ast::Assignment],
        selection: Option<&ast::Expr>,
    ) -> Result<u64> {
        let bind =
            |binder: &Binder, _: &[Target]| binder.rows_to_change(table, assignments, selection);
        let Prepared { bound: RowsToChange { plan, assigned }, targets, mut effects } =
            self.prepare(verb, &[&table_name(table)?], Mode::Change, bind).await?;
        let Target { object, layout } = &targets[0];
        let mut writer = self.database.store.writer(object.table_id(), layout.stored());
        let mut batches = read::run_source_first(&self.database, &plan).await?;
        while let Some(batch) = batches.try_next().await? {
            let values = &batch.columns()[layout.columns.len() + 1..];
            change_rows(&mut writer, layout, &batch, &assigned, values).await?;
        }
        let rows = effects.writes.push_mut(writer.finish().await?).deleted();
        self.finish(effects).await.map(|()| rows)
    }
}
