//! Syntax errors that point at the mistake.

use std::fmt::Display;

use snowmelt_types::{Error, ErrorKind, Position};
use sqlparser::parser::ParserError;

use super::query::new_parser;
use super::tokens::is_word;
use super::{depth, unsupported};
use crate::names;
use crate::statement::KEPT_SECRETS;
use crate::tokenizer::{Token, TokenWithSpan};

pub fn syntax_error(problem: impl Display) -> Error {
    let problem = problem.to_string();
    Error::new(ErrorKind::Syntax, format!("Syntax error: {}.", problem.trim_end_matches('.')))
}

/// sqlparser gives the position only as the end of its message.
pub fn from_sqlparser(error: ParserError) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return depth::too_deep();
    };
    let located = message.rsplit_once(" at Line: ").and_then(|(problem, location)| {
        let (line, column) = location.split_once(", Column: ")?;
        Some((problem, Some(Position::new(line.parse().ok()?, column.parse().ok()?))))
    });
    let (problem, position) = located.unwrap_or((&message, None));
    let problem = problem.replacen("Expected: literal int", "Expected: a whole number", 1);
    let error = match problem.strip_prefix("Expected: ").and_then(|p| p.split_once(", found: ")) {
        Some((expected, "EOF")) => {
            syntax_error(format_args!("expected {expected}, found the end of the statement"))
        }
        Some((expected, found)) => {
            syntax_error(format_args!("expected {expected}, found '{}'", found.trim_matches('\'')))
        }
        // These two would show sqlparser's own names for a token and a type.
        None if problem.starts_with("No infix parser") => syntax_error("this is not an operator"),
        None => match problem.strip_prefix("Could not parse ").and_then(|p| p.split_once(" as ")) {
            Some((number, _)) => syntax_error(format_args!(
                "expected a whole number that is not too large, found {number}"
            )),
            None => syntax_error(problem),
        },
    };
    error.at(position)
}

/// Finds the cause of a syntax error. When a subquery or a CASE fails, sqlparser tries its first
/// word as a name, and reports only why that failed. Reading it again alone gives the real error.
pub fn sharpen(mut error: Error, tokens: &[TokenWithSpan]) -> Error {
    while error.kind() == ErrorKind::Syntax
        && let Some(failed) = token_of(&error, tokens)
        && let Some(cause) = cause_before(failed, tokens)
        && (cause.kind() != ErrorKind::Syntax || token_of(&cause, tokens) > Some(failed))
    {
        error = cause;
    }
    refusal_behind(&error, tokens).unwrap_or(error)
}

/// The refusal of a form that is valid in Snowflake, if a statement with this error has one.
fn refusal_behind(error: &Error, tokens: &[TokenWithSpan]) -> Option<Error> {
    if error.kind() != ErrorKind::Syntax {
        return None;
    }
    let failed = token_of(error, tokens);
    unsupported::FORMS.iter().find_map(|(form, name)| {
        let parts = Vec::from_iter(form.split(' '));
        let is_at = |start: &usize| {
            parts.iter().zip(*start..).all(|(part, index)| {
                let choices = part.trim_start_matches('^');
                (choices == *part || failed == Some(index))
                    && tokens.get(index).is_some_and(|it| is_one_of(&it.token, choices))
            })
        };
        let start = (0..tokens.len()).find(is_at)?;
        Some(Error::unsupported(name).at(names::position(tokens[start].span)))
    })
}

fn is_one_of(token: &Token, choices: &str) -> bool {
    choices.split('|').any(|choice| match token {
        Token::Word(_) => choice == "_" || is_word(token, choice),
        Token::SingleQuotedString(_) => choice == "'",
        Token::Number(..) => false,
        symbol => symbol.to_string() == choice,
    })
}

fn token_of(error: &Error, tokens: &[TokenWithSpan]) -> Option<usize> {
    let position = error.position()?;
    tokens.iter().position(|token| names::position(token.span) == Some(position))
}

/// The error of the CASE or the subquery that starts a few tokens before `failed`.
fn cause_before(failed: usize, tokens: &[TokenWithSpan]) -> Option<Error> {
    let opens_query = |index: usize| {
        ["SELECT", "WITH"].iter().any(|word| is_word(&tokens[index].token, word))
            && tokens[..index].last().is_some_and(|before| before.token == Token::LParen)
    };
    (failed.saturating_sub(3)..failed).rev().find_map(|index| {
        let parser = |from: usize| new_parser(tokens[from..].to_vec());
        let result = if is_word(&tokens[index].token, "CASE") {
            parser(index + 1).parse_case_expr().map(drop)
        } else if opens_query(index) {
            let mut parser = parser(index);
            parser.parse_query().and_then(|_| parser.expect_token(&Token::RParen)).map(drop)
        } else {
            Ok(())
        };
        result.err().map(from_sqlparser)
    })
}

/// After a word that leads to a secret, any token may be part of that secret, so none is quoted.
pub fn discreet(error: Error, tokens: &[TokenWithSpan]) -> Error {
    let place = error.position().map_or((u64::MAX, 0), |at| (at.line, at.column));
    let mut before =
        tokens.iter().take_while(|it| (it.span.start.line, it.span.start.column) < place);
    let leads_to_secret = |it: &TokenWithSpan| {
        KEPT_SECRETS
            .iter()
            .chain(&["CREDENTIALS", "ENCRYPTION", "PASSWORD"])
            .any(|word| is_word(&it.token, word))
    };
    match error.message().split_once(", found ") {
        Some((expected, _)) if error.kind() == ErrorKind::Syntax && before.any(leads_to_secret) => {
            Error::new(ErrorKind::Syntax, format!("{expected}.")).at(error.position())
        }
        _ => error,
    }
}
