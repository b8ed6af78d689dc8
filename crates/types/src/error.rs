use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::{nearest, quote_identifier};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a program can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not a statement.
    Syntax,
    /// A database, schema, table, column, function or file does not exist.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The statement is well formed but makes no sense, such as a wrong type or option.
    Invalid,
    /// Valid in Snowflake, perhaps, but not supported here. The message names the feature.
    Unsupported,
    /// A value could not be read, converted or computed.
    Data,
    /// The work was cancelled, or the engine is closed.
    Cancelled,
    /// Another process holds the database, or another transaction a table or a stream.
    Locked,
    /// The database could not be read or written, or memory ran out.
    Storage,
    /// A worker process was lost, cannot be reached, or refused the connection.
    Unavailable,
    /// A fault in Snowmelt.
    Internal,
    /// The role lacks a privilege, or the login was refused.
    Denied,
}

impl ErrorKind {
    /// Snowflake's most general code and SQLSTATE for this kind.
    fn default_code(self) -> (&'static str, &'static str) {
        match self {
            Self::Syntax => ("001003", "42000"),
            Self::NotFound => ("002003", "42S02"),
            Self::AlreadyExists => ("002002", "42710"),
            Self::Invalid => ("001008", "22023"),
            Self::Unsupported => ("000002", "0A000"),
            Self::Data => ("100038", "22000"),
            Self::Cancelled => ("000604", "57014"),
            Self::Locked => ("000625", "57014"),
            Self::Storage => ("000603", "58030"),
            Self::Unavailable => ("000603", "08006"),
            Self::Denied => ("003001", "42501"),
            Self::Internal => ("000603", "XX000"),
        }
    }
}

/// A place in a script. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Position {
    /// The line, from 1.
    pub line: u64,
    /// The character within the line, from 1.
    pub column: u64,
}

impl Position {
    /// The given line and column.
    #[doc(hidden)]
    pub const fn new(line: u64, column: u64) -> Self {
        Self { line, column }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// The expression and the row that an error came from. It holds users' values, so it is shown only to
/// those who may read all of `reads`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trace {
    pub text: String,
    /// The ids of the objects that the statement read or called.
    pub reads: BTreeSet<u64>,
}

/// An error as plain, comparable data, so that a dataflow can retract one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    code: String,
    sqlstate: String,
    message: String,
    position: Option<Position>,
    hint: Option<String>,
    #[serde(skip)]
    trace: Option<Trace>,
    /// What the caller may see of the trace.
    #[serde(skip)]
    detail: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (code, sqlstate) = kind.default_code();
        Self(Box::new(Details {
            kind,
            code: code.into(),
            sqlstate: sqlstate.into(),
            message: message.into(),
            position: None,
            hint: None,
            trace: None,
            detail: None,
        }))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("Internal error: {message}"))
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "The statement was cancelled.")
    }

    /// Refuses `feature` by name.
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("Unsupported feature: {feature}."))
    }

    /// The error for a payload that `catch_unwind` caught.
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::internal(text.unwrap_or("a panic without a message"))
    }

    #[must_use]
    pub fn with_code(mut self, code: &str, sqlstate: &str) -> Self {
        self.0.code = code.into();
        self.0.sqlstate = sqlstate.into();
        self
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the known name that is nearest to one that was not found.
    #[must_use]
    pub fn suggesting(self, written: &str, known: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let Some(name) = nearest(written, known) else { return self };
        let question = format!("Did you mean {}?", quote_identifier(name.as_ref()));
        self.with_hint(match name.as_ref().eq_ignore_ascii_case(written) {
            true => format!("{question} A name is read in capitals unless it is quoted."),
            false => question,
        })
    }

    /// For an error that leaves its owner's definition, whose reader may not know the names that the owner does.
    #[must_use]
    pub fn without_suggestion(mut self) -> Self {
        self.0.hint.take_if(|hint| hint.starts_with("Did you mean "));
        self
    }

    #[must_use]
    pub fn with_trace(mut self, trace: Option<Trace>) -> Self {
        self.0.trace = trace;
        self
    }

    /// Has `show` say what the caller is told of the trace.
    #[must_use]
    pub fn disclosed(mut self, show: impl FnOnce(&Trace) -> String) -> Self {
        self.0.detail = self.0.trace.as_ref().map(show);
        self
    }

    /// Replaces the position, or removes one that points into some other text.
    #[must_use]
    pub fn at(mut self, position: impl Into<Option<Position>>) -> Self {
        self.0.position = position.into();
        self
    }

    /// Sets the position unless a more exact one is known.
    #[must_use]
    pub fn or_at(mut self, position: Position) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    /// Puts `context: ` before the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn code(&self) -> &str {
        &self.0.code
    }

    pub fn sqlstate(&self) -> &str {
        &self.0.sqlstate
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn trace(&self) -> Option<&Trace> {
        self.0.trace.as_ref()
    }

    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.code(), self.sqlstate(), self.message())?;
        if let Some(position) = self.position() {
            write!(f, " (at {position})")?;
        }
        if let Some(hint) = self.hint() {
            write!(f, " Hint: {hint}")?;
        }
        self.detail().map_or(Ok(()), |detail| write!(f, "\n{detail}"))
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => match inner.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(other) => Self::internal(other),
            },
            ArrowError::DivideByZero => Self::data("Division by zero").with_code("100051", "22012"),
            ArrowError::CastError(message)
            | ArrowError::ParseError(message)
            | ArrowError::ComputeError(message)
            | ArrowError::ArithmeticOverflow(message) => Self::data(message),
            ArrowError::OffsetOverflowError(_) => {
                Self::data("One batch of rows holds more than 2 GB of text")
            }
            other => Self::internal(other),
        }
    }
}
