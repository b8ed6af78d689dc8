//! MATCH_RECOGNIZE, in steps that a dataflow can keep current a partition at a time.
//!
//! ```text
//! Window: the measures, over each match
//!   Join: on the partition and the position
//!     Window: each row's position and symbols, over its partition      (the classified rows)
//!     Unnest: a row for each row of each match
//!       Aggregate: the matches in each partition's list of symbols
//!         the classified rows
//! ```

use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use snowmelt_functions::{
    self as functions, AfterMatch, ElementPart, Flatten, MatchPart, MatchedRows, Operator,
    RowPattern, Typed,
};
use snowmelt_types::{ColumnType, Error, Result};
use sqlparser::ast;

use super::call::Call;
use super::errors::{invalid_identifier, refuse_any};
use super::expr::own_parts;
use super::from::qualify;
use super::measures::{Match, Matching, looks_ahead};
use super::order::{self, Direction};
use super::plan::{self, Computed};
use super::planner::{Field, Planner, Rows, key, stored};
use super::predicate::all_of;
use super::scope::Scope;
use super::select_list::header;
use crate::names::fold;
use crate::parse::parse_row_pattern;

/// The source's fields, and then unnamed ones: its partition's keys, its position, its symbols, and
/// each value that looks ahead.
struct Classified {
    rows: Rows,
    keys: std::ops::Range<usize>,
}

impl Classified {
    fn keys(&self) -> Vec<Typed> {
        self.rows.fields[self.keys.clone()].iter().map(Field::value).collect()
    }

    fn position(&self) -> Typed {
        self.rows.fields[self.keys.end].value()
    }

    fn symbols(&self) -> Typed {
        self.rows.fields[self.keys.end + 1].value()
    }

    fn ahead(&self) -> impl Iterator<Item = Typed> {
        self.rows.fields[self.keys.end + 2..].iter().map(Field::value)
    }
}

impl Planner<'_> {
    pub fn match_recognize(&self, factor: &ast::TableFactor, before: &[Field]) -> Result<Rows> {
        let ast::TableFactor::MatchRecognize {
            table,
            partition_by,
            order_by,
            measures,
            rows_per_match,
            after_match_skip,
            pattern,
            symbols: definitions,
            alias,
        } = factor
        else {
            return Err(Error::internal("this is no MATCH_RECOGNIZE"));
        };
        refuse_any(&[
            (order_by.is_empty(), "MATCH_RECOGNIZE without ORDER BY"),
            (self.is_in_recursion, "MATCH_RECOGNIZE in a recursive SELECT"),
        ])?;
        let (pattern, symbols) = parse_row_pattern(pattern)?;
        let shown = matched_rows(rows_per_match.as_ref());
        let pattern =
            RowPattern::new(&pattern, after_match(after_match_skip.as_ref(), &symbols)?, shown)?;
        let ahead = own_parts(measures, looks_ahead);
        let source = self.factor(table, before, &[])?;
        let classified =
            self.classify(source, (partition_by, order_by), (&symbols, definitions), &ahead)?;
        let (joined, parts) = self.with_matches(&classified, pattern)?;
        let [number, sequence, symbol, is_shown] = parts;

        let keys = classified.keys().into_iter().chain([number.clone()]);
        let is_matched = number.expr.clone().is_not_null();
        let is_final = shown == MatchedRows::OnePerMatch;
        let mut scope = Scope::new(self, &classified.rows.fields);
        scope.given = ahead.into_iter().zip(classified.ahead()).collect();
        scope.matching = Some(Matching {
            symbols,
            partition: keys.map(key).collect::<Result<_>>()?,
            order: vec![(sequence.clone(), Direction::ASCENDING)],
            found: Some(Match { number, sequence, symbol, is_final, named_symbols: None }),
        });
        let mut outputs = match shown {
            MatchedRows::OnePerMatch => {
                partition_by.iter().map(header).zip(classified.keys()).collect()
            }
            _ => Vec::from_iter(classified.rows.visible().map(|it| (it.name.clone(), it.value()))),
        };
        for ast::Measure { expr, alias } in measures {
            let mut value = scope.expr(expr)?;
            if shown == MatchedRows::WithUnmatched {
                value = functions::choose(vec![is_matched.clone()], vec![value])?;
            }
            outputs.push((fold(alias), value));
        }
        if outputs.is_empty() {
            return Err(Error::invalid(
                "With ONE ROW PER MATCH, MATCH_RECOGNIZE needs PARTITION BY or MEASURES.",
            ));
        }
        let measured =
            plan::filter(self.windows(joined, scope.windows)?, Some(is_shown.expr.is_not_null()))?;
        qualify(self.decorrelated(self.output(measured, outputs)?)?, None, alias.as_ref())
    }

    fn classify(
        &self,
        source: Rows,
        (partition_by, order_by): (&[ast::Expr], &[ast::OrderByExpr]),
        (symbols, definitions): (&[String], &[ast::SymbolDefinition]),
        ahead: &[ast::Expr],
    ) -> Result<Classified> {
        let mut scope = Scope::new(self, &source.fields);
        let keys = partition_by.iter().map(|it| scope.row_value(it, "PARTITION BY"));
        let mut added = keys.collect::<Result<Vec<_>>>()?;
        let mut order = Vec::new();
        for term in order_by {
            let (expr, direction) = order::term(term)?;
            order.push((scope.row_value(expr, "ORDER BY")?, direction.in_session(self)));
        }
        let partition = added.iter().cloned().map(key).collect::<Result<_>>()?;
        scope.matching =
            Some(Matching { symbols: symbols.to_vec(), partition, order, found: None });
        added.push(scope.implicit_window(&Call::named("ROW_NUMBER"))?);
        // A symbol without a definition fits every row.
        let mut undefined = i64::MAX;
        let mut bits = Vec::new();
        for ast::SymbolDefinition { symbol, definition } in definitions {
            let bit = 1 << position_of(symbol, symbols)?;
            if undefined & bit == 0 {
                return Err(Error::invalid(format!(
                    "The symbol {} is defined twice.",
                    fold(symbol)
                )));
            }
            undefined ^= bit;
            bits.push(plan::case([(scope.condition(definition)?, lit(bit))], Some(lit(0_i64))));
        }
        let undefined = lit(undefined & i64::MAX >> (RowPattern::MAX_SYMBOLS - symbols.len()));
        added.push(Typed::new(
            bits.into_iter().fold(undefined, |all, bit| all + bit),
            ColumnType::Int,
        ));
        added.extend(scope.exprs(ahead)?);

        let plan = self.windows(source.plan.clone(), scope.windows)?;
        let keys = source.fields.len()..source.fields.len() + partition_by.len();
        let mut fields = source.fields;
        let mut columns = Vec::new();
        for value in added {
            let column = columns.push_mut(self.ledger.define("pattern", stored(value.clone()))?);
            fields.push(Field::unnamed(&column.id, &value));
        }
        let rows = self.renumbered(&Rows { plan: plan::extend(plan, columns)?, fields })?;
        Ok(Classified { rows: self.for_readers(self.decorrelated(rows)?, true)?, keys })
    }

    /// Each row once for each match that it is in, with its match, sequence, symbol and whether it is shown.
    fn with_matches(
        &self,
        classified: &Classified,
        pattern: RowPattern,
    ) -> Result<(LogicalPlan, [Typed; 4])> {
        let again =
            Classified { rows: self.renumbered(&classified.rows)?, keys: classified.keys.clone() };
        let list = functions::aggregate("ARRAY_AGG", vec![again.symbols()], false, false)?;
        let order = vec![Direction::ASCENDING.sort(again.position())?];
        let list = AggregateFunction::new_udf(list.udaf, list.args, false, None, order, None);
        let mut calls = Computed::default();
        let list = calls.column(self.ledger, "symbols", Expr::AggregateFunction(list))?;
        let (partitions, keys) =
            self.aggregate(again.rows.plan.clone(), &again.keys(), None, calls)?;
        let matches = Flatten::input(pattern.matches(Typed::new(list, ColumnType::Array))?)?;
        let values = keys.into_iter().chain([matches]).map(|value| ("matches".into(), value));
        let Rows { plan, fields: mut keys } = self.output(partitions, values.collect())?;
        let matches = keys.remove(keys.len() - 1).value().expr;

        let how = Flatten {
            path: String::new(),
            is_outer: false,
            is_recursive: false,
            enters_objects: false,
            enters_arrays: true,
        };
        let list = |label, part| self.ledger.define(label, how.lists(matches.clone(), part));
        let lists = vec![list("PATH", ElementPart::Path)?, list("VALUE", ElementPart::Value)?];
        let element = Typed::new(lists[1].column(), ColumnType::Variant);
        let columns = lists.iter().map(|list| Column::new_unqualified(&list.id)).collect();
        let elements = plan::unnest(plan::extend(plan, lists)?, columns)?;
        let mut values = Vec::from_iter(keys.iter().map(|key| ("key".into(), key.value())));
        use MatchPart::{IsShown, Match, Position, Sequence, Symbol};
        for part in [Position, Match, Sequence, Symbol, IsShown] {
            values.push((format!("{part:?}").to_lowercase(), part.of(element.clone())?));
        }
        let Rows { plan, fields } = self.output(elements, values)?;
        let part = |index: usize| fields[keys.len() + index].value();

        let same_key = |(own, found): (Typed, &Field)| {
            functions::binary(Operator::IsNotDistinctFrom, own, found.value())
        };
        let mut terms =
            classified.keys().into_iter().zip(&fields).map(same_key).collect::<Result<Vec<_>>>()?;
        terms.push(functions::binary(Operator::Eq, classified.position(), part(0))?);
        let on = all_of(terms.into_iter().map(|term| term.expr).collect());
        let joined = super::decorrelate::join(
            self.ledger,
            classified.rows.plan.clone(),
            plan,
            JoinType::Inner,
            on,
        )?;
        Ok((joined, [1, 2, 3, 4].map(part)))
    }
}

fn position_of(symbol: &ast::Ident, symbols: &[String]) -> Result<usize> {
    symbols.iter().position(|known| *known == fold(symbol)).ok_or_else(|| {
        invalid_identifier(fold(symbol))
            .with_hint("The PATTERN has no such symbol.")
            .at(crate::names::position(symbol.span))
    })
}

fn after_match(written: Option<&ast::AfterMatchSkip>, symbols: &[String]) -> Result<AfterMatch> {
    Ok(match written {
        None | Some(ast::AfterMatchSkip::PastLastRow) => AfterMatch::PastLastRow,
        Some(ast::AfterMatchSkip::ToNextRow) => AfterMatch::NextRow,
        Some(ast::AfterMatchSkip::ToFirst(symbol)) => {
            AfterMatch::First(position_of(symbol, symbols)?)
        }
        Some(ast::AfterMatchSkip::ToLast(symbol)) => {
            AfterMatch::Last(position_of(symbol, symbols)?)
        }
    })
}

fn matched_rows(written: Option<&ast::RowsPerMatch>) -> MatchedRows {
    use ast::EmptyMatchesMode::{Omit, Show, WithUnmatched};
    match written {
        None | Some(ast::RowsPerMatch::OneRow) => MatchedRows::OnePerMatch,
        Some(ast::RowsPerMatch::AllRows(None | Some(Show))) => MatchedRows::All,
        Some(ast::RowsPerMatch::AllRows(Some(Omit))) => MatchedRows::WithoutEmptyMatches,
        Some(ast::RowsPerMatch::AllRows(Some(WithUnmatched))) => MatchedRows::WithUnmatched,
    }
}
