//! Infers how learners use a column, from its name and profile.

use serde::{Deserialize, Serialize};

use super::ColumnProfile;
use crate::table::{Kind, NameHints};

/// With fewer cells than this, distinct values are no evidence of an identifier.
const MIN_IDENTIFIER_COUNT: usize = 20;
/// Consecutive integers under an unknown name are row numbers from this many rows. Fewer may be a designed experiment.
const MIN_UNNAMED_ROW_NUMBER_COUNT: usize = 200;
/// With more distinct values than this per cell, a key or text has too few repeats to be categorical.
const MAX_KEY_DISTINCT_FRACTION: f64 = 0.5;
const MAX_LEVEL_DISTINCT_FRACTION: f64 = 0.7;
/// Integers under the name `label` with more levels than this, one of them seen once, are a count.
const MAX_SPARSE_LABEL_COUNT: usize = 10;

/// How learners use a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Quantities.
    Numeric,
    /// Levels, including integer codes and class labels.
    Categorical,
    /// A trend and calendar features.
    Date,
    /// Free text, which only `fit` uses.
    Text,
    /// Row numbers or keys, which are omitted.
    Identifier,
    /// One value throughout, so it is omitted.
    Constant,
    /// No value at all, so it is omitted.
    Empty,
}

impl Role {
    /// Whether such a column becomes features.
    pub fn is_predictive(self) -> bool {
        matches!(self, Self::Numeric | Self::Categorical | Self::Date)
    }
}

/// Whether a name implies that its values identify people or things that may each have several rows.
pub fn is_entity_name(name: &str) -> bool {
    let hints = NameHints::new(name);
    hints.is_key()
        || hints.is_one_of(
            "account batch client clinic cluster customer device family group hospital household participant patient \
             person school session site speaker store subject user",
        )
}

/// Whether the column is a permutation of consecutive integers that is not named as a quantity.
fn is_row_number(profile: &ColumnProfile, hints: &NameHints) -> bool {
    let numbers = profile.numbers;
    let count = numbers.count as f64;
    let is_consecutive = numbers.max - numbers.min + 1.0 == count
        && (numbers.sum_of_squares / (count * (count * count - 1.0) / 12.0) - 1.0).abs() < 1e-9;
    let is_years = numbers.min > 1001.0 && numbers.max <= 2200.0 && count < 500.0;
    let is_quantity = hints.has_word(
        "t time year quarter month week day hour minute second period step age dose dosage concentration temperature \
         temp depth distance length height weight size speed angle wavelength frequency price amount",
    );
    // R names the row numbers `X` on reading them back, and an unnamed column is `column_1`.
    let is_named_as_number = profile.column.name == "X"
        || is_entity_name(&profile.column.name)
        || hints.is_one_of("column n i sn sno srno slno sr obs observation record case sample line entry item instant")
        || hints.has_head_word("no nr num number seq sequence serial index idx row key");
    is_consecutive && !is_years && !is_quantity && (is_named_as_number || numbers.count >= MIN_UNNAMED_ROW_NUMBER_COUNT)
}

/// Whether integers are class labels. Spark and others also call a regression target `label`.
fn is_class_label(profile: &ColumnProfile, hints: &NameHints) -> bool {
    let has_long_tail =
        profile.levels.len() > MAX_SPARSE_LABEL_COUNT && profile.levels.iter().any(|level| level.1 == 1);
    hints.is_class() && !(hints.has_head_word("label") && has_long_tail)
}

/// Whether the levels have several words on average. Two words are enough if they are letters, and no one's name.
fn has_phrases(profile: &ColumnProfile, hints: &NameHints) -> bool {
    let count_characters = |predicate: fn(&char) -> bool| {
        profile.levels.iter().flat_map(|(level, _)| level.chars()).filter(predicate).count()
    };
    // These blocks hold the scripts without spaces, whose words have about three characters.
    let unspaced_count = count_characters(
        |character| matches!(character, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}'),
    );
    let boundary_count = count_characters(|&character| character == ' ') + unspaced_count / 3;
    let is_mostly_letters = 4 * count_characters(|character| character.is_numeric())
        < count_characters(|character| character.is_alphabetic());
    boundary_count >= profile.levels.len() * if is_mostly_letters && !hints.has_word("name") { 1 } else { 2 }
}

/// `is_declared` if `--numeric` or `--categorical` names the column.
pub(super) fn infer_role(profile: &ColumnProfile, row_count: usize, is_declared: bool) -> Role {
    let hints = NameHints::new(&profile.column.name);
    let present_count = row_count - profile.missing_count;
    let counted: usize = profile.levels.iter().map(|(_, count)| count).sum();
    let distinct_fraction = if counted == 0 { 1.0 } else { profile.levels.len() as f64 / counted as f64 };
    let has_enough_cells = present_count >= MIN_IDENTIFIER_COUNT;
    let has_repeats = distinct_fraction <= MAX_KEY_DISTINCT_FRACTION;
    let is_high_cardinality =
        has_enough_cells && (distinct_fraction > MAX_LEVEL_DISTINCT_FRACTION || !profile.has_all_levels);
    match profile.column.kind {
        _ if present_count == 0 => Role::Empty,
        // One value with missing cells is a check box, which separates two kinds of row.
        _ if profile.levels.len() == 1 && profile.missing_count == 0 => Role::Constant,
        Kind::Numbers if is_declared => Role::Numeric,
        Kind::Levels if is_declared => Role::Categorical,
        // pandas saves an unnamed index under this name.
        _ if profile.column.name.starts_with("__index_level_") => Role::Identifier,
        Kind::Dates => Role::Date,
        Kind::Numbers if !profile.numbers.is_integer || profile.column.format.notation.is_some() => Role::Numeric,
        _ if hints.is_key() && !has_repeats => Role::Identifier,
        Kind::Numbers if profile.column.format.unit.is_some() => Role::Numeric,
        Kind::Numbers if has_enough_cells && is_row_number(profile, &hints) => Role::Identifier,
        Kind::Numbers if hints.is_code() && is_high_cardinality => Role::Identifier,
        Kind::Numbers if hints.has_word("id") || hints.is_code() => Role::Categorical,
        Kind::Numbers if has_repeats && is_class_label(profile, &hints) => Role::Categorical,
        Kind::Numbers => Role::Numeric,
        Kind::Levels if is_high_cardinality => {
            if has_phrases(profile, &hints) {
                Role::Text
            } else {
                Role::Identifier
            }
        }
        Kind::Levels => Role::Categorical,
    }
}

/// How one column was read, as summaries show it. The field names are JSON keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnSummary {
    /// The column's name.
    pub name: String,
    /// How learners use it.
    pub role: Role,
    /// The number of missing cells.
    pub missing: usize,
    /// The mean of its numbers.
    pub mean: Option<f64>,
    /// Their standard deviation.
    pub deviation: Option<f64>,
    /// Their minimum and maximum, [masked](crate::privacy::compute_masked_range) so that neither is one row's value.
    pub range: Option<(f64, f64)>,
    /// The earliest and latest of its dates, masked likewise.
    pub period: Option<(String, String)>,
    /// The number of distinct values, unless it exceeds the limit on counting.
    pub distinct: Option<usize>,
    /// A categorical column's most frequent levels, with their counts, as far as those may be disclosed.
    pub commonest: Vec<(String, usize)>,
}
