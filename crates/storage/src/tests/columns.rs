//! Types, changes of schema, and pruning.

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, concat, concat_batches};
use snowmelt_types::ErrorKind;

use super::*;

fn decimals(values: Vec<Option<i128>>, precision: u8, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(values).with_precision_and_scale(precision, scale).unwrap())
}

/// Four values of each type: ascending where it has an order, with NULL second.
fn samples() -> Vec<(ColumnType, ArrayRef)> {
    fn four<T>(low: T, middle: T, high: T) -> Vec<Option<T>> {
        vec![Some(low), None, Some(middle), Some(high)]
    }
    let number = |precision: u8, scale: u8| {
        let max = 10_i128.pow(precision.into()) - 1;
        let values = decimals(four(-max, 1, max), precision, scale as i8);
        (ColumnType::Number { precision, scale }, values)
    };
    let structs = |fields, children| -> ArrayRef {
        let nulls = NullBuffer::from(vec![true, false, true, true]);
        Arc::new(StructArray::new(fields, children, Some(nulls)))
    };
    let times = TimestampMicrosecondArray::from(four(-1, 0, 253_402_300_799_999_999));
    let instants: ArrayRef = Arc::new(times.clone().with_timezone("UTC"));
    let offsets = Arc::new(Int16Array::from(vec![-720, 0, 330, 840]));
    let zoned = structs(ColumnType::timestamp_tz_fields(), vec![instants.clone(), offsets]);
    let bytes: ArrayRef = Arc::new(BinaryArray::from(four(&b""[..], b"\0", &[0xff; 40])));
    let variant = structs(ColumnType::variant_fields(), vec![bytes.clone(), bytes.clone()]);
    let mut samples: Vec<(ColumnType, ArrayRef)> = vec![
        (ColumnType::Boolean, Arc::new(BooleanArray::from(four(false, false, true)))),
        (ColumnType::Int, Arc::new(Int64Array::from(four(i64::MIN, 0, i64::MAX)))),
        (ColumnType::Float, Arc::new(Float64Array::from(four(f64::NEG_INFINITY, -0.5, f64::NAN)))),
        (ColumnType::TEXT, Arc::new(StringArray::from(four("", "a\0b", "é, and ❄ past 16 bytes")))),
        (ColumnType::Binary { max_length: Some(40) }, bytes),
        (ColumnType::Date, Arc::new(Date32Array::from(four(-719_162, 0, 2_932_896)))),
        (
            ColumnType::Time { precision: 6 },
            Arc::new(Time64MicrosecondArray::from(four(0, 1, 86_399_999_999))),
        ),
        (ColumnType::TIMESTAMP_NTZ, Arc::new(times)),
        (ColumnType::TIMESTAMP_LTZ, instants),
        (ColumnType::TIMESTAMP_TZ, zoned),
        (ColumnType::Variant, variant.clone()),
        (ColumnType::Object, variant.clone()),
        (ColumnType::Array, variant),
    ];
    let sizes = [(1, 0), (2, 2), (9, 2), (10, 0), (18, 4), (19, 0), (38, 0), (38, 37)];
    samples.extend(sizes.map(|(precision, scale)| number(precision, scale)));
    samples
}

async fn write(store: &Store, table: TableId, columns: &[StoredColumn], arrays: Vec<ArrayRef>) {
    let mut writer = store.writer(table, columns.to_vec());
    writer.insert(arrays).await.unwrap();
    commit(store, writer.finish().await.unwrap()).await.unwrap();
}

async fn read(store: &Store, table: TableId, columns: &[StoredColumn]) -> Vec<ArrayRef> {
    let batches = scan(&store.snapshot(), table, request(columns, false)).await.unwrap();
    concat_batches(batches[0].schema_ref(), &batches).unwrap().columns().to_vec()
}

/// Every write is a file.
async fn store_of_files() -> Store {
    Store::open_tuned(options(None), Tuning { inline_bytes: 0, ..SMALL }).await.unwrap()
}

#[tokio::test]
async fn every_type_survives_ipc_and_parquet() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(options(Some(directory.path()))).await.unwrap();
    let table = create(&store).await;
    let (columns, arrays): (Vec<_>, Vec<_>) =
        (0..).zip(samples()).map(|(id, (kind, array))| (column(id, kind), array)).unzip();
    write(&store, table, &columns, arrays.clone()).await;
    write(&store, table, &columns, arrays.iter().map(|array| array.slice(1, 3)).collect()).await;
    write(&store, table, &[column(99, ColumnType::Int)], integers([1])).await;
    let whole = |array: &ArrayRef| concat(&[array, &array.slice(1, 3), &array.slice(1, 1)]);
    let expected: Vec<_> = arrays.iter().map(|array| whole(array).unwrap()).collect();

    let store = reopen(store, directory.path()).await;
    assert_eq!((inline_parts(&store), files(&store, directory.path()).await.len()), (3, 0));
    assert_eq!(read(&store, table, &columns).await, expected);

    store.compact(table, Timestamp::MAX).await.unwrap();
    let store = reopen(store, directory.path()).await;
    assert_eq!((inline_parts(&store), files(&store, directory.path()).await.len()), (0, 1));
    for (column, expected) in columns.iter().zip(expected).rev() {
        assert_eq!(read(&store, table, &[*column, *column]).await, [expected.clone(), expected]);
    }
}

#[tokio::test]
async fn a_widened_column_is_converted_on_reading() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    let [narrow, wide] =
        [3, 30].map(|precision| column(1, ColumnType::Number { precision, scale: 1 }));
    write(&store, table, &[narrow], vec![decimals(vec![Some(15)], 3, 1)]).await;
    write(&store, table, &[wide], vec![decimals(vec![Some(1 << 80)], 30, 1)]).await;
    store.compact(table, Timestamp::MIN).await.unwrap();
    let expected = decimals(vec![Some(15), Some(1 << 80)], 30, 1);
    assert_eq!(read(&store, table, &[wide]).await, [expected]);
}

async fn count(store: &Store, table: TableId, min: &ArrayRef, max: &ArrayRef) -> usize {
    let range = ColumnRange::between(ColumnId(1), Some(min), Some(max)).unwrap();
    let request = ScanRequest { ranges: vec![range], ..request(&[], false) };
    let batches = scan(&store.snapshot(), table, request).await.unwrap();
    batches.iter().map(RecordBatch::num_rows).sum()
}

#[tokio::test]
async fn ranges_prune_files_of_every_ordered_type() {
    let store = store_of_files().await;
    for (kind, array) in samples().into_iter().filter(|(_, array)| !array.data_type().is_nested()) {
        let table = create(&store).await;
        write(&store, table, &[column(1, kind)], vec![array.slice(0, 3)]).await;
        write(&store, table, &[column(1, kind)], vec![array.slice(3, 1)]).await;
        let [low, null, middle, high] = [0, 1, 2, 3].map(|row| array.slice(row, 1));
        assert_eq!(count(&store, table, &low, &low).await, 3, "{kind}");
        assert_eq!(count(&store, table, &high, &high).await, 1, "{kind}");
        assert_eq!(count(&store, table, &middle, &high).await, 4, "{kind}");
        assert_eq!(count(&store, table, &null, &null).await, 4, "{kind}");
    }
}

#[tokio::test]
async fn a_doubtful_range_prunes_nothing() {
    let store = store_of_files().await;
    let float = |value| Arc::new(Float64Array::from(vec![value])) as ArrayRef;
    let table = create(&store).await;
    write(&store, table, &[column(1, ColumnType::Float)], vec![float(0.0)]).await;
    assert_eq!(count(&store, table, &float(-0.0), &float(-0.0)).await, 1);

    let table = create(&store).await;
    let kind = ColumnType::Number { precision: 5, scale: 2 };
    write(&store, table, &[column(1, kind)], vec![decimals(vec![Some(700)], 5, 2)]).await;
    for seven in [decimals(vec![Some(7)], 5, 0), integers([7]).remove(0)] {
        assert_eq!(count(&store, table, &seven, &seven).await, 1);
    }
}

#[tokio::test]
async fn a_writer_refuses_what_does_not_fit_and_then_cannot_finish() {
    let store = store_of_files().await;
    let digit = column(1, ColumnType::Number { precision: 1, scale: 0 });
    let too_large = vec![decimals(vec![Some(1 << 70)], 1, 0)];
    let text = vec![cast(&integers([1])[0], &ColumnType::TEXT.arrow()).unwrap()];
    let cases =
        [(too_large, ErrorKind::Data), (text, ErrorKind::Internal), (vec![], ErrorKind::Internal)];
    for (arrays, kind) in cases {
        let mut writer = store.writer(TableId(1), vec![digit]);
        assert_eq!(writer.insert(arrays).await.unwrap_err().kind(), kind);
        assert!(writer.finish().await.is_err());
    }
}

#[tokio::test]
async fn wide_rows_make_parts_of_bounded_size() {
    let directory = tempfile::tempdir().unwrap();
    let tuning = Tuning { part_bytes: 4000, ..SMALL };
    let store = Store::open_tuned(options(Some(directory.path())), tuning).await.unwrap();
    let table = create(&store).await;
    let columns = [column(1, ColumnType::TEXT)];
    let texts = StringArray::from_iter_values((0..40).map(|row| format!("{row:1000}")));
    let arrays = vec![Arc::new(texts) as ArrayRef];
    write(&store, table, &columns, arrays.clone()).await;
    assert!(files(&store, directory.path()).await.len() >= 5);
    assert_eq!(read(&store, table, &columns).await, arrays);
}
