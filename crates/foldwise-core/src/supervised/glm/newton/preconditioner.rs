//! The penalised Hessian, factorised to map a gradient to a step.

use faer::Mat;

use super::NewtonSolver;
use crate::linalg::Cholesky;
use crate::supervised::glm::HessianForm;

/// The weight of the loss's diagonal against the penalty's. With more features than rows, most eigenvalues equal the
/// penalty, and Jacobi scaling would spread that cluster. This keeps it, and still equilibrates the features' units.
pub(super) const DIAGONAL_DAMPING: f64 = 0.01;

enum Factor {
    Cholesky(Cholesky),
    InverseDiagonal(Vec<f64>),
    /// Under an L1 penalty, each step factorises only the active terms.
    Unfactorised(Mat<f64>),
}

/// An approximate inverse of the objective's Hessian.
pub(super) struct Preconditioner {
    /// One per output, or one for all outputs.
    factors: Vec<Factor>,
    output_count: usize,
    has_intercept: bool,
    /// The leading terms that sum to 0 over the classes at the optimum: all, or under an L1 penalty the intercept.
    centred_term_count: usize,
    pub form: HessianForm,
    /// Whether some feature has a zero on the diagonal, so that no step changes its coefficient.
    pub has_zero_diagonal: bool,
}

impl Preconditioner {
    /// `matrices` is the Hessian of the loss, summed over rows of `total_weight`.
    pub fn new(
        solver: &NewtonSolver<'_>,
        form: HessianForm,
        matrices: &[Mat<f64>],
        total_weight: f64,
        strength: f64,
    ) -> Self {
        let output_count = solver.objective.output_count();
        let penalties = &solver.penalty.diagonal;
        let term_count = 1 + penalties.len();
        let has_l1_penalty = !solver.l1_weights.is_empty();
        let centred_term_count = match output_count {
            1 => 0,
            _ if has_l1_penalty => 1,
            _ => term_count,
        };
        let factorise = |summed: &Mat<f64>| {
            let mut matrix = Mat::from_fn(summed.nrows(), summed.ncols(), |i, j| summed[(i, j)] / total_weight);
            if form == HessianForm::Diagonal {
                let terms = matrix.col_as_slice(0).iter().zip(std::iter::chain(&[0.0], penalties));
                let diagonal = terms.map(|(hessian, penalty)| DIAGONAL_DAMPING * hessian + strength * penalty);
                return Factor::InverseDiagonal(
                    diagonal.map(|value| if value > 0.0 { value.recip() } else { 0.0 }).collect(),
                );
            }
            let intercept_indices: Vec<usize> = (0..matrix.nrows()).step_by(term_count).collect();
            for &index in &intercept_indices {
                let features = matrix.submatrix_mut(index + 1, index + 1, penalties.len(), penalties.len());
                solver.penalty.add_to(strength, features);
            }
            if intercept_indices.len() > 1 {
                regularise_softmax_null_space(&mut matrix, &intercept_indices, centred_term_count);
            }
            if !solver.intercept {
                for &index in &intercept_indices {
                    matrix.row_mut(index).fill(0.0);
                    matrix.col_mut(index).fill(0.0);
                }
            }
            if has_l1_penalty { Factor::Unfactorised(matrix) } else { Factor::Cholesky(Cholesky::new(matrix)) }
        };
        let get_diagonal = |term: usize| matrices[0][(term, if form == HessianForm::Diagonal { 0 } else { term })];
        Self {
            factors: matrices.iter().map(factorise).collect(),
            output_count,
            has_intercept: solver.intercept,
            centred_term_count,
            form,
            has_zero_diagonal: (1..)
                .zip(penalties)
                .any(|(term, penalty)| get_diagonal(term) + strength * penalty == 0.0),
        }
    }

    /// The full Hessian, if it is kept for proximal Newton steps.
    pub fn unfactorised_hessian(&self) -> Option<&Mat<f64>> {
        if let [Factor::Unfactorised(matrix)] = &self.factors[..] { Some(matrix) } else { None }
    }

    /// Multiplies `vector` by the approximate inverse.
    pub fn solve(&self, vector: &mut [f64]) {
        let term_count = vector.len() / self.output_count;
        let factor_size = vector.len() / self.factors.len();
        for (factor, values) in self.factors.iter().zip(vector.chunks_exact_mut(factor_size)) {
            match factor {
                Factor::Cholesky(cholesky) => cholesky.solve(values),
                Factor::Unfactorised(matrix) => Cholesky::new(matrix.clone()).solve(values),
                Factor::InverseDiagonal(inverses) => {
                    for (value, inverse) in values.iter_mut().zip(inverses) {
                        *value *= inverse;
                    }
                }
            }
        }
        if !self.has_intercept {
            for intercept in vector.iter_mut().step_by(term_count) {
                *intercept = 0.0;
            }
        }
        for term in 0..self.centred_term_count {
            let mean = vector[term..].iter().step_by(term_count).sum::<f64>() / self.output_count as f64;
            for value in vector[term..].iter_mut().step_by(term_count) {
                *value -= mean;
            }
        }
    }
}

/// Adding one value to a term of every class changes no probability. Curvature along those directions, for the first
/// `term_count` terms, makes the matrix invertible and changes no other direction.
fn regularise_softmax_null_space(matrix: &mut Mat<f64>, intercept_indices: &[usize], term_count: usize) {
    for term in 0..term_count {
        let trace: f64 = intercept_indices.iter().map(|index| matrix[(index + term, index + term)]).sum();
        let addend = trace / intercept_indices.len().pow(2) as f64;
        for row in intercept_indices {
            for column in intercept_indices {
                matrix[(row + term, column + term)] += addend;
            }
        }
    }
}
