//! `foldwise fit` with rows that have no target.

use rand::RngExt;

use super::{Folder, cells, csv, normal};

/// Two interlocking spirals, of which the first `labelled` rows have their class.
fn spirals(rows: usize, labelled: usize, seed: u64) -> String {
    csv("x,y,arm", rows, seed, |row, generator| {
        let turn = 2.0 + 10.0 * generator.random::<f64>();
        let radius = if row % 2 == 0 { turn } else { -turn };
        let [x, y] = [turn.cos(), turn.sin()].map(|along| radius * along + 0.2 * normal(generator));
        format!("{x},{y},{}", if row < labelled { ["one", "other"][row % 2] } else { "" })
    })
}

fn errors(folder: &Folder, options: &str) -> usize {
    folder.output(&format!("fit {options} --target arm -o model.fw"));
    folder.write("new.csv", &spirals(1000, 0, 9));
    let predicted = folder.output("predict model.fw new.csv");
    cells(&predicted).iter().enumerate().filter(|(row, cells)| cells[0] != ["one", "other"][row % 2]).count()
}

#[test]
fn unlabelled_rows_trace_spirals_that_few_labels_cannot() {
    let folder = Folder::with(&spirals(2000, 50, 0));
    folder.write("few.csv", &spirals(50, 50, 0));
    folder.write("more.csv", &spirals(2000, 0, 1));
    let [alone, with_empty, with_file] =
        ["few.csv", "in.csv", "few.csv --unlabelled more.csv"].map(|tables| errors(&folder, tables));
    assert!(4 * with_empty.max(with_file) < alone, "{alone} {with_empty} {with_file}");
    assert!(folder.summary("show model.fw")["notes"].to_string().contains("The model file holds 2,000 such rows"));
}

#[test]
fn where_they_cannot_help_the_model_is_as_without_them() {
    let table = |rows, labelled, seed| {
        csv("a,b,c,y", rows, seed, |row, generator| {
            let [a, b, c, noise] = [(); 4].map(|()| normal(generator));
            format!("{a},{b},{c},{}", if row < labelled { (a - b + noise).to_string() } else { String::new() })
        })
    };
    let folder = Folder::with(&table(150, 150, 0));
    folder.write("more.csv", &table(1000, 0, 1));
    let (alone, helped) =
        (folder.summary("fit in.csv --target y"), folder.summary("fit in.csv --target y --unlabelled more.csv"));
    assert_eq!(alone["test"], helped["test"]);
    assert!(helped["notes"].to_string().contains("tried and left out"));
}

#[test]
fn no_held_out_label_is_spread() {
    // Each label is a coin's toss, and has unlabelled near-copies through which a leak would return to it.
    let mut place = (0.0, 0.0);
    let folder = Folder::with(&csv("x,y,coin", 3000, 0, |row, generator| {
        let mut label = "";
        if row % 10 == 0 {
            place = (normal(generator), normal(generator));
            label = if generator.random() { "heads" } else { "tails" };
        }
        format!("{},{},{label}", place.0 + 1e-4 * normal(generator), place.1 + 1e-4 * normal(generator))
    }));
    let summary = folder.summary("fit in.csv --target coin");
    assert!(super::number(&summary["test"]["accuracy"]["low"]) < 0.5);
    assert!(summary["notes"].to_string().contains("tried and left out"));
}

#[test]
fn a_table_with_no_label_or_without_a_column_is_refused() {
    let folder = Folder::with(&spirals(100, 0, 0));
    assert!(folder.refusal("fit in.csv --target arm").contains("empty in every row"));
    folder.write("few.csv", &spirals(50, 50, 0));
    folder.write("more.csv", "x,z\n1,2\n");
    assert!(folder.refusal("fit few.csv --target arm --unlabelled more.csv").contains("more.csv"));
}
