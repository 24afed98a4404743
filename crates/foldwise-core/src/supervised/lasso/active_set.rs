//! Minimises a quadratic plus an elastic-net penalty.
//!
//! Coordinate descent finds the features in use, but crawls when they are correlated. So once it has cost as much as
//! a factorisation would, exact steps on those features take over. The factor is kept for the next problem.

use faer::Mat;

use super::factor::Factor;
use crate::kernels::{add_scaled, dot};
use crate::{Limits, Result, Stop, pool};

/// The smooth part of an objective: `w' gram w / 2 - linear' w + constant / 2`.
pub(in crate::supervised) struct Bowl<'a> {
    pub gram: &'a Mat<f64>,
    pub linear: &'a [f64],
    pub constant: f64,
}

/// The penalty `sum(l1 |w| + l2 w^2 / 2)`, and whether negative coefficients are ruled out.
pub(in crate::supervised) struct Shrinkage {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    pub positive: bool,
}

impl Shrinkage {
    /// The best coefficient for one feature, now at `value`, where the smooth part falls at `slope` and has `bend`.
    #[inline(always)]
    pub fn best(&self, feature: usize, value: f64, slope: f64, bend: f64) -> f64 {
        let pull = slope + bend * value;
        let excess = (if self.positive { pull } else { pull.abs() }) - self.l1[feature];
        if excess > 0.0 && bend > 0.0 { (excess / (bend + self.l2[feature])).copysign(pull) } else { 0.0 }
    }

    /// The duality gap, given the mean squared error.
    pub fn duality_gap(&self, coefficients: &[f64], slopes: &[f64], mut error: f64) -> f64 {
        let (mut share, mut penalty, mut aligned) = (1f64, 0.0, 0.0);
        for (((value, slope), &l1), l2) in coefficients.iter().zip(slopes).zip(&self.l1).zip(&self.l2) {
            let slope = slope - l2 * value;
            let pull = if self.positive { slope } else { slope.abs() };
            if pull > l1 && l1 > 0.0 {
                share = share.min(l1 / pull);
            }
            error += l2 * value * value;
            penalty += l1 * value.abs();
            aligned += value * slope;
        }
        (0.5 * (1.0 - share).powi(2) * error + penalty - share * aligned).max(0.0)
    }
}

/// A solver for problems that share their `gram`, which may grow between them.
#[derive(Default)]
pub(in crate::supervised) struct ActiveSet {
    factor: Factor,
    /// Where the last problem ended, and how steeply its smooth part falls there.
    last: Vec<f64>,
    slopes: Vec<f64>,
}

impl ActiveSet {
    /// Moves `coefficients` to the minimum. Returns why the search ended, and the duality gap.
    pub fn minimise(
        &mut self,
        bowl: &Bowl<'_>,
        shrinkage: &Shrinkage,
        coefficients: &mut [f64],
        limits: Limits,
    ) -> Result<(Stop, f64)> {
        let bends: Vec<f64> = bowl.gram.diagonal().column_vector().iter().copied().collect();
        if self.last != coefficients {
            self.measure(bowl, coefficients);
        }
        let (mut steps, mut spent) = (0, 0);
        let settled = loop {
            if self.is_settled(bowl, shrinkage, &bends, coefficients, limits.tolerance) {
                break true;
            }
            if steps >= limits.max_iterations {
                break false;
            }
            pool::checkpoint()?;
            let used = coefficients.iter().filter(|&&value| value != 0.0).count();
            let sweep_cost = used * coefficients.len();
            if used > 0 && (self.factoring_cost(shrinkage, coefficients).0 <= spent + 16 * sweep_cost || steps > 100) {
                // Until the features in use have moved to this problem's answer, the others' slopes mislead.
                if steps > 0 {
                    self.sweep(bowl, shrinkage, &bends, coefficients, |value| value == 0.0);
                }
                self.step_exactly(bowl, shrinkage, coefficients)?;
                self.measure(bowl, coefficients);
            } else {
                self.sweep(bowl, shrinkage, &bends, coefficients, |_| true);
                spent += sweep_cost;
            }
            steps += 1;
        };
        self.last = coefficients.to_vec();
        let error = bowl.constant - dot(coefficients, bowl.linear) - dot(coefficients, &self.slopes);
        let gap = shrinkage.duality_gap(coefficients, &self.slopes, error);
        Ok((if settled { Stop::Converged { steps } } else { Stop::StepLimit { steps, gap } }, gap))
    }

    /// Must be called before a problem with another `linear`.
    pub fn forget_slopes(&mut self) {
        self.last.clear();
    }

    fn measure(&mut self, bowl: &Bowl<'_>, coefficients: &[f64]) {
        self.slopes = bowl.linear.to_vec();
        for (feature, &value) in coefficients.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            add_scaled(&mut self.slopes, -value, bowl.gram.col_as_slice(feature));
        }
    }

    /// Whether no single feature can move the fit by more than the tolerance, or than rounding does.
    fn is_settled(
        &self,
        bowl: &Bowl<'_>,
        shrinkage: &Shrinkage,
        bends: &[f64],
        values: &[f64],
        tolerance: f64,
    ) -> bool {
        let terms: f64 =
            values.iter().zip(bends).filter(|(value, _)| **value != 0.0).map(|(a, b)| a.abs() * b.sqrt()).sum();
        let limit = (tolerance * bowl.constant.sqrt() + 1e-14 * terms).powi(2);
        (0..values.len())
            .all(|i| (shrinkage.best(i, values[i], self.slopes[i], bends[i]) - values[i]).powi(2) * bends[i] <= limit)
    }

    fn sweep(
        &mut self,
        bowl: &Bowl<'_>,
        shrinkage: &Shrinkage,
        bends: &[f64],
        values: &mut [f64],
        moves: impl Fn(f64) -> bool,
    ) {
        for (feature, value) in values.iter_mut().enumerate().filter(|(_, value)| moves(**value)) {
            let best = shrinkage.best(feature, *value, self.slopes[feature], bends[feature]);
            if best != *value {
                add_scaled(&mut self.slopes, *value - best, bowl.gram.col_as_slice(feature));
                *value = best;
            }
        }
    }

    /// The operations that would bring the factor up to date, and whether that is by starting afresh.
    fn factoring_cost(&self, shrinkage: &Shrinkage, coefficients: &[f64]) -> (usize, bool) {
        let used = coefficients.iter().filter(|&&value| value != 0.0).count();
        let kept = self.factor.members().iter().filter(|&&member| coefficients[member] != 0.0).count();
        let (changes, afresh) = (used + self.factor.members().len() - 2 * kept, 8 + used / 16);
        let updates = changes < afresh && self.factor.has_ridges(&shrinkage.l2);
        (used * used * if updates { changes } else { afresh }, !updates)
    }

    /// Goes to the minimum over the features in use. One whose sign would change stays at zero instead.
    fn step_exactly(&mut self, bowl: &Bowl<'_>, shrinkage: &Shrinkage, values: &mut [f64]) -> Result<()> {
        let mut joining: Vec<bool> = values.iter().map(|&value| value != 0.0).collect();
        if self.factoring_cost(shrinkage, values).1 {
            self.factor = Factor::new(bowl.gram, &shrinkage.l2, (0..values.len()).filter(|&i| joining[i]).collect());
        }
        for place in (0..self.factor.members().len()).rev() {
            if !std::mem::take(&mut joining[self.factor.members()[place]]) {
                self.factor.remove(place);
            }
        }
        (0..values.len()).filter(|&i| joining[i]).for_each(|i| self.factor.insert(bowl.gram, i, shrinkage.l2[i]));

        let pull = |&i: &usize| self.slopes[i] - shrinkage.l2[i] * values[i] - shrinkage.l1[i].copysign(values[i]);
        let mut pulls: Vec<f64> = self.factor.members().iter().map(pull).collect();
        loop {
            pool::checkpoint()?;
            let mut step = pulls.clone();
            self.factor.solve(&mut step);
            let (mut length, mut blocked) = (1.0, None);
            for (place, (&i, step)) in self.factor.members().iter().zip(&step).enumerate() {
                let crosses = values[i].signum() * (values[i] + length * step) < 0.0;
                if crosses && (shrinkage.positive || shrinkage.l1[i] > 0.0) {
                    (length, blocked) = (-values[i] / step, Some(place));
                }
            }
            self.factor.members().iter().zip(&step).for_each(|(&i, step)| values[i] += length * step);
            let Some(place) = blocked else { return Ok(()) };
            values[self.factor.members()[place]] = 0.0;
            self.factor.remove(place);
            pulls.remove(place);
            pulls.iter_mut().for_each(|pull| *pull *= 1.0 - length);
        }
    }
}
