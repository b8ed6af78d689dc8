//! Tables and views.

use snowmelt_types::{ColumnType, ObjectName};

use super::{CreateMode, PointInTime, Properties, Property, Written};
use crate::ast;

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub mode: CreateMode,
    pub transient: bool,
    pub name: ObjectName,
    pub source: TableSource,
    pub cluster_by: Vec<Written<ast::Expr>>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableSource {
    /// At least one column, and no two with one name.
    Columns(Vec<ColumnDefinition>),
    /// AS SELECT. The list of columns is empty if none was written.
    Query {
        columns: Vec<OutputColumn>,
        query: Box<ast::Query>,
    },
    Clone {
        source: ObjectName,
        point: Option<PointInTime>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDefinition {
    pub name: String,
    pub column_type: ColumnType,
    pub not_null: bool,
    pub comment: Option<String>,
}

/// Renames, and may retype, the query's column at the same position. A view's has no type, and
/// only a table's can be NOT NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputColumn {
    pub name: String,
    pub column_type: Option<ColumnType>,
    pub not_null: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AlterTable {
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: TableAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableAction {
    AddColumns {
        columns: Vec<ColumnDefinition>,
        if_not_exists: bool,
    },
    DropColumns {
        columns: Vec<String>,
        if_exists: bool,
    },
    RenameColumn {
        from: String,
        to: String,
    },
    Rename(ObjectName),
    Swap(ObjectName),
    /// Empty for DROP CLUSTERING KEY.
    ClusterBy(Vec<Written<ast::Expr>>),
    Set(Properties),
    Unset(Vec<Property>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub mode: CreateMode,
    pub name: ObjectName,
    pub columns: Vec<OutputColumn>,
    pub properties: Properties,
    pub query: Written<ast::Query>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterView {
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: ViewAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ViewAction {
    Rename(ObjectName),
    Set(Properties),
    Unset(Vec<Property>),
}
