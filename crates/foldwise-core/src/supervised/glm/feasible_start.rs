//! Initial points for an objective whose loss is finite only where every raw prediction is positive.

use super::{NewtonSolver, Problem};
use crate::rows::Rows;
use crate::supervised::{LeastSquares, Linear};
use crate::{Error, Result};

const SAMPLE_SIZE: usize = 4096;

/// `problem` with a warm start at which the loss of `rows` is finite. Backtracking then keeps it finite.
pub(super) fn add_feasible_start(solver: &NewtonSolver<'_>, rows: &impl Rows, problem: &Problem) -> Result<Problem> {
    solver.validate(rows.shape(), std::slice::from_ref(problem))?;
    for candidate in problem.warm_start.iter().cloned().chain(propose_starts(solver, rows)?) {
        let problem = Problem { warm_start: Some(candidate), ..problem.clone() };
        match solver.compute_gradients(rows, std::slice::from_ref(&problem)) {
            Err(Error::Overflow) => {}
            result => return result.map(|_| problem),
        }
    }
    Err(Error::NoFeasibleStart)
}

/// The best constant or, without an intercept, two approximations of it: by least squares, and with equal
/// coefficients, which is positive wherever the features are.
fn propose_starts(solver: &NewtonSolver<'_>, rows: &impl Rows) -> Result<Vec<Linear>> {
    let feature_count = rows.shape().feature_count();
    let mut sample = rows.sample(SAMPLE_SIZE)?;
    if sample.targets.is_empty() {
        return Err(Error::NoRows);
    }
    solver.objective.validate_targets(&sample.targets)?;
    let constant = solver.objective.compute_constant(sample.block())[0];
    if solver.intercept {
        return Ok(vec![Linear { coefficients: vec![0.0; feature_count], intercepts: vec![constant] }]);
    }
    sample.targets.fill(constant);
    sample.offsets.clear();
    let settings = LeastSquares::default().with_intercept(false);
    let projection = settings.fit_in_memory(&sample.as_memory()).map_err(|_| rows.explain_not_finite())?;
    let mut uniform = Linear { coefficients: vec![1.0; feature_count], intercepts: vec![0.0] };
    let total: f64 = uniform.predict(sample.block().x)?.iter().sum();
    uniform.coefficients.fill(constant * sample.targets.len() as f64 / total);
    Ok(vec![projection.linear().clone(), uniform])
}
