//! How a query is maintained: a graph of operators, as plain data.
//!
//! Every decision is taken here, so a plan can be printed and compared without starting a worker.
//! Nodes come after their inputs, and the last is the result.

mod aggregates;
mod builder;
mod clauses;
mod clock;
mod early;
mod estimate;
mod explain;
mod fingerprint;
mod grouping;
mod indexes;
mod join_order;
mod joins;
mod late_text;
mod lower;
mod multi_joins;
mod numbers;
mod operator;
mod outer_joins;
mod parents;
mod prepare;
mod properties;
mod range_joins;

mod recursion;
mod region;
pub mod scalar;
mod subplans;
mod thresholds;
mod totals;
mod unnest;
mod window_calls;
mod windows;
mod wording;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use snowmelt_functions::may_fail;
pub use snowmelt_functions::ranks;
use snowmelt_types::{Result, with_deep_stack};

pub use self::indexes::{IndexKey, SourceIndex};
pub use self::operator::*;
pub use self::prepare::{not_maintained, refuse};
use crate::data::Placement;

/// A plan for maintaining one query. `Display` prints it for EXPLAIN.
#[derive(Debug)]
pub struct Plan {
    inputs: Vec<Input>,
    pub(crate) nodes: Vec<Node>,
    fingerprint: u128,
}

/// What the caller knows of a table that the query scans.
#[derive(Clone, Copy, Debug)]
pub struct SourceTable {
    /// Scans of one table have one id.
    pub id: u64,
    /// Guides the order of joins.
    pub rows: u64,
}

/// Some columns of a table, whose changes the dataflow must be fed.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Source {
    pub table: u64,
    /// Ascending positions in the scan's schema.
    pub columns: Vec<usize>,
    name: String,
    column_names: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum Input {
    Source(Source),
    Constant(RecordBatch),
    /// One row: the data timestamp.
    Clock,
}

impl Plan {
    /// Plans a bound query. An error of kind `Unsupported` says why it cannot be maintained.
    pub fn new(
        query: &LogicalPlan,
        identify: &dyn Fn(&TableScan) -> Option<SourceTable>,
    ) -> Result<Self> {
        with_deep_stack(|| {
            let (plan, subplans) = prepare::prepare(query)?;
            parents::view_parents(lower::lower(&plan, &subplans, identify)?)
        })
    }

    /// The sources, each with the number to feed it under.
    pub fn sources(&self) -> impl Iterator<Item = (usize, &Source)> {
        self.inputs.iter().enumerate().filter_map(|(number, input)| match input {
            Input::Source(source) => Some((number, source)),
            _ => None,
        })
    }

    pub(crate) fn constants(&self) -> impl Iterator<Item = (usize, &RecordBatch)> {
        self.inputs.iter().enumerate().filter_map(|(number, input)| match input {
            Input::Constant(rows) => Some((number, rows)),
            _ => None,
        })
    }

    /// Whether sources of other sizes could be worth another plan.
    pub fn depends_on_sizes(&self) -> bool {
        let choices = self.nodes.iter().map(|node| match &node.operator {
            Operator::Join(_)
            | Operator::RangeJoin { .. }
            | Operator::Threshold(Threshold { forgets: false, .. })
            | Operator::Match { is_present: true, .. } => 1,
            Operator::Arrange(layout) => usize::from(layout.placement == Placement::Everywhere),
            _ => 0,
        });
        choices.sum::<usize>() > 1
    }

    pub(crate) fn has_state(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.operator, Operator::Arrange(_)))
    }

    pub(crate) fn clock(&self) -> Option<usize> {
        self.inputs.iter().position(|input| *input == Input::Clock)
    }

    pub(crate) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// None if the plan has no use for that input.
    pub(crate) fn node_of_input(&self, input: usize) -> Option<NodeId> {
        self.nodes.iter().position(|node| node.operator == Operator::Input(input))
    }

    /// The filter that is the only reader of a source, and cannot fail. So it can be done before rows travel.
    pub(crate) fn first_filter(&self, input: usize) -> Option<NodeId> {
        let source = self.node_of_input(input)?;
        let mut readers =
            (0..self.nodes.len()).filter(|at| self.nodes[*at].inputs.contains(&source));
        let only = readers.next().filter(|_| readers.next().is_none())?;
        let is_safe = matches!(&self.nodes[only].operator, Operator::Filter { predicate, .. } if !may_fail(predicate));
        (is_safe && matches!(self.inputs[input], Input::Source(_))).then_some(only)
    }

    pub(crate) fn input_types(&self, input: usize) -> Option<&[DataType]> {
        Some(&self.nodes[self.node_of_input(input)?].types)
    }

    /// Tells apart plans that EXPLAIN prints alike, as it leaves out types and constant rows.
    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    /// The row id, and then the query's columns.
    pub(crate) fn output_types(&self) -> &[DataType] {
        &self.nodes[self.nodes.len() - 1].types
    }
}
