//! What the binder asks of the engine.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use snowmelt_functions::Typed;
use snowmelt_types::{Column, Namespace, ObjectName, QualifiedName, Result};

use crate::ast;

pub trait Catalog {
    fn relation(&self, name: &QualifiedName, version: Option<TableVersion>) -> Result<Relation>;

    /// A relation inside `DYNAMIC_TABLE_REFRESH_BOUNDARY(...)`, or beneath a view that is.
    fn boundary(&self, name: &QualifiedName) -> Result<Relation>;

    fn table_function(&self, name: &ObjectName, args: Vec<Argument>) -> Result<Relation>;

    /// A function that depends on the session, such as LAST_QUERY_ID. `None` if there is none.
    fn session_function(&self, name: &str, args: &[ScalarValue]) -> Result<Option<Typed>>;

    /// The value of `:name`, where a block gives it one.
    fn variable(&self, _name: &str) -> Option<Typed> {
        None
    }
}

pub enum Relation {
    /// The provider's schema is `columns`, perhaps followed by the hidden row id.
    Table {
        columns: Vec<Column>,
        provider: Arc<dyn TableProvider>,
    },
    View {
        query: Box<ast::Query>,
        column_names: Option<Vec<String>>,
        namespace: Namespace,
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
