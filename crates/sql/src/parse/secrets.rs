//! Hides the secrets in a definition's text. A string may itself be SQL, as a procedure's body is.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::query::offset;
use super::tokens::{is_word, tokenize};
use super::variables::write_string;
use crate::Source;
use crate::statement::{
    HIDDEN, KEPT_SECRETS, UNUSED_SECRETS, has_login, is_kept_secret, is_unused_secret,
};
use crate::tokenizer::Token;

/// Text that this does not match has no secret.
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    let names = [&KEPT_SECRETS[..], &UNUSED_SECRETS].concat().join("|");
    Regex::new(&format!(r"(?is){names}|(?:CATALOG|TOKEN)_URI\s*=\s*'[^']*@|(?:CREATE|REPLACE|ALTER)\b.*?\bSECRET\b.*?\bPASSWORD"))
        .expect("it is valid")
});

/// A definition as it may be shown, with no value for any option that is secret.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    hidden(text, false)
}

/// Outside the clauses that have secrets, their names are those of columns. A string may be a mere piece of such a clause.
fn hidden(text: &str, is_string: bool) -> Cow<'_, str> {
    let Some(suspect) = SUSPECT.find(text) else { return text.into() };
    let source = Source::new(text);
    let Ok(tokens) = tokenize(&source) else {
        let is_bare = text[suspect.end()..].trim_matches([' ', '=', '\'']).is_empty();
        return if is_bare {
            text.into()
        } else {
            format!("{} {HIDDEN}", &text[..suspect.end()]).into()
        };
    };
    let (mut has_keys, mut has_password) = (is_string, false);
    let (mut shown, mut from) = (String::new(), 0);
    for (at, own) in tokens.iter().enumerate() {
        let before = |steps| at.checked_sub(steps).map_or(&Token::EOF, |at| &tokens[at].token);
        let is_any = |token, words: &[&str]| words.iter().any(|word| is_word(token, word));
        has_keys |= is_any(&own.token, &["CREDENTIALS", "ENCRYPTION", "REST_AUTHENTICATION"]);
        has_password |=
            is_word(&own.token, "SECRET") && is_any(before(1), &["CREATE", "REPLACE", "ALTER"]);
        has_password &= own.token != Token::SemiColon;
        let is_secret = matches!((before(2), before(1)), (Token::Word(name), Token::Eq) if {
            let name = name.value.to_ascii_uppercase();
            has_keys && (is_kept_secret(&name) || is_unused_secret(&name)) || has_password && name == "PASSWORD"
                || name.ends_with("_URI") && matches!(&own.token, Token::SingleQuotedString(url) if has_login(url))
        });
        let inner = match &own.token {
            Token::SingleQuotedString(_) | Token::Word(_) if is_secret => HIDDEN.into(),
            Token::SingleQuotedString(inner)
                if let Cow::Owned(safe) = hidden(inner, true)
                    && safe != *inner =>
            {
                safe
            }
            _ => continue,
        };
        let start = offset(&source, own.span.start);
        shown += &text[from..start];
        shown += &if text[start..].starts_with("$$") {
            format!("$${inner}$$")
        } else {
            write_string(&inner)
        };
        from = offset(&source, own.span.end);
    }
    (shown + &text[from..]).into()
}
