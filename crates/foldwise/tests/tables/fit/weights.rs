//! Duplicates, counts and sampling weights.

use foldwise::model::{Decision, FindingKind, FitSummary, Verdict, WeightKind};
use serde_json::json;

use super::{Simulation, draw_linear_table, list_finding_kinds, make_additive_options, predict_columns};

fn get_inferred_kind(summary: &FitSummary) -> Option<WeightKind> {
    summary.decisions.iter().find_map(|decision| match decision {
        Decision::InferredWeights { kind, .. } => Some(*kind),
        _ => None,
    })
}

/// Categorical features with these numbers of levels, and a binary target.
fn draw_factors(seed: u64, row_count: usize, level_counts: &[u32]) -> Simulation {
    let mut table = Simulation::new(seed, row_count, 0);
    for (index, &level_count) in level_counts.iter().enumerate() {
        table = table.with_numbers(&format!("f{index}"), |_, random| random.draw_index(level_count)).into_levels();
    }
    table.with_numbers("y", |x, random| random.draw_bernoulli(x[0] - x[1] - 0.5)).into_levels()
}

/// The distinct rows, with their counts in the column `weight`.
fn tabulate_rows(table: &Simulation) -> Simulation {
    let get_cells = |row: usize| table.columns.iter().map(|column| column.values[row].to_bits()).collect::<Vec<_>>();
    let mut rows = Vec::from_iter(0..table.row_count);
    rows.sort_by_cached_key(|&row| get_cells(row));
    let runs: Vec<&[usize]> = rows.chunk_by(|&a, &b| get_cells(a) == get_cells(b)).collect();
    table
        .clone()
        .gather_rows(runs.iter().map(|run| run[0]))
        .with_values("weight", runs.iter().map(|run| run.len() as f64))
}

#[test]
fn duplicates_share_a_fold_and_equal_sampling_weights() {
    let table = draw_linear_table(2, 150);
    let repeated =
        table.clone().gather_rows((0..150).flat_map(|row| vec![row; 1 + row % 4])).fit_model(&make_additive_options());
    let weighted = table
        .clone()
        .with_values("weight", [1.0, 2.0, 3.0, 4.0].into_iter().cycle())
        .fit_model(&make_additive_options());
    assert_eq!(list_finding_kinds(repeated.fit_summary().unwrap()), [FindingKind::Duplicates]);
    let [a, b] = [&repeated, &weighted].map(|model| model.fit_summary().unwrap().test.rmse.unwrap());
    assert!(a.value > 0.7 && (a.value - b.value).abs() < 1e-6 && (a.low - b.low).abs() < 1e-6, "{a:?}, {b:?}");
    assert!((table.compute_rmse(&repeated) - table.compute_rmse(&weighted)).abs() < 1e-6);
}

#[test]
fn chance_duplicates_are_independent_rows() {
    let summary = draw_factors(3, 2000, &[4, 3]).fit_summary(&json!({}));
    assert!(
        summary.findings.is_empty() && summary.split.test == 400 && summary.verdict == Verdict::Balanced,
        "{summary:?}"
    );
}

#[test]
fn tabulated_rows_give_the_model_of_the_expanded_table() {
    let table = draw_factors(4, 3000, &[4, 3, 2]);
    let tabulated = tabulate_rows(&table);
    for (options, tolerance) in [(json!({}), 0.05), (json!({"features": "linear", "penalty": "none"}), 1e-6)] {
        let models = [&table, &tabulated].map(|table| table.fit_model(&options));
        let [expected, actual] =
            models.each_ref().map(|model| predict_columns(model, &tabulated.to_table(), None).remove(0));
        assert!(
            expected.iter().zip(actual).all(|(expected, actual)| (expected - actual).abs() < tolerance),
            "{options}"
        );
        let [expected, actual] = models.each_ref().map(|model| model.fit_summary().unwrap());
        assert_eq!((get_inferred_kind(actual), actual.verdict), (Some(WeightKind::Count), Verdict::Balanced));
        for (expected, actual) in expected.coefficients.iter().zip(&actual.coefficients) {
            assert!((expected.standard_error.unwrap_or(0.0) - actual.standard_error.unwrap_or(0.0)).abs() < 1e-6);
        }
    }
}

#[test]
fn weight_kind_is_inferred_from_the_rows() {
    let add_survey_weights =
        |table: Simulation| table.with_numbers("weight", |_, random| 500.0 + random.draw_index(1000));
    let cases = [
        ("dense tabulation", tabulate_rows(&draw_factors(5, 20_000, &[2, 2])), WeightKind::Count),
        ("sparse tabulation", tabulate_rows(&draw_factors(5, 1000, &[5, 5, 5, 4, 3])), WeightKind::Count),
        ("survey of measurements", add_survey_weights(draw_linear_table(5, 600)), WeightKind::Sampling),
        ("survey with few questions", add_survey_weights(draw_factors(5, 600, &[4, 3])), WeightKind::Sampling),
        ("survey with many questions", add_survey_weights(draw_factors(5, 600, &[5; 9])), WeightKind::Sampling),
    ];
    for (name, table, expected) in cases {
        assert_eq!(get_inferred_kind(&table.fit_summary(&json!({"features": "linear"}))), Some(expected), "{name}");
    }
}

#[test]
fn weight_kind_option_overrides_the_inference() {
    let table = draw_linear_table(6, 600).with_values("weight", std::iter::repeat(4.0));
    let [sampling, count] = ["sampling", "count"].map(|kind| {
        let summary = table.fit_summary(&json!({"features": "linear", "penalty": "none", "weight_kind": kind}));
        assert_eq!(get_inferred_kind(&summary), None);
        summary.coefficients[1].standard_error.unwrap()
    });
    assert!((sampling / count - 2.0).abs() < 0.1, "{sampling}, {count}");
}
