//! Columns whose values identify groups of dependent rows.

use foldwise_core::rows::Split;

use super::DetectedDependence;
use super::statistics::{Grouping, MIN_GROUP_COUNT, MIN_TARGET_CORRELATION, get_robust_targets};
use crate::Result;
use crate::data::{ColumnProfile, Reading, SplitBy, is_entity_name};
use crate::model::{Evidence, Finding, FindingKind, SplitStrategy};
use crate::table::NameHints;
use crate::workflow::fit::prepare::{PreparedTable, SplitRule};
use crate::workflow::fit::validation::{CvPlan, CvResult, TrainingData, to_reported_error};

const FOLD_COUNT: u16 = 5;
/// The most numbers that are tested for being constant within groups.
const MAX_COMPARED_NUMBERS: usize = 30;
/// From this intraclass correlation, a number is an attribute of the group.
const MIN_ATTRIBUTE_CORRELATION: f64 = 0.8;
/// From this many levels, a column's name alone shows that they are groups.
const MANY_GROUPS: usize = 25;
/// New rows come from known regions, whatever attributes those have.
const REGION_WORDS: &str = "city town county district province region state country neighborhood neighbourhood";

/// A column that may be a group key, and its grouping of the training rows.
struct KeyCandidate<'a> {
    column: usize,
    profile: &'a ColumnProfile,
    grouping: Grouping,
    target_correlation: f64,
}

impl KeyCandidate<'_> {
    fn name(&self) -> &str {
        &self.profile.column.name
    }

    fn count_groups(&self) -> usize {
        if self.profile.has_all_levels { self.profile.levels.len() } else { self.grouping.groups.len() }
    }

    /// How many of the other numbers are attributes of the group, and how many were compared.
    fn count_attributes(&self, data: &TrainingData<'_>) -> (usize, usize) {
        let numbers = data
            .variables()
            .iter()
            .zip(&data.sample.frame.values)
            .filter(|(variable, _)| variable.reading == Reading::Number && variable.column.name != self.name());
        let is_attribute =
            |values: &[f64]| self.grouping.compute_intraclass_correlation(values) > MIN_ATTRIBUTE_CORRELATION;
        let results: Vec<bool> = numbers.take(MAX_COMPARED_NUMBERS).map(|(_, values)| is_attribute(values)).collect();
        (results.iter().filter(|&&result| result).count(), results.len())
    }
}

fn list_candidates<'a>(table: &'a PreparedTable<'_>, data: &TrainingData<'_>) -> Vec<KeyCandidate<'a>> {
    let mut candidates = Vec::new();
    let targets = get_robust_targets(data);
    for (&column, hashes) in
        table.key_columns.iter().zip(&data.sample.frame.values[data.all_rows.list_all_variables().len()..])
    {
        let profile = &table.profile.columns[column];
        if !is_entity_name(&profile.column.name) && profile.has_all_levels && profile.levels.len() < MIN_GROUP_COUNT {
            continue;
        }
        let grouping = Grouping::from_keys(&hashes.iter().map(|hash| hash.to_bits()).collect::<Vec<_>>());
        let target_correlation = grouping.compute_intraclass_correlation(&targets);
        candidates.push(KeyCandidate { column, profile, grouping, target_correlation });
    }
    candidates.sort_by(|a, b| b.target_correlation.total_cmp(&a.target_correlation));
    candidates
}

/// Finds a key of entities whose rows have correlated targets. An entity is named like an individual, or has most
/// numbers in common between its rows. A postal code or a store is neither, since new rows will have known ones.
pub fn detect_entity_key(table: &PreparedTable<'_>, data: &TrainingData<'_>) -> Option<DetectedDependence> {
    let is_entity = |candidate: &KeyCandidate<'_>| {
        if candidate.target_correlation < MIN_TARGET_CORRELATION
            || !candidate.grouping.resembles_entities(data.all_rows.sampled_fraction())
        {
            return false;
        }
        let hints = NameHints::new(candidate.name());
        let (attribute_count, number_count) = candidate.count_attributes(data);
        let min_fraction = if is_entity_name(candidate.name()) { 0.5 } else { 0.75 };
        hints.is_individual()
            || (!hints.is_code()
                && !hints.has_word(REGION_WORDS)
                && attribute_count >= 2
                && attribute_count as f64 > min_fraction * number_count as f64
                && data.variables().len() <= 2 * number_count + 1)
    };
    let entity = list_candidates(table, data).into_iter().find(is_entity)?;
    let name = entity.name().to_owned();
    let evidence = Evidence::RepeatedEntities { group_count: entity.count_groups() };
    Some(DetectedDependence {
        rule: Some(SplitRule {
            split_by: SplitBy::Group(vec![entity.column]),
            strategy: SplitStrategy::Group(name.clone()),
        }),
        finding: Finding::new(FindingKind::Groups, vec![name], evidence),
    })
}

/// Finds a column whose levels lie on both sides of a random split, and measures the loss on unseen levels.
pub fn find_shared_groups(
    table: &PreparedTable<'_>,
    data: &TrainingData<'_>,
    selected: &CvResult,
) -> Result<Option<Finding>> {
    let row_count = data.row_count();
    let mut candidates = list_candidates(table, data);
    candidates.retain(|candidate| {
        let group_count = candidate.grouping.groups.len();
        group_count >= FOLD_COUNT.into()
            && 10 * group_count <= 9 * row_count
            && candidate.grouping.get_largest_fraction() <= 0.5
    });
    let is_correlated = |candidate: &KeyCandidate<'_>| candidate.target_correlation > MIN_TARGET_CORRELATION;
    let is_named = |candidate: &&KeyCandidate<'_>| {
        let group_count = candidate.grouping.groups.len();
        is_entity_name(candidate.name())
            && (group_count >= MANY_GROUPS || (group_count >= 10 && is_correlated(candidate)))
    };
    let is_evident = |candidate: &&KeyCandidate<'_>| {
        let group_count = candidate.grouping.groups.len();
        let has_small_groups = group_count >= 50 && row_count <= 30 * group_count;
        is_correlated(candidate) && (has_small_groups || candidate.count_attributes(data).0 > 0)
    };
    let Some(key) = candidates.iter().find(is_named).or_else(|| candidates.iter().find(is_evident)) else {
        return Ok(None);
    };
    let mut folds = vec![0; row_count];
    for (group, fold) in key.grouping.groups.iter().zip((0..FOLD_COUNT).cycle()) {
        for &row in group {
            folds[row] = fold;
        }
    }
    let plan = CvPlan::new(Split::k_fold(FOLD_COUNT), folds, &data.sample.metadata.weights);
    let strict_loss = to_reported_error(data.objective(), selected.model.revalidate(data, &[plan])?[0].validation_loss);
    let loss = to_reported_error(data.objective(), selected.score.validation_loss);
    // A few values may be amounts, such as years of school. They are groups only if splitting them matters.
    if strict_loss <= 1.01 * loss && key.count_groups() < MANY_GROUPS {
        return Ok(None);
    }
    let evidence = Evidence::SharedGroups { group_count: key.count_groups(), loss };
    Ok(Some(Finding {
        strict_loss: Some(strict_loss),
        ..Finding::new(FindingKind::Groups, vec![key.name().to_owned()], evidence)
    }))
}
