//! Runs the plan of a statement that changes the rows which join with something else.
//!
//! That other side, the source, is most often small. It is read first, and its keys become a filter
//! on the scan of the target, which then copies few rows besides those that match. The join still
//! decides, so the filter need only never drop a match. The plan is optimised beforehand, which finds
//! the equalities.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_functions::from_datafusion;
use snowmelt_sql::bind::compile;
use snowmelt_types::Result;

use super::key_filter::{among, within};
use super::planner::{Planner, estimated_rows, in_good_time};
use super::scan::StoredTable;
use super::source::once;
use super::wide::narrowed;
use super::{Tracer, bytes_of, evaluate};
use crate::Database;
use crate::output::Batches;

/// A source with more than this share of the target's rows leaves too little to filter out.
const LARGEST_SHARE: u64 = 4;
const ALWAYS_HELD_ROWS: u64 = 1 << 10;
const MAX_HELD_BYTES: usize = 64 << 20;

/// A join that drops the target's rows that match nothing.
struct Site {
    target_is_left: bool,
    table: StoredTable,
    scan: TableScan,
    source: Arc<LogicalPlan>,
    /// The two sides of each equality: over the columns of `scan`, and over those of `source`.
    target_keys: Vec<Expr>,
    source_keys: Vec<Expr>,
    nulls_match: bool,
}

/// As `run`. The target is the table whose row id is read.
pub async fn run_source_first(database: &Database, plan: &LogicalPlan) -> Result<Batches> {
    let tracer = Tracer::new(database, plan.clone(), Vec::new());
    let started = start_source_first(&tracer.planner, plan).await;
    tracer.watch(started).await
}

async fn start_source_first(planner: &Arc<Planner>, plan: &LogicalPlan) -> Result<Batches> {
    let optimizer = planner.clone();
    let optimizing = |plan| async move {
        let (plan, unbundler) = narrowed(&plan).map_err(from_datafusion)?;
        Ok((optimizer.optimize(plan).await?, unbundler))
    };
    let (mut plan, unbundler) = in_good_time(plan.clone(), optimizing).await?;
    let mut site = None;
    let find = |node: &LogicalPlan| {
        site = Site::at(node);
        Ok(site.is_some())
    };
    plan.exists(find).map_err(from_datafusion)?;
    if let Some(site) = site {
        let (source, scan) = site.read_source(planner).await?;
        plan = site.rewrite(plan, source, scan)?;
    }
    let batches = planner.start(physical(planner, plan).await?)?;
    Ok(unbundler.into_iter().fold(batches, |batches, it| it.apply(batches)))
}

async fn physical(
    planner: &Arc<Planner>,
    optimized: LogicalPlan,
) -> Result<Arc<dyn ExecutionPlan>> {
    let planner = planner.clone();
    in_good_time(optimized, |plan| async move { planner.physical(plan).await }).await
}

impl Site {
    fn at(node: &LogicalPlan) -> Option<Self> {
        use JoinType::{Inner, Left, LeftSemi, Right, RightSemi};
        let LogicalPlan::Join(join) = node else { return None };
        match join.join_type {
            Inner => Self::with_target(join, true).or_else(|| Self::with_target(join, false)),
            LeftSemi | Right => Self::with_target(join, true),
            RightSemi | Left => Self::with_target(join, false),
            _ => None,
        }
    }

    fn with_target(join: &Join, target_is_left: bool) -> Option<Self> {
        let mut target = &join.left;
        let mut source = &join.right;
        let mut keys = join.on.clone();
        if !target_is_left {
            (target, source) = (source, target);
            keys = keys.into_iter().map(|(left, right)| (right, left)).collect();
        }
        let scan = loop {
            target = match &**target {
                LogicalPlan::TableScan(scan) => break scan,
                LogicalPlan::Filter(filter) => &filter.input,
                LogicalPlan::Projection(projection) => {
                    let inline = |part| match part {
                        Expr::Column(column) => {
                            let at = projection.schema.index_of_column(&column)?;
                            Ok(Transformed::yes(projection.expr[at].clone().unalias()))
                        }
                        other => Ok(Transformed::no(other)),
                    };
                    for (key, _) in &mut keys {
                        *key = key.clone().transform_up(inline).ok()?.data;
                    }
                    &projection.input
                }
                _ => return None,
            };
        };
        let table =
            StoredTable::of(scan).filter(|_| scan.fetch.is_none() && scan.skip.is_none())?;
        let type_of = |key: &Expr, schema: &DFSchema| {
            let is_plain = key.any_column_refs() && !key.is_volatile();
            key.get_type(schema).ok().filter(|_| is_plain)
        };
        keys.retain(|(ours, theirs)| {
            let ours = type_of(ours, &scan.projected_schema);
            ours.is_some() && ours == type_of(theirs, source.schema())
        });
        if keys.is_empty() || !table.projection(scan.projection.as_ref()?).row_id {
            return None;
        }
        let (target_keys, source_keys) = keys.into_iter().unzip();
        Some(Self {
            target_is_left,
            table,
            scan: scan.clone(),
            source: source.clone(),
            target_keys,
            source_keys,
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
        })
    }

    /// Gives a plan for the source's rows, and the target's scan. A source that proves
    /// large leaves that as it is, and goes on from where it was, so that it too is evaluated only once.
    async fn read_source(&self, planner: &Arc<Planner>) -> Result<(LogicalPlan, TableScan)> {
        let plan = physical(planner, LogicalPlan::clone(&self.source)).await?;
        let estimate = estimated_rows(&*plan);
        let mut batches = planner.start(plan)?;

        let max_rows = ALWAYS_HELD_ROWS.max(self.table.rows() / LARGEST_SHARE);
        let mut held = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            bytes += bytes_of(&batch);
            held.push(batch);
            if rows as u64 > max_rows || bytes > MAX_HELD_BYTES {
                let all = stream::iter(held).map(Ok).chain(batches).boxed();
                let estimate = estimate.unwrap_or(0).max(rows);
                return Ok((once(self.source.schema(), estimate, all)?, self.scan.clone()));
            }
        }
        // If a key cannot be computed, it is for the join to say whether that matters.
        let scan = self.filtered_scan(&held).unwrap_or_else(|_| self.scan.clone());
        Ok((once(self.source.schema(), rows, stream::iter(held).map(Ok).boxed())?, scan))
    }

    fn filtered_scan(&self, source: &[RecordBatch]) -> Result<TableScan> {
        let wanted = self.source_keys.iter().map(|key| self.values_of(key, source));
        let wanted = wanted.collect::<Result<Vec<_>>>()?;
        // This comes first, so that the comparisons see only the few rows that pass it.
        let mut filters = vec![among(&self.target_keys, &self.scan.projected_schema, &wanted)?];
        for (key, wanted) in self.target_keys.iter().zip(&wanted) {
            if matches!(key, Expr::Column(_)) && !self.nulls_match {
                filters.extend(within(key, wanted).into_iter().flatten());
            }
        }
        let mut scan = self.scan.clone();
        scan.filters.append(&mut filters);
        scan.source =
            provider_as_source(Arc::new(self.table.clone().wanting(&self.target_keys, &wanted)));
        Ok(scan)
    }

    fn values_of(&self, key: &Expr, source: &[RecordBatch]) -> Result<ArrayRef> {
        let schema = self.source.schema();
        let mut arrays = vec![new_empty_array(&key.get_type(schema).map_err(from_datafusion)?)];
        let compiled = [compile(key, schema)?];
        for batch in source {
            arrays.extend(evaluate(&compiled, batch)?);
        }
        Ok(concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?)
    }

    /// Puts the source's rows and the target's scan into the plan that this site was found in.
    fn rewrite(
        &self,
        plan: LogicalPlan,
        source: LogicalPlan,
        scan: TableScan,
    ) -> Result<LogicalPlan> {
        let mut filter = |node| match node {
            LogicalPlan::TableScan(_) => Ok(Transformed::yes(LogicalPlan::TableScan(scan.clone()))),
            other => Ok(Transformed::yes(other)),
        };
        let rewritten = plan.transform_down(|node| match (Self::at(&node), node) {
            (Some(_), LogicalPlan::Join(mut join)) => {
                let (target, other) = match self.target_is_left {
                    true => (&mut join.left, &mut join.right),
                    false => (&mut join.right, &mut join.left),
                };
                *target = Arc::new(LogicalPlan::clone(target).transform_down(&mut filter)?.data);
                *other = Arc::new(source.clone());
                Ok(Transformed::new(LogicalPlan::Join(join), true, TreeNodeRecursion::Stop))
            }
            (_, node) => Ok(Transformed::no(node)),
        });
        Ok(rewritten.map_err(from_datafusion)?.data)
    }
}
