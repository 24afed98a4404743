//! Finds a node's best split from its cumulative histogram.
//!
//! All quantities are in quantised units. With penalised Hessians `l` and `r` on the two sides, `t = l + r` and the
//! node's gradient `g`, the gain is `t * (left_gradient - g * l / t)^2 / (l * r)` plus a constant of the node. This
//! form does not cancel, so `f32` suffices to rank features. The best feature is then searched again in `f64`.

use std::cell::RefCell;

use super::binned_tree::{BinRule, LeftBins};
use super::histogram::FeatureSlot;
use super::quantization::{MAX_SKETCH_SIZE, NodeSums, Quantizer};
use super::{GradientBoosting, LevelSet, Monotonicity};
use crate::kernels::dispatch;
use crate::kernels::histogram::{MISSING_BIN, PackedScorer, convert_to_float};
use crate::random;

/// The score of a split that violates a constraint.
const INVALID: f64 = f64::NEG_INFINITY;

/// The interval that monotonic constraints leave for a node's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bounds {
    lower: f64,
    upper: f64,
}

impl Bounds {
    pub const UNBOUNDED: Self = Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    #[inline(always)]
    pub fn clamp(self, value: f64) -> f64 {
        let value = if value < self.lower { self.lower } else { value };
        if value > self.upper { self.upper } else { value }
    }

    /// The bounds of two children with these unconstrained `values`, which meet at their clamped midpoint.
    pub fn split(self, monotonicity: Monotonicity, values: [f64; 2]) -> [Self; 2] {
        let midpoint = self.clamp(values[0]).midpoint(self.clamp(values[1]));
        let below = Self { upper: midpoint, ..self };
        let above = Self { lower: midpoint, ..self };
        match monotonicity {
            Monotonicity::Unconstrained => [self, self],
            Monotonicity::Increasing => [below, above],
            Monotonicity::Decreasing => [above, below],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SplitCandidate {
    pub gain: f64,
    pub rule: BinRule,
    pub left: NodeSums,
}

/// One tree's settings for the split search.
pub(super) struct Splitter<'a> {
    settings: &'a GradientBoosting,
    quantizer: Quantizer,
    l2_penalty: f64,
    min_count: f64,
    min_hessian: f64,
}

impl<'a> Splitter<'a> {
    pub fn new(settings: &'a GradientBoosting, quantizer: Quantizer, min_leaf_hessian: f64) -> Self {
        let min_count = settings.min_leaf_size as f64;
        let min_hessian = (min_leaf_hessian * quantizer.hessian_scale).ceil().max(1.0);
        Self {
            settings,
            quantizer,
            // The limit keeps the product of two penalised Hessians finite in `f32`.
            l2_penalty: (settings.l2_penalty * quantizer.hessian_scale).min(1e18),
            min_count,
            min_hessian: if quantizer.hessian_bits == 0 { min_hessian.max(min_count) } else { min_hessian },
        }
    }

    /// Whether a node is large enough for two children.
    pub fn can_split(&self, sums: &NodeSums) -> bool {
        sums.count as f64 >= 2.0 * self.min_count && sums.hessian as f64 >= 2.0 * self.min_hessian
    }

    /// The unconstrained Newton step of a node with one gradient.
    pub fn compute_value(&self, sums: &NodeSums) -> f64 {
        -(sums.gradients[0] as f64) / (sums.hessian as f64 + self.l2_penalty)
    }
}

/// The left sides of a sequence of candidate splits, and their gains.
struct Candidates {
    /// The fields in the order of [`Quantizer::field_count`].
    fields: [[f64; 256]; 2 + MAX_SKETCH_SIZE],
    gains: [f64; 256],
}

thread_local! {
    static CANDIDATES: RefCell<Box<Candidates>> =
        RefCell::new(Box::new(Candidates { fields: [[0.0; 256]; 2 + MAX_SKETCH_SIZE], gains: [0.0; 256] }));
}

/// The split search of one node, for which [`Splitter::can_split`] holds.
pub(super) struct NodeSplitter<'a> {
    splitter: &'a Splitter<'a>,
    sums: NodeSums,
    bounds: Bounds,
    seed: u64,
    /// The sum of both children's penalised Hessians.
    total_hessian: f64,
    /// The gain of a split whose children have equal values, which the penalty makes negative.
    base_gain: f64,
    /// A gain up to this is rounding error.
    min_gain: f64,
    packed_scorer: Option<PackedScorer>,
}

impl<'a> NodeSplitter<'a> {
    pub fn new(splitter: &'a Splitter<'a>, sums: NodeSums, bounds: Bounds, seed: u64) -> Self {
        let Splitter { quantizer, l2_penalty, settings, .. } = *splitter;
        let total_hessian = sums.hessian as f64 + 2.0 * l2_penalty;
        let squared_gradient: f64 = sums.gradients.iter().map(|&gradient| (gradient as f64).powi(2)).sum();
        let node_score = squared_gradient / (sums.hessian as f64 + l2_penalty);
        let is_packed = !quantizer.is_wide && quantizer.gradient_count == 1;
        let is_plain = is_packed && bounds == Bounds::UNBOUNDED && !settings.has_random_thresholds;
        let packed_scorer = is_plain.then(|| PackedScorer {
            count_bits: quantizer.count_bits,
            hessian_bits: quantizer.hessian_bits,
            total_count: sums.count as i32,
            total_hessian: sums.hessian as i32,
            min_count: splitter.min_count as i32,
            min_hessian: splitter.min_hessian as i32,
            l2_penalty: l2_penalty as f32,
            mean_gradient: (sums.gradients[0] as f64 / total_hessian) as f32,
        });
        let base_gain = -node_score * l2_penalty / total_hessian;
        Self { splitter, sums, bounds, seed, total_hessian, base_gain, min_gain: 1e-13 * node_score, packed_scorer }
    }

    /// The score by which features are ranked: about the best gain, with any noise. It is at most 0 for no split.
    /// `entries` starts at the feature's first word.
    pub fn score_feature(&self, slot: &FeatureSlot, entries: &[u64]) -> f64 {
        let settings = self.splitter.settings;
        let is_plain = !slot.is_categorical && settings.get_monotonicity(slot.feature) == Monotonicity::Unconstrained;
        let gain = match &self.packed_scorer {
            Some(scorer) if is_plain => {
                let entries = &entries[..slot.entry_count];
                let mut score = scorer.find_max_score(entries, [0; 3]);
                if entries[entries.len() - 1] != self.pack_sums() {
                    let missing = self.compute_missing_sums(slot, entries);
                    score = score
                        .max(scorer.find_max_score(entries, [0, 1, 2].map(|field| missing.get_field(field) as i32)));
                }
                f64::from(score) * self.total_hessian + self.base_gain
            }
            _ => self.find_split(slot, entries).map_or(0.0, |split| split.gain),
        };
        if settings.split_noise == 0.0 {
            return gain;
        }
        // The sum of four uniform 16-bit integers is close to normal.
        let bits = random::mix(!self.seed, slot.feature as u64);
        let uniform_sum: u64 = (0..4).map(|index| bits >> (16 * index) & 0xffff).sum();
        gain * (settings.split_noise * (uniform_sum as f64 / 65535.0 - 2.0) * 3f64.sqrt()).exp()
    }

    /// The node's sums as a narrow word.
    fn pack_sums(&self) -> u64 {
        let Quantizer { count_bits, hessian_bits, .. } = self.splitter.quantizer;
        let hessian = if hessian_bits == 0 { 0 } else { self.sums.hessian << count_bits };
        (self.sums.gradients[0] << (count_bits + hessian_bits) | hessian | self.sums.count).cast_unsigned()
    }

    /// The sums over the bins `0..=bin`.
    fn read_sums(&self, slot: &FeatureSlot, entries: &[u64], bin: usize) -> NodeSums {
        let quantizer = &self.splitter.quantizer;
        quantizer.collect_sums(|index| {
            let field = quantizer.get_histogram_field(index);
            field.extract(entries[field.plane * slot.entry_count + bin])
        })
    }

    /// The sums over the rows in which the feature is missing.
    pub fn compute_missing_sums(&self, slot: &FeatureSlot, entries: &[u64]) -> NodeSums {
        self.sums - self.read_sums(slot, entries, slot.entry_count - 1)
    }

    /// The feature's split with the largest gain, if any is valid and reduces the loss.
    pub fn find_split(&self, slot: &FeatureSlot, entries: &[u64]) -> Option<SplitCandidate> {
        let split = CANDIDATES.with_borrow_mut(|candidates| match slot.is_categorical {
            true => self.find_categorical_split(slot, entries, candidates),
            false => self.find_numeric_split(slot, entries, candidates),
        });
        split.filter(|split| split.gain > self.min_gain)
    }

    fn find_numeric_split(
        &self,
        slot: &FeatureSlot,
        entries: &[u64],
        candidates: &mut Candidates,
    ) -> Option<SplitCandidate> {
        let Splitter { settings, quantizer, .. } = self.splitter;
        let missing = self.compute_missing_sums(slot, entries);
        let mut best: Option<SplitCandidate> = None;
        for is_missing_left in [false, true].into_iter().take(1 + usize::from(missing.count > 0)) {
            let added = if is_missing_left { missing } else { NodeSums::default() };
            for (index, values) in candidates.fields[..quantizer.field_count()].iter_mut().enumerate() {
                let field = quantizer.get_histogram_field(index);
                let words = &entries[field.plane * slot.entry_count..][..slot.entry_count];
                let added = added.get_field(index);
                dispatch!(|_| for (value, &word) in values.iter_mut().zip(words) {
                    *value = convert_to_float(field.extract(word) + added);
                });
            }
            let max_gain = self.compute_gains(candidates, slot.entry_count, settings.get_monotonicity(slot.feature));
            if max_gain <= best.map_or(0.0, |best| best.gain) {
                continue;
            }
            let gains = &candidates.gains[..slot.entry_count];
            // Empty bins tie. They join the side that missing values take.
            let bin = if settings.has_random_thresholds {
                let first = gains.iter().position(|&gain| gain != INVALID)?;
                let last = gains.iter().rposition(|&gain| gain != INVALID)?;
                first + random::mix(self.seed, slot.feature as u64) as usize % (last - first + 1)
            } else if is_missing_left {
                gains.iter().rposition(|&gain| gain == max_gain)?
            } else {
                gains.iter().position(|&gain| gain == max_gain)?
            };
            if gains[bin] > best.map_or(0.0, |best| best.gain) {
                let rule = BinRule { feature: slot.feature, left_bins: LeftBins::AtMost(bin as u8), is_missing_left };
                best =
                    Some(SplitCandidate { gain: gains[bin], rule, left: self.read_sums(slot, entries, bin) + added });
            }
        }
        best
    }

    /// Sorts the levels by their smoothed value, and tries each prefix and suffix of up to half of them (Fisher 1958).
    fn find_categorical_split(
        &self,
        slot: &FeatureSlot,
        entries: &[u64],
        candidates: &mut Candidates,
    ) -> Option<SplitCandidate> {
        let Splitter { settings, quantizer, .. } = self.splitter;
        // Entry `i` of a field holds level `i`, and the missing values follow the last level.
        let missing_index = slot.entry_count.min(usize::from(MISSING_BIN));
        let get_level_sum = |field_index: usize, index: usize| {
            let field = quantizer.get_histogram_field(field_index);
            let get_cumulative = |bin: usize| field.extract(entries[field.plane * slot.entry_count + bin]);
            let upper = if index == missing_index { self.sums.get_field(field_index) } else { get_cumulative(index) };
            (upper - index.checked_sub(1).map_or(0, get_cumulative)) as f64
        };
        let smoothing = settings.category_smoothing * quantizer.hessian_scale;
        let mean_hessian = self.sums.hessian as f64 / self.sums.count as f64;
        let min_support = (0.9999 * settings.category_smoothing * mean_hessian).max(1.0);
        let supported = (0..=missing_index).map(|index| (index, get_level_sum(1, index)));
        let mut levels: Vec<(usize, f64)> = supported.filter(|&(_, hessian)| hessian >= min_support).collect();
        if levels.len() < 2 {
            return None;
        }
        // A sketch orders the levels by its dimension with the most variation.
        let compute_variation = |field: usize| -> f64 {
            levels.iter().map(|&(index, hessian)| get_level_sum(field, index).powi(2) / (hessian + smoothing)).sum()
        };
        let variations = (2..quantizer.field_count()).map(|field| (field, compute_variation(field)));
        let sort_field =
            if quantizer.gradient_count == 1 { 2 } else { variations.max_by(|a, b| a.1.total_cmp(&b.1))?.0 };
        for (index, value) in &mut levels {
            *value = get_level_sum(sort_field, *index) / (*value + smoothing);
        }
        levels.sort_by(|a, b| a.1.total_cmp(&b.1));

        let mut best: Option<SplitCandidate> = None;
        for candidate_count in [levels.len().div_ceil(2), levels.len().div_ceil(2) - 1] {
            for (field, values) in candidates.fields[..quantizer.field_count()].iter_mut().enumerate() {
                let mut total = 0.0;
                for (value, &(index, _)) in values.iter_mut().zip(&levels[..candidate_count]) {
                    total += get_level_sum(field, index);
                    *value = total;
                }
            }
            let gain = self.compute_gains(candidates, candidate_count, Monotonicity::Unconstrained);
            if gain > best.map_or(0.0, |best| best.gain) {
                let last = candidates.gains.iter().position(|&other| other == gain)?;
                let indices = levels[..=last].iter().map(|&(index, _)| index);
                let is_missing_left = indices.clone().any(|index| index == missing_index);
                let left_levels: LevelSet = indices.filter(|&index| index != missing_index).map(|i| i as u8).collect();
                let rule = BinRule { feature: slot.feature, left_bins: LeftBins::Levels(left_levels), is_missing_left };
                let left = quantizer.collect_sums(|field| candidates.fields[field][last] as i64);
                best = Some(SplitCandidate { gain, rule, left });
            }
            levels.reverse();
        }
        best
    }

    /// Writes the gains of the first `count` candidates, and returns the largest, or 0 if none is positive.
    fn compute_gains(&self, candidates: &mut Candidates, count: usize, monotonicity: Monotonicity) -> f64 {
        let Splitter { l2_penalty, min_count, min_hessian, quantizer, .. } = *self.splitter;
        let Self { bounds, total_hessian, base_gain, .. } = *self;
        let node_count = self.sums.count as f64;
        let node_hessian = self.sums.hessian as f64;
        let gains = &mut candidates.gains[..count];
        let counts = &candidates.fields[0][..count];
        let hessians = &candidates.fields[1][..count];
        let gradient_fields = &candidates.fields[2..quantizer.field_count()];
        dispatch!(|_| {
            if bounds == Bounds::UNBOUNDED && monotonicity == Monotonicity::Unconstrained {
                gains.fill(0.0);
                for (gradients, &node_gradient) in gradient_fields.iter().zip(&self.sums.gradients) {
                    let mean = node_gradient as f64 / total_hessian;
                    for ((gain, gradient), hessian) in gains.iter_mut().zip(gradients).zip(hessians) {
                        let deviation = gradient - mean * (hessian + l2_penalty);
                        *gain += deviation * deviation;
                    }
                }
                for (gain, hessian) in gains.iter_mut().zip(hessians) {
                    let product = (hessian + l2_penalty) * (node_hessian - hessian + l2_penalty);
                    *gain = *gain * total_hessian / product + base_gain;
                }
            } else {
                let sign = monotonicity.sign();
                let node_gradient = self.sums.gradients[0] as f64;
                let node_value = bounds.clamp(self.splitter.compute_value(&self.sums));
                for ((gain, &gradient), hessian) in gains.iter_mut().zip(&gradient_fields[0]).zip(hessians) {
                    let right_gradient = node_gradient - gradient;
                    let left_value = bounds.clamp(-gradient / (hessian + l2_penalty));
                    let right_value = bounds.clamp(-right_gradient / (node_hessian - hessian + l2_penalty));
                    let reduction = gradient * (node_value - left_value) + right_gradient * (node_value - right_value);
                    *gain = if sign * (left_value - right_value) > 0.0 { INVALID } else { reduction };
                }
            }
            // Positive floats order as their bits do, and an integer maximum vectorises.
            let mut max_bits = 0;
            for ((gain, &count), &hessian) in gains.iter_mut().zip(counts).zip(hessians) {
                let has_rows = (count >= min_count) & (node_count - count >= min_count);
                let has_hessian = (hessian >= min_hessian) & (node_hessian - hessian >= min_hessian);
                *gain = if has_rows & has_hessian { *gain } else { INVALID };
                max_bits = max_bits.max(gain.to_bits().cast_signed());
            }
            f64::from_bits(max_bits.cast_unsigned())
        })
    }
}
