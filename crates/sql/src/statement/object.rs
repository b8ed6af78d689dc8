//! Databases and schemas, and what the statements on every kind of object share.

use snowmelt_types::ObjectName;

use super::ObjectKind;
use crate::ast;

/// What CREATE does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateMode {
    /// It fails.
    New,
    IfNotExists,
    OrReplace,

    OrAlter,
}

/// The words between CREATE and the kind of object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub transient: bool,
    pub temporary: bool,
    pub secure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaName {
    pub database: Option<String>,
    pub name: String,
}

/// What DROP or UNDROP names. UNDROP never names a view or a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    Database(String),
    Schema(SchemaName),
    InSchema(ObjectKind, ObjectName),
}

/// The properties that were written. Views have no retention, and databases and schemas no
/// change tracking.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// Those that a CREATE gives to the table or to its columns.
    pub policies: Vec<super::PolicyChange>,
    /// Present if a CREATE says ICEBERG.
    pub iceberg: Option<Box<super::IcebergOptions>>,
    pub comment: Option<String>,
    /// DATA_RETENTION_TIME_IN_DAYS, at most 90.
    pub retention_days: Option<u32>,
    /// MAX_DATA_EXTENSION_TIME_IN_DAYS, at most 90.
    pub max_extension_days: Option<u32>,
    pub change_tracking: Option<bool>,
    /// COPY GRANTS, of the object that is replaced.
    pub copies_grants: bool,
    /// WITH MANAGED ACCESS, of a schema.
    pub managed_access: bool,
    pub row_timestamp: Option<bool>,
    pub schema_evolution: Option<bool>,
    /// Options that cannot change a result, each with its value as SQL.
    pub recorded: Vec<(&'static str, String)>,
}

/// One of the [`Properties`], as UNSET names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Comment,
    RetentionDays,
    MaxExtensionDays,
    ChangeTracking,
    RowTimestamp,
    SchemaEvolution,
    Recorded(&'static str),
}

/// `AT (anchor => value)` or `BEFORE (anchor => value)` outside a query.
#[derive(Clone, Debug, PartialEq)]
pub struct PointInTime {
    pub before: bool,
    pub anchor: Anchor,
    pub value: Box<ast::Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Timestamp,
    Offset,
    Statement,
    Stream,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateDatabase {
    pub mode: CreateMode,
    pub transient: bool,
    pub name: String,
    pub source: Option<String>,
    pub point: Option<PointInTime>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateSchema {
    pub mode: CreateMode,
    pub transient: bool,
    pub name: SchemaName,
    pub source: Option<SchemaName>,
    pub point: Option<PointInTime>,
    pub properties: Properties,
}

/// ALTER DATABASE or ALTER SCHEMA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterContainer {
    pub object: Object,
    pub if_exists: bool,
    pub action: ContainerAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContainerAction {
    Rename(Object),
    Swap(Object),
    ManageAccess(bool),
    Set(Properties),
    Unset(Vec<Property>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DropObject {
    pub is_materialized_view: bool,
    pub object: Object,
    pub if_exists: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Describe {
    pub kind: ObjectKind,
    pub name: ObjectName,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Show {
    pub kind: ShowKind,
    pub terse: bool,
    pub filter: ShowFilter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShowFilter {
    pub like: Option<String>,
    pub scope: Option<ShowScope>,
    pub starts_with: Option<String>,
    pub limit: Option<usize>,
    /// The name in `LIMIT n FROM 'name'`.
    pub from: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShowKind {
    Objects(ObjectKind),
    /// SHOW OBJECTS: tables and views.
    Relations,
    Columns,
    PrimaryKeys,
    UniqueKeys,
    ImportedKeys,
    ExportedKeys,
    Parameters,
    Variables,
    IcebergTables,
    Channels,
    MaterializedViews,
    Locks,
    Transactions,
}

/// The IN clause of SHOW. Without a name it means the current database or schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShowScope {
    Account,
    Database(Option<String>),
    Schema(Option<SchemaName>),
    /// A table or a view, for its columns, its keys or its parameters.
    Table(ObjectName),
    /// For its parameters.
    Task(ObjectName),
    /// For its channels.
    Pipe(ObjectName),
}
