//! `sample`: new rows from a saved density.

use foldwise_core::random::{generator, mix};
use serde::{Deserialize, Serialize};

use super::digits::Digits;
use super::parts::{gathered, in_parts};
use crate::data::Variable;
use crate::model::{Density, Learner, Model, Pipeline};
use crate::table::{Cells, Chunk, Column, Table, chunk_rows};
use crate::{Error, Result};

/// The options of `sample`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct SampleOptions {
    /// How many rows to draw
    #[cfg_attr(feature = "cli", arg(short = 'n', long, value_name = "N"))]
    pub rows: usize,
    /// The seed of the draws
    #[cfg_attr(feature = "cli", arg(long, default_value_t = 0, value_name = "N"))]
    pub seed: u64,
}

/// Draws rows from a saved density.
pub struct Sampler<'a>(&'a Pipeline<Density>);

impl<'a> Sampler<'a> {
    /// Fails unless `model` is from `density`.
    pub fn new(model: &'a Model) -> Result<Self> {
        match model.learner() {
            Learner::Density(pipeline) => Ok(Self(pipeline)),
            _ => Err(Error::file("the model", "only a model from `foldwise density` can be sampled")),
        }
    }

    /// The columns that [`Self::sample`] gives: those that the density was learned from.
    pub fn list_columns(&self) -> Vec<Column> {
        self.0.encoding.variables.iter().map(|variable| variable.to_output_column(&variable.column.name)).collect()
    }

    /// Random rows from this density, in the columns' own units.
    pub fn sample(&self, options: &SampleOptions) -> Result<Table> {
        let all = gathered(|take| self.sample_in_parts(options, take))?;
        Table::from_chunks("sample", self.list_columns(), all)
    }

    /// As [`Self::sample`], but hands the rows to `take` a part at a time, so that they need not fit in memory.
    pub fn sample_in_parts(&self, options: &SampleOptions, take: impl FnMut(Vec<Chunk>) -> Result<()>) -> Result<()> {
        let Pipeline { encoding, learner: density } = self.0;
        foldwise_core::pool::stage("drawing rows");
        let size = chunk_rows(encoding.variables.len());
        let draw = |index: usize| {
            let rows = size.min(options.rows - index * size);
            let mut frame = density.draw(encoding, rows, &mut generator(mix(options.seed, index as u64)))?;
            for number in encoding.list_numbers() {
                let digits = Digits::of(number.scale);
                frame.values[number.variable].to_mut().iter_mut().for_each(|value| *value = digits.round(*value));
            }
            let columns = encoding
                .variables
                .iter()
                .zip(frame.values)
                .map(|(variable, values)| cells(variable, values.into_owned()));
            Ok(Chunk { rows, columns: columns.collect() })
        };
        in_parts(options.rows.div_ceil(size), draw, take)
    }
}

/// The cells from which a variable would read these values.
fn cells(variable: &Variable, values: Vec<f64>) -> Cells {
    match variable.level_count() {
        Some(_) => variable.decode_levels(values.into_iter().map(|level| level as usize)),
        None => Cells::from_values(variable.column.kind, values.into()),
    }
}
