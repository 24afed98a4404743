//! Sample quantiles.

/// How a quantile at the fractional index `fraction * (length - 1)` of a sorted sample is read. The names and
/// definitions are NumPy's, except that `Nearest` rounds a half up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantileMethod {
    /// The value at or below the index.
    Lower,
    /// The value nearest to the index.
    Nearest,
    /// Linear interpolation between the two values around the index.
    Linear,
}

/// The quantile of ascending values at `fraction`, which is clamped to 0..=1. It is NaN for no values.
pub fn compute_quantile(sorted_values: &[f64], fraction: f64, method: QuantileMethod) -> f64 {
    let Some(last_index) = sorted_values.len().checked_sub(1) else { return f64::NAN };
    let position = fraction.clamp(0.0, 1.0) * last_index as f64;
    match method {
        // The factor keeps a product such as `(1 / 49) * 49` from rounding to just below its integer.
        QuantileMethod::Lower => sorted_values[(position * (1.0 + 4.0 * f64::EPSILON)) as usize],
        QuantileMethod::Nearest => sorted_values[position.round() as usize],
        QuantileMethod::Linear => {
            let lower = sorted_values[position as usize];
            let upper = sorted_values[position.ceil() as usize];
            if lower == upper { lower } else { lower * (1.0 - position.fract()) + upper * position.fract() }
        }
    }
}

/// The minimum and maximum once `trimmed_count` values are dropped from each end, in linear time. It reorders
/// `values`, and is `None` if none would remain.
pub fn select_trimmed_range(values: &mut [f64], trimmed_count: usize) -> Option<(f64, f64)> {
    let upper_rank = values.len().checked_sub(trimmed_count + 1).filter(|&rank| rank >= trimmed_count)?;
    let lower = *values.select_nth_unstable_by(trimmed_count, f64::total_cmp).1;
    Some((lower, *values.select_nth_unstable_by(upper_rank, f64::total_cmp).1))
}

#[derive(Clone, Copy)]
struct WeightedValue {
    value: f64,
    weight: f64,
}

/// The minimiser of the weighted pinball loss of unsorted `values`, or the midpoint of the minimisers, in linear
/// time. So a weight of 2 counts its value twice. `weights` may be empty for weights of 1. It is NaN if no weight is
/// positive.
pub fn compute_weighted_quantile(values: &[f64], weights: &[f64], fraction: f64) -> f64 {
    let all_weights = weights.iter().copied().chain(std::iter::repeat(1.0));
    let mut items = Vec::with_capacity(values.len());
    items.extend(values.iter().zip(all_weights).map(|(&value, weight)| WeightedValue { value, weight }));
    items.retain(|item| item.weight > 0.0);
    let sum_weights = |items: &[WeightedValue]| items.iter().map(|item| item.weight).sum::<f64>();
    let total_weight = sum_weights(&items);
    let tolerance = 4.0 * f64::EPSILON * total_weight;
    // The weight that must lie at or below the quantile, less that of the items before `range`.
    let mut remaining_weight = fraction * total_weight;
    let mut range = 0..items.len();
    // With equal weights the first pivot is the answer.
    let mut pivot = ((fraction * items.len() as f64).ceil() as usize).saturating_sub(1);
    while !range.is_empty() {
        pivot = pivot.clamp(range.start, range.end - 1);
        let (below, &mut item, _) =
            items[range.clone()].select_nth_unstable_by(pivot - range.start, |a, b| a.value.total_cmp(&b.value));
        let weight_below = sum_weights(below);
        let excess = weight_below + item.weight - remaining_weight;
        if pivot > range.start && weight_below >= remaining_weight - tolerance {
            range.end = pivot;
        } else if pivot + 1 < range.end && excess < -tolerance {
            remaining_weight = -excess;
            range.start = pivot + 1;
        } else if excess > tolerance {
            return item.value;
        } else {
            let next_value = items[pivot + 1..].iter().map(|item| item.value).reduce(f64::min);
            return next_value.map_or(item.value, |next_value| item.value.midpoint(next_value));
        }
        pivot = range.start.midpoint(range.end);
    }
    f64::NAN
}
