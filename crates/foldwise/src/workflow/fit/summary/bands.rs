//! Pointwise 95% credible bands of main effects, from the Laplace approximation of the posterior.

use faer::Mat;
use foldwise_core::linalg::matmul;
use foldwise_core::stats::compute_critical_value;
use foldwise_core::supervised::glm::HessianBlocks;

use crate::Result;
use crate::data::Frame;
use crate::features::{Encoding, clamp_targets};
use crate::workflow::fit::validation::{FitData, LinearFit};

/// The most rows and cells that the Hessian is computed from.
const MAX_ROW_COUNT: usize = 8192;
const MAX_CELL_COUNT: usize = 1 << 22;

pub struct Posterior<'a> {
    encoding: &'a Encoding,
    feature_variables: Vec<Vec<usize>>,
    /// Each feature's mean over the rows.
    feature_means: Vec<f64>,
    /// For each output, over the intercept and the features.
    covariances: Vec<Mat<f64>>,
}

impl<'a> Posterior<'a> {
    /// `fit` must be fitted to all rows of `data`.
    pub fn new(data: &FitData<'_>, fit: &'a LinearFit) -> Result<Self> {
        let encoding = &fit.encoding;
        let sample =
            data.sample.select_rows(MAX_ROW_COUNT.min(MAX_CELL_COUNT / encoding.feature_count().max(1)), |_| true);
        let mut design = encoding.encode_rows(&sample.frame, &sample.metadata);
        clamp_targets(&mut design.targets, fit.get_min_target());
        let hessian = HessianBlocks::compute(
            &design.as_memory(),
            fit.objective,
            &fit.linear,
            &data.splitter.get_full_split().train,
        )?;
        let jitter = 1e-9 * hessian.matrices[0][(0, 0)];
        let penalties: Vec<f64> =
            fit.l2_weights.iter().map(|weight| (fit.strength * hessian.total_weight * weight).max(jitter)).collect();
        let dispersion = match data.objective.class_count() {
            Some(_) => 1.0,
            None => 2.0 * fit.training_loss.loss / fit.training_loss.weight,
        };
        let scale = faer::Scale(dispersion * hessian.total_weight / data.sample.population_size() as f64);
        let covariances = hessian
            .matrices
            .iter()
            .map(|matrix| hessian.factorise(matrix, &penalties).compute_inverse() * scale)
            .collect();

        let mut feature_means = vec![0.0; encoding.feature_count()];
        let row_weight = (sample.row_count() as f64).recip();
        for row in 0..sample.row_count() {
            foldwise_core::kernels::add_scaled(
                &mut feature_means[..encoding.dense.len()],
                row_weight,
                &design.dense.row(row)[..encoding.dense.len()],
            );
            for &feature in design.sparse.iter().flat_map(|sparse| sparse.view().row(row).0) {
                feature_means[encoding.dense.len() + feature as usize] += row_weight;
            }
        }
        Ok(Self { encoding, feature_variables: encoding.list_feature_variables(), feature_means, covariances })
    }

    /// For each of `outputs`, the half-width of the band of the centred main effect of `variable` in each row of `grid`.
    pub fn compute_margins(&self, variable: usize, grid: &Frame<'_>, outputs: &[usize]) -> Result<Vec<Vec<f64>>> {
        let features: Vec<usize> = (0..self.feature_variables.len())
            .filter(|&feature| self.feature_variables[feature] == [variable])
            .collect();
        let mut centred = Mat::zeros(grid.row_count, features.len());
        self.encoding.for_each_block(grid, |x, start| {
            for row in 0..x.row_count() {
                for (column, &feature) in features.iter().enumerate() {
                    let value = match feature.checked_sub(x.dense_count()) {
                        None => x.get(row, feature),
                        Some(index) => {
                            f64::from(x.sparse().is_some_and(|sparse| sparse.row(row).0.contains(&(index as u32))))
                        }
                    };
                    centred[(start + row, column)] = value - self.feature_means[feature];
                }
            }
            Ok(())
        })?;
        let compute_output = |&output: &usize| {
            let covariance = Mat::from_fn(features.len(), features.len(), |i, j| {
                self.covariances[output][(1 + features[i], 1 + features[j])]
            });
            let product = matmul(centred.as_ref(), covariance.as_ref());
            let get_variance = |row: usize| {
                (0..features.len()).map(|column| centred[(row, column)] * product[(row, column)]).sum::<f64>()
            };
            (0..grid.row_count)
                .map(|row| compute_critical_value(f64::INFINITY) * get_variance(row).max(0.0).sqrt())
                .collect()
        };
        Ok(outputs.iter().map(compute_output).collect())
    }
}
