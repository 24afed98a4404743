//! The GAM search finds the capacity that the truth needs, and reports the one that it built.

use foldwise::core::loss::{Link, Loss};
use foldwise::model::Decision;
use serde_json::json;

use super::{Simulation, compute_rate, make_additive_options, map_seeds, predict_columns};
use crate::support::{Folder, csv, normal};

type MeanFunction = fn(&[f64]) -> f64;

const NOISE: f64 = 0.3;

fn draw_regression(seed: u64, row_count: usize, mean: MeanFunction) -> Simulation {
    Simulation::new(seed, row_count, 5).with_numbers("y", |x, random| mean(x) + NOISE * random.draw_normal())
}

#[test]
fn selected_capacity_matches_the_mean_function() {
    let cases: [(&str, MeanFunction); 4] = [
        ("linear", |x| x[0] - 2.0 * x[1]),
        ("splines", |x| (2.0 * x[0]).sin() + x[1].abs() - 1.0),
        ("pairs", |x| x[0] * x[1] + x[2]),
        ("pairs", |x| (2.0 * x[0]).tanh() * (2.0 * x[1]).tanh() * (1.0 + (2.0 * x[2]).tanh())),
    ];
    for (expected, mean) in cases {
        let model = draw_regression(1, 3000, mean).fit_model(&make_additive_options());
        assert_eq!(model.fit_summary().unwrap().chosen.features, expected);
        let rmse = draw_regression(2, 5000, mean).compute_rmse(&model);
        assert!(rmse < 1.15 * NOISE, "{expected}: {rmse}");
    }
}

#[test]
fn screening_finds_sparse_effects_in_wide_tables() {
    let draw_main_effects = |seed| {
        Simulation::new(seed, 300, 1200)
            .with_numbers("y", |x, random| x[7] + x[900] * x[900] + 0.5 * random.draw_normal())
    };
    let draw_interaction = |seed| {
        Simulation::new(seed, 1500, 150).with_numbers("y", |x, random| x[60] * x[140] + 0.5 * random.draw_normal())
    };
    for draw in [draw_main_effects, draw_interaction] {
        let rmse = draw(2).compute_rmse(&draw(1).fit_model(&make_additive_options()));
        assert!(rmse < 0.8, "{rmse}");
    }
}

#[test]
fn linear_mean_function_usually_selects_a_linear_model() {
    let summaries =
        map_seeds(40, |seed| draw_regression(seed, 500, |x| x[0] - x[1]).fit_summary(&make_additive_options()));
    assert!(compute_rate(&summaries, |summary| summary.chosen.features == "linear") >= 0.9);
}

#[test]
fn every_criterion_selects_at_least_the_true_degree() {
    let table = Simulation::new(3, 600, 1).with_numbers("y", |x, random| x[0].powi(3) - x[0] + random.draw_normal());
    // Criteria that estimate prediction error may select a higher degree, most of all on one small validation set.
    for (select, max_degree) in [("cv", 5), ("one-se", 3), ("holdout", 8), ("aic", 5), ("bic", 3), ("gcv", 5)] {
        let chosen = table.fit_summary(&json!({"features": "poly", "select": select})).chosen;
        let degree: usize = chosen.features.strip_prefix("poly:").unwrap().parse().unwrap();
        assert!((3..=max_degree).contains(&degree), "{chosen:?}");
    }
}

#[test]
fn every_capacity_combines_with_every_penalty() {
    let mean: MeanFunction = |x| x[0] + 0.3 * x[1] * x[1] + 0.2 * x[0] * x[2];
    let classes = Simulation::new(4, 600, 3)
        .with_numbers("y", |x, random| random.draw_class(&[-2.0 * x[0], 0.0, 2.0 * x[0]]))
        .into_levels();
    for features in ["additive", "linear", "poly:2", "splines", "pairs", "kernel"] {
        for penalty in ["ridge", "lasso", "elastic-net", "none"] {
            let options = json!({"features": features, "penalty": penalty});
            let model = draw_regression(4, 600, mean).fit_model(&options);
            assert!(features == "additive" || model.fit_summary().unwrap().chosen.features == features, "{options}");
            assert!(draw_regression(5, 1000, mean).compute_rmse(&model) < 0.65, "{options}");
            let accuracy = classes.fit_summary(&options).test.accuracy.unwrap();
            assert!(accuracy.value > accuracy.baseline + 0.1, "{options}");
        }
    }
}

#[test]
fn capacity_that_cannot_be_built_is_not_reported() {
    let one_number =
        Simulation::new(5, 600, 1).with_numbers("y", |x, random| x[0].abs() + NOISE * random.draw_normal());
    let one_factor = Simulation::new(5, 600, 0).with_numbers("kind", |_, random| random.draw_index(4)).into_levels();
    let one_factor = one_factor.with_numbers("y", |x, random| x[0] + random.draw_normal());
    for (table, requested, built) in
        [(&one_number, "pairs", "splines"), (&one_factor, "splines", "linear"), (&one_factor, "poly:3", "poly:1")]
    {
        let summary = table.fit_summary(&json!({"features": requested}));
        assert_eq!(summary.chosen.features, built);
        assert!(summary.decisions.contains(&Decision::CapacityNotBuilt { requested: requested.into() }));
    }
}

#[test]
fn lasso_sets_irrelevant_coefficients_to_zero() {
    let table =
        Simulation::new(6, 500, 20).with_numbers("y", |x, random| 3.0 * x[0] - 2.0 * x[1] + random.draw_normal());
    let summary = table.fit_summary(&json!({"features": "linear", "penalty": "lasso", "select": "one-se"}));
    assert!(summary.coefficients[3..].iter().filter(|term| term.estimate == 0.0).count() >= 16);
    assert!((summary.coefficients[1].estimate - 3.0).abs() < 0.4);
    assert!(summary.chosen.converged);
}

#[test]
fn dates_give_a_trend_and_calendar_effects() {
    let draw_days = |seed: u64, first_day: u32, row_count: usize| {
        let table = Simulation::new(seed, row_count, 1).with_values("day", (first_day..).map(f64::from)).into_dates();
        table.with_numbers("y", |x, random| {
            0.01 * x[1] + 3.0 * f64::from(x[1] % 7.0 == 2.0) + NOISE * random.draw_normal()
        })
    };
    let model = draw_days(8, 0, 1000).fit_model(&json!({"features": "additive", "time": "day"}));
    let summary = model.fit_summary().unwrap();
    assert!(summary.test.rmse.unwrap().value < 0.4);
    assert!(draw_days(9, 1000, 400).compute_rmse(&model) < 0.4);
    assert!(summary.effects.iter().any(|effect| effect.column == "day (weekday)"));
}

#[test]
fn multiplicative_effects_get_a_log_link_under_squared_error() {
    let draw_prices = |seed| {
        Simulation::new(seed, 2000, 4)
            .with_numbers("y", |x, random| (0.6 * (x[0] + x[1] - x[2]) + 0.1 * random.draw_normal()).exp())
    };
    let model = draw_prices(10).fit_model(&make_additive_options());
    let objective = model.fit_summary().unwrap().chosen.objective;
    assert_eq!((objective.loss, objective.link), (Loss::Squared, Link::Log));
    let printed = foldwise::report::render_json(model.summary().unwrap());
    assert_eq!((&printed["chosen"]["family"], &printed["chosen"]["link"]), (&json!("gaussian"), &json!("log")));
    assert!(
        predict_columns(&model, &draw_prices(11).to_table(), Some(0.99)).iter().flatten().all(|&value| value >= 0.0)
    );
}

#[test]
fn test_targets_do_not_influence_the_search() {
    // Under `--time` the last fifth is tested. Making some of it negative would rule out a log link, and the floor at 0.
    let fit_with_test_shift = |shift: f64| {
        let table = Simulation::new(13, 1000, 2).with_group_indices("time", 1);
        let table = table.with_numbers("y", |x, random| {
            (0.8 * (x[0] + x[1]) + 0.1 * random.draw_normal()).exp()
                + shift * f64::from(x[2] >= 800.0 && x[2] % 4.0 == 0.0)
        });
        table.fit_summary(&json!({"features": "additive", "time": "time"})).test.mae.unwrap().value
    };
    // Each shifted row adds the difference of the shifts to its absolute error only if its prediction is the same.
    assert!((fit_with_test_shift(-200.0) - fit_with_test_shift(-100.0) - 25.0).abs() < 1e-6);
    let unshifted_error = fit_with_test_shift(0.0);
    assert!((fit_with_test_shift(-100.0) - 25.0 - unshifted_error).abs() < 0.5 * unshifted_error);
}

#[test]
fn table_larger_than_the_sample_is_fitted_to_all_rows() {
    let table = Simulation::new(12, 120_000, 2).with_numbers("y", |x, random| 1.0 + 2.0 * x[0] + random.draw_normal());
    let exact = table.fit_summary(&json!({"features": "linear", "penalty": "none"})).coefficients.remove(1);
    let standard_error = exact.standard_error.unwrap();
    assert!((standard_error * 120_000f64.sqrt() - 1.0).abs() < 0.02);
    assert!((exact.estimate - 2.0).abs() < 4.0 * standard_error);
    for features in ["additive", "linear"] {
        let summary = table.fit_summary(&json!({"features": features}));
        assert!((summary.coefficients[1].estimate - exact.estimate).abs() < standard_error, "{features}");
        assert!(summary.split.test.abs_diff(24_000) < 1000);
        assert_eq!(summary.split.train + summary.split.test, 120_000);
    }
}

#[test]
fn high_cardinality_columns_reach_the_saved_model() {
    let add_levels =
        |table: Simulation, name| table.with_numbers(name, |_, random| random.draw_index(500)).into_levels();
    let table = ["shop", "till"].into_iter().fold(Simulation::new(21, 6000, 40), add_levels);
    let table =
        table.with_numbers("y", |x, random| (2.0 * x[0]).sin() + 2.0 * (7.0 * x[40]).sin() + random.draw_normal());
    let summary = table.fit_summary(&make_additive_options());
    let get_importance = |name: &str| summary.importance.iter().find(|term| term.columns == [name]).unwrap().size;
    assert!(get_importance("shop") > 1.2 && get_importance("till") < 0.15, "{:?}", summary.importance);
    assert!(summary.test.rmse.unwrap().value < 1.12, "{:?}", summary.test);
}

#[test]
fn monthly_dates_have_no_weekday_variable() {
    let format_month = |row: usize| format!("{}-{:02}-01", 1980 + row / 12, 1 + row % 12);
    let directory =
        Folder::with(&csv("day,y", 400, 0, |row, random| format!("{},{}", format_month(row), normal(random))));
    let terms = directory.summary("fit in.csv --target y --features linear")["importance"].to_string();
    assert!(terms.contains("day (month)") && !terms.contains("weekday"), "{terms}");
}
