//! Prints a plan as a tree, with the result on top. A node with several readers is printed once.

use std::fmt::{self, Display, Formatter};
use std::iter;

use datafusion::logical_expr::Expr;

use super::scalar::{as_column, show};
use super::wording::{aggregate, first_rows, ranking, total, window_call};
use super::{
    Input, JoinColumn, MultiJoin, Node, NodeId, Operator, Plan, Reach, Source, Step, Threshold,
};
use crate::data::{Layout, Placement};

/// One line of the tree.
pub struct Line {
    pub node: NodeId,
    /// The node that it is an input of.
    pub parent: Option<NodeId>,
    pub depth: usize,
    pub text: String,
    /// The same in SQL's words, unless it only prepares rows for another node.
    pub clause: Option<String>,
    /// Whether the node has an earlier line, to which this one refers.
    pub is_repeat: bool,
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.lines()
            .iter()
            .try_for_each(|line| writeln!(f, "{}{}", "  ".repeat(line.depth), line.text))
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

/// The names of a union's columns or sums. A constant in one branch says little of the others.
fn merged(branches: &[&[String]]) -> Vec<String> {
    let name = |at: usize| {
        let mut names = branches.iter().map(|branch| &*branch[at]).filter(|name| *name != "NULL");
        let first = names.next().unwrap_or("NULL");
        let is_flag = matches!(first, "TRUE" | "FALSE") && names.any(|other| other != first);
        if is_flag { "FLAG" } else { first }.to_owned()
    };
    (0..branches[0].len()).map(name).collect()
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
    pub(crate) fn lines(&self) -> Vec<Line> {
        let mut names = Vec::<Vec<String>>::new();
        let mut sums = Vec::<Vec<String>>::new();
        let mut texts = Vec::new();
        let mut clauses = Vec::new();
        let mut readers = vec![0; self.nodes.len()];
        for node in &self.nodes {
            node.inputs.iter().for_each(|input| readers[*input] += 1);
            let inputs = Vec::from_iter(node.inputs.iter().map(|input| &*names[*input]));
            let summed = Vec::from_iter(node.inputs.iter().map(|input| &*sums[*input]));
            let (text, columns) =
                self.describe(node, &inputs, summed.first().copied().unwrap_or_default());
            let mut own = node.operator.sums(&summed, |_| inputs[0][columns.len()..].to_vec());
            if node.operator == Operator::Union {
                own = merged(&summed);
            }
            sums.push(own);
            texts.push(text);
            clauses.push(self.clause(node, &inputs, &columns));
            names.push(columns);
        }

        let mut lines = Vec::new();
        let mut shared = Vec::new();
        let mut stack = vec![(self.nodes.len() - 1, None, 0)];
        while let Some((node, parent, depth)) = stack.pop() {
            let label = shared.iter().position(|printed| *printed == node);
            let text = match label {
                Some(label) => format!("Shared [{}]", label + 1),
                None if readers[node] > 1 => {
                    shared.push(node);
                    format!("[{}] {}", shared.len(), texts[node])
                }
                None => texts[node].clone(),
            };
            let clause = clauses[node].clone();
            lines.push(Line { node, parent, depth, text, clause, is_repeat: label.is_some() });
            let inputs = self.nodes[node].inputs.iter().rev().filter(|_| label.is_none());
            stack.extend(inputs.map(|input| (*input, Some(node), depth + 1)));
        }
        lines
    }

    /// With the table's name, if there are several tables.
    fn column_names(&self, source: &Source) -> Vec<String> {
        if self.sources().all(|(_, other)| other.table == source.table) {
            return source.column_names.clone();
        }
        let table = source.name.rsplit('.').next().unwrap_or_default();
        source.column_names.iter().map(|column| format!("{table}.{column}")).collect()
    }

    /// The node's line, and its columns' names. `sums` are those of its first input.
    fn describe(
        &self,
        node: &Node,
        inputs: &[&[String]],
        sums: &[String],
    ) -> (String, Vec<String>) {
        let input = inputs.first().copied().unwrap_or_default();
        let chosen =
            |outputs: &[usize]| Vec::from_iter(outputs.iter().map(|at| input[*at].clone()));
        let paired = |outputs: &[JoinColumn]| {
            told_apart(outputs.iter().map(|output| match *output {
                JoinColumn::Left(at) => inputs[0][at].clone(),
                JoinColumn::Right(at) => inputs[1][at].clone(),
            }))
        };
        match &node.operator {
            Operator::Input(number) => match &self.inputs[*number] {
                Input::Source(source) => {
                    let line =
                        format!("Changes of {} ({})", source.name, source.column_names.join(", "));
                    (line, self.column_names(source))
                }
                Input::Clock => ("Data timestamp".into(), vec!["NOW".into()]),
                Input::Constant(rows) => {
                    let names = (1..=rows.num_columns()).map(|at| format!("COLUMN{at}")).collect();
                    (format!("Constant rows: {}", rows.num_rows()), names)
                }
            },
            Operator::Map(values) | Operator::Attempt(values) => {
                let shown =
                    Vec::from_iter(values.iter().map(|value| show(value, input))).join(", ");
                let mut names = Vec::from_iter(values.iter().map(|value| name(value, input)));
                if let Operator::Map(_) = node.operator {
                    return (format!("Map ({shown})"), names);
                }
                names.push("ERROR".into());
                (format!("Map ({shown}), holding errors back"), names)
            }
            Operator::Raise(_) => ("Raise held errors".into(), input[..node.types.len()].to_vec()),
            Operator::Digest => ("Digest each row".into(), [&["DIGEST".into()], input].concat()),
            Operator::Net => ("Merge equal rows".into(), input.to_vec()),
            Operator::Gate(gate) => {
                let gated = gate.results.iter().filter_map(|it| {
                    Some(format!("{} if {}", sums[it.argument], input[it.condition?]))
                });
                (
                    format!("Keep sums ({})", Vec::from_iter(gated).join(", ")),
                    input[..node.types.len()].to_vec(),
                )
            }
            Operator::DropSums => ("Without sums".into(), input.to_vec()),
            Operator::Filter { predicate, outputs } => {
                (format!("Filter {}", show(predicate, input)), chosen(outputs))
            }
            Operator::Union => ("Union".into(), merged(inputs)),
            Operator::Unnest(outputs) => ("Flatten".into(), chosen(outputs)),
            Operator::Consolidate => ("One row for each digest in a batch".into(), input.to_vec()),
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
                let sums = if sums.is_empty() {
                    String::new()
                } else {
                    format!(" with sums of ({})", sums.join(", "))
                };
                let place = if layout.placement == Placement::Everywhere {
                    ", on every worker"
                } else {
                    ""
                };
                (format!("Arrange by ({}){rest}{sums}{place}", key.join(", ")), input.to_vec())
            }
            Operator::Join(outputs) | Operator::RangeJoin { outputs, .. } => {
                let names = paired(outputs);
                let kind =
                    if let Operator::Join(_) = node.operator { "Join" } else { "Range join" };
                (format!("{kind} giving ({})", names.join(", ")), names)
            }
            Operator::MultiJoin(MultiJoin { members, outputs }) => {
                let names = outputs
                    .iter()
                    .map(|(member, at)| inputs[MultiJoin::home(*member)][*at].clone());
                let names = told_apart(names);
                (format!("Join of {} inputs giving ({})", members.len(), names.join(", ")), names)
            }
            Operator::Contribute(_) => {
                let (kept, arguments) = input.split_at(node.types.len());
                (format!("Add up ({})", arguments.join(", ")), kept.to_vec())
            }
            Operator::Totals(totals) if totals.results.is_empty() => {
                ("Distinct".into(), input.to_vec())
            }
            Operator::Totals(totals) => {
                let results = Vec::from_iter(totals.results.iter().map(|it| total(*it, sums)));
                (format!("Totals ({})", results.join(", ")), [input, &results].concat())
            }
            Operator::Percentiles(percentiles) => {
                let (key, value) = input.split_at(input.len() - 1);
                let results = Vec::from_iter(
                    percentiles.iter().map(|it| format!("{}({})", it.name(), value[0])),
                );
                (format!("Percentiles ({})", results.join(", ")), [key, &results].concat())
            }
            Operator::Match { is_present, outputs } => {
                let line = if *is_present { "Rows with a match" } else { "Rows without a match" };
                (line.into(), chosen(outputs))
            }
            Operator::Threshold(Threshold { is_inclusive, forgets, outputs }) => {
                let bound = &inputs[1][inputs[1].len() - 1];
                let how = if *is_inclusive { "up to" } else { "before" };
                let rest = if *forgets { ", forgetting the rest" } else { "" };
                (format!("Rows {how} {bound}{rest}"), paired(outputs))
            }
            Operator::Recompute(aggregates) => {
                let results: Vec<_> = aggregates.iter().map(|it| aggregate(it, input)).collect();
                let key = &input[..node.types.len() - results.len()];
                (
                    format!("Recompute changed groups ({})", results.join(", ")),
                    [key, &results].concat(),
                )
            }
            Operator::NumberCopies => {
                ("Number the copies".into(), [input, &["COPY".into()]].concat())
            }
            Operator::TopK(top) => {
                let mut names = chosen(&top.outputs);
                if let Operator::Arrange(Layout { keys, sort: Some(sort), .. }) =
                    &self.nodes[node.inputs[0]].operator
                    && let ((0, 1), [order], [_]) =
                        ((top.skip, top.last), &sort[..], &input[*keys..])
                {
                    let function = if order.descending { "MAX" } else { "MIN" };
                    names
                        .iter_mut()
                        .skip(*keys)
                        .for_each(|value| *value = format!("{function}({value})"));
                }
                names.extend(top.ranks.iter().map(|rank| ranking(*rank).into()));
                (first_rows(top), names)
            }
            Operator::Window(window) => {
                let calls: Vec<_> =
                    window.calls.iter().map(|(it, _)| window_call(it, input, sums)).collect();
                let extent = match window.reach {
                    Reach::Near(_) => "near each change",
                    Reach::Running(_) => "from the first change on",
                    Reach::Partition => "over changed partitions",
                };
                (
                    format!("Window ({}) {extent}", calls.join(", ")),
                    [chosen(&window.outputs), calls].concat(),
                )
            }
            Operator::Recursion(steps) => {
                let mut lines = Vec::new();
                let mut names = input.to_vec();
                let mut joined = inputs[1..].iter();
                for Step { operator, types } in steps.iter().cloned() {
                    let other = if let Operator::Join(_) = operator { joined.next() } else { None };
                    let inputs: Vec<_> = iter::once(&*names).chain(other.copied()).collect();
                    let (line, next) =
                        self.describe(&Node { operator, inputs: Vec::new(), types }, &inputs, &[]);
                    lines.push(line);
                    names = next;
                }
                (format!("Repeat: {}", lines.join("; ")), input.to_vec())
            }
            Operator::Previous(name) => (name.clone(), Vec::new()),
        }
    }
}
