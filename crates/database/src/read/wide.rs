//! Keeps the columns of a wide table that a plan does not compute with out of DataFusion's sight.
//!
//! It finds a column by going through all, so planning takes the square of their number. Those that nothing
//! reads are dropped at once. Those that only pass through to the result, as the old values of an UPDATE do,
//! travel as one *bundle*, a struct that is taken apart again afterwards.
//!
//! The binder gives each column a name that no other in the plan has.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableScan};
use foldhash::{HashMap, HashSet};
use futures::StreamExt;

use super::StoredTable;
use crate::output::{Batches, with_schema};

const WIDE_COLUMNS: usize = 64;

/// Makes the result of a narrowed plan that of the plan as it was.
pub struct Unbundler {
    schema: SchemaRef,
    /// For each column, the one that has it, and its place there if that is a bundle.
    places: Vec<(usize, Option<usize>)>,
}

#[derive(Default)]
struct Narrowing {
    /// The columns that something computes with.
    active: HashSet<String>,
    /// Those that the result has as they are.
    shown: HashSet<String>,
    /// Each column that has gone, with its bundle and its place there if it is shown.
    gone: HashMap<String, Option<(String, usize)>>,
}

/// Whether a node reads its inputs' columns only by their names.
fn reads_by_name(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Filter, Join, Limit, Projection, Sort, Window};
    matches!(
        plan,
        Projection(_) | Filter(_) | Join(_) | Sort(_) | Limit(_) | Aggregate(_) | Window(_)
    )
}

/// The scan of a wide table whose columns this only names.
fn wide_scan(projection: &Projection) -> Option<(&TableScan, StoredTable)> {
    let LogicalPlan::TableScan(scan) = &*projection.input else { return None };
    let is_whole = projection.expr.len() >= WIDE_COLUMNS
        && scan.projection.is_none()
        && scan.filters.is_empty();
    let renames = |(at, expr): (usize, &Expr)| {
        renamed(expr).is_some_and(|it| {
            scan.projected_schema.fields().get(at).is_some_and(|own| *own.name() == it.name)
        })
    };
    (is_whole && projection.expr.iter().enumerate().all(renames))
        .then(|| Some((scan, StoredTable::of(scan)?)))?
}

fn renamed(expr: &Expr) -> Option<&Column> {
    if let Expr::Alias(alias) = expr { alias.expr.try_as_col() } else { expr.try_as_col() }
}

/// For a bound plan.
pub fn narrowed(plan: &LogicalPlan) -> Result<(LogicalPlan, Option<Unbundler>)> {
    let is_wide = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Projection(it) if wide_scan(it).is_some()))
    };
    if !reads_by_name(plan) || !plan.exists(is_wide)? {
        return Ok((plan.clone(), None));
    }
    let (input, outputs) = match plan {
        LogicalPlan::Projection(top) if wide_scan(top).is_none() => (&*top.input, top.expr.clone()),
        _ => (plan, plan.schema().columns().into_iter().map(Expr::Column).collect()),
    };
    let mut narrowing = Narrowing::default();
    for output in &outputs {
        match renamed(output) {
            Some(column) => drop(narrowing.shown.insert(column.name.clone())),
            None => narrowing.note(output),
        }
    }
    narrowing.find_active(input)?;
    let input = narrowing.rewrite(input.clone())?.data;

    let mut kept = Vec::new();
    let mut bundles = HashMap::default();
    let places = outputs.into_iter().map(|output| match narrowing.bundle_of(renamed(&output)) {
        Some((bundle, place)) => {
            let add = || {
                kept.push(Expr::Column(Column::from_name(bundle)));
                kept.len() - 1
            };
            (*bundles.entry(bundle).or_insert_with(add), Some(*place))
        }
        None => {
            kept.push(output);
            (kept.len() - 1, None)
        }
    });
    let unbundler = Unbundler { schema: plan.schema().inner().clone(), places: places.collect() };
    Ok((LogicalPlan::Projection(Projection::try_new(kept, Arc::new(input))?), Some(unbundler)))
}

impl Narrowing {
    fn note(&mut self, expr: &Expr) {
        self.active.extend(expr.column_refs().into_iter().map(|column| column.name.clone()));
    }

    fn bundle_of(&self, column: Option<&Column>) -> Option<&(String, usize)> {
        self.gone.get(&column?.name)?.as_ref()
    }

    fn find_active(&mut self, plan: &LogicalPlan) -> Result<()> {
        let visited = plan.apply(|node| {
            match node {
                LogicalPlan::Projection(it) if wide_scan(it).is_some() => {
                    return Ok(TreeNodeRecursion::Jump);
                }
                LogicalPlan::Projection(it) => {
                    it.expr
                        .iter()
                        .filter(|it| it.try_as_col().is_none())
                        .for_each(|it| self.note(it));
                }
                _ if reads_by_name(node) => node.expressions().iter().for_each(|it| self.note(it)),
                _ => return Ok(TreeNodeRecursion::Jump),
            }
            Ok(TreeNodeRecursion::Continue)
        });
        visited.map(drop)
    }

    fn rewrite(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Projection(it) = &plan
            && let Some((scan, table)) = wide_scan(it)
        {
            return self.narrow_scan(it, scan, &table).map(Transformed::yes);
        }
        if !reads_by_name(&plan) {
            return Ok(Transformed::no(plan));
        }
        plan.map_children(|input| self.rewrite(input))?.transform_data(|plan| {
            let LogicalPlan::Projection(Projection { expr, input, .. }) = plan else {
                return plan.recompute_schema().map(Transformed::no);
            };
            let mut bundles = HashSet::default();
            let kept = expr.into_iter().filter_map(|expr| {
                match expr.try_as_col().and_then(|it| self.gone.get(&it.name)) {
                    Some(Some((bundle, _))) => {
                        bundles.insert(bundle).then(|| Expr::Column(Column::from_name(bundle)))
                    }
                    Some(None) => None,
                    None => Some(expr),
                }
            });
            Ok(Transformed::no(LogicalPlan::Projection(Projection::try_new(
                kept.collect(),
                input,
            )?)))
        })
    }

    fn narrow_scan(
        &mut self,
        names: &Projection,
        scan: &TableScan,
        table: &StoredTable,
    ) -> Result<LogicalPlan> {
        let bundle = format!("{}$BUNDLE", names.schema.field(0).name());
        let (mut kept, mut bundled, mut exprs) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (expr, field)) in names.expr.iter().zip(names.schema.fields()).enumerate() {
            let name = field.name();
            if table.is_row_id(at) || self.active.contains(name) {
                kept.extend(Some(at).filter(|at| !table.is_row_id(*at)));
                exprs.push(expr.clone());
            } else {
                let place = self.shown.contains(name).then(|| (bundle.clone(), bundled.len()));
                bundled.extend(place.is_some().then_some(at));
                self.gone.insert(name.clone(), place);
            }
        }
        let (table, own_name) = table.narrowed(&kept, &bundled);
        exprs.extend(
            own_name.map(|it| {
                Expr::Column(Column::new(Some(scan.table_name.clone()), it)).alias(bundle)
            }),
        );
        let scan = LogicalPlanBuilder::scan(
            scan.table_name.clone(),
            provider_as_source(Arc::new(table)),
            None,
        )?;
        Projection::try_new(exprs, Arc::new(scan.build()?)).map(LogicalPlan::Projection)
    }
}

impl Unbundler {
    pub fn apply(self, batches: Batches) -> Batches {
        batches.map(move |batch| self.unbundle(&batch?)).boxed()
    }

    fn unbundle(&self, batch: &RecordBatch) -> snowmelt_types::Result<RecordBatch> {
        let column = |&(at, place): &(usize, Option<usize>)| {
            let Some(place) = place else { return Ok(batch.column(at).clone()) };
            let bundle = batch.column(at).as_struct();
            let values = bundle.column(place);
            if bundle.null_count() == 0 {
                return Ok(values.clone());
            }
            // An outer join has padded some rows.
            let nulls = NullBuffer::union(bundle.nulls(), values.nulls());
            values.to_data().into_builder().nulls(nulls).build().map(make_array)
        };
        with_schema(
            &self.schema,
            self.places.iter().map(column).collect::<Result<_, _>>()?,
            batch.num_rows(),
        )
    }
}
