//! COPY INTO a table.

use std::path::PathBuf;

use snowmelt_types::{ColumnMatch, Error, OptionValue, Result};

use super::cursor::Cursor;
use super::unsupported;
use crate::statement::{CopyInto, Statement};
use crate::tokenizer::Token;

const MATCHES: &[(&str, ColumnMatch)] = &[
    ("CASE_SENSITIVE", ColumnMatch::CaseSensitive),
    ("CASE_INSENSITIVE", ColumnMatch::CaseInsensitive),
    ("NONE", ColumnMatch::ByPosition),
];

impl Cursor<'_> {
    pub fn copy_into(&mut self) -> Result<Statement> {
        if matches!(self.peek(0), Token::AtSign | Token::SingleQuotedString(_)) {
            return Err(self.unsupported("COPY INTO a location"));
        }
        let (table, columns) = (self.object_name()?, self.target_columns()?);
        if !self.eat("FROM") {
            return Err(self.expected("FROM and the path of a file"));
        }
        let mut copy = CopyInto {
            table,
            columns,
            path: self.path()?,
            file_format: vec![],
            column_match: ColumnMatch::ByPosition,
        };
        self.options(unsupported::COPY_OPTIONS, |c, name| c.copy_option(name, &mut copy))?;
        Ok(Statement::CopyInto(copy))
    }

    fn path(&mut self) -> Result<PathBuf> {
        let start = self.position();
        let location = match self.peek(0) {
            Token::AtSign => "@".into(),
            Token::LParen => return Err(self.unsupported("COPY INTO from a query")),
            Token::SingleQuotedString(_) => self.string()?,
            _ => return Err(self.expected("the path of a file, in single quotes")),
        };
        let refuse = |feature: &str| {
            Err(Error::unsupported(feature).with_hint("Give the path of a local file.").at(start))
        };
        let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric());
        let path = match location.split_once("://") {
            _ if location.starts_with('@') => return refuse("stages"),
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => path,
            Some((scheme, _)) if is_scheme(scheme) => return refuse(&format!("{scheme}:// URLs")),
            _ => &location,
        };
        if path.is_empty() {
            return Err(Error::invalid("The path of the file is empty.").at(start));
        }
        Ok(path.into())
    }

    fn copy_option(&mut self, name: &str, copy: &mut CopyInto) -> Result<bool> {
        match name {
            "FILE_FORMAT" => copy.file_format = self.file_format()?,
            "MATCH_BY_COLUMN_NAME" => copy.column_match = self.choice(name, MATCHES)?,
            // These two are accepted with the value that says what we do anyway.
            "FORCE" if self.boolean_value(name)? => {}
            "FORCE" => return Err(Error::unsupported("FORCE = FALSE")),
            "ON_ERROR" => {
                let action = self.text_value(name)?;
                if !action.eq_ignore_ascii_case("ABORT_STATEMENT") {
                    return Err(Error::unsupported(format_args!("ON_ERROR = {action}")));
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn file_format(&mut self) -> Result<Vec<(String, OptionValue)>> {
        self.expect_token(&Token::Eq)?;
        if *self.peek(0) != Token::LParen {
            let hint = "Give the options in place: FILE_FORMAT = (TYPE = CSV ...).";
            return Err(self.unsupported("named file formats").with_hint(hint));
        }
        self.parenthesized(|c| match c.peek(0) {
            Token::RParen => Ok(vec![]),
            _ => c.named_values(&["FORMAT_NAME"]),
        })
    }
}
