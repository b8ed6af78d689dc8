//! Gives each row of a query an id that follows from the query as written.
//!
//! Ids are added before any optimisation, so that neither join order nor an upgrade can move them.
//! Two rows of one result never share an id, and a row keeps its id while it is updated.

mod derive;

use std::sync::Arc;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    Distinct, Expr, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias,
    Union, lit,
};
use snowmelt_functions::from_datafusion;
use snowmelt_types::{Result, row_id};

use self::derive::Origin;
pub use self::derive::is_derived_id;
use crate::plan::not_maintained;

/// The plan with one more column, its rows' ids. Each scan must have a column of them.
pub fn with_row_ids(plan: &LogicalPlan) -> Result<LogicalPlan> {
    Ok(crate::with_deep_stack(|| Ids::default().appended(plan))?.0)
}

#[derive(Default)]
struct Ids {
    columns_named: usize,
}

fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

impl Ids {
    /// A plan with exactly the same columns and then the id, and the id's column.
    fn appended(&mut self, plan: &LogicalPlan) -> Result<(LogicalPlan, Expr)> {
        let (input, id) = self.identify(plan)?;
        self.project(input, columns(plan.schema()), id)
    }

    fn project(
        &mut self,
        input: LogicalPlan,
        mut outputs: Vec<Expr>,
        id: Expr,
    ) -> Result<(LogicalPlan, Expr)> {
        self.columns_named += 1;
        let name = format!("{}{}", row_id::COLUMN, self.columns_named);
        outputs.push(id.alias(&name));
        let projection = Projection::try_new(outputs, Arc::new(input)).map_err(from_datafusion)?;
        Ok((LogicalPlan::Projection(projection), Expr::Column(Column::new_unqualified(name))))
    }

    /// A plan with at least the same columns, and the id as an expression over it.
    fn identify(&mut self, plan: &LogicalPlan) -> Result<(LogicalPlan, Expr)> {
        Ok(match plan {
            LogicalPlan::TableScan(scan) => {
                let last = plan.schema().columns().pop().filter(|last| last.name == row_id::COLUMN);
                let id =
                    last.ok_or_else(|| not_maintained(format!("reads {}", scan.table_name)))?;
                (plan.clone(), Expr::Column(id))
            }
            LogicalPlan::Projection(projection) => {
                let (input, id) = self.identify(&projection.input)?;
                self.project(input, projection.expr.clone(), id)?
            }
            LogicalPlan::Filter(filter) => {
                let (input, id) = self.identify(&filter.input)?;
                let filter = Filter::try_new(filter.predicate.clone(), Arc::new(input));
                (LogicalPlan::Filter(filter.map_err(from_datafusion)?), id)
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.identify(&sort.input)?,
            LogicalPlan::SubqueryAlias(aliased) => {
                let input = Arc::new(self.appended(&aliased.input)?.0);
                let aliased = SubqueryAlias::try_new(input, aliased.alias.clone());
                with_last_column(LogicalPlan::SubqueryAlias(aliased.map_err(from_datafusion)?))
            }
            LogicalPlan::Aggregate(aggregate) => {
                let mut key = columns(plan.schema());
                key.truncate(key.len() - aggregate.aggr_expr.len());
                (plan.clone(), Origin::Group.id(key))
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                (plan.clone(), Origin::Group.id(columns(plan.schema())))
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                let (left, left_id) = self.identify(&join.left)?;
                let (right, right_id) = self.identify(&join.right)?;
                let joined = plan.with_new_exprs(plan.expressions(), vec![left, right]);
                (joined.map_err(from_datafusion)?, Origin::Join.id(vec![left_id, right_id]))
            }
            LogicalPlan::Union(union) => self.union(union)?,
            LogicalPlan::Values(values) => {
                let numbered = values.values.iter().zip(0i64..);
                let rows = numbered.map(|(row, number)| [row.as_slice(), &[lit(number)]].concat());
                let built =
                    LogicalPlanBuilder::values(rows.collect()).and_then(LogicalPlanBuilder::build);
                let (input, number) = with_last_column(built.map_err(from_datafusion)?);
                let outputs = renamed(columns(input.schema()), plan.schema());
                self.project(input, outputs, Origin::Values.id(vec![number]))?
            }
            LogicalPlan::EmptyRelation(_) => (plan.clone(), Origin::Values.id(vec![lit(0i64)])),
            other => return Err(crate::plan::refuse(other)),
        })
    }

    fn union(&mut self, union: &Union) -> Result<(LogicalPlan, Expr)> {
        let mut branches = Vec::new();
        for (branch, number) in union.inputs.iter().zip(0i64..) {
            let (input, id) = self.identify(branch)?;
            let id = Origin::Union.id(vec![lit(number), id]);
            branches.push(Arc::new(self.project(input, columns(branch.schema()), id)?.0));
        }
        let united = Union::try_new_with_loose_types(branches).map_err(from_datafusion)?;
        let (input, id) = with_last_column(LogicalPlan::Union(united));
        let outputs = renamed(columns(input.schema()), &union.schema);
        self.project(input, outputs, id)
    }
}

fn with_last_column(plan: LogicalPlan) -> (LogicalPlan, Expr) {
    let last = Column::from(plan.schema().qualified_field(plan.schema().fields().len() - 1));
    (plan, Expr::Column(last))
}

/// As many of `expressions` as `schema` has columns, under its names.
fn renamed(expressions: Vec<Expr>, schema: &DFSchema) -> Vec<Expr> {
    let rename =
        |(expression, name): (Expr, Column)| expression.alias_qualified(name.relation, name.name);
    expressions.into_iter().zip(schema.columns()).map(rename).collect()
}
