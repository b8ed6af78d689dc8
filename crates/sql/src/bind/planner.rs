//! The surroundings that a query is bound in, and the rows that binding gives.

use std::collections::HashSet;
use std::rc::Rc;

use datafusion::common::{ScalarValue, TableReference};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use snowmelt_functions::{self as functions, Collation, Context, MAX_NESTED_CASES, Size, Typed};
use snowmelt_types::{ColumnType, Namespace, ObjectName, Result};

use super::cte::Cte;
use super::ledger::Ledger;
use super::subquery::contains_subquery;
use super::{Binder, TableVersion, plan};

/// Each WITH, subquery and view is bound by a changed copy of the planner around it.
#[derive(Clone)]
pub struct Planner<'a> {
    pub binder: &'a Binder<'a>,
    pub ledger: &'a Ledger,
    pub namespace: &'a Namespace,
    /// Later ones hide earlier ones.
    pub ctes: Vec<Rc<Cte>>,
    /// The columns of the enclosing queries, outermost first.
    pub outer: Vec<&'a [Field]>,
    /// The views and functions that are being inlined, outermost first.
    pub views: Vec<TableReference>,
    pub reading: Reading,
    /// The owner of the view or the function that this is in.
    pub invoker: Option<String>,
    /// Whether this is within the recursive SELECT of a CTE.
    pub is_in_recursion: bool,
    /// Those of the function whose body this is.
    pub arguments: Rc<[(String, Typed)]>,
    /// The table whose columns DEFAULT refers to.
    pub written: Option<ObjectName>,
}

/// How a table is read. A view passes this on to its tables.
#[derive(Clone, PartialEq)]
pub enum Reading {
    Current,
    Version(Box<TableVersion>),
    Boundary,
}

/// A plan, and its columns as the user sees them.
///
/// The plan of a query has exactly `fields`, in order. That of a join may order them otherwise.
#[derive(Clone)]
pub struct Rows {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// Its name in the plan.
    pub id: String,
    /// `None` for a column of untyped NULLs.
    pub column_type: Option<ColumnType>,
    pub collation: Option<Collation>,
    pub table: Option<Rc<ObjectName>>,
    /// The `n` of `$n`, or 0.
    pub ordinal: usize,
    /// USING has merged it with another, so only a qualified name reaches it.
    pub merged: bool,
    /// `*` leaves it out.
    pub is_hidden: bool,
}

impl Field {
    pub fn new(name: &str, id: &str, column_type: Option<ColumnType>) -> Self {
        let name = name.into();
        let id = id.into();
        Self {
            name,
            id,
            column_type,
            collation: None,
            table: None,
            ordinal: 0,
            merged: false,
            is_hidden: false,
        }
    }

    /// For a column that holds `value`.
    pub fn holding(name: &str, id: &str, value: &Typed) -> Self {
        Self { collation: value.collation.clone(), ..Self::new(name, id, value.column_type) }
    }

    /// One that no name reaches.
    pub fn unnamed(id: &str, value: &Typed) -> Self {
        Self { merged: true, is_hidden: true, ..Self::holding("", id, value) }
    }

    pub fn value(&self) -> Typed {
        match self.column_type {
            Some(column_type) => {
                Typed::new(plan::column(&self.id), column_type).collated(self.collation.clone())
            }
            None => Typed::null(),
        }
    }
}

impl Rows {
    /// The fields that `*` stands for.
    pub fn visible(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.merged && !field.is_hidden)
    }

    pub fn values(&self) -> Vec<(String, Typed)> {
        self.fields.iter().map(|field| (field.name.clone(), field.value())).collect()
    }
}

pub fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, ColumnType::Boolean)
}

/// The expression to store in a column. Few operators take Arrow's Null type, so none is given it.
pub fn stored(value: Typed) -> Expr {
    match value.column_type {
        Some(_) => value.expr,
        None => lit(ScalarValue::Boolean(None)),
    }
}

/// What a value is grouped and sorted by: a TIMESTAMP_TZ by its instant alone.
pub fn key(value: Typed) -> Result<Expr> {
    match value.column_type {
        Some(_) => functions::comparable(value),
        None => Ok(stored(value)),
    }
}

impl<'a> Planner<'a> {
    pub fn new(binder: &'a Binder<'a>, ledger: &'a Ledger) -> Self {
        Self {
            binder,
            ledger,
            namespace: binder.namespace,
            ctes: Vec::new(),
            outer: Vec::new(),
            views: Vec::new(),
            reading: Reading::Current,
            invoker: None,
            is_in_recursion: false,
            arguments: Rc::default(),
            written: None,
        }
    }

    pub fn writing(&self, table: &ObjectName) -> Self {
        Self { written: Some(table.clone()), ..self.clone() }
    }

    pub fn scalar(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let context = Context { now: self.binder.now, namespace: self.namespace.clone() };
        functions::scalar(name, args, &context)
    }

    /// Projects named values. A column that only passes through keeps its id.
    pub fn output(&self, input: LogicalPlan, values: Vec<(String, Typed)>) -> Result<Rows> {
        let mut fields = Vec::new();
        let mut exprs = Vec::new();
        let mut passed = HashSet::new();
        for (name, value) in values {
            let value = self.for_merging(value)?;
            let id = match &value.expr {
                Expr::Column(column)
                    if column.relation.is_none() && passed.insert(column.clone()) =>
                {
                    column.name.clone()
                }
                _ => self.ledger.fresh_id(&name)?,
            };
            fields.push(Field::holding(&name, &id, &value));
            exprs.push(self.ledger.define_as(id, stored(value))?.aliased());
        }
        Ok(Rows { plan: plan::project(input, exprs)?, fields })
    }

    /// The optimiser merges projections, which would nest this value's CASEs around those beneath.
    fn for_merging(&self, value: Typed) -> Result<Typed> {
        let size = Size::of(&value.expr);
        let nests_deeply = size.cases > 0
            && !contains_subquery(&value.expr)
            && self.ledger.check_expr(&value.expr)?.cases > MAX_NESTED_CASES;
        Ok(value.sealed_if(nests_deeply))
    }

    /// Fields with the given names and types, and ids that are new.
    pub fn fresh_fields<'n>(
        &self,
        columns: impl IntoIterator<Item = (&'n String, Option<ColumnType>)>,
    ) -> Result<Vec<Field>> {
        (columns.into_iter())
            .map(|(name, column_type)| {
                Ok(Field::new(name, &self.ledger.fresh_id(name)?, column_type))
            })
            .collect()
    }

    /// The same rows under new ids, so that they can be joined to themselves. The fields keep all else.
    pub fn renumbered(&self, Rows { plan, fields }: &Rows) -> Result<Rows> {
        let fresh = fields
            .iter()
            .map(|field| Ok(Field { id: self.ledger.fresh_id(&field.name)?, ..field.clone() }));
        let fresh = fresh.collect::<Result<Vec<_>>>()?;
        Ok(Rows {
            plan: self.conform(plan.clone(), fields.iter().map(Field::value), &fresh)?,
            fields: fresh,
        })
    }

    /// Projects each value to the id and the type of the target at its position.
    pub fn conform(
        &self,
        input: LogicalPlan,
        values: impl IntoIterator<Item = Typed>,
        targets: &[Field],
    ) -> Result<LogicalPlan> {
        let exprs = values.into_iter().zip(targets).map(|(value, target)| {
            let expr = match target.column_type {
                Some(column_type) => functions::cast(value, column_type)?.expr,
                None => stored(value),
            };
            Ok(self.ledger.define_as(target.id.clone(), expr)?.aliased())
        });
        plan::project(input, exprs.collect::<Result<Vec<_>>>()?)
    }
}
