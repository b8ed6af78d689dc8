//! Masking and row access policies.

use snowmelt_types::{Column, ColumnType, ObjectName};

use super::{CreateMode, ObjectKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyStatement {
    Create(CreatePolicy),
    Alter {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        action: PolicyAction,
    },
    /// The ALTER of a table or a view that changes which policies it has.
    Attach {
        table: ObjectName,
        if_exists: bool,
        changes: Vec<PolicyChange>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreatePolicy {
    pub kind: ObjectKind,
    pub mode: CreateMode,
    pub name: ObjectName,
    pub parameters: Vec<Column>,
    pub returns: ColumnType,
    pub body: String,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyAction {
    Rename(ObjectName),
    Body(String),
    Comment(Option<String>),
}

/// `column` is the one that is masked. A row access policy has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyChange {
    Add { policy: ObjectName, column: Option<String>, arguments: Vec<String>, replaces: bool },
    Remove { policy: Option<ObjectName>, column: Option<String> },
}
