//! The changes of a view of projections, filters, inner joins and UNION ALL.
//!
//! Each row of such a view comes from one row of each of some tables, and has an id made of theirs.
//! So the rows that go are those of the old result with a part that went, and the rows that come
//! are those of the new result with a part that came. Each is a sum of *terms*: the view's own plan
//! with one scan reading its table's change. No term pairs an old row with a new one, so none can
//! fail on a row that never existed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    EmptyRelation, JoinType, LogicalPlan, TableScan, TableSource, Union,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use snowmelt_dataflow::with_row_ids;
use snowmelt_functions::{Subplan, SubplanKey, any_node, from_datafusion, subplans, to_datafusion};
use snowmelt_sql::bind::{BoundQuery, subquery_behind};
use snowmelt_types::{Column, Error, Result, with_deep_stack};

use super::{ChangeMode, Feed, Interval, estimate, or_error, table_feed, weighted};
use crate::output::Batches;
use crate::read::{Computed, StoredTable};
use crate::{Database, read};

pub struct ViewPlan {
    pub columns: Vec<Column>,
    pub tables: Vec<StoredTable>,
    /// Gives the columns, and then the row id.
    plan: LogicalPlan,
}

impl ViewPlan {
    pub fn new(BoundQuery { plan, columns, collations }: BoundQuery) -> Result<Self> {
        if collations.iter().any(Option::is_some) {
            return Err(Error::unsupported(
                "tracking the changes of a view whose columns have a collation",
            )
            .with_hint("COLLATE '' after a column takes its collation away."));
        }
        let mut tables = Vec::new();
        let visit = any_node(&plan, |node| {
            let refused = match node {
                _ if let Some(written) = subquery_behind(node) => written,
                LogicalPlan::TableScan(scan) if Subplan::of(scan).is_some() => return Ok(false),
                LogicalPlan::TableScan(scan) => match StoredTable::of(scan) {
                    Some(table) => {
                        tables.push(table);
                        return Ok(false);
                    }
                    None => "a table function",
                },
                LogicalPlan::Join(join) if join.join_type != JoinType::Inner => "an outer join",
                LogicalPlan::Aggregate(_) => "GROUP BY, an aggregate, EXCEPT or INTERSECT",
                LogicalPlan::Distinct(_) => "DISTINCT or UNION",
                LogicalPlan::Window(_) => "a window function",
                LogicalPlan::Limit(_) => "LIMIT",
                LogicalPlan::RecursiveQuery(_) => "WITH RECURSIVE",
                _ => return Ok(false),
            };
            let error =
                Error::unsupported(format_args!("tracking the changes of a view with {refused}"));
            Err(to_datafusion(error.with_hint("Make it a dynamic table, and track that.")))
        });
        visit.map_err(from_datafusion)?;
        Ok(Self { plan: with_row_ids(&plan)?, columns, tables })
    }

    pub fn feed(&self, database: &Arc<Database>, interval: Interval) -> Result<Feed> {
        let side = |weight| Side::new(Reading { interval, weight }, &self.plan);
        let terms = |weight| -> Result<Vec<_>> {
            Ok(side(weight)?.terms(&self.plan)?.into_iter().map(|term| (term, weight)).collect())
        };
        let terms = with_deep_stack(|| match interval.shown {
            ChangeMode::Net | ChangeMode::Inserted => Ok([terms(-1)?, terms(1)?].concat()),
            ChangeMode::Appended => terms(1),
            ChangeMode::InitialRows => Ok(vec![(side(-1)?.whole(&self.plan)?, 1)]),
        })?;
        let database = database.clone();
        let feeds = stream::iter(terms).then(move |(term, weight)| {
            let database = database.clone();
            async move { Ok::<_, Error>(weighted(read::run(&database, &term).await?, weight)) }
        });
        Ok(feeds.try_flatten().boxed())
    }
}

/// How tables are read: for the old result if `weight` is negative, and otherwise for the new.
#[derive(Clone, Copy)]
struct Reading {
    interval: Interval,
    weight: i64,
}

/// Makes the plans of the old result, or of the new.
struct Side {
    reading: Reading,
    /// Each subplan over its tables as this side has them.
    wholes: HashMap<SubplanKey, Subplan>,
    /// The sum of each subplan's terms, if it has any.
    changes: HashMap<SubplanKey, Subplan>,
}

impl Side {
    fn new(reading: Reading, plan: &LogicalPlan) -> Result<Self> {
        let mut side = Self { reading, wholes: HashMap::new(), changes: HashMap::new() };
        for subplan in subplans(plan) {
            side.wholes.insert(subplan.key(), subplan.with_plan(side.whole(subplan.plan())?));
            let sum = match <[_; 1]>::try_from(side.terms(subplan.plan())?) {
                Ok([only]) => only,
                Err(terms) if terms.is_empty() => continue,
                Err(terms) => {
                    Union::try_new_with_loose_types(terms.into_iter().map(Arc::new).collect())
                        .map(LogicalPlan::Union)
                        .map_err(from_datafusion)?
                }
            };
            side.changes.insert(subplan.key(), subplan.with_plan(sum));
        }
        Ok(side)
    }

    fn terms(&self, plan: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
        if let LogicalPlan::TableScan(scan) = plan {
            let term = match Subplan::of(scan) {
                Some(subplan) => {
                    self.changes.get(&subplan.key()).map(|it| reading(scan, Arc::new(it.clone())))
                }
                None => self.reading.change_of_table(scan)?,
            };
            return Ok(Vec::from_iter(term));
        }
        let other = |input: &LogicalPlan| match plan {
            LogicalPlan::Union(_) => {
                let schema = input.schema().clone();
                Ok(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }))
            }
            _ => self.whole(input),
        };
        let mut terms = Vec::new();
        for (place, input) in plan.inputs().into_iter().enumerate() {
            for term in self.terms(input)? {
                let inputs = plan.inputs().into_iter().enumerate();
                let inputs = inputs
                    .map(|(at, input)| if at == place { Ok(term.clone()) } else { other(input) });
                let mut inputs = inputs.collect::<Result<Vec<_>>>()?.into_iter();
                let replaced = plan
                    .clone()
                    .map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))));
                terms.push(replaced.map_err(from_datafusion)?.data);
            }
        }
        Ok(terms)
    }

    /// The plan over its tables as this side has them.
    fn whole(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let replaced = plan.clone().transform_up(|node| {
            let LogicalPlan::TableScan(scan) = &node else { return Ok(Transformed::no(node)) };
            Ok(Transformed::yes(match Subplan::of(scan) {
                Some(subplan) => reading(scan, Arc::new(self.wholes[&subplan.key()].clone())),
                None => self.reading.whole_table(scan).map_err(to_datafusion)?,
            }))
        });
        Ok(replaced.map_err(from_datafusion)?.data)
    }
}

impl Reading {
    fn change_of_table(self, scan: &TableScan) -> Result<Option<LogicalPlan>> {
        let table = stored(scan)?;
        let has_changed =
            table.snapshot.table(table.id)?.version_at(self.interval.to) > self.interval.from;
        let rows = estimate(&table, self.interval);
        Ok(has_changed.then(|| computed(scan, rows, move || self.changed_rows(&table))))
    }

    fn changed_rows(self, table: &StoredTable) -> Result<Batches> {
        let ours = move |change: snowmelt_storage::ChangeBatch| {
            future::ok((change.weight == self.weight).then_some(change.rows))
        };
        Ok(table_feed(table, self.interval)?.try_filter_map(ours).boxed())
    }

    fn whole_table(self, scan: &TableScan) -> Result<LogicalPlan> {
        let mut table = stored(scan)?;
        let Interval { from, to, shown } = self.interval;
        table.at = if self.weight < 0 { from } else { to };
        if shown != ChangeMode::Appended {
            return Ok(reading(scan, provider_as_source(Arc::new(table))));
        }
        // Where only inserts count, a table ends as it began, plus those.
        Ok(computed(scan, table.rows() as usize, move || {
            let before = read::scan(&table.snapshot.table(table.id)?, from, table.everything())?;
            Ok(before.chain(self.changed_rows(&table)?).boxed())
        }))
    }
}

fn stored(scan: &TableScan) -> Result<StoredTable> {
    StoredTable::of(scan).ok_or_else(|| Error::internal("a view's plan reads what is not stored"))
}

fn computed(
    scan: &TableScan,
    rows: usize,
    open: impl Fn() -> Result<Batches> + Send + Sync + 'static,
) -> LogicalPlan {
    let open = Arc::new(move || or_error(open()));
    let provider = Computed { schema: scan.source.schema(), rows, open };
    reading(scan, provider_as_source(Arc::new(provider)))
}

fn reading(scan: &TableScan, source: Arc<dyn TableSource>) -> LogicalPlan {
    let mut scan = scan.clone();
    scan.source = source;
    LogicalPlan::TableScan(scan)
}
