//! Targets with their weights and offsets, and the sums from which the best constants follow.

use crate::kernels::{dispatch, dot, exp, sum};
use crate::rows::Block;

/// One target per row. `weights` and `offsets` may be empty, as in a [`Block`].
#[derive(Clone, Copy)]
pub(super) struct WeightedTargets<'a> {
    pub targets: &'a [f64],
    pub weights: &'a [f64],
    pub offsets: &'a [f64],
}

impl<'a> From<Block<'a>> for WeightedTargets<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { targets: block.targets, weights: block.weights, offsets: block.offsets }
    }
}

impl WeightedTargets<'_> {
    pub fn weight(self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    pub fn total_weight(self) -> f64 {
        if self.weights.is_empty() { self.targets.len() as f64 } else { sum(self.weights) }
    }

    /// The weighted mean of one value per row.
    pub fn compute_mean(self, values: &[f64]) -> f64 {
        (if self.weights.is_empty() { sum(values) } else { dot(self.weights, values) }) / self.total_weight()
    }

    /// The weighted sum of `function(target)` over the rows with a positive weight.
    pub fn compute_sum(self, function: impl Fn(f64) -> f64) -> f64 {
        let active_rows = (0..self.targets.len()).filter(|&row| self.weight(row) > 0.0);
        active_rows.map(|row| self.weight(row) * function(self.targets[row])).sum()
    }

    /// `function(target, offset)` of each row, or 0 where the weight is 0. Requires one offset per row.
    #[inline(always)]
    pub fn map_rows(self, function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let mut values = vec![0.0; self.targets.len()];
        dispatch!(|_| {
            for ((value, &target), &offset) in values.iter_mut().zip(self.targets).zip(self.offsets) {
                *value = function(target, offset);
            }
            for (value, &weight) in values.iter_mut().zip(self.weights) {
                *value = if weight > 0.0 { *value } else { 0.0 };
            }
        });
        values
    }

    /// `value` if it is positive, and otherwise half a row's fraction, so that its logarithm is finite.
    pub fn ensure_positive(self, value: f64) -> f64 {
        if value > 0.0 { value } else { 0.5 / self.targets.len() as f64 }
    }

    /// The constant that minimises the Tweedie deviance of `power` under the log link. Squared error has the power
    /// 0, Poisson 1 and Gamma 2.
    pub fn compute_log_link_constant(self, power: f64) -> f64 {
        if self.offsets.is_empty() {
            return self.ensure_positive(self.compute_mean(self.targets)).ln();
        }
        // Centring the offsets keeps their exponentials in range.
        let centre = self.compute_mean(self.offsets);
        let numerators = self.map_rows(|target, offset| target * exp((1.0 - power) * (offset - centre)));
        let denominators = self.map_rows(|_, offset| exp((2.0 - power) * (offset - centre)));
        self.ensure_positive(self.compute_mean(&numerators) / self.compute_mean(&denominators)).ln() - centre
    }
}
