//! Stages new and changed rows, under the table's defaults and constraints.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use snowmelt_catalog::{Layout, TableColumn};
use snowmelt_database::reloads::{self, Reload};
use snowmelt_database::{Database, read};
use snowmelt_storage::{StagedWrite, TableId, TableWriter};
use snowmelt_types::Result;

use crate::session::rules::Rules;
use crate::session::transaction::Target;

/// The columns that a statement lists, or all of them if it lists none.
pub fn listed(layout: &Layout, names: &[String]) -> Result<Vec<TableColumn>> {
    if names.is_empty() {
        return Ok(layout.columns.clone());
    }
    names.iter().map(|name| Ok(layout.columns[layout.position(name)?].clone())).collect()
}

/// Stages new rows that have values for some columns, and their defaults in the others.
pub struct Inserter {
    pub writer: TableWriter,
    rules: Rules,
    /// For each of the table's columns, its place among the values.
    places: Vec<Option<usize>>,
    reload: Option<Arc<Reload>>,
}

impl Inserter {
    pub fn new(
        database: &Database,
        table: TableId,
        rules: &Rules,
        names: &[String],
    ) -> Result<Self> {
        let writer = database.writer(table, &rules.layout);
        let mut inserter = Self { writer, rules: rules.clone(), places: Vec::new(), reload: None };
        inserter.list(names).map(|_| inserter)
    }

    pub fn of(database: &Database, target: &Target, names: &[String]) -> Result<Self> {
        let inserter = Self::new(database, target.object.table_id(), &target.rules, names)?;
        Ok(Self { reload: target.reload.clone(), ..inserter })
    }

    /// Says which columns the values are for, from now on.
    pub fn list(&mut self, names: &[String]) -> Result<Vec<TableColumn>> {
        let listed = listed(&self.rules.layout, names)?;
        let place = |column: &TableColumn| listed.iter().position(|one| one.id == column.id);
        self.places = self.rules.layout.columns.iter().map(place).collect();
        Ok(listed)
    }

    /// The values have their columns' types already.
    pub async fn insert(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = values.first().map_or(0, |values| values.len());
        let column = |(position, place): (usize, &Option<usize>)| match place {
            Some(place) => Ok(values[*place].clone()),
            None => self.rules.default(position, rows),
        };
        let values = self.places.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
        self.rules.check(&values)?;
        reloads::insert(self.reload.as_deref(), &mut self.writer, values).await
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
    rules: &Rules,
    rows: &RecordBatch,
    assigned: &[usize],
    values: &[ArrayRef],
) -> Result<()> {
    let (old, rest) = rows.columns().split_at(rules.layout.columns.len());
    let ids = rest[0].as_fixed_size_binary();
    rules.check_region(old)?;
    writer.delete(ids.clone(), old.to_vec()).await?;
    if assigned.is_empty() {
        return Ok(());
    }
    let mut new = old.to_vec();
    assigned.iter().zip(values).for_each(|(at, values)| new[*at] = values.clone());
    rules.check(&new)?;
    writer.insert_with_ids(ids.clone(), new).await
}
