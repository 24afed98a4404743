//! Single rows and exports through the crate. The Python tests run the exports on their engines.

use foldwise::model::{Export, ExportFormat, ExportOptions, Model, PredictOptions, RowPredictor};
use foldwise::table::{ReadOptions, Table, Value};
use foldwise::workflow::{FitOptions, fit};

fn fit_penguins() -> (Table, Model) {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/penguins.csv");
    let table = Table::read(path.as_ref(), &ReadOptions::default()).unwrap();
    let mut options = FitOptions::new("species");
    options.features = "splines".parse().unwrap();
    let model = fit((&table).into(), &options).unwrap();
    (table, model)
}

#[test]
fn a_row_of_texts_gives_what_its_table_gives() {
    let (table, model) = fit_penguins();
    let options = PredictOptions { explain: true, ..PredictOptions::default() };
    let expected = model.predict(&table, &options).unwrap();
    let predictor = RowPredictor::new(&model, &options).unwrap();
    let names = table.columns().iter().rev().map(|column| column.name.as_str());
    let columns: Vec<_> = names.map(|name| (name, table.collect_texts(name).unwrap())).collect();
    for row in (0..table.rows()).step_by(3) {
        let cells: Vec<(&str, Value<'_>)> =
            columns.iter().map(|(name, cells)| (*name, cells[row].as_deref().into())).collect();
        let prediction = predictor.predict(&cells).unwrap();
        let class = &expected.collect_texts("prediction").unwrap()[row];
        assert_eq!(prediction.get("prediction").unwrap().as_text(), class.as_deref());
        for (name, value) in prediction.iter().skip(1) {
            assert!((value.as_number().unwrap() - expected.collect_numbers(name).unwrap()[row]).abs() < 1e-9, "{name}");
        }
    }
}

#[test]
fn an_incomplete_row_is_refused_and_an_unseen_level_is_reported() {
    let predictor = RowPredictor::new(&fit_penguins().1, &PredictOptions::default()).unwrap();
    let error = predictor.predict(&[("island", "Dream".into())]).unwrap_err();
    assert_eq!(error.to_string(), "the row: there is no column \"bill_length_mm\"");
    assert!(predictor.predict_ordered(&[]).unwrap_err().to_string().contains("has 0 values; expected 7"));
    let mut row = vec![Value::Missing; 7];
    row[0] = "Atlantis".into();
    assert_eq!(predictor.predict_ordered(&row).unwrap().unseen_columns(), ["island"]);
}

#[test]
fn an_export_is_the_same_after_saving_the_model() {
    let (_, model) = fit_penguins();
    let loaded = Model::from_json("model", model.to_json().as_bytes()).unwrap();
    for format in [ExportFormat::Sql, ExportFormat::Onnx] {
        let options = ExportOptions { format: Some(format), ..ExportOptions::default() };
        let export = model.export(&options).unwrap();
        assert_eq!(matches!(export, Export::Sql(_)), format == ExportFormat::Sql);
        assert_eq!(export, loaded.export(&options).unwrap());
    }
}
