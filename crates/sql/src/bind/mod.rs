//! Binds a query: names and types are resolved, and out comes a plan with Snowflake's meaning.
//!
//! A `Planner` walks the relational clauses, and a `Scope` binds the expressions of one SELECT.
//! Typing is left to `snowmelt_functions`. Four things hold for every plan:
//!
//! - Each clause was honoured or refused by name, since AST structs are destructured in full.
//! - DataFusion resolves no user's name. Columns are called `NAME#n`, numbered in binding order.
//! - It holds no subquery: `decorrelate` has made joins of them.
//! - It is plain and deterministic: nothing is optimised, and each table is scanned whole, under a
//!   projection that hides its row id. A large or shared part stands behind a scan: see `sharing`.
//!
//! ```text
//! SELECT a, SUM(b) AS s      Projection: A#1, SUM#3
//! FROM t GROUP BY 1            Filter: SUM#3 > 1
//! HAVING s > 1                   Aggregate: groupBy=[A#1], aggr=[sum(B#2) AS SUM#3]
//!                                  Projection: D.S.T.A AS A#1, D.S.T.B AS B#2
//!                                    TableScan: D.S.T
//! ```

mod arithmetic;
mod call;
mod catalog;
mod computation;
mod computed;
mod connect_by;
mod constant;
mod cte;
mod decorrelate;
mod dependencies;
mod dml;
mod errors;
mod expr;
mod flatten;
mod frame;
mod from;
mod function_names;
mod group;
mod guard;
mod input_order;
mod join;
mod join_rules;
mod lambda;
mod ledger;
mod literal;
mod match_recognize;
mod measures;
mod merge;
mod multi_insert;
mod order;
mod parents;
mod paths;
mod pivot;
mod plan;
mod planner;
mod policy;
mod predicate;
mod query;
mod recursion;
mod sample;
mod scope;
mod select;
mod select_list;
mod semi_structured;
mod session;
mod set_operation;
mod sharing;
mod short_circuit;
mod sorts;
mod staged;
mod state;
mod subquery;
mod user_function;
mod values;
mod version;
mod window;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan};
use snowmelt_functions::{TimeSettings, Typed, from_datafusion};
use snowmelt_types::{
    Column, ColumnType, Namespace, ObjectName, Result, Timestamp, with_deep_stack,
};

use self::ledger::Ledger;
use self::planner::{Field, Planner};
use self::scope::Scope;
use crate::ast;
use crate::statement::Insert;

pub use self::catalog::{Argument, Catalog, Changes, Point, Relation, TableVersion};
pub use self::computation::Computation;
pub use self::computed::{ComputedColumn, Extras};
pub use self::constant::{compile, evaluate, reads_nothing};
pub(crate) use self::cte::recursive_terms;
pub use self::decorrelate::subquery_behind;
pub(crate) use self::from::boundary_argument;
pub use self::function_names::{function_names, is_session_function, misspelt_table_function};
pub use self::guard::{guard_terms, map_join_filter};
pub use self::join_rules::null_safe_keys;
pub use self::merge::{BoundMerge, Change, Clause, NewRow};
pub use self::multi_insert::{BoundMultiInsert, Route};
pub use self::parents::view_parents;
pub use self::policy::{AppliedPolicy, Definer, Protection, Reader, discreet};
pub use self::sample::GENERATED_ROW;
pub use self::session::unset_variable;
pub use self::short_circuit::short_circuit;
pub(crate) use self::staged::stage_text;
pub use self::staged::{RowValues, highest_field};
pub use self::state::session_state;
pub use self::version::LAST_REFRESH;

/// What a statement is bound against.
pub struct Binder<'a> {
    pub catalog: &'a dyn Catalog,
    pub namespace: &'a Namespace,
    pub now: Timestamp,
    pub settings: &'a TimeSettings,
    /// The value of each `?`, in order.
    pub parameters: &'a [ScalarValue],
}

#[derive(Debug)]
pub struct BoundQuery {
    /// Gives `columns` by position, in their Arrow forms, under internal names.
    pub plan: LogicalPlan,
    /// Names may repeat.
    pub columns: Vec<Column>,
    /// That of each column.
    pub collations: Vec<Option<String>>,
}

/// The rows that an UPDATE or a DELETE touches.
#[derive(Debug)]
pub struct RowsToChange {
    /// Gives all old columns, the row id, and then each new value.
    pub plan: LogicalPlan,
    /// For each new value, the position of its column in the table.
    pub assigned: Vec<usize>,
}

impl Binder<'_> {
    pub fn query(&self, query: &ast::Query) -> Result<BoundQuery> {
        self.with_planner(|planner| {
            let rows = planner.query(query)?;
            let columns: Vec<_> = (rows.fields.iter())
                .map(|field| {
                    Column::new(&field.name, field.column_type.unwrap_or(ColumnType::TEXT))
                })
                .collect();
            let collations =
                rows.fields.iter().map(|it| Some(it.collation.as_ref()?.name().into())).collect();
            Ok(BoundQuery { plan: planner.assign(rows, &columns)?, columns, collations })
        })
    }

    /// The source of an INSERT, with each column converted to its target.
    pub fn insert(&self, insert: &Insert, targets: &[Column]) -> Result<LogicalPlan> {
        self.with_planner(|planner| {
            planner.writing(&insert.table).rows_to_insert(&insert.query, targets)
        })
    }

    /// The same for a table that is being made.
    pub fn query_into(&self, query: &ast::Query, targets: &[Column]) -> Result<BoundQuery> {
        let plan = self.with_planner(|planner| planner.rows_to_insert(query, targets))?;
        Ok(BoundQuery { plan, columns: targets.to_vec(), collations: vec![None; targets.len()] })
    }

    pub fn rows_to_change(
        &self,
        table: &ast::TableFactor,
        assignments: &[ast::Assignment],
        selection: Option<&ast::Expr>,
    ) -> Result<RowsToChange> {
        self.with_planner(|planner| {
            planner.changing(table)?.rows_to_change(table, assignments, selection)
        })
    }

    /// A predicate on one row of `columns`, and the schema that it is evaluated against.
    pub fn condition_over(
        &self,
        (columns, collations): (&[Column], &[(String, String)]),
        condition: &ast::Expr,
    ) -> Result<(Expr, DFSchemaRef)> {
        let mut fields: Vec<_> = (columns.iter().zip(1..))
            .map(|(column, ordinal)| Field {
                ordinal,
                ..Field::new(&column.name, &column.name, Some(column.column_type))
            })
            .collect();
        computed::collate_fields(&mut fields, collations)?;
        let predicate = self.with_planner(|planner| {
            Scope::new(planner, &fields).row_condition(condition, "this condition")
        })?;
        if subquery::contains_subquery(&predicate) {
            return Err(errors::refusal("a subquery in this condition", errors::start(condition)));
        }
        let schema = Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>());
        Ok((predicate, Arc::new(DFSchema::try_from(schema).map_err(from_datafusion)?)))
    }

    /// Binds a table or a view, only so that the catalog is asked for all that it reads.
    pub fn look_up(&self, name: ObjectName) -> Result<()> {
        self.with_planner(|planner| planner.read(name, None, None).map(drop))
    }

    /// The value of an expression that reads no table. An untyped NULL is `ScalarValue::Null`.
    pub fn constant(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        self.with_planner(|planner| planner.constant(expr))
    }

    /// An expression that reads no table, for [`evaluate`].
    pub fn scalar(&self, expr: &ast::Expr) -> Result<Typed> {
        self.with_planner(|planner| Scope::new(planner, &[]).row_value(expr, "this expression"))
    }

    fn with_planner<T>(&self, bind: impl FnOnce(&Planner<'_>) -> Result<T>) -> Result<T> {
        with_deep_stack(|| self.settings.within(|| bind(&Planner::new(self, &Ledger::default()))))
    }
}
