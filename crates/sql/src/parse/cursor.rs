//! A place in a statement's tokens, and the small pieces of grammar that every statement uses.
//!
//! A *phrase* is keywords separated by spaces, such as `"IF NOT EXISTS"`. It matches unquoted
//! words in any case.

use std::fmt::Display;

use snowmelt_types::{Error, ObjectName, OptionValue, Position, Result};
use sqlparser::parser::Parser;

use super::errors::syntax_error;
use super::query::new_parser;
use super::tokens::is_word;
use super::variables::{Expanded, Unknown, Variables};
use crate::statement::{SchemaName, TagChange};
use crate::tokenizer::{Token, TokenWithSpan};
use crate::{Source, names};

const MAX_NAME_LENGTH: usize = 255;

/// Those of Snowflake's reserved words that would make a statement ambiguous as names.
const RESERVED: &[&str] = &[
    "ALL", "ALTER", "AND", "AS", "BY", "CHECK", "COLUMN", "CREATE", "DELETE", "DISTINCT", "DROP",
    "ELSE", "EXISTS", "FROM", "GROUP", "HAVING", "IN", "INSERT", "INTO", "IS", "LIKE", "NOT",
    "NULL", "ON", "OR", "ORDER", "SELECT", "SET", "TABLE", "THEN", "TO", "UNION", "UNIQUE",
    "UPDATE", "VALUES", "WHERE", "WITH",
];

/// Writes one part of a name for a statement, in which a reserved word needs quotes.
pub fn write_identifier(part: &str) -> String {
    let is_reserved = RESERVED.contains(&part) || part == "CONSTRAINT";
    if is_reserved { format!("\"{part}\"") } else { snowmelt_types::quote_identifier(part).into() }
}

pub struct Cursor<'a> {
    pub source: &'a Source,
    pub parser: Parser<'static>,
    /// The highest `:n` read so far.
    pub parameters: usize,
    /// Whether the parameters so far were written as `?`.
    pub question_marks: Option<bool>,
    /// Whether `:name` is a variable.
    pub in_block: bool,
    /// How many blocks, branches and loops are around this place.
    pub nesting: usize,
    /// The index of a token in each part that reads a variable.
    pub variables: Vec<usize>,
    /// The index of each name that a session's variable gave, and SQL for it.
    pub names_of_session: Vec<(usize, String)>,
    /// The highest parameter whose value was read as a name or a literal.
    pub parsed_parameters: usize,
    pub visible: &'a dyn Variables,
    /// Those that a CREATE has given so far.
    pub tags: Vec<TagChange>,
    /// The same for policies.
    pub policies: Vec<crate::statement::PolicyChange>,
    /// Within a statement on an Iceberg table, the options of that kind so far.
    pub iceberg: Option<Box<crate::statement::IcebergOptions>>,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a Source, tokens: Vec<TokenWithSpan>) -> Self {
        Self {
            source,
            parser: new_parser(tokens),
            parameters: 0,
            question_marks: None,
            in_block: false,
            nesting: 0,
            variables: Vec::new(),
            names_of_session: Vec::new(),
            parsed_parameters: 0,
            visible: &Unknown,
            tags: Vec::new(),
            policies: Vec::new(),
            iceberg: None,
        }
    }

    pub fn expanded(source: &'a Source, expanded: Expanded, visible: &'a dyn Variables) -> Self {
        Self {
            variables: expanded.bound,
            names_of_session: expanded.of_session,
            parsed_parameters: expanded.highest_parameter,
            visible,
            ..Self::new(source, expanded.tokens)
        }
    }

    pub fn parameter_count(&self) -> usize {
        self.parameters.max(self.parsed_parameters)
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.parser.token_at(self.parser.index() + ahead).token
    }

    /// Where the next token starts.
    pub fn position(&self) -> Position {
        names::position(self.parser.peek_token_ref().span).unwrap_or(self.source.start)
    }

    pub fn advance(&mut self) {
        self.parser.advance_token();
    }

    /// What `rule` reads, unless it gives `None` or fails. Then the cursor is back where it was.
    pub fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<Option<T>>) -> Option<T> {
        let start = self.parser.index();
        let read = rule(self).ok().flatten();
        while read.is_none() && self.parser.index() > start {
            self.parser.prev_token();
        }
        read
    }

    pub fn at_end(&self) -> bool {
        *self.peek(0) == Token::EOF
    }

    pub fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| is_word(self.peek(ahead), word))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            phrase.split(' ').for_each(|_| self.advance());
        }
        found
    }

    /// Takes the first of the phrases that comes next, and gives its value.
    pub fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, value)| *value)
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        phrase.split(' ').try_for_each(|w| if self.eat(w) { Ok(()) } else { Err(self.expected(w)) })
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.expected(format_args!("'{token}'"))) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    /// The syntax error for the next token.
    pub fn expected(&self, what: impl Display) -> Error {
        let found = match self.peek(0) {
            Token::EOF => "the end of the statement".into(),
            string @ Token::SingleQuotedString(_) => format!("the string {string}"),
            other => format!("'{other}'"),
        };
        syntax_error(format_args!("expected {what}, found {found}")).at(self.position())
    }

    pub fn unsupported(&self, feature: impl Display) -> Error {
        Error::unsupported(feature).at(self.position())
    }

    /// Fails if one of the phrases comes next, naming it after `prefix`.
    pub fn refuse_any(&self, phrases: &[&str], prefix: &str) -> Result<()> {
        match phrases.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => Err(self.unsupported(format_args!("{prefix}{phrase}"))),
            None => Ok(()),
        }
    }

    /// The error where no rule applies: a refusal if one of the phrases comes next, and
    /// otherwise a syntax error.
    pub fn refusal(&self, phrases: &[&str], prefix: &str, expected: &str) -> Error {
        self.refuse_any(phrases, prefix).err().unwrap_or_else(|| self.expected(expected))
    }

    /// One or more items, separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::LParen)?;
        let inner = inner(self)?;
        self.expect_token(&Token::RParen)?;
        Ok(inner)
    }

    pub fn maybe_parenthesized<T>(
        &mut self,
        inner: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if *self.peek(0) == Token::LParen { self.parenthesized(inner) } else { inner(self) }
    }

    /// What `rule` reads, if `phrase` announces it.
    pub fn after<T>(
        &mut self,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.eat(phrase) { rule(self).map(Some) } else { Ok(None) }
    }

    pub fn string(&mut self) -> Result<String> {
        let not_text = self.position();
        match self.variable_value()? {
            Some(OptionValue::Text(text)) => return Ok(text),
            Some(_) => return Err(Error::invalid("This variable must hold a string.").at(not_text)),
            None => {}
        }
        let Token::SingleQuotedString(text) = self.peek(0).clone() else {
            return Err(self.expected("a string in single quotes"));
        };
        self.advance();
        Ok(text)
    }

    pub fn whole_number<T: std::str::FromStr>(&mut self) -> Result<T> {
        if let Token::Number(digits, false) = self.peek(0)
            && let Ok(number) = digits.parse()
        {
            self.advance();
            return Ok(number);
        }
        Err(self.expected("a whole number"))
    }

    pub fn signed_number(&mut self) -> Result<i64> {
        let start = self.position();
        if let Some(value) = self.variable_value()? {
            let error = || Error::invalid("This variable must hold a whole number.").at(start);
            return value.as_number().ok_or_else(error);
        }
        let sign =
            if !self.eat_token(&Token::Plus) && self.eat_token(&Token::Minus) { -1 } else { 1 };
        self.whole_number().map(|number: i64| sign * number)
    }

    /// One part of a name, folded.
    pub fn identifier(&mut self) -> Result<String> {
        self.refuse_reserved_word()?;
        self.word()
    }

    /// Like `identifier`, but it may be a reserved word.
    pub fn word(&mut self) -> Result<String> {
        let name = match self.peek(0) {
            _ if self.at_location() => return Err(self.expected("a name")),
            Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_uppercase(),
            Token::Word(word) if !word.value.is_empty() => word.value.clone(),
            _ => return Err(self.expected("a name")),
        };
        if name.chars().count() > MAX_NAME_LENGTH {
            let message = format!("A name can have at most {MAX_NAME_LENGTH} characters.");
            return Err(Error::invalid(message).at(self.position()));
        }
        self.advance();
        Ok(name)
    }

    pub fn refuse_reserved_word(&self) -> Result<()> {
        match RESERVED.iter().find(|word| self.at(word)) {
            Some(word) => Err(self.expected("a name").with_hint(format!(
                "{word} is a reserved word. To use it as a name, write \"{word}\"."
            ))),
            None => Ok(()),
        }
    }

    /// A name, or the `TABLE('name')` that stands for one.
    pub fn object_name(&mut self) -> Result<ObjectName> {
        if *self.peek(1) == Token::LParen
            && self.at("IDENTIFIER")
            && matches!(self.peek(3), Token::RParen)
        {
            return Err(
                Error::invalid("IDENTIFIER takes a string or a variable.").at(self.position())
            );
        }
        if *self.peek(1) == Token::LParen && self.eat("TABLE") {
            let start = self.position();
            return super::parse_name(&self.parenthesized(Self::string)?).map_err(|e| e.at(start));
        }
        self.refuse_reserved_word()?;
        self.dotted_name()
    }

    pub fn dotted_name(&mut self) -> Result<ObjectName> {
        let start = self.position();
        names::from_parts(self.name_parts()?).map_err(|error| error.at(start))
    }

    pub fn name_parts(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.word()?];
        while self.eat_token(&Token::Period) {
            parts.push(self.word()?);
        }
        Ok(parts)
    }

    pub fn schema_name(&mut self) -> Result<SchemaName> {
        let start = self.position();
        match self.object_name()? {
            ObjectName { database: None, schema, name } => {
                Ok(SchemaName { database: schema, name })
            }
            name => Err(Error::invalid(format!("'{name}' is not the name of a schema.")).at(start)),
        }
    }

    /// The name of a database, a warehouse or a role.
    pub fn unqualified_name(&mut self) -> Result<String> {
        let start = self.position();
        match self.object_name()? {
            ObjectName { schema: None, name, .. } => Ok(name),
            name => Err(Error::invalid(format!("The name '{name}' must have one part.")).at(start)),
        }
    }
}
