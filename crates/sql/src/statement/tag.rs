//! Tags, and giving them values on other objects.

use snowmelt_types::ObjectName;

use super::{CreateMode, Subject};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreateTag {
    pub mode: CreateMode,
    pub name: ObjectName,
    /// Empty if it takes any.
    pub allowed_values: Vec<String>,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterTag {
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: TagAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TagAction {
    Rename(ObjectName),
    Allow(Vec<String>),
    Disallow(Vec<String>),
    AllowAny,
    Comment(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetTags {
    pub on: Subject,
    pub if_exists: bool,
    pub changes: Vec<TagChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagChange {
    pub column: Option<String>,
    pub tag: ObjectName,
    /// `None` for UNSET.
    pub value: Option<String>,
}
