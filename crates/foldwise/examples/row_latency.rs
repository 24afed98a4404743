//! Prints the median microseconds that `RowPredictor` takes for one row of a table.
//!
//! Usage: cargo run --release --example row_latency MODEL TABLE

use std::hint::black_box;
use std::time::Instant;

use foldwise::model::{Model, PredictOptions, RowPredictor};
use foldwise::table::{Kind, Table, Value};

const MAX_ROW_COUNT: usize = 2000;

fn main() -> foldwise::Result<()> {
    let [_, model_path, table_path] = &Vec::from_iter(std::env::args())[..] else {
        return Err(foldwise::Error::Options("usage: row_latency MODEL TABLE".into()));
    };
    let model = Model::load(model_path)?;
    let options = PredictOptions::default();
    let table = Table::read(table_path.as_ref(), &options.reading(&model))?;
    let mut rows = vec![Vec::new(); table.rows().min(MAX_ROW_COUNT)];
    for column in table.columns() {
        let cells: Vec<Value<'_>> = match column.kind {
            Kind::Numbers => table.collect_numbers(&column.name)?.into_iter().map(Value::from).collect(),
            Kind::Dates | Kind::Levels => table.collect_texts(&column.name)?.into_iter().map(Value::from).collect(),
        };
        for (row, cell) in rows.iter_mut().zip(cells) {
            row.push((column.name.as_str(), cell));
        }
    }
    let predictor = RowPredictor::new(&model, &options)?;
    let mut durations = Vec::new();
    for row in &rows {
        let start = Instant::now();
        black_box(predictor.predict(row)?);
        durations.push(start.elapsed());
    }
    durations.sort_unstable();
    println!("{:.1}", durations.get(durations.len() / 2).map_or(f64::NAN, |median| median.as_secs_f64() * 1e6));
    Ok(())
}
