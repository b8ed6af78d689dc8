//! Aggregate functions. None depends on the order of its rows.
//!
//! The dataflow maintains those named `count`, `sum`, `avg`, `min`, `max`, `min_by` and `max_by`
//! and each [`Spread`] and [`Percentile`] itself, so any aggregate that is exactly one of these over some expression is built as that.

mod collect;
mod estimate;
mod exact_sum;
mod fixed;
mod float;
mod fold;
mod halves;
mod nest;
mod order;
mod percentile;
mod regression;
mod shape;
mod statistic;
mod tally;
mod udaf;

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::{AggregateUDF, Expr};
use snowmelt_types::{ColumnType, Error, Result};

use self::float::FloatStatistic;
use self::percentile::Fraction;
use self::shape::Shape;
use self::statistic::{Statistic, Summary};
use crate::arithmetic::quotient_scale;
use crate::batch::Batch;
use crate::cast::Family;
use crate::coerce::{key, numeric};
use crate::decimal::{self, MAX_PRECISION, MAX_SCALE};
use crate::error::is_semi_structured;
use crate::kernel::kernel;
use crate::scalar::{container, without_json_null};
use crate::settings::TimeSettings;
use crate::signature::{Function, unknown_function};
use crate::{Typed, cast, condition, text_literal};

pub use self::exact_sum::ExactSum;
pub use self::fixed::{Average, finish_avg, finish_sum};
pub use self::float::Spread;
pub use self::halves::Halves;
pub use self::order::order_by;
pub use self::percentile::{Neighbours, Percentile};
pub use self::udaf::{Udaf, lacks_order};

const BINARY: ColumnType = ColumnType::Binary { max_length: None };

/// The parts of an aggregate or window function. The caller adds any ordering.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub udaf: Arc<AggregateUDF>,
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub column_type: ColumnType,
}

pub fn is_aggregate(name: &str) -> bool {
    find(name).is_some()
}

/// What an aggregate makes of `WITHIN GROUP (ORDER BY ...)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WithinGroup {
    Refused,
    Optional,
    /// It has one key, which the caller also passes as the last argument.
    NamesTheValue,
}

pub fn within_group(name: &str) -> WithinGroup {
    match find(name).map(Entry::name) {
        Some("ARRAY_AGG" | "LISTAGG") => WithinGroup::Optional,
        Some("PERCENTILE_CONT" | "PERCENTILE_DISC") => WithinGroup::NamesTheValue,
        _ => WithinGroup::Refused,
    }
}

/// Binds the aggregate called `name`, in capitals. `COUNT(*)` has no arguments.
pub fn aggregate(
    name: &str,
    args: Vec<Typed>,
    distinct: bool,
    windowed: bool,
) -> Result<Aggregate> {
    let function = find(name).ok_or_else(|| unknown_function(name))?;
    let has_key = within_group(name) == WithinGroup::NamesTheValue;
    function.check_count(args.len().saturating_sub(has_key.into()))?;
    let compares_bytes = match function.name() {
        "COUNT" | "MIN" | "MAX" => false,
        "MODE" | "ARRAY_UNIQUE_AGG" => true,
        _ => distinct,
    };
    if compares_bytes {
        crate::collation::require_exact(name, &args[..args.len().min(1)])?;
    }
    (function.build)(Call { name: function.name(), args, distinct, windowed })
}

type Entry = Function<fn(Call) -> Result<Aggregate>>;

fn find(name: &str) -> Option<&'static Entry> {
    TOPICS.iter().flat_map(|(_, all)| *all).find(|function| function.names.contains(&name))
}

/// Every aggregate, under its heading in the manual.
pub(crate) const TOPICS: &[(&str, &[Entry])] = &[
    ("Aggregates", FUNCTIONS),
    ("Aggregates of bits and hashes", tally::FUNCTIONS),
    ("Regression", regression::FUNCTIONS),
    ("Estimates", estimate::FUNCTIONS),
];

const FUNCTIONS: &[Entry] = &[
    Entry::new(&["ANY_VALUE"], "value", |call| extreme(call, min_udaf())),
    Entry::new(&["ARRAY_AGG", "ARRAYAGG"], "value", array),
    Entry::new(&["ARRAY_UNION_AGG"], "array", |mut call| {
        let arrays = container(call.name, call.args.remove(0), ColumnType::Array)?;
        call.summarise(Statistic::Union, ColumnType::Array, [arrays])
    }),
    Entry::new(&["ARRAY_UNIQUE_AGG"], "value", |call| array(Call { distinct: true, ..call })),
    Entry::new(&["AVG"], "number", |call| total(call, true)),
    Entry::new(&["BOOLAND_AGG"], "condition", |call| extreme(call.on_condition()?, min_udaf())),
    Entry::new(&["BOOLOR_AGG"], "condition", |call| extreme(call.on_condition()?, max_udaf())),
    Entry::new(&["COUNT"], "[value, ...]", count),
    Entry::new(&["COUNT_IF"], "condition", count_if),
    Entry::new(&["KURTOSIS"], "number", |call| shape(call, Shape::Kurtosis)),
    Entry::new(&["LISTAGG"], "value [, separator]", list),
    Entry::new(&["MAX"], "value", |call| extreme(call, max_udaf())),
    Entry::new(&["MAX_BY"], "value, key [, count]", |call| extreme_by(call, true)),
    Entry::new(&["MEDIAN"], "number", |call| interpolated(call, Fraction::HALF)),
    Entry::new(&["MIN"], "value", |call| extreme(call, min_udaf())),
    Entry::new(&["MIN_BY"], "value, key [, count]", |call| extreme_by(call, false)),
    Entry::new(&["MODE"], "value", mode),
    Entry::new(&["OBJECT_AGG"], "key, value", object),
    Entry::new(&["PERCENTILE_CONT"], "fraction", |mut call| {
        let fraction = call.fraction()?;
        interpolated(call, fraction)
    }),
    Entry::new(&["PERCENTILE_DISC"], "fraction", discrete),
    Entry::new(&["SKEW"], "number", |call| shape(call, Shape::Skew)),
    Entry::new(&["STDDEV", "STDDEV_SAMP"], "number", |call| spread(call, true, true)),
    Entry::new(&["STDDEV_POP"], "number", |call| spread(call, false, true)),
    Entry::new(&["SUM"], "number", |call| total(call, false)),
    Entry::new(&["VARIANCE", "VAR_SAMP", "VARIANCE_SAMP"], "number", |call| {
        spread(call, true, false)
    }),
    Entry::new(&["VAR_POP", "VARIANCE_POP"], "number", |call| spread(call, false, false)),
];

pub(crate) struct Call {
    name: &'static str,
    args: Vec<Typed>,
    distinct: bool,
    windowed: bool,
}

impl Call {
    /// The next argument and its type. A bare NULL is taken as text.
    fn value(&mut self) -> Result<(Typed, ColumnType)> {
        let value = self.args.remove(0);
        let column_type = value.column_type.unwrap_or(ColumnType::TEXT);
        Ok((cast(value, column_type)?, column_type))
    }

    fn number(&mut self) -> Result<Typed> {
        numeric(self.name, self.args.remove(0))
    }

    fn fraction(&mut self) -> Result<Fraction> {
        Fraction::of(&self.args.remove(0)).ok_or_else(|| {
            Error::invalid(format!("{} needs a constant number from 0 to 1", self.name))
        })
    }

    fn on_condition(mut self) -> Result<Self> {
        self.args = vec![Typed::new(condition(self.args.remove(0))?, ColumnType::Boolean)];
        Ok(self)
    }

    fn summarise<const N: usize>(
        &self,
        statistic: Statistic,
        result: ColumnType,
        args: [Typed; N],
    ) -> Result<Aggregate> {
        let udaf =
            udaf::udaf(self.name.to_lowercase(), Summary { statistic, result }, self.windowed);
        let args = args.map(|arg| arg.expr).into();
        Ok(Aggregate { udaf, args, distinct: self.distinct, column_type: result })
    }
}

fn count(mut call: Call) -> Result<Aggregate> {
    let mut values = Vec::new();
    while !call.args.is_empty() {
        let (mut value, column_type) = call.value()?;
        if column_type == ColumnType::Variant {
            value = without_json_null(value)?;
        }
        values.push(if call.distinct { key(value)? } else { value });
    }
    let counted = match values.len() {
        0 if call.distinct => return Err(Error::unsupported("COUNT(DISTINCT *)")),
        0 => Typed::int(1),
        1 => values.remove(0),
        _ => tuple(values)?,
    };
    let args = vec![counted.expr];
    let distinct = call.distinct;
    Ok(Aggregate { udaf: count_udaf(), args, distinct, column_type: ColumnType::Int })
}

/// Several values as one, which is NULL if any of them is.
fn tuple(values: Vec<Typed>) -> Result<Typed> {
    kernel("TUPLE", BINARY, values).run(|batch| {
        let rows = encode_rows(batch, std::iter::repeat(SortOptions::default()))?;
        batch.map_text(|row, out| out.push(rows.row(row)))
    })
}

/// Each row as bytes that sort as it does.
fn encode_rows(batch: &Batch, options: impl Iterator<Item = SortOptions>) -> Result<Rows> {
    let columns = (0..batch.columns.len()).map(|column| batch.expanded(column));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let fields = (columns.iter().zip(options))
        .map(|(column, options)| SortField::new_with_options(column.data_type().clone(), options));
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
}

/// NULL for no rows, but 0 for rows whose condition is never TRUE.
fn count_if(mut call: Call) -> Result<Aggregate> {
    let holds = Typed::new(condition(call.args.remove(0))?.is_true(), ColumnType::Boolean);
    let ones = cast(holds, ColumnType::Int)?;
    total(Call { name: "SUM", args: vec![ones], ..call }, false)
}

fn total(mut call: Call, is_average: bool) -> Result<Aggregate> {
    let value = call.number()?;
    let Some((_, scale)) = value.digits() else {
        let statistic = if is_average { FloatStatistic::Average } else { FloatStatistic::Sum };
        return call.summarise(Statistic::Float(statistic), ColumnType::Float, [value]);
    };
    let (average, scale) = match (is_average, call.windowed) {
        (false, _) => (None, scale),
        (true, false) => (Some(Average::Rounded), quotient_scale(scale, 6)),
        (true, true) => (Some(Average::Truncated), quotient_scale(scale, 3)),
    };
    call.summarise(Statistic::Fixed { average }, decimal::number(MAX_PRECISION, scale), [value])
}

/// A TIMESTAMP_TZ compares by its instant and then its offset, which settles ties.
fn extreme(mut call: Call, udaf: Arc<AggregateUDF>) -> Result<Aggregate> {
    let (value, column_type) = call.value()?;
    if is_semi_structured(column_type) || value.collation.is_some() {
        let is_greatest = udaf.name() == "max";
        let name = if is_greatest { "MAX_BY" } else { "MIN_BY" };
        let args = vec![value.repeated(call.name)?, value];
        return extreme_by(Call { name, args, distinct: false, ..call }, is_greatest);
    }
    Ok(Aggregate { udaf, args: vec![value.expr], distinct: call.distinct, column_type })
}

fn extreme_by(mut call: Call, is_greatest: bool) -> Result<Aggregate> {
    let (value, item) = call.value()?;
    let order = key(call.value()?.0)?;
    if call.args.is_empty() {
        return call.summarise(Statistic::Extreme { is_greatest }, item, [value, order]);
    }
    if call.distinct {
        return Err(Error::unsupported(format_args!("DISTINCT and a count with {}", call.name)));
    }
    let count = call.limit(1000)?;
    let args = [value, order, Typed::int(count as i64)];
    call.summarise(Statistic::Extremes { is_greatest, item, count }, ColumnType::Array, args)
}

fn shape(mut call: Call, shape: Shape) -> Result<Aggregate> {
    let value = cast(call.number()?, ColumnType::Float)?;
    call.summarise(Statistic::Shape(shape), ColumnType::Float, [value])
}

fn spread(mut call: Call, of_sample: bool, is_root: bool) -> Result<Aggregate> {
    let value = cast(call.number()?, ColumnType::Float)?;
    let statistic = Statistic::Float(FloatStatistic::Spread(Spread { of_sample, is_root }));
    call.summarise(statistic, ColumnType::Float, [value])
}

fn interpolated(mut call: Call, fraction: Fraction) -> Result<Aggregate> {
    let value = call.number()?;
    let wider = |(leading, scale): (u8, u8)| {
        decimal::number(leading, (scale + 3).min(MAX_SCALE).max(scale))
    };
    let result = value.digits().map_or(ColumnType::Float, wider);
    let percentile = Percentile { fraction, is_discrete: false, result };
    call.summarise(Statistic::Percentile(percentile), result, [value, fraction.argument()])
}

fn discrete(mut call: Call) -> Result<Aggregate> {
    let fraction = call.fraction()?;
    let value = call.number()?;
    let result = value.column_type.unwrap_or(ColumnType::Int);
    let percentile = Percentile { fraction, is_discrete: true, result };
    call.summarise(Statistic::Percentile(percentile), result, [value, fraction.argument()])
}

fn array(mut call: Call) -> Result<Aggregate> {
    let (mut value, mut item) = call.value()?;
    // As VARIANTs, one instant at two offsets is one value.
    if call.distinct && matches!(item, ColumnType::TimestampTz { .. }) {
        item = ColumnType::Variant;
        value = cast(value, item)?;
    }
    let statistic = match call.distinct && is_semi_structured(item) {
        true => Statistic::DistinctVariants,
        false => Statistic::Array { item },
    };
    call.summarise(statistic, ColumnType::Array, [value])
}

fn object(mut call: Call) -> Result<Aggregate> {
    if call.distinct {
        return Err(Error::unsupported("DISTINCT with OBJECT_AGG"));
    }
    let key = cast(call.value()?.0, ColumnType::TEXT)?;
    let value = cast(call.value()?.0, ColumnType::Variant)?;
    call.summarise(Statistic::Object, ColumnType::Object, [value, key])
}

fn mode(mut call: Call) -> Result<Aggregate> {
    let (value, result) = call.value()?;
    if is_semi_structured(result) || matches!(result, ColumnType::TimestampTz { .. }) {
        return Err(Error::unsupported(format_args!("MODE of {result}")));
    }
    call.summarise(Statistic::Mode, result, [value])
}

fn list(mut call: Call) -> Result<Aggregate> {
    let (mut value, column_type) = call.value()?;
    // The aggregate itself writes dates and times only as the defaults do.
    let follows_settings =
        Family::of(column_type).is_temporal() && !TimeSettings::current().is_default();
    if is_semi_structured(column_type) || follows_settings {
        value = cast(value, ColumnType::TEXT)?;
    }
    let argument = call.args.pop().unwrap_or_else(|| text_literal(""));
    let Some(separator) = argument.as_text_literal().map(String::from) else {
        return Err(Error::invalid("The separator of LISTAGG must be constant text"));
    };
    // The separator stays an argument, so that lists which differ only in it differ in name.
    call.summarise(Statistic::List { separator }, ColumnType::TEXT, [value, argument])
}
