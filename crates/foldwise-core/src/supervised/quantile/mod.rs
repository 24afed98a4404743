//! Linear quantile regression with an L1 penalty, solved as a linear program.
//!
//! A working set reduces the features, the preprocessing of Portnoy and Koenker (1997) reduces the rows, and a
//! primal-dual interior-point method solves what remains. Both reductions are verified on all of the data.

mod dataset;
mod interior_point;
mod normal_equations;
mod program;
mod row_reduction;

use dataset::Dataset;
use row_reduction::RowReduction;

use super::LeastSquares;
use super::glm::GlmModel;
use super::least_squares::RowSpace;
use crate::learner::{define_setters, implement_fit};
use crate::loss::{Loss, Objective};
use crate::rows::{Memory, Rows};
use crate::{Error, Result, Stop, pool};

/// A feature whose gradient is this fraction of the penalty is likely to become active, so it joins the working set.
const WORKING_SET_THRESHOLD: f64 = 0.8;
const MIN_WORKING_SET_GROWTH: usize = 512;
/// Up to this many rows, a few features per row add little to the cost of an iteration.
const MAX_CHEAP_ROW_COUNT: usize = 1024;
const CHEAP_FEATURES_PER_ROW: usize = 5;
/// The most features for which an unpenalised fit is reduced to the minimum-norm solution.
const MAX_MINIMUM_NORM_FEATURES: usize = 2000;

/// Linear quantile regression. Minimises the weighted mean pinball loss plus `strength * sum(|w|)`, without smoothing.
/// The intercept is not penalised. If there are many minimisers, the result is one in the interior of their set.
///
/// ```
/// use foldwise_core::rows::{Matrix, Memory};
/// use foldwise_core::supervised::QuantileRegression;
///
/// let x = Matrix::row_major(&[0.0, 1.0, 2.0, 3.0, 4.0], 5, 1);
/// let model = QuantileRegression::new(0.5).fit(&Memory::new(x).with_targets(&[1.0, 3.0, 500.0, 7.0, 9.0])?)?;
/// assert!((model.linear.coefficients[0] - 2.0).abs() < 1e-12);
/// # Ok::<(), foldwise_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct QuantileRegression {
    /// The conditional quantile to predict, in (0, 1).
    pub quantile: f64,
    /// The weight of the penalty against the mean loss: finite and at least 0. Default 0.
    pub strength: f64,
    /// Whether to fit an intercept. Default true.
    pub intercept: bool,
    /// The most interior-point iterations per linear program. A fit may solve several. Default 300.
    pub max_iterations: u32,
}

define_setters!(QuantileRegression {
    with_quantile(quantile: f64),
    with_strength(strength: f64),
    with_intercept(intercept: bool),
    with_max_iterations(max_iterations: u32),
});
implement_fit!(QuantileRegression, Memory => GlmModel);

/// A primal and a dual solution for the rows of a [`Dataset`].
struct Solution {
    /// The intercept and then each feature's coefficient.
    terms: Vec<f64>,
    /// Each row's weight times a subgradient of its loss with respect to its residual.
    duals: Vec<f64>,
    stop: Stop,
}

impl QuantileRegression {
    /// The default settings for `quantile`.
    pub fn new(quantile: f64) -> Self {
        Self { quantile, strength: 0.0, intercept: true, max_iterations: 300 }
    }

    /// Fits all rows, whatever their folds.
    pub fn fit(&self, rows: &Memory<'_>) -> Result<GlmModel> {
        let objective = Objective::from(Loss::Pinball { quantile: self.quantile });
        objective.validate()?;
        let is_valid = self.strength.is_finite() && self.strength >= 0.0;
        Error::unless(is_valid, "strength", "finite and at least 0", self.strength)?;
        rows.shape().validate_supervised(1)?;
        if self.strength == 0.0 && RowSpace::repays(rows.shape()) {
            let space = RowSpace::of(rows, self.intercept)?;
            let model = self.fit_features(objective, &space.rows())?;
            return Ok(GlmModel { linear: space.restore(&model.linear), ..model });
        }
        self.fit_features(objective, rows)
    }

    fn fit_features(&self, objective: Objective, rows: &Memory<'_>) -> Result<GlmModel> {
        pool::install(|| {
            let (dataset, null_gradient) = Dataset::new(self, rows)?;
            let (terms, stop) = solve_on_working_set(&dataset, null_gradient)?;
            let mut linear = dataset.to_linear(&terms);
            if self.strength == 0.0 && (1..=MAX_MINIMUM_NORM_FEATURES).contains(&linear.feature_count()) {
                let settings = LeastSquares::default().with_intercept(self.intercept);
                settings.reduce_to_minimum_norm(rows, std::iter::once(&mut linear))?;
            }
            Ok(GlmModel { objective, linear, stop })
        })
    }
}

/// Grows a working set of features until no other feature violates the KKT conditions. `gradient` is the negative
/// subgradient of the loss at the best constant, with a value per feature. Returns the terms.
fn solve_on_working_set(dataset: &Dataset<'_>, mut gradient: Vec<f64>) -> Result<(Vec<f64>, Stop)> {
    let penalty = dataset.penalty;
    let row_count = dataset.rows.indices.len();
    let cheap_count = if row_count <= MAX_CHEAP_ROW_COUNT { CHEAP_FEATURES_PER_ROW * row_count } else { 0 };
    let mut candidates = dataset.screen_features();
    let mut working_set = Vec::new();
    let mut terms = vec![0.0; 1 + gradient.len()];
    let mut stop = Stop::Converged { steps: 0 };
    while stop.converged() && candidates.iter().any(|&feature| gradient[feature].abs() > penalty) {
        candidates.sort_by(|&a, &b| gradient[b].abs().total_cmp(&gradient[a].abs()));
        let likely_count =
            candidates.partition_point(|&feature| gradient[feature].abs() >= WORKING_SET_THRESHOLD * penalty);
        let growth = likely_count.min(working_set.len().max(cheap_count).max(MIN_WORKING_SET_GROWTH));
        // A set that holds most features saves less than a further round would cost.
        let takes_all = penalty == 0.0 || candidates.len() - growth <= working_set.len() + growth + 16;
        working_set.extend(candidates.drain(..if takes_all { candidates.len() } else { growth }));
        working_set.sort_unstable();
        let solution = RowReduction::solve(dataset, &working_set)?;
        stop = add_steps(solution.stop, stop.steps());
        terms = solution.terms;
        if !candidates.is_empty() {
            gradient = dataset.compute_gradient(&solution.duals)?;
        }
    }
    Ok((terms, stop))
}

/// `stop` with `earlier_steps` more steps.
fn add_steps(mut stop: Stop, earlier_steps: u32) -> Stop {
    let (Stop::Converged { steps } | Stop::StepLimit { steps, .. } | Stop::Stalled { steps, .. }) = &mut stop;
    *steps += earlier_steps;
    stop
}
