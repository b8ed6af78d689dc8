//! How many rows a statement changed.

use serde_json::{Map, Value};
use snowmelt::arrow::array::AsArray;
use snowmelt::arrow::datatypes::Int64Type;
use snowmelt::{Answer, StatementKind};

/// The two protocols differ in their key for the rows that were joined more than once.
pub fn statistics(answer: &Answer, duplicates: &str) -> Option<Value> {
    use StatementKind::{Delete, Insert, Load, Merge, MultiInsert, Update};
    let counts = [
        ("numRowsInserted", "number of rows inserted"),
        ("numRowsInserted", "rows_loaded"),
        ("numRowsUpdated", "number of rows updated"),
        ("numRowsDeleted", "number of rows deleted"),
        (duplicates, "number of multi-joined rows updated"),
    ];
    if let Some(rows) = answer.rows_created() {
        return Some(serde_json::json!({ "numRowsInserted": rows }));
    }
    matches!(answer.kind(), Insert | MultiInsert | Update | Delete | Merge | Load).then(|| {
        let found =
            counts.into_iter().filter_map(|(key, column)| Some((key, total(answer, column)?)));
        Map::from_iter(found.map(|(key, count)| (key.into(), count.into()))).into()
    })
}

/// The sum of the columns whose names start so, if there are any.
fn total(answer: &Answer, name: &str) -> Option<i64> {
    let named = answer.columns().iter().enumerate().filter(|(_, it)| it.name().starts_with(name));
    let arrays =
        named.flat_map(|(at, _)| answer.batches().iter().map(move |batch| batch.column(at)));
    let counts = arrays.filter_map(|array| array.as_primitive_opt::<Int64Type>());
    counts.flatten().flatten().reduce(|sum, count| sum + count)
}
