use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use snowmelt_types::Result;

use super::file::{Appender, ChunkFile, Extent, failed};
use super::manifest::{ListedArrangement, ListedChunk, ListedRun, Manifest};
use crate::data::{Chunk, Gauge, IndexGauges, Page, Run, encode};
use crate::render::SavedArrangement;
use crate::sizes;
use crate::{Memory, SavedState};

pub(super) type Files = HashMap<u64, Arc<ChunkFile>>;

/// The directory of one dataflow and its successors, with at most one checkpoint. There must be only
/// one `CheckpointStore` for a directory. All its methods block.
pub struct CheckpointStore {
    directory: PathBuf,
    spill_config: SpillConfig,
    checkpoint: Mutex<Option<Checkpoint>>,
}

/// Where a dataflow's chunks may lie.
#[derive(Clone, Debug)]
pub struct SpillConfig {
    pub memory: Arc<Memory>,
    pub directory: PathBuf,
    pub indexes: Arc<IndexGauges>,
}

struct Checkpoint {
    manifest: Manifest,
    files: Files,
}

impl CheckpointStore {
    /// `known` has the files that other checkpoints name, and gets ours. The directory need not exist.
    pub(super) fn open(directory: PathBuf, spill_config: SpillConfig, known: &mut Files) -> Self {
        let manifest = Manifest::read(&directory).unwrap_or_else(|error| {
            tracing::info!(directory = %directory.display(), %error, "dropped a checkpoint");
            None
        });
        if manifest.is_none() {
            Manifest::remove(&directory);
        }
        let mut files = Files::default();
        for name in manifest.iter().flat_map(Manifest::chunks).map(|chunk| chunk.file) {
            let new = || ChunkFile::new(&spill_config.directory, name);
            files.insert(name, Arc::clone(known.entry(name).or_insert_with(new)));
        }
        files.values().for_each(|file| file.keep());
        let checkpoint = manifest.map(|manifest| Checkpoint { manifest, files }).into();
        Self { directory, spill_config, checkpoint }
    }

    /// For a dataflow that spills here.
    pub(crate) fn gauge(&self) -> Gauge {
        Gauge::within(self.spill_config.clone())
    }

    /// The checkpoint and its metadata. No chunk is read or verified until a dataflow needs it.
    pub fn read(&self) -> Option<(SavedState, String)> {
        let checkpoint = self.checkpoint.lock();
        let gauge = self.gauge();
        let Checkpoint { manifest, files } = checkpoint.as_ref()?;
        let arrangement = |&ListedArrangement { index, ref runs }: &_| {
            let gauge = index.map_or(gauge.clone(), |key| gauge.of_index(key));
            let page = |&ListedChunk { file, start, length, checksum, rows, last_key }: &_| {
                let file = Arc::clone(&files[&file]);
                let extent = Extent { file, start, length, checksum, is_sound: false.into() };
                (Page::saved(Arc::new(extent), rows, gauge.charge_file(length)), last_key)
            };
            let run = |run: &ListedRun| {
                let (pages, last_keys) = run.chunks.iter().map(page).unzip();
                Run::of_pages(pages, last_keys, run.bytes, run.may_retract).with_id(run.id)
            };
            SavedArrangement { index, runs: runs.iter().map(run).collect() }
        };
        let workers = manifest.workers.iter().map(|share| share.iter().map(arrangement).collect());
        let plan = manifest.plan;
        let clock = manifest.clock;
        let workers = workers.collect();
        let in_cluster = manifest.in_cluster;
        let errors = manifest.errors.clone();
        let state = SavedState { plan, workers, in_cluster, clock, errors, gauge };
        Some((state, manifest.metadata.clone()))
    }

    /// Replaces the checkpoint, and writes only the chunks that are in no file yet. A failure leaves
    /// the old one, and nothing of the new. The state must come from this database or from none.
    pub fn write(&self, state: &SavedState, metadata: String) -> Result<()> {
        let mut draft = Draft {
            store: self,
            shared: Appender::default(),
            written: Vec::new(),
            files: Files::default(),
        };
        let mut workers = Vec::new();
        for share in &state.workers {
            let arrangement = |SavedArrangement { index, runs }: &_| {
                let runs = runs.iter().map(|run| draft.list(run)).collect::<Result<_>>()?;
                Ok(ListedArrangement { index: *index, runs })
            };
            workers.push(share.iter().map(arrangement).collect::<Result<_>>()?);
        }
        let SavedState { plan, clock, in_cluster, .. } = *state;
        let errors = state.errors.clone();
        let manifest = Manifest { plan, clock, in_cluster, errors, metadata, workers };
        let mut checkpoint = self.checkpoint.lock();
        manifest.write(&self.directory).map_err(|cause| failed("write", &self.directory, cause))?;
        for (chunk, extent) in draft.written {
            chunk.stored.get_or_init(|| extent);
        }
        draft.files.values().for_each(|file| file.keep());
        checkpoint.iter().flat_map(|old| old.files.values()).for_each(|file| file.release());
        *checkpoint = Some(Checkpoint { manifest, files: draft.files });
        Ok(())
    }

    /// Removes the checkpoint.
    pub fn discard(&self) {
        let mut checkpoint = self.checkpoint.lock();
        Manifest::remove(&self.directory);
        checkpoint.take().iter().flat_map(|old| old.files.values()).for_each(|file| file.release());
    }
}

/// A checkpoint that is being written.
struct Draft<'a> {
    store: &'a CheckpointStore,
    shared: Appender,
    written: Vec<(Arc<Chunk>, Arc<Extent>)>,
    files: Files,
}

impl Draft<'_> {
    fn list(&mut self, run: &Run) -> Result<ListedRun> {
        let mut own = Appender::default();
        let mut chunks = Vec::new();
        let appender =
            if run.bytes() < sizes().large_run_bytes { &mut self.shared } else { &mut own };
        for (page, &last_key) in run.pages().iter().zip(run.last_keys()) {
            let extent = match page.extent() {
                Some(extent) => Arc::clone(extent),
                None => {
                    let extent = appender
                        .append(&self.store.spill_config.directory, &encode(page.chunk()))?;
                    self.written.push((Arc::clone(page.chunk()), Arc::clone(&extent)));
                    extent
                }
            };
            let Extent { ref file, start, length, checksum, .. } = *extent;
            self.files.entry(file.name).or_insert_with(|| Arc::clone(file));
            let file = file.name;
            let rows = page.len();
            chunks.push(ListedChunk { file, start, length, checksum, rows, last_key });
        }
        Ok(ListedRun { id: run.id(), bytes: run.bytes(), may_retract: run.may_retract(), chunks })
    }
}
