//! Boosting on binned rows in memory.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::binned_tree::{BinnedNode, Branch};
use super::boosting::{Backend, RowSet};
use super::grower::{HistogramSource, MIN_TASK_FEATURES, grow_tree};
use super::histogram::{HistogramLayout, NodeRows, find_runs, gather_planes};
use super::iteration::{DerivativeNorms, Iteration, Problem, TreeTarget};
use super::leaves::{FittedTree, LeafRows, LeafScales, LeafSums, finish_tree};
use super::parallel::{ThreadSelector, Threads};
use super::partition::RowPartition;
use super::quantization::NodeSums;
use super::row_chunk::RowChunk;
use super::{BinnedMatrix, BinnedRows, Ensemble, Tree};
use crate::Result;
use crate::kernels::histogram::allocate_words;

/// The raw predictions in a chunk, which keeps its arrays in the L2 cache.
const CHUNK_VALUES: usize = 1 << 12;
/// A node that is worth more threads than this also takes long enough to wake them.
const MAX_POLLING_THREADS: usize = 4;

/// The training or the validation rows.
struct RowStore {
    bins: BinnedMatrix,
    /// Each but the last has `chunk_rows` rows.
    chunks: Vec<RowChunk>,
    chunk_rows: usize,
    /// Whether each row has a positive weight, or empty if all do.
    is_present: Vec<bool>,
    /// For each tree of an iteration, each row's label.
    labels: Vec<Vec<u32>>,
}

/// Allocations that one tree at a time reuses.
#[derive(Default)]
struct Workspace {
    planes: Vec<Vec<u64>>,
    gathered_planes: Vec<Vec<u64>>,
    sampled_rows: RowPartition,
    other_rows: RowPartition,
    histograms: Vec<Vec<u64>>,
}

pub(super) struct MemoryBackend {
    training: RowStore,
    validation: Option<RowStore>,
    workspaces: Mutex<Vec<Workspace>>,
    available_threads: Threads,
    thread_selector: ThreadSelector,
    /// Those of the current iteration.
    threads: Threads,
}

impl RowStore {
    fn new(rows: BinnedRows, intercepts: &[f64], tree_count: usize) -> Self {
        let row_count = rows.bins.row_count();
        let chunk_rows = (CHUNK_VALUES / intercepts.len()).max(200).next_multiple_of(8);
        let create_chunk = |start: usize| {
            let block = rows.labels().slice(start..row_count.min(start + chunk_rows));
            let mut raw_predictions = intercepts.repeat(block.row_count());
            for (raw_prediction, offset) in raw_predictions.iter_mut().zip(block.offsets) {
                *raw_prediction += offset;
            }
            RowChunk::new(block, &raw_predictions)
        };
        let chunks = (0..row_count).step_by(chunk_rows).map(create_chunk).collect();
        let mut is_present: Vec<bool> = rows.weights.iter().map(|&weight| weight > 0.0).collect();
        if !is_present.contains(&false) {
            is_present = Vec::new();
        }
        Self { bins: rows.bins, chunks, chunk_rows, is_present, labels: vec![vec![0; row_count]; tree_count] }
    }

    fn add_trees(&mut self, trees: &[FittedTree], threads: Threads) {
        threads.map(self.chunks.iter_mut().enumerate(), |(index, chunk)| {
            for (fitted, labels) in trees.iter().zip(&self.labels) {
                chunk.add_leaf_values(fitted.tree.outputs(), &fitted.label_values, &labels[index * self.chunk_rows..]);
            }
        });
    }

    fn sum_leaves(&self, scales: &LeafScales, labels: &[u32], node_count: usize, threads: Threads) -> LeafSums {
        let part_size = self.chunks.len().div_ceil(threads.count());
        let parts = self.chunks.chunks(part_size).zip(labels.chunks(part_size * self.chunk_rows));
        let mut parts = threads.map(parts, |(chunks, labels)| {
            let mut sums = LeafSums::new(node_count, scales.outputs.len());
            for (chunk, labels) in chunks.iter().zip(labels.chunks(self.chunk_rows)) {
                chunk.add_leaf_sums(scales, labels, &mut sums);
            }
            sums
        });
        let mut sums = parts.pop().unwrap_or_default();
        for part in &parts {
            sums.merge(part);
        }
        sums
    }

    fn search_steps(&self, problem: &Problem, labels: &[u32], node_count: usize, threads: Threads) -> Vec<f64> {
        let mut leaves = vec![LeafRows::default(); node_count];
        for (chunk, labels) in self.chunks.iter().zip(labels.chunks(self.chunk_rows)) {
            for (row, &label) in labels.iter().enumerate() {
                if let Some(leaf) = leaves.get_mut(label as usize) {
                    let weight = chunk.weights.get(row).copied().unwrap_or(1.0);
                    leaf.push(chunk.raw_predictions[row], chunk.targets[row], weight);
                }
            }
        }
        threads.map(&leaves, |leaf| leaf.search_step(problem))
    }
}

/// One tree's inputs, and the labels that it writes.
struct TreeTask<'a> {
    problem: &'a Problem,
    iteration: &'a Iteration,
    norms: &'a DerivativeNorms,
    target: TreeTarget,
    training_labels: &'a mut [u32],
    validation_labels: &'a mut [u32],
    threads: Threads,
}

impl MemoryBackend {
    pub fn new(problem: &Problem, training: BinnedRows, validation: Option<BinnedRows>, intercepts: &[f64]) -> Self {
        let create_store = |rows| RowStore::new(rows, intercepts, problem.list_targets().len());
        Self {
            training: create_store(training),
            validation: validation.map(create_store),
            workspaces: Mutex::default(),
            available_threads: Threads::ONE,
            thread_selector: ThreadSelector::default(),
            threads: Threads::ONE,
        }
    }

    fn run_iteration(&mut self, problem: &Problem, iteration: &Iteration) -> Result<Vec<Tree>> {
        let objective = problem.settings.objective;
        let mut norms = DerivativeNorms::default();
        for part in self.threads.map(&mut self.training.chunks, |chunk| chunk.update_derivatives(objective, iteration))
        {
            norms.merge(part);
        }
        norms.validate()?;

        let targets = problem.list_targets();
        // Enough trees keep every thread busy without splitting any of them.
        let threads = self.threads.only_if(targets.len() < 2 * self.threads.count());
        let mut training_labels = std::mem::take(&mut self.training.labels);
        let mut validation_labels = match &mut self.validation {
            Some(validation) => std::mem::take(&mut validation.labels),
            None => vec![Vec::new(); targets.len()],
        };
        let tasks = targets.into_iter().zip(&mut training_labels).zip(&mut validation_labels);
        let trees = self.threads.map(tasks, |((target, training_labels), validation_labels)| {
            let task =
                TreeTask { problem, iteration, norms: &norms, target, training_labels, validation_labels, threads };
            let lock_workspaces = || self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
            let mut workspace = lock_workspaces().pop().unwrap_or_default();
            let tree = self.fit_tree(task, &mut workspace);
            lock_workspaces().push(workspace);
            tree
        });
        self.training.labels = training_labels;
        if let Some(validation) = &mut self.validation {
            validation.labels = validation_labels;
        }

        let trees = trees.into_iter().collect::<Result<Vec<_>>>()?;
        for store in std::iter::once(&mut self.training).chain(&mut self.validation) {
            store.add_trees(&trees, self.threads);
        }
        Ok(trees.into_iter().map(|fitted| fitted.tree).collect())
    }

    fn fit_tree(&self, task: TreeTask<'_>, workspace: &mut Workspace) -> Result<FittedTree> {
        let TreeTask { problem, iteration, norms, target, training_labels, validation_labels, threads } = task;
        let Workspace { planes, gathered_planes, sampled_rows, other_rows, histograms } = workspace;
        let RowStore { bins, chunks, chunk_rows, is_present, .. } = &self.training;
        let plan = problem.plan_tree(iteration, &target, norms);
        let quantizer = &plan.layout.quantizer;
        planes.resize_with(quantizer.row_plane_count(), || allocate_words(bins.row_count()));
        for (plane, words) in planes.iter_mut().enumerate() {
            let tasks = chunks.iter().zip(words.chunks_mut(*chunk_rows));
            threads.map(tasks, |(chunk, words)| chunk.quantize(quantizer, &target, plane, words));
        }
        let uses_all_rows = iteration.row_sampler.contains_all() && is_present.is_empty();
        if uses_all_rows {
            sampled_rows.reset(bins.row_count());
        } else {
            let is_sampled = |row| iteration.row_sampler.contains(row) & is_present.get(row).is_none_or(|&flag| flag);
            sampled_rows.reset_with_filter(other_rows, bins.row_count(), is_sampled);
        }

        let mut source = MemorySource {
            layout: &plan.layout,
            bins,
            planes,
            gathered_planes,
            partition: sampled_rows,
            selected_node: 0,
            runs: Vec::new(),
            threads,
        };
        let nodes = grow_tree(&plan, &mut source, histograms, threads)?;

        sampled_rows.write_labels(&nodes, 0, training_labels, threads);
        if !uses_all_rows {
            other_rows.split_all(bins, &nodes, threads);
            other_rows.write_labels(&nodes, nodes.len(), training_labels, threads);
        }
        if let Some(validation) = &self.validation {
            other_rows.reset(validation.bins.row_count());
            other_rows.split_all(&validation.bins, &nodes, threads);
            other_rows.write_labels(&nodes, nodes.len(), validation_labels, threads);
        }
        let scales = LeafScales::new(problem, &target, norms);
        let sums = self.training.sum_leaves(&scales, training_labels, nodes.len(), threads);
        let steps = match problem.settings.objective.needs_line_search() {
            true => self.training.search_steps(problem, training_labels, nodes.len(), threads),
            false => Vec::new(),
        };
        finish_tree(problem, &nodes, &scales, &sums, &steps)
    }
}

impl Backend for MemoryBackend {
    fn set_threads(&mut self, threads: Threads) {
        self.available_threads = threads;
    }

    fn fit_trees(&mut self, problem: &Problem, iteration: &Iteration, _: &Ensemble) -> Result<Vec<Tree>> {
        let useful_thread_count = problem.binner.feature_count().div_ceil(MIN_TASK_FEATURES).min(MAX_POLLING_THREADS);
        let mut selector = std::mem::take(&mut self.thread_selector);
        let trees = selector.run(self.available_threads, |threads| {
            self.threads = threads;
            threads.run_with_polling(useful_thread_count, || self.run_iteration(problem, iteration))
        });
        self.thread_selector = selector;
        trees
    }

    fn sum_losses(&self, problem: &Problem, rows: RowSet, _: &Ensemble) -> Result<f64> {
        let store = if rows == RowSet::Training { Some(&self.training) } else { self.validation.as_ref() };
        let chunks = store.iter().flat_map(|store| &store.chunks);
        Ok(self.threads.map(chunks, |chunk| chunk.compute_loss(problem.settings.objective)).iter().sum())
    }

    fn copy_raw_predictions(&self, rows: RowSet, raw_predictions: &mut Vec<f64>) {
        let store = if rows == RowSet::Training { Some(&self.training) } else { self.validation.as_ref() };
        for chunk in store.iter().flat_map(|store| &store.chunks) {
            chunk.copy_raw_predictions(raw_predictions);
        }
    }
}

/// Histograms from a partition of the rows.
struct MemorySource<'a> {
    layout: &'a HistogramLayout,
    bins: &'a BinnedMatrix,
    planes: &'a [Vec<u64>],
    gathered_planes: &'a mut Vec<Vec<u64>>,
    partition: &'a mut RowPartition,
    selected_node: usize,
    runs: Vec<Range<usize>>,
    threads: Threads,
}

impl MemorySource<'_> {
    fn select_node(&mut self, node: usize) {
        self.selected_node = node;
        let rows = self.partition.get_rows(node);
        if rows.len() < self.bins.row_count() {
            gather_planes(self.planes, rows, self.gathered_planes, self.threads);
        }
        self.runs = find_runs(&self.layout.quantizer, self.get_selected_rows().planes, rows.len(), self.threads);
    }

    fn get_selected_rows(&self) -> NodeRows<'_> {
        let rows = Some(self.partition.get_rows(self.selected_node)).filter(|rows| rows.len() < self.bins.row_count());
        let planes = if rows.is_some() { &self.gathered_planes[..] } else { self.planes };
        NodeRows { bins: self.bins, rows, planes, runs: &self.runs }
    }
}

impl HistogramSource for MemorySource<'_> {
    fn select_root(&mut self) -> Result<NodeSums> {
        self.select_node(0);
        Ok(self.layout.quantizer.sum_runs(self.get_selected_rows().planes, &self.runs))
    }

    fn apply_split(&mut self, nodes: &[BinnedNode], node: usize) {
        if let Some((rule, first_child)) = nodes[node].get_split() {
            self.partition.split(self.bins, node, rule, first_child, self.threads);
        }
    }

    fn select_child(&mut self, nodes: &[BinnedNode], branch: Branch) -> Result<()> {
        self.select_node(nodes[branch.parent].first_child.unwrap_or_default() + branch.side);
        Ok(())
    }

    fn fill_histogram(&self, slots: Range<usize>, histogram: &mut [u64], threads: Threads) {
        self.layout.fill(self.get_selected_rows(), slots, histogram, threads);
    }
}
