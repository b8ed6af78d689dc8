//! Procedures, and the blocks of Snowflake Scripting.
//!
//! The names of variables and labels are in capitals, quoted or not.

use snowmelt_types::{Column, ColumnType, ObjectName, Position};

use super::{CreateMode, Modifiers};
use crate::ast;
pub use crate::parse::Fragment;

#[derive(Clone, Debug, PartialEq)]
pub struct CreateRoutine {
    pub mode: CreateMode,
    pub modifiers: Modifiers,
    pub name: ObjectName,
    pub routine: Routine,
    /// The user's text of the routine, from its list of arguments to the end of its body.
    pub text: String,
}

/// A procedure or a function, without its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Routine {
    pub parameters: Vec<RoutineParameter>,
    pub returns: Returns,
    pub not_null: bool,
    /// A NULL argument gives NULL, and the body does not run.
    pub strict: bool,
    pub immutable: bool,
    pub comment: Option<String>,
    pub as_caller: bool,
    pub copies_grants: bool,
    /// Without its quotes: a block, or for a function an expression or a query.
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RoutineParameter {
    pub name: String,
    pub column_type: ColumnType,
    pub is_out: bool,
    pub default: Option<ast::Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Returns {
    Value(ColumnType),
    /// Any columns, if none are listed.
    Table(Vec<Column>),
}

/// A type without its length or precision, which do not tell overloads apart.
pub fn type_family(column_type: ColumnType) -> String {
    column_type.to_string().chars().take_while(|c| *c != '(').collect()
}

/// An overload's name in the catalog, such as `P(NUMBER, VARCHAR)`.
pub fn overload_name(name: &str, types: impl IntoIterator<Item = ColumnType>) -> String {
    format!("{name}({})", Vec::from_iter(types.into_iter().map(type_family)).join(", "))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: ObjectName,
    pub arguments: Vec<ast::Expr>,
    /// One for each argument, or none.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExecuteImmediate {
    pub text: ast::Expr,
    pub using: Vec<ast::Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub declarations: Vec<Step>,
    pub body: Vec<Step>,
    pub handlers: Vec<Handler>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Handler {
    /// Declared exceptions, STATEMENT_ERROR, EXPRESSION_ERROR or OTHER.
    pub catches: Vec<String>,
    pub continues: bool,
    pub body: Vec<Step>,
}

/// A statement or a declaration of a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub at: Position,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Sql {
        statement: Fragment,
        into: Vec<String>,
    },
    Block(Block),
    Variable {
        name: String,
        column_type: Option<ColumnType>,
        value: Option<Fragment>,
    },
    Cursor {
        name: String,
        rows: RowSource,
    },
    ResultSet {
        name: String,
        statement: Option<Fragment>,
    },
    Exception {
        name: String,
        code: i32,
        message: String,
    },
    /// A bare call of SYSTEM$LOG or one of its kin.
    Log(Fragment),
    Assign {
        name: String,
        value: Fragment,
    },
    /// IF, or CASE.
    Branch {
        operand: Option<Fragment>,
        arms: Vec<(Fragment, Vec<Step>)>,
        otherwise: Vec<Step>,
    },
    Loop {
        kind: LoopKind,
        body: Vec<Step>,
        label: Option<String>,
    },
    Break(Option<String>),
    Continue(Option<String>),
    Open {
        cursor: String,
        using: Vec<Fragment>,
    },
    Fetch {
        cursor: String,
        into: Vec<String>,
    },
    Close(String),
    Raise(Option<String>),
    Return(Option<Fragment>),
    ReturnTable(String),
    ReturnCursor(String),
    Null,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowSource {
    Query(Fragment),
    /// A result set or, in FOR, also a cursor.
    Named(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum LoopKind {
    Forever,
    While(Fragment),
    Until(Fragment),
    Count { counter: String, reverse: bool, from: Fragment, to: Fragment },
    Rows { row: String, rows: RowSource },
}
