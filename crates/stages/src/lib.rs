//! Users' files: where they are, and how their rows are read.
//!
//! Every stage and URL comes down to a local directory or a bucket. What an object has taken in is part of the
//! catalog, and commits with the rows, so a crash can neither lose a file nor load it twice.
//!
//! This crate is internal; programs use `snowmelt`.

pub mod draft;
pub mod file;
pub mod location;
pub mod policy;
pub mod roots;
pub mod rows;
pub mod time_inputs;

use std::fmt::Display;
use std::path::Path;

use snowmelt_types::{Error, ErrorKind, Result, sync_directory};

const ABSENT: &str = "091003";

pub fn failed(action: &str, what: impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::Storage, format!("Could not {action} '{what}': {cause}."))
}

/// Makes a file's name durable, with those of its directories, which may be new too.
pub fn sync_name(file: &Path) -> Result<()> {
    let synced = file.ancestors().skip(1).try_for_each(sync_directory);
    synced.map_err(|cause| failed("write", file.display(), cause))
}

/// The error for a stage whose directory is not there, or whose URL stands for none.
fn absent(problem: String) -> Error {
    Error::new(ErrorKind::NotFound, problem).with_code(ABSENT, "22000")
}

/// A script may set such a stage up before its files have arrived.
pub fn is_absent(error: &Error) -> bool {
    error.code() == ABSENT
}
