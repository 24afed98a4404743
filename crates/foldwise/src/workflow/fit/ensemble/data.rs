//! The rows, splits and additive predictions that the ensemble's members share.

use std::ops::Range;

use foldwise_core::kernels::dot;
use foldwise_core::loss::{Link, Objective};
use foldwise_core::rows::Split;
use rayon::prelude::*;

use crate::Result;
use crate::data::{Frame, Sample, Variable, add_offsets};
use crate::features::hash_cross;
use crate::model::{ComponentSum, apply_inverse_link};
use crate::workflow::fit::config::SearchConfig;
use crate::workflow::fit::validation::{CandidateScore, CvResult, TrainingData, VariableTraits};
use crate::workflow::scoring::Dependence;

/// The number of training rows on which a training loss is measured.
const TRAINING_LOSS_ROW_COUNT: usize = 1024;

/// A cross-validation split, as indices into [`EnsembleData::sample`].
pub struct ValidatedSplit {
    pub training_rows: Vec<u32>,
    pub validation_rows: Vec<u32>,
    /// The raw predictions, for all rows, of the additive model of this split. Empty unless trees start from them.
    pub additive_predictions: Vec<f64>,
    /// That model's mean loss on the validation rows.
    pub additive_loss: f64,
}

/// Rows with labels, for scoring row-major raw predictions.
#[derive(Default)]
pub struct ScoredRows {
    pub rows: Vec<u32>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    pub offsets: Vec<f64>,
}

impl ScoredRows {
    fn new(sample: &Sample, rows: Vec<u32>) -> Self {
        let metadata = &sample.metadata;
        Self {
            targets: gather_rows(&metadata.targets, &rows, 1),
            weights: gather_rows(&metadata.weights, &rows, 1),
            offsets: gather_rows(&metadata.offsets, &rows, 1),
            rows,
        }
    }

    /// The mean loss of the rows in `range`, whose raw predictions are given.
    pub fn compute_loss(&self, objective: Objective, range: Range<usize>, raw_predictions: &[f64]) -> f64 {
        let mut losses = vec![0.0; range.len()];
        let mut output_major = to_output_major(raw_predictions, objective.output_count());
        objective.compute_losses_and_gradients(&mut output_major, &self.targets[range.clone()], &mut losses);
        let weights = &self.weights[range];
        (dot(&losses, weights) / weights.iter().sum::<f64>()).clamp(f64::MIN_POSITIVE, f64::MAX)
    }
}

fn list_rows_in_folds(sample: &Sample, folds: &[u16]) -> Vec<u32> {
    (0..sample.row_count() as u32).filter(|&row| folds.contains(&sample.metadata.folds[row as usize])).collect()
}

/// The `width` values of each of `rows`, or none if `values` is empty.
pub fn gather_rows(values: &[f64], rows: &[u32], width: usize) -> Vec<f64> {
    if values.is_empty() {
        return Vec::new();
    }
    rows.iter().flat_map(|&row| &values[row as usize * width..][..width]).copied().collect()
}

fn gather_frame(sample: &Sample, rows: &[u32]) -> Frame<'static> {
    sample.frame.gather(&rows.iter().map(|&row| row as usize).collect::<Vec<_>>())
}

pub fn to_output_major(row_major: &[f64], output_count: usize) -> Vec<f64> {
    (0..output_count).flat_map(|output| row_major.iter().skip(output).step_by(output_count)).copied().collect()
}

/// A model's row-major raw predictions for [`EnsembleData::validation`] and for [`EnsembleData::training_subset`].
#[derive(Clone)]
pub struct Predictions {
    pub validation: Vec<f64>,
    pub training: Vec<f64>,
}

pub struct EnsembleData {
    pub config: SearchConfig,
    /// Including the auxiliary ones.
    pub variables: Vec<Variable>,
    /// The indices of the others, sorted by their values, so that the order of the columns changes no fit.
    pub ordered_variables: Vec<usize>,
    /// The search's training rows, followed by its test rows and by as many others as fit in memory.
    pub sample: Sample,
    /// The fraction of the labelled rows that `sample` stands for.
    pub sampled_fraction: f64,
    /// The number of the search's training rows.
    pub search_row_count: usize,
    /// The loss that compares models, with the link that all members share.
    pub objective: Objective,
    /// The same, but twice differentiable.
    pub smooth_objective: Objective,
    pub constant: Vec<f64>,
    /// One per variable that is not auxiliary.
    pub traits: Vec<VariableTraits>,
    /// The fits that one task runs in turn: all of them if memory is short, and otherwise 1. It changes no result.
    pub fits_per_task: usize,
    pub splits: Vec<ValidatedSplit>,
    pub validated_folds: Vec<u16>,
    /// The validation rows of each split in turn.
    pub validation: ScoredRows,
    /// Some training rows of the first split.
    pub training_subset: ScoredRows,
    pub additive: CvResult,
    pub additive_predictions: Predictions,
}

impl EnsembleData {
    pub fn new(data: &TrainingData<'_>, additive: &CvResult) -> Result<Self> {
        let config = &data.config.ensemble;
        let (sample, sampled_fraction) = data.draw_extended_sample()?;
        let all_splits = data.plan.cv_splits();
        let list_rows = |folds: &[u16]| list_rows_in_folds(&sample, folds);
        let training_row_count = list_rows(data.plan.training_folds()).len();
        let split_count = match config.min_validation_rows.div_ceil(list_rows(&all_splits[0].held_out).len()) {
            _ if training_row_count >= config.single_split_row_count => 1,
            // Splits are fitted in parallel, and thread counts are mostly even.
            count => count.next_multiple_of(2).min(if training_row_count < 1000 { 5 } else { 4 }),
        };
        // Under a chronological split, the last ones have the most rows.
        let cv_splits = &all_splits[all_splits.len().saturating_sub(split_count)..];
        let additive_fits = additive.model.fit_components(data, cv_splits)?;
        let objective = additive.description.objective;
        let build_split = |(split, sum): (&Split, &ComponentSum)| {
            let mut training_rows = list_rows(&split.train);
            let mut validation_rows = list_rows(&split.held_out);
            let surplus = validation_rows.split_off(validation_rows.len().min(config.max_validation_rows));
            if data.all_rows.dependence == Dependence::Independent {
                training_rows.extend(surplus);
                training_rows.sort_unstable();
            }
            let predict = |frame: &Frame<'_>, offsets: &[f64]| {
                sum.compute_raw_predictions(frame).map(|values| add_offsets(values, offsets))
            };
            let predict_rows =
                |rows: &[u32]| predict(&gather_frame(&sample, rows), &gather_rows(&sample.metadata.offsets, rows, 1));
            let predictions = Predictions {
                validation: predict_rows(&validation_rows)?,
                training: predict_rows(&training_rows[..training_rows.len().min(TRAINING_LOSS_ROW_COUNT)])?,
            };
            let split = ValidatedSplit {
                additive_loss: ScoredRows::new(&sample, validation_rows.clone()).compute_loss(
                    objective,
                    0..validation_rows.len(),
                    &predictions.validation,
                ),
                additive_predictions: match data.config.has_residual_trees(objective.output_count()) {
                    true => predict(&sample.frame, &sample.metadata.offsets)?,
                    false => Vec::new(),
                },
                training_rows,
                validation_rows,
            };
            Ok((split, predictions))
        };
        let sums = additive_fits.par_iter().map(|fit| &fit.sum);
        let (splits, predictions): (Vec<ValidatedSplit>, Vec<Predictions>) =
            cv_splits.par_iter().zip(sums).map(build_split).collect::<Result<_>>()?;

        let subset: Vec<u32> = splits[0].training_rows.iter().copied().take(TRAINING_LOSS_ROW_COUNT).collect();
        let mut ordered_variables = Vec::from_iter(0..data.variables().len());
        let leading_rows = data.sample.frame.slice(0..data.row_count().min(TRAINING_LOSS_ROW_COUNT));
        ordered_variables.sort_by_cached_key(|&variable| hash_cross(&leading_rows, &[variable]));
        let byte_count = sample.row_count() * data.all_rows.estimate_ensemble_row_bytes();
        Ok(Self {
            fits_per_task: if data.config.is_memory_short(byte_count) { usize::MAX } else { 1 },
            config: data.config.clone(),
            variables: data.all_rows.list_all_variables(),
            ordered_variables,
            sampled_fraction,
            search_row_count: data.row_count(),
            objective,
            smooth_objective: additive_fits[0]
                .linear_fit
                .objective
                .bandwidth()
                .map_or(objective, |bandwidth| objective.with_bandwidth(bandwidth)),
            traits: data.all_rows.traits.clone(),
            constant: objective.compute_constant(data.sample.metadata.as_block()),
            validated_folds: cv_splits.iter().flat_map(|split| split.held_out.clone()).collect(),
            validation: ScoredRows::new(
                &sample,
                splits.iter().flat_map(|split| split.validation_rows.clone()).collect(),
            ),
            additive: additive.clone(),
            additive_predictions: Predictions {
                validation: predictions.iter().flat_map(|split| &split.validation).copied().collect(),
                training: predictions[0].training.clone(),
            },
            training_subset: ScoredRows::new(&sample, subset),
            splits,
            sample,
        })
    }

    pub fn output_count(&self) -> usize {
        self.objective.output_count()
    }

    pub fn select_scored_rows(&self, rows: &[u32]) -> ScoredRows {
        ScoredRows::new(&self.sample, rows.to_vec())
    }

    /// The Hessian of a typical row's loss under `objective`, in which a penalty that counts rows is measured.
    pub fn get_penalty_unit(&self, objective: Objective) -> f64 {
        let rows = &self.training_subset;
        let constant = add_offsets(self.constant.repeat(rows.rows.len()), &rows.offsets);
        let hessians: Vec<f64> = match objective.link {
            _ if objective.bandwidth().is_some() => {
                let predictions = apply_inverse_link(objective, &self.additive_predictions.training);
                predictions
                    .iter()
                    .zip(&rows.targets)
                    .map(|(&prediction, &target)| objective.compute_hessian(prediction, target))
                    .collect()
            }
            Link::Log => constant.iter().map(|value| objective.compute_hessian(value.exp(), value.exp())).collect(),
            Link::Identity | Link::Logit | Link::Softmax => return 1.0,
        };
        hessians.iter().sum::<f64>() / hessians.len() as f64
    }

    /// Adds the offsets of `rows` to their raw predictions.
    pub fn add_offsets(&self, raw_predictions: Vec<f64>, rows: &[u32]) -> Vec<f64> {
        add_offsets(raw_predictions, &gather_rows(&self.sample.metadata.offsets, rows, 1))
    }

    /// The variables that a model may use in any way: those that are neither constrained nor capped.
    pub fn list_free_variables(&self) -> Vec<usize> {
        let is_free = |&index: &usize| !self.traits[index].is_constrained() && !self.traits[index].is_capped;
        self.ordered_variables.iter().copied().filter(is_free).collect()
    }

    pub fn has_equal_weights(&self) -> bool {
        self.sample.metadata.weights.iter().all(|&weight| weight == 1.0)
    }

    /// The rows in the training folds of `split`.
    pub fn list_training_rows(&self, split: &Split) -> Vec<u32> {
        list_rows_in_folds(&self.sample, &split.train)
    }

    pub fn predict_rows(&self, sum: &ComponentSum, rows: &[u32]) -> Result<Vec<f64>> {
        sum.compute_raw_predictions(&gather_frame(&self.sample, rows))
    }

    pub fn compute_validation_loss(&self, raw_predictions: &[f64]) -> f64 {
        self.validation.compute_loss(self.objective, 0..self.validation.rows.len(), raw_predictions)
    }

    /// The mean loss of one split's part of the validation predictions.
    pub fn compute_split_loss(&self, split_index: usize, raw_predictions: &[f64]) -> f64 {
        let start: usize = self.splits[..split_index].iter().map(|split| split.validation_rows.len()).sum();
        let end = start + self.splits[split_index].validation_rows.len();
        let output_count = self.output_count();
        self.validation.compute_loss(
            self.objective,
            start..end,
            &raw_predictions[start * output_count..end * output_count],
        )
    }

    /// Converts a loss on the validation rows to the search's folds, by the additive model's losses on both.
    pub fn compute_loss_ratio(&self) -> f64 {
        self.additive.score.validation_loss / self.compute_validation_loss(&self.additive_predictions.validation)
    }

    /// How much noisier the rows that `validation_predictions` move are than the average row, or 1 if they are not.
    /// Tuning on validation rows gains this many times what it would under constant variance.
    pub fn compute_noise_ratio(&self, validation_predictions: &[f64]) -> f64 {
        if self.objective.variance_power() != Some(0.0) {
            return 1.0;
        }
        let [additive, other] = [&self.additive_predictions.validation[..], validation_predictions]
            .map(|raw_predictions| apply_inverse_link(self.objective, raw_predictions));
        let [mut noise, mut change, mut product] = [0.0; 3];
        for (row, (target, weight)) in self.validation.targets.iter().zip(&self.validation.weights).enumerate() {
            let squares =
                [target - other[row], other[row] - additive[row]].map(|difference| weight * difference * difference);
            noise += squares[0];
            change += squares[1];
            product += squares[0] * squares[1];
        }
        (other.len() as f64 * product / noise / change).max(1.0)
    }

    /// The additive model's out-of-fold predictions, with another model's in the validated rows.
    pub fn merge_out_of_fold(&self, validation_predictions: &[f64]) -> Vec<f64> {
        let output_count = self.output_count();
        let mut out_of_fold = self.additive.out_of_fold.to_vec();
        let rows = self.validation.rows.iter().zip(validation_predictions.chunks_exact(output_count));
        for (&row, values) in rows.filter(|(row, _)| (**row as usize) < self.search_row_count) {
            out_of_fold[row as usize * output_count..][..output_count].copy_from_slice(values);
        }
        out_of_fold
    }

    /// The additive model's result with the losses of another model.
    pub fn score_predictions(&self, predictions: &Predictions) -> CvResult {
        let ratio = self.compute_loss_ratio();
        let subset = &self.training_subset;
        let training_loss = subset.compute_loss(self.objective, 0..subset.rows.len(), &predictions.training);
        let validation_loss = ratio * self.compute_validation_loss(&predictions.validation);
        let reference = &self.additive.score;
        let gain_ratio = validation_loss / reference.validation_loss.max(f64::MIN_POSITIVE);
        let score = CandidateScore {
            validation_loss,
            fold_losses: reference.fold_losses.iter().map(|loss| loss * gain_ratio).collect(),
            full_fit_loss: training_loss,
            required_gain: 1.0 - (1.0 - reference.required_gain) * (1.0 - self.config.ensemble.min_blend_gain),
            ..reference.clone()
        };
        CvResult { score, training_loss, validated_folds: self.validated_folds.clone(), ..self.additive.clone() }
    }
}
