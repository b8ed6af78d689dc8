//! Tells a keyword from a name that is spelt like one.
//!
//! sqlparser knows the keywords of many databases, and acts on some wherever it meets them. In
//! Snowflake any word that is not reserved can be a name. So such a word stays a keyword only if the
//! tokens beside it are those of its clause.

use sqlparser::keywords::Keyword;

use crate::tokenizer::{Token, TokenWithSpan};

/// The words that are never a name in Snowflake, unless they are quoted.
#[rustfmt::skip]
pub const RESERVED: &[&str] = &[
    "ALL", "ALTER", "AND", "ANY", "AS", "BETWEEN", "BY", "CHECK", "COLUMN", "CONNECT", "CREATE",
    "CURRENT", "DELETE", "DISTINCT", "DROP", "ELSE", "EXISTS", "FOLLOWING", "FOR", "FROM", "GRANT",
    "GROUP", "HAVING", "ILIKE", "IN", "INCREMENT", "INSERT", "INTERSECT", "INTO", "IS", "LIKE",
    "MINUS", "NOT", "NULL", "OF", "ON", "OR", "ORDER", "QUALIFY", "REGEXP", "REVOKE", "RLIKE", "ROW",
    "ROWS", "SAMPLE", "SELECT", "SET", "SOME", "START", "TABLE", "TABLESAMPLE", "THEN", "TO",
    "TRIGGER", "UNION", "UNIQUE", "UPDATE", "VALUES", "WHENEVER", "WHERE", "WINDOW", "WITH",
];

/// Makes a plain word of each keyword that can only be a name where it stands.
pub fn unmark_names(tokens: &mut [TokenWithSpan]) {
    for index in 0..tokens.len() {
        let token = |at: Option<usize>| {
            at.and_then(|at| tokens.get(at)).map_or(&Token::EOF, |it| &it.token)
        };
        let before = token(index.checked_sub(1));
        let after = [token(Some(index + 1)), token(Some(index + 2))];
        if !is_keyword(keyword(&tokens[index].token), before, after)
            && let Token::Word(word) = &mut tokens[index].token
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

pub fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn is_keyword(word: Keyword, before: &Token, [next, after_next]: [&Token; 2]) -> bool {
    use Keyword::*;
    let opens = *next == Token::LParen;
    match word {
        // Only other databases have these.
        DIV | GLOB | GLOBAL | LAMBDA | MEMBER | OPERATOR | OVERLAPS | RETURNING | SIGNED
        | STRAIGHT_JOIN | UNSIGNED | XOR => false,
        ANTI | SEMI => matches!(keyword(before), LEFT | RIGHT),
        ARRAY => *next == Token::LBracket || opens && *after_next != Token::RParen,
        ASOF => keyword(next) == JOIN,
        AT => opens || keyword(next) == TIME,
        BEFORE | CHANGES | CUBE | MATCH_CONDITION | MATCH_RECOGNIZE | PIVOT | ROLLUP | TRIM => {
            opens
        }
        BOTH | COLLATE | CONNECT_BY_ROOT | ESCAPE | LEADING | OVER | TRAILING => starts_value(next),
        EXCEPT => opens || matches!(keyword(next), ALL | BY | DISTINCT | SELECT | VALUES | WITH),
        IGNORE | RESPECT => keyword(next) == NULLS,
        INTERVAL | TOP => opens || is_literal(next),
        MATCH => matches!(keyword(before), AFTER | PER),
        RECURSIVE => !opens && keyword(next) != AS,
        SIMILAR => keyword(next) == TO,
        UNPIVOT => opens || matches!(keyword(next), EXCLUDE | INCLUDE),
        WHEN => *before != Token::Comma,
        WITHOUT => keyword(next) == TIME,
        // sqlparser reads `VARCHAR()` only as a type that it does not know.
        BINARY | CHAR | CHARACTER | DATETIME | DEC | DECIMAL | NUMERIC | NVARCHAR | STRING
        | TIME | TIMESTAMP | TIMESTAMPTZ | TIMESTAMP_NTZ | VARBINARY | VARCHAR => {
            !(opens && *after_next == Token::RParen)
        }
        _ => true,
    }
}

fn is_literal(token: &Token) -> bool {
    matches!(token, Token::SingleQuotedString(_) | Token::Number(..) | Token::Placeholder(_))
}

fn starts_value(token: &Token) -> bool {
    match token {
        Token::Word(word) if word.keyword == Keyword::NoKeyword => true,
        Token::Word(word) => {
            word.keyword == Keyword::NULL || !RESERVED.contains(&&*word.value.to_ascii_uppercase())
        }
        Token::LParen | Token::Colon => true,
        other => is_literal(other),
    }
}
