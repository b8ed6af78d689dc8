//! A plan's identity: a hash of what it computes, which is the same in every process.
//!
//! A checkpoint is restored, and a worker process is trusted, only for a plan with the same one.
//! `Hash` will do for our own plain types. DataFusion's for an expression takes in addresses and
//! compiler-made type ids, so expressions and functions are spelt out here.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, Case, Expr, Like};
use snowmelt_functions::{from_datafusion, hash_aggregate, hash_function, to_datafusion};
use snowmelt_types::Result;
use xxhash_rust::xxh3::Xxh3;

use super::{Aggregate, Input, Node, Operator, Step};

pub(super) fn fingerprint(inputs: &[Input], nodes: &[Node]) -> Result<u128> {
    let mut hasher = Xxh3::new();
    inputs.len().hash(&mut hasher);
    for input in inputs {
        hash_input(input, &mut hasher)?;
    }
    for Node { operator, inputs, types } in nodes {
        hash_operator(operator, &mut hasher)?;
        (inputs, types).hash(&mut hasher);
    }
    Ok(hasher.digest128())
}

fn hash_input(input: &Input, hasher: &mut Xxh3) -> Result<()> {
    discriminant(input).hash(hasher);
    match input {
        Input::Source(source) => source.hash(hasher),
        Input::Constant(rows) => {
            (rows.num_rows(), rows.num_columns()).hash(hasher);
            rows.columns().iter().try_for_each(|column| hash_values(column, hasher))?;
        }
        Input::Clock => {}
    }
    Ok(())
}

/// Arrow's row format has one form for each value, however the array is laid out.
fn hash_values(values: &ArrayRef, hasher: &mut Xxh3) -> Result<()> {
    values.data_type().hash(hasher);
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(values))?;
    rows.iter().for_each(|row| row.data().hash(hasher));
    Ok(())
}

fn hash_operator(operator: &Operator, hasher: &mut Xxh3) -> Result<()> {
    discriminant(operator).hash(hasher);
    match operator {
        Operator::Map(values) | Operator::Attempt(values) => {
            values.len().hash(hasher);
            values.iter().try_for_each(|value| hash_expression(value, hasher))?;
        }
        Operator::Filter { predicate, outputs } => {
            hash_expression(predicate, hasher)?;
            outputs.hash(hasher);
        }
        Operator::Recursion(steps) => {
            steps.len().hash(hasher);
            for Step { operator, types } in steps {
                hash_operator(operator, hasher)?;
                types.hash(hasher);
            }
        }
        // These hold no expression.
        Operator::Input(_)
        | Operator::Union
        | Operator::Unnest(_)
        | Operator::Consolidate
        | Operator::Arrange(_)
        | Operator::Join(_)
        | Operator::Match { .. }
        | Operator::Threshold(_)
        | Operator::Raise(_)
        | Operator::Digest
        | Operator::Net
        | Operator::DropSums
        | Operator::Gate(_)
        | Operator::RangeJoin { .. }
        | Operator::MultiJoin(_)
        | Operator::Percentiles(_)
        | Operator::Contribute(_)
        | Operator::Totals(_)
        | Operator::Recompute(_)
        | Operator::NumberCopies
        | Operator::TopK(_)
        | Operator::Window(_)
        | Operator::Previous(_) => operator.hash(hasher),
    }
    Ok(())
}

/// Each part before its operands, with all that says how many of those follow.
pub(super) fn hash_expression(expression: &Expr, hasher: &mut Xxh3) -> Result<()> {
    let visit = expression.apply(|part| {
        part.variant_name().hash(hasher);
        match part {
            Expr::Column(column) => column.name.hash(hasher),
            Expr::Literal(value, _) => {
                hash_values(&value.to_array()?, hasher).map_err(to_datafusion)?;
            }
            Expr::BinaryExpr(binary) => binary.op.hash(hasher),
            Expr::ScalarFunction(call) => {
                hash_function(&call.func, hasher);
                call.args.len().hash(hasher);
            }
            Expr::Case(Case { expr, when_then_expr, else_expr }) => {
                (expr.is_some(), when_then_expr.len(), else_expr.is_some()).hash(hasher);
            }
            Expr::InList(InList { list, negated, .. }) => (list.len(), negated).hash(hasher),
            Expr::Between(Between { negated, .. }) => negated.hash(hasher),
            Expr::Like(Like { negated, escape_char, case_insensitive, .. }) => {
                (negated, escape_char, case_insensitive).hash(hasher);
            }
            Expr::Not(_)
            | Expr::Negative(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_) => {}
            // The rest are rare, such as a cast of a rank, and their SQL says all about them.
            other => other.to_string().hash(hasher),
        }
        Ok(TreeNodeRecursion::Continue)
    });
    visit.map(drop).map_err(from_datafusion)
}

impl Hash for Aggregate {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { function, arguments, order, is_distinct } = self;
        hash_aggregate(function, hasher);
        (arguments, order, is_distinct).hash(hasher);
    }
}
