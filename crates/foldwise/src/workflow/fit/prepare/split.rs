//! The split that `--group` and `--time` ask for.

use foldwise_core::stats::{QuantileMethod, compute_quantile};

use super::SplitRule;
use crate::Result;
use crate::data::{
    InvalidCell, Profile, Reader, Role, RowMetadataBuilder, Sample, Source, SplitBy, Variable, sort_present_values,
};
use crate::model::SplitStrategy;
use crate::table::Kind;

/// The number of rows that locate the start of the test period.
const TIME_SAMPLE_SIZE: usize = 1 << 14;
/// Only the latest rows of the held-out groups are tested, so both fractions are raised by this factor, up to a half.
const COMBINED_FRACTION_FACTOR: f64 = 1.5;

pub fn validate_split(
    source: Source<'_>,
    profile: &mut Profile,
    group_column: Option<usize>,
    time_column: Option<usize>,
) -> Result<SplitRule> {
    for (option, index) in [("--group", group_column), ("--time", time_column)] {
        if let Some(index) = index.filter(|&index| profile.columns[index].missing_count > 0) {
            source.check_cells(index, InvalidCell::Missing, |_| {
                format!("the cell is empty, and `{option}` needs a value in every row")
            })?;
        }
    }
    let get_name = |index: usize| source.columns()[index].name.clone();
    if let Some(index) = time_column {
        let column = &mut profile.columns[index];
        if column.column.kind == Kind::Levels {
            return Err(source.error(format!("`--time` needs dates or numbers, and {:?} holds text", get_name(index))));
        }
        if group_column == time_column {
            return Err(source.error(format!("{:?} cannot be both `--group` and `--time`", get_name(index))));
        }
        if column.column.kind == Kind::Numbers && column.role == Role::Identifier {
            column.role = Role::Numeric;
        }
    }
    let (split_by, strategy) = match (group_column, time_column) {
        (None, None) => (SplitBy::Contents, SplitStrategy::Random),
        (Some(group), None) => (SplitBy::Group(vec![group]), SplitStrategy::Group(get_name(group))),
        (None, Some(time)) => (SplitBy::Time(time), SplitStrategy::Time(get_name(time))),
        (Some(group), Some(time)) => {
            (SplitBy::Group(vec![group]), SplitStrategy::GroupAndTime { group: get_name(group), time: get_name(time) })
        }
    };
    Ok(SplitRule { split_by, strategy })
}

/// The fraction of the groups, and of the times, to hold out under `--group` with `--time`.
pub fn get_combined_fraction(test_fraction: f64) -> f64 {
    (COMBINED_FRACTION_FACTOR * test_fraction).min(0.5).max(test_fraction)
}

/// The time from which about `fraction` of the labelled rows follow, and which is not the first.
pub fn find_test_start(
    source: Source<'_>,
    metadata_builder: &RowMetadataBuilder,
    column: usize,
    fraction: f64,
) -> Result<f64> {
    let reader = Reader::new(&[Variable::number(&source.columns()[column])], source)?;
    let times =
        sort_present_values(&Sample::draw(source, &reader, metadata_builder, TIME_SAMPLE_SIZE)?.frame.values[0]);
    let second_time = times.iter().copied().find(|&time| time > times[0]).unwrap_or(f64::INFINITY);
    Ok(compute_quantile(&times, 1.0 - fraction, QuantileMethod::Nearest).max(second_time))
}
