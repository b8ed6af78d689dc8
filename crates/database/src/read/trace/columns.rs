//! Where a plan's columns come from, and what the user calls them.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::{Expr, LogicalPlan};
use snowmelt_functions::{any_node, sql_text};
use snowmelt_types::quote_identifier;

use crate::read::StoredTable;

/// How many steps of a plan are written out in the name of a computed column.
const DEPTH_SHOWN: usize = 3;
const LONGEST_EXPRESSION: usize = 300;

/// The columns of an expression, each once, as it is read from the left.
pub fn read_by(expr: &Expr) -> Vec<&Column> {
    let mut columns = Vec::new();
    let _never_fails = expr.apply(|part| {
        columns.extend(part.try_as_col().filter(|column| !columns.contains(column)));
        Ok(TreeNodeRecursion::Continue)
    });
    columns
}

/// What an expression's values are shown for: its columns, and its paths into them, which are shorter than a document.
pub fn operands(expr: &Expr) -> Vec<&Expr> {
    let mut operands = Vec::new();
    let _never_fails = expr.apply(|part| {
        let is_operand = match part {
            Expr::ScalarFunction(call) if call.name() == "SINGLE_ROW" => {
                return Ok(TreeNodeRecursion::Jump);
            }
            Expr::ScalarFunction(call) if call.name() == "GET" => {
                call.args[0].try_as_col().is_some()
                    && call.args[1..].iter().all(|it| it.as_literal().is_some())
            }
            _ => part.try_as_col().is_some(),
        };
        operands.extend((is_operand && !operands.contains(&part)).then_some(part));
        Ok(if is_operand { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    });
    operands
}

/// What a node computes one of its columns by, unless it only passes that on.
pub fn definition(node: &LogicalPlan, at: usize) -> Option<&Expr> {
    let from_end = |exprs: &[Expr]| (at + exprs.len()).checked_sub(node.schema().fields().len());
    match node {
        LogicalPlan::Projection(projection) => projection.expr.get(at),
        LogicalPlan::Window(window) => window.window_expr.get(from_end(&window.window_expr)?),
        LogicalPlan::Aggregate(aggregate) => match from_end(&aggregate.aggr_expr) {
            Some(call) => aggregate.aggr_expr.get(call),
            None => aggregate.group_expr.get(at).filter(|it| !matches!(it, Expr::GroupingSet(_))),
        },
        _ => None,
    }
}

/// What one of a node's columns is made from: each is an input, and a column of that.
pub fn origins(node: &LogicalPlan, at: usize) -> Vec<(usize, usize)> {
    let inputs = node.inputs();
    let find = |column: &Column| {
        let mut inputs = inputs.iter().enumerate();
        inputs.find_map(|(input, plan)| Some((input, plan.schema().maybe_index_of_column(column)?)))
    };
    match (definition(node, at), node) {
        (Some(expr), _) => read_by(expr).into_iter().filter_map(find).collect(),
        (_, LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_)) => {
            (0..inputs.len()).map(|input| (input, at)).collect()
        }
        _ => find(&node.schema().qualified_field(at).into()).into_iter().collect(),
    }
}

/// The name that a binder's `NAME#n` was made from. Its own columns have names in lower case.
pub fn label(id: &str) -> Option<&str> {
    let (label, _) = id.rsplit_once('#')?;
    Some(label).filter(|it| !it.is_empty() && !it.contains(char::is_lowercase))
}

pub fn shortened(mut text: String, longest: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(longest) {
        text.replace_range(end.., "...");
    }
    text
}

/// Scans of anything but stored tables number their columns, and only the bound plan names them.
pub struct Names(HashMap<Column, String>);

impl Names {
    pub fn of(bound: &LogicalPlan) -> Self {
        let mut names = HashMap::new();
        let _never_fails = any_node(bound, |node| {
            if let LogicalPlan::Projection(projection) = node
                && let LogicalPlan::TableScan(scan) = &*projection.input
            {
                let is_stored = StoredTable::of(scan).is_some();
                for (expr, field) in projection.expr.iter().zip(projection.schema.fields()) {
                    let Expr::Column(column) = expr.clone().unalias() else { continue };
                    let name = match is_stored {
                        true => Some(quote_identifier(&column.name).into_owned()),
                        false => label(field.name()).map(String::from),
                    };
                    names.extend(name.map(|name| (column, name)));
                }
            }
            Ok(false)
        });
        Self(names)
    }

    /// The same names, but with their tables if two of `operands` would otherwise read alike.
    pub fn telling_apart(&self, operands: &[&Expr], input: &LogicalPlan) -> Self {
        let texts = HashSet::<_>::from_iter(operands.iter().map(|it| self.text(it, input)));
        let named = |(column, name): (&Column, &String)| {
            let table = column
                .relation
                .as_ref()
                .filter(|it| texts.len() < operands.len() && it.schema().is_some());
            let prefix = table.map(|it| format!("{}.", quote_identifier(it.table())));
            (column.clone(), prefix.unwrap_or_default() + name)
        };
        Self(self.0.iter().map(named).collect())
    }

    pub fn scanned(&self, table: &TableReference, field: &str) -> Option<&str> {
        self.0.get(&Column::new(Some(table.clone()), field)).map(String::as_str)
    }

    /// An expression over the columns of `input`, as SQL.
    pub fn text(&self, expr: &Expr, input: &LogicalPlan) -> String {
        self.text_to(DEPTH_SHOWN, expr, input)
    }

    fn text_to(&self, depth: usize, expr: &Expr, input: &LogicalPlan) -> String {
        let name = |column: &Column| match input.schema().maybe_index_of_column(column) {
            Some(at) => self.column(depth, input, at),
            None => column.name.clone(),
        };
        shortened(sql_text(expr, &name), LONGEST_EXPRESSION)
    }

    fn column(&self, depth: usize, node: &LogicalPlan, at: usize) -> String {
        let id = node.schema().field(at).name();
        let own = || label(id).unwrap_or("a value").to_owned();
        if let LogicalPlan::TableScan(scan) = node {
            return self.scanned(&scan.table_name, id).unwrap_or(id).into();
        }
        if let LogicalPlan::Union(union) = node {
            let mut names = Vec::new();
            for name in union.inputs.iter().map(|branch| self.column(depth, branch, at)) {
                names.extend((!names.contains(&name)).then_some(name));
            }
            return names.join(" or ");
        }
        let computed =
            definition(node, at).filter(|it| Expr::clone(it).unalias().try_as_col().is_none());
        match (computed, origins(node, at).first()) {
            (None, Some((input, at))) => self.column(depth, node.inputs()[*input], *at),
            (None, None) => own(),
            // An aggregate's label is only its function.
            (Some(_), _)
                if depth == 0
                    || matches!(node, LogicalPlan::Projection(_)) && label(id).is_some() =>
            {
                own()
            }
            (Some(expr), _) => self.text_to(depth - 1, expr, node.inputs()[0]),
        }
    }
}
