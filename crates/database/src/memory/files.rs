//! Spill files. They are in the database's directory, since the temporary one is often memory itself.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result as DataFusionResult;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::stream::{self, BoxStream, StreamExt};
use memmap2::Mmap;
use parking_lot::Mutex;
use snowmelt_functions::to_datafusion;
use snowmelt_types::{Error, ErrorKind, Result};

const READ_BYTES: usize = 128 << 10;

pub struct SpillFiles(pub PathBuf);

fn failed(cause: io::Error) -> Error {
    let problem = format!("Cannot spill to the database's directory: {cause}");
    Error::new(ErrorKind::Storage, problem)
        .with_hint("Make room on its disk, or raise --memory-limit.")
}

impl SpillFiles {
    /// What `write` writes, in pages that the system can take back.
    pub fn mapped(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Bytes> {
        let map = || {
            let mut file = BufWriter::with_capacity(READ_BYTES, tempfile::tempfile_in(&self.0)?);
            write(&mut file)?;
            #[expect(
                unsafe_code,
                reason = "a mapping is sound only while its file does not change"
            )]
            // SAFETY: The file has no name, and its only handle is closed here.
            unsafe {
                Mmap::map(&file.into_inner()?)
            }
        };
        map().map(Bytes::from_owner).map_err(failed)
    }
}

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> DataFusionResult<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile_in(&self.0).map_err(|cause| to_datafusion(failed(cause)))?;
        Ok(Arc::new(Unnamed(Arc::new(file.into()))))
    }
}

/// It may be read while it is still being written, so each use seeks first.
#[derive(Clone)]
struct Unnamed(Arc<Mutex<File>>);

impl Unnamed {
    fn read_at(&self, offset: usize) -> io::Result<Bytes> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(offset as u64))?;
        let mut bytes = Vec::with_capacity(READ_BYTES);
        (&*file).take(READ_BYTES as u64).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl SpillFile for Unnamed {
    fn size(&self) -> Option<u64> {
        self.0.lock().metadata().ok().map(|metadata| metadata.len())
    }

    fn read_stream(&self) -> DataFusionResult<BoxStream<'static, DataFusionResult<Bytes>>> {
        let pieces = stream::try_unfold((self.clone(), 0), async |(file, offset)| {
            tokio::task::coop::consume_budget().await;
            let bytes = file.read_at(offset).map_err(|cause| to_datafusion(failed(cause)))?;
            let next = offset + bytes.len();
            Ok((next > offset).then_some((bytes, (file, next))))
        });
        Ok(pieces.boxed())
    }

    fn open_writer(&self) -> DataFusionResult<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Unnamed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.0.lock();
        let written = file.seek(SeekFrom::End(0)).and_then(|_| file.write(bytes));
        written.map_err(|cause| io::Error::other(failed(cause)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Unnamed {
    fn finish(&mut self) -> DataFusionResult<()> {
        Ok(())
    }
}
