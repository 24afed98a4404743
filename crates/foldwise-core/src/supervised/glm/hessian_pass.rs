//! The pass that computes the Hessian of the loss.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::kernels::{Panel, add_scaled, add_scaled_inline};
use crate::loss::Objective;
use crate::rows::{Block, CrossProducts, Pass, Rows, Shape, Tile};
use crate::supervised::Linear;
use crate::{Result, pool};

/// The floor of a row's Hessian in the diagonal form for classes. Separable classes would otherwise drive the
/// diagonal to 0 and the steps to infinity.
const MIN_DIAGONAL_CLASS_HESSIAN: f64 = 1e-3;
/// The floor elsewhere. It only keeps products from becoming subnormal, which is slow.
const MIN_HESSIAN: f64 = 1e-100;

/// How much of the Hessian is formed, in ascending order of cost. For one output the last two are equal.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum HessianForm {
    /// The diagonal, as a column per output.
    Diagonal,
    /// A matrix per output, without the blocks between outputs.
    BlockDiagonal,
    /// One matrix over the terms of all outputs.
    Full,
}

/// A point at which the Hessian is evaluated, and the folds that it is summed over.
#[derive(Serialize, Deserialize)]
pub(super) struct HessianRequest {
    pub coefficients: Panel,
    pub folds: Vec<u16>,
}

/// Sums the Hessian of the loss for each of some models.
#[derive(Serialize, Deserialize)]
pub struct HessianPass {
    pub(super) objective: Objective,
    pub(super) form: HessianForm,
    pub(super) origin: Vec<f64>,
    pub(super) requests: Vec<HessianRequest>,
}

/// The statistics of a [`HessianPass`] for one model.
#[derive(Serialize, Deserialize)]
pub struct HessianSums {
    pub(super) total_weight: f64,
    /// One per pair of outputs, unless the form is diagonal.
    blocks: Vec<CrossProducts>,
    /// One per output, if the form is diagonal.
    diagonals: Vec<Vec<f64>>,
}

impl HessianPass {
    /// The summed Hessian at `linear` over `folds`. Terms are ordered as in a [`Tile`] with this `origin`.
    pub fn compute_matrices(
        rows: &impl Rows,
        objective: Objective,
        form: HessianForm,
        linear: &Linear,
        origin: &[f64],
        folds: &[u16],
    ) -> Result<Vec<Mat<f64>>> {
        Ok(Self::for_model(objective, form, linear, origin, folds).run_single(rows)?.0)
    }

    pub(super) fn for_model(
        objective: Objective,
        form: HessianForm,
        linear: &Linear,
        origin: &[f64],
        folds: &[u16],
    ) -> Self {
        let request = HessianRequest { coefficients: linear.to_panel(origin), folds: folds.to_vec() };
        Self { objective, form, origin: origin.to_vec(), requests: vec![request] }
    }

    /// The first model's matrices, and the total weight of its rows.
    pub(super) fn run_single(&self, rows: &impl Rows) -> Result<(Vec<Mat<f64>>, f64)> {
        rows.shape().validate_supervised(self.objective.output_count())?;
        let sums = pool::install(|| rows.run(self))?.remove(0);
        Ok((self.assemble_matrices(&sums), sums.total_weight))
    }

    fn has_cross_blocks(&self) -> bool {
        self.form == HessianForm::Full && self.objective.output_count() > 1
    }

    /// The pairs of outputs whose blocks are summed. The softmax's diagonal blocks follow from the others.
    fn list_output_pairs(&self) -> Vec<(usize, usize)> {
        let outputs = 0..self.objective.output_count();
        if self.has_cross_blocks() {
            outputs.flat_map(|output| (0..output).map(move |other| (output, other))).collect()
        } else {
            outputs.map(|output| (output, output)).collect()
        }
    }

    pub(super) fn assemble_matrices(&self, sums: &HessianSums) -> Vec<Mat<f64>> {
        if self.form == HessianForm::Diagonal {
            return sums.diagonals.iter().map(|values| Mat::from_fn(values.len(), 1, |term, _| values[term])).collect();
        }
        if !self.has_cross_blocks() {
            return sums.blocks.iter().map(CrossProducts::to_matrix).collect();
        }
        let term_count = self.requests[0].coefficients.rows();
        let size = self.objective.output_count() * term_count;
        let mut hessian = Mat::zeros(size, size);
        for ((a, b), block) in self.list_output_pairs().into_iter().zip(&sums.blocks) {
            let block = block.to_matrix();
            for (block_row, block_column, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                for term in 0..term_count {
                    let column = hessian.col_as_slice_mut(block_column * term_count + term);
                    add_scaled(&mut column[block_row * term_count..], sign, block.col_as_slice(term));
                }
            }
        }
        vec![hessian]
    }

    fn add_rows(&self, request: &HessianRequest, sums: &mut HessianSums, block: Block<'_>, rows: &[u32]) {
        let output_count = self.objective.output_count();
        let output_pairs = self.list_output_pairs();
        let is_diagonal = self.form == HessianForm::Diagonal;
        let is_classification = self.objective.class_count().is_some();
        let floor = if is_diagonal && is_classification { MIN_DIAGONAL_CLASS_HESSIAN } else { MIN_HESSIAN };
        let mut tile = Tile::new(block.x, &self.origin, 0);
        let mut products = Panel::zeros(0, output_count);
        let mut predictions = Vec::new();
        let mut weights = Vec::new();
        for row_indices in rows.chunks(Tile::MAX_ROWS) {
            tile.load(row_indices);
            tile.multiply(&request.coefficients, &mut products);
            predictions.resize(row_indices.len() * output_count, 0.0);
            products.copy_to(&mut predictions);
            if !block.offsets.is_empty() {
                for (values, &row) in predictions.chunks_exact_mut(output_count).zip(row_indices) {
                    add_scaled_inline(values, 1.0, &block.offsets[row as usize * output_count..]);
                }
            }
            self.objective.apply_inverse_link(&mut predictions);
            for (pair_index, &(a, b)) in output_pairs.iter().enumerate() {
                weights.clear();
                weights.extend(row_indices.iter().zip(predictions.chunks_exact(output_count)).map(|(&row, means)| {
                    let target = block.targets[row as usize];
                    let hessian =
                        if a == b { self.objective.compute_hessian(means[a], target) } else { means[a] * means[b] };
                    block.weight(row as usize) * hessian.max(floor)
                }));
                if is_diagonal {
                    tile.add_squares(&weights, &mut sums.diagonals[pair_index]);
                    continue;
                }
                // Adding cross-products scales the tile's rows.
                if pair_index > 0 {
                    tile.load(row_indices);
                }
                sums.blocks[pair_index].add(&mut tile, Some(&weights));
            }
        }
    }
}

impl Pass for HessianPass {
    const NAME: &'static str = "curvature";
    type Statistics = Vec<HessianSums>;

    fn empty(&self, shape: Shape) -> Self::Statistics {
        let pair_count = self.list_output_pairs().len();
        let diagonal_count = if self.form == HessianForm::Diagonal { pair_count } else { 0 };
        let create_sums = |_| HessianSums {
            total_weight: 0.0,
            blocks: (diagonal_count..pair_count).map(|_| CrossProducts::new(shape, 0)).collect(),
            diagonals: vec![vec![0.0; 1 + shape.feature_count()]; diagonal_count],
        };
        self.requests.iter().map(create_sums).collect()
    }

    fn add(&self, statistics: &mut Self::Statistics, block: Block<'_>) {
        let active_rows = block.find_active_rows();
        for (request, sums) in self.requests.iter().zip(statistics) {
            let weights = block.compute_fold_weights(&request.folds, &active_rows);
            let rows: Vec<u32> =
                active_rows.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0).map(|(&row, _)| row).collect();
            sums.total_weight += weights.iter().sum::<f64>();
            self.add_rows(request, sums, block, &rows);
        }
    }

    fn merge(&self, earlier: &mut Self::Statistics, later: Self::Statistics) {
        for (earlier, later) in earlier.iter_mut().zip(later) {
            earlier.total_weight += later.total_weight;
            for (block, addend) in earlier.blocks.iter_mut().zip(&later.blocks) {
                block.merge(addend);
            }
            for (diagonal, addend) in earlier.diagonals.iter_mut().zip(&later.diagonals) {
                add_scaled(diagonal, 1.0, addend);
            }
        }
    }

    fn grain(&self, shape: Shape) -> usize {
        if self.form == HessianForm::Diagonal { shape.compute_vector_grain() } else { CrossProducts::grain(shape, 1) }
    }
}
