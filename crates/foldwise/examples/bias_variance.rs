//! Measures Bayes risk, bias and variance by polynomial degree on a known distribution, and sets foldwise's own
//! estimates, each made from a single table, beside them.
//!
//! `cargo run --release --example bias_variance`

use foldwise::core::random::generator;
use foldwise::table::{Cells, Chunk, Column, Kind, Table};
use foldwise::workflow::{Capacity, FitOptions, PenaltyName, PredictOptions, fit_and_test};
use rand::RngExt;
use rand_distr::StandardNormal;

const NOISE: f64 = 0.5;
const ROWS: usize = 200;
const TABLES: u64 = 100;

fn truth(x: f64) -> f64 {
    (4.0 * x).sin()
}

fn table(x: Vec<f64>, y: Vec<f64>) -> foldwise::Result<Table> {
    let columns = ["x", "y"].map(|name| Column::new(name, Kind::Numbers));
    Table::from_chunks(
        "draw",
        columns.into(),
        [Chunk { rows: x.len(), columns: vec![Cells::Numbers(x.into()), Cells::Numbers(y.into())] }],
    )
}

/// `x` is uniform from -1 to 1, and `y` is the truth plus normal noise.
fn draw(seed: u64) -> foldwise::Result<Table> {
    let mut generator = generator(seed);
    let x: Vec<f64> = (0..ROWS).map(|_| generator.random_range(-1.0..1.0)).collect();
    let y = x.iter().map(|&x| truth(x) + NOISE * generator.sample::<f64, _>(StandardNormal)).collect();
    table(x, y)
}

fn main() -> foldwise::Result<()> {
    let grid: Vec<f64> = (0..400).map(|step| (f64::from(step) + 0.5) / 200.0 - 1.0).collect();
    let grid_table = table(grid.clone(), vec![0.0; grid.len()])?;
    println!("          measured over {TABLES} tables  | estimated from each, averaged");
    println!("degree  Bayes risk   bias²  variance |   floor    bias  variance");
    for degree in [1, 2, 3, 5, 7, 10, 14] {
        let mut options = FitOptions::new("y");
        options.features = Capacity::Poly(Some(degree));
        options.penalty = PenaltyName::None;
        // At each point of the grid, the mean error and the mean squared error of the fits.
        let (mut errors, mut estimates) = (vec![(0.0, 0.0); grid.len()], [0.0; 3]);
        for seed in 0..TABLES {
            let model = fit_and_test((&draw(seed)?).into(), |_| draw(TABLES + seed), &options)?;
            let predictions = model.predict(&grid_table, &PredictOptions::default())?;
            let chunk = predictions.chunk(0)?;
            for ((sums, predicted), &x) in
                errors.iter_mut().zip(chunk.columns[0].values().into_iter().flatten()).zip(&grid)
            {
                let error = predicted - truth(x);
                *sums = (sums.0 + error / TABLES as f64, sums.1 + error * error / TABLES as f64);
            }
            if let Ok(summary) = model.fit_summary() {
                let parts = [summary.error_parts.floor, summary.error_parts.bias, summary.error_parts.variance];
                estimates.iter_mut().zip(parts).for_each(|(mean, part)| *mean += part / TABLES as f64);
            }
        }
        let bias = errors.iter().map(|sums| sums.0 * sums.0).sum::<f64>() / grid.len() as f64;
        let variance = errors.iter().map(|sums| sums.1).sum::<f64>() / grid.len() as f64 - bias;
        let [floor, estimated_bias, estimated_variance] = estimates;
        println!(
            "{degree:6} {:11.3} {bias:7.3} {variance:9.3} | {floor:7.3} {estimated_bias:7.3} {estimated_variance:9.3}",
            NOISE * NOISE
        );
    }
    Ok(())
}
