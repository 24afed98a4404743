//! The memory layout of a layer's activations.

use std::ops::Range;

use aligned_vec::{AVec, ConstAlign, avec};

use super::matmul::{LeftOperand, RightOperand};
use super::vector::{Vector, as_vectors, as_vectors_mut};
use crate::kernels::dispatch;
use crate::kernels::transpose::{Transposer, side};

/// The number of `f32` in a cache line, which is also the lane count of the widest vector.
pub(crate) const LINE_LENGTH: usize = 16;

/// A buffer that starts on a cache line.
pub(crate) type AlignedBuffer = AVec<f32, ConstAlign<64>>;

pub(crate) fn allocate_zeros(length: usize) -> AlignedBuffer {
    avec![[64] | 0.0; length]
}

/// The row stride for `column_count` columns: whole cache lines, but no multiple of 8 lines, at which a column would
/// map to few cache sets.
pub(crate) const fn compute_stride(column_count: usize) -> usize {
    let line_count = column_count.div_ceil(LINE_LENGTH);
    (line_count + line_count.is_multiple_of(8) as usize) * LINE_LENGTH
}

/// One value per unit of a layer and row of a batch, stored unit by unit.
///
/// Kernels process `lane_count` rows: the row count, rounded up to a multiple of [`LINE_LENGTH`].
pub(crate) struct ActivationTile {
    values: AlignedBuffer,
    unit_count: usize,
    has_bias_unit: bool,
}

impl ActivationTile {
    pub const MAX_ROW_COUNT: usize = 128;
    pub const STRIDE: usize = compute_stride(Self::MAX_ROW_COUNT);

    /// A tile of zeros.
    pub fn new(unit_count: usize) -> Self {
        let values = allocate_zeros(unit_count.next_multiple_of(LINE_LENGTH) * Self::STRIDE);
        Self { values, unit_count, has_bias_unit: false }
    }

    /// A tile with an extra last unit that is always 1, so that a layer's biases are one more row of its weights.
    pub fn with_bias_unit(unit_count: usize) -> Self {
        let mut tile = Self::new(unit_count + 1);
        tile.unit_mut(unit_count, Self::MAX_ROW_COUNT).fill(1.0);
        Self { unit_count, has_bias_unit: true, ..tile }
    }

    #[inline(always)]
    pub fn unit(&self, index: usize, lane_count: usize) -> &[f32] {
        &self.values[index * Self::STRIDE..][..lane_count]
    }

    #[inline(always)]
    pub fn unit_mut(&mut self, index: usize, lane_count: usize) -> &mut [f32] {
        &mut self.values[index * Self::STRIDE..][..lane_count]
    }

    /// The consecutive units `indices`, [`Self::STRIDE`] apart.
    #[inline(always)]
    pub fn units(&self, indices: Range<usize>) -> &[f32] {
        &self.values[indices.start * Self::STRIDE..indices.end * Self::STRIDE]
    }

    /// As [`Self::units`], mutably.
    #[inline(always)]
    pub fn units_mut(&mut self, indices: Range<usize>) -> &mut [f32] {
        &mut self.values[indices.start * Self::STRIDE..indices.end * Self::STRIDE]
    }

    /// All units but the bias unit.
    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f32] {
        self.units_mut(0..self.unit_count)
    }

    /// The matrix of all units, with the bias unit, by the first `row_count` rows.
    pub fn as_left_operand(&self, row_count: usize) -> LeftOperand<'_> {
        LeftOperand::from_rows(&self.values, self.unit_count + usize::from(self.has_bias_unit), row_count, Self::STRIDE)
    }

    /// The matrix of units by the first `lane_count` rows.
    pub fn as_right_operand(&self, lane_count: usize) -> RightOperand<'_> {
        RightOperand { values: &self.values, column_count: lane_count, stride: Self::STRIDE }
    }

    /// Sets the tile to `lane_count` row-major rows.
    pub fn load_rows(&mut self, rows: &[f32], stride: usize, lane_count: usize) {
        transpose(rows, stride, &mut self.values, Self::STRIDE, [lane_count, self.unit_count]);
        if self.has_bias_unit {
            self.unit_mut(self.unit_count, lane_count).fill(1.0);
        }
    }

    /// Writes `lane_count` row-major rows, padded with zeros to a multiple of [`LINE_LENGTH`] columns.
    pub fn store_rows(&self, rows: &mut [f32], stride: usize, lane_count: usize) {
        transpose(
            &self.values,
            Self::STRIDE,
            rows,
            stride,
            [self.unit_count.next_multiple_of(LINE_LENGTH), lane_count],
        );
    }

    /// Sets each unit to that of `source` times its gate.
    pub fn apply_gates(&mut self, source: &Self, gates: &[f32], lane_count: usize) {
        dispatch!(|simd| for (unit, &gate) in gates.iter().enumerate() {
            let outputs = as_vectors_mut(simd, self.unit_mut(unit, lane_count));
            for (output, &input) in outputs.iter_mut().zip(as_vectors(simd, source.unit(unit, lane_count))) {
                *output = (Vector::new(simd, input) * gate).lanes;
            }
        })
    }

    /// Adds to `gate_gradients`, and turns `self` from the gradient by the gated units into that by `source`.
    pub fn backpropagate_gates(&mut self, source: &Self, gates: &[f32], gate_gradients: &mut [f32], lane_count: usize) {
        dispatch!(|simd| for (unit, (&gate, gate_gradient)) in gates.iter().zip(gate_gradients).enumerate() {
            let mut sum = Vector::splat(simd, 0.0);
            let deltas = as_vectors_mut(simd, self.unit_mut(unit, lane_count));
            for (delta, &input) in deltas.iter_mut().zip(as_vectors(simd, source.unit(unit, lane_count))) {
                sum = Vector::new(simd, *delta).mul_add(Vector::new(simd, input), sum);
                *delta = (Vector::new(simd, *delta) * gate).lanes;
            }
            *gate_gradient += sum.sum();
        })
    }
}

/// Transposes a matrix of shape `source_shape`, with both dimensions rounded up to multiples of 8.
fn transpose(source: &[f32], source_stride: usize, target: &mut [f32], target_stride: usize, source_shape: [usize; 2]) {
    let transposer = Transposer::new();
    dispatch!(|_| for row in (0..source_shape[0]).step_by(side::<f32>()) {
        for column in (0..source_shape[1]).step_by(side::<f32>()) {
            let square = &source[row * source_stride + column..];
            transposer.square(square, source_stride, &mut target[column * target_stride + row..], target_stride);
        }
    })
}
