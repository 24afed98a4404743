//! Finds the records and cells of delimited text, 64 bytes at a time.
//!
//! CR and LF each end a record, so CRLF leaves an empty one, which is dropped. A quote is special only at the start of
//! a cell: the one in `5" pipe` is text.

use std::borrow::Cow;
use std::ops::Range;

use wide::u8x16;

/// One bit for each byte of a block.
struct Block {
    start: usize,
    /// Delimiters and line ends outside quotes.
    separators: u64,
    line_ends: u64,
    quoted: u64,
}

/// Calls `visit` on each block. Returns whether the text ends inside quotes.
#[inline(always)]
fn scan(text: &[u8], delimiter: u8, mut visit: impl FnMut(Block)) -> bool {
    let (whole, rest) = text.as_chunks::<64>();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    // All ones inside quotes; and whether a quote in the next byte would open a cell or continue one.
    let (mut was_quoted, mut may_open) = (0u64, 1u64);
    for (start, bytes) in (0..).step_by(64).zip(whole.iter().chain([&last])) {
        let lanes: [u8x16; 4] = bytemuck::cast(*bytes);
        let bits = |matches: [u8x16; 4]| {
            (0..4).fold(0, |bits, lane| bits | u64::from(matches[lane].to_bitmask()) << (16 * lane))
        };
        let equal = |lane: u8x16, byte| lane.simd_eq(u8x16::splat(byte));
        let line_ends = bits(lanes.map(|lane| equal(lane, b'\n') | equal(lane, b'\r')));
        let separators = line_ends | bits(lanes.map(|lane| equal(lane, delimiter)));
        let mut quotes = bits(lanes.map(|lane| equal(lane, b'"')));
        let mut quoted = was_quoted;
        let mut after_spaces = 0;
        while quotes != 0 {
            quoted = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |parity, shift| parity ^ parity << shift) ^ was_quoted;
            let stray = quotes & quoted & !((separators | quotes) << 1 | may_open | after_spaces);
            if stray == 0 {
                break;
            }
            let first = stray.isolate_lowest_one();
            match text[..start + first.trailing_zeros() as usize].iter().rfind(|&&byte| byte != b' ') {
                Some(&byte) if byte != delimiter && byte != b'\n' && byte != b'\r' => {
                    (quotes, quoted) = (quotes ^ first, was_quoted)
                }
                _ => after_spaces |= first,
            }
        }
        (was_quoted, may_open) = (((quoted as i64) >> 63) as u64, (separators | quotes) >> 63);
        let in_text = if start + 64 > text.len() { (1 << rest.len()) - 1 } else { u64::MAX };
        visit(Block { start, separators: separators & !quoted & in_text, line_ends, quoted });
    }
    was_quoted != 0
}

/// Where the last complete record ends, in text that starts with a record.
pub fn last_record_end(text: &[u8], delimiter: u8) -> Option<usize> {
    if memchr::memchr(b'"', text).is_none() {
        return memchr::memrchr2(b'\n', b'\r', text).map(|position| position + 1);
    }
    let mut end = None;
    scan(text, delimiter, |block| {
        if let Some(bit) = (block.line_ends & block.separators).checked_ilog2() {
            end = Some(block.start + bit as usize + 1);
        }
    });
    end
}

/// One row's place in a [`Records`].
#[derive(Clone, Copy, Debug)]
pub struct Record {
    first: u32,
    pub cells: u32,
    /// The lines before it in the text.
    pub line: u32,
    pub spans_lines: bool,
}

impl Record {
    /// A record with no cells, which has no [extent](Records::extent).
    pub fn blank(line: u32) -> Self {
        Self { first: 0, cells: 0, line, spans_lines: false }
    }
}

/// Text that starts with a record, with the places of its cells. Empty lines have no record.
pub struct Records<'a> {
    pub text: &'a str,
    pub records: Vec<Record>,
    pub lines: usize,
    /// Whether the last record has a quote that is never closed.
    pub is_unclosed: bool,
    /// Where each cell starts, which is one past the end of the cell before.
    starts: Vec<u32>,
}

impl<'a> Records<'a> {
    /// In a sheet, a line break within a cell does not count as a line.
    pub fn new(text: &'a str, delimiter: u8, is_sheet: bool) -> Self {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || Self::find(text, delimiter, is_sheet),
        )
    }

    #[inline(always)]
    fn find(text: &'a str, delimiter: u8, is_sheet: bool) -> Self {
        let bytes = text.as_bytes();
        let (mut starts, mut records) = (Vec::with_capacity(bytes.len() / 6 + 80), Vec::new());
        starts.push(0);
        let (mut open, mut lines) = (Record { first: 0, cells: 0, line: 0, spans_lines: false }, 0);
        let mut close = |starts: &[u32], open: &mut Record, next: u32, lines: u32| {
            if starts[next as usize] - starts[open.first as usize] > 1 {
                records.push(Record { cells: next - open.first, ..*open });
            }
            *open = Record { first: next, cells: 0, line: lines, spans_lines: false };
        };
        let is_unclosed = scan(
            bytes,
            delimiter,
            #[inline(always)]
            |Block { start, separators, mut line_ends, quoted }| {
                let earlier = starts.len();
                let (mut left, count) = (separators, separators.count_ones() as usize);
                // Eight at a time, wanted or not, so that the count seldom costs a mispredicted branch.
                while left != 0 {
                    starts.extend([(); 8].map(|()| {
                        let bit = left.trailing_zeros();
                        left &= left.wrapping_sub(1);
                        start as u32 + bit + 1
                    }));
                }
                starts.truncate(earlier + count);
                while line_ends != 0 {
                    let bit = line_ends.trailing_zeros();
                    line_ends &= line_ends - 1;
                    let (position, is_quoted) = (start + bit as usize, quoted >> bit & 1 == 1);
                    lines += u32::from(!(bytes[position..].starts_with(b"\r\n") || (is_quoted && is_sheet)));
                    if is_quoted {
                        open.spans_lines = true;
                    } else {
                        close(&starts, &mut open, earlier as u32 + (separators & ((1 << bit) - 1)).count_ones(), lines);
                    }
                }
            },
        );
        starts.push(bytes.len() as u32 + 1);
        close(&starts, &mut open, starts.len() as u32 - 1, lines);
        Self { text, records, lines: lines as usize, is_unclosed, starts }
    }

    /// Where a cell stands, quotes included. Cells past the record's end are empty.
    #[inline(always)]
    pub fn span(&self, record: &Record, column: usize) -> Range<usize> {
        match self.starts.get(record.first as usize + column..).and_then(<[u32]>::first_chunk) {
            Some(&[start, next]) if column < record.cells as usize => start as usize..next as usize - 1,
            _ => 0..0,
        }
    }

    /// Where the whole record stands.
    pub fn extent(&self, record: &Record) -> Range<usize> {
        self.starts[record.first as usize] as usize..self.starts[(record.first + record.cells) as usize] as usize - 1
    }

    /// The record's cells as the file spells them.
    pub fn spellings(&self, record: &Record) -> impl DoubleEndedIterator<Item = &'a str> + ExactSizeIterator {
        (0..record.cells as usize).map(|column| &self.text[self.span(record, column)])
    }

    /// The record's cells, unquoted and tidy.
    pub fn cells(&self, record: &Record) -> impl DoubleEndedIterator<Item = Cow<'a, str>> + ExactSizeIterator {
        self.spellings(record).map(|spelling| match unquote(spelling) {
            Cow::Borrowed(text) => crate::table::names::tidy(text),
            Cow::Owned(text) => crate::table::names::tidy(&text).into_owned().into(),
        })
    }
}

/// A cell's text. One that only starts with a quote, such as `"A" grade`, stays as it is.
pub fn unquote(spelling: &str) -> Cow<'_, str> {
    match between_quotes(spelling) {
        Some(inner) if inner.contains('"') => inner.replace("\"\"", "\"").into(),
        inner => inner.unwrap_or(spelling).into(),
    }
}

pub fn between_quotes(spelling: &str) -> Option<&str> {
    spelling.trim_matches(' ').strip_prefix('"')?.strip_suffix('"')
}
