//! Products of small matrices that sit in the cache. They need no packing, so they beat a general library there.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Par};
use pulp::Simd;

use super::{Panel, Real, View, add_matrix_times_vector, dispatch};

/// Past this width a tile outgrows the cache, and faer's packed product is the faster.
const WIDEST_UNPACKED_GRAM: usize = 320;
/// How much of a deep right factor is used at once, so that it stays in the cache for all the rows on the left.
const RIGHT_BYTES: usize = 128 << 10;

/// Adds `left * right` to the first rows of `sums`. `right` may have more rows than `left` has columns.
pub fn add_product<T: Real>(sums: &mut Panel<T>, left: View<'_, T>, right: &Panel<T>) {
    if right.width() == 1 {
        add_matrix_times_vector(sums.padded_mut(), left, &[], right.padded())
    } else {
        let depth = (RIGHT_BYTES / size_of::<T>() / right.stride()).max(128);
        for depths in (0..left.width).step_by(depth).map(|first| first..left.width.min(first + depth)) {
            let (left, right) = (left.transposed().slice(depths.clone()).transposed(), right.view().slice(depths));
            dispatch!(|simd| add_blocks(simd, sums, left, right, false))
        }
    }
}

/// Adds the lower triangle of `tile' * tile` to `sums`. What stands above the diagonal means nothing.
pub fn add_gram(sums: &mut Panel, tile: &Panel) {
    if tile.width() == 1 {
        add_product(sums, tile.view().transposed(), tile);
    } else if tile.width() <= WIDEST_UNPACKED_GRAM {
        dispatch!(|simd| add_blocks(simd, sums, tile.view().transposed(), tile.view(), true))
    } else {
        let (tile, whole) = (tile.as_faer(), BlockStructure::Rectangular);
        let lower = BlockStructure::TriangularLower;
        triangular::matmul(sums.as_faer_mut(), lower, Accum::Add, tile.transpose(), whole, tile, whole, 1.0, Par::Seq);
    }
}

/// Covers `sums` with the largest blocks that the registers hold.
#[inline(always)]
fn add_blocks<T: Real, S: Simd>(simd: S, sums: &mut Panel<T>, left: View<'_, T>, right: View<'_, T>, lower: bool) {
    assert!(left.rows <= sums.rows() && left.width <= right.rows && sums.width() == right.width);
    let mut row = 0;
    while row < left.rows {
        row += match left.rows - row {
            8.. if S::REGISTER_COUNT >= 32 => add_strip::<T, S, 8>(simd, sums, left, right, row, lower),
            4.. => add_strip::<T, S, 4>(simd, sums, left, right, row, lower),
            2.. => add_strip::<T, S, 2>(simd, sums, left, right, row, lower),
            _ => add_strip::<T, S, 1>(simd, sums, left, right, row, lower),
        };
    }
}

#[inline(always)]
fn add_strip<T: Real, S: Simd, const ROWS: usize>(
    simd: S,
    sums: &mut Panel<T>,
    left: View<'_, T>,
    right: View<'_, T>,
    row: usize,
    lower: bool,
) -> usize {
    let vectors = if lower { row + ROWS } else { right.width }.div_ceil(T::lanes::<S>());
    let mut vector = 0;
    while vector < vectors {
        vector += match vectors - vector {
            1 => add_block::<T, S, ROWS, 1>(simd, sums, left, right, row, vector),
            2 | 4 => add_block::<T, S, ROWS, 2>(simd, sums, left, right, row, vector),
            _ => add_block::<T, S, ROWS, 3>(simd, sums, left, right, row, vector),
        };
    }
    ROWS
}

#[inline(always)]
#[allow(unsafe_code, reason = "a bounds check per broadcast would halve the speed")]
#[allow(clippy::needless_range_loop, reason = "constant ranges are unrolled into registers")]
fn add_block<T: Real, S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    sums: &mut Panel<T>,
    left: View<'_, T>,
    right: View<'_, T>,
    row: usize,
    vector: usize,
) -> usize {
    let Some(last_depth) = left.width.checked_sub(1) else { return VECTORS };
    let stride = right.row_step / T::lanes::<S>();
    let left_values = &left.values[row * left.row_step..];
    let right_vectors = &T::vectors::<S>(right.values).0[vector..];
    assert!((ROWS - 1) * left.row_step + last_depth * left.column_step < left_values.len());
    assert!(last_depth * stride + VECTORS <= right_vectors.len());

    let mut block = [[T::splat(simd, T::default()); VECTORS]; ROWS];
    for depth in 0..left.width {
        for i in 0..ROWS {
            // SAFETY: the first assertion covers the largest such index.
            let factor =
                T::splat(simd, unsafe { *left_values.get_unchecked(i * left.row_step + depth * left.column_step) });
            for j in 0..VECTORS {
                // SAFETY: the second assertion covers the largest such index.
                let other = unsafe { *right_vectors.get_unchecked(depth * stride + j) };
                block[i][j] = T::fused(simd, factor, other, block[i][j]);
            }
        }
    }
    let sums = T::vectors_mut::<S>(sums.padded_mut()).0;
    for i in 0..ROWS {
        let sums = &mut sums[(row + i) * stride + vector..][..VECTORS];
        for j in 0..VECTORS {
            sums[j] = T::plus(simd, sums[j], block[i][j]);
        }
    }
    VECTORS
}
