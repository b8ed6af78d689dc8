//! Stages, file formats, pipes, external tables, and the files that each has taken in. Their JSON is
//! part of the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_functions::TimeSettings;
use snowmelt_sql::statement::{AccessOptions, Options};
use snowmelt_types::{Error, Namespace, QualifiedName, Timestamp, quote_identifier};

use crate::object::{Id, Layout, Object};

/// A named format, with options laid over it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub name: Option<QualifiedName>,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// `None` if its files are in the database's directory. A local path is absolute.
    pub url: Option<String>,
    pub integration: Option<String>,
    #[serde(default, skip_serializing_if = "AccessOptions::is_empty")]
    pub access: AccessOptions,
    pub format: Format,
    pub copy_options: Options,
    pub has_directory: bool,
    pub is_automatic: bool,
    /// Of its directory table, which is stored, and empty, even while it is not enabled.
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipe {
    /// Its COPY, as the user wrote it.
    pub text: String,
    pub namespace: Namespace,
    pub is_automatic: bool,
    pub is_paused: bool,
    /// If its bucket could not be listed when it was created: the time before which files are not new to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlisted_before: Option<Timestamp>,
    /// Its rows come through channels, and not from files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_streaming: bool,
    /// Those of the session that defined it.
    #[serde(default = "TimeSettings::utc", skip_serializing_if = "TimeSettings::is_default")]
    pub settings: TimeSettings,
    /// Only shown back.
    pub integration: Option<String>,
}

/// Its rows are stored like any table's, and a refresh brings them in line with the files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExternalTable {
    pub stage: QualifiedName,
    pub prefix: String,
    pub pattern: Option<String>,
    pub format: Option<Format>,
    /// The expression of each column between VALUE and the two of metadata.
    pub values: Vec<String>,
    pub namespace: Namespace,
    /// Only shown back.
    pub partition_by: Vec<String>,
    /// Those of the session that defined it.
    #[serde(default = "TimeSettings::utc", skip_serializing_if = "TimeSettings::is_default")]
    pub settings: TimeSettings,
    pub is_automatic: bool,
    pub layout: Layout,
}

/// The last time that a table, a pipe or a directory took in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadRecord {
    /// Where the rows went.
    pub table: Id,
    /// The stage or the URL, and the file's name in it.
    pub place: String,
    pub file: String,
    pub size: u64,
    /// It changes whenever the file does, and the checksum only if its bytes do.
    pub stamp: String,
    pub checksum: String,
    pub at: Timestamp,
    pub status: LoadStatus,
    pub rows_parsed: u64,
    pub rows_loaded: u64,
    pub errors_seen: u64,
    pub error_limit: u64,
    pub first_error: Option<FileError>,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadStatus {
    Loaded,
    PartiallyLoaded,
    Failed,
    /// It was there before its pipe, and waits for a REFRESH.
    Earlier,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileError {
    pub message: String,
    pub line: Option<u64>,
    pub character: Option<u64>,
    pub column: Option<String>,
}

/// A change to what an object remembers. A file's key says where it is, whichever stage leads there.
#[derive(Clone)]
pub enum LoadRecordChange {
    Remember(Id, String, Arc<LoadRecord>),
    Forget(Id, String),
    ForgetAll(Id),
}

impl LoadRecord {
    pub fn is_loaded(&self) -> bool {
        matches!(self.status, LoadStatus::Loaded | LoadStatus::PartiallyLoaded)
    }
}

pub fn no_directory(stage: &Object) -> Error {
    let name = quote_identifier(stage.short_name());
    Error::invalid(format!("The stage {name} has no directory table."))
        .with_hint(format!("Run ALTER STAGE {name} SET DIRECTORY = (ENABLE = TRUE)."))
}

pub const FILENAME: &str = "METADATA$FILENAME";
pub const ROW_NUMBER: &str = "METADATA$FILE_ROW_NUMBER";
