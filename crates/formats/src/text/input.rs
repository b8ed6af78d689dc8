//! A window on the text of a file: decompressed, known not to be some other format, in UTF-8 and
//! without its byte-order mark.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem;
use snowmelt_types::{Error, Result};

use super::encoding::Decoder;
use super::{BYTE_ORDER_MARK, Compression, Encoding};
use crate::convert::excerpt;
use crate::reader::unreadable;
use crate::{Contents, FileFormat, FileType};

const READ_BYTES: usize = 256 << 10;

pub struct Input {
    contents: Box<dyn Read + Send>,
    compression: Compression,
    decoder: Option<Decoder>,
    bytes_read: Arc<AtomicU64>,
    buffer: Vec<u8>,
    /// Where the window starts in `buffer`.
    start: usize,
    is_complete: bool,
    /// What the start of the file suggests is wrong with its format.
    pub warnings: Vec<String>,
}

impl Input {
    pub fn new(file: Contents, name: &str, format: &FileFormat) -> Result<Self> {
        let bytes_read = Arc::<AtomicU64>::default();
        let mut file = Counted { file, bytes_read: bytes_read.clone() };
        let mut signature = Vec::new();
        let read = file.by_ref().take(Compression::SIGNATURE_BYTES).read_to_end(&mut signature);
        read.map_err(unreadable)?;
        let compression = compression_of(&signature, name, format.compression)?;
        let contents = compression.decompress(Cursor::new(signature).chain(file));
        let mut input = Self {
            contents: contents.map_err(unreadable)?,
            compression,
            decoder: None,
            bytes_read,
            buffer: Vec::new(),
            start: 0,
            is_complete: false,
            warnings: Vec::new(),
        };
        input.extend()?;
        refuse_other_formats(input.window(), format.file_type())?;
        let encoding = encoding_of(input.window(), format)?;
        input.warnings.extend(garbled(input.window(), encoding));
        input.decoder = encoding.decoder();
        input.decode_from(0);
        match input.window().starts_with(BYTE_ORDER_MARK) {
            true if format.skip_byte_order_mark => input.consume(BYTE_ORDER_MARK.len()),
            true => input.warnings.push(
                "Its byte-order mark is read as text. Set SKIP_BYTE_ORDER_MARK = TRUE.".into(),
            ),
            false => {}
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

    /// Reads as much again as the window holds, so that scanning it after each call is linear.
    pub fn extend(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let kept = self.buffer.len();
        let wanted = READ_BYTES.max(self.buffer.len());
        self.buffer.reserve_exact(wanted);
        let read = self.contents.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        let read = read.map_err(|error| match error.raw_os_error() {
            None if self.compression != Compression::None => Error::data(format!(
                "its {} data is cut short or damaged: {error}.",
                self.compression
            )),
            _ => unreadable(error),
        })?;
        self.is_complete = read < wanted;
        self.decode_from(kept);
        Ok(())
    }

    fn decode_from(&mut self, start: usize) {
        if let Some(decoder) = &mut self.decoder {
            let bytes = self.buffer.split_off(start);
            decoder.decode(&bytes, self.is_complete, &mut self.buffer);
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }
}

struct Counted {
    file: Contents,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

fn compression_of(signature: &[u8], name: &str, declared: Compression) -> Result<Compression> {
    let problem = match (declared, Compression::of_contents(signature)) {
        (Compression::Auto, found) => {
            return Ok(found.or(Compression::of_name(name)).unwrap_or(Compression::None));
        }
        (_, Some(found)) if found != declared => format!("it is compressed with {found}."),
        (Compression::Gzip | Compression::Bz2 | Compression::Zstd, None) => {
            format!("it is not compressed with {declared}.")
        }
        _ => return Ok(declared),
    };
    Err(Error::data(problem).with_hint("Set COMPRESSION = AUTO."))
}

fn refuse_other_formats(start: &[u8], expected: FileType) -> Result<()> {
    let (what, hint) = match start {
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            ("a Parquet file", "Set FILE_FORMAT = (TYPE = PARQUET).")
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            ("a ZIP archive or a spreadsheet", "Extract the file, or export it as CSV.")
        }
        [b'O', b'b', b'j', 1, ..] => ("an Avro file", "Convert it to Parquet."),
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [0x04, 0x22, 0x4d, 0x18, ..] => {
            ("compressed with xz or LZ4", "Decompress it, or compress it with gzip.")
        }
        _ if start.get(257..262) == Some(b"ustar") && start[..257].contains(&0) => {
            ("a tar archive", "Extract the file.")
        }
        _ if Compression::of_contents(start).is_some() => {
            ("compressed twice", "Decompress it once.")
        }
        _ => return Ok(()),
    };
    Err(Error::data(format!("it is {what}, not {expected}.")).with_hint(hint))
}

/// A byte-order mark outranks the format, as it cannot be there by chance.
fn encoding_of(start: &[u8], format: &FileFormat) -> Result<Encoding> {
    if let Some(marked) = Encoding::of_mark(start) {
        return Ok(marked);
    }
    let found = match (format.encoding, Encoding::of_zeros(start)) {
        // JSON has no ENCODING, and always starts in ASCII.
        (_, Some(found)) if format.file_type() == FileType::Json => return Ok(found),
        (Encoding::Unicode(width, None), Some(found @ Encoding::Unicode(w, _))) if w == width => {
            return Ok(found);
        }
        (declared, Some(found)) if found != declared => found,
        // A wide encoding has a zero byte in each line end and in each delimiter.
        (Encoding::Unicode(2.., _), None) if start.contains(&b'\n') && !start.contains(&0) => {
            Encoding::UTF8
        }
        (declared, _) => return Ok(declared),
    };
    let error = Error::data(format!("its text is {found}, not {}.", format.encoding));
    Err(error.with_hint(format!("Set ENCODING = '{found}'.")))
}

/// Warns of UTF-8 that is read as another encoding, now or before the file was saved.
fn garbled(start: &[u8], encoding: Encoding) -> Option<String> {
    if start.is_ascii() {
        return None;
    }
    if let Encoding::Legacy(name, _) = encoding {
        let valid = match str::from_utf8(start) {
            Err(error) if error.error_len().is_some() => return None,
            Err(cut_short) => &start[..cut_short.valid_up_to()],
            Ok(_) => start,
        };
        return (!valid.is_ascii())
            .then(|| format!("It looks like UTF-8, which {name} garbles. Set ENCODING = 'UTF8'."));
    }
    // An accented letter turns into Ã and a symbol, and a dash or a curly quote into â€ and another.
    let is_letter = |&at: &usize| {
        let is_lower = |at| start.get(at).is_some_and(u8::is_ascii_lowercase);
        is_lower(at.wrapping_sub(1)) || is_lower(at + 4)
    };
    let letter = memmem::find_iter(start, b"\xc3\x83\xc2").find(is_letter);
    let at = letter.or_else(|| memmem::find(start, "â€".as_bytes()))?;
    let is_boundary = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphabetic();
    let from = start[..at].iter().rposition(is_boundary).map_or(0, |before| before + 1);
    let word = excerpt(start[from..].split(is_boundary).next()?);
    Some(format!(
        "{word} looks like UTF-8 that was read as Windows-1252 before this file was saved. \
         No ENCODING mends that: export the file again."
    ))
}
