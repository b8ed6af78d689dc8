//! MERGE, and the two statements that are a MERGE of one clause: UPDATE FROM and DELETE USING.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use snowmelt_types::{Column, Error, Result, quote_identifier};

use super::decorrelate::{decorrelate, join};
use super::errors::{Locate, invalid, invalid_identifier, start};
use super::join::check_distinct_tables;
use super::ledger::check_plan;
use super::planner::{Field, Planner, Rows};
use super::scope::Scope;
use super::{Binder, Computation, plan};
use crate::ast;
use crate::statement::{Merge, MergeAction, MergeClause};

pub struct BoundMerge {
    /// Gives the target's old columns if there is a clause for matched rows, then its row id, and
    /// then whatever else the clauses read. The id is NULL for a source row that matches none.
    pub plan: LogicalPlan,
    /// The position of the row id.
    pub id: usize,
    pub matched: Vec<Clause<Change>>,
    pub unmatched: Vec<Clause<NewRow>>,
}

pub struct Clause<Action> {
    /// Terms that must all be true.
    pub condition: Vec<Computation>,
    pub action: Action,
}

pub enum Change {
    /// For each value, `assigned` has the position of its column in the table.
    Update {
        assigned: Vec<usize>,
        values: Computation,
    },
    Delete,
}

pub struct NewRow {
    /// Empty for all of them.
    pub columns: Vec<String>,
    pub values: Computation,
}

impl BoundMerge {
    /// Whether any clause takes a query to run.
    pub fn needs_plan(&self) -> bool {
        computations(&self.matched, &self.unmatched).any(Computation::needs_plan)
    }
}

fn computations<'a>(
    matched: &'a [Clause<Change>],
    unmatched: &'a [Clause<NewRow>],
) -> impl Iterator<Item = &'a Computation> {
    let updates = matched.iter().filter_map(|clause| match &clause.action {
        Change::Update { values, .. } => Some(values),
        Change::Delete => None,
    });
    updates
        .chain(matched.iter().flat_map(|clause| &clause.condition))
        .chain(unmatched.iter().flat_map(|clause| &clause.condition))
        .chain(unmatched.iter().map(|clause| &clause.action.values))
}

/// The table to change.
struct Target {
    rows: Rows,
    columns: Vec<Column>,
    id: String,
}

impl Binder<'_> {
    pub fn merge(&self, merge: &Merge) -> Result<BoundMerge> {
        self.with_planner(|planner| planner.changing(&merge.table)?.merge(merge))
    }

    /// UPDATE FROM, or DELETE USING if there are no assignments.
    pub fn joined_change(
        &self,
        table: &ast::TableFactor,
        assignments: &[ast::Assignment],
        from: &[ast::TableWithJoins],
        selection: Option<&ast::Expr>,
    ) -> Result<BoundMerge> {
        self.with_planner(|planner| {
            let planner = &planner.changing(table)?;
            let target = Target::new(planner, table)?;
            let mut rows = target.rows.clone();
            for table in from {
                let other = planner.joins(table, &rows.fields, &[])?;
                rows =
                    planner.join(rows, other, JoinType::Inner, &ast::JoinConstraint::None, &[])?;
            }
            let action = match assignments {
                [] => Change::Delete,
                _ => planner.update(&target, &rows.fields, assignments)?,
            };
            let mut scope = Scope::for_select(planner, &rows.fields, &[]);
            let selection = selection.map(|expr| scope.row_condition(expr, "WHERE")).transpose()?;
            let input = plan::extend(rows.plan, scope.draws.unwrap_or_default())?;
            let matched = vec![Clause { condition: Vec::new(), action }];
            target.finish(
                decorrelate(planner.ledger, plan::filter(input, selection)?)?,
                matched,
                Vec::new(),
            )
        })
    }
}

impl Planner<'_> {
    fn merge(&self, Merge { table, source, on, clauses }: &Merge) -> Result<BoundMerge> {
        let target = Target::new(self, table)?;
        let source = self.factor(source, &[], &[])?;
        check_distinct_tables(&target.rows.fields, &source.fields)?;
        let both = [target.rows.fields.as_slice(), &source.fields].concat();
        let condition = Scope::new(self, &both).row_condition(on, "ON")?;

        let mut matched = Vec::new();
        let mut unmatched = Vec::new();
        for MergeClause { condition, action } in clauses {
            let visible = if action.is_for_matched() { &both } else { &source.fields };
            let condition = self.when(visible, condition.as_ref())?;
            match action {
                MergeAction::Delete => matched.push(Clause { condition, action: Change::Delete }),
                MergeAction::Update(assignments) => {
                    let action = self.update(&target, visible, assignments)?;
                    matched.push(Clause { condition, action });
                }
                MergeAction::UpdateAllByName => {
                    let values = self.by_name(&source.fields, &target.columns)?;
                    let assigned = (0..target.columns.len()).collect();
                    matched.push(Clause { condition, action: Change::Update { assigned, values } });
                }
                MergeAction::Insert { columns, values } => {
                    let values = self.row_into(visible, values, &target.listed(columns)?)?;
                    let action = NewRow { columns: columns.clone(), values };
                    unmatched.push(Clause { condition, action });
                }
                MergeAction::InsertAllByName => {
                    let values = self.by_name(&source.fields, &target.columns)?;
                    let action = NewRow { columns: Vec::new(), values };
                    unmatched.push(Clause { condition, action });
                }
            }
        }
        let join_type = if unmatched.is_empty() { JoinType::Inner } else { JoinType::Left };
        let rows = target.rows.plan.clone();
        let plan = join(self.ledger, source.plan, rows, join_type, Some(condition));
        target.finish(plan.located(start(on))?, matched, unmatched)
    }

    fn update(
        &self,
        target: &Target,
        visible: &[Field],
        assignments: &[ast::Assignment],
    ) -> Result<Change> {
        let mut assigned = Vec::new();
        let values = self.computation(visible, |scope| {
            let values;
            (assigned, values) =
                scope.assignments(&target.rows.fields, &target.columns, assignments)?;
            Ok(values)
        })?;
        let values = values.going_to(assigned.iter().map(|at| &target.columns[*at]));
        Ok(Change::Update { assigned, values })
    }

    /// The source's value for each column of the target.
    fn by_name(&self, source: &[Field], columns: &[Column]) -> Result<Computation> {
        let misuse = |problem: String| -> Error {
            invalid(
                "002033",
                format!("ALL BY NAME needs the same columns on both sides: {problem}."),
            )
        };
        let source = Vec::from_iter(source.iter().filter(|field| !field.merged));
        let found = source.len();
        let expected = columns.len();
        if found != expected {
            return Err(misuse(format!("the target has {expected}, and the source {found}")));
        }
        let value = |Column { name, .. }: &Column| {
            let field = source.iter().find(|field| field.name == *name);
            let missing = || misuse(format!("the source has no {}", quote_identifier(name)));
            field.map(|field| field.value()).ok_or_else(missing)
        };
        self.values_as(columns.iter().map(value).collect::<Result<_>>()?, columns)
    }
}

impl Target {
    fn new(planner: &Planner<'_>, table: &ast::TableFactor) -> Result<Self> {
        let (rows, columns) = planner.target(table)?;
        let id = rows.plan.schema().field(columns.len()).name().clone();
        Ok(Self { rows, columns, id })
    }

    fn listed(&self, names: &[String]) -> Result<Vec<Column>> {
        let find = |name: &String| {
            let column = self.columns.iter().find(|column| column.name == *name);
            let known = self.columns.iter().map(|column| &column.name);
            column
                .cloned()
                .ok_or_else(|| invalid_identifier(quote_identifier(name)).suggesting(name, known))
        };
        if names.is_empty() { Ok(self.columns.clone()) } else { names.iter().map(find).collect() }
    }

    /// Keeps only the columns of `joined` that are needed, so that no others are read.
    fn finish(
        self,
        joined: LogicalPlan,
        matched: Vec<Clause<Change>>,
        unmatched: Vec<Clause<NewRow>>,
    ) -> Result<BoundMerge> {
        let mut read = HashSet::new();
        for computation in computations(&matched, &unmatched) {
            computation.add_columns_read(&mut read)?;
        }

        let mut outputs = Vec::new();
        for field in self.rows.fields[..self.columns.len()].iter().filter(|_| !matched.is_empty()) {
            read.remove(&field.id);
            outputs.push(plan::column(&field.id));
        }
        let id = outputs.len();
        outputs.push(plan::column(&self.id));
        let others = joined.schema().columns().into_iter();
        outputs.extend(others.filter(|column| read.contains(&column.name)).map(Expr::Column));
        let plan = plan::project(joined, outputs)?;
        check_plan(&plan)?;
        Ok(BoundMerge { plan, id, matched, unmatched })
    }
}
