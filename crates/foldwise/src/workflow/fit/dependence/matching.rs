//! Finds rows that are equal in a subset of the columns far more often than chance explains, such as stacked exports
//! that differ only in their load time.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use foldwise_core::random::mix;

use super::DetectedDependence;
use super::statistics::{Grouping, MIN_GROUPED_FRACTION, MIN_TARGET_CORRELATION, PairBudget, get_robust_targets};
use crate::Result;
use crate::data::{Reading, SplitBy, Variable};
use crate::model::{Evidence, Finding, FindingKind, SplitStrategy};
use crate::workflow::fit::prepare::{PreparedTable, SplitRule};
use crate::workflow::fit::validation::TrainingData;

const MAX_COMPARED_COLUMNS: usize = 24;
/// A match must be `exp` of this less likely than one in all reference rows.
const MIN_SURPRISAL_MARGIN: f32 = 5.0;
const MIN_MATCH_COUNT: usize = 3;
/// Rows that match in this fraction of the columns are the same record.
const MIN_MATCHED_FRACTION: f64 = 0.75;
/// With fewer matching columns, the target must be nearly constant within groups.
const CONSTANT_TARGET_CORRELATION: f64 = 0.95;

/// A column's values as dense IDs, and the negative log frequency of each ID.
struct CodedColumn {
    ids: Vec<u32>,
    surprisals: Vec<f32>,
}

impl CodedColumn {
    fn new(values: &[f64]) -> Self {
        let mut id_by_bits: HashMap<u64, u32> = HashMap::default();
        let mut counts: Vec<f32> = Vec::new();
        let assign_id = |value: &f64| {
            let id = *id_by_bits.entry(value.to_bits()).or_insert(counts.len() as u32);
            counts.resize(counts.len().max(id as usize + 1), 0.0);
            counts[id as usize] += 1.0;
            id
        };
        let ids = values.iter().map(assign_id).collect();
        // A value that occurs once matches no other row.
        let surprisals =
            counts.iter().map(|&count| if count > 1.0 { (values.len() as f32 / count).ln() } else { 0.0 }).collect();
        Self { ids, surprisals }
    }
}

/// Each query row that has one, with the reference row whose equal cells are least likely by chance.
fn find_matches(columns: &[CodedColumn], query_count: usize, reference_count: usize) -> Vec<(usize, usize)> {
    let threshold = (reference_count as f32).ln() + MIN_SURPRISAL_MARGIN;
    let mut totals = vec![0.0f32; reference_count];
    let mut matches = Vec::new();
    for query in 0..query_count {
        let get_surprisal = |column: &CodedColumn| column.surprisals[column.ids[query] as usize];
        if columns.iter().map(get_surprisal).sum::<f32>() <= threshold {
            continue;
        }
        totals.fill(0.0);
        for column in columns.iter().filter(|column| get_surprisal(column) > 0.0) {
            let query_id = column.ids[query];
            let surprisal = get_surprisal(column);
            for (total, &id) in totals.iter_mut().zip(&column.ids) {
                *total += if id == query_id { surprisal } else { 0.0 };
            }
        }
        totals[query] = 0.0;
        let best = (0..reference_count)
            .filter(|&row| totals[row] > threshold)
            .max_by(|&a, &b| totals[a].total_cmp(&totals[b]));
        matches.extend(best.map(|reference| (query, reference)));
    }
    matches
}

/// Each variable's values, with a hash of each text in place of its length.
fn list_compared_values<'a>(data: &'a TrainingData<'_>) -> Vec<Cow<'a, [f64]>> {
    let frame = &data.sample.frame;
    let mut values = frame.slice(0..frame.row_count).values;
    let variables = data.all_rows.list_all_variables();
    for (text_index, texts) in &frame.texts {
        let is_length = |variable: &Variable| {
            variable.reading == Reading::Length && variable.column == variables[*text_index].column
        };
        if let Some(index) = variables.iter().position(is_length) {
            values[index] = texts.iter().map(|text| (FixedState::default().hash_one(text) >> 11) as f64).collect();
        }
    }
    values
}

pub fn detect_matching_rows(table: &PreparedTable<'_>, data: &TrainingData<'_>) -> Result<Option<DetectedDependence>> {
    let values = list_compared_values(data);
    let variables: Vec<usize> = (0..data.variables().len())
        .filter(|&index| !matches!(data.variables()[index].reading, Reading::Calendar(_)))
        .collect();
    let PairBudget { query_count, reference_count, reference_fraction } = PairBudget::new(data);
    let compared = variables.iter().step_by(variables.len().div_ceil(MAX_COMPARED_COLUMNS).max(1));
    let columns: Vec<CodedColumn> =
        compared.map(|&index| CodedColumn::new(&values[index][..reference_count])).collect();
    let matches = find_matches(&columns, query_count, reference_count);
    if matches.len() < MIN_MATCH_COUNT.max((MIN_GROUPED_FRACTION * reference_fraction * query_count as f64) as usize) {
        return Ok(None);
    }
    let is_shared = |&index: &usize| {
        let equal_count =
            matches.iter().filter(|&&(a, b)| values[index][a].to_bits() == values[index][b].to_bits()).count();
        10 * equal_count >= 9 * matches.len()
    };
    let shared: Vec<usize> = variables.iter().copied().filter(is_shared).collect();
    let hash_row = |row: usize| shared.iter().fold(0, |hash, &index| mix(hash, values[index][row].to_bits()));
    let grouping = Grouping::from_keys(&(0..data.row_count()).map(hash_row).collect::<Vec<_>>());
    // If one categorical column gives the same groups, the others are its attributes, as coordinates are of a postal code.
    let has_key = shared.iter().any(|&index| {
        let level_count = data.variables()[index].level_count().unwrap_or(0);
        level_count > 0 && 10 * level_count >= 9 * grouping.groups.len()
    });
    let number_count = shared.iter().filter(|&&index| data.variables()[index].level_count().is_none()).count();
    let is_same_record = number_count >= 2 && shared.len() as f64 >= MIN_MATCHED_FRACTION * variables.len() as f64;
    let min_correlation = if is_same_record { MIN_TARGET_CORRELATION } else { CONSTANT_TARGET_CORRELATION };
    if shared.len() < 2
        || has_key
        || !grouping.resembles_entities(data.all_rows.sampled_fraction())
        || grouping.compute_intraclass_correlation(&get_robust_targets(data)) < min_correlation
    {
        return Ok(None);
    }
    let names: Vec<String> = shared.iter().map(|&index| data.variables()[index].column.name.clone()).collect();
    let key_columns = names.iter().map(|name| table.source.find(name)).collect::<Result<Vec<_>>>()?;
    let fraction = grouping.compute_grouped_fraction();
    let evidence = Evidence::NearDuplicates { fraction, is_exact_in_columns: true, share_a_fold: true };
    Ok(Some(DetectedDependence {
        rule: Some(SplitRule {
            split_by: SplitBy::Group(table.profile.sort_by_contents(&key_columns)),
            strategy: SplitStrategy::NearDuplicates,
        }),
        finding: Finding::new(FindingKind::Duplicates, names, evidence),
    }))
}
