//! Memory, a temporary file and a cluster give the same results.

mod cluster;
mod disk;

use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Float64Array, RecordBatch, RecordBatchIterator, StringArray};
use foldwise::core::random::mix;
use foldwise::table::{ReadOptions, Table};
use foldwise::workflow::{Capacity, FitOptions};

/// Three clouds of rows with gaps, levels, dates, numbers as text, and a target of each kind.
fn batch(rows: usize) -> RecordBatch {
    let uniform = |row: usize, stream: u64| (mix(mix(7, stream), row as u64) >> 11) as f64 / (1u64 << 53) as f64;
    let x = |row: usize| uniform(row, 0) + uniform(row, 1) + 4.0 * (row % 3) as f64;
    let z = |row: usize| uniform(row, 2) + uniform(row, 3) + 4.0 * f64::from(row % 3 == 1);
    let shop = |row: usize| (3.0 * uniform(row, 4)) as usize;
    let signal = |row: usize| (0.4 * x(row)).sin() + 0.3 * z(row) + 0.5 * shop(row) as f64 + 2.0 * uniform(row, 5);
    let numbers =
        |cell: &dyn Fn(usize) -> Option<f64>| Arc::new(Float64Array::from_iter((0..rows).map(cell))) as ArrayRef;
    let texts =
        |cell: &dyn Fn(usize) -> String| Arc::new(StringArray::from_iter_values((0..rows).map(cell))) as ArrayRef;
    let days = Date32Array::from_iter_values((0..rows).map(|row| 19_000 + (900.0 * uniform(row, 6)) as i32));
    RecordBatch::try_from_iter([
        ("x", numbers(&|row| Some(x(row)))),
        ("z", numbers(&|row| (row % 50 > 0).then(|| z(row)))),
        ("shop", texts(&|row| ["north", "south", "west"][shop(row)].into())),
        ("day", Arc::new(days) as ArrayRef),
        ("cost", texts(&|row| format!("{:.2}", x(row) + uniform(row, 7)))),
        ("w", numbers(&|row| Some((row % 4) as f64))),
        ("y", numbers(&|row| Some(signal(row)))),
        ("class", texts(&|row| if signal(row) > 2.5 { "high" } else { "low" }.into())),
    ])
    .unwrap()
}

fn local(batch: &RecordBatch, options: &ReadOptions) -> Table {
    Table::from_arrow("rows", RecordBatchIterator::new([Ok(batch.clone())], batch.schema()), options).unwrap()
}

/// Options that predict one of the two targets, with the other left out.
fn predicting(target: &str, features: Capacity) -> FitOptions {
    let mut options = FitOptions::new(target);
    options.features = features;
    options.shared.read.drop.push(if target == "y" { "class" } else { "y" }.into());
    options
}
