//! The semi-supervised stage. Its features read no target, so no held-out target can leak through them.

use foldwise_core::kernels::dot;
use foldwise_core::rows::{Matrix, Memory, View};
use foldwise_core::unsupervised::{DictionaryLearning, LaplacianEigenmap};

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::Result;
use crate::data::{Frame, NumberProfile, sort_present_values};
use crate::features::{Feature, LearnedFeatures, LearnedMethod};
use crate::workflow::fit::config::SearchConfig;
use crate::workflow::fit::gam::parametric::build_linear_spec;
use crate::workflow::fit::gam::{GamCandidate, Term, TermKind};
use crate::workflow::fit::validation::TrainingData;

/// One in this many of a number's values is clamped at each end.
const TRIM_DIVISOR: usize = 200;
/// An atom is a mean of rows. With fewer rows per atom, it could disclose one.
const MIN_ROWS_PER_ATOM: usize = 20;

/// Proposes graph eigenfunctions (label spreading) and sparse codes, learned from the unlabelled rows.
pub struct UnlabelledStage;

/// A representation, and each of its features' relative prior variance.
struct Representation {
    method: LearnedMethod,
    relative_variances: Vec<f64>,
}

impl SearchStage for UnlabelledStage {
    fn get_progress_label(&self) -> &'static str {
        "learning from unlabelled rows"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let is_enabled = round == 0 && data.config.capacity.is_searched() && !data.all_rows.has_constraints();
        let frame = data.all_rows.unlabelled.as_ref().filter(|_| is_enabled);
        let Some((frame, gam)) = frame.zip(history.get_gam(history.selected_index)) else { return Ok(Vec::new()) };
        let inputs = choose_inputs(data, frame);
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let frame = frame.slice(0..frame.row_count.min(data.config.unlabelled.max_cells / inputs.len()));
        let columns = LearnedFeatures::compute_input_columns(&inputs, &frame);
        let x = View::column_major(&columns, frame.row_count, inputs.len()).into();
        let mut empty_spec = build_linear_spec(data, gam.spec.objective, Some(gam.spec.bases.clone()));
        empty_spec.retain_terms(|_| false);
        let noise_variance = empty_spec.information.recip();
        let add_features = |mut candidate: GamCandidate, representation: &Representation| {
            let features = LearnedFeatures { inputs: inputs.clone(), method: representation.method.clone() };
            candidate.spec.add_term(build_term(&features, &frame, &representation.relative_variances, noise_variance));
            candidate.spec.learned = Some(features);
            candidate
        };
        let graph = fit_graph(x, data.config)?;
        Ok(to_proposals([
            add_features(gam.to_candidate(2), &graph),
            add_features(GamCandidate::new(empty_spec, data), &graph),
            add_features(gam.to_candidate(2), &fit_dictionary(x, data.config)?),
        ]))
    }
}

/// Inputs that each span about 1. Dividing by the standard deviation would inflate a number that is mostly 0.
fn choose_inputs(data: &TrainingData<'_>, frame: &Frame<'_>) -> Vec<Feature> {
    let mut inputs = Vec::new();
    for (variable, (description, values)) in data.variables().iter().zip(&frame.values).enumerate() {
        let sorted = sort_present_values(values);
        if description.level_count().is_some() {
            let frequencies = data.config.unlabelled.min_level_frequency..1.0;
            let runs = sorted.chunk_by(|a, b| a == b);
            let frequent = runs.filter(|run| frequencies.contains(&(run.len() as f64 / frame.row_count as f64)));
            inputs.extend(frequent.map(|run| Feature::Level { variable, level: run[0] as usize, value: 0.5 }));
            continue;
        }
        let trimmed_count = sorted.len() / TRIM_DIVISOR;
        let NumberProfile { mean, min, max, .. } =
            NumberProfile::from_values(&sorted[trimmed_count..sorted.len() - trimmed_count]);
        if min < max {
            inputs.push(Feature::Number { variable, center: mean, scale: max - min, range: Some((min, max)) });
        }
    }
    inputs
}

fn fit_graph(x: Matrix<'_>, config: &SearchConfig) -> Result<Representation> {
    let function_count = (x.row_count() / 8).clamp(1, config.unlabelled.max_eigenfunctions);
    let functions = LaplacianEigenmap::new(function_count).with_seed(config.seed).fit(&x)?;
    let laplacian_eigenvalues: Vec<f64> = functions.smoothness().iter().map(|value| (1.0 - value).max(0.0)).collect();
    let regulariser = config.unlabelled.min_prior_ratio * laplacian_eigenvalues.iter().copied().fold(1e-6, f64::max);
    let relative_variances = laplacian_eigenvalues.iter().map(|value| regulariser / (regulariser + value)).collect();
    Ok(Representation { method: LearnedMethod::Graph(functions), relative_variances })
}

fn fit_dictionary(x: Matrix<'_>, config: &SearchConfig) -> Result<Representation> {
    let rows = Memory::new(x);
    let atom_count =
        (2 * x.feature_count()).min(x.row_count() / MIN_ROWS_PER_ATOM).clamp(1, config.unlabelled.max_atoms);
    let threshold = DictionaryLearning::usual_alpha(&rows)?;
    let learner = DictionaryLearning::new(atom_count, threshold).with_seed(config.seed).with_tolerance(Some(1e-3));
    let method = LearnedMethod::Atoms { atoms: learner.fit(&rows)?.atoms, threshold };
    Ok(Representation { method, relative_variances: vec![1.0; 2 * atom_count] })
}

/// The learned features as one term, whose prior variance over the rows starts at four times `noise_variance`.
fn build_term(features: &LearnedFeatures, frame: &Frame<'_>, relative_variances: &[f64], noise_variance: f64) -> Term {
    let rows = frame.slice(0..frame.row_count.min(512));
    let squares: Vec<f64> = features.compute_features(&rows).iter().map(|value| value * value).collect();
    let total: f64 = squares.chunks_exact(relative_variances.len()).map(|row| dot(row, relative_variances)).sum();
    let unit_variance = (total / rows.row_count as f64).max(1e-6);
    let features = (0..).map(Feature::Learned).zip(relative_variances.iter().copied()).collect();
    Term::new(TermKind::Learned, Vec::new(), features, 4.0 * noise_variance / unit_variance)
}
