//! The pass that answers the booster's queries on a file or a cluster.
//!
//! It keeps no state per row: each block is binned and predicted again, and then handled as rows in memory are.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::binned_tree::{BinnedNode, Branch};
use super::binning::FeatureBins;
use super::histogram::{HistogramLayout, NodeRows, add_histogram, find_runs, gather_planes};
use super::iteration::{DerivativeNorms, Iteration, RowSummary, TreeTarget};
use super::leaves::{LeafScales, LeafSums};
use super::parallel::Threads;
use super::partition::RowPartition;
use super::quantization::NodeSums;
use super::row_chunk::RowChunk;
use super::{BinnedMatrix, Binner, Ensemble};
use crate::loss::Objective;
use crate::rows::{Block, Pass, Shape};

/// One reading of the rows for gradient boosting. A cluster's executors must register it.
#[derive(Serialize, Deserialize)]
pub struct TreePass<'a> {
    pub(super) objective: Objective,
    pub(super) ensemble: Cow<'a, Ensemble>,
    /// The folds to read, or `None` for all rows.
    pub(super) folds: Option<Cow<'a, [u16]>>,
    pub(super) query: Query<'a>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Query<'a> {
    Summary,
    Loss,
    Norms(Cow<'a, Iteration>),
    /// The histograms of some branches, or of the root if there are none.
    Histograms {
        tree: TreeState<'a>,
        layout: Cow<'a, HistogramLayout>,
        branches: Cow<'a, [Branch]>,
    },
    /// The sums of each leaf, and the `sample_size` rows of each with the lowest keys.
    Leaves {
        tree: TreeState<'a>,
        scales: Cow<'a, LeafScales>,
        sample_size: usize,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct TreeState<'a> {
    pub features: Cow<'a, [FeatureBins]>,
    pub iteration: Cow<'a, Iteration>,
    pub target: TreeTarget,
    pub nodes: Cow<'a, [BinnedNode]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SampledRow {
    key: u64,
    pub(super) raw_prediction: f64,
    pub(super) target: f64,
    pub(super) weight: f64,
}

/// The answer to a query, in the fields that it concerns.
#[derive(Default, Serialize, Deserialize)]
pub struct TreeStatistics {
    pub(super) summary: RowSummary,
    pub(super) loss: f64,
    pub(super) norms: DerivativeNorms,
    pub(super) root_sums: NodeSums,
    /// One histogram after another.
    pub(super) histograms: Vec<u64>,
    pub(super) leaf_sums: LeafSums,
    /// By node.
    pub(super) samples: Vec<Vec<SampledRow>>,
}

/// A block's rows, partitioned by a tree.
struct RoutedBlock {
    bins: BinnedMatrix,
    chunk: RowChunk,
    partition: RowPartition,
}

impl TreePass<'_> {
    fn create_chunk(&self, block: Block<'_>) -> RowChunk {
        let mut raw_predictions = block.offsets.to_vec();
        raw_predictions.resize(block.row_count() * self.ensemble.output_count(), 0.0);
        self.ensemble.add_block_predictions(block.x, &mut raw_predictions);
        RowChunk::new(block, &raw_predictions)
    }

    /// Returns `None` if the work was cancelled, which the driver reports.
    fn route_block(&self, block: Block<'_>, tree: &TreeState<'_>) -> Option<RoutedBlock> {
        let binner = Binner { features: tree.features.as_ref().into() };
        let bins = BinnedMatrix::encode(&binner, block.x, None, false).ok()?;
        let mut chunk = self.create_chunk(block);
        chunk.update_derivatives(self.objective, &tree.iteration);
        let mut partition = RowPartition::default();
        let is_sampled = |row| block.weight(row) > 0.0 && tree.iteration.row_sampler.contains(block.first_row + row);
        partition.reset_with_filter(&mut RowPartition::default(), block.row_count(), is_sampled);
        partition.split_all(&bins, &tree.nodes, Threads::ONE);
        Some(RoutedBlock { bins, chunk, partition })
    }
}

impl RoutedBlock {
    fn add_histograms(
        mut self,
        statistics: &mut TreeStatistics,
        tree: &TreeState<'_>,
        layout: &HistogramLayout,
        branches: &[Branch],
    ) {
        let quantizer = &layout.quantizer;
        let mut planes = vec![vec![0; self.bins.row_count()]; quantizer.row_plane_count()];
        for (plane, words) in planes.iter_mut().enumerate() {
            self.chunk.quantize(quantizer, &tree.target, plane, words);
        }
        let mut gathered_planes = Vec::new();
        let mut histogram = vec![0; layout.length];
        for index in 0..branches.len().max(1) {
            let node = branches.get(index).map_or(0, |branch| self.find_child(&tree.nodes, *branch));
            let rows = self.partition.get_rows(node);
            if rows.is_empty() {
                continue;
            }
            gather_planes(&planes, rows, &mut gathered_planes, Threads::ONE);
            let runs = find_runs(quantizer, &gathered_planes, rows.len(), Threads::ONE);
            let node_rows = NodeRows { bins: &self.bins, rows: Some(rows), planes: &gathered_planes, runs: &runs };
            layout.fill(node_rows, 0..layout.slots.len(), &mut histogram, Threads::ONE);
            add_histogram(&mut statistics.histograms[index * layout.length..], &histogram);
            if node == 0 {
                statistics.root_sums = statistics.root_sums + quantizer.sum_runs(&gathered_planes, &runs);
            }
        }
    }

    /// The node of `branch` in the partition. A leaf's candidate is applied to two scratch nodes.
    fn find_child(&mut self, nodes: &[BinnedNode], branch: Branch) -> usize {
        let parent = &nodes[branch.parent];
        if let (None, Some(rule)) = (parent.first_child, &parent.rule) {
            self.partition.split(&self.bins, branch.parent, rule, nodes.len(), Threads::ONE);
        }
        parent.first_child.unwrap_or(nodes.len()) + branch.side
    }
}

fn keep_lowest_keys(rows: &mut Vec<SampledRow>, count: usize) {
    if rows.len() > count {
        rows.select_nth_unstable_by_key(count, |row| row.key);
        rows.truncate(count);
    }
}

impl TreeStatistics {
    /// A leaf's sample, in an order that does not depend on the driver.
    pub(super) fn take_sample(&mut self, node: usize, sample_size: usize) -> Vec<SampledRow> {
        let mut rows = std::mem::take(&mut self.samples[node]);
        rows.sort_unstable_by_key(|row| row.key);
        rows.truncate(sample_size);
        rows
    }
}

impl Pass for TreePass<'_> {
    const NAME: &'static str = "trees";
    type Statistics = TreeStatistics;

    fn empty(&self, _: Shape) -> TreeStatistics {
        let mut statistics = TreeStatistics::default();
        match &self.query {
            Query::Summary | Query::Loss | Query::Norms(_) => {}
            Query::Histograms { layout, branches, .. } => {
                statistics.histograms = vec![0; branches.len().max(1) * layout.length];
            }
            Query::Leaves { tree, scales, .. } => {
                statistics.leaf_sums = LeafSums::new(tree.nodes.len(), scales.outputs.len());
                statistics.samples = vec![Vec::new(); tree.nodes.len()];
            }
        }
        statistics
    }

    fn add(&self, statistics: &mut TreeStatistics, block: Block<'_>) {
        if block.row_count() == 0 {
            return;
        }
        let weights = mask_weights(block, self.folds.as_deref());
        let block = Block { weights: &weights, ..block };
        match &self.query {
            Query::Summary => statistics.summary.merge(RowSummary::compute(self.objective, block)),
            Query::Loss => statistics.loss += self.create_chunk(block).compute_loss(self.objective),
            Query::Norms(iteration) => {
                statistics.norms.merge(self.create_chunk(block).update_derivatives(self.objective, iteration));
            }
            Query::Histograms { tree, layout, branches } => {
                if let Some(routed) = self.route_block(block, tree) {
                    routed.add_histograms(statistics, tree, layout, branches);
                }
            }
            Query::Leaves { tree, scales, sample_size } => {
                let Some(RoutedBlock { chunk, partition, .. }) = self.route_block(block, tree) else { return };
                let mut labels = vec![tree.nodes.len() as u32; block.row_count()];
                partition.write_labels(&tree.nodes, 0, &mut labels, Threads::ONE);
                chunk.add_leaf_sums(scales, &labels, &mut statistics.leaf_sums);
                for (row, &label) in labels.iter().enumerate() {
                    let Some(sample) = statistics.samples.get_mut(label as usize).filter(|_| *sample_size > 0) else {
                        continue;
                    };
                    sample.push(SampledRow {
                        key: tree.iteration.row_sampler.compute_key(block.first_row + row),
                        raw_prediction: chunk.raw_predictions[row],
                        target: chunk.targets[row],
                        weight: block.weight(row),
                    });
                    if sample.len() >= 2 * sample_size {
                        keep_lowest_keys(sample, *sample_size);
                    }
                }
            }
        }
    }

    fn merge(&self, earlier: &mut TreeStatistics, later: TreeStatistics) {
        earlier.summary.merge(later.summary);
        earlier.loss += later.loss;
        earlier.norms.merge(later.norms);
        earlier.root_sums = earlier.root_sums + later.root_sums;
        add_histogram(&mut earlier.histograms, &later.histograms);
        earlier.leaf_sums.merge(&later.leaf_sums);
        if let Query::Leaves { sample_size, .. } = self.query {
            for (sample, later) in earlier.samples.iter_mut().zip(later.samples) {
                sample.extend(later);
                keep_lowest_keys(sample, sample_size);
            }
        }
    }

    fn grain(&self, _: Shape) -> usize {
        match &self.query {
            Query::Histograms { branches, .. } => 1024 * branches.len(),
            _ => 0,
        }
    }
}

/// The weights of `block`, with 0 for the rows outside `folds`.
pub(super) fn mask_weights<'a>(block: Block<'a>, folds: Option<&[u16]>) -> Cow<'a, [f64]> {
    let Some(folds) = folds else { return block.weights.into() };
    (0..block.row_count()).map(|row| if folds.contains(&block.fold(row)) { block.weight(row) } else { 0.0 }).collect()
}
