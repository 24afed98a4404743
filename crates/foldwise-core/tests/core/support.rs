//! Assertions and seeded data that the tests share.

use foldwise_core::random;

/// Asserts that each of `actual` is within the relative `tolerance` of its one of `expected`.
#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
    let are_close = actual.len() == expected.len() && actual.iter().zip(expected).all(is_close);
    assert!(are_close, "got {actual:?}; expected {expected:?}");
}

/// `count` pseudorandom values, uniform from -1 to 1.
pub fn generate_uniform(seed: u64, count: usize) -> Vec<f64> {
    (0..count).map(|index| (random::mix(seed, index as u64) >> 11) as f64 / (1u64 << 52) as f64 - 1.0).collect()
}
