//! Writes rows to a CSV, TSV or Parquet file.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use flate2::{Compression, write::GzEncoder};
use foldwise_core::pool;
use rayon::prelude::*;

use super::to_arrow::to_array;
use super::{OutputRows, arrow_schema, csv};
use crate::table::replace::Draft;
use crate::table::{Chunk, Column, has_extension, has_parquet_extension, is_standard_output};
use crate::{Error, Result};

/// Extensions of formats that are not written, and that CSV must not pass for.
const UNSUPPORTED_EXTENSIONS: [&str; 17] = [
    "xlsx", "xlsm", "xls", "ods", "arrow", "feather", "ipc", "orc", "avro", "json", "jsonl", "ndjson", "pkl", "zip",
    "zst", "bz2", "xz",
];

/// The format that a path's extension names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileFormat {
    Text { delimiter: u8, is_gzipped: bool },
    Parquet,
}

impl FileFormat {
    /// `csv_delimiter` applies unless the extension is `.tsv` or `.tab`.
    pub fn from_path(path: Option<&Path>, csv_delimiter: u8) -> Result<Self> {
        let path = path.unwrap_or(Path::new("-"));
        let is_gzipped = has_extension(path, "gz");
        let inner = if is_gzipped { path.with_extension("") } else { path.to_owned() };
        if has_parquet_extension(path) {
            Ok(Self::Parquet)
        } else if has_parquet_extension(&inner) || UNSUPPORTED_EXTENSIONS.iter().any(|name| has_extension(&inner, name))
        {
            Err(Error::file(path.display(), "this format cannot be written. Name the output .csv, .tsv or .parquet."))
        } else {
            let is_tsv = has_extension(&inner, "tsv") || has_extension(&inner, "tab");
            Ok(Self::Text { delimiter: if is_tsv { b'\t' } else { csv_delimiter }, is_gzipped })
        }
    }
}

/// The columns of an output: the fields of `copied`, and then `computed`.
pub(super) struct OutputSchema {
    pub copied: Schema,
    pub computed: Vec<Column>,
}

impl OutputSchema {
    pub fn to_arrow(&self) -> SchemaRef {
        let fields = [&self.copied.fields()[..], &arrow_schema(&self.computed).fields()[..]].concat();
        Arc::new(Schema::new_with_metadata(fields, self.copied.metadata().clone()))
    }
}

impl OutputRows {
    /// `schema` is from [`OutputSchema::to_arrow`].
    pub fn to_batch(&self, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
        let computed = self.computed.columns.iter().zip(&schema.fields()[self.copied.len()..]);
        let arrays =
            self.copied.iter().cloned().chain(computed.map(|(cells, field)| to_array(cells, field.data_type())));
        let options = RecordBatchOptions::new().with_row_count(Some(self.computed.rows));
        RecordBatch::try_new_with_options(schema.clone(), arrays.collect(), &options)
    }
}

/// Writes a table, a few chunks at a time. A file appears only once [`TableWriter::finish`] has succeeded.
pub struct TableWriter {
    name: String,
    draft: Option<Draft>,
    schema: OutputSchema,
    encoder: Encoder,
}

enum Encoder {
    Text {
        output: Box<dyn Write + Send>,
        delimiter: u8,
        is_gzipped: bool,
    },
    #[cfg(feature = "parquet")]
    Parquet(Box<parquet::arrow::ArrowWriter<Box<dyn Write + Send>>>),
}

impl TableWriter {
    /// Fails if `path` names a format that cannot be written.
    pub fn check_path(path: Option<&Path>) -> Result<()> {
        FileFormat::from_path(path, b',').map(drop)
    }

    /// Starts a table in the format that the extension names: `.parquet` or `.pq`, `.tsv`, or else CSV. Text is gzipped
    /// if the name ends in `.gz`. Without a path, or with `-`, CSV goes to standard output.
    pub fn create(path: Option<&Path>, columns: &[Column]) -> Result<Self> {
        let schema = OutputSchema { copied: Schema::empty(), computed: columns.to_vec() };
        Self::with_schema(path, FileFormat::from_path(path, b',')?, schema)
    }

    pub(super) fn with_schema(path: Option<&Path>, format: FileFormat, schema: OutputSchema) -> Result<Self> {
        let path = path.filter(|path| !is_standard_output(path));
        let name = path.map_or("standard output".to_owned(), |path| path.display().to_string());
        let start = || {
            let draft = path.map(Draft::create).transpose()?;
            let output: Box<dyn Write + Send> = match &draft {
                Some(draft) => Box::new(draft.file.try_clone()?),
                None => Box::new(io::stdout()),
            };
            Ok((draft, Encoder::start(format, output, &schema)?))
        };
        let (draft, encoder) = start().map_err(|cause| Error::io(&name, cause))?;
        Ok(Self { name, draft, schema, encoder })
    }

    /// Adds the rows of `chunks`, whose cells must match the columns.
    pub fn write(&mut self, chunks: &[Chunk]) -> Result<()> {
        self.write_rows(&Vec::from_iter(
            chunks.iter().map(|chunk| OutputRows { copied: Vec::new(), computed: chunk.clone() }),
        ))
    }

    pub(super) fn write_rows(&mut self, parts: &[OutputRows]) -> Result<()> {
        pool::checkpoint()?;
        self.encoder.write(parts, &self.schema).map_err(|cause| Error::io(&self.name, cause))
    }

    /// Completes the table and replaces any earlier file with it.
    pub fn finish(self) -> Result<()> {
        let finished = self.encoder.finish().and_then(|()| self.draft.map_or(Ok(()), Draft::publish));
        finished.map_err(|cause| Error::io(&self.name, cause))
    }
}

impl Encoder {
    fn start(format: FileFormat, mut output: Box<dyn Write + Send>, schema: &OutputSchema) -> io::Result<Self> {
        let schema = schema.to_arrow();
        match format {
            FileFormat::Text { delimiter, is_gzipped } => {
                let header = csv::format_header(schema.fields().iter().map(|field| field.name()), delimiter);
                output.write_all(&compress_if(is_gzipped, header)?)?;
                Ok(Self::Text { output, delimiter, is_gzipped })
            }
            #[cfg(feature = "parquet")]
            FileFormat::Parquet => {
                let properties = parquet::file::properties::WriterProperties::builder()
                    .set_compression(parquet::basic::Compression::SNAPPY)
                    // A row group stays in memory until it is full.
                    .set_max_row_group_row_count(Some(16 * crate::table::chunk_rows(schema.fields().len())));
                // The Parquet writer reorders a dictionary by first occurrence, so it must not claim to be ordered.
                let clear_order = |field: &arrow_schema::FieldRef| (**field).clone().with_dict_is_ordered(false);
                let fields: Vec<_> = schema.fields().iter().map(clear_order).collect();
                let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
                let writer = parquet::arrow::ArrowWriter::try_new(output, schema, Some(properties.build()))?;
                Ok(Self::Parquet(Box::new(writer)))
            }
            #[cfg(not(feature = "parquet"))]
            FileFormat::Parquet => Err(io::Error::other(crate::table::NO_PARQUET)),
        }
    }

    fn write(&mut self, parts: &[OutputRows], schema: &OutputSchema) -> io::Result<()> {
        match self {
            Self::Text { output, delimiter, is_gzipped } => {
                let format = |rows: &OutputRows| {
                    let copied = rows.copied.iter().zip(schema.copied.fields()).map(|(array, field)| {
                        csv::format_array(array, field)
                            .map_err(|cause| io::Error::other(format!("column {:?}: {cause}", field.name())))
                    });
                    let copied = copied.collect::<io::Result<Vec<_>>>()?;
                    compress_if(*is_gzipped, csv::format_rows(&copied, &rows.computed, &schema.computed, *delimiter))
                };
                let texts: Vec<_> = pool::install(|| parts.par_iter().map(format).collect());
                texts.into_iter().try_for_each(|text| output.write_all(&text?))
            }
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => {
                let schema = schema.to_arrow();
                parts.iter().try_for_each(|rows| Ok(writer.write(&rows.to_batch(&schema).map_err(io::Error::other)?)?))
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Text { mut output, .. } => output.flush(),
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => writer.into_inner()?.flush(),
        }
    }
}

/// Gzip members may follow one another, so each chunk is compressed on its own thread.
fn compress_if(is_gzipped: bool, text: Vec<u8>) -> io::Result<Vec<u8>> {
    if !is_gzipped {
        return Ok(text);
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(&text)?;
    encoder.finish()
}
