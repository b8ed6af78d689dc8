//! The request ids of the SQL API that have been taken, so that none runs twice.
//!
//! The API has no sessions, so a request can be resent across a restart. An id is therefore on disk
//! before its statement starts. There are two files of 16-byte digests; when the newer is full, it
//! replaces the older.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use uuid::Uuid;

use super::Job;
use crate::access::digest;
use crate::failure::{Failure, Result};
use crate::private_file::{failed, sync_directory_of};

const IDS_IN_A_FILE: usize = 500_000;

type Key = [u8; 16];
/// With the id of the job, if it was started by this process.
type Generation = HashMap<Key, Option<Uuid>>;

pub struct RequestLog(Mutex<Files>);

struct Files {
    path: PathBuf,
    file: Arc<File>,
    newer: Generation,
    older: Generation,
    capacity: usize,
    /// The jobs that have an id here, but may not have been started yet.
    starting: HashMap<Key, Weak<Job>>,
}

pub enum Claim {
    New,
    Starting(Arc<Job>),
    Started(String),
    BeforeRestart,
}

fn older_path(path: &Path) -> PathBuf {
    path.with_extension("old")
}

fn read(path: &Path) -> io::Result<Generation> {
    match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Generation::new()),
        bytes => Ok(bytes?.as_chunks().0.iter().map(|key| (*key, None)).collect()),
    }
}

fn open_to_append(path: &Path) -> io::Result<Arc<File>> {
    let file = File::options().create(true).append(true).open(path)?;
    drop_torn_end(&file)?;
    sync_directory_of(path);
    Ok(Arc::new(file))
}

fn drop_torn_end(file: &File) -> io::Result<()> {
    let size = size_of::<Key>() as u64;
    file.set_len(file.metadata()?.len() / size * size)
}

impl RequestLog {
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join("requests");
        let open = || {
            let newer = read(&path)?;
            let older = read(&older_path(&path))?;
            let file = open_to_append(&path)?;
            let path = path.clone();
            let starting = HashMap::new();
            Ok(Files { path, file, newer, older, capacity: IDS_IN_A_FILE, starting })
        };
        open()
            .map(|files| Self(files.into()))
            .map_err(|cause: io::Error| failed("open", &path, cause))
    }

    /// Gives an id to `job`, unless it is taken. If it was not, `start` is called once that is
    /// durable. This blocks.
    pub fn claim(
        &self,
        request_id: &str,
        job: &Arc<Job>,
        is_void: impl Fn(&str) -> bool,
        start: impl FnOnce(),
    ) -> Result<Claim> {
        let whole = digest(request_id.to_ascii_lowercase());
        let key: Key = std::array::from_fn(|index| whole[index]);
        let mut files = self.0.lock();
        // As in Snowflake, a request that failed may be tried again.
        if let Some(claim) =
            files.find(&key).filter(|it| !matches!(it, Claim::Started(id) if is_void(id)))
        {
            return Ok(claim);
        }
        let file = files.append(key, job);
        drop(files);
        // Outside the lock, so that requests share their syncs.
        let synced = file.and_then(|file| file.sync_data()).map(|()| start());
        let mut files = self.0.lock();
        files.starting.remove(&key);
        synced.map(|()| Claim::New).map_err(|cause| {
            files.newer.remove(&key);
            let failure: Failure = failed("write", &files.path, cause);
            job.refuse(failure.clone());
            failure
        })
    }
}

impl Files {
    fn find(&self, key: &Key) -> Option<Claim> {
        if let Some(job) = self.starting.get(key).and_then(Weak::upgrade) {
            return Some(Claim::Starting(job));
        }
        let job = self.newer.get(key).or(self.older.get(key))?;
        Some(job.map_or(Claim::BeforeRestart, |id| Claim::Started(id.to_string())))
    }

    fn append(&mut self, key: Key, job: &Arc<Job>) -> io::Result<Arc<File>> {
        if self.newer.len() >= self.capacity {
            if self.path.exists() {
                fs::rename(&self.path, older_path(&self.path))?;
            }
            self.file = open_to_append(&self.path)?;
            self.older = std::mem::take(&mut self.newer);
        }
        self.file.write_all(&key).inspect_err(|_| drop(drop_torn_end(&self.file)))?;
        self.newer.insert(key, job.id.parse().ok());
        self.starting.insert(key, Arc::downgrade(job));
        Ok(self.file.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Style;

    fn is_new(log: &RequestLog, id: &str) -> bool {
        let mut has_started = false;
        log.claim(
            id,
            &Job::new("", Style::Text, Default::default()),
            |_| false,
            || has_started = true,
        )
        .unwrap();
        has_started
    }

    #[test]
    fn ids_outlast_a_full_file_and_a_torn_write() {
        let directory = tempfile::tempdir().unwrap();
        let log = RequestLog::open(directory.path()).unwrap();
        log.0.lock().capacity = 2;
        assert!(["a", "b", "c", "d", "e"].iter().all(|id| is_new(&log, id)));
        assert!(["c", "d", "e"].iter().all(|id| !is_new(&log, id)));
        log.0.lock().file.write_all(b"torn").unwrap();

        assert!(is_new(&RequestLog::open(directory.path()).unwrap(), "f"));
        let log = RequestLog::open(directory.path()).unwrap();
        assert_eq!(["c", "e", "f", "a"].map(|id| is_new(&log, id)), [false, false, false, true]);
    }
}
