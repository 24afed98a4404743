//! Rows of weight 0 are as if absent, and the order of the columns decides no split.

use serde_json::Value;

use crate::support::{Folder, cells, csv, normal};

/// Asserts that two summaries agree, but for rounding and their notes.
#[track_caller]
fn assert_alike(one: &Value, other: &Value, path: &str) {
    match (one, other) {
        (Value::Number(a), Value::Number(b)) => {
            let (a, b) = (a.as_f64().unwrap(), b.as_f64().unwrap());
            assert!((a - b).abs() <= 1e-6 * (1.0 + a.abs()), "{path}: {a} and {b}");
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).for_each(|(a, b)| assert_alike(a, b, path));
        }
        (Value::Object(a), Value::Object(b)) => {
            let keys = a.keys().filter(|key| *key != "notes");
            keys.for_each(|key| assert_alike(&a[key], &b[key], &format!("{path}.{key}")));
        }
        _ => assert_eq!(one, other, "{path}"),
    }
}

/// A folder with `text` in `in.csv`, and in `more.csv` also the row `absent` after every third row.
fn with_absent(text: &str, absent: &str) -> Folder {
    let line = |(row, line)| if row % 3 == 1 { format!("{line}\n{absent}\n") } else { format!("{line}\n") };
    let folder = Folder::with(text);
    folder.write("more.csv", &text.lines().enumerate().map(line).collect::<String>());
    folder
}

fn mixed(rows: usize) -> String {
    csv("a,b,kind,y,w", rows, 0, |row, random| {
        let (a, b, kind) = (normal(random), normal(random) + 6.0 * (row % 2) as f64, ["p", "q", "r"][row % 3]);
        let y = (a + 0.3 * normal(random)).exp();
        format!("{a:.3},{},{kind},{y:.3},{}", if row % 9 == 0 { String::new() } else { format!("{b:.3}") }, 1 + row % 2)
    })
}

#[test]
fn absent_rows_change_no_summary() {
    let folder = with_absent(&mixed(300), "1e200,,other,-5,0");
    folder.summary("fit in.csv --target y --weight w -o model.fw");
    let commands = ["fit {} --target y --family gamma", "fit {} --target kind", "evaluate model.fw {}", "cluster {}"];
    for command in commands.into_iter().chain(["reduce {}", "density {}", "policy {} --action kind --reward y"]) {
        let [mut without, mut with] =
            ["in.csv", "more.csv"].map(|table| folder.summary(&(command.replace("{}", table) + " --weight w")));
        assert!(with["notes"].to_string().contains("Left out 100 rows of weight 0."), "{command}");
        // Whether the rows' errors are related does depend on which rows are neighbours.
        (without["findings"], with["findings"]) = (Value::Null, Value::Null);
        assert_alike(&without, &with, command);
    }
}

#[test]
fn absent_rows_have_no_position() {
    let text = csv("a,y,w", 70_000, 0, |_, random| {
        let a = normal(random);
        format!("{},{},1", u8::from(a > 0.0), (a + normal(random)).round())
    });
    let folder = with_absent(&text, "1,9,0");
    let [without, with] = ["in", "more"].map(|table| folder.summary(&format!("fit {table}.csv --target y --weight w")));
    assert_eq!(without["split"], with["split"]);
    assert_alike(&without["test"], &with["test"], "test");
}

#[test]
fn absent_rows_are_still_filled() {
    let filled = with_absent(&mixed(300), ",1,p,1,0").output("impute more.csv --weight w");
    assert!(cells(&filled).len() == 400 && !cells(&filled).concat().contains(&""));
}

#[test]
fn the_order_of_the_columns_changes_no_held_out_score() {
    let (text, reverse) = (mixed(300), |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n");
    let folder = Folder::with(&text);
    folder.write("reversed.csv", &text.lines().map(reverse).collect::<String>());
    let scores = [
        ("density {}", "/test/log_density/baseline"),
        ("policy {} --action kind --reward y", "/value"),
        ("impute {} -o out.csv", "/imputed/0/baseline"),
    ];
    for (command, score) in scores {
        let [one, other] = ["in.csv", "reversed.csv"].map(|table| folder.summary(&command.replace("{}", table)));
        assert_alike(one.pointer(score).unwrap(), other.pointer(score).unwrap(), command);
    }
}
