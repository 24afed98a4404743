//! Statistics and roles of a table's columns, from one scan.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::role::{self, ColumnSummary, Role};
use super::weights::get_weights;
use super::{InvalidCell, Scan, Source};
use crate::Result;
use crate::privacy::{Tails, compute_masked_range, is_disclosable};
use crate::table::{Cells, Chunk, Column, Kind, LevelMatching, Levels, NameHints, ReadOptions};
use crate::table::{format_date, trim_zero_fraction, truncate_level};
use crate::wording::count;

/// The limit on distinct values that are counted in a column of quantities.
const MAX_DISTINCT_NUMBERS: usize = 256;
/// The same limit for text, and for integers that the column's name marks as codes.
const MAX_DISTINCT_LEVELS: usize = 20_000;
/// The square of a larger magnitude could overflow in a sum.
const MAX_MAGNITUDE: f64 = 1e140;
const SUMMARY_LEVEL_COUNT: usize = 5;

/// The profiles of a table's columns.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The number of rows of positive weight.
    pub row_count: usize,
    /// In the table's order.
    pub columns: Vec<ColumnProfile>,
}

/// The statistics and role of one column.
#[derive(Clone, Debug)]
pub struct ColumnProfile {
    pub column: Column,
    pub role: Role,
    pub missing_count: usize,
    /// Statistics of the present cells, if they are numbers or dates.
    pub numbers: NumberProfile,
    /// Their range as it may be disclosed.
    pub masked_range: Option<(f64, f64)>,
    /// Distinct values and their counts, in ascending order. Equivalent texts are one level, under the most frequent
    /// text. Unless `has_all_levels`, this contains a subset of the texts and none of the numbers.
    pub levels: Vec<(String, usize)>,
    pub has_all_levels: bool,
    /// The kept and the merged text of one level that has several, and enough rows to disclose.
    pub merged_texts: Option<(String, String)>,
}

/// Statistics of the numbers in a column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NumberProfile {
    pub count: usize,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub sum_of_squares: f64,
    pub min: f64,
    pub max: f64,
    /// Whether every number is an integer.
    pub is_integer: bool,
}

impl NumberProfile {
    const EMPTY: Self =
        Self { count: 0, mean: 0.0, sum_of_squares: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY, is_integer: true };

    /// The statistics of the values that are not NaN.
    pub fn from_values(values: &[f64]) -> Self {
        let Some(&shift) = values.iter().find(|value| !value.is_nan()) else { return Self::EMPTY };
        // Independent lanes let the loop vectorise.
        const LANES: usize = 4;
        let [mut counts, mut sums, mut squares] = [[0.0; LANES]; 3];
        let [mut minima, mut maxima] = [[shift; LANES]; 2];
        let (groups, remainder) = values.as_chunks::<LANES>();
        let padded = std::array::from_fn(|lane| remainder.get(lane).copied().unwrap_or(f64::NAN));
        for groups in [groups, &[padded]] {
            for group in groups {
                for (lane, &value) in group.iter().enumerate() {
                    let (count, offset) = if value.is_nan() { (0.0, 0.0) } else { (1.0, value - shift) };
                    counts[lane] += count;
                    sums[lane] += offset;
                    squares[lane] += offset * offset;
                    minima[lane] = if value < minima[lane] { value } else { minima[lane] };
                    maxima[lane] = if value > maxima[lane] { value } else { maxima[lane] };
                }
            }
        }
        let [count, sum, square_sum] = [counts, sums, squares].map(|lanes| lanes.iter().sum::<f64>());
        Self {
            count: count as usize,
            mean: shift + sum / count,
            sum_of_squares: (square_sum - sum * (sum / count)).max(0.0),
            min: minima.into_iter().fold(shift, f64::min),
            max: maxima.into_iter().fold(shift, f64::max),
            is_integer: values.iter().all(|&value| value.is_nan() || value == value as i64 as f64),
        }
    }

    /// The population standard deviation.
    pub fn std_dev(&self) -> f64 {
        (self.sum_of_squares / self.count.max(1) as f64).sqrt()
    }

    /// The pairwise update of Chan, Golub and LeVeque.
    fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        let delta = other.mean - self.mean;
        let fraction = other.count as f64 / count.max(1) as f64;
        *self = Self {
            count,
            mean: self.mean + delta * fraction,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares + delta * (delta * fraction * self.count as f64),
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            is_integer: self.is_integer && other.is_integer,
        };
    }
}

/// The mergeable state from which a [`ColumnProfile`] is computed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ColumnAccumulator {
    missing_count: usize,
    numbers: NumberProfile,
    tails: Tails,
    /// The count of each number, by its bits.
    number_counts: HashMap<u64, usize>,
    max_distinct_numbers: usize,
    /// On overflow the texts that sort first are kept, so that the order of the rows does not matter.
    text_counts: BTreeMap<Box<str>, usize>,
    has_overflowed: bool,
}

impl ColumnAccumulator {
    fn new(max_distinct_numbers: usize) -> Self {
        Self {
            missing_count: 0,
            numbers: NumberProfile::EMPTY,
            tails: Tails::default(),
            number_counts: HashMap::default(),
            max_distinct_numbers,
            text_counts: BTreeMap::new(),
            has_overflowed: false,
        }
    }

    fn add_number(&mut self, bits: u64, count: usize) {
        *self.number_counts.entry(bits).or_default() += count;
        if self.number_counts.len() > self.max_distinct_numbers {
            self.number_counts = HashMap::default();
            self.has_overflowed = true;
        }
    }

    fn add_text(&mut self, text: &str, count: usize) {
        if let Some(total) = self.text_counts.get_mut(text) {
            *total += count;
        } else if !self.has_overflowed
            || self.text_counts.last_key_value().is_some_and(|(last, _)| text < last.as_ref())
        {
            self.text_counts.insert(text.into(), count);
            if self.text_counts.len() > MAX_DISTINCT_LEVELS {
                self.text_counts.pop_last();
                self.has_overflowed = true;
            }
        }
    }

    fn add_cells(&mut self, cells: &Cells) {
        match cells {
            Cells::Numbers(values) | Cells::Dates(values) => {
                let numbers = NumberProfile::from_values(values);
                self.missing_count += values.len() - numbers.count;
                self.numbers.merge(numbers);
                self.tails.add_values(values);
                for value in values.iter().filter(|value| !value.is_nan()) {
                    if self.has_overflowed {
                        break;
                    }
                    self.add_number((value + 0.0).to_bits(), 1);
                }
            }
            Cells::Levels(Levels { codes, names }) => {
                let mut counts = vec![0; names.len() + 1];
                for &code in codes {
                    counts[names.len().min(code as usize)] += 1;
                }
                self.missing_count += counts[names.len()];
                for (name, &count) in names.iter().zip(&counts).filter(|(_, count)| **count > 0) {
                    self.add_text(truncate_level(name), count);
                }
            }
        }
    }

    fn merge(&mut self, later: Self) {
        self.missing_count += later.missing_count;
        self.numbers.merge(later.numbers);
        self.tails.add_values(later.tails.as_sorted());
        for (text, count) in later.text_counts {
            self.add_text(&text, count);
        }
        for (bits, count) in later.number_counts {
            self.add_number(bits, count);
        }
        self.has_overflowed |= later.has_overflowed;
        if self.has_overflowed {
            self.number_counts.clear();
        }
    }

    fn into_profile(self, column: &Column) -> ColumnProfile {
        let mut numbers: Vec<(f64, usize)> =
            self.number_counts.iter().map(|(&bits, &count)| (f64::from_bits(bits), count)).collect();
        numbers.sort_by(|left, right| left.0.total_cmp(&right.0));
        let mut texts_by_key: BTreeMap<String, Vec<(&str, usize)>> = BTreeMap::new();
        for (text, &count) in &self.text_counts {
            texts_by_key.entry(to_level_key(text, column.format.level_matching)).or_default().push((text, count));
        }
        for texts in texts_by_key.values_mut() {
            texts.sort_by_key(|&(_, count)| Reverse(count));
        }
        let text_levels =
            texts_by_key.values().map(|texts| (texts[0].0.to_owned(), texts.iter().map(|(_, count)| count).sum()));
        let count_rows = |texts: &[(&str, usize)]| texts.iter().map(|(_, count)| count).sum();
        let merged = texts_by_key.values().find(|texts| texts.len() > 1 && is_disclosable(count_rows(texts)));
        ColumnProfile {
            column: column.clone(),
            role: Role::Empty,
            missing_count: self.missing_count,
            numbers: self.numbers,
            masked_range: compute_masked_range(self.tails.as_sorted()),
            levels: numbers.iter().map(|(value, count)| (value.to_string(), *count)).chain(text_levels).collect(),
            has_all_levels: !self.has_overflowed,
            merged_texts: merged.map(|texts| (texts[0].0.into(), texts[1].0.into())),
        }
    }
}

/// The key that all texts of one level share.
pub(super) fn to_level_key(text: &str, matching: LevelMatching) -> String {
    let text = trim_zero_fraction(truncate_level(text));
    if matching == LevelMatching::CaseSensitive { text.to_owned() } else { text.to_lowercase() }
}

/// The scan that fills a [`ColumnAccumulator`] for each column.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProfileScan {
    /// For each column, the limit on distinct numbers that are counted.
    max_distinct_numbers: Vec<usize>,
    weight_column: Option<usize>,
}

impl Scan for ProfileScan {
    const NAME: &'static str = "profile";
    type Output = Vec<ColumnAccumulator>;

    fn empty(&self) -> Self::Output {
        self.max_distinct_numbers.iter().map(|&limit| ColumnAccumulator::new(limit)).collect()
    }

    fn add(&self, accumulators: &mut Self::Output, chunk: &Chunk, _: usize) -> Result<()> {
        let weights = get_weights(chunk, self.weight_column);
        let positive_rows: Vec<usize> = (0..weights.len()).filter(|&row| weights[row] > 0.0).collect();
        for (accumulator, cells) in accumulators.iter_mut().zip(&chunk.columns) {
            if positive_rows.len() < weights.len() {
                accumulator.add_cells(&cells.gather(&positive_rows));
            } else {
                accumulator.add_cells(cells);
            }
        }
        Ok(())
    }

    fn merge(&self, earlier: &mut Self::Output, later: Self::Output) {
        for (accumulator, later) in earlier.iter_mut().zip(later) {
            accumulator.merge(later);
        }
    }

    fn grain(&self) -> usize {
        8 * MAX_DISTINCT_NUMBERS
    }
}

impl ColumnProfile {
    /// The levels, in descending order of their counts.
    pub fn sort_levels_by_count(&self) -> Vec<&(String, usize)> {
        let mut levels: Vec<_> = self.levels.iter().collect();
        levels.sort_by_key(|(_, count)| Reverse(*count));
        levels
    }

    /// Whether it is categorical, with a level of too few rows to disclose.
    pub fn has_rare_levels(&self) -> bool {
        self.role == Role::Categorical && self.levels.iter().any(|&(_, count)| !is_disclosable(count))
    }

    fn to_summary(&self) -> ColumnSummary {
        let numbers_if =
            |kind| (is_disclosable(self.numbers.count) && self.column.kind == kind).then_some(self.numbers);
        let level_count = if self.role == Role::Categorical { SUMMARY_LEVEL_COUNT } else { 0 };
        ColumnSummary {
            name: self.column.name.clone(),
            role: self.role,
            missing: self.missing_count,
            mean: numbers_if(Kind::Numbers).map(|numbers| numbers.mean).filter(|mean| mean.is_finite()),
            deviation: numbers_if(Kind::Numbers).map(|numbers| numbers.std_dev()).filter(|std_dev| std_dev.is_finite()),
            range: numbers_if(Kind::Numbers).and(self.masked_range),
            period: numbers_if(Kind::Dates)
                .and(self.masked_range)
                .map(|(first, last)| (format_date(first), format_date(last))),
            distinct: self.has_all_levels.then_some(self.levels.len()),
            commonest: self
                .sort_levels_by_count()
                .into_iter()
                .take(level_count)
                .filter(|(_, count)| is_disclosable(*count))
                .cloned()
                .collect(),
        }
    }
}

impl Profile {
    /// Scans the table. Columns that `options` names as numeric, categorical or text keep that role.
    pub fn compute(source: Source<'_>, options: &ReadOptions) -> Result<Self> {
        let get_limit = |column: &Column| {
            if NameHints::new(&column.name).is_code() { MAX_DISTINCT_LEVELS } else { MAX_DISTINCT_NUMBERS }
        };
        let max_distinct_numbers = source.columns().iter().map(get_limit).collect();
        let accumulators = source.scan(&ProfileScan { max_distinct_numbers, weight_column: source.weight_column() })?;
        let find_columns = |name: &String| match source.find(name) {
            Ok(index) => vec![index],
            Err(_) => name.split(',').filter_map(|part| source.find(part).ok()).collect(),
        };
        let declared: Vec<usize> = options.numeric.iter().chain(&options.categorical).flat_map(find_columns).collect();
        let texts: Vec<usize> = options.text.iter().flat_map(find_columns).collect();
        let to_profile = |(index, (accumulator, column)): (usize, (ColumnAccumulator, &Column))| {
            let mut profile = accumulator.into_profile(column);
            profile.role = role::infer_role(&profile, source.row_count(), declared.contains(&index));
            if texts.contains(&index) && !matches!(profile.role, Role::Empty | Role::Constant) {
                profile.role = Role::Text;
            }
            profile
        };
        let columns = accumulators.into_iter().zip(source.columns()).enumerate().map(to_profile).collect();
        Ok(Self { row_count: source.row_count(), columns })
    }

    /// Sorts `columns` by their statistics, so that moving or renaming one changes no row's key.
    pub fn sort_by_contents(&self, columns: &[usize]) -> Vec<usize> {
        let mut sorted = columns.to_vec();
        sorted.sort_by_cached_key(|&index| {
            let ColumnProfile { column, numbers, missing_count, levels, .. } = &self.columns[index];
            let to_key = |(name, count): &(String, usize)| (to_level_key(name, column.format.level_matching), *count);
            let first_levels: Vec<_> = levels.iter().take(3).map(to_key).collect();
            (
                [numbers.min, numbers.max].map(|bound| (bound + 0.0).to_bits()),
                *missing_count,
                first_levels,
                &column.name,
            )
        });
        sorted
    }

    /// The indices of the columns with a predictive role, except `reserved`. If there is none, a sequence of integers
    /// is promoted from identifier to feature.
    pub fn select_features(&mut self, source: Source<'_>, reserved: &[usize]) -> Result<Vec<usize>> {
        self.select_columns(source, reserved, Role::is_predictive)
    }

    /// As [`Self::select_features`], for the roles that satisfy `is_used`.
    pub fn select_columns(
        &mut self,
        source: Source<'_>,
        reserved: &[usize],
        is_used: impl Fn(Role) -> bool,
    ) -> Result<Vec<usize>> {
        let candidates = || (0..source.columns().len()).filter(|index| !reserved.contains(index));
        if !candidates().any(|index| is_used(self.columns[index].role)) {
            for index in candidates() {
                let ColumnProfile { column, role, .. } = &mut self.columns[index];
                let is_sequence = column.kind == Kind::Numbers
                    && !role::is_entity_name(&column.name)
                    && !NameHints::new(&column.name).is_code();
                if *role == Role::Identifier && is_sequence {
                    *role = Role::Numeric;
                }
            }
        }
        let features: Vec<usize> = candidates().filter(|&index| is_used(self.columns[index].role)).collect();
        if features.is_empty() {
            return Err(source.error(
                "no column is left to learn from: there is no other, or each is empty, constant, free text or an \
                 identifier. `foldwise inspect` shows each column's role, and `--numeric` or `--categorical` changes it.",
            ));
        }
        let describe =
            |value: f64| format!("{value:e} is too large to compute with. Correct the cell, or rescale the column.");
        for &index in features.iter().chain(reserved) {
            let NumberProfile { min, max, .. } = self.columns[index].numbers;
            if max > MAX_MAGNITUDE {
                source.check_cells(index, InvalidCell::Above(MAX_MAGNITUDE), describe)?;
            }
            if min < -MAX_MAGNITUDE {
                source.check_cells(index, InvalidCell::Below(-MAX_MAGNITUDE), describe)?;
            }
        }
        Ok(features)
    }

    pub fn summarize_columns(&self) -> Vec<ColumnSummary> {
        self.columns.iter().map(ColumnProfile::to_summary).collect()
    }

    /// The reader's notes, followed by notes on rows of weight 0 and on merged levels.
    pub fn collect_notes(&self, source: Source<'_>) -> Vec<String> {
        let mut notes = source.notes().to_vec();
        if source.zero_weight_count() > 0 {
            notes.push(format!("Left out {} of weight 0.", count(source.zero_weight_count(), "row")));
        }
        for profile in
            self.columns.iter().filter(|profile| profile.role.is_predictive() || profile.role == Role::Constant)
        {
            if let Some((kept, merged)) = &profile.merged_texts {
                let name = &profile.column.name;
                let difference = if kept.to_lowercase() == merged.to_lowercase() { "case" } else { "trailing zeros" };
                notes.push(format!(
                    "In {name:?}, levels that differ only in {difference} count as one, such as {merged:?} and {kept:?}."
                ));
            }
        }
        notes
    }
}
