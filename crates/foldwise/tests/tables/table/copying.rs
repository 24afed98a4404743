//! `impute`, `denoise` and `--keep` leave every cell that they do not compute identical, over random Arrow schemas and
//! CSV dialects.

use std::path::Path;
use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use foldwise::core::random::{Generator, generator};
use foldwise::table::{OutputTable, Purpose, ReadOptions, Table};
use foldwise::workflow::{self, Capacity, DenoiseOptions, FitOptions, ImputeOptions, PredictOptions};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use rand::RngExt;

use super::dialects::{Dialect, dialect};
use super::{chunks, try_read};
use crate::support::normal;

const MEASUREMENTS: [&str; 4] = ["a", "b", "c", "d"];

/// Four noisy measurements of one factor in each row.
fn draw_measurements(row_count: usize, random: &mut Generator) -> Vec<[f64; 4]> {
    let draw_row = |_| {
        let factor = normal(random);
        [(); 4].map(|()| (100.0 * (factor + 0.2 * normal(random))).round() / 100.0)
    };
    (0..row_count).map(draw_row).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Impute,
    Denoise,
    Keep,
}

/// Runs each command on the table that `read` gives, and passes its output to `check`.
fn run_commands(
    read: impl Fn(&ReadOptions) -> Table,
    names: &[String],
    dropped: &[String],
    memory: u64,
    check: impl Fn(Command, &OutputTable<'_>),
) {
    let options =
        ReadOptions { drop: dropped.to_vec(), memory: Some(memory), purpose: Purpose::Rewrite, ..Default::default() };
    let table = read(&options);
    let imputation = workflow::impute((&table).into(), &ImputeOptions::default()).unwrap();
    check(Command::Impute, &imputation.stream_filled(&table).unwrap());
    let denoiser = workflow::denoise((&table).into(), &DenoiseOptions::default()).unwrap();
    check(Command::Denoise, &denoiser.stream_cleaned(&table).unwrap());
    let mut fit_options = FitOptions::new("d");
    fit_options.features = Capacity::Linear;
    let model = workflow::fit((&read(&ReadOptions::default())).into(), &fit_options).unwrap();
    let predict_options = PredictOptions { keep: names.to_vec(), ..PredictOptions::default() };
    let table = read(&ReadOptions { memory: Some(memory), ..predict_options.reading(&model) });
    check(Command::Keep, &model.stream_predictions(&table, &predict_options).unwrap());
}

/// What may happen to a column's cells.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Treatment {
    /// `impute` fills it and `denoise` may clean it.
    Measured,
    /// `impute` fills it.
    Filled,
    /// No command changes it.
    Copied,
}

/// Builds a column from one small random integer, or null, per row.
type ArrayBuilder = fn(&[Option<i64>]) -> ArrayRef;

fn scale_to(codes: &[Option<i64>], origin: i64, step: i64, types: &[DataType]) -> ArrayRef {
    let integers: Int64Array = codes.iter().map(|code| code.map(|code| origin + step * code)).collect();
    types.iter().fold(Arc::new(integers), |array, data_type| cast(&array, data_type).unwrap())
}

fn to_words(codes: &[Option<i64>]) -> ArrayRef {
    let words = [" padded ", "1.0", "=1+1", "Köln", "line\nbreak", "2.1-beta"];
    Arc::new(codes.iter().map(|code| code.map(|code| words[code as usize % 6])).collect::<StringArray>())
}

const ARROW_COLUMNS: [(&str, Treatment, ArrayBuilder); 22] = [
    ("int8", Treatment::Measured, |codes| scale_to(codes, -3, 1, &[DataType::Int8])),
    ("uint32", Treatment::Measured, |codes| scale_to(codes, 4_000_000_000, 7, &[DataType::UInt32])),
    ("float32", Treatment::Measured, |codes| scale_to(codes, 0, 3, &[DataType::Float32])),
    ("decimal", Treatment::Measured, |codes| scale_to(codes, 5, 11, &[DataType::Decimal128(12, 3)])),
    ("large", Treatment::Filled, |codes| scale_to(codes, 1 << 60, 1, &[])),
    ("unsigned_large", Treatment::Filled, |codes| scale_to(codes, i64::MAX - 99, 1, &[DataType::UInt64])),
    ("zip", Treatment::Filled, |codes| scale_to(codes, 10_003, 741, &[DataType::Int32])),
    ("order_date", Treatment::Filled, |codes| scale_to(codes, 20_240_101, 100, &[DataType::Int32])),
    ("created_at", Treatment::Filled, |codes| scale_to(codes, 1_700_000_000_001, 86_400_007, &[])),
    ("boolean", Treatment::Filled, |codes| scale_to(codes, 0, 1, &[DataType::Boolean])),
    ("date32", Treatment::Filled, |codes| scale_to(codes, 19_000, 3, &[DataType::Int32, DataType::Date32])),
    ("date64", Treatment::Filled, |codes| scale_to(codes, 0, 86_400_000, &[DataType::Date64])),
    ("zoned", Treatment::Filled, |codes| {
        scale_to(codes, 1, 10i64.pow(15), &[DataType::Timestamp(TimeUnit::Nanosecond, Some("Asia/Tokyo".into()))])
    }),
    ("time32", Treatment::Filled, |codes| {
        scale_to(codes, 1, 3_600_001, &[DataType::Int32, DataType::Time32(TimeUnit::Millisecond)])
    }),
    ("duration", Treatment::Filled, |codes| {
        scale_to(codes, 1, 10i64.pow(13), &[DataType::Duration(TimeUnit::Nanosecond)])
    }),
    ("string", Treatment::Filled, to_words),
    ("view", Treatment::Filled, |codes| cast(&to_words(codes), &DataType::Utf8View).unwrap()),
    ("binary", Treatment::Filled, |codes| cast(&to_words(codes), &DataType::Binary).unwrap()),
    ("dictionary", Treatment::Filled, |codes| {
        let keys: Int8Array = codes.iter().map(|code| code.map(|code| code as i8 % 3)).collect();
        Arc::new(DictionaryArray::<Int8Type>::new(keys, Arc::new(StringArray::from(vec!["z", "1.0", " m", "unused"]))))
    }),
    ("uuid", Treatment::Copied, |codes| {
        let bytes = codes.iter().zip(1u128..).map(|(code, row)| code.map(|_| (row << 100).to_be_bytes()));
        Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 16).unwrap())
    }),
    ("list", Treatment::Copied, |codes| {
        let lists = codes.iter().map(|code| code.map(|code| vec![Some(code as i32), None]));
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))
    }),
    ("null", Treatment::Copied, |codes| Arc::new(NullArray::new(codes.len()))),
];

/// A code from 0 to 9 for each row, of which a tenth are null. The first twenty rows have every code twice.
fn draw_codes(row_count: usize, random: &mut Generator) -> Vec<Option<i64>> {
    let draw = |row| {
        if row < 20 { Some(row as i64 % 10) } else { random.random_bool(0.9).then(|| random.random_range(0..10)) }
    };
    (0..row_count).map(draw).collect()
}

#[cfg(feature = "parquet")]
fn read_parquet(path: &Path) -> RecordBatch {
    let file = std::fs::File::open(path).unwrap();
    let builder = parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    builder.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap()
}

fn check_arrays(command: Command, treatment: Treatment, before: &ArrayRef, after: &ArrayRef, name: &str) {
    if command == Command::Denoise && treatment == Treatment::Measured {
        assert!(before.data_type() == after.data_type() || before.data_type().is_integer(), "{name}");
    } else if command != Command::Impute || treatment == Treatment::Copied {
        assert_eq!(before, after, "{command:?} changed {name}");
    } else {
        assert_eq!(
            (after.data_type(), after.len(), after.null_count()),
            (before.data_type(), before.len(), 0),
            "{name}"
        );
        for row in (0..before.len()).filter(|&row| before.is_valid(row)) {
            assert_eq!(&before.slice(row, 1), &after.slice(row, 1), "impute changed {name} in row {row}");
        }
    }
}

/// Builds a cell from a code and the decimal mark.
type CellBuilder = fn(i64, char) -> String;

const TEXT_COLUMNS: [(&str, Treatment, CellBuilder); 13] = [
    ("grouped", Treatment::Measured, |code, mark| format!("1{}23{code}{mark}50", if mark == '.' { ',' } else { '.' })),
    ("mass", Treatment::Measured, |code, mark| format!("{code}{mark}10 kg")),
    ("rate", Treatment::Measured, |code, mark| format!("{code}{mark}5%")),
    ("large", Treatment::Filled, |code, _| format!("150000000000000000{code}")),
    ("zip", Treatment::Filled, |code, _| format!("1000{code}")),
    ("padded", Treatment::Filled, |code, _| format!("00{code}")),
    ("day", Treatment::Filled, |code, _| format!("2{code}/01/2024")),
    ("order_date", Treatment::Filled, |code, _| format!("2024012{code}")),
    ("zoned", Treatment::Filled, |code, _| format!("2024-01-31T0{code}:30:00+05:30")),
    ("start", Treatment::Filled, |code, _| format!("{code}:15")),
    ("word", Treatment::Filled, |code, _| {
        [" padded ", "1.0", "say \"hi\"", "a,b;c|d\te", "Köln\nNord"][code as usize % 5].into()
    }),
    ("contact", Treatment::Filled, |code, _| ["+49 170 1-23", "@handle", "none"][code as usize % 3].into()),
    ("nothing", Treatment::Copied, |code, _| ["N/A", "NULL"][code as usize % 2].into()),
];

/// Splits the CSV that foldwise writes, independently of its reader.
fn split_csv(text: &str, delimiter: char) -> Vec<Vec<String>> {
    let mut rows = vec![vec![String::new()]];
    let mut is_quoted = false;
    let mut characters = text.strip_suffix('\n').unwrap().chars().peekable();
    while let Some(character) = characters.next() {
        let row = rows.last_mut().unwrap();
        match character {
            '"' if characters.next_if(|&next| is_quoted && next == '"').is_none() => is_quoted = !is_quoted,
            '\n' if !is_quoted => rows.push(vec![String::new()]),
            _ if character == delimiter && !is_quoted => row.push(String::new()),
            _ => row.last_mut().unwrap().push(character),
        }
    }
    rows
}

fn make_names(extra: impl Iterator<Item = &'static str>) -> Vec<String> {
    MEASUREMENTS.into_iter().chain(extra).map(String::from).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 20, ..ProptestConfig::default() })]

    #[test]
    fn arrow_cells_and_types_are_copied(
        columns in subsequence(ARROW_COLUMNS.to_vec(), 2..12).prop_shuffle(),
        row_count in 60..300usize,
        batch_row_count in 1..400usize,
        seed: u64,
    ) {
        let random = &mut generator(seed);
        let measurements = draw_measurements(row_count, random);
        let to_array = |index: usize| -> ArrayRef {
            Arc::new((0..row_count).map(|row| (row % 17 != index).then_some(measurements[row][index])).collect::<Float64Array>())
        };
        let arrays = (0..4).map(to_array).chain(columns.iter().map(|column| column.2(&draw_codes(row_count, random))));
        let names = make_names(columns.iter().map(|column| column.0));
        let batch = RecordBatch::try_from_iter_with_nullable(names.iter().zip(arrays).map(|(name, array)| (name, array, true))).unwrap();
        let mut treatments: Vec<_> = [Treatment::Measured; 4].into_iter().chain(columns.iter().map(|column| column.1)).collect();
        let dropped = Vec::from_iter((names[4] != "list").then(|| names[4].clone()));
        treatments[4] = Treatment::Copied;
        let read = |options: &ReadOptions| {
            let starts = (0..row_count).step_by(batch_row_count);
            let batches = starts.map(|start| Ok(batch.slice(start, batch_row_count.min(row_count - start))));
            Table::from_arrow("frame", RecordBatchIterator::new(batches, batch.schema()), options).unwrap()
        };
        run_commands(read, &names, &dropped, 1 << 30, |command, output| {
            let (schema, batches) = output.collect_batches().unwrap();
            let mut results = vec![arrow_select::concat::concat_batches(&schema, &batches).unwrap()];
            let directory = tempfile::tempdir().unwrap();
            output.save(Some(&directory.path().join("out.csv"))).unwrap();
            #[cfg(feature = "parquet")]
            {
                output.save(Some(&directory.path().join("out.pq"))).unwrap();
                results.push(read_parquet(&directory.path().join("out.pq")));
            }
            for result in results {
                for (index, name) in names.iter().enumerate() {
                    assert_eq!(result.schema().field(index).name(), name);
                    check_arrays(command, treatments[index], batch.column(index), result.column(index), name);
                }
            }
        });
    }

    /// A small budget cuts the text into pieces of as few as 64 bytes, and spills the table.
    #[test]
    fn csv_cells_are_copied(
        dialect in dialect(),
        columns in subsequence(TEXT_COLUMNS.to_vec(), 2..9).prop_shuffle(),
        row_count in 60..900usize,
        memory in 8_000..200_000u64,
        seed: u64,
    ) {
        check_csv(&dialect, &columns, row_count, memory, seed);
    }
}

fn check_csv(
    dialect: &Dialect,
    columns: &[(&'static str, Treatment, CellBuilder)],
    row_count: usize,
    memory: u64,
    seed: u64,
) {
    let random = &mut generator(seed);
    let mark = if dialect.has_decimal_comma { ',' } else { '.' };
    let format_measurement = |value: f64| format!("{value:.2}").replace('.', &mark.to_string());
    let mut rows: Vec<Vec<String>> =
        draw_measurements(row_count, random).iter().map(|row| row.map(format_measurement).to_vec()).collect();
    for (_, _, build) in columns {
        for (row, code) in rows.iter_mut().zip(draw_codes(row_count, random)) {
            row.push(code.map_or(String::new(), |code| build(code, mark)));
        }
    }
    rows[30][0] = "<0.5".into();
    rows[31][1] = String::new();
    rows[32].fill(String::new());
    let names = make_names(columns.iter().map(|column| column.0));
    let mut treatments: Vec<_> =
        [Treatment::Measured; 4].into_iter().chain(columns.iter().map(|column| column.1)).collect();
    treatments[4] = Treatment::Copied;
    let lines = [&names].into_iter().chain(&rows).map(|cells| dialect.line(cells));
    let lines = [dialect.title.to_owned()].into_iter().chain(lines).chain([dialect.footer.to_owned()]);
    let bytes = dialect.encode(&Vec::from_iter(lines.filter(|line| !line.is_empty())));
    let read = |options: &ReadOptions| try_read(&bytes, options).unwrap();
    run_commands(read, &names, &names[4..5], memory, |command, output| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out.csv");
        output.save(Some(&path)).unwrap();
        let delimiter = if dialect.has_decimal_comma && command != Command::Keep { ';' } else { ',' };
        let written = split_csv(&std::fs::read_to_string(&path).unwrap(), delimiter);
        assert_eq!((&written[0][..names.len()], written.len() - 1), (&names[..], row_count));
        for (before, after) in rows.iter().zip(&written[1..]) {
            for ((before, after), &treatment) in before.iter().zip(after).zip(&treatments) {
                match (command, treatment) {
                    (Command::Impute, Treatment::Measured | Treatment::Filled) if before.is_empty() => {
                        assert_ne!(after, "")
                    }
                    (Command::Denoise, Treatment::Measured) if before != "<0.5" => {}
                    _ => assert_eq!(before, after, "{command:?}"),
                }
            }
        }
        if command == Command::Impute {
            assert_reads_back_equal(&read(&ReadOptions { purpose: Purpose::Rewrite, ..Default::default() }), &path);
        }
        assert_eq!(output.collect_batches().unwrap().1.iter().map(RecordBatch::num_rows).sum::<usize>(), row_count);
    });
}

/// The output has the input's kinds and values, and the filled numbers lie within the range of the others.
fn assert_reads_back_equal(input: &Table, output_path: &Path) {
    let output = Table::read(output_path, &ReadOptions::default()).unwrap();
    for (before, after) in chunks(input)[0].columns.iter().zip(&chunks(&output)[0].columns) {
        assert_eq!(before.kind(), after.kind());
        let Some((before, after)) = before.values().zip(after.values()) else { continue };
        let range = before.iter().copied().fold(f64::NAN, f64::min)..=before.iter().copied().fold(f64::NAN, f64::max);
        for (before, after) in before.iter().zip(after) {
            assert!(
                before == after || (before.is_nan() && (after.is_nan() || range.contains(after))),
                "{before} became {after}"
            );
        }
    }
}

#[test]
fn rows_stay_aligned_across_chunks_and_waves() {
    // With 300 columns a chunk has 256 rows, so these rows span two waves of 16 chunks.
    let header = (0..300).map(|index| format!("x{index}")).collect::<Vec<_>>().join(",");
    let format_row = |row: usize| {
        let doubled = if row % 50 == 7 { String::new() } else { (2 * row + 1).to_string() };
        format!("{row}.5,{doubled}{}\n", ",k".repeat(298))
    };
    let table =
        try_read(format!("{header}\n{}", (0..4500).map(format_row).collect::<String>()), &ReadOptions::default())
            .unwrap();
    let filled = workflow::impute((&table).into(), &ImputeOptions::default()).unwrap();
    let (_, batches) = filled.stream_filled(&table).unwrap().collect_batches().unwrap();
    let values = batches
        .iter()
        .flat_map(|batch| arrow_array::cast::as_primitive_array::<types::Int64Type>(batch.column(1)).iter());
    let errors: Vec<i64> = values.zip(0..).map(|(value, row)| value.unwrap() - (2 * row + 1)).collect();
    assert_eq!(errors.len(), 4500);
    assert!(
        errors.iter().enumerate().all(|(row, error)| error.abs() <= if row % 50 == 7 { 5 } else { 0 }),
        "{errors:?}"
    );
}
