//! The receiver operating characteristic.

/// The ROC curve of some scored rows.
pub struct RocCurve {
    /// The probability that a positive row scores above a negative one, with ties counting half.
    pub area: f64,
    /// Each row's influence on `area`. Their weighted mean has the variance of `area` (DeLong's method).
    pub influences: Vec<f64>,
    /// The false and true positive rates at each threshold, from (0, 0) to (1, 1).
    pub points: Vec<(f64, f64)>,
}

struct ScoredRow {
    score: f64,
    index: u32,
    is_positive: bool,
}

impl RocCurve {
    /// `None` unless both the positive and the negative rows have a positive total weight.
    pub fn new(scores: &[f64], is_positive: impl Fn(usize) -> bool, weights: &[f64]) -> Option<Self> {
        let to_row = |(index, &score)| ScoredRow { score, index: index as u32, is_positive: is_positive(index) };
        let mut rows: Vec<ScoredRow> = scores.iter().enumerate().map(to_row).collect();
        rows.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
        let sum_class_weights = |rows: &[ScoredRow]| {
            let mut sums = [0.0; 2];
            for row in rows {
                sums[usize::from(row.is_positive)] += weights[row.index as usize];
            }
            sums
        };
        let [negative_weight, positive_weight] = sum_class_weights(&rows);
        if !(negative_weight > 0.0 && positive_weight > 0.0) {
            return None;
        }
        let mut points = vec![(0.0, 0.0)];
        let mut area = 0.0;
        let mut influences = vec![0.0; scores.len()];
        for tied_rows in rows.chunk_by(|a, b| a.score == b.score) {
            let (previous_false_rate, previous_true_rate) = points[points.len() - 1];
            let [tied_negatives, tied_positives] = sum_class_weights(tied_rows);
            let false_rate = previous_false_rate + tied_negatives / negative_weight;
            let true_rate = previous_true_rate + tied_positives / positive_weight;
            let negatives_below = 1.0 - 0.5 * (previous_false_rate + false_rate);
            let positives_above = 0.5 * (previous_true_rate + true_rate);
            area += (false_rate - previous_false_rate) * positives_above;
            for row in tied_rows {
                influences[row.index as usize] = if row.is_positive { negatives_below } else { positives_above };
            }
            points.push((false_rate, true_rate));
        }
        for (index, influence) in influences.iter_mut().enumerate() {
            let class_weight = if is_positive(index) { positive_weight } else { negative_weight };
            *influence = (*influence - area) * (positive_weight + negative_weight) / class_weight;
        }
        // A perfect ranking has an area of exactly 1, whatever the rounding of the sum.
        Some(Self { area: if area > 1.0 - 1e-12 { 1.0 } else { area }, influences, points })
    }
}
