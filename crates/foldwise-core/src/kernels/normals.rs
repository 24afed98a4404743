//! The loops of a Gaussian mixture, with rows in lanes.

use pulp::Simd;

use super::lanes::store_pair;
use super::{Lanes, Panel, Real, dispatch, exp, ln};

/// A row's share in a component counts as 0 below `e` to this power.
const NEGLIGIBLE: f64 = -30.0;

/// Fills `squares` with each row's squared length once it is measured from `mean` and multiplied by `factor`.
/// That is a lower triangular matrix, column after column, or only its diagonal.
pub(crate) fn whitened_squares(rows: &Lanes<f64>, mean: &[f64], factor: &[f64], squares: &mut [f64]) {
    dispatch!(|simd| whitened_squares_with(simd, rows, mean, factor, squares))
}

#[inline(always)]
fn whitened_squares_with<S: Simd>(simd: S, rows: &Lanes<f64>, mean: &[f64], factor: &[f64], squares: &mut [f64]) {
    let width = rows.width();
    for row in (0..rows.padded_rows()).step_by(Lanes::<f64>::pair_rows::<S>()) {
        let mut sums = [f64::splat(simd, 0.0); 2];
        if factor.len() == width {
            for ((pair, &mean), &scale) in rows.pairs::<S>(row).zip(mean).zip(factor) {
                for j in 0..2 {
                    let whitened =
                        f64::times(simd, f64::minus(simd, pair[j], f64::splat(simd, mean)), f64::splat(simd, scale));
                    sums[j] = f64::fused(simd, whitened, whitened, sums[j]);
                }
            }
        } else {
            // The last outputs read the most columns, so they get the largest groups.
            let mut end = width;
            while end > 0 {
                end -= match end {
                    8.. if S::REGISTER_COUNT >= 32 => {
                        add_outputs::<S, 8>(simd, rows, row, &mean[..end], factor, &mut sums)
                    }
                    4.. => add_outputs::<S, 4>(simd, rows, row, &mean[..end], factor, &mut sums),
                    2.. => add_outputs::<S, 2>(simd, rows, row, &mean[..end], factor, &mut sums),
                    _ => add_outputs::<S, 1>(simd, rows, row, &mean[..end], factor, &mut sums),
                };
            }
        }
        store_pair::<f64, S>(&mut squares[row..], sums);
    }
}

/// Adds the squares of the `OUTPUTS` whitened columns that end where `mean` does.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are unrolled into registers")]
fn add_outputs<S: Simd, const OUTPUTS: usize>(
    simd: S,
    rows: &Lanes<f64>,
    row: usize,
    mean: &[f64],
    factor: &[f64],
    sums: &mut [S::f64s; 2],
) -> usize {
    let mut outputs = [[f64::splat(simd, 0.0); 2]; OUTPUTS];
    let first = mean.len() - OUTPUTS;
    for ((pair, &mean), column) in rows.pairs::<S>(row).zip(mean).zip(factor.chunks_exact(rows.width())) {
        let (mean, scales) = (f64::splat(simd, mean), &column[first..][..OUTPUTS]);
        let centred = [f64::minus(simd, pair[0], mean), f64::minus(simd, pair[1], mean)];
        for i in 0..OUTPUTS {
            for j in 0..2 {
                outputs[i][j] = f64::fused(simd, f64::splat(simd, scales[i]), centred[j], outputs[i][j]);
            }
        }
    }
    for output in outputs {
        for j in 0..2 {
            sums[j] = f64::fused(simd, output[j], output[j], sums[j]);
        }
    }
    OUTPUTS
}

/// `table` holds, for each component in turn, every row's whitened square. It comes back holding their shares in
/// the component, and `logs` their log densities. `peaks` are the components' weighted log densities at their means.
pub(crate) fn share_out(table: &mut [f64], peaks: &[f64], logs: &mut [f64]) {
    const STRIP: usize = Lanes::<f64>::STRIP;
    let strips = logs.len() / STRIP;
    let table = table.as_chunks_mut::<STRIP>().0;
    dispatch!(|_| for (strip, logs) in logs.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
        let (mut largest, mut totals) = ([f64::NEG_INFINITY; STRIP], [0.0; STRIP]);
        for (component, peak) in peaks.iter().enumerate() {
            for (value, largest) in table[component * strips + strip].iter_mut().zip(&mut largest) {
                *value = peak - 0.5 * *value;
                *largest = if *value > *largest { *value } else { *largest };
            }
        }
        for component in 0..peaks.len() {
            let values = &mut table[component * strips + strip];
            for lane in 0..STRIP {
                let gap = values[lane] - largest[lane];
                values[lane] = if gap < NEGLIGIBLE { 0.0 } else { exp(gap) };
                totals[lane] += values[lane];
            }
        }
        for lane in 0..STRIP {
            logs[lane] = if totals[lane].is_nan() { f64::NAN } else { largest[lane] + ln(totals[lane]) };
            totals[lane] = totals[lane].recip();
        }
        for component in 0..peaks.len() {
            table[component * strips + strip].iter_mut().zip(&totals).for_each(|(value, scale)| *value *= scale);
        }
    })
}

/// Adds to `sums` the weighted moments of the rows about `mean`: the weight, and then for each column its sum and
/// its products with the columns up to itself, or with itself alone unless `crossed`.
/// Rows of weight 0 must be finite. `scratch` has eight columns.
pub(crate) fn add_moments(
    rows: &Lanes<f64>,
    mean: &[f64],
    weights: &[f64],
    crossed: bool,
    scratch: &mut Panel,
    sums: &mut [f64],
) {
    // Only the runs of eight rows in which some weight is positive are kept, a column after another.
    let eights = weights.as_chunks::<8>().0;
    let kept: Vec<usize> = (0..eights.len())
        .filter(|&run| eights[run].iter().fold(0, |bits, weight| bits | weight.to_bits()) != 0)
        .collect();
    if kept.is_empty() {
        return;
    }
    let (width, length) = (rows.width(), kept.len());
    scratch.set_rows((2 + width) * length);
    let (kept_weights, rest) = scratch.padded_mut().as_chunks_mut::<8>().0.split_at_mut(length);
    let (weighted, columns) = rest.split_at_mut(length);
    dispatch!(|simd| {
        for (place, &run) in kept.iter().enumerate() {
            kept_weights[place] = eights[run];
            let strip = rows.strip(run / 2 * Lanes::<f64>::STRIP).as_chunks::<8>().0;
            for (column, mean) in mean.iter().enumerate() {
                columns[column * length + place] = strip[2 * column + run % 2].map(|value| value - mean);
            }
        }
        let (weights, weighted, columns) =
            (kept_weights.as_flattened(), weighted.as_flattened_mut(), columns.as_flattened());
        let column = |index: usize| &columns[index * weights.len()..][..weights.len()];
        sums[0] += total_with(simd, weights);
        let mut term = 1;
        for i in 0..width {
            weighted.iter_mut().zip(column(i)).zip(weights).for_each(|((to, value), weight)| *to = value * weight);
            sums[term] += total_with(simd, weighted);
            term += 1;
            let mut j = if crossed { 0 } else { i };
            while j <= i {
                let others = &columns[j * weights.len()..];
                let done = match i + 1 - j {
                    4.. => add_dots::<_, 4>(simd, weighted, others, &mut sums[term..]),
                    _ => add_dots::<_, 1>(simd, weighted, others, &mut sums[term..]),
                };
                (j, term) = (j + done, term + done);
            }
        }
    })
}

#[inline(always)]
fn total_with<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut sum = f64::splat(simd, 0.0);
    for &vector in f64::vectors::<S>(values).0 {
        sum = f64::plus(simd, sum, vector);
    }
    f64::total(simd, sum)
}

/// Adds the dot products of `own` with the first `COUNT` slices of its length in `others`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges are unrolled into registers")]
fn add_dots<S: Simd, const COUNT: usize>(simd: S, own: &[f64], others: &[f64], sums: &mut [f64]) -> usize {
    let (own, others) = (f64::vectors::<S>(own).0, f64::vectors::<S>(others).0);
    let others: [&[S::f64s]; COUNT] = std::array::from_fn(|i| &others[i * own.len()..][..own.len()]);
    let mut dots = [f64::splat(simd, 0.0); COUNT];
    for index in 0..own.len() {
        for i in 0..COUNT {
            dots[i] = f64::fused(simd, own[index], others[i][index], dots[i]);
        }
    }
    for i in 0..COUNT {
        sums[i] += f64::total(simd, dots[i]);
    }
    COUNT
}
