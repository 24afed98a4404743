//! One term of a GAM: a group of features with one prior.

use foldwise_core::kernels::dot;
use foldwise_core::supervised::glm::PriorGroup;

use super::eigenbasis::{SplineEigenbasis, list_leading_products};
use crate::features::{Feature, OneHot};

/// Terms of one kind share a hyperprior on their scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermKind {
    Linear,
    Categorical,
    Spline,
    Pair,
    Triple,
    /// The product of two or three numbers.
    LinearInteraction,
    /// A number's slope within a long tail.
    Tail,
    Kernel,
    Learned,
}

/// A group of features with one prior.
#[derive(Clone)]
pub struct Term {
    /// Unique within a `GamSpec` and those derived from it.
    pub(super) id: usize,
    pub kind: TermKind,
    pub variables: Vec<usize>,
    /// Dense features in order of descending prior variance.
    pub(super) features: Vec<Feature>,
    pub(super) one_hot: Option<OneHot>,
    /// The probability that two rows have the same level.
    pub(super) collision_rate: f64,
    pub(super) prior: PriorGroup,
    /// The number of leading features that are in the design matrix.
    pub(super) active_count: usize,
    /// How far selecting this term biases the validation loss, in nats.
    pub selection_bias: f64,
}

impl Term {
    /// Each feature comes with its relative variance under a first-order prior. A second-order prior squares that.
    pub fn new(kind: TermKind, variables: Vec<usize>, features: Vec<(Feature, f64)>, prior_variance: f64) -> Self {
        let max_variance = features.iter().map(|(_, variance)| *variance).fold(0.0, f64::max);
        let base_variances =
            features.iter().map(|(_, variance)| variance / max_variance).map(|base| [base, base * base]);
        let scales = if features.len() > 2 { [0.5 * prior_variance; 2] } else { [prior_variance, 0.0] };
        // Kernel and learned terms are pooled as one kind.
        let prior_kind = if kind == TermKind::Learned { TermKind::Kernel } else { kind };
        Self {
            id: 0,
            kind,
            variables,
            one_hot: None,
            collision_rate: 0.0,
            prior: PriorGroup {
                base_variances: base_variances.collect(),
                scales,
                hyperprior_index: prior_kind as usize,
            },
            active_count: features.len(),
            features: features.into_iter().map(|(feature, _)| feature).collect(),
            selection_bias: 0.0,
        }
    }

    pub fn from_feature(kind: TermKind, variables: Vec<usize>, feature: Feature, prior_variance: f64) -> Self {
        Self::new(kind, variables, vec![(feature, 1.0)], prior_variance)
    }

    /// `levels` holds the training rows' values of the variable.
    pub(super) fn from_levels(one_hot: OneHot, levels: &[f64], prior_variance: f64) -> Self {
        let mut frequencies = vec![0.0; one_hot.level_count];
        for &level in levels.iter().filter(|level| !level.is_nan()) {
            frequencies[level as usize] += (levels.len() as f64).recip();
        }
        let mut term = Self::new(TermKind::Categorical, vec![one_hot.variable], Vec::new(), prior_variance);
        term.one_hot = Some(one_hot);
        term.collision_rate = dot(&frequencies, &frequencies);
        term.prior.base_variances = vec![[1.0, 0.0]; one_hot.feature_count()];
        term.active_count = one_hot.feature_count();
        term
    }

    /// A spline of one variable, or the tensor-product interaction of two or three.
    pub fn from_bases(
        bases: &[SplineEigenbasis],
        variables: Vec<usize>,
        max_features: usize,
        prior_variance: f64,
    ) -> Self {
        let kind = [TermKind::Spline, TermKind::Pair, TermKind::Triple][variables.len() - 1];
        let products = list_leading_products(bases, &variables, max_features).into_iter();
        let features = products.map(|product| (Feature::Product(product.factors), product.relative_variance)).collect();
        Self::new(kind, variables, features, prior_variance)
    }

    /// Whether the term belongs to the linear model, whose terms are never truncated.
    pub fn is_parametric(&self) -> bool {
        matches!(self.kind, TermKind::Linear | TermKind::Categorical | TermKind::Tail)
    }

    pub(super) fn iter_prior_variances(&self) -> impl Iterator<Item = f64> {
        self.prior.base_variances.iter().map(|&base| self.prior.compute_variance(base))
    }

    /// The range that the term's input is clamped to, if the term is a slope of a number.
    pub(super) fn get_range_mut(&mut self) -> Option<&mut Option<(f64, f64)>> {
        if let [Feature::Number { range, .. }] = &mut self.features[..] { Some(range) } else { None }
    }
}
