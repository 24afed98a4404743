//! Predictions of a fitted network.

use std::ops::Range;

use super::NetworkModel;
use super::features::FeatureScaler;
use super::model::check_length;
use super::propagation::{NetworkView, Workspace};
use crate::kernels::all_finite;
use crate::kernels::network::ActivationTile;
use crate::learner::implement_predict;
use crate::rows::Matrix;
use crate::{Error, Result, pool};

/// The rows of one parallel task, which repay allocating its workspace.
pub(super) const TASK_ROW_COUNT: usize = 16 * ActivationTile::MAX_ROW_COUNT;

implement_predict!(NetworkModel => f64);

impl NetworkModel {
    /// The row-major predictions at an offset of 0: a mean or quantile per target, or each class's probability.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let objective = self.parts().objective;
        let raw_predictions = self.predict_raw(x)?;
        let mut predictions =
            vec![0.0; x.row_count() * self.parts().target_count() * objective.class_count().unwrap_or(1)];
        objective.write_predictions(&raw_predictions, &mut predictions);
        Ok(predictions)
    }

    /// The row-major raw predictions, to which a caller adds any offsets.
    pub fn predict_raw(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut raw_predictions = vec![0.0; x.row_count() * self.parts().output_count()];
        self.predict_raw_into(x, &mut raw_predictions)?;
        Ok(raw_predictions)
    }

    /// As [`Self::predict_raw`], into `raw_predictions`. A row's result does not depend on the other rows.
    pub fn predict_raw_into(&self, x: Matrix<'_>, raw_predictions: &mut [f64]) -> Result<()> {
        let network = self.parts();
        x.check_feature_count(network.feature_count())?;
        check_length("raw_predictions", raw_predictions.len(), x.row_count() * network.output_count())?;
        let view = self.get_view();
        let scaler = FeatureScaler::new(network);
        let tasks = raw_predictions.chunks_mut(TASK_ROW_COUNT * network.output_count());
        let mut results: Vec<Result<()>> = (0..tasks.len()).map(|_| Ok(())).collect();
        pool::share(tasks.zip(&mut results).enumerate(), |(index, (raw_predictions, result))| {
            let rows = index * TASK_ROW_COUNT..x.row_count().min((index + 1) * TASK_ROW_COUNT);
            *result = predict_rows(view, &scaler, x, rows, raw_predictions);
        })?;
        results.into_iter().collect()
    }
}

fn predict_rows(
    view: NetworkView<'_>,
    scaler: &FeatureScaler<'_>,
    x: Matrix<'_>,
    rows: Range<usize>,
    raw_predictions: &mut [f64],
) -> Result<()> {
    let output_count = view.network.output_count();
    let tile_rows: [u32; ActivationTile::MAX_ROW_COUNT] = std::array::from_fn(|row| row as u32);
    let mut workspace = Workspace::new(view.network, view.layout, false);
    let mut output_major = vec![0.0; tile_rows.len() * output_count];
    let rows: Vec<u32> = rows.map(|row| row as u32).collect();
    for (rows, row_major) in rows.chunks(tile_rows.len()).zip(raw_predictions.chunks_mut(output_major.len())) {
        let features = scaler.scale_rows(x, rows)?;
        workspace.run_forward(view, &features, &tile_rows[..rows.len()], &mut output_major[..row_major.len()]);
        for (index, values) in row_major.chunks_exact_mut(output_count).enumerate() {
            for (output, value) in values.iter_mut().enumerate() {
                *value = output_major[output * rows.len() + index];
            }
        }
        if !all_finite(row_major) {
            let index = row_major.iter().position(|value| !value.is_finite()).unwrap_or(0);
            return Err(Error::SinglePrecisionOverflow { row: rows[index / output_count] as usize });
        }
    }
    Ok(())
}
