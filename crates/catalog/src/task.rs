//! Tasks. Their JSON is part of the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_types::Timestamp;

use crate::object::{Id, Kind, Object};

/// An object that is known to be a task. It reads as its [`TaskState`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub id: Id,
    pub object: Arc<Object>,
    state: Arc<TaskState>,
}

impl Task {
    pub fn of(object: &Arc<Object>) -> Option<Self> {
        let Kind::Task(state) = &object.kind else { return None };
        Some(Self { id: object.id, object: object.clone(), state: state.clone() })
    }
}

impl std::ops::Deref for Task {
    type Target = TaskState;

    fn deref(&self) -> &TaskState {
        &self.state
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskState {
    pub definition: TaskDefinition,
    /// Present while it is started.
    pub resumed_on: Option<Timestamp>,
    pub last_suspended: Option<(Timestamp, TaskSuspension)>,
    /// These three are a root's, and concern its whole graph.
    pub version: u64,
    pub committed_on: Option<Timestamp>,
    pub is_edited: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskDefinition {
    /// Properties and session parameters by name, each checked when it was set.
    pub options: BTreeMap<String, String>,
    pub after: Vec<Id>,
    pub finalizes: Option<Id>,
    pub condition: Option<String>,
    pub tests_a_stream: bool,
    pub body: String,
    /// Present if this is an alert, whose action is the body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alert: Option<Alert>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    /// The statement within EXISTS.
    pub condition: String,
    /// Without a schedule: the table whose new rows the condition reads. The alert has an offset in it.
    pub watches: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TaskSuspension {
    UserSuspended,
    SuspendedDueToErrors,
    ChildBecameRoot,
    FinalizerBecameRoot,
    GrantOwnership,
    SchemaOrDatabaseDeleted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskProgress {
    /// How many entries its history has ever had. The rest are a root's.
    pub logged: u64,
    /// When it was last due, whether or not it could run.
    pub last_due: Option<Timestamp>,
    /// Graph runs that have failed since the last success.
    pub failures: u64,
    /// The group and the scheduled time of the last graph run that succeeded.
    pub last_success: Option<(String, Timestamp)>,
}

impl TaskState {
    pub fn is_started(&self) -> bool {
        self.resumed_on.is_some()
    }

    /// A task on its own is a root too.
    pub fn is_root(&self) -> bool {
        self.parents().next().is_none()
    }

    /// Its predecessors, or the root that it finalizes.
    pub fn parents(&self) -> impl Iterator<Item = Id> {
        self.definition.after.iter().copied().chain(self.definition.finalizes)
    }

    pub fn suspend(&mut self, reason: TaskSuspension, now: Timestamp) {
        if self.resumed_on.take().is_some() {
            self.last_suspended = Some((now, reason));
        }
    }
}
