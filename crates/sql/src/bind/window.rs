//! Window functions.

use std::sync::Arc;

use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, WindowFrame, WindowUDF, cast, lit};
use snowmelt_functions::{self as functions, Aggregate, Operator, Typed};
use snowmelt_types::{ColumnType, Error, Result};

use super::call::Call;
use super::constant::{evaluate, integer, is_constant};
use super::errors::{invalid, refuse_any};
use super::frame::Over;
use super::input_order::{Ordered, in_order, order_for};
use super::ledger::Named;
use super::plan::{self, Computed};
use super::planner::{Planner, stored};
use super::scope::Scope;
use crate::ast;

#[derive(Clone, Copy)]
enum Kind {
    /// Takes no argument, and gives this type.
    Rank(ColumnType),
    Tile,
    /// Reads the row at an offset.
    Shift,
    /// Reads the first or the last row of its frame.
    Edge,
    Nth,
}

fn builtin(name: &str) -> Option<(Arc<WindowUDF>, Kind)> {
    Some(match name {
        "ROW_NUMBER" => (row_number::row_number_udwf(), Kind::Rank(ColumnType::Int)),
        "RANK" => (rank::rank_udwf(), Kind::Rank(ColumnType::Int)),
        "DENSE_RANK" => (rank::dense_rank_udwf(), Kind::Rank(ColumnType::Int)),
        "PERCENT_RANK" => (rank::percent_rank_udwf(), Kind::Rank(ColumnType::Float)),
        "CUME_DIST" => (cume_dist::cume_dist_udwf(), Kind::Rank(ColumnType::Float)),
        "NTILE" => (ntile::ntile_udwf(), Kind::Tile),
        "LAG" => (lead_lag::lag_udwf(), Kind::Shift),
        "LEAD" => (lead_lag::lead_udwf(), Kind::Shift),
        "FIRST_VALUE" => (nth_value::first_value_udwf(), Kind::Edge),
        "LAST_VALUE" => (nth_value::last_value_udwf(), Kind::Edge),
        "NTH_VALUE" => (nth_value::nth_value_udwf(), Kind::Nth),
        _ => return None,
    })
}

pub fn is_window_function(name: &str) -> bool {
    name == "RATIO_TO_REPORT" || counts_events(name) || builtin(name).is_some()
}

/// Only these may have another window function in their argument.
fn counts_events(name: &str) -> bool {
    matches!(name, "CONDITIONAL_CHANGE_EVENT" | "CONDITIONAL_TRUE_EVENT")
}

impl Scope<'_> {
    pub fn window_call(&mut self, call: &Call<'_>, over: &ast::WindowType) -> Result<Typed> {
        if functions::is_aggregate(&call.name) {
            return self.aggregate_over(call, over);
        }
        let args = self.arguments(call)?;
        let over = self.over(over)?;
        match builtin(&call.name) {
            Some((function, kind)) => self.ordered_window(call, function, kind, args, &over),
            None if counts_events(&call.name) => self.count_events(call, args, &over),
            None => self.ratio_to_report(call, args, over),
        }
    }

    fn aggregate_over(&mut self, call: &Call<'_>, over: &ast::WindowType) -> Result<Typed> {
        let (args, order) = self.aggregate_arguments(call)?;
        let over = self.over(over)?;
        self.aggregate_of(call, args, order.into_iter().map(|(_, sort)| sort).collect(), &over)
    }

    /// `order` is that of WITHIN GROUP.
    pub fn aggregate_of(
        &mut self,
        call: &Call<'_>,
        args: Vec<Typed>,
        order: Vec<SortExpr>,
        over: &Over,
    ) -> Result<Typed> {
        let collation = args.first().and_then(|arg| arg.collation.clone());
        let mut bound = functions::aggregate(&call.name, args, call.distinct, true)?;
        if bound.distinct && (!over.order_by.is_empty() || over.frame.is_some()) {
            let what = if call.distinct { "DISTINCT" } else { &call.name };
            return Err(Error::unsupported(format_args!("{what} in an ordered or framed window")));
        }
        // A window's own ORDER BY is that of its frame, so WITHIN GROUP becomes an argument.
        functions::order_by(&mut bound.udaf, &mut bound.args, order)?;
        Ok(self.aggregate_window(call, bound, over)?.collated(collation))
    }

    /// With ORDER BY and no frame, an aggregate runs up to the last peer of the current row.
    fn aggregate_window(
        &mut self,
        call: &Call<'_>,
        bound: Aggregate,
        over: &Over,
    ) -> Result<Typed> {
        let frame = WindowFrame::new((!over.order_by.is_empty()).then_some(false));
        let mut function = WindowFunction::new(bound.udaf, bound.args);
        function.params.distinct = bound.distinct;
        Ok(Typed::new(self.window_column(call, function, over, frame)?, bound.column_type))
    }

    /// A running count of the rows where a condition holds, or a value differs from the one before.
    fn count_events(&mut self, call: &Call<'_>, args: Vec<Typed>, over: &Over) -> Result<Typed> {
        call.allow_only(&["OVER"])?;
        refuse_any(&[(over.frame.is_some(), &format!("a frame with {}", call.name))])?;
        check_ordered(call, over)?;
        let [mut event] = exactly(call, args)?;
        if call.name == "CONDITIONAL_CHANGE_EVENT" {
            let value = self.reusable(event)?;
            let before = self.shift(call, &lead_lag::lag_udwf(), vec![value.clone()], over)?;
            event = functions::binary(Operator::NotEq, value, before)?;
        }
        let marks = plan::case([(functions::condition(event)?, lit(true))], None);
        let count = WindowFunction::new(count_udaf(), vec![marks]);
        let column = self.window_column(call, count, over, WindowFrame::new(Some(true)))?;
        Ok(Typed::new(column, ColumnType::Int))
    }

    fn ratio_to_report(&mut self, call: &Call<'_>, args: Vec<Typed>, over: Over) -> Result<Typed> {
        call.allow_only(&["OVER"])?;
        refuse_any(&[(over.frame.is_some(), "a frame with RATIO_TO_REPORT")])?;
        let [value] = exactly(call, args)?;
        let value = self.reusable(value)?;
        let whole = Over { order_by: Vec::new(), ..over };
        let sum = functions::aggregate("SUM", vec![value.clone()], false, true)?;
        let total = self.aggregate_window(call, sum, &whole)?;
        functions::binary(Operator::Divide, value, total)
    }

    fn ordered_window(
        &mut self,
        call: &Call<'_>,
        function: Arc<WindowUDF>,
        kind: Kind,
        args: Vec<Typed>,
        over: &Over,
    ) -> Result<Typed> {
        let is_rank = matches!(kind, Kind::Rank(_) | Kind::Tile);
        call.allow_only(if is_rank { &["OVER"] } else { &["OVER", "IGNORE NULLS"] })?;
        check_ordered(call, over)?;
        let collation = args.first().and_then(|arg| arg.collation.clone());
        let (args, column_type) = match kind {
            Kind::Shift => return self.shift(call, &function, args, over),
            Kind::Rank(column_type) => {
                (exactly::<0>(call, args).map(|_| vec![])?, Some(column_type))
            }
            Kind::Tile => {
                let [tiles] = exactly(call, args)?;
                (vec![lit(count(call, tiles, 1)?)], Some(ColumnType::Int))
            }
            Kind::Edge => {
                let [value] = exactly(call, args)?;
                (vec![stored(value.clone())], value.column_type)
            }
            Kind::Nth => {
                let [value, position] = exactly(call, args)?;
                let position = count(call, position, 1)?;
                let position = if call.from_last { -position } else { position };
                (vec![stored(value.clone()), lit(position)], value.column_type)
            }
        };
        // Unlike the standard's, Snowflake's value functions default to the whole partition.
        let frame = WindowFrame::new(is_rank.then_some(true));
        let column = self.window_column(call, WindowFunction::new(function, args), over, frame)?;
        Ok(match column_type {
            None => Typed::null(),
            Some(ColumnType::Int) if is_rank => signed(column),
            Some(column_type) => Typed::new(column, column_type).collated(collation),
        })
    }

    /// LAG and LEAD.
    fn shift(
        &mut self,
        call: &Call<'_>,
        function: &Arc<WindowUDF>,
        args: Vec<Typed>,
        over: &Over,
    ) -> Result<Typed> {
        refuse_any(&[(over.frame.is_some(), "a frame with LAG or LEAD")])?;
        let mut args = args.into_iter();
        let (Some(value), offset, default, None) =
            (args.next(), args.next(), args.next(), args.next())
        else {
            return Err(Error::invalid(format!("{} takes 1 to 3 arguments.", call.name)));
        };
        let offset = lit(offset.map_or(Ok(1), |offset| count(call, offset, -MAX_COUNT))?);
        let mut shifted = |value: Expr| {
            let args = vec![value, offset.clone()];
            let frame = WindowFrame::new(Some(true));
            self.window_column(call, WindowFunction::new(Arc::clone(function), args), over, frame)
        };
        let column = shifted(stored(value.clone()))?;
        let found = value.column_type.map_or_else(Typed::null, |_| value.with_expr(column.clone()));
        let Some(default) = default.filter(|default| default.column_type.is_some()) else {
            return Ok(found);
        };
        // DataFusion takes only a constant default, so ask whether there is such a row at all.
        let probe = if ignores_nulls(call) { column } else { shifted(lit(true))? };
        functions::choose(vec![probe.is_not_null()], vec![found, default])
    }

    /// Sets a call aside, and gives the column that will hold its result.
    fn window_column(
        &mut self,
        call: &Call<'_>,
        mut window: WindowFunction,
        over: &Over,
        default_frame: WindowFrame,
    ) -> Result<Expr> {
        window.params.partition_by.clone_from(&over.partition_by);
        window.params.order_by.clone_from(&over.order_by);
        window.params.window_frame = over.frame.clone().unwrap_or(default_frame);
        window.params.null_treatment = ignores_nulls(call).then_some(NullTreatment::IgnoreNulls);
        let keys = over.partition_by.iter().chain(over.order_by.iter().map(|key| &key.expr));
        let args = window.params.args.iter().filter(|_| !counts_events(&call.name));
        keys.chain(args).try_for_each(|it| self.check_no_window(it, "another window function"))?;
        self.windows.column(self.planner.ledger, &call.name, window.into())
    }
}

impl Planner<'_> {
    /// Adds a column for each call. One that reads the result of another is computed after it.
    pub fn windows(&self, mut plan: LogicalPlan, mut calls: Computed) -> Result<LogicalPlan> {
        while !calls.0.is_empty() {
            let (later, ready) = calls.0.iter().cloned().partition(|it| calls.is_read_by(&it.expr));
            (plan, calls) = (self.independent_windows(plan, ready)?, Computed(later));
        }
        Ok(plan)
    }

    /// Adds one node for each way of partitioning and sorting.
    fn independent_windows(&self, input: LogicalPlan, calls: Vec<Named>) -> Result<LogicalPlan> {
        let Ordered { plan: input, order } =
            order_for(self.ledger, input, calls.iter().map(|call| &call.expr))?;
        let mut inputs = Computed::default();
        let mut sort_keys = Computed::default();
        let mut nodes = Vec::<(_, Vec<Expr>)>::new();
        for Named { id, expr } in calls {
            let expr = self.over_columns(expr, &mut inputs)?;
            let expr = self.over_columns(in_order(expr, &order)?, &mut sort_keys)?;
            let layout = match &expr {
                Expr::WindowFunction(w) => {
                    (w.params.partition_by.clone(), w.params.order_by.clone())
                }
                other => return Err(Error::internal(format!("{other} is no window function"))),
            };
            match nodes.iter_mut().find(|(known, _)| *known == layout) {
                Some((_, calls)) => calls.push(expr.alias(id)),
                None => nodes.push((layout, vec![expr.alias(id)])),
            }
        }
        let input = plan::extend(plan::extend(input, inputs.0)?, sort_keys.0)?;
        nodes.into_iter().try_fold(input, |plan, (_, calls)| {
            super::ledger::check_plan(&plan)?;
            plan::window(plan, calls)
        })
    }
}

/// DataFusion's ranks are unsigned.
pub fn signed(rank: Expr) -> Typed {
    Typed::new(cast(rank, ColumnType::Int.arrow()), ColumnType::Int)
}

fn check_ordered(call: &Call<'_>, over: &Over) -> Result<()> {
    if over.order_by.is_empty() {
        let message = format!("The window function {} needs ORDER BY in its window.", call.name);
        return Err(invalid("002061", message));
    }
    Ok(())
}

fn ignores_nulls(call: &Call<'_>) -> bool {
    call.nulls == Some(ast::NullTreatment::IgnoreNulls)
}

fn exactly<const N: usize>(call: &Call<'_>, args: Vec<Typed>) -> Result<[Typed; N]> {
    args.try_into().map_err(|args: Vec<_>| {
        Error::invalid(format!("{} takes {N} arguments, but got {}.", call.name, args.len()))
    })
}

const MAX_COUNT: i64 = i32::MAX as i64;

/// A constant number of rows or tiles.
fn count(call: &Call<'_>, value: Typed, least: i64) -> Result<i64> {
    let constant = is_constant(&value.expr).then(|| evaluate(value.expr)).transpose()?;
    let number = constant.as_ref().and_then(integer).filter(|n| (least..=MAX_COUNT).contains(n));
    number.ok_or_else(|| {
        Error::invalid(format!(
            "{} needs a constant integer from {least} to {MAX_COUNT}.",
            call.name
        ))
    })
}
