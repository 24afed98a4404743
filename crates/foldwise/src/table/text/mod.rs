//! Delimited text: while one wave of pieces is parsed, the next is cut from the stream and the last is stored.

mod decode;
mod delimiter;
mod footer;
mod head;
mod header;
mod layout;
mod outline;
mod piece;
mod scan;
mod split;

use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashSet;
use rayon::prelude::*;

use super::original::{self, BatchVisitor, OriginalRows};
use super::read::column::{Parser, get_known_shapes};
use super::read::conventions::DecimalPoint;
use super::read::evidence::Evidence;
use super::read::input::Input;
use super::read::plan::Header;
use super::read::{Run, Sink, Source, read_source};
use super::store::Runs;
use super::{ReadOptions, Table};
use crate::wording::count;
use crate::{Error, Result};
use layout::Layout;
use piece::{Outline, Position, Selection, Skipped};
pub use scan::unquote;
use split::{End, Piece, Splitter};

/// What a workbook knows beyond the text of its sheet.
#[derive(Default)]
pub struct Sheet {
    pub columns_with_fractions: HashSet<usize>,
}

/// Reads the text in `options.encoding`. Without that, it starts again in a legacy encoding if a byte is not UTF-8.
pub fn read(input: &Input, options: &ReadOptions) -> Result<Table> {
    let find_encoding = |name: &String| {
        decode::find_encoding(name).ok_or_else(|| {
            Error::file(&input.name, format!("--encoding {name:?} is not supported. Try a name like windows-1252."))
        })
    };
    let declared = options.encoding.as_ref().map(find_encoding).transpose()?;
    // The reader itself validates UTF-8.
    if let Some(encoding) = declared.filter(|&encoding| encoding != UTF_8) {
        decode::validate(input, encoding)?;
    }
    let encoding = declared.or(decode::unmarked_utf16(input)?);
    match TextSource::read_table(input, encoding, None, options) {
        Err(error)
            if decode::is_not_utf8(&error) && (encoding.is_some() || input.start()?.starts_with(b"\xef\xbb\xbf")) =>
        {
            decode::validate(input, UTF_8).and(Err(error))
        }
        Err(error) if decode::is_not_utf8(&error) => {
            let encoding = decode::detect(input)?;
            let mut table = TextSource::read_table(input, Some(encoding), None, options)?;
            let note =
                format!("Read the text as {}. If letters look wrong, --encoding names another.", encoding.name());
            table.notes.insert(0, note);
            Ok(table)
        }
        result => result,
    }
}

/// Reads a sheet that was converted to CSV.
pub fn read_sheet(text: &Input, sheet: Sheet, options: &ReadOptions) -> Result<Table> {
    TextSource::read_table(text, None, Some(sheet), options)
}

struct TextSource {
    input: Input,
    encoding: Option<&'static Encoding>,
    sheet: Option<Sheet>,
    layout: Layout,
    memory: u64,
}

impl TextSource {
    fn read_table(
        input: &Input,
        encoding: Option<&'static Encoding>,
        sheet: Option<Sheet>,
        options: &ReadOptions,
    ) -> Result<Table> {
        let layout = Layout::find(&input.name, decode::open(input, encoding)?, sheet.is_some(), options)?;
        let source = Self { input: input.clone(), encoding, sheet, layout, memory: options.budget() };
        read_source(&input.name, source, options)
    }

    /// A splitter at the first row of data, and the number of pieces in a wave.
    fn open_splitter(&self) -> Result<(Splitter, usize)> {
        // Two waves of text and two of cells, which can be four times as large, take a small part of the budget.
        let wave_bytes = usize::try_from(self.memory / 64).unwrap_or(usize::MAX);
        // A piece has a cost per column, so a wide table needs longer ones.
        let piece_bytes = (512 * self.layout.names.len()).clamp(512 << 10, 16 << 20).min(wave_bytes / 2).max(64);
        let mut stream = decode::open(&self.input, self.encoding)?;
        io::copy(&mut stream.by_ref().take(self.layout.start.0 as u64), &mut io::sink())
            .map_err(|cause| Error::io(&self.input.name, cause))?;
        let piece_count = (wave_bytes / piece_bytes).clamp(2, 4 * rayon::current_num_threads());
        Ok((Splitter::new(stream, self.layout.delimiter, piece_bytes), piece_count))
    }

    fn select_rows<'a>(&self, piece: &'a Piece) -> io::Result<Selection<'a>> {
        let position = Position { is_first: piece.is_first, is_last: piece.end == End::File };
        let mut selection = Selection::new(decode::as_utf8(piece.bytes())?, &self.layout, position);
        if piece.end == End::TooLong {
            selection.outline.error = Some((0, layout::row_too_long()));
        }
        Ok(selection)
    }
}

impl Source for TextSource {
    const RUNS: Runs = Runs::Copied;

    fn get_row_noun(&self) -> &'static str {
        if self.sheet.is_some() { "row" } else { "line" }
    }

    fn get_headers(&self) -> Vec<Header> {
        let get_point = |column| match &self.sheet {
            Some(sheet) if sheet.columns_with_fractions.contains(&column) => DecimalPoint::Certain,
            None if self.layout.delimiter == b';' => DecimalPoint::Doubtful,
            _ => DecimalPoint::Likely,
        };
        let to_header = |(column, name): (usize, &String)| Header {
            name: name.clone(),
            point: get_point(column),
            ..Header::default()
        };
        self.layout.names.iter().enumerate().map(to_header).collect()
    }

    fn get_layout(&self) -> original::Layout {
        let fields: Vec<_> = self.layout.names.iter().map(|name| Field::new(name, DataType::LargeUtf8, true)).collect();
        original::Layout {
            field_by_header: (0..fields.len()).collect(),
            schema: Arc::new(Schema::new(fields)),
            is_text: true,
        }
    }

    fn sample_evidence(&self) -> Result<Vec<Evidence>> {
        let parser = Parser::SAMPLE;
        let selection = Selection::new(&self.layout.sample, &self.layout, Position { is_first: true, is_last: true });
        let run = selection.parse_cells(&vec![(&parser, 0); self.layout.names.len()]);
        Ok(run.columns.into_iter().map(|(_, evidence)| evidence).collect())
    }

    fn read_rows(&self, parsers: &[Parser], sink: &mut Sink) -> Result<()> {
        let to_error = |cause| Error::io(&self.input.name, cause);
        let (mut splitter, piece_count) = self.open_splitter()?;
        sink.notes.clone_from(&self.layout.notes);
        let mut collector =
            Collector { name: &self.input.name, sink, line: self.layout.start.1 + 1, skipped: Skipped::default() };
        let mut wave = splitter.take(piece_count).map_err(to_error)?;
        let mut parsed = Vec::new();
        while !wave.is_empty() {
            let with_shapes = |(parser, evidence)| (parser, get_known_shapes(evidence, parser));
            let parsers: Vec<_> = parsers.iter().zip(&collector.sink.evidence).map(with_shapes).collect();
            let parse_piece =
                |piece| self.select_rows(piece).map(|selection| (selection.parse_cells(&parsers), selection.outline));
            let parse_wave = || wave.par_iter().with_max_len(1).map(parse_piece).collect();
            let (next, (collected, newly_parsed)) =
                rayon::join(|| splitter.take(piece_count), || rayon::join(|| collector.collect(parsed), parse_wave));
            collected?;
            splitter.recycle(wave);
            wave = next.map_err(to_error)?;
            parsed = newly_parsed;
        }
        collector.collect(parsed)?;
        collector.sink.notes.extend(collector.skipped.to_notes());
        Ok(())
    }
}

impl OriginalRows for TextSource {
    fn visit_batches(&self, field_indices: &[usize], visit: BatchVisitor<'_>) -> Result<()> {
        let to_error = |cause| Error::io(&self.input.name, cause);
        let schema = Arc::new(Schema::new(vec![Field::new("", DataType::LargeUtf8, true); field_indices.len()]));
        let copy_piece = |piece: &Piece| {
            let selection = self.select_rows(piece)?;
            let columns = field_indices.iter().map(|&column| selection.copy_column(column)).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(selection.row_count()));
            RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(io::Error::other)
        };
        let (mut splitter, piece_count) = self.open_splitter()?;
        // A visitor that needs only the first rows should not pay for a whole wave.
        let mut wave = splitter.take(1).map_err(to_error)?;
        while !wave.is_empty() {
            let (next, batches) = rayon::join(
                || splitter.take(piece_count),
                || wave.par_iter().with_max_len(1).map(copy_piece).collect::<io::Result<Vec<_>>>(),
            );
            self.input.check_unchanged()?;
            for batch in batches.map_err(to_error)? {
                if visit(batch)?.is_break() {
                    return Ok(());
                }
            }
            splitter.recycle(wave);
            wave = next.map_err(to_error)?;
        }
        Ok(())
    }
}

/// Takes parsed pieces in order, and so knows their line numbers.
struct Collector<'a> {
    name: &'a str,
    sink: &'a mut Sink,
    /// The line on which the next piece starts.
    line: usize,
    skipped: Skipped,
}

impl Collector<'_> {
    fn collect(&mut self, pieces: Vec<io::Result<(Run, Outline)>>) -> Result<()> {
        let noun = self.sink.places.noun;
        let mut runs = Vec::new();
        let mut row = self.sink.rows;
        for piece in pieces {
            let (run, outline) = piece.map_err(|cause| Error::io(self.name, cause))?;
            let locate = |line: usize| format!("{noun} {}", self.line + line);
            if let Some((line, message)) = outline.error {
                return Err(Error::row(self.name, locate(line), message));
            }
            if let Some(line) = outline.footer.total {
                self.sink.notes.push(format!("Skipped the totals in {}.", locate(line as usize)));
            }
            if let Some((line, note_count)) = outline.footer.notes {
                let first = locate(line as usize);
                self.sink
                    .notes
                    .push(format!("Skipped {} of notes below the table, from {first}.", count(note_count, noun)));
            }
            self.sink.places.jumps.extend(outline.jumps.iter().map(|jump| (row + jump.0, self.line + jump.1)));
            self.skipped.add(outline.skipped);
            self.line += outline.line_count;
            row += run.rows;
            runs.push(run);
        }
        self.sink.push(runs)
    }
}
