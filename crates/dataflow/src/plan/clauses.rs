//! An operator in the words of the query that it came from, for readers who know SQL and no dataflow.

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use snowmelt_types::ColumnType;

use super::scalar::{as_column, columns_used, show};
use super::wording::ranking;
use super::{Input, MultiJoin, Node, Operator, Plan};

/// One of a node's inputs.
struct Side<'a> {
    node: &'a Node,
    names: &'a [String],
}

impl Side<'_> {
    /// Row ids and digests are our own, and have no SQL type.
    fn is_users(&self, column: usize) -> bool {
        ColumnType::from_arrow(&self.node.types[column]).is_some()
    }

    fn has_null_keys(&self) -> bool {
        matches!(&self.node.operator, Operator::Filter { predicate: Expr::IsNull(_), .. })
    }

    fn key_count(&self) -> usize {
        if let Operator::Arrange(layout) = &self.node.operator { layout.keys } else { 0 }
    }

    fn listed(&self, columns: impl Iterator<Item = usize>) -> String {
        Vec::from_iter(columns.filter(|at| self.is_users(*at)).map(|at| &*self.names[at]))
            .join(", ")
    }

    fn keys(&self) -> String {
        self.listed(0..self.key_count())
    }

    /// Its sort order, if it has one.
    fn order(&self) -> String {
        let Operator::Arrange(layout) = &self.node.operator else { return String::new() };
        let terms = layout.sort.iter().flatten().zip(layout.keys..);
        let terms = terms.filter(|(_, at)| self.is_users(*at)).map(|(sort, at)| {
            format!("{}{}", self.names[at], if sort.descending { " DESC" } else { "" })
        });
        Vec::from_iter(terms).join(", ")
    }

    /// The equalities of the keys of `other` with these columns. `None` if they match rows by their ids.
    fn equalities(
        &self,
        columns: impl Iterator<Item = usize>,
        other: &Self,
    ) -> Option<Vec<String>> {
        let equality = |(own, key): (usize, usize)| {
            self.is_users(own).then(|| format!("{} = {}", self.names[own], other.names[key]))
        };
        columns.zip(0..).map(equality).collect()
    }
}

/// The parts that are not empty, each after its keyword.
fn phrase<const N: usize>(parts: [(&str, String); N]) -> String {
    let parts = parts.iter().filter(|(_, text)| !text.is_empty());
    Vec::from_iter(parts.map(|(keyword, text)| format!("{keyword} {text}"))).join(" ")
}

impl Plan {
    /// Whether these are the rows without a match: those whose keys are not found, and perhaps those with NULL keys.
    fn is_unmatched(&self, node: &Node) -> bool {
        match node.operator {
            Operator::Union => {
                node.inputs.iter().any(|input| self.is_unmatched(&self.nodes[*input]))
            }
            ref other => matches!(other, Operator::Match { is_present: false, .. }),
        }
    }

    fn pads_unmatched(&self, node: &Node) -> bool {
        let Operator::Map(values) = &node.operator else { return false };
        self.is_unmatched(&self.nodes[node.inputs[0]])
            && values.iter().any(|value| value.as_literal().is_some_and(|it| it.is_null()))
    }

    /// `inputs` and `outputs` are the names of the columns that it reads and gives.
    pub(super) fn clause(
        &self,
        node: &Node,
        inputs: &[&[String]],
        outputs: &[String],
    ) -> Option<String> {
        let sides = node.inputs.iter().zip(inputs);
        let sides = Vec::from_iter(sides.map(|(id, names)| Side { node: &self.nodes[*id], names }));
        let on = || sides[0].equalities(0..sides[0].key_count(), &sides[1]);
        let last = |count: usize| outputs[outputs.len() - count..].join(", ");
        let grouped = |results| phrase([("SELECT", last(results)), ("GROUP BY", sides[0].keys())]);
        Some(match &node.operator {
            Operator::Input(number) => match &self.inputs[*number] {
                Input::Source(source) => format!("FROM {}", source.name),
                Input::Clock => "CURRENT_TIMESTAMP".into(),
                Input::Constant(_) => "VALUES".into(),
            },
            Operator::Map(values) | Operator::Attempt(values) => {
                let computed = values.iter().zip(&node.types).filter(|(value, data_type)| {
                    as_column(value).is_none()
                        && value.as_literal().is_none()
                        && ColumnType::from_arrow(data_type).is_some()
                        && columns_used([*value]).iter().all(|at| sides[0].is_users(*at))
                });
                let mut texts = Vec::from_iter(computed.map(|(value, _)| show(value, inputs[0])));
                texts.dedup();
                return (!texts.is_empty()).then(|| format!("SELECT {}", texts.join(", ")));
            }
            Operator::Filter { predicate, .. } => {
                let is_users = columns_used([predicate]).iter().all(|at| sides[0].is_users(*at));
                // Each side of a join first drops the rows whose keys are NULL.
                let is_of_key =
                    |term: &&Expr| matches!(term, Expr::IsNotNull(it) if as_column(it).is_some());
                let is_written = is_users && !split_conjunction(predicate).iter().all(is_of_key);
                return is_written.then(|| format!("WHERE {}", show(predicate, inputs[0])));
            }
            Operator::Union if sides.iter().any(|side| self.pads_unmatched(side.node)) => {
                "OUTER JOIN: the rows with a match, and those without".into()
            }
            Operator::Union if self.is_unmatched(node) && sides.iter().any(Side::has_null_keys) => {
                return None;
            }
            Operator::Union => "UNION ALL".into(),
            Operator::Unnest(_) => "FLATTEN".into(),
            Operator::Join(_) => match on() {
                None => "JOIN back to the same rows".into(),
                Some(keys) if keys.is_empty() => "CROSS JOIN".into(),
                Some(keys) => format!("JOIN ON {}", keys.join(" AND ")),
            },
            Operator::RangeJoin { .. } | Operator::Threshold(_) => {
                let first = |side: &Side| side.listed((side.key_count()..side.names.len()).take(1));
                let range = format!("a range of {} and {}", first(&sides[0]), first(&sides[1]));
                format!(
                    "JOIN ON {}",
                    [on().unwrap_or_default(), vec![range]].concat().join(" AND ")
                )
            }
            Operator::MultiJoin(join) => {
                let members = join.members.iter().enumerate().skip(1).map(|(at, member)| {
                    let parent = &sides[MultiJoin::home(member.parent)];
                    let columns = member.parent_key.iter().copied();
                    let keys = parent.equalities(columns, &sides[MultiJoin::home(at)]);
                    let kind = if member.is_outer { "LEFT JOIN" } else { "JOIN" };
                    format!("{kind} ON {}", keys.unwrap_or_default().join(" AND "))
                });
                Vec::from_iter(members).join(", ")
            }
            Operator::Match { is_present, .. } => {
                let keys = on().filter(|it| !it.is_empty()).map(|it| it.join(" AND "));
                let not = if *is_present { "" } else { "NOT " };
                format!("WHERE {not}EXISTS ({})", keys.unwrap_or("a match".into()))
            }
            Operator::Totals(totals) if totals.results.is_empty() => {
                format!("SELECT DISTINCT {}", sides[0].keys()).trim_end().into()
            }
            Operator::Totals(totals) => grouped(totals.results.len()),
            Operator::Recompute(aggregates) => grouped(aggregates.len()),
            Operator::Percentiles(percentiles) => grouped(percentiles.len()),
            Operator::TopK(top) => {
                let over =
                    phrase([("PARTITION BY", sides[0].keys()), ("ORDER BY", sides[0].order())]);
                let bounds = match (top.skip, top.last) {
                    (0, last) => format!("<= {last}"),
                    (skip, u64::MAX) => format!("> {skip}"),
                    (skip, last) => format!("BETWEEN {} AND {last}", skip + 1),
                };
                format!("QUALIFY {} OVER ({over}) {bounds}", ranking(top.ranking))
            }
            Operator::Window(window) => {
                let over =
                    phrase([("PARTITION BY", sides[0].keys()), ("ORDER BY", sides[0].order())]);
                format!("SELECT {} OVER ({over})", last(window.calls.len()))
            }
            Operator::Recursion(_) => "WITH RECURSIVE".into(),
            Operator::Raise(_)
            | Operator::Digest
            | Operator::Consolidate
            | Operator::Net
            | Operator::Arrange(_)
            | Operator::Contribute(_)
            | Operator::Gate(_)
            | Operator::DropSums
            | Operator::NumberCopies
            | Operator::Previous(_) => return None,
        })
    }
}
