//! The operators that a plan is made of.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFrame};
pub use snowmelt_functions::ranks::Ranking;
use snowmelt_functions::{Average, Percentile, Spread};

use crate::data::{Layout, Merit};

pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub operator: Operator,
    pub inputs: Vec<NodeId>,
    pub types: Vec<DataType>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Input(usize),
    Map(Vec<Expr>),
    Filter {
        predicate: Expr,
        outputs: Vec<usize>,
    },
    /// As `Map`, where a value that fails is NULL. One more column has the row's error, if any.
    Attempt(Vec<Expr>),
    /// Fails the rows that have an error in one of this many last columns, and drops those columns.
    Raise(usize),
    /// Puts a short hash of each row before its columns.
    Digest,
    Union,
    /// These columns, for each item of the list in the first column. A list gives its item.
    Unnest(Vec<usize>),
    /// One row for each digest, which is the first column, in each batch.
    Consolidate,
    /// Adds up the equal rows of one refresh.
    Net,
    /// Keeps and indexes its input. The only operator with state.
    Arrange(Layout),
    /// Pairs the rows of two arrangements whose keys are equal, NULLs included. A pair has the sums
    /// of its left row and then those of its right, each times the other's weight.
    Join(Vec<JoinColumn>),
    /// As `Join`, for sorted arrangements, and only the pairs whose intervals overlap.
    RangeJoin {
        outputs: Vec<JoinColumn>,
        bounds: [Bounds; 2],
    },
    MultiJoin(MultiJoin),
    /// The rows of an arrangement whose key is in a second one of keys alone, or else is not.
    Match {
        is_present: bool,
        outputs: Vec<usize>,
    },
    Threshold(Threshold),
    /// Turns the last columns into *sums*: diffs, after those that a row has, that add up to totals.
    Contribute(Vec<Argument>),
    /// Gives rows other sums, each one of those that they have, under a condition in the last columns.
    Gate(Gate),
    /// Leaves each row only its weight.
    DropSums,
    /// The key and the aggregates of each group, from arranged contributions.
    Totals(Totals),
    /// The key of each group of a sorted arrangement, and aggregates that need all of its rows.
    Recompute(Vec<Aggregate>),
    /// The key of each group of a sorted arrangement, and percentiles of its one other column.
    Percentiles(Vec<Percentile>),
    /// Each copy of each row of an arrangement of keys alone, with its number.
    NumberCopies,
    TopK(TopK),
    /// Reads a sorted arrangement, and one of the values of each running percentile.
    Window(Window),
    /// The rows of the first arrangement, and all that follows from them by repeating these steps.
    /// Each join among them reads the next of the other arrangements.
    Recursion(Vec<Step>),
    /// Stands for the rows of this recursion, while its steps are being planned.
    Previous(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinColumn {
    Left(usize),
    Right(usize),
}

/// The columns with the ends of a row's interval. A key's rows are sorted by the first that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// Its NULLs sort first, and are before any value.
    pub start: Option<usize>,
    /// Its NULLs sort last, and are after any value.
    pub end: Option<usize>,
}

impl Bounds {
    pub fn is_point(self) -> bool {
        self.start == self.end
    }
}

/// A join of one large input, the centre, with a tree of small ones that every worker has in full.
///
/// Each member has a *home*, a sorted arrangement with all its columns. The centre's is keyed by a digest
/// of the row, and any other's by what it is joined to its parent on. So that its changes can find
/// them, a member also has an index of its parent's rows: by that key, and then the columns of their
/// home, or of the centre's only the digest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MultiJoin {
    /// The centre is first, and a parent is before its children.
    pub members: Vec<Member>,
    /// Each is a member, and a column of its home.
    pub outputs: Vec<(usize, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Member {
    pub parent: usize,
    /// The columns of the parent's home that equal this member's key.
    pub parent_key: Vec<usize>,
    /// Whether it is the right side of a LEFT JOIN.
    pub is_outer: bool,
}

impl MultiJoin {
    /// Which of the operator's inputs is a member's home.
    pub fn home(member: usize) -> usize {
        2 * member
    }

    /// Which is its index of its parent's rows.
    pub fn of_parent(member: usize) -> usize {
        2 * member - 1
    }
}

/// Pairs each row of a sorted arrangement with the bounds of its key that it comes before. A bound is the
/// last column of a second sorted arrangement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Threshold {
    pub is_inclusive: bool,
    /// Whether the rows beyond the bound are dropped from their arrangement, which has no other reader.
    pub forgets: bool,
    pub outputs: Vec<JoinColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gate {
    /// What the input's sums are of.
    pub arguments: Vec<Argument>,
    pub results: Vec<Gated>,
}

/// The sums of `CASE WHEN condition THEN argument END`, or with `ELSE 0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gated {
    pub argument: usize,
    /// Its column. Without one, the sums pass as they are.
    pub condition: Option<usize>,
    pub is_zero_otherwise: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Totals {
    pub keys: usize,
    pub arguments: Vec<Argument>,
    pub results: Vec<Total>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub data_type: DataType,
    pub is_summed: bool,
    pub is_squared: bool,
}

impl Argument {
    pub fn counted(data_type: DataType) -> Self {
        Self { data_type, is_summed: false, is_squared: false }
    }

    /// With all that `statistic` needs too.
    pub fn serving(mut self, statistic: Statistic) -> Self {
        self.is_summed |= statistic != Statistic::Count;
        self.is_squared |= matches!(statistic, Statistic::Spread(_));
        self
    }
}

/// An aggregate that adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Total {
    pub statistic: Statistic,
    /// One of [`Totals::arguments`]. Without one, all rows are counted.
    pub argument: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Count,
    Sum,
    Avg(Average),
    Spread(Spread),
}

/// An aggregate that is computed as a plain query does it, over some columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    pub function: Arc<AggregateUDF>,
    pub arguments: Vec<usize>,
    pub order: Vec<(usize, SortOptions)>,
    pub is_distinct: bool,
}

/// The first rows of each key of a sorted arrangement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopK {
    /// Rows are kept if by this ranking they are after `skip`, and not after `last`.
    pub ranking: Ranking,
    pub skip: u64,
    pub last: u64,
    /// Rows that agree in this many leading columns have one rank.
    pub peer_columns: usize,
    pub outputs: Vec<usize>,
    /// Further outputs.
    pub ranks: Vec<Ranking>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// Rows that agree in this many leading columns are peers.
    pub peer_columns: usize,
    pub outputs: Vec<usize>,
    /// Further outputs.
    pub calls: Vec<(WindowFunction, WindowFrame)>,
    /// What the calls add up. The rows that it reads have these sums.
    pub arguments: Vec<Argument>,
    /// How far apart a row and one that its results depend on can be.
    pub reach: Reach,
}

impl Window {
    /// The call's function, if it takes something from the rows before a stretch.
    pub fn running_call(&self, call: usize) -> Option<&WindowFunction> {
        let (function, frame) = &self.calls[call];
        let is_rank = matches!(function, WindowFunction::RowNumber | WindowFunction::Rank);
        (matches!(self.reach, Reach::Running(_)) && (is_rank || frame.start_bound.is_unbounded()))
            .then_some(function)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    PercentRank,
    CumeDist,
    Tile(u64),
    /// LEAD, or with a negative offset LAG.
    Shift {
        column: usize,
        offset: i64,
        skips_nulls: bool,
    },
    /// A row of the frame, counted from 1, or from -1 at its end.
    Nth {
        column: usize,
        position: i64,
        skips_nulls: bool,
    },
    Total(Total),
    /// A value of the frame's best row, as MIN, MAX and FIRST_VALUE give.
    Extreme {
        merit: Merit,
        value: usize,
    },
    Percentile {
        percentile: Percentile,
        column: usize,
    },
    Other(Aggregate),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// As far as the longest of these.
    Near(Vec<Span>),
    /// As `Near`, and besides on a summary of all earlier rows.
    Running(Vec<Span>),
    Partition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Span {
    Rows(u64),
    /// Rows that have a value in this column.
    Values {
        column: usize,
        count: u64,
    },
    Peers,
    /// A difference in the sort key: in its smallest unit, or as the bits of a float.
    Distance(i128),
    FloatDistance(u64),
}

/// A step of a recursion, and the types that it gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// A map, a filter, or a join with the recursion's rows on the left.
    pub operator: Operator,
    pub types: Vec<DataType>,
}
