//! Warehouses, roles, users, grants and comments.

use std::fmt;
use std::hash::Hash;

use serde::{Deserialize, Serialize};
use snowmelt_types::{ObjectName, OptionValue};

use super::{CreateMode, ObjectKind, Privilege, ShowFilter};

#[derive(Clone, Debug, PartialEq)]
pub enum AccountStatement {
    Create {
        mode: CreateMode,
        object: AccountName,
        options: AccountOptions,
    },
    Alter {
        object: AccountName,
        if_exists: bool,
        action: AccountAction,
    },
    Drop {
        object: AccountName,
        if_exists: bool,
    },
    Describe(AccountName),
    Show(AccountKind, ShowFilter),
    /// Of one category, such as `CATALOG`.
    ShowIntegrations(&'static str, ShowFilter),
    Grant {
        grant: Grant,
        with_option: bool,
    },
    Revoke {
        grant: Grant,
        only_option: bool,
        cascades: bool,
    },
    /// `keeps_grants` is what COPY or REVOKE CURRENT GRANTS says, if either is written.
    Transfer {
        on: Granted,
        role: AccountName,
        keeps_grants: Option<bool>,
    },
    ShowTokens(AccountName),
    ShowGrants(GrantFilter),
    Comment {
        on: Commented,
        if_exists: bool,
        text: String,
    },
}

/// The things of an account that are in no schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AccountKind {
    Warehouse,
    #[default]
    Role,
    DatabaseRole,
    User,
    Integration,
    ExternalVolume,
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
            Self::ExternalVolume => "EXTERNAL_VOLUME",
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
    Set(AccountOptions),
    Unset(Vec<String>),
    Suspend,
    Resume,
    /// On the programmatic access token of this name.
    Token(String, TokenAction),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenAction {
    Add(Vec<(String, OptionValue)>),
    Rotate(Vec<(String, OptionValue)>),
    Set(Vec<(String, OptionValue)>),
    Rename(String),
    Remove,
}

/// What is shown of a password or a key.
pub const HIDDEN: &str = "********";
pub const SECRETS: [&str; 4] = ["PASSWORD", "RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2", "WEBHOOK_URL"];

/// It never prints a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct AccountOptions(pub Vec<(String, OptionValue)>);

impl fmt::Debug for AccountOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hidden = OptionValue::Text(HIDDEN.into());
        f.debug_list()
            .entries(self.0.iter().map(|(name, value)| {
                (
                    name,
                    if SECRETS.contains(&name.as_str()) || super::is_kept_secret(name) {
                        &hidden
                    } else {
                        value
                    },
                )
            }))
            .finish()
    }
}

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
