//! The distribution of distances between rows, in which repeated measurements leave a gap.

use foldhash::HashSet;
use foldwise_core::random::mix;

/// The squared difference, in squared standard deviations, below which two values count as equally close.
const DIFFERENCE_FLOOR: f32 = 1e-3;
/// A row can be nearest without one column only if its product with that column is within this factor of the least.
const CANDIDATE_PRODUCT_RATIO: f32 = 1e4;
/// A column is shared if, of this many closest pairs, this many differ in it by less than `MAX_SHARED_DIFFERENCE`.
/// About a fifth of unrelated pairs do.
const CLOSEST_PAIR_COUNT: usize = 16;
const MIN_SHARING_PAIR_COUNT: usize = 10;
const MAX_SHARED_DIFFERENCE: f32 = 0.4;
/// The number of neighbours per query row in which the gap is sought, which bounds a cluster's size.
const NEIGHBOUR_COUNT: usize = 96;
/// A continuous distribution has a correlation dimension of at least 1. At a gap it is below this, and the
/// log-likelihood ratio against dimension 1 is above this.
const MAX_GAP_DIMENSION: f64 = 0.8;
const MIN_GAP_EVIDENCE: f64 = 7.0;
/// Distances within clusters have a typical size: their upper quartile is at most this many times the lower one.
/// Values that pile up near one point have no such size. A gap that is this wide and this empty needs none.
const MAX_QUARTILE_RATIO: f64 = 3.0;
const MIN_STARK_GAP_RATIO: f64 = 4.0;
const MAX_STARK_GAP_DIMENSION: f64 = 0.1;
/// The ratios of a gap's outer radius to its inner one.
const GAP_RATIOS: [f64; 4] = [1.5, 2.0, 4.0, 8.0];
/// Rounding leaves gaps of a ratio below 2 in the first few multiples of its step.
const MIN_NARROW_GAP_STEPS: f64 = 6.0;

/// A pair of rows that are nearest in all columns but one.
struct NearestPair {
    product: f32,
    /// In the column that was left out.
    difference: f32,
}

/// The indices of the standardised `columns` in which rows are close if they are close in the others. The product of
/// squared differences finds such rows even if some columns, such as a load time, are unrelated.
pub fn find_shared_columns(columns: &[Vec<f32>], query_count: usize) -> Vec<usize> {
    let compute_factor = |a: f32, b: f32| (a - b) * (a - b) + DIFFERENCE_FLOOR;
    let mut products = vec![1.0f32; columns[0].len()];
    let mut pairs: Vec<Vec<NearestPair>> = columns.iter().map(|_| Vec::new()).collect();
    for query in 0..query_count.min(products.len()) {
        products.fill(1.0);
        for column in columns {
            let query_value = column[query];
            for (product, &value) in products.iter_mut().zip(column) {
                *product *= compute_factor(value, query_value);
            }
        }
        products[query] = f32::INFINITY;
        // Positive floats order as their bits do, and an integer minimum vectorises.
        let min_bits = products.iter().fold(i32::MAX, |min, product| min.min(product.to_bits().cast_signed()));
        let limit = CANDIDATE_PRODUCT_RATIO * f32::from_bits(min_bits.cast_unsigned());
        let candidates: Vec<usize> = (0..products.len()).filter(|&row| products[row] < limit).collect();
        for (pairs, column) in pairs.iter_mut().zip(columns) {
            let leave_out = |&row: &usize| NearestPair {
                product: products[row] / compute_factor(column[row], column[query]),
                difference: (column[row] - column[query]).abs(),
            };
            pairs.extend(candidates.iter().map(leave_out).min_by_key(|pair| pair.product.to_bits()));
        }
    }
    let is_shared = |&index: &usize| {
        pairs[index].sort_by_key(|pair| pair.product.to_bits());
        let closest = pairs[index].iter().take(CLOSEST_PAIR_COUNT);
        closest.filter(|pair| pair.difference < MAX_SHARED_DIFFERENCE).count() >= MIN_SHARING_PAIR_COUNT
    };
    (0..columns.len()).filter(is_shared).collect()
}

/// The distances between query rows and later rows, ascending. Every such pair up to `limit` is included.
struct PairDistances {
    distances: Vec<f64>,
    limit: f64,
}

impl PairDistances {
    fn compute(columns: &[Vec<f32>], query_count: usize) -> Self {
        let row_count = columns[0].len();
        let neighbour_count = NEIGHBOUR_COUNT.min(row_count / 8);
        // Beyond this, rows are not near-copies in any dimension.
        let max_square = columns.len() as f32;
        let mut squares = Vec::new();
        let mut distances = Vec::new();
        let mut query_limits = Vec::new();
        for query in 0..query_count.min(row_count) {
            squares.clear();
            squares.resize(row_count - query - 1, 0.0f32);
            for column in columns {
                let query_value = column[query];
                for (total, value) in squares.iter_mut().zip(&column[query + 1..]) {
                    *total += (value - query_value) * (value - query_value);
                }
            }
            squares.retain(|&square| square < max_square);
            if squares.len() > neighbour_count {
                query_limits.push(*squares.select_nth_unstable_by_key(neighbour_count, |square| square.to_bits()).1);
                squares.truncate(neighbour_count);
            }
            distances.extend(squares.iter().map(|&square| f64::from(square).sqrt()));
        }
        distances.sort_unstable_by(f64::total_cmp);
        query_limits.sort_unstable_by(f32::total_cmp);
        // A few queries in dense regions may run out of neighbours before the limit.
        let limit = f64::from(query_limits.get(query_count / 32).copied().unwrap_or(max_square)).sqrt();
        Self { distances, limit }
    }

    fn count_within(&self, radius: f64) -> f64 {
        self.distances.partition_point(|&distance| distance <= radius) as f64
    }

    /// The log-likelihood ratio by which pairs between `radius` and `ratio * radius` are rarer than on a curve.
    fn measure_gap(&self, radius: f64, ratio: f64) -> f64 {
        let inner_count = self.count_within(radius);
        let total_count = self.count_within(ratio * radius);
        let dimension = (total_count / inner_count).log(ratio);
        let get_quartile = |index: usize| self.distances[index * inner_count as usize / 4];
        let is_stark = ratio >= MIN_STARK_GAP_RATIO && dimension <= MAX_STARK_GAP_DIMENSION;
        if dimension > MAX_GAP_DIMENSION || !(is_stark || get_quartile(3) <= MAX_QUARTILE_RATIO * get_quartile(1)) {
            return 0.0;
        }
        let compute_term = |count: f64, fraction: f64| count * (count.max(0.5) / (fraction * total_count)).ln();
        compute_term(inner_count, ratio.recip()) + compute_term(total_count - inner_count, 1.0 - ratio.recip())
    }
}

/// The rows of `columns` without exact repeats, whose distances would be counted many times.
fn remove_repeated_rows(columns: &[&Vec<f32>]) -> Vec<Vec<f32>> {
    let mut seen = HashSet::default();
    let hash_row = |row: usize| columns.iter().fold(0, |hash, column| mix(hash, column[row].to_bits().into()));
    let rows: Vec<usize> = (0..columns[0].len()).filter(|&row| seen.insert(hash_row(row))).collect();
    columns.iter().map(|column| rows.iter().map(|&row| column[row]).collect()).collect()
}

/// A radius within the clearest gap in the distances between rows. `rounding_step` is the finest of any column.
pub fn find_gap_radius(columns: &[&Vec<f32>], query_count: usize, rounding_step: f64) -> Option<f64> {
    let pairs = PairDistances::compute(&remove_repeated_rows(columns), query_count);
    let min_radius = 1.05 * pairs.distances.iter().find(|&&distance| distance > 0.0)?;
    let mut best_evidence = MIN_GAP_EVIDENCE;
    let mut best_radius = None;
    for ratio in GAP_RATIOS {
        let start = if ratio < 2.0 { min_radius.max(MIN_NARROW_GAP_STEPS * rounding_step) } else { min_radius };
        let radii = std::iter::successors(Some(start), |radius| Some(1.1 * radius));
        for radius in radii.take_while(|radius| ratio * radius <= pairs.limit) {
            let evidence = pairs.measure_gap(radius, ratio);
            if evidence > best_evidence {
                best_evidence = evidence;
                best_radius = Some(radius * ratio.sqrt());
            }
        }
    }
    best_radius
}
