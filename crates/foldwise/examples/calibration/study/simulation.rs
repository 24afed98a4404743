//! Builds a random table one column at a time.

use foldwise::core::random::{Generator, generator};
use foldwise::model::{FitSummary, Model};
use foldwise::table::{Cells, Chunk, Column, Levels, Table};
use foldwise::workflow::{FitOptions, PredictOptions, fit};
use rand::RngExt;
use rand_distr::{Distribution, StandardNormal};
use serde_json::Value;

/// A table whose target is the column `y`.
#[derive(Clone)]
pub struct Simulation {
    generator: Generator,
    pub row_count: usize,
    pub columns: Vec<SimulatedColumn>,
}

#[derive(Clone)]
pub struct SimulatedColumn {
    pub name: String,
    /// Numbers, days since 1970, or level indices.
    pub values: Vec<f64>,
    to_cells: fn(&[f64]) -> Cells,
}

/// Random draws for one cell.
pub struct Random<'a>(&'a mut Generator);

impl Random<'_> {
    pub fn draw(&mut self, distribution: impl Distribution<f64>) -> f64 {
        self.0.sample(distribution)
    }

    pub fn draw_normal(&mut self) -> f64 {
        self.draw(StandardNormal)
    }

    /// An integer in `0..count`.
    pub fn draw_index(&mut self, count: u32) -> f64 {
        self.0.random_range(0..count).into()
    }

    /// 1 with the given log odds, and otherwise 0.
    pub fn draw_bernoulli(&mut self, log_odds: f64) -> f64 {
        self.0.random_bool(1.0 / (1.0 + (-log_odds).exp())).into()
    }

    /// An index whose probability is the softmax of `scores`.
    pub fn draw_class(&mut self, scores: &[f64]) -> f64 {
        let gumbel = rand_distr::Gumbel::new(0.0, 1.0).unwrap();
        foldwise::core::stats::argmax(&scores.iter().map(|score| score + self.draw(gumbel)).collect::<Vec<_>>()) as f64
    }
}

impl Simulation {
    /// Starts with `feature_count` standard normal columns `x0`, `x1` and so on.
    pub fn new(seed: u64, row_count: usize, feature_count: usize) -> Self {
        let empty = Self { generator: generator(seed), row_count, columns: Vec::new() };
        (0..feature_count).fold(empty, |table, index| table.with_group_effects(&format!("x{index}"), 1))
    }

    /// Adds a column of numbers.
    pub fn with_values(mut self, name: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter().take(self.row_count).collect();
        let to_cells = |values: &[f64]| Cells::Numbers(values.to_vec().into());
        self.columns.push(SimulatedColumn { name: name.into(), values, to_cells });
        self
    }

    /// Adds numbers, each computed from its row's earlier cells.
    pub fn with_numbers(mut self, name: &str, compute: impl Fn(&[f64], &mut Random<'_>) -> f64) -> Self {
        let mut cells = Vec::new();
        let compute_row = |row: usize| {
            cells.clear();
            cells.extend(self.columns.iter().map(|column| column.values[row]));
            compute(&cells, &mut Random(&mut self.generator))
        };
        let values: Vec<f64> = (0..self.row_count).map(compute_row).collect();
        self.with_values(name, values)
    }

    /// Adds one standard normal draw for each run of `group_size` rows.
    pub fn with_group_effects(mut self, name: &str, group_size: usize) -> Self {
        let effects: Vec<f64> =
            (0..self.row_count.div_ceil(group_size)).map(|_| self.generator.sample(StandardNormal)).collect();
        self.with_values(name, (0..).map(|row| effects[row / group_size]))
    }

    /// Adds the index of each run of `group_size` rows.
    pub fn with_group_indices(self, name: &str, group_size: usize) -> Self {
        self.with_values(name, (0..).map(|row| (row / group_size) as f64))
    }

    /// Replaces the last column by the AR(1) series whose innovations it holds, one for each `run_length` rows.
    pub fn with_autoregression(mut self, coefficient: f64, run_length: usize) -> Self {
        let values = &mut self.columns.last_mut().unwrap().values;
        for row in run_length..values.len() {
            values[row] += coefficient * values[row - run_length];
        }
        self
    }

    /// Makes the last column categorical.
    pub fn into_levels(mut self) -> Self {
        self.columns.last_mut().unwrap().to_cells = |values| {
            let codes: Vec<u32> = values.iter().map(|&code| code as u32).collect();
            let names = (0..=*codes.iter().max().unwrap()).map(|code| format!("L{code}").into()).collect();
            Cells::Levels(Levels { codes, names })
        };
        self
    }

    /// Makes the last column a date, counted in days from the start of 2022.
    pub fn into_dates(mut self) -> Self {
        self.columns.last_mut().unwrap().to_cells =
            |values| Cells::Dates(values.iter().map(|day| 18_993.0 + day).collect());
        self
    }

    /// Removes a latent column.
    pub fn without_column(mut self, name: &str) -> Self {
        self.columns.retain(|column| column.name != name);
        self
    }

    /// The rows at these indices.
    pub fn gather_rows(mut self, rows: impl IntoIterator<Item = usize>) -> Self {
        let rows: Vec<usize> = rows.into_iter().collect();
        for column in &mut self.columns {
            column.values = rows.iter().map(|&row| column.values[row]).collect();
        }
        Self { row_count: rows.len(), ..self }
    }

    pub fn shuffle_rows(mut self) -> Self {
        let mut rows = Vec::from_iter(0..self.row_count);
        rand::seq::SliceRandom::shuffle(&mut rows[..], &mut self.generator);
        self.gather_rows(rows)
    }

    pub fn find_values(&self, name: &str) -> Option<&[f64]> {
        self.columns.iter().find(|column| column.name == name).map(|column| &column.values[..])
    }

    pub fn targets(&self) -> &[f64] {
        self.find_values("y").unwrap()
    }

    pub fn to_table(&self) -> Table {
        let cells: Vec<Cells> = self.columns.iter().map(|column| (column.to_cells)(&column.values)).collect();
        let columns = self.columns.iter().zip(&cells).map(|(column, cells)| Column::new(&column.name, cells.kind()));
        Table::from_chunks("simulation", columns.collect(), [Chunk { rows: self.row_count, columns: cells }]).unwrap()
    }

    /// `options` is a JSON object of [`FitOptions`]. Columns named `weight` and `group` are passed as those options.
    pub fn fit_model(&self, options: &Value) -> Model {
        let mut options: FitOptions = serde_json::from_value(options.clone()).unwrap();
        options.target = "y".into();
        for (name, option) in [("weight", &mut options.shared.weight), ("group", &mut options.group)] {
            if self.find_values(name).is_some() {
                *option = Some(name.into());
            }
        }
        fit((&self.to_table()).into(), &options).unwrap()
    }

    pub fn fit_summary(&self, options: &Value) -> FitSummary {
        self.fit_model(options).fit_summary().unwrap().clone()
    }
}

/// The numeric columns that `model` predicts: the prediction and its interval, or each class's probability.
pub fn predict_columns(model: &Model, table: &Table, interval: Option<f64>) -> Vec<Vec<f64>> {
    let predictions = model.predict(table, &PredictOptions { interval, ..Default::default() }).unwrap();
    let mut columns = vec![Vec::new(); predictions.columns().len()];
    for index in 0..predictions.chunks() {
        for (column, cells) in columns.iter_mut().zip(&predictions.chunk(index).unwrap().columns) {
            column.extend(cells.values().into_iter().flatten());
        }
    }
    columns.retain(|column| !column.is_empty());
    columns
}
