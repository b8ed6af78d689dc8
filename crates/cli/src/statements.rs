//! Turns bytes into statements, however the bytes are cut into pieces.
//!
//! Bytes that are not UTF-8 fail the statement that holds them, or the next if they are in a
//! comment before it. Every statement so still gets one answer, and none runs with altered text.

use std::{iter, mem};

use snowmelt::{Script, Statement};

pub type Decoded = Result<Statement, InvalidUtf8>;

pub struct InvalidUtf8 {
    /// The line and column of the first invalid byte.
    pub position: (u64, u64),
}

pub struct Statements {
    script: Script,
    /// The start of a character whose end has yet to arrive.
    partial: Vec<u8>,
    /// The line and column of the next character.
    position: (u64, u64),
    /// What will fail the statement under way.
    invalid: Option<InvalidUtf8>,
}

impl Statements {
    pub fn new() -> Self {
        Self { script: Script::new(), partial: Vec::new(), position: (1, 1), invalid: None }
    }

    /// The statements that `piece` completes.
    pub fn push(&mut self, piece: &[u8]) -> Vec<Decoded> {
        let mut bytes = mem::take(&mut self.partial);
        bytes.extend_from_slice(piece);
        let mut complete = Vec::new();
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            self.push_text(chunk.valid());
            while let Some(statement) = self.script.next_statement() {
                complete.push(self.checked(statement));
            }
            if chunks.peek().is_none() {
                self.partial = chunk.invalid().to_vec();
            } else {
                self.push_invalid();
            }
        }
        complete
    }

    /// The last statement, which needs no `;`.
    pub fn finish(mut self) -> Vec<Decoded> {
        if !self.partial.is_empty() {
            self.push_invalid();
        }
        let mut rest: Vec<_> =
            iter::from_fn(|| self.script.finish().map(|last| self.checked(last))).collect();
        rest.extend(self.invalid.map(Err));
        rest
    }

    fn push_text(&mut self, text: &str) {
        self.script.push(text);
        self.position = text.chars().fold(self.position, |(line, column), c| match c {
            '\n' => (line + 1, 1),
            '\u{feff}' if column == 1 => (line, column),
            _ => (line, column + 1),
        });
    }

    fn push_invalid(&mut self) {
        self.invalid.get_or_insert(InvalidUtf8 { position: self.position });
        self.push_text("\u{fffd}");
    }

    fn checked(&mut self, statement: Statement) -> Decoded {
        self.invalid.take().map_or(Ok(statement), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_where_the_bytes_are_cut() {
        let bytes = ["'é❄';\n'❄".as_bytes(), b"\xe9\xff'; b; c\xe2\x9d"].concat();
        for size in 1..=bytes.len() {
            let mut statements = Statements::new();
            let mut all: Vec<_> = bytes.chunks(size).flat_map(|p| statements.push(p)).collect();
            all.extend(statements.finish());
            let seen: Vec<_> = all
                .iter()
                .map(|decoded| decoded.as_ref().map(Statement::text).map_err(|bad| bad.position))
                .collect();
            assert_eq!(seen, [Ok("'é❄'"), Err((2, 3)), Ok("b"), Err((2, 12))], "{size}");
        }
    }
}
