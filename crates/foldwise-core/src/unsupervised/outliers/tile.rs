//! A few rows, transformed and laid across the SIMD lanes.

use super::{MixedColumns, OutlierModel};
use crate::kernels::{dispatch, ln};

pub(super) const LANES: usize = 32;
/// Larger standardised values are clamped, so that their squares are finite.
const MAX_MAGNITUDE: f64 = 1e100;

/// One value per row of a tile.
pub(super) type Strip = [f64; LANES];

pub(super) struct Tile {
    pub row_count: usize,
    /// The transformed numeric columns, with 0 where missing.
    pub numbers: Vec<Strip>,
    /// For each categorical column, the index among the levels of all columns. It is valid even where missing.
    pub levels: Vec<[u32; LANES]>,
    /// For each numeric and then each categorical column, 1 where it is present and otherwise 0.
    pub masks: Vec<Strip>,
    /// The numeric columns that have a missing value.
    pub incomplete_columns: Vec<usize>,
    /// Each row's number of missing numbers.
    pub missing_counts: [usize; LANES],
}

impl Tile {
    pub fn load(model: &OutlierModel, columns: &MixedColumns<'_>, first_row: usize) -> Self {
        let row_count = LANES.min(columns.row_count - first_row);
        let load_strip = |values: &&[f64]| {
            let mut strip = [0.0; LANES];
            strip[..row_count].copy_from_slice(&values[first_row..][..row_count]);
            strip
        };
        let mut numbers: Vec<Strip> = columns.numbers.iter().chain(&columns.levels).map(load_strip).collect();
        let masks: Vec<Strip> = numbers.iter().map(|strip| strip.map(|value| f64::from(!value.is_nan()))).collect();
        let mut levels = Vec::with_capacity(model.level_counts.len());
        let mut first_level = 0;
        for (strip, &level_count) in numbers.drain(model.centers.len()..).zip(&model.level_counts) {
            levels.push(strip.map(|level| first_level + level as u32));
            first_level += level_count as u32;
        }
        dispatch!(|_| for (column, strip) in numbers.iter_mut().enumerate() {
            let center = model.centers[column];
            let inverse_scale = model.scales[column].recip();
            for value in strip {
                let standardized = if value.is_nan() { 0.0 } else { (*value - center) * inverse_scale };
                let magnitude = if standardized.abs() < MAX_MAGNITUDE { standardized.abs() } else { MAX_MAGNITUDE };
                *value = ln(magnitude + (magnitude * magnitude + 1.0).sqrt()).copysign(standardized);
            }
        });
        let incomplete_columns: Vec<usize> =
            (0..numbers.len()).filter(|&column| masks[column].contains(&0.0)).collect();
        let count_missing =
            |lane: usize| incomplete_columns.iter().filter(|&&column| masks[column][lane] == 0.0).count();
        let missing_counts = std::array::from_fn(count_missing);
        Self { row_count, numbers, levels, masks, incomplete_columns, missing_counts }
    }
}
