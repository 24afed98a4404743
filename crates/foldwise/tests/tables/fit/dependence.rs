//! `--split auto` follows the dependence between rows.

use foldwise::model::{FindingKind, SplitStrategy, Verdict};
use serde_json::json;

use super::study::dependence::{Entities, draw_panel, draw_regions, measure_switch_rate};
use super::study::populations::FEATURE_POPULATIONS;
use super::{Simulation, draw_linear_table, list_finding_kinds, make_additive_options};

#[test]
fn repeated_measurements_are_scored_on_new_entities() {
    let table = Entities { feature_count: 4, ..Entities::DEFAULT }.draw(1);
    let model = table.fit_model(&json!({}));
    let summary = model.fit_summary().unwrap();
    assert_eq!((&summary.split.strategy, summary.verdict), (&SplitStrategy::NearDuplicates, Verdict::NoSignal));
    assert_eq!(list_finding_kinds(summary), [FindingKind::Duplicates]);
    assert!(summary.test.r2.unwrap().value < 0.15);
    let random = table.fit_summary(&json!({"split": "random"}));
    assert_eq!((&random.split.strategy, &random.random_split), (&SplitStrategy::Random, &None));
    assert!(random.test.r2.unwrap().value > 0.4);
    assert_eq!(summary.random_split.as_ref().unwrap().rmse.unwrap().value, random.test.rmse.unwrap().value);
}

#[test]
fn entities_are_detected_across_shapes() {
    let default = Entities::DEFAULT;
    let cases = [
        Entities { feature_count: 3, jitter: 0.01, ..default },
        Entities { jitter: 0.1, ..default },
        Entities { feature_count: 30, jitter: 0.1, ..default },
        Entities { free_feature_count: 2, ..default },
        Entities { entity_count: 400, rows_per_entity: 2, ..default },
        Entities { entity_count: 30, rows_per_entity: 50, ..default },
        Entities { feature_count: 2, jitter: 0.1, key: Some("sample"), ..default },
        Entities { feature_count: 0, free_feature_count: 2, key: Some("patient"), ..default },
    ];
    for (index, entities) in cases.iter().enumerate() {
        let rate = measure_switch_rate(10, |seed| entities.draw(seed));
        assert!(rate >= 0.9, "case {index}: {rate}");
    }
}

#[test]
fn pairs_are_detected_in_a_table_larger_than_the_sample() {
    let entities = Entities { entity_count: 40_000, rows_per_entity: 2, feature_count: 10, ..Entities::DEFAULT };
    assert_eq!(measure_switch_rate(1, |seed| entities.draw(seed)), 1.0);
}

#[test]
fn stacked_exports_are_grouped_without_their_load_date() {
    let table = Simulation::new(2, 300, 8).with_group_effects("y", 1).gather_rows((0..1500).map(|row| row % 300));
    let summary =
        table.with_values("exported", (0..).map(|row| f64::from(row / 300 * 30))).into_dates().fit_summary(&json!({}));
    assert_eq!(summary.split.strategy, SplitStrategy::NearDuplicates);
    assert!(summary.test.r2.unwrap().value < 0.1 && !summary.findings[0].columns.contains(&"exported".into()));
}

#[test]
fn shuffled_panel_with_a_random_walk_is_tested_on_later_dates() {
    let table = draw_panel(3, 1.0);
    let summary = table.fit_summary(&json!({}));
    assert_eq!(summary.split.strategy, SplitStrategy::Time("date".into()));
    assert_eq!(list_finding_kinds(&summary), [FindingKind::SerialDependence]);
    assert_eq!(summary.test, table.fit_summary(&json!({"time": "date"})).test);
    assert!(summary.random_split.unwrap().rmse.unwrap().value < summary.test.rmse.unwrap().value);
    assert!(measure_switch_rate(10, |seed| draw_panel(seed, 1.0)) >= 0.8);
}

#[test]
fn independent_rows_keep_the_random_split() {
    assert_eq!(measure_switch_rate(10, |seed| draw_panel(seed, 0.0)), 0.0);
    for population in &FEATURE_POPULATIONS {
        let rate = measure_switch_rate(20, |seed| (population.draw)(seed, 600));
        assert!(rate <= 0.05, "{}: {rate}", population.name);
    }
}

#[test]
fn postal_codes_keep_the_random_split_and_get_a_score_on_unseen_levels() {
    for (name, free_feature_count) in [("postal_code", 0), ("postal_code", 2), ("area", 2)] {
        assert_eq!(measure_switch_rate(10, |seed| draw_regions(seed, name, 100, free_feature_count)), 0.0, "{name}");
    }
    let summary = draw_regions(4, "postal_code", 100, 2).fit_summary(&json!({}));
    assert_eq!(list_finding_kinds(&summary), [FindingKind::Groups]);
    assert!(
        summary.test.rmse.unwrap().value < 1.15 && summary.findings[0].strict_loss.unwrap() > 1.25,
        "{:?}",
        summary.findings
    );
}

#[test]
fn group_option_scores_on_unseen_groups() {
    let table =
        Simulation::new(7, 1500, 1).with_group_indices("unit", 15).into_levels().with_group_effects("effect", 15);
    let table =
        table.with_numbers("y", |x, random| x[0] + 2.0 * x[2] + 0.5 * random.draw_normal()).without_column("effect");
    let summary = table.shuffle_rows().fit_summary(&json!({"group": "unit"}));
    assert!(summary.findings.is_empty() && summary.test.rmse.unwrap().value > 1.4, "{summary:?}");
}

#[test]
fn ordinal_column_with_a_group_name_is_not_a_group() {
    let table = Simulation::new(6, 2000, 1).with_values("school", (0..18).cycle().map(f64::from));
    let table = table.with_numbers("y", |x, random| x[0] + 0.2 * x[1] + random.draw_normal());
    assert_eq!(list_finding_kinds(&table.fit_summary(&make_additive_options())), []);
}

#[test]
fn autocorrelation_in_row_order_is_reported_unless_rows_are_sorted_by_target() {
    let table = Simulation::new(8, 1000, 2).with_autoregression(0.9, 1).with_numbers("y", |x, _| x[0] + x[1]);
    let findings = table.without_column("x1").fit_summary(&json!({})).findings;
    assert!(findings[0].kind == FindingKind::SerialDependence && findings[0].strict_loss.is_some());

    let table = draw_linear_table(10, 500);
    let mut order = Vec::from_iter(0..500);
    order.sort_by(|&a, &b| table.targets()[a].total_cmp(&table.targets()[b]));
    assert_eq!(list_finding_kinds(&table.gather_rows(order).fit_summary(&json!({}))), []);
}

#[test]
fn time_option_tests_on_the_latest_rows() {
    let table = Simulation::new(11, 500, 1).with_values("t", (0..500).rev().map(f64::from));
    let table = table.with_numbers("y", |x, random| x[0] + 0.1 * random.draw_normal() + 5.0 * f64::from(x[1] >= 400.0));
    let summary = table.fit_summary(&json!({"time": "t"}));
    assert!(summary.split.test == 100 && (summary.test.rmse.unwrap().value - 5.0).abs() < 0.2, "{:?}", summary.test);
}

#[test]
fn row_order_and_column_order_do_not_change_the_scores() {
    for row_count in [200, 600] {
        let table = draw_linear_table(4, row_count);
        let mut reversed = table.clone().gather_rows((0..row_count).rev());
        reversed.columns.reverse();
        let [a, b] = [table, reversed].map(|table| table.fit_summary(&make_additive_options()).test.rmse.unwrap());
        assert!((a.value - b.value).abs() < 1e-9, "{a:?}, {b:?}");
    }
}
