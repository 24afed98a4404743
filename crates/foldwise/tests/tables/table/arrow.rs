//! Arrow batches give the same table as their CSV twin.

use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use foldwise::table::{Kind, ReadOptions, Table};

use super::{assert_says, chunks, expecting, read, show};

fn from_batches(batches: Vec<RecordBatch>, options: &ReadOptions) -> Table {
    let schema = batches[0].schema();
    Table::from_arrow("frame", RecordBatchIterator::new(batches.into_iter().map(Ok), schema), options).unwrap()
}

pub fn every_type() -> RecordBatch {
    let columns: [(&str, ArrayRef); _] = [
        ("int", Arc::new(Int16Array::from(vec![Some(1), None]))),
        ("float", Arc::new(Float32Array::from(vec![0.5, f32::INFINITY]))),
        ("decimal", Arc::new(Decimal128Array::from(vec![1234, -5]).with_precision_and_scale(9, 2).unwrap())),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), None]))),
        ("text", Arc::new(StringViewArray::from(vec![" a ", "\"b\""]))),
        ("spelt", Arc::new(LargeStringArray::from(vec!["1.5", "NA"]))),
        ("category", Arc::new(DictionaryArray::<Int8Type>::from_iter(["1", "2"]))),
        ("day", Arc::new(Date32Array::from(vec![0, 19_753]))),
        ("moment", Arc::new(TimestampNanosecondArray::from(vec![-1_000_000_000, 0]).with_timezone("Europe/Oslo"))),
        ("wait", Arc::new(DurationMillisecondArray::from(vec![1500, 0]))),
        ("bytes", Arc::new(BinaryArray::from(vec![&b"ok"[..], b"\xff"]))),
        ("nothing", Arc::new(NullArray::new(2))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), None]))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
}

pub const EVERY_TYPE: &str = "int: 1 _ | float: 0.5 _ | decimal: 12.34 -0.05 | flag: 'true' _ | text: 'a' '\"b\"' | \
    spelt: 1.5 _ | category: '1' '2' | day: 1970-01-01 2024-01-31 | moment: 1970-01-01 00:59:59 1970-01-01 01:00:00 | \
    wait: 1.5 0 | bytes: 'ok' '\\xff' | nothing: _ _";

#[test]
fn every_common_type_is_read() {
    let table = from_batches(vec![every_type()], &ReadOptions::default());
    assert_eq!(show(&table), EVERY_TYPE);
    assert_says(&table.notes().concat(), &["\"list\"", "\"inf\" in row 2"]);
    assert_eq!(from_batches(vec![every_type().slice(0, 0)], &ReadOptions::default()).rows(), 0);
}

#[test]
fn a_level_has_one_name_whatever_its_type() {
    let arrays: [ArrayRef; _] = [
        Arc::new(Int64Array::from(vec![1, 20])),
        Arc::new(Float64Array::from(vec![1.0, 20.0])),
        Arc::new(Float32Array::from(vec![1.0, 20.0])),
        Arc::new(StringArray::from(vec!["1.0", "20"])),
        Arc::new(Decimal128Array::from(vec![100, 2000]).with_precision_and_scale(9, 2).unwrap()),
    ];
    for array in arrays {
        let batch = RecordBatch::try_from_iter([("grade", array)]).unwrap();
        assert_eq!(show(&from_batches(vec![batch], &expecting(&[("grade", Kind::Levels)]))), "grade: '1' '20'");
    }
}

#[test]
fn chunks_match_the_csv_twin_and_share_floats() {
    let rows = 0..700_000;
    let values = Float64Array::from_iter_values(rows.clone().map(|row| f64::from(row) / 8.0));
    let levels = StringArray::from_iter_values(rows.clone().map(|row| format!("level {}", row % 1001)));
    let batch =
        RecordBatch::try_from_iter([("x", Arc::new(values.clone()) as ArrayRef), ("kind", Arc::new(levels))]).unwrap();
    let batches =
        vec![batch.slice(0, 70_000), batch.slice(70_000, 0), batch.slice(70_000, 5), batch.slice(70_005, 629_995)];
    let table = from_batches(batches, &ReadOptions::default());
    let twin = rows
        .fold("x,kind\n".to_owned(), |text, row| text + &format!("{},level {}\n", f64::from(row) / 8.0, row % 1001));
    assert!(chunks(&table) == chunks(&read(twin)));
    assert_eq!(
        table.chunk(9).unwrap().columns[0].values().unwrap().as_ptr(),
        values.values()[9 * table.chunk_rows()..].as_ptr()
    );
}
