//! Reading, spilling and writing tables.

mod arrow;
mod cells;
mod copying;
mod dialects;
mod layout;
mod limits;
mod meanings;
#[cfg(feature = "parquet")]
mod parquet;
mod prediction;
mod workbook;
mod writing;

use std::io::Write;

use foldwise::table::{Cells, Chunk, Column, Kind, ReadOptions, Table, format_date};

fn try_read(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> foldwise::Result<Table> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    Table::read(file.path(), options)
}

fn read(bytes: impl AsRef<[u8]>) -> Table {
    try_read(bytes, &ReadOptions::default()).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    try_read(bytes, &ReadOptions::default()).unwrap_err().to_string()
}

fn expecting(columns: &[(&str, Kind)]) -> ReadOptions {
    let expected = columns.iter().map(|&(name, kind)| Column::new(name, kind)).collect();
    ReadOptions { expected, ..ReadOptions::default() }
}

fn chunks(table: &Table) -> Vec<Chunk> {
    (0..table.chunks()).map(|index| table.chunk(index).unwrap().into_owned()).collect()
}

/// A column's cells: numbers bare, levels in quotes, dates in ISO 8601 and missing cells as `_`.
fn cells(table: &Table, column: usize) -> Vec<String> {
    let spell = |cells: &Cells, row: usize| match cells {
        Cells::Numbers(values) | Cells::Dates(values) if values[row].is_nan() => "_".to_owned(),
        Cells::Numbers(values) => values[row].to_string(),
        Cells::Dates(values) => format_date(values[row]),
        Cells::Levels(levels) => levels.get(row).map_or("_".to_owned(), |name| format!("'{name}'")),
    };
    chunks(table).iter().flat_map(|chunk| (0..chunk.rows).map(|row| spell(&chunk.columns[column], row))).collect()
}

/// The whole table on one line, such as `x: 1 2 | y: 'a' _`.
fn show(table: &Table) -> String {
    let column = |(index, column): (usize, &Column)| format!("{}: {}", column.name, cells(table, index).join(" "));
    table.columns().iter().enumerate().map(column).collect::<Vec<_>>().join(" | ")
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
