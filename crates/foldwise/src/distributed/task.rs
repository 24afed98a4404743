//! An executor's share of one scan.

use foldwise_core::pool;
use serde::de::DeserializeOwned;

use super::registry;
use crate::Result;
use crate::data::Scan;
use crate::data::remote::message::{BlockPlace, Partial, ScanRequest, decode, decode_start, encode, fault, garbled};
use crate::table::Chunk;

/// Runs the scan that a request names on some blocks, or merges the answers of other tasks.
pub struct Task {
    scan: Box<dyn AnyScan>,
    starts: Vec<usize>,
}

impl Task {
    /// `request` comes from [`Cluster::scan`](super::Cluster::scan).
    pub fn new(request: &[u8]) -> Result<Self> {
        let ScanRequest { name, scan, starts } = decode(request)?;
        let start = registry::find(&name).ok_or_else(|| fault(format!("executors cannot run the scan {name:?}")))?;
        Ok(Self { scan: start(&scan)?, starts })
    }

    /// Adds a block from a [`Packer`](super::Packer). A partition's blocks must come in their order.
    pub fn add(&mut self, block: &[u8]) -> Result<()> {
        let (BlockPlace { partition, first_row }, packed) = decode_start(block)?;
        let start = self.starts.get(partition).ok_or_else(|| fault(format!("partition {partition} is new")))?;
        pool::install(|| self.scan.add(&Chunk::unpack(packed).map_err(garbled)?, start + first_row))
    }

    /// The answer for the blocks so far.
    pub fn answer(&self) -> Result<Vec<u8>> {
        self.scan.answer()
    }

    /// One answer in place of several, which should be those of neighbouring partitions.
    pub fn merge(&self, answers: &[&[u8]]) -> Result<Vec<u8>> {
        self.scan.merge(answers)
    }
}

/// A scan under way, whatever its type.
pub trait AnyScan: Send {
    fn add(&mut self, chunk: &Chunk, first_row: usize) -> Result<()>;
    fn answer(&self) -> Result<Vec<u8>>;
    fn merge(&self, answers: &[&[u8]]) -> Result<Vec<u8>>;
}

struct Running<S: Scan> {
    scan: S,
    so_far: Partial<S::Output>,
}

/// Starts the scan that was sent as these bytes.
pub fn start<S: Scan + DeserializeOwned + Send + 'static>(bytes: &[u8]) -> Result<Box<dyn AnyScan>> {
    let scan: S = decode(bytes)?;
    Ok(Box::new(Running { so_far: Partial::empty(&scan), scan }))
}

impl<S: Scan + Send> AnyScan for Running<S> {
    fn add(&mut self, chunk: &Chunk, first_row: usize) -> Result<()> {
        self.so_far.count(first_row, chunk.rows);
        self.scan.add(&mut self.so_far.output, chunk, first_row)
    }

    fn answer(&self) -> Result<Vec<u8>> {
        encode(&self.so_far)
    }

    fn merge(&self, answers: &[&[u8]]) -> Result<Vec<u8>> {
        encode(&Partial::merged(&self.scan, answers.iter().copied())?)
    }
}
