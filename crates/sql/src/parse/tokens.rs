//! sqlparser's tokens, made to mean what they mean in Snowflake.
//!
//! The result has no whitespace, ends in one `EOF`, and has spans in the whole script.

use std::str::Chars;

use snowmelt_types::{Error, Position, Result};
use sqlparser::dialect::SnowflakeDialect;

use super::errors::syntax_error;
use super::keywords::{RESERVED, unmark_names};
use super::location::hide_locations;
use super::row_pattern::PatternTokens;
use crate::Source;
use crate::bind::LAST_REFRESH;
use crate::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Whitespace};

/// Its tokens and its tree take some hundred times as much memory.
const MAX_STATEMENT_BYTES: usize = 16 << 20;

pub fn tokenize(source: &Source) -> Result<Vec<TokenWithSpan>> {
    if source.text.len() > MAX_STATEMENT_BYTES {
        let problem = format!("A statement has at most {} MiB.", MAX_STATEMENT_BYTES >> 20);
        let hint = "Look for a quote that is not closed. Load bulk data with COPY INTO.";
        return Err(Error::invalid(problem).with_hint(hint).at(source.start));
    }
    let in_script = |location: Location| match location.line {
        1 => Location::new(source.start.line, source.start.column + location.column - 1),
        line => Location::new(source.start.line + line - 1, location.column),
    };
    let at = |location: Location| Position::new(location.line, location.column);

    let (text, locations) = hide_locations(&source.text);
    let mut locations = locations.into_iter().peekable();
    let mut tokenizer = Tokenizer::new(&SnowflakeDialect, &text).with_unescape(false);
    let raw = tokenizer.tokenize_with_location();
    let raw = raw.map_err(|error| syntax_error(error.message).at(at(in_script(error.location))))?;

    let mut tokens = Vec::with_capacity(raw.len() / 2 + 1);
    let mut question_marks = 0;
    let mut patterns = PatternTokens::default();
    for TokenWithSpan { token, span } in raw {
        let location = locations.next_if(|(start, _)| *start < span.end);
        let span = Span::new(in_script(span.start), in_script(span.end));
        let raw = TokenWithSpan { token, span };
        if patterns.takes(&raw, &mut tokens) {
            continue;
        }
        let token = match location {
            Some((_, location)) => location,
            None => translate(raw.token, &mut question_marks).map_err(|e| e.at(at(span.start)))?,
        };
        if !matches!(token, Token::Whitespace(_)) {
            tokens.push(TokenWithSpan { token, span });
            shorten_type_name(&mut tokens);
            join_row_count(&mut tokens);
            name_public_schema(&mut tokens);
            drop_implied_lateral(&mut tokens);
        }
    }
    while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
    let end = tokens.last().map_or(in_script(Location::new(1, 1)), |last| last.span.end);
    tokens.push(TokenWithSpan { token: Token::EOF, span: Span::new(end, end) });
    start_bare_changes(&mut tokens);
    filter_before_hierarchy(&mut tokens);
    unmark_names(&mut tokens);
    Ok(tokens)
}

/// Whether `token` is this unquoted word, in any case.
pub fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(w) if w.quote_style.is_none() && w.value.eq_ignore_ascii_case(word))
}

fn translate(token: Token, question_marks: &mut usize) -> Result<Token> {
    Ok(match token {
        Token::SingleQuotedString(raw) | Token::NationalStringLiteral(raw) => {
            Token::SingleQuotedString(unescape(raw)?)
        }
        Token::DollarQuotedString(string) => match string.tag {
            None => Token::SingleQuotedString(string.value),
            Some(tag) => return Err(syntax_error(format_args!("unexpected '${tag}$'"))),
        },
        Token::Word(word) if word.quote_style == Some('`') => {
            return Err(syntax_error("unexpected '`'").with_hint("Quote names with \"."));
        }
        Token::Word(mut word) if word.quote_style.is_some() => {
            word.value = word.value.replace("\"\"", "\"");
            Token::Word(word)
        }
        Token::Placeholder(mark) if mark == "?" => {
            *question_marks += 1;
            Token::Placeholder(format!(":{question_marks}"))
        }
        Token::Placeholder(mark) if mark.starts_with('?') => {
            return Err(syntax_error(format_args!("unexpected '{mark}'"))
                .with_hint("Write a parameter as ? or as :1."));
        }
        // sqlparser would take these for comments, and hide the rest of the text.
        Token::Whitespace(Whitespace::SingleLineComment { prefix, .. }) if prefix == "#" => {
            return Err(syntax_error("unexpected '#'").with_hint("Start a comment with --."));
        }
        Token::Whitespace(Whitespace::SingleLineComment { comment, .. })
            if comment.trim_end().contains('\r') =>
        {
            return Err(syntax_error("this comment ends in a carriage return alone")
                .with_hint("Save the script with LF or CRLF line ends."));
        }
        other => other,
    })
}

/// Whether a placeholder is a parameter, rather than a variable.
pub fn is_numbered(mark: &str) -> bool {
    mark.strip_prefix(':').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Makes one token of the `:v` in `LIMIT :v`, or sqlparser would take LIMIT for an alias.
/// Without the space, `limit:v` is a path into a column.
fn join_row_count(tokens: &mut Vec<TokenWithSpan>) {
    if let [.., clause, colon, name] = tokens.as_mut_slice()
        && let (Token::Colon, Token::Word(word)) = (&colon.token, &name.token)
        && (is_word(&clause.token, "LIMIT") || is_word(&clause.token, "OFFSET"))
        && clause.span.end != colon.span.start
    {
        colon.token = Token::Placeholder(format!(":{}", word.value));
        colon.span.end = name.span.end;
        tokens.pop();
    }
}

/// sqlparser needs both of CHANGES's clauses, which REFRESH USING leaves out.
fn start_bare_changes(tokens: &mut Vec<TokenWithSpan>) {
    let word = Token::make_keyword;
    for at in (1..tokens.len().saturating_sub(3)).rev() {
        let follows_table = matches!(&tokens[at - 1].token, Token::Word(it) if it.quote_style.is_some() || !RESERVED.contains(&&*it.value.to_ascii_uppercase()));
        if !is_word(&tokens[at].token, "CHANGES")
            || tokens[at + 1].token != Token::LParen
            || !follows_table
        {
            continue;
        }
        let span = tokens[at].span;
        let spanned = |token| TokenWithSpan { token, span };
        let is_empty = tokens[at + 2].token == Token::RParen;
        let is_in_from = tokens[..at].iter().rev().take(6).any(|it| {
            ["FROM", "JOIN", "USING"].iter().any(|word| is_word(&it.token, word))
                || it.token == Token::Comma
        });
        if is_empty && is_in_from {
            tokens.splice(
                at + 2..at + 2,
                [word("INFORMATION"), Token::RArrow, word("DEFAULT")].map(spanned),
            );
        }
        let has_point =
            |next: &TokenWithSpan| is_word(&next.token, "AT") || is_word(&next.token, "BEFORE");
        if is_word(&tokens[at + 2].token, "INFORMATION")
            && tokens.get(at + 6).is_some_and(|next| !has_point(next))
        {
            let span = tokens[at + 5].span;
            let point = [
                word("AT"),
                Token::LParen,
                Token::make_word(LAST_REFRESH, Some('"')),
                Token::RArrow,
                word("NULL"),
                Token::RParen,
            ];
            tokens.splice(at + 6..at + 6, point.map(|token| TokenWithSpan { token, span }));
        }
    }
}

/// sqlparser wants WHERE before START WITH and CONNECT BY. The spans stay, as texts are cut by them.
fn filter_before_hierarchy(tokens: &mut [TokenWithSpan]) {
    const ENDS: &[&str] = &[
        "EXCEPT",
        "FETCH",
        "GROUP",
        "HAVING",
        "INTERSECT",
        "LIMIT",
        "MINUS",
        "ORDER",
        "QUALIFY",
        "UNION",
        "WHERE",
    ];
    let clause_end = |tokens: &[TokenWithSpan], from: usize| {
        let mut depth = 0;
        let ends = |it: &TokenWithSpan| {
            depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
            depth < 0
                || matches!(it.token, Token::SemiColon | Token::EOF)
                || depth == 0 && ENDS.iter().any(|word| is_word(&it.token, word))
        };
        from + tokens[from..].iter().position(ends).unwrap_or(0)
    };
    for start in 0..tokens.len() - 1 {
        let is = |first, second| {
            is_word(&tokens[start].token, first) && is_word(&tokens[start + 1].token, second)
        };
        if (is("START", "WITH") || is("CONNECT", "BY"))
            && let filter = clause_end(tokens, start)
            && is_word(&tokens[filter].token, "WHERE")
        {
            let end = clause_end(tokens, filter + 1);
            let spans = Vec::from_iter(tokens[start..end].iter().map(|it| it.span));
            tokens[start..end].rotate_left(filter - start);
            tokens[start..end].iter_mut().zip(spans).for_each(|(token, span)| token.span = span);
        }
    }
}

/// `d..t` is `d.PUBLIC.t`, wherever a name can stand.
fn name_public_schema(tokens: &mut Vec<TokenWithSpan>) {
    if let [before @ .., database, first, second] = tokens.as_slice()
        && let (Token::Word(_), Token::Period, Token::Period) =
            (&database.token, &first.token, &second.token)
        && before.last().is_none_or(|it| !matches!(it.token, Token::Period | Token::Colon))
    {
        let schema = TokenWithSpan { token: Token::make_word("PUBLIC", None), span: first.span };
        tokens.insert(tokens.len() - 1, schema);
    }
}

/// `TABLE(...)` is always lateral, but sqlparser would take `LATERAL TABLE` for a function.
fn drop_implied_lateral(tokens: &mut Vec<TokenWithSpan>) {
    if let [.., lateral, table] = tokens.as_slice()
        && is_word(&table.token, "TABLE")
        && is_word(&lateral.token, "LATERAL")
    {
        tokens.remove(tokens.len() - 2);
    }
}

/// Replaces a type name that sqlparser does not know, and that `tokens` ends in, by a synonym.
fn shorten_type_name(tokens: &mut Vec<TokenWithSpan>) {
    const SYNONYMS: [(&str, &[&str], &str); 2] = [
        ("TIMESTAMP", &["WITH", "LOCAL", "TIME", "ZONE"], "TIMESTAMP_LTZ"),
        ("NCHAR", &["VARYING"], "VARCHAR"),
    ];
    for (head, tail, synonym) in SYNONYMS {
        let Some(tail_start) = tokens.len().checked_sub(tail.len()) else { continue };
        if !tokens[tail_start..].iter().zip(tail).all(|(t, word)| is_word(&t.token, word)) {
            continue;
        }
        let name = match &mut tokens[..tail_start] {
            [.., name, _, _, TokenWithSpan { token: Token::RParen, .. }] | [.., name] => name,
            [] => continue,
        };
        if is_word(&name.token, head) {
            name.token = Token::make_keyword(synonym);
            // The text of a definition is cut at the end of its last token.
            tokens[tail_start - 1].span.end = tokens[tokens.len() - 1].span.end;
            tokens.truncate(tail_start);
        }
    }
}

/// The value of a string, given the text between its quotes.
fn unescape(raw: String) -> Result<String> {
    if !raw.contains(['\\', '\'']) {
        return Ok(raw);
    }
    let mut value = String::with_capacity(raw.len());
    let mut chars = raw.chars();
    while let Some(c) = chars.next() {
        value.extend(match c {
            '\'' => chars.next(),
            '\\' => Some(escaped(&mut chars).ok_or_else(|| {
                syntax_error("this string has an invalid \\x or \\u escape")
                    .with_hint("Write \\xhh or \\uhhhh, or \\\\ for a backslash itself.")
            })?),
            plain => Some(plain),
        });
    }
    Ok(value)
}

/// Reads what follows a backslash.
fn escaped(chars: &mut Chars) -> Option<char> {
    if chars.as_str().starts_with(['0', '1', '2', '3'])
        && let Some(code) = digits(chars, 3, 8)
    {
        return char::from_u32(code);
    }
    Some(match chars.next()? {
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        'x' => char::from_u32(digits(chars, 2, 16)?)?,
        'u' => utf16_escape(chars)?,
        other => other,
    })
}

fn utf16_escape(chars: &mut Chars) -> Option<char> {
    let first = digits(chars, 4, 16)?;
    char::from_u32(first).or_else(|| {
        *chars = chars.as_str().strip_prefix("\\u")?.chars();
        char::decode_utf16([first as u16, digits(chars, 4, 16)? as u16]).next()?.ok()
    })
}

/// Takes exactly `count` digits, or nothing.
fn digits(chars: &mut Chars, count: usize, radix: u32) -> Option<u32> {
    let (digits, rest) = chars.as_str().split_at_checked(count)?;
    let value = digits.chars().try_fold(0, |sum, c| Some(sum * radix + c.to_digit(radix)?))?;
    *chars = rest.chars();
    Some(value)
}
