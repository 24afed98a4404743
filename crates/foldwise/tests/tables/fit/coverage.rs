//! Intervals cover the truth at their stated rates. `examples/calibration` runs the same studies at full size.

use foldwise::workflow::{EvaluateOptions, evaluate};
use rand_distr::Gamma;
use serde_json::json;

use super::study::coefficients::{DESIGNS, run_design};
use super::study::populations::{FEATURE_POPULATIONS, TARGET_POPULATIONS};
use super::study::replicates::{PREDICTION_COVERAGE, run_replicates};
use super::{Simulation, compute_mean, compute_rate, make_additive_options, map_seeds, predict_columns};

/// Three binomial standard errors below `rate`.
fn compute_min_rate(rate: f64, count: usize) -> f64 {
    rate - 3.0 * (rate * (1.0 - rate) / count as f64).sqrt()
}

/// Checks each population on its own, and more precisely all of them together.
fn check_fit_intervals(row_count: usize, count: u64) {
    let mut score_coverages = Vec::new();
    let mut finding_rates = Vec::new();
    for population in TARGET_POPULATIONS.iter().chain(&FEATURE_POPULATIONS) {
        let name = population.name;
        let replicates = run_replicates(population, row_count, count, &make_additive_options());
        for index in 0..3 {
            let coverage = compute_rate(&replicates, |replicate| replicate.covers_score(index));
            assert!(coverage >= compute_min_rate(0.92, replicates.len()), "{name}, score {index}: {coverage}");
            score_coverages.push(coverage);
        }
        let coverage = compute_mean(replicates.iter().map(|replicate| replicate.prediction_coverage));
        assert!(coverage.is_nan() || (PREDICTION_COVERAGE - 0.02..0.96).contains(&coverage), "{name}: {coverage}");
        if name != "imbalanced" {
            finding_rates.push(compute_rate(&replicates, |replicate| !replicate.summary.findings.is_empty()));
        }
    }
    let coverage = compute_mean(score_coverages);
    assert!((0.93..0.985).contains(&coverage), "{coverage}");
    assert!(compute_mean(finding_rates.iter().copied()) < 0.03, "{finding_rates:?}");
}

#[test]
fn holdout_intervals_cover_and_findings_are_rare() {
    check_fit_intervals(1000, 20);
}

#[test]
fn nested_cross_validation_intervals_cover_and_findings_are_rare() {
    check_fit_intervals(150, 20);
}

#[test]
fn evaluate_intervals_cover_and_drift_is_rare() {
    for population in TARGET_POPULATIONS.iter().filter(|population| ["normal", "binary"].contains(&population.name)) {
        let model = (population.draw)(0, 500).fit_model(&json!({"features": "linear"}));
        let evaluate_draw = |seed, row_count| {
            evaluate(&model, (&(population.draw)(seed, row_count).to_table()).into(), &EvaluateOptions::default())
                .unwrap()
        };
        let evaluations = map_seeds(600, |seed| evaluate_draw(2 + seed, 100));
        for (index, (name, truth)) in evaluate_draw(1, 200_000).test.list_scores().into_iter().enumerate() {
            let coverage = compute_rate(&evaluations, |evaluation| {
                let score = evaluation.test.list_scores()[index].1;
                (score.low..=score.high).contains(&truth.value)
            });
            assert!((0.925..0.985).contains(&coverage), "{name}: {coverage}");
        }
        assert!(compute_rate(&evaluations, |evaluation| !evaluation.findings.is_empty()) < 0.02);
    }
}

#[test]
fn coefficient_intervals_cover_under_each_covariance_type() {
    let mut coverages = Vec::new();
    for design in &DESIGNS {
        let results = run_design(design, 40);
        let rate = compute_rate(&results, |result| result.covariance == design.expected_covariance);
        let coverage = compute_mean(results.iter().map(|result| result.coverage));
        assert!(rate >= 0.85 && coverage >= compute_min_rate(0.94, 80), "{}: {rate}, {coverage}", design.name);
        coverages.push(coverage);
    }
    assert!((0.925..0.975).contains(&compute_mean(coverages.iter().copied())), "{coverages:?}");
}

#[test]
fn perfect_accuracy_has_the_wilson_interval() {
    let table = Simulation::new(1, 1000, 0).with_values("y", [0.0, 1.0].into_iter().cycle());
    let scores = table.with_numbers("x", |y, random| 12.0 * y[0] + random.draw_normal()).fit_summary(&json!({})).test;
    let accuracy = scores.accuracy.unwrap();
    assert!(
        (accuracy.low - 200.0 / (200.0 + 1.96f64.powi(2))).abs() < 1e-4 && accuracy.high > 1.0 - 1e-9,
        "{accuracy:?}"
    );
    assert!(scores.auc.unwrap().low < 0.999);
}

#[test]
fn prediction_intervals_adapt_to_heteroscedastic_noise() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 3)
            .with_numbers("y", |x, random| x[0].sin() + (0.2 + x[1].abs()) * random.draw_normal())
    };
    let new_rows = draw(100, 10_000);
    let select_half = |is_noisy: bool| {
        let x1 = new_rows.find_values("x1").unwrap();
        new_rows.clone().gather_rows((0..x1.len()).filter(|&row| (x1[row].abs() > 0.674) == is_noisy))
    };
    let models = map_seeds(10, |seed| draw(seed, 1500).fit_model(&make_additive_options()));
    let halves = [false, true].map(select_half);
    let coverages = halves
        .each_ref()
        .map(|rows| compute_mean(models.iter().flat_map(|model| rows.check_intervals(model)).map(f64::from)));
    assert!(
        (compute_mean(coverages) - 0.9).abs() < 0.012 && (coverages[0] - coverages[1]).abs() < 0.05,
        "{coverages:?}"
    );
    let widths = halves.map(|rows| {
        let columns = predict_columns(&models[0], &rows.to_table(), Some(0.9));
        compute_mean(columns[2].iter().zip(&columns[1]).map(|(high, low)| high - low))
    });
    assert!(widths[1] > 2.0 * widths[0], "{widths:?}");
}

#[test]
fn prediction_intervals_cover_on_a_small_table() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 4).with_numbers("y", |x, random| x[0] - x[1] + random.draw_normal())
    };
    let results = map_seeds(60, |seed| {
        draw(1000 + seed, 300).check_intervals(&draw(seed, 60).fit_model(&make_additive_options()))
    });
    let coverage = compute_rate(&results.concat(), |&is_covered| is_covered);
    assert!((0.88..0.935).contains(&coverage), "{coverage}");
}

#[test]
fn prediction_intervals_cover_the_largest_predictions_of_a_log_link() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 3).with_numbers("y", |x, random| {
            (3.0 + 0.6 * x[0] + 0.5 * x[1] + 0.25 * x[0] * x[2]).exp() * random.draw(Gamma::new(10.0, 0.1).unwrap())
        })
    };
    let results = map_seeds(12, |seed| {
        let model = draw(seed, 2000).fit_model(&json!({}));
        let new_rows = draw(100 + seed, 10_000);
        let predictions = new_rows.predict_means(&model);
        let mut order = Vec::from_iter(0..predictions.len());
        order.sort_by(|&a, &b| predictions[b].total_cmp(&predictions[a]));
        new_rows.gather_rows(order.into_iter().take(100)).check_intervals(&model)
    });
    let coverage = compute_rate(&results.concat(), |&is_covered| is_covered);
    let covered_counts: Vec<usize> =
        results.iter().map(|rows| rows.iter().filter(|&&is_covered| is_covered).count()).collect();
    assert!(coverage > 0.85, "{covered_counts:?}");
}

#[test]
fn rmse_interval_allows_for_a_tail_that_the_test_rows_missed() {
    let draw =
        |seed, row_count| Simulation::new(seed, row_count, 1).with_numbers("y", |_, random| random.draw_normal().exp());
    let model = draw(0, 20_000).fit_model(&json!({"features": "linear"}));
    // The model is nearly the mean, so its RMSE is the standard deviation of a standard lognormal.
    let true_rmse = ((1f64.exp() - 1.0) * 1f64.exp()).sqrt();
    let scores = map_seeds(400, |seed| {
        evaluate(&model, (&draw(1 + seed, 200).to_table()).into(), &EvaluateOptions::default())
            .unwrap()
            .test
            .rmse
            .unwrap()
    });
    let coverage = compute_rate(&scores, |score| (score.low..=score.high).contains(&true_rmse));
    assert!(coverage > 0.92, "{coverage}");
}
