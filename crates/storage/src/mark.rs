//! The time of the last commit, kept outside SQLite.
//!
//! SQLite takes a damaged or missing log for one that a crash cut short, and quietly goes back to an
//! earlier state. The mark shows that up. It is written after a commit is durable and is never synced,
//! so it may be behind the truth, but never ahead.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use snowmelt_types::{Result, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use crate::directory::DATABASE_FILE;
use crate::disk::damaged;

const FILE: &str = "last-commit";

pub(crate) struct Mark {
    path: PathBuf,
    file: Mutex<Option<File>>,
}

fn line(at: Timestamp) -> String {
    format!("{:20} {:016x}\n", at.0, xxh3_64(&at.0.to_le_bytes()))
}

impl Mark {
    pub fn new(directory: &Path) -> Self {
        Self { path: directory.join(FILE), file: Mutex::default() }
    }

    /// Fails if a later commit was once made.
    pub fn check(&self, last_commit: Option<Timestamp>) -> Result<()> {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        let marked = text.split_whitespace().next().and_then(|at| at.parse().ok()).map(Timestamp);
        if marked.filter(|at| line(*at) == text) <= last_commit {
            return Ok(());
        }
        let cause = "its last commits are missing, or its -wal file is damaged";
        Err(damaged(DATABASE_FILE, cause).with_hint(format!(
            "Restore the directory from a backup. To go on without them, delete the file {FILE}."
        )))
    }

    /// A failure only leaves it behind.
    pub fn set(&self, at: Timestamp) {
        let mut file = self.file.lock();
        let open =
            || File::options().write(true).create(true).truncate(false).open(&self.path).ok();
        *file = file.take().or_else(open);
        if let Some(file) = &mut *file {
            drop(file.rewind().and_then(|()| file.write_all(line(at).as_bytes())));
        }
    }
}
