//! Seeded randomness that is the same on every platform.

use rand::SeedableRng;

/// The generator behind every random choice.
pub type Generator = rand_pcg::Pcg64Mcg;

/// A generator that starts from `seed`.
pub fn generator(seed: u64) -> Generator {
    Generator::seed_from_u64(seed)
}

/// Folds `value` into `key`, so that every bit of the result depends on every bit of both (SplitMix64's finish).
#[inline(always)]
pub fn mix(key: u64, value: u64) -> u64 {
    let mut bits = key.wrapping_add(0x9e37_79b9_7f4a_7c15) ^ value;
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Folds each of `values` into its key. Equal numbers have equal effects, whatever the sign of a zero or a NaN.
pub fn mix_numbers(keys: &mut [u64], values: &[f64]) {
    crate::kernels::dispatch!(|_| for (key, &value) in keys.iter_mut().zip(values) {
        *key = mix(*key, if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() });
    })
}
