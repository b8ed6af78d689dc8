//! The columns that a dynamic table's query makes unique: those of a GROUP BY, those that `ROW_NUMBER() = 1`
//! is partitioned by, or a source's key with RELY that passes through unchanged.
//!
//! Rows can break a RELY key, so no result may depend on what is found here.

use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Join, JoinType, LogicalPlan, Operator, Projection,
};
use foldhash::HashMap;
use snowmelt_catalog::{Constraint, Id, Object, Rule};
use snowmelt_database::State;
use snowmelt_database::read::StoredTable;
use snowmelt_functions::{Subplan, SubplanKey, ranks};
use snowmelt_sql::parse_query;
use snowmelt_types::with_deep_stack;

use crate::sources::{DefinitionResolver, Sources};

/// Expressions over a plan's output, of which no two rows have the same values.
type Key = Vec<Expr>;

/// As SHOW UNIQUE KEYS lists it.
pub fn derived_key(state: &State, object: &Object) -> Option<Constraint> {
    let columns = &object.dynamic()?.layout.columns;
    let positions = unique_key(&Sources::new(state.clone()), object)?;
    let ids = positions.into_iter().map(|at| Some(columns.get(at)?.id)).collect::<Option<_>>()?;
    let name = format!("SYS_DERIVED_KEY_{}", object.id);
    Some(Constraint { name, is_named: false, rule: Rule::Unique(ids), rely: true, comment: None })
}

/// The positions of the table's columns that make one.
pub fn unique_key(sources: &Sources, object: &Object) -> Option<Vec<usize>> {
    let (tables, subplans) = Default::default();
    with_deep_stack(|| Search { sources, tables, subplans }.of_table(object))
}

struct Search<'a> {
    sources: &'a Sources,
    tables: HashMap<Id, Option<Vec<usize>>>,
    /// Each with the subplan itself, whose address is its key.
    subplans: HashMap<SubplanKey, (Subplan, Option<Vec<usize>>)>,
}

fn columns_at(schema: &DFSchema, positions: impl IntoIterator<Item = usize>) -> Key {
    positions.into_iter().map(|at| Expr::from(schema.qualified_field(at))).collect()
}

impl Search<'_> {
    fn of_table(&mut self, object: &Object) -> Option<Vec<usize>> {
        let Some(table) = object.dynamic() else { return object.layout()?.relied_key() };
        if let Some(known) = self.tables.get(&object.id) {
            return known.clone();
        }
        // This ends a cycle.
        self.tables.insert(object.id, None);
        let resolver = DefinitionResolver::new(self.sources, &object.owner);
        let bound = resolver.binder(table).query(&*parse_query(&table.query.text).ok()?).ok()?;
        let key = self.positions(&bound.plan);
        self.tables.insert(object.id, key.clone());
        key
    }

    fn positions(&mut self, plan: &LogicalPlan) -> Option<Vec<usize>> {
        let position = |part: &Expr| plan.schema().index_of_column(part.try_as_col()?).ok();
        self.keys(plan).iter().find_map(|key| key.iter().map(position).collect())
    }

    fn keys(&mut self, plan: &LogicalPlan) -> Vec<Key> {
        let own = |positions: Option<Vec<usize>>| {
            Vec::from_iter(positions.map(|it| columns_at(plan.schema(), it)))
        };
        match plan {
            LogicalPlan::TableScan(scan) if let Some(subplan) = Subplan::of(scan) => {
                if !self.subplans.contains_key(&subplan.key()) {
                    let key = self.positions(subplan.plan());
                    self.subplans.insert(subplan.key(), (subplan.clone(), key));
                }
                own(self.subplans[&subplan.key()].1.clone())
            }
            LogicalPlan::TableScan(scan) => {
                let object =
                    StoredTable::of(scan).and_then(|it| self.sources.state.catalog.get(it.id.0));
                own(object.and_then(|object| self.of_table(object)))
            }
            LogicalPlan::Aggregate(groups) => {
                let is_plain =
                    !groups.group_expr.iter().any(|it| matches!(it, Expr::GroupingSet(_)));
                own(Some(Vec::from_iter(0..groups.group_expr.len()))
                    .filter(|it| is_plain && !it.is_empty()))
            }
            LogicalPlan::Projection(projection) => {
                selected(projection, self.keys(&projection.input))
            }
            LogicalPlan::SubqueryAlias(alias) => own(self.positions(&alias.input)),
            LogicalPlan::Filter(filter) => {
                let columns = filter.predicate.column_refs().into_iter().cloned().map(Expr::from);
                let ranks = columns.filter(|it| ranks::highest(&filter.predicate, it) == Some(1));
                let first = ranks.filter_map(|rank| partition_key(&filter.input, &rank));
                first.chain(self.keys(&filter.input)).collect()
            }
            LogicalPlan::Join(join) => self.of_join(join),
            LogicalPlan::Window(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
                self.keys(plan.inputs()[0])
            }
            _ => Vec::new(),
        }
    }

    /// A side keeps its keys if each of its rows has at most one match.
    fn of_join(&mut self, join: &Join) -> Vec<Key> {
        let mut pairs = Vec::from_iter(join.on.iter().map(|(left, right)| (left, right)));
        for term in join.filter.iter().flat_map(split_conjunction) {
            if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term {
                pairs.push((left, right));
            }
        }
        let is_matched_once = |keys: &[Key], other: &LogicalPlan| {
            let is_of_other =
                |it: &Expr| it.column_refs().iter().all(|it| other.schema().has_column(it));
            let is_given = |part: &Expr| {
                pairs
                    .iter()
                    .any(|(a, b)| (*a == part && is_of_other(b)) || (*b == part && is_of_other(a)))
            };
            keys.iter().any(|key| key.iter().all(is_given))
        };
        let (left, right) = (self.keys(&join.left), self.keys(&join.right));
        let (keeps_left, keeps_right) = match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => (true, false),
            JoinType::Left => (is_matched_once(&right, &join.left), false),
            JoinType::Right => (false, is_matched_once(&left, &join.right)),
            JoinType::Inner => {
                (is_matched_once(&right, &join.left), is_matched_once(&left, &join.right))
            }
            _ => (false, false),
        };
        left.into_iter()
            .filter(|_| keeps_left)
            .chain(right.into_iter().filter(|_| keeps_right))
            .collect()
    }
}

/// Those keys of a projection's input that it keeps whole.
fn selected(projection: &Projection, keys: impl IntoIterator<Item = Key>) -> Vec<Key> {
    let values = Vec::from_iter(projection.expr.iter().map(|it| it.clone().unalias()));
    let place = |part: &Expr| values.iter().position(|value| value == part);
    let places =
        keys.into_iter().filter_map(|key| key.iter().map(place).collect::<Option<Vec<_>>>());
    places.map(|places| columns_at(&projection.schema, places)).collect()
}

/// What a column of the plan is partitioned by, if it is a ROW_NUMBER.
fn partition_key(plan: &LogicalPlan, rank: &Expr) -> Option<Key> {
    let at = plan.schema().index_of_column(rank.try_as_col()?).ok()?;
    let renamed = |input: &LogicalPlan| {
        let key = partition_key(input, &Expr::from(input.schema().qualified_field(at)))?;
        let places = key.iter().map(|part| input.schema().index_of_column(part.try_as_col()?).ok());
        Some(columns_at(plan.schema(), places.collect::<Option<Vec<_>>>()?))
    };
    match plan {
        LogicalPlan::Window(window) => {
            let Some(at) = at.checked_sub(window.input.schema().fields().len()) else {
                return partition_key(&window.input, rank);
            };
            let Expr::WindowFunction(call) = ranks::bare(&window.window_expr[at]) else {
                return None;
            };
            let key = &call.params.partition_by;
            (call.fun.name() == "row_number" && !key.is_empty()).then(|| key.clone())
        }
        LogicalPlan::Projection(projection) => {
            let key = partition_key(&projection.input, ranks::bare(&projection.expr[at]));
            selected(projection, key).pop()
        }
        LogicalPlan::SubqueryAlias(alias) => renamed(&alias.input),
        LogicalPlan::TableScan(scan) => renamed(Subplan::of(scan)?.plan()),
        _ => None,
    }
}
