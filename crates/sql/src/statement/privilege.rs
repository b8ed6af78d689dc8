//! What a role can be allowed to do to an object. Its text is part of the stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ObjectKind;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Privilege {
    /// Each that the object has.
    All,
    /// Whichever makes the object visible. It is asked for, and never granted.
    Any,
    CreateDatabaseRole,
    Delete,
    Insert,
    Modify,
    Monitor,
    Operate,
    Ownership,
    Read,
    References,
    Select,
    Truncate,
    Update,
    Usage,
    Write,
    Create(ObjectKind),
    /// Any other, by its text.
    Other(String),
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::All => "ALL",
            Self::Any => "any privilege",
            Self::CreateDatabaseRole => "CREATE DATABASE ROLE",
            Self::Delete => "DELETE",
            Self::Insert => "INSERT",
            Self::Modify => "MODIFY",
            Self::Monitor => "MONITOR",
            Self::Operate => "OPERATE",
            Self::Ownership => "OWNERSHIP",
            Self::Read => "READ",
            Self::References => "REFERENCES",
            Self::Select => "SELECT",
            Self::Truncate => "TRUNCATE",
            Self::Update => "UPDATE",
            Self::Usage => "USAGE",
            Self::Write => "WRITE",

            Self::Create(kind) => return write!(f, "CREATE {kind}"),
            Self::Other(text) => text,
        })
    }
}

impl From<String> for Privilege {
    fn from(text: String) -> Self {
        use Privilege::*;
        let plain = [
            All,
            CreateDatabaseRole,
            Delete,
            Insert,
            Modify,
            Monitor,
            Operate,
            Ownership,
            Read,
            References,
            Select,
            Truncate,
            Update,
            Usage,
            Write,
        ];
        let mut known = plain.into_iter().chain(ObjectKind::ALL.iter().copied().map(Create));
        known.find(|privilege| privilege.to_string() == text).unwrap_or(Other(text))
    }
}

impl From<Privilege> for String {
    fn from(privilege: Privilege) -> Self {
        privilege.to_string()
    }
}

impl From<&str> for Privilege {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
