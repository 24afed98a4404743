//! Gradient-boosted trees.

mod ensemble;
mod trainer;

pub use ensemble::{TreeEnsemble, apply_inverse_link};
use foldwise_core::loss::{Loss, Objective};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
pub use trainer::{TreeTrainer, should_stop_early};

use crate::work::raise;

/// A loss's name in Python, and its quantile, power or class count.
#[derive(FromPyObject)]
pub struct LossArgument(String, f64);

impl LossArgument {
    fn parse_objective(&self) -> PyResult<Objective> {
        let Self(name, parameter) = self;
        let objective = Objective::from(match name.as_str() {
            "squared_error" => Loss::Squared,
            "absolute_error" => Loss::Pinball { quantile: 0.5 },
            "quantile" => Loss::Pinball { quantile: *parameter },
            "poisson" => Loss::Poisson,
            "gamma" => Loss::Gamma,
            "tweedie" => Loss::Tweedie { power: *parameter },
            "log_loss" => Loss::from_class_count(*parameter as usize),
            _ => return Err(PyValueError::new_err(format!("unknown loss {name:?}"))),
        });
        objective.validate().map_err(raise)?;
        Ok(objective)
    }

    /// The factor from the engine's loss to a score, which is higher for a better model.
    fn score_factor(&self) -> f64 {
        if self.0 == "absolute_error" { -2.0 } else { -1.0 }
    }
}
