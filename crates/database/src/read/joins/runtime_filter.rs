//! The keys of a join's hashed side, as a filter on the scans beneath its other side.
//!
//! A scan never waits for one: it uses the keys once all are known, and stops if they pass too many rows. The
//! join still decides, so a filter need only never drop a row that matters.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan};
use parking_lot::Mutex;
use snowmelt_functions::may_reject;

use super::input::SizedInput;
use crate::read::StoredTable;
use crate::read::key_filter::KeySet;

/// With more keys than this, a filter costs about as much as the join that it spares.
const MOST_KEYS: usize = 1 << 21;
/// So many rows are tested before it is judged.
const TRIAL_ROWS: usize = 1 << 15;

#[derive(Debug)]
pub struct RuntimeFilter {
    data_type: DataType,
    keys: OnceLock<KeySet>,
    tested: AtomicUsize,
    passed: AtomicUsize,
}

impl RuntimeFilter {
    /// Which rows may match. None if it does not tell.
    pub fn test(&self, column: &ArrayRef) -> Option<BooleanBuffer> {
        let tested = self.tested.load(Relaxed);
        if tested > TRIAL_ROWS && self.passed.load(Relaxed) > tested / 3 * 2 {
            return None;
        }
        let passed = self.keys.get()?.test(std::slice::from_ref(column)).ok()?;
        self.tested.fetch_add(column.len(), Relaxed);
        self.passed.fetch_add(passed.count_set_bits(), Relaxed);
        Some(passed)
    }
}

/// Gathers the keys of all the partitions of one input.
#[derive(Debug)]
pub struct Collector {
    pub filters: Vec<(usize, Arc<RuntimeFilter>)>,
    /// None after an error, or too many rows.
    state: Mutex<Option<Collected>>,
}

#[derive(Debug)]
struct Collected {
    batches: Vec<RecordBatch>,
    rows: usize,
    has_ended: Vec<bool>,
}

impl Collector {
    pub fn new(filters: Vec<(usize, Arc<RuntimeFilter>)>, partitions: usize) -> Self {
        let state = Collected { batches: Vec::new(), rows: 0, has_ended: vec![false; partitions] };
        Self { filters, state: Some(state).into() }
    }

    pub fn add(&self, batch: Option<&RecordBatch>) {
        let columns = Vec::from_iter(self.filters.iter().map(|(column, _)| *column));
        let mut state = self.state.lock();
        *state = state.take().zip(batch).and_then(|(mut state, batch)| {
            state.rows += batch.num_rows();
            state.batches.push(batch.project(&columns).ok()?);
            (state.rows <= MOST_KEYS).then_some(state)
        });
    }

    pub fn end(&self, partition: usize) {
        let is_whole = |state: &mut Collected| {
            state.has_ended[partition] = true;
            !state.has_ended.contains(&false)
        };
        let Some(Collected { batches, .. }) = self.state.lock().take_if(is_whole) else { return };
        for (at, (_, filter)) in self.filters.iter().enumerate() {
            let keys = Vec::from_iter(batches.iter().map(|batch| vec![batch.column(at).clone()]));
            // Text may travel as views, which need not hash as stored text does.
            if keys.iter().all(|keys| *keys[0].data_type() == filter.data_type)
                && let Ok(keys) = KeySet::of(&keys)
            {
                filter.keys.get_or_init(|| keys);
            }
        }
    }
}

/// Has `held` filter the scans beneath `probing`, if both keys are plain columns.
pub fn connect(
    held: &mut SizedInput,
    key: &Expr,
    probing: &mut SizedInput,
    probe: &Expr,
) -> Result<()> {
    let Some((own, column)) = key.try_as_col().zip(probe.try_as_col()) else { return Ok(()) };
    let data_type = key.get_type(held.plan.schema())?;
    let (keys, tested, passed) = Default::default();
    let filter = Arc::new(RuntimeFilter { data_type, keys, tested, passed });
    let descent = Descent { filter: &filter, least_rows: 2 * held.rows, is_harmless: true };
    probing.plan = descent.push(std::mem::take(&mut probing.plan), column)?;
    if Arc::strong_count(&filter) > 1 {
        held.filters.push((held.plan.schema().index_of_column(own)?, filter));
    }
    Ok(())
}

/// A filter on its way down a plan, in which the rows that it rejects matter to nobody.
#[derive(Clone, Copy)]
struct Descent<'a> {
    filter: &'a Arc<RuntimeFilter>,
    least_rows: usize,
    /// Whether those rows may also come out with other values, as a group that is only partly dropped does.
    /// They may not if something on the way could fail on them.
    is_harmless: bool,
}

impl Descent<'_> {
    fn push(mut self, mut plan: LogicalPlan, column: &Column) -> Result<LogicalPlan> {
        let Ok(at) = plan.schema().index_of_column(column) else { return Ok(plan) };
        if let LogicalPlan::TableScan(scan) = &mut plan {
            let table = StoredTable::of(scan).filter(|it| it.rows() as usize >= self.least_rows);
            if let Some(table) = table.filter(|_| scan.fetch.is_none() && scan.skip.is_none())
                && *scan.projected_schema.field(at).data_type() == self.filter.data_type
            {
                let table = table.filtered_by(column, Arc::clone(self.filter));
                scan.source = provider_as_source(Arc::new(table));
            }
            return Ok(plan);
        }
        let mut is_volatile = false;
        plan.apply_expressions(|expr| {
            is_volatile |= expr.is_volatile();
            self.is_harmless &= !may_reject(expr);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let as_column = |expr: &Expr| expr.clone().unalias().try_as_col().cloned();
        let same_place =
            |input: &LogicalPlan| Some(Column::from(input.schema().qualified_field(at)));
        let below = match &plan {
            _ if is_volatile => Vec::new(),
            LogicalPlan::Projection(it) => vec![as_column(&it.expr[at])],
            LogicalPlan::Aggregate(it) if self.is_harmless => {
                let has_sets = it.group_expr.iter().any(|it| matches!(it, Expr::GroupingSet(_)));
                vec![it.group_expr.get(at).filter(|_| !has_sets).and_then(as_column)]
            }
            LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                plan.inputs().into_iter().map(same_place).collect()
            }
            LogicalPlan::Extension(it) if it.node.as_any().is::<SizedInput>() => {
                vec![Some(column.clone())]
            }
            LogicalPlan::Join(join) => self.of_join(join, column),
            _ => Vec::new(),
        };
        if below.iter().all(Option::is_none) {
            return Ok(plan);
        }
        let mut below = below.into_iter();
        let pushed = plan.map_children(|input| match below.next().flatten() {
            Some(column) => self.push(input, &column).map(Transformed::yes),
            None => Ok(Transformed::no(input)),
        });
        Ok(pushed?.data)
    }

    /// The column that stands for `column` in each input, where rows may be dropped by it.
    fn of_join(self, join: &Join, column: &Column) -> Vec<Option<Column>> {
        use JoinType::*;
        let is_left = join.left.schema().has_column(column);
        let (is_whole, needs_match) = match join.join_type {
            Inner | LeftSemi | RightSemi => (true, true),
            Left | LeftAnti | LeftMark => (is_left, false),
            Right | RightAnti | RightMark => (!is_left, false),
            Full => (false, false),
        };
        let pairs =
            join.on.iter().map(|(left, right)| if is_left { (left, right) } else { (right, left) });
        let mut partners = pairs.filter(|(own, _)| own.try_as_col() == Some(column));
        let partner = partners.find_map(|(_, other)| other.try_as_col().cloned());
        let partner = partner.filter(|_| needs_match || self.is_harmless);
        match (is_whole && !join.null_aware, is_left) {
            (false, _) => Vec::new(),
            (true, true) => vec![Some(column.clone()), partner],
            (true, false) => vec![partner, Some(column.clone())],
        }
    }
}
