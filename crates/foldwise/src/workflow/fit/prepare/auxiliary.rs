//! The auxiliary variables of the ensemble: texts, and the codes of categories whose rare levels were cut.

use crate::data::{ColumnProfile, Profile, Reading, Role, Variable};
use crate::model::Decision;
use crate::table::Kind;
use crate::workflow::fit::capacity::FamilySet;

/// A category is also read as text if it has this many levels, this fraction of its rows in rare ones, and names that
/// are mostly letters and on average this long.
const MIN_UNTIDY_LEVEL_COUNT: usize = 40;
const MAX_RARE_LEVEL_SIZE: usize = 10;
const MIN_RARE_FRACTION: f64 = 0.05;
const MIN_LETTER_FRACTION: f64 = 0.6;
const MIN_MEAN_NAME_BYTES: usize = 7;

/// Whether similar names are likely to mean similar things, as job titles do.
fn is_untidy_category(profile: &ColumnProfile) -> bool {
    let levels = &profile.levels;
    let sum_sizes =
        |max_size: usize| levels.iter().map(|level| level.1).filter(|&size| size <= max_size).sum::<usize>() as f64;
    let iter_characters = || levels.iter().flat_map(|(name, _)| name.chars());
    profile.column.kind == Kind::Levels
        && levels.len() >= MIN_UNTIDY_LEVEL_COUNT
        && sum_sizes(MAX_RARE_LEVEL_SIZE) >= MIN_RARE_FRACTION * sum_sizes(usize::MAX)
        && levels.iter().map(|(name, _)| name.len()).sum::<usize>() >= MIN_MEAN_NAME_BYTES * levels.len()
        && iter_characters().filter(|character| character.is_alphabetic()).count() as f64
            >= MIN_LETTER_FRACTION * iter_characters().count() as f64
}

/// Makes a category of each column that has too many levels to count, but repeats them. Trees can use its code.
pub fn promote_large_categories(profile: &mut Profile) {
    for column in profile.columns.iter_mut().filter(|column| column.role == Role::Identifier && !column.has_all_levels)
    {
        if !column.levels.is_empty()
            && column.levels.iter().map(|level| level.1).sum::<usize>() >= 2 * column.levels.len()
        {
            column.role = Role::Categorical;
        }
    }
}

/// Whether `variable` lacks some of its column's levels.
fn has_cut_levels(variable: &Variable, profile: &ColumnProfile) -> bool {
    matches!(&variable.reading, Reading::Levels { names, .. } if names.len() < profile.levels.len() || !profile.has_all_levels)
}

/// Each column's profile and first variable. `variables` are those of `columns`.
fn iter_columns<'a>(
    profile: &'a Profile,
    columns: &'a [usize],
    variables: &'a [Variable],
) -> impl Iterator<Item = (&'a ColumnProfile, &'a Variable)> {
    let groups = variables.chunk_by(|a, b| a.column.name == b.column.name);
    columns.iter().zip(groups).map(|(&column, group)| (&profile.columns[column], &group[0]))
}

pub fn report_cut_levels(profile: &Profile, columns: &[usize], variables: &[Variable]) -> Option<Decision> {
    let cut = iter_columns(profile, columns, variables).filter(|(profile, variable)| has_cut_levels(variable, profile));
    let names: Vec<String> = cut.map(|(profile, _)| profile.column.name.clone()).collect();
    (!names.is_empty()).then_some(Decision::CutLevels(names))
}

pub fn list_auxiliary_variables(
    profile: &Profile,
    columns: &[usize],
    variables: &[Variable],
    families: FamilySet,
) -> Vec<Variable> {
    let mut auxiliary = Vec::new();
    for (profile, variable) in iter_columns(profile, columns, variables) {
        let has_code = families.trees && has_cut_levels(variable, profile);
        let has_text = families.text && (profile.role == Role::Text || is_untidy_category(profile));
        let readings = has_code.then_some(Reading::Code).into_iter().chain(has_text.then_some(Reading::Text));
        auxiliary.extend(readings.map(|reading| Variable { column: profile.column.clone(), reading }));
    }
    auxiliary
}
