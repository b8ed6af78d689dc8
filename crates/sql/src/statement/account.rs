//! Warehouses, roles, users, grants and comments.

use std::fmt;

use serde::{Deserialize, Serialize};
use snowmelt_types::{ObjectName, OptionValue};

use super::{CreateMode, ObjectKind, Privilege, ShowFilter};

#[derive(Clone, Debug, PartialEq)]
pub enum AccountStatement {
    Create { mode: CreateMode, object: AccountName, options: Vec<(String, OptionValue)> },
    Alter { object: AccountName, if_exists: bool, action: AccountAction },
    Drop { object: AccountName, if_exists: bool },
    Describe(AccountName),
    Show(AccountKind, ShowFilter),
    Grant { grant: Grant, with_option: bool },
    Revoke { grant: Grant, only_option: bool },
    Transfer { on: Granted, role: AccountName, keeps_grants: bool },
    ShowGrants(GrantFilter),
    Comment { on: Commented, if_exists: bool, text: String },
}

/// The things of an account that are recorded and shown, and have no effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AccountKind {
    Warehouse,
    #[default]
    Role,
    DatabaseRole,
    User,
    Integration,
    ResourceMonitor,
    /// A database that every Snowflake account has. It does not exist here, but can be granted on.
    #[serde(rename = "DATABASE")]
    SharedDatabase,
}

impl AccountKind {
    pub fn is_role(self) -> bool {
        matches!(self, Self::Role | Self::DatabaseRole)
    }
}

impl fmt::Display for AccountKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Warehouse => "WAREHOUSE",
            Self::Role => "ROLE",
            Self::DatabaseRole => "DATABASE_ROLE",
            Self::User => "USER",
            Self::Integration => "INTEGRATION",
            Self::ResourceMonitor => "RESOURCE_MONITOR",
            Self::SharedDatabase => "DATABASE",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountName {
    pub kind: AccountKind,
    /// Only a database role can have one.
    pub database: Option<String>,
    /// Empty where ALTER means the session's own warehouse or user.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountAction {
    Rename(AccountName),
    /// A secret's value has been replaced by [`HIDDEN`].
    Set(Vec<(String, OptionValue)>),
    Unset(Vec<String>),
    Suspend,
    Resume,
}

/// Stands for a password or a key, which never leaves the parser.
pub const HIDDEN: &str = "********";

/// Whatever can be granted or commented on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Account,
    AccountObject(AccountName),
    /// A routine's name has the types of its arguments.
    Named {
        kind: ObjectKind,
        name: ObjectName,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commented {
    Subject(Subject),
    Column(ObjectName, String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// To be granted a role is to have USAGE on it.
    pub privileges: Vec<Privilege>,
    pub on: Vec<Granted>,
    pub grantee: AccountName,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Granted {
    One(Subject),
    /// The objects of a kind that a database or a schema holds now, or else will be given.
    Many {
        /// Such as `DYNAMIC_TABLE`. It may be one of which there can be none here.
        kind: String,
        within: Subject,
        is_future: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GrantFilter {
    On(Subject),
    /// The session's user, if none is named.
    To(Option<AccountName>),
    Of(AccountName),
    FutureIn(Subject),
    FutureTo(AccountName),
}
