//! What went wrong, how the user is told, and the exit status that follows.

use std::fmt;
use std::io::{self, Write};

use snowmelt_server::MessageParts;

use crate::output::printable;

/// What a shell reports for a process that SIGINT ended.
pub const INTERRUPTED_STATUS: u8 = 130;
/// Likewise for SIGPIPE. Success would hide that the rest of the script never ran.
const CLOSED_PIPE_STATUS: u8 = 141;

/// Why a statement has no answer.
#[derive(Debug)]
pub struct Failure {
    pub code: String,
    pub sqlstate: String,
    pub message: String,
    pub hint: Option<String>,
    pub detail: Option<String>,
    pub script: Option<String>,
    /// The line and column.
    pub position: Option<(u64, u64)>,
}

impl Failure {
    fn new(code: &str, sqlstate: &str, message: &str) -> Self {
        Self {
            code: code.into(),
            sqlstate: sqlstate.into(),
            message: message.into(),
            hint: None,
            detail: None,
            script: None,
            position: None,
        }
    }

    pub fn cancelled() -> Self {
        Self::new("000604", "57014", "The statement was cancelled.")
    }

    pub fn invalid_utf8(position: (u64, u64)) -> Self {
        Self {
            hint: Some("Save the script as UTF-8.".into()),
            position: Some(position),
            ..Self::new("001003", "42000", "The text is not valid UTF-8.")
        }
    }
}

impl From<snowmelt::Error> for Failure {
    fn from(error: snowmelt::Error) -> Self {
        Self {
            hint: error.hint().map(String::from),
            detail: error.detail().map(String::from),
            position: error.position().map(|position| (position.line, position.column)),
            ..Self::new(error.code(), error.sqlstate(), error.message())
        }
    }
}

impl From<snowmelt_server::Failure> for Failure {
    fn from(failure: snowmelt_server::Failure) -> Self {
        let whole = Self::new(&failure.code, &failure.sql_state, &failure.message);
        let Some(parts) = failure.parts else { return whole };
        let MessageParts { message, hint, detail } = *parts;
        Self { message, hint, detail, position: failure.line.zip(failure.column), ..whole }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {} ({}): {}", self.code, self.sqlstate, self.message)?;
        let position = self.position.map(|(line, column)| format!("line {line}, column {column}"));
        match (&self.script, position) {
            (Some(script), Some(position)) => write!(f, "\n  at {script}, {position}")?,
            (Some(script), None) => write!(f, "\n  in {script}")?,
            (None, Some(position)) => write!(f, "\n  at {position}")?,
            (None, None) => {}
        }
        self.detail
            .iter()
            .flat_map(|it| it.lines())
            .try_for_each(|line| write!(f, "\n  {line}"))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

/// Why work ended without success.
#[derive(Debug)]
pub enum Stop {
    /// A statement failed, and the user has been told.
    Failed,
    Interrupted,
    /// Nobody reads the answers any more.
    ClosedPipe,
    /// Something other than a statement failed, and the user has yet to be told.
    Fatal(String),
}

impl Stop {
    pub fn fatal(message: impl fmt::Display) -> Self {
        Self::Fatal(format!("error: {message}"))
    }

    pub fn from_output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::fatal(format!("Cannot write the output: {cause}")),
        }
    }

    pub fn report(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::Interrupted => INTERRUPTED_STATUS,
            Self::ClosedPipe => CLOSED_PIPE_STATUS,
            Self::Fatal(text) => {
                tell(text);
                1
            }
        }
    }
}

impl From<snowmelt::Error> for Stop {
    fn from(error: snowmelt::Error) -> Self {
        Self::Fatal(Failure::from(error).to_string())
    }
}

impl From<snowmelt_server::Failure> for Stop {
    fn from(failure: snowmelt_server::Failure) -> Self {
        Self::fatal(failure.message)
    }
}

/// Why an answer is incomplete.
pub enum Cut {
    Failure(Failure),
    Stop(Stop),
}

impl From<Failure> for Cut {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<snowmelt::Error> for Cut {
    fn from(error: snowmelt::Error) -> Self {
        Self::Failure(error.into())
    }
}

impl From<Stop> for Cut {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<io::Error> for Cut {
    fn from(cause: io::Error) -> Self {
        Self::Stop(Stop::from_output(cause))
    }
}

/// Writes to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn tell(message: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}
