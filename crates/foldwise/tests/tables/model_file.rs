//! Model files: those of format 1, written by the release that had it, and the rules of format 2.

use std::path::{Path, PathBuf};

use foldwise::model::Model;
use serde_json::{Value, json};

use crate::support::Folder;

/// `NAME.fw` is a model, `NAME.csv` its predictions for the leading rows of its input, and `NAME.txt` its summary.
struct Fixture {
    name: &'static str,
    input: &'static str,
    has_interval: bool,
    tolerance: f64,
}

fn list_fixtures() -> Vec<Fixture> {
    const PENGUINS: &str = "../../../../../examples/penguins.csv";
    let groups: [(&str, bool, f64, &[&str]); 7] = [
        (PENGUINS, true, 1e-9, &["regression"]),
        (PENGUINS, false, 1e-9, &["classification"]),
        ("rows.csv", false, 1e-7, &["cluster", "reduce", "mixture", "kde"]),
        (
            "fit/rows.csv",
            true,
            1e-9,
            &["fit/poisson", "fit/gamma", "fit/ceiling", "fit/calendar", "fit/kernel", "fit/dictionary"],
        ),
        ("fit/rows.csv", false, 1e-9, &["fit/multinomial", "fit/polynomial"]),
        (
            "other-learning/rows.csv",
            false,
            1e-9,
            &["other-learning/ica", "other-learning/sparse", "other-learning/policy", "other-learning/spreading"],
        ),
        // UMAP's optimisation is chaotic in single precision, so another processor embeds a row only nearby.
        ("other-learning/rows.csv", false, 0.5, &["other-learning/umap"]),
    ];
    let expand = |(input, has_interval, tolerance, names): (&'static str, bool, f64, &'static [&'static str])| {
        names.iter().map(move |name| Fixture { name, input, has_interval, tolerance })
    };
    groups.into_iter().flat_map(expand).collect()
}

fn locate_fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(locate_fixture(name)).unwrap()
}

impl Fixture {
    /// A directory with the input in `in.csv`, and the model in `1.fw` and converted to format 2 in `2.fw`.
    fn make_directory(&self) -> Folder {
        let directory = Folder::with(&read_fixture(self.input));
        directory.write("1.fw", &read_fixture(&format!("{}.fw", self.name)));
        directory.write("2.fw", &convert_fixture(self.name).to_string());
        directory
    }
}

fn convert_fixture(name: &str) -> Value {
    serde_json::from_str(&Model::load(locate_fixture(&format!("{name}.fw"))).unwrap().to_json()).unwrap()
}

fn load_document(document: &Value) -> Result<Model, String> {
    Model::from_json("model", document.to_string().as_bytes()).map_err(|error| error.to_string())
}

#[test]
fn format_1_models_predict_as_before_and_after_conversion() {
    for fixture in list_fixtures() {
        let directory = fixture.make_directory();
        let options = if fixture.has_interval { " --interval 0.9" } else { "" };
        let [actual, converted] =
            [1, 2].map(|format| directory.output(&format!("predict {format}.fw in.csv{options}")));
        assert_eq!(actual, converted, "{}", fixture.name);
        assert_eq!(actual.lines().count(), directory.read("in.csv").lines().count());
        let expected = read_fixture(&format!("{}.csv", fixture.name));
        for (expected, actual) in expected.trim().split([',', '\n']).zip(actual.split([',', '\n'])) {
            let is_close = |(a, b): (f64, f64)| (a - b).abs() <= fixture.tolerance * a.abs().max(1.0);
            let numbers = expected.parse().ok().zip(actual.parse().ok());
            assert!(
                expected == actual || numbers.is_some_and(is_close),
                "{}: {expected} became {actual}",
                fixture.name
            );
        }
    }
}

/// The logarithm of a multiplier such as "×1.5", "±50%" or "-33%".
fn parse_log_multiplier(word: &str) -> Option<f64> {
    let parse = |digits: &str| digits.replace([',', '±'], "").parse::<f64>().ok();
    match word.strip_prefix('×') {
        Some(digits) => Some(parse(digits)?.ln()),
        None => Some((parse(word.strip_suffix('%')?)? / 100.0).ln_1p()),
    }
}

/// Whether `line` gives as multipliers what `released_line` gave on a link's scale, or adds a coefficient's multiplier.
fn is_restated_as_multipliers(line: &str, released_line: &str) -> bool {
    let is_restated = |word: &str, released: &str| {
        parse_log_multiplier(word).zip(released.parse::<f64>().ok()).is_some_and(|(a, b)| (a - b).abs() < 0.03)
    };
    let released_line = released_line.replace("a prediction, in log odds", "the odds");
    let released_line = released_line.replace("a prediction, in log of ", "");
    let mut words: Vec<&str> = line.split_whitespace().collect();
    words.dedup_by(|word, previous| [*previous, *word] == ["coefficient", "change"] || is_restated(word, previous));
    let released_words: Vec<&str> = released_line.split_whitespace().collect();
    words.len() == released_words.len()
        && words.into_iter().zip(released_words).all(|(word, released)| word == released || is_restated(word, released))
}

#[test]
fn format_1_models_show_the_same_summary_before_and_after_conversion() {
    for fixture in list_fixtures() {
        let directory = fixture.make_directory();
        let expected = read_fixture(&format!("{}.txt", fixture.name));
        for format in [1, 2] {
            // The earlier release did not report a ceiling.
            let shown = directory.output(&format!("show {format}.fw"));
            let lines = shown.lines().filter(|line| !line.contains("Predictions are capped at"));
            assert_eq!(lines.clone().count(), expected.lines().count(), "{}", fixture.name);
            for (line, expected_line) in lines.zip(expected.lines()) {
                assert!(
                    line == expected_line || is_restated_as_multipliers(line, expected_line),
                    "{line}\n{expected_line}"
                );
            }
        }
        assert_eq!(directory.summary("show 1.fw --report page.html"), directory.summary("show 2.fw"));
    }
}

/// Asserts that `actual` has every key of `expected`, with the same value.
fn assert_superset(actual: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_superset(&actual[key], value, &format!("{path}.{key}"));
            }
        }
        Value::Array(elements) => {
            for (index, value) in elements.iter().enumerate() {
                assert_superset(&actual[index], value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn json_keeps_every_key_of_a_format_1_summary() {
    for fixture in list_fixtures() {
        let directory = fixture.make_directory();
        let mut expected = serde_json::from_str::<Value>(&directory.read("1.fw")).unwrap()["summary"].take();
        // Format 1 named squared error under a log link after the deviance that fits it.
        if expected["loss"] == "mean squared error" {
            expected["chosen"]["family"] = "gaussian".into();
        }
        assert_superset(&directory.summary("show 1.fw"), &expected, fixture.name);
    }
}

#[test]
fn format_2_round_trip_is_exact() {
    for fixture in list_fixtures() {
        let document = convert_fixture(fixture.name);
        assert_eq!((&document["format"], &document["writer"]), (&json!(2), &json!(env!("CARGO_PKG_VERSION"))));
        let expected = format!("{document}\n");
        assert!(load_document(&document).unwrap().to_json() == expected, "{}", fixture.name);
    }
}

#[test]
fn unknown_component_is_refused_by_name() {
    let mut document = convert_fixture("fit/gamma");
    document["model"]["predictor"]["raw_prediction"]["components"][0] = json!({"wavelet": {"variable": 0}});
    let message = load_document(&document).unwrap_err();
    assert!(message.contains("`wavelet`") && message.contains("written by foldwise"), "{message}");
}

/// The JSON pointer of each object in `value`. Only the first two elements of an array are visited.
fn list_object_pointers(value: &Value, pointer: &str) -> Vec<String> {
    let visit = |key: &dyn std::fmt::Display, child| list_object_pointers(child, &format!("{pointer}/{key}"));
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, child)| visit(key, child)).chain([pointer.to_owned()]).collect()
        }
        Value::Array(elements) => {
            elements.iter().take(2).enumerate().flat_map(|(index, child)| visit(&index, child)).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn unknown_field_is_refused_at_any_depth_of_the_model() {
    for fixture in list_fixtures() {
        let mut document = convert_fixture(fixture.name);
        document["summary"].take();
        for pointer in list_object_pointers(&document, "") {
            let mut edited = document.clone();
            let object = edited.pointer_mut(&pointer).unwrap().as_object_mut().unwrap();
            // An object of one key is an enum's variant, in which a second key is a syntax error.
            let is_variant = object.len() == 1;
            object.insert("novelty".into(), 1.into());
            let message =
                load_document(&edited).err().unwrap_or_else(|| panic!("{}: {pointer} was loaded", fixture.name));
            assert!(is_variant || message.contains("novelty"), "{}, {pointer}: {message}", fixture.name);
        }
    }
}

#[test]
fn model_predicts_without_a_readable_summary() {
    let directory = Folder::with(&read_fixture("fit/rows.csv"));
    let mut document = convert_fixture("fit/gamma");
    directory.write("whole.fw", &document.to_string());
    document["summary"] = json!({"command": "unknown"});
    directory.write("unreadable.fw", &document.to_string());
    document.as_object_mut().unwrap().remove("summary");
    directory.write("absent.fw", &document.to_string());
    for name in ["unreadable.fw", "absent.fw"] {
        assert_eq!(directory.output(&format!("predict {name} in.csv")), directory.output("predict whole.fw in.csv"));
        assert!(directory.refusal(&format!("show {name}")).contains("no summary"));
    }
}

#[test]
fn new_model_stores_no_rendered_sentence() {
    let format_row = |row: usize, _: &mut _| format!("{row},{}.5,{},{}", row * 7 % 101, row * 7 % 101 * 2, 1 + row % 3);
    let directory = Folder::with(&crate::support::csv("id,x,y,w", 100, 0, format_row));
    let summary = directory.summary("fit in.csv --target y --weight w --features linear -o model.fw");
    let stored = directory.read("model.fw");
    for pointer in ["/advice", "/chosen/description", "/split/method", "/findings/0/message", "/notes/0"] {
        let sentence = summary.pointer(pointer).unwrap().to_string();
        assert!(sentence.contains(' ') && !stored.contains(&sentence), "{sentence}");
    }
}
