//! Any bytes give a well-formed table or an error.

#![no_main]

use foldwise::table::{Cells, Column, Kind, Levels, Purpose, ReadOptions, Table};

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(table) = Table::read(file.path(), &options(bytes.len())) {
        check(&table);
    }
});

fn start() {
    foldwise::core::pool::set_threads(Some(1));
    // libFuzzer's hook aborts even on the panics of libraries, which the reader turns into errors.
    drop(std::panic::take_hook());
}

/// The length chooses the options, so that every input is also a plain file.
fn options(length: usize) -> ReadOptions {
    let column = |name: &str, kind| Column::new(name, kind);
    let expected = vec![column("a", Kind::Numbers), column("b", Kind::Dates), column("c", Kind::Levels)];
    match length % 8 {
        0 => ReadOptions { expected, ..ReadOptions::default() },
        1 => ReadOptions { header: Some(length / 8 % 4), ..ReadOptions::default() },
        2 => ReadOptions { memory: Some(64), purpose: Purpose::Rewrite, ..ReadOptions::default() },
        _ => ReadOptions::default(),
    }
}

fn check(table: &Table) {
    let mut rows = 0;
    for chunk in (0..table.chunks()).map(|index| table.chunk(index).unwrap()) {
        rows += chunk.rows;
        assert!(chunk.columns.iter().map(Cells::kind).eq(table.columns().iter().map(|column| column.kind)));
        for cells in &chunk.columns {
            match cells {
                Cells::Numbers(values) | Cells::Dates(values) => {
                    assert!(values.len() == chunk.rows && !values.iter().any(|value| value.is_infinite()));
                }
                Cells::Levels(Levels { codes, names }) => {
                    assert_eq!(codes.len(), chunk.rows);
                    assert!(codes.iter().all(|&code| code == Levels::MISSING || (code as usize) < names.len()));
                }
            }
        }
    }
    assert_eq!(rows, table.rows());
}
