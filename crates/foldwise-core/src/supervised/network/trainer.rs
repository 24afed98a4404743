//! The training loop, one epoch at a time.

use std::f64::consts::PI;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::dataset::Dataset;
use super::gradient::{BatchGradient, TilePredictions};
use super::initialize::initialize_network;
use super::layout::{ParameterKind, ParameterLayout};
use super::model::check_length;
use super::optimizer::{OptimizerBuffers, StepSettings};
use super::propagation::NetworkView;
use super::validation::Validator;
use super::{Network, NetworkModel, NetworkParts, Schedule};
use crate::kernels::network::{ActivationTile, AlignedBuffer, compute_squared_norm};
use crate::kernels::{add_scaled_inline, all_finite, dot};
use crate::rows::Block;
use crate::{Error, Result, pool, random};

/// Up to this many rows that form a single batch, duplicates are merged.
const MAX_MERGED_ROW_COUNT: usize = 1024;
/// The number of rows from which the gradient's scale is estimated.
const GRADIENT_SAMPLE_SIZE: usize = 2048;
const PLATEAU_FACTOR: f64 = 0.2;
const MIN_PLATEAU_LEARNING_RATE: f64 = 1e-6;

/// The result of one epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct EpochReport {
    /// The number of epochs that this trainer has run.
    pub epoch_count: usize,
    /// The mean over the batches of the loss and the L2 penalty, each before its step.
    pub training_loss: f64,
    /// The validation metric after the epoch, if there are validation rows.
    pub validation_metric: Option<f64>,
    /// The learning rate of the last step.
    pub learning_rate: f64,
}

/// What, beside the model, a later [`Trainer`] needs to continue as if it were the same one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainingState {
    /// The steps taken.
    pub step_count: u64,
    /// The rows visited, summed over the epochs.
    pub visited_row_count: u64,
    /// How often [`Schedule::ReduceOnPlateau`] has lowered the learning rate.
    pub reduction_count: u32,
    /// The lowest validation metric or, without validation rows, training loss.
    pub best_metric: Option<f64>,
    /// The consecutive epochs without an improvement.
    pub stale_epoch_count: usize,
    /// Adam's first moments or SGD's velocities, in the order of [`NetworkParts::flatten_parameters`].
    pub first_moments: Vec<f32>,
    /// Adam's second moments, in the same order.
    pub second_moments: Vec<f32>,
}

/// The objective of all training rows as one batch, and its gradient.
#[derive(Clone, Debug, PartialEq)]
pub struct LossGradient {
    /// The weighted mean loss plus the L2 penalty.
    pub loss: f64,
    /// In the order of [`NetworkParts::flatten_parameters`].
    pub gradient: Vec<f32>,
}

/// Trains a network. Call [`Self::run_epoch`] until it returns `None`, or stop sooner, and then
/// [`Self::export_model`]. A trainer owns an `f32` copy of its rows.
pub struct Trainer {
    settings: Network,
    /// The structure and scaling. The current parameters are in `buffers`.
    network: NetworkParts,
    layout: ParameterLayout,
    buffers: OptimizerBuffers,
    gradient: BatchGradient,
    dataset: Dataset,
    /// The number of rows before duplicates were merged.
    row_count: usize,
    validator: Option<Validator>,
    /// The output parameters of the epoch with the lowest validation metric.
    best_parameters: Option<AlignedBuffer>,
    /// Multiplies the loss in the gradient.
    loss_scale: f64,
    /// Its moments are empty, since they are in `buffers`.
    state: TrainingState,
    epoch_count: usize,
    has_converged: bool,
}

impl Trainer {
    /// Starts from random parameters. Early stopping monitors the `validation` rows, which affect nothing else.
    pub fn new(settings: &Network, training: Block<'_>, validation: Option<Block<'_>>) -> Result<Self> {
        settings.validate()?;
        let model = initialize_network(settings, training)?.try_into()?;
        Self::from_model(settings, model, training, validation)
    }

    /// Starts from `model`, whose objective, encoders and layers replace those that `settings` describe.
    pub fn from_model(
        settings: &Network,
        model: NetworkModel,
        training: Block<'_>,
        validation: Option<Block<'_>>,
    ) -> Result<Self> {
        let network = model.into_parts();
        let settings = settings.clone().with_objective(network.objective);
        settings.validate()?;
        let mut dataset = Dataset::new(&network, training)?;
        let row_count = dataset.rows.len();
        if row_count <= settings.batch_size.min(MAX_MERGED_ROW_COUNT) {
            dataset.merge_duplicates();
        }
        let layout = ParameterLayout::new(&network, settings.gate_learning_rate_factor.is_some());
        let parameters = layout.pad_parameters(&network.flatten_parameters());
        let batch_size = settings.batch_size.min(dataset.rows.len());
        let mut trainer = Self {
            buffers: OptimizerBuffers::new(parameters, settings.averaging_epochs.is_some()),
            gradient: BatchGradient::new(&network, &layout, batch_size, settings.shard_size),
            validator: validation
                .map(|block| Validator::new(&network, block, settings.validation_metric))
                .transpose()?,
            best_parameters: None,
            loss_scale: 1.0,
            state: TrainingState::default(),
            epoch_count: 0,
            has_converged: false,
            settings,
            network,
            layout,
            dataset,
            row_count,
        };
        if trainer.settings.standardize {
            trainer.loss_scale = trainer.estimate_loss_scale();
        }
        Ok(trainer)
    }

    /// The factor that gives the gradient by the last layer's outputs a root mean square of 1.
    fn estimate_loss_scale(&mut self) -> f64 {
        let view = NetworkView { network: &self.network, layout: &self.layout, parameters: &self.buffers.parameters };
        let step = self.dataset.rows.len().div_ceil(GRADIENT_SAMPLE_SIZE);
        let sample: Vec<u32> = self.dataset.rows.iter().copied().step_by(step).collect();
        let mut tile = TilePredictions::default();
        let mut squared_sum = 0.0;
        for rows in sample.chunks(ActivationTile::MAX_ROW_COUNT) {
            tile.predict(view, self.gradient.workspace_mut(), &self.dataset, rows);
            tile.compute_loss(self.network.objective);
            squared_sum += dot(&tile.raw_predictions, &tile.raw_predictions);
        }
        let mut gradient_scale = (squared_sum / sample.len() as f64).sqrt();
        if !self.network.objective.has_estimated_dispersion() {
            // These losses have a natural unit. A sample that misses a rare class must not inflate the factor.
            gradient_scale = gradient_scale.max(1.0);
        }
        let delta_scale = gradient_scale * self.network.output_scale;
        if delta_scale.is_normal() { delta_scale.recip() } else { 1.0 }
    }

    /// Runs the next epoch, or returns `None` if training has converged or reached `max_epoch_count`.
    ///
    /// After [`Error::Diverged`], [`Self::export_model`] still gives the best validated epoch, if there was one.
    pub fn run_epoch(&mut self) -> Result<Option<EpochReport>> {
        if self.has_converged || self.epoch_count >= self.settings.max_epoch_count {
            return Ok(None);
        }
        pool::install(|| {
            let mut report = self.run_batches()?;
            if let Some(validator) = &self.validator {
                let parameters = self.buffers.output_parameters();
                let view = NetworkView { network: &self.network, layout: &self.layout, parameters };
                report.validation_metric = Some(validator.compute_metric(view, self.gradient.workspace_mut())?);
            }
            self.update_stopping_state(report.validation_metric.unwrap_or(report.training_loss))?;
            Ok(Some(report))
        })
    }

    fn run_batches(&mut self) -> Result<EpochReport> {
        let settings = &self.settings;
        let mut rows = self.dataset.rows.clone();
        let batch_size = settings.batch_size.min(rows.len());
        if settings.shuffle && batch_size < rows.len() {
            rows.shuffle(&mut random::generator(random::mix(settings.seed, self.state.step_count)));
        }
        if settings.drop_last_batch {
            rows.truncate(rows.len() / batch_size * batch_size);
        }
        let batch_count = rows.len().div_ceil(batch_size);
        self.epoch_count += 1;
        let mut report = EpochReport {
            epoch_count: self.epoch_count,
            training_loss: 0.0,
            validation_metric: None,
            learning_rate: 0.0,
        };
        for (index, batch) in rows.chunks(batch_size).enumerate() {
            // Dividing by the expected weight, not the batch's own, keeps the gradient unbiased.
            let batch_weight = self.dataset.total_weight * (batch.len() as f64 / self.dataset.rows.len() as f64);
            let view =
                NetworkView { network: &self.network, layout: &self.layout, parameters: &self.buffers.parameters };
            let loss_sum = self.gradient.compute(view, &self.dataset, batch, self.loss_scale / batch_weight)?;
            if !loss_sum.is_finite() {
                return Err(Error::Diverged { epoch: self.epoch_count });
            }
            let step_index = (self.epoch_count - 1) * batch_count + index;
            let averaged_step_count = settings.averaging_epochs.unwrap_or(0.0) * batch_count as f64;
            self.state.step_count += 1;
            let step = StepSettings {
                step_number: self.state.step_count,
                learning_rate: self.compute_learning_rate((step_index as f64 + 0.5) / batch_count as f64),
                l2_factor: settings.l2_penalty / batch_weight,
                // Until it has enough steps, the average is their plain mean.
                averaging_rate: averaged_step_count.clamp(1.0, (step_index + 1) as f64).recip(),
            };
            let penalty = self.buffers.apply_step(settings, &self.layout, &self.gradient, &step);
            let batch_loss = loss_sum / batch_weight + penalty / self.loss_scale;
            report.training_loss += batch_loss * (batch.len() as f64 / rows.len() as f64);
            report.learning_rate = step.learning_rate;
        }
        self.state.visited_row_count += self.row_count as u64;
        Ok(report)
    }

    /// The learning rate after the fractional number of epochs `progress`.
    fn compute_learning_rate(&self, progress: f64) -> f64 {
        let factor = match self.settings.schedule {
            Schedule::Constant => 1.0,
            Schedule::InverseScaling { power } => (self.state.visited_row_count as f64 + 1.0).powf(-power),
            Schedule::ReduceOnPlateau => PLATEAU_FACTOR.powf(self.state.reduction_count.into()),
            Schedule::Cosine { warmup_fraction } => match progress / self.settings.max_epoch_count as f64 {
                fraction if fraction < warmup_fraction => fraction / warmup_fraction,
                fraction => 0.5 + 0.5 * (PI * (fraction - warmup_fraction) / (1.0 - warmup_fraction)).cos(),
            },
        };
        self.settings.learning_rate * factor
    }

    fn update_stopping_state(&mut self, metric: f64) -> Result<()> {
        // An infinite second moment would silently freeze its parameter.
        if !(metric.is_finite() && all_finite(&self.buffers.parameters) && all_finite(&self.buffers.second_moments)) {
            return Err(Error::Diverged { epoch: self.epoch_count });
        }
        let improvement = self.state.best_metric.unwrap_or(f64::INFINITY) - metric;
        if improvement > 0.0 {
            self.state.best_metric = Some(metric);
            if self.validator.is_some() {
                self.best_parameters = Some(self.buffers.output_parameters().clone());
            }
        }
        let is_stale = improvement <= 0.0 || improvement < self.settings.tolerance;
        self.state.stale_epoch_count = if is_stale { self.state.stale_epoch_count + 1 } else { 0 };
        if self.state.stale_epoch_count > self.settings.max_stale_epoch_count {
            let is_adaptive = self.settings.schedule == Schedule::ReduceOnPlateau;
            if is_adaptive && self.compute_learning_rate(0.0) > MIN_PLATEAU_LEARNING_RATE {
                self.state.reduction_count += 1;
                self.state.stale_epoch_count = 0;
            } else {
                self.has_converged = true;
            }
        }
        Ok(())
    }

    /// Whether training stopped for lack of improvement.
    pub fn has_converged(&self) -> bool {
        self.has_converged
    }

    /// The network of the epoch with the lowest validation metric or, without validation rows, of the last epoch.
    pub fn export_model(&self) -> Result<NetworkModel> {
        let parameters = self.best_parameters.as_ref().unwrap_or(self.buffers.output_parameters());
        let mut network = self.network.clone();
        network.assign_parameters(&self.layout.flatten_parameters(parameters))?;
        network.try_into()
    }

    /// The optimizer's state, for [`Self::restore_state`]. It excludes the gates' moments and the moving average.
    pub fn export_state(&self) -> TrainingState {
        TrainingState {
            first_moments: self.layout.flatten(&self.buffers.first_moments),
            second_moments: self.layout.flatten(&self.buffers.second_moments),
            ..self.state.clone()
        }
    }

    /// Continues from the state of an earlier trainer of the same network.
    pub fn restore_state(&mut self, state: &TrainingState) -> Result<()> {
        check_length("first_moments", state.first_moments.len(), self.layout.parameter_count())?;
        check_length("second_moments", state.second_moments.len(), self.layout.parameter_count())?;
        self.buffers.first_moments = self.layout.pad(&state.first_moments);
        self.buffers.second_moments = self.layout.pad(&state.second_moments);
        self.state = TrainingState { first_moments: Vec::new(), second_moments: Vec::new(), ..*state };
        Ok(())
    }

    /// Replaces the parameters, in the order of [`NetworkParts::flatten_parameters`], and resets the optimizer.
    pub fn set_parameters(&mut self, parameters: &[f32]) -> Result<()> {
        check_length("parameters", parameters.len(), self.layout.parameter_count())?;
        let has_average = self.settings.averaging_epochs.is_some();
        self.buffers = OptimizerBuffers::new(self.layout.pad_parameters(parameters), has_average);
        self.best_parameters = None;
        self.state = TrainingState::default();
        Ok(())
    }

    /// Evaluates all training rows as one batch at `parameters`, for a full-batch optimizer such as L-BFGS.
    pub fn compute_loss_gradient(&mut self, parameters: &[f32]) -> Result<LossGradient> {
        check_length("parameters", parameters.len(), self.layout.parameter_count())?;
        let parameters = self.layout.pad_parameters(parameters);
        let view = NetworkView { network: &self.network, layout: &self.layout, parameters: &parameters };
        let total_weight = self.dataset.total_weight;
        let loss_sum =
            pool::install(|| self.gradient.compute(view, &self.dataset, &self.dataset.rows, total_weight.recip()))?;
        let mut gradient = self.gradient.sum_shards(0, &mut vec![0.0; parameters.len()]).to_vec();
        let l2_factor = self.settings.l2_penalty / (total_weight * self.loss_scale);
        let mut loss = loss_sum / total_weight;
        for group in self.layout.groups.iter().filter(|group| group.kind == ParameterKind::Weight) {
            let weights = &parameters[group.range.clone()];
            loss += 0.5 * l2_factor * f64::from(compute_squared_norm(weights));
            add_scaled_inline(&mut gradient[group.range.clone()], l2_factor as f32, weights);
        }
        Ok(LossGradient { loss, gradient: self.layout.flatten(&gradient) })
    }
}
