//! Streams of our own batches as DataFusion's leaves.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result as DataFusionResult, Statistics};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use snowmelt_functions::{from_datafusion, to_datafusion};
use snowmelt_sql::bind::Relation;
use snowmelt_types::{Column, Error, Result};

use super::positional_schema;
use crate::output::{Batches, with_schema};

type Open = dyn Fn() -> Result<Vec<Batches>> + Send + Sync;

/// Reads partitions that are opened together, so that they divide one list of rows.
pub struct SourceExec {
    properties: Arc<PlanProperties>,
    rows: Precision<usize>,
    open: Arc<Open>,
    unread: Mutex<Vec<Option<Batches>>>,
}

impl SourceExec {
    pub fn plan(
        schema: SchemaRef,
        partitions: usize,
        rows: Precision<usize>,
        open: impl Fn() -> Result<Vec<Batches>> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        Self::new(schema, partitions, rows, Arc::new(open))
    }

    /// Each partition has to be [given](Self::give) its rows before it is read.
    pub fn empty(schema: SchemaRef, partitions: usize) -> Arc<Self> {
        let open = || Err(Error::internal("a source was read before it had rows"));
        let source = Self::new(schema, partitions, Precision::Absent, Arc::new(open));
        source.unread.lock().resize_with(partitions, || None);
        source
    }

    pub fn give(&self, partition: usize, rows: BoxStream<'static, DataFusionResult<RecordBatch>>) {
        self.unread.lock()[partition] = Some(rows.map_err(from_datafusion).boxed());
    }

    fn new(
        schema: SchemaRef,
        partitions: usize,
        rows: Precision<usize>,
        open: Arc<Open>,
    ) -> Arc<Self> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Arc::new(Self { properties, rows, open, unread: Mutex::default() })
    }

    fn partition(&self, partition: usize) -> Result<Batches> {
        let mut unread = self.unread.lock();
        loop {
            if let Some(batches) = unread.get_mut(partition).and_then(Option::take) {
                return Ok(batches);
            }
            *unread = (self.open)()?.into_iter().map(Some).collect();
            assert!(partition < unread.len(), "a source opens all of its partitions");
        }
    }
}

impl ExecutionPlan for SourceExec {
    fn name(&self) -> &str {
        "SourceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Each iteration of a recursion reads it again.
    fn reset_state(self: Arc<Self>) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let properties = self.properties.clone();
        let open = self.open.clone();
        Ok(Arc::new(Self { properties, rows: self.rows, open, unread: Mutex::default() }))
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let schema = self.schema();
        let batches = self.partition(partition).map_err(to_datafusion)?.map(move |batch| {
            batch.and_then(|batch| with_schema(&schema, batch.columns().to_vec(), batch.num_rows()))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(to_datafusion))))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> DataFusionResult<Arc<Statistics>> {
        let partitions = self.properties.partitioning.partition_count();
        let rows = match args.partition() {
            Some(_) if partitions > 1 => self.rows.map(|rows| rows / partitions).to_inexact(),
            _ => self.rows,
        };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}

impl DisplayAs for SourceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for SourceExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub fn project(batches: Batches, columns: Vec<usize>) -> Batches {
    batches.map(move |batch| Ok(batch?.project(&columns)?)).boxed()
}

/// Rows that are worked out when they are read. `rows` is an estimate, for the order of joins.
pub fn computed(
    columns: Vec<Column>,
    rows: usize,
    open: impl Fn() -> Batches + Send + Sync + 'static,
) -> Relation {
    let provider = Computed { schema: positional_schema(&columns), rows, open: Arc::new(open) };
    Relation::Table { columns, provider: Arc::new(provider) }
}

/// A plan that stands in for one of this schema, whose rows are at hand.
pub fn held(
    schema: &DFSchema,
    rows: usize,
    open: impl Fn() -> Batches + Send + Sync + 'static,
) -> Result<LogicalPlan> {
    let fields = (schema.fields().iter().zip(1..))
        .map(|(field, at)| Field::new(format!("${at}"), field.data_type().clone(), true));
    let positional = Arc::new(Schema::new(Vec::from_iter(fields)));
    let provider = Arc::new(Computed { schema: positional, rows, open: Arc::new(open) });
    let plan =
        LogicalPlanBuilder::scan("held", provider_as_source(provider), None).and_then(|scan| {
            let columns = scan.schema().columns().into_iter().zip(schema.columns());
            let renamed =
                columns.map(|(old, new)| Expr::Column(old).alias_qualified(new.relation, new.name));
            scan.project(renamed)?.build()
        });
    plan.map_err(from_datafusion)
}

/// As `held`, for rows that can be read only once.
pub fn once(schema: &DFSchema, rows: usize, batches: Batches) -> Result<LogicalPlan> {
    let unread = Mutex::new(Some(batches));
    let again = || stream::iter([Err(Error::internal("a source was read twice"))]).boxed();
    held(schema, rows, move || unread.lock().take().unwrap_or_else(again))
}

pub struct Computed {
    pub schema: SchemaRef,
    pub rows: usize,
    pub open: Arc<dyn Fn() -> Batches + Send + Sync>,
}

#[async_trait]
impl TableProvider for Computed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(self.rows)))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let all = || (0..self.schema.fields().len()).collect();
        let wanted: Vec<usize> = projection.map_or_else(all, <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&wanted)?);
        let open = self.open.clone();
        Ok(SourceExec::plan(schema, 1, Precision::Inexact(self.rows), move || {
            Ok(vec![project(open(), wanted.clone())])
        }))
    }
}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Computed")
    }
}
