//! Guesses how many rows a plan has. Only the way in which it is run depends on the guess.

use datafusion::logical_expr::{
    BinaryExpr, Expr, FetchType, JoinType, LogicalPlan, Operator as Op,
};

#[derive(Clone, Copy, Debug)]
pub struct Cardinality {
    pub rows: f64,
    /// The rows that there would be without filters, which bounds the values of a key.
    pub unfiltered: f64,
}

impl Cardinality {
    pub fn of(rows: f64) -> Self {
        Self { rows: rows.max(1.0), unfiltered: rows.max(1.0) }
    }

    pub fn times(self, share: f64) -> Self {
        Self { rows: (self.rows * share).max(1.0), ..self }
    }

    pub fn share(self) -> f64 {
        self.rows / self.unfiltered
    }

    /// How many of our rows match one of `other`'s, given how many values each column of the key has.
    pub fn matches(self, other: Self, values: &[f64]) -> f64 {
        let most = values.iter().copied().fold(1.0, f64::max);
        self.rows
            / values.iter().product::<f64>().min(self.unfiltered).min(other.unfiltered).max(most)
    }

    /// Of an inner join in which each of our rows has so many matches.
    pub fn joined(self, matches: f64, other: Self) -> Self {
        Self { unfiltered: self.unfiltered.max(other.unfiltered), ..self }.times(matches)
    }

    /// Of any node but a scan.
    pub fn of_node(plan: &LogicalPlan, inputs: &[Self]) -> Self {
        const ROWS_PER_GROUP: f64 = 4.0;
        match (plan, inputs) {
            (LogicalPlan::Values(values), _) => Self::of(values.values.len() as f64),
            (LogicalPlan::Filter(filter), [input]) => input.times(selectivity(&filter.predicate)),
            (LogicalPlan::Aggregate(groups), _) if groups.group_expr.is_empty() => Self::of(1.0),
            (LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_), [input]) => {
                Self::of(input.rows / ROWS_PER_GROUP)
            }
            (LogicalPlan::Limit(limit), [input]) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(count))) => {
                    input.times((count as f64 / input.rows).min(1.0))
                }
                _ => *input,
            },
            (LogicalPlan::Join(join), [left, right]) => {
                // As if each row of the larger side referred to one of the smaller.
                let largest = Self::of(left.unfiltered.max(right.unfiltered));
                match join.join_type {
                    JoinType::Inner => largest.times(left.share() * right.share()),
                    JoinType::Left => largest.times(left.share()),
                    JoinType::Right | JoinType::Full => largest,
                    JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                        right.times(0.5)
                    }
                    _ => left.times(0.5),
                }
            }
            (_, inputs) => Self {
                rows: inputs.iter().map(|input| input.rows).sum::<f64>().max(1.0),
                unfiltered: inputs.iter().map(|input| input.unfiltered).sum::<f64>().max(1.0),
            },
        }
    }
}

/// The share of rows that meet a condition.
pub fn selectivity(condition: &Expr) -> f64 {
    const EQUAL: f64 = 0.1;
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Op::And => selectivity(left) * selectivity(right),
            Op::Or => (selectivity(left) + selectivity(right)).min(1.0),
            Op::Eq | Op::IsNotDistinctFrom => EQUAL,
            Op::NotEq | Op::IsDistinctFrom => 1.0 - EQUAL,
            _ => 1.0 / 3.0,
        },
        Expr::InList(list) if !list.negated => (EQUAL * list.list.len() as f64).min(0.5),
        Expr::Like(like) if !like.negated => EQUAL,
        Expr::IsNull(_) => EQUAL,
        Expr::InList(_) | Expr::Like(_) | Expr::IsNotNull(_) => 1.0 - EQUAL,
        _ => 0.5,
    }
}
