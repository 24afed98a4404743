//! Any bytes give an error, or a model that can be used without a panic.

#![no_main]

use foldwise::model::Model;
use foldwise::table::{Cells, Chunk, Kind, Levels, Table};
use foldwise::workflow::{EvaluateOptions, PredictOptions, SampleOptions, Sampler, evaluate};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(init: foldwise::core::pool::set_threads(Some(1)), |bytes: &[u8]| {
    let Ok(model) = Model::from_json("model", bytes) else { return };
    let evaluate_options = EvaluateOptions::default();
    let read = evaluate_options.reading(&model).unwrap_or_else(|_| PredictOptions::default().reading(&model));
    let chunk = Chunk { rows: 4, columns: read.expected.iter().map(|column| cells(column.kind)).collect() };
    let table = Table::from_chunks("table", read.expected, [chunk]).unwrap();
    for interval in [None, Some(0.9)] {
        if let Ok(predictions) = model.predict(&table, &PredictOptions { interval, ..PredictOptions::default() }) {
            assert_eq!(predictions.rows(), table.rows());
        }
    }
    let _ = evaluate(&model, (&table).into(), &evaluate_options);
    let _ = Sampler::new(&model).and_then(|sampler| sampler.sample(&SampleOptions { rows: 4, seed: 0 }));
});

fn cells(kind: Kind) -> Cells {
    match kind {
        Kind::Numbers => Cells::Numbers(vec![0.0, 1.5, -1e6, f64::NAN].into()),
        Kind::Dates => Cells::Dates(vec![0.0, 20_000.5, -1e4, f64::NAN].into()),
        Kind::Levels => {
            let names = ["true", "false", "unseen"].map(Into::into).to_vec();
            Cells::Levels(Levels { codes: vec![0, 1, 2, Levels::MISSING], names })
        }
    }
}

// Changed bytes seldom leave valid JSON, so most mutations edit a value instead.
libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if let Ok(mut model) = serde_json::from_slice::<Value>(&bytes[..size])
        && !seed.is_multiple_of(8)
    {
        edit(&mut model, u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let text = model.to_string();
        if text.len() <= max_size {
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(bytes, size, max_size)
});

/// Walks down to one value and changes it. Each choice uses up some of `dice`.
fn edit(value: &mut Value, mut dice: u64) {
    let mut roll = |sides: usize| {
        let face = dice as usize % sides;
        dice /= sides as u64;
        face
    };
    match value {
        Value::Object(fields) if !fields.is_empty() && roll(16) > 0 => {
            let index = roll(fields.len());
            fields.values_mut().skip(index).take(1).for_each(|field| edit(field, dice));
        }
        Value::Array(items) if !items.is_empty() => match (roll(8), roll(items.len())) {
            (0, index) => items.truncate(index),
            (1, index) => items.push(items[index].clone()),
            (2, index) => items.swap(0, index),
            (_, index) => edit(&mut items[index], dice),
        },
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(number) if roll(2) == 0 => {
            *value = json!(number.as_i64().unwrap_or(0).saturating_add([-1, 1][roll(2)]))
        }
        _ => {
            let odd = json!([
                null,
                0,
                1,
                -1,
                1e308,
                -1e308,
                5e-324,
                u32::MAX,
                u64::MAX,
                "",
                "levels",
                "numbers",
                "dates",
                []
            ]);
            *value = odd[roll(odd.as_array().map_or(1, Vec::len))].clone();
        }
    }
}
