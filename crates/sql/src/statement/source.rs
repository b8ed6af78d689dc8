//! Sources, and the secrets that they log in with.

use std::fmt;

use snowmelt_types::ObjectName;

use super::{CreateMode, ObjectKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceStatement {
    /// A secret or a source.
    pub kind: ObjectKind,
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: SourceAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceAction {
    /// It has each option that its kind needs.
    Create(CreateMode, SourceOptions),
    Alter(SourceChange),
    Refresh,
}

/// A secret takes only the first two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceChange {
    Set(SourceOptions),
    UnsetComment,
    Rename(ObjectName),
    Suspend,
    Resume,
}

/// Those that were written. It never prints a value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct SourceOptions {
    pub comment: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub database: Option<String>,
    pub publication: Option<String>,
    pub secret: Option<ObjectName>,
    pub tls: Option<bool>,
    pub root_certificate: Option<String>,
}

impl fmt::Debug for SourceOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOptions").finish_non_exhaustive()
    }
}
