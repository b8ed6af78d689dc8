//! What the binder asks of the engine.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use snowmelt_functions::{TimeSettings, Typed};
use snowmelt_types::{Column, Error, Namespace, ObjectName, QualifiedName, Result};

use super::computed::Extras;
use super::policy::{Definer, Protection, Reader};
use crate::ast;
use crate::statement::{Files, FormatChoice, ObjectKind, Routine};

pub trait Catalog {
    fn relation(&self, name: &QualifiedName, version: Option<TableVersion>) -> Result<Relation>;

    /// A relation inside `DYNAMIC_TABLE_REFRESH_BOUNDARY(...)`, or beneath a view that is.
    fn boundary(&self, name: &QualifiedName) -> Result<Relation>;

    fn table_function(&self, name: &ObjectName, args: Vec<Argument>) -> Result<Relation>;

    /// A function that depends on the session, such as LAST_QUERY_ID. `None` if there is none.
    fn session_function(&self, name: &str, args: &[ScalarValue]) -> Result<Option<Typed>>;

    /// Asked each time that a table or a view is read, even one that the statement has bound before.
    fn protection(&self, _name: &QualifiedName) -> Result<Protection> {
        Ok(Protection::default())
    }

    /// Asked for each call of an overload, whose name has its types.
    fn call(&self, _function: &QualifiedName) -> Result<Option<Definer>> {
        Ok(None)
    }

    /// Has names looked up with an owner's rights, or else with the reader's. Gives whose they were.
    fn act_as(&self, _owner: Option<String>) -> Option<String> {
        None
    }

    /// Who reads, if that may be asked here.
    fn reader(&self, _is_in_policy: bool) -> Option<Reader> {
        None
    }

    /// Staged files, as the columns `$1` to `$n` and those that say where a row is from.
    fn files(&self, _files: &Files, _format: Option<&FormatChoice>, _n: usize) -> Result<Relation> {
        Err(stage_refused())
    }

    /// `DIRECTORY(@stage)`.
    fn directory(&self, _stage: &QualifiedName) -> Result<Relation> {
        Err(stage_refused())
    }

    /// The value of `:name`, where a block gives it one, or of the session's `$NAME`.
    fn variable(&self, _name: &str) -> Option<Typed> {
        None
    }

    /// Whether a session's query, finding nothing of this name, is to take the one in PUBLIC.
    fn is_only_in_public(&self, _kind: ObjectKind, _name: &QualifiedName) -> bool {
        false
    }

    /// The overloads of a function that a user wrote.
    fn functions(&self, _name: &QualifiedName) -> Result<Vec<Routine>> {
        Ok(Vec::new())
    }

    /// Those that the reader may see in a schema, for a hint after a misspelling.
    fn function_names(&self, _schema: &Namespace) -> Vec<String> {
        Vec::new()
    }

    /// An expression that draws from a sequence.
    fn next_value(&self, _sequence: &QualifiedName) -> Result<Typed> {
        Err(Error::unsupported("NEXTVAL here"))
    }

    /// What the word DEFAULT stands for.
    fn default_value(&self, _table: &QualifiedName, _column: &str) -> Result<Typed> {
        Ok(Typed::null())
    }

    /// Runs a query whose answer decides the columns of another.
    fn run_now(&self, _plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        Err(Error::unsupported(
            "PIVOT by ANY or by a subquery, in a dynamic table or a view whose changes are tracked",
        )
        .with_hint("List the values."))
    }

    /// Whether DEFAULT_NULL_ORDERING is FIRST.
    fn nulls_are_least(&self) -> bool {
        false
    }
}

fn stage_refused() -> Error {
    Error::unsupported("a stage in a dynamic table, or in a view whose changes are tracked")
        .with_hint("Read its files through an external table, or load them with a pipe.")
}

pub enum Relation {
    /// The provider's schema is `columns`, perhaps followed by the hidden row id.
    Table { columns: Vec<Column>, provider: Arc<dyn TableProvider> },
    /// With columns that `*` leaves out.
    Hiding { relation: Box<Relation>, hidden: Vec<String> },
    /// With what its definition adds to the stored columns.
    Extended { relation: Box<Relation>, extras: Extras },
    View {
        query: Box<ast::Query>,
        column_names: Option<Vec<String>>,
        namespace: Namespace,
        /// A materialized view has its own.
        settings: Option<TimeSettings>,
        definer: Definer,
    },
}

/// An evaluated argument of a table function.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: Option<String>,
    pub value: ScalarValue,
}

/// An AT or BEFORE clause, with the CHANGES clause that it belongs to, if any.
#[derive(Clone, Debug, PartialEq)]
pub struct TableVersion {
    pub point: Point,
    pub before: bool,
    pub changes: Option<Changes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub append_only: bool,
    pub end: Option<Point>,
}

/// A point in a table's history.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// TIMESTAMP, OFFSET, STATEMENT or STREAM.
    pub kind: String,
    pub value: ScalarValue,
}
