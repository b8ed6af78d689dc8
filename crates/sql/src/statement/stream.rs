//! Streams.

use snowmelt_types::ObjectName;

use super::{CreateMode, ObjectKind, PointInTime};

#[derive(Clone, Debug, PartialEq)]
pub struct CreateStream {
    pub mode: CreateMode,
    pub name: ObjectName,
    /// The keyword after ON: any kind of table, a view, or a stage for its directory.
    pub source_kind: ObjectKind,
    pub source: ObjectName,
    pub point: Option<PointInTime>,
    /// Never set on a dynamic table.
    pub append_only: bool,
    /// INSERT_ONLY, on anything but an external table.
    pub insert_only: bool,
    pub show_initial_rows: bool,
    pub comment: Option<String>,
    pub copies_grants: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterStream {
    pub name: ObjectName,
    pub if_exists: bool,
    /// `None` for UNSET COMMENT.
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloneStream {
    pub mode: CreateMode,
    pub name: ObjectName,
    pub source: ObjectName,
    pub copies_grants: bool,
}
