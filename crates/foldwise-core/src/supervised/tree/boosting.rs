//! The boosting loop, with early stopping.

use serde::{Deserialize, Serialize};

use super::iteration::{Iteration, Problem, RowSummary, create_overflow_error};
use super::memory_backend::MemoryBackend;
use super::parallel::Threads;
use super::pass::{Query, mask_weights};
use super::pass_backend::PassBackend;
use super::{BinnedRows, Binner, Ensemble, GradientBoosting, Tree};
use crate::learner::{implement_fit, implement_predict};
use crate::loss::Objective;
use crate::rows::{Block, Matrix, Memory, OwnedBlock, Rows, Split};
use crate::{Error, Result, pool};

/// The most feature values in the sample that a fit in passes holds in memory.
const MAX_SAMPLE_CELLS: usize = 1 << 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowSet {
    Training,
    Validation,
}

/// Holds or reads the rows. `ensemble` is the sum of the trees so far.
pub(super) trait Backend: Send + Sync {
    fn set_threads(&mut self, _threads: Threads) {}

    /// Fits one iteration's trees, which the caller then adds to `ensemble`.
    fn fit_trees(&mut self, problem: &Problem, iteration: &Iteration, ensemble: &Ensemble) -> Result<Vec<Tree>>;

    /// The weighted sum of the losses.
    fn sum_losses(&self, problem: &Problem, rows: RowSet, ensemble: &Ensemble) -> Result<f64>;

    /// Appends the row-major raw predictions, if the backend holds them.
    fn copy_raw_predictions(&self, _rows: RowSet, _raw_predictions: &mut Vec<f64>) {}
}

/// Weighted mean losses before the first iteration and after each. A loss that is not recorded is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LossHistory {
    /// On the training rows.
    pub training: Vec<f64>,
    /// On the validation rows.
    pub validation: Vec<f64>,
}

impl LossHistory {
    /// The losses that early stopping monitors.
    pub fn monitored(&self) -> &[f64] {
        if self.validation.is_empty() { &self.training } else { &self.validation }
    }
}

/// The result of [`GradientBoosting`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GradientBoostingModel {
    /// The loss and the link.
    pub objective: Objective,
    /// Its raw predictions exclude the offsets.
    pub ensemble: Ensemble,
    /// The iterations that were kept: with early stopping those up to the lowest loss, and otherwise all.
    pub iteration_count: usize,
    /// It also covers the iterations that were not kept.
    pub history: LossHistory,
    /// Row-major, with the offsets, after `iteration_count` iterations. Those of rows of weight 0 are unspecified. It
    /// is empty without validation rows in memory.
    #[serde(skip)]
    pub validation_raw_predictions: Vec<f64>,
}

impl GradientBoostingModel {
    /// Each row's mean or quantile, or the probability of each class, for offsets of 0.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        self.objective.validate()?;
        let (output_count, expected) = (self.ensemble.output_count(), self.objective.output_count());
        if output_count != expected {
            return Err(Error::Shape(format!("`ensemble` has {output_count} outputs, but `objective` has {expected}")));
        }
        let raw_predictions = self.ensemble.predict_raw(x)?;
        let mut predictions = vec![0.0; x.row_count() * self.objective.class_count().unwrap_or(1)];
        self.objective.write_predictions(&raw_predictions, &mut predictions);
        Ok(predictions)
    }
}

implement_fit!(GradientBoosting, Memory => GradientBoostingModel);
implement_predict!(GradientBoostingModel => f64);

impl GradientBoosting {
    /// Fits to all `rows`, holding one byte per cell. NaN is a missing value.
    pub fn fit(&self, rows: &Memory<'_>) -> Result<GradientBoostingModel> {
        let binner = self.binning.fit(rows.block())?;
        Booster::new(self, BinnedRows::new(&binner, rows.block())?, None)?.finish()
    }

    /// Fits to all `rows` in passes, holding only a sample for the bins and the intercept. If that is all the rows,
    /// the trees are those of [`Self::fit`].
    pub fn fit_in_passes(&self, rows: &impl Rows) -> Result<GradientBoostingModel> {
        let binner = self.binning.fit(self.draw_sample(rows)?.block())?;
        Booster::from_rows(self, rows, binner, None)?.finish()
    }

    fn draw_sample(&self, rows: &impl Rows) -> Result<OwnedBlock> {
        rows.sample(self.binning.sample_size.min(MAX_SAMPLE_CELLS / rows.shape().cells_per_row()).max(1))
    }

    fn create_ensemble(&self, feature_count: usize, block: Block<'_>) -> Result<Ensemble> {
        let rows = block.find_active_rows();
        let mut intercepts = vec![0.0; self.objective.output_count()];
        if self.fits_intercept && !rows.is_empty() {
            // The same rows give the same bits, however the absent ones and the weights of 1 are represented.
            let mut labels = block.without_features().gather(&rows);
            if labels.weights.iter().all(|&weight| weight == 1.0) {
                labels.weights.clear();
            }
            intercepts = self.objective.compute_constant(labels.block());
        }
        Ensemble::new(feature_count, intercepts, Vec::new()).map_err(|_| create_overflow_error())
    }

    /// Checks the lengths, weights and offsets of `rows`, and summarises them.
    fn summarize_rows(&self, rows: &BinnedRows) -> Result<RowSummary> {
        let labels = rows.labels();
        let (length, expected) = (rows.targets.len(), labels.row_count());
        if length != expected {
            return Err(Error::Shape(format!("y has {length} values, but X has {expected} rows")));
        }
        if !rows.weights.is_empty() {
            Memory::from(labels).with_weights(&rows.weights)?;
        }
        if !rows.offsets.is_empty() {
            Memory::from(labels).with_offsets(&rows.offsets)?;
        }
        labels.shape().validate_offsets(self.objective.output_count())?;
        Ok(RowSummary::compute(self.objective, labels))
    }
}

/// A fit in progress, which the caller advances in steps.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::supervised::tree::{BinnedRows, Binning, Booster, EarlyStopping, GradientBoosting};
///
/// let x: Vec<f64> = (0..500).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|value| (value / 50.0).sin()).collect();
/// let block = Memory::new(Matrix::row_major(&x, 500, 1)).with_targets(&y)?.block();
/// let rows = BinnedRows::new(&Binning::default().fit(block)?, block)?;
///
/// let (validation, training): (Vec<u32>, Vec<u32>) = (0..500).partition(|row| row % 5 == 0);
/// let stopping = EarlyStopping { iteration_count: 10, tolerance: 0.0 };
/// let settings = GradientBoosting::default().with_early_stopping(Some(stopping)).with_parallelism(false);
/// let mut booster = Booster::new(&settings, rows.select_rows(&training), Some(rows.select_rows(&validation)))?;
/// booster.advance(20)?;
/// assert!(booster.history().validation[20] < 0.1 * booster.history().validation[0]);
/// assert_eq!(booster.finish()?.validation_raw_predictions.len(), 100);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
pub struct Booster<'a> {
    problem: Problem,
    backend: Box<dyn Backend + 'a>,
    /// `None` without validation rows.
    validation_weight: Option<f64>,
    ensemble: Ensemble,
    iteration_count: usize,
    history: LossHistory,
    best: Checkpoint,
}

/// The state at the lowest monitored loss.
#[derive(Default)]
struct Checkpoint {
    loss: Option<f64>,
    iteration_count: usize,
    tree_count: usize,
    validation_raw_predictions: Vec<f64>,
}

impl<'a> Booster<'a> {
    /// Starts a fit in memory. Both sets of rows must have the same bins.
    pub fn new(settings: &GradientBoosting, training: BinnedRows, validation: Option<BinnedRows>) -> Result<Self> {
        let binner = training.bins.binner().clone();
        settings.validate(&binner.features)?;
        if validation.as_ref().is_some_and(|rows| *rows.bins.binner() != binner) {
            return Err(Error::Shape("`validation` must be binned by the same `Binner` as `training`".into()));
        }
        let validation_summary = validation.as_ref().map(|rows| settings.summarize_rows(rows)).transpose()?;
        let problem = Problem::new(settings, binner, settings.summarize_rows(&training)?)?;
        let ensemble = settings.create_ensemble(problem.binner.feature_count(), training.labels())?;
        let backend = MemoryBackend::new(&problem, training, validation, ensemble.intercepts());
        Self::start(problem, Box::new(backend), validation_summary, ensemble)
    }

    /// Starts a fit in passes over the training folds of `split`, validated on its held-out folds. Without `split` it
    /// trains on all rows. The intercept, and the leaf values of the pinball loss, come from bounded samples.
    pub fn from_rows(
        settings: &GradientBoosting,
        rows: &'a impl Rows,
        binner: Binner,
        split: Option<Split>,
    ) -> Result<Self> {
        settings.validate(&binner.features)?;
        rows.shape().validate_supervised(settings.objective.output_count())?;
        let backend = PassBackend { rows, objective: settings.objective, split };
        Self::start_in_passes(settings, backend, binner, settings.draw_sample(rows)?.block())
    }

    fn start_in_passes(
        settings: &GradientBoosting,
        backend: PassBackend<'a>,
        binner: Binner,
        sample: Block<'_>,
    ) -> Result<Self> {
        let feature_count = binner.feature_count();
        sample.x.check_feature_count(feature_count)?;
        let no_trees = Ensemble::new(feature_count, vec![0.0], Vec::new())?;
        let summarize = |rows| backend.run_query(rows, &no_trees, Query::Summary).map(|statistics| statistics.summary);
        let problem = Problem::new(settings, binner, summarize(RowSet::Training)?)?;
        let has_validation = backend.split.as_ref().is_some_and(|split| !split.held_out.is_empty());
        let validation_summary = has_validation.then(|| summarize(RowSet::Validation)).transpose()?;
        let weights = mask_weights(sample, backend.split.as_ref().map(|split| &split.train[..]));
        let ensemble = settings.create_ensemble(feature_count, Block { weights: &weights, ..sample })?;
        Self::start(problem, Box::new(backend), validation_summary, ensemble)
    }

    fn start(
        problem: Problem,
        backend: Box<dyn Backend + 'a>,
        validation: Option<RowSummary>,
        ensemble: Ensemble,
    ) -> Result<Self> {
        if let Some(summary) = validation {
            Error::unless(summary.row_count > 0, "the total weight of the validation rows", "positive", 0)?;
            summary.validate(problem.settings.objective)?;
        }
        let mut booster = Self {
            problem,
            backend,
            validation_weight: validation.map(|summary| summary.total_weight),
            ensemble,
            iteration_count: 0,
            history: LossHistory::default(),
            best: Checkpoint::default(),
        };
        booster.record_losses()?;
        Ok(booster)
    }

    /// Makes a new booster continue an earlier fit, whose raw predictions are the rows' offsets. Its iterations count
    /// towards the limit, and its `history` towards early stopping. [`Self::ensemble`] has only the new trees.
    pub fn resume(&mut self, iteration_count: usize, history: LossHistory) {
        self.iteration_count = iteration_count;
        self.best.iteration_count = iteration_count;
        for (losses, earlier) in
            [(&mut self.history.training, history.training), (&mut self.history.validation, history.validation)]
        {
            if !losses.is_empty() && !earlier.is_empty() {
                *losses = earlier;
            }
        }
    }

    /// Runs up to `iteration_count` more iterations, unless the fit finishes first.
    pub fn advance(&mut self, iteration_count: usize) -> Result<()> {
        let threads = Threads::new(self.problem.settings.is_parallel);
        self.backend.set_threads(threads);
        threads.install(|| {
            for _ in 0..iteration_count {
                if self.is_finished() {
                    break;
                }
                pool::checkpoint()?;
                let iteration = self.problem.plan_iteration(self.iteration_count);
                let trees = self.backend.fit_trees(&self.problem, &iteration, &self.ensemble)?;
                self.ensemble.trees_mut().extend(trees);
                self.iteration_count += 1;
                self.record_losses()?;
            }
            Ok(())
        })
    }

    fn record_losses(&mut self) -> Result<()> {
        let settings = &self.problem.settings;
        let sum_losses = |rows| self.backend.sum_losses(&self.problem, rows, &self.ensemble);
        if settings.records_training_loss || (settings.early_stopping.is_some() && self.validation_weight.is_none()) {
            self.history.training.push(sum_losses(RowSet::Training)? / self.problem.training.total_weight);
        }
        if let Some(weight) = self.validation_weight {
            self.history.validation.push(sum_losses(RowSet::Validation)? / weight);
        }
        let loss = self.history.monitored().last().copied();
        if settings.early_stopping.is_some() && self.best.loss.is_none_or(|best| loss < Some(best)) {
            self.best.loss = loss;
            self.save_checkpoint();
        }
        Ok(())
    }

    fn save_checkpoint(&mut self) {
        self.best.iteration_count = self.iteration_count;
        self.best.tree_count = self.ensemble.trees().len();
        self.best.validation_raw_predictions.clear();
        self.backend.copy_raw_predictions(RowSet::Validation, &mut self.best.validation_raw_predictions);
    }

    /// Whether the iteration limit or early stopping has ended the fit.
    pub fn is_finished(&self) -> bool {
        let settings = &self.problem.settings;
        let has_stopped = settings.early_stopping.is_some_and(|rule| rule.should_stop(self.history.monitored()));
        self.iteration_count >= settings.max_iteration_count || (has_stopped && !self.ensemble.trees().is_empty())
    }

    /// The number of iterations so far.
    pub fn iteration_count(&self) -> usize {
        self.iteration_count
    }

    /// The losses so far.
    pub fn history(&self) -> &LossHistory {
        &self.history
    }

    /// The intercepts and all trees so far.
    pub fn ensemble(&self) -> &Ensemble {
        &self.ensemble
    }

    /// The current row-major raw predictions of the training rows, with their offsets. Empty for a fit in passes.
    pub fn training_raw_predictions(&self) -> Vec<f64> {
        self.collect_raw_predictions(RowSet::Training)
    }

    /// As [`Self::training_raw_predictions`], for the validation rows.
    pub fn validation_raw_predictions(&self) -> Vec<f64> {
        self.collect_raw_predictions(RowSet::Validation)
    }

    fn collect_raw_predictions(&self, rows: RowSet) -> Vec<f64> {
        let mut raw_predictions = Vec::new();
        self.backend.copy_raw_predictions(rows, &mut raw_predictions);
        raw_predictions
    }

    /// Runs the remaining iterations, and returns the model.
    pub fn finish(mut self) -> Result<GradientBoostingModel> {
        self.advance(usize::MAX)?;
        Ok(self.into_model())
    }

    /// The model of the iterations so far.
    pub fn into_model(mut self) -> GradientBoostingModel {
        if self.problem.settings.early_stopping.is_none() {
            self.save_checkpoint();
        }
        self.ensemble.trees_mut().truncate(self.best.tree_count);
        GradientBoostingModel {
            objective: self.problem.settings.objective,
            ensemble: self.ensemble,
            iteration_count: self.best.iteration_count,
            history: self.history,
            validation_raw_predictions: self.best.validation_raw_predictions,
        }
    }
}
