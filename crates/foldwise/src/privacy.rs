//! Disclosure control: the minimum number of rows behind any level, cell, center or quantile that is published.

use serde::{Deserialize, Serialize};

/// The fewest rows that a summary, a report, a cluster center or a mixture component may describe.
pub const MIN_DISCLOSED_COUNT: usize = 5;

/// Whether a level, cell or group of `row_count` rows may be named or described.
pub fn is_disclosable(row_count: usize) -> bool {
    row_count >= MIN_DISCLOSED_COUNT
}

/// Primary cell suppression: `row_count`, or 0 if it is below [`MIN_DISCLOSED_COUNT`].
pub fn suppress_count(row_count: usize) -> usize {
    if is_disclosable(row_count) { row_count } else { 0 }
}

/// A quantile of ascending values that is no single row's value.
///
/// It is top- and bottom-coded, so at least [`MIN_DISCLOSED_COUNT`] values lie at or beyond it on each side. It is
/// exact if that many rows share it, and otherwise the number with the fewest digits among its neighbouring values.
/// It is `None` if there are too few values for either.
///
/// ```
/// use foldwise::privacy::compute_masked_quantile;
///
/// let mut values: Vec<f64> = (0..99).map(|index| 0.37 + f64::from(index)).collect();
/// values.push(98_765.43);
/// assert_eq!(compute_masked_quantile(&values, 0.5), Some(50.0));
/// assert_eq!(compute_masked_quantile(&values, 1.0), Some(95.0));
/// ```
pub fn compute_masked_quantile(sorted_values: &[f64], fraction: f64) -> Option<f64> {
    let last_index = sorted_values.len().checked_sub(1)?;
    let margin = (MIN_DISCLOSED_COUNT - 1).min(last_index / 2);
    let rank = ((fraction * last_index as f64).round() as usize).clamp(margin, last_index - margin);
    let value = sorted_values[rank];
    let tie_count =
        sorted_values.partition_point(|&other| other <= value) - sorted_values.partition_point(|&other| other < value);
    if is_disclosable(tie_count) {
        return Some(value);
    }
    if sorted_values.len() < 2 * MIN_DISCLOSED_COUNT {
        return None;
    }
    let inner = &sorted_values[margin..=last_index - margin];
    let window_length = MIN_DISCLOSED_COUNT.min(inner.len());
    let start = (rank - margin).saturating_sub(window_length / 2).min(inner.len() - window_length);
    Some(round_within(value, inner[start], inner[start + window_length - 1]))
}

/// One of the ascending values, masked as the quantile at its rank is.
pub fn mask_value(sorted_values: &[f64], value: f64) -> Option<f64> {
    let rank = sorted_values.partition_point(|&other| other < value);
    compute_masked_quantile(sorted_values, rank as f64 / sorted_values.len().saturating_sub(1).max(1) as f64)
}

/// The masked minimum and maximum of ascending values: see [`compute_masked_quantile`]. Only the first and the last
/// [`TAIL_LENGTH`] values are read, so the others may be left out.
pub fn compute_masked_range(sorted_values: &[f64]) -> Option<(f64, f64)> {
    let (low, high) = compute_masked_quantile(sorted_values, 0.0).zip(compute_masked_quantile(sorted_values, 1.0))?;
    Some((low.min(high), high.max(low)))
}

/// Widens a range to multiples of a power of ten of about a tenth of its width, for limits that must cover every row.
pub fn round_range_outward((low, high): (f64, f64)) -> (f64, f64) {
    let step = 10f64.powi((0.5 * (high - low)).log10().floor().clamp(-300.0, 300.0) as i32);
    let rounded = ((low / step).floor() * step, (high / step).ceil() * step);
    if high > low && (rounded.1 - rounded.0).is_finite() {
        (rounded.0.min(low), rounded.1.max(high))
    } else {
        (low, high)
    }
}

/// The number of values at each end that [`compute_masked_range`] depends on.
pub const TAIL_LENGTH: usize = 2 * MIN_DISCLOSED_COUNT - 1;

/// The [`TAIL_LENGTH`] smallest and largest values of a stream.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tails(Vec<f64>);

impl Tails {
    /// Ignores NaN.
    pub fn add_values(&mut self, values: &[f64]) {
        let (mut low, mut high) = self.get_bounds();
        for group in values.chunks(8) {
            // Without an early exit, the comparisons vectorise.
            if !group.iter().fold(false, |any, &value| any | (value < low) | (value > high)) {
                continue;
            }
            for &value in group {
                if value < low || value > high {
                    if self.0.len() == 2 * TAIL_LENGTH {
                        self.0.remove(TAIL_LENGTH - usize::from(value < low));
                    }
                    self.0.insert(self.0.partition_point(|&other| other < value), value);
                    (low, high) = self.get_bounds();
                }
            }
        }
    }

    /// The values that a new one must be below or above.
    fn get_bounds(&self) -> (f64, f64) {
        if self.0.len() < 2 * TAIL_LENGTH {
            return (f64::INFINITY, f64::NEG_INFINITY);
        }
        (self.0[TAIL_LENGTH - 1], self.0[TAIL_LENGTH])
    }

    pub fn as_sorted(&self) -> &[f64] {
        &self.0
    }
}

/// The multiple of the largest power of ten in `low..=high` that is nearest to `value`.
fn round_within(value: f64, low: f64, high: f64) -> f64 {
    let max_exponent = low.abs().max(high.abs()).log10().ceil().clamp(-280.0, 300.0) as i32;
    let list_multiples = |exponent: i32| {
        let power = 10f64.powi(exponent.abs());
        // Dividing by an exact power gives the nearest float to a decimal fraction.
        let scale = |number: f64, is_up: bool| if is_up { number * power } else { number / power };
        let units = scale(value, exponent < 0);
        [units.round(), units.floor(), units.ceil()].map(|units| scale(units, exponent >= 0) + 0.0)
    };
    let mut multiples = (max_exponent - 17..=max_exponent).rev().flat_map(list_multiples);
    multiples.find(|multiple| (low..=high).contains(multiple)).unwrap_or(value)
}
