//! Out-of-fold target statistics of large categories and of crosses.

use foldhash::HashMap;
use foldwise_core::loss::Link;
use foldwise_core::random::mix;

use super::data::EnsembleData;
use crate::data::Frame;
use crate::features::{TargetStatistics, hash_cross};

/// A training row's statistics come from the other folds of this many.
const INNER_FOLD_COUNT: usize = 8;

/// A cell with fewer rows counts as unknown, since its mean would disclose a row's target.
const MIN_CELL_SIZE: f64 = 2.0;
/// A cell's sums start with its number of rows and their weight.
const COUNT_WIDTH: usize = 2;

/// The combinations of some variables' values that occur in a frame.
pub struct Cross {
    pub variables: Vec<usize>,
    /// Each row's index into `keys`.
    pub cells: Vec<u32>,
    /// Each combination's hash, and its first row.
    pub keys: Vec<(u64, usize)>,
}

impl Cross {
    pub fn new(frame: &Frame<'_>, variables: Vec<usize>) -> Self {
        let mut keys = Vec::new();
        let mut indices = HashMap::default();
        let find_cell = |(row, key): (usize, u64)| {
            *indices.entry(key).or_insert_with(|| {
                keys.push((key, row));
                keys.len() as u32 - 1
            })
        };
        let cells = hash_cross(frame, &variables).into_iter().enumerate().map(find_cell).collect();
        Self { variables, cells, keys }
    }
}

/// Computes the statistics of one set of training rows.
pub struct StatisticsEncoder<'a> {
    data: &'a EnsembleData,
    /// The training rows of each inner fold.
    folds: [Vec<usize>; INNER_FOLD_COUNT],
    /// The classes whose frequencies are features. Empty if the target itself is.
    classes: Vec<f64>,
    /// The mean of each response over the training rows.
    means: Vec<f64>,
    /// Each row's prediction from the constant and its offset, which its target is compared with. Empty without offsets.
    baselines: Vec<f64>,
    /// The mean baseline under a log link, where a row's information is proportional to its own.
    mean_baseline: Option<f64>,
}

impl<'a> StatisticsEncoder<'a> {
    /// `seed` assigns the inner folds, so that averaging fits also averages out their noise.
    pub fn new(data: &'a EnsembleData, training_rows: &[u32], seed: u64) -> Self {
        let metadata = &data.sample.metadata;
        let mut folds: [Vec<usize>; INNER_FOLD_COUNT] = Default::default();
        // Rows that share a unit are dependent, so none may inform another's statistics.
        for row in training_rows.iter().map(|&row| row as usize) {
            folds[mix(metadata.unit_keys[row], seed) as usize % INNER_FOLD_COUNT].push(row);
        }
        let mut classes: Vec<usize> = (0..data.output_count()).filter(|_| data.output_count() > 1).collect();
        classes.sort_by(|&a, &b| data.constant[b].total_cmp(&data.constant[a]));
        let classes: Vec<f64> =
            classes.iter().take(data.config.ensemble.crosses.max_class_count).map(|&class| class as f64).collect();
        let mut baselines: Vec<f64> = metadata.offsets.iter().map(|offset| offset + data.constant[0]).collect();
        data.objective.apply_inverse_link(&mut baselines);
        let mean_baseline = (data.objective.link == Link::Log && !baselines.is_empty()).then(|| {
            training_rows.iter().map(|&row| baselines[row as usize]).sum::<f64>() / training_rows.len() as f64
        });
        let mut encoder =
            Self { data, folds, means: vec![0.0; classes.len().max(1)], classes, baselines, mean_baseline };
        let mut totals = vec![0.0; COUNT_WIDTH + encoder.means.len()];
        for &row in training_rows {
            encoder.add_row(&mut totals, row as usize, 1.0);
        }
        encoder.means = totals[COUNT_WIDTH..].iter().map(|sum| sum / totals[1]).collect();
        encoder
    }

    /// Adds `sign` times 1, the row's weight, and its weighted responses less their means.
    fn add_row(&self, sums: &mut [f64], row: usize, sign: f64) {
        let metadata = &self.data.sample.metadata;
        let weight = sign * metadata.weights[row];
        let target = metadata.targets[row] - self.baselines.get(row).unwrap_or(&0.0);
        let size = self.mean_baseline.map_or(1.0, |mean| self.baselines[row] / mean);
        sums[0] += sign;
        sums[1] += weight * size;
        for (index, (sum, mean)) in sums[COUNT_WIDTH..].iter_mut().zip(&self.means).enumerate() {
            *sum +=
                weight * (self.classes.get(index).map_or(target, |&class| f64::from(target == class)) - size * mean);
        }
    }

    /// A cell's number of rows, and its shrunken deviations from the means.
    fn iter_features(&self, sums: &[f64]) -> impl Iterator<Item = f32> {
        let (row_count, shrinkage) = match sums[0] >= MIN_CELL_SIZE {
            true => (sums[0], (sums[1] + self.data.config.ensemble.crosses.prior_weight).recip()),
            false => (0.0, 0.0),
        };
        let to_single = |value: f64| (value as f32).clamp(f32::MIN, f32::MAX);
        std::iter::once(row_count).chain(sums[COUNT_WIDTH..].iter().map(move |sum| sum * shrinkage)).map(to_single)
    }

    /// Appends one column per feature, for all rows. A training row's features exclude its own inner fold. The result
    /// gives the features of new rows.
    pub fn encode_cross(&self, cross: &Cross, columns: &mut Vec<f64>) -> TargetStatistics {
        let feature_count = 1 + self.means.len();
        let width = COUNT_WIDTH + self.means.len();
        let row_count = cross.cells.len();
        let get_range = |row: usize| cross.cells[row] as usize * width..(cross.cells[row] as usize + 1) * width;
        let mut sums = vec![0.0; cross.keys.len() * width];
        let add_rows = |sums: &mut [f64], rows: &[usize], sign: f64| {
            for &row in rows {
                self.add_row(&mut sums[get_range(row)], row, sign);
            }
        };
        for rows in &self.folds {
            add_rows(&mut sums, rows, 1.0);
        }
        let statistics = self.collect_statistics(cross, &sums);

        let start = columns.len();
        columns.resize(start + feature_count * row_count, 0.0);
        let mut write_row = |sums: &[f64], row: usize| {
            for (feature, value) in self.iter_features(&sums[get_range(row)]).enumerate() {
                columns[start + feature * row_count + row] = value.into();
            }
        };
        for row in 0..row_count {
            write_row(&sums, row);
        }
        for rows in &self.folds {
            add_rows(&mut sums, rows, -1.0);
            for &row in rows {
                write_row(&sums, row);
            }
            add_rows(&mut sums, rows, 1.0);
        }
        statistics
    }

    /// The features of the cells that have enough rows, given each cell's `sums`.
    fn collect_statistics(&self, cross: &Cross, sums: &[f64]) -> TargetStatistics {
        let mut cells: Vec<_> = cross.keys.iter().zip(sums.chunks_exact(COUNT_WIDTH + self.means.len())).collect();
        cells.retain(|(_, sums)| sums[0] >= MIN_CELL_SIZE);
        // Sorting by hash hides the order of the rows.
        cells.sort_unstable_by_key(|((key, _), _)| *key);
        let iter_rows = || cells.iter().map(|((_, row), _)| *row);
        let frame = &self.data.sample.frame;
        let gather_values = |&variable: &usize| iter_rows().map(|row| frame.values[variable][row]).collect();
        let texts = if let [variable] = cross.variables[..] { frame.get_texts(variable) } else { &[] };
        TargetStatistics {
            variables: cross.variables.clone(),
            combinations: cross.variables.iter().map(gather_values).collect(),
            names: iter_rows().filter_map(|row| texts.get(row).cloned()).collect(),
            values: cells.iter().flat_map(|(_, sums)| self.iter_features(sums)).collect(),
            defaults: vec![0.0; 1 + self.means.len()],
            ..TargetStatistics::default()
        }
    }
}
