//! How precisely a fit's coefficients are known, and how well it fits for its size.

use super::glm::{GlmModel, HessianForm, HessianPass};
use super::least_squares::{Design, Whitener};
use super::{LeastSquares, Linear, Residuals};
use crate::kernels::{add_scaled, dot};
use crate::loss::Objective;
use crate::rows::{CrossProducts, Memory, Moments, OwnedBlock, Rows, Split};
use crate::stats::{Covariance, InformationCriterion, WaldTest, compute_gcv, express_unshifted};
use crate::{Error, Result};

/// How a model was fitted: to half its summed deviance, plus `ridge / 2` times its squared coefficients.
#[derive(Clone, Copy, Debug)]
pub struct Fitting {
    /// The loss and the link.
    pub objective: Objective,
    /// The intercept, the ridge and the features' precision.
    pub settings: LeastSquares,
    /// Whether a lasso penalty or a sign constraint also chose which features to use.
    pub selected: bool,
}

/// What is known of one coefficient or intercept. Whatever would be wrong is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// Under a ridge this is the posterior deviation, which allows for its bias. Redundant and selected features
    /// have none.
    pub standard_error: Option<f64>,
    /// The ends of the confidence interval.
    pub interval: Option<(f64, f64)>,
    /// For the hypothesis that the term is 0. A penalised fit has none.
    pub p_value: Option<f64>,
}

/// The statistics of a fit of one target. A weight of 2 counts its row twice.
#[derive(Clone, Debug)]
pub struct Inference {
    /// Each output's intercept and then its coefficients.
    pub terms: Vec<Term>,
    /// The sum of the weights.
    pub weight: f64,
    /// The effective number of coefficients, with the intercept but not the dispersion.
    pub degrees_of_freedom: f64,
    /// Twice the summed loss: for squared error, the sum of squared errors.
    pub deviance: f64,
    /// Pearson's estimate where the loss has an estimated dispersion, and otherwise 1.
    pub dispersion: f64,
    /// The log-likelihood, or NaN for the Tweedie loss, whose density has no closed form.
    pub log_likelihood: f64,
}

impl Inference {
    /// The statistics of `linear` on the rows that it was fitted to, with intervals of this `level`, such as 0.95.
    pub fn of(rows: &Memory<'_>, linear: &Linear, fitting: Fitting, level: f64) -> Result<Self> {
        Error::unless(level > 0.0 && level < 1.0, "level", "between 0 and 1", level)?;
        let block = rows.block();
        let objective = fitting.objective;
        objective.validate_differentiable("inference")?;
        block.shape().validate_supervised(objective.output_count())?;
        let mut predictions = linear.predict(block.x)?;
        add_scaled(&mut predictions, 1.0, block.offsets);
        objective.apply_inverse_link(&mut predictions);
        let (errors, degrees_of_freedom) = if fitting.selected {
            (
                vec![None; linear.coefficients.len() + linear.output_count()],
                freedom_of_used(rows, linear, fitting, &predictions)?,
            )
        } else {
            errors_and_freedom(rows, linear, fitting, &predictions)?
        };
        let present = block.find_active_rows();
        let each = |row: &u32| (block.weight(*row as usize), block.targets[*row as usize], *row as usize);
        present.iter().map(each).try_for_each(|(_, target, _)| objective.validate_target(target))?;
        let sum = |of: &dyn Fn(f64, usize) -> f64| {
            present.iter().map(each).map(|(weight, y, row)| weight * of(y, row)).sum::<f64>()
        };
        let weight = sum(&|_, _| 1.0);
        let deviance = if objective.is_least_squares() {
            Residuals::of(rows, linear)?.squares[0]
        } else {
            // A row of weight 0 may have a target outside the loss's domain.
            let active_rows = (present.len() < block.row_count()).then(|| block.gather(&present));
            let active_block = active_rows.as_ref().map_or(block, OwnedBlock::block);
            2.0 * weight * GlmModel::new(objective, linear.clone()).compute_mean_loss(active_block)?
        };
        let residual_freedom = if weight > degrees_of_freedom + 1e-9 { weight - degrees_of_freedom } else { f64::NAN };
        let dispersion = if !objective.has_estimated_dispersion() {
            1.0
        } else if objective.is_least_squares() {
            deviance / residual_freedom
        } else {
            sum(&|y, row| (y - predictions[row]).powi(2) / objective.compute_variance(predictions[row]))
                / residual_freedom
        };
        let log_likelihood = objective.compute_log_likelihood(block, deviance, dispersion).unwrap_or(f64::NAN);
        let test_freedom = if objective.has_estimated_dispersion() { residual_freedom } else { f64::INFINITY };
        let test = WaldTest::new(test_freedom, level);
        let estimates = (0..linear.output_count())
            .flat_map(|i| std::iter::once(&linear.intercepts[i]).chain(linear.output_coefficients(i)));
        let term = |(estimate, error): (&f64, Option<f64>)| {
            let standard_error = error.map(|error| error * dispersion.sqrt()).filter(|error| error.is_finite());
            let tested = standard_error.zip(test);
            let p_value = tested.and_then(|(error, test)| test.compute_p_value(*estimate, error));
            Term {
                standard_error,
                interval: tested.map(|(error, test)| test.compute_interval(*estimate, error)),
                p_value: if fitting.settings.ridge == 0.0 { p_value } else { None },
            }
        };
        let terms = estimates.zip(errors).map(term).collect();
        Ok(Self { terms, weight, degrees_of_freedom, deviance, dispersion, log_likelihood })
    }

    /// Akaike's information criterion.
    pub fn aic(&self) -> f64 {
        InformationCriterion::Aic.compute(self.log_likelihood, self.degrees_of_freedom, self.weight)
    }

    /// The Bayesian information criterion.
    pub fn bic(&self) -> f64 {
        InformationCriterion::Bic.compute(self.log_likelihood, self.degrees_of_freedom, self.weight)
    }

    /// The generalised cross-validation estimate of the mean deviance on new rows.
    pub fn gcv(&self) -> f64 {
        compute_gcv(self.deviance / self.weight, self.degrees_of_freedom, self.weight)
    }
}

/// The degrees of freedom of the same fit on only the features that it uses.
fn freedom_of_used(rows: &Memory<'_>, linear: &Linear, fitting: Fitting, predictions: &[f64]) -> Result<f64> {
    let uses =
        |&feature: &usize| (0..linear.output_count()).any(|output| linear.output_coefficients(output)[feature] != 0.0);
    let used: Vec<usize> = (0..linear.feature_count()).filter(uses).collect();
    if linear.output_count() > 1 {
        // A feature that every class uses has one free coefficient fewer, as the intercepts have.
        let count = |&feature: &usize| {
            (0..linear.output_count()).filter(|&output| linear.output_coefficients(output)[feature] != 0.0).count()
        };
        let free: usize = used.iter().map(count).map(|count| count.min(linear.output_count() - 1)).sum();
        return Ok((free + usize::from(fitting.settings.intercept) * (linear.output_count() - 1)) as f64);
    }
    Ok(errors_and_freedom(&rows.block().select_features(&used).as_memory(), linear, fitting, predictions)?.1)
}

/// Each term's standard error at a dispersion of 1, and the effective degrees of freedom.
fn errors_and_freedom(
    rows: &Memory<'_>,
    linear: &Linear,
    fitting: Fitting,
    predictions: &[f64],
) -> Result<(Vec<Option<f64>>, f64)> {
    let Fitting { objective, settings, .. } = fitting;
    if linear.output_count() > 1 {
        return errors_and_freedom_of_classes(rows, linear, fitting);
    }
    // The expected Hessian is that of least squares with these weights, whose factor is accurate on any columns.
    let compute_weight = |(row, &mean): (usize, &f64)| rows.block().weight(row) * objective.compute_hessian(mean, mean);
    let weights: Vec<f64> = predictions.iter().enumerate().map(compute_weight).collect();
    let rows = Memory::new(rows.block().x).with_weights(&weights)?;
    let moments = Moments::from_rows(&rows)?;
    let design = Design { settings, rows: &rows, moments: &moments, folds: None };
    let (whitener, centres) = (Whitener::from_design(&design)?, design.centres());
    let null = || (0..whitener.null.ncols()).map(|column| whitener.null.col_as_slice(column));
    let size = |direction: &[f64]| direction.iter().zip(&centres).map(|(a, b)| (a * b).abs()).sum::<f64>();
    let spread = (0..whitener.basis.ncols()).map(|column| dot(whitener.basis.col_as_slice(column), &centres).powi(2));
    let known = settings.intercept && null().all(|direction| dot(direction, &centres).abs() <= 1e-8 * size(direction));
    let intercept = known.then(|| (spread.sum::<f64>() + 1.0 / moments.total_weight()).sqrt());
    let variances = whitener.variances();
    let error =
        |(i, variance): (usize, &f64)| (*variance > 0.0 && null().all(|null| null[i] == 0.0)).then(|| variance.sqrt());
    let freedom =
        f64::from(settings.intercept) + whitener.basis.ncols() as f64 - settings.ridge * variances.iter().sum::<f64>();
    Ok((std::iter::once(intercept).chain(variances.iter().enumerate().map(error)).collect(), freedom))
}

/// The same for several classes, whose coefficients are known only as differences from their mean.
fn errors_and_freedom_of_classes(
    rows: &Memory<'_>,
    linear: &Linear,
    fitting: Fitting,
) -> Result<(Vec<Option<f64>>, f64)> {
    let (classes, terms, LeastSquares { intercept, ridge, .. }) =
        (linear.output_count(), 1 + linear.feature_count(), fitting.settings);
    if classes * terms > CrossProducts::MAX_FEATURES {
        return Err(Error::TooWide {
            width: classes * terms,
            limit: CrossProducts::MAX_FEATURES,
            method: "standard errors",
        });
    }
    let origin = if intercept { rows.origin()?.dense } else { vec![0.0; rows.shape().dense_count] };
    let mut hessian = HessianPass::compute_matrices(
        rows,
        fitting.objective,
        HessianForm::Full,
        linear,
        &origin,
        &[Split::EVERY_FOLD],
    )?
    .remove(0);
    let features = || (0..classes * terms).filter(|index| index % terms > 0);
    features().for_each(|index| hessian[(index, index)] += ridge);
    for first in (0..classes * terms).step_by(terms).filter(|_| !intercept) {
        hessian.row_mut(first).fill(0.0);
        hessian.col_mut(first).fill(0.0);
    }
    let covariance = Covariance::from_hessian(hessian.as_ref())?;
    let error = |index: usize| {
        let share = |class: usize| f64::from(class == index / terms) - 1.0 / classes as f64;
        let parts = express_unshifted(index % terms, &origin);
        let of_class = |class| parts.iter().map(move |(term, part)| (class * terms + term, share(class) * part));
        covariance.compute_standard_error(&(0..classes).flat_map(of_class).collect::<Vec<_>>())
    };
    let shrunk = ridge * features().map(|index| covariance.factor.row(index).squared_norm_l2()).sum::<f64>();
    Ok(((0..classes * terms).map(error).collect(), covariance.factor.ncols() as f64 - shrunk))
}
