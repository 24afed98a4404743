//! Statistics against closed forms and the figures of SciPy, statsmodels and scikit-learn.

use faer::mat;
use foldwise_core::stats::{
    ClusteredSample, Covariance, InformationCriterion, QuantileMethod, RocCurve, WaldTest, argmax,
    compute_critical_value, compute_gcv, compute_quantile, compute_weighted_quantile, compute_wilson_interval,
    select_trimmed_range,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::assert_close;

#[test]
fn quantiles_follow_their_definitions() {
    let sorted = [1.0, 2.0, 4.0, 8.0, 16.0];
    assert_eq!(compute_quantile(&sorted, 0.6875, QuantileMethod::Lower), 4.0);
    assert_eq!(compute_quantile(&sorted, 0.6875, QuantileMethod::Nearest), 8.0);
    assert_eq!(compute_quantile(&sorted, 0.6875, QuantileMethod::Linear), 7.0);
    assert_eq!(compute_quantile(&sorted, 1.0, QuantileMethod::Lower), 16.0);
    assert_eq!(compute_quantile(&Vec::from_iter((0..50).map(f64::from)), 1.0 / 49.0, QuantileMethod::Lower), 1.0);
    assert!(compute_quantile(&[], 0.5, QuantileMethod::Linear).is_nan());
    assert_eq!(select_trimmed_range(&mut [8.0, 1.0, 16.0, 4.0, 2.0], 1), Some((2.0, 8.0)));
    assert_eq!(select_trimmed_range(&mut [1.0, 2.0], 1), None);
    assert_eq!(argmax(&[1.0, 3.0, 3.0, 2.0]), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_weighted_quantile_is_that_of_the_repeated_values(rows in prop::collection::vec((-9..9i32, 0..4u8), 1..60), tenths in 1..10usize) {
        let (values, weights): (Vec<f64>, Vec<f64>) = rows.iter().map(|&(value, count)| (f64::from(value), f64::from(count))).unzip();
        let mut repeated: Vec<f64> = rows.iter().flat_map(|&(value, count)| vec![f64::from(value); count.into()]).collect();
        prop_assume!(!repeated.is_empty());
        let fraction = tenths as f64 / 10.0;
        let unweighted = compute_weighted_quantile(&repeated, &[], fraction);
        repeated.sort_by(f64::total_cmp);
        let rank = tenths * repeated.len();
        let expected = (repeated[rank.div_ceil(10) - 1] + repeated[rank / 10]) / 2.0;
        prop_assert_eq!(compute_weighted_quantile(&values, &weights, fraction), expected);
        prop_assert_eq!(unweighted, expected);
    }
}

#[test]
fn information_criteria_match_their_formulas() {
    assert_eq!(InformationCriterion::Aic.compute(-10.0, 3.0, 20.0), 26.0);
    assert_eq!(InformationCriterion::CorrectedAic.compute(-10.0, 3.0, 20.0), 26.0 + 2.0 * 3.0 * 4.0 / 16.0);
    assert_close(&[InformationCriterion::Bic.compute(-10.0, 3.0, 20.0)], &[20.0 + 3.0 * 20f64.ln()], 1e-15);
    assert_eq!(InformationCriterion::CorrectedAic.compute_penalty(25.0, 20.0), f64::INFINITY);
    assert_eq!(compute_gcv(3.0, 10.0, 20.0), 12.0);
}

#[test]
fn intervals_and_tests_match_scipy_and_statsmodels() {
    let critical_values = [5.0, 2e4, f64::INFINITY].map(compute_critical_value);
    assert_close(&critical_values, &[2.5705818356363, 1.9600826051581, 1.959963984540054], 1e-10);
    let test = WaldTest::new(7.0, 0.99).unwrap();
    assert_close(&[test.compute_interval(1.0, 2.0).1], &[1.0 + 2.0 * 3.4994832973504924], 1e-10);
    assert_close(&[test.compute_p_value(-4.0, 2.0).unwrap()], &[0.08561932856297605], 1e-10);
    assert!(WaldTest::new(f64::NAN, 0.95).is_none());
    assert_close(
        &<[f64; 2]>::from(compute_wilson_interval(0.8, 10.0)),
        &[0.49016247153664183, 0.9433178485456247],
        1e-12,
    );
}

#[test]
fn identical_rows_in_a_cluster_add_no_precision() {
    // The values 1, 2 and 6 have a sample variance of 7.
    let sample = ClusteredSample::new(&[5, 5, 9, 9, 2, 2], &[1.0; 6], 1.0);
    let uncertainty = sample.compute_uncertainty(&[1.0, 1.0, 2.0, 2.0, 6.0, 6.0]);
    assert_close(&[uncertainty.standard_error], &[f64::sqrt(7.0 / 3.0)], 1e-14);
}

#[test]
fn the_weighted_auc_with_ties_matches_scikit_learn() {
    let weights = [1.0, 2.0, 3.0, 1.0, 0.5, 2.0];
    let scores = [0.9, 0.9, 0.4, 0.3, 0.3, 0.1];
    assert_close(&[RocCurve::new(&scores, |row| row % 2 == 0, &weights).unwrap().area], &[0.6333333333333333], 1e-14);
    assert!(RocCurve::new(&scores, |_| true, &weights).is_none());
}

#[test]
fn standard_errors_skip_collinear_terms_and_undo_the_origin() {
    let hessian = mat![[4.0, 0.0, 0.0, 0.0], [0.0, 16.0, 0.0, 0.0], [0.0, 0.0, 1.0, 2.0], [0.0, 0.0, 2.0, 4.0]];
    let covariance = Covariance::from_hessian(hessian.as_ref()).unwrap();
    let combinations = [vec![(0, 1.0), (1, -2.0)], vec![(1, 1.0)], vec![(2, 1.0)], vec![(3, 1.0)]];
    let errors = combinations.each_ref().map(|combination| covariance.compute_standard_error(combination));
    assert_close(covariance.multiply_combinations(&combinations).col_as_slice(0), &[0.25, -0.125, 0.0, 0.0], 1e-12);
    assert_close(&[errors[0].unwrap(), errors[1].unwrap()], &[0.5f64.sqrt(), 0.25], 1e-12);
    assert_eq!(errors[2..], [None, None]);
}
