//! The OVER clause: partitions, order and frame.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use snowmelt_functions::{self as functions, TimeSettings, Typed};
use snowmelt_types::{ColumnType, Error, Result};

use super::constant::{evaluate, integer};
use super::errors::{Locate, invalid_identifier, refuse_any, start};
use super::literal::interval_text;
use super::order;
use super::planner::key;
use super::scope::Scope;
use crate::ast;
use crate::names::{fold, position};

pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortExpr>,
    pub frame: Option<WindowFrame>,
}

impl<'a> Scope<'a> {
    pub fn over(&mut self, over: &ast::WindowType) -> Result<Over> {
        let ast::WindowSpec { window_name, partition_by, order_by, window_frame } = match over {
            ast::WindowType::WindowSpec(spec) => spec,
            ast::WindowType::NamedWindow(name) => self.named_window(name)?,
        };
        refuse_any(&[(window_name.is_some(), "a window that extends a named window")])?;
        let (partition_by, mut terms) = match &self.matching {
            Some(matching) => {
                let is_written = !partition_by.is_empty() || !order_by.is_empty();
                refuse_any(&[(
                    is_written,
                    "PARTITION BY or ORDER BY in a window within MATCH_RECOGNIZE",
                )])?;
                (matching.partition.clone(), matching.order.clone())
            }
            None => {
                (self.exprs(partition_by)?.into_iter().map(key).collect::<Result<_>>()?, Vec::new())
            }
        };
        for term in order_by {
            let (expr, direction) = order::term(term)?;
            terms.push((self.expr(expr)?, direction.in_session(self.planner)));
        }
        let mut keys: Vec<_> = terms.iter_mut().map(|(key, _)| key).collect();
        let frame = window_frame.as_ref().map(|frame| self.frame(frame, &mut keys)).transpose()?;
        let order_by = terms.into_iter().map(|(key, direction)| direction.sort(key));
        Ok(Over { partition_by, order_by: order_by.collect::<Result<_>>()?, frame })
    }

    fn named_window(&self, name: &ast::Ident) -> Result<&'a ast::WindowSpec> {
        let folded = fold(name);
        match self.named_windows.iter().find(|definition| fold(&definition.0) == folded) {
            Some(ast::NamedWindowDefinition(_, ast::NamedWindowExpr::WindowSpec(spec))) => Ok(spec),
            Some(_) => Err(Error::unsupported("a window that is another window's name")),
            None => Err(invalid_identifier(folded).at(position(name.span))),
        }
    }

    /// A RANGE with offsets widens its key, to a type that the offsets can be added to.
    fn frame(&self, frame: &ast::WindowFrame, keys: &mut [&mut Typed]) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let ast::WindowFrame { units, start_bound, end_bound } = frame;
        let bounds = [start_bound, end_bound.as_ref().unwrap_or(&CurrentRow)];
        let written = bounds.iter().filter_map(|bound| match bound {
            Preceding(offset) | Following(offset) => offset.as_deref(),
            CurrentRow => None,
        });
        let written: Vec<_> = written.collect();
        let (units, offsets) = match (units, keys) {
            (ast::WindowFrameUnits::Groups, _) => return Err(Error::unsupported("GROUPS frames")),
            (_, []) => return Err(Error::invalid("A window frame needs ORDER BY.")),
            (ast::WindowFrameUnits::Rows, _) => {
                let offsets = written.into_iter().map(|offset| self.rows_offset(offset));
                (WindowFrameUnits::Rows, offsets.collect::<Result<_>>()?)
            }
            (_, _) if written.is_empty() => (WindowFrameUnits::Range, Vec::new()),
            (_, [key]) => (WindowFrameUnits::Range, self.range_offsets(key, &written)?),
            (_, _) => {
                return Err(Error::invalid("RANGE with an offset needs exactly one ORDER BY key."));
            }
        };
        let mut offsets = offsets.into_iter();
        let [start, end] = bounds.map(|bound| {
            let mut offset = |written: &Option<_>| {
                written.as_ref().and_then(|_| offsets.next()).unwrap_or(ScalarValue::UInt64(None))
            };
            match bound {
                Preceding(written) => WindowFrameBound::Preceding(offset(written)),
                Following(written) => WindowFrameBound::Following(offset(written)),
                CurrentRow => WindowFrameBound::CurrentRow,
            }
        });
        let frame = WindowFrame::new_bounds(units, start, end);
        let is_endless = matches!(bounds, [Following(None), _] | [_, Preceding(None)]);
        if is_endless || !datafusion::physical_planner::is_window_frame_bound_valid(&frame) {
            return Err(Error::invalid("A window frame cannot start after its end."));
        }
        Ok(frame)
    }

    fn rows_offset(&self, offset: &ast::Expr) -> Result<ScalarValue> {
        let rows = integer(&self.planner.constant(offset)?).and_then(|n| u32::try_from(n).ok());
        rows.map(|rows| ScalarValue::from(u64::from(rows))).ok_or_else(|| bad_offset(offset))
    }

    fn range_offsets(&self, key: &mut Typed, offsets: &[&ast::Expr]) -> Result<Vec<ScalarValue>> {
        use ColumnType::{Date, Float, Int, Number, TimestampLtz, TimestampNtz, TimestampTz};
        match key.column_type {
            Some(Date | TimestampNtz { .. } | TimestampLtz { .. } | TimestampTz { .. }) => {
                // A reading keeps its distance from another, whatever the session's zone does between them.
                *key = TimeSettings::utc()
                    .within(|| functions::cast(key.clone(), ColumnType::TIMESTAMP_LTZ))?;
                offsets.iter().map(|offset| interval_offset(offset)).collect()
            }
            Some(Int | Number { .. } | Float) => {
                let mut values = Scope::new(self.planner, &[]).exprs(offsets.iter().copied())?;
                values.push(key.clone());
                let mut values = functions::unify(values)?;
                *key = values.remove(offsets.len());
                let check = |(value, offset): (Typed, &&ast::Expr)| {
                    let value = evaluate(value.expr).located(start(offset))?;
                    let is_valid =
                        ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| value >= zero);
                    if is_valid { Ok(value) } else { Err(bad_offset(offset)) }
                };
                values.into_iter().zip(offsets).map(check).collect()
            }
            _ => Err(Error::invalid("RANGE with an offset needs a number, a date or a timestamp.")),
        }
    }
}

fn interval_offset(offset: &ast::Expr) -> Result<ScalarValue> {
    let ast::Expr::Interval(interval) = offset else {
        return Err(
            Error::invalid("RANGE over dates or timestamps needs an INTERVAL.").at(start(offset))
        );
    };
    // Arrow knows neither commas nor quarters, and reads a bare number as months.
    let text = interval_text(interval)?;
    let mut sum = arrow::datatypes::IntervalMonthDayNano::ZERO;
    for part in text.split(',').map(str::trim) {
        let has_unit = part.ends_with(char::is_alphabetic) && !part.contains(['-', '.']);
        let parsed = ScalarValue::try_from_string(
            part.into(),
            &DataType::Interval(IntervalUnit::MonthDayNano),
        );
        sum = match parsed {
            Ok(ScalarValue::IntervalMonthDayNano(Some(part))) if has_unit => sum.checked_add(part),
            _ => None,
        }
        .ok_or_else(|| {
            Error::unsupported(format!("INTERVAL '{text}' in a window frame")).at(start(offset))
        })?;
    }
    Ok(ScalarValue::IntervalMonthDayNano(Some(sum)))
}

fn bad_offset(offset: &ast::Expr) -> Error {
    Error::invalid("The offset of a window frame must be a constant that is not negative, and for ROWS below 2^32.")
        .at(start(offset))
}
