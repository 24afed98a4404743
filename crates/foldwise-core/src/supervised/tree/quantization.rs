//! Gradients and Hessians as integers, packed so that a histogram bin takes one addition per row.
//!
//! A row's first word holds, from its high bits down, a signed gradient, a Hessian and a count of 1. Each further word
//! holds two more gradients of a sketch. In the *narrow* format the scale is so small that no sum over rows overflows a
//! field, and histograms stay packed. With too many rows for that to be precise, the *wide* format sums runs of rows
//! in packed form and adds them to histograms that have a word per field.

use std::ops::{Add, Range, Sub};

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::kernels::dispatch;
use crate::kernels::histogram::round_stochastically;

pub(super) const MAX_SKETCH_SIZE: usize = 9;
/// The most rows that the wide format sums in packed form.
pub(super) const MAX_RUN_LENGTH: usize = 1 << 15;
/// Up to these row counts, the narrow format gives the mean absolute gradient at least 62 steps.
const MAX_NARROW_ROWS: usize = (1 << 17) - 1;
const MAX_NARROW_ROWS_WITH_UNIT_HESSIAN: usize = (1 << 24) - 1;

/// The L1 and maximum norms of some values.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Norms {
    pub sum: f64,
    pub max: f64,
}

impl Norms {
    pub fn compute(values: &[f64]) -> Self {
        dispatch!(|simd| Self::compute_with(simd, values))
    }

    #[inline(always)]
    fn compute_with<S: Simd>(simd: S, values: &[f64]) -> Self {
        let (vectors, remainder) = S::as_simd_f64s(values);
        let (batches, last_vectors) = vectors.as_chunks::<4>();
        let mut last_batch = [simd.splat_f64s(0.0); 4];
        last_batch[..last_vectors.len()].copy_from_slice(last_vectors);
        last_batch[3] = simd.partial_load_f64s(remainder);
        let mut sums = [simd.splat_f64s(0.0); 4];
        let mut maxima = sums;
        for batches in [batches, &[last_batch]] {
            for batch in batches {
                for index in 0..4 {
                    let magnitudes = simd.abs_f64s(batch[index]);
                    sums[index] = simd.add_f64s(sums[index], magnitudes);
                    maxima[index] = simd.max_f64s(maxima[index], magnitudes);
                }
            }
        }
        let sums = simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
        let maxima = simd.max_f64s(simd.max_f64s(maxima[0], maxima[1]), simd.max_f64s(maxima[2], maxima[3]));
        Self { sum: simd.reduce_sum_f64s(sums), max: simd.reduce_max_f64s(maxima) }
    }

    pub fn merge(&mut self, other: Self) {
        self.sum += other.sum;
        self.max = self.max.max(other.max);
    }
}

/// `limit / norm`, rounded down to `mantissa_bits` so that the order in which `norm` was summed does not show.
pub(super) fn compute_scale(limit: f64, norm: f64, mantissa_bits: u32) -> f64 {
    let scale = if norm > 0.0 { (limit / norm).min(1e300) } else { 1.0 };
    f64::from_bits(scale.to_bits() & u64::MAX << (52 - mantissa_bits))
}

/// The quantised sums over a set of rows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NodeSums {
    pub count: i64,
    pub hessian: i64,
    pub gradients: [i64; MAX_SKETCH_SIZE],
}

impl NodeSums {
    /// A sum by its index in the order of [`Quantizer::field_count`].
    pub(super) fn get_field(&self, index: usize) -> i64 {
        match index {
            0 => self.count,
            1 => self.hessian,
            _ => self.gradients[index - 2],
        }
    }
}

impl Add for NodeSums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let gradients = std::array::from_fn(|index| self.gradients[index] + other.gradients[index]);
        Self { count: self.count + other.count, hessian: self.hessian + other.hessian, gradients }
    }
}

impl Sub for NodeSums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let gradients = std::array::from_fn(|index| self.gradients[index] - other.gradients[index]);
        Self { count: self.count - other.count, hessian: self.hessian - other.hessian, gradients }
    }
}

/// One of the sums in a word.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    /// The index of the word among a row's or a bin's.
    pub plane: usize,
    shift: u32,
    mask: u64,
    /// Added to the word, it makes the field and any signed field below it non-negative.
    word_bias: u64,
    value_bias: i64,
}

impl Field {
    fn new_unsigned(plane: usize, shift: u32, bits: u32) -> Self {
        Self { plane, shift, mask: u64::MAX >> (64 - bits), word_bias: 0, value_bias: 0 }
    }

    fn new_signed(plane: usize, shift: u32, bits: u32) -> Self {
        let value_bias = 1 << (bits - 1);
        let lower_bias = if plane > 0 && shift > 0 { 1 << (shift - 1) } else { 0 };
        let word_bias = (value_bias as u64) << shift | lower_bias;
        Self { word_bias, value_bias, ..Self::new_unsigned(plane, shift, bits) }
    }

    #[inline(always)]
    pub fn extract(self, word: u64) -> i64 {
        (word.wrapping_add(self.word_bias) >> (self.shift % 64) & self.mask).cast_signed() - self.value_bias
    }
}

/// The scales and bit layout of one tree's integers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Quantizer {
    pub gradient_count: usize,
    pub count_bits: u32,
    /// 0 if every Hessian is 1, so that the count serves as their sum.
    pub hessian_bits: u32,
    pub is_wide: bool,
    pub gradient_scale: f64,
    pub hessian_scale: f64,
}

impl Quantizer {
    /// `gradients` has the norms of each gradient dimension. `hessians` is `None` if every Hessian is 1.
    pub fn new(row_count: usize, gradients: &[Norms], hessians: Option<Norms>) -> Self {
        let is_wide = row_count > if hessians.is_some() { MAX_NARROW_ROWS } else { MAX_NARROW_ROWS_WITH_UNIT_HESSIAN };
        let run_length = if is_wide { MAX_RUN_LENGTH } else { row_count };
        let count_bits = if hessians.is_some() { run_length.max(2).ilog2() + 1 } else { 32 };
        let hessian_bits = if hessians.is_some() { (64 - count_bits) / 2 } else { 0 };
        let compute_field_scale = |magnitude_bits: u32, norms: Norms| {
            // Rounding adds less than 1 per row.
            let limit = ((1u64 << magnitude_bits) - 1 - run_length as u64) as f64;
            // A wide run of average rows fills half of the field, and any one row fits it.
            let mean_run_norm = norms.sum / row_count as f64 * run_length as f64;
            compute_scale(limit, if is_wide { norms.max.max(2.0 * mean_run_norm) } else { norms.sum }, 8)
        };
        let merge_max = |a: Norms, b: &Norms| Norms { sum: a.sum.max(b.sum), max: a.max.max(b.max) };
        let gradient_norms = gradients.iter().fold(Norms::default(), merge_max);
        Self {
            gradient_count: gradients.len(),
            count_bits,
            hessian_bits,
            is_wide,
            gradient_scale: compute_field_scale(63 - count_bits - hessian_bits, gradient_norms),
            hessian_scale: hessians.map_or(1.0, |norms| compute_field_scale(hessian_bits, norms)),
        }
    }

    /// The number of words per row.
    pub fn row_plane_count(&self) -> usize {
        1 + self.gradient_count / 2
    }

    /// The count, the Hessian, and each gradient.
    pub fn field_count(&self) -> usize {
        2 + self.gradient_count
    }

    /// The number of words per histogram bin.
    pub fn histogram_plane_count(&self) -> usize {
        if self.is_wide { self.field_count() } else { self.row_plane_count() }
    }

    /// A field of the packed words, in the order of [`Self::field_count`].
    pub fn get_row_field(&self, index: usize) -> Field {
        let gradient_shift = self.count_bits + self.hessian_bits;
        match index {
            1 if self.hessian_bits > 0 => Field::new_unsigned(0, self.count_bits, self.hessian_bits),
            0 | 1 => Field::new_unsigned(0, 0, self.count_bits),
            2 => Field::new_signed(0, gradient_shift, 64 - gradient_shift),
            _ => Field::new_signed((index - 1) / 2, 32 * (index % 2) as u32, 32),
        }
    }

    /// A field of a histogram's words.
    pub fn get_histogram_field(&self, index: usize) -> Field {
        if self.is_wide { Field::new_unsigned(index, 0, 64) } else { self.get_row_field(index) }
    }

    /// Collects the value of each field.
    pub fn collect_sums(&self, get_value: impl Fn(usize) -> i64) -> NodeSums {
        let mut sums = NodeSums { count: get_value(0), hessian: get_value(1), ..NodeSums::default() };
        for (index, gradient) in sums.gradients[..self.gradient_count].iter_mut().enumerate() {
            *gradient = get_value(2 + index);
        }
        sums
    }

    /// Writes the words of `plane`. `gradients` has one dimension after another.
    pub fn quantize(&self, plane: usize, gradients: &[f64], hessians: &[f64], words: &mut [u64]) {
        let Self { gradient_scale, hessian_scale, count_bits, .. } = *self;
        let row_count = words.len();
        let get_dimension = |field: usize| &gradients[(field - 2) * row_count..][..row_count];
        let first_field = if plane == 0 { 2 } else { 2 * plane + 1 };
        let shift = self.get_row_field(first_field).shift % 64;
        let count = u64::from(plane == 0);
        // The field below the first: the Hessian, another gradient, or none.
        let (low_values, low_scale, low_shift) = match plane {
            0 if self.hessian_bits > 0 => (hessians, hessian_scale, count_bits % 64),
            1.. if first_field + 1 < self.field_count() => (get_dimension(first_field + 1), gradient_scale, 0),
            _ => (&[][..], 0.0, 0),
        };
        dispatch!(|_| {
            for (word, gradient) in words.iter_mut().zip(get_dimension(first_field)) {
                *word = round_stochastically(gradient * gradient_scale).cast_unsigned() << shift | count;
            }
            for (word, value) in words.iter_mut().zip(low_values) {
                *word = word.wrapping_add_signed(round_stochastically(value * low_scale) << low_shift);
            }
        })
    }

    /// Splits `rows`, of at most [`MAX_RUN_LENGTH`], into runs whose packed sums cannot overflow.
    pub fn find_runs(&self, planes: &[Vec<u64>], rows: Range<usize>, runs: &mut Vec<Range<usize>>) {
        let gradient_limit = 1 << (63 - self.count_bits - self.hessian_bits);
        let fits_field = |index: usize| {
            let field = self.get_row_field(index);
            let words = &planes[field.plane][rows.clone()];
            let norm = dispatch!(|_| words.iter().fold(0, |norm, &word| norm + field.extract(word).abs()));
            norm < if index == 1 { field.mask.cast_signed() } else { gradient_limit }
        };
        if !self.is_wide || rows.len() == 1 || (1..self.field_count()).all(fits_field) {
            runs.push(rows);
        } else {
            let middle = rows.start.midpoint(rows.end);
            self.find_runs(planes, rows.start..middle, runs);
            self.find_runs(planes, middle..rows.end, runs);
        }
    }

    /// The sums over the words of `runs`.
    pub fn sum_runs(&self, planes: &[Vec<u64>], runs: &[Range<usize>]) -> NodeSums {
        let sum_run = |run: &Range<usize>| {
            let sum_plane = |words: &[u64]| dispatch!(|_| words.iter().fold(0u64, |sum, &word| sum.wrapping_add(word)));
            let totals: Vec<u64> = planes.iter().map(|words| sum_plane(&words[run.clone()])).collect();
            self.collect_sums(|index| {
                let field = self.get_row_field(index);
                field.extract(totals[field.plane])
            })
        };
        runs.iter().map(sum_run).fold(NodeSums::default(), Add::add)
    }
}
