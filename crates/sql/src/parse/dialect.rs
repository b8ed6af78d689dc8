//! sqlparser's dialect for Snowflake, with the expressions that it lacks or misreads.

use std::any::TypeId;

use Keyword::{EXCEPT, JOIN, LIMIT, OFFSET, USING, WHEN};
use snowmelt_types::Interrupt;
use sqlparser::dialect::{Dialect, Precedence, SnowflakeDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Word;

use super::keywords::{RESERVED, keyword};
use super::tokens::is_word;
use crate::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use crate::tokenizer::Token;

type Result<T> = std::result::Result<T, ParserError>;

/// The types that can stand before a literal, and that sqlparser has no name for.
const LITERAL_TYPES: &[&str] =
    &["DECFLOAT", "TIMESTAMP_LTZ", "TIMESTAMP_TZ", "TIMESTAMPLTZ", "TIMESTAMPNTZ"];

#[derive(Debug)]
pub struct Snowflake;

/// A dialect cannot extend another, so each method that bears on a query is handed on.
macro_rules! inherit {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $kind),*) -> $result {
            SnowflakeDialect.$name($($argument),*)
        })*
    };
}

impl Dialect for Snowflake {
    inherit! {
        fn dialect() -> TypeId;
        fn allow_extract_custom() -> bool;
        fn allow_extract_single_quotes() -> bool;


        fn is_identifier_generating_function_name(name: &ast::Ident, parts: &[ast::ObjectNamePart]) -> bool;
        fn is_identifier_part(c: char) -> bool;
        fn is_identifier_start(c: char) -> bool;
        fn is_reserved_for_identifier(word: Keyword) -> bool;
        fn is_table_factor(word: &Keyword, parser: &mut Parser) -> bool;
        fn supports_array_typedef_without_element_type() -> bool;
        fn supports_comma_separated_trim() -> bool;
        fn supports_connect_by() -> bool;
        fn supports_dictionary_syntax() -> bool;
        fn supports_extract_comma_syntax() -> bool;
        fn supports_from_trailing_commas() -> bool;
        fn supports_group_by_expr() -> bool;
        fn supports_lambda_functions() -> bool;
        fn supports_left_associative_joins_without_parens() -> bool;
        fn supports_match_recognize() -> bool;
        fn supports_outer_join_operator() -> bool;
        fn supports_parens_around_table_factor() -> bool;
        fn supports_partiql() -> bool;
        fn supports_projection_trailing_commas() -> bool;
        fn supports_select_expr_star() -> bool;
        fn supports_select_wildcard_exclude() -> bool;
        fn supports_select_wildcard_ilike() -> bool;
        fn supports_select_wildcard_rename() -> bool;
        fn supports_select_wildcard_replace() -> bool;
        fn supports_semantic_view_table_factor() -> bool;
        fn supports_subquery_as_function_arg() -> bool;
        fn supports_table_versioning() -> bool;
        fn supports_values_as_table_factor() -> bool;
        fn supports_window_function_null_treatment_arg() -> bool;
        fn supports_within_after_array_aggregation() -> bool;
    }

    fn is_column_alias(&self, word: &Keyword, parser: &mut Parser) -> bool {
        !starts_clause(*word, parser) && SnowflakeDialect.is_column_alias(word, parser)
    }

    fn is_table_alias(&self, word: &Keyword, parser: &mut Parser) -> bool {
        !starts_clause(*word, parser) && SnowflakeDialect.is_table_alias(word, parser)
    }

    /// sqlparser knows COLLATE only after a name, a literal or a call, and not after a cast.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8>> {
        match at_collation(parser) {
            true => Some(Ok(self.prec_value(Precedence::DoubleColon))),
            false => SnowflakeDialect.get_next_precedence(parser),
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Result<Expr>> {
        at_collation(parser).then(|| {
            parser.advance_token();
            Ok(Expr::Collate {
                expr: Box::new(left.clone()),
                collation: parser.parse_object_name(false)?,
            })
        })
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr>> {
        // sqlparser tries no other reading after this error. Its caller reports the real cause.
        if Interrupt::check().is_err() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        let first = peek(parser, 0);
        let second = peek(parser, 1);
        let rule: fn(&mut Parser) -> Result<Expr> = match (first, second) {
            (_, Token::LParen) if is_word(first, "NTH_VALUE") => nth_value,
            (_, Token::LParen)
                if is_word(first, "DATE_PART") && is_word(peek(parser, 3), "FROM") =>
            {
                |parser| {
                    parser.advance_token();
                    parser.parse_extract_expr()
                }
            }
            (_, Token::SingleQuotedString(_))
                if LITERAL_TYPES.iter().any(|name| is_word(first, name)) =>
            {
                typed_literal
            }
            (Token::LBrace, _) if at_star(parser) => object_of_columns,
            _ if keyword(first) == Keyword::CONNECT_BY_ROOT || at_semantics(parser) => prefixed,
            (Token::LParen, Token::LParen) if at_set_operation(parser) => enclosed_query,
            _ if is_word(first, "SELECT") && parser.get_current_token().token == Token::RArrow => {
                |parser| parser.parse_query().map(Expr::Subquery)
            }
            _ if at_name(parser) => |parser| parser.parse_identifier().map(Expr::Identifier),
            _ => return None,
        };
        Some(rule(parser))
    }
}

fn peek<'p>(parser: &'p Parser, ahead: usize) -> &'p Token {
    &parser.token_at(parser.index() + ahead).token
}

fn at_collation(parser: &Parser) -> bool {
    is_word(peek(parser, 0), "COLLATE") && matches!(peek(parser, 1), Token::SingleQuotedString(_))
}

/// Whether the word just read starts `LIMIT :1` or `WINDOW w AS`, and so is no alias.
fn starts_clause(word: Keyword, parser: &Parser) -> bool {
    match (word, peek(parser, 0), peek(parser, 1)) {
        (Keyword::LIMIT | Keyword::OFFSET, Token::Colon, Token::Number(..)) => true,
        (Keyword::WINDOW, Token::Word(_), after) => keyword(after) == Keyword::AS,
        _ => false,
    }
}

/// In `json:key` and `date "Day"`, sqlparser would see a type and a literal.
fn at_name(parser: &Parser) -> bool {
    use Keyword::*;
    let [word, next] = parser.peek_tokens_ref();
    match (keyword(&word.token), &next.token) {
        (NoKeyword | CASE | FALSE | NOT | NULL | PRIOR | TRUE, _) => false,
        (CURRENT_DATE | CURRENT_TIME | CURRENT_TIMESTAMP | LOCALTIME | LOCALTIMESTAMP, _) => false,
        // With a space, `DATE :v` is a date that a variable gives.
        (DATE | TIME | TIMESTAMP, Token::Colon) => word.span.end == next.span.start,
        (_, Token::Colon) => !matches!(peek(parser, 2), Token::Number(..)),
        (_, Token::Word(alias)) => alias.quote_style.is_some(),
        _ => false,
    }
}

fn typed_literal(parser: &mut Parser) -> Result<Expr> {
    let data_type = parser.parse_data_type()?;
    let value = parser.parse_value()?;
    Ok(Expr::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: false }))
}

/// The tree has no place for FROM LAST, so it goes into `parameters`.
fn nth_value(parser: &mut Parser) -> Result<Expr> {
    use Keyword::{FIRST, FROM, IGNORE, LAST, NULLS, OVER, RESPECT};
    let name = parser.parse_identifier()?;
    let mut call = parser.parse_function(vec![name].into())?;
    if let Expr::Function(function) = &mut call
        && function.over.is_none()
        && let [FROM, end @ (FIRST | LAST)] = [0, 1].map(|ahead| keyword(peek(parser, ahead)))
    {
        parser.expect_keywords(&[FROM, end])?;
        if end == LAST {
            function.parameters = one_argument(Expr::Identifier("FROM LAST".into()).into());
        }
        if parser.parse_keywords(&[IGNORE, NULLS]) {
            function.null_treatment = Some(ast::NullTreatment::IgnoreNulls);
        } else if parser.parse_keywords(&[RESPECT, NULLS]) {
            function.null_treatment = Some(ast::NullTreatment::RespectNulls);
        }
        parser.expect_keyword(OVER)?;
        function.over = Some(match parser.consume_token(&Token::LParen) {
            true => ast::WindowType::WindowSpec(parser.parse_window_spec()?),
            false => ast::WindowType::NamedWindow(parser.parse_identifier()?),
        });
    }
    Ok(call)
}

/// Whether `{*` or `{table.*` comes next.
fn at_star(parser: &Parser) -> bool {
    let is_qualifier = |ahead: &usize| {
        matches!((peek(parser, *ahead), peek(parser, ahead + 1)), (Token::Word(_), Token::Period))
    };
    (1..)
        .step_by(2)
        .find(|ahead| !is_qualifier(ahead))
        .is_some_and(|ahead| *peek(parser, ahead) == Token::Mul)
}

/// Whether FINAL or RUNNING comes next, before a call.
fn at_semantics(parser: &Parser) -> bool {
    let is_function = |word: &Word| {
        !RESERVED.contains(&&*word.value.to_ascii_uppercase())
            && !matches!(word.keyword, EXCEPT | JOIN | LIMIT | OFFSET | USING | WHEN)
    };
    ["FINAL", "RUNNING"].iter().any(|word| is_word(peek(parser, 0), word))
        && matches!((peek(parser, 1), peek(parser, 2)), (Token::Word(word), Token::LParen) if is_function(word))
}

fn prefixed(parser: &mut Parser) -> Result<Expr> {
    let prefix = parser.parse_identifier()?;
    let value = parser.parse_subexpr(SnowflakeDialect.prec_value(Precedence::MulDivModOp))?;
    Ok(Expr::Prefixed { prefix, value: Box::new(value) })
}

/// `{*}` is `OBJECT_CONSTRUCT(*)`. The tree has no place for a table's name beside the options of its
/// star, so the name goes into `parameters`.
fn object_of_columns(parser: &mut Parser) -> Result<Expr> {
    let name = ast::Ident::with_span(parser.next_token().span, "OBJECT_CONSTRUCT");
    let mut table = Vec::new();
    while *peek(parser, 0) != Token::Mul {
        table.push(parser.parse_identifier()?);
        parser.advance_token();
    }
    let star = parser.next_token();
    let options =
        FunctionArgExpr::WildcardWithOptions(parser.parse_wildcard_additional_options(star)?);
    parser.expect_token(&Token::RBrace)?;
    Ok(Expr::Function(ast::Function {
        name: vec![name].into(),
        uses_odbc_syntax: false,
        parameters: match table.is_empty() {
            true => FunctionArguments::None,
            false => one_argument(FunctionArgExpr::QualifiedWildcard(table.into())),
        },
        args: one_argument(options),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }))
}

fn one_argument(argument: FunctionArgExpr) -> FunctionArguments {
    FunctionArguments::List(ast::FunctionArgumentList {
        duplicate_treatment: None,
        args: vec![FunctionArg::Unnamed(argument)],
        clauses: Vec::new(),
    })
}

/// Whether `((SELECT ...) UNION` or the like comes next.
fn at_set_operation(parser: &Parser) -> bool {
    use Keyword::{EXCEPT, IN, INTERSECT, MINUS, SELECT, UNION, WITH};
    // IN has just tried this as a query. Trying again would double the work at each level.
    let follows_in = keyword(&parser.get_previous_token().token) == IN;
    if follows_in || !matches!(keyword(peek(parser, 2)), SELECT | WITH) {
        return false;
    }
    let mut ahead = 2;
    let mut open = 1;
    while open > 0 {
        match peek(parser, ahead) {
            Token::LParen => open += 1,
            Token::RParen => open -= 1,
            Token::EOF => return false,
            _ => {}
        }
        ahead += 1;
    }
    matches!(keyword(peek(parser, ahead)), EXCEPT | INTERSECT | MINUS | UNION)
}

fn enclosed_query(parser: &mut Parser) -> Result<Expr> {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Subquery(query))
}
