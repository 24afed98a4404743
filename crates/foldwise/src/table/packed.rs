//! A chunk as compact bytes, for a temporary file or a cluster's cache.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Cells, Chunk, Kind, Levels};

/// Stands for NaN among scaled integers.
const MISSING: i32 = i32::MIN;

#[derive(Serialize, Deserialize)]
enum Packing<'a> {
    Floats,
    /// Integers to divide by a power of ten. Most numbers that were typed as decimals fit, exactly.
    Scaled(f64),
    Codes(#[serde(borrow)] Vec<&'a str>),
}

impl Chunk {
    /// Appends the number of rows, each column's kind and packing, and then the cells.
    pub(crate) fn pack(&self, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut words = Vec::with_capacity(2 * self.rows * self.columns.len());
        let packings: Vec<_> = self.columns.iter().map(|cells| (cells.kind(), pack(cells, &mut words))).collect();
        postcard::to_extend(&(self.rows, packings), &mut bytes).map_err(io::Error::other)?;
        bytes.extend_from_slice(bytemuck::cast_slice(&words));
        Ok(bytes)
    }

    /// The chunk that was packed, bit for bit.
    pub(crate) fn unpack(bytes: &[u8]) -> io::Result<Self> {
        let ((rows, packings), mut rest) =
            postcard::take_from_bytes::<(usize, Vec<(Kind, Packing<'_>)>)>(bytes).map_err(io::Error::other)?;
        let unpack = |(kind, packing)| {
            let length = rows.saturating_mul(if matches!(packing, Packing::Floats) { 8 } else { 4 });
            let cells = rest.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
            let words = cells.as_chunks().0.iter();
            let values: Vec<f64> = match packing {
                Packing::Floats => cells.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect(),
                Packing::Scaled(scale) => words.map(|&word| unscale(i32::from_ne_bytes(word), scale)).collect(),
                Packing::Codes(names) => {
                    let codes = words.map(|&word| u32::from_ne_bytes(word)).collect();
                    return Ok(Cells::Levels(Levels { codes, names: names.into_iter().map(Into::into).collect() }));
                }
            };
            Ok(Cells::from_values(kind, values.into()))
        };
        Ok(Self { rows, columns: packings.into_iter().map(unpack).collect::<io::Result<_>>()? })
    }
}

fn pack<'a>(cells: &'a Cells, words: &mut Vec<i32>) -> Packing<'a> {
    let values = match cells {
        Cells::Numbers(values) | Cells::Dates(values) => values,
        Cells::Levels(levels) => {
            words.extend_from_slice(bytemuck::cast_slice(&levels.codes));
            return Packing::Codes(levels.names.iter().map(|name| &**name).collect());
        }
    };
    let survives = |value: f64, integer, scale| (unscale(integer, scale).to_bits() == value.to_bits()) | value.is_nan();
    let start = words.len();
    for scale in [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8] {
        if values.iter().take(16).all(|&value| survives(value, to_scaled(value, scale), scale)) {
            words.extend(values.iter().map(|&value| to_scaled(value, scale)));
            let pairs = values.iter().zip(&words[start..]);
            if pairs.fold(true, |all, (&value, &integer)| all & survives(value, integer, scale)) {
                return Packing::Scaled(scale);
            }
            words.truncate(start);
        }
    }
    words.extend_from_slice(bytemuck::cast_slice(values));
    Packing::Floats
}

fn to_scaled(value: f64, scale: f64) -> i32 {
    // Adding 1.5 * 2^52 leaves the rounded integer in the low bits. Unlike `round`, it vectorises on any processor.
    if value.is_nan() { MISSING } else { (value * scale + 6_755_399_441_055_744.0).to_bits() as i32 }
}

fn unscale(integer: i32, scale: f64) -> f64 {
    let value = f64::from(integer) / scale;
    if integer == MISSING { f64::NAN } else { value }
}
