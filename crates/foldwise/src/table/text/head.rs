//! The first lines of a text file, by which its layout is judged.

use std::io::{self, Read};

use memchr::{memchr_iter, memchr2_iter, memrchr2};

use crate::table::MAX_ROW_BYTES;

/// The lines, apart from comments and empty ones, that are enough to judge by.
const LINES: usize = 100;
/// Past this many bytes, a few lines must do.
const BYTES: usize = 1 << 20;

pub struct Head {
    /// Whole lines, of which the last may end inside quotes.
    pub bytes: Vec<u8>,
    pub is_whole_file: bool,
}

impl Head {
    /// Reads `more_lines` beyond the usual number.
    pub fn read(mut stream: impl Read, more_lines: usize) -> io::Result<Self> {
        let mut bytes = Vec::new();
        loop {
            let step = bytes.len().max(16 << 10);
            let is_whole_file = stream.by_ref().take(step as u64).read_to_end(&mut bytes)? < step;
            let length = match enough(&bytes, more_lines) {
                // After an odd number of quotes, all those lines may belong to one cell.
                Some(length) if memchr_iter(b'"', &bytes[..length]).count().is_multiple_of(2) => length,
                _ if is_whole_file => return Ok(Self { bytes, is_whole_file }),
                Some(_) if bytes.len() <= 2 * BYTES => continue,
                None if bytes.len() <= MAX_ROW_BYTES => continue,
                _ => memrchr2(b'\n', b'\r', &bytes).map_or(0, |end| end + 1),
            };
            bytes.truncate(length);
            return Ok(Self { bytes, is_whole_file: false });
        }
    }

    /// Whether control characters are too common for text.
    pub fn is_binary(&self) -> bool {
        let start = &self.bytes[..self.bytes.len().min(4096)];
        start.iter().filter(|byte| matches!(byte, 0..9 | 14..26)).count() > 4 + start.len() / 16
    }
}

/// The length of enough lines, if `bytes` has them.
fn enough(bytes: &[u8], more_lines: usize) -> Option<usize> {
    let starts = memchr2_iter(b'\n', b'\r', bytes).map(|end| end + 1);
    let starts = starts.filter(|&start| bytes.get(start).is_some_and(|byte| !b"#\r\n".contains(byte)));
    let mut starts = starts.skip(more_lines).enumerate();
    starts.find(|&(lines, start)| lines >= LINES || (lines >= 8 && start > BYTES)).map(|(_, start)| start)
}
