//! Chunks in a temporary file that has no name, so that it is private and gone after any exit.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use positioned_io::{RandomAccessFile, ReadAt, WriteAt};

use super::Chunk;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct SpillFile {
    file: RandomAccessFile,
    end: AtomicU64,
}

/// Where a packed chunk lies in the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    start: u64,
    length: usize,
}

/// The error for a temporary file that cannot be written or read.
pub(super) fn temporary_file_error(cause: io::Error) -> Error {
    Error::io(format!("a temporary file in {} (set TMPDIR to move it)", std::env::temp_dir().display()), cause)
}

impl SpillFile {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().and_then(RandomAccessFile::try_new).map_err(temporary_file_error)?;
        Ok(Self { file, end: AtomicU64::new(0) })
    }

    pub fn write(&self, chunk: &Chunk) -> Result<Extent> {
        let bytes = chunk.pack(Vec::new()).map_err(temporary_file_error)?;
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        (&self.file).write_all_at(start, &bytes).map_err(temporary_file_error)?;
        Ok(Extent { start, length: bytes.len() })
    }

    pub fn read(&self, Extent { start, length }: Extent) -> Result<Chunk> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(start, &mut bytes).map_err(temporary_file_error)?;
        Chunk::unpack(&bytes).map_err(temporary_file_error)
    }
}
