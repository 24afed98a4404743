//! Leaks, identifiers, drift and rare classes.

use foldwise::model::{Evidence, FindingKind, LeakMechanism, Verdict};
use foldwise::workflow::{EvaluateOptions, FitOptions, evaluate, fit_and_test};
use serde_json::json;

use super::{Simulation, draw_linear_table, list_finding_kinds, make_additive_options, predict_columns, render_report};

#[test]
fn row_number_is_left_out_even_if_it_predicts() {
    let table = Simulation::new(1, 600, 2).with_values("n", (1..).map(f64::from)).with_numbers("y", |x, _| x[2]);
    let summary = table.fit_summary(&json!({}));
    assert_eq!((list_finding_kinds(&summary), summary.verdict), (vec![FindingKind::Identifier], Verdict::NoSignal));
}

#[test]
fn each_leak_mechanism_is_named_with_the_scores_without_it() {
    let numbers = draw_linear_table(5, 600);
    let classes = Simulation::new(5, 600, 2).with_numbers("y", |x, random| random.draw_bernoulli(x[0])).into_levels();
    let add_amount = |table: Simulation, name| table.with_numbers(name, |_, random| 1.0 + random.draw_index(300));
    let amounts = ["a", "b"].into_iter().fold(Simulation::new(5, 600, 1), add_amount);
    let add_partly_filled = |x: &[f64]| if x[2] > 0.0 && x[1] > 0.0 { x[1] } else { f64::NAN };
    let cases: [(Simulation, LeakMechanism, &[&str]); 5] = [
        (numbers.clone().with_numbers("log", |x, _| (x[3] + 10.0).ln()), LeakMechanism::SingleColumn, &["log"]),
        (
            numbers.with_numbers("band", |x, _| f64::from(x[3] > 0.5)).into_levels(),
            LeakMechanism::SingleColumn,
            &["band"],
        ),
        (amounts.clone().with_numbers("y", |x, _| x[1] + x[2]), LeakMechanism::Formula, &["a", "b"]),
        (amounts.with_numbers("y", |x, _| x[1] * x[2]), LeakMechanism::Formula, &["a", "b"]),
        (classes.with_numbers("refund", |x, _| add_partly_filled(x)), LeakMechanism::FilledForOneClass, &["refund"]),
    ];
    for (table, expected_mechanism, expected_columns) in cases {
        let model = table.fit_model(&json!({}));
        let summary = model.fit_summary().unwrap();
        let Evidence::Leak { mechanism, scores_without, .. } = &summary.findings[0].evidence else {
            panic!("{:?}", summary.findings)
        };
        assert_eq!(*mechanism, expected_mechanism);
        assert_eq!(summary.findings[0].columns, expected_columns);
        assert!(
            scores_without.list_scores()[0].1.value > 1.1 * summary.test.list_scores()[0].1.value,
            "{expected_columns:?}"
        );
        let report = render_report(&model);
        assert!(report.contains("Check for a leak") && !report.contains("Use it,"));
    }
}

#[test]
fn smooth_series_does_not_leak_through_its_time() {
    let table = Simulation::new(5, 400, 1).with_values("year", (0..).map(|month| 1990.0 + f64::from(month) / 12.0));
    let table = table
        .with_numbers("population", |x, _| x[1].powi(2))
        .with_numbers("y", |x, random| x[1].sin() + 0.05 * random.draw_normal());
    let list_leaking_columns = |table: &Simulation| {
        let findings = table.fit_summary(&json!({"time": "year"})).findings.into_iter();
        findings
            .filter(|finding| finding.kind == FindingKind::Leak)
            .flat_map(|finding| finding.columns)
            .collect::<Vec<_>>()
    };
    assert_eq!(list_leaking_columns(&table), [""; 0]);
    assert_eq!(list_leaking_columns(&table.with_numbers("copy", |x, _| 2.0 * x[3])), ["copy"]);
}

#[test]
fn second_table_is_only_scored_and_its_drift_is_reported() {
    let shifted_rows = Simulation::new(13, 400, 2)
        .with_numbers("x2", |_, random| 1.0 + random.draw_normal())
        .with_numbers("y", |x, random| x[0] + random.draw_normal() - 100.0);
    // A positive target has a floor and may get a log link, which negative test targets must not change.
    let mut training_rows = draw_linear_table(12, 400);
    let mut similar_rows = draw_linear_table(13, 400);
    for value in training_rows.columns[3].values.iter_mut().chain(&mut similar_rows.columns[3].values) {
        *value = value.exp();
    }
    let [similar, shifted] = [&similar_rows, &shifted_rows].map(|rows| {
        fit_and_test((&training_rows.to_table()).into(), |_| Ok(rows.to_table()), &FitOptions::new("y")).unwrap()
    });
    let new_rows = draw_linear_table(14, 50).to_table();
    assert_eq!(predict_columns(&similar, &new_rows, Some(0.9)), predict_columns(&shifted, &new_rows, Some(0.9)));
    assert_eq!(list_finding_kinds(similar.fit_summary().unwrap()), []);
    let summary = shifted.fit_summary().unwrap();
    assert_eq!(summary.findings[0].columns, ["x2"]);
    let evaluation = evaluate(&similar, (&shifted_rows.to_table()).into(), &EvaluateOptions::default()).unwrap();
    assert_eq!(evaluation.findings[0].kind, FindingKind::Drift);
    assert_eq!(evaluation.test.rmse.unwrap().value, summary.test.rmse.unwrap().value);
}

#[test]
fn classes_of_one_or_two_rows_are_kept_and_reported() {
    let table = Simulation::new(15, 200, 2).with_group_indices("row_id", 1);
    let get_class = |x: &[f64]| if x[2] < 3.0 { 2.0 + f64::from(x[2] > 0.0) } else { f64::from(x[0] > 0.0) };
    let model = table.clone().with_numbers("y", |x, _| get_class(x)).into_levels().fit_model(&json!({}));
    let summary = model.fit_summary().unwrap();
    assert!(
        list_finding_kinds(summary).contains(&FindingKind::RareClass) && summary.test.accuracy.unwrap().value > 0.85
    );
    assert_eq!(predict_columns(&model, &table.to_table(), None).len(), 4);
}

#[test]
fn report_leads_with_auc_if_accuracy_does_not_beat_the_majority_class() {
    let table =
        Simulation::new(7, 3000, 2).with_numbers("y", |x, random| random.draw_bernoulli(x[0] - 3.2)).into_levels();
    assert!(
        render_report(&table.fit_model(&make_additive_options())).contains("<strong>It ranks rows with an AUC of 0.")
    );
}
