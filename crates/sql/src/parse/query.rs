//! The parts of a statement that sqlparser reads.
//!
//! Each tree is inspected before it is handed on. The inspection bounds its depth, counts its
//! parameters, and refuses what sqlparser lets through but Snowflake does not.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::ptr;

use snowmelt_types::{ColumnType, Error, Position, Result};
use sqlparser::parser::{Parser, ParserError};

use super::chains::Balance;
use super::cursor::Cursor;
use super::depth::{MAX_NESTING, check_depth};
use super::dialect::Snowflake;
use super::errors::{from_sqlparser, syntax_error};
use super::tokens::is_numbered;
use crate::ast::{self, Visit, VisitMut, Visitor};
use crate::statement::Written;
use crate::tokenizer::{Location, Token, TokenWithSpan};
use crate::{Source, names};

pub fn new_parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    let parser = Parser::new(&Snowflake).with_recursion_limit(MAX_NESTING);
    parser.with_tokens_with_locations(tokens)
}

impl Cursor<'_> {
    pub fn query(&mut self) -> Result<Box<ast::Query>> {
        self.delegate(Parser::parse_query)
    }

    pub fn expression(&mut self) -> Result<ast::Expr> {
        self.delegate(Parser::parse_expr)
    }

    /// An expression, or a query as a subquery.
    pub fn expression_or_query(&mut self) -> Result<ast::Expr> {
        match self.at("SELECT") || self.at("WITH") {
            true => self.query().map(ast::Expr::Subquery),
            false => self.expression(),
        }
    }

    pub fn table_factor(&mut self) -> Result<ast::TableFactor> {
        self.delegate(Parser::parse_table_factor)
    }

    pub fn joined_tables(&mut self) -> Result<Vec<ast::TableWithJoins>> {
        self.list(|c| c.delegate(Parser::parse_table_and_joins))
    }

    pub fn column_type(&mut self) -> Result<ColumnType> {
        if let Some(own) = self.iceberg_type()? {
            return Ok(own);
        }
        if *self.peek(1) == Token::LParen
            && matches!(self.peek(2), Token::Word(_))
            && let Some(name) = ["ARRAY", "OBJECT", "MAP"].iter().find(|name| self.at(name))
        {
            return Err(self.unsupported(format_args!("structured {name} types")));
        }
        let start = self.position();
        let data_type = self.delegate(Parser::parse_data_type)?;
        crate::column_type(&data_type).map_err(|error| error.at(start))
    }

    /// The query of a definition.
    pub fn written_query(&mut self) -> Result<Written<ast::Query>> {
        let first = self.parser.index();
        let mut written = self.written(Self::query)?;
        if self.read_session_variable_since(first) {
            written.ast = super::parse_query(&written.text)?;
        }
        Ok(written)
    }

    /// An expression of a definition.
    pub fn written_expression(&mut self) -> Result<Written<ast::Expr>> {
        self.written(|c| c.expression().map(Box::new))
    }

    pub fn written<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<Box<T>>,
    ) -> Result<Written<T>> {
        let position = self.position();
        let first_token = self.parser.index();
        let ast = rule(self)?;
        if self.variables.iter().any(|index| (first_token..self.parser.index()).contains(index)) {
            return Err(Error::invalid("A definition cannot read a variable.")
                .with_hint("Build its text, and use EXECUTE IMMEDIATE.")
                .at(position));
        }
        if self.parameters > 0 {
            return Err(Error::invalid("A definition cannot have parameters.").at(position));
        }
        Ok(Written { ast, text: self.lasting_text(first_token..self.parser.index())? })
    }

    pub fn delegate<T: Visit + VisitMut>(
        &mut self,
        rule: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let start = self.position();
        let first_token = self.parser.index();
        let mut tree =
            rule(&mut self.parser).map_err(|e| from_sqlparser(e).or_at(self.position()))?;
        if let ControlFlow::Break(error) = VisitMut::visit(&mut tree, &mut Balance::default()) {
            return Err(error.or_at(start));
        }
        let mut inspection = Inspection { in_block: self.in_block, ..Inspection::default() };
        if let ControlFlow::Break(error) = Visit::visit(&tree, &mut inspection) {
            return Err(error.or_at(start));
        }
        if inspection.has_variables {
            self.variables.push(first_token);
        }
        if inspection.placeholders > 0 {
            self.note_parameters(&inspection, first_token).map_err(|error| error.at(start))?;
        }
        Ok(tree)
    }

    fn note_parameters(&mut self, inspection: &Inspection, first_token: usize) -> Result<()> {
        // A `?` is one token, where a written `:1` is two.
        let tokens = (first_token..self.parser.index()).map(|i| &self.parser.token_at(i).token);
        let marks = tokens.filter(|t| matches!(t, Token::Placeholder(p) if is_numbered(p)));
        let marks = marks.count();
        let is_marked = *self.question_marks.get_or_insert(marks > 0);
        if marks != if is_marked { inspection.placeholders } else { 0 } {
            return Err(Error::invalid("A statement cannot have both ? and numbered parameters."));
        }
        self.parameters = self.parameters.max(inspection.highest_placeholder);
        Ok(())
    }
}

/// The byte of the source's text that is at this location in the script.
pub fn offset(source: &Source, location: Location) -> usize {
    let Position { mut line, mut column, .. } = source.start;
    for (offset, c) in source.text.char_indices() {
        if Location::new(line, column) == location {
            return offset;
        }
        (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
    }
    source.text.len()
}

#[derive(Default)]
struct Inspection {
    depth: usize,
    /// What each query around this place added to `depth`.
    query_depths: Vec<usize>,
    /// The keys of OBJECT constants, collations and the parts of EXTRACT, which sqlparser holds as names
    /// although they are strings.
    keys: HashSet<*const ast::Ident>,
    in_block: bool,
    has_variables: bool,
    placeholders: usize,
    highest_placeholder: usize,
}

impl Inspection {
    fn descend(&mut self, levels: usize) -> ControlFlow<Error> {
        self.depth += levels;
        check_depth(self.depth)
    }

    fn ascend(&mut self, levels: usize) -> ControlFlow<Error> {
        self.depth -= levels;
        GO_ON
    }
}

const GO_ON: ControlFlow<Error> = ControlFlow::Continue(());

impl Visitor for Inspection {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        let levels = set_depth(&query.body)?;
        self.query_depths.push(levels);
        self.descend(levels)
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Error> {
        let levels = self.query_depths.pop().unwrap_or(0);
        self.ascend(levels)
    }

    fn pre_visit_table_factor(&mut self, _: &ast::TableFactor) -> ControlFlow<Error> {
        self.descend(1)
    }

    fn post_visit_table_factor(&mut self, _: &ast::TableFactor) -> ControlFlow<Error> {
        self.ascend(1)
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        match expr {
            ast::Expr::Collate { collation, .. } => {
                self.keys.extend(
                    collation
                        .0
                        .iter()
                        .filter_map(|part| part.as_ident())
                        .filter(|it| it.quote_style == Some('\''))
                        .map(ptr::from_ref),
                );
            }
            ast::Expr::Dictionary(fields) => {
                self.keys.extend(fields.iter().map(|field| ptr::from_ref(&field.key)));
            }
            ast::Expr::Extract { field: ast::DateTimeField::Custom(part), .. }
                if part.quote_style == Some('\'') =>
            {
                self.keys.insert(ptr::from_ref(part));
            }
            ast::Expr::GroupingSets(sets)
                if sets.iter().flatten().any(|key| calls(key, "ROLLUP") || calls(key, "CUBE")) =>
            {
                return ControlFlow::Break(Error::unsupported("ROLLUP or CUBE in GROUPING SETS"));
            }
            _ if calls(expr, "TABLE") => {
                return ControlFlow::Break(Error::unsupported("TABLE(...) as an argument"));
            }
            _ => {}
        }
        self.descend(1)
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Error> {
        self.ascend(1)
    }

    /// Otherwise `SELECT 'a' 'b'`, with its comma forgotten, would be one column.
    fn pre_visit_ident(&mut self, ident: &ast::Ident) -> ControlFlow<Error> {
        match (ident.quote_style == Some('\''), self.keys.remove(&ptr::from_ref(ident))) {
            // A stage's path may be quoted.
            (true, false) if ident.value.starts_with('@') => GO_ON,
            (true, false) => ControlFlow::Break(
                syntax_error(format_args!("expected a name, found the string {ident}"))
                    .with_hint("Quote names with \"."),
            ),
            (false, true) => ControlFlow::Break(syntax_error(format_args!(
                "expected a string as an object's key, found {ident}"
            ))),
            _ => GO_ON,
        }
    }

    fn pre_visit_value(&mut self, literal: &ast::ValueWithSpan) -> ControlFlow<Error> {
        let ast::Value::Placeholder(mark) = &literal.value else { return GO_ON };
        let Some(number) = mark.strip_prefix(':') else { return GO_ON };
        if self.in_block && !number.starts_with(|c: char| c.is_ascii_digit()) {
            self.has_variables = true;
            return GO_ON;
        }
        let Ok(number @ 1..) = number.parse::<usize>() else {
            let error = Error::unsupported(format_args!("the parameter {mark}"))
                .with_hint("Write parameters as ?, or number them from :1.");
            return ControlFlow::Break(error.at(names::position(literal.span)));
        };
        self.placeholders += 1;
        self.highest_placeholder = self.highest_placeholder.max(number);
        GO_ON
    }
}

fn calls(expr: &ast::Expr, function: &str) -> bool {
    matches!(expr, ast::Expr::Function(call)
        if matches!(&call.name.0[..], [ast::ObjectNamePart::Identifier(name)]
            if name.quote_style.is_none() && name.value.eq_ignore_ascii_case(function)))
}

/// The depth of a tree of set operations, for which the visitor has no hook.
fn set_depth(body: &ast::SetExpr) -> ControlFlow<Error, usize> {
    use ast::SetExpr::{Query, Select, SetOperation, Values};
    let mut deepest = 0;
    let mut pending = vec![(body, 1)];
    while let Some((body, depth)) = pending.pop() {
        match body {
            SetOperation { left, right, .. } => {
                pending.extend([(&**left, depth + 1), (&**right, depth + 1)]);
            }
            Select(_) | Query(_) | Values(_) => deepest = deepest.max(depth),
            _ => {
                let error = syntax_error("expected SELECT or VALUES in this query");
                return ControlFlow::Break(
                    error.with_hint("WITH goes after INSERT INTO, not before."),
                );
            }
        }
    }
    ControlFlow::Continue(deepest)
}
