//! One learner of the ensemble, with its validation fits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldwise_core::Error as CoreError;
use foldwise_core::kernels::add_scaled;
use foldwise_core::random::mix;
use rayon::prelude::*;

use super::blend::Blend;
use super::data::{EnsembleData, Predictions, ValidatedSplit, gather_rows};
use crate::model::{Component, ComponentSum, ModelFamily};
use crate::workflow::fit::validation::{CvResult, ModelSpec, TrainingData};
use crate::{Error, Result};

/// A family of models with one hyperparameter, which it tunes on validation rows.
pub trait Learner: Send + Sync {
    fn get_family(&self) -> ModelFamily;

    fn fit(&self, data: &EnsembleData, job: &FitJob<'_>) -> Result<MemberFit>;

    /// The hyperparameter for `row_ratio` times the rows on which `value` was tuned.
    fn rescale_hyperparameter(&self, data: &EnsembleData, value: f64, row_ratio: f64) -> f64;
}

/// How a fit gets its hyperparameter.
#[derive(Clone, Copy)]
pub enum Tuning<'a> {
    /// By the loss on this split's validation rows.
    Validate(&'a ValidatedSplit),
    Fixed(f64),
}

pub struct FitJob<'a> {
    pub training_rows: &'a [u32],
    pub tuning: Tuning<'a>,
    /// The additive model's raw predictions for all rows.
    pub additive_predictions: &'a [f64],
    pub seed: u64,
}

impl FitJob<'_> {
    /// Whether `--time-limit` lets the fit go on.
    pub fn is_in_time(&self, data: &EnsembleData) -> bool {
        match self.tuning {
            Tuning::Validate(_) => data.config.deadline.allows_validation(),
            Tuning::Fixed(_) => data.config.deadline.has_time_for(Duration::ZERO),
        }
    }

    pub fn get_validation_rows(&self) -> Option<&[u32]> {
        match self.tuning {
            Tuning::Validate(split) => Some(&split.validation_rows),
            Tuning::Fixed(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct MemberFit {
    /// Without the additive model, if the fit started from it.
    pub sum: ComponentSum,
    /// For the job's validation rows, with the additive model if the fit started from it.
    pub validation_predictions: Vec<f64>,
    /// An iteration count, an epoch count or a penalty.
    pub hyperparameter: f64,
    pub row_count: usize,
}

/// A validated learner.
pub struct Member {
    pub learner: Box<dyn Learner>,
    /// One per validated split.
    pub fits: Vec<MemberFit>,
    pub predictions: Predictions,
    /// The mean time of a fit.
    pub fit_duration: Duration,
}

impl Member {
    pub fn starts_from_additive(&self) -> bool {
        self.learner.get_family() == ModelFamily::ResidualTrees
    }

    /// The number of values that its first fit learned.
    pub fn count_parameters(&self) -> usize {
        let count_values = |component: &Component| match component {
            Component::Trees(term) => term.ensemble.trees().iter().map(|tree| tree.leaf_values.len()).sum(),
            Component::Network(term) => term.network.parts().flatten_parameters().len(),
            Component::Text(term) => term.weights.len(),
            _ => 0,
        };
        self.fits[0].sum.components.iter().map(count_values).sum()
    }

    /// Fits to `training_rows` with the validated hyperparameter.
    pub fn refit(
        &self,
        data: &EnsembleData,
        training_rows: &[u32],
        additive_predictions: &[f64],
        seed: u64,
    ) -> Result<MemberFit> {
        let rescale = |fit: &MemberFit| {
            self.learner.rescale_hyperparameter(
                data,
                fit.hyperparameter,
                training_rows.len() as f64 / fit.row_count as f64,
            )
        };
        let tuning = Tuning::Fixed(self.fits.iter().map(rescale).sum::<f64>() / self.fits.len() as f64);
        self.learner.fit(data, &FitJob { training_rows, tuning, additive_predictions, seed })
    }

    /// The raw predictions of one of its fits, with the offsets.
    pub fn predict_rows(
        &self,
        data: &EnsembleData,
        fit: &MemberFit,
        split: &ValidatedSplit,
        rows: &[u32],
    ) -> Result<Vec<f64>> {
        let mut raw_predictions = data.predict_rows(&fit.sum, rows)?;
        if self.starts_from_additive() {
            add_scaled(&mut raw_predictions, 1.0, &gather_rows(&split.additive_predictions, rows, data.output_count()));
            return Ok(raw_predictions);
        }
        Ok(data.add_offsets(raw_predictions, rows))
    }
}

/// Whether a learner overflowed or diverged. The blend then goes on without that fit.
pub fn is_numerical_failure(error: &Error) -> bool {
    matches!(error, Error::Core(CoreError::Overflow | CoreError::Diverged { .. }))
}

/// A learner as a candidate of the search. It enters the selection only through the blend.
pub struct MemberSpec {
    pub data: Arc<EnsembleData>,
    pub learner: Box<dyn Learner>,
}

impl ModelSpec for MemberSpec {
    fn cross_validate(self: Box<Self>, _: &TrainingData<'_>) -> Result<CvResult> {
        let Self { data, learner } = *self;
        let fit_split = |(index, split): (usize, &ValidatedSplit)| {
            let start = Instant::now();
            let job = FitJob {
                training_rows: &split.training_rows,
                tuning: Tuning::Validate(split),
                additive_predictions: &split.additive_predictions,
                seed: mix(mix(data.config.seed, learner.get_family() as u64), index as u64),
            };
            Ok((learner.fit(&data, &job)?, start.elapsed()))
        };
        let results: Result<(Vec<MemberFit>, Vec<Duration>)> =
            data.splits.par_iter().with_min_len(data.fits_per_task).enumerate().map(fit_split).collect();
        let (mut fits, durations) = match results {
            Err(error) if is_numerical_failure(&error) && data.config.families.additive => {
                return Ok(CvResult { is_selectable: false, ..data.additive.clone() });
            }
            results => results?,
        };
        let validation = fits.iter_mut().flat_map(|fit| std::mem::take(&mut fit.validation_predictions)).collect();
        let mut member = Member {
            learner,
            fits,
            predictions: Predictions { validation, training: Vec::new() },
            fit_duration: durations.iter().sum::<Duration>() / durations.len() as u32,
        };
        member.predictions.training =
            member.predict_rows(&data, &member.fits[0], &data.splits[0], &data.training_subset.rows)?;
        Ok(Blend { data, additive_weight: 0.0, members: vec![(1.0, Arc::new(member))] }.into_result(false))
    }
}
