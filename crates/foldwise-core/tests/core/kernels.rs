//! Kernels agree with scalar arithmetic at every small shape.

use foldwise_core::kernels::{Panel, View, add_product, exp, ln};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::generate_uniform;

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exp_and_ln_match_the_standard_library(x in -700.0..700.0f64, near in -1e-3..1e-3f64) {
        prop_assert!((exp(x) / x.exp() - 1.0).abs() < 1e-15);
        for value in [x.exp(), 1.0 + near] {
            prop_assert!((ln(value) - value.ln()).abs() <= 1e-15 * value.ln().abs());
        }
    }

    #[test]
    fn products_match_in_either_memory_order(rows in 1..30usize, depth in 0..20usize, columns in 1..70usize, is_column_major: bool) {
        let values = generate_uniform(1, rows * depth);
        let left = if is_column_major { View::column_major(&values, rows, depth) } else { View::row_major(&values, rows, depth) };
        let right_values = generate_uniform(2, depth * columns);
        let right = Panel::from_fn(depth, columns, |i, j| right_values[i * columns + j]);
        let mut sums = Panel::from_fn(rows, columns, |_, _| 1.0);
        add_product(&mut sums, left, &right);
        for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
            let expected = 1.0 + (0..depth).map(|k| left.get(i, k) * right.row(k)[j]).sum::<f64>();
            prop_assert!((sums.row(i)[j] - expected).abs() < 1e-13);
        }
    }
}
