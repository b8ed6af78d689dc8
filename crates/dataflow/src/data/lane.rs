use std::ops::Range;

use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, Result};

use super::slab::Slab;

/// One integer per row, which adds up when equal rows meet. A row's first lane is its weight, and
/// any others are an aggregate's running totals. Most lanes are constant, and so take no room.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Lane {
    Constant(i128),
    Small(Slab<i8>),
    Medium(Slab<i64>),
    Large(Slab<i128>),
}

pub fn overflow() -> Error {
    Error::data("Number out of representable range: too many rows to count or to sum")
        .with_code("100046", "22003")
}

impl Lane {
    /// The smallest form that holds `values`.
    pub fn new(values: &[i128]) -> Self {
        let first = values.first().copied().unwrap_or(0);
        let (mut differences, mut magnitudes) = (0, 0);
        for value in values {
            differences |= value ^ first;
            magnitudes |= value ^ (value >> 127);
        }
        if differences == 0 {
            Self::Constant(first)
        } else if i8::try_from(magnitudes).is_ok() {
            Self::Small(values.iter().map(|value| *value as i8).collect())
        } else if i64::try_from(magnitudes).is_ok() {
            Self::Medium(values.iter().map(|value| *value as i64).collect())
        } else {
            Self::Large(values.to_vec().into())
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> i128 {
        match self {
            Self::Constant(value) => *value,
            Self::Small(values) => values[row].into(),
            Self::Medium(values) => values[row].into(),
            Self::Large(values) => values[row],
        }
    }

    pub fn constant(&self) -> Option<i128> {
        match self {
            Self::Constant(value) => Some(*value),
            _ => None,
        }
    }

    pub fn is_zero(&self) -> bool {
        self.constant() == Some(0)
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Small(values) => values.bytes(),
            Self::Medium(values) => values.bytes(),
            Self::Large(values) => values.bytes(),
        }
    }

    pub fn take(&self, rows: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Constant(_) => self.clone(),
            Self::Small(values) => Self::Small(rows.map(|row| values[row]).collect()),
            Self::Medium(values) => Self::Medium(rows.map(|row| values[row]).collect()),
            Self::Large(values) => Self::new(&rows.map(|row| values[row]).collect::<Vec<_>>()),
        }
    }

    /// A copy of some rows that keeps no others alive.
    pub fn cut(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Large(values) => Self::new(&values[rows]),
            _ => self.take(rows),
        }
    }

    /// The first `rows` values, each times its counterpart in `factors`.
    pub fn times(&self, factors: &Self, rows: usize) -> Result<Self> {
        match (self.constant(), factors.constant()) {
            (Some(0), _) | (_, Some(1)) => Ok(self.clone()),
            (Some(1), _) => Ok(factors.clone()),
            (Some(a), Some(b)) => a.checked_mul(b).map(Self::Constant).ok_or_else(overflow),
            _ => {
                let mut products = Vec::with_capacity(rows);
                for row in 0..rows {
                    products
                        .push(self.get(row).checked_mul(factors.get(row)).ok_or_else(overflow)?);
                }
                Ok(Self::new(&products))
            }
        }
    }
}
