//! Dynamic tables.

use std::time::Duration;

use snowmelt_types::ObjectName;

use super::{CreateMode, OutputColumn, PointInTime, Properties, Property, Written};
use crate::ast;

/// Has a target lag exactly when its scheduler is not disabled.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateDynamicTable {
    pub mode: CreateMode,
    pub transient: bool,
    pub name: ObjectName,
    pub columns: Vec<OutputColumn>,
    pub options: DynamicTableOptions,
    pub refresh_mode: RefreshMode,
    pub initialize: Option<Initialize>,
    pub cluster_by: Vec<Written<ast::Expr>>,
    pub body: DynamicBody,
    pub backfill: Option<(ObjectName, Option<PointInTime>)>,
    /// START AT.
    pub start: Option<PointInTime>,
    pub is_materialized_view: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DynamicBody {
    Query(Written<ast::Query>),
    /// The text of REFRESH USING, which is an INSERT or a MERGE into SELF.
    Dml(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CloneDynamicTable {
    pub mode: CreateMode,
    pub transient: bool,
    pub name: ObjectName,
    pub source: ObjectName,
    pub point: Option<PointInTime>,
    pub options: DynamicTableOptions,
}

/// The options that both CREATE and ALTER ... SET take. A lag never comes with
/// [`Scheduler::Disable`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DynamicTableOptions {
    pub target_lag: Option<TargetLag>,
    pub scheduler: Option<Scheduler>,
    pub warehouse: Option<String>,
    pub initialization_warehouse: Option<String>,
    pub frozen_where: Option<Written<ast::Expr>>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetLag {
    Downstream,
    /// Not yet checked against the account's minimum, whose error quotes `text`.
    Interval {
        duration: Duration,
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Enable,
    Disable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RefreshMode {
    #[default]
    Auto,
    Full,
    Incremental,
    Adaptive,
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Initialize {
    OnCreate,
    OnSchedule,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AlterDynamicTable {
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: DynamicTableAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DynamicTableAction {
    Suspend,
    Resume,
    Rename(ObjectName),
    Swap(ObjectName),
    /// Empty for DROP CLUSTERING KEY.
    ClusterBy(Vec<Written<ast::Expr>>),
    /// `None` for UNSET COMMENT.
    CommentOnColumns(Vec<(String, Option<String>)>),
    Set(DynamicTableOptions),
    Unset(Vec<DynamicTableProperty>),
}

/// An option that UNSET can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DynamicTableProperty {
    InitializationWarehouse,
    FrozenWhere,
    Common(Property),
}

/// `ALTER DYNAMIC TABLE a, b REFRESH`. Two of the names may still resolve to one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refresh {
    pub names: Vec<ObjectName>,
    pub if_exists: bool,
}
