//! A boosting fit that Python advances.

use foldwise_core::rows::Block;
use foldwise_core::supervised::tree::{
    BinnedRows, Binner, Binning, Booster, EarlyStopping, GradientBoosting, LossHistory, Monotonicity, MultiOutput,
};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{LossArgument, TreeEnsemble};
use crate::arrays::{Array1, Features, Floats, values};
use crate::work::{raise, run};

/// The dimension of the gradient sketch for `multi_strategy="multi_output_tree"`.
const SKETCH_SIZE: usize = 5;

/// The parameters, once Python has checked them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    loss: LossArgument,
    learning_rate: f64,
    max_iter: usize,
    max_leaf_nodes: usize,
    max_depth: usize,
    min_samples_leaf: usize,
    l2_regularization: f64,
    max_features: f64,
    max_features_per_tree: f64,
    subsample: f64,
    max_bins: usize,
    categorical_features: Vec<usize>,
    monotonic_cst: Vec<i8>,
    interaction_cst: Vec<Vec<usize>>,
    has_vector_leaves: bool,
    /// `n_iter_no_change` and `tol`, if the loss decides when to stop.
    early_stopping: Option<(usize, f64)>,
    seed: u64,
}

impl Settings {
    fn convert(self) -> PyResult<GradientBoosting> {
        let convert_sign = |sign: i8| match sign {
            0 => Monotonicity::Unconstrained,
            1.. => Monotonicity::Increasing,
            _ => Monotonicity::Decreasing,
        };
        let score_scale = self.loss.score_factor().abs();
        let convert_stopping =
            |(iteration_count, tol): (_, f64)| EarlyStopping { iteration_count, tolerance: tol / score_scale };
        let vector_leaves = self.has_vector_leaves.then_some(MultiOutput::VectorLeaves { sketch_size: SKETCH_SIZE });
        let binning = Binning::default().with_max_bin_count(self.max_bins);
        Ok(GradientBoosting::default()
            .with_objective(self.loss.parse_objective()?)
            .with_learning_rate(self.learning_rate)
            .with_max_iteration_count(self.max_iter)
            .with_max_leaf_count(self.max_leaf_nodes)
            .with_max_depth(self.max_depth)
            .with_min_leaf_size(self.min_samples_leaf)
            .with_l2_penalty(self.l2_regularization)
            .with_node_feature_fraction(self.max_features)
            .with_tree_feature_fraction(self.max_features_per_tree)
            .with_row_fraction(self.subsample)
            .with_binning(binning.with_categorical_features(self.categorical_features))
            .with_monotonicity(self.monotonic_cst.into_iter().map(convert_sign).collect())
            .with_interaction_groups(self.interaction_cst)
            .with_multi_output(vector_leaves.unwrap_or_default())
            .with_early_stopping(self.early_stopping.map(convert_stopping))
            .with_training_loss(self.early_stopping.is_some())
            .with_seed(self.seed))
    }
}

/// `_boosting_base.Dataset`.
#[derive(FromPyObject)]
pub struct Dataset<'py> {
    x: Features<'py>,
    targets: Floats<'py>,
    weights: Option<Floats<'py>>,
    offsets: Option<Floats<'py>>,
    rows: Option<PyReadonlyArray1<'py, u32>>,
}

/// Some rows of a block, or all of them.
#[derive(Clone, Copy)]
struct Selection<'a> {
    block: Block<'a>,
    rows: Option<&'a [u32]>,
}

impl Dataset<'_> {
    fn borrow_rows(&self) -> PyResult<Selection<'_>> {
        let mut memory = self.x.rows(Some(&self.targets), self.weights.as_ref())?;
        if let Some(offsets) = &self.offsets {
            memory = memory.with_offsets(values(offsets)?).map_err(raise)?;
        }
        let (block, rows) = (memory.block(), self.rows.as_ref().map(values).transpose()?);
        if let Some(row) = rows.into_iter().flatten().find(|&&row| row as usize >= block.row_count()) {
            return Err(PyValueError::new_err(format!("rows contains {row}, but X has {} rows", block.row_count())));
        }
        Ok(Selection { block, rows })
    }
}

impl Selection<'_> {
    fn fit_binner(self, binning: &Binning) -> foldwise_core::Result<Binner> {
        self.rows.map_or_else(|| binning.fit(self.block), |rows| binning.fit_rows(self.block, rows))
    }

    fn bin_rows(self, binner: &Binner) -> foldwise_core::Result<BinnedRows> {
        self.rows
            .map_or_else(|| BinnedRows::new(binner, self.block), |rows| BinnedRows::from_rows(binner, self.block, rows))
    }
}

/// The training scores, then the validation scores.
type Scores = (Vec<f64>, Vec<f64>);

/// A fit in progress.
#[pyclass(module = "foldwise._native")]
pub struct TreeTrainer {
    booster: Booster<'static>,
    operations_per_iteration: usize,
    score_factor: f64,
}

#[pymethods]
impl TreeTrainer {
    /// `earlier` has the iteration count and the scores of a fit to continue, whose raw predictions are the offsets.
    #[new]
    fn new(
        py: Python<'_>,
        training: Dataset<'_>,
        validation: Option<Dataset<'_>>,
        settings: Settings,
        earlier: Option<(usize, Scores)>,
    ) -> PyResult<Self> {
        let score_factor = settings.loss.score_factor();
        let settings = settings.convert()?.with_intercept(earlier.is_none());
        let operations_per_iteration = (10 * training.x.cells() + 10_000) * settings.objective.output_count();
        let training = training.borrow_rows()?;
        let validation = validation.as_ref().map(Dataset::borrow_rows).transpose()?;
        let mut booster = run(py, operations_per_iteration, || {
            let binner = training.fit_binner(&settings.binning)?;
            let validation = validation.map(|rows| rows.bin_rows(&binner)).transpose()?;
            Booster::new(&settings, training.bin_rows(&binner)?, validation)
        })?;
        if let Some((iteration_count, (training, validation))) = earlier {
            let [training, validation] = [training, validation].map(|scores| multiply(&scores, score_factor.recip()));
            booster.resume(iteration_count, LossHistory { training, validation });
        }
        Ok(Self { booster, operations_per_iteration, score_factor })
    }

    /// Runs up to `iteration_count` iterations, and returns the number so far.
    fn advance(&mut self, py: Python<'_>, iteration_count: usize) -> PyResult<usize> {
        run(py, self.operations_per_iteration.saturating_mul(iteration_count), || {
            self.booster.advance(iteration_count)
        })?;
        Ok(self.booster.iteration_count())
    }

    fn export_ensemble(&self) -> TreeEnsemble {
        TreeEnsemble(self.booster.ensemble().clone())
    }

    fn export_scores(&self) -> Scores {
        let history = self.booster.history();
        (multiply(&history.training, self.score_factor), multiply(&history.validation, self.score_factor))
    }

    /// The flattened raw predictions of the training rows and of the validation rows.
    fn export_raw_predictions<'py>(&self, py: Python<'py>) -> [Array1<'py>; 2] {
        let raw_predictions = [self.booster.training_raw_predictions(), self.booster.validation_raw_predictions()];
        raw_predictions.map(|values| PyArray1::from_vec(py, values))
    }
}

fn multiply(values: &[f64], factor: f64) -> Vec<f64> {
    values.iter().map(|value| value * factor).collect()
}

/// Whether none of the last `iteration_count` scores exceeds the one before them by more than `tolerance`.
#[pyfunction]
pub fn should_stop_early(scores: Vec<f64>, iteration_count: usize, tolerance: f64) -> bool {
    EarlyStopping { iteration_count, tolerance }.should_stop(&multiply(&scores, -1.0))
}
