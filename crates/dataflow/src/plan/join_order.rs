//! Orders the joins of a region.
//!
//! Every result that is joined again is arranged, and so costs memory and work by its size. So of all the
//! pairs that have a key, the one with the smallest result is joined first, and carries on only the
//! columns that are still needed. When no join is left that drops rows, the rest may become one operator.

use datafusion::logical_expr::Expr;
use foldhash::HashMap;
use snowmelt_functions::{Cardinality, may_fail, selectivity};
use snowmelt_types::{Interrupt, Result};

use super::NodeId;
use super::early::Sum;
use super::joins::{Side, as_key, is_within};
use super::lower::Lowering;
use super::region::{Condition, Kind, Region};
use super::scalar::{as_column, columns_used, intern, narrow};

/// Some of the inputs, joined.
pub struct Part {
    pub side: Side,
    pub inputs: Vec<usize>,
    pub size: Cardinality,
    /// What its rows have sums of, in their order.
    pub sums: Vec<Sum>,
    /// Inner, unless it is an input that is yet to be attached.
    pub kind: Kind,
    pub has_aggregates: bool,
}

impl Part {
    pub fn attached(&self) -> Option<usize> {
        (self.kind != Kind::Inner).then(|| self.inputs[0])
    }
}

impl Condition {
    /// A test that may fail must not meet rows which the query as written has dropped.
    fn is_safe(&self, parts: &[&Part]) -> bool {
        let is_joined = |input| parts.iter().any(|part| part.inputs.contains(&input));
        !may_fail(&self.test) || self.written_over.clone().all(is_joined)
    }

    /// Whether a join of these two is to test it.
    fn is_due(&self, left: &Part, right: &Part) -> bool {
        if self.attaches.is_some() || right.attached().is_some() {
            return self.attaches == right.attached();
        }
        as_key(&self.test, &left.side.columns, &right.side.columns).is_some()
            || (is_within(&self.test, &[&*left.side.columns, &*right.side.columns].concat())
                && self.is_safe(&[left, right]))
    }
}

/// The conditions that one join could test, by the places of the parts that they are about.
/// Otherwise every pair would try every condition, which takes minutes for a long chain.
pub struct Candidates<'a>(HashMap<[Option<usize>; 2], Vec<&'a Condition>>);

impl<'a> Candidates<'a> {
    pub fn new(conditions: &'a [Condition], parts: &[Part]) -> Self {
        let mut found = HashMap::<_, Vec<_>>::default();
        for condition in conditions {
            let read = columns_used([&condition.test]);
            let is_about = |part: &Part| match condition.attaches {
                Some(_) => part.attached() == condition.attaches,
                None => part.side.columns.iter().any(|column| read.contains(column)),
            };
            let mut places = (0..parts.len()).filter(|at| is_about(&parts[*at]));
            if let (first, second, None) = (places.next(), places.next(), places.next()) {
                found.entry([first, second]).or_default().push(condition);
            }
        }
        Self(found)
    }

    /// Those that read nothing but the parts at these places.
    fn within(&self, left: usize, right: usize) -> impl Iterator<Item = &'a Condition> {
        let low = Some(left.min(right));
        let high = Some(left.max(right));
        let places = [[low, high], [low, None], [high, None], [None, None]];
        places.into_iter().filter_map(|it| self.0.get(&it)).flatten().copied()
    }

    /// Those that a join of the parts at these places is to test.
    pub fn due(&self, parts: &[Part], left: usize, right: usize) -> Vec<&'a Condition> {
        self.within(left, right).filter(|it| it.is_due(&parts[left], &parts[right])).collect()
    }
}

/// Guesses that a key has about as many values as the smallest table that has it has rows.
pub struct KeyValues {
    classes: Vec<Vec<usize>>,
    /// Where each input's columns end, and its size.
    inputs: Vec<(usize, Cardinality)>,
}

impl KeyValues {
    pub fn of(&self, key: &Expr) -> f64 {
        let class = as_column(key).and_then(|at| self.classes.iter().find(|it| it.contains(&at)));
        let columns = class.cloned().unwrap_or_else(|| Vec::from_iter(columns_used([key])));
        let input = |at: &usize| self.inputs[self.inputs.partition_point(|(end, _)| end <= at)];
        columns.iter().map(|at| input(at).1.unfiltered).fold(f64::INFINITY, f64::min)
    }

    pub fn size_of(&self, input: usize) -> Cardinality {
        self.inputs[input].1
    }
}

/// A join that could be done next.
struct Choice {
    left: usize,
    right: usize,
    is_keyless: bool,
    /// Whether it pairs rows with aggregates that it cannot yet compare them with. Each change of those
    /// would pass through all later joins, for every pair.
    is_premature: bool,
    size: Cardinality,
}

/// None if the join cannot be done yet.
fn appraise(
    parts: &[Part],
    [left_at, right_at]: [usize; 2],
    candidates: &Candidates,
    values: &KeyValues,
) -> Option<Choice> {
    let [left, right] = [&parts[left_at], &parts[right_at]];
    let both = [&*left.side.columns, &*right.side.columns].concat();
    let mut keys = Vec::new();
    let mut share = 1.0;
    for condition in candidates.due(parts, left_at, right_at) {
        if right.kind == Kind::Outer && !condition.is_safe(&[left, right]) {
            return None;
        }
        match as_key(&condition.test, &left.side.columns, &right.side.columns) {
            Some(key) => keys.push(values.of(key.left).min(values.of(key.right))),
            None if is_within(&condition.test, &both) => share *= selectivity(&condition.test),
            None => return None,
        }
    }
    let is_keyless = keys.is_empty();
    let matches = right.size.matches(left.size, &keys) * share;
    let size = match right.kind {
        Kind::Semi => left.size.times(matches.min(1.0)),
        Kind::Outer => left.size.times(matches.max(1.0)),
        Kind::Inner => left.size.joined(matches, right.size),
    };
    let is_premature = (left.has_aggregates || right.has_aggregates)
        && right.kind == Kind::Inner
        && candidates
            .within(left_at, right_at)
            .any(|it| it.attaches.is_none() && !it.is_due(left, right));
    Some(Choice { left: left_at, right: right_at, is_keyless, is_premature, size })
}

fn choose(region: &Region, parts: &[Part], values: &KeyValues) -> Choice {
    let candidates = Candidates::new(&region.conditions, parts);
    let lefts = (0..parts.len()).filter(|left| parts[*left].kind == Kind::Inner);
    let pairs = lefts.flat_map(|left| (0..parts.len()).map(move |right| [left, right]));
    let pairs = pairs.filter(|[left, right]| left < right || parts[*right].kind != Kind::Inner);
    let choices = pairs.filter_map(|pair| appraise(parts, pair, &candidates, values));
    let is_outer = |it: &Choice| parts[it.right].kind == Kind::Outer;
    let best = choices.min_by(|a, b| {
        let by_size = a.size.rows.total_cmp(&b.size.rows);
        let by_kind = (a.is_keyless, a.is_premature).cmp(&(b.is_keyless, b.is_premature));
        by_kind.then(by_size).then(is_outer(a).cmp(&is_outer(b)))
    });
    best.expect("the joins can always be done in the order of the query")
}

impl Lowering<'_> {
    pub fn key_values(&self, region: &Region) -> KeyValues {
        let inputs = region.inputs.iter().map(|it| (it.columns.end, self.estimate(it.plan)));
        KeyValues { classes: region.classes(), inputs: inputs.collect() }
    }

    /// A node with the region's outputs, and the sums that it has.
    pub fn join_region(&mut self, mut region: Region) -> Result<(NodeId, Vec<Sum>)> {
        let values = self.key_values(&region);
        region.add_implied(&values.classes);
        let parts =
            (0..region.inputs.len()).map(|at| self.part(&mut region, at, values.size_of(at)));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        while parts.len() > 1 {
            Interrupt::check()?;
            let Choice { left, right, size, .. } = choose(&region, &parts, &values);
            if let Some(side) = self.builder.join_at_once(&mut region, &parts, size)? {
                parts[0].side = side;
                break;
            }
            let is_turned =
                parts[right].kind == Kind::Inner && parts[right].size.rows < parts[left].size.rows;
            let (first, second) = if is_turned { (right, left) } else { (left, right) };
            parts[left] = self.join_parts(&mut region, &parts[first], &parts[second], size)?;
            parts.remove(right);
        }
        let Part { side: Side { node, columns }, sums, .. } = parts.swap_remove(0);
        let last = region.conditions.iter().map(|condition| narrow(&condition.test, &columns));
        let node = self.builder.filter(node, last.collect(), (0..columns.len()).collect())?;
        let outputs = region.outputs.iter().map(|output| narrow(output, &columns));
        Ok((self.builder.map(node, outputs.collect())?, sums))
    }

    fn part(&mut self, region: &mut Region, index: usize, size: Cardinality) -> Result<Part> {
        let early = std::mem::take(&mut region.inputs[index].early);
        let input = &region.inputs[index];
        let mut read = early.reads();
        read.extend(region.needed(input.columns.clone()));
        let read = Vec::from_iter(read);
        let attaches = (input.kind != Kind::Inner).then_some(index);
        let is_own = |it: &mut Condition| {
            it.attaches == attaches
                && is_within(&it.test, &read)
                && !(attaches.is_some() && may_fail(&it.test))
        };
        let own = Vec::from_iter(
            region.conditions.extract_if(.., is_own).map(|it| narrow(&it.test, &read)),
        );
        let size = size.times(own.iter().map(selectivity).product());
        let node = self
            .lower(input.plan, &Vec::from_iter(read.iter().map(|at| at - input.columns.start)))?;
        let node = self.builder.filter(node, own, (0..read.len()).collect())?;
        let has_aggregates = self.builder.properties(node).has_aggregates;
        let carried = region.needed(read.iter().copied());
        let (side, sums) =
            self.builder.compute_early(Side { node, columns: read }, carried, early)?;
        Ok(Part { side, inputs: vec![index], size, sums, kind: input.kind, has_aggregates })
    }

    fn join_parts(
        &mut self,
        region: &mut Region,
        left: &Part,
        right: &Part,
        size: Cardinality,
    ) -> Result<Part> {
        let due = Vec::from_iter(region.conditions.extract_if(.., |it| it.is_due(left, right)));
        let mut tests = Vec::new();
        for condition in &due {
            region.unify(condition, &left.side.columns);
            intern(&mut tests, condition.test.clone());
        }
        let kept = region.needed(left.side.columns.iter().chain(&right.side.columns).copied());
        let sides = [left.side.clone(), right.side.clone()];
        let side = match right.kind {
            Kind::Inner => self.builder.join(&left.side, &right.side, &tests, kept)?,
            Kind::Semi => self.builder.semi_join(sides, tests, kept)?,
            Kind::Outer => self.builder.left_join(sides, tests, kept, &right.sums)?,
        };
        let inputs = [&*left.inputs, &*right.inputs].concat();
        let sums = [&*left.sums, &*right.sums].concat();
        let has_aggregates = left.has_aggregates || right.has_aggregates;
        let mut part = Part { side, inputs, size, sums, kind: Kind::Inner, has_aggregates };

        // The join of an attached input has left the tests that only waited for it.
        let is_ready = |it: &mut Condition| {
            it.attaches.is_none() && is_within(&it.test, &part.side.columns) && it.is_safe(&[&part])
        };
        let ready = Vec::from_iter(region.conditions.extract_if(.., is_ready));
        let tests = Vec::from_iter(ready.iter().map(|it| narrow(&it.test, &part.side.columns)));
        part.size = size.times(tests.iter().map(selectivity).product());
        let columns = region.needed(part.side.columns.iter().copied());
        let node = self.builder.filter(part.side.node, tests, part.side.places(&columns))?;
        Ok(Part { side: Side { node, columns }, ..part })
    }
}
