//! Alerts. DROP, SHOW and DESCRIBE are those of every kind.

use snowmelt_types::ObjectName;

use super::{CreateMode, Options};
use crate::Source;

#[derive(Clone, Debug, PartialEq)]
pub enum AlertStatement {
    Create {
        mode: CreateMode,
        name: ObjectName,
        options: Options,
        condition: Source,
        action: Source,
    },
    Alter {
        name: ObjectName,
        if_exists: bool,
        change: AlertChange,
    },
    Execute(ObjectName),
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlertChange {
    Resume,
    Suspend,
    Set(Options),
    Unset(Vec<String>),
    Condition(Source),
    Action(Source),
}
