//! Features checked, scaled and converted to `f32`: the part of the encoding that has no trained parameters.

use super::{FeatureEncoder, MissingValuePolicy, NetworkParts};
use crate::kernels::{Panel, dispatch};
use crate::rows::Matrix;
use crate::{Error, Result, pool};

/// The number of `f64` cells that are converted at a time.
const CHUNK_CELL_COUNT: usize = 1 << 13;

#[derive(Clone, Copy)]
pub(super) struct SparseEntry {
    /// Counted from the first sparse feature.
    pub index: u32,
    pub value: f32,
}

/// Row-major scaled features. A missing number is NaN, and a missing level is the index `level_count`.
pub(super) struct ScaledFeatures {
    dense_count: usize,
    dense_values: Vec<f32>,
    sparse_starts: Vec<usize>,
    sparse_entries: Vec<SparseEntry>,
}

impl ScaledFeatures {
    #[inline]
    pub fn dense_row(&self, row: usize) -> &[f32] {
        &self.dense_values[row * self.dense_count..][..self.dense_count]
    }

    #[inline]
    pub fn sparse_row(&self, row: usize) -> &[SparseEntry] {
        self.sparse_starts.get(row + 1).map_or(&[], |&end| &self.sparse_entries[self.sparse_starts[row]..end])
    }
}

/// The encoders' constants as one array per field, so that the loop over a row's features vectorises.
pub(super) struct FeatureScaler<'a> {
    network: &'a NetworkParts,
    /// One per feature, dense or sparse.
    centers: Vec<f64>,
    scales: Vec<f64>,
    inverse_clip_limits: Vec<f64>,
    allows_nan: Vec<bool>,
    has_clipping: bool,
    /// The index and the level count of each categorical feature.
    level_counts: Vec<(usize, usize)>,
}

impl<'a> FeatureScaler<'a> {
    pub fn new(network: &'a NetworkParts) -> Self {
        let dense_count = network.encoders.len();
        let mut scaler = Self {
            network,
            centers: vec![0.0; network.feature_count()],
            scales: vec![0.0; dense_count],
            inverse_clip_limits: vec![0.0; dense_count],
            allows_nan: vec![true; dense_count],
            has_clipping: false,
            level_counts: Vec::new(),
        };
        for (index, encoder) in network.encoders.iter().enumerate() {
            match encoder {
                FeatureEncoder::Numeric(encoder) => {
                    scaler.centers[index] = encoder.center;
                    scaler.scales[index] = encoder.scale;
                    scaler.inverse_clip_limits[index] = encoder.clip_limit.map_or(0.0, f64::recip);
                    scaler.allows_nan[index] = encoder.missing_values != MissingValuePolicy::Reject;
                    scaler.has_clipping |= encoder.clip_limit.is_some();
                }
                FeatureEncoder::Categorical(encoder) => scaler.level_counts.push((index, encoder.level_count)),
            }
        }
        scaler
    }

    /// Converts the given `rows` of `x`, whose split into dense and sparse features need not be the network's.
    pub fn scale_rows(&self, x: Matrix<'_>, rows: &[u32]) -> Result<ScaledFeatures> {
        x.check_feature_count(self.network.feature_count())?;
        let dense_count = self.network.encoders.len();
        let mut features = ScaledFeatures {
            dense_count,
            dense_values: vec![0.0; rows.len() * dense_count],
            sparse_starts: vec![0],
            sparse_entries: Vec::new(),
        };
        let has_same_split = x.dense_count() == dense_count;
        let column_count = if has_same_split { dense_count } else { x.feature_count() };
        let mut centered = Panel::<f64>::zeros(0, column_count);
        let chunk_size = CHUNK_CELL_COUNT.div_ceil(column_count.max(1));
        for (chunk_index, chunk) in rows.chunks(chunk_size).enumerate() {
            pool::checkpoint()?;
            if has_same_split {
                x.load(chunk, &self.centers[..dense_count], &mut centered, 0);
            } else {
                x.load_densified(chunk, &self.centers, &mut centered);
            }
            for (index, &row) in chunk.iter().enumerate() {
                let row = row as usize;
                let (dense_values, remaining_values) = centered.row(index).split_at(dense_count);
                let output =
                    &mut features.dense_values[(chunk_index * chunk_size + index) * dense_count..][..dense_count];
                let mut is_valid = self.scale_numbers(dense_values, output);
                if self.network.sparse_feature_count > 0 {
                    let (indices, values) =
                        x.sparse().filter(|_| has_same_split).map_or_default(|sparse| sparse.row(row));
                    let stored = indices.iter().copied().zip(values);
                    for (index, &value) in stored.chain((0..).zip(remaining_values)).filter(|entry| *entry.1 != 0.0) {
                        is_valid &= (value as f32).is_finite();
                        features.sparse_entries.push(SparseEntry { index, value: value as f32 });
                    }
                    features.sparse_starts.push(features.sparse_entries.len());
                }
                if !is_valid {
                    return Err(self.explain_invalid_row(x, row));
                }
                self.convert_levels(dense_values, output, row)?;
            }
        }
        Ok(features)
    }

    /// Returns whether every value is finite in `f32`, or an allowed NaN.
    fn scale_numbers(&self, centered: &[f64], output: &mut [f32]) -> bool {
        dispatch!(|_| {
            let inputs = centered.iter().zip(&self.scales).zip(&self.inverse_clip_limits);
            if self.has_clipping {
                for (output, ((value, scale), inverse_limit)) in output.iter_mut().zip(inputs) {
                    // The clamp keeps the square finite.
                    let scaled = (value * scale).clamp(-1e100, 1e100);
                    *output = (scaled / (1.0 + (scaled * inverse_limit).powi(2)).sqrt()) as f32;
                }
            } else {
                for (output, ((value, scale), _)) in output.iter_mut().zip(inputs) {
                    *output = (value * scale) as f32;
                }
            }
            let mut is_valid = true;
            for ((value, output), &allows_nan) in centered.iter().zip(&*output).zip(&self.allows_nan) {
                is_valid &= (value.is_finite() & output.is_finite()) | (value.is_nan() & allows_nan);
            }
            is_valid
        })
    }

    fn convert_levels(&self, values: &[f64], output: &mut [f32], row: usize) -> Result<()> {
        for &(column, level_count) in &self.level_counts {
            let value = values[column];
            let level = value as usize;
            output[column] = match level {
                _ if value.is_nan() => level_count,
                _ if level as f64 != value => return Err(Error::InvalidLevel { row, column, value }),
                _ if level < level_count => level,
                _ => level_count + 1,
            } as f32;
        }
        Ok(())
    }

    fn explain_invalid_row(&self, x: Matrix<'_>, row: usize) -> Error {
        let mut cells = (0..x.feature_count()).map(|column| (column, x.get(row, column)));
        cells
            .find(|&(column, value)| {
                value.is_infinite() || (value.is_nan() && self.allows_nan.get(column) != Some(&true))
            })
            .map_or(Error::SinglePrecisionOverflow { row }, |(column, value)| Error::NotFinite {
                input: "X",
                row,
                column,
                value,
            })
    }
}
