//! Calls of scalar and aggregate functions, and the calls that have a syntax of their own.

use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, SortExpr, cast};
use snowmelt_functions::{self as functions, HigherOrder, Typed, WithinGroup, text_literal};
use snowmelt_types::{ColumnType, Error, Result};

use super::constant::{evaluate, is_constant};
use super::errors::{invalid, refuse_any};
use super::expr::unsupported_expr;
use super::function_names::{is_built_in, unknown_function};
use super::group::MAX_SET_KEYS;
use super::planner::key;
use super::scope::Scope;
use super::{order, window};
use crate::ast::{self, FunctionArg, FunctionArgExpr};
use crate::names::{fold, object_name};

pub type SortTerm = (Typed, SortExpr);

/// The supported parts of `ast::Function`.
#[derive(Clone)]
pub struct Call<'c> {
    pub name: String,
    pub args: &'c [FunctionArg],
    /// The one argument of `f(SELECT ...)`.
    subquery: Option<&'c ast::Query>,
    pub distinct: bool,
    pub within_group: &'c [ast::OrderByExpr],
    pub nulls: Option<ast::NullTreatment>,
    /// `NTH_VALUE(...) FROM LAST`.
    pub from_last: bool,
    pub over: Option<&'c ast::WindowType>,
    /// The table of `{table.*}`.
    starred: Option<&'c ast::ObjectName>,
}

impl<'c> Call<'c> {
    /// A call that the user did not write. Its arguments are bound already.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            args: &[],
            subquery: None,
            distinct: false,
            within_group: &[],
            nulls: None,
            from_last: false,
            over: None,
            starred: None,
        }
    }

    pub fn of(function: &'c ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        refuse_any(&[(filter.is_some(), "FILTER after an aggregate")])?;
        let mut call = Self {
            within_group,
            nulls: *null_treatment,
            from_last: *parameters != ast::FunctionArguments::None,
            over: over.as_ref(),
            ..Self::named(&object_name(name)?.to_string())
        };
        if let ast::FunctionArguments::List(list) = parameters
            && let [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] =
                &list.args[..]
        {
            call.starred = Some(table);
        }
        match args {
            ast::FunctionArguments::None => {}
            ast::FunctionArguments::Subquery(query) => call.subquery = Some(query),
            ast::FunctionArguments::List(list) => call.read_list(list)?,
        }
        Ok(call)
    }

    fn read_list(&mut self, list: &'c ast::FunctionArgumentList) -> Result<()> {
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = list;
        self.args = args;
        self.distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        for clause in clauses {
            match clause {
                ast::FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    self.nulls = Some(*nulls)
                }
                other => {
                    return Err(Error::unsupported(format!(
                        "{other} among a function's arguments"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Refuses each modifier that is written but not `allowed`.
    pub fn allow_only(&self, allowed: &[&str]) -> Result<()> {
        let modifiers = [
            (self.distinct, "DISTINCT"),
            (!self.within_group.is_empty(), "WITHIN GROUP"),
            (self.nulls.is_some(), "IGNORE NULLS"),
            (self.over.is_some(), "OVER"),
        ];
        match modifiers.iter().find(|(written, name)| *written && !allowed.contains(name)) {
            Some((_, modifier)) => {
                Err(Error::unsupported(format!("{modifier} with {}", self.name)))
            }
            None => Ok(()),
        }
    }
}

/// The arguments of a call that has nothing else, each with its name if it has one.
pub fn plain_arguments(function: &ast::Function) -> Result<Vec<(Option<&ast::Ident>, &ast::Expr)>> {
    let call = Call::of(function)?;
    call.allow_only(&[])?;
    refuse_any(&[(call.subquery.is_some(), "a subquery in place of a constant")])?;
    let arguments = call.args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok((None, value)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
            Ok((Some(name), value))
        }
        other => Err(Error::invalid(format!("{other} is not a valid argument of {}.", call.name))),
    });
    arguments.collect()
}

impl Scope<'_> {
    pub fn call(&mut self, function: &ast::Function) -> Result<Typed> {
        let call = Call::of(function)?;
        if self.matching.is_some()
            && let Some(value) = self.pattern_call(&call)?
        {
            return Ok(value);
        }
        let name = call.name.as_str();
        let is_aggregate = functions::is_aggregate(name);
        match call.over {
            Some(over) if is_aggregate || window::is_window_function(name) => {
                self.window_call(&call, over)
            }
            None if is_aggregate => self.aggregate_call(&call),
            None if window::is_window_function(name) => {
                Err(invalid("002062", format!("The window function {name} needs an OVER clause.")))
            }
            None if let Some(bytes) = super::sample::counter_bytes(name) => {
                call.allow_only(&[])?;
                let args = self.arguments(&call)?;
                self.counter(bytes, &args)
            }
            None if let Some(function) = HigherOrder::named(name) => {
                self.higher_order(function, &call)
            }
            None if name == "GROUPING" || name == "GROUPING_ID" => self.grouping_call(&call),
            _ => {
                if let Some(refusal) = functions::refusal(name) {
                    return Err(refusal);
                }
                // Before its arguments and clauses, whose errors would hide a misspelling.
                if !is_built_in(name) {
                    let users = self.planner.binder.catalog.function_names(self.planner.namespace);
                    return Err(unknown_function(name, &users));
                }
                call.allow_only(&[])?;
                let mut args = self.arguments(&call)?;
                if let Some(first) =
                    args.first_mut().filter(|_| functions::repeats_first_argument(name))
                {
                    *first = self.reusable(first.clone())?;
                }
                self.scalar_call(name, args)
            }
        }
    }

    pub fn arguments(&mut self, call: &Call<'_>) -> Result<Vec<Typed>> {
        if let Some(query) = call.subquery {
            return Ok(vec![self.scalar_subquery(query)?]);
        }
        let date_part = functions::date_part_argument(&call.name);
        let mut values = Vec::new();
        for (index, arg) in call.args.iter().enumerate() {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(word)))
                    if date_part == Some(index) =>
                {
                    values.push(text_literal(&fold(word)));
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => values.push(self.expr(expr)?),
                FunctionArg::Unnamed(star) => values.extend(self.star_argument(call, star)?),
                FunctionArg::Named { .. } | FunctionArg::ExprNamed { .. } => {
                    return Err(Error::unsupported(format!("named arguments of {}", call.name)));
                }
            }
        }
        Ok(values)
    }

    /// `COUNT(*)` counts rows. Any other `*` stands for its columns, in an object with their names.
    fn star_argument(&mut self, call: &Call<'_>, star: &FunctionArgExpr) -> Result<Vec<Typed>> {
        let plain = ast::WildcardAdditionalOptions::default();
        let items = match star {
            FunctionArgExpr::Wildcard
                if call.name == "COUNT" && !call.distinct && call.args.len() == 1 =>
            {
                Vec::new()
            }
            FunctionArgExpr::QualifiedWildcard(table) => self.star(Some(table), &plain)?,
            FunctionArgExpr::WildcardWithOptions(options) => self.star(call.starred, options)?,
            _ => self.star(None, &plain)?,
        };
        let is_keyed = call.name.starts_with("OBJECT_CONSTRUCT");
        let values = items.into_iter().flat_map(|item| {
            is_keyed.then(|| text_literal(&item.name)).into_iter().chain([item.value])
        });
        Ok(values.collect())
    }

    pub fn scalar_call(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        if functions::is_scalar(name) {
            return self.planner.scalar(name, args);
        }
        if let Some(value) = self.planner.role_function(name, &args)? {
            return Ok(value);
        }
        let catalog = self.planner.binder.catalog;
        let found = if args.iter().all(|arg| is_constant(&arg.expr)) {
            let args = args.into_iter().map(|arg| evaluate(arg.expr));
            catalog.session_function(name, &args.collect::<Result<Vec<_>>>()?)?
        } else if matches!(catalog.session_function(name, &[]), Ok(None)) {
            None
        } else {
            return Err(Error::unsupported(format_args!("{name} of anything but constants, here")));
        };
        found.ok_or_else(|| Error::unsupported(format_args!("the function {name} here")))
    }

    fn aggregate_call(&mut self, call: &Call<'_>) -> Result<Typed> {
        let keys = self.keys.take();
        let (args, order) = self.aggregate_arguments(call)?;
        self.keys = keys;
        let collation = args.first().and_then(|arg| arg.collation.clone());
        let bound = functions::aggregate(&call.name, args, call.distinct, false)?;
        let order = order.into_iter().map(|(_, sort)| sort).collect();
        let expr =
            AggregateFunction::new_udf(bound.udaf, bound.args, bound.distinct, None, order, None);
        Ok(Typed::new(self.set_aside(&call.name, expr)?, bound.column_type).collated(collation))
    }

    /// Also gives each value of WITHIN GROUP, and how it sorts.
    pub fn aggregate_arguments(&mut self, call: &Call<'_>) -> Result<(Vec<Typed>, Vec<SortTerm>)> {
        let within_group = functions::within_group(&call.name);
        call.allow_only(match within_group {
            WithinGroup::Refused => &["DISTINCT", "OVER"],
            _ => &["DISTINCT", "OVER", "WITHIN GROUP"],
        })?;
        let mut args = self.arguments(call)?;
        let mut order = Vec::new();
        for term in call.within_group {
            let (expr, direction) = order::term(term)?;
            let value = self.expr(expr)?;
            order.push((value.clone(), direction.sort(value)?));
        }
        if within_group == WithinGroup::NamesTheValue {
            let [(value, _)] = &order[..] else {
                return Err(Error::invalid(format!(
                    "{} needs WITHIN GROUP with one key.",
                    call.name
                )));
            };
            args.push(value.clone());
        } else if call.distinct && order.iter().any(|(value, _)| args.first() != Some(value)) {
            return Err(Error::invalid("With DISTINCT, WITHIN GROUP must order by the argument."));
        }
        Ok((args, order))
    }

    fn grouping_call(&mut self, call: &Call<'_>) -> Result<Typed> {
        call.allow_only(&[])?;
        let args = self.arguments(call)?.into_iter().map(key).collect::<Result<Vec<_>>>()?;
        if !(1..=MAX_SET_KEYS).contains(&args.len()) {
            return Err(Error::invalid(format!("GROUPING takes 1 to {MAX_SET_KEYS} arguments.")));
        }
        let expr = AggregateFunction::new_udf(grouping_udaf(), args, false, None, Vec::new(), None);
        let bits = self.set_aside("GROUPING", expr)?;
        Ok(Typed::new(cast(bits, ColumnType::Int.arrow()), ColumnType::Int))
    }

    fn set_aside(&mut self, name: &str, call: AggregateFunction) -> Result<Expr> {
        let call = Expr::AggregateFunction(call);
        self.check_row_value(&call, "the argument of an aggregate function")?;
        self.aggregates.column(self.planner.ledger, name, call)
    }

    /// Each of these is an ordinary function, written otherwise.
    pub fn special_call(&mut self, node: &ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        let (name, args) = match node {
            E::Extract { field, syntax: _, expr } => {
                let part = match field {
                    ast::DateTimeField::Custom(word) => word.value.clone(),
                    known => known.to_string(),
                };
                ("DATE_PART", vec![text_literal(&part), self.expr(expr)?])
            }
            E::Ceil { expr, field } => ("CEIL", self.rounding_arguments(expr, field)?),
            E::Floor { expr, field } => ("FLOOR", self.rounding_arguments(expr, field)?),
            E::Position { expr, r#in } => ("POSITION", self.exprs([&**expr, r#in])?),
            E::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                let mut args =
                    self.exprs([expr].into_iter().chain(substring_from).map(Box::as_ref))?;
                if let Some(length) = substring_for {
                    args.resize(2, functions::number_literal("1")?);
                    args.push(self.expr(length)?);
                }
                ("SUBSTR", args)
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    None | Some(ast::TrimWhereField::Both) => "TRIM",
                    Some(ast::TrimWhereField::Leading) => "LTRIM",
                    Some(ast::TrimWhereField::Trailing) => "RTRIM",
                };
                let characters =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, self.exprs([&**expr].into_iter().chain(characters))?)
            }
            other => return Err(unsupported_expr(other)),
        };
        self.planner.scalar(name, args)
    }

    fn rounding_arguments(
        &mut self,
        expr: &ast::Expr,
        to: &ast::CeilFloorKind,
    ) -> Result<Vec<Typed>> {
        match to {
            ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) => self.exprs([expr]),
            ast::CeilFloorKind::Scale(scale) => Ok(vec![self.expr(expr)?, self.literal(scale)?]),
            ast::CeilFloorKind::DateTimeField(unit) => {
                Err(Error::unsupported(format!("rounding TO {unit}")).with_hint("Use DATE_TRUNC."))
            }
        }
    }
}
