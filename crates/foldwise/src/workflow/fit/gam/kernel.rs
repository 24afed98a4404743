//! A smooth function of several variables, as Nyström features of an RBF kernel.

use faer::{Mat, MatRef};
use foldwise_core::linalg::{compute_eigendecomposition, matmul};
use foldwise_core::rows::{Memory, View};
use foldwise_core::unsupervised::KMeans;

use super::eigenbasis::compute_principal_functions;
use super::{GamCandidate, Term, TermKind, TunedGam};
use crate::Result;
use crate::features::{Encoding, Factor, Feature, Landmarks};
use crate::workflow::fit::validation::TrainingData;

/// The most rows that the landmarks are computed from.
const MAX_ROW_COUNT: usize = 4096;
const FUNCTIONS_PER_CATEGORICAL: usize = 3;
const KERNEL_JITTER: f64 = 1e-6;

/// `gam` plus a kernel term in `variables`, strongest first. It is `None` if there are too few distinct rows.
pub fn add_kernel_term(gam: &TunedGam, variables: &[usize], data: &TrainingData<'_>) -> Result<Option<GamCandidate>> {
    let config = &data.config.kernel;
    let coordinates = choose_coordinates(gam, variables, data);
    let frame = data.sample.frame.slice(0..data.row_count().min(MAX_ROW_COUNT));
    let row_count = frame.row_count;
    let cluster_count = (row_count / (2 * config.min_rows_per_center)).min(config.max_centers);
    if cluster_count < 2 || coordinates.is_empty() {
        return Ok(None);
    }
    let dense = coordinates.iter().map(|(factor, _)| Feature::Product(vec![*factor])).collect();
    let encoding = Encoding { dense, ..Encoding::default() }.with_axes(gam.spec.bases.iter().map(|basis| &basis.axis));
    let mut points = encoding.compute_dense_columns(&frame);
    for (column, (_, scale)) in points.chunks_exact_mut(row_count).zip(&coordinates) {
        for value in column {
            *value *= scale;
        }
    }
    let k_means = KMeans::new(cluster_count).with_seed(data.config.seed).with_steps(5);
    let clusters = k_means.fit(&Memory::new(View::column_major(&points, row_count, coordinates.len()).into()))?;
    let is_large_enough = |&cluster: &usize| clusters.weights[cluster] >= config.min_rows_per_center as f64;
    let centers: Vec<Vec<f64>> =
        (0..cluster_count).filter(is_large_enough).map(|cluster| clusters.centres.centre(cluster).to_vec()).collect();
    let center_count = centers.len();
    if center_count < 2 {
        return Ok(None);
    }
    let center_matrix = Mat::from_fn(center_count, coordinates.len(), |i, j| centers[i][j]);
    let mut landmarks = Landmarks { coordinates, centers, projections: Vec::new() };

    // Whitening by the centers' kernel matrix makes the prior isotropic. It is then diagonalised as a spline's is.
    let (eigenvalues, eigenvectors) =
        compute_eigendecomposition(landmarks.compute_rbf_kernel(center_matrix.as_ref()).as_ref())?;
    let whitening = Mat::from_fn(center_count, center_count, |i, j| {
        eigenvectors[(i, j)] / (eigenvalues[j].max(0.0) + KERNEL_JITTER).sqrt()
    });
    let kernel =
        landmarks.compute_rbf_kernel(MatRef::from_column_major_slice(&points, row_count, center_matrix.ncols()));
    let second_moments = matmul(kernel.transpose(), kernel.as_ref()) * faer::Scale((row_count as f64).recip());
    let means: Vec<f64> = kernel.col_iter().map(|column| column.sum() / row_count as f64).collect();
    let principal = compute_principal_functions(&whitening, &means, &second_moments)?;
    if principal.functions.is_empty() {
        return Ok(None);
    }
    landmarks.projections = principal.functions;
    let mut candidate = gam.to_candidate(1);
    candidate.spec.landmarks = Some(landmarks);
    let features = (0..).map(Feature::Kernel).zip(principal.variance_fractions).collect();
    candidate.spec.add_term(Term::new(TermKind::Kernel, Vec::new(), features, 0.3 / gam.spec.information));
    Ok(Some(candidate))
}

/// Each coordinate's basis function and scale. A variable's variance is proportional to its importance.
fn choose_coordinates(gam: &TunedGam, variables: &[usize], data: &TrainingData<'_>) -> Vec<(Factor, f64)> {
    let importances = gam.estimate_importances(data.variables().len());
    let mut weighted_factors: Vec<(Factor, f64)> = Vec::new();
    for &variable in variables {
        // A number's leading function is close to its rank, so that outliers stay near some center.
        let basis = &gam.spec.bases[variable];
        let functions =
            basis.penalised_functions().take(if basis.is_numeric() { 1 } else { FUNCTIONS_PER_CATEGORICAL });
        let importance = importances[variable].max(1e-3 * importances[variables[0]]).max(1e-100);
        let weight = importance / functions.len() as f64;
        weighted_factors.extend(functions.map(|function| (Factor(variable, function), weight)));
    }
    let total_weight: f64 = weighted_factors.iter().map(|(_, weight)| weight).sum();
    let to_scale = |weight: f64| (data.config.kernel.total_variance * weight / total_weight).sqrt();
    weighted_factors.into_iter().map(|(factor, weight)| (factor, to_scale(weight))).collect()
}
