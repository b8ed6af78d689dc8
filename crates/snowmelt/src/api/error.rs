use std::fmt;

use snowmelt_types::{ErrorKind, Position};

/// The result of a call to Snowmelt.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement or a call failed. Match on [`kind`](Self::kind), and show it with `Display`.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(pub(crate) snowmelt_types::Error);

impl Error {
    /// What went wrong, in terms that a program can act on.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// Six digits: Snowflake's code where it is known, and otherwise one for the kind.
    pub fn code(&self) -> &str {
        self.0.code()
    }

    /// The five characters of the SQLSTATE.
    pub fn sqlstate(&self) -> &str {
        self.0.sqlstate()
    }

    /// What happened, without the code, the position or the hint.
    pub fn message(&self) -> &str {
        self.0.message()
    }

    /// Where in the script it happened.
    pub fn position(&self) -> Option<Position> {
        self.0.position()
    }

    /// What may mend it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
