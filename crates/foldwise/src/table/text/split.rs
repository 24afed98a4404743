//! Cuts a stream into pieces of whole records, which threads can read independently.

use std::io::{self, Read};

use super::decode::Stream;
use super::scan::last_record_end;
use crate::table::MAX_ROW_BYTES;

/// The last piece has at least this many bytes, so that it holds all of a footer.
const FOOTER_BYTES: usize = 32 << 10;

pub struct Piece {
    buffer: Vec<u8>,
    length: usize,
    pub is_first: bool,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Record,
    File,
    /// The piece's first record passes the limit.
    TooLong,
}

impl Piece {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

pub struct Splitter {
    stream: Stream,
    delimiter: u8,
    piece_bytes: usize,
    /// Bytes read beyond the previous piece, or `None` after the last.
    ahead: Option<Vec<u8>>,
    spare: Vec<Vec<u8>>,
    is_at_start: bool,
}

impl Splitter {
    pub fn new(stream: Stream, delimiter: u8, piece_bytes: usize) -> Self {
        Self { stream, delimiter, piece_bytes, ahead: Some(Vec::new()), spare: Vec::new(), is_at_start: true }
    }

    /// The next `count` pieces, or as many as are left.
    pub fn take(&mut self, count: usize) -> io::Result<Vec<Piece>> {
        std::iter::from_fn(|| self.ahead.take().map(|ahead| self.cut(ahead))).take(count).collect()
    }

    /// Keeps the buffers of finished pieces, whose pages are already mapped.
    pub fn recycle(&mut self, pieces: Vec<Piece>) {
        self.spare.extend(pieces.into_iter().map(|piece| piece.buffer));
    }

    fn cut(&mut self, mut ahead: Vec<u8>) -> io::Result<Piece> {
        let is_first = std::mem::take(&mut self.is_at_start);
        let mut target = self.piece_bytes;
        let mut buffer = self.spare.pop().unwrap_or_else(|| vec![0; target + FOOTER_BYTES]);
        let mut filled = ahead.len();
        buffer.resize(buffer.len().max(filled), 0);
        buffer[..filled].copy_from_slice(&ahead);
        loop {
            let wanted = target + FOOTER_BYTES;
            buffer.resize(buffer.len().max(wanted), 0);
            while filled < wanted {
                match self.stream.read(&mut buffer[filled..wanted])? {
                    0 => return Ok(Piece { is_first, buffer, length: filled, end: End::File }),
                    more => filled += more,
                }
            }
            if let Some(end) = last_record_end(&buffer[..target], self.delimiter) {
                let length = end + usize::from(buffer[end - 1..].starts_with(b"\r\n"));
                ahead.clear();
                ahead.extend_from_slice(&buffer[length..filled]);
                self.ahead = Some(ahead);
                return Ok(Piece { is_first, buffer, length, end: End::Record });
            }
            if target > MAX_ROW_BYTES {
                return Ok(Piece { is_first, buffer, length: 0, end: End::TooLong });
            }
            target = (2 * target).min(MAX_ROW_BYTES + 1);
        }
    }
}
