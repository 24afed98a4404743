//! The selection criteria of `--select`, and the rule that accepts a larger model.

use foldwise_core::loss::Objective;
use foldwise_core::stats::{InformationCriterion, compute_gcv};

use crate::data::NumberProfile;
use crate::workflow::fit::config::{AcceptanceConfig, SearchConfig};
use crate::workflow::fit::options::Select;

/// What the criteria need to know of a candidate. Losses are mean half deviances.
#[derive(Clone, Debug)]
pub struct CandidateScore {
    pub validation_loss: f64,
    pub fold_losses: Vec<f64>,
    /// The training loss of the fit to all training rows.
    pub full_fit_loss: f64,
    /// The effective degrees of freedom.
    pub parameter_count: f64,
    /// How far tuning and screening on all training folds bias the validation loss, in nats.
    pub selection_bias: f64,
    /// The fraction of the loss that the candidate must remove, beyond the usual margin.
    pub required_gain: f64,
}

/// A selection criterion on a number of rows.
#[derive(Clone, Copy)]
pub struct SelectionCriterion {
    select: Select,
    acceptance: AcceptanceConfig,
    pub row_count: f64,
    /// Whether the loss is a negative log-likelihood as it stands, with no dispersion to estimate.
    is_log_loss: bool,
}

impl SelectionCriterion {
    pub fn new(config: &SearchConfig, objective: Objective, row_count: usize) -> Self {
        Self {
            select: config.select,
            acceptance: config.acceptance,
            row_count: row_count as f64,
            is_log_loss: objective.class_count().is_some(),
        }
    }

    pub fn with_row_count(self, row_count: usize) -> Self {
        Self { row_count: row_count as f64, ..self }
    }

    pub fn needs_parameter_count(self) -> bool {
        matches!(self.select, Select::Aic | Select::Bic | Select::Gcv)
    }

    /// The mean loss whose total log-likelihood is `nats` lower than that of `loss`.
    pub fn add_penalty(self, loss: f64, nats: f64) -> f64 {
        if self.is_log_loss { loss + nats / self.row_count } else { loss * (2.0 * nats / self.row_count).exp() }
    }

    /// The total log-likelihood gained when the mean loss falls from `before` to `after`.
    pub fn compute_gain(self, before: f64, after: f64) -> f64 {
        self.row_count * if self.is_log_loss { before - after } else { 0.5 * (before / after).ln() }
    }

    /// The criterion's estimate of the loss on new rows.
    pub fn estimate_loss(self, score: &CandidateScore) -> f64 {
        // The small-sample corrections keep an interpolating fit from winning.
        let penalise = |criterion: InformationCriterion| {
            self.add_penalty(score.full_fit_loss, criterion.compute_penalty(score.parameter_count, self.row_count))
        };
        let loss = match self.select {
            Select::Cv | Select::OneSe => score.validation_loss,
            Select::Holdout => score.fold_losses.last().copied().unwrap_or(score.validation_loss),
            Select::Aic | Select::Bic | Select::Gcv if score.parameter_count > self.row_count - 2.0 => f64::MAX,
            Select::Aic => penalise(InformationCriterion::CorrectedAic),
            Select::Bic => penalise(InformationCriterion::CorrectedBic),
            Select::Gcv => compute_gcv(score.full_fit_loss, score.parameter_count, self.row_count),
        };
        self.add_penalty(loss, score.selection_bias)
    }

    /// The index of the penalty strength to use, among `scores` in order of descending strength.
    pub fn select_strength(self, scores: &[CandidateScore]) -> usize {
        self.find_simplest_within(scores, |loss| loss)
    }

    /// The acceptance rule: the index of the first of `scores` that the best does not beat by a worthwhile margin.
    pub fn select_model(self, scores: &[CandidateScore]) -> usize {
        let AcceptanceConfig { min_log_likelihood_gain, min_gain, .. } = self.acceptance;
        // An information criterion has its own price for size.
        self.find_simplest_within(scores, |loss| match self.needs_parameter_count() {
            true => loss,
            false => (1.0 + min_gain) * self.add_penalty(loss, min_log_likelihood_gain),
        })
    }

    fn find_simplest_within(self, scores: &[CandidateScore], add_margin: impl Fn(f64) -> f64) -> usize {
        let losses: Vec<f64> =
            scores.iter().map(|score| self.estimate_loss(score) / (1.0 - score.required_gain)).collect();
        let best = (0..losses.len()).fold(0, |best, index| if losses[index] < losses[best] { index } else { best });
        let slack = if self.select == Select::OneSe { compute_standard_error(&scores[best].fold_losses) } else { 0.0 };
        let threshold = add_margin(losses[best]) + slack;
        losses.iter().position(|&loss| loss <= threshold).unwrap_or(best)
    }
}

/// The standard error of the mean of `values`.
fn compute_standard_error(values: &[f64]) -> f64 {
    NumberProfile::from_values(values).std_dev() / (values.len() as f64 - 1.0).max(1.0).sqrt()
}
