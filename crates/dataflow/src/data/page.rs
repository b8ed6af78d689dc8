//! A run's place for one chunk, which may not have been read from its checkpoint yet.
//!
//! The only way to such a chunk's rows leads through its checksum.

use std::panic::resume_unwind;
use std::sync::{Arc, OnceLock};

use super::{Charge, Chunk, decode};
use crate::disk::Extent;

#[derive(Clone, Debug)]
pub struct Page {
    chunk: OnceLock<Arc<Chunk>>,
    len: usize,
    saved: Option<Arc<(Arc<Extent>, Charge)>>,
}

impl Page {
    pub fn new(chunk: Arc<Chunk>) -> Self {
        Self { len: chunk.len(), chunk: chunk.into(), saved: None }
    }

    pub fn saved(extent: Arc<Extent>, len: usize, charge: Charge) -> Self {
        Self { chunk: OnceLock::new(), len, saved: Some(Arc::new((extent, charge))) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// If the file is damaged, this unwinds with the error to `Health::guard`. A `Result` would burden
    /// every step of every cursor.
    #[inline]
    pub fn chunk(&self) -> &Arc<Chunk> {
        self.chunk.get_or_init(|| {
            let (extent, _) = self.saved.as_deref().expect("a page has a chunk or an extent");
            let bytes = extent.map().unwrap_or_else(|error| resume_unwind(Box::new(error)));
            Arc::new(decode(&bytes))
        })
    }

    /// None if the chunk is in no file.
    pub fn extent(&self) -> Option<&Arc<Extent>> {
        match self.saved.as_deref() {
            Some((extent, _)) => Some(extent),
            None => self.chunk().stored.get(),
        }
    }
}
