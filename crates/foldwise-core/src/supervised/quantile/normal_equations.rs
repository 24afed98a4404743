//! The Newton system of the interior-point method, reduced to the terms or to the data rows.
//!
//! With a positive diagonal `D`, the system is `dual_step = D * (goals - A * term_step)` and
//! `A' * (duals + dual_step) = 0`.

use std::ops::Range;

use faer::Mat;

use super::interior_point::map_slices;
use super::program::LinearProgram;
use crate::kernels::{add_scaled, dispatch, sum};
use crate::linalg::Cholesky;
use crate::rows::{Block, CrossProducts, Matrix, OwnedSparse, Tile, fold_in_order};
use crate::{Error, Result, pool};

/// The fewest matrix entries per task of a Gram matrix.
const MIN_VALUES_PER_TASK: usize = 1 << 14;

/// A solution of the Newton system.
pub(super) struct NewtonStep {
    pub terms: Vec<f64>,
    /// `A * terms`.
    pub predictions: Vec<f64>,
    pub duals: Vec<f64>,
}

/// The unknowns that the normal equations are written in.
enum Form {
    /// `A' D A`, with a row per term.
    Terms,
    /// By the Woodbury identity, a matrix with a row per data row. It needs a penalty on all terms but the constant.
    DataRows { transposed_sparse: Option<OwnedSparse> },
}

/// The smaller form of a program's normal equations.
pub(super) struct NormalEquations<'a> {
    program: &'a LinearProgram,
    form: Form,
}

/// [`NormalEquations`] factorised for one diagonal.
pub(super) struct Factorisation<'a> {
    equations: &'a NormalEquations<'a>,
    diagonal: &'a [f64],
    cholesky: Cholesky,
    /// For [`Form::DataRows`], each term's inverse diagonal value.
    term_variances: Vec<f64>,
}

impl<'a> NormalEquations<'a> {
    pub fn new(program: &'a LinearProgram) -> Result<Self> {
        let row_count = program.data_row_count();
        let term_count = program.term_count();
        let has_penalty = program.free_term_count() < term_count;
        let is_wide = has_penalty && row_count < term_count;
        let limit = CrossProducts::MAX_FEATURES;
        if (if is_wide { row_count } else { term_count }) > limit {
            return Err(Error::TooWide { width: term_count, limit, method: "quantile regression on this many rows" });
        }
        if !is_wide {
            return Ok(Self { program, form: Form::Terms });
        }
        let all_rows = Vec::from_iter(0..row_count as u32);
        let transposed_sparse = program.matrix().sparse().map(|sparse| sparse.transposed(&all_rows));
        Ok(Self { program, form: Form::DataRows { transposed_sparse } })
    }

    /// Factorises the system whose `D` has the values `diagonal`. A singular one needs the jitter.
    pub fn factorise<'b>(&'b self, diagonal: &'b [f64], has_jitter: bool) -> Result<Factorisation<'b>> {
        let program = self.program;
        let (data_diagonal, penalty_diagonal) = diagonal.split_at(program.data_row_count());
        let mut term_variances = Vec::new();
        let matrix = match &self.form {
            Form::Terms => {
                let mut matrix = compute_gram(program.matrix(), data_diagonal)?;
                for (term, value) in (program.free_term_count()..).zip(penalty_diagonal) {
                    matrix[(term, term)] += value;
                }
                matrix
            }
            Form::DataRows { transposed_sparse } => {
                // Any variance of the constant gives the same step. The largest keeps the matrix well conditioned.
                let variances = map_slices!(value = penalty_diagonal => value.recip());
                term_variances = vec![variances.iter().copied().fold(0.0, f64::max); program.free_term_count()];
                term_variances.extend(variances);
                let (dense_variances, sparse_variances) = term_variances.split_at(program.dense().width());
                let mut matrix = compute_gram(program.dense().view().transposed().into(), dense_variances)?;
                if let Some(sparse) = transposed_sparse {
                    matrix += compute_gram(sparse.view().into(), sparse_variances)?;
                }
                for (row, value) in data_diagonal.iter().enumerate() {
                    matrix[(row, row)] += value.recip();
                }
                matrix
            }
        };
        let cholesky = if has_jitter { Cholesky::new(matrix) } else { Cholesky::without_jitter(matrix) };
        Ok(Factorisation { equations: self, diagonal, cholesky, term_variances })
    }
}

impl Factorisation<'_> {
    /// The largest factor by which correlation inflates an unknown's variance, for a program in [`Form::Terms`].
    pub fn compute_variance_inflation(&self) -> Option<f64> {
        matches!(self.equations.form, Form::Terms).then(|| self.cholesky.find_min_pivot().recip())
    }

    pub fn solve(&self, goals: &[f64], duals: &[f64]) -> Result<NewtonStep> {
        match self.equations.form {
            Form::Terms => self.solve_for_terms(goals, duals),
            Form::DataRows { .. } => self.solve_for_data_rows(goals, duals),
        }
    }

    /// As [`Self::solve`], with one round of iterative refinement.
    pub fn solve_refined(&self, goals: &[f64], duals: &[f64]) -> Result<NewtonStep> {
        let mut step = self.solve(goals, duals)?;
        let errors = map_slices!(
            goal = goals, prediction = step.predictions, dual_step = step.duals, weight = self.diagonal
            => goal - prediction - dual_step / weight
        );
        let correction = self.solve(&errors, &map_slices!(dual = duals, dual_step = step.duals => dual + dual_step))?;
        add_scaled(&mut step.terms, 1.0, &correction.terms);
        add_scaled(&mut step.predictions, 1.0, &correction.predictions);
        add_scaled(&mut step.duals, 1.0, &correction.duals);
        Ok(step)
    }

    fn solve_for_terms(&self, goals: &[f64], duals: &[f64]) -> Result<NewtonStep> {
        let program = self.equations.program;
        let factors = map_slices!(weight = self.diagonal, goal = goals, dual = duals => weight * goal + dual);
        let mut terms = program.multiply_transposed(&factors)?;
        self.cholesky.solve(&mut terms);
        let predictions = program.multiply(&terms)?;
        let duals = map_slices!(weight = self.diagonal, goal = goals, change = predictions => weight * (goal - change));
        Ok(NewtonStep { terms, predictions, duals })
    }

    fn solve_for_data_rows(&self, goals: &[f64], duals: &[f64]) -> Result<NewtonStep> {
        let program = self.equations.program;
        let free_count = program.free_term_count();
        let (data_goals, penalty_goals) = goals.split_at(program.data_row_count());
        let compute_terms = |infeasibility: &[f64]| {
            let mut terms = map_slices!(value = infeasibility, variance = self.term_variances => value * variance);
            add_scaled(&mut terms[free_count..], 1.0, penalty_goals);
            terms
        };
        let mut infeasibility = program.multiply_transposed(duals)?;
        let predictions = program.multiply(&compute_terms(&infeasibility))?;
        let mut dual_step = map_slices!(goal = data_goals, prediction = predictions => goal - prediction);
        self.cholesky.solve(&mut dual_step);
        let mut intercept_step = 0.0;
        if free_count > 0 {
            // The intercept is the Lagrange multiplier that makes the duals of the data rows sum to 0.
            let mut response = vec![1.0; dual_step.len()];
            self.cholesky.solve(&mut response);
            intercept_step = (sum(&dual_step) + infeasibility[0]) / sum(&response);
            add_scaled(&mut dual_step, -intercept_step, &response);
        }
        add_scaled(&mut infeasibility, 1.0, &program.multiply_transposed(&dual_step)?);
        let mut terms = compute_terms(&infeasibility);
        terms[..free_count].fill(intercept_step);
        dual_step.extend(infeasibility[free_count..].iter().map(|value| -value));
        Ok(NewtonStep { predictions: program.multiply(&terms)?, terms, duals: dual_step })
    }
}

/// `x' * diag(weights) * x`.
fn compute_gram(x: Matrix<'_>, weights: &[f64]) -> Result<Mat<f64>> {
    let shape = Block::new(x).shape();
    let origin = vec![0.0; shape.dense_count];
    let aggregate = |rows: Range<usize>| -> Result<CrossProducts> {
        let mut sums = CrossProducts::new(shape, 0);
        let indices = Vec::from_iter(rows.start as u32..rows.end as u32);
        let mut tile = Tile::new(x, &origin, 0);
        for (indices, weights) in indices.chunks(Tile::MAX_ROWS).zip(weights[rows].chunks(Tile::MAX_ROWS)) {
            pool::checkpoint()?;
            tile.load(indices);
            sums.add(&mut tile, Some(weights));
        }
        Ok(sums)
    };
    let grain = (CrossProducts::grain(shape, 1) / 2).max(MIN_VALUES_PER_TASK / shape.cells_per_row());
    let sums = fold_in_order(shape.row_count, grain, &aggregate, &|sums, later| sums.merge(&later))?;
    // The first row and column belong to the tile's constant.
    Ok(sums.to_matrix().submatrix(1, 1, shape.feature_count(), shape.feature_count()).to_owned())
}
