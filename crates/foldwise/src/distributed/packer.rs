//! An executor's first job: from Arrow batches to blocks that are cheap to keep and to read again.

use arrow_array::RecordBatch;

use crate::Result;
use crate::data::remote::message::{BlockPlace, PackRequest, decode, encode, garbled};
use crate::table::{Chunk, PartReader};

/// Turns one partition's batches into blocks of about a megabyte.
#[derive(Debug)]
pub struct Packer {
    partition: usize,
    reader: PartReader,
}

impl Packer {
    /// `request` comes from [`Cluster::pack`](super::Cluster::pack). Partitions are numbered from 0, in the table's order.
    pub fn new(request: &[u8], partition: usize) -> Result<Self> {
        let PackRequest { name, options, readings } = decode(request)?;
        Ok(Self { partition, reader: PartReader::new(name, options, readings) })
    }

    /// The blocks of the partition's next batch.
    pub fn pack(&mut self, batch: &RecordBatch) -> Result<Vec<Vec<u8>>> {
        let mut place = BlockPlace { partition: self.partition, first_row: self.reader.report.rows };
        let block = |chunk: Chunk| {
            let start = encode(&place)?;
            place.first_row += chunk.rows;
            chunk.pack(start).map_err(garbled)
        };
        self.reader.read(batch)?.into_iter().map(block).collect()
    }

    /// What the driver must know of the batches so far. It holds no row.
    pub fn report(&self) -> Result<Vec<u8>> {
        encode(&(self.partition, &self.reader.report))
    }
}
