//! A register-blocked matrix product for operands that fit in the cache and so need no packing.

use pulp::Simd;

use super::LINE_LENGTH;
use super::vector::{as_vectors, as_vectors_mut};
use crate::kernels::dispatch;

/// The operand whose elements are broadcast, in either memory order.
#[derive(Clone, Copy)]
pub(crate) struct LeftOperand<'a> {
    values: &'a [f32],
    row_count: usize,
    depth: usize,
    stride: usize,
    is_row_major: bool,
}

impl<'a> LeftOperand<'a> {
    pub fn from_rows(values: &'a [f32], row_count: usize, depth: usize, stride: usize) -> Self {
        Self { values, row_count, depth, stride, is_row_major: true }
    }

    pub fn from_columns(values: &'a [f32], row_count: usize, depth: usize, stride: usize) -> Self {
        Self { values, row_count, depth, stride, is_row_major: false }
    }
}

/// The row-major operand that is read in whole vectors. `stride` is a multiple of [`LINE_LENGTH`].
#[derive(Clone, Copy)]
pub(crate) struct RightOperand<'a> {
    pub values: &'a [f32],
    pub column_count: usize,
    pub stride: usize,
}

/// How a product is combined with the output's previous contents.
#[derive(Clone, Copy)]
pub(crate) enum StoreMode {
    Overwrite,
    Add,
    /// Elementwise, which applies the chain rule to an output that holds an activation's derivatives.
    Multiply,
}

/// Stores `left * right` in `output`, whose row stride is `right.stride`. The columns are rounded up to whole vectors.
pub(crate) fn matmul(output: &mut [f32], left: LeftOperand<'_>, right: RightOperand<'_>, mode: StoreMode) {
    assert!(right.stride.is_multiple_of(LINE_LENGTH) && right.column_count <= right.stride && left.depth > 0);
    // With the unit stride a constant, the inner loop needs no address arithmetic per broadcast.
    if left.is_row_major {
        dispatch!(|simd| multiply_all::<_, true>(simd, output, left, right, mode))
    } else {
        dispatch!(|simd| multiply_all::<_, false>(simd, output, left, right, mode))
    }
}

#[inline(always)]
fn multiply_all<S: Simd, const IS_ROW_MAJOR: bool>(
    simd: S,
    output: &mut [f32],
    left: LeftOperand<'_>,
    right: RightOperand<'_>,
    mode: StoreMode,
) {
    let mut row = 0;
    while row < left.row_count {
        // Blocks of fewer than 4 rows are bound by latency, so 8 rows are split evenly.
        row += match left.row_count - row {
            1 => multiply_rows::<S, IS_ROW_MAJOR, 1>(simd, output, left, right, mode, row),
            2 | 3 => multiply_rows::<S, IS_ROW_MAJOR, 2>(simd, output, left, right, mode, row),
            4 | 5 | 8 | 9 => multiply_rows::<S, IS_ROW_MAJOR, 4>(simd, output, left, right, mode, row),
            _ => multiply_rows::<S, IS_ROW_MAJOR, 6>(simd, output, left, right, mode, row),
        };
    }
}

/// Computes `ROWS` rows from `row` on, and returns `ROWS`.
#[inline(always)]
fn multiply_rows<S: Simd, const IS_ROW_MAJOR: bool, const ROWS: usize>(
    simd: S,
    output: &mut [f32],
    left: LeftOperand<'_>,
    right: RightOperand<'_>,
    mode: StoreMode,
    row: usize,
) -> usize {
    let vector_count = right.column_count.div_ceil(S::F32_LANES);
    let mut vector = 0;
    while vector < vector_count {
        vector += match vector_count - vector {
            8.. if ROWS == 1 => {
                multiply_block::<S, IS_ROW_MAJOR, ROWS, 8>(simd, output, left, right, mode, [row, vector])
            }
            4.. if S::REGISTER_COUNT >= 32 || ROWS <= 2 => {
                multiply_block::<S, IS_ROW_MAJOR, ROWS, 4>(simd, output, left, right, mode, [row, vector])
            }
            2.. => multiply_block::<S, IS_ROW_MAJOR, ROWS, 2>(simd, output, left, right, mode, [row, vector]),
            _ => multiply_block::<S, IS_ROW_MAJOR, ROWS, 1>(simd, output, left, right, mode, [row, vector]),
        };
    }
    ROWS
}

/// Computes a block of `ROWS` by `VECTORS` accumulators, and returns `VECTORS`.
#[inline(always)]
#[allow(unsafe_code, reason = "a bounds check per broadcast would halve the speed")]
#[allow(clippy::needless_range_loop, reason = "constant ranges are unrolled into registers")]
fn multiply_block<S: Simd, const IS_ROW_MAJOR: bool, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    output: &mut [f32],
    left: LeftOperand<'_>,
    right: RightOperand<'_>,
    mode: StoreMode,
    [row, vector]: [usize; 2],
) -> usize {
    let stride = right.stride / S::F32_LANES;
    let row_stride = if IS_ROW_MAJOR { left.stride } else { 1 };
    let depth_stride = if IS_ROW_MAJOR { 1 } else { left.stride };
    let left_values = &left.values[row * row_stride..];
    let right_vectors = &as_vectors(simd, right.values)[vector..];
    assert!((ROWS - 1) * row_stride + (left.depth - 1) * depth_stride < left_values.len());
    assert!((left.depth - 1) * stride + VECTORS <= right_vectors.len());

    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    for k in 0..left.depth {
        for i in 0..ROWS {
            // SAFETY: the first assertion covers the largest such index.
            let factor = unsafe { *left_values.get_unchecked(i * row_stride + k * depth_stride) };
            for j in 0..VECTORS {
                // SAFETY: the second assertion covers the largest such index.
                let other = unsafe { *right_vectors.get_unchecked(k * stride + j) };
                sums[i][j] = simd.mul_add_e_f32s(simd.splat_f32s(factor), other, sums[i][j]);
            }
        }
    }

    let output = &mut as_vectors_mut(simd, output)[row * stride + vector..][..(ROWS - 1) * stride + VECTORS];
    macro_rules! store {
        (|$previous:pat_param, $sum:ident| $combined:expr) => {
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    // SAFETY: `output` was just sliced to end at the largest such index.
                    let target = unsafe { output.get_unchecked_mut(i * stride + j) };
                    let ($previous, $sum) = (*target, sums[i][j]);
                    *target = $combined;
                }
            }
        };
    }
    match mode {
        StoreMode::Overwrite => store!(|_, sum| sum),
        StoreMode::Add => store!(|previous, sum| simd.add_f32s(previous, sum)),
        StoreMode::Multiply => store!(|previous, sum| simd.mul_f32s(previous, sum)),
    }
    VECTORS
}
