//! Squared distances from rows to centres. They are summed from differences, not from dot products, so they keep
//! their digits however far from the origin the rows lie.

use pulp::Simd;

use super::lanes::store_pair;
use super::{Lanes, Real, View, dispatch};

/// For some rows, each one's nearest centre, and its squared distances to that and to the second nearest.
pub(crate) struct Nearest<'a, T> {
    pub labels: &'a mut [u32],
    pub first: &'a mut [T],
    pub second: &'a mut [T],
}

/// Fills `nearest`, which holds whole strips, for the rows from `start` on. Ties go to the earlier centre.
/// A row with NaN gets a distance that is not finite.
pub(crate) fn find_nearest<T: Real>(rows: &Lanes<T>, start: usize, centres: View<'_, T>, nearest: Nearest<'_, T>) {
    dispatch!(|simd| nearest_with(simd, rows, start, centres, nearest))
}

#[inline(always)]
fn nearest_with<T: Real, S: Simd>(
    simd: S,
    rows: &Lanes<T>,
    start: usize,
    centres: View<'_, T>,
    nearest: Nearest<'_, T>,
) {
    for row in (0..nearest.labels.len()).step_by(Lanes::<T>::pair_rows::<S>()) {
        let far = [T::splat(simd, T::rounded(f64::INFINITY)); 2];
        let (mut first, mut second) = (far, far);
        let mut index = T::splat(simd, T::default());
        let mut labels = [index; 2];
        visit_distances(
            simd,
            rows,
            start + row,
            centres,
            #[inline(always)]
            |_, distances| {
                for i in 0..2 {
                    second[i] = T::least(simd, T::most(simd, distances[i], first[i]), second[i]);
                    labels[i] = T::if_less(simd, distances[i], first[i], [index, labels[i]]);
                    first[i] = T::least(simd, distances[i], first[i]);
                }
                index = T::plus(simd, index, T::splat(simd, T::rounded(1.0)));
            },
        );
        store_pair::<T, S>(&mut nearest.first[row..], first);
        store_pair::<T, S>(&mut nearest.second[row..], second);
        let labels: &[T] = bytemuck::cast_slice(&labels);
        for (to, &label) in nearest.labels[row..][..labels.len()].iter_mut().zip(labels) {
            // Adding 2^52 leaves a whole number in the low bits, which vectorises where `as` does not.
            *to = (label.into() + (1u64 << 52) as f64).to_bits() as u32;
        }
    }
}

/// Fills `table` with each centre's squared distances to all rows in turn, padding included.
pub(crate) fn fill_distances<T: Real>(rows: &Lanes<T>, centres: View<'_, T>, table: &mut [T]) {
    dispatch!(|simd| fill_distances_with(simd, rows, centres, table))
}

#[inline(always)]
pub(crate) fn fill_distances_with<T: Real, S: Simd>(simd: S, rows: &Lanes<T>, centres: View<'_, T>, table: &mut [T]) {
    let stride = rows.padded_rows();
    for row in (0..stride).step_by(Lanes::<T>::pair_rows::<S>()) {
        visit_distances(
            simd,
            rows,
            row,
            centres,
            #[inline(always)]
            |centre, distances| store_pair::<T, S>(&mut table[centre * stride + row..], distances),
        );
    }
}

/// Hands `visit` each centre in turn, with its distances to the two vectors of rows from `row` on.
#[inline(always)]
fn visit_distances<T: Real, S: Simd>(
    simd: S,
    rows: &Lanes<T>,
    row: usize,
    centres: View<'_, T>,
    mut visit: impl FnMut(usize, [T::Vector<S>; 2]),
) {
    let mut centre = 0;
    while centre < centres.rows {
        centre += match centres.rows - centre {
            8.. if S::REGISTER_COUNT >= 32 => visit_group::<T, S, 8>(simd, rows, row, centres, centre, &mut visit),
            4.. => visit_group::<T, S, 4>(simd, rows, row, centres, centre, &mut visit),
            _ => visit_group::<T, S, 1>(simd, rows, row, centres, centre, &mut visit),
        };
    }
}

#[inline(always)]
#[allow(unsafe_code, reason = "a bounds check per broadcast would halve the speed")]
#[allow(clippy::needless_range_loop, reason = "constant ranges are unrolled into registers")]
fn visit_group<T: Real, S: Simd, const CENTRES: usize>(
    simd: S,
    rows: &Lanes<T>,
    row: usize,
    centres: View<'_, T>,
    first: usize,
    visit: &mut impl FnMut(usize, [T::Vector<S>; 2]),
) -> usize {
    let values = &centres.values[first * centres.row_step..][..(CENTRES - 1) * centres.row_step + rows.width()];
    let mut sums = [[T::splat(simd, T::default()); 2]; CENTRES];
    for (column, pair) in rows.pairs::<S>(row).enumerate() {
        for i in 0..CENTRES {
            // SAFETY: there is one pair for each of `rows.width()` columns, and `values` was cut to hold them.
            let centre = T::splat(simd, unsafe { *values.get_unchecked(i * centres.row_step + column) });
            for j in 0..2 {
                let difference = T::minus(simd, pair[j], centre);
                sums[i][j] = T::fused(simd, difference, difference, sums[i][j]);
            }
        }
    }
    for i in 0..CENTRES {
        visit(first + i, sums[i]);
    }
    CENTRES
}
