//! A loss paired with a link.

use serde::{Deserialize, Serialize};

use super::function::{BatchLoss, LossFunction};
use super::targets::WeightedTargets;
use super::{Link, Loss, with_loss_function};
use crate::kernels::{Real, dispatch};
use crate::rows::Block;
use crate::{Error, Result};

/// What a supervised learner minimises: a loss of the inverse link of the raw prediction.
///
/// Gradients and Hessians are taken with respect to the raw prediction, and exclude the rows' weights. An
/// *output-major* slice holds every row's first output, then every row's second, and so on.
///
/// ```
/// use foldwise_core::loss::{Link, Loss, Objective};
///
/// assert_eq!(Objective::from(Loss::Poisson).link, Link::Log);
/// assert!(Objective::new(Loss::Squared, Link::Log).is_ok());
/// assert!(Objective::new(Loss::Poisson, Link::Logit).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Objective {
    /// The loss of a prediction.
    pub loss: Loss,
    /// The link between the prediction and the raw prediction.
    pub link: Link,
}

/// Pairs a loss with its canonical link. Learners call [`Objective::validate`] to check its parameters.
impl From<Loss> for Objective {
    fn from(loss: Loss) -> Self {
        Self { loss, link: Self { loss, link: Link::Identity }.supported_links()[0] }
    }
}

/// What the associated constants of a [`LossFunction`] say.
struct Properties {
    name: &'static str,
    links: &'static [Link],
    has_constant_hessian: bool,
    has_curvature: bool,
    has_estimated_dispersion: bool,
    needs_positive_raw_predictions: bool,
}

impl Objective {
    /// Fails unless `loss` has valid parameters and supports `link`.
    pub fn new(loss: Loss, link: Link) -> Result<Self> {
        let objective = Self { loss, link };
        objective.validate().map(|()| objective)
    }

    /// The most specific objective whose loss is half the Tweedie deviance of `power` under `link`.
    pub fn from_tweedie_power(power: f64, link: Link) -> Result<Self> {
        let loss = match (power, link) {
            (0.0, _) => Loss::Squared,
            (1.0, Link::Log) => Loss::Poisson,
            (2.0, Link::Log) => Loss::Gamma,
            (1.0..f64::INFINITY, Link::Log) => Loss::Tweedie { power },
            _ => Loss::ExtendedTweedie { power },
        };
        Self::new(loss, link)
    }

    /// Fails unless the loss has valid parameters and supports the link.
    pub fn validate(self) -> Result<()> {
        if !self.supported_links().contains(&self.link) {
            return Err(Error::UnsupportedLink { loss: self.loss_name(), link: self.link.name() });
        }
        with_loss_function!(self, |function| function.validate_parameters())
    }

    /// As [`Self::validate`], for a `solver` that needs a twice differentiable loss.
    pub(crate) fn validate_differentiable(self, solver: &'static str) -> Result<()> {
        if self.needs_line_search() {
            return Err(Error::UnsupportedLoss { loss: self.loss_name(), solver });
        }
        self.validate()
    }

    /// As [`Self::validate`], for a learner that cannot keep the raw predictions positive.
    pub(crate) fn validate_unconstrained(self) -> Result<()> {
        let requirement = "log for the extended_tweedie loss in this learner";
        Error::unless(!self.needs_positive_raw_predictions(), "the link", requirement, self.link.name())?;
        self.validate()
    }

    /// Whether the loss is infinite at a raw prediction of at most 0.
    pub(crate) fn needs_positive_raw_predictions(self) -> bool {
        self.properties().needs_positive_raw_predictions
    }

    fn properties(self) -> Properties {
        fn get_properties<L: LossFunction>(_: L) -> Properties {
            Properties {
                name: L::NAME,
                links: L::LINKS,
                has_constant_hessian: L::HAS_CONSTANT_HESSIAN,
                has_curvature: L::HAS_CURVATURE,
                has_estimated_dispersion: L::HAS_ESTIMATED_DISPERSION,
                needs_positive_raw_predictions: L::NEEDS_POSITIVE_RAW_PREDICTIONS,
            }
        }
        with_loss_function!(self, |function| get_properties(function))
    }

    /// The loss's name in lower case, as it is serialised.
    pub fn loss_name(self) -> &'static str {
        self.properties().name
    }

    /// The links that the loss supports, the canonical one first.
    pub fn supported_links(self) -> &'static [Link] {
        self.properties().links
    }

    /// The number of raw predictions per row.
    #[inline]
    pub fn output_count(self) -> usize {
        with_loss_function!(self, |function| function.output_count())
    }

    /// The number of classes, or `None` for a regression.
    #[inline]
    pub fn class_count(self) -> Option<usize> {
        with_loss_function!(self, |function| function.class_count())
    }

    /// The quantile that the loss estimates, or `None` if it estimates a mean.
    pub fn quantile(self) -> Option<f64> {
        with_loss_function!(self, |function| function.quantile())
    }

    /// The exponent of the mean in the variance function, if that is a power: 0 for squared error, 1 for Poisson, 2
    /// for Gamma, and the Tweedie power.
    pub fn variance_power(self) -> Option<f64> {
        with_loss_function!(self, |function| function.variance_power())
    }

    /// Whether this is squared error under the identity link, which moments solve in closed form.
    pub fn is_least_squares(self) -> bool {
        self == Loss::Squared.into()
    }

    /// Whether [`Self::compute_gradients_and_hessians`] gives the Hessian 1 for every row.
    pub fn has_constant_hessian(self) -> bool {
        self.properties().has_constant_hessian
    }

    /// Whether the dispersion is estimated from the residuals. Otherwise it is fixed at 1.
    pub fn has_estimated_dispersion(self) -> bool {
        self.properties().has_estimated_dispersion
    }

    /// Whether the loss has no curvature, so that a step such as a leaf's value must come from
    /// [`Self::compute_line_search_step`] and not from Newton's method.
    pub fn needs_line_search(self) -> bool {
        !self.properties().has_curvature
    }

    /// The bandwidth of a smoothed pinball loss.
    pub fn bandwidth(self) -> Option<f64> {
        with_loss_function!(self, |function| function.bandwidth())
    }

    /// The smoothed pinball loss of this `bandwidth` if the objective estimates a quantile, and otherwise itself.
    pub fn with_bandwidth(self, bandwidth: f64) -> Self {
        self.quantile().map_or(self, |quantile| Self { loss: Loss::SmoothedPinball { quantile, bandwidth }, ..self })
    }

    /// Whether `target` is in the loss's domain.
    #[inline]
    pub fn is_valid_target(self, target: f64) -> bool {
        with_loss_function!(self, |function| function.is_valid_target(target))
    }

    /// Fails unless `target` is in the loss's domain.
    pub fn validate_target(self, target: f64) -> Result<()> {
        if self.is_valid_target(target) {
            return Ok(());
        }
        let needs = with_loss_function!(self, |function| function.describe_valid_targets());
        Err(Error::BadTarget { value: target, needs })
    }

    /// The first of `targets` that is outside the loss's domain.
    pub fn find_invalid_target(self, targets: &[f64]) -> Option<f64> {
        // Without an early exit, the scan vectorises.
        let are_all_valid = with_loss_function!(self, |function| dispatch!(|_| targets
            .iter()
            .fold(true, |are_valid, &target| are_valid & function.is_valid_target(target))));
        if are_all_valid { None } else { targets.iter().copied().find(|&target| !self.is_valid_target(target)) }
    }

    /// Fails at the first of `targets` that is outside the loss's domain.
    pub fn validate_targets(self, targets: &[f64]) -> Result<()> {
        self.find_invalid_target(targets).map_or(Ok(()), |target| self.validate_target(target))
    }

    /// The constant, one per output, that minimises the weighted loss of `block` when added to its offsets. Where
    /// the minimiser is infinite, as for an absent class, the constant is finite: that of half a row.
    pub fn compute_constant(self, block: Block<'_>) -> Vec<f64> {
        with_loss_function!(self, |function| function.compute_constant(block.into()))
    }

    /// The step that minimises the weighted loss when added to all of `raw_predictions`, for a loss with one output.
    /// `weights` may be empty for weights of 1.
    pub fn compute_line_search_step(self, raw_predictions: &[f64], targets: &[f64], weights: &[f64]) -> f64 {
        let rows = WeightedTargets { targets, weights, offsets: raw_predictions };
        with_loss_function!(self, |function| function.compute_constant(rows))[0]
    }

    /// Replaces row-major raw predictions with predictions: a mean or quantile, the probability of class 1, or each
    /// class's probability.
    pub fn apply_inverse_link(self, raw_predictions: &mut [f64]) {
        self.link.apply_inverse(raw_predictions, self.output_count());
    }

    /// As [`Self::apply_inverse_link`], but into `predictions`, and with both probabilities of two classes. So
    /// `predictions` has `class_count().unwrap_or(1)` values per row.
    pub fn write_predictions(self, raw_predictions: &[f64], predictions: &mut [f64]) {
        if self.link == Link::Logit {
            // Each class gets its own log odds, so that a probability near 0 keeps its digits.
            dispatch!(|_| for (pair, &log_odds) in predictions.as_chunks_mut().0.iter_mut().zip(raw_predictions) {
                *pair = [-log_odds, log_odds];
            });
        } else {
            predictions.copy_from_slice(raw_predictions);
        }
        self.apply_inverse_link(predictions);
    }

    /// Writes each row's loss, and replaces the output-major `raw_predictions` with the gradients. The targets must
    /// be valid.
    pub fn compute_losses_and_gradients(self, raw_predictions: &mut [f64], targets: &[f64], losses: &mut [f64]) {
        if !targets.is_empty() {
            with_loss_function!(self, |function| function.compute_losses_and_gradients(
                raw_predictions,
                targets,
                losses
            ))
        }
    }

    /// Writes the gradients and the diagonal of the Hessian, as in [`Self::compute_hessian`], in `f32` or `f64`. All
    /// slices but `targets` are output-major. The targets must be valid.
    pub fn compute_gradients_and_hessians<T: Real>(
        self,
        raw_predictions: &[f64],
        targets: &[f64],
        gradients: &mut [T],
        hessians: &mut [T],
    ) {
        with_loss_function!(self, |function| function.compute_gradients_and_hessians(
            raw_predictions,
            targets,
            gradients,
            hessians
        ))
    }

    /// The second derivative of a row's loss in one output, given that output's `prediction`. Where that can be zero
    /// or negative, it is a positive approximation: the expected Hessian, or for the pinball loss the derivative of
    /// the inverse link. With `target` equal to `prediction` it is always the expected Hessian.
    #[inline]
    pub fn compute_hessian(self, prediction: f64, target: f64) -> f64 {
        with_loss_function!(self, |function| function.compute_hessian(prediction, target))
    }

    /// The variance function: a target's variance at this mean, divided by the dispersion. It is 1 for the pinball
    /// loss.
    pub fn compute_variance(self, mean: f64) -> f64 {
        with_loss_function!(self, |function| function.compute_variance(mean))
    }

    /// The log-likelihood of a fit to `block` with this summed deviance and dispersion, or `None` if the loss has no
    /// closed-form density.
    pub fn compute_log_likelihood(self, block: Block<'_>, deviance: f64, dispersion: f64) -> Option<f64> {
        with_loss_function!(self, |function| function.compute_log_likelihood(block.into(), deviance, dispersion))
    }
}
