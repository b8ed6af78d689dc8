//! What each of our own aggregates computes, given a group's values in order.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::{partition, take};
use arrow::datatypes::DataType;
use snowmelt_types::{ColumnType, Error, Result};

use super::fixed::{Average, FixedSum};
use super::float::FloatStatistic;
use super::fold::Fold;
use super::nest;
use super::percentile::Percentile;
use super::regression::Relation;
use super::shape::Shape;
use super::tally::{Combination, Tally};
use crate::batch::Batch;
use crate::cast::cast_to_text;
use crate::settings::TimeSettings;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Fixed {
        average: Option<Average>,
    },
    Float(FloatStatistic),
    Tally(Combination),
    Relation(Relation),
    Shape(Shape),
    Percentile(Percentile),
    Mode,
    List {
        separator: String,
    },
    Array {
        item: ColumnType,
    },
    /// As `Array`, where rows with different bytes may still be one value.
    DistinctVariants,
    /// The items of arrays.
    Union,
    Frequent {
        count: usize,
    },
    /// The first argument, under the key that is the second.
    Object,
    /// The first argument, from the row where the second is least or greatest.
    Extreme {
        is_greatest: bool,
    },
    /// As `Extreme`, but an array from several rows.
    Extremes {
        is_greatest: bool,
        item: ColumnType,
        count: usize,
    },
}

impl Statistic {
    /// The argument whose NULLs are skipped.
    pub fn subject(&self) -> usize {
        matches!(self, Self::Extreme { .. } | Self::Extremes { .. }).into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Summary {
    pub statistic: Statistic,
    pub result: ColumnType,
}

impl Summary {
    pub fn fixed_sum(&self, input: &DataType, average: Option<Average>) -> FixedSum {
        let input_scale = if let DataType::Decimal128(_, scale) = input { *scale } else { 0 };
        FixedSum { input_scale, result: self.result.arrow(), average }
    }

    /// The result for each range of rows. The last column is the first argument.
    pub fn of_sorted(&self, columns: &[ArrayRef], groups: &[Range<usize>]) -> Result<ArrayRef> {
        let values = &columns[columns.len() - 1];
        match &self.statistic {
            &Statistic::Fixed { average } => {
                fold_ranges(&self.fixed_sum(values.data_type(), average), values, groups)
            }
            Statistic::Float(statistic) => fold_ranges(statistic, values, groups),
            &Statistic::Tally(combination) => {
                fold_ranges(&Tally { combination, result: self.result }, values, groups)
            }
            Statistic::Relation(_) => Err(Error::internal("a regression over collected rows")),
            Statistic::Shape(shape) => Ok(shape.of_groups(values, groups)),
            Statistic::Percentile(percentile) => percentile.of_sorted(values, groups),
            &Statistic::Array { item } => nest::arrays(values, item, groups),
            Statistic::DistinctVariants => nest::distinct_variants(values, groups),
            Statistic::Union => nest::unions(values, groups),
            &Statistic::Frequent { count } => nest::most_frequent(values, groups, count),
            Statistic::Object => nest::objects(&columns[0], values, groups),
            Statistic::Mode => mode(values, groups),
            Statistic::List { separator } => list(values, groups, separator),
            Statistic::Extreme { .. } => pick(values, groups, |rows| Ok(rows.start)),
            &Statistic::Extremes { item, .. } => nest::arrays_or_null(values, item, groups),
        }
    }
}

fn fold_ranges<F: Fold>(fold: &F, values: &ArrayRef, groups: &[Range<usize>]) -> Result<ArrayRef> {
    let mut states = vec![F::State::default(); groups.len()];
    let rows =
        groups.iter().zip(0..).flat_map(|(rows, group)| rows.clone().map(move |row| (row, group)));
    fold.add(&mut states, std::slice::from_ref(values), rows)?;
    fold.finish(&states)
}

/// One value from each group, or NULL from an empty one.
pub fn pick(
    values: &ArrayRef,
    groups: &[Range<usize>],
    choose: impl Fn(&Range<usize>) -> Result<usize>,
) -> Result<ArrayRef> {
    let chosen = groups.iter().map(|rows| (!rows.is_empty()).then(|| Ok(choose(rows)? as u64)));
    Ok(take(values, &chosen.map(Option::transpose).collect::<Result<UInt64Array>>()?, None)?)
}

/// The least of the most frequent values.
fn mode(values: &ArrayRef, groups: &[Range<usize>]) -> Result<ArrayRef> {
    pick(values, groups, |rows| {
        let runs = partition(&[values.slice(rows.start, rows.len())])?.ranges();
        Ok(rows.start + runs.iter().rev().max_by_key(|run| run.len()).map_or(0, |run| run.start))
    })
}

fn list(values: &ArrayRef, groups: &[Range<usize>], separator: &str) -> Result<ArrayRef> {
    let texts = cast_to_text(values, &TimeSettings::utc())?;
    Batch::new(Vec::new(), groups.len(), ColumnType::TEXT).map_text(|group, out| {
        groups[group].clone().try_for_each(|row| {
            out.push(if row == groups[group].start { "" } else { separator })?;
            out.push(texts.value(row))
        })
    })
}
