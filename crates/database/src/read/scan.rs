//! A stored table as DataFusion reads it.
//!
//! Filters are handed to storage, which skips the files that they exclude and copies only the rows
//! that pass. That is what keeps a scattered UPDATE or DELETE cheap.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Column, DFSchema, Result as DataFusionResult};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use snowmelt_catalog::Layout;
use snowmelt_functions::{from_datafusion, to_datafusion};
use snowmelt_storage::{
    ColumnRange, KeyLookup, Projection, RowFilter, ScanRequest, Snapshot, StoredColumn, TableId,
};
use snowmelt_types::{ColumnType, Sizes, Timestamp, row_id};

use super::hints::{Hint, combinations};
use super::key_filter::hash_keys;
use super::source::{SourceExec, project};
use crate::output::with_schema;

/// Its schema is the table's columns, and then the row id.
#[derive(Clone, Debug)]
pub struct StoredTable {
    pub id: TableId,
    pub snapshot: Snapshot,
    pub at: Timestamp,
    columns: Vec<StoredColumn>,
    schema: SchemaRef,
    /// The positions of its primary key, if an index can find rows by that.
    key: Vec<usize>,
    /// Keys that a join will ask for. Rows with any other may be left out.
    wanted: Option<Box<KeyLookup>>,
}

impl StoredTable {
    pub fn new(id: TableId, layout: &Layout, snapshot: Snapshot, at: Timestamp) -> Self {
        let fields = layout.visible().into_iter().map(|column| match &*column.name {
            // A copy of a stream has a column of this name.
            row_id::COLUMN => column.field().with_name(format!("\"{}\"", column.name)),
            _ => column.field(),
        });
        let schema = Arc::new(Schema::new(fields.chain([row_id::field()]).collect::<Vec<_>>()));
        let key = layout.primary_key().and_then(|key| layout.positions_of(key.rule.columns()));
        let columns = layout.stored();
        let key = key.filter(|key| key.iter().all(|at| has_one_form(columns[*at].column_type)));
        Self { id, snapshot, at, columns, schema, key: key.unwrap_or_default(), wanted: None }
    }

    /// The table that a scan reads, if it is a stored one.
    pub fn of(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>().cloned()
    }

    pub fn everything(&self) -> Projection {
        Projection { columns: self.columns.clone(), row_id: true }
    }

    pub fn rows(&self) -> u64 {
        self.snapshot.table(self.id).map_or(0, |table| table.row_count(self.at))
    }

    /// What to read for these positions in the schema, which ascend.
    pub fn projection(&self, positions: &[usize]) -> Projection {
        Projection {
            columns: positions.iter().filter_map(|at| self.columns.get(*at).copied()).collect(),
            row_id: positions.contains(&self.columns.len()),
        }
    }

    fn row_filter(&self, session: &dyn Session, condition: Expr) -> DataFusionResult<RowFilter> {
        let positions = condition.column_refs().into_iter().map(|c| self.schema.index_of(&c.name));
        let positions = Vec::from_iter(positions.collect::<Result<BTreeSet<_>, _>>()?);
        let schema = Arc::new(self.schema.project(&positions)?);
        let test = session.create_physical_expr(condition, &DFSchema::try_from(schema.clone())?)?;
        let test = snowmelt_sql::bind::guard_terms(&test)?;
        let predicate = move |batch: &RecordBatch| {
            let batch = with_schema(&schema, batch.columns().to_vec(), batch.num_rows())?;
            let passed = test.evaluate(&batch).and_then(|value| value.into_array(batch.num_rows()));
            Ok(passed.map_err(from_datafusion)?.as_boolean().clone())
        };
        Ok(RowFilter { projection: self.projection(&positions), predicate: Arc::new(predicate) })
    }

    fn position(&self, column: &Column) -> Option<usize> {
        self.schema.index_of(&column.name).ok().filter(|at| *at < self.columns.len())
    }

    fn lookup(&self, keys: &[ArrayRef]) -> Option<KeyLookup> {
        let columns = Vec::from_iter(self.key.iter().map(|at| self.columns[*at]));
        let fits = |(column, values): (&StoredColumn, &ArrayRef)| {
            column.column_type.arrow() == *values.data_type()
        };
        let is_usable = !columns.is_empty() && columns.iter().zip(keys).all(fits);
        is_usable.then(|| KeyLookup::new(columns, hash_keys, keys).ok())?
    }

    /// For a scan of which only the rows whose `keys` are a row of `wanted` matter.
    pub fn wanting(self, keys: &[Expr], wanted: &[ArrayRef]) -> Self {
        let values = self.key.iter().map(|at| {
            let is_it = |key: &Expr| key.try_as_col().and_then(|it| self.position(it)) == Some(*at);
            Some(wanted[keys.iter().position(is_it)?].clone())
        });
        let wanted = values.collect::<Option<Vec<_>>>().and_then(|values| self.lookup(&values));
        Self { wanted: wanted.map(Box::new), ..self }
    }

    /// What storage can skip by, of the filters of a scan.
    fn hints(&self, filters: &[Expr]) -> (Vec<ColumnRange>, Option<KeyLookup>) {
        let hints = filters.iter().flat_map(split_conjunction).filter_map(Hint::of);
        let hints =
            Vec::from_iter(hints.filter_map(|(column, hint)| Some((self.position(column)?, hint))));
        let ranges = hints.iter().filter_map(|(at, hint)| hint.range(self.columns[*at].id));
        let values = self.key.iter().map(|at| {
            hints.iter().filter(|(column, _)| column == at).find_map(|(_, hint)| hint.values())
        });
        let keys = values.collect::<Option<Vec<_>>>().and_then(|values| combinations(&values));
        (ranges.collect(), keys.and_then(|keys| self.lookup(&keys)).or(self.wanted.as_deref().cloned()))
    }
}

/// Whether equal values are equal bit for bit, and so hash alike.
fn has_one_form(column_type: ColumnType) -> bool {
    column_type != ColumnType::Float && !column_type.arrow().is_nested()
}

#[async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match filter.is_volatile() {
            true => Ok(TableProviderFilterPushDown::Unsupported),
            false => Ok(TableProviderFilterPushDown::Exact),
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let wanted = projection.map_or_else(|| (0..=self.columns.len()).collect(), <[_]>::to_vec);
        let read = Vec::from_iter(BTreeSet::from_iter(wanted.iter().copied()));
        let places: Vec<_> = wanted.iter().map(|at| read.partition_point(|r| r < at)).collect();

        let table = self.snapshot.table(self.id).map_err(to_datafusion)?;
        let rows = table.row_count(self.at) as usize;
        let (ranges, keys) = self.hints(filters);
        let rows = keys.as_ref().map_or(rows, |keys| rows.min(keys.count()));
        let shares = rows / Sizes::current().partition_rows;
        let partitions = shares.clamp(1, session.config().target_partitions());
        let projection = self.projection(&read);
        let request = ScanRequest { at: self.at, projection, ranges, keys, partitions };
        let condition = conjunction(filters.iter().cloned());
        let filter = condition.map(|condition| self.row_filter(session, condition)).transpose()?;

        // DataFusion guesses the same share for a filter of its own.
        let estimate = match filter {
            Some(_) => Precision::Inexact(rows.div_ceil(5)),
            None if request.keys.is_some() => Precision::Inexact(rows),
            None => Precision::Exact(rows),
        };
        let schema = Arc::new(self.schema.project(&wanted)?);
        Ok(SourceExec::plan(schema, partitions, estimate, move || {
            let partitions = table.scan_where(request.clone(), filter.clone())?.into_iter();
            Ok(partitions.map(|batches| project(batches, places.clone())).collect())
        }))
    }
}
