//! Assigns rows to a test set and to cross-validation folds.

use foldwise_core::rows::Split;
use serde::{Deserialize, Serialize};

/// A set of rows that share a fold: duplicates, a group, or one point in time.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub key: u64,
    pub row_count: usize,
}

/// The units of one class, or of the whole table if the split is not stratified.
#[derive(Clone, Default)]
pub(super) struct Stratum {
    /// All units, or a uniform sample of them.
    pub units: Vec<Unit>,
    /// The number of rows in the whole stratum.
    pub row_count: usize,
}

/// The sizes of a split.
#[derive(Clone, Copy, Debug)]
pub struct SplitSizes {
    /// The fraction of the units to hold out for testing, in [0, 1).
    pub test_fraction: f64,
    /// The maximum number of cross-validation folds.
    pub fold_count: u16,
}

/// The units from `first_key` up to the next range.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct KeyRange {
    first_key: u64,
    fold: u16,
}

/// Maps a row's class and unit key to its fold. The cross-validation folds are followed by one for rows that are
/// never held out (one unit of each rare class, or the earliest times) and one for the test rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Splitter {
    /// Each stratum's ranges, by ascending key.
    ranges: Vec<Vec<KeyRange>>,
    fold_count: u16,
    is_chronological: bool,
    unit_count: usize,
}

/// How many of a stratum's leading units are never held out, and how many of the next are cross-validated.
struct Allocation {
    reserved_count: usize,
    validated_count: usize,
}

impl Splitter {
    pub(super) fn new(mut strata: Vec<Stratum>, is_chronological: bool, sizes: SplitSizes) -> Self {
        for Stratum { units, .. } in &mut strata {
            units.sort_unstable_by_key(|unit| unit.key);
            let merge = |run: &[Unit]| Unit { key: run[0].key, row_count: run.iter().map(|unit| unit.row_count).sum() };
            *units = units.chunk_by(|a, b| a.key == b.key).map(merge).collect();
        }
        let allocations = allocate_units(&strata, is_chronological, sizes);
        let validated_total: usize = allocations.iter().map(|allocation| allocation.validated_count).sum();
        let fold_count =
            usize::from(sizes.fold_count).min(validated_total.saturating_sub(usize::from(is_chronological))).max(1);
        let reserved_fold = fold_count;
        let test_fold = fold_count + 1;
        // Each class starts at the fold after the previous one's last, so that small classes fill different folds.
        let mut first_fold = 0;
        let mut ranges = Vec::new();
        for (stratum, Allocation { reserved_count, validated_count }) in strata.iter().zip(allocations) {
            let get_fold = |index: usize| match index.checked_sub(reserved_count) {
                None => reserved_fold,
                Some(rank) if rank >= validated_count => test_fold,
                Some(rank) if is_chronological => {
                    (rank * (fold_count + 1) / validated_count).checked_sub(1).unwrap_or(reserved_fold)
                }
                Some(rank) if validated_count < fold_count => (first_fold + rank) % fold_count,
                Some(rank) => (first_fold + rank * fold_count / validated_count) % fold_count,
            };
            let to_range =
                |(index, unit): (usize, &Unit)| KeyRange { first_key: unit.key, fold: get_fold(index) as u16 };
            let mut stratum_ranges: Vec<KeyRange> = stratum.units.iter().enumerate().map(to_range).collect();
            stratum_ranges.dedup_by_key(|range| range.fold);
            ranges.push(stratum_ranges);
            first_fold += validated_count;
        }
        let unit_count = strata.iter().map(|stratum| stratum.units.len()).sum();
        Self { ranges, fold_count: fold_count as u16, is_chronological, unit_count }
    }

    /// A splitter for rows in memory. It is stratified by `classes` unless that is empty.
    pub fn from_rows(unit_keys: &[u64], classes: &[f64], is_chronological: bool, sizes: SplitSizes) -> Self {
        let class_count = classes.iter().fold(0.0, |max, &class| class.max(max)) as usize + 1;
        let mut strata = vec![Stratum::default(); class_count];
        for (row, &key) in unit_keys.iter().enumerate() {
            let stratum = &mut strata[classes.get(row).map_or(0, |&class| class as usize)];
            stratum.units.push(Unit { key, row_count: 1 });
            stratum.row_count += 1;
        }
        Self::new(strata, is_chronological, sizes)
    }

    /// Each row's fold. `targets` is read only if the split is stratified.
    pub fn assign_folds(&self, unit_keys: &[u64], targets: &[f64]) -> Vec<u16> {
        let get_fold = |(row, &key): (usize, &u64)| {
            let ranges = &self.ranges[if self.ranges.len() > 1 { targets[row] as usize } else { 0 }];
            // There are few ranges, and counting has no branch to mispredict.
            let index = ranges.iter().skip(1).filter(|range| range.first_key <= key).count();
            ranges.get(index).map_or(self.fold_count, |range| range.fold)
        };
        unit_keys.iter().enumerate().map(get_fold).collect()
    }

    /// The number of cross-validation folds, which is lower than requested if there are few units.
    pub fn fold_count(&self) -> u16 {
        self.fold_count
    }

    /// The number of distinct rows, groups or times that the splitter was built from.
    pub fn unit_count(&self) -> usize {
        self.unit_count
    }

    /// The fold of the test rows, which is the last.
    pub fn test_fold(&self) -> u16 {
        self.fold_count + 1
    }

    /// The k-fold splits, or forward-chaining ones if the split is chronological.
    pub fn get_cv_splits(&self) -> Vec<Split> {
        let hold_out = |fold: u16| {
            let others = (0..self.fold_count).filter(|&other| other < fold || (other > fold && !self.is_chronological));
            Split { train: others.chain([self.fold_count]).collect(), held_out: vec![fold] }
        };
        (0..self.fold_count).map(hold_out).collect()
    }

    /// All training rows against the test rows.
    pub fn get_test_split(&self) -> Split {
        Split { train: (0..=self.fold_count).collect(), held_out: vec![self.test_fold()] }
    }

    /// All labelled rows, with none held out.
    pub fn get_full_split(&self) -> Split {
        Split { train: (0..=self.test_fold()).collect(), held_out: Vec::new() }
    }
}

fn allocate_units(strata: &[Stratum], is_chronological: bool, sizes: SplitSizes) -> Vec<Allocation> {
    let is_stratified = strata.len() > 1;
    // The rounding remainder is carried from class to class, so that the total is exact.
    let mut remainder = 1e-9;
    let mut allocations = Vec::new();
    for Stratum { units, row_count } in strata {
        let is_rare = is_stratified && *row_count <= 2 * usize::from(sizes.fold_count);
        let reserved_count = usize::from(is_rare).min(units.len());
        remainder += sizes.test_fraction * units.len() as f64;
        let requested_count =
            if is_chronological { count_latest_units(units, sizes.test_fraction) } else { remainder as usize };
        let min_test_count = usize::from(sizes.test_fraction > 0.0 && !is_stratified);
        let test_count = requested_count.max(min_test_count).min(units.len().saturating_sub(1));
        remainder -= test_count as f64;
        allocations.push(Allocation { reserved_count, validated_count: units.len() - test_count - reserved_count });
    }
    allocations
}

/// The number of last units that hold at most `fraction` of the rows, leaving two to train and validate on.
fn count_latest_units(units: &[Unit], fraction: f64) -> usize {
    let mut remaining = fraction * units.iter().map(|unit| unit.row_count).sum::<usize>() as f64 + 1e-9;
    let fits = |unit: &&Unit| {
        remaining -= unit.row_count as f64;
        remaining >= 0.0
    };
    units.iter().skip(2).rev().take_while(fits).count()
}

#[cfg(test)]
mod tests {
    use foldwise_core::random::mix;

    use super::*;

    const SIZES: SplitSizes = SplitSizes { test_fraction: 0.2, fold_count: 5 };

    fn count_rows_per_fold(folds: impl Iterator<Item = u16>) -> [usize; 7] {
        let mut counts = [0; 7];
        for fold in folds {
            counts[usize::from(fold)] += 1;
        }
        counts
    }

    #[test]
    fn stratified_folds_have_exact_class_counts() {
        let keys: Vec<u64> = (0..1000).map(|row| mix(1, row)).collect();
        let classes: Vec<f64> = (0..1000).map(|row| f64::from(row < 100)).collect();
        let folds = Splitter::from_rows(&keys, &classes, false, SIZES).assign_folds(&keys, &classes);
        assert_eq!(count_rows_per_fold(folds[..100].iter().copied()), [16, 16, 16, 16, 16, 0, 20]);
        assert_eq!(count_rows_per_fold(folds[100..].iter().copied()), [144, 144, 144, 144, 144, 0, 180]);
    }

    #[test]
    fn single_row_class_is_never_held_out() {
        let keys: Vec<u64> = (0..101).map(|row| mix(2, row)).collect();
        let classes: Vec<f64> = (0..101).map(|row| f64::from(row == 0)).collect();
        let splitter = Splitter::from_rows(&keys, &classes, false, SIZES);
        let fold = splitter.assign_folds(&keys, &classes)[0];
        let splits = [splitter.get_cv_splits(), vec![splitter.get_test_split()]].concat();
        assert!(splits.iter().all(|split| split.train.contains(&fold)));
    }

    #[test]
    fn groups_share_a_fold() {
        let keys: Vec<u64> = (0..500).map(|row| mix(3, row % 50)).collect();
        let folds = Splitter::from_rows(&keys, &[], false, SIZES).assign_folds(&keys, &[]);
        assert!((50..500).all(|row| folds[row] == folds[row % 50]));
        assert_eq!(count_rows_per_fold(folds.into_iter()), [80, 80, 80, 80, 80, 0, 100]);
    }

    #[test]
    fn chronological_splits_train_only_on_earlier_rows() {
        let times: Vec<u64> = (0..150).collect();
        let splitter = Splitter::from_rows(&times, &[], true, SIZES);
        let folds = splitter.assign_folds(&times, &[]);
        assert_eq!(count_rows_per_fold(folds.iter().copied()), [20, 20, 20, 20, 20, 20, 30]);
        for split in [splitter.get_cv_splits(), vec![splitter.get_test_split()]].concat() {
            let last_training_row = folds.iter().rposition(|fold| split.train.contains(fold)).unwrap();
            let first_held_out_row = folds.iter().position(|fold| split.held_out.contains(fold)).unwrap();
            assert_eq!(last_training_row + 1, first_held_out_row);
        }
    }
}
