//! Locations such as `@stage/path` and `file:///path`, which sqlparser's tokenizer would cut up, or
//! take for comments.
//!
//! Each is hidden from it behind a word of the same length, so that no position moves. A stage then
//! becomes one word that starts with `@`, and a URL a string.

use std::borrow::Cow;

use snowmelt_types::{Error, Result};

use super::cursor::Cursor;
use super::parse_name;
use crate::split::State;
use crate::statement::{Location, Root};
use crate::tokenizer::{self, Token};

const FILE_SCHEME: &str = "file://";

/// The text without its unquoted locations, and for each where it starts and its token.
pub fn hide_locations(text: &str) -> (Cow<'_, str>, Vec<(tokenizer::Location, Token)>) {
    if !text.contains('@') && !text.contains("://") {
        return (text.into(), Vec::new());
    }
    let mut hidden = String::with_capacity(text.len());
    let mut found = Vec::new();
    let mut state = State::Code;
    let mut line = 1;
    let mut column = 1;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let is_code = matches!(state, State::Code | State::Semicolon | State::Dash | State::Slash);
        let follows_word = state == State::Word && c == '@';
        let Some(location) = location_at(rest).filter(|_| is_code || follows_word) else {
            state = state.after(c, &hidden);
            hidden.push(c);
            (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
            rest = &rest[c.len_utf8()..];
            continue;
        };
        let length = location.chars().count();
        let gap = usize::from(follows_word);
        let token = match c {
            '@' => Token::make_word(location, None),
            _ => Token::SingleQuotedString(location.into()),
        };
        found.push((tokenizer::Location::new(line, column + gap as u64), token));
        hidden.extend((0..length).map(|at| if at < gap { ' ' } else { '_' }));
        (state, column, rest) = (State::Code, column + length as u64, &rest[location.len()..]);
    }
    (hidden.into(), found)
}

fn location_at(text: &str) -> Option<&str> {
    let starts_name = |c: char| c.is_alphabetic() || "_~%\"".contains(c);
    let is_stage = text.strip_prefix('@').is_some_and(|name| name.starts_with(starts_name));
    let scheme = text.get(..FILE_SCHEME.len());
    if !is_stage && !scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(FILE_SCHEME)) {
        return None;
    }
    let mut is_quoted = false;
    let end = text.find(|c: char| {
        is_quoted ^= is_stage && c == '"';
        c == '\n' || !is_quoted && (c.is_whitespace() || c == ';' || is_stage && "(),".contains(c))
    });
    Some(&text[..end.unwrap_or(text.len())])
}

/// Reads `@stage/path`, `@%table/path`, `@~/path`, a URL or a local path.
pub fn parse_location(text: &str) -> Result<Location> {
    let Some(staged) = text.strip_prefix('@') else {
        if text.is_empty() || text.eq_ignore_ascii_case(FILE_SCHEME) {
            return Err(Error::invalid("The path is empty."));
        }
        return Ok(Location {
            root: Root::Url(text.into()),
            prefix: String::new(),
            access: Default::default(),
        });
    };
    let unquoted = |wanted: char| {
        let mut is_quoted = false;
        move |c: char| {
            is_quoted ^= c == '"';
            c == wanted && !is_quoted
        }
    };
    let (name, prefix) = staged.split_once(unquoted('/')).unwrap_or((staged, ""));
    let root = match name.split_once(unquoted('%')) {
        _ if name == "~" => Ok(Root::User),
        Some((schema, table)) if schema.is_empty() || schema.ends_with('.') => {
            parse_name(&format!("{schema}{table}")).map(Root::Table)
        }
        _ => parse_name(name).map(Root::Stage),
    };
    let root =
        root.map_err(|_| Error::invalid(format!("'@{name}' is not the name of a stage.")))?;
    Ok(Location { root, prefix: prefix.trim_start_matches('/').into(), access: Default::default() })
}

impl Cursor<'_> {
    pub fn at_location(&self) -> bool {
        match self.peek(0) {
            Token::Word(word) => word.quote_style.is_none() && word.value.starts_with('@'),
            other => matches!(other, Token::SingleQuotedString(_)),
        }
    }

    /// A location as it was written.
    pub fn location_text(&mut self) -> Result<String> {
        let text = match self.peek(0) {
            Token::Word(word) if self.at_location() => word.value.clone(),
            Token::SingleQuotedString(_) | Token::Placeholder(_) | Token::Colon => {
                return self.string();
            }
            _ => return Err(self.expected("a stage such as @name, or a path in single quotes")),
        };
        self.advance();
        Ok(text)
    }

    pub fn location(&mut self) -> Result<Location> {
        let start = self.position();
        parse_location(&self.location_text()?).map_err(|error| error.at(start))
    }

    pub fn stage_location(&mut self) -> Result<Location> {
        let wrong = self.expected("a stage such as @name");
        Some(self.location()?).filter(|found| !matches!(found.root, Root::Url(_))).ok_or(wrong)
    }
}
