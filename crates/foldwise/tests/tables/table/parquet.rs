//! Parquet files and folders.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use foldwise::table::{ReadOptions, Table};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::arrow::{EVERY_TYPE, every_type};
use super::{assert_says, read, refusal, show};
use crate::support::Folder;

fn encode(batch: &RecordBatch, codec: &str) -> Vec<u8> {
    let properties = WriterProperties::builder().set_compression(codec.parse::<Compression>().unwrap()).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn every_common_type_and_codec_is_read() {
    for codec in ["uncompressed", "snappy", "gzip(6)", "brotli(1)", "lz4_raw", "zstd(1)"] {
        assert_eq!(show(&read(encode(&every_type(), codec))), EVERY_TYPE, "{codec}");
    }
}

#[test]
fn a_file_cut_short_is_refused() {
    let bytes = encode(&every_type(), "snappy");
    assert_says(&refusal(&bytes[..bytes.len() / 2]), &["cannot be read as Parquet"]);
}

#[test]
fn a_file_that_makes_the_library_panic_gives_only_our_error() {
    let folder = Folder::with("");
    folder.write("in.parquet", include_bytes!("../../fixtures/damaged.parquet"));
    assert_eq!(
        folder.refusal("inspect in.parquet"),
        "error: in.parquet: this cannot be read as Parquet: its data is damaged\n"
    );
}

#[test]
fn a_folder_is_one_table_with_its_partitions_as_columns() {
    let folder = tempfile::tempdir().unwrap();
    let save = |path: &str, name: &str, array: ArrayRef| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, encode(&RecordBatch::try_from_iter([(name, array)]).unwrap(), "snappy")).unwrap();
    };
    let read_folder = || Table::read(folder.path(), &ReadOptions::default());
    assert_says(&read_folder().unwrap_err().to_string(), &["no Parquet files"]);
    save("city=New%20York/part-0.parquet", "x", Arc::new(Int32Array::from(vec![1, 2])));
    save("city=Oslo/part-0.parquet", "x", Arc::new(Float64Array::from(vec![2.5])));
    save("_temporary/part-0.parquet", "x", Arc::new(Int32Array::from(vec![9])));
    assert_eq!(show(&read_folder().unwrap()), "x: 1 2 2.5 | city: 'New York' 'New York' 'Oslo'");
    save("city=Rome/part-0.parquet", "y", Arc::new(Int32Array::from(vec![3])));
    assert_says(&read_folder().unwrap_err().to_string(), &["Rome", "lacks column \"x\""]);
}

fn save_column(directory: &Path, name: &str, array: ArrayRef) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, encode(&RecordBatch::try_from_iter([("x", array)]).unwrap(), "snappy")).unwrap();
}

#[test]
fn every_file_counts_for_rows_types_and_partition_keys() {
    let directory = tempfile::tempdir().unwrap();
    save_column(directory.path(), "000000_0", Arc::new(Int32Array::from(vec![1])));
    save_column(directory.path(), "_k=a/part.parquet.gzip", Arc::new(StringArray::from(vec!["low", "high"])));
    fs::write(directory.path().join("README.txt"), "notes").unwrap();
    let table = Table::read(directory.path(), &ReadOptions::default()).unwrap();
    assert_eq!(show(&table), "x: '1' 'low' 'high' | _k: _ 'a' 'a'");
    assert_says(&table.notes()[0], &["README.txt"]);
}

#[test]
fn tables_with_a_transaction_log_are_refused_by_name() {
    let markers = [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ];
    for (marker, name) in markers {
        let directory = tempfile::tempdir().unwrap();
        for path in ["data/k=1/part.parquet", marker] {
            save_column(directory.path(), path, Arc::new(Int32Array::from(vec![1])));
        }
        for path in [directory.path().to_owned(), directory.path().join("data/k=1")] {
            assert_says(&Table::read(&path, &ReadOptions::default()).unwrap_err().to_string(), &[name]);
        }
    }
}
