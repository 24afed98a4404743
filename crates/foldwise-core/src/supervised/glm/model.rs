//! A fitted generalised linear model: its predictions and scores.

use crate::kernels::{add_scaled, dispatch, dot, sum};
use crate::learner::implement_predict;
use crate::loss::Objective;
use crate::rows::{Block, Matrix, collect_blocks};
use crate::stats::argmax;
use crate::supervised::Linear;
use crate::{Error, Result, Stop};

/// A linear raw prediction under an objective's link. Predicting fails on NaN or infinity in the features.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GlmModel {
    /// The loss and the link.
    pub objective: Objective,
    /// The coefficients and intercepts.
    pub linear: Linear,
    /// Why the fit ended.
    pub stop: Stop,
}

implement_predict!(GlmModel => f64);

impl GlmModel {
    /// A model with known coefficients.
    pub fn new(objective: impl Into<Objective>, linear: Linear) -> Self {
        Self { objective: objective.into(), linear, stop: Stop::Converged { steps: 0 } }
    }

    /// The number of predictions per row.
    pub fn prediction_count(&self) -> usize {
        self.objective.class_count().unwrap_or(self.linear.output_count())
    }

    /// Each row's mean, or its probability of each class, at an offset of 0.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut predictions = vec![0.0; x.row_count() * self.prediction_count()];
        self.predict_into(x, &mut predictions).map(|()| predictions)
    }

    /// As [`Self::predict`], into the caller's memory.
    pub fn predict_into(&self, x: Matrix<'_>, predictions: &mut [f64]) -> Result<()> {
        self.linear.affine(x)?.map(x, predictions, |raw_predictions, predictions| {
            self.objective.write_predictions(raw_predictions, predictions)
        })
    }

    /// Writes the index of each row's most probable class.
    pub fn classify_into(&self, x: Matrix<'_>, classes: &mut [i64]) -> Result<()> {
        let output_count = self.linear.output_count();
        self.linear.affine(x)?.map(x, classes, |raw_predictions, classes| {
            if output_count == 1 {
                return dispatch!(|_| for (class, &log_odds) in classes.iter_mut().zip(&*raw_predictions) {
                    *class = i64::from(log_odds > 0.0);
                });
            }
            for (class, row) in classes.iter_mut().zip(raw_predictions.chunks_exact(output_count)) {
                *class = argmax(row) as i64;
            }
        })
    }

    /// The weighted mean loss on `rows`, with their offsets.
    pub fn compute_mean_loss(&self, rows: Block<'_>) -> Result<f64> {
        let output_count = self.linear.output_count();
        let is_consistent = output_count == self.objective.output_count();
        Error::unless(is_consistent, "the number of outputs", "that of the objective", output_count)?;
        rows.shape().validate_supervised(output_count)?;
        self.objective.validate_targets(rows.targets)?;
        let affine = self.linear.affine(rows.x)?;
        let block_losses = collect_blocks(rows, |block| {
            let mut total_loss = 0.0;
            let mut losses = Vec::new();
            let mut transposed = Vec::new();
            let is_finite = affine.visit_outputs(block.x, &mut |first_row, raw_predictions| {
                let tile = block.slice(first_row..first_row + raw_predictions.len() / output_count);
                add_scaled(raw_predictions, 1.0, tile.offsets);
                if output_count > 1 {
                    transposed.clear();
                    for output in 0..output_count {
                        transposed.extend(raw_predictions[output..].iter().step_by(output_count));
                    }
                }
                let output_major = if output_count > 1 { &mut transposed } else { raw_predictions };
                losses.resize(tile.row_count(), 0.0);
                self.objective.compute_losses_and_gradients(output_major, tile.targets, &mut losses);
                total_loss += if tile.weights.is_empty() { sum(&losses) } else { dot(&losses, tile.weights) };
            });
            is_finite.then_some(total_loss)
        })?;
        let total_loss = block_losses.into_iter().sum::<Option<f64>>().ok_or_else(|| rows.x.explain_not_finite())?;
        let total_weight = rows.total_weight();
        if total_weight > 0.0 { Ok(total_loss / total_weight) } else { Err(Error::NoRows) }
    }

    /// The fraction of the best constant's loss on `rows` that the model removes: R² for squared error, and D²
    /// otherwise. For a constant target it is 1 if the loss is 0, and otherwise 0.
    pub fn compute_explained_fraction(&self, rows: Block<'_>) -> Result<f64> {
        let loss = self.compute_mean_loss(rows)?;
        let mut targets = (0..rows.row_count()).filter(|&row| rows.weight(row) > 0.0).map(|row| rows.targets[row]);
        if rows.offsets.is_empty() && targets.next().is_some_and(|first| targets.all(|target| target == first)) {
            return Ok(f64::from(loss == 0.0));
        }
        let constant = Linear { coefficients: Vec::new(), intercepts: self.objective.compute_constant(rows) };
        Ok(1.0 - loss / Self::new(self.objective, constant).compute_mean_loss(rows.without_features())?)
    }
}
