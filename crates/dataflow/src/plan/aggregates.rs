//! Plans GROUP BY.
//!
//! Aggregates that can share state form a part. Each part has one row for every group, so the parts
//! are put together by joining them on the key.

use arrow::array::new_null_array;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Aggregate, Expr, Operator as Op, binary_expr, lit};
use snowmelt_types::Result;

use super::builder::Builder;
use super::joins::Side;
use super::lower::Lowering;
use super::scalar::{by_position, column, intern, place_among};
use super::{Argument, NodeId, Operator, Total, Totals, not_maintained};
use crate::data::Layout;

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

/// One aggregate, over a column of the prepared input.
struct Call {
    function: Function,
    /// None counts all rows.
    argument: Option<usize>,
    is_distinct: bool,
    /// Its place among the columns of the logical plan.
    output: usize,
    result: DataType,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Totals,
    DistinctTotals(usize),
    Extreme { argument: usize, descending: bool },
}

impl Call {
    fn part(&self) -> Part {
        match (self.function, self.argument) {
            (Function::Min, Some(argument)) => Part::Extreme { argument, descending: false },
            (Function::Max, Some(argument)) => Part::Extreme { argument, descending: true },
            (_, Some(argument)) if self.is_distinct => Part::DistinctTotals(argument),
            _ => Part::Totals,
        }
    }
}

/// The function, its argument, and whether it is DISTINCT.
fn parse_call(expression: &Expr, schema: &DFSchema) -> Result<(Function, Expr, bool)> {
    let Expr::AggregateFunction(call) = by_position(expression, schema)? else {
        return Err(not_maintained(format!("aggregates with {expression}")));
    };
    let refusal =
        || not_maintained(format!("uses the aggregate {}", call.func.name().to_uppercase()));
    let function = match call.func.name() {
        "count" => Function::Count,
        "sum" => Function::Sum,
        "avg" => Function::Avg,
        "min" => Function::Min,
        "max" => Function::Max,
        _ => return Err(refusal()),
    };
    match (call.params.args.as_slice(), &call.params.filter) {
        ([], None) => Ok((function, lit(true), false)),
        ([argument], None) => Ok((function, argument.clone(), call.params.distinct)),
        _ => Err(refusal()),
    }
}

impl Lowering<'_> {
    pub fn aggregate(&mut self, aggregate: &Aggregate, columns: &[usize]) -> Result<NodeId> {
        let schema = aggregate.input.schema();
        let keys = aggregate.group_expr.iter().map(|key| by_position(key, schema));
        let mut prepared = keys.collect::<Result<Vec<_>>>()?;
        let keys = prepared.len();

        let (mut calls, mut arguments) = (Vec::new(), Vec::new());
        for (output, expression) in (keys..).zip(&aggregate.aggr_expr) {
            if !columns.contains(&output) {
                continue;
            }
            let (function, argument, is_distinct) = parse_call(expression, schema)?;
            let is_never_null = argument.as_literal().is_some_and(|value| !value.is_null());
            let counts_rows =
                function == Function::Count && is_never_null && !is_distinct && keys > 0;
            let argument = (!counts_rows).then(|| keys + intern(&mut arguments, argument));
            let result = aggregate.schema.field(output).data_type().clone();
            calls.push(Call { function, argument, is_distinct, output, result });
        }
        prepared.extend(arguments);
        let mut input = self.compute(&aggregate.input, &prepared)?;
        if keys == 0 {
            // The one group exists even without rows. A row of NULLs holds it open and counts for nothing.
            let nulls =
                self.builder.types(input).iter().map(|data_type| new_null_array(data_type, 1));
            let padding = self.builder.constant(nulls.collect(), 1)?;
            input = self.builder.union(vec![input, padding]);
        }

        let groups = self.builder.join_parts(input, keys, &calls)?;
        self.builder.select(groups.node, columns.iter().map(|at| place_among(&groups.columns, *at)))
    }
}

impl Builder {
    pub fn distinct(&mut self, input: NodeId) -> NodeId {
        let totals = Totals { keys: self.width(input), arguments: Vec::new(), results: Vec::new() };
        let groups = self.arrange(input, Layout::hashed(totals.keys));
        self.add(Operator::Totals(totals), vec![groups], self.types(input).to_vec())
    }

    fn join_parts(&mut self, input: NodeId, keys: usize, calls: &[Call]) -> Result<Side> {
        let mut parts = Vec::new();
        for call in calls {
            intern(&mut parts, call.part());
        }
        let mut joined =
            self.part(input, keys, parts.first().copied().unwrap_or(Part::Totals), calls)?;
        // Numbers that no output has, for the second copy of the key.
        let spare = keys + calls.iter().map(|call| call.output).max().unwrap_or(0) + 1;
        let same_key = |key| binary_expr(column(key), Op::IsNotDistinctFrom, column(spare + key));
        let conditions: Vec<_> = (0..keys).map(same_key).collect();
        for part in parts.into_iter().skip(1) {
            let mut next = self.part(input, keys, part, calls)?;
            next.columns[..keys].iter_mut().for_each(|key| *key += spare);
            let kept = [&joined.columns, &next.columns[keys..]].concat();
            joined = self.join(&joined, &next, &conditions, kept)?;
        }
        Ok(joined)
    }

    /// The key, and the values of those calls that belong to `part`.
    fn part(&mut self, input: NodeId, keys: usize, part: Part, calls: &[Call]) -> Result<Side> {
        let calls: Vec<_> = calls.iter().filter(|call| call.part() == part).collect();
        let node = match part {
            Part::Totals | Part::DistinctTotals(_) => {
                self.totals(input, keys, &calls, part != Part::Totals)?
            }
            Part::Extreme { argument, descending } => {
                let values = self.select(input, (0..keys).chain([argument]))?;
                let best_first = SortOptions { descending, nulls_first: false };
                let sorted = self.arrange(values, Layout::sorted(keys, vec![best_first]));
                let best = self.add(
                    Operator::TopK { limit: 1 },
                    vec![sorted],
                    self.types(values).to_vec(),
                );
                self.select(best, (0..keys).chain(calls.iter().map(|_| keys)))?
            }
        };
        Ok(Side { node, columns: (0..keys).chain(calls.iter().map(|call| call.output)).collect() })
    }

    fn totals(
        &mut self,
        input: NodeId,
        keys: usize,
        calls: &[&Call],
        is_distinct: bool,
    ) -> Result<NodeId> {
        let mut read = Vec::new();
        let results = calls.iter().map(|call| {
            match (call.function, call.argument.map(|argument| intern(&mut read, argument))) {
                (Function::Sum, Some(argument)) => Total::Sum(argument),
                (Function::Avg, Some(argument)) => Total::Avg(argument),
                (_, argument) => Total::Count(argument),
            }
        });
        let results = results.collect();
        let argument = |column: &usize| Argument {
            data_type: self.types(input)[*column].clone(),
            is_summed: calls
                .iter()
                .any(|call| call.argument == Some(*column) && call.function != Function::Count),
        };
        let totals = Totals { keys, arguments: read.iter().map(argument).collect(), results };

        let mut values = self.select(input, (0..keys).chain(read))?;
        if is_distinct {
            values = self.distinct(values);
        }
        let mut types = self.types(input)[..keys].to_vec();
        if !totals.arguments.is_empty() {
            values = self.add(Operator::Contribute(totals.clone()), vec![values], types.clone());
        }
        let groups = self.arrange(values, Layout::hashed(keys));
        types.extend(calls.iter().map(|call| call.result.clone()));
        Ok(self.add(Operator::Totals(totals), vec![groups], types))
    }
}
