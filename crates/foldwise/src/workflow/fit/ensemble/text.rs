//! A ridge-penalised linear model of n-grams as a member of the ensemble.

use std::sync::Arc;

use foldwise_core::Limits;
use foldwise_core::rows::{Memory, Split};
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::{Glm, Problem};

use super::data::{EnsembleData, ValidatedSplit, gather_rows};
use super::member::{FitJob, Learner, MemberFit, Tuning};
use super::text_features::{TextCorpus, TextDesign};
use crate::Result;
use crate::model::{ComponentSum, ModelFamily};

/// The optimisation error at these limits is far below the sampling error.
const LIMITS: Limits = Limits { tolerance: 1e-3, max_iterations: 30 };
/// A smaller gain in the validation loss, as a fraction, ends the path of penalties.
const MIN_PATH_GAIN: f64 = 0.003;

/// Its hyperparameter is the logarithm of the penalty against the summed loss.
pub struct TextLearner {
    pub corpora: Arc<[TextCorpus]>,
    /// Whether an n-gram's prior widens with the difference between its frequencies in the classes.
    pub scales_by_class: bool,
}

impl Learner for TextLearner {
    fn get_family(&self) -> ModelFamily {
        ModelFamily::Text
    }

    fn fit(&self, data: &EnsembleData, job: &FitJob<'_>) -> Result<MemberFit> {
        let config = &data.config.ensemble.text;
        let design = TextDesign::new(data, &self.corpora, job.training_rows, self.scales_by_class);
        let features = design.encode_rows(job.training_rows);
        let targets = gather_rows(&data.sample.metadata.targets, job.training_rows, 1);
        let weights = gather_rows(&data.sample.metadata.weights, job.training_rows, 1);
        let rows = Memory::new(features.view().into()).with_targets(&targets)?.with_weights(&weights)?;
        let offsets = gather_rows(&data.sample.metadata.offsets, job.training_rows, 1);
        let rows = if offsets.is_empty() { rows } else { rows.with_offsets(&offsets)? };
        let penalty_unit = data.get_penalty_unit(data.smooth_objective);
        let solve = |log_penalty: f64, warm_start: Option<Linear>| -> Result<Linear> {
            let strength = penalty_unit * log_penalty.exp() / targets.len() as f64;
            let problem = Problem { split: Split { train: vec![0], held_out: Vec::new() }, strength, warm_start };
            Ok(Glm::new(data.smooth_objective).with_limits(LIMITS).solve(&rows, &[problem])?.remove(0).linear)
        };
        let (linear, hyperparameter, validation_predictions) = match job.tuning {
            Tuning::Fixed(log_penalty) => (solve(log_penalty, None)?, log_penalty, Vec::new()),
            Tuning::Validate(ValidatedSplit { validation_rows, .. }) => {
                let validation_features = design.encode_rows(validation_rows);
                let validation = data.select_scored_rows(validation_rows);
                let try_penalty = |step: usize, warm_start: Option<Linear>| -> Result<_> {
                    let log_penalty = config.max_penalty.ln() + step as f64 * config.penalty_ratio.ln();
                    let linear = solve(log_penalty, warm_start)?;
                    let predictions =
                        data.add_offsets(linear.predict(validation_features.view().into())?, validation_rows);
                    let loss = validation.compute_loss(data.objective, 0..validation_rows.len(), &predictions);
                    Ok((loss, (linear, log_penalty, predictions)))
                };
                let (mut best_loss, mut best) = try_penalty(0, None)?;
                for step in (1..config.max_penalty_count).take_while(|_| job.is_in_time(data)) {
                    let (loss, fit) = try_penalty(step, Some(best.0.clone()))?;
                    let gain = 1.0 - loss / best_loss;
                    if gain > 0.0 {
                        (best_loss, best) = (loss, fit);
                    }
                    if gain < MIN_PATH_GAIN {
                        break;
                    }
                }
                best
            }
        };
        Ok(MemberFit {
            sum: ComponentSum {
                components: design.into_components(&linear.coefficients),
                intercepts: linear.intercepts,
            },
            validation_predictions,
            hyperparameter,
            row_count: job.training_rows.len(),
        })
    }

    fn rescale_hyperparameter(&self, _: &EnsembleData, log_penalty: f64, _: f64) -> f64 {
        log_penalty
    }
}
