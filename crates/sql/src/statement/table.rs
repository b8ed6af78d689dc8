//! Tables, views and sequences.

use snowmelt_types::{ColumnType, ObjectName};

use super::{CreateMode, Modifiers, PointInTime, Properties, Property, Written};
use crate::ast;

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub mode: CreateMode,
    pub modifiers: Modifiers,
    pub name: ObjectName,
    pub source: TableSource,
    /// Those written after a column too.
    pub constraints: Vec<Constraint>,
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
    Like(ObjectName),
    /// FROM SOURCE, with the columns whose types were written.
    Mirror {
        source: ObjectName,
        table: String,
        types: Vec<(String, ColumnType)>,
    },
    /// USING TEMPLATE: a query that describes the columns.
    Template(Box<ast::Query>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDefinition {
    pub name: String,
    pub column_type: ColumnType,
    pub not_null: bool,
    pub comment: Option<String>,
    pub default: Option<ColumnDefault>,
    pub collation: Option<String>,
}

/// Renames, and may retype, the query's column at the same position. A view's has no type, and
/// only a table's can be NOT NULL or have a default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputColumn {
    pub name: String,
    pub column_type: Option<ColumnType>,
    pub not_null: bool,
    pub comment: Option<String>,
    pub default: Option<ColumnDefault>,
    pub collation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnDefault {
    /// The user's text.
    Expression(String),
    /// AUTOINCREMENT or IDENTITY.
    Identity(Numbering),
    /// The user's text for a virtual column, which is computed whenever it is read.
    Virtual(String),
}

/// What was written of a sequence's numbers. An increment is never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numbering {
    pub start: Option<i64>,
    pub increment: Option<i64>,
    pub ordered: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint {
    pub name: Option<String>,
    pub rule: Rule,
    pub rely: bool,
    /// NOVALIDATE: the rows that exist already need not pass a CHECK.
    pub skips_old_rows: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    PrimaryKey(Vec<String>),
    Unique(Vec<String>),
    /// With nothing `referenced`, it is the table's primary key.
    ForeignKey {
        columns: Vec<String>,
        table: ObjectName,
        referenced: Vec<String>,
    },
    /// The user's text.
    Check(String),
}

/// How ALTER and DROP name a constraint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConstraintName {
    Named(String),
    PrimaryKey,
    Unique(Vec<String>),
    ForeignKey(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnAction {
    NotNull(bool),
    /// SET DEFAULT with the user's text, or DROP DEFAULT.
    Default(Option<String>),
    Type(ColumnType),
    Comment(Option<String>),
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
        constraints: Vec<Constraint>,
    },
    AlterColumns(Vec<(String, ColumnAction)>),
    AddConstraint(Constraint),
    DropConstraint(ConstraintName),
    /// With RELY or NORELY, if either is given.
    AlterConstraint(ConstraintName, Option<bool>),
    RenameConstraint {
        from: String,
        to: String,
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
    /// CREATE OR ALTER of a table that exists.
    Become(Box<CreateTable>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub mode: CreateMode,
    pub modifiers: Modifiers,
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
    Secure(bool),
    AlterColumns(Vec<(String, ColumnAction)>),
    Rename(ObjectName),
    Set(Properties),
    Unset(Vec<Property>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreateSequence {
    pub mode: CreateMode,
    pub name: ObjectName,
    pub numbering: Numbering,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterSequence {
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: SequenceAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SequenceAction {
    Rename(ObjectName),
    /// It has no start.
    Set(Numbering, Option<String>),
    UnsetComment,
}
