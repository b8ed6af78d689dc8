//! Conditions for a scan that every row with one of some keys passes, and few others do.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, max, min, sort_limit};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::cast::as_int64_array;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::common::{DFSchema, Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf, lit};
use snowmelt_functions::from_datafusion;
use snowmelt_sql::bind::compile;
use snowmelt_types::Result;

use super::evaluate;

/// A Bloom filter that sets three bits of one word for a key, so that a test is a single load.
/// With two keys to a word at most, it passes about one in 500 of the others.
#[derive(Debug)]
pub struct Bloom {
    words: Vec<u64>,
}

impl Bloom {
    fn of(hashes: &[u64]) -> Self {
        let mut bloom = Self { words: vec![0; (hashes.len() / 2 + 1).next_power_of_two()] };
        for hash in hashes {
            let (word, bits) = bloom.place(*hash);
            bloom.words[word] |= bits;
        }
        bloom
    }

    fn place(&self, hash: u64) -> (usize, u64) {
        let bit = |shift: u32| 1 << (hash >> shift & 63);
        ((hash >> 32) as usize & (self.words.len() - 1), bit(0) | bit(6) | bit(12))
    }

    fn test(&self, hashes: &[u64]) -> BooleanBuffer {
        BooleanBuffer::collect_bool(hashes.len(), |row| {
            let (word, bits) = self.place(hashes[row]);
            self.words[word] & bits == bits
        })
    }
}

/// Passes every row with one of some keys, and few others.
#[derive(Debug)]
pub enum KeySet {
    /// A bit for each integer from `least` on. NULL passes.
    Integers {
        least: i64,
        words: Vec<u64>,
    },
    Hashes(Bloom),
}

impl KeySet {
    /// Each batch has an array for each column of the key.
    pub fn of(batches: &[Vec<ArrayRef>]) -> Result<Self> {
        if let Some(integers) = Self::of_integers(batches) {
            return Ok(integers);
        }
        let hashes = batches.iter().map(|keys| hash_keys(keys)).collect::<Result<Vec<_>>>()?;
        Ok(Self::Hashes(Bloom::of(&hashes.concat())))
    }

    fn of_integers(batches: &[Vec<ArrayRef>]) -> Option<Self> {
        const BITS_PER_KEY: u64 = 64;
        const ALWAYS_SMALL_BITS: u64 = 1 << 23;
        let arrays = batches
            .iter()
            .map(|keys| keys[0].as_primitive_opt::<Int64Type>().filter(|_| keys.len() == 1));
        let arrays = arrays.collect::<Option<Vec<_>>>()?;
        let least = arrays.iter().filter_map(|it| min(it)).min()?;
        let span = arrays.iter().filter_map(|it| max(it)).max()?.abs_diff(least);
        let count: u64 = arrays.iter().map(|it| it.len() as u64).sum();
        if span > ALWAYS_SMALL_BITS.max(count * BITS_PER_KEY) {
            return None;
        }
        // The last word stays empty, and stands for all that is out of range.
        let mut words = vec![0; span as usize / 64 + 2];
        for offset in
            arrays.iter().flat_map(|it| it.iter().flatten()).map(|key| key.abs_diff(least))
        {
            words[offset as usize / 64] |= 1 << (offset % 64);
        }
        Some(Self::Integers { least, words })
    }

    /// `keys` have the types of those that it was made of.
    pub fn test(&self, keys: &[ArrayRef]) -> DataFusionResult<BooleanBuffer> {
        let (least, words) = match self {
            Self::Hashes(bloom) => return hashed(keys, |hashes| bloom.test(hashes)),
            Self::Integers { least, words } => (*least, words),
        };
        let keys = as_int64_array(&keys[0])?;
        let values = keys.values();
        let passed = BooleanBuffer::collect_bool(values.len(), |row| {
            let offset = values[row].wrapping_sub(least) as u64;
            words[(offset / 64).min(words.len() as u64 - 1) as usize] >> (offset % 64) & 1 == 1
        });
        Ok(keys.nulls().map_or(passed.clone(), |valid| &passed | &!valid.inner()))
    }
}

/// The hash join's own hash function, so keys that it takes as equal are equal here, NULLs too.
fn hashed<T>(keys: &[ArrayRef], read: impl FnOnce(&[u64]) -> T) -> DataFusionResult<T> {
    with_hashes(keys, &RandomState::default(), |hashes| Ok(read(hashes)))
}

pub fn hash_keys(keys: &[ArrayRef]) -> Result<Vec<u64>> {
    hashed(keys, <[u64]>::to_vec).map_err(from_datafusion)
}

/// Passes the rows of `table` whose `keys` may be a row of `wanted`, which has the same types.
pub fn among(keys: &[Expr], table: &DFSchema, wanted: &[ArrayRef]) -> Result<Expr> {
    let columns = BTreeSet::from_iter(keys.iter().flat_map(Expr::column_refs));
    let fields = columns.iter().map(|column| {
        let (qualifier, field) = table.qualified_field_from_column(column)?;
        Ok((qualifier.cloned(), field.clone()))
    });
    let schema = (fields.collect::<DataFusionResult<_>>())
        .and_then(|fields| DFSchema::new_with_metadata(fields, HashMap::new()))
        .map_err(from_datafusion)?;
    let compiled = keys.iter().map(|key| compile(key, &schema)).collect::<Result<Vec<_>>>()?;
    let schema = schema.inner().clone();
    let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
    let wanted = KeySet::of(&[wanted.to_vec()])?;

    let test = move |arguments: &[ColumnarValue]| {
        let rows =
            RecordBatch::try_new(schema.clone(), ColumnarValue::values_to_arrays(arguments)?)?;
        let passed = match evaluate(&compiled, &rows) {
            Ok(keys) => wanted.test(&keys)?,
            // Another condition may yet drop the row at fault. If none does, the join will fail.
            Err(_) => BooleanBuffer::new_set(rows.num_rows()),
        };
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(passed, None))))
    };
    let test = create_udf("AMONG", types, DataType::Boolean, Volatility::Stable, Arc::new(test));
    Ok(test.call(columns.into_iter().cloned().map(Expr::Column).collect()))
}

/// Comparisons of `column` with the least and the greatest of `wanted`, by which files are skipped.
pub fn within(column: &Expr, wanted: &ArrayRef) -> Option<[Expr; 2]> {
    let extreme = |descending| {
        let options = SortOptions { descending, nulls_first: false };
        let first = sort_limit(wanted, Some(options), Some(1)).ok().filter(|it| !it.is_empty())?;
        ScalarValue::try_from_array(&first, 0).ok().map(lit)
    };
    Some([column.clone().gt_eq(extreme(false)?), column.clone().lt_eq(extreme(true)?)])
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, StringArray};

    use super::*;

    #[test]
    fn few_other_keys_pass() {
        let numbers = |step| (0..1_000_000).step_by(step);
        let plain = |step| Arc::new(Int64Array::from_iter_values(numbers(step))) as ArrayRef;
        let text = |step| {
            Arc::new(StringArray::from_iter_values(numbers(step).map(|n| n.to_string()))) as _
        };
        for (wanted, all) in [(plain(64), plain(1)), (text(64), text(1))] {
            let bloom = hashed(&[wanted], Bloom::of).unwrap();
            let passed = hashed(&[all], |hashes| bloom.test(hashes)).unwrap();
            assert!(numbers(64).all(|row| passed.value(row as usize)));
            let others = passed.count_set_bits() - numbers(64).count();
            assert!(others < 5_000, "{others} others passed");
        }
    }
}
