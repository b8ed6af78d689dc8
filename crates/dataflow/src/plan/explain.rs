//! Prints a plan as a tree, with the result on top. A node with several readers is printed once.

use std::fmt::{self, Display, Formatter};
use std::iter;

use datafusion::logical_expr::Expr;

use super::scalar::as_column;
use super::sql::show;
use super::{Input, JoinColumn, Node, Operator, Plan, Source, Total};
use crate::data::Layout;

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut names: Vec<Vec<String>> = Vec::new();
        let mut lines = Vec::new();
        let mut readers = vec![0; self.nodes.len()];
        for node in &self.nodes {
            node.inputs.iter().for_each(|input| readers[*input] += 1);
            let inputs: Vec<_> = node.inputs.iter().map(|input| names[*input].as_slice()).collect();
            let (line, columns) = self.describe(node, &inputs);
            lines.push(line);
            names.push(columns);
        }

        let mut shared = Vec::new();
        let mut stack = vec![(self.nodes.len() - 1, 0)];
        while let Some((id, indent)) = stack.pop() {
            write!(f, "{:indent$}", "")?;
            if let Some(label) = shared.iter().position(|printed| *printed == id) {
                writeln!(f, "Shared [{}]", label + 1)?;
                continue;
            }
            if readers[id] > 1 {
                shared.push(id);
                write!(f, "[{}] ", shared.len())?;
            }
            writeln!(f, "{}", lines[id])?;
            stack.extend(self.nodes[id].inputs.iter().rev().map(|input| (*input, indent + 2)));
        }
        Ok(())
    }
}

/// A name for a computed column: its text, while that is short.
fn name(expression: &Expr, names: &[String]) -> String {
    const LONGEST: usize = 40;
    match (as_column(expression), show(expression, names)) {
        (None, text) if text.chars().count() > LONGEST => {
            text.chars().take(LONGEST).chain("...".chars()).collect()
        }
        (_, text) => text,
    }
}

/// A table joined with itself gives each name twice: the second `A` becomes `A#2`.
fn told_apart(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut distinct = Vec::new();
    for name in names {
        let numbered = (2..).map(|number| format!("{name}#{number}"));
        let free = iter::once(name.clone()).chain(numbered).find(|name| !distinct.contains(name));
        distinct.extend(free);
    }
    distinct
}

impl Plan {
    /// With the table's name, if there are several tables.
    fn column_names(&self, source: &Source) -> Vec<String> {
        if self.sources().all(|(_, other)| other.table == source.table) {
            return source.column_names.clone();
        }
        let table = source.name.rsplit('.').next().unwrap_or_default();
        source.column_names.iter().map(|column| format!("{table}.{column}")).collect()
    }

    /// The node's line, and its columns' names.
    fn describe(&self, node: &Node, inputs: &[&[String]]) -> (String, Vec<String>) {
        let input = inputs.first().copied().unwrap_or_default();
        match &node.operator {
            Operator::Input(number) => match &self.inputs[*number] {
                Input::Source(source) => {
                    let line =
                        format!("Changes of {} ({})", source.name, source.column_names.join(", "));
                    (line, self.column_names(source))
                }
                Input::Constant(rows) => {
                    let names = (1..=rows.num_columns()).map(|at| format!("COLUMN{at}")).collect();
                    (format!("Constant rows: {}", rows.num_rows()), names)
                }
            },
            Operator::Map(expressions) => {
                let shown: Vec<_> = expressions.iter().map(|value| show(value, input)).collect();
                let names = expressions.iter().map(|value| name(value, input)).collect();
                (format!("Map ({})", shown.join(", ")), names)
            }
            Operator::Filter { predicate, outputs } => {
                let names = outputs.iter().map(|output| input[*output].clone()).collect();
                (format!("Filter {}", show(predicate, input)), names)
            }
            Operator::Union => ("Union".into(), input.to_vec()),
            Operator::Arrange(layout) => {
                let (key, rest) = input.split_at(layout.keys);
                let mut rest = rest.to_vec();
                for (name, sort) in rest.iter_mut().zip(layout.sort.iter().flatten()) {
                    name.push_str(if sort.descending { " DESC" } else { " ASC" });
                }
                let verb = if layout.sort.is_some() { "sorted by" } else { "keeping" };
                let rest = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" {verb} ({})", rest.join(", "))
                };
                (format!("Arrange by ({}){rest}", key.join(", ")), input.to_vec())
            }
            Operator::Join(outputs) => {
                let names = outputs.iter().map(|output| match *output {
                    JoinColumn::Left(at) => inputs[0][at].clone(),
                    JoinColumn::Right(at) => inputs[1][at].clone(),
                });
                let names = told_apart(names);
                (format!("Join giving ({})", names.join(", ")), names)
            }
            // The arguments are no longer columns, but their names are passed on for the totals.
            Operator::Contribute(totals) => {
                (format!("Add up ({})", input[totals.keys..].join(", ")), input.to_vec())
            }
            Operator::Totals(totals) if totals.results.is_empty() => {
                ("Distinct".into(), input.to_vec())
            }
            Operator::Totals(totals) => {
                let (key, arguments) = input.split_at(totals.keys);
                let results = totals.results.iter().map(|total| match *total {
                    Total::Count(None) => "COUNT(*)".into(),
                    Total::Count(Some(at)) => format!("COUNT({})", arguments[at]),
                    Total::Sum(at) => format!("SUM({})", arguments[at]),
                    Total::Avg(at) => format!("AVG({})", arguments[at]),
                });
                let results: Vec<_> = results.collect();
                (format!("Totals ({})", results.join(", ")), [key, &results].concat())
            }
            Operator::TopK { limit } => {
                let mut names = input.to_vec();
                if let Operator::Arrange(Layout { keys, sort: Some(sort) }) =
                    &self.nodes[node.inputs[0]].operator
                    && let (1, [order], [value]) = (limit, &sort[..], &mut names[*keys..])
                {
                    *value = format!("{}({value})", if order.descending { "MAX" } else { "MIN" });
                }
                (format!("First {limit} of each key"), names)
            }
        }
    }
}
