//! The messages of the replication stream, in version 1 of pgoutput's protocol.

use bytes::Buf;
use snowmelt_catalog::{Lsn, SourceCommit};
use snowmelt_types::Result;

use crate::malformed;

pub enum Event<'a> {
    /// Every transaction that commits before this place has been sent.
    Keepalive(Lsn),
    /// With the place where it commits.
    Begin(Lsn),
    Commit(SourceCommit),
    /// The names and types of the columns that a table's rows have from now on.
    Relation(u32, Vec<(String, u32)>),
    Change(u32, Change<'a>),
    Truncate(Vec<u32>),
    Other,
}

/// An insert has no old row, and a delete no new one. An update has an old row only if its key needs one.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub is_insert: bool,
    pub old: &'a [Cell<'a>],
    pub new: &'a [Cell<'a>],
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    /// A large value that an update has left as it was.
    Unchanged,
    Text(&'a str),
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.try_get_u8().ok()
    }

    fn number(&mut self) -> Option<u32> {
        self.0.try_get_u32().ok()
    }

    fn lsn(&mut self) -> Option<Lsn> {
        self.0.try_get_u64().ok().map(Lsn)
    }

    fn skip(&mut self, count: usize) -> Option<&mut Self> {
        self.0.split_off(..count).map(|_| self)
    }

    fn text(&mut self, length: usize) -> Option<&'a str> {
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn name(&mut self) -> Option<&'a str> {
        let name = self.text(self.0.iter().position(|byte| *byte == 0)?);
        self.skip(1).and(name)
    }

    fn row(&mut self, cells: &mut Vec<Cell<'a>>) -> Option<()> {
        for _ in 0..self.0.try_get_u16().ok()? {
            cells.push(match self.byte()? {
                b'n' => Cell::Null,
                b'u' => Cell::Unchanged,
                b't' => Cell::Text(self.number().and_then(|length| self.text(length as usize))?),
                _ => return None,
            });
        }
        Some(())
    }

    fn relation(&mut self) -> Option<Event<'a>> {
        let oid = self.number()?;
        let (_schema, _table, _identity) = (self.name()?, self.name()?, self.byte()?);
        let columns = (0..self.0.try_get_u16().ok()?).map(|_| {
            let (_flags, name, type_oid, _modifier) =
                (self.byte()?, self.name()?, self.number()?, self.number()?);
            Some((name.into(), type_oid))
        });
        Some(Event::Relation(oid, columns.collect::<Option<_>>()?))
    }

    fn event(&mut self, cells: &'a mut Vec<Cell<'a>>) -> Option<Event<'a>> {
        if self.byte()? == b'k' {
            return self.lsn().map(Event::Keepalive);
        }
        // Two places and a time come before the plugin's own message.
        Some(match self.skip(24)?.byte()? {
            b'B' => Event::Begin(self.lsn()?),
            b'C' => Event::Commit(SourceCommit {
                end: self.skip(9)?.lsn()?,
                time: self.0.try_get_i64().ok()?,
            }),
            b'R' => self.relation()?,
            kind @ (b'I' | b'U' | b'D') => {
                let (oid, mut old_width) = (self.number()?, 0);
                while let Some(side) = self.byte() {
                    self.row(cells)?;
                    old_width = if side == b'N' { old_width } else { cells.len() };
                }
                let (old, new) = cells.split_at(old_width);
                Event::Change(oid, Change { is_insert: kind == b'I', old, new })
            }
            b'T' => {
                let (count, _options) = (self.number()?, self.byte()?);
                Event::Truncate((0..count).map(|_| self.number()).collect::<Option<_>>()?)
            }
            // An origin, and the name of a type.
            b'O' | b'Y' => Event::Other,
            _ => return None,
        })
    }
}

/// `cells` is empty, and is where a change keeps its values.
pub fn parse<'a>(message: &'a [u8], cells: &'a mut Vec<Cell<'a>>) -> Result<Event<'a>> {
    Reader(message).event(cells).ok_or_else(malformed)
}
