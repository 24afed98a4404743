//! Extrapolation is bounded unless the options fix the model.

use foldwise::core::loss::Link;
use foldwise::model::Decision;
use foldwise::workflow::PredictOptions;
use serde_json::json;

use super::{Simulation, make_additive_options, predict_columns};

fn make_rows<const ROW_COUNT: usize>(columns: &[(&str, [f64; ROW_COUNT])]) -> Simulation {
    columns.iter().fold(Simulation::new(0, ROW_COUNT, 0), |table, (name, values)| table.with_values(name, *values))
}

fn draw_line_and_curve() -> Simulation {
    Simulation::new(7, 3000, 2)
        .with_numbers("y", |x, random| 2.0 * x[0] + 2.0 * (3.0 * x[1]).tanh() + 0.3 * random.draw_normal())
}

#[test]
fn linear_effect_extrapolates_to_a_horizon_and_a_curve_stays_constant() {
    let model = draw_line_and_curve().fit_model(&make_additive_options());
    let rows = make_rows(&[("x0", [10.0, 0.0, 1e3, 1e9]), ("x1", [0.0, 30.0, 0.0, 0.0])]);
    let predictions = rows.predict_means(&model);
    assert!((predictions[0] - 20.0).abs() < 1.0 && (predictions[1] - 2.0).abs() < 0.6, "{predictions:?}");
    assert!(predictions[2] == predictions[3] && predictions[3] < 50.0, "{predictions:?}");
}

#[test]
fn predict_counts_the_rows_that_it_bounds() {
    let table = draw_line_and_curve();
    let model = table.fit_model(&make_additive_options());
    let rows = make_rows(&[("x0", [10.0, 0.0, 1e3, f64::NAN]), ("x1", [0.0, 30.0, -30.0, 0.0])]).to_table();
    let extrapolation = model.check_input(&rows).unwrap().extrapolation;
    assert_eq!(
        (extrapolation.distant_rows, Vec::from_iter(extrapolation.columns)),
        (2, vec!["x0".into(), "x1".into()])
    );
    assert!(model.predict(&rows, &PredictOptions::default()).unwrap().notes()[0].contains("in 2 rows"));
    assert_eq!(model.check_input(&table.to_table()).unwrap().to_notes(), [""; 0]);
}

#[test]
fn unpenalised_linear_model_is_unbounded() {
    let model = draw_line_and_curve().fit_model(&json!({"features": "linear", "penalty": "none"}));
    let coefficients = &model.fit_summary().unwrap().coefficients;
    let rows = make_rows(&[("x0", [-1e6]), ("x1", [0.0])]);
    let expected = coefficients[0].estimate - 1e6 * coefficients[1].estimate;
    assert!((rows.predict_means(&model)[0] / expected - 1.0).abs() < 1e-9);
    assert_eq!(model.check_input(&rows.to_table()).unwrap().extrapolation.distant_rows, 0);
}

#[test]
fn column_that_varies_by_rounding_is_left_out() {
    let table = Simulation::new(1, 800, 1)
        .with_numbers("rate", |_, random| [0.3, f64::from(0.3f32)][random.draw_index(2) as usize]);
    let model = table.with_numbers("y", |x, random| x[0] + random.draw_normal()).fit_model(&json!({}));
    assert!(make_rows(&[("x0", [0.0]), ("rate", [0.35])]).predict_means(&model)[0].abs() < 0.5);
    assert!(model.fit_summary().unwrap().decisions.contains(&Decision::NearlyConstant(vec!["rate".into()])));
}

#[test]
fn log_link_trend_extrapolates_for_a_year_but_not_for_centuries() {
    let table = Simulation::new(2, 1500, 1).with_numbers("day", |_, random| random.draw_index(1500)).into_dates();
    let table = table.with_numbers("y", |x, random| (0.6 * x[0] + 0.001 * x[1] + 0.1 * random.draw_normal()).exp());
    let rows = make_rows(&[("x0", [0.0; 2]), ("day", [1865.0, 2.9e6])]).into_dates();
    let predictions = rows.predict_means(&table.fit_model(&make_additive_options()));
    assert!((predictions[0].ln() - 1.865).abs() < 0.15, "{predictions:?}");
    let max_target = table.targets().iter().copied().fold(0.0, f64::max);
    assert!(predictions[1].max(rows.predict_means(&table.fit_model(&json!({})))[1]) <= 3.0 * max_target);
}

#[test]
fn non_negative_target_gets_non_negative_predictions_and_intervals() {
    let draw = |seed| {
        Simulation::new(seed, 1000, 2)
            .with_numbers("y", |x, random| (5.0 + 4.0 * x[0] + 3.0 * x[1] + 2.0 * random.draw_normal()).max(0.0))
    };
    let columns = predict_columns(&draw(3).fit_model(&json!({})), &draw(4).to_table(), Some(0.9));
    assert!(columns.iter().flatten().all(|&value| value >= 0.0));
}

#[test]
fn one_negative_target_does_not_disable_the_log_link() {
    let mut table = Simulation::new(5, 2000, 2)
        .with_numbers("y", |x, random| (3.0 + 0.6 * (x[0] + x[1]) + 0.1 * random.draw_normal()).exp());
    table.columns[2].values[..3].fill(-20.0);
    assert_eq!(table.fit_summary(&make_additive_options()).chosen.objective.link, Link::Log);
}

#[test]
fn ceiling_of_a_log_link_is_reported_and_counted() {
    let draw = |seed, row_count| {
        Simulation::new(seed, row_count, 3).with_numbers("y", |x, random| {
            (0.6 * x[0] + 0.5 * x[1] + 0.25 * x[0] * x[2] + 0.3 * random.draw_normal()).exp()
        })
    };
    let model = draw(6, 2000).fit_model(&make_additive_options());
    let ceiling = model.fit_summary().unwrap().chosen.bounds.max.unwrap();
    let new_rows = draw(7, 20_000);
    let capped_count = new_rows.predict_means(&model).iter().filter(|&&prediction| prediction == ceiling).count();
    assert!((1..200).contains(&capped_count), "{capped_count} at {ceiling}");
    assert_eq!(model.check_input(&new_rows.to_table()).unwrap().extrapolation.capped_rows, capped_count);
    assert!(foldwise::report::render_json(model.summary().unwrap())["notes"].to_string().contains("capped at"));
}
