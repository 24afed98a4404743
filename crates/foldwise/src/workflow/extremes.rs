//! Outer fences around each numeric variable, beyond which a value would dominate a mean or a variance.

use foldwise_core::pool;
use foldwise_core::stats::select_trimmed_range;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::Frame;
use crate::features::clamp_value;
use crate::privacy::MIN_DISCLOSED_COUNT;

/// Fewer values give no reliable range.
const MIN_VALUE_COUNT: usize = 20;
/// If more rows than this fraction have an extreme value, as in wide heavy-tailed tables, values are clamped instead.
const MAX_EXCLUDED_FRACTION: f64 = 0.05;
/// A second round finds the values that more extreme ones masked.
const ROUND_COUNT: usize = 2;

/// The range outside which one variable's values are extreme.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Fence {
    pub variable: usize,
    pub range: (f64, f64),
}

impl Fence {
    /// Whether `value` is extreme. A missing value is not.
    pub fn excludes(self, value: f64) -> bool {
        value < self.range.0 || value > self.range.1
    }
}

/// The fences of a table's numbers, and how a fit treats a row with a value beyond one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fences {
    pub fences: Vec<Fence>,
    /// Whether the row is left out. Otherwise the value is clamped.
    pub excludes_rows: bool,
}

impl Fences {
    /// Each fence lies one trimmed range beyond that range, and further in a small sample. The range leaves out
    /// `tail_fraction` of the values at each end, and at least as many as are too few to disclose.
    pub fn estimate(frame: &Frame<'_>, variables: &[usize], tail_fraction: f64) -> Self {
        let estimate_fence = |&variable: &usize| {
            let mut values: Vec<f64> = frame.values[variable].iter().copied().filter(|value| !value.is_nan()).collect();
            let mut fence = None;
            for _ in 0..ROUND_COUNT {
                let Some(range) = estimate_range(&mut values, tail_fraction) else { break };
                let current = *fence.insert(Fence { variable, range });
                let count = values.len();
                values.retain(|&value| !current.excludes(value));
                if values.len() == count {
                    break;
                }
            }
            fence
        };
        let fences = pool::install(|| variables.par_iter().filter_map(estimate_fence).collect());
        let mut result = Self { fences, excludes_rows: true };
        let extreme_count = result.mark_extreme_rows(frame).into_iter().filter(|&is_extreme| is_extreme).count();
        result.excludes_rows =
            extreme_count < MIN_DISCLOSED_COUNT.max((MAX_EXCLUDED_FRACTION * frame.row_count as f64) as usize);
        result
    }

    /// For each row, whether it has an extreme value.
    pub fn mark_extreme_rows(&self, frame: &Frame<'_>) -> Vec<bool> {
        let mut marks = vec![false; frame.row_count];
        for fence in &self.fences {
            for (mark, &value) in marks.iter_mut().zip(frame.values[fence.variable].iter()) {
                *mark |= fence.excludes(value);
            }
        }
        marks
    }

    /// Clamps the extreme values, and sets their rows' weights to 0 if those are left out. Returns the number of such
    /// rows of positive weight.
    pub fn apply(&self, frame: &mut Frame<'_>, weights: &mut [f64]) -> usize {
        let mut extreme_count = 0;
        for (weight, is_extreme) in weights.iter_mut().zip(self.mark_extreme_rows(frame)) {
            extreme_count += usize::from(is_extreme && *weight > 0.0);
            if is_extreme && self.excludes_rows {
                *weight = 0.0;
            }
        }
        for fence in &self.fences {
            let values = &mut frame.values[fence.variable];
            if values.iter().any(|&value| fence.excludes(value)) {
                *values = values.iter().map(|&value| clamp_value(value, fence.range)).collect();
            }
        }
        extreme_count
    }
}

/// Reorders `values`.
fn estimate_range(values: &mut [f64], tail_fraction: f64) -> Option<(f64, f64)> {
    if values.len() < MIN_VALUE_COUNT {
        return None;
    }
    let min_trimmed_count = MIN_DISCLOSED_COUNT - 1;
    let trimmed_count = min_trimmed_count.max((tail_fraction * values.len() as f64) as usize);
    let (mut low, mut high) = select_trimmed_range(values, trimmed_count)?;
    if low == high {
        // The other values of a nearly constant column are all that it has to say.
        (low, high) = select_trimmed_range(values, min_trimmed_count)?;
    }
    if low == high {
        return Some((low, high));
    }
    let margin = (high - low) * (1.0 + 100.0 / values.len() as f64);
    // A model stores its fences, from which `low` and `high` must not follow.
    let step = (margin / 4.0).log2().floor().exp2();
    Some((((low - margin) / step).floor() * step, ((high + margin) / step).ceil() * step))
}
