//! Carries the rows that an expression's values came from through a plan, as further columns.
//!
//! A value is followed down through projections, filters, joins, unions and windows to its table.
//! An aggregate has many rows behind it, so there the key of its group is carried instead.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::Array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result as DataFusionResult, ScalarValue, TableReference};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Union, lit};
use snowmelt_functions::from_datafusion;
use snowmelt_types::{ColumnType, QualifiedName, Result};

use super::columns::{Names, origins, read_by};
use super::row::{MOST_COLUMNS, Row, row_text};
use super::sites::{columns_of, project, whole};
use crate::read::StoredTable;

const MOST_ROWS: usize = 8;
/// What the names of carried columns start with. No name of the binder's has a space.
const CARRIED: &str = "source row ";

struct SourceRow {
    title: String,
    /// NULL where an outer join or a union has no such row.
    is_present: Column,
    /// Each with the user's name for it.
    columns: Vec<(String, Column)>,
}

pub struct SourceRows<'a> {
    names: &'a Names,
    rows: Vec<SourceRow>,
}

fn carried(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    columns_of(plan).filter(|it| it.try_as_col().is_some_and(|it| it.name.starts_with(CARRIED)))
}

impl<'a> SourceRows<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, rows: Vec::new() }
    }

    /// The same rows as `input`, with the source rows of the columns that `expr` reads.
    pub fn carry(&mut self, input: &LogicalPlan, expr: &Expr) -> Result<LogicalPlan> {
        let wanted =
            read_by(expr).into_iter().filter_map(|it| input.schema().maybe_index_of_column(it));
        self.widen(input, &wanted.collect()).map_err(from_datafusion)
    }

    fn widen(
        &mut self,
        node: &LogicalPlan,
        wanted: &BTreeSet<usize>,
    ) -> DataFusionResult<LogicalPlan> {
        use LogicalPlan as P;
        match node {
            _ if wanted.is_empty() || self.rows.len() == MOST_ROWS => return Ok(node.clone()),
            P::TableScan(scan) => {
                let all = whole(scan)?;
                let mut fields = Vec::from_iter(all.schema().iter().enumerate());
                // What identifies a wide row must not be cut off.
                if let Some(table) =
                    StoredTable::of(scan).filter(|_| fields.len() > MOST_COLUMNS + 1)
                {
                    fields.sort_by_key(|(at, _)| !table.key().contains(at));
                }
                let columns = fields.into_iter().filter_map(|(_, (table, field))| {
                    ColumnType::from_arrow(field.data_type())?;
                    let name = self.names.scanned(&scan.table_name, field.name())?;
                    (name != "METADATA$ROW_ID")
                        .then(|| (name.to_owned(), Expr::from((table, field))))
                });
                let added = self.add(title(&scan.table_name), columns.collect());
                return project(all, columns_of(node).chain(added));
            }
            P::Aggregate(aggregate) => {
                let keys =
                    columns_of(node).take(node.schema().fields().len() - aggregate.aggr_expr.len());
                let keys = keys.filter(|it| {
                    it.try_as_col().is_some_and(|it| it.name != Aggregate::INTERNAL_GROUPING_ID)
                });
                let keys = Vec::from_iter(keys.map(|key| (self.names.text(&key, node), key)));
                let added = self.add("Group".into(), keys);
                return project(node.clone(), columns_of(node).chain(added));
            }
            P::Projection(_) | P::Filter(_) | P::Join(_) | P::Union(_) | P::Window(_) => {}
            P::Sort(_) | P::Limit(_) | P::Unnest(_) | P::SubqueryAlias(_) => {}
            _ => return Ok(node.clone()),
        }
        let origins = Vec::from_iter(wanted.iter().flat_map(|at| origins(node, *at)));
        let mut inputs = Vec::new();
        for (number, input) in node.inputs().into_iter().enumerate() {
            let own =
                origins.iter().filter(|(input, _)| *input == number).map(|(_, column)| *column);
            inputs.push(self.widen(input, &own.collect())?);
        }
        match node {
            P::Projection(projection) => {
                let exprs = projection.expr.iter().cloned().chain(carried(&inputs[0]));
                project(inputs.remove(0), exprs)
            }
            P::Union(_) => union(node, inputs),
            _ => {
                let mut inputs = inputs.into_iter();
                let replace = |old| Ok(Transformed::yes(inputs.next().unwrap_or(old)));
                node.clone().map_children(replace)?.data.recompute_schema()
            }
        }
    }

    /// Gives the columns to add to a projection.
    fn add(&mut self, title: String, mut values: Vec<(String, Expr)>) -> Vec<Expr> {
        // One more than is shown, to tell that there are more.
        values.truncate(MOST_COLUMNS + 1);
        let is_present = format!("{CARRIED}{}", self.rows.len());
        let mut exprs = vec![lit(true).alias(&is_present)];
        let mut columns = Vec::new();
        for (name, value) in values {
            let alias = format!("{is_present} {}", columns.len());
            exprs.push(value.alias(&alias));
            columns.push((name, Column::new_unqualified(alias)));
        }
        let is_present = Column::new_unqualified(is_present);
        self.rows.push(SourceRow { title, is_present, columns });
        exprs
    }

    pub fn lines(&self, row: &Row) -> Vec<String> {
        let mut lines = Vec::new();
        for SourceRow { title, is_present, columns } in &self.rows {
            if !columns.is_empty() && row.column(is_present).is_some_and(|it| it.is_valid(0)) {
                let values =
                    columns.iter().filter_map(|(name, column)| Some((name, row.column(column)?)));
                let line = format!("{title}: {}", row_text(values, 0));
                lines.extend((!lines.contains(&line)).then_some(line));
            }
        }
        lines
    }
}

fn title(table: &TableReference) -> String {
    let TableReference::Full { catalog, schema, table } = table else { return "Source row".into() };
    let [database, schema, name] = [catalog, schema, table].map(ToString::to_string);
    format!("Source row in {}", QualifiedName { database, schema, name })
}

/// Each branch has NULLs for what the others carry.
fn union(node: &LogicalPlan, branches: Vec<LogicalPlan>) -> DataFusionResult<LogicalPlan> {
    let fields = branches.iter().flat_map(|branch| branch.schema().fields());
    let added = Vec::from_iter(fields.filter(|field| field.name().starts_with(CARRIED)).cloned());
    let mut padded = Vec::new();
    for (old, branch) in node.inputs().into_iter().zip(branches) {
        let own = columns_of(old).zip(node.schema().columns());
        let mut exprs = Vec::from_iter(
            own.map(|(value, name)| value.alias_qualified(name.relation, name.name)),
        );
        for field in &added {
            let value = match branch.schema().has_column_with_unqualified_name(field.name()) {
                true => Column::new_unqualified(field.name()).into(),
                false => lit(ScalarValue::try_new_null(field.data_type())?),
            };
            exprs.push(value.alias(field.name()));
        }
        padded.push(Arc::new(project(branch, exprs.into_iter())?));
    }
    Union::try_new(padded).map(LogicalPlan::Union)
}
