//! Stages and what reads or writes their files: COPY, pipes and external tables.

use snowmelt_types::{ColumnMatch, ColumnType, Error, ObjectName, OptionValue, Result};

use super::{CreateMode, Modifiers, ObjectKind, Written};
use crate::ast;

/// `NAME = value`, with no name twice.
pub type Options = Vec<(String, OptionValue)>;

#[derive(Clone, Debug, PartialEq)]
pub enum FileStatement {
    CreateFileFormat(CreateFileFormat),
    CreateStage(CreateStage),
    CreatePipe(CreatePipe),
    CreateExternalTable(CreateExternalTable),
    Alter(AlterFileObject),
    AlterIcebergTable(super::AlterIcebergTable),
    Load(Load),
    Unload(Unload),
    Put(Put),
    Get { files: Files, directory: String },
    List(Files),
    Remove(Files),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    Stage(ObjectName),
    /// `@%table`
    Table(ObjectName),
    /// `@~`
    User,
    /// A URL or a local path, which is the whole location.
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub root: Root,
    /// What the paths of its files start with.
    pub prefix: String,
    /// How a COPY is to reach a URL.
    pub access: super::AccessOptions,
}

/// Some of the files in a location.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Files {
    pub location: Location,
    pub pattern: Option<String>,
    /// FILES, which wins over the pattern unless it is empty.
    pub names: Vec<String>,
}

impl From<Location> for Files {
    fn from(location: Location) -> Self {
        Self { location, pattern: None, names: Vec::new() }
    }
}

/// FILE_FORMAT. The options are laid over those of the named format. Their meaning is not checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FormatChoice {
    pub name: Option<ObjectName>,
    pub options: Options,
}

impl FormatChoice {
    pub fn named(name: ObjectName) -> Self {
        Self { name: Some(name), options: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreateFileFormat {
    pub modifiers: Modifiers,
    pub mode: CreateMode,
    pub name: ObjectName,
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreateStage {
    pub modifiers: Modifiers,
    pub mode: CreateMode,
    pub name: ObjectName,
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreatePipe {
    pub mode: CreateMode,
    pub name: ObjectName,
    pub settings: Settings,
    pub load: Written<Load>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateExternalTable {
    pub mode: CreateMode,
    pub name: ObjectName,
    pub columns: Vec<VirtualColumn>,
    pub partition_by: Vec<String>,
    pub files: Files,
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VirtualColumn {
    pub name: String,
    pub column_type: ColumnType,
    pub value: Written<ast::Expr>,
    pub not_null: bool,
    pub comment: Option<String>,
}

/// The options that were written, in CREATE or after SET. Each kind of object has some of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub comment: Option<String>,
    pub format: Option<FormatChoice>,
    pub url: Option<String>,
    pub integration: Option<String>,
    pub access: super::AccessOptions,
    pub copy_options: Option<Options>,
    pub has_directory: Option<bool>,
    /// AUTO_REFRESH or AUTO_INGEST.
    pub is_automatic: Option<bool>,
    pub refreshes_on_create: Option<bool>,
    pub is_paused: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterFileObject {
    pub kind: ObjectKind,
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: FileAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileAction {
    Rename(ObjectName),
    Set(Settings),
    UnsetComment,
    /// Of the files whose paths go on with this.
    Refresh(String),
}

/// COPY INTO a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub table: ObjectName,
    pub columns: Vec<String>,
    /// FROM TABLE(DATA_SOURCE(TYPE => 'STREAMING')). It then has no files.
    pub is_streaming: bool,
    pub files: Files,
    pub transform: Option<Transform>,
    pub format: Option<FormatChoice>,
    /// Each is one that [`LoadOptions`] takes.
    pub options: Options,
    /// INCLUDE_METADATA: a column of the table, and the one of the files that fills it.
    pub metadata: Vec<(String, String)>,
    pub validation: Option<Validation>,
}

/// `SELECT values FROM @stage alias`
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub values: Vec<ast::Expr>,
    pub alias: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validation {
    Errors,
    Rows(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnError {
    AbortStatement,
    Continue,
    /// At this many bad rows.
    SkipFile(u64),
    /// Above this percentage of bad rows.
    SkipFileShare(f64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    pub on_error: Option<OnError>,
    pub column_match: ColumnMatch,
    pub size_limit: Option<u64>,
    pub is_forced: bool,
    pub purges: bool,
    pub truncates: bool,
    pub returns_failed_only: bool,
}

impl LoadOptions {
    /// False if there is no such option.
    pub fn set(&mut self, name: &str, value: &OptionValue) -> Result<bool> {
        let invalid = |expected: &str| {
            Error::invalid(format!("Invalid value {value} for {name}: expected {expected}."))
        };
        let flag = || value.as_boolean().ok_or_else(|| invalid("TRUE or FALSE"));
        let word = value.as_text().unwrap_or_default().to_ascii_uppercase();
        match name {
            "ON_ERROR" => {
                let expected =
                    "ABORT_STATEMENT, CONTINUE, SKIP_FILE, SKIP_FILE_n or 'SKIP_FILE_n%'";
                self.on_error = Some(on_error(&word).ok_or_else(|| invalid(expected))?);
            }
            "MATCH_BY_COLUMN_NAME" => {
                self.column_match = match &*word {
                    "CASE_SENSITIVE" => ColumnMatch::CaseSensitive,
                    "CASE_INSENSITIVE" => ColumnMatch::CaseInsensitive,
                    "NONE" => ColumnMatch::ByPosition,
                    _ => return Err(invalid("CASE_SENSITIVE, CASE_INSENSITIVE or NONE")),
                }
            }
            "SIZE_LIMIT" if word == "NULL" => self.size_limit = None,
            "SIZE_LIMIT" => {
                let bytes = value.as_number().and_then(|bytes| bytes.try_into().ok());
                self.size_limit = Some(bytes.ok_or_else(|| invalid("a number of bytes"))?);
            }
            "FORCE" => self.is_forced = flag()?,
            "PURGE" => self.purges = flag()?,
            "TRUNCATECOLUMNS" => self.truncates = flag()?,
            "ENFORCE_LENGTH" => self.truncates = !flag()?,
            "RETURN_FAILED_ONLY" => self.returns_failed_only = flag()?,
            // A file is remembered for as long as it exists, so none is uncertain.
            "LOAD_UNCERTAIN_FILES" => drop(flag()?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn on_error(word: &str) -> Option<OnError> {
    match (word, word.strip_prefix("SKIP_FILE_")) {
        ("ABORT_STATEMENT", _) => Some(OnError::AbortStatement),
        ("CONTINUE", _) => Some(OnError::Continue),
        ("SKIP_FILE", _) => Some(OnError::SkipFile(1)),
        (_, limit) => match limit?.strip_suffix('%') {
            Some(share) => share
                .parse()
                .ok()
                .filter(|it| (0.0..=100.0).contains(it))
                .map(OnError::SkipFileShare),
            None => limit?.parse().ok().filter(|rows| *rows > 0).map(OnError::SkipFile),
        },
    }
}

/// COPY INTO a location.
#[derive(Clone, Debug, PartialEq)]
pub struct Unload {
    pub location: Location,
    pub query: Box<ast::Query>,
    pub format: Option<FormatChoice>,
    pub partition_by: Option<ast::Expr>,
    pub has_header: bool,
    pub overwrites: bool,
    pub is_single: bool,
    pub max_file_size: Option<u64>,
    pub includes_query_id: bool,
    pub is_detailed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Put {
    /// Its last part may hold `*` and `?`.
    pub path: String,
    pub location: Location,
    pub compresses: bool,
    pub overwrites: bool,
}
