//! Variables, as far as the grammar has to know them.
//!
//! `IDENTIFIER(string)` becomes the tokens of that name before anything is parsed, and so can stand
//! wherever a name can. The string is read as a name, and never as SQL. A variable in an expression
//! stays a placeholder, to which the binder gives a typed value.

use std::ops::Range;

use snowmelt_types::{Error, OptionValue, Result};

use super::cursor::Cursor;
use super::query::offset;
use super::tokens::{is_numbered, is_word, tokenize};
use crate::nesting::Nesting;
use crate::tokenizer::{Span, Token, TokenWithSpan};
use crate::{Source, names};

/// What a statement can see: `:name` in a block, `$name` of the session, and the parameter `:1`.
pub trait Variables: Sync {
    /// Whether a block has this one. A row's field is called `ROW.FIELD`.
    fn has(&self, name: &str) -> bool;

    /// The value of a variable, given with its mark and in capitals, as a literal would have it.
    fn literal(&self, marked: &str) -> Result<OptionValue>;
}

/// Stands for any variables while the syntax is checked.
pub struct Unknown;

impl Variables for Unknown {
    fn has(&self, _: &str) -> bool {
        false
    }

    fn literal(&self, _: &str) -> Result<OptionValue> {
        Ok(OptionValue::Text("X".into()))
    }
}

/// Writes a string so that it reads back as itself.
pub fn write_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// `$NAME`, if the token is a session's variable rather than a column's position.
/// Rewrites each `:name` that is among `names` as a numbered parameter. Also gives the place in `names` that each
/// number stands for.
pub fn number_parameters(source: &Source, names: &[&str]) -> Result<(Source, Vec<usize>)> {
    let (tokens, mut used) = (tokenize(source)?, Vec::new());
    let (mut text, mut from) = (String::new(), 0);
    for (at, TokenWithSpan { token, span }) in tokens.iter().enumerate() {
        // Straight after a value, a colon starts a path into it.
        let is_path = || {
            tokens[..at].last().is_some_and(|before| {
                before.span.end == span.start
                    && matches!(
                        before.token,
                        Token::Word(_)
                            | Token::RParen
                            | Token::RBracket
                            | Token::Placeholder(_)
                            | Token::SingleQuotedString(_)
                    )
            })
        };
        let (name, end) = match (token, tokens.get(at + 1)) {
            (Token::Placeholder(mark), _) if let Some(name) = mark.strip_prefix(':') => {
                (name, span.end)
            }
            (Token::Colon, Some(TokenWithSpan { token: Token::Word(word), span: own }))
                if own.start == span.end && !is_path() =>
            {
                (&*word.value, own.end)
            }
            _ => continue,
        };
        let Some(place) = names.iter().position(|it| it.eq_ignore_ascii_case(name)) else {
            continue;
        };
        let number = used.iter().position(|it| *it == place).unwrap_or_else(|| {
            used.push(place);
            used.len() - 1
        }) + 1;
        // The padding keeps the positions of errors.
        let width = name.chars().count();
        text += &format!("{}:{number:<width$}", &source.text[from..offset(source, span.start)]);
        from = offset(source, end);
    }
    Ok((Source { text: text + &source.text[from..], start: source.start }, used))
}

pub fn session_variable(token: &Token) -> Option<String> {
    let Token::Placeholder(mark) = token else { return None };
    names::is_session_variable(mark).then(|| mark.to_ascii_uppercase())
}

/// The tokens of a statement, with its names written out.
#[derive(Default)]
pub struct Expanded {
    pub tokens: Vec<TokenWithSpan>,
    /// The index of each name that a block's variable or a parameter gave.
    pub bound: Vec<usize>,
    /// The index of each name that a session's variable gave, and SQL for it.
    pub of_session: Vec<(usize, String)>,
    pub highest_parameter: usize,
}

pub fn expand(tokens: Vec<TokenWithSpan>, variables: &dyn Variables) -> Result<Expanded> {
    let mut expanded = Expanded::default();
    if !tokens.iter().any(|token| is_word(&token.token, "IDENTIFIER")) {
        return Ok(Expanded { tokens, ..expanded });
    }
    let mut next = 0;
    let body = start_of_body(&tokens);
    while next < tokens.len() {
        match identifier_call(&tokens[next..body.max(next)]) {
            Some((length, argument)) => {
                let span = Span::new(tokens[next].span.start, tokens[next + length - 1].span.end);
                let added = expanded.add_name(argument, span, variables);
                added.map_err(|error| error.at(names::position(tokens[next + 2].span)))?;
                next += length;
            }
            None => {
                expanded.tokens.push(tokens[next].clone());
                next += 1;
            }
        }
    }
    Ok(expanded)
}

enum Argument {
    Text(String),
    Variable(String),
}

/// The number of tokens in the IDENTIFIER(...) that these start with.
fn identifier_call(tokens: &[TokenWithSpan]) -> Option<(usize, Argument)> {
    let token = |index: usize| tokens.get(index).map(|token| &token.token);
    if !is_word(token(0)?, "IDENTIFIER") || *token(1)? != Token::LParen {
        return None;
    }
    let (length, argument) = match (token(2)?, token(3)?) {
        (Token::SingleQuotedString(text), _) => (4, Argument::Text(text.clone())),
        (Token::Placeholder(mark), _) => (4, Argument::Variable(mark.to_ascii_uppercase())),
        (Token::Colon, name @ (Token::Word(_) | Token::Number(..))) => {
            (5, Argument::Variable(format!(":{name}").replace('"', "").to_ascii_uppercase()))
        }
        _ => return None,
    };
    (*token(length - 1)? == Token::RParen).then_some((length, argument))
}

impl Expanded {
    fn add_name(&mut self, name: Argument, span: Span, variables: &dyn Variables) -> Result<()> {
        let text = match name {
            Argument::Text(text) => text,
            Argument::Variable(mark) => {
                let OptionValue::Text(text) = variables.literal(&mark)? else {
                    return Err(Error::invalid("IDENTIFIER takes a string that is not NULL."));
                };
                let index = self.tokens.len();
                if names::is_session_variable(&mark) {
                    self.of_session.push((index, format!("IDENTIFIER({})", write_string(&text))));
                } else {
                    self.bound.push(index);
                }
                if is_numbered(&mark) {
                    let number = mark[1..].parse().unwrap_or(0);
                    self.highest_parameter = self.highest_parameter.max(number);
                }
                text
            }
        };
        for (index, part) in parts_of(&text)?.iter().enumerate() {
            let period = (index > 0).then_some(Token::Period);
            let tokens = period.into_iter().chain([Token::make_word(part, Some('"'))]);
            self.tokens.extend(tokens.map(|token| TokenWithSpan { token, span }));
        }
        Ok(())
    }
}

fn parts_of(name: &str) -> Result<Vec<String>> {
    let source = Source::new(name);
    let mut cursor = Cursor::new(&source, tokenize(&source)?);
    cursor.name_parts().and_then(|parts| cursor.expect_end().map(|()| parts))
}

/// Where a bare block starts, whose statements each read their variables as they run.
fn start_of_body(tokens: &[TokenWithSpan]) -> usize {
    if tokens.iter().all(|token| token.token != Token::SemiColon) {
        return tokens.len();
    }
    let mut nesting = Nesting::default();
    let is_header = |token: &Token| !nesting.read_token(token) && !nesting.is_open();
    tokens.iter().map(|token| &token.token).map(is_header).take_while(|is| *is).count()
}

impl Cursor<'_> {
    /// Takes a session's variable or a parameter that stands where only a literal can.
    pub fn variable_value(&mut self) -> Result<Option<OptionValue>> {
        let (mark, length) = match (self.peek(0), self.peek(1)) {
            (Token::Placeholder(mark), _) if is_numbered(mark) => (Some(mark.clone()), 1),
            (Token::Colon, Token::Number(number, _)) => (Some(format!(":{number}")), 2),
            (other, _) => (session_variable(other), 1),
        };
        let Some(mark) = mark else { return Ok(None) };
        let value = self.visible.literal(&mark).map_err(|error| error.at(self.position()))?;
        if let Some(number) = mark.strip_prefix(':') {
            self.variables.push(self.parser.index());
            self.parsed_parameters = self.parsed_parameters.max(number.parse().unwrap_or(0));
        }
        (0..length).for_each(|_| self.advance());
        Ok(Some(value))
    }

    /// The text of some tokens. It outlives the session, so it has the values of its variables.
    pub fn lasting_text(&self, range: Range<usize>) -> Result<String> {
        let token = |index| self.parser.token_at(index);
        let at = |location| offset(self.source, location);
        let is_block = range.clone().any(|index| token(index).token == Token::SemiColon);
        let mut text = String::new();
        let mut from = at(token(range.start).span.start);
        for index in range.clone() {
            let TokenWithSpan { token, span } = token(index);
            let name = self.names_of_session.iter().find(|(at, _)| *at == index);
            let value = match (name, session_variable(token)) {
                (Some((_, name)), _) => name.clone(),
                (None, Some(name)) if !is_block => match self.visible.literal(&name) {
                    Ok(OptionValue::Text(text)) => write_string(&text),
                    // A bare number could be taken for the position of a column.
                    Ok(other) => format!("({other})"),
                    Err(error) => return Err(error.at(names::position(*span))),
                },
                _ => continue,
            };
            text.extend([&self.source.text[from..at(span.start)], &value]);
            from = at(span.end);
        }
        Ok(text + &self.source.text[from..at(token(range.end - 1).span.end)])
    }

    pub fn read_session_variable_since(&self, first: usize) -> bool {
        (first..self.parser.index())
            .any(|index| session_variable(&self.parser.token_at(index).token).is_some())
    }
}
