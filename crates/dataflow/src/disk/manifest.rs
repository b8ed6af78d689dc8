//! The file that makes a checkpoint: a line with a checksum, and JSON that says where each chunk is.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::errors::Errors;
use crate::plan::IndexKey;

const FILE: &str = "manifest";
const DRAFT: &str = "manifest.new";

/// Raise it with any change to how chunks are encoded, hashed or ordered.
const FORMAT: u32 = 3;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub plan: u128,
    pub clock: Option<i64>,
    pub in_cluster: Option<u64>,
    pub errors: Errors,
    /// What the dataflow's owner says of the state.
    pub metadata: String,
    /// For each worker.
    pub workers: Vec<Vec<ListedArrangement>>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedArrangement {
    pub index: Option<IndexKey>,
    pub runs: Vec<ListedRun>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedRun {
    pub id: u64,
    pub bytes: usize,
    pub may_retract: bool,
    pub chunks: Vec<ListedChunk>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedChunk {
    pub file: u64,
    pub start: usize,
    pub length: usize,
    pub checksum: u64,
    pub rows: usize,
    pub last_key: u64,
}

/// Another release may compute otherwise, and another processor may lay out numbers otherwise.
fn heading(json: &str) -> String {
    let release = env!("CARGO_PKG_VERSION");
    let processor = std::env::consts::ARCH;
    format!("snowmelt {release} {processor} state {FORMAT} {:016x}", xxh3_64(json.as_bytes()))
}

impl Manifest {
    pub fn read(directory: &Path) -> io::Result<Option<Self>> {
        let text = match fs::read_to_string(directory.join(FILE)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        match text.split_once('\n') {
            Some((first, json)) if first == heading(json) => Ok(serde_json::from_str(json)?),
            _ => Err(io::Error::other("its manifest is damaged, or from another release")),
        }
    }

    pub fn write(&self, directory: &Path) -> io::Result<()> {
        let json = serde_json::to_string(self)?;
        fs::create_dir_all(directory)?;
        fs::write(directory.join(DRAFT), format!("{}\n{json}", heading(&json)))?;
        fs::rename(directory.join(DRAFT), directory.join(FILE))
    }

    /// One that stays does no harm: its files will be missing. An older release kept its chunks here too.
    pub fn remove(directory: &Path) {
        drop(fs::remove_dir_all(directory));
    }

    pub fn chunks(&self) -> impl Iterator<Item = &ListedChunk> {
        self.workers.iter().flatten().flat_map(|it| &it.runs).flat_map(|run| &run.chunks)
    }
}
