//! Finds the arrangements that other plans may share: those made from one source, a row at a time.
//!
//! An index's key is a hash of how each of its columns is computed, and of all that drops or weighs its rows.
//! It names the source's columns, so it does not depend on what else a plan reads.

use std::hash::Hash;

use datafusion::logical_expr::{Expr, col};
use snowmelt_types::Result;
use xxhash_rust::xxh3::Xxh3;

use super::fingerprint::hash_expression;
use super::scalar::{as_column, substitute};
use super::{Input, Node, NodeId, Operator, Plan, Threshold};

/// Equal for the arrangements that hold the same rows at the same version of their source.
pub type IndexKey = u128;

#[derive(Clone, Copy, Debug)]
pub struct SourceIndex {
    pub key: IndexKey,
    pub input: usize,
}

#[derive(Clone)]
struct Derivation {
    input: usize,
    rows: u128,
    columns: Vec<u128>,
}

fn hashed(value: impl Hash) -> u128 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

impl Derivation {
    fn value(&self, expression: &Expr) -> Result<u128> {
        if let Some(column) = as_column(expression) {
            return Ok(self.columns[column]);
        }
        let mut hasher = Xxh3::new();
        let named = substitute(expression, |at| col(format!("c{:x}", self.columns[at])));
        hash_expression(&named, &mut hasher).map(|()| hasher.digest128())
    }

    fn then(mut self, Node { operator, types, .. }: &Node) -> Result<Option<Self>> {
        match operator {
            Operator::Map(values) => {
                let columns = values.iter().map(|it| self.value(it)).collect::<Result<Vec<_>>>()?;
                // A value that fails drops its row, even if it is not kept.
                let computed =
                    values.iter().zip(&columns).filter(|(it, _)| as_column(it).is_none());
                self.rows =
                    computed.fold(self.rows, |rows, (_, value)| hashed((rows, "map", value)));
                self.columns = columns;
            }
            Operator::Filter { predicate, outputs } => {
                self.rows = hashed((self.rows, "filter", self.value(predicate)?));
                self.columns = outputs.iter().map(|at| self.columns[*at]).collect();
            }
            Operator::Digest => self.columns.insert(0, hashed((operator, &self.columns))),
            Operator::Contribute(_) | Operator::Gate(_) | Operator::DropSums => {
                self.rows = hashed((self.rows, operator, &self.columns));
                self.columns.truncate(types.len());
            }
            _ => return Ok(None),
        }
        Ok(Some(self))
    }
}

impl Plan {
    /// For each node, the shared index that it is, if any.
    pub(crate) fn source_indexes(&self) -> Result<Vec<Option<SourceIndex>>> {
        let mut derivations: Vec<Option<Derivation>> = Vec::new();
        let mut indexes = vec![None; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            let from = node.inputs.first().and_then(|input| derivations[*input].clone());
            derivations.push(match (&node.operator, from) {
                (&Operator::Input(input), _) if let Input::Source(source) = &self.inputs[input] => {
                    let columns = source.column_names.iter().zip(&node.types).map(hashed).collect();
                    Some(Derivation { input, rows: hashed(source.table), columns })
                }
                (Operator::Arrange(layout), Some(Derivation { input, rows, columns })) => {
                    indexes[id] = Some(SourceIndex { key: hashed((rows, columns, layout)), input });
                    None
                }
                (_, Some(from)) => from.then(node)?,
                (_, None) => None,
            });
        }
        for forgetful in self.nodes.iter().filter_map(forgetful_input) {
            indexes[forgetful] = None;
        }
        Ok(indexes)
    }
}

/// The arrangement that this node drops rows from.
fn forgetful_input(node: &Node) -> Option<NodeId> {
    matches!(node.operator, Operator::Threshold(Threshold { forgets: true, .. }))
        .then(|| node.inputs[0])
}
