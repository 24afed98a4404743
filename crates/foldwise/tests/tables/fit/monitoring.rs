//! `evaluate` measures drift with or without targets, and its task-specific intervals cover the truth.

use foldwise::model::{EffectGrid, Evaluation, Evidence, Model};
use foldwise::report::render_evaluation_html;
use foldwise::workflow::{EvaluateOptions, evaluate};
use rand_distr::{Gamma, Poisson};
use serde_json::{Value, json};

use super::{Simulation, compute_rate, draw_linear_table, map_seeds};
use crate::support::Folder;

fn evaluate_rows(model: &Model, rows: &Simulation) -> Evaluation {
    evaluate(model, (&rows.to_table()).into(), &EvaluateOptions::default()).unwrap()
}

fn shift_column(mut rows: Simulation, index: usize, shift: f64) -> Simulation {
    for value in &mut rows.columns[index].values {
        *value += shift;
    }
    rows
}

#[test]
fn drift_is_measured_per_column_and_in_the_predictions() {
    let model = draw_linear_table(0, 4000).fit_model(&json!({"features": "linear"}));
    let new_rows = draw_linear_table(1, 5000).without_column("y");
    let unchanged = evaluate_rows(&model, &new_rows);
    assert!(unchanged.findings.is_empty() && unchanged.scored == 0 && unchanged.test.list_scores().is_empty());

    // Two unit normals whose means differ by 1 have this total variation distance.
    const EXPECTED_DISTANCE: f64 = 0.383;
    for (index, moves_predictions) in [(0, true), (2, false)] {
        let evaluation = evaluate_rows(&model, &shift_column(new_rows.clone(), index, 1.0));
        let shift = &evaluation.drift.columns[0];
        assert!((shift.distance - EXPECTED_DISTANCE).abs() < 0.03 && (shift.psi - 1.0).abs() < 0.15, "{shift:?}");
        assert_eq!(evaluation.findings[0].columns, [format!("x{index}")]);
        assert_eq!(evaluation.drift.prediction.as_ref().unwrap().has_drifted, moves_predictions);
        assert_eq!(evaluation.findings.len(), 1 + usize::from(moves_predictions));
        assert!(render_evaluation_html(&evaluation).contains("Yes, they differ from training"));
    }
}

#[test]
fn a_changed_correlation_drifts_only_the_predictions() {
    let draw = |seed, sign: f64| {
        Simulation::new(seed, 3000, 1)
            .with_numbers("x1", |x, random| 0.8 * sign * x[0] + 0.6 * random.draw_normal())
            .with_numbers("y", |x, random| x[0] + x[1] + random.draw_normal())
    };
    let evaluation = evaluate_rows(&draw(0, 1.0).fit_model(&json!({"features": "linear"})), &draw(1, -1.0));
    let [finding] = &evaluation.findings[..] else { panic!("{:?}", evaluation.findings) };
    assert!(matches!(finding.evidence, Evidence::PredictionDrift { .. }));
}

#[test]
fn an_overfitted_model_has_no_prediction_drift_on_similar_rows() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 300).with_numbers("y", |x, random| random.draw_bernoulli(x.iter().sum()))
    };
    let evaluation = evaluate_rows(&draw(0, 700).fit_model(&json!({"features": "linear"})), &draw(1, 3000));
    assert!(evaluation.findings.is_empty(), "{:?}", evaluation.drift.prediction);
}

#[test]
fn rows_without_a_target_count_for_drift() {
    let model = draw_linear_table(0, 1000).fit_model(&json!({"features": "linear"}));
    let mut rows = draw_linear_table(1, 1000);
    for row in 300..1000 {
        rows.columns[1].values[row] += 3.0;
        rows.columns[3].values[row] = f64::NAN;
    }
    let evaluation = evaluate_rows(&model, &rows);
    assert_eq!((evaluation.scored, &evaluation.findings[0].columns[..]), (300, &["x1".to_owned()][..]));
}

#[test]
fn drift_discloses_no_rare_level_or_bin() {
    let draw = |seed, row_count| {
        let levels = (0..).map(|row| if row == 0 { 2.0 } else { f64::from(row % 2) });
        draw_linear_table(seed, row_count).with_values("kind", levels).into_levels()
    };
    let model = draw(0, 600).fit_model(&json!({"features": "linear"}));
    let drift = evaluate_rows(&model, &draw(1, 100)).drift;
    let shift = drift.columns.iter().find(|shift| shift.name == "kind").unwrap();
    assert!(matches!(&shift.bins, EffectGrid::Levels(names) if names == &["L1", "L0"]), "{shift:?}");
    assert_eq!(shift.current, [0.5, 0.49, 0.0, 0.0]);
    assert!(evaluate_rows(&model, &draw(1, 4)).drift.columns.is_empty());
}

#[test]
fn a_forecast_has_no_drift_in_its_calendar_and_plots_cycles_as_numbers() {
    let series =
        Simulation::new(0, 1600, 0).with_group_indices("date", 1).into_dates().with_numbers("y", |day, random| {
            0.01 * day[0] + 5.0 * (day[0] * std::f64::consts::TAU / 365.25).sin() + random.draw_normal()
        });
    let model = series.clone().gather_rows(0..1500).fit_model(&json!({"features": "additive", "time": "date"}));
    assert!(evaluate_rows(&model, &series.gather_rows(1500..1600)).findings.is_empty());
    let effects = &model.fit_summary().unwrap().effects;
    let season = effects.iter().find(|effect| effect.column == "date (day of year)").unwrap();
    assert!(matches!(season.at, EffectGrid::Numbers(_)));
}

#[test]
fn the_command_writes_a_report_and_protects_its_inputs() {
    let directory = Folder::with(include_str!("../../../../../examples/penguins.csv"));
    directory.output("fit in.csv --target species --features linear -o m.fw");
    let screen = directory.output("evaluate m.fw in.csv --drop species --report drift.html");
    assert!(screen.contains("no scores") && screen.contains("No column has drifted"), "{screen}");
    assert!(directory.read("drift.html").contains("No drift was found"));
    directory.output("evaluate m.fw in.csv --report scores.html");
    assert!(directory.read("scores.html").contains("Confusion matrix"));
    directory.run("evaluate m.fw in.csv --report in.csv").failure();
    directory.write("empty.csv", directory.read("in.csv").lines().next().unwrap());
    assert!(directory.refusal("evaluate m.fw empty.csv").contains("no rows"));
}

/// Checks that each named score's interval holds its value on a large table in about 95% of small tables.
fn check_interval_coverage(draw: fn(u64, usize) -> Simulation, options: &Value, names: &[&str]) {
    let model = draw(0, 1000).fit_model(options);
    let find_score = |evaluation: &Evaluation, name: &str| {
        evaluation.test.list_scores().into_iter().find(|(other, _)| *other == name).unwrap().1
    };
    let population = evaluate_rows(&model, &draw(1, 120_000));
    let evaluations = map_seeds(1500, |seed| evaluate_rows(&model, &draw(2 + seed, 500)));
    for name in names {
        let truth = find_score(&population, name).value;
        let coverage = compute_rate(&evaluations, |evaluation| {
            let score = find_score(evaluation, name);
            (score.low..=score.high).contains(&truth)
        });
        assert!((0.92..0.99).contains(&coverage), "{name}: {coverage}");
    }
}

#[test]
fn rate_intervals_cover() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 1)
            .with_numbers("years", |_, random| 0.1 + random.draw(Gamma::new(2.0, 0.5).unwrap()))
            .with_numbers("y", |x, random| random.draw(Poisson::new(x[1] * (0.5 * x[0] - 1.0).exp()).unwrap()))
    };
    let options = json!({"features": "linear", "family": "poisson", "exposure": "years"});
    check_interval_coverage(draw, &options, &["deviance", "deviance explained", "Gini", "MAE / mean"]);
}

#[test]
fn quantile_intervals_cover() {
    let options = json!({"features": "linear", "quantile": 0.9});
    check_interval_coverage(draw_linear_table, &options, &["pinball loss", "coverage"]);
}

#[test]
fn decision_intervals_cover() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 1).with_numbers("y", |x, random| random.draw_bernoulli(2.0 * x[0] - 3.0))
    };
    let options = json!({"features": "linear", "cost": ["1=9"]});
    check_interval_coverage(draw, &options, &["expected cost", "precision", "recall", "average precision"]);
}
