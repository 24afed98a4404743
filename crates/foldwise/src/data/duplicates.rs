//! Detects duplicate rows, and lists enough row keys to cut folds of exact sizes.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::sample::compute_key_limit;
use super::splitter::{Stratum, Unit};
use super::{
    Reader, Reading, RowMetadataBuilder, Sample, Scan, Source, SplitBy, SplitSizes, Splitter, Variable, WeightScan,
};
use crate::Result;
use crate::table::Chunk;

/// The expected number of distinct rows that a scan lists, in total and at least per class.
const LISTED_ROW_COUNT: usize = 1 << 15;
const MIN_LISTED_PER_CLASS: usize = 1 << 10;
/// Correlated columns make rows coincide up to this many times as often as independent ones would.
pub const CORRELATION_ALLOWANCE: f64 = 30.0;
/// Below this fraction, chance duplicates keep their content keys, which do not depend on the row order.
const MAX_CHANCE_DUPLICATE_FRACTION: f64 = 0.2;

/// The fraction of the rows that repeat an earlier row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Duplicates {
    pub fraction: f64,
    /// Whether that is more than chance explains. Such duplicates share a fold.
    pub is_beyond_chance: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DuplicateScan<'a> {
    metadata_builder: Cow<'a, RowMetadataBuilder>,
    /// The largest key to list in each stratum.
    key_limits: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
struct ListedRow {
    stratum: u32,
    key: u64,
    unit_key: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RowListing {
    /// The multiplicity of each listed row.
    counts: HashMap<ListedRow, usize>,
    row_count: usize,
}

impl Scan for DuplicateScan<'_> {
    const NAME: &'static str = "duplicates";
    type Output = RowListing;

    fn empty(&self) -> RowListing {
        RowListing::default()
    }

    fn add(&self, listing: &mut RowListing, chunk: &Chunk, first_row: usize) -> Result<()> {
        let metadata = self.metadata_builder.build(chunk, first_row);
        for row in (0..chunk.rows).filter(|&row| metadata.weights[row] > 0.0) {
            let stratum = if self.key_limits.len() > 1 { metadata.targets[row] as u32 } else { 0 };
            listing.row_count += 1;
            if metadata.keys[row] <= self.key_limits[stratum as usize] {
                let listed = ListedRow { stratum, key: metadata.keys[row], unit_key: metadata.unit_keys[row] };
                *listing.counts.entry(listed).or_default() += 1;
            }
        }
        Ok(())
    }

    fn merge(&self, earlier: &mut RowListing, later: RowListing) {
        earlier.row_count += later.row_count;
        for (row, count) in later.counts {
            *earlier.counts.entry(row).or_default() += count;
        }
    }
}

impl RowMetadataBuilder {
    /// Chooses between content keys and position keys, so that samples are uniform even with few distinct rows.
    pub fn choose_keys(&mut self, source: Source<'_>) -> Result<Duplicates> {
        Ok(self.scan_duplicates(source, &[source.row_count()])?.0)
    }

    /// Chooses the keys and assigns the folds. `class_sizes` has one element, the row count, if there are no classes.
    pub fn assign_folds(
        &mut self,
        source: Source<'_>,
        class_sizes: &[usize],
        sizes: SplitSizes,
    ) -> Result<(Duplicates, Splitter)> {
        let stratum_sizes = if self.split_by == SplitBy::Contents { class_sizes } else { &[source.row_count()] };
        let (duplicates, listing) = self.scan_duplicates(source, stratum_sizes)?;
        let mut strata: Vec<Stratum> =
            stratum_sizes.iter().map(|&row_count| Stratum { units: Vec::new(), row_count }).collect();
        for (row, &row_count) in &listing.counts {
            strata[row.stratum as usize].units.push(Unit { key: row.unit_key, row_count });
        }
        let splitter = Splitter::new(strata, matches!(self.split_by, SplitBy::Time(_)), sizes);
        self.splitter = Some(splitter.clone());
        Ok((duplicates, splitter))
    }

    fn scan_duplicates(&mut self, source: Source<'_>, stratum_sizes: &[usize]) -> Result<(Duplicates, RowListing)> {
        let overall_limit = compute_key_limit(LISTED_ROW_COUNT, stratum_sizes.iter().sum());
        let key_limits: Vec<u64> = stratum_sizes
            .iter()
            .map(|&size| overall_limit.max(compute_key_limit(MIN_LISTED_PER_CLASS, size)))
            .collect();
        let listing =
            source.scan(&DuplicateScan { metadata_builder: Cow::Borrowed(self), key_limits: key_limits.clone() })?;
        let fraction = estimate_duplicate_fraction(&listing, &key_limits);
        if fraction == 0.0 {
            return Ok((Duplicates::default(), listing));
        }
        let by_position = self.clone().with_position_keys(source)?;
        let is_beyond_chance = fraction > CORRELATION_ALLOWANCE * by_position.estimate_chance_duplicates(source)?;
        let duplicates = Duplicates { fraction, is_beyond_chance };
        if is_beyond_chance || fraction < MAX_CHANCE_DUPLICATE_FRACTION {
            return Ok((duplicates, listing));
        }
        *self = by_position;
        Ok((duplicates, source.scan(&DuplicateScan { metadata_builder: Cow::Borrowed(self), key_limits })?))
    }

    fn with_position_keys(mut self, source: Source<'_>) -> Result<Self> {
        let mut offsets = match source.weight_column().filter(|_| source.zero_weight_count() > 0) {
            Some(column) => source.scan(&WeightScan { column })?.zero_counts,
            None => Vec::new(),
        };
        offsets.sort_unstable_by_key(|offset| offset.first_row);
        for index in 1..offsets.len() {
            offsets[index].count += offsets[index - 1].count;
        }
        self.position_offsets = Some(offsets);
        Ok(self)
    }

    /// The fraction of rows that would repeat an earlier one if the columns were independent.
    fn estimate_chance_duplicates(&self, source: Source<'_>) -> Result<f64> {
        let to_key = |&column: &usize| Variable { column: source.columns()[column].clone(), reading: Reading::Key };
        let reader = Reader::new(&self.key_columns.iter().map(to_key).collect::<Vec<_>>(), source)?;
        let frame = Sample::draw(source, &reader, self, 2048)?.frame;
        let mut seen = HashSet::default();
        let get_cells = |row: usize| frame.values.iter().map(|values| values[row].to_bits()).collect::<Vec<_>>();
        let distinct_rows: Vec<usize> = (0..frame.row_count).filter(|&row| seen.insert(get_cells(row))).collect();
        let estimate_collision_rate = |values: &[f64]| {
            let mut cells: Vec<u64> = distinct_rows.iter().map(|&row| values[row].to_bits()).collect();
            cells.sort_unstable();
            let count_pairs = |count: usize| (count * count.saturating_sub(1)) as f64;
            let colliding_pairs: f64 = cells.chunk_by(|a, b| a == b).map(|run| count_pairs(run.len())).sum();
            // The pseudo-count allows for collisions that are too rare for the sample to show.
            (colliding_pairs + 1.0) / count_pairs(cells.len()).max(1.0)
        };
        let collision_rate: f64 = frame.values.iter().map(|values| estimate_collision_rate(values)).product();
        Ok(0.5 * source.row_count() as f64 * collision_rate)
    }
}

fn estimate_duplicate_fraction(listing: &RowListing, key_limits: &[u64]) -> f64 {
    // Sorting fixes the order of summation.
    let mut rows: Vec<_> = listing.counts.iter().collect();
    rows.sort_unstable();
    let mut distinct_count = 0.0;
    let mut duplicate_count = 0.0;
    for (row, &count) in rows {
        let sampling_weight = u64::MAX as f64 / key_limits[row.stratum as usize] as f64;
        distinct_count += sampling_weight;
        duplicate_count += sampling_weight * (count - 1) as f64;
    }
    // A few rows of very high multiplicity may all miss the listing. They show as a deficit of distinct rows.
    let deficit = 1.0 - distinct_count / listing.row_count.max(1) as f64;
    (duplicate_count / f64::max(duplicate_count + distinct_count, 1.0)).max(if deficit > 0.1 { deficit } else { 0.0 })
}
