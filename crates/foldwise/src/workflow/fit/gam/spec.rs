//! A GAM's terms and priors, and separately its coefficients.

use std::sync::Arc;

use foldhash::HashMap;
use foldwise_core::kernels::dot;
use foldwise_core::loss::Objective;
use foldwise_core::supervised::Linear;
use foldwise_core::supervised::glm::PriorGroup;

use super::{SplineEigenbasis, Term, TermKind};
use crate::data::Variable;
use crate::features::{Axis, Encoding, Feature, Landmarks, LearnedFeatures, LearnedMethod, OneHot};
use crate::model::TermCounts;
use crate::workflow::fit::config::SmoothingConfig;
use crate::workflow::fit::validation::{BuiltCapacity, ModelDescription, TrainingData};

/// The terms of a GAM, with their priors.
#[derive(Clone)]
pub struct GamSpec {
    /// The objective that the coefficients minimise. A log link for squared error is fitted by Poisson deviance.
    pub objective: Objective,
    /// Whether each term's prior is tuned. Otherwise all features share one penalty.
    pub has_tuned_terms: bool,
    /// One per variable, or none in a parametric model.
    pub bases: Arc<[SplineEigenbasis]>,
    /// A polynomial's degree and its axes, which replace `bases`.
    pub(super) polynomial: Option<(usize, Arc<[Axis]>)>,
    pub(super) landmarks: Option<Landmarks>,
    pub learned: Option<LearnedFeatures>,
    pub(super) terms: Vec<Term>,
    pub(super) next_term_id: usize,
    pub(super) dispersion: f64,
    /// The Fisher information of one row on the coefficient of a standardised feature.
    pub information: f64,
}

/// Coefficients by term, so that they can warm-start a spec that has gained or lost terms.
#[derive(Clone)]
pub struct GamCoefficients {
    pub(super) intercepts: Vec<f64>,
    /// By term ID: each feature's coefficient for every output.
    pub(super) by_term: HashMap<usize, Vec<f64>>,
}

impl GamCoefficients {
    /// The best constant model of the training rows.
    pub fn from_constant(objective: Objective, data: &TrainingData<'_>) -> Self {
        Self { intercepts: objective.compute_constant(data.sample.metadata.as_block()), by_term: HashMap::default() }
    }

    /// Takes the coefficients of a model of the active features of `spec`.
    pub(super) fn update(&mut self, spec: &GamSpec, linear: &Linear) {
        let mut first_feature = 0;
        for term in spec.iter_active_terms() {
            let iter_outputs = |feature: usize| {
                (0..linear.output_count()).map(move |output| linear.output_coefficients(output)[feature])
            };
            let features = first_feature..first_feature + term.active_count;
            self.by_term.insert(term.id, features.flat_map(iter_outputs).collect());
            first_feature += term.active_count;
        }
        self.intercepts.clone_from(&linear.intercepts);
    }

    /// A model of the active features of `spec`, with zeros for those that have no coefficient yet.
    pub(super) fn to_linear(&self, spec: &GamSpec) -> Linear {
        let output_count = self.intercepts.len();
        let mut coefficients = Vec::new();
        for output in 0..output_count {
            for term in spec.iter_active_terms() {
                let known = self.by_term.get(&term.id).map_or(&[][..], Vec::as_slice);
                let get_coefficient =
                    |feature: usize| known.get(feature * output_count + output).copied().unwrap_or(0.0);
                coefficients.extend((0..term.active_count).map(get_coefficient));
            }
        }
        Linear { coefficients, intercepts: self.intercepts.clone() }
    }

    /// Approximately the standard deviation of `term` over the rows.
    pub fn estimate_deviation(&self, term: &Term) -> f64 {
        let sum_of_squares = self.by_term.get(&term.id).map_or(0.0, |values| dot(values, values));
        (sum_of_squares / term.one_hot.map_or(1, OneHot::feature_count).max(1) as f64).sqrt()
    }
}

impl GamSpec {
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    pub fn add_term(&mut self, term: Term) {
        self.terms.push(Term { id: self.next_term_id, ..term });
        self.next_term_id += 1;
    }

    pub fn retain_terms(&mut self, predicate: impl Fn(&Term) -> bool) {
        self.terms.retain(predicate);
    }

    /// The indices of the terms that have active features, in the order of those features: dense before sparse.
    fn list_active_indices(&self) -> Vec<usize> {
        let mut indices: Vec<usize> =
            (0..self.terms.len()).filter(|&index| self.terms[index].active_count > 0).collect();
        indices.sort_by_key(|&index| self.terms[index].one_hot.is_some());
        indices
    }

    fn iter_active_terms(&self) -> impl Iterator<Item = &Term> {
        self.list_active_indices().into_iter().map(|index| &self.terms[index])
    }

    pub(super) fn build_encoding(&self, variables: &[Variable]) -> Encoding {
        let encoding = Encoding {
            variables: variables.to_vec(),
            dense: self
                .iter_active_terms()
                .flat_map(|term| term.features.iter().take(term.active_count).cloned())
                .collect(),
            one_hot: self.iter_active_terms().filter_map(|term| term.one_hot).collect(),
            axes: Vec::new(),
            landmarks: self.landmarks.clone(),
            learned: self.learned.clone(),
        };
        match &self.polynomial {
            Some((_, axes)) => encoding.with_axes(axes.iter()),
            None => encoding.with_axes(self.bases.iter().map(|basis| &basis.axis)),
        }
    }

    /// The priors of the active features.
    pub(super) fn get_priors(&self) -> Vec<PriorGroup> {
        let truncate = |term: &Term| PriorGroup {
            base_variances: term.prior.base_variances[..term.active_count].to_vec(),
            ..term.prior
        };
        self.iter_active_terms().map(truncate).collect()
    }

    pub(super) fn set_prior_scales(&mut self, priors: &[PriorGroup]) {
        for (index, prior) in self.list_active_indices().into_iter().zip(priors) {
            self.terms[index].prior.scales = prior.scales;
        }
    }

    /// Each active feature's weight in an L2 penalty on the summed loss.
    pub(super) fn compute_l2_weights(&self) -> Vec<f64> {
        PriorGroup::compute_penalty(&self.get_priors(), self.dispersion).diagonal
    }

    /// Activates the features of smooth terms that `row_count` rows can tell from noise, up to `max_features`.
    pub(super) fn resize_smooth_terms(&mut self, row_count: usize, max_features: usize, config: &SmoothingConfig) {
        let smooth_terms = self.terms.iter().filter(|term| !term.is_parametric());
        let mut variances: Vec<f64> = smooth_terms.flat_map(Term::iter_prior_variances).collect();
        variances.sort_by(|a, b| b.total_cmp(a));
        let noise_threshold = config.min_signal_to_noise / (row_count as f64 * self.information);
        let threshold = noise_threshold.max(variances.get(max_features).copied().unwrap_or(0.0));
        for term in self.terms.iter_mut().filter(|term| !term.is_parametric()) {
            term.active_count = term.iter_prior_variances().filter(|&variance| variance > threshold).count();
        }
        self.terms.retain(|term| term.active_count > 0 || term.is_parametric());
    }

    /// Deactivates weak categorical terms with many levels, since a fit's cost is cubic in its feature count.
    pub(super) fn deactivate_weak_levels(
        &mut self,
        fitted: &GamCoefficients,
        row_count: usize,
        config: &SmoothingConfig,
    ) {
        let is_large = |term: &Term| {
            term.one_hot.is_some_and(|one_hot| one_hot.feature_count() > config.high_cardinality_level_count)
        };
        if self.terms.iter().filter(|term| term.is_parametric()).all(is_large) {
            return;
        }
        for term in self.terms.iter_mut().filter(|term| is_large(term) && fitted.by_term.contains_key(&term.id)) {
            let signal_to_noise = term.prior.scales[0] * self.information;
            let estimable_fraction = (signal_to_noise * row_count as f64 * term.collision_rate).min(1.0);
            if signal_to_noise * estimable_fraction < config.min_high_cardinality_gain {
                term.active_count = 0;
            }
        }
    }

    pub(super) fn activate_all_levels(&mut self) {
        for term in &mut self.terms {
            term.active_count = term.one_hot.map_or(term.active_count, OneHot::feature_count);
        }
    }

    /// Keeps the terms of the variables that have an entry in `selection_biases`, and charges them that bias.
    pub fn with_selected_variables(mut self, selection_biases: &[Option<f64>]) -> Self {
        self.terms.retain(|term| selection_biases[term.variables[0]].is_some());
        // Fewer terms now share the target's variance.
        let variance_factor = selection_biases.len() as f64 / self.terms.len().max(1) as f64;
        for term in &mut self.terms {
            term.selection_bias = selection_biases[term.variables[0]].unwrap_or(0.0);
            term.prior.scales[0] *= variance_factor;
        }
        self
    }

    /// Gives each long tail its own slope, so that the slope of the other rows does not extend to outliers.
    pub fn add_tail_terms(&mut self) {
        let mut tails = Vec::new();
        for term in &mut self.terms {
            let [Feature::Number { variable, scale, range, .. }] = &mut term.features[..] else { continue };
            let [low, high] = self.bases[*variable].tail_starts;
            *range = low.or(high).map(|_| (low.unwrap_or(f64::MIN), high.unwrap_or(f64::MAX)));
            let lower_tail = low.map(|low| (low, (f64::MIN, low)));
            let upper_tail = high.map(|high| (high, (high, f64::MAX)));
            for (center, tail_range) in lower_tail.into_iter().chain(upper_tail) {
                let feature = Feature::Number { variable: *variable, center, scale: *scale, range: Some(tail_range) };
                tails.push(Term::from_feature(TermKind::Tail, vec![*variable], feature, 0.1 * term.prior.scales[0]));
            }
        }
        for tail in tails {
            self.add_term(tail);
        }
    }

    fn iter_ranges_mut(&mut self, variable: usize) -> impl Iterator<Item = &mut Option<(f64, f64)>> {
        self.terms.iter_mut().filter(move |term| term.variables == [variable]).filter_map(Term::get_range_mut)
    }

    /// Extends a number's slope through its tails.
    pub(super) fn remove_tail_terms(&mut self, variable: usize) {
        self.terms.retain(|term| term.kind != TermKind::Tail || term.variables != [variable]);
        for range in self.iter_ranges_mut(variable) {
            *range = None;
        }
    }

    /// Makes a number's effect constant outside `low..=high`.
    pub fn clamp_variable(&mut self, variable: usize, low: f64, high: f64) {
        for range in self.iter_ranges_mut(variable) {
            *range = Some(range.map_or((low, high), |(own_low, own_high)| (own_low.max(low), own_high.min(high))));
        }
    }

    pub fn count_terms(&self, kind: TermKind) -> usize {
        self.terms.iter().filter(|term| term.kind == kind).count()
    }

    /// Describes the terms that the model has. `evaluation` is the objective that compares candidates.
    pub(super) fn describe(&self, evaluation: Objective) -> ModelDescription {
        let has_interaction = self.terms.iter().any(|term| term.variables.len() > 1);
        let learned = self.learned.as_ref().filter(|_| self.count_terms(TermKind::Learned) > 0);
        let terms = TermCounts {
            splines: self.count_terms(TermKind::Spline),
            pairs: self.count_terms(TermKind::Pair),
            triples: self.count_terms(TermKind::Triple),
            kernels: self.count_terms(TermKind::Kernel),
        };
        let capacity = match (&self.polynomial, learned.map(|learned| &learned.method)) {
            (Some((degree, _)), _) => BuiltCapacity::Polynomial(*degree),
            (None, Some(LearnedMethod::Graph(_))) => BuiltCapacity::LabelSpreading,
            (None, Some(LearnedMethod::Atoms { .. })) => BuiltCapacity::SparseCodes,
            (None, None) if terms.kernels > 0 => BuiltCapacity::Kernel,
            (None, None) if has_interaction => BuiltCapacity::Pairs,
            (None, None) if terms.splines > 0 => BuiltCapacity::Splines,
            (None, None) => BuiltCapacity::Linear,
        };
        let objective = Objective { link: self.objective.link, ..evaluation };
        ModelDescription { capacity, objective, terms, has_tuned_terms: self.has_tuned_terms }
    }
}
