//! Plans the last joins of a region as one operator, if that keeps less than a chain of them would.
//!
//! A chain stores the largest input again at each link, with all the columns that it has gained so far.
//! The one operator stores it once, with a narrow index for each input that is joined to it.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use snowmelt_functions::{Cardinality, inequality, may_fail};
use snowmelt_types::Result;

use super::builder::Builder;
use super::join_order::{Candidates, Part};
use super::joins::{Side, as_key};
use super::region::{Condition, Kind, Region};
use super::scalar::{as_column, column, intern, narrow};
use super::{Member, MultiJoin, NodeId, Operator};
use crate::data::{Layout, Placement};

/// Each step of a change's path is a nested call.
const MOST_MEMBERS: usize = 64;

/// A part, and how it hangs from an earlier one.
struct Branch<'a> {
    part: &'a Part,
    parent: usize,
    /// Each with its value in the parent, and in this part.
    keys: Vec<(Condition, Expr, Expr)>,
}

/// The parts as a tree around the one at `centre`, if each is joined by keys to a single other.
fn tree<'a>(region: &Region, parts: &'a [Part], centre: usize) -> Option<Vec<Branch<'a>>> {
    let candidates = Candidates::new(&region.conditions, parts);
    let drops_rows = region.conditions.iter().any(|it| it.attaches.is_none());
    let mut places = vec![centre];
    let mut tree = vec![Branch { part: &parts[centre], parent: 0, keys: Vec::new() }];
    for parent in 0..parts.len() {
        let above = &parts[*places.get(parent)?];
        for (at, part) in parts.iter().enumerate() {
            if places.contains(&at) {
                continue;
            }
            let due = candidates.due(parts, places[parent], at);
            let keys = due.iter().filter_map(|&condition| {
                let key = as_key(&condition.test, &above.side.columns, &part.side.columns)?;
                // Padding is NULL in every column, and a key is computed for rows that others may drop.
                let is_sound = (above.kind == Kind::Inner || as_column(key.left).is_some())
                    && !(part.kind == Kind::Outer && drops_rows && may_fail(key.left));
                (is_sound && !key.nulls_match)
                    .then(|| (condition.clone(), key.left.clone(), key.right.clone()))
            });
            let keys = Vec::from_iter(keys);
            if !keys.is_empty() && (part.kind == Kind::Inner || keys.len() == due.len()) {
                places.push(at);
                tree.push(Branch { part, parent, keys });
            }
        }
    }
    Some(tree)
}

impl Builder {
    /// The join of all the parts, if it should be done at once. Otherwise the next would have `next` rows.
    pub fn join_at_once(
        &mut self,
        region: &mut Region,
        parts: &[Part],
        next: Cardinality,
    ) -> Result<Option<Side>> {
        let inner = (0..parts.len()).rev().filter(|at| parts[*at].kind == Kind::Inner);
        let centre = inner.max_by(|a, b| parts[*a].size.rows.total_cmp(&parts[*b].size.rows));
        let is_plain = |part: &Part| {
            part.kind != Kind::Semi
                && part.sums.is_empty()
                && !self.properties(part.side.node).is_flattened
        };
        // A comparison with an aggregate is best left to a join of two, as a threshold.
        let compares = parts.iter().any(|part| part.has_aggregates)
            && region.conditions.iter().any(|it| inequality(&it.test).is_some());
        let tree = centre
            .filter(|centre| !compares && next.rows >= 0.75 * parts[*centre].size.rows)
            .filter(|_| (3..=MOST_MEMBERS).contains(&parts.len()) && parts.iter().all(is_plain))
            .and_then(|centre| tree(region, parts, centre));
        let Some(tree) = tree.filter(|tree| !self.is_in_loop && self.keeps_less(tree)) else {
            return Ok(None);
        };
        let keys =
            || tree.iter().flat_map(|branch| branch.keys.iter().map(move |key| (branch, &key.0)));
        region.conditions.retain(|condition| !keys().any(|(_, key)| key == condition));
        for (branch, key) in keys().rev() {
            region.unify(key, &tree[branch.parent].part.side.columns);
        }
        let kept = region.needed(tree.iter().flat_map(|it| it.part.side.columns.iter().copied()));
        self.multi_join(&tree, kept).map(Some)
    }

    fn keeps_less(&self, tree: &[Branch]) -> bool {
        const KEY_BYTES: f64 = 4.0;
        /// A guess: a plan is the same for any number.
        const WORKERS: f64 = 4.0;
        let bytes = |data_type: &DataType| match data_type {
            DataType::FixedSizeBinary(size) => f64::from(*size),
            _ if data_type.is_primitive() || *data_type == DataType::Boolean => KEY_BYTES,
            _ => 24.0,
        };
        let width =
            |branch: &Branch| self.types(branch.part.side.node).iter().map(bytes).sum::<f64>();
        let rows = |branch: &Branch| branch.part.size.rows;
        let centre = &tree[0];
        let mut carried = width(centre);
        let mut chained = 0.0;
        let mut at_once = rows(centre) * (carried + KEY_BYTES);
        for branch in &tree[1..] {
            let key = KEY_BYTES * branch.keys.len() as f64;
            let parent = &tree[branch.parent];
            chained += rows(centre) * carried + rows(branch) * width(branch);
            carried += width(branch) - 2.0 * key;
            at_once += WORKERS * rows(branch) * width(branch);
            at_once += match branch.parent {
                0 => rows(centre) * (key + KEY_BYTES),
                _ => WORKERS * rows(parent) * (key + width(parent)),
            };
        }
        // Between tiny tables, which may only be empty so far, the centre is taken to be large.
        let is_tiny = rows(centre) < 1000.0;
        at_once * 1.25 < chained || (is_tiny && tree.len() > 3)
    }

    fn multi_join(&mut self, tree: &[Branch], kept: Vec<usize>) -> Result<Side> {
        // The columns of each member's home, over the numbers of its part. The centre's digest is to come.
        let own_key =
            |branch: &Branch| Vec::from_iter(branch.keys.iter().map(|(.., own)| own.clone()));
        let mut homes = Vec::from_iter(tree.iter().map(own_key));
        let mut place = |member: usize, value: Expr| {
            usize::from(member == 0) + intern(&mut homes[member], value)
        };
        let members = tree.iter().map(|Branch { part, parent, keys }| Member {
            parent: *parent,
            parent_key: keys.iter().map(|(_, value, _)| place(*parent, value.clone())).collect(),
            is_outer: part.kind == Kind::Outer,
        });
        let members = Vec::from_iter(members);
        let outputs = kept.iter().filter_map(|number| {
            let member = tree.iter().position(|it| it.part.side.columns.contains(number))?;
            Some((member, place(member, column(*number))))
        });
        let outputs = Vec::from_iter(outputs);

        let mut rows = Vec::<NodeId>::new();
        let mut inputs = Vec::new();
        for ((branch, member), home) in tree.iter().zip(&members).zip(&homes) {
            let Side { node, columns } = &branch.part.side;
            let values =
                self.map(*node, home.iter().map(|value| narrow(value, columns)).collect())?;
            if rows.is_empty() {
                let types = [&[DataType::Int32], self.types(values)].concat();
                rows.push(self.add(Operator::Digest, vec![values], types));
                inputs.push(self.index(rows[0], 1, Placement::ByColumns(vec![0])));
                continue;
            }
            let key = &member.parent_key;
            let parent = rows[member.parent];
            let (found, placement) = match member.parent {
                0 => (0..1, Placement::ByColumns(vec![key.len()])),
                _ => (0..self.width(parent), Placement::Everywhere),
            };
            let by_key =
                self.without_null_keys(parent, key, key.iter().copied().chain(found).collect())?;
            inputs.push(self.index(by_key, key.len(), placement));
            let own = self.without_null_keys(
                values,
                &Vec::from_iter(0..key.len()),
                (0..home.len()).collect(),
            )?;
            rows.push(own);
            inputs.push(self.index(own, key.len(), Placement::Everywhere));
        }
        let types =
            outputs.iter().map(|(member, at)| self.types(rows[*member])[*at].clone()).collect();
        let node = self.add(Operator::MultiJoin(MultiJoin { members, outputs }), inputs, types);
        Ok(Side { node, columns: kept })
    }

    fn without_null_keys(
        &mut self,
        rows: NodeId,
        key: &[usize],
        outputs: Vec<usize>,
    ) -> Result<NodeId> {
        self.filter(rows, key.iter().map(|at| column(*at).is_not_null()).collect(), outputs)
    }

    fn index(&mut self, rows: NodeId, keys: usize, placement: Placement) -> NodeId {
        self.arrange(rows, Layout::sorted(keys, Vec::new()).placed(placement))
    }
}
