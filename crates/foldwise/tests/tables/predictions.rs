//! `--predictions` and `--keep all` on the commands that learn.

use crate::support::{Folder, csv, normal};

fn make_directory() -> Folder {
    let text = csv("name,x,offer,y", 300, 0, |row, random| {
        let x = 8.0 * (row % 2) as f64 + normal(random);
        format!("n{row},{x:.3},{},{:.3}", ["a", "b", "c"][row % 3], x + normal(random))
    });
    // Learning skips an empty row, and `predict` keeps it.
    Folder::with(&text.replacen("\nn7,", "\n,,,\nn7,", 1))
}

#[test]
fn predictions_equal_those_of_predict() {
    let directory = make_directory();
    for command in
        ["cluster", "reduce", "density", "fit --target y --features linear", "policy --action offer --reward y"]
    {
        directory.summary(&format!("{command} in.csv -o model.fw --predictions out.csv --keep all"));
        let predictions = directory.read("out.csv");
        assert_eq!(predictions, directory.output("predict model.fw in.csv --keep all"), "{command}");
        assert_eq!(predictions.lines().count(), 302);
        for (input, output) in directory.read("in.csv").lines().zip(predictions.lines()) {
            assert!(output.starts_with(&format!("{input},")), "{command}: {output}");
        }
    }
}

#[test]
fn predictions_may_go_to_standard_output() {
    let directory = make_directory();
    let output = directory.output("cluster in.csv --predictions - --keep name");
    assert!(output.starts_with("name,cluster\nn0,") && output.lines().count() == 302);
    directory.run("cluster in.csv --predictions - --json").code(2);
}

#[test]
fn a_column_named_all_is_kept_alone() {
    let directory = Folder::with(&csv("all,x", 40, 0, |_, random| format!("{},{}", normal(random), normal(random))));
    assert!(directory.output("cluster in.csv --predictions - --keep all").starts_with("all,cluster\n"));
}

#[test]
fn invalid_outputs_are_refused_before_anything_is_written() {
    let directory = make_directory();
    for name in ["labels.csv", "labels.TSV.gz", "labels.parquet"] {
        let result = directory.run(&format!("cluster in.csv -o {name}")).code(2);
        assert!(String::from_utf8_lossy(&result.get_output().stderr).contains("`--predictions`"));
    }
    directory.write("model.fw", "earlier");
    for options in
        ["--predictions in.csv", "--predictions out.xlsx", "--predictions out.csv --keep absent", "--keep name"]
    {
        directory.run(&format!("cluster in.csv -o model.fw {options}")).failure();
        assert_eq!(directory.read("model.fw"), "earlier", "{options}");
    }
}
