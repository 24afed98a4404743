//! What one boosting iteration fits, whichever backend holds the rows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::grower::TreePlan;
use super::histogram::HistogramLayout;
use super::quantization::{Norms, Quantizer};
use super::sampling::{RowSampler, complete_interaction_groups, sample_fraction};
use super::{Binner, GradientBoosting, MultiOutput};
use crate::loss::Objective;
use crate::rows::Block;
use crate::{Error, Result, random};

/// Totals over the rows of positive weight.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RowSummary {
    pub row_count: usize,
    pub total_weight: f64,
    /// Whether any weight is not 1.
    pub is_weighted: bool,
    pub invalid_target: Option<f64>,
}

impl RowSummary {
    pub(super) fn compute(objective: Objective, block: Block<'_>) -> Self {
        let mut summary = Self::default();
        for (row, &target) in block.targets.iter().enumerate() {
            let weight = block.weight(row);
            if weight > 0.0 {
                let invalid_target = Some(target).filter(|&target| !objective.is_valid_target(target));
                summary.merge(Self { row_count: 1, total_weight: weight, is_weighted: weight != 1.0, invalid_target });
            }
        }
        summary
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.row_count += later.row_count;
        self.total_weight += later.total_weight;
        self.is_weighted |= later.is_weighted;
        self.invalid_target = self.invalid_target.or(later.invalid_target);
    }

    pub(super) fn validate(&self, objective: Objective) -> Result<()> {
        self.invalid_target.map_or(Ok(()), |target| objective.validate_target(target))?;
        let total = self.total_weight;
        Error::unless(total.is_finite(), "the sum of sample_weight", "finite", total)?;
        if self.row_count == 0 { Err(Error::NoRows) } else { Ok(()) }
    }
}

/// What is fixed for a whole fit.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub settings: GradientBoosting,
    pub binner: Binner,
    pub training: RowSummary,
}

/// The random choices of one iteration that depend on no tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Iteration {
    pub seed: u64,
    pub row_sampler: RowSampler,
    /// For vector leaves, each sketch dimension's coefficient for each output. Empty if no projection is needed.
    pub projection: Vec<f64>,
    pub has_vector_leaves: bool,
}

/// The columns of a [`RowChunk`](super::row_chunk::RowChunk) that one tree fits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TreeTarget {
    pub outputs: Range<usize>,
    /// The gradients and the Hessian on which splits are scored.
    pub split_gradients: Range<usize>,
    pub split_hessian: usize,
}

/// The norms of each column of gradients and of Hessians.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DerivativeNorms {
    pub gradients: Vec<Norms>,
    pub hessians: Vec<Norms>,
}

impl DerivativeNorms {
    pub(super) fn merge(&mut self, later: Self) {
        for (norms, later) in [(&mut self.gradients, later.gradients), (&mut self.hessians, later.hessians)] {
            norms.resize(norms.len().max(later.len()), Norms::default());
            for (norms, later) in norms.iter_mut().zip(later) {
                norms.merge(later);
            }
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.gradients.iter().chain(&self.hessians).all(|norms| norms.sum.is_finite()) {
            return Ok(());
        }
        Err(create_overflow_error())
    }
}

pub(super) fn create_overflow_error() -> Error {
    Error::Shape("boosting overflowed: lower learning_rate, or divide y and sample_weight by a constant".into())
}

impl Problem {
    pub fn new(settings: &GradientBoosting, binner: Binner, training: RowSummary) -> Result<Self> {
        training.validate(settings.objective)?;
        let mut settings = settings.clone();
        complete_interaction_groups(&mut settings.interaction_groups, binner.feature_count());
        Ok(Self { settings, binner, training })
    }

    pub fn output_count(&self) -> usize {
        self.settings.objective.output_count()
    }

    pub fn has_unit_hessian(&self) -> bool {
        self.settings.objective.has_constant_hessian() && !self.training.is_weighted
    }

    pub fn min_leaf_hessian(&self) -> f64 {
        self.settings.min_leaf_hessian * (self.training.total_weight / self.training.row_count as f64).min(1.0)
    }

    /// `None` for one tree per output.
    fn sketch_size(&self) -> Option<usize> {
        match self.settings.multi_output {
            MultiOutput::VectorLeaves { sketch_size } if self.output_count() > 1 => Some(sketch_size),
            _ => None,
        }
    }

    pub fn list_targets(&self) -> Vec<TreeTarget> {
        let count = self.output_count();
        let Some(sketch_size) = self.sketch_size() else {
            let create_target = |output| TreeTarget {
                outputs: output..output + 1,
                split_gradients: output..output + 1,
                split_hessian: output,
            };
            return (0..count).map(create_target).collect();
        };
        let split_gradients = if sketch_size < count { count..count + sketch_size } else { 0..count };
        vec![TreeTarget { outputs: 0..count, split_gradients, split_hessian: count }]
    }

    pub fn plan_iteration(&self, index: usize) -> Iteration {
        let seed = random::mix(random::mix(0, self.settings.seed), index as u64);
        // Random signs preserve each gain in expectation (Iosipoi and Vakhrushev 2022).
        let sketch_size = self.sketch_size().filter(|&size| size < self.output_count()).unwrap_or(0);
        let magnitude = (sketch_size as f64).sqrt().recip();
        let draw_sign = |index| if random::mix(!seed, index as u64) & 1 == 0 { magnitude } else { -magnitude };
        Iteration {
            seed,
            row_sampler: RowSampler::new(self.settings.row_fraction, random::mix(seed, u64::MAX)),
            projection: (0..sketch_size * self.output_count()).map(draw_sign).collect(),
            has_vector_leaves: self.sketch_size().is_some(),
        }
    }

    pub fn plan_tree(&self, iteration: &Iteration, target: &TreeTarget, norms: &DerivativeNorms) -> TreePlan<'_> {
        let seed = random::mix(iteration.seed, target.outputs.start as u64);
        let hessians = (!self.has_unit_hessian()).then_some(norms.hessians[target.split_hessian]);
        let quantizer =
            Quantizer::new(self.training.row_count, &norms.gradients[target.split_gradients.clone()], hessians);
        let mut features = (0..self.binner.feature_count()).collect();
        sample_fraction(&mut features, self.settings.tree_feature_fraction, seed);
        let layout = HistogramLayout::new(quantizer, &self.binner.features, &features);
        TreePlan { settings: &self.settings, layout, min_leaf_hessian: self.min_leaf_hessian(), seed }
    }
}
