//! The verdict and the decomposition of the error, against known truths.

use foldwise::model::{ErrorParts, TestSource, Verdict};
use serde_json::{Value, json};

use super::study::populations::TARGET_POPULATIONS;
use super::study::replicates::run_null_replicates;
use super::{
    Simulation, compute_mean, compute_rate, draw_linear_table, make_additive_options, map_seeds, render_report,
};

#[test]
fn pure_noise_is_no_signal() {
    for row_count in [80, 1000] {
        let run = |population| run_null_replicates(population, row_count, 15, &make_additive_options());
        let summaries: Vec<_> = TARGET_POPULATIONS.iter().flat_map(run).collect();
        let rate = compute_rate(&summaries, |summary| summary.verdict == Verdict::NoSignal);
        assert!(rate >= 0.95, "{row_count} rows: {rate}");
    }
}

#[test]
fn well_specified_model_is_balanced() {
    for (row_count, features) in [(200, "additive"), (2000, "additive"), (2000, "linear")] {
        for population in TARGET_POPULATIONS.iter().filter(|population| ["normal", "binary"].contains(&population.name))
        {
            let summaries =
                map_seeds(30, |seed| (population.draw)(seed, row_count).fit_summary(&json!({"features": features})));
            let rate = compute_rate(&summaries, |summary| summary.verdict == Verdict::Balanced);
            assert!(rate >= 0.95, "{}, {row_count} rows, {features}: {rate}", population.name);
        }
    }
}

#[test]
fn model_worse_than_a_constant_is_never_recommended() {
    // The slope reverses in the test period, so validation finds a strong signal that then fails.
    let table = Simulation::new(1, 1000, 1).with_group_indices("time", 1);
    let table = table.with_numbers("y", |x, random| x[0] * (799.5 - x[1]).signum() + random.draw_normal());
    let model = table.fit_model(&json!({"time": "time"}));
    let summary = model.fit_summary().unwrap();
    assert!(summary.test.r2.unwrap().value < 0.0);
    assert!(summary.verdict != Verdict::Balanced && !render_report(&model).contains("Use it,"));
}

#[test]
fn small_table_is_scored_on_every_row_and_is_stable_across_seeds() {
    let table = draw_linear_table(2, 50);
    let summaries = map_seeds(6, |seed| table.fit_summary(&json!({"seed": seed})));
    assert!(matches!(summaries[0].split.test_source, TestSource::NestedCv { .. }) && summaries[0].split.test == 50);
    let mut scores: Vec<f64> = summaries.iter().map(|summary| summary.test.r2.unwrap().value).collect();
    scores.sort_by(f64::total_cmp);
    assert!(scores[5] - scores[0] < 0.15, "{scores:?}");
    let holdout = table.fit_summary(&json!({"test_fraction": 0.3})).split;
    assert_eq!((holdout.test_source, holdout.test), (TestSource::Holdout, 15));
}

/// Also checks that 90% of the tables get `expected_verdict`.
fn average_error_parts(
    count: u64,
    options: &Value,
    expected_verdict: Verdict,
    draw: impl Fn(u64) -> Simulation + Sync,
) -> ErrorParts {
    let summaries = map_seeds(count, |seed| draw(seed).fit_summary(options));
    let rate = compute_rate(&summaries, |summary| summary.verdict == expected_verdict);
    assert!(rate >= 0.9, "{rate} are {expected_verdict:?}");
    let average = |get: fn(ErrorParts) -> f64| compute_mean(summaries.iter().map(|summary| get(summary.error_parts)));
    ErrorParts {
        variance: average(|parts| parts.variance),
        bias: average(|parts| parts.bias),
        floor: average(|parts| parts.floor),
    }
}

#[test]
fn bias_of_a_linear_model_is_the_variance_of_the_omitted_term() {
    // The variance of the square of a standard normal is 2.
    let draw =
        |seed| Simulation::new(seed, 4000, 2).with_numbers("y", |x, random| x[0] + x[1] * x[1] + random.draw_normal());
    let parts = average_error_parts(10, &json!({"features": "linear"}), Verdict::Underfit, draw);
    assert!(parts.variance < 0.03 && (parts.bias - 2.0).abs() < 0.2 && (parts.floor - 1.0).abs() < 0.1, "{parts:?}");
}

#[test]
fn variance_of_least_squares_matches_its_closed_form() {
    // With p normal columns and n rows, it is the noise variance times about (p + 1) / (n - p - 2). Nested
    // cross-validation scores fits to 120 of the 150 rows.
    let draw = |seed| Simulation::new(seed, 150, 40).with_numbers("y", |x, random| x[0] + x[1] + random.draw_normal());
    let parts = average_error_parts(40, &json!({"features": "linear", "penalty": "none"}), Verdict::Overfit, draw);
    assert!(
        (parts.variance - 41.0 / 78.0).abs() < 0.12 && parts.bias < 0.15 && (parts.floor - 1.0).abs() < 0.2,
        "{parts:?}"
    );
}

#[test]
fn generalization_gap_shrinks_along_the_learning_curve() {
    let table =
        Simulation::new(1, 1000, 20).with_numbers("y", |x, random| x.iter().sum::<f64>() + random.draw_normal());
    let curve = table.fit_summary(&make_additive_options()).learning_curve;
    let gaps: Vec<f64> = curve.iter().map(|point| point.validation - point.train).collect();
    assert!(
        gaps.len() == 4 && gaps.is_sorted_by(|a, b| a > b) && curve.is_sorted_by(|a, b| a.size < b.size),
        "{curve:?}"
    );
}
