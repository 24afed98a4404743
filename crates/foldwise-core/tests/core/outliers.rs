//! The outlier ensemble, against planted outliers and closed forms.

use foldwise_core::random::generator;
use foldwise_core::unsupervised::{MixedColumns, OutlierEnsemble, OutlierMember, OutlierModel};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::support::assert_close;

/// Standard normal columns with a common correlation of 0.8.
fn generate_correlated(row_count: usize, column_count: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut random = generator(seed);
    let factors: Vec<f64> = (0..row_count).map(|_| random.sample(StandardNormal)).collect();
    let mut add_noise = |factor: &f64| 0.8f64.sqrt() * factor + 0.2f64.sqrt() * random.sample::<f64, _>(StandardNormal);
    (0..column_count).map(|_| factors.iter().map(&mut add_noise).collect()).collect()
}

fn to_columns(numbers: &[Vec<f64>]) -> MixedColumns<'_> {
    MixedColumns {
        row_count: numbers[0].len(),
        numbers: numbers.iter().map(Vec::as_slice).collect(),
        levels: Vec::new(),
    }
}

fn fit_model(numbers: &[Vec<f64>]) -> OutlierModel {
    OutlierEnsemble::default().fit(&to_columns(numbers), &[], &vec![1.0; numbers[0].len()]).unwrap()
}

#[test]
fn normal_member_gives_the_marginal_mahalanobis_distance() {
    // The inverse of the covariance with 1 on its diagonal and 0.5 elsewhere.
    let precisions = (0..16).map(|index| if index % 5 == 0 { 1.6 } else { -0.4 }).collect();
    let member = OutlierMember {
        intercept: 0.0,
        multiplier: 2.0,
        offsets: vec![0.0],
        means: vec![0.0; 4],
        precisions,
        level_costs: Vec::new(),
        expected_terms: vec![0.0; 4],
    };
    let model =
        OutlierModel { centers: vec![0.0; 4], scales: vec![1.0; 4], level_counts: Vec::new(), members: vec![member] };
    let nan = f64::NAN;
    let transformed = [[1.0, 1.0, 1.0, nan], [-1.0, -1.0, nan, nan], [2.0, nan, nan, 3.0], [0.0, nan, nan, nan]];
    let numbers = transformed.map(|column| column.map(f64::sinh).to_vec());
    // For m present values it is 2 (sum of squares - square of sum / (m + 1)).
    assert_close(&model.compute_scores(&to_columns(&numbers)).unwrap(), &[10.4, 4.0, 1.0, 9.0], 1e-9);
}

#[test]
fn a_tight_group_of_outliers_does_not_mask_itself() {
    for seed in 0..5 {
        let mut numbers = generate_correlated(800, 6, seed);
        for (index, column) in numbers.iter_mut().enumerate() {
            for value in &mut column[..24] {
                *value = 0.2 * *value + if index % 2 == 0 { 3.5 } else { -3.5 };
            }
        }
        let scores = fit_model(&numbers).compute_scores(&to_columns(&numbers)).unwrap();
        let min_outlier_score = scores[..24].iter().copied().fold(f64::MAX, f64::min);
        assert!(scores[24..].iter().filter(|&&score| score > min_outlier_score).count() < 8, "seed {seed}");
    }
}

#[test]
fn missing_values_neither_raise_nor_lower_a_typical_score() {
    let model = fit_model(&generate_correlated(3000, 8, 0));
    let mut numbers = generate_correlated(3000, 8, 1);
    for missing_count in [0, 1, 4, 7] {
        for column in &mut numbers[..missing_count] {
            column.fill(f64::NAN);
        }
        let mut scores = model.compute_scores(&to_columns(&numbers)).unwrap();
        scores.sort_by(f64::total_cmp);
        assert!(scores[1500].abs() < 0.8 && scores[2970] < 5.0, "{missing_count}: {}, {}", scores[1500], scores[2970]);
    }
}

#[test]
fn a_score_is_the_sum_of_its_contributions_and_independent_of_other_rows() {
    let mut random = generator(3);
    let mut numbers = generate_correlated(300, 12, 2);
    for value in numbers.iter_mut().flatten() {
        *value = if random.random_bool(0.3) { f64::NAN } else { *value };
    }
    let model = fit_model(&numbers);
    let scores = model.compute_scores(&to_columns(&numbers)).unwrap();
    let explanation = model.explain_scores(&to_columns(&numbers)).unwrap();
    for (row, &score) in scores.iter().enumerate() {
        let sum: f64 = explanation.contributions.iter().map(|column| column[row]).sum();
        assert!((explanation.base_values[row] + sum - score).abs() < 1e-9);
        let alone: Vec<Vec<f64>> = numbers.iter().map(|column| vec![column[row]]).collect();
        assert_eq!(model.compute_scores(&to_columns(&alone)).unwrap(), [score]);
    }
}

#[test]
fn invalid_input_is_refused() {
    let levels = [0.0, 1.0, 2.0].repeat(5);
    let columns = MixedColumns { row_count: 15, numbers: Vec::new(), levels: vec![&levels] };
    let get_message = |level_count: usize, weights: &[f64]| {
        OutlierEnsemble::default().fit(&columns, &[level_count], weights).unwrap_err().to_string()
    };
    assert!(get_message(2, &[1.0; 15]).contains("row 2"));
    assert!(get_message(3, &[1.0; 14]).contains("weights"));
}
