//! Findings that need no model: identifiers, duplicates, rare classes and leaks.

mod leaks;

pub use leaks::{Leak, find_leaks};

use crate::data::{Duplicates, Role};
use crate::model::{Evidence, Finding, FindingKind, SplitStrategy};
use crate::workflow::fit::prepare::{PreparedTable, SplitTable};

/// A class is rare below this many rows, or below ten times as many if it is also under 1% of all.
const MIN_CLASS_SIZE: usize = 15;
/// A smaller fraction of duplicates is handled without a finding.
const MIN_DUPLICATE_FRACTION: f64 = 0.005;

pub fn find_identifiers(table: &PreparedTable<'_>, strategy: &SplitStrategy) -> Option<Finding> {
    let identifiers = table.profile.columns.iter().filter(|column| column.role == Role::Identifier);
    let mut names: Vec<String> = identifiers.map(|column| column.column.name.clone()).collect();
    names.retain(|name| !matches!(strategy, SplitStrategy::Group(key) | SplitStrategy::GroupAndTime { group: key, .. } if key == name));
    (!names.is_empty()).then(|| Finding::new(FindingKind::Identifier, names, Evidence::Identifiers))
}

pub fn find_duplicates(duplicates: Duplicates, strategy: &SplitStrategy) -> Option<Finding> {
    let evidence = Evidence::Duplicates {
        fraction: duplicates.fraction,
        share_a_fold: !matches!(strategy, SplitStrategy::Group(_) | SplitStrategy::GroupAndTime { .. }),
    };
    (duplicates.is_beyond_chance && duplicates.fraction >= MIN_DUPLICATE_FRACTION)
        .then(|| Finding::new(FindingKind::Duplicates, Vec::new(), evidence))
}

pub fn find_rare_classes(table: &PreparedTable<'_>, split: &SplitTable<'_>) -> Option<Finding> {
    table.objective.class_count()?;
    let sample = &split.data.sample;
    let mut class_sizes = table.target_profile().levels.clone();
    if split.is_expanded {
        for (class, (_, size)) in class_sizes.iter_mut().enumerate() {
            *size = sample.metadata.targets.iter().filter(|&&target| target == class as f64).count();
        }
    }
    class_sizes.retain(|&(_, size)| {
        size < MIN_CLASS_SIZE || (100 * size < sample.population_size() && size < 10 * MIN_CLASS_SIZE)
    });
    let max_row_count = class_sizes.iter().map(|(_, size)| *size).max()?;
    let classes = class_sizes.into_iter().map(|(name, _)| name).collect();
    Some(Finding::new(
        FindingKind::RareClass,
        vec![table.target.column.name.clone()],
        Evidence::RareClasses { classes, max_row_count },
    ))
}
