//! A strip of queries going down the tree together, each in a lane of its own.

use std::ops::Range;

use pulp::Simd;

use super::{Accuracy, Kernel, KernelDensityModel, LEAF, tree};
use crate::kernels::{Lanes, View, dispatch, exp, fill_distances_with};

pub(super) const STRIP: usize = Lanes::<f64>::STRIP;
type PerQuery = [f64; STRIP];

/// What the walk needs besides the model.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub bandwidth: f64,
    pub accuracy: Accuracy,
    /// Leaves out the rows that equal the query, for cross-validation.
    pub skip_equal: bool,
}

struct Walk<'a> {
    model: &'a KernelDensityModel,
    boxes: &'a [f64],
    queries: &'a Lanes<f64>,
    terms: Terms,
    /// Turns a squared distance into squared bandwidths.
    scale: f64,
    /// The log of what turns a sum of heights into a density.
    log_unit: f64,
    /// The sums are divided by `e` to these powers.
    peaks: PerQuery,
    sums: PerQuery,
    /// A node whose heights are all below these may be left out.
    cutoffs: PerQuery,
}

/// The log densities at one strip of queries.
pub(super) fn log_densities(model: &KernelDensityModel, queries: &Lanes<f64>, terms: Terms) -> PerQuery {
    let log_unit = -model.kernel.log_volume(model.width()) - model.width() as f64 * terms.bandwidth.ln();
    let peaks = [if model.kernel.is_endless() { f64::MIN } else { 0.0 }; STRIP];
    let scale = terms.bandwidth.powi(-2);
    let mut walk = Walk {
        model,
        boxes: model.boxes(),
        queries,
        terms,
        scale,
        log_unit,
        peaks,
        sums: [0.0; STRIP],
        cutoffs: [0.0; STRIP],
    };
    // The common kernel gets a walk of its own, free of branches.
    match model.kernel {
        Kernel::Gaussian => dispatch!(|simd| walk.descend(simd, Kernel::Gaussian)),
        kernel => dispatch!(|simd| walk.descend(simd, kernel)),
    }
    std::array::from_fn(|lane| walk.sums[lane].ln() + walk.peaks[lane] + log_unit)
}

impl Walk<'_> {
    /// Takes the nearer child first, so that the sums grow early and much of the rest can be left out.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, kernel: Kernel) {
        let mut table = [[0.0; STRIP]; LEAF];
        let mut waiting = Vec::with_capacity(32);
        waiting.push((0, 0..self.model.weights.len(), [0.0; STRIP]));
        while let Some((node, rows, gaps)) = waiting.pop() {
            if self.is_negligible(kernel, &gaps) {
                continue;
            }
            let Some(middle) = tree::middle(&rows, LEAF) else {
                self.add_leaf(simd, kernel, rows, &mut table);
                continue;
            };
            let second = node + 2 * (middle - rows.start) / LEAF;
            let (low, high) =
                ((node + 1, rows.start..middle, self.gaps(node + 1)), (second, middle..rows.end, self.gaps(second)));
            let nearer =
                (0..STRIP).map(|lane| i32::from(low.2[lane] < high.2[lane]) - i32::from(high.2[lane] < low.2[lane]));
            waiting.extend(if nearer.sum::<i32>() >= 0 { [high, low] } else { [low, high] });
        }
    }

    /// Each query's squared distance from a node's box, in bandwidths.
    #[inline(always)]
    fn gaps(&self, node: usize) -> PerQuery {
        let width = self.queries.width();
        let (lows, highs) = self.boxes[2 * width * node..][..2 * width].split_at(width);
        let mut squares = [0.0; STRIP];
        for ((values, low), high) in self.queries.strip(0).as_chunks::<STRIP>().0.iter().zip(lows).zip(highs) {
            for lane in 0..STRIP {
                let gap = larger(larger(low - values[lane], values[lane] - high), 0.0);
                squares[lane] += gap * gap;
            }
        }
        squares.iter_mut().for_each(|square| *square *= self.scale);
        squares
    }

    #[inline(always)]
    fn is_negligible(&self, kernel: Kernel, gaps: &PerQuery) -> bool {
        let mut negligible = true;
        for ((&gap, peak), cutoff) in gaps.iter().zip(&self.peaks).zip(&self.cutoffs) {
            negligible &= if kernel.is_endless() { exp(kernel.exponent(gap) - peak) < *cutoff } else { gap >= 1.0 };
        }
        negligible
    }

    #[inline(always)]
    fn add_leaf<S: Simd>(&mut self, simd: S, kernel: Kernel, rows: Range<usize>, table: &mut [PerQuery; LEAF]) {
        let (width, table) = (self.queries.width(), &mut table[..rows.len()]);
        let points = View::row_major(&self.model.points[rows.start * width..rows.end * width], rows.len(), width);
        fill_distances_with(simd, self.queries, points, table.as_flattened_mut());
        if self.terms.skip_equal {
            table
                .as_flattened_mut()
                .iter_mut()
                .for_each(|square| *square = if *square == 0.0 { f64::INFINITY } else { *square });
        }
        let (mut sums, mut peaks, scale) = (self.sums, self.peaks, self.scale);
        if kernel.is_endless() {
            let mut least = [f64::INFINITY; STRIP];
            for squares in &*table {
                (0..STRIP).for_each(|lane| {
                    least[lane] = if squares[lane] < least[lane] { squares[lane] } else { least[lane] }
                });
            }
            for lane in 0..STRIP {
                let peak = larger(kernel.exponent(least[lane] * scale), peaks[lane]);
                sums[lane] *= exp(peaks[lane] - peak);
                peaks[lane] = peak;
            }
        }
        for (squares, &weight) in table.iter().zip(&self.model.weights[rows]) {
            for lane in 0..STRIP {
                sums[lane] = kernel.height(squares[lane] * scale, peaks[lane]).mul_add(weight, sums[lane]);
            }
        }
        // The weights add up to 1, so all that is left out together stays below one cutoff.
        let Accuracy { relative, absolute } = self.terms.accuracy;
        for lane in 0..STRIP {
            self.cutoffs[lane] = relative.max(1e-13) * sums[lane] + absolute * exp(-self.log_unit - peaks[lane]);
        }
        (self.sums, self.peaks) = (sums, peaks);
    }
}

/// One instruction, where `f64::max` spends three on NaN.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
