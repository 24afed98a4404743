//! The network before training: scaling from the training rows, and random parameters.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::dataset::{count_targets, find_valid_rows, gather_rows};
use super::statistics::WeightedValues;
use super::{
    Activation, CosineTerm, DenseLayer, FeatureEncoder, Initialization, LevelEncoder, MissingValuePolicy, Network,
    NetworkParts, NumericEncoder,
};
use crate::loss::Link;
use crate::random::{self, Generator};
use crate::rows::Block;
use crate::stats::compute_weighted_quantile;
use crate::{Error, Result, pool};

/// The number of rows from which the quartiles are estimated.
const QUANTILE_SAMPLE_SIZE: usize = 8192;
/// The number of rows from which a large offset is detected, if features are not standardized.
const OFFSET_SAMPLE_SIZE: usize = 128;
/// The limit on the weights of one layer, and on the parameters of one encoder.
const MAX_PARAMETER_COUNT: usize = 1 << 28;

/// At most `size` of `rows`: one at a random index in each of `size` equal intervals.
fn sample_rows(rows: &[u32], size: usize) -> Vec<u32> {
    let chunks = rows.chunks(rows.len().div_ceil(size)).zip(0..);
    chunks.map(|(chunk, index)| chunk[(random::mix(0, index) % chunk.len() as u64) as usize]).collect()
}

fn draw_uniform(generator: &mut Generator, bound: f64) -> f32 {
    (bound * (2.0 * generator.random::<f64>() - 1.0)) as f32
}

fn check_parameter_count(name: &'static str, row_count: usize, column_count: usize) -> Result<()> {
    let is_valid = row_count.saturating_mul(column_count) <= MAX_PARAMETER_COUNT;
    Error::unless(
        is_valid,
        name,
        "small enough for a matrix of 2^28 parameters",
        format!("{row_count} x {column_count}"),
    )
}

struct Initializer<'a> {
    settings: &'a Network,
    block: Block<'a>,
    rows: Vec<u32>,
    sample: Vec<u32>,
    generator: Generator,
}

/// An untrained network for the rows of `block`. Invalid feature values are ignored here and reported by the scaler.
pub(super) fn initialize_network(settings: &Network, block: Block<'_>) -> Result<NetworkParts> {
    let target_count = count_targets(block, settings.objective);
    let rows = find_valid_rows(block, settings.objective, target_count)?;
    let sample = sample_rows(&rows, if settings.standardize { QUANTILE_SAMPLE_SIZE } else { OFFSET_SAMPLE_SIZE });
    let mut initializer = Initializer { settings, block, rows, sample, generator: random::generator(settings.seed) };
    let mut network = NetworkParts {
        objective: settings.objective,
        encoders: initializer.create_encoders()?,
        sparse_feature_count: block.x.feature_count() - block.x.dense_count(),
        layers: Vec::new(),
        activation: settings.activation,
        output_scale: 1.0,
        intercepts: Vec::new(),
    };
    initializer.fit_output_transform(&mut network, target_count);
    let mut input_count = network.dense_input_count() + network.sparse_feature_count;
    for (index, output_count) in settings.hidden_layer_sizes.iter().copied().chain([network.output_count()]).enumerate()
    {
        check_parameter_count("hidden_layer_sizes", input_count, output_count)?;
        let is_output = index == settings.hidden_layer_sizes.len();
        network.layers.push(initializer.create_layer(input_count, output_count, is_output));
        input_count = output_count;
    }
    Ok(network)
}

impl Initializer<'_> {
    fn create_encoders(&mut self) -> Result<Vec<FeatureEncoder>> {
        let mut level_counts = vec![None; self.block.x.dense_count()];
        for feature in &self.settings.categorical_features {
            let is_valid = level_counts.get(feature.index) == Some(&None);
            Error::unless(
                is_valid,
                "an index of categorical_features",
                "that of a distinct dense feature",
                feature.index,
            )?;
            level_counts[feature.index] = Some(feature.level_count);
        }
        check_parameter_count("cosine_count", self.settings.cosine_count, size_of::<CosineTerm>() / size_of::<f32>())?;
        let create_encoder = |(column, level_count): (usize, Option<usize>)| {
            pool::checkpoint()?;
            let Some(level_count) = level_count else {
                return Ok(FeatureEncoder::Numeric(self.create_numeric_encoder(column)));
            };
            let dimension = self.settings.embedding_dimension.min(level_count);
            check_parameter_count("embedding_dimension", level_count + 1, dimension)?;
            // A level that no training row has gets no gradient, and so keeps the zero vector of an unknown level.
            let vectors = vec![0.0; (level_count + 1) * dimension];
            Ok(FeatureEncoder::Categorical(LevelEncoder { level_count, dimension, vectors }))
        };
        level_counts.into_iter().enumerate().map(create_encoder).collect()
    }

    fn create_numeric_encoder(&mut self, column: usize) -> NumericEncoder {
        let settings = self.settings;
        let collect = |rows| WeightedValues::collect(self.block.weights, rows, |row| self.block.x.get(row, column));
        let sample = collect(&self.sample);
        let needs_all_rows = settings.standardize || settings.allow_missing_values || settings.cosine_count > 0;
        let all = if needs_all_rows { collect(&self.rows) } else { WeightedValues::default() };

        let mut encoder = NumericEncoder::from_center(sample.detect_offset());
        encoder.clip_limit = settings.clip_limit;
        if settings.standardize {
            let sample = if sample.values.is_empty() { &all } else { &sample };
            let [lower, median, upper] =
                [0.25, 0.5, 0.75].map(|fraction| compute_weighted_quantile(&sample.values, &sample.weights, fraction));
            let spread = if upper > lower { upper - lower } else { all.compute_moments().deviation };
            encoder.center = if median.is_nan() { 0.0 } else { median };
            encoder.scale = if spread.is_normal() { spread.recip() } else { 0.0 };
        }
        if settings.allow_missing_values {
            let is_informative = (1..self.rows.len()).contains(&all.values.len());
            encoder.missing_values =
                if is_informative { MissingValuePolicy::Indicate } else { MissingValuePolicy::Impute };
        }
        // Any function of two values is linear.
        if all.has_over_two_distinct_values() {
            encoder.cosines = (0..settings.cosine_count).map(|_| self.draw_cosine()).collect();
        }
        encoder
    }

    fn draw_cosine(&mut self) -> CosineTerm {
        let bound = (self.settings.cosine_count as f64).sqrt().recip();
        CosineTerm {
            frequency: (self.settings.frequency_scale * self.generator.sample::<f64, _>(StandardNormal)) as f32,
            phase: draw_uniform(&mut self.generator, 0.5),
            weights: std::array::from_fn(|_| draw_uniform(&mut self.generator, bound)),
        }
    }

    /// Sets the intercepts and the output scale.
    fn fit_output_transform(&self, network: &mut NetworkParts, target_count: usize) {
        let block = self.block;
        let objective = self.settings.objective;
        let mut max_deviation = 0.0;
        for target in 0..target_count {
            let select_column =
                |values: &[f64]| Vec::from_iter(values.iter().skip(target).step_by(target_count).copied());
            let targets = select_column(block.targets);
            let offsets = select_column(block.offsets);
            let residuals = (objective.link == Link::Identity).then(|| {
                WeightedValues::collect(block.weights, &self.rows, |row| {
                    targets[row] - offsets.get(row).unwrap_or(&0.0)
                })
            });
            if !self.settings.standardize {
                let intercept = residuals.map_or(0.0, |residuals| residuals.detect_offset());
                network.intercepts.extend(std::iter::repeat_n(intercept, objective.output_count()));
                continue;
            }
            // Rows of weight 0 can hold invalid targets, which must not reach the sums.
            let [targets, weights, offsets] =
                [&targets, block.weights, &offsets].map(|values| gather_rows(values, block.row_count(), &self.rows));
            let x = block.x.slice(0..self.rows.len());
            let active_rows = Block { targets: &targets, weights: &weights, offsets: &offsets, ..Block::new(x) };
            network.intercepts.extend(objective.compute_constant(active_rows));
            if let Some(residuals) = residuals {
                max_deviation = residuals.compute_moments().deviation.max(max_deviation);
                network.output_scale = max_deviation;
            }
        }
    }

    fn create_layer(&mut self, input_count: usize, output_count: usize, is_output: bool) -> DenseLayer {
        let (weight_bound, bias_bound) = match self.settings.initialization {
            Initialization::Glorot => {
                let numerator = if self.settings.activation == Activation::Logistic { 2.0 } else { 6.0 };
                let bound = (numerator / (input_count + output_count) as f64).sqrt();
                (bound, bound)
            }
            Initialization::FanIn { hidden_gain, output_gain } => {
                let gain = if is_output { output_gain } else { hidden_gain };
                (gain * (3.0 / input_count as f64).sqrt(), 0.0)
            }
        };
        let mut draw_all = |count, bound| (0..count).map(|_| draw_uniform(&mut self.generator, bound)).collect();
        DenseLayer {
            weights: draw_all(input_count * output_count, weight_bound),
            biases: draw_all(output_count, bias_bound),
        }
    }
}
