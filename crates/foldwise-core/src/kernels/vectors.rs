//! Dot products and scaled sums.

use pulp::Simd;

use super::{Real, dispatch};

/// The sum of the products of two slices of one length.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(|simd| dot_with(simd, a, b))
}

/// The sum of some numbers.
pub(crate) fn sum(values: &[f64]) -> f64 {
    dispatch!(|_| {
        let ((lines, rest), mut sums) = (values.as_chunks::<16>(), [0.0; 16]);
        lines.iter().for_each(|line| add_scaled_inline(&mut sums, 1.0, line));
        sums.iter().chain(rest).sum()
    })
}

/// The mean of some rows. It is measured from the first, so that of equal numbers it is exactly that number.
pub(crate) fn mean_row<'a>(mut rows: impl ExactSizeIterator<Item = &'a [f64]>) -> Vec<f64> {
    let (count, first) = (rows.len() as f64, rows.next().unwrap_or_default());
    let mut sums = vec![0.0; first.len()];
    dispatch!(|_| for row in rows {
        sums.iter_mut().zip(row).zip(first).for_each(|((sum, value), first)| *sum += value - first);
    });
    sums.iter().zip(first).map(|(sum, first)| first + sum / count).collect()
}

/// Whether none of the numbers is NaN or infinite. Without an early exit, the loop vectorises.
pub(crate) fn all_finite<T: Real>(values: &[T]) -> bool {
    dispatch!(|_| values.iter().fold(true, |finite, &value| finite & value.into().is_finite()))
}

/// Adds `scale * values` to `sums`.
pub fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    dispatch!(|_| add_scaled_inline(sums, scale, values))
}

#[inline(always)]
pub(crate) fn dot_with<T: Real, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (T::vectors::<S>(a), T::vectors::<S>(&b[..a.len()]));
    let ((a_pairs, a_odd), (b_pairs, b_odd)) = (a.as_chunks::<2>(), b.as_chunks::<2>());
    let mut sums = [T::splat(simd, T::default()); 2];
    for (a, b) in a_pairs.iter().zip(b_pairs) {
        sums = [T::fused(simd, a[0], b[0], sums[0]), T::fused(simd, a[1], b[1], sums[1])];
    }
    if let ([a], [b]) = (a_odd, b_odd) {
        sums[0] = T::fused(simd, *a, *b, sums[0]);
    }
    if !a_rest.is_empty() {
        sums[1] = T::fused(simd, T::partial(simd, a_rest), T::partial(simd, b_rest), sums[1]);
    }
    T::total(simd, T::plus(simd, sums[0], sums[1]))
}

#[inline(always)]
pub(crate) fn add_scaled_inline<T: Real>(sums: &mut [T], scale: T, values: &[T]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

/// As [`add_scaled`], for slices that hold whole vectors.
#[inline(always)]
pub(crate) fn add_scaled_vectors<S: Simd>(simd: S, sums: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, &value) in f64::vectors_mut::<S>(sums).0.iter_mut().zip(f64::vectors::<S>(values).0) {
        *sum = f64::fused(simd, f64::splat(simd, scale), value, *sum);
    }
}

/// The squared distance between two points of one width.
pub(crate) fn squared_distance<T: Real>(a: &[T], b: &[T]) -> f64 {
    dispatch!(|simd| squared_distance_with(simd, a, b))
}

#[inline(always)]
fn squared_distance_with<T: Real, S: Simd>(simd: S, a: &[T], b: &[T]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (T::vectors::<S>(a), T::vectors::<S>(&b[..a.len()]));
    let mut total = 0.0;
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total += (a - b).into() * (a - b).into();
    }
    let mut sums = T::splat(simd, T::default());
    for (&a, &b) in a.iter().zip(b) {
        let gap = T::minus(simd, a, b);
        sums = T::fused(simd, gap, gap, sums);
    }
    if a.is_empty() { total } else { total + T::total(simd, sums).into() }
}

/// Asks the processor to bring into its cache what lies `ahead` numbers after `value`, without waiting for it.
#[inline(always)]
#[allow(unsafe_code, reason = "there is no safe way to prefetch")]
pub(super) fn prefetch<T>(value: &T, ahead: usize) {
    let _address = std::ptr::from_ref(value).wrapping_add(ahead);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast())
    }
}
