//! What the driver and the executors say to each other.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::Scan;
use crate::table::{ReadOptions, Readings};
use crate::{Error, Result};

/// Messages do not describe themselves, so both ends must be the same release.
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct PackRequest {
    pub name: String,
    pub options: ReadOptions,
    pub readings: Option<Readings>,
}

#[derive(Serialize, Deserialize)]
pub struct ScanRequest {
    pub name: String,
    pub scan: Vec<u8>,
    /// The position of each partition's first row.
    pub starts: Vec<usize>,
}

/// What comes before the packed chunk in a block.
#[derive(Serialize, Deserialize)]
pub struct BlockPlace {
    pub partition: usize,
    /// Counted within the partition.
    pub first_row: usize,
}

/// A scan's output for some of the rows.
#[derive(Serialize, Deserialize)]
pub struct Partial<Output> {
    pub first_row: usize,
    pub rows: usize,
    pub output: Output,
}

impl<Output: DeserializeOwned> Partial<Output> {
    pub fn empty(scan: &impl Scan<Output = Output>) -> Self {
        Self { first_row: usize::MAX, rows: 0, output: scan.empty() }
    }

    /// Merges answers in the order of their rows, so that it does not matter which task finished first.
    pub fn merged<'a>(scan: &impl Scan<Output = Output>, answers: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut ordered = answers.map(|answer| Ok((decode(answer)?, answer))).collect::<Result<Vec<(usize, _)>>>()?;
        ordered.sort_by_key(|&(first_row, _)| first_row);
        let mut total = Self::empty(scan);
        for (_, answer) in ordered {
            let later: Self = decode(answer)?;
            total.count(later.first_row, later.rows);
            scan.merge(&mut total.output, later.output);
        }
        Ok(total)
    }

    pub fn count(&mut self, first_row: usize, rows: usize) {
        self.first_row = self.first_row.min(first_row);
        self.rows += rows;
    }
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(&(VERSION, value)).map_err(garbled)
}

/// Reads a message, or its first fields.
pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    Ok(decode_start(message)?.0)
}

/// Reads a message, and returns the bytes after it too.
pub fn decode_start<T: DeserializeOwned>(message: &[u8]) -> Result<(T, &[u8])> {
    let (version, rest): (&str, _) = postcard::take_from_bytes(message).map_err(garbled)?;
    if version != VERSION {
        return Err(fault(format!("it mixes foldwise {version} and {VERSION}. Install one version on every machine.")));
    }
    postcard::take_from_bytes(rest).map_err(garbled)
}

pub fn garbled(cause: impl std::fmt::Display) -> Error {
    fault(format!("a message cannot be read ({cause}). Install the same build of foldwise on every machine."))
}

pub fn fault(message: String) -> Error {
    Error::file("the cluster", message)
}
