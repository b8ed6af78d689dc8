//! Orders inner joins: of all the pairs that have a key, the one with the smallest result is joined first.

use std::sync::Arc;

use datafusion::common::{Column, DFSchemaRef, NullEquality, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, Projection,
};
use foldhash::HashSet;
use snowmelt_functions::{Cardinality, may_fail, selectivity};

use super::{Estimated, arrange, with_sizes};

/// One bit for each input.
type Inputs = u64;

/// Inner joins that touch, as their inputs and conditions.
pub struct Region {
    inputs: Vec<LogicalPlan>,
    /// Each has expressions that must all be equal.
    classes: Vec<Vec<Term>>,
    tests: Vec<Term>,
    schema: DFSchemaRef,
}

struct Term {
    expr: Expr,
    reads: Inputs,
}

/// Some of the inputs, joined. Within it, the members of each class are known to be equal.
struct Part {
    plan: LogicalPlan,
    inputs: Inputs,
    size: Cardinality,
}

/// A condition that may fail must not meet rows which the query as written has dropped.
fn is_movable(join: &Join) -> bool {
    let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
    join.join_type == JoinType::Inner
        && join.null_equality == NullEquality::NullEqualsNothing
        && keys
            .chain(&join.filter)
            .all(|it| !may_fail(it) && !it.is_volatile() && it.any_column_refs())
}

/// The join that a plan is, but for the columns that it leaves out.
fn as_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => Some(join).filter(|join| is_movable(join)),
        LogicalPlan::Projection(it) if it.expr.iter().all(|it| it.try_as_col().is_some()) => {
            as_join(&it.input)
        }
        _ => None,
    }
}

impl Term {
    fn is_within(&self, inputs: Inputs) -> bool {
        self.reads & !inputs == 0
    }
}

impl Region {
    pub fn of(plan: &LogicalPlan) -> Option<Self> {
        let top = as_join(plan).filter(|_| matches!(plan, LogicalPlan::Join(_)))?;
        let mut joins = vec![top];
        let mut inputs = Vec::new();
        let mut next = 0;
        while let Some(join) = joins.get(next).copied() {
            next += 1;
            for input in [&*join.left, &*join.right] {
                match as_join(input).filter(|_| joins.len() + 1 < Inputs::BITS as usize) {
                    Some(below) => joins.push(below),
                    None => inputs.push(input),
                }
            }
        }
        let mut names = HashSet::default();
        let columns = || inputs.iter().flat_map(|input| input.schema().columns());
        if !columns().all(|column| names.insert(column.name)) {
            let mut qualified = HashSet::default();
            if !columns().all(|column| column.relation.is_some() && qualified.insert(column)) {
                return None;
            }
        }
        let term = |expr: &Expr| {
            let owner =
                |column: &Column| inputs.iter().position(|it| it.schema().has_column(column));
            let reads = expr.column_refs().into_iter().map(|it| Some(1 << owner(it)?));
            Some(Term { expr: expr.clone(), reads: reads.reduce(|a, b| Some(a? | b?))?? })
        };
        let mut classes = Vec::<Vec<Term>>::new();
        let mut tests = Vec::new();
        for join in joins {
            for (left, right) in &join.on {
                let mut class = Vec::new();
                for key in [left, right] {
                    let known =
                        classes.extract_if(.., |class| class.iter().any(|it| it.expr == *key));
                    class.extend(known.flatten());
                    if class.iter().all(|it| it.expr != *key) {
                        class.push(term(key)?);
                    }
                }
                classes.push(class);
            }
            for test in join.filter.iter().flat_map(split_conjunction) {
                tests.push(term(test)?);
            }
        }
        Some(Self {
            inputs: inputs.into_iter().cloned().collect(),
            classes,
            tests,
            schema: top.schema.clone(),
        })
    }

    pub fn join(mut self) -> Result<Estimated> {
        const UNKNOWN_ROWS: f64 = 1e5;
        let mut parts = Vec::new();
        let mut is_known = true;
        for (at, input) in std::mem::take(&mut self.inputs).into_iter().enumerate() {
            let Estimated { mut plan, size } = arrange(input)?;
            if let Some(test) = conjunction(self.tests_due([0, 0], 1 << at)) {
                plan = LogicalPlan::Filter(Filter::try_new(test, Arc::new(plan))?);
            }
            is_known &= size.is_some();
            parts.push(Part {
                plan,
                inputs: 1 << at,
                size: size.unwrap_or(Cardinality::of(UNKNOWN_ROWS)),
            });
        }
        // A key has about as many values as the smallest table that has it has rows.
        let values = Vec::from_iter(self.classes.iter().map(|class| {
            let owners =
                parts.iter().filter(|part| class.iter().any(|it| it.reads & part.inputs != 0));
            owners.map(|part| part.size.unfiltered).fold(f64::INFINITY, f64::min)
        }));
        while parts.len() > 1 {
            let pairs =
                (1..parts.len()).flat_map(|right| (0..right).map(move |left| (left, right)));
            let choices = pairs.map(|(left, right)| {
                (self.appraise(&parts[left], &parts[right], &values), left, right)
            });
            let best = choices
                .min_by(|(a, ..), (b, ..)| a.0.cmp(&b.0).then(a.1.rows.total_cmp(&b.1.rows)));
            let ((_, size), left, right) = best.expect("there are two parts");
            let right = parts.remove(right);
            let joined = self.join_parts(parts.remove(left), right, size)?;
            parts.insert(left, joined);
        }
        let Part { plan, size, .. } = parts.remove(0);
        Ok(Estimated { plan: select(plan, self.schema.columns())?, size: is_known.then_some(size) })
    }

    /// Whether the join has no key, and its size.
    fn appraise(&self, left: &Part, right: &Part, values: &[f64]) -> (bool, Cardinality) {
        let has = |class: &[Term], part: &Part| class.iter().any(|it| it.is_within(part.inputs));
        let keys =
            self.classes.iter().zip(values).filter(|(it, _)| has(it, left) && has(it, right));
        let keys = Vec::from_iter(keys.map(|(_, values)| *values));
        let tests = self.new_tests([left.inputs, right.inputs], left.inputs | right.inputs);
        let share: f64 = tests.map(|it| selectivity(&it.expr)).product();
        (
            keys.is_empty(),
            left.size.joined(right.size.matches(left.size, &keys) * share, right.size),
        )
    }

    fn new_tests(&self, sides: [Inputs; 2], all: Inputs) -> impl Iterator<Item = &Term> {
        self.tests
            .iter()
            .filter(move |it| it.is_within(all) && !sides.iter().any(|side| it.is_within(*side)))
    }

    /// What first can be tested with `all`, other than by a key between the sides.
    fn tests_due(&self, sides: [Inputs; 2], all: Inputs) -> Vec<Expr> {
        let mut tests = Vec::from_iter(self.new_tests(sides, all).map(|it| it.expr.clone()));
        for class in &self.classes {
            let within = class.iter().filter(|it| it.is_within(all));
            let (old, new): (Vec<_>, Vec<_>) =
                within.partition(|it| sides.iter().any(|side| it.is_within(*side)));
            let mut members = old.first().into_iter().chain(&new);
            if let Some(first) = members.next() {
                tests.extend(members.map(|it| it.expr.clone().eq(first.expr.clone())));
            }
        }
        tests
    }

    fn join_parts(&self, left: Part, right: Part, size: Cardinality) -> Result<Part> {
        let inputs = left.inputs | right.inputs;
        let member = |class: &[Term], part: &Part| {
            Some(class.iter().find(|it| it.is_within(part.inputs))?.expr.clone())
        };
        let on = self
            .classes
            .iter()
            .filter_map(|class| member(class, &left).zip(member(class, &right)))
            .collect();
        let filter = conjunction(self.tests_due([left.inputs, right.inputs], inputs));
        let (kind, nulls) = (JoinType::Inner, NullEquality::NullEqualsNothing);
        let join = Join::try_new(
            left.plan.into(),
            right.plan.into(),
            on,
            filter,
            kind,
            JoinConstraint::On,
            nulls,
            false,
        )?;
        let plan = with_sizes(join, [left.size, right.size])?;

        let open_classes =
            self.classes.iter().filter(|class| !class.iter().all(|it| it.is_within(inputs)));
        let of_classes = open_classes.flat_map(|class| {
            let first = class.iter().find(|it| it.is_within(inputs));
            first.into_iter().chain(class.iter().filter(|it| !it.is_within(inputs)))
        });
        let open = of_classes.chain(self.tests.iter().filter(|it| !it.is_within(inputs)));
        let read = HashSet::from_iter(open.flat_map(|it| it.expr.column_refs()));
        let mut kept = plan.schema().columns();
        kept.retain(|column| read.contains(column) || self.schema.has_column(column));
        Ok(Part { plan: select(plan, kept)?, inputs, size })
    }
}

fn select(plan: LogicalPlan, columns: Vec<Column>) -> Result<LogicalPlan> {
    if plan.schema().columns() == columns {
        return Ok(plan);
    }
    Projection::try_new(columns.into_iter().map(Expr::Column).collect(), Arc::new(plan))
        .map(LogicalPlan::Projection)
}
