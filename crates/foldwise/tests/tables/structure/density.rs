use std::f64::consts::{PI, TAU};

use super::{blob, blobs, column, mean};
use crate::support::{Folder, cells, csv, normal, number};

#[test]
fn densities_are_in_the_tables_own_units_and_scored_truly() {
    // Three clusters, whose spreads in the three columns multiply to 10.
    let peak = -(3.0 * 10.0 * TAU.powf(1.5)).ln();
    let folder = Folder::with(&blobs(3000));
    folder.write("new.csv", "a,b,c\n0,0,0\n10,,\n");
    let summary = folder.summary("density in.csv -o model.fw");
    assert_eq!(summary["components"], 3);
    let [low, high] = ["low", "high"].map(|end| number(&summary["test"]["log_density"][end]));
    assert!((low - 0.05..high + 0.05).contains(&(peak - 1.5)) && high - low < 0.3, "{low} to {high}");
    let logs = column(&folder.output("predict model.fw new.csv"), 0);
    assert!((logs[0] - peak).abs() < 0.15 && (logs[1] + (3.0 * TAU.sqrt()).ln()).abs() < 0.1, "{logs:?}");
    let kde = number(&folder.summary("density in.csv --method kde")["test"]["log_density"]["value"]);
    assert!((peak - 1.8..peak - 1.4).contains(&kde), "{kde}");
}

#[test]
fn a_density_over_numbers_and_levels_adds_up_to_one() {
    let folder = Folder::with(&csv("a,kind", 400, 0, |row, random| format!("{},k{}", blob(row, random)[0], row % 3)));
    // The substitution a = 10 tan(angle) covers the background's tails too.
    let step = PI / 4000.0;
    let get_angle = |row: usize| step * ((row / 3) as f64 + 0.5) - PI / 2.0;
    folder
        .write("grid.csv", &csv("a,kind", 12_000, 0, |row, _| format!("{},k{}", 10.0 * get_angle(row).tan(), row % 3)));
    for method in ["mixture", "kde"] {
        folder.summary(&format!("density in.csv --method {method} -o model.fw"));
        let logs = column(&folder.output("predict model.fw grid.csv"), 0);
        let mass: f64 = (0..logs.len()).map(|row| logs[row].exp() * 10.0 * step / get_angle(row).cos().powi(2)).sum();
        assert!((mass - 1.0).abs() < 1e-6, "{method}: {mass}");
    }
}

#[test]
fn samples_keep_units_whole_numbers_and_the_tie_between_levels_and_numbers() {
    let folder = Folder::with(&csv("size,kind,count", 2000, 0, |row, random| {
        let size = 500.0 + 100.0 * (row % 2) as f64 + 5.0 * normal(random);
        format!("{size},{},{}", ["small", "large"][row % 2], (10.0 + 2.0 * normal(random)).round())
    }));
    for method in ["mixture", "kde"] {
        folder.summary(&format!("density in.csv --method {method} -o model.fw"));
        let drawn = folder.output("sample model.fw -n 4000");
        assert!(drawn.starts_with("size,kind,count\n") && drawn == folder.output("sample model.fw -n 4000"));
        assert_ne!(drawn, folder.output("sample model.fw -n 4000 --seed 1"));
        let (sizes, counts) = (column(&drawn, 0), column(&drawn, 2));
        assert!(sizes.len() == 4000 && (mean(sizes.clone()) - 550.0).abs() < 3.0);
        assert!(counts.iter().all(|count| count.fract() == 0.0) && (mean(counts) - 10.0).abs() < 0.2);
        assert!(
            mean(cells(&drawn).iter().zip(sizes).map(|(row, size)| f64::from((row[1] == "large") == (size > 550.0))))
                > 0.97
        );
    }
}

#[test]
fn only_a_density_can_be_sampled() {
    let folder = Folder::with(&blobs(60));
    folder.summary("cluster in.csv -o model.fw");
    assert!(folder.refusal("sample model.fw -n 5").contains("`foldwise density`"));
}

#[test]
fn a_kernel_density_says_what_memory_it_needs_and_that_it_holds_rows() {
    let refusal = Folder::with(&blobs(20_000)).refusal("density in.csv --method kde --memory 2M");
    assert!(refusal.contains("20,000 rows in memory") && refusal.contains("--method mixture"), "{refusal}");
    assert!(
        Folder::with(&blobs(60)).summary("density in.csv --method kde")["notes"]
            .to_string()
            .contains("holds their numbers")
    );
}

#[test]
fn samples_keep_signs_and_the_range_of_codes() {
    let folder =
        Folder::with(&csv("day,amount", 300, 0, |row, random| format!("{},{}", 1 + row % 31, normal(random).exp())));
    folder.summary("density in.csv -o model.fw");
    let drawn = folder.output("sample model.fw -n 4000");
    assert!(column(&drawn, 0).iter().all(|day| (1.0..=31.0).contains(day)));
    assert!(column(&drawn, 1).iter().all(|&amount| amount >= 0.0 && amount.to_string().len() < 10));
}

#[test]
fn an_extreme_row_has_the_lowest_density_and_the_highest_score() {
    for (seed, method) in (0..).zip(["mixture", "mixture", "mixture", "kde"]) {
        let directory = Folder::with(&csv("a,b,amount", 600, seed, |row, random| {
            let amount = if row == 5 { 98_765.43 } else { (4.0 + 0.5 * normal(random)).exp() };
            format!("{},{},{amount}", normal(random), normal(random))
        }));
        let summary = directory.summary(&format!("density in.csv --method {method} -o model.fw"));
        assert!(
            number(&summary["test"]["log_density"]["value"]) > -9.0 && summary["extremes"]["columns"][0] == "amount"
        );
        let output = directory.output("predict model.fw in.csv --explain");
        assert!(
            output.starts_with(
                "log_density,outlier_score,base_value,contribution_a,contribution_b,contribution_amount\n"
            )
        );
        let [logs, scores, contributions] = [0, 1, 5].map(|index| column(&output, index));
        assert!((0..600).all(|row| row == 5 || (logs[row] > logs[5] && scores[row] < scores[5])), "{seed}");
        assert!(contributions[5] > 0.8 * scores[5]);
    }
}

#[test]
fn broken_associations_and_unseen_levels_score_high_and_missing_cells_do_not() {
    let directory = Folder::with(&csv("height,weight,size,shop", 1500, 0, |row, random| {
        let height = normal(random);
        let size = if height > 0.0 { "large" } else { "small" };
        format!("{height},{},{size},s{}", height + 0.2 * normal(random), row % 3)
    }));
    let summary = directory.summary("density in.csv -o model.fw");
    directory
        .write("new.csv", "height,weight,size,shop\n1,-1,large,s0\n1,1,small,s0\n1,1,large,s9\n1,1,large,s0\n1,,,s0\n");
    let output = directory.output("predict model.fw new.csv --explain");
    let scores = column(&output, 1);
    let threshold = number(&summary["outliers"]["thresholds"][1]["score"]);
    assert!(
        scores[..3].iter().all(|&score| score > threshold) && scores[3..].iter().all(|&score| score < 1.0),
        "{scores:?}"
    );
    assert!(column(&output, 6)[2] > 0.8 * scores[2] && column(&output, 4)[4] == 0.0);
    for (row, score) in cells(&output).iter().zip(scores) {
        assert!((row[2..].iter().map(|cell| cell.parse::<f64>().unwrap()).sum::<f64>() - score).abs() < 1e-9);
    }
}

#[test]
fn no_component_stands_for_a_few_rows() {
    let directory = Folder::with(&csv("a,b", 400, 0, |row, random| {
        let center = if row < 3 { [9.0, 9.0] } else { [[0.0, 0.0], [9.0, 0.0], [0.0, 9.0]][row % 3] };
        center.map(|center| (center + 0.2 * normal(random)).to_string()).join(",")
    }));
    directory.summary("density in.csv -o model.fw");
    let model: serde_json::Value = serde_json::from_str(&directory.read("model.fw")).unwrap();
    let weights = model["model"]["density"]["density"]["mixture"]["weights"].as_array().unwrap();
    assert!(weights.iter().all(|weight| 400.0 * number(weight) >= 5.0), "{weights:?}");
}

#[test]
fn samples_keep_the_step_of_ratings() {
    let directory =
        Folder::with(&csv("rating,b", 400, 0, |row, random| format!("{},{}", 10 * (1 + row % 5), normal(random))));
    directory.summary("density in.csv -o model.fw");
    assert!(
        column(&directory.output("sample model.fw -n 500"), 0)
            .iter()
            .all(|value| [10.0, 20.0, 30.0, 40.0, 50.0].contains(value))
    );
}

#[test]
fn only_a_density_explains_its_rows() {
    let directory = Folder::with(&blobs(60));
    for command in ["cluster", "reduce"] {
        directory.summary(&format!("{command} in.csv -o model.fw"));
        let result = directory.run("predict model.fw in.csv --explain").code(2);
        assert!(String::from_utf8_lossy(&result.get_output().stderr).contains("`fit` or `density`"));
    }
}
