//! DeepLIFT with the rescale rule (Shrikumar et al. 2017).
//!
//! It is backpropagation in which each activation's derivative is replaced by its secant between the row and a
//! reference. So the inputs' differences from the reference, times their multipliers, sum to the output's difference.

use super::NetworkModel;
use super::embedding::Embedder;
use super::features::{FeatureScaler, ScaledFeatures};
use super::predict::TASK_ROW_COUNT;
use super::propagation::{NetworkView, get_activation_kernel};
use crate::kernels::dispatch;
use crate::kernels::network::{ActivationTile, LINE_LENGTH, StoreMode, matmul};
use crate::rows::Matrix;
use crate::{Error, Result, pool};

/// Over a shorter interval, rounding makes the secant less accurate than the derivative.
const MIN_SECANT_LENGTH: f32 = 1e-3;

impl NetworkModel {
    /// Each row's contributions to the raw prediction `output`, row-major in the shape `(rows, features + 1)`. The last
    /// entry is the raw prediction at the mean encoding of `reference_rows`, so the entries sum to the row's raw
    /// prediction, to the precision of `f32`. Fails if the network has sparse features.
    pub fn compute_contributions(&self, x: Matrix<'_>, reference_rows: Matrix<'_>, output: usize) -> Result<Vec<f64>> {
        let network = self.parts();
        let sparse_count = network.sparse_feature_count;
        Error::unless(sparse_count == 0, "sparse_feature_count", "0 for contributions", sparse_count)?;
        Error::unless(output < network.output_count(), "output", "below the output count", output)?;
        Error::unless(reference_rows.row_count() > 0, "reference_rows", "at least one row", 0)?;
        x.check_feature_count(network.feature_count())?;
        let scaler = FeatureScaler::new(network);
        let reference = Explainer::new(self.get_view()).compute_reference(&scaler, reference_rows)?;
        let width = network.feature_count() + 1;
        let mut contributions = vec![0.0; x.row_count() * width];
        let tasks = contributions.chunks_mut(TASK_ROW_COUNT * width);
        let mut results: Vec<Result<()>> = (0..tasks.len()).map(|_| Ok(())).collect();
        pool::share(tasks.zip(&mut results).enumerate(), |(index, (contributions, result))| {
            let first_row = index * TASK_ROW_COUNT;
            let rows = Vec::from_iter(first_row as u32..(first_row + contributions.len() / width) as u32);
            *result = scaler.scale_rows(x, &rows).map(|features| {
                Explainer::new(self.get_view()).explain_rows(&features, &reference, output, contributions);
            });
        })?;
        results.into_iter().collect::<Result<()>>()?;
        Ok(contributions)
    }
}

/// The state of the network at the reference.
struct Reference {
    /// The inputs of each layer, and then the outputs of the last.
    activations: Vec<Vec<f32>>,
    /// The same before the nonlinearity.
    preactivations: Vec<Vec<f32>>,
}

/// Scratch space for one tile of rows. Each list is indexed as [`Reference::activations`] is.
struct Explainer<'a> {
    view: NetworkView<'a>,
    embedder: Embedder,
    unit_counts: Vec<usize>,
    activations: Vec<ActivationTile>,
    preactivations: Vec<ActivationTile>,
    /// A hidden layer's derivatives, then its secants, and then the output's multiplier for each unit.
    multipliers: Vec<ActivationTile>,
}

impl<'a> Explainer<'a> {
    fn new(view: NetworkView<'a>) -> Self {
        let input_counts = view.layout.layers.iter().map(|layer| layer.dense_input_count);
        let unit_counts: Vec<usize> = input_counts.chain([view.network.output_count()]).collect();
        let allocate = |create: fn(usize) -> ActivationTile| unit_counts.iter().copied().map(create).collect();
        Self {
            view,
            embedder: Embedder::new(view.network, view.layout),
            activations: allocate(ActivationTile::with_bias_unit),
            preactivations: allocate(ActivationTile::new),
            multipliers: allocate(ActivationTile::new),
            unit_counts,
        }
    }

    /// Encodes `row_count` rows from `first_row` on, and returns the lane count.
    fn embed_rows(&mut self, features: &ScaledFeatures, first_row: usize, row_count: usize) -> usize {
        let NetworkView { network, layout, parameters } = self.view;
        let lane_count = row_count.next_multiple_of(LINE_LENGTH);
        self.embedder.load_rows(network, features, &Vec::from_iter(first_row as u32..(first_row + row_count) as u32));
        self.embedder.run_forward(network, layout, parameters, &mut self.activations[0], lane_count);
        lane_count
    }

    fn run_layers(&mut self, lane_count: usize) {
        let NetworkView { network, layout, parameters } = self.view;
        let apply_activation = get_activation_kernel(network.activation);
        for (index, layer) in layout.layers.iter().enumerate() {
            let (inputs, outputs) = self.activations.split_at_mut(index + 1);
            let inputs = inputs[index].as_right_operand(lane_count);
            matmul(outputs[0].values_mut(), layer.get_forward_weights(parameters), inputs, StoreMode::Overwrite);
            if index + 1 < layout.layers.len() {
                self.preactivations[index + 1].values_mut().copy_from_slice(outputs[0].values_mut());
                apply_activation(&mut outputs[0], Some(&mut self.multipliers[index + 1]), lane_count);
            }
        }
    }

    fn compute_reference(mut self, scaler: &FeatureScaler<'_>, rows: Matrix<'_>) -> Result<Reference> {
        let row_count = rows.row_count();
        let features = scaler.scale_rows(rows, &Vec::from_iter(0..row_count as u32))?;
        let mut sums = vec![0.0; self.unit_counts[0]];
        for first_row in (0..row_count).step_by(ActivationTile::MAX_ROW_COUNT) {
            let tile_row_count = ActivationTile::MAX_ROW_COUNT.min(row_count - first_row);
            self.embed_rows(&features, first_row, tile_row_count);
            for (unit, sum) in sums.iter_mut().enumerate() {
                *sum += self.activations[0].unit(unit, tile_row_count).iter().copied().map(f64::from).sum::<f64>();
            }
        }
        for (unit, sum) in sums.into_iter().enumerate() {
            self.activations[0].unit_mut(unit, LINE_LENGTH).fill((sum / row_count as f64) as f32);
        }
        self.run_layers(LINE_LENGTH);
        let read_first_lane = |tiles: &[ActivationTile]| {
            let read_tile =
                |(tile, &count): (&ActivationTile, &usize)| (0..count).map(|unit| tile.unit(unit, 1)[0]).collect();
            tiles.iter().zip(&self.unit_counts).map(read_tile).collect()
        };
        Ok(Reference {
            activations: read_first_lane(&self.activations),
            preactivations: read_first_lane(&self.preactivations),
        })
    }

    fn replace_derivatives_with_secants(&mut self, reference: &Reference, layer: usize, lane_count: usize) {
        dispatch!(|_| for unit in 0..self.unit_counts[layer] {
            let reference_input = reference.preactivations[layer][unit];
            let reference_output = reference.activations[layer][unit];
            let inputs = self.preactivations[layer].unit(unit, lane_count);
            let outputs = self.activations[layer].unit(unit, lane_count);
            for ((multiplier, input), output) in
                self.multipliers[layer].unit_mut(unit, lane_count).iter_mut().zip(inputs).zip(outputs)
            {
                let length = input - reference_input;
                let secant = (output - reference_output) / length;
                *multiplier = if length.abs() < MIN_SECANT_LENGTH { *multiplier } else { secant };
            }
        })
    }

    fn backpropagate_multipliers(&mut self, reference: &Reference, output: usize, lane_count: usize) {
        let layers = &self.view.layout.layers;
        self.multipliers[layers.len()].unit_mut(output, lane_count).fill(1.0);
        for (index, layer) in layers.iter().enumerate().rev() {
            if index > 0 {
                self.replace_derivatives_with_secants(reference, index, lane_count);
            }
            let (inputs, outputs) = self.multipliers.split_at_mut(index + 1);
            let weights = layer.get_backward_weights(self.view.parameters);
            let mode = if index > 0 { StoreMode::Multiply } else { StoreMode::Overwrite };
            matmul(inputs[index].values_mut(), weights, outputs[0].as_right_operand(lane_count), mode);
        }
    }

    fn explain_rows(
        mut self,
        features: &ScaledFeatures,
        reference: &Reference,
        output: usize,
        contributions: &mut [f64],
    ) {
        let network = self.view.network;
        let width = network.feature_count() + 1;
        let reference_output = f64::from(reference.activations[network.layers.len()][output]);
        let base_value = network.intercepts[output] + network.output_scale * reference_output;
        for (index, tile) in contributions.chunks_mut(ActivationTile::MAX_ROW_COUNT * width).enumerate() {
            let lane_count = self.embed_rows(features, index * ActivationTile::MAX_ROW_COUNT, tile.len() / width);
            self.run_layers(lane_count);
            self.backpropagate_multipliers(reference, output, lane_count);
            let mut units = 0..self.unit_counts[0];
            for (feature, encoder) in network.encoders.iter().enumerate() {
                let mut sums = [0.0; ActivationTile::MAX_ROW_COUNT];
                for unit in units.by_ref().take(encoder.input_count()) {
                    let reference_input = reference.activations[0][unit];
                    let inputs = self.activations[0].unit(unit, lane_count);
                    let multipliers = self.multipliers[0].unit(unit, lane_count);
                    for ((sum, input), multiplier) in sums.iter_mut().zip(inputs).zip(multipliers) {
                        *sum += (input - reference_input) * multiplier;
                    }
                }
                for (row, sum) in tile.chunks_exact_mut(width).zip(sums) {
                    row[feature] = network.output_scale * f64::from(sum);
                }
            }
            for row in tile.chunks_exact_mut(width) {
                row[width - 1] = base_value;
            }
        }
    }
}
