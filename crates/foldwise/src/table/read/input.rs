//! Bytes that can be read many times and from many threads, whether they came from a file or a pipe.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use positioned_io::{ReadAt, Size, SizeCursor};
use tempfile::{SpooledData, SpooledTempFile};

use crate::table::spill::temporary_file_error;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub length: u64,
    bytes: Arc<dyn ReadAt + Send + Sync>,
    /// The path of an ordinary file, and when it was last changed.
    origin: Option<(PathBuf, Option<SystemTime>)>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::from_pipe("standard input".to_owned(), io::stdin().lock());
        }
        let name = path.display().to_string();
        let fail = |cause| Error::io(path.display(), cause);
        let file = File::open(path).map_err(fail)?;
        let metadata = file.metadata().map_err(fail)?;
        if !metadata.is_file() {
            return Self::from_pipe(name, file);
        }
        let bytes = Arc::new(file);
        Ok(Self { name, length: metadata.len(), bytes, origin: Some((path.to_owned(), metadata.modified().ok())) })
    }

    /// Somewhere to collect bytes: in memory while they are few, then in a temporary file.
    pub fn spool() -> SpooledTempFile {
        SpooledTempFile::new(8 << 20)
    }

    pub fn from_spool(name: String, spool: SpooledTempFile) -> Result<Self> {
        let (length, bytes): (_, Arc<dyn ReadAt + Send + Sync>) = match spool.into_inner() {
            SpooledData::InMemory(cursor) => (cursor.get_ref().len() as u64, Arc::new(cursor.into_inner())),
            SpooledData::OnDisk(file) => (file.metadata().map_err(temporary_file_error)?.len(), Arc::new(file)),
        };
        Ok(Self { name, length, bytes, origin: None })
    }

    fn from_pipe(name: String, mut pipe: impl Read) -> Result<Self> {
        let (mut spool, mut buffer) = (Self::spool(), Vec::new());
        while pipe.by_ref().take(1 << 20).read_to_end(&mut buffer).map_err(|cause| Error::io(&name, cause))? > 0 {
            foldwise_core::pool::checkpoint()?;
            io::Write::write_all(&mut spool, &buffer).map_err(temporary_file_error)?;
            buffer.clear();
        }
        Self::from_spool(name, spool)
    }

    pub fn reader(&self) -> SizeCursor<Self> {
        SizeCursor::new(self.clone())
    }

    /// The first few bytes, which tell the format.
    pub fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.reader().take(8).read_to_end(&mut start).map_err(|cause| Error::io(&self.name, cause))?;
        Ok(start)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let Some((path, modified)) = &self.origin else { return Ok(()) };
        if fs::metadata(path).is_ok_and(|now| now.len() != self.length || now.modified().ok() != *modified) {
            return Err(Error::file(
                &self.name,
                "the file changed while it was being read. Try again once it is complete.",
            ));
        }
        Ok(())
    }
}

impl ReadAt for Input {
    /// Stops at the length that the file had at first, so that a growing file cannot be read for ever.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.length.saturating_sub(position).min(buffer.len() as u64) as usize;
        if wanted == 0 { Ok(0) } else { self.bytes.read_at(position, &mut buffer[..wanted]) }
    }
}

impl Size for Input {
    fn size(&self) -> io::Result<Option<u64>> {
        Ok(Some(self.length))
    }
}
