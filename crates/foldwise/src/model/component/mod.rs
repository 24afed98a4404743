//! A model's raw prediction as a sum of components, each stored in the form that prediction needs.

mod from_linear;
mod multivariate;
mod network;
mod text;
mod trees;
mod univariate;

use std::sync::Arc;

use foldwise_core::kernels::add_scaled;
use foldwise_core::pool;
use foldwise_core::supervised::tree::{Ensemble, Tree};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use from_linear::convert_linear_model;
pub(super) use multivariate::evaluate_axes;
pub use multivariate::{KernelTerm, LearnedTerm, TensorTerm};
pub use network::NetworkTerm;
pub use text::TextTerm;
pub use trees::TreesTerm;
pub use univariate::{CategoricalTerm, LinearTerm, SplineTerm};

use crate::Result;
use crate::data::{Frame, Variable};
use crate::invariant::{Validation, check_each};

/// Keeps a block's intermediate columns in cache.
const BLOCK_ROW_COUNT: usize = 1024;

/// One term of a model's raw prediction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Component {
    /// A slope of one number.
    Linear(LinearTerm),
    /// A piecewise-linear function of one number.
    Spline(SplineTerm),
    /// A value per level of one variable.
    Categorical(CategoricalTerm),
    /// A sum of products of basis functions: an interaction or a polynomial.
    Tensor(TensorTerm),
    /// An RBF kernel expansion.
    Kernel(KernelTerm),
    /// A linear function of features learned from unlabelled rows.
    Learned(LearnedTerm),
    /// A sum of regression trees.
    Trees(TreesTerm),
    /// A multilayer perceptron.
    Network(NetworkTerm),
    /// A linear function of a text's n-grams.
    Text(TextTerm),
}

fn scale_values(values: &mut [f64], factor: f64) {
    for value in values {
        *value *= factor;
    }
}

impl Component {
    /// The indices of the variables of a main effect, an interaction or a text, ascending. Other components list none.
    pub fn list_term_variables(&self) -> Vec<usize> {
        match self {
            Self::Linear(LinearTerm { variable, .. })
            | Self::Spline(SplineTerm { variable, .. })
            | Self::Text(TextTerm { variable, .. })
            | Self::Categorical(CategoricalTerm { variable, .. }) => vec![*variable],
            Self::Tensor(term) => term.axes.iter().map(|axis| axis.variable).collect(),
            Self::Kernel(_) | Self::Learned(_) | Self::Trees(_) | Self::Network(_) => Vec::new(),
        }
    }

    /// Adds this term to row-major `raw_predictions`, which has `output_count` values for each row of `frame`.
    pub(crate) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) -> Result<()> {
        match self {
            Self::Linear(term) => term.add_to(frame, output_count, raw_predictions),
            Self::Spline(term) => term.add_to(frame, output_count, raw_predictions),
            Self::Categorical(term) => term.add_to(frame, output_count, raw_predictions),
            Self::Tensor(term) => term.add_to(frame, output_count, raw_predictions),
            Self::Kernel(term) => term.add_to(frame, output_count, raw_predictions),
            Self::Learned(term) => term.add_to(frame, output_count, raw_predictions),
            Self::Trees(term) => term.add_to(frame, raw_predictions)?,
            Self::Network(term) => term.add_to(frame, raw_predictions)?,
            Self::Text(term) => term.add_to(frame, output_count, raw_predictions),
        }
        Ok(())
    }

    /// Multiplies the term by `factor`.
    fn scale(&mut self, factor: f64) -> Result<()> {
        match self {
            Self::Linear(term) => {
                scale_values(&mut term.slopes, factor);
                scale_values(&mut term.missing_values, factor);
            }
            Self::Spline(SplineTerm { values, .. })
            | Self::Categorical(CategoricalTerm { values, .. })
            | Self::Tensor(TensorTerm { coefficients: values, .. })
            | Self::Learned(LearnedTerm { coefficients: values, .. }) => scale_values(values, factor),
            Self::Kernel(term) => {
                term.landmarks.projections.iter_mut().for_each(|weights| scale_values(weights, factor))
            }
            Self::Trees(term) => term.ensemble = Arc::new(Ensemble::clone(&term.ensemble).scale(factor)?),
            Self::Network(term) => term.scale(factor)?,
            Self::Text(term) => term.weights.iter_mut().for_each(|weight| *weight *= factor as f32),
        }
        Ok(())
    }

    fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        match self {
            Self::Linear(term) => term.validate(variable_count, output_count),
            Self::Spline(term) => term.validate(variable_count, output_count),
            Self::Categorical(term) => term.validate(variable_count, output_count),
            Self::Tensor(term) => term.validate(variable_count, output_count),
            Self::Kernel(term) => term.validate(variable_count, output_count),
            Self::Learned(term) => term.validate(variable_count, output_count),
            Self::Trees(term) => term.validate(variable_count, output_count),
            Self::Network(term) => term.validate(variable_count, output_count),
            Self::Text(term) => term.validate(variable_count, output_count),
        }
    }
}

/// `raw prediction = intercept + sum of components`, for one or more outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComponentSum {
    /// One per output.
    pub intercepts: Vec<f64>,
    /// The terms.
    pub components: Vec<Component>,
}

impl ComponentSum {
    /// The number of raw predictions per row.
    pub fn output_count(&self) -> usize {
        self.intercepts.len()
    }

    /// Row-major raw predictions.
    pub(crate) fn compute_raw_predictions(&self, frame: &Frame<'_>) -> Result<Vec<f64>> {
        let output_count = self.output_count();
        let mut raw_predictions = self.intercepts.repeat(frame.row_count);
        let predict_block = |(index, block): (usize, &mut [f64])| {
            pool::checkpoint()?;
            let start = index * BLOCK_ROW_COUNT;
            let rows = frame.slice(start..start + block.len() / output_count);
            self.components.iter().try_for_each(|component| component.add_to(&rows, output_count, block))
        };
        if frame.row_count > BLOCK_ROW_COUNT {
            let blocks = raw_predictions.par_chunks_mut(BLOCK_ROW_COUNT * output_count);
            pool::install(|| blocks.enumerate().try_for_each(predict_block))?;
        } else if frame.row_count > 0 {
            predict_block((0, &mut raw_predictions))?;
        }
        if raw_predictions.iter().fold(true, |are_finite, value| are_finite & value.is_finite()) {
            Ok(raw_predictions)
        } else {
            Err(foldwise_core::Error::Overflow.into())
        }
    }

    /// Adds `weight` times `other`.
    pub(crate) fn add_scaled(&mut self, other: &Self, weight: f64) -> Result<()> {
        add_scaled(&mut self.intercepts, weight, &other.intercepts);
        for mut component in other.components.iter().filter(|_| weight != 0.0).cloned() {
            component.scale(weight)?;
            self.components.push(component);
        }
        Ok(())
    }

    /// Joins all trees, which must have the same features, into one component with the first one's target statistics.
    /// Leaves are rounded to `f32`, which halves their size in a file.
    pub(crate) fn merge_trees(&mut self) -> Result<()> {
        let mut terms = Vec::new();
        for component in std::mem::take(&mut self.components) {
            match component {
                Component::Trees(term) => terms.push(term),
                other => self.components.push(other),
            }
        }
        let Some(first) = terms.first() else { return Ok(()) };
        let mut trees: Vec<Tree> = Vec::new();
        for term in &terms {
            add_scaled(&mut self.intercepts, 1.0, term.ensemble.intercepts());
            trees.extend_from_slice(term.ensemble.trees());
        }
        for value in trees.iter_mut().flat_map(|tree| tree.leaf_values.iter_mut().chain(&mut tree.leaf_weights)) {
            if (*value as f32).is_normal() {
                *value = f64::from(*value as f32);
            }
        }
        let ensemble = Ensemble::new(first.ensemble.feature_count(), vec![0.0; self.output_count()], trees)?;
        self.components.push(Component::Trees(TreesTerm { ensemble: Arc::new(ensemble), ..first.clone() }));
        Ok(())
    }

    /// For each of `variables`, the range outside which its slopes no longer respond, if it has slopes.
    pub(crate) fn find_input_ranges(&self, variables: &[Variable]) -> Vec<Option<(f64, f64)>> {
        let mut ranges: Vec<Option<(f64, f64)>> = vec![None; variables.len()];
        for component in &self.components {
            if let Component::Linear(LinearTerm { variable, range, .. }) = component {
                let (low, high) = range.unwrap_or((f64::MIN, f64::MAX));
                let known = ranges[*variable].unwrap_or((low, high));
                ranges[*variable] = Some((known.0.min(low), known.1.max(high)));
            }
        }
        // A forecast's trend has knots in the future.
        for component in &self.components {
            if let Component::Spline(SplineTerm { variable, knots, .. }) = component
                && let Some((_, high)) = &mut ranges[*variable]
            {
                *high = high.max(knots[knots.len() - 1]);
            }
        }
        ranges
    }

    pub(crate) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        crate::invariant::check_length("intercepts", self.intercepts.len(), output_count)?;
        check_each("components", &self.components, |component| component.validate(variable_count, output_count))
    }
}
