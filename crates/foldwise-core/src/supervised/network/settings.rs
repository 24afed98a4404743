//! The settings of a network and of its training.

use super::encoder::MAX_LEVEL_COUNT;
use super::{Activation, NetworkModel, Trainer};
use crate::learner::{define_setters, implement_fit};
use crate::loss::{Loss, Objective};
use crate::rows::Rows;
use crate::{Error, Result};

/// A multilayer perceptron. Each step descends the weighted mean loss of a batch, plus
/// `l2_penalty / 2 * sum(weights^2) / batch_weight`, where `batch_weight` is the expected weight of the batch.
///
/// The defaults are those of scikit-learn's `MLPRegressor`. [`Network::for_table`] suits raw tabular data. With several
/// targets per row, a loss with one output applies to each target, and the losses are summed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Network {
    /// Default: squared error.
    pub objective: Objective,
    /// The unit count of each hidden layer, at least 1. Default `[100]`.
    pub hidden_layer_sizes: Vec<usize>,
    /// Default ReLU.
    pub activation: Activation,
    /// Default Glorot.
    pub initialization: Initialization,

    /// Whether to scale each numeric feature by its median and interquartile range, start from the best constant, and
    /// scale the output and the gradient so that the targets' unit has no effect. Default false, which only centres a
    /// feature or target that is so far from 0 that `f32` would lose its variation.
    pub standardize: bool,
    /// The bound of [`NumericEncoder::clip_limit`](super::NumericEncoder::clip_limit), above 0. Default none.
    pub clip_limit: Option<f64>,
    /// Whether NaN in a dense numeric feature is a missing value rather than an error. Default false.
    pub allow_missing_values: bool,
    /// The cosines in the periodic embedding of each numeric feature with more than two values. Default 0.
    pub cosine_count: usize,
    /// The standard deviation of the cosines' initial frequencies. Default 0.3.
    pub frequency_scale: f64,
    /// The dense features that hold level indices. Default none.
    pub categorical_features: Vec<CategoricalFeature>,
    /// The length of a level's vector, at least 1; at most the feature's level count is used. Default 6.
    pub embedding_dimension: usize,
    /// Learns a multiplier for each dense input of the first layer, at this multiple of the learning rate. Default none.
    pub gate_learning_rate_factor: Option<f64>,

    /// Default Adam.
    pub optimizer: Optimizer,
    /// Above 0. Default 0.001.
    pub learning_rate: f64,
    /// Default constant.
    pub schedule: Schedule,
    /// The penalty on the layers' weights, at least 0. With [`Self::standardize`] it is relative to the scaled loss.
    /// Default 0.0001.
    pub l2_penalty: f64,
    /// Each step multiplies weights and level vectors by `1 - learning_rate * weight_decay`, as in AdamW (Loshchilov
    /// and Hutter 2019). At least 0. Default 0.
    pub weight_decay: f64,
    /// The time constant, in epochs, of an exponential moving average of the parameters, which is then what is
    /// validated and exported. Default none.
    pub averaging_epochs: Option<f64>,

    /// Rows per step, at least 1. Default 200.
    pub batch_size: usize,
    /// A batch is split into shards of about this many rows, which threads can process in parallel and whose gradients
    /// are added in order. It changes the rounding, whereas the thread count does not. At least 1. Default 128.
    pub shard_size: usize,
    /// Whether each epoch visits the rows in a new random order. Default true.
    pub shuffle: bool,
    /// Whether an epoch skips a last batch that is smaller than the others. Default false.
    pub drop_last_batch: bool,

    /// Default 200.
    pub max_epoch_count: usize,
    /// Training stops once more than this many consecutive epochs have not improved the validation metric, or without
    /// validation rows the training loss. Default 10.
    pub max_stale_epoch_count: usize,
    /// The smallest decrease that counts as an improvement, at least 0. Default 0.0001.
    pub tolerance: f64,
    /// Default: the loss.
    pub validation_metric: ValidationMetric,
    /// Seeds the initial parameters and the order of the rows. Default 0.
    pub seed: u64,
}

/// A dense feature that holds a level's index, or NaN for a missing value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CategoricalFeature {
    /// The feature's index.
    pub index: usize,
    /// At least 1. An index from this one up is an unknown level.
    pub level_count: usize,
}

/// The uniform distribution of a layer's initial parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Initialization {
    /// Weights and biases within `sqrt(6 / (inputs + outputs))`, with 2 in place of 6 for the logistic activation.
    Glorot,
    /// Weights of standard deviation `gain / sqrt(inputs)`, and biases of 0.
    FanIn {
        /// The gain of the hidden layers.
        hidden_gain: f64,
        /// The gain of the output layer.
        output_gain: f64,
    },
}

/// The rule that turns a gradient into a step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Optimizer {
    /// Adam (Kingma and Ba 2015).
    Adam {
        /// The decay of the first moments, in [0, 1).
        beta_1: f64,
        /// The decay of the second moments, in [0, 1).
        beta_2: f64,
        /// Added to the root of a second moment. Above 0.
        epsilon: f64,
    },
    /// Stochastic gradient descent.
    Sgd {
        /// The decay of the velocities, in [0, 1].
        momentum: f64,
        /// Whether to use Nesterov's momentum.
        nesterov: bool,
    },
}

/// How the learning rate changes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schedule {
    /// It does not change.
    Constant,
    /// It is divided by `(1 + rows visited in earlier epochs)^power`.
    InverseScaling {
        /// At least 0.
        power: f64,
    },
    /// Where training would stop for lack of improvement, it is divided by 5 instead, until it is at most 1e-6.
    ReduceOnPlateau,
    /// It rises linearly, and then follows half a cosine to 0 at `max_epoch_count`.
    Cosine {
        /// The fraction of the steps in which it rises, in [0, 1).
        warmup_fraction: f64,
    },
}

/// What early stopping minimises on the validation rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValidationMetric {
    /// The weighted mean loss.
    Loss,
    /// One minus the accuracy. With several targets, a row is correct if all of them are.
    ErrorRate,
    /// One minus R², averaged over the targets.
    UnexplainedVariance,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            objective: Loss::Squared.into(),
            hidden_layer_sizes: vec![100],
            activation: Activation::Relu,
            initialization: Initialization::Glorot,
            standardize: false,
            clip_limit: None,
            allow_missing_values: false,
            cosine_count: 0,
            frequency_scale: 0.3,
            categorical_features: Vec::new(),
            embedding_dimension: 6,
            gate_learning_rate_factor: None,
            optimizer: Optimizer::Adam { beta_1: 0.9, beta_2: 0.999, epsilon: 1e-8 },
            learning_rate: 1e-3,
            schedule: Schedule::Constant,
            l2_penalty: 1e-4,
            weight_decay: 0.0,
            averaging_epochs: None,
            batch_size: 200,
            shard_size: 128,
            shuffle: true,
            drop_last_batch: false,
            max_epoch_count: 200,
            max_stale_epoch_count: 10,
            tolerance: 1e-4,
            validation_metric: ValidationMetric::Loss,
            seed: 0,
        }
    }
}

define_setters!(Network {
    with_objective(objective: Objective),
    with_hidden_layer_sizes(hidden_layer_sizes: Vec<usize>),
    with_activation(activation: Activation),
    with_categorical_features(categorical_features: Vec<CategoricalFeature>),
    with_optimizer(optimizer: Optimizer),
    with_learning_rate(learning_rate: f64),
    with_schedule(schedule: Schedule),
    with_l2_penalty(l2_penalty: f64),
    with_batch_size(batch_size: usize),
    with_max_epoch_count(max_epoch_count: usize),
    with_seed(seed: u64),
});
implement_fit!(Network, impl Rows => NetworkModel);

impl Network {
    /// The preset for a raw table of `row_count` training rows: robust scaling, smooth clipping, missing values,
    /// periodic embeddings, input gates and three SiLU layers of 128 units, trained by AdamW on a cosine schedule with
    /// weight averaging. Set [`Self::categorical_features`], and pass validation rows to [`Trainer::new`].
    pub fn for_table(objective: Objective, row_count: usize) -> Self {
        Self {
            objective,
            hidden_layer_sizes: vec![128; 3],
            activation: Activation::Silu,
            initialization: Initialization::FanIn { hidden_gain: 1.0, output_gain: 0.0 },
            standardize: true,
            clip_limit: Some(3.0),
            allow_missing_values: true,
            cosine_count: 8,
            gate_learning_rate_factor: Some(6.0),
            optimizer: Optimizer::Adam { beta_1: 0.9, beta_2: 0.99, epsilon: 1e-8 },
            learning_rate: 0.012,
            schedule: Schedule::Cosine { warmup_fraction: 0.05 },
            l2_penalty: 0.0,
            weight_decay: 0.15,
            averaging_epochs: Some(1.0),
            // A small table needs smaller batches to get enough steps.
            batch_size: (row_count / 32).next_multiple_of(16).clamp(32, 128),
            drop_last_batch: true,
            max_epoch_count: 40,
            tolerance: 0.0,
            ..Self::default()
        }
    }

    /// Trains without validation rows. Every step reads random rows, so they are copied to memory by [`Rows::sample`],
    /// which gives all of them except on a cluster.
    pub fn fit(&self, rows: &impl Rows) -> Result<NetworkModel> {
        let sample = rows.sample(rows.shape().row_count)?;
        let mut trainer = Trainer::new(self, sample.block(), None).map_err(|error| match error {
            // The sample's row indices are not the caller's.
            Error::NotFinite { .. } if !self.allow_missing_values => rows.explain_not_finite(),
            other => other,
        })?;
        drop(sample);
        while trainer.run_epoch()?.is_some() {}
        trainer.export_model()
    }

    /// Fails at the first setting that is out of range.
    pub fn validate(&self) -> Result<()> {
        self.objective.validate_unconstrained()?;
        for &size in &self.hidden_layer_sizes {
            require_count("each of hidden_layer_sizes", size)?;
        }
        for feature in &self.categorical_features {
            let is_valid = (1..=MAX_LEVEL_COUNT).contains(&feature.level_count);
            Error::unless(is_valid, "level_count", "from 1 to 2^24 - 2", feature.level_count)?;
        }
        require_count("embedding_dimension", self.embedding_dimension)?;
        require_count("batch_size", self.batch_size)?;
        require_count("shard_size", self.shard_size)?;
        require_positive("clip_limit", self.clip_limit.unwrap_or(1.0))?;
        require_positive("gate_learning_rate_factor", self.gate_learning_rate_factor.unwrap_or(1.0))?;
        require_positive("averaging_epochs", self.averaging_epochs.unwrap_or(1.0))?;
        require_positive("learning_rate", self.learning_rate)?;
        require_non_negative("frequency_scale", self.frequency_scale)?;
        require_non_negative("l2_penalty", self.l2_penalty)?;
        require_non_negative("weight_decay", self.weight_decay)?;
        require_non_negative("tolerance", self.tolerance)?;
        if let Initialization::FanIn { hidden_gain, output_gain } = self.initialization {
            require_positive("hidden_gain", hidden_gain)?;
            require_non_negative("output_gain", output_gain)?;
        }
        match self.optimizer {
            Optimizer::Adam { beta_1, beta_2, epsilon } => {
                require_fraction("beta_1", beta_1)?;
                require_fraction("beta_2", beta_2)?;
                require_positive("epsilon", epsilon)?;
            }
            Optimizer::Sgd { momentum, .. } => {
                Error::unless((0.0..=1.0).contains(&momentum), "momentum", "from 0 to 1", momentum)?;
            }
        }
        match self.schedule {
            Schedule::Constant | Schedule::ReduceOnPlateau => {}
            Schedule::InverseScaling { power } => require_non_negative("power", power)?,
            Schedule::Cosine { warmup_fraction } => require_fraction("warmup_fraction", warmup_fraction)?,
        }
        let metric = self.validation_metric;
        let is_applicable = match metric {
            ValidationMetric::Loss => true,
            ValidationMetric::ErrorRate => self.objective.class_count().is_some(),
            ValidationMetric::UnexplainedVariance => self.objective.class_count().is_none(),
        };
        Error::unless(is_applicable, "validation_metric", "applicable to the objective", format_args!("{metric:?}"))
    }
}

fn require_count(name: &'static str, value: usize) -> Result<()> {
    Error::unless(value >= 1, name, "at least 1", value)
}

fn require_positive(name: &'static str, value: f64) -> Result<()> {
    Error::unless(value > 0.0 && value.is_finite(), name, "finite and above 0", value)
}

fn require_non_negative(name: &'static str, value: f64) -> Result<()> {
    Error::unless(value >= 0.0 && value.is_finite(), name, "finite and at least 0", value)
}

fn require_fraction(name: &'static str, value: f64) -> Result<()> {
    Error::unless((0.0..1.0).contains(&value), name, "at least 0 and below 1", value)
}
