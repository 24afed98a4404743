//! Sizes past which a table is refused, and files that misbehave.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use foldwise::table::{MAX_CELL_BYTES, MAX_COLUMNS, MAX_ROW_BYTES, ReadOptions, Table, parse_size};

use super::{assert_says, read, refusal};

#[test]
fn columns_cells_and_rows_have_limits() {
    let wide = |columns: usize| format!("{}x\n{}1\n", "x,".repeat(columns - 1), "1,".repeat(columns - 1));
    assert_eq!(read(wide(MAX_COLUMNS)).columns().len(), MAX_COLUMNS);
    assert_says(&refusal(wide(MAX_COLUMNS + 1)), &["100001 columns", "limit"]);

    let long = |bytes: usize| format!("a,b\n1,x\n2,\"{}\"\n", "x".repeat(bytes));
    assert_eq!(read(long(MAX_CELL_BYTES)).rows(), 2);
    assert_says(&refusal(long(MAX_CELL_BYTES + 1)), &["line 3", "cell 2", "limit"]);
    assert_says(&refusal(long(2 * MAX_ROW_BYTES)), &["line 3", "limit"]);
    assert_says(&refusal("x".repeat(3 * MAX_ROW_BYTES)), &["limit"]);
}

#[test]
fn a_file_that_changes_while_it_is_read_is_refused() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "a,b\n{}", "1.5,2.5\n".repeat(1_000_000)).unwrap();
    let (path, is_done) = (file.path().to_owned(), AtomicBool::new(false));
    let error = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                file.write_all(b"1.5,2.5\n").unwrap();
            }
        });
        // The writer may not get to run during one reading.
        let error = (0..200).find_map(|_| Table::read(&path, &ReadOptions::default()).err());
        is_done.store(true, Ordering::Relaxed);
        error
    });
    assert_says(&error.unwrap().to_string(), &["changed while it was being read"]);
}

#[test]
fn sizes_are_read_in_powers_of_1024() {
    assert_eq!(["512M", "1.5g", "2 KiB", "100"].map(parse_size), [512 << 20, 3 << 29, 2048, 100].map(Ok));
    assert!(["", "M", "-1G", "5X", "0"].iter().all(|text| parse_size(text).is_err()));
}
