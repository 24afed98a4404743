//! The elastic net on wide rows. It is solved on the few features that are likely to be used, and then checked
//! against all the others, for several strengths in one product.

use faer::Mat;

use super::{ActiveSet, Bowl, ElasticNet, PathPoint, Shrinkage};
use crate::kernels::{Panel, add_scaled, dot};
use crate::rows::Block;
use crate::rows::Split;
use crate::supervised::columns::Columns;
use crate::{Error, Limits, Result, Stop, pool};

/// Strengths that are checked together: one vector's worth.
const BATCH: usize = 8;
/// Features whose cross-products are formed together: as many as the registers hold.
const JOINING: usize = 24;

/// One split's rows, and the features that it works on.
pub(super) struct Fold<'a> {
    all: &'a Columns,
    intercept: bool,
    /// Each row's share of the training weight, that share's square root, and its share of the held-out weight.
    shares: Vec<f64>,
    roots: Vec<f64>,
    held_out: Vec<f64>,
    target_mean: f64,
    /// The targets less their mean.
    targets: Vec<f64>,
    /// The working features, their columns times `roots`, their means, and their products with the target.
    features: Vec<usize>,
    working: Vec<bool>,
    columns: Columns,
    means: Vec<f64>,
    linear: Vec<f64>,
    /// Their cross-products, until those cost more than they save.
    gram: Option<Mat<f64>>,
    solver: ActiveSet,
}

impl<'a> Fold<'a> {
    pub fn new(all: &'a Columns, rows: Block<'_>, target: usize, split: &Split, intercept: bool) -> Result<Self> {
        let shares_of = |folds: &[u16]| {
            let weights = rows.compute_fold_weights(folds, &rows.find_active_rows());
            let total: f64 = weights.iter().sum();
            weights.into_iter().map(|weight| weight / total).collect::<Vec<_>>()
        };
        let shares = shares_of(&split.train);
        if shares[0].is_nan() {
            return Err(Error::NoRows);
        }
        let mut targets: Vec<f64> =
            rows.compute_adjusted_targets()[target..].iter().step_by(rows.shape().target_count).copied().collect();
        // Measured from the first, a constant target's mean is exactly that constant.
        let offsets = targets.iter().zip(&shares).map(|(value, share)| share * (value - targets[0]));
        let target_mean = if intercept { targets[0] + offsets.sum::<f64>() } else { 0.0 };
        targets.iter_mut().for_each(|value| *value -= target_mean);
        Ok(Self {
            all,
            intercept,
            roots: shares.iter().map(|share| share.sqrt()).collect(),
            shares,
            held_out: shares_of(&split.held_out),
            target_mean,
            targets,
            features: Vec::new(),
            working: vec![false; all.origin().len()],
            columns: all.empty(),
            means: Vec::new(),
            linear: Vec::new(),
            gram: Some(Mat::new()),
            solver: ActiveSet::default(),
        })
    }

    /// Each feature's mean product with the target.
    pub fn first_slopes(&self) -> Vec<f64> {
        self.slopes(std::slice::from_ref(&self.targets)).padded().to_vec()
    }

    /// Each feature's mean product with each of these residuals.
    fn slopes(&self, residuals: &[Vec<f64>]) -> Panel {
        self.all.products(&Panel::from_fn(self.shares.len(), residuals.len(), |i, j| self.shares[i] * residuals[j][i]))
    }

    pub fn path(mut self, net: &ElasticNet, strengths: &[f64]) -> Result<Vec<PathPoint>> {
        let pull = |slope: f64| if net.positive { slope } else { slope.abs() };
        let mut pulls: Vec<f64> = self.first_slopes().into_iter().map(pull).collect();
        let (mut path, mut coefficients) = (Vec::<PathPoint>::new(), Vec::new());
        let mut batch_size = BATCH;
        while path.len() < strengths.len() {
            let batch = &strengths[path.len()..strengths.len().min(path.len() + batch_size)];
            let weakest = batch.iter().copied().fold(f64::INFINITY, f64::min);
            self.admit(&pulls, net.l1_ratio * weakest)?;
            coefficients.resize(self.features.len(), 0.0);
            let (mut points, mut residuals, mut solutions) = (Vec::new(), Vec::new(), Vec::new());
            for &strength in batch {
                let (point, errors) = self.solve(net, strength, &mut coefficients)?;
                points.push(point);
                residuals.push(errors);
                solutions.push(coefficients.clone());
            }
            let (slopes, outside) = (self.slopes(&residuals), (0..pulls.len()).filter(|&i| !self.working[i]));
            let mut sound = batch.len();
            for row in outside.clone().map(|feature| slopes.row(feature)) {
                let breaches = |(&slope, strength): (&f64, &f64)| pull(slope) > net.l1_ratio * strength * (1.0 + 1e-10);
                sound = row[..sound].iter().zip(batch).position(breaches).unwrap_or(sound);
            }
            // Next come the features that were wrongly left out, or else those that are nearest to joining.
            let from = sound.min(batch.len() - 1);
            outside.for_each(|i| pulls[i] = slopes.row(i)[from..].iter().copied().map(pull).fold(f64::MIN, f64::max));
            coefficients = solutions.swap_remove(from);
            batch_size = if sound == 0 { 1 } else { BATCH };
            path.extend(points.into_iter().take(sound));
        }
        Ok(path)
    }

    /// Adds the features that pull hardest, of those above `threshold`, and at most doubles the working set.
    fn admit(&mut self, pulls: &[f64], threshold: f64) -> Result<()> {
        let mut joining: Vec<usize> = (0..pulls.len()).filter(|&i| !self.working[i] && pulls[i] > threshold).collect();
        joining.sort_by(|&a, &b| pulls[b].total_cmp(&pulls[a]));
        joining.truncate(self.features.len().max(4 * JOINING));
        // A sweep costs a column's stored values per feature on the residuals, and the set's size on cross-products.
        let stored =
            self.columns.transposed().sparse().map(|columns| columns.entry_count() / columns.row_count().max(1));
        let widest = stored.map_or(4096, |stored| (32 * stored).clamp(512, 4096));
        self.gram.take_if(|_| self.features.len() + joining.len() > widest);
        let weighted: Vec<f64> = self.targets.iter().zip(&self.roots).map(|(target, root)| target * root).collect();
        for group in joining.chunks(JOINING) {
            pool::checkpoint()?;
            for &feature in group {
                let place = self.features.len();
                self.features.push(feature);
                self.working[feature] = true;
                self.columns.push_scaled(self.all, feature, &self.roots);
                self.means.push(if self.intercept { self.columns.dot(place, &self.roots) } else { 0.0 });
                self.linear.push(self.columns.dot(place, &weighted));
            }
            self.extend_gram();
        }
        Ok(())
    }

    fn extend_gram(&mut self) {
        let Some(mut gram) = self.gram.take() else { return };
        let (known, size) = (gram.ncols(), self.features.len());
        let mut centred = Panel::zeros(self.roots.len(), size - known);
        for place in known..size {
            let mut column: Vec<f64> = self.roots.iter().map(|root| -root * self.means[place]).collect();
            self.columns.add_to(place, 1.0, &mut column);
            centred.write_column(place - known, &column);
        }
        let products = self.columns.products(&centred);
        gram.reserve(size.next_power_of_two() + 8, size.next_power_of_two());
        gram.resize_with(size, size, |i, j| products.row(i.min(j))[i.max(j) - known]);
        (known..size).filter(|&place| self.bend(place) == 0.0).for_each(|place| gram[(place, place)] = 0.0);
        self.gram = Some(gram);
    }

    /// A working feature's variance, and exactly 0 if it is constant on the training rows.
    fn bend(&self, place: usize) -> f64 {
        let square = self.columns.square(place);
        Some(square - self.means[place].powi(2)).filter(|&variance| variance > 1e-13 * square).unwrap_or(0.0)
    }

    /// The best fit on the working features, and its residuals on all rows.
    fn solve(&mut self, net: &ElasticNet, strength: f64, coefficients: &mut [f64]) -> Result<(PathPoint, Vec<f64>)> {
        let shrinkage = net.shrinkage(strength, &vec![1.0; coefficients.len()]);
        let mean_square =
            |shares: &[f64], values: &[f64]| shares.iter().zip(values).map(|(a, b)| a * b * b).sum::<f64>();
        let constant = mean_square(&self.shares, &self.targets);
        let (stop, duality_gap) = match &self.gram {
            Some(gram) => self.solver.minimise(
                &Bowl { gram, linear: &self.linear, constant },
                &shrinkage,
                coefficients,
                net.limits,
            )?,
            None => self.descend(&shrinkage, coefficients, net.limits)?,
        };
        let used: Vec<(usize, f64)> = self
            .features
            .iter()
            .copied()
            .zip(coefficients.iter().copied())
            .filter(|&(_, value)| value != 0.0)
            .collect();
        let offset = dot(coefficients, &self.means);
        let mut residuals: Vec<f64> = self.targets.iter().map(|target| target + offset).collect();
        used.iter().for_each(|&(feature, value)| self.all.add_to(feature, -value, &mut residuals));
        let shift: f64 = used.iter().map(|&(feature, value)| value * self.all.origin()[feature]).sum();
        let (intercept, held_out_error) = (self.target_mean - offset - shift, mean_square(&self.held_out, &residuals));
        Ok((PathPoint { used, intercept, held_out_error, duality_gap, stop }, residuals))
    }

    /// Coordinate descent on the residuals, for working sets too large for cross-products.
    fn descend(&self, shrinkage: &Shrinkage, coefficients: &mut [f64], limits: Limits) -> Result<(Stop, f64)> {
        let bends: Vec<f64> = (0..coefficients.len()).map(|place| self.bend(place)).collect();
        // The columns stay uncentred, so the true residuals are these plus `offset` times the roots.
        let mut residuals: Vec<f64> =
            self.targets.iter().zip(&self.roots).map(|(target, root)| target * root).collect();
        let limit = limits.tolerance.max(1e-14).powi(2) * dot(&residuals, &residuals);
        coefficients.iter().enumerate().for_each(|(place, value)| self.columns.add_to(place, -value, &mut residuals));
        let mut offset = dot(coefficients, &self.means);
        let (mut steps, mut whole_sweep, mut slopes) = (0, true, vec![0.0; coefficients.len()]);
        let settled = loop {
            pool::checkpoint()?;
            let mut largest_move = 0f64;
            for (place, value) in coefficients.iter_mut().enumerate().filter(|(_, value)| whole_sweep || **value != 0.0)
            {
                slopes[place] = self.columns.dot(place, &residuals) + offset * self.means[place];
                let change = shrinkage.best(place, *value, slopes[place], bends[place]) - *value;
                if change != 0.0 {
                    self.columns.add_to(place, -change, &mut residuals);
                    *value += change;
                    offset += change * self.means[place];
                    largest_move = largest_move.max(change * change * bends[place]);
                }
            }
            steps += 1;
            if (whole_sweep && largest_move <= limit) || steps >= limits.max_iterations.saturating_mul(10) {
                break largest_move <= limit;
            }
            whole_sweep = largest_move <= limit || steps % 10 == 0;
        };
        add_scaled(&mut residuals, offset, &self.roots);
        let gap = shrinkage.duality_gap(coefficients, &slopes, dot(&residuals, &residuals));
        let steps = steps.div_ceil(10);
        Ok((if settled { Stop::Converged { steps } } else { Stop::StepLimit { steps, gap } }, gap))
    }
}
