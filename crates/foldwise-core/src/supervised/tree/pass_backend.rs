//! Boosting in passes over any [`Rows`], with no state per row.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::binned_tree::{BinnedNode, Branch};
use super::boosting::{Backend, RowSet};
use super::grower::{HistogramSource, MAX_HISTOGRAM_BYTES, grow_tree};
use super::histogram::HistogramLayout;
use super::iteration::{Iteration, Problem, TreeTarget};
use super::leaves::{LeafRows, LeafScales, finish_tree};
use super::parallel::Threads;
use super::pass::{Query, TreePass, TreeState, TreeStatistics};
use super::quantization::NodeSums;
use super::{Ensemble, Tree};
use crate::loss::Objective;
use crate::rows::{Rows, Split};
use crate::{Result, pool};

/// The rows from which a line search estimates all of a tree's leaf values. It is exact for smaller leaves.
const LINE_SEARCH_SAMPLE_SIZE: usize = 1 << 18;

/// [`Rows`] behind a trait object, so that the backend is compiled once.
pub(super) trait PassRunner: Sync {
    fn run_pass(&self, pass: &TreePass<'_>) -> Result<TreeStatistics>;
}

impl<R: Rows> PassRunner for R {
    fn run_pass(&self, pass: &TreePass<'_>) -> Result<TreeStatistics> {
        self.run(pass)
    }
}

pub(super) struct PassBackend<'a> {
    pub rows: &'a dyn PassRunner,
    pub objective: Objective,
    /// `None` to train on all rows.
    pub split: Option<Split>,
}

impl PassBackend<'_> {
    pub fn run_query(&self, rows: RowSet, ensemble: &Ensemble, query: Query<'_>) -> Result<TreeStatistics> {
        let folds = self.split.as_ref().map(|split| match rows {
            RowSet::Training => Cow::from(&split.train),
            RowSet::Validation => Cow::from(&split.held_out),
        });
        let pass = TreePass { objective: self.objective, ensemble: Cow::Borrowed(ensemble), folds, query };
        let statistics = self.rows.run_pass(&pass)?;
        // A block that was cancelled midway leaves partial sums.
        pool::checkpoint().map(|()| statistics)
    }
}

impl Backend for PassBackend<'_> {
    fn fit_trees(&mut self, problem: &Problem, iteration: &Iteration, ensemble: &Ensemble) -> Result<Vec<Tree>> {
        let norms = self.run_query(RowSet::Training, ensemble, Query::Norms(Cow::Borrowed(iteration)))?.norms;
        norms.validate()?;
        let fit_tree = |target: TreeTarget| {
            let plan = problem.plan_tree(iteration, &target, &norms);
            let mut source = PassSource {
                backend: self,
                problem,
                iteration,
                ensemble,
                target,
                layout: &plan.layout,
                prefetched: HashMap::new(),
                selected: Vec::new(),
            };
            let nodes = grow_tree(&plan, &mut source, &mut Vec::new(), Threads::ONE)?;
            source.finish_tree(&nodes, &LeafScales::new(problem, &source.target, &norms))
        };
        problem.list_targets().into_iter().map(fit_tree).collect()
    }

    fn sum_losses(&self, _: &Problem, rows: RowSet, ensemble: &Ensemble) -> Result<f64> {
        Ok(self.run_query(rows, ensemble, Query::Loss)?.loss)
    }
}

/// Histograms from passes. Each pass also builds the smaller child of every leaf that may be split next, so a tree
/// takes about as many passes as it has levels.
struct PassSource<'a> {
    backend: &'a PassBackend<'a>,
    problem: &'a Problem,
    iteration: &'a Iteration,
    ensemble: &'a Ensemble,
    target: TreeTarget,
    layout: &'a HistogramLayout,
    prefetched: HashMap<Branch, Vec<u64>>,
    selected: Vec<u64>,
}

impl PassSource<'_> {
    fn describe_tree<'a>(&'a self, nodes: &'a [BinnedNode]) -> TreeState<'a> {
        TreeState {
            features: Cow::Borrowed(&self.problem.binner.features),
            iteration: Cow::Borrowed(self.iteration),
            target: self.target.clone(),
            nodes: nodes.into(),
        }
    }

    fn compute_histograms(&self, nodes: &[BinnedNode], branches: &[Branch]) -> Result<TreeStatistics> {
        let tree = self.describe_tree(nodes);
        let query = Query::Histograms { tree, layout: Cow::Borrowed(self.layout), branches: branches.into() };
        self.backend.run_query(RowSet::Training, self.ensemble, query)
    }

    fn finish_tree(&self, nodes: &[BinnedNode], scales: &LeafScales) -> Result<Tree> {
        let needs_line_search = self.backend.objective.needs_line_search();
        let sample_size =
            if needs_line_search { (LINE_SEARCH_SAMPLE_SIZE / nodes.len().div_ceil(2)).max(256) } else { 0 };
        let query = Query::Leaves { tree: self.describe_tree(nodes), scales: Cow::Borrowed(scales), sample_size };
        let mut statistics = self.backend.run_query(RowSet::Training, self.ensemble, query)?;
        let search_step = |node: usize| {
            let mut leaf = LeafRows::default();
            for row in statistics.take_sample(node, sample_size) {
                leaf.push(row.raw_prediction, row.target, row.weight);
            }
            leaf.search_step(self.problem)
        };
        let steps = if needs_line_search { (0..nodes.len()).map(search_step).collect() } else { Vec::new() };
        Ok(finish_tree(self.problem, nodes, scales, &statistics.leaf_sums, &steps)?.tree)
    }
}

impl HistogramSource for PassSource<'_> {
    fn select_root(&mut self) -> Result<NodeSums> {
        let statistics = self.compute_histograms(&[], &[])?;
        self.selected = statistics.histograms;
        Ok(statistics.root_sums)
    }

    fn apply_split(&mut self, _: &[BinnedNode], _: usize) {}

    fn select_child(&mut self, nodes: &[BinnedNode], branch: Branch) -> Result<()> {
        if !self.prefetched.contains_key(&branch) {
            let open_leaves =
                nodes.iter().enumerate().filter(|(_, node)| node.first_child.is_none() && node.rule.is_some());
            let candidates = open_leaves.map(|(parent, node)| Branch { parent, side: node.get_smaller_side() });
            let capacity = (MAX_HISTOGRAM_BYTES / (8 * self.layout.length)).saturating_sub(self.prefetched.len());
            let mut branches = vec![branch];
            branches.extend(candidates.filter(|other| !self.prefetched.contains_key(other)).take(capacity / 4));
            let histograms = self.compute_histograms(nodes, &branches)?.histograms;
            self.prefetched.extend(branches.into_iter().zip(histograms.chunks(self.layout.length).map(Vec::from)));
        }
        self.selected = self.prefetched.remove(&branch).unwrap_or_default();
        Ok(())
    }

    fn fill_histogram(&self, slots: Range<usize>, histogram: &mut [u64], _: Threads) {
        histogram.copy_from_slice(&self.selected[self.layout.get_word_range(slots)]);
    }
}
