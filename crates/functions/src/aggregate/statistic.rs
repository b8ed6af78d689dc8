//! What each of our own aggregates computes, given a group's values in order.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::{partition, take};
use arrow::datatypes::{DataType, i256};
use snowmelt_types::{ColumnType, Result};

use super::fixed::FixedSum;
use super::float::FloatStatistic;
use super::fold::Fold;
use crate::batch::Batch;
use crate::error::overflow;
use crate::{decimal, to_text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Fixed {
        is_average: bool,
    },
    Float(FloatStatistic),
    Median,
    Mode,
    List {
        separator: String,
    },
    /// The first argument, from the row where the second is least or greatest.
    Extreme {
        is_greatest: bool,
    },
}

impl Statistic {
    /// The argument whose NULLs are skipped.
    pub fn subject(&self) -> usize {
        matches!(self, Self::Extreme { .. }).into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Summary {
    pub statistic: Statistic,
    pub result: ColumnType,
}

impl Summary {
    pub fn fixed_sum(&self, input: &DataType, is_average: bool) -> FixedSum {
        let input_scale = if let DataType::Decimal128(_, scale) = input { *scale } else { 0 };
        FixedSum { input_scale, result: self.result.arrow(), is_average }
    }

    /// The result for each range of `values`.
    pub fn of_sorted(&self, values: &ArrayRef, groups: &[Range<usize>]) -> Result<ArrayRef> {
        match &self.statistic {
            &Statistic::Fixed { is_average } => {
                fold_ranges(&self.fixed_sum(values.data_type(), is_average), values, groups)
            }
            Statistic::Float(statistic) => fold_ranges(statistic, values, groups),
            Statistic::Median => median(values, groups, self.result),
            Statistic::Mode => mode(values, groups),
            Statistic::List { separator } => list(values, groups, separator),
            Statistic::Extreme { .. } => pick(values, groups, |rows| Ok(rows.start)),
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
fn pick(
    values: &ArrayRef,
    groups: &[Range<usize>],
    choose: impl Fn(&Range<usize>) -> Result<usize>,
) -> Result<ArrayRef> {
    let chosen = groups.iter().map(|rows| (!rows.is_empty()).then(|| Ok(choose(rows)? as u64)));
    Ok(take(values, &chosen.map(Option::transpose).collect::<Result<UInt64Array>>()?, None)?)
}

fn median(values: &ArrayRef, groups: &[Range<usize>], result: ColumnType) -> Result<ArrayRef> {
    let lower = pick(values, groups, |rows| Ok(rows.start + (rows.len() - 1) / 2))?;
    let upper = pick(values, groups, |rows| Ok(rows.start + rows.len() / 2))?;
    let batch = Batch::new(vec![lower, upper], groups.len(), result);
    if result == ColumnType::Float {
        let (lower, upper) = (batch.floats(0), batch.floats(1));
        return batch.map_float(|group| Ok(lower(group).midpoint(upper(group))));
    }
    let (lower, upper) = (batch.fixed(0), batch.fixed(1));
    let shift = decimal::scale_of(result) - batch.scale(0);
    let medians = batch.map_fixed(|group| {
        let sum = decimal::widen(lower(group), shift)? + decimal::widen(upper(group), shift)?;
        decimal::divide_wide(sum, i256::from_i128(2))
    })?;
    batch.require_all(medians, |_| overflow("the MEDIAN", result))
}

/// The least of the most frequent values.
fn mode(values: &ArrayRef, groups: &[Range<usize>]) -> Result<ArrayRef> {
    pick(values, groups, |rows| {
        let runs = partition(&[values.slice(rows.start, rows.len())])?.ranges();
        Ok(rows.start + runs.iter().rev().max_by_key(|run| run.len()).map_or(0, |run| run.start))
    })
}

fn list(values: &ArrayRef, groups: &[Range<usize>], separator: &str) -> Result<ArrayRef> {
    let texts = to_text(values)?;
    Batch::new(Vec::new(), groups.len(), ColumnType::TEXT).map_text(|group, out| {
        groups[group].clone().try_for_each(|row| {
            out.push(if row == groups[group].start { "" } else { separator })?;
            out.push(texts.value(row))
        })
    })
}
