//! The SQL statements and expressions within a block.
//!
//! Each is kept as its tokens, and parsed again whenever it runs, since `IDENTIFIER(:v)` may then
//! name something else.

use std::ops::ControlFlow;
use std::sync::Arc;

use snowmelt_types::{Position, Result};

use super::cursor::Cursor;
use super::tokens::{is_numbered, is_word};
use super::variables::{Unknown, Variables};
use super::{Parsed, parse_tokens};
use crate::ast::{self, VisitMut, VisitorMut};

use crate::statement::Statement;
use crate::tokenizer::{Span, Token, TokenWithSpan};
use crate::{Source, names};

/// Their first argument, such as `day`, is no variable although one may have that name.
#[rustfmt::skip]
const TAKE_A_DATE_PART: &[&str] = &[
    "DATEADD", "DATEDIFF", "DATE_PART", "DATE_TRUNC", "TIMEADD", "TIMEDIFF", "TIMESTAMPADD",
    "TIMESTAMPDIFF",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Fragment {
    source: Arc<Source>,
    tokens: Vec<TokenWithSpan>,
    nesting: usize,
}

impl Fragment {
    pub(super) fn new(source: Arc<Source>, mut tokens: Vec<TokenWithSpan>, nesting: usize) -> Self {
        // The tokenizer numbered each `?` through the whole block.
        let marks = tokens.iter_mut().filter_map(|token| match &mut token.token {
            Token::Placeholder(mark) if is_numbered(mark) => Some(mark),
            _ => None,
        });
        marks.zip(1..).for_each(|(mark, number)| *mark = format!(":{number}"));
        Self { source, tokens, nesting }
    }

    /// Every word that may name a variable.
    pub fn words(&self) -> impl Iterator<Item = String> {
        self.tokens.iter().filter_map(|token| match &token.token {
            Token::Word(word) => Some(word.value.to_ascii_uppercase()),
            Token::Placeholder(mark) if !is_numbered(mark) => {
                mark.strip_prefix(':').map(str::to_ascii_uppercase)
            }
            _ => None,
        })
    }

    /// Every `a.b`, which may be a row's field, and whether a colon is before it.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        self.tokens.windows(4).filter_map(|tokens| {
            match [0, 1, 2, 3].map(|index| &tokens[index].token) {
                [before, Token::Word(row), Token::Period, Token::Word(field)] => {
                    Some((&*row.value, &*field.value, *before == Token::Colon))
                }
                _ => None,
            }
        })
    }

    /// Whether it is a numeric literal, or arithmetic on nothing else.
    pub fn is_number(&self) -> bool {
        use Token::{Div, LParen, Minus, Mod, Mul, Number, Plus, RParen};
        self.tokens.iter().all(|token| {
            matches!(token.token, Number(..) | LParen | RParen | Plus | Minus | Mul | Div | Mod)
        })
    }

    /// What is within the parentheses, if one pair holds the whole.
    pub fn unwrapped(&self) -> Option<Self> {
        let [first, inner @ .., last] = self.tokens.as_slice() else { return None };
        let depth = inner.iter().try_fold(0_usize, |depth, token| match token.token {
            Token::LParen => Some(depth + 1),
            Token::RParen => depth.checked_sub(1),
            _ => Some(depth),
        });
        (first.token == Token::LParen && last.token == Token::RParen && depth == Some(0))
            .then(|| Self { source: self.source.clone(), tokens: inner.to_vec(), ..*self })
    }

    /// The statement of `(CALL ...)` or `(EXECUTE ...)`, whose answer can stand for a value.
    pub fn call(&self) -> Option<Self> {
        let second = &self.tokens.get(1)?.token;
        (is_word(second, "CALL") || is_word(second, "EXECUTE")).then(|| self.unwrapped())?
    }

    pub fn statement(&self, variables: &dyn Variables) -> Result<Parsed> {
        let parse_one = |tokens| {
            self.parse(tokens, variables, |cursor| {
                let mut statement = cursor.statement()?;
                match &mut statement {
                    Statement::Call(call) => mark_variables(&mut call.arguments, variables),
                    Statement::ExecuteImmediate(execute) => {
                        mark_variables(&mut execute.text, variables);
                        mark_variables(&mut execute.using, variables);
                    }
                    _ => {}
                }
                Ok(Parsed { statement, parameters: cursor.parameter_count() })
            })
        };
        super::parse_chain(self.ended_tokens(), parse_one)
    }

    pub fn expression(&self, variables: &dyn Variables) -> Result<ast::Expr> {
        self.parse(self.ended_tokens(), variables, |cursor| {
            let mut expression = cursor.expression()?;
            mark_variables(&mut expression, variables);
            Ok(expression)
        })
    }

    /// Checks the syntax of a statement, and gives the number of its parameters.
    pub(super) fn check_statement(&self) -> Result<usize> {
        Ok(self.statement(&Unknown)?.parameters)
    }

    fn ended_tokens(&self) -> Vec<TokenWithSpan> {
        let mut tokens = self.tokens.clone();
        let Position { line, column, .. } = self.source.start;
        let end = tokens.last().map_or((line, column).into(), |last| last.span.end);
        tokens.push(TokenWithSpan { token: Token::EOF, span: Span::new(end, end) });
        tokens
    }

    fn parse<T: Send>(
        &self,
        tokens: Vec<TokenWithSpan>,
        variables: &dyn Variables,
        rule: impl FnOnce(&mut Cursor) -> Result<T> + Send,
    ) -> Result<T> {
        parse_tokens(&self.source, tokens, variables, |cursor| {
            (cursor.in_block, cursor.nesting) = (true, self.nesting);
            rule(cursor)
        })
    }
}

/// Outside its subqueries, a Scripting expression may leave out a variable's colon.
fn mark_variables(tree: &mut impl VisitMut, variables: &dyn Variables) {
    let _ = tree.visit(&mut Marker { variables, queries: 0 });
}

struct Marker<'a> {
    variables: &'a dyn Variables,
    queries: usize,
}

impl VisitorMut for Marker<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        let (name, span) = match expr {
            _ if self.queries > 0 => return ControlFlow::Continue(()),
            ast::Expr::Identifier(name) => (name.value.to_ascii_uppercase(), name.span),
            ast::Expr::CompoundIdentifier(parts) if parts.len() == 2 => {
                let row = parts[0].value.to_ascii_uppercase();
                (format!("{row}.{}", names::fold(&parts[1])), parts[0].span)
            }
            ast::Expr::Function(function) => {
                quote_date_part(function);
                return ControlFlow::Continue(());
            }
            _ => return ControlFlow::Continue(()),
        };
        if self.variables.has(&name) {
            *expr = ast::Expr::Value(ast::Value::Placeholder(format!(":{name}")).with_span(span));
        }
        ControlFlow::Continue(())
    }
}

fn quote_date_part(function: &mut ast::Function) {
    if TAKE_A_DATE_PART.contains(&&*function.name.to_string().to_ascii_uppercase())
        && let ast::FunctionArguments::List(list) = &mut function.args
        && let Some(ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(part))) =
            list.args.first_mut()
        && let ast::Expr::Identifier(name) = part
    {
        let text = ast::Value::SingleQuotedString(name.value.clone());
        *part = ast::Expr::Value(text.with_span(name.span));
    }
}
