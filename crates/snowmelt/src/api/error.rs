use std::fmt;

use snowmelt_types::{ErrorKind, Position};

use super::report::RefreshReport;

/// The result of a call to Snowmelt.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement or a call failed. Match on [`kind`](Self::kind), and show it with `Display`.
#[derive(Clone)]
pub struct Error {
    pub(crate) cause: snowmelt_types::Error,
    pub(crate) report: Option<Box<RefreshReport>>,
}

impl Error {
    pub(crate) fn new(cause: snowmelt_types::Error) -> Self {
        Self { cause, report: None }
    }

    /// What went wrong, in terms that a program can act on.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// Six digits: Snowflake's code where it is known, and otherwise one for the kind.
    pub fn code(&self) -> &str {
        self.cause.code()
    }

    /// The five characters of the SQLSTATE.
    pub fn sqlstate(&self) -> &str {
        self.cause.sqlstate()
    }

    /// What happened, without the code, the position, the hint or the detail.
    pub fn message(&self) -> &str {
        self.cause.message()
    }

    /// Where in the script it happened.
    pub fn position(&self) -> Option<Position> {
        self.cause.position()
    }

    /// What may mend it.
    pub fn hint(&self) -> Option<&str> {
        self.cause.hint()
    }

    /// For a value that could not be computed: lines of text that name the expression, its output column, its
    /// values and their source rows. They are for people, and their wording may change.
    pub fn detail(&self) -> Option<&str> {
        self.cause.detail()
    }

    /// The tables that a failed [`Session::refresh`](crate::Session::refresh) did refresh, if any.
    pub fn refreshed(&self) -> Option<&RefreshReport> {
        self.report.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
