//! The expressions of DEFINE and MEASURES, in which aggregates and navigation are windows that need
//! no OVER: over the partition in DEFINE, and over the match in MEASURES.

use datafusion::logical_expr::{Expr, lit};
use snowmelt_functions::{self as functions, Typed, WithinGroup, text_literal};
use snowmelt_types::{Error, Result};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::call::Call;
use super::errors::refuse_any;
use super::frame::Over;
use super::order::Direction;
use super::planner::boolean;
use super::scope::Scope;
use super::window::is_window_function;
use crate::names::{fold, object_name};

#[derive(Clone)]
pub struct Matching {
    pub symbols: Vec<String>,
    pub partition: Vec<Expr>,
    pub order: Vec<(Typed, Direction)>,
    /// `None` in DEFINE.
    pub found: Option<Match>,
}

/// What a row knows of its match.
#[derive(Clone)]
pub struct Match {
    pub number: Typed,
    pub sequence: Typed,
    /// From 1, and NULL in an empty match.
    pub symbol: Typed,
    /// Whether functions see the whole match, or only the rows up to this one.
    pub is_final: bool,
    /// Within a function's arguments: the symbol that each column so far was qualified by.
    pub named_symbols: Option<Vec<Option<usize>>>,
}

/// Whether a measure reads rows after its own, which may lie beyond the match.
pub fn looks_ahead(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Function(call)
        if object_name(&call.name).is_ok_and(|name| matches!(&*name.to_string(), "NEXT" | "LEAD")))
}

/// Whether a window in DEFINE is the same wherever the match began.
fn ignores_match(call: &Call<'_>) -> bool {
    use ast::WindowFrameBound::{Following, Preceding};
    let Some(ast::WindowType::WindowSpec(ast::WindowSpec { window_frame: Some(frame), .. })) =
        call.over
    else {
        return false;
    };
    frame.start_bound != Preceding(None) || frame.end_bound == Some(Following(None))
}

impl Scope<'_> {
    fn found(&mut self) -> Option<&mut Match> {
        self.matching.as_mut()?.found.as_mut()
    }

    fn symbol_named(&self, name: &ast::Ident) -> Option<usize> {
        self.matching.as_ref()?.symbols.iter().position(|symbol| *symbol == fold(name))
    }

    pub fn implicit_window(&mut self, call: &Call<'_>) -> Result<Typed> {
        let unwritten = ast::WindowSpec {
            window_name: None,
            partition_by: Vec::new(),
            order_by: Vec::new(),
            window_frame: None,
        };
        self.window_call(call, call.over.unwrap_or(&ast::WindowType::WindowSpec(unwritten)))
    }

    /// `FINAL f(...)` or `RUNNING f(...)`.
    pub fn with_semantics(&mut self, prefix: &ast::Ident, call: &ast::Expr) -> Result<Typed> {
        let is_final = match (&*fold(prefix), self.found()) {
            ("RUNNING", None) => return self.expr(call),
            // The one row of a match stands for its last, where the two are the same.
            ("RUNNING", Some(found)) => found.is_final,
            ("FINAL", Some(_)) => true,
            (other, _) => return Err(Error::invalid(format!("{other} has no meaning here."))),
        };
        let before = self.found().map(|found| std::mem::replace(&mut found.is_final, is_final));
        let value = self.expr(call);
        self.found().into_iter().zip(before).for_each(|(found, before)| found.is_final = before);
        value
    }

    /// `symbol.column`, if that is what the name is.
    pub fn column_of_symbol(&mut self, parts: &[ast::Ident]) -> Result<Option<Typed>> {
        let symbol = if let [symbol, _] = parts { self.symbol_named(symbol) } else { None };
        let Some(found) = self.found() else {
            refuse_any(&[(
                symbol.is_some(),
                "a symbol before a column in DEFINE, or in NEXT or LEAD",
            )])?;
            return Ok(None);
        };
        let within = found.named_symbols.take();
        let column = symbol.map(|_| self.unqualified(&parts[1..])).transpose();
        let Some(mut named) = within else {
            return column?.map(|column| self.edge(column, symbol, true)).transpose();
        };
        named.push(symbol);
        self.found()
            .into_iter()
            .zip([named])
            .for_each(|(found, named)| found.named_symbols = Some(named));
        column
    }

    fn unqualified(&mut self, name: &[ast::Ident]) -> Result<Typed> {
        let matching = self.matching.take();
        let column = self.identifier(name);
        self.matching = matching;
        column
    }

    /// `None` for a function that means here what it means anywhere.
    pub fn pattern_call(&mut self, call: &Call<'_>) -> Result<Option<Typed>> {
        let Some(Matching { symbols, found, .. }) = self.matching.clone() else { return Ok(None) };
        let renamed = |name: &str| {
            let mut renamed = call.clone();
            renamed.name = name.into();
            renamed
        };
        let is_aggregate = functions::is_aggregate(&call.name);
        let is_bare = call.over.is_none() && call.nulls.is_none();
        Ok(Some(match (call.name.as_str(), found) {
            ("NEXT", _) => self.implicit_window(&renamed("LEAD"))?,
            ("PREV" | "LAG", Some(_)) => {
                let (value, symbol) =
                    self.of_one_symbol(|scope| scope.implicit_window(&renamed("LAG")))?;
                refuse_any(&[(symbol.is_some(), "a symbol before a column in PREV or LAG")])?;
                value
            }
            ("PREV", None) => self.implicit_window(&renamed("LAG"))?,
            ("MATCH_NUMBER" | "MATCH_SEQUENCE_NUMBER" | "CLASSIFIER", _)
                if !call.args.is_empty() =>
            {
                return Err(Error::invalid(format!("{} takes no arguments.", call.name)));
            }
            ("MATCH_NUMBER", Some(found)) => found.number,
            ("MATCH_SEQUENCE_NUMBER", Some(found)) => found.sequence,
            ("CLASSIFIER", Some(found)) => {
                let tests =
                    (1..=symbols.len() as i64).map(|it| found.symbol.expr.clone().eq(lit(it)));
                functions::choose(
                    tests.collect(),
                    symbols.iter().map(|it| text_literal(it)).collect(),
                )?
            }
            (name @ ("FIRST" | "LAST" | "FIRST_VALUE" | "LAST_VALUE"), Some(_)) if is_bare => {
                let (value, symbol) = self.of_one_symbol(|scope| scope.only_argument(call))?;
                self.edge(value, symbol, name.starts_with("LAST"))?
            }
            ("LAST", None) => self.only_argument(call)?,
            (_, Some(_)) if is_aggregate && is_bare => self.match_aggregate(call)?,
            ("FIRST" | "MATCH_NUMBER" | "MATCH_SEQUENCE_NUMBER" | "CLASSIFIER", None) => {
                return Err(Error::unsupported(format_args!("{} in DEFINE", call.name)));
            }
            (name, None)
                if (is_aggregate || is_window_function(name))
                    && !matches!(name, "LAG" | "LEAD")
                    && !ignores_match(call) =>
            {
                return Err(Error::unsupported(format_args!("{name} over the match so far in DEFINE")).with_hint("A frame works if it is the whole partition, or starts a number of rows from this one."));
            }
            (name, _) if is_window_function(name) => self.implicit_window(call)?,
            _ => return Ok(None),
        }))
    }

    fn only_argument(&mut self, call: &Call<'_>) -> Result<Typed> {
        call.allow_only(&[])?;
        match <[_; 1]>::try_from(self.arguments(call)?) {
            Ok([value]) => Ok(value),
            Err(_) => Err(Error::invalid(format!("{} takes one argument.", call.name))),
        }
    }

    /// Binds a function's arguments, and gives the symbol that qualifies their columns.
    fn of_one_symbol<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Option<usize>)> {
        let outer = self.found().and_then(|found| found.named_symbols.replace(Vec::new()));
        let bound = bind(self);
        let named =
            self.found().and_then(|found| std::mem::replace(&mut found.named_symbols, outer));
        let mut named = named.unwrap_or_default();
        named.dedup();
        match named[..] {
            [] => Ok((bound?, None)),
            [symbol] => Ok((bound?, symbol)),
            _ => Err(Error::invalid("The columns in one function need the same symbol, or none.")),
        }
    }

    /// The match, or its rows so far, and which of them count.
    fn rows_of(&self, symbol: Option<usize>) -> Result<(Over, Expr, Match)> {
        let Some(Matching { partition, found: Some(found), .. }) = self.matching.clone() else {
            return Err(Error::internal("a measure has no match"));
        };
        let running = (!found.is_final).then(|| Direction::ASCENDING.sort(found.sequence.clone()));
        let over = Over {
            partition_by: partition,
            order_by: running.into_iter().collect::<Result<_>>()?,
            frame: None,
        };
        let counts = match symbol {
            Some(symbol) => found.symbol.expr.clone().eq(lit(symbol as i64 + 1)),
            None => found.symbol.expr.clone().is_not_null(),
        };
        Ok((over, counts, found))
    }

    /// The value in the first or the last row of a symbol.
    fn edge(&mut self, value: Typed, symbol: Option<usize>, is_last: bool) -> Result<Typed> {
        let (mut over, counts, found) = self.rows_of(symbol)?;
        match (symbol, is_last) {
            (None, true) if !found.is_final => return functions::choose(vec![counts], vec![value]),
            (None, false) => over.order_by.clear(),
            _ => {}
        }
        let place = functions::choose(vec![counts], vec![found.sequence])?;
        let call = Call::named(if is_last { "MAX_BY" } else { "MIN_BY" });
        self.aggregate_of(&call, vec![value, place], Vec::new(), &over)
    }

    fn match_aggregate(&mut self, call: &Call<'_>) -> Result<Typed> {
        let counted = match call.args {
            [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name))]
                if call.name == "COUNT" =>
            {
                name.0.last().and_then(|name| self.symbol_named(name.as_ident()?))
            }
            _ => None,
        };
        let ((mut args, order), symbol) = match counted {
            Some(symbol) => (Default::default(), Some(symbol)),
            None => self.of_one_symbol(|scope| scope.aggregate_arguments(call))?,
        };
        let (over, counts, found) = self.rows_of(symbol)?;
        let mut order = Vec::from_iter(order.into_iter().map(|(_, sort)| sort));
        if args.is_empty() {
            args.push(boolean(lit(true)));
        }
        // The others are constants, such as a separator or a fraction.
        let is_value = |(index, arg): &(usize, &mut Typed)| {
            arg.expr.any_column_refs()
                || *index == 0 && functions::within_group(&call.name) != WithinGroup::NamesTheValue
        };
        for (_, arg) in args.iter_mut().enumerate().filter(is_value) {
            *arg = functions::choose(vec![counts.clone()], vec![arg.clone()])?;
        }
        if functions::within_group(&call.name) == WithinGroup::Optional
            && order.is_empty()
            && !call.distinct
        {
            order.push(Direction::ASCENDING.sort(found.sequence)?);
        }
        self.aggregate_of(call, args, order, &over)
    }
}
