//! `cluster`, `reduce`, `density`, `sample` and `denoise`, through the command.

mod cluster;
mod components;
mod density;

use foldwise::core::random::Generator;

use crate::support::{Folder, cells, csv, normal};

/// Three round clusters in unlike units. Row `i` belongs to cluster `i % 3`.
fn blob(row: usize, random: &mut Generator) -> [f64; 3] {
    let centre = [[0.0, 0.0, 0.0], [10.0, 10.0, 0.0], [0.0, 10.0, 10.0]][row % 3];
    [1.0, 1000.0, 0.01]
        .iter()
        .zip(centre)
        .map(|(unit, centre)| unit * (centre + normal(random)))
        .collect::<Vec<_>>()
        .try_into()
        .unwrap()
}

fn blobs(rows: usize) -> String {
    csv("a,b,c", rows, 0, |row, random| blob(row, random).map(|value| value.to_string()).join(","))
}

/// The numbers in one column of a table's text, with NaN for a gap.
fn column(text: &str, index: usize) -> Vec<f64> {
    cells(text).iter().map(|row| row[index].parse().unwrap_or(f64::NAN)).collect()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

#[test]
fn neither_threads_nor_spilling_change_a_result() {
    let folder = Folder::with(&blobs(90_000));
    for command in ["cluster in.csv", "reduce in.csv", "density in.csv", "denoise in.csv -o out.csv"] {
        assert_eq!(
            folder.summary(&format!("{command} --threads 1")),
            folder.summary(&format!("{command} --memory 2M")),
            "{command}"
        );
    }
}

#[test]
fn awkward_tables_give_an_answer_or_a_reason() {
    let tables =
        [
            "a,b\n".to_owned(),
            "a,b\n1,2\n".into(),
            "a,b\n1.5,2\n3,4.5\n".into(),
            csv("a,b", 30, 0, |_, _| "1,x".into()),
            csv("a,b", 30, 0, |row, _| format!("{},{}", row % 2, row % 2)),
            csv("a,b", 30, 0, |row, _| format!("{},{}", ["x", "y", "z"][row % 3], ["u", "v"][row % 2])),
            csv("a,b,c", 30, 0, |row, random| {
                format!("{},7,{}", 1e15 + 8.0 * normal(random), if row == 3 { "1" } else { "" })
            }),
            csv("a,b", 30, 0, |row, random| {
                if row % 2 == 0 { format!("{},", normal(random)) } else { format!(",{}", normal(random)) }
            }),
            csv("day,b", 30, 0, |row, random| format!("2024-02-{:02},{}", 1 + row % 28, 1e-100 * normal(random))),
        ];
    for table in tables {
        let folder = Folder::with(&table);
        for command in ["cluster", "cluster -k 2", "reduce", "density", "density --method kde", "denoise"] {
            let ended = folder.run(&format!("{command} in.csv -o out"));
            let (said, complaint) = (&ended.get_output().stdout, String::from_utf8_lossy(&ended.get_output().stderr));
            assert!(!String::from_utf8_lossy(said).contains("NaN"), "{command}: {table}");
            if !ended.get_output().status.success() {
                assert!(complaint.starts_with("error: in.csv: "), "{command}: {complaint}{table}");
            } else if command != "denoise" {
                assert!(
                    column(&folder.output("predict out in.csv"), 0).iter().all(|value| value.is_finite()),
                    "{command}: {table}"
                );
            }
        }
    }
}
