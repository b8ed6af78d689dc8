//! What each operator of a dataflow has done, summed over its workers.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::plan::{NodeId, Operator, Plan};

/// A worker's figures for one node, since its last reply.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub rows_out: u64,
    pub time: Duration,
    /// What it holds now.
    pub state_bytes: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.rows_out += other.rows_out;
        self.time += other.time;
        self.state_bytes += other.state_bytes;
    }
}

/// A row counts once, whether it comes or goes, and whatever its weight.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub rows_in: u64,
    pub rows_out: u64,
    pub time: Duration,
}

/// One line of the plan as EXPLAIN prints it.
#[derive(Clone, Debug)]
pub struct OperatorProfile {
    pub id: usize,
    /// The operator that this line is an input of.
    pub parent: Option<usize>,
    pub depth: usize,
    pub text: String,
    /// The same in SQL's words, unless it only prepares rows for another operator.
    pub clause: Option<String>,
    /// Whether the operator has several readers, and an earlier line already.
    pub is_repeat: bool,
    pub last: Activity,
    pub total: Activity,
    pub state_bytes: u64,
}

/// A clone shows the same figures, as refreshes add to them.
#[derive(Clone)]
pub struct Profile {
    plan: Arc<Plan>,
    figures: Arc<Mutex<Figures>>,
}

/// For each node, and then for the sorting of the result.
#[derive(Clone)]
struct Figures {
    refreshes: u64,
    last: Vec<Counters>,
    total: Vec<Counters>,
}

impl Profile {
    pub(crate) fn new(plan: Arc<Plan>) -> Self {
        let zeros = vec![Counters::default(); plan.nodes.len() + 1];
        Self {
            plan,
            figures: Arc::new(Figures { refreshes: 0, last: zeros.clone(), total: zeros }.into()),
        }
    }

    pub(crate) fn add_refresh(&self, workers: &[Vec<Counters>]) {
        let Figures { refreshes, last, total } = &mut *self.figures.lock();
        *refreshes += 1;
        last.fill(Counters::default());
        for counters in workers {
            last.iter_mut().zip(counters).for_each(|(sum, it)| *sum += *it);
        }
        for (id, node) in self.plan.nodes.iter().enumerate() {
            if node.operator == Operator::Union {
                last[id].rows_out = node.inputs.iter().map(|input| last[*input].rows_out).sum();
            }
        }
        total.iter_mut().zip(last).for_each(|(sum, it)| *sum += *it);
    }

    /// How many refreshes the totals are of.
    pub fn refreshes(&self) -> u64 {
        self.figures.lock().refreshes
    }

    /// The result comes first, and each operator before its inputs.
    pub fn operators(&self) -> Vec<OperatorProfile> {
        let Figures { last, total, .. } = self.figures.lock().clone();
        let nodes = &self.plan.nodes;
        let result = nodes.len();
        let operator = |id: NodeId, parent, depth, (text, clause), is_repeat| {
            let root = [result - 1];
            let inputs = nodes.get(id).map_or(&root[..], |node| &node.inputs);
            let [last_refresh, total] = [&last, &total].map(|all| Activity {
                rows_in: inputs.iter().map(|input| all[*input].rows_out).sum(),
                rows_out: all[id].rows_out,
                time: all[id].time,
            });
            let state_bytes = last[id].state_bytes;
            OperatorProfile {
                id,
                parent,
                depth,
                text,
                clause,
                is_repeat,
                last: last_refresh,
                total,
                state_bytes,
            }
        };
        let lines = self.plan.lines().into_iter().map(|line| {
            operator(
                line.node,
                line.parent.or(Some(result)),
                line.depth + 1,
                (line.text, line.clause),
                line.is_repeat,
            )
        });
        [operator(result, None, 0, ("Net change".into(), Some("Result".into())), false)]
            .into_iter()
            .chain(lines)
            .collect()
    }
}
