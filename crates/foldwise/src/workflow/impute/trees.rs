//! Boosted trees that fill one column from the others, where they beat the Gaussian imputer on hidden cells.

use foldwise_core::loss::{Loss, Objective};
use foldwise_core::rows::{Block, Matrix};
use foldwise_core::stats::argmax;
use foldwise_core::supervised::tree::{
    BinnedRows, Binning, Booster, EarlyStopping, GradientBoosting, GradientBoostingModel, MultiOutput,
};

use super::field::Field;
use super::{HiddenCell, compute_fold};
use crate::Result;
use crate::data::{Frame, Sample};

/// Wider tables are left to the Gaussian imputer, since each column needs its own trees.
const MAX_FIELD_COUNT: usize = 200;
const MIN_HIDDEN_CELLS: usize = 100;
/// The fraction of the loss that trees must remove, and the z-score of that gain.
const MIN_GAIN: f64 = 0.03;
const MIN_Z_SCORE: f64 = 2.5;
/// A number is a weighted mean of the trees' estimate and the Gaussian one, with one of these weights on the trees.
const TREE_WEIGHTS: [f64; 2] = [0.5, 1.0];

/// The size of a fit.
#[derive(Clone, Copy)]
struct Effort {
    max_row_count: usize,
    max_iteration_count: usize,
    learning_rate: f64,
}

const PILOT_EFFORT: Effort = Effort { max_row_count: 4096, max_iteration_count: 20, learning_rate: 0.3 };
const FULL_EFFORT: Effort = Effort { max_row_count: 32_768, max_iteration_count: 300, learning_rate: 0.1 };

/// The trees of one field.
#[derive(Clone, Debug)]
pub struct TreeFiller {
    model: GradientBoostingModel,
    tree_weight: f64,
}

/// The row-major values of all fields, for the trees of the field at `target`. A cell is NaN if it is that field's, or
/// if it is missing in either row of the pair.
fn gather_features(
    fields: &[Field],
    target: usize,
    frame: &Frame<'_>,
    rows: impl Iterator<Item = [usize; 2]>,
) -> Vec<f64> {
    let mut features = Vec::new();
    for [row, pattern_row] in rows {
        features.extend(fields.iter().zip(&frame.values).enumerate().map(|(index, (field, values))| {
            let is_hidden = index == target || field.is_missing(values[row]) || field.is_missing(values[pattern_row]);
            if is_hidden { f64::NAN } else { values[row] }
        }));
    }
    features
}

fn combine_estimates(field: &Field, tree_weight: f64, tree_outputs: &[f64], gaussian_estimate: f64) -> f64 {
    match tree_outputs {
        [estimate] => field.round_number(tree_weight * estimate + (1.0 - tree_weight) * gaussian_estimate),
        probabilities => argmax(probabilities) as f64,
    }
}

impl TreeFiller {
    /// Improves `values`, which has the Gaussian estimates of the field at `target` in `rows`.
    pub fn fill_rows(
        &self,
        fields: &[Field],
        target: usize,
        frame: &Frame<'_>,
        rows: &[usize],
        values: &mut [f64],
    ) -> Result<()> {
        let features = gather_features(fields, target, frame, rows.iter().map(|&row| [row; 2]));
        let outputs = self.model.predict(Matrix::row_major(&features, rows.len(), fields.len()))?;
        for (&row, outputs) in rows.iter().zip(outputs.chunks_exact(self.model.objective.class_count().unwrap_or(1))) {
            values[row] = combine_estimates(&fields[target], self.tree_weight, outputs, values[row]);
        }
        Ok(())
    }
}

/// The trees' losses on some hidden cells.
struct Validation {
    tree_weight: f64,
    /// Weighted sums.
    loss: f64,
    gaussian_loss: f64,
    z_score: f64,
    iteration_count: usize,
}

impl Validation {
    fn has_gain(&self) -> bool {
        self.loss < (1.0 - MIN_GAIN) * self.gaussian_loss
    }
}

pub struct TreeSearch<'a> {
    pub fields: &'a [Field],
    pub sample: &'a Sample,
    /// The index of the field to fill.
    pub target: usize,
    pub seed: u64,
}

impl TreeSearch<'_> {
    fn get_objective(&self) -> Objective {
        let level_count = self.fields[self.target].variable.level_count();
        level_count.map_or(Loss::Squared, |with_missing| Loss::from_class_count(with_missing - 1)).into()
    }

    /// Fits to the rows outside `held_out`'s fold, and returns the outputs for those cells.
    fn fit_trees(&self, effort: Effort, held_out: &[&HiddenCell]) -> Result<(GradientBoostingModel, Vec<f64>)> {
        let Self { fields, sample, target, .. } = *self;
        let values = &sample.frame.values[target];
        let is_known = |row: usize| !values[row].is_nan() && !fields[target].is_missing(values[row]);
        let held_out_fold = held_out.first().map(|cell| compute_fold(sample, cell.row));
        let training_rows: Vec<[usize; 2]> = (0..sample.row_count())
            .filter(|&row| is_known(row) && Some(compute_fold(sample, row)) != held_out_fold)
            .take(effort.max_row_count)
            .map(|row| [row; 2])
            .collect();
        let validation_rows: Vec<[usize; 2]> = held_out.iter().map(|cell| [cell.row, cell.pattern_row]).collect();
        let rows = [&training_rows[..], &validation_rows].concat();
        let features = gather_features(fields, target, &sample.frame, rows.iter().copied());
        // A level that is too rare to fill cells with is no valid target.
        let (targets, weights): (Vec<f64>, Vec<f64>) = rows
            .iter()
            .map(|&[row, _]| if is_known(row) { (values[row], sample.metadata.weights[row]) } else { (0.0, 0.0) })
            .unzip();
        let mean_weight = weights.iter().sum::<f64>() / weights.len() as f64;
        let weights: Vec<f64> = weights.iter().map(|weight| weight / mean_weight).collect();
        let block = Block {
            targets: &targets,
            weights: &weights,
            ..Block::new(Matrix::row_major(&features, rows.len(), fields.len()))
        };
        let (training, validation) =
            (block.slice(0..training_rows.len()), block.slice(training_rows.len()..rows.len()));

        let mut binning = Binning::default();
        binning.categorical_features =
            (0..fields.len()).filter(|&index| index != target && fields[index].is_categorical()).collect();
        let binner = binning.fit(training)?;
        let objective = self.get_objective();
        let has_validation = validation.total_weight() > 0.0;
        let mut settings = GradientBoosting::default()
            .with_objective(objective)
            .with_learning_rate(effort.learning_rate)
            .with_max_iteration_count(effort.max_iteration_count)
            .with_max_leaf_count((training_rows.len() / 200).clamp(8, 48))
            .with_min_leaf_size(10)
            .with_l2_penalty(2.0)
            .with_early_stopping(has_validation.then_some(EarlyStopping { iteration_count: 10, tolerance: 0.0 }))
            .with_parallelism(false)
            .with_seed(self.seed);
        if objective.output_count() > 1 {
            settings.multi_output = MultiOutput::VectorLeaves { sketch_size: 3 };
        }
        let validation_bins = has_validation.then(|| BinnedRows::new(&binner, validation)).transpose()?;
        let model = Booster::new(&settings, BinnedRows::new(&binner, training)?, validation_bins)?.finish()?;
        let outputs = model.predict(validation.x)?;
        Ok((model, outputs))
    }

    fn validate(&self, effort: Effort, folds: &[Vec<&HiddenCell>]) -> Result<Validation> {
        let field = &self.fields[self.target];
        let (mut outputs, mut iteration_count) = (Vec::new(), 0);
        for cells in folds {
            let (model, fold_outputs) = self.fit_trees(effort, cells)?;
            outputs.extend(fold_outputs);
            iteration_count += model.iteration_count;
        }
        let score_weight = |tree_weight: f64| {
            let [mut loss, mut gaussian_loss, mut variance] = [0.0; 3];
            for (cell, outputs) in
                folds.iter().flatten().zip(outputs.chunks_exact(self.get_objective().class_count().unwrap_or(1)))
            {
                let estimates = [combine_estimates(field, tree_weight, outputs, cell.estimate), cell.estimate];
                let truth = self.sample.frame.values[self.target][cell.row];
                let [own, gaussian] =
                    estimates.map(|estimate| self.sample.metadata.weights[cell.row] * field.loss(estimate, truth));
                loss += own;
                gaussian_loss += gaussian;
                variance += (own - gaussian).powi(2);
            }
            let z_score = (gaussian_loss - loss) / variance.sqrt();
            Validation {
                tree_weight,
                loss,
                gaussian_loss,
                z_score,
                iteration_count: iteration_count.div_ceil(folds.len()),
            }
        };
        let [first, second] = TREE_WEIGHTS.map(score_weight);
        Ok(if second.loss < first.loss { second } else { first })
    }

    /// The trees and their summed loss on `cells`, which are in the order of their folds, if they are clearly better.
    pub fn find_filler(&self, cells: &[HiddenCell]) -> Result<Option<(TreeFiller, f64)>> {
        if self.fields.len() > MAX_FIELD_COUNT || cells.len() < MIN_HIDDEN_CELLS {
            return Ok(None);
        }
        let chunks = cells.chunk_by(|a, b| compute_fold(self.sample, a.row) == compute_fold(self.sample, b.row));
        let folds: Vec<Vec<&HiddenCell>> = chunks.map(|cells| cells.iter().collect()).collect();
        if !self.validate(PILOT_EFFORT, &folds[..folds.len().min(2)])?.has_gain() {
            return Ok(None);
        }
        let validation = self.validate(FULL_EFFORT, &folds)?;
        if !(validation.has_gain() && validation.z_score > MIN_Z_SCORE) {
            return Ok(None);
        }
        let (model, _) =
            self.fit_trees(Effort { max_iteration_count: validation.iteration_count, ..FULL_EFFORT }, &[])?;
        Ok(Some((TreeFiller { model, tree_weight: validation.tree_weight }, validation.loss)))
    }
}
