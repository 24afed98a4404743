//! The command as a user runs it, good input and bad.

use serde_json::Value;

use crate::support::Folder;

const PENGUINS: &str = include_str!("../../../../../examples/penguins.csv");

fn make_penguin_directory() -> Folder {
    let directory = Folder::with("");
    directory.write("penguins.csv", PENGUINS);
    directory
}

#[test]
fn saved_model_shows_evaluates_and_predicts() {
    let directory = make_penguin_directory();
    let printed = directory.output("fit penguins.csv --target species -o m.fw");
    assert!(printed.contains("accuracy") && !printed.contains('\u{1b}') && printed == directory.output("show m.fw"));
    assert_eq!(directory.output("show m.fw --json"), directory.output("fit penguins.csv --target species --json"));
    assert!(directory.summary("evaluate m.fw penguins.csv")["test"]["accuracy"]["value"].as_f64().unwrap() > 0.98);

    directory.write("new.csv", "year,sex,note,body_mass_g,flipper_length_mm,bill_depth_mm,bill_length_mm,island\n2008,,007,5200.0,220,15,NA,Atlantis\n");
    let predicted = directory.output("predict m.fw new.csv --keep note --keep body_mass_g");
    assert!(
        predicted.starts_with("note,body_mass_g,prediction,p_Adelie,p_Chinstrap,p_Gentoo\n007,5200.0,Gentoo,"),
        "{predicted}"
    );
}

#[test]
fn json_has_stable_keys_and_options_that_reproduce_it() {
    let directory = make_penguin_directory();
    let column = &directory.summary("inspect penguins.csv")["columns"][5];
    assert_eq!(
        (&column["name"], &column["role"], &column["missing"]),
        (&"body_mass_g".into(), &"numeric".into(), &2.into())
    );
    assert!((column["mean"].as_f64().unwrap() - 4201.754386).abs() < 1e-6);
    let summary = directory.summary("fit penguins.csv --target body_mass_g --seed 7 --drop year --select bic");
    assert_eq!(["train", "test", "unlabelled"].map(|part| summary["split"][part].as_u64().unwrap()), [342, 342, 2]);
    let arguments: Vec<&str> =
        summary["options"].as_array().unwrap().iter().map(|value| value.as_str().unwrap()).collect();
    assert_eq!(summary, directory.summary(&format!("fit penguins.csv {}", arguments.join(" "))));
}

#[test]
fn thread_count_does_not_change_the_output() {
    let directory = make_penguin_directory();
    let format_row = |row: u32| {
        let [a, b, noise] = [1.3, 2.9, 7.7].map(|rate| (f64::from(row).powi(2) * rate).sin());
        format!("{a:.4},{b:.4},k{},{:.4},{}\n", row % 5, a * b + a.abs() + 0.2 * noise, a * b > 0.3 * noise)
    };
    directory.write("big.csv", &("a,b,k,y,z\n".to_owned() + &(0..50_000).map(format_row).collect::<String>()));
    for options in ["--target y --drop z", "--target z --drop y --features linear"] {
        let [one, three] = [1, 3].map(|threads| {
            directory.output(&format!("fit big.csv {options} --threads {threads} -o m.fw --json"))
                + &directory.read("m.fw")
        });
        assert!(one == three, "{options}");
    }
}

#[test]
fn invalid_input_gets_one_message_and_overwrites_no_file() {
    let directory = make_penguin_directory();
    let make_csv = |format_row: fn(usize) -> String| "x,y\n".to_owned() + &(0..40).map(format_row).collect::<String>();
    directory.write("constant.csv", &make_csv(|row| format!("{}.5,3\n", row)));
    directory.write("few.csv", "x,y\n1.5,2\n2.5,3\n3.5,5\n");
    directory.write(
        "ragged.csv",
        &make_csv(|row| if row == 20 { "1,2,3\n".into() } else { format!("{row}.5,{}\n", row % 7) }),
    );
    directory.write("signed.csv", &make_csv(|row| format!("{row}.5,{}\n", 10 - row as i32)));
    directory.output("fit penguins.csv --target species -o m.fw");
    let model = directory.read("m.fw");
    directory.write("cut.fw", &model[..model.len() / 2]);
    directory.write("newer.fw", &model.replacen("\"format\":2", "\"format\":3", 1));
    directory.write("edited.fw", &model.replacen("\"variable\":1", "\"variable\":99", 1));
    for (line, expected_status, expected_text) in [
        ("fit absent.csv --target y -o m.fw", 1, "absent.csv: no such file"),
        ("fit in.csv --target y -o m.fw", 1, "empty"),
        ("fit penguins.csv --target speces -o m.fw", 1, "\"species\""),
        ("fit constant.csv --target y -o m.fw", 1, "is constant"),
        ("fit few.csv --target y -o m.fw", 1, "too few rows"),
        ("fit ragged.csv --target y -o m.fw", 1, "line 22"),
        ("fit signed.csv --target y --family poisson", 1, "signed.csv, line 13, column \"y\": -1 is negative"),
        ("fit penguins.csv --target species --weight body_mass_g", 1, "line 5"),
        ("fit penguins.csv --target species --task regression", 1, "holds text"),
        ("fit penguins.csv --target species --group sex", 1, "line 5"),
        ("fit penguins.csv --target species -o penguins.csv", 1, "penguins.csv"),
        ("fit penguins.csv --target species --folds 1", 2, "--folds"),
        ("fit penguins.csv --target species --split random --time year", 2, "--split random"),
        ("fit penguins.csv --target species --weight-kind count", 2, "needs `--weight`"),
        ("predict m.fw signed.csv", 1, "island"),
        ("predict m.fw penguins.csv --json", 2, "-o"),
        ("show cut.fw", 1, "cut short"),
        ("show newer.fw", 1, "newer foldwise"),
        ("show edited.fw", 1, "is 99, but `variables` has length"),
        ("show penguins.csv", 1, "not a foldwise model"),
    ] {
        let refused = directory.run(line).code(expected_status).stdout("");
        let errors = String::from_utf8_lossy(&refused.get_output().stderr);
        assert!(errors.lines().count() == 1 && errors.contains(expected_text), "{line}: {errors}");
    }
    assert!(directory.read("m.fw") == model && directory.read("penguins.csv") == PENGUINS);
}

/// Rounds numbers to four digits, which every processor agrees on, and keeps the first two elements of long arrays.
fn abbreviate_json(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let rounded: f64 = format!("{:.3e}", number.as_f64().unwrap()).parse().unwrap();
            *value = (if rounded.abs() < 1e-9 { 0.0 } else { rounded }).into();
        }
        Value::Array(elements) => {
            elements.truncate(if elements.len() > 8 { 2 } else { 8 });
            elements.iter_mut().for_each(abbreviate_json);
        }
        Value::Object(fields) => fields.values_mut().for_each(abbreviate_json),
        _ => {}
    }
}

#[test]
fn output_matches_the_snapshots() {
    let directory = make_penguin_directory();
    let columns = "--drop island --drop year --drop bill_length_mm --drop bill_depth_mm";
    for (name, options) in [
        ("least_squares", "--target body_mass_g --features linear --penalty none"),
        ("classification", "--target sex --features additive --test-fraction 0.25"),
    ] {
        insta::assert_snapshot!(name, directory.output(&format!("fit penguins.csv {options} {columns} -o m.fw")));
        let mut summary = directory.summary("show m.fw");
        abbreviate_json(&mut summary);
        let lines = summary.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n"));
        insta::assert_snapshot!(format!("{name}_json"), lines.collect::<String>());
    }
    insta::assert_snapshot!("evaluation", directory.output("evaluate m.fw penguins.csv"));
}
