//! The record of a run of a task or of a graph. Its JSON is part of the stored format.

use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, QualifiedName, Timestamp, Trace};

use crate::object::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunLog {
    Tasks,
    Graphs,
}

impl RunLog {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tasks => "task_runs",
            Self::Graphs => "task_graph_runs",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RunStatus {
    Scheduled,
    Executing,
    Succeeded,
    Failed,
    FailedAndAutoSuspended,
    Cancelled,
    Skipped,
}

impl RunStatus {
    pub fn is_error(self) -> bool {
        matches!(self, Self::Failed | Self::FailedAndAutoSuspended | Self::Cancelled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunCause {
    #[serde(rename = "SCHEDULE")]
    Schedule,
    #[serde(rename = "EXECUTE_TASK")]
    Execute,
    #[serde(rename = "MANUAL RETRY")]
    ManualRetry,
    #[serde(rename = "AUTOMATIC RETRY")]
    AutomaticRetry,
    #[serde(rename = "TRIGGER")]
    Trigger,
}

/// One attempt at one run of a graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunAttempt {
    pub root: Id,
    pub version: u64,
    /// These three stay the same through retries.
    pub group: String,
    pub first_scheduled: Timestamp,
    /// The group and the scheduled time of the last success before the first attempt.
    pub last_success: Option<(String, Timestamp)>,
    pub number: u64,
    pub cause: RunCause,
    pub config: Option<String>,
}

/// A run of a task, or of a graph under the name of its root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRecord {
    pub log: RunLog,
    pub task: Id,
    pub name: QualifiedName,
    pub attempt: RunAttempt,
    pub status: RunStatus,
    pub scheduled: Timestamp,
    pub started: Option<Timestamp>,
    pub completed: Option<Timestamp>,
    pub next_scheduled: Option<Timestamp>,
    /// With the name of the task that it happened in.
    pub error: Option<(String, Failure)>,
    pub body: Option<String>,
    pub condition: Option<String>,
    pub query_id: Option<String>,
    pub return_value: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_alert: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition_query_id: Option<String>,
}

impl RunRecord {
    pub fn new(
        log: RunLog,
        task: Id,
        name: QualifiedName,
        attempt: RunAttempt,
        at: Timestamp,
    ) -> Self {
        Self {
            log,
            task,
            name,
            attempt,
            status: RunStatus::Scheduled,
            scheduled: at,
            started: None,
            completed: None,
            next_scheduled: None,
            error: None,
            body: None,
            condition: None,
            query_id: None,
            return_value: None,
            is_alert: false,
            condition_query_id: None,
        }
    }

    pub fn end(&mut self, status: RunStatus, failure: Failure) {
        self.status = status;
        self.error = Some((self.name.name.clone(), failure));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), trace: None }
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self { trace: error.trace().cloned(), ..Self::new(error.code(), error.message()) }
    }
}
