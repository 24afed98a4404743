//! Trees, networks, text and their blend, on tables whose Bayes risk is known.

use foldwise::core::random::Generator;
use rand::RngExt;
use serde_json::Value;

use crate::support::{Folder, cells, csv, normal, number};

const NOISE_DEVIATION: f64 = 0.5;

/// A step in one corner of four variables, which pairs and triples only approximate, beside a slope.
fn draw_corner_table(row_count: usize, seed: u64) -> String {
    csv("a,b,c,d,e,unused,y", row_count, seed, |_, generator| {
        let x: [f64; 6] = std::array::from_fn(|_| normal(generator));
        let is_corner = x[..4].iter().all(|&value| value > -0.5);
        let y = 3.0 * f64::from(is_corner) + x[4] + NOISE_DEVIATION * normal(generator);
        x.iter().chain([&y]).map(|value| format!("{value:.3}")).collect::<Vec<_>>().join(",")
    })
}

fn get_rmse(summary: &Value) -> f64 {
    number(&summary["test"]["rmse"]["value"])
}

fn list_families(summary: &Value) -> Vec<&str> {
    summary["blend"]["members"].as_array().unwrap().iter().map(|member| member["family"].as_str().unwrap()).collect()
}

fn get_usage_error(directory: &Folder, options: &str) -> String {
    let result = directory.run(&format!("fit in.csv --target y {options}")).code(2);
    String::from_utf8_lossy(&result.get_output().stderr).into_owned()
}

fn choose<'a>(options: &[&'a str], generator: &mut Generator) -> &'a str {
    options[generator.random_range(0..options.len())]
}

#[test]
fn a_blend_finds_a_high_order_interaction_and_reports_its_floor() {
    let directory = Folder::with(&draw_corner_table(8000, 1));
    let summary = directory.summary("fit in.csv --target y -o m.fw --report page.html");
    let bayes_risk = NOISE_DEVIATION.powi(2);
    assert!(get_rmse(&summary) < 1.15 * NOISE_DEVIATION, "{}", summary["test"]);
    assert!(number(&summary["blend"]["additive_test"]["rmse"]["value"]) > 1.1 * get_rmse(&summary));
    assert!((number(&summary["error_parts"]["floor"]) / bayes_risk - 1.0).abs() < 0.15, "{}", summary["error_parts"]);

    directory.write("new.csv", &draw_corner_table(4000, 2));
    assert!((get_rmse(&directory.summary("evaluate m.fw new.csv")) / get_rmse(&summary) - 1.0).abs() < 0.12);

    let columns = summary["column_importance"].as_array().unwrap();
    assert_eq!(columns[5]["columns"][0], "unused");
    assert!((0.8..0.99).contains(&number(&summary["blend"]["plotted_fraction"])));
    let effect = summary["effects"].as_array().unwrap().iter().find(|effect| effect["column"] == "e").unwrap();
    let get_rise = |values: &Value| number(&values[36]) - number(&values[12]);
    assert!((get_rise(&effect["curves"][0]["values"]) / get_rise(&effect["at"]["numbers"]) - 1.0).abs() < 0.1);
    assert!(directory.read("page.html").contains("closest additive approximation"));
}

#[test]
fn an_additive_truth_keeps_the_additive_model() {
    let table = csv("a,b,y", 3000, 1, |_, generator| {
        let (a, b) = (normal(generator), normal(generator));
        format!("{a},{b},{}", a.sin() + b + normal(generator))
    });
    let summary = Folder::with(&table).summary("fit in.csv --target y");
    assert_eq!(summary["chosen"]["features"], "splines");
    assert!(summary["blend"].is_null());
}

#[test]
fn each_family_can_be_requested_and_repeats_on_any_thread_count() {
    let directory = Folder::with(&draw_corner_table(1200, 1));
    for family in ["trees", "network"] {
        let fit = |thread_count| {
            let summary = directory
                .summary(&format!("fit in.csv --target y --features {family} --threads {thread_count} -o m.fw"));
            assert_eq!(list_families(&summary), [family]);
            assert!(number(&summary["test"]["r2"]["value"]) > 0.7);
            directory.output("predict m.fw in.csv")
        };
        assert_eq!(fit(1), fit(3));
    }
    assert!(directory.refusal("fit in.csv --target y --features text").contains("needs a column of text"));
    assert!(get_usage_error(&directory, "--features trees --select aic").contains("`--select` must be"));
}

#[test]
fn a_damaged_ensemble_is_refused() {
    let directory = Folder::with(&draw_corner_table(600, 1));
    directory.output("fit in.csv --target y --features trees -o m.fw");
    let mut document: Value = serde_json::from_str(&directory.read("m.fw")).unwrap();
    let predictor = document["model"].as_object_mut().unwrap().values_mut().next().unwrap();
    predictor["raw_prediction"]["components"][0]["trees"]["rules"].as_array_mut().unwrap().pop();
    directory.write("m.fw", &document.to_string());
    assert!(directory.refusal("predict m.fw in.csv").contains("do not match its `split_counts` and `rules`"));
}

#[test]
fn noise_categories_do_not_displace_a_useful_one() {
    let table = csv("n1,n2,n3,n4,shop,y", 16_000, 1, |_, generator| {
        let levels: [u32; 5] = std::array::from_fn(|_| generator.random_range(0..1000));
        let y = f64::from(levels[4] % 7) + normal(generator);
        levels.iter().map(|level| format!("v{level},")).collect::<String>() + &y.to_string()
    });
    let summary = Folder::with(&table).summary("fit in.csv --target y");
    // The Bayes R² is 4 / 5.
    assert!(number(&summary["test"]["r2"]["value"]) > 0.75, "{}", summary["test"]);
    assert!(summary["notes"].to_string().contains("rarest levels"));
}

#[test]
fn a_cross_of_two_categories_is_found() {
    let table = csv("left,right,y", 12_000, 1, |_, generator| {
        let [left, right]: [u64; 2] = std::array::from_fn(|_| generator.random_range(0..30));
        let effect = (foldwise::core::random::mix(left, right) >> 40) % 2;
        format!("l{left},r{right},{}", 4.0 * effect as f64 + normal(generator))
    });
    assert!(get_rmse(&Folder::with(&table).summary("fit in.csv --target y")) < 1.2);
}

#[test]
fn text_is_learned_in_any_script_and_rare_words_are_not_stored() {
    let vocabularies = [
        (" ", ["superb", "awful"], ["the", "parcel", "came", "today", "with", "a", "box", "and", "some", "tape"]),
        ("", ["优秀", "糟糕"], ["包裹", "今天", "到达", "盒子", "胶带", "我们", "商店", "颜色", "大小", "价格"]),
    ];
    for (separator, keywords, fillers) in vocabularies {
        let table = csv("review,liked", 800, 1, |row, generator| {
            let mut words: Vec<&str> = (0..8).map(|_| choose(&fillers, generator)).collect();
            words.insert(generator.random_range(0..8), keywords[row % 2]);
            words.extend((row < 3).then_some("confidential"));
            format!("{},{}", words.join(separator), ["yes", "no"][row % 2])
        });
        let directory = Folder::with(&table);
        let summary = directory.summary("fit in.csv --target liked -o m.fw");
        assert!(number(&summary["test"]["accuracy"]["value"]) > 0.99);
        assert!(keywords.concat().contains(summary["text_effects"][0]["terms"][0]["term"].as_str().unwrap()));
        assert!(!directory.read("m.fw").contains("confidential"));
        directory.write("new.csv", &format!("review\n{}\n{}\n", keywords[0].to_uppercase(), keywords[1]));
        let output = directory.output("predict m.fw new.csv");
        assert_eq!(cells(&output).iter().map(|row| row[0]).collect::<Vec<_>>(), ["yes", "no"]);
    }
}

#[test]
fn the_advice_names_a_text_column_that_was_left_out() {
    let table = csv("note,x,y", 100, 1, |row, generator| format!("a note about row {row},{row},{}", normal(generator)));
    let summary = Folder::with(&table).summary("fit in.csv --target y --features additive");
    assert!(summary["advice"].as_str().unwrap().contains("leaves out \"note\""), "{}", summary["advice"]);
}

#[test]
fn an_exhausted_time_limit_skips_stages_and_still_gives_a_model() {
    let directory = Folder::with(&draw_corner_table(2000, 1));
    let summary = directory.summary("fit in.csv --target y --time-limit 0.000001");
    assert_eq!(summary["capacity_curve"].as_array().unwrap().len(), 1);
    let summary = directory.summary("fit in.csv --target y --features trees --time-limit 0.000001");
    assert_eq!(list_families(&summary), ["trees"]);
    assert!(get_usage_error(&directory, "--time-limit 0").contains("positive number of seconds"));
}

#[test]
fn impute_uses_trees_only_for_a_nonlinear_column() {
    let table = csv("x,square,double", 3000, 1, |row, generator| {
        let x = normal(generator);
        let cells = [x * x, 2.0 * x].map(|mean| format!("{:.3}", mean + 0.1 * normal(generator)));
        let get_cell = |index: usize| if row % 20 == index { "" } else { &cells[index] };
        format!("{x:.3},{},{}", get_cell(0), get_cell(1))
    });
    let directory = Folder::with(&table);
    let summary = directory.summary("impute in.csv -o out.csv");
    assert_eq!([0, 1].map(|index| summary["imputed"][index]["uses_trees"].as_bool().unwrap()), [true, false]);
    let output = directory.read("out.csv");
    let errors = cells(&output).into_iter().step_by(20).map(|row| {
        let [x, square] = [row[0], row[1]].map(|cell| cell.parse::<f64>().unwrap());
        (square - x * x).abs()
    });
    assert!(errors.sum::<f64>() / 150.0 < 0.15);
}

#[test]
fn a_lone_text_column_may_contain_any_delimiter() {
    for (rare_text, rows) in [("so; so; so", [4, 5, 6]), ("good | bad | ugly", [2, 17, 31])] {
        let table =
            csv("review", 40, 1, |row, _| if rows.contains(&row) { rare_text.into() } else { format!("text {row}") });
        let summary = Folder::with(&table).summary("inspect in.csv");
        assert_eq!((number(&summary["rows"]), summary["columns"].as_array().unwrap().len()), (40.0, 1));
    }
}

#[test]
fn the_order_of_the_columns_changes_no_blend() {
    let table = draw_corner_table(1200, 1);
    let reversed: Vec<String> = table.lines().map(|line| line.rsplit(',').collect::<Vec<_>>().join(",")).collect();
    let [rmse, reversed_rmse] = [table, reversed.join("\n")]
        .map(|table| get_rmse(&Folder::with(&table).summary("fit in.csv --target y --features trees,network")));
    assert!((rmse / reversed_rmse - 1.0).abs() < 1e-6, "{rmse} and {reversed_rmse}");
}
