//! `statement ->> statement`, where a later one reads the answer of an earlier as the table `$n`.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::is_word;

/// The words that end the tables of FROM.
const AFTER_TABLES: &[&str] =
    &["WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER", "LIMIT", "SELECT", "SET"];

/// The tokens of each statement, if there are several.
pub fn split(tokens: &[TokenWithSpan]) -> Option<Vec<Vec<TokenWithSpan>>> {
    let has = |wanted: Token| tokens.iter().any(|token| token.token == wanted);
    // In a block, a task or an alert, the chain is that of the body.
    let names_body =
        |token: &TokenWithSpan| ["TASK", "ALERT"].iter().any(|it| is_word(&token.token, it));
    let is_definition = tokens
        .first()
        .is_some_and(|first| ["CREATE", "ALTER"].iter().any(|it| is_word(&first.token, it)));
    if !has(Token::LongArrow)
        || has(Token::SemiColon)
        || is_definition && tokens.iter().take(4).any(names_body)
    {
        return None;
    }
    let parts = tokens.split_inclusive(|token| token.token == Token::LongArrow).map(|part| {
        let mut part = with_earlier_answers(part);
        part.last_mut().into_iter().for_each(|end| end.token = Token::EOF);
        part
    });
    Some(parts.collect())
}

/// Writes each table `$n` as `TABLE(RESULT_SCAN(LAST_QUERY_ID(-n)))`.
fn with_earlier_answers(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut written = Vec::<TokenWithSpan>::new();
    // For each open parenthesis, whether the tables of a FROM are being listed.
    let mut in_tables = vec![false];
    for TokenWithSpan { token, span } in tokens {
        let is_one_of =
            |token: &Token, words: &[&str]| words.iter().any(|word| is_word(token, word));
        let follows = |it: &TokenWithSpan| {
            is_one_of(&it.token, &["FROM", "JOIN", "USING"]) || it.token == Token::Comma
        };
        let is_table = in_tables.last() == Some(&true) && written.last().is_some_and(follows);
        match token {
            Token::Placeholder(mark)
                if is_table
                    && let Some(Ok(back)) = mark.strip_prefix('$').map(str::parse::<u32>) =>
            {
                let calls = ["TABLE", "RESULT_SCAN", "LAST_QUERY_ID"]
                    .map(|name| [Token::make_keyword(name), Token::LParen]);
                let rest = [
                    Token::Minus,
                    Token::Number(back.to_string(), false),
                    Token::RParen,
                    Token::RParen,
                    Token::RParen,
                ];
                written.extend(
                    calls
                        .into_iter()
                        .flatten()
                        .chain(rest)
                        .map(|token| TokenWithSpan { token, span: *span }),
                );
                continue;
            }
            Token::LParen => in_tables.push(false),
            Token::RParen => drop(in_tables.pop()),
            _ if is_one_of(token, &["FROM", "USING"]) => {
                // EXTRACT(day FROM $1) and IS DISTINCT FROM $1 read a column.
                let is_value = matches!(&written[..], [.., last] if is_word(&last.token, "DISTINCT"))
                    || matches!(&written[..], [.., open, _] if open.token == Token::LParen);
                in_tables.last_mut().into_iter().for_each(|it| *it |= !is_value);
            }
            _ if is_one_of(token, AFTER_TABLES) => {
                in_tables.last_mut().into_iter().for_each(|it| *it = false)
            }
            _ => {}
        }
        written.push(TokenWithSpan { token: token.clone(), span: *span });
    }
    written
}
