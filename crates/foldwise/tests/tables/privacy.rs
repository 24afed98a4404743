//! No summary, report or sample discloses a single row.

use foldwise::core::random::generator;
use foldwise::privacy::{MIN_DISCLOSED_COUNT, compute_masked_quantile, compute_masked_range};
use rand::RngExt;
use serde_json::Value;

use crate::support::{Folder, cells, csv, normal, number};

const SECRET_LEVEL: &str = "kuru";
const SECRET_NUMBER: f64 = 987_654.32;

/// Three clusters, in which row 17 has a unique `diagnosis` and an extreme value in `extreme_column`.
fn make_directory(extreme_column: &str) -> Folder {
    Folder::with(&csv("x,salary,diagnosis,offer,y", 600, 0, |row, random| {
        let x = 7.0 * (row % 3) as f64 + normal(random);
        let mut salary = 500.0 + 90.0 * normal(random);
        let mut y = x + salary / 50.0 + 3.0 * (row % 4) as f64 + normal(random);
        let mut diagnosis = ["none", "flu", "cold", "gout"][row % 4];
        if row == 17 {
            diagnosis = SECRET_LEVEL;
            *(if extreme_column == "y" { &mut y } else { &mut salary }) = SECRET_NUMBER;
        }
        let x = if row % 50 == 9 { String::new() } else { format!("{x:.2}") };
        format!("{x},{salary:.2},{diagnosis},{},{y:.2}", ["a", "b"][random.random_range(0..2)])
    }))
}

/// Asserts that `text` has neither the level nor a number within 0.5% of the extreme value.
#[track_caller]
fn assert_no_secret(text: &str, context: &str) {
    assert!(!text.contains(SECRET_LEVEL), "{context} names the level");
    let tokens = text.split(|character: char| !character.is_ascii_digit() && character != '.');
    for value in tokens.filter_map(|token| token.parse::<f64>().ok()) {
        assert!((value / SECRET_NUMBER - 1.0).abs() > 0.005, "{context} contains {value}");
    }
}

fn check_command(directory: &Folder, command: &str) {
    assert_no_secret(&directory.output(&format!("{command} --report page.html")), &format!("the screen of {command}"));
    assert_no_secret(&directory.read("page.html"), &format!("the report of {command}"));
    assert_no_secret(&directory.summary(command).to_string(), &format!("the JSON of {command}"));
}

#[test]
fn structure_commands_and_their_models_disclose_no_planted_value() {
    let directory = make_directory("salary");
    assert_no_secret(&directory.summary("inspect in.csv").to_string(), "inspect");
    check_command(&directory, "denoise in.csv -o out.csv");
    for command in ["cluster", "cluster -k 4", "reduce", "reduce --method ica", "density"] {
        check_command(&directory, &format!("{command} in.csv -o model.fw"));
        assert_no_secret(&directory.read("model.fw"), &format!("the model of {command}"));
    }
    let drawn = directory.output("sample model.fw -n 20000");
    assert!(!drawn.contains(SECRET_LEVEL));
    assert!(cells(&drawn).iter().all(|row| row[1].parse::<f64>().unwrap() < 2000.0));
}

#[test]
fn supervised_summaries_disclose_no_planted_value() {
    for extreme_column in ["salary", "y"] {
        let directory = make_directory(extreme_column);
        for command in [
            "fit in.csv --target y",
            "fit in.csv --target y --features linear --penalty none",
            "fit in.csv --target offer --features linear",
            "policy in.csv --action offer --reward y",
            "impute in.csv -o out.csv",
        ] {
            check_command(&directory, command);
        }
    }
}

#[test]
fn no_cell_of_a_view_has_too_few_rows() {
    let directory = make_directory("salary");
    for (command, pointer) in [("cluster", "/view/grid"), ("reduce", "/view/grid"), ("density", "/contours/grid")] {
        let summary = directory.summary(&format!("{command} in.csv"));
        let rows = summary.pointer(pointer).unwrap()["counts"].as_array().unwrap();
        let counts: Vec<f64> = rows.iter().filter_map(Value::as_array).flatten().map(number).collect();
        assert!(counts.iter().all(|&count| count == 0.0 || count >= MIN_DISCLOSED_COUNT as f64), "{command}");
        assert!(counts.iter().sum::<f64>() > 400.0, "{command}");
    }
}

#[test]
fn clusters_that_must_be_small_have_no_profile() {
    let directory = Folder::with("x,y\n0.1,1.5\n0.2,2.5\n50,1\n54,1\n");
    let summary = directory.summary("cluster in.csv -k 2");
    assert!(summary["clusters"].as_array().unwrap().iter().all(|cluster| cluster["traits"] == serde_json::json!([])));
    assert!(summary["view"]["centres"].is_null() && summary["columns"][0]["mean"].is_null());
    assert!(directory.output("cluster in.csv -k 2").contains("no profile"));
}

#[test]
fn masked_quantiles_stay_near_their_rank_and_are_no_unique_value() {
    let mut random = generator(0);
    for count in (10..300).step_by(7) {
        let scale = 10f64.powi(random.random_range(-8..12));
        let mut values: Vec<f64> = (0..count).map(|_| scale * normal(&mut random).exp()).collect();
        values.sort_by(f64::total_cmp);
        for fraction in [0.0, 0.1, 0.5, 0.97, 1.0] {
            let masked = compute_masked_quantile(&values, fraction).unwrap();
            let rank = values.partition_point(|&value| value < masked);
            assert!(!values.contains(&masked) && rank.min(count - rank) >= MIN_DISCLOSED_COUNT);
            assert!((rank as f64 - fraction * count as f64).abs() < 2.0 * MIN_DISCLOSED_COUNT as f64);
        }
    }
    assert_eq!(compute_masked_range(&[[1.25; 5], [7.75; 5]].concat()), Some((1.25, 7.75)));
    assert_eq!(compute_masked_range(&[1.0, 2.0, 3.0]), None);
}

#[test]
fn inspect_gives_the_masked_range_of_all_rows() {
    let mut values = Vec::new();
    let text = csv("x", 70_000, 0, |_, random| {
        values.push(normal(random).exp());
        values[values.len() - 1].to_string()
    });
    values.sort_by(f64::total_cmp);
    let range = &Folder::with(&text).summary("inspect in.csv")["columns"][0]["range"];
    assert_eq!(Some((number(&range[0]), number(&range[1]))), compute_masked_range(&values));
}
