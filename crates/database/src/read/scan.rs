//! A stored table as DataFusion reads it.
//!
//! Filters are handed to storage, which skips the files that they exclude and copies only the rows
//! that pass. That is what keeps a scattered UPDATE or DELETE cheap.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::and;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Column, DFSchema, Result as DataFusionResult};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use snowmelt_catalog::Layout;
use snowmelt_functions::{from_datafusion, to_datafusion};
use snowmelt_sql::bind::{compile, guard_terms};
use snowmelt_storage::{
    ColumnRange, KeyLookup, Projection, RowFilter, ScanRequest, Snapshot, StoredColumn, TableId,
};
use snowmelt_types::{ColumnType, Result, Sizes, Timestamp, row_id};

use super::hints::{Hint, combinations};
use super::joins::RuntimeFilter;
use super::key_filter::hash_keys;
use super::source::{SourceExec, project};
use crate::output::with_schema;

const BUNDLE: &str = "METADATA$BUNDLE";

/// Its schema is the table's columns, and then the row id. If it is narrowed, a bundle may follow.
#[derive(Clone, Debug)]
pub struct StoredTable {
    pub id: TableId,
    pub snapshot: Snapshot,
    pub at: Timestamp,
    columns: Vec<StoredColumn>,
    bundled: Arc<[StoredColumn]>,
    schema: SchemaRef,
    not_null: Arc<Vec<bool>>,
    /// The positions of its primary key, if an index can find rows by that.
    key: Box<[usize]>,
    /// Keys that a join will ask for. Rows with any other may be left out.
    wanted: Option<Box<KeyLookup>>,
    /// Likewise, each for the column at a position.
    runtime_filters: Arc<[(usize, Arc<RuntimeFilter>)]>,
}

impl StoredTable {
    /// For each column. Rows of the past may be older than the constraint.
    pub(super) fn never_null(&self) -> Vec<bool> {
        let is_newest = self
            .snapshot
            .table(self.id)
            .is_ok_and(|it| it.version_at(self.at) == it.version_at(Timestamp::MAX));
        self.not_null.iter().map(|not_null| *not_null && is_newest).collect()
    }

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
        Self {
            id,
            snapshot,
            at,
            columns,
            not_null: Arc::new(layout.columns.iter().map(|it| it.not_null).collect()),
            schema,
            key: key.unwrap_or_default().into(),
            wanted: None,
            bundled: Arc::default(),
            runtime_filters: Arc::default(),
        }
    }

    /// The table that a scan reads, if it is a stored one.
    pub fn of(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>().cloned()
    }

    pub(super) fn key(&self) -> &[usize] {
        &self.key
    }

    pub fn is_row_id(&self, position: usize) -> bool {
        position == self.columns.len()
    }

    /// With only the columns at these ascending positions, and the name of the bundle if it has one.
    pub fn narrowed(&self, kept: &[usize], bundled: &[usize]) -> (Self, Option<&'static str>) {
        let field = |at: &usize| self.schema.field(*at).clone();
        let name = (!bundled.is_empty()).then_some(BUNDLE);
        let bundle = name
            .map(|name| Field::new_struct(name, Vec::from_iter(bundled.iter().map(field)), true));
        let fields = kept.iter().map(field).chain([row_id::field()]).chain(bundle);
        let key = self.key.iter().map(|at| kept.binary_search(at).ok()).collect::<Option<_>>();
        let table = Self {
            columns: kept.iter().map(|at| self.columns[*at]).collect(),
            bundled: bundled.iter().map(|at| self.columns[*at]).collect(),
            schema: Arc::new(Schema::new(Vec::from_iter(fields))),
            key: key.unwrap_or_default(),
            ..self.clone()
        };
        (table, name)
    }

    pub fn everything(&self) -> Projection {
        Projection { columns: self.columns.clone(), row_id: true }
    }

    pub fn rows(&self) -> u64 {
        self.snapshot.table(self.id).map_or(0, |table| table.row_count(self.at))
    }

    /// What to read for these positions in the schema, which ascend.
    pub fn projection(&self, positions: &[usize]) -> Projection {
        let plain = positions.iter().filter_map(|at| self.columns.get(*at));
        let bundled = self.bundled.iter().filter(|_| positions.last() > Some(&self.columns.len()));
        Projection {
            columns: plain.chain(bundled).copied().collect(),
            row_id: positions.contains(&self.columns.len()),
        }
    }

    pub fn filtered_by(self, column: &Column, filter: Arc<RuntimeFilter>) -> Self {
        let added = self.position(column).map(|position| (position, filter));
        Self {
            runtime_filters: self.runtime_filters.iter().cloned().chain(added).collect(),
            ..self
        }
    }

    /// The share of a sample that passes a scan's filters. Blocks.
    pub fn share_passing(&self, filters: &[Expr]) -> Option<f64> {
        const SAMPLE_ROWS: usize = 4096;
        let RowFilter { projection, predicate } = self.row_filter(filters).ok()??;
        let sample =
            self.snapshot.table(self.id).ok()?.sample(self.at, projection, SAMPLE_ROWS).ok()?;
        // None that pass may still be some.
        Some(
            (predicate(&sample).ok()?.true_count() as f64 + 0.5) / (sample.num_rows() as f64 + 0.5),
        )
    }

    fn row_filter(&self, filters: &[Expr]) -> Result<Option<RowFilter>> {
        let condition = conjunction(filters.iter().cloned());
        if condition.is_none() && self.runtime_filters.is_empty() {
            return Ok(None);
        }
        let positions =
            condition.iter().flat_map(Expr::column_refs).map(|c| self.schema.index_of(&c.name));
        let mut positions = positions.collect::<Result<BTreeSet<_>, _>>()?;
        positions.extend(self.runtime_filters.iter().map(|(position, _)| *position));
        let positions = Vec::from_iter(positions);
        let schema = Arc::new(self.schema.project(&positions)?);
        let named = DFSchema::try_from(schema.clone()).map_err(from_datafusion)?;
        let ready = |it: Expr| {
            guard_terms(&compile(&unnormalize_col(it), &named)?).map_err(from_datafusion)
        };
        let test = condition.map(ready).transpose()?;
        let by_keys = self
            .runtime_filters
            .iter()
            .map(|(at, it)| (positions.partition_point(|p| p < at), it.clone()));
        let by_keys = Vec::from_iter(by_keys);
        let predicate = move |batch: &RecordBatch| {
            let rows = batch.num_rows();
            let passed = by_keys.iter().filter_map(|(at, filter)| filter.test(batch.column(*at)));
            let passed =
                passed.reduce(|a, b| &a & &b).unwrap_or_else(|| BooleanBuffer::new_set(rows));
            let passed = BooleanArray::new(passed, None);
            let Some(test) = &test else { return Ok(passed) };
            let batch = with_schema(&schema, batch.columns().to_vec(), rows)?;
            let holds = test.evaluate(&batch).and_then(|value| value.into_array(rows));
            Ok(and(holds.map_err(from_datafusion)?.as_boolean(), &passed)?)
        };
        Ok(Some(RowFilter {
            projection: self.projection(&positions),
            predicate: Arc::new(predicate),
        }))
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
        (
            ranges.collect(),
            keys.and_then(|keys| self.lookup(&keys)).or(self.wanted.as_deref().cloned()),
        )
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
        let wanted =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[_]>::to_vec);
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
        let filter = self.row_filter(filters).map_err(to_datafusion)?;

        // DataFusion guesses the same share for a filter of its own.
        let estimate = match filter {
            Some(_) => Precision::Inexact(rows.div_ceil(5)),
            None if request.keys.is_some() => Precision::Inexact(rows),
            None => Precision::Exact(rows),
        };
        let schema = Arc::new(self.schema.project(&wanted)?);
        let bundle = read
            .last()
            .filter(|at| **at > self.columns.len())
            .map(|at| self.schema.field(*at).clone());
        let plain = read.partition_point(|at| *at < self.columns.len());
        Ok(SourceExec::plan(schema, partitions, estimate, move || {
            let partitions = table.scan_where(request.clone(), filter.clone())?.into_iter();
            let partitions = partitions.map(|batches| match bundle.clone() {
                Some(field) => {
                    batches.map(move |batch| with_bundle(&batch?, plain, &field)).boxed()
                }
                None => batches,
            });
            Ok(partitions.map(|batches| project(batches, places.clone())).collect())
        }))
    }
}

/// Moves the columns of `bundle`, which begin at `first`, into one at the end.
fn with_bundle(batch: &RecordBatch, first: usize, bundle: &Field) -> Result<RecordBatch> {
    let DataType::Struct(fields) = bundle.data_type() else { return Ok(batch.clone()) };
    let mut columns = batch.columns().to_vec();
    let bundled = columns.drain(first..first + fields.len()).collect();
    columns.push(Arc::new(StructArray::try_new(fields.clone(), bundled, None)?));
    Ok(RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?)
}
