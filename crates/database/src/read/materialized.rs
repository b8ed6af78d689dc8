//! Computes a subplan once, however many scans read it. Its rows wait in DataFusion's buffer for a
//! materialised CTE, which is filled when it is first read, and spills when memory is short.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result as DataFusionResult, Statistics, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::materialized_cte::{
    MaterializedCteBuffer, MaterializedCteExec, MaterializedCteScanExec,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use snowmelt_functions::{Subplan, SubplanKey, from_datafusion};
use snowmelt_types::Result;

use super::planner::estimated_rows;

const NAME: &str = "subplan";

#[derive(Default)]
pub struct Materializations(HashMap<SubplanKey, Arc<Buffered>>);

#[derive(Debug)]
struct Buffered {
    /// The subplan's columns that are kept, in ascending order.
    columns: Vec<usize>,
    estimate: Precision<usize>,
    buffer: Arc<MaterializedCteBuffer>,
    /// Not yet bound to the buffer, which counts its readers.
    scan: MaterializedCteScanExec,
}

impl Materializations {
    pub fn add(&mut self, key: SubplanKey, columns: Vec<usize>, rows: Arc<dyn ExecutionPlan>) {
        let id = self.0.len() as u64;
        let schema = rows.schema();
        let estimate = estimated_rows(&*rows).map_or(Precision::Absent, Precision::Inexact);
        let statistics = Statistics::new_unknown(&schema).with_num_rows(estimate);
        let partitions = rows.output_partitioning().partition_count();
        let scan = MaterializedCteScanExec::new(id, NAME, schema.clone(), partitions)
            .with_body_statistics(statistics.into());
        let buffer = Arc::new(MaterializedCteBuffer::new(id, NAME));
        // This hands the buffer its plan. The scans need nothing more of the operator.
        MaterializedCteExec::new(rows, Arc::new(EmptyExec::new(schema)), buffer.clone());
        self.0.insert(key, Arc::new(Buffered { columns, estimate, buffer, scan }));
    }

    /// Points a plan's scans of subplans at their buffers.
    pub fn read_by(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.0.is_empty() {
            return Ok(plan);
        }
        let redirect = |mut node| {
            let LogicalPlan::TableScan(scan) = &mut node else { return Ok(Transformed::no(node)) };
            if let Some(rows) = Subplan::of(scan).and_then(|subplan| self.0.get(&subplan.key())) {
                let provider = Materialized { schema: scan.source.schema(), rows: rows.clone() };
                scan.source = provider_as_source(Arc::new(provider));
            }
            Ok(Transformed::yes(node))
        };
        plan.transform_up(redirect).data().map_err(from_datafusion)
    }
}

#[derive(Debug)]
struct Materialized {
    schema: SchemaRef,
    rows: Arc<Buffered>,
}

#[async_trait]
impl TableProvider for Materialized {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema).with_num_rows(self.rows.estimate))
    }

    /// The filters were inexact, so the reader tests them itself.
    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let Buffered { columns, buffer, scan, .. } = &*self.rows;
        let kept = scan.schema();
        let mut outputs = Vec::new();
        for wanted in projection.unwrap_or(columns) {
            let at = columns
                .binary_search(wanted)
                .map_err(|_| internal_datafusion_err!("a subplan lacks a column that is read"))?;
            let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(kept.field(at).name(), at));
            outputs.push((column, self.schema.field(*wanted).name().clone()));
        }
        Ok(Arc::new(ProjectionExec::try_new(outputs, Arc::new(scan.bind(buffer.clone())))?))
    }
}
