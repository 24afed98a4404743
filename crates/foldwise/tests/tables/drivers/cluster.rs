//! A cluster that only moves bytes, and answers out of order.

use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use foldwise::Result;
use foldwise::data::Source;
use foldwise::distributed::{Cluster, Packer, RemoteTable, Task};
use foldwise::table::{Kind, ReadOptions};
use foldwise::workflow::{
    Capacity, ClusterOptions, DensityOptions, FamilyName, FitOptions, PenaltyName, ReduceOptions, Shared, cluster,
    density, fit, reduce,
};
use serde_json::Value;

use super::{batch, local, predicting};

type Blocks = Arc<Mutex<Vec<Vec<Vec<u8>>>>>;

#[derive(Debug)]
struct Mock {
    partitions: Vec<RecordBatch>,
    blocks: Blocks,
}

impl Cluster for Mock {
    fn pack(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (mut blocks, mut reports) = (Vec::new(), Vec::new());
        for (partition, batch) in self.partitions.iter().enumerate().rev() {
            let mut packer = Packer::new(request, partition)?;
            blocks.push(packer.pack(batch)?);
            reports.push(packer.report()?);
        }
        *self.blocks.lock().unwrap() = blocks;
        Ok(reports)
    }

    fn scan(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        let answer = |blocks: &Vec<Vec<u8>>| {
            let mut task = Task::new(request)?;
            blocks.iter().try_for_each(|block| task.add(block))?;
            task.answer()
        };
        let blocks = self.blocks.lock().unwrap().clone();
        let answers = blocks.iter().map(answer).collect::<Result<Vec<_>>>()?;
        answers
            .chunks(2)
            .map(|pair| Task::new(request)?.merge(&Vec::from_iter(pair.iter().map(Vec::as_slice))))
            .collect()
    }
}

/// Partitions of no row, one row, none, most of the rows, and the rest.
fn remote(batch: &RecordBatch, options: &ReadOptions, blocks: Blocks) -> Result<RemoteTable> {
    let ends = [0, 0, 1, 1, batch.num_rows() * 9 / 10, batch.num_rows()];
    let partitions = ends.windows(2).map(|ends| batch.slice(ends[0], ends[1] - ends[0])).collect();
    RemoteTable::read("rows", batch.schema(), Box::new(Mock { partitions, blocks }), options)
}

#[track_caller]
fn assert_close(found: &Value, expected: &Value, path: &str) {
    match (found, expected) {
        (Value::Number(found), Value::Number(expected)) => {
            let (found, expected) = (found.as_f64().unwrap(), expected.as_f64().unwrap());
            assert!((found - expected).abs() <= 1e-5 * (1.0 + expected.abs()), "{path}: {found} is not {expected}");
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            found.iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected, path));
        }
        (Value::Object(found), Value::Object(expected)) if found.len() == expected.len() => {
            expected.iter().for_each(|(key, expected)| assert_close(&found[key], expected, &format!("{path}.{key}")));
        }
        _ => assert_eq!(found, expected, "{path}"),
    }
}

#[track_caller]
fn assert_same_model<M: serde::Serialize>(
    batch: &RecordBatch,
    options: &ReadOptions,
    learn: impl Fn(Source<'_>) -> Result<M>,
) {
    let (here, there) = (local(batch, options), remote(batch, options, Blocks::default()).unwrap());
    let [found, expected] =
        [(&there).into(), (&here).into()].map(|source| serde_json::to_value(learn(source).unwrap()).unwrap());
    assert_close(&found, &expected, "model");
}

/// The model file, with its packed arrays decoded so that they compare within a tolerance.
fn to_document(model: foldwise::model::Model) -> serde_json::Value {
    let mut document: serde_json::Value = serde_json::from_str(&model.to_json()).unwrap();
    unpack_arrays(&mut document);
    document
}

fn unpack_arrays(value: &mut serde_json::Value) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    if let Some(text) = value.get("f64").and_then(|text| text.as_str()) {
        let bytes = BASE64_STANDARD.decode(text).unwrap();
        *value = bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
    }
    match value {
        serde_json::Value::Array(elements) => elements.iter_mut().for_each(unpack_arrays),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(unpack_arrays),
        _ => {}
    }
}

/// More than any sample holds, so that the learners' passes run on the cluster.
const MANY_ROWS: usize = 70_000;

#[test]
fn fit_gives_the_local_model() {
    let batch = batch(MANY_ROWS);
    let mut unpenalised = predicting("y", Capacity::Linear);
    unpenalised.penalty = PenaltyName::None;
    let mut by_time = predicting("y", Capacity::Linear);
    by_time.time = Some("day".into());
    let mut rate = predicting("x", Capacity::Linear);
    rate.exposure = Some("cost".into());
    rate.increasing = vec!["z".into()];
    rate.decreasing = vec!["w".into()];
    let mut quantile = predicting("y", Capacity::Linear);
    quantile.quantile = Some(0.8);
    quantile.offset = Some("cost".into());
    let class = predicting("class", Capacity::Linear);
    for options in [predicting("y", Capacity::Auto), class, unpenalised, by_time, rate, quantile] {
        assert_same_model(&batch, &options.shared.read, |source| fit(source, &options).map(to_document));
    }
}

#[test]
fn commands_without_a_target_give_the_local_model() {
    let shared = Shared { weight: Some("w".into()), ..Shared::default() };
    let (gappy, whole) = (batch(MANY_ROWS), batch(2 * MANY_ROWS).project(&[0, 4, 5]).unwrap());
    let clusters = ClusterOptions { k: Some(3), shared: shared.clone(), ..ClusterOptions::default() };
    let components = ReduceOptions { shared: shared.clone(), ..ReduceOptions::default() };
    for batch in [&gappy, &whole] {
        assert_same_model(batch, &shared.read, |source| cluster(source, &clusters).map(to_document));
        assert_same_model(batch, &shared.read, |source| reduce(source, &components).map(to_document));
    }
    // Rejected mixtures with too many components have many optima, so rounding moves their scores in the summary.
    let mixture = |source: Source<'_>| {
        density(source, &DensityOptions::default()).map(|model| to_document(model)["model"].take())
    };
    assert_same_model(&whole, &shared.read, mixture);
}

#[test]
fn all_partitions_together_decide_what_a_column_holds() {
    let text = |cell: fn(usize) -> String| Arc::new(StringArray::from_iter_values((0..100).map(cell))) as ArrayRef;
    let batch = RecordBatch::try_from_iter([
        ("stray", text(|row| if row == 0 { "broken".into() } else { row.to_string() })),
        ("codes", text(|row| if row == 99 { "007".into() } else { row.to_string() })),
    ])
    .unwrap();
    let options = ReadOptions::default();
    let (here, there) = (local(&batch, &options), remote(&batch, &options, Blocks::default()).unwrap());
    let source = Source::from(&there);
    assert!(source.columns().iter().map(|column| column.kind).eq([Kind::Numbers, Kind::Levels]));
    assert_eq!((source.row_count(), source.notes()), (100, here.notes()));
}

#[test]
fn a_bad_cell_is_named_by_its_row_in_the_whole_table() {
    let mut options = FitOptions::new("w");
    options.family = Some(FamilyName::Gamma);
    let there = remote(&batch(200).slice(1, 199), &options.shared.read, Blocks::default()).unwrap();
    let message = fit((&there).into(), &options).unwrap_err().to_string();
    assert!(message.starts_with("rows, row 4, column \"w\": 0 is not positive"), "{message}");
}

#[test]
fn lost_rows_and_other_releases_are_refused() {
    let (options, blocks) = (FitOptions::new("y"), Blocks::default());
    let there = remote(&batch(200), &options.shared.read, blocks.clone()).unwrap();
    let refusal = || fit((&there).into(), &options).unwrap_err().to_string();
    let mut block = blocks.lock().unwrap()[0].remove(0);
    assert!(refusal().contains("the rows changed"));
    block[1] += 1;
    blocks.lock().unwrap()[0].push(block);
    assert!(refusal().contains("Install one version"));
}

#[test]
fn sentinels_codes_and_notations_agree_across_partitions() {
    let text = |cell: fn(usize) -> String| Arc::new(StringArray::from_iter_values((0..100).map(cell))) as ArrayRef;
    let batch =
        RecordBatch::try_from_iter([
            (
                "level",
                text(|row| {
                    if row > 97 { "-999".into() } else { format!("{}{}", row % 9, if row == 95 { ",5" } else { "" }) }
                }),
            ),
            ("account", text(|row| (if row == 0 { 1 } else { (1u64 << 60) + row as u64 % 3 }).to_string())),
            ("genotype", text(|row| if row > 94 { "Aa" } else { ["AA", "aa"][row % 2] }.into())),
            ("booked", text(|row| (20_240_101 + row % 28).to_string())),
        ])
        .unwrap();
    let options = ReadOptions::default();
    let table = local(&batch, &options);
    assert_eq!(table.columns()[0].format.sentinels, [-999.0]);
    assert_eq!(Source::from(&remote(&batch, &options, Blocks::default()).unwrap()).columns(), table.columns());
    assert_same_model(&batch, &options, |source| foldwise::workflow::inspect(source, &options));
}
