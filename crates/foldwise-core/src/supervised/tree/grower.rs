//! Leaf-wise growth of one tree, from the histograms of any source.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::GradientBoosting;
use super::binned_tree::{BinnedNode, Branch};
use super::histogram::{HistogramLayout, subtract_histogram};
use super::parallel::Threads;
use super::quantization::NodeSums;
use super::sampling::{InteractionPath, sample_fraction};
use super::splitting::{Bounds, NodeSplitter, SplitCandidate, Splitter};
use crate::{Result, pool, random};

/// The memory for the histograms of one tree's leaves. A leaf beyond it has both children built from their rows.
pub(super) const MAX_HISTOGRAM_BYTES: usize = 64 << 20;
/// With fewer features than this, a task would spend its time reading rows.
pub(super) const MIN_TASK_FEATURES: usize = 4;
/// The additions to bins that repay handing work to another thread.
const MIN_PARALLEL_ADDITIONS: usize = 12_000;

/// Rows in memory, or passes over a file or a cluster.
pub(super) trait HistogramSource: Sync {
    /// Selects the root for [`Self::fill_histogram`], and returns its sums.
    fn select_root(&mut self) -> Result<NodeSums>;

    /// Records that the leaf `node` now has children.
    fn apply_split(&mut self, nodes: &[BinnedNode], node: usize);

    /// Selects a child for [`Self::fill_histogram`].
    fn select_child(&mut self, nodes: &[BinnedNode], branch: Branch) -> Result<()>;

    /// Overwrites `histogram` with the selected node's words for some consecutive slots.
    fn fill_histogram(&self, slots: Range<usize>, histogram: &mut [u64], threads: Threads);
}

/// What is fixed while one tree grows.
pub(super) struct TreePlan<'a> {
    pub settings: &'a GradientBoosting,
    pub layout: HistogramLayout,
    pub min_leaf_hessian: f64,
    pub seed: u64,
}

/// What the grower knows of a leaf besides its [`BinnedNode`].
#[derive(Default)]
struct LeafState {
    depth: usize,
    path: InteractionPath,
    split: Option<SplitCandidate>,
    histogram: Option<Vec<u64>>,
}

/// A node whose histogram is being computed.
struct NodeSearch<'a> {
    node: usize,
    /// `None` if the node cannot be split.
    splitter: Option<NodeSplitter<'a>>,
    allowed_slots: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct BestFeature {
    score: f64,
    slot: usize,
}

struct Grower<'a> {
    plan: &'a TreePlan<'a>,
    splitter: &'a Splitter<'a>,
    source: &'a mut dyn HistogramSource,
    threads: Threads,
    nodes: Vec<BinnedNode>,
    leaves: Vec<LeafState>,
    bounds: Vec<Bounds>,
    /// The leaves with a candidate, by the bits of its positive gain.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
    /// Whether each slot's feature is missing in any row of the root.
    has_missing: Vec<bool>,
    spare_histograms: &'a mut Vec<Vec<u64>>,
    stored_histogram_count: usize,
}

/// Grows a tree, always splitting the leaf with the largest gain. Children follow their parents in the result.
/// `spare_histograms` carries allocations from one tree to the next.
pub(super) fn grow_tree(
    plan: &TreePlan<'_>,
    source: &mut dyn HistogramSource,
    spare_histograms: &mut Vec<Vec<u64>>,
    threads: Threads,
) -> Result<Vec<BinnedNode>> {
    let splitter = Splitter::new(plan.settings, plan.layout.quantizer, plan.min_leaf_hessian);
    let root = BinnedNode::new(source.select_root()?);
    let mut grower = Grower {
        plan,
        splitter: &splitter,
        source,
        threads,
        nodes: vec![root],
        leaves: vec![LeafState::default()],
        bounds: vec![Bounds::UNBOUNDED],
        queue: BinaryHeap::new(),
        has_missing: Vec::new(),
        spare_histograms,
        stored_histogram_count: 0,
    };
    if grower.can_split(0) {
        grower.search_selected_node(0, None);
    }
    while let Some((_, Reverse(node))) = grower.queue.pop() {
        pool::checkpoint()?;
        grower.split_leaf(node);
        if grower.nodes.len() / 2 + 1 == plan.settings.max_leaf_count {
            break;
        }
        grower.search_children(node)?;
    }
    grower.spare_histograms.extend(grower.leaves.into_iter().filter_map(|leaf| leaf.histogram));
    Ok(grower.nodes)
}

impl<'a> Grower<'a> {
    fn can_split(&self, node: usize) -> bool {
        self.leaves[node].depth < self.plan.settings.max_depth && self.splitter.can_split(&self.nodes[node].sums)
    }

    fn split_leaf(&mut self, node: usize) {
        let settings = self.plan.settings;
        let Some(split) = self.leaves[node].split else { return };
        let child_sums = [split.left, self.nodes[node].sums - split.left];
        let values = child_sums.map(|sums| self.splitter.compute_value(&sums));
        self.bounds.extend(self.bounds[node].split(settings.get_monotonicity(split.rule.feature), values));
        self.nodes[node].first_child = Some(self.nodes.len());
        self.nodes.extend(child_sums.map(BinnedNode::new));
        let depth = self.leaves[node].depth + 1;
        let path = std::mem::take(&mut self.leaves[node].path).extend(&settings.interaction_groups, split.rule.feature);
        self.leaves.extend([path.clone(), path].map(|path| LeafState { depth, path, ..LeafState::default() }));
        self.source.apply_split(&self.nodes, node);
    }

    /// Searches the two newest nodes, whose parent is `parent`.
    fn search_children(&mut self, parent: usize) -> Result<()> {
        let first_child = self.nodes.len() - 2;
        let side = self.nodes[parent].get_smaller_side();
        let larger_child = first_child + 1 - side;
        let histogram = self.leaves[parent].histogram.take();
        self.stored_histogram_count -= usize::from(histogram.is_some());
        match histogram {
            Some(histogram) if self.can_split(larger_child) => {
                self.source.select_child(&self.nodes, Branch { parent, side })?;
                self.search_selected_node(first_child + side, Some((larger_child, histogram)));
            }
            histogram => {
                self.spare_histograms.extend(histogram);
                for side in [side, 1 - side] {
                    if self.can_split(first_child + side) {
                        self.source.select_child(&self.nodes, Branch { parent, side })?;
                        self.search_selected_node(first_child + side, None);
                    }
                }
            }
        }
        Ok(())
    }

    fn prepare_search(&self, node: usize) -> NodeSearch<'a> {
        let TreePlan { settings, layout, .. } = self.plan;
        if !self.can_split(node) {
            return NodeSearch { node, splitter: None, allowed_slots: Vec::new() };
        }
        let seed = random::mix(self.plan.seed, node as u64);
        let mut allowed_slots = self.leaves[node].path.find_allowed_slots(&settings.interaction_groups, &layout.slots);
        sample_fraction(&mut allowed_slots, settings.node_feature_fraction, seed);
        let splitter = NodeSplitter::new(self.splitter, self.nodes[node].sums, self.bounds[node], seed);
        NodeSearch { node, splitter: Some(splitter), allowed_slots }
    }

    /// Builds the histogram of the source's selected `node` and finds its best split. `sibling` is another node with
    /// their parent's histogram, from which its own follows by subtraction.
    fn search_selected_node(&mut self, node: usize, sibling: Option<(usize, Vec<u64>)>) {
        let layout = &self.plan.layout;
        let search = self.prepare_search(node);
        let mut histogram = self.spare_histograms.pop().unwrap_or_default();
        histogram.resize(layout.length, 0);
        let (sibling_search, mut sibling_histogram) =
            sibling.map(|(node, histogram)| (self.prepare_search(node), histogram)).unzip();

        // Each task builds, subtracts and searches its own features, which so stay in one core's cache.
        let slot_count = layout.slots.len();
        let additions = self.nodes[node].sums.count as usize * slot_count + 2 * layout.length;
        let threads = self.threads.only_if(additions >= MIN_PARALLEL_ADDITIONS);
        let task_count = threads
            .count()
            .min(slot_count.div_ceil(MIN_TASK_FEATURES))
            .min(2 * additions / MIN_PARALLEL_ADDITIONS)
            .max(1);
        let row_threads = threads.only_if(task_count < threads.count());
        let mut words = &mut histogram[..];
        let mut sibling_words = sibling_histogram.as_deref_mut().unwrap_or_default();
        let tasks = (0..task_count).map(|task| {
            let slots = layout.find_task_start(task, task_count)..layout.find_task_start(task + 1, task_count);
            let length = layout.get_word_range(slots.clone()).len();
            (slots, words.split_off_mut(..length).unwrap_or_default(), sibling_words.split_off_mut(..length))
        });
        let source = &*self.source;
        let best_features = threads.map(tasks, |(slots, words, sibling_words)| {
            source.fill_histogram(slots.clone(), words, row_threads);
            let mut best = [search.find_best_feature(layout, slots.clone(), words), BestFeature::default()];
            if let (Some(sibling_search), Some(sibling_words)) = (&sibling_search, sibling_words) {
                subtract_histogram(sibling_words, words);
                best[1] = sibling_search.find_best_feature(layout, slots, sibling_words);
            }
            best
        });

        if let (0, Some(splitter)) = (node, &search.splitter) {
            let count_missing = |slot| splitter.compute_missing_sums(slot, &histogram[slot.offset..]).count;
            self.has_missing = layout.slots.iter().map(|slot| count_missing(slot) > 0).collect();
        }
        let searches = [Some((search, histogram)), sibling_search.zip(sibling_histogram)];
        for (index, (search, histogram)) in searches.into_iter().flatten().enumerate() {
            let best = best_features.iter().map(|best| best[index]).fold(BestFeature::default(), BestFeature::max);
            self.enqueue_leaf(&search, best, histogram);
        }
    }

    fn enqueue_leaf(&mut self, search: &NodeSearch<'_>, best: BestFeature, histogram: Vec<u64>) {
        let find_split = |splitter: &NodeSplitter<'_>| {
            let slot = &self.plan.layout.slots[best.slot];
            splitter.find_split(slot, &histogram[slot.offset..])
        };
        let Some(mut split) = search.splitter.as_ref().filter(|_| best.score > 0.0).and_then(find_split) else {
            return self.spare_histograms.push(histogram);
        };
        let node = &mut self.nodes[search.node];
        if !self.has_missing[best.slot] {
            split.rule.is_missing_left = 2 * split.left.count > node.sums.count;
        }
        node.rule = Some(split.rule);
        node.left_count = split.left.count;
        self.leaves[search.node].split = Some(split);
        self.queue.push((split.gain.to_bits(), Reverse(search.node)));
        if self.stored_histogram_count < (MAX_HISTOGRAM_BYTES / size_of_val(&histogram[..])).max(8) {
            self.stored_histogram_count += 1;
            self.leaves[search.node].histogram = Some(histogram);
        } else {
            self.spare_histograms.push(histogram);
        }
    }
}

impl BestFeature {
    /// The better of the two, or `self` in a tie.
    fn max(self, other: Self) -> Self {
        if other.score > self.score { other } else { self }
    }
}

impl NodeSearch<'_> {
    /// The best allowed feature among `slots`, whose words are `histogram`.
    fn find_best_feature(&self, layout: &HistogramLayout, slots: Range<usize>, histogram: &[u64]) -> BestFeature {
        let Some(splitter) = &self.splitter else { return BestFeature::default() };
        let base = layout.get_word_range(slots.clone()).start;
        let score_slot = |&index: &usize| {
            let slot = &layout.slots[index];
            BestFeature { score: splitter.score_feature(slot, &histogram[slot.offset - base..]), slot: index }
        };
        let allowed_slots = self.allowed_slots.iter().filter(|index| slots.contains(index));
        allowed_slots.map(score_slot).fold(BestFeature::default(), BestFeature::max)
    }
}
