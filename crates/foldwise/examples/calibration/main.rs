//! Measures the coverage of `fit`'s intervals, and the false-alarm and detection rates of its checks. It prints the
//! tables of `docs/methods.md`.
//!
//! `cargo run --release --example calibration -- [REPLICATES [FEATURES [SECTION...]]]`
//!
//! The sections are `scores`, `features`, `noise`, `coefficients` and `dependence`.

mod study;

use foldwise::model::{FitSummary, SplitStrategy, Verdict};
use serde_json::{Value, json};
use study::coefficients::{DESIGNS, run_design};
use study::dependence::{Entities, draw_panel, draw_regions, measure_switch_rate};
use study::populations::{FEATURE_POPULATIONS, Population, TARGET_POPULATIONS};
use study::replicates::{run_null_replicates, run_replicates};
use study::{compute_mean, compute_rate};

/// One size for nested cross-validation, and one for a holdout.
const ROW_COUNTS: [usize; 2] = [150, 1000];

fn print_header(cells: &[&str]) {
    println!("\n| {} |\n|{}", cells.join(" | "), "---|".repeat(cells.len()));
}

fn format_rate(rate: f64) -> String {
    if rate.is_nan() { String::new() } else { format!("{:.1}", 100.0 * rate) }
}

/// The rate of each kind of finding that occurs.
fn describe_findings(summaries: &[&FitSummary]) -> String {
    let list_kinds =
        |summary: &FitSummary| summary.findings.iter().map(|finding| json!(finding.kind)).collect::<Vec<_>>();
    let mut kinds: Vec<Value> = summaries.iter().flat_map(|summary| list_kinds(summary)).collect();
    kinds.sort_by_key(Value::to_string);
    kinds.dedup();
    let describe = |kind: &Value| {
        let rate = compute_rate(summaries, |summary| list_kinds(summary).contains(kind));
        format!("`{}` {}", kind.as_str().unwrap_or_default(), format_rate(rate))
    };
    kinds.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn print_scores(populations: &[Population], count: u64, options: &Value) {
    print_header(&[
        "population",
        "rows",
        "RMSE, log loss",
        "MAE, accuracy",
        "R², AUC",
        "90% prediction",
        "split changed",
        "findings",
    ]);
    for population in populations {
        for row_count in ROW_COUNTS {
            let replicates = run_replicates(population, row_count, count, options);
            let summaries: Vec<&FitSummary> = replicates.iter().map(|replicate| &replicate.summary).collect();
            let coverages = [0, 1, 2].map(|index| compute_rate(&replicates, |replicate| replicate.covers_score(index)));
            let requested_splits = [SplitStrategy::Random, SplitStrategy::Group("group".into())];
            println!(
                "| {} | {row_count} | {} | {} | {} | {} |",
                population.name,
                coverages.map(format_rate).join(" | "),
                format_rate(compute_mean(replicates.iter().map(|replicate| replicate.prediction_coverage))),
                format_rate(compute_rate(&summaries, |summary| !requested_splits.contains(&summary.split.strategy))),
                describe_findings(&summaries),
            );
        }
    }
}

fn print_noise(count: u64, options: &Value) {
    print_header(&["population", "`no-signal` at 54 rows", "at 150", "at 1000"]);
    for population in &TARGET_POPULATIONS {
        let measure = |row_count: usize| {
            let summaries = run_null_replicates(population, row_count, count, options);
            format_rate(compute_rate(&summaries, |summary| summary.verdict == Verdict::NoSignal))
        };
        println!("| {} | {} |", population.name, [54, 150, 1000].map(measure).join(" | "));
    }
}

fn print_coefficients(count: u64) {
    print_header(&["design", "usual covariance", "chosen", "coverage"]);
    for design in &DESIGNS {
        let results = run_design(design, count);
        println!(
            "| {} | `{}` | {} | {} |",
            design.name,
            json!(design.expected_covariance).as_str().unwrap_or_default(),
            format_rate(compute_rate(&results, |result| result.covariance == design.expected_covariance)),
            format_rate(compute_mean(results.iter().map(|result| result.coverage))),
        );
    }
}

fn print_dependence(count: u64) {
    print_header(&["entities", "rows each", "columns", "key", "jitter 0.01", "0.03", "0.1"]);
    let default = Entities::DEFAULT;
    for entities in [
        Entities { feature_count: 2, ..default },
        Entities { feature_count: 4, ..default },
        default,
        Entities { feature_count: 30, ..default },
        Entities { free_feature_count: 2, ..default },
        Entities { entity_count: 400, rows_per_entity: 2, ..default },
        Entities { entity_count: 30, rows_per_entity: 50, ..default },
        Entities { feature_count: 2, key: Some("sample"), ..default },
        Entities { feature_count: 0, free_feature_count: 2, key: Some("patient"), ..default },
        Entities { entity_count: 40_000, rows_per_entity: 2, feature_count: 12, ..default },
    ] {
        let count = if entities.entity_count > 1000 { count.div_ceil(20) } else { count };
        let measure =
            |jitter: f64| format_rate(measure_switch_rate(count, |seed| Entities { jitter, ..entities }.draw(seed)));
        println!(
            "| {} | {} | {} of {} | {} | {} |",
            entities.entity_count,
            entities.rows_per_entity,
            entities.feature_count,
            entities.feature_count + entities.free_feature_count,
            entities.key.unwrap_or_default(),
            [0.01, 0.03, 0.1].map(measure).join(" | "),
        );
    }
    print_header(&["table", "split changed"]);
    for coefficient in [1.0, 0.9, 0.0] {
        let rate = measure_switch_rate(count, |seed| draw_panel(seed, coefficient));
        println!("| panel, daily autocorrelation {coefficient} | {} |", format_rate(rate));
    }
    for (name, free_feature_count) in [("postal_code", 0), ("postal_code", 2), ("area", 2)] {
        let rate = measure_switch_rate(count, |seed| draw_regions(seed, name, 100, free_feature_count));
        println!("| `{name}`, its coordinates and {free_feature_count} other numbers | {} |", format_rate(rate));
    }
}

fn main() -> Result<(), std::num::ParseIntError> {
    let mut arguments = std::env::args().skip(1);
    let count = arguments.next().map_or(Ok(200), |count| count.parse())?;
    let options = json!({"features": arguments.next().unwrap_or_else(|| "auto".into())});
    let selected: Vec<String> = arguments.collect();
    let sections: [(&str, &dyn Fn()); 5] = [
        ("scores", &|| print_scores(&TARGET_POPULATIONS, count, &options)),
        ("features", &|| print_scores(&FEATURE_POPULATIONS, count, &options)),
        ("noise", &|| print_noise(count, &options)),
        ("coefficients", &|| print_coefficients(count)),
        ("dependence", &|| print_dependence(count)),
    ];
    for (name, print_section) in sections {
        if selected.is_empty() || selected.iter().any(|selected| selected == name) {
            print_section();
        }
    }
    Ok(())
}
