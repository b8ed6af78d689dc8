//! A window on the text of a file: decompressed, known not to be some other format, and without
//! its byte-order mark.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;
use snowmelt_types::{Error, Result};

use crate::unreadable;

pub const READ_BYTES: usize = 256 << 10;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Input {
    text: Box<dyn Read + Send>,
    is_gzip: bool,
    bytes_read: Arc<AtomicU64>,
    buffer: Vec<u8>,
    /// Where the window starts in `buffer`.
    start: usize,
    is_complete: bool,
}

impl Input {
    pub fn new(file: File, gzip: Option<bool>) -> Result<Self> {
        let bytes_read = Arc::<AtomicU64>::default();
        let mut file = Counted { file, bytes_read: bytes_read.clone() };
        let mut magic = Vec::new();
        file.by_ref().take(2).read_to_end(&mut magic).map_err(unreadable)?;
        let is_gzip = magic == GZIP_MAGIC;
        if gzip.is_some_and(|gzip| gzip != is_gzip) {
            let verb = if is_gzip { "is" } else { "is not" };
            let error = Error::data(format!("it {verb} compressed with gzip."));
            return Err(error.with_hint("Set COMPRESSION = AUTO."));
        }
        let file = Cursor::new(magic).chain(file);
        let text: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut input =
            Self { text, is_gzip, bytes_read, buffer: Vec::new(), start: 0, is_complete: false };
        input.extend()?;
        refuse_other_formats(input.window())?;
        if input.window().starts_with(BYTE_ORDER_MARK) {
            input.consume(BYTE_ORDER_MARK.len());
        }
        Ok(input)
    }

    pub fn window(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Whether the window reaches the end of the file.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn consume(&mut self, length: usize) {
        self.start += length;
    }

    /// At least doubles the window, so that scanning it again after each call is linear in all.
    pub fn extend(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let wanted = READ_BYTES.max(self.buffer.len());
        self.buffer.reserve_exact(wanted);
        let read = self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        let read = read.map_err(|error| match error.raw_os_error() {
            None if self.is_gzip => {
                Error::data(format!("its gzip data is cut short or damaged: {error}."))
            }
            _ => unreadable(error),
        })?;
        self.is_complete = read < wanted;
        Ok(())
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }
}

struct Counted {
    file: File,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

fn refuse_other_formats(start: &[u8]) -> Result<()> {
    const DECOMPRESS: &str = "Decompress it, or compress it with gzip.";
    let (what, hint) = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, 0xff, ..] => {
            ("UTF-16 or UTF-32 text", "Save it as UTF-8.")
        }
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            ("UTF-16 text", "Save it as UTF-8.")
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            ("a Parquet file", "Set FILE_FORMAT = (TYPE = PARQUET).")
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            ("a ZIP archive or a spreadsheet", "Extract or export the CSV file.")
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with Zstandard", DECOMPRESS),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("compressed with xz", DECOMPRESS),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("compressed with bzip2", DECOMPRESS),
        [0x1f, 0x8b, ..] => ("compressed with gzip twice", "Decompress it once."),
        _ => return Ok(()),
    };
    Err(Error::data(format!("it is {what}, not CSV in UTF-8.")).with_hint(hint))
}
