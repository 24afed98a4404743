//! A fitted mixture of normal distributions.

use std::f64::consts::TAU;

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Mat, MatMut, Par, Side};
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::kernels::{Lanes, dot, share_out, whitened_squares};
use crate::random::Generator;
use crate::rows::{Matrix, map_finite};
use crate::stats::InformationCriterion;
use crate::unsupervised::pick_columns;
use crate::{Error, Result};

/// The form of the components' covariance matrices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Covariance {
    /// Any, for each component its own.
    #[default]
    Full,
    /// Any, but the same for all components.
    Tied,
    /// A variance for each component and feature.
    #[serde(rename = "diag")]
    Diagonal,
    /// One variance for each component.
    Spherical,
}

impl Covariance {
    /// Whether features may be correlated within a component.
    pub fn is_crossed(self) -> bool {
        matches!(self, Self::Full | Self::Tied)
    }

    /// How many numbers [`Mixture::covariances`] holds.
    pub fn length(self, components: usize, width: usize) -> usize {
        match self {
            Self::Full => components * width * width,
            Self::Tied => width * width,
            Self::Diagonal => components * width,
            Self::Spherical => components,
        }
    }

    /// For covariances in this form, the inverses of their lower Cholesky factors, each column after column.
    /// Fails unless they are positive definite.
    pub fn inverse_factors(self, covariances: &[f64], width: usize) -> Result<Vec<f64>> {
        let scale = |variance: &f64| Some(variance.sqrt().recip()).filter(|scale| scale.is_finite());
        let factors = if self.is_crossed() {
            let factors = covariances.chunks_exact(width * width).map(|matrix| inverse_factor(matrix, width));
            factors.collect::<Option<Vec<_>>>().map(|factors| factors.concat())
        } else {
            covariances.iter().map(scale).collect()
        };
        factors.ok_or(Error::Collapsed)
    }

    /// Turns covariances in this form into precisions, or back.
    pub fn invert(self, covariances: &[f64], width: usize) -> Result<Vec<f64>> {
        let size = if self.is_crossed() { width } else { 1 };
        let factors = self.inverse_factors(covariances, width)?;
        let mut precisions = Vec::with_capacity(factors.len());
        for factor in factors.chunks_exact(size * size) {
            let columns = factor.chunks_exact(size);
            precisions.extend(columns.clone().flat_map(|own| columns.clone().map(|other| dot(own, other))));
        }
        Ok(precisions)
    }

    /// The number of free parameters of a mixture.
    pub fn parameters(self, components: usize, width: usize) -> usize {
        let length = self.length(components, width);
        components * (width + 1) - 1 + if self.is_crossed() { length / width * (width + 1) / 2 } else { length }
    }
}

/// A weighted sum of normal distributions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mixture {
    /// The form of the covariances.
    pub form: Covariance,
    /// Each component's probability.
    pub weights: Vec<f64>,
    /// Each component's mean in turn.
    pub means: Vec<f64>,
    /// Each component's matrix, variances or variance in turn, or the one matrix that they share.
    pub covariances: Vec<f64>,
}

/// A [`Mixture`] in the form that scores rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whitened {
    pub(super) means: Vec<f64>,
    /// Each component's inverse Cholesky factor, column after column, or its diagonal. Tied components share one.
    factors: Vec<Vec<f64>>,
    /// Each component's weighted log density at its mean.
    peaks: Vec<f64>,
}

/// Some rows' shares in every component.
pub(super) struct Shares {
    pub lanes: Lanes<f64>,
    /// For each component in turn, a share for each of the padded rows.
    pub table: Vec<f64>,
    pub log_densities: Vec<f64>,
}

impl Shares {
    /// How many rows to take at once.
    pub const ROWS: usize = 256;

    pub fn new() -> Self {
        Self { lanes: Lanes::new(), table: Vec::new(), log_densities: Vec::new() }
    }
}

/// The inverse of a covariance matrix's lower Cholesky factor. Rounding can leave a flat component's matrix a hair
/// short of positive, which a lift far below its variances mends.
fn inverse_factor(covariance: &[f64], width: usize) -> Option<Vec<f64>> {
    let lifted = |lift: f64| {
        Mat::from_fn(width, width, |i, j| covariance[i * width + j] * if i == j { 1.0 + lift } else { 1.0 })
    };
    let cholesky = [0.0, 1e-13, 1e-10].into_iter().find_map(|lift| lifted(lift).llt(Side::Lower).ok())?;
    let mut factor = vec![0.0; width * width];
    invert_lower_triangular(MatMut::from_column_major_slice_mut(&mut factor, width, width), cholesky.L(), Par::Seq);
    Some(factor)
}

impl Mixture {
    /// The number of components.
    pub fn components(&self) -> usize {
        self.weights.len()
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.means.len() / self.components().max(1)
    }

    /// The number of free parameters.
    pub fn parameters(&self) -> usize {
        self.form.parameters(self.components(), self.width())
    }

    /// The Bayesian information criterion on rows of this total weight and mean log density. Lower is better.
    pub fn bic(&self, weight: f64, mean_log_density: f64) -> f64 {
        InformationCriterion::Bic.compute(weight * mean_log_density, self.parameters() as f64, weight)
    }

    /// The distribution of some of the features, in this order.
    pub fn marginal(&self, features: &[usize]) -> Self {
        let width = self.width();
        let covariances = match self.form {
            Covariance::Spherical => self.covariances.clone(),
            Covariance::Diagonal => pick_columns(&self.covariances, width, features),
            Covariance::Full | Covariance::Tied => {
                let lines = self
                    .covariances
                    .chunks_exact(width * width)
                    .flat_map(|matrix| features.iter().map(move |&i| &matrix[i * width..][..width]));
                lines.flat_map(|line| features.iter().map(move |&j| line[j])).collect()
            }
        };
        Self {
            form: self.form,
            weights: self.weights.clone(),
            means: pick_columns(&self.means, width, features),
            covariances,
        }
    }

    /// Factors the covariances. Fails unless they are positive definite.
    pub fn whitened(&self) -> Result<Whitened> {
        let (components, width) = (self.components(), self.width());
        if width == 0
            || self.means.len() != components * width
            || self.covariances.len() != self.form.length(components, width)
        {
            return Err(Error::Shape("the weights, means and covariances of a mixture must match in size".into()));
        }
        let factors = self.form.inverse_factors(&self.covariances, width)?;
        let factors: Vec<Vec<f64>> = match self.form {
            Covariance::Spherical => factors.iter().map(|&scale| vec![scale; width]).collect(),
            form => factors.chunks_exact(form.length(1, width)).map(<[f64]>::to_vec).collect(),
        };
        let peak = |(weight, factor): (&f64, &Vec<f64>)| {
            let diagonal = factor.iter().step_by(if self.form.is_crossed() { width + 1 } else { 1 });
            weight.ln() + diagonal.map(|scale| scale.ln()).sum::<f64>() - 0.5 * width as f64 * TAU.ln()
        };
        let peaks = self.weights.iter().zip(factors.iter().cycle()).map(peak).collect();
        Ok(Whitened { means: self.means.clone(), factors, peaks })
    }

    /// Fills `rows` with draws, one after another, and returns each one's component.
    pub fn draw(&self, rows: &mut [f64], random: &mut Generator) -> Result<Vec<u32>> {
        let (whitened, width) = (self.whitened()?, self.width());
        let choice = WeightedIndex::new(&self.weights)
            .map_err(|cause| Error::Shape(format!("the weights of a mixture: {cause}")))?;
        let draw = |row: &mut [f64]| {
            let component = random.sample(&choice);
            let factor = whitened.factor(component);
            row.fill_with(|| random.sample(StandardNormal));
            if factor.len() == width {
                row.iter_mut().zip(factor).for_each(|(value, scale)| *value /= scale);
            } else {
                // Forward substitution. A call into faer costs more than the solve of one row.
                for (index, column) in factor.chunks_exact(width).enumerate() {
                    let solved = row[index] / column[index];
                    row[index] = solved;
                    for (value, entry) in row[index + 1..].iter_mut().zip(&column[index + 1..]) {
                        *value -= solved * entry;
                    }
                }
            }
            row.iter_mut().zip(whitened.mean(component)).for_each(|(value, mean)| *value += mean);
            component as u32
        };
        Ok(rows.chunks_exact_mut(width).map(draw).collect())
    }
}

impl Whitened {
    pub(super) fn components(&self) -> usize {
        self.peaks.len()
    }

    pub(super) fn width(&self) -> usize {
        self.means.len() / self.components()
    }

    pub(super) fn mean(&self, component: usize) -> &[f64] {
        &self.means[component * self.width()..][..self.width()]
    }

    /// A component's inverse Cholesky factor: the lower triangle, column after column, or only its diagonal.
    fn factor(&self, component: usize) -> &[f64] {
        &self.factors[component % self.factors.len()]
    }

    pub(super) fn share_out(&self, x: Matrix<'_>, shares: &mut Shares) {
        x.load_lanes(&mut shares.lanes);
        let stride = shares.lanes.padded_rows();
        shares.table.resize(self.components() * stride, 0.0);
        shares.log_densities.resize(stride, 0.0);
        for (component, squares) in shares.table.chunks_exact_mut(stride).enumerate() {
            whitened_squares(&shares.lanes, self.mean(component), self.factor(component), squares);
        }
        share_out(&mut shares.table, &self.peaks, &mut shares.log_densities);
    }

    /// Fills `logs` with each row's log density. Fails on NaN or infinity.
    pub fn log_densities_into(&self, x: Matrix<'_>, logs: &mut [f64]) -> Result<()> {
        self.map(x, logs, |shares, logs| logs.copy_from_slice(&shares.log_densities[..logs.len()]))
    }

    /// Fills `probabilities` with each row's shares in the components in turn.
    pub fn probabilities_into(&self, x: Matrix<'_>, probabilities: &mut [f64]) -> Result<()> {
        self.map(x, probabilities, |shares, probabilities| {
            for (row, probabilities) in probabilities.chunks_exact_mut(self.components()).enumerate() {
                let own = shares.table[row..].iter().step_by(shares.lanes.padded_rows());
                probabilities.iter_mut().zip(own).for_each(|(to, &share)| *to = share);
            }
        })
    }

    /// Fills `labels` with each row's most probable component.
    pub fn predict_into(&self, x: Matrix<'_>, labels: &mut [u32]) -> Result<()> {
        self.map(x, labels, |shares, labels| {
            let mut largest = [-1.0; Shares::ROWS];
            for (component, shares) in shares.table.chunks_exact(shares.lanes.padded_rows()).enumerate() {
                for ((label, largest), &share) in labels.iter_mut().zip(&mut largest).zip(shares) {
                    (*label, *largest) = if share > *largest { (component as u32, share) } else { (*label, *largest) };
                }
            }
        })
    }

    fn map<T: Send>(&self, x: Matrix<'_>, outputs: &mut [T], fill: impl Fn(&Shares, &mut [T]) + Sync) -> Result<()> {
        x.check_feature_count(self.width())?;
        let per_row = (outputs.len() / x.row_count().max(1)).max(1);
        map_finite(x, outputs, |x, _, outputs| {
            let (mut shares, mut finite) = (Shares::new(), true);
            for ((_, tile), outputs) in x.iter_tiles(Shares::ROWS).zip(outputs.chunks_mut(Shares::ROWS * per_row)) {
                self.share_out(tile, &mut shares);
                finite &= crate::kernels::all_finite(&shares.log_densities);
                fill(&shares, outputs);
            }
            finite
        })
    }
}
