//! Exact path-dependent TreeSHAP (Lundberg et al. 2020), by Gauss-Legendre quadrature.
//!
//! On the path to a leaf with value `v`, let `z_j` be the product of the weight fractions of feature `j`'s splits, and
//! let `o_j` be 1 if the row follows all of them and 0 otherwise. The leaf gives feature `i` the Shapley value
//! `v * (o_i - z_i) * integral from 0 to 1 of product over j != i of (z_j + (o_j - z_j) t) dt`. The integrand is a
//! polynomial, so quadrature is exact, and one traversal serves all leaves: products go down, and sums come up.

use super::columns::load_column;
use super::{Child, Condition, Ensemble, Tree};
use crate::kernels::dispatch;
use crate::rows::Matrix;
use crate::stats::{QuadraturePoint, compute_gauss_legendre_rule};
use crate::{Error, Result, pool};

/// The rows that are explained together.
const LANE_COUNT: usize = 16;
const MAX_TASK_ROWS: usize = 1024;
const MAX_TASK_CELLS: usize = 1 << 17;

type Lanes = [f64; LANE_COUNT];

impl Ensemble {
    /// Each row's contributions to each output, row-major in the shape `(rows, outputs, features + 1)`. The last entry
    /// is the mean raw prediction over the training rows, so the entries sum to the raw prediction.
    pub fn compute_contributions(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        self.explain_rows(x, None)
    }

    /// As [`Self::compute_contributions`], for only the output `outputs[row]` of each row.
    pub fn compute_selected_contributions(&self, x: Matrix<'_>, outputs: &[u32]) -> Result<Vec<f64>> {
        if outputs.len() != x.row_count() {
            return Err(Error::Shape(format!("`outputs` has length {}; expected {}", outputs.len(), x.row_count())));
        }
        for &output in outputs {
            Error::unless((output as usize) < self.output_count(), "outputs", "below the output count", output)?;
        }
        self.explain_rows(x, Some(outputs))
    }

    fn explain_rows(&self, x: Matrix<'_>, selected_outputs: Option<&[u32]>) -> Result<Vec<f64>> {
        x.check_feature_count(self.feature_count())?;
        let width = self.feature_count() + 1;
        let row_length = if selected_outputs.is_some() { width } else { width * self.output_count() };
        let mut contributions = vec![0.0; x.row_count() * row_length];
        let task_rows = (MAX_TASK_CELLS / width).clamp(1, MAX_TASK_ROWS).next_multiple_of(4 * LANE_COUNT);
        let tasks = x.iter_tiles(task_rows).zip(contributions.chunks_mut(task_rows * row_length));
        pool::share(tasks, |((first_row, x), contributions)| {
            let mut explainer = Explainer::default();
            for output in 0..self.output_count() {
                let is_selected =
                    |&row: &usize| selected_outputs.is_none_or(|all| all[first_row + row] as usize == output);
                let rows: Vec<usize> = (0..x.row_count()).filter(is_selected).collect();
                if rows.is_empty() {
                    continue;
                }
                let tiles = explainer.explain_output(self, output, x, &rows);
                let start = if selected_outputs.is_some() { 0 } else { output * width };
                for (index, row) in rows.into_iter().enumerate() {
                    let tile = &tiles[index / LANE_COUNT * width..][..width];
                    for (contribution, lanes) in contributions[row * row_length + start..].iter_mut().zip(tile) {
                        *contribution = lanes[index % LANE_COUNT];
                    }
                }
            }
        })?;
        Ok(contributions)
    }
}

/// The step from a split to one of its children.
#[derive(Clone, Copy)]
struct Edge {
    split: usize,
    side: usize,
    /// The depth of the child.
    depth: usize,
    /// The depth of the previous edge on the path with the same feature, or 0.
    previous_depth: usize,
    /// The child's fraction of its parent's weight.
    fraction: f64,
    /// The feature's `z` before this edge.
    previous_fraction: f64,
}

/// An edge's effect at one quadrature point. Each is `constant + o_before * previous + o_after * current`.
#[derive(Clone, Copy)]
struct EdgeFactors {
    multiplier_constant: f64,
    multiplier_previous: f64,
    multiplier_current: f64,
    coefficient_previous: f64,
    coefficient_current: f64,
}

#[derive(Default)]
struct Explainer {
    /// The rule with `i` points, once it has been needed.
    rules: Vec<Vec<QuadraturePoint>>,
    /// The current tree's edges in depth-first order.
    edges: Vec<Edge>,
    point_count: usize,
    /// By edge and then by point.
    factors: Vec<EdgeFactors>,
    /// By depth: the edge that leads there, and its feature's `o`.
    path: Vec<usize>,
    indicators: Vec<Lanes>,
    /// By depth and then by point.
    products: Vec<Lanes>,
    sums: Vec<Lanes>,
}

impl Explainer {
    /// Returns the contributions of `rows` in tiles of `features + 1` vectors.
    fn explain_output(&mut self, ensemble: &Ensemble, output: usize, x: Matrix<'_>, rows: &[usize]) -> Vec<Lanes> {
        let width = ensemble.feature_count() + 1;
        let mut cells = vec![[0.0; LANE_COUNT]; rows.len().div_ceil(LANE_COUNT) * width];
        let mut contributions = cells.clone();
        for (cells, rows) in cells.chunks_mut(width).zip(rows.chunks(LANE_COUNT)) {
            for (feature, cells) in cells[..width - 1].iter_mut().enumerate() {
                load_column(x, feature, rows.iter().copied(), cells);
            }
        }
        let mut base_value = ensemble.intercepts()[output];
        for tree in ensemble.trees().iter().filter(|tree| tree.outputs().contains(&output)) {
            if pool::checkpoint().is_err() {
                break;
            }
            let values = tree.leaf_values[output - tree.first_output..].iter().step_by(tree.outputs().len());
            let values: Vec<f64> = values.copied().collect();
            let total_weight: f64 = tree.leaf_weights.iter().sum();
            base_value +=
                values.iter().zip(&tree.leaf_weights).map(|(v, weight)| weight / total_weight * v).sum::<f64>();
            self.prepare_tree(tree);
            dispatch!(|_| for (cells, contributions) in cells.chunks(width).zip(contributions.chunks_mut(width)) {
                self.explain_tile(tree, &values, cells, contributions);
            });
        }
        for tile in contributions.chunks_mut(width) {
            tile[width - 1] = [base_value; LANE_COUNT];
        }
        contributions
    }

    /// Lists the edges of `tree`, and returns the most distinct features on a path.
    fn list_edges(&mut self, tree: &Tree) -> usize {
        let mut weights = [&vec![0.0; tree.splits.len()], &tree.leaf_weights[..]].concat();
        for (index, split) in tree.splits.iter().enumerate().rev() {
            weights[index] = split.children.iter().map(|&child| weights[tree.get_node_index(child)]).sum();
        }
        self.edges.clear();
        let mut path: Vec<Edge> = Vec::new();
        let mut max_feature_count = 0;
        let mut pending = if tree.splits.is_empty() { Vec::new() } else { vec![(0, 1, 1), (0, 0, 1)] };
        while let Some((split, side, depth)) = pending.pop() {
            path.truncate(depth - 1);
            let child = tree.splits[split].children[side];
            let previous = path.iter().rfind(|edge| tree.splits[edge.split].feature == tree.splits[split].feature);
            let edge = Edge {
                split,
                side,
                depth,
                previous_depth: previous.map_or(0, |edge| edge.depth),
                fraction: weights[tree.get_node_index(child)] / weights[split],
                previous_fraction: previous.map_or(1.0, |edge| edge.previous_fraction * edge.fraction),
            };
            path.push(edge);
            self.edges.push(edge);
            max_feature_count = max_feature_count.max(path.iter().filter(|edge| edge.previous_depth == 0).count());
            if let Child::Split(child) = child {
                pending.extend([1, 0].map(|side| (child as usize, side, depth + 1)));
            }
        }
        max_feature_count
    }

    fn prepare_tree(&mut self, tree: &Tree) {
        self.point_count = self.list_edges(tree).div_ceil(2);
        while self.rules.len() <= self.point_count {
            self.rules.push(compute_gauss_legendre_rule(self.rules.len()));
        }
        self.factors.clear();
        for edge in &self.edges {
            let (before, after) = (edge.previous_fraction, edge.previous_fraction * edge.fraction);
            for &QuadraturePoint { position, weight } in &self.rules[self.point_count] {
                // The feature's factor and its Shapley coefficient, for a row that follows its splits.
                let [factor_before, factor_after] = [before, after].map(|z| z + (1.0 - z) * position);
                let leaving_multiplier = after * (1.0 - position) / factor_before;
                let leaving_coefficient = -1.0 / (1.0 - position);
                self.factors.push(EdgeFactors {
                    multiplier_constant: edge.fraction,
                    multiplier_previous: leaving_multiplier - edge.fraction,
                    multiplier_current: factor_after / factor_before - leaving_multiplier,
                    coefficient_previous: weight * (leaving_coefficient - (1.0 - before) / factor_before),
                    coefficient_current: weight * ((1.0 - after) / factor_after - leaving_coefficient),
                });
            }
        }
        let level_count = 1 + self.edges.iter().map(|edge| edge.depth).max().unwrap_or(0);
        self.path.resize(level_count, 0);
        self.indicators.resize(level_count, [1.0; LANE_COUNT]);
        self.sums.resize(level_count * self.point_count, [0.0; LANE_COUNT]);
        self.products.resize(level_count * self.point_count, [0.0; LANE_COUNT]);
        self.products[..self.point_count].fill([1.0; LANE_COUNT]);
    }

    #[inline(always)]
    fn explain_tile(&mut self, tree: &Tree, leaf_values: &[f64], cells: &[Lanes], contributions: &mut [Lanes]) {
        for index in 0..self.edges.len() {
            self.descend(tree, index, leaf_values, cells);
            let next_depth = self.edges.get(index + 1).map_or(1, |edge| edge.depth);
            for depth in (next_depth..self.edges[index].depth + 1).rev() {
                self.ascend(tree, self.path[depth], contributions);
            }
        }
    }

    /// Computes the products at the end of an edge, and starts the sums over its leaves.
    #[inline(always)]
    fn descend(&mut self, tree: &Tree, edge_index: usize, leaf_values: &[f64], cells: &[Lanes]) {
        let edge = self.edges[edge_index];
        let split = &tree.splits[edge.split];
        let values = &cells[split.feature as usize];
        let previous = self.indicators[edge.previous_depth];
        let mut current = previous;
        let is_left = edge.side == 0;
        if let Condition::AtMost(threshold) = split.condition {
            let missing_value = if split.is_missing_left { f64::NEG_INFINITY } else { f64::INFINITY };
            let (if_left, if_right) = if is_left { (1.0, 0.0) } else { (0.0, 1.0) };
            for lane in 0..LANE_COUNT {
                let value = if values[lane].is_nan() { missing_value } else { values[lane] };
                current[lane] *= if value <= threshold { if_left } else { if_right };
            }
        } else {
            for lane in 0..LANE_COUNT {
                current[lane] *= f64::from(split.goes_left(values[lane]) == is_left);
            }
        }
        self.indicators[edge.depth] = current;
        self.path[edge.depth] = edge_index;
        let leaf_value = match split.children[edge.side] {
            Child::Leaf(leaf) => leaf_values[leaf as usize],
            Child::Split(_) => 0.0,
        };
        for point in 0..self.point_count {
            let factors = self.factors[edge_index * self.point_count + point];
            let mut products = self.products[(edge.depth - 1) * self.point_count + point];
            let mut sums = [0.0; LANE_COUNT];
            for lane in 0..LANE_COUNT {
                products[lane] *= factors.multiplier_constant
                    + previous[lane] * factors.multiplier_previous
                    + current[lane] * factors.multiplier_current;
                sums[lane] = leaf_value * products[lane];
            }
            self.products[edge.depth * self.point_count + point] = products;
            self.sums[edge.depth * self.point_count + point] = sums;
        }
    }

    /// Credits an edge's feature with the finished sums below it, and adds those to the parent's.
    #[inline(always)]
    fn ascend(&mut self, tree: &Tree, edge_index: usize, contributions: &mut [Lanes]) {
        let edge = self.edges[edge_index];
        let mut previous_terms = [0.0; LANE_COUNT];
        let mut current_terms = [0.0; LANE_COUNT];
        for point in 0..self.point_count {
            let factors = self.factors[edge_index * self.point_count + point];
            let sums = self.sums[edge.depth * self.point_count + point];
            let parent_sums = &mut self.sums[(edge.depth - 1) * self.point_count + point];
            for lane in 0..LANE_COUNT {
                previous_terms[lane] += sums[lane] * factors.coefficient_previous;
                current_terms[lane] += sums[lane] * factors.coefficient_current;
                parent_sums[lane] += sums[lane];
            }
        }
        let previous = self.indicators[edge.previous_depth];
        let current = self.indicators[edge.depth];
        let contributions = &mut contributions[tree.splits[edge.split].feature as usize];
        for lane in 0..LANE_COUNT {
            contributions[lane] += previous[lane] * previous_terms[lane] + current[lane] * current_terms[lane];
        }
    }
}
