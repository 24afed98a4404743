//! `foldwise impute`.

use super::{Folder, cells, csv, normal, number};

/// A whole table, and the same with a tenth of the cells of its first four columns emptied.
fn tables() -> (String, String) {
    let whole = csv("size,price,kind,noise,id", 3000, 0, |row, generator| {
        let kind = row % 3;
        let size = 4.0 * kind as f64 + normal(generator);
        let (price, noise) = (100.0 + 10.0 * size + normal(generator), normal(generator));
        format!("{size:.3},{price:.2},{},{noise:.4},{row:06}", ["small", "medium", "large"][kind])
    });
    let rows = cells(&whole);
    let holed = csv("size,price,kind,noise,id", 3000, 0, |row, _| {
        let cell = |column: usize| if column < 4 && row % 10 == column { "" } else { rows[row][column] };
        (0..5).map(cell).collect::<Vec<_>>().join(",")
    });
    (whole, holed)
}

#[test]
fn present_cells_stay_and_the_reported_errors_are_the_true_ones() {
    let (whole, holed) = tables();
    let folder = Folder::with(&holed);
    let (filled, summary) = (folder.output("impute in.csv"), folder.summary("impute in.csv -o out.parquet"));
    let (whole, holed, filled) = (cells(&whole), cells(&holed), cells(&filled));
    for (before, after) in holed.concat().iter().zip(filled.concat()) {
        assert!(!after.is_empty() && (before.is_empty() || *before == after), "{before} became {after}");
    }
    assert_eq!(summary["filled"], 1200);
    for (column, noise) in [(0, 0.1), (1, 1.0), (3, 1.0)] {
        let error =
            |row: usize| filled[row][column].parse::<f64>().unwrap() - whole[row][column].parse::<f64>().unwrap();
        let truth = ((0..3000).map(|row| error(row).powi(2)).sum::<f64>() / 300.0).sqrt();
        let reported = number(&summary["imputed"][column]["error"]);
        assert!((truth / noise - 1.0).abs() < 0.15 && (reported / noise - 1.0).abs() < 0.15, "{truth} {reported}");
    }
    // Classes four deviations apart overlap in 3% of the rows.
    assert!((0..3000).filter(|&row| filled[row][2] != whole[row][2]).count() < 20);
    assert!((0.015..0.045).contains(&number(&summary["imputed"][2]["error"])));
    assert!(number(&summary["imputed"][2]["baseline"]) > 0.6);
}

#[test]
fn threads_and_memory_change_nothing() {
    let folder = Folder::with(&tables().1);
    assert_eq!(folder.output("impute in.csv --threads 1"), folder.output("impute in.csv --threads 3 --memory 64K"));
}

#[test]
fn empty_columns_tick_boxes_and_dropped_columns_are_copied() {
    let text = csv("count;amount;nothing;ticked;secret;day", 40, 0, |row, _| match row {
        7 => ";10,5;;;;".into(),
        8 => "8;NA;;;;2024-01-09".into(),
        _ => format!("{};{},5;;x;0{row};2024-01-{:02}", row % 20, row % 20 + 3, row % 20 + 1),
    });
    let folder = Folder::with(&text);
    let filled = folder.output("impute in.csv --drop secret");
    let filled: Vec<Vec<&str>> = filled.lines().skip(1).map(|line| line.split(';').collect()).collect();
    assert_eq!(filled[6], ["6", "9,5", "", "x", "06", "2024-01-07"]);
    assert_eq!(filled[7], ["7", "10,5", "", "", "", "2024-01-08"]);
    assert!((filled[8][1].replace(',', ".").parse::<f64>().unwrap() - 11.5).abs() < 0.1);
    assert_eq!(
        folder.summary("impute in.csv --drop secret -o out.csv")["left_empty"],
        serde_json::json!(["nothing", "ticked"])
    );
}

#[test]
fn a_lone_column_gets_its_mean_and_no_column_is_refused() {
    assert_eq!(
        Folder::with("x,note\n1.5,a\n,a\n2.5,a\n5,a\n").output("impute in.csv"),
        "x,note\n1.5,a\n3,a\n2.5,a\n5,a\n"
    );
    assert!(Folder::with("x,y\n1,\n1,\n").refusal("impute in.csv").contains("no column"));
}

#[test]
fn cells_that_go_missing_together_are_hidden_together() {
    let folder = Folder::with(&csv("height,span,age", 1000, 0, |row, generator| {
        let [height, slip, age] = [(); 3].map(|()| normal(generator));
        if row % 10 == 0 { format!(",,{age}") } else { format!("{height},{},{age}", height + 0.01 * slip) }
    }));
    assert!(number(&folder.summary("impute in.csv -o out.csv")["imputed"][0]["error"]) > 0.9);
}
