//! One Parquet file.

use std::cell::Cell;
use std::io::{BufReader, Read};
use std::iter;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use positioned_io::{Cursor, ReadAt};
use rayon::prelude::*;

use super::arrow::{ArrowSource, BatchIterator, BatchProvider};
use super::input::Input;
use super::read_source;
use crate::table::{ReadOptions, Table, limits};
use crate::{Error, Result};

pub fn read_file(input: &Input, options: &ReadOptions) -> Result<Table> {
    let file = ParquetFile::new(input.clone())?;
    let source = ArrowSource { name: input.name.clone(), schema: file.schema().clone(), batches: Box::new(file) };
    read_source(&input.name, source, options)
}

pub struct ParquetFile {
    input: Input,
    metadata: ArrowReaderMetadata,
}

impl BatchProvider for ParquetFile {
    fn open(&self, max_row_count: usize) -> BatchIterator<'_> {
        self.batches(max_row_count)
    }
}

/// Reads INT96 timestamps as microseconds. As nanoseconds, the default, they overflow outside 1677 to 2262.
fn widen_int96(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let schema = metadata.schema();
    let mut fields = schema.fields().to_vec();
    for (field, column) in fields.iter_mut().zip(metadata.parquet_schema().root_schema().get_fields()) {
        if let DataType::Timestamp(TimeUnit::Nanosecond, zone) = field.data_type().clone()
            && column.is_primitive()
            && column.get_physical_type() == PhysicalType::INT96
        {
            Arc::make_mut(field).set_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone));
        }
    }
    if fields[..] == schema.fields()[..] {
        return Ok(metadata);
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), ArrowReaderOptions::new().with_schema(schema))
}

/// The result of `step`, unless it panics. Such a panic prints nothing, and any other goes to the earlier hook.
fn unless_panic<T>(step: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |details| {
            if !EXPECTED.get() {
                earlier(details);
            }
        }));
    });
    EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    EXPECTED.set(false);
    outcome.ok()
}

/// Runs a step of the Parquet library, which panics on some damaged files.
fn decode<T, E: ToString>(input: &Input, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let outcome = unless_panic(step)
        .map_or(Err("its data is damaged".to_owned()), |outcome| outcome.map_err(|cause| cause.to_string()));
    outcome.map_err(|cause| Error::file(&input.name, format!("this cannot be read as Parquet: {cause}")))
}

impl ParquetFile {
    pub fn new(input: Input) -> Result<Self> {
        let metadata = decode(&input, || ArrowReaderMetadata::load(&input, Default::default()).and_then(widen_int96))?;
        limits::check_columns(metadata.schema().fields().len()).map_err(|message| Error::file(&input.name, message))?;
        Ok(Self { input, metadata })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Groups of columns are decoded side by side, which also serves a file that is one row group.
    pub fn batches(&self, rows: usize) -> BatchIterator<'static> {
        let (input, schema) = (self.input.clone(), self.metadata.schema().clone());
        let columns: Vec<_> = (0..schema.fields().len()).collect();
        let start = |group: &[usize]| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input.clone(), self.metadata.clone());
            let mask = ProjectionMask::roots(builder.parquet_schema(), group.iter().copied());
            decode(&input, || builder.with_projection(mask).with_batch_size(rows).build())
        };
        let groups = columns.chunks(columns.len().div_ceil(4 * rayon::current_num_threads()).max(1));
        let mut readers: Vec<_> = match groups.map(start).collect() {
            Ok(readers) => readers,
            Err(error) => return Box::new(iter::once(Err(error))),
        };
        let mut next = move || {
            let read = |reader: &mut ParquetRecordBatchReader| decode(&input, || reader.next().transpose());
            let parts: Vec<_> = readers.par_iter_mut().map(read).collect::<Result<_>>()?;
            if parts.iter().all(Option::is_none) {
                return input.check_unchanged().map(|()| None);
            }
            let arrays = parts.iter().flatten().flat_map(RecordBatch::columns).cloned().collect();
            decode(&input, || RecordBatch::try_new(schema.clone(), arrays)).map(Some)
        };
        Box::new(iter::from_fn(move || next().transpose()))
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Input {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(Box::new(BufReader::with_capacity(1024, Cursor::new_pos(self.clone(), start))))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length as u64 > self.length.saturating_sub(start) {
            return Err(ParquetError::EOF("the file is cut short".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.read_exact_at(start, &mut bytes)?;
        Ok(bytes.into())
    }
}
