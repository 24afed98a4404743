//! Losses and links, shared by the linear, tree and network learners.
//!
//! A *raw prediction* is a model's value on the link scale, offset included. A *prediction* is its inverse link: a
//! mean, a quantile or a probability. An [`Objective`] pairs a [`Loss`] with a [`Link`].
//!
//! To add a loss, implement `LossFunction` in a new file, and list it in [`Loss`] and `with_loss_function` below.

mod binomial;
mod extended_tweedie;
mod function;
mod gamma;
mod link;
mod multinomial;
mod objective;
mod pinball;
mod poisson;
mod smoothed_pinball;
mod squared;
mod targets;
mod tweedie;

use serde::{Deserialize, Serialize};

pub use link::Link;
pub use objective::Objective;

/// The loss of one row with target `y` and prediction `p`. Each but the pinball losses is half the unit deviance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Loss {
    /// `(y - p)^2 / 2`, for any target.
    Squared,
    /// `y ln(y / p) - y + p`, for targets of at least 0.
    Poisson,
    /// `y / p - 1 - ln(y / p)`, for positive targets.
    Gamma,
    /// Half the deviance of a distribution whose variance is proportional to `p^power`.
    Tweedie {
        /// Between 1 and 2 for targets of at least 0, or above 2 for positive targets.
        power: f64,
    },
    /// The Tweedie deviance of any power, for [`Glm`](crate::supervised::glm::Glm). Predictions must be positive,
    /// also under the identity link. [`Objective::from_tweedie_power`] selects this where no other loss applies.
    ExtendedTweedie {
        /// At most 0 for any target, below 2 for targets of at least 0, or any finite value for positive targets.
        power: f64,
    },
    /// `max(quantile * (y - p), (quantile - 1) * (y - p))`, for any target.
    Pinball {
        /// The conditional quantile to predict, in (0, 1).
        quantile: f64,
    },
    /// The pinball loss convolved with a logistic kernel, which Newton's method can minimise.
    SmoothedPinball {
        /// The conditional quantile to predict, in (0, 1).
        quantile: f64,
        /// The kernel's scale, in the target's units. The loss tends to the pinball loss as it tends to 0.
        bandwidth: f64,
    },
    /// The log loss of two classes. The one output is the log odds of class 1.
    Binomial,
    /// The log loss with one output per class. A target is a class index.
    Multinomial {
        /// At least 2.
        class_count: usize,
    },
}

/// Evaluates `body` with `function` bound to the `LossFunction` of an [`Objective`], monomorphised per loss.
macro_rules! with_loss_function {
    ($objective:expr, |$function:ident| $body:expr) => {{
        use $crate::loss::*;
        macro_rules! bind {
            ($value:expr) => {{
                let $function = $value;
                $body
            }};
        }
        let has_log_link = $objective.link == Link::Log;
        match $objective.loss {
            Loss::Squared if has_log_link => bind!(squared::Squared::<true>),
            Loss::Squared => bind!(squared::Squared::<false>),
            Loss::Poisson => bind!(poisson::Poisson),
            Loss::Gamma => bind!(gamma::Gamma),
            Loss::Tweedie { power } => bind!(tweedie::Tweedie { power }),
            Loss::ExtendedTweedie { power } if has_log_link => {
                bind!(extended_tweedie::ExtendedTweedie::<true> { power })
            }
            Loss::ExtendedTweedie { power } => bind!(extended_tweedie::ExtendedTweedie::<false> { power }),
            Loss::Pinball { quantile } if has_log_link => bind!(pinball::Pinball::<true> { quantile }),
            Loss::Pinball { quantile } => bind!(pinball::Pinball::<false> { quantile }),
            Loss::SmoothedPinball { quantile, bandwidth } if has_log_link => {
                bind!(smoothed_pinball::SmoothedPinball::<true> { quantile, bandwidth })
            }
            Loss::SmoothedPinball { quantile, bandwidth } => {
                bind!(smoothed_pinball::SmoothedPinball::<false> { quantile, bandwidth })
            }
            Loss::Binomial => bind!(binomial::Binomial),
            Loss::Multinomial { class_count } => bind!(multinomial::Multinomial { class_count }),
        }
    }};
}
use with_loss_function;

impl Loss {
    /// The log loss for `class_count` classes: binomial for two, and otherwise multinomial.
    pub fn from_class_count(class_count: usize) -> Self {
        if class_count == 2 { Self::Binomial } else { Self::Multinomial { class_count } }
    }
}
