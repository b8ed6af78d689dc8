//! A session's own state.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use snowmelt_catalog::{DEFAULT_DATABASE, DEFAULT_ROLE, DEFAULT_SCHEMA, Id};
use snowmelt_functions::TimeSettings;
use snowmelt_types::{Namespace, Timestamp};

use super::custom_refresh::CustomSources;
use super::login::Login;
use super::results::Results;
use super::settings::Settings;
use super::tasks::graph_run::GraphRun;
use super::tasks::task_run::TaskRun;
use super::temporary::Temporaries;
use super::transaction::{Scopes, Transaction};
use super::variables::SessionVariables;

/// What lasts from one statement to the next.
pub struct SessionState {
    pub namespace: Namespace,
    pub login: Login,
    /// In a task, a pipe or a procedure that runs as its owner, whose role the user need not hold.
    pub has_owners_rights: bool,
    /// Unless access control is enforced, the roles need not exist.
    pub role: String,
    pub secondary_roles: Vec<String>,
    pub warehouse: Option<String>,
    pub settings: Settings,
    /// Those of the object whose work this session does, which prevail over all others.
    pub defined_settings: Option<TimeSettings>,
    /// The refresh whose statement this session runs.
    pub custom_refresh: Option<Arc<CustomSources>>,
    /// While an alert on new data runs its condition: its table, of which only the rows added in this time are read.
    pub new_rows: Option<(Id, Range<Timestamp>)>,
    pub variables: SessionVariables,
    pub temporaries: Temporaries,
    pub transaction: Option<Transaction>,
    pub scopes: Scopes,
    pub results: Results,
    pub base_directory: PathBuf,
    pub on_progress: Option<Arc<dyn Fn(LoadProgress) + Send + Sync>>,
    /// Whether the caller's files are on another machine.
    pub is_remote: bool,
    /// The run of a task that this session is for.
    pub task: Option<Arc<TaskRun>>,
    /// What EXECUTE TASK started, and this session is yet to wait for.
    pub unfinished: Vec<Arc<GraphRun>>,
}

impl Default for SessionState {
    fn default() -> Self {
        Self {
            namespace: Namespace {
                database: Some(DEFAULT_DATABASE.into()),
                schema: Some(DEFAULT_SCHEMA.into()),
            },
            login: Login::default(),
            has_owners_rights: false,
            role: DEFAULT_ROLE.into(),
            secondary_roles: Vec::new(),
            warehouse: None,
            settings: Settings::default(),
            defined_settings: None,
            custom_refresh: None,
            new_rows: None,
            variables: SessionVariables::new(),
            temporaries: Temporaries::default(),
            transaction: None,
            scopes: Scopes::default(),
            results: Results::default(),
            base_directory: PathBuf::new(),
            on_progress: None,
            is_remote: false,
            task: None,
            unfinished: Vec::new(),
        }
    }
}

/// How far a COPY INTO has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LoadProgress {
    /// The rows read so far.
    pub rows: u64,
    /// How much of the files has been read, as they are on disk.
    pub bytes_read: u64,
    /// The size of the files.
    pub bytes_total: u64,
}
