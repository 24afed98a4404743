//! A directory of Parquet files, as Spark, Hive and pyarrow write them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, iter};

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef, TimeUnit};
use foldhash::HashMap;

use super::arrays::to_texts;
use super::arrow::{ArrowSource, BatchIterator, BatchProvider};
use super::input::Input;
use super::parquet::ParquetFile;
use super::read_source;
use crate::table::{ReadOptions, Table, has_parquet_extension};
use crate::wording::{count, list};
use crate::{Error, Result};

const MAX_DEPTH: usize = 16;

struct Dataset {
    directory: PathBuf,
    paths: Vec<PathBuf>,
    schema: SchemaRef,
}

/// Reads the files in order of their paths. A subdirectory named `key=value` gives a column `key`.
pub fn read_directory(directory: &Path, options: &ReadOptions) -> Result<Table> {
    let name = directory.display().to_string();
    refuse_enclosing_table_format(directory)?;
    let mut candidates = Vec::new();
    find_files(directory, 0, &mut candidates)?;
    candidates.sort();
    let mut paths = Vec::new();
    let mut skipped = Vec::new();
    for path in candidates {
        let start = Input::open(&path)?.start()?;
        if start.starts_with(b"PAR") || has_parquet_extension(&path) {
            paths.push(path);
        } else if !start.is_empty() {
            skipped.push(path.strip_prefix(directory).unwrap_or(&path).display().to_string());
        }
    }
    if paths.is_empty() {
        return Err(Error::file(&name, "this is a directory with no Parquet files in it"));
    }
    let schema = Arc::new(merge_schemas(directory, &paths)?);
    let dataset = Dataset { directory: directory.to_owned(), paths, schema: schema.clone() };
    let mut table =
        read_source(&name, ArrowSource { name: name.clone(), schema, batches: Box::new(dataset) }, options)?;
    if !skipped.is_empty() {
        table
            .notes
            .insert(0, format!("Skipped {} not in Parquet format: {}.", count(skipped.len(), "file"), list(&skipped)));
    }
    Ok(table)
}

/// Fails for the root of a table whose log decides which files and rows are current.
fn refuse_table_format(directory: &Path) -> Result<()> {
    let is_iceberg_metadata = |entry: fs::DirEntry| entry.file_name().to_string_lossy().contains(".metadata.json");
    let format = if directory.join("_delta_log").is_dir() {
        "Delta Lake"
    } else if directory.join(".hoodie").is_dir() {
        "Hudi"
    } else if fs::read_dir(directory.join("metadata")).is_ok_and(|entries| entries.flatten().any(is_iceberg_metadata)) {
        "Iceberg"
    } else {
        return Ok(());
    };
    let message = format!(
        "this table is in {format} format, so its Parquet files include deleted and outdated rows. Load it with a \
         {format} reader and pass the data frame, or export it as plain Parquet."
    );
    Err(Error::file(directory.display(), message))
}

/// A partition of such a table, or Iceberg's `data` directory, has outdated files too.
fn refuse_enclosing_table_format(directory: &Path) -> Result<()> {
    let directory = directory.canonicalize().map_err(|cause| Error::io(directory.display(), cause))?;
    let is_inner =
        |path: &&Path| path.file_name().is_some_and(|name| name == "data" || name.to_string_lossy().contains('='));
    directory.ancestors().take_while(is_inner).filter_map(Path::parent).try_for_each(refuse_table_format)
}

fn find_files(directory: &Path, depth: usize, paths: &mut Vec<PathBuf>) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::file(directory.display(), format!("directories are nested more than {MAX_DEPTH} deep")));
    }
    refuse_table_format(directory)?;
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    for entry in entries.map_err(|cause| Error::io(directory.display(), cause))? {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        // Writers keep their markers and unfinished work under such names.
        if name.starts_with(['.', '_']) && !(path.is_dir() && name.contains('=')) {
            continue;
        } else if path.is_dir() {
            find_files(&path, depth + 1, paths)?;
        } else if path.is_file() {
            paths.push(path);
        }
    }
    Ok(())
}

fn parse_partition_keys(directory: &Path, file: &Path) -> Vec<(String, Option<String>)> {
    let components = file.parent().and_then(|parent| parent.strip_prefix(directory).ok()).into_iter().flatten();
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = components.filter_map(|name| name.to_str()?.split_once('='));
    pairs.map(|(key, value)| (decode(key), (value != "__HIVE_DEFAULT_PARTITION__").then(|| decode(value)))).collect()
}

/// The columns in the first file's order, each with a type that fits every file, and then all partition keys.
fn merge_schemas(directory: &Path, paths: &[PathBuf]) -> Result<Schema> {
    let read_schema = |path: &Path| Ok::<_, Error>(ParquetFile::new(Input::open(path)?)?.schema().clone());
    let first = read_schema(&paths[0])?;
    let mut fields: Vec<Field> = first.fields().iter().map(|field| (**field).clone().with_nullable(true)).collect();
    let mut key_names: Vec<String> = Vec::new();
    for path in paths {
        let schema = read_schema(path)?;
        let keys = parse_partition_keys(directory, path);
        let mut others: HashMap<&String, &Field> =
            schema.fields().iter().map(|field| (field.name(), &**field)).collect();
        let refuse = |message| Err(Error::file(path.display(), message));
        for field in &mut fields {
            match others.remove(field.name()) {
                Some(other) if field.data_type().is_null() => *field = other.clone().with_nullable(true),
                Some(other) => field.set_data_type(find_common_type(field.data_type(), other.data_type())),
                None if keys.iter().any(|(key, _)| key == field.name()) => {}
                None => return refuse(format!("it lacks column {:?}, which {} has", field.name(), paths[0].display())),
            }
        }
        if let Some(extra) = others.keys().min() {
            return refuse(format!("it has a column {extra:?}, which {} lacks", paths[0].display()));
        }
        for (key, _) in keys {
            if first.index_of(&key).is_err() && !key_names.contains(&key) {
                key_names.push(key);
            }
        }
    }
    fields.extend(key_names.into_iter().map(|key| Field::new(key, DataType::Utf8, true)));
    let is_unchanged = iter::zip(&fields, first.fields()).all(|(field, own)| field.data_type() == own.data_type());
    // The metadata, such as pandas', describes the first file's types.
    Ok(Schema::new_with_metadata(fields, if is_unchanged { first.metadata().clone() } else { Default::default() }))
}

/// A type for the values of both. Integers, for example, become floats in a file in which pandas had missing values.
fn find_common_type(left: &DataType, right: &DataType) -> DataType {
    use DataType::{Date32, Date64, Dictionary, Duration, Timestamp};
    match (left, right) {
        _ if left == right || right.is_null() || left.is_nested() => left.clone(),
        (Dictionary(_, left), Dictionary(_, right)) => {
            Dictionary(Box::new(DataType::Int32), Box::new(find_common_type(left, right)))
        }
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => find_common_type(values, other),
        (Timestamp(left_unit, zone), Timestamp(right_unit, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Timestamp(*left_unit.max(right_unit), zone.clone())
        }
        (Date32 | Date64, Date32 | Date64 | Timestamp(_, None)) | (Timestamp(_, None), Date32 | Date64) => {
            Timestamp(TimeUnit::Microsecond, None)
        }
        (Duration(left_unit), Duration(right_unit)) => Duration(*left_unit.max(right_unit)),
        _ if left.is_unsigned_integer() && right.is_unsigned_integer() => DataType::UInt64,
        _ if left.is_integer() && right.is_integer() => DataType::Int64,
        _ if left.is_numeric() && right.is_numeric() => DataType::Float64,
        _ => DataType::LargeUtf8,
    }
}

/// Casts `array`, or fails if that would change a value.
fn cast_exactly(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    if *data_type == DataType::LargeUtf8 {
        return Ok(Arc::new(to_texts(array)?));
    }
    let result = cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })?;
    if array.data_type().is_integer() && data_type.is_floating() && cast(&result, array.data_type())? != array.clone() {
        return Err(ArrowError::CastError("it has integers above 2^53, but another file stores it as floats".into()));
    }
    Ok(result)
}

impl Dataset {
    /// The batch with the dataset's columns, order and types.
    fn conform_batch(&self, batch: &RecordBatch, keys: &[(String, Option<String>)]) -> Result<RecordBatch, String> {
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        let arrays: HashMap<&String, &ArrayRef> = names.zip(batch.columns()).collect();
        let conform_column = |field: &Arc<Field>| {
            let array = arrays.get(field.name()).map(|&array| array.clone()).unwrap_or_else(|| {
                let value = keys.iter().find(|(key, _)| key == field.name()).and_then(|(_, value)| value.as_deref());
                Arc::new(StringArray::from_iter(iter::repeat_n(value, batch.num_rows())))
            });
            cast_exactly(&array, field.data_type()).map_err(|cause| format!("column {:?}: {cause}", field.name()))
        };
        let columns = self.schema.fields().iter().map(conform_column).collect::<Result<_, _>>()?;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(|cause| cause.to_string())
    }
}

impl BatchProvider for Dataset {
    fn open(&self, max_row_count: usize) -> BatchIterator<'_> {
        Box::new(self.paths.iter().flat_map(move |path| -> BatchIterator<'_> {
            let keys = parse_partition_keys(&self.directory, path);
            let conform = move |batch: Result<_>| {
                self.conform_batch(&batch?, &keys).map_err(|message| Error::file(path.display(), message))
            };
            match Input::open(path).and_then(ParquetFile::new) {
                Ok(file) => Box::new(file.batches(max_row_count).map(conform)),
                Err(error) => Box::new(iter::once(Err(error))),
            }
        }))
    }
}
