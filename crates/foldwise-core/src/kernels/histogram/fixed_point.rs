//! Conversions between `f64` and integers below 2^51 in magnitude, in a form that vectorises without AVX-512.

use crate::kernels::dispatch;

/// Adding this leaves a number's nearest integer in the low bits of the sum.
const ROUNDING_BIAS: f64 = 1.5 * (1u64 << 52) as f64;

/// The nearest integer.
#[inline(always)]
pub(crate) fn round_to_integer(value: f64) -> i64 {
    (value + ROUNDING_BIAS).to_bits().wrapping_sub(ROUNDING_BIAS.to_bits()).cast_signed()
}

/// Rounds up with a probability equal to the fractional part. The dither is a hash of `value`, so the result does not
/// depend on the row's position.
#[inline(always)]
pub(crate) fn round_stochastically(value: f64) -> i64 {
    const LOW_HALF: u64 = u32::MAX as u64;
    let hash = ((value.to_bits() >> 20) & LOW_HALF).wrapping_mul(0x9e37_79b1) ^ (1 << 31);
    let dither = f64::from_bits(1f64.to_bits() | (hash & LOW_HALF) << 20) - 1.5;
    round_to_integer(value + dither)
}

/// `value as f64`.
#[inline(always)]
pub(crate) fn convert_to_float(value: i64) -> f64 {
    f64::from_bits(ROUNDING_BIAS.to_bits().wrapping_add_signed(value)) - ROUNDING_BIAS
}

/// Adds each row's two values, scaled and rounded, to the `sums` of its label.
pub(crate) fn add_by_label(columns: [&[f64]; 2], scales: [f64; 2], labels: &[u32], sums: &mut [[i64; 2]]) {
    const COPY_COUNT: usize = 4;
    const TILE_ROWS: usize = 64;
    // Consecutive rows often share a label, so they go to separate copies and do not wait for each other's stores.
    let has_copies = labels.len() >= 4 * COPY_COUNT * sums.len();
    let mut copies = vec![[0; 2]; if has_copies { COPY_COUNT * sums.len() } else { 0 }];
    let stride = if has_copies { sums.len() } else { 0 };
    let table = if has_copies { &mut copies[..] } else { &mut *sums };
    let mut terms = [[0; 2]; TILE_ROWS];
    let tiles = columns[0].chunks(TILE_ROWS).zip(columns[1].chunks(TILE_ROWS)).zip(labels.chunks(TILE_ROWS));
    dispatch!(|_| for ((first_values, second_values), labels) in tiles {
        for ((term, first), second) in terms.iter_mut().zip(first_values).zip(second_values) {
            *term = [round_to_integer(first * scales[0]), round_to_integer(second * scales[1])];
        }
        let (batches, remainder) = labels.as_chunks::<COPY_COUNT>();
        for (labels, terms) in batches.iter().zip(terms.as_chunks::<COPY_COUNT>().0) {
            for copy in 0..COPY_COUNT {
                add_pair(&mut table[copy * stride + labels[copy] as usize], terms[copy]);
            }
        }
        for (&label, &term) in remainder.iter().zip(&terms[COPY_COUNT * batches.len()..]) {
            add_pair(&mut table[label as usize], term);
        }
    });
    for copy in copies.chunks(sums.len()) {
        for (sum, &term) in sums.iter_mut().zip(copy) {
            add_pair(sum, term);
        }
    }
}

#[inline(always)]
fn add_pair(sum: &mut [i64; 2], term: [i64; 2]) {
    *sum = [sum[0] + term[0], sum[1] + term[1]];
}
