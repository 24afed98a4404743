//! At prediction a column is read as it was in training, and every row is kept.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator, TimestampSecondArray};
use foldwise::table::{Kind, Purpose, ReadOptions, Table, TimeZone};
use serde_json::json;

use super::{assert_says, cells, expecting, read, show, try_read};
use crate::support::{Folder, csv};

/// Reads `new` with the columns of `training`.
fn read_as_trained(training: &str, new: &str) -> foldwise::Result<Table> {
    let expected = read(training).columns().to_vec();
    try_read(new, &ReadOptions { expected, purpose: Purpose::Predict, ..ReadOptions::default() })
}

/// Fits `y`, which is ten times the index of the level in `x`.
fn fit_levels(levels: &[&str]) -> Folder {
    let directory = Folder::with(&csv("x,z,y", 90, 0, |row, _| {
        format!(
            "{},{},{}",
            levels[row % levels.len()],
            row % 7,
            (10 * (row % levels.len())) as f64 + row as f64 / 1000.0
        )
    }));
    directory.output("fit in.csv --target y --features linear -o model.fw");
    directory
}

fn predict_rounded(directory: &Folder, levels: &[&str]) -> Vec<f64> {
    directory.write("new.csv", &csv("x,z", levels.len(), 0, |row, _| format!("{},1", levels[row])));
    directory
        .output("predict model.fw new.csv")
        .lines()
        .skip(1)
        .map(|line| line.parse::<f64>().unwrap().round())
        .collect()
}

#[test]
fn stored_formats_settle_what_a_few_rows_cannot() {
    let readings = format!("x\n{}", "20\n35\n-999\n".repeat(10));
    let cases = [
        (readings.as_str(), "x\n-999\n-9999\n", "x: _ -9999"),
        ("x\n1/31/2024\n2/1/2024\n", "x\n03/04/2025\n", "x: 2025-03-04"),
        ("k;x\na;1,5\nb;1.234\n", "k;x\na;2.500\n", "k: 'a' | x: 2500"),
        ("date\n20240131\n20240201\n", "date\n20250304\n2025-03-05\n", "date: 2025-03-04 2025-03-05"),
        ("x\n12 kg\n13 kg\n", "x\n220\n221\n5 kg\n", "x: 220 221 5"),
        ("x\n0\n1\n", "x\nTrue\nfalse\n", "x: 1 0"),
        ("x\n1\n2\n", "x\n20240131\n", "x: 20240131"),
    ];
    for (training, new, expected) in cases {
        assert_eq!(show(&read_as_trained(training, new).unwrap()), expected);
    }
}

#[test]
fn another_unit_or_notation_is_an_error() {
    let cases = [
        ("x\n12 kg\n13 kg\n", "x\n5 kg\n6 kg\n220 lb\n", ["line 4", "\"lb\"", "\"kg\""]),
        ("x\n$12\n$13\n", "x\n5 €\n", ["line 2", "\"€\"", "\"$\""]),
        ("ts\n1706659200\n1706659300\n", "ts\n1706659200000\n", ["line 2", "1706659200000", "Unix"]),
        ("x\n10:30\n11:45\n", "x\n1030\n", ["line 2", "1030", "times"]),
    ];
    for (training, new, parts) in cases {
        assert_says(&read_as_trained(training, new).unwrap_err().to_string(), &parts);
    }
}

#[test]
fn timestamps_are_converted_to_the_zone_of_training() {
    let read_noon = |zone: &str, options: &ReadOptions| {
        let array = TimestampSecondArray::from(vec![1_719_835_200]).with_timezone(zone);
        let batch = RecordBatch::try_from_iter([("x", Arc::new(array) as _)]).unwrap();
        Table::from_arrow("frame", RecordBatchIterator::new([Ok(batch.clone())], batch.schema()), options).unwrap()
    };
    let training = read_noon("Europe/Berlin", &ReadOptions::default());
    assert_eq!(training.columns()[0].format.time_zone, TimeZone::Named("Europe/Berlin".into()));
    let options = ReadOptions { expected: training.columns().to_vec(), ..ReadOptions::default() };
    let text = try_read("x\n2024-07-01T12:00:00Z\n", &options).unwrap();
    for table in [&training, &read_noon("-08:00", &options), &text] {
        assert_eq!(show(table), "x: 2024-07-01 14:00:00");
    }
    assert_eq!(show(&read_noon("Europe/Berlin", &expecting(&[("x", Kind::Dates)]))), "x: 2024-07-01 12:00:00");
}

#[test]
fn a_column_without_a_stored_format_is_read_as_in_format_1() {
    let column = |name: &str, kind: &str| json!({"name": name, "kind": kind});
    let stored = json!([column("n", "numbers"), column("m", "numbers"), column("d", "dates"), column("t", "levels")]);
    let options = ReadOptions { expected: serde_json::from_value(stored).unwrap(), ..ReadOptions::default() };
    let rows = "-999,220 lb,2024-01-31T00:30:00+01:00,10:30\n20240131,5 lb,2024-01-31,1.0\n9007199254740993,1 lb,,Aa\n";
    let table = try_read(format!("n,m,d,t\n{}", rows.repeat(10)), &options).unwrap();
    let first_cells = [0, 1, 2, 3].map(|column| cells(&table, column)[..3].join(" "));
    assert_eq!(
        first_cells,
        ["-999 20240131 9007199254740992", "220 5 1", "2024-01-30 23:30:00 2024-01-31 _", "'10:30' '1' 'Aa'"]
    );
}

#[test]
fn levels_match_by_value_when_a_program_has_saved_them_again() {
    assert_eq!(predict_rounded(&fit_levels(&["001", "002", "010"]), &["1", "2.0000000000", "10"]), [0.0, 10.0, 20.0]);
    assert_eq!(predict_rounded(&fit_levels(&["False", "True"]), &["1", "0.0", "TRUE"]), [10.0, 0.0, 10.0]);
    assert_eq!(predict_rounded(&fit_levels(&["AA", "Aa", "aa"]), &["aa", "Aa", "AA"]), [20.0, 10.0, 0.0]);
    assert_eq!(predict_rounded(&fit_levels(&["Paris", "Rome"]), &["ROME"]), [10.0]);
}

#[test]
fn unseen_levels_and_empty_columns_are_counted() {
    let directory = fit_levels(&["01", "1", "north"]);
    directory.write("new.csv", "x,z\nnorth,\nsouth,\n001,\nsouth,\n,\n");
    let summary = directory.summary("predict model.fw new.csv -o out.csv");
    assert_eq!(summary["unseen_levels"], json!([{"column": "x", "rows": 3, "examples": ["001", "south"]}]));
    assert_eq!((&summary["empty_columns"], &summary["rows"]), (&json!(["z"]), &json!(5)));
    let stderr = directory.run("predict model.fw new.csv").success().get_output().stderr.clone();
    assert_says(&String::from_utf8(stderr).unwrap(), &["\"x\"", "3 rows", "\"z\""]);
}

#[test]
fn rows_without_values_are_kept() {
    let cases = [
        ("x,y\n,\n1,2\n,\n\n3,4\n,\n", "x: _ 1 _ 3 _"),
        ("x,y\n1,2\n3,4\n,\nSource: us\n", "x: 1 3"),
        ("x\n\n1\n\n\n2\n\n", "x: _ 1 _ _ 2"),
        ("x\r\n1\r\n\r\n2\r\n", "x: 1 _ 2"),
    ];
    for (new, expected) in cases {
        assert_eq!(show(&read_as_trained("x\n1\n2\n", new).unwrap()), expected);
    }
    let options = ReadOptions { memory: Some(8000), purpose: Purpose::Predict, ..expecting(&[("x", Kind::Numbers)]) };
    let table = try_read(format!("x\n{}5\n", "1\n\n22\n\n\n".repeat(9000)), &options).unwrap();
    assert!(cells(&table, 0)[..45_000].chunks(5).all(|cells| cells == ["1", "_", "22", "_", "_"]));
    assert_eq!(table.place(45_000), "line 45002");
}
