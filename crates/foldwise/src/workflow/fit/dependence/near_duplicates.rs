//! Finds repeated measurements: tight clusters of rows, separated by a gap in the distribution of distances.

use foldwise_core::neighbours::{Index, Metric};
use foldwise_core::rows::View;
use foldwise_core::stats::{QuantileMethod, compute_quantile};

use super::DetectedDependence;
use super::distances::{find_gap_radius, find_shared_columns};
use super::statistics::{Grouping, MAX_GROUP_FRACTION, MIN_TARGET_CORRELATION, PairBudget, get_robust_targets};
use crate::Result;
use crate::data::{Frame, Reader, Reading, Sample, SplitBy, sort_present_values};
use crate::model::{Evidence, Finding, FindingKind, SplitStrategy};
use crate::workflow::fit::prepare::{PreparedTable, SplitRule};
use crate::workflow::fit::validation::TrainingData;

/// A product of more squared differences could underflow `f32`.
const MAX_COMPARED_COLUMNS: usize = 12;
const SCALE_ROW_COUNT: usize = 512;
const MIN_DISTINCT_VALUES: usize = 20;
/// With this few columns, the others cannot single out a row's copy, so all are taken to be shared.
const MAX_UNSCREENED_COLUMNS: usize = 3;
/// If links join too many rows, their radius is multiplied by each of these in turn.
const RADIUS_FACTORS: [f64; 3] = [1.0, 0.8, 0.65];
/// The neighbours per row that link clusters, and the most rows that are linked.
const LINK_COUNT: usize = 12;
const MAX_LINKED_ROWS: usize = 1 << 19;

/// A continuous variable, with its median and a robust standard deviation.
#[derive(Clone, Copy)]
struct ScaledVariable {
    index: usize,
    median: f64,
    scale: f64,
    /// The least difference between two standardised values.
    step: f64,
}

impl ScaledVariable {
    fn new(index: usize, values: &[f64]) -> Option<Self> {
        let sorted = sort_present_values(&values[..values.len().min(SCALE_ROW_COUNT)]);
        let [low, median, high] =
            [0.1, 0.5, 0.9].map(|fraction| compute_quantile(&sorted, fraction, QuantileMethod::Nearest));
        let is_continuous = sorted.chunk_by(|a, b| a == b).count() >= MIN_DISTINCT_VALUES && high > low;
        // A normal distribution's interdecile range is 2.56 standard deviations.
        let scale = (high - low) / 2.56;
        let differences = sorted.array_windows().map(|[a, b]| b - a).filter(|&difference| difference > 0.0);
        is_continuous.then(|| Self { index, median, scale, step: differences.fold(f64::MAX, f64::min) / scale })
    }

    fn standardise(self, values: &[f64]) -> impl Iterator<Item = f32> {
        values.iter().map(move |value| {
            if value.is_nan() { 0.0 } else { ((value - self.median) / self.scale).clamp(-1e3, 1e3) as f32 }
        })
    }
}

/// For each row, the first row of its connected component under links of at most about `radius`. Returns `None` if
/// one component would hold too many rows.
fn link_rows(frame: &Frame<'_>, variables: &[ScaledVariable], radius: f64) -> Result<Option<Vec<usize>>> {
    let points: Vec<f32> =
        variables.iter().flat_map(|variable| variable.standardise(&frame.values[variable.index])).collect();
    let index = Index::new(View::column_major(&points, frame.row_count, variables.len()).into(), Metric::Euclidean)?;
    let neighbours = index.among_themselves(LINK_COUNT.min(frame.row_count))?;
    let find_root = |parents: &mut [usize], mut row: usize| {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    };
    let find_components = |factor: f64| {
        let mut parents: Vec<usize> = (0..frame.row_count).collect();
        for row in 0..frame.row_count {
            let (others, distances) = neighbours.of(row);
            for (&other, _) in others.iter().zip(distances).filter(|(_, distance)| **distance <= factor * radius) {
                let roots = [row, other as usize].map(|row| find_root(&mut parents, row));
                parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
            }
        }
        let roots: Vec<usize> = (0..frame.row_count).map(|row| find_root(&mut parents, row)).collect();
        (group_by_root(&roots).get_largest_fraction() <= MAX_GROUP_FRACTION).then_some(roots)
    };
    Ok(RADIUS_FACTORS.into_iter().find_map(find_components))
}

fn group_by_root(roots: &[usize]) -> Grouping {
    Grouping::from_keys(&roots.iter().map(|&root| root as u64).collect::<Vec<_>>())
}

pub fn detect_near_duplicates(
    table: &PreparedTable<'_>,
    data: &TrainingData<'_>,
) -> Result<Option<DetectedDependence>> {
    let frame = &data.sample.frame;
    let numbers: Vec<usize> = (0..data.variables().len())
        .filter(|&index| data.variables()[index].reading == Reading::Number && !data.all_rows.traits[index].is_time)
        .collect();
    let candidates: Vec<ScaledVariable> = numbers
        .iter()
        .filter_map(|&index| ScaledVariable::new(index, &frame.values[index]))
        .take(MAX_COMPARED_COLUMNS)
        .collect();
    if candidates.len() < 2 {
        return Ok(None);
    }
    let PairBudget { query_count, reference_count, .. } = PairBudget::new(data);
    let columns: Vec<Vec<f32>> = candidates
        .iter()
        .map(|variable| variable.standardise(&frame.values[variable.index][..reference_count]).collect())
        .collect();
    let shared = match columns.len() {
        count @ ..=MAX_UNSCREENED_COLUMNS => (0..count).collect(),
        _ => find_shared_columns(&columns, query_count),
    };
    // Rows that are close in only a few columns, such as coordinates, are not copies.
    if shared.len() < 2 || 3 * shared.len() < 2 * candidates.len() {
        return Ok(None);
    }
    let variables: Vec<ScaledVariable> = shared.iter().map(|&index| candidates[index]).collect();
    let shared_columns: Vec<&Vec<f32>> = shared.iter().map(|&index| &columns[index]).collect();
    let rounding_step = variables.iter().map(|variable| variable.step).fold(f64::MAX, f64::min);
    let Some(radius) = find_gap_radius(&shared_columns, query_count, rounding_step) else { return Ok(None) };
    let Some(roots) = link_rows(frame, &variables, radius)? else { return Ok(None) };
    let grouping = group_by_root(&roots);
    if !grouping.resembles_entities(data.all_rows.sampled_fraction())
        || grouping.compute_intraclass_correlation(&get_robust_targets(data)) < MIN_TARGET_CORRELATION
    {
        return Ok(None);
    }

    let can_link = data.all_rows.sample.population_size() <= MAX_LINKED_ROWS;
    let rule = if can_link { build_split_rule(table, data, &variables, radius)? } else { None };
    let names = variables.iter().map(|variable| data.variables()[variable.index].column.name.clone()).collect();
    let evidence = Evidence::NearDuplicates {
        fraction: grouping.compute_grouped_fraction(),
        is_exact_in_columns: false,
        share_a_fold: rule.is_some(),
    };
    Ok(Some(DetectedDependence { rule, finding: Finding::new(FindingKind::Duplicates, names, evidence) }))
}

/// Links all labelled rows, and maps each one's key to that of its component's first row.
fn build_split_rule(
    table: &PreparedTable<'_>,
    data: &TrainingData<'_>,
    variables: &[ScaledVariable],
    radius: f64,
) -> Result<Option<SplitRule>> {
    let (sample, variables) = match &data.all_rows.table {
        None => (&data.all_rows.sample, variables.to_vec()),
        Some(rows) => {
            let shared: Vec<_> = variables.iter().map(|variable| data.variables()[variable.index].clone()).collect();
            let reader = Reader::new(&shared, table.source)?;
            let renumbered =
                variables.iter().enumerate().map(|(index, &variable)| ScaledVariable { index, ..variable });
            (&Sample::draw(table.source, &reader, &rows.metadata_builder, usize::MAX)?, renumbered.collect())
        }
    };
    let keys = &sample.metadata.keys;
    let Some(roots) = link_rows(&sample.frame, &variables, radius)? else { return Ok(None) };
    let mut lookup: Vec<(u64, u64)> =
        keys.iter().zip(roots).map(|(&key, root)| (key, keys[root])).filter(|(key, root)| key != root).collect();
    lookup.dedup_by_key(|entry| entry.0);
    Ok(Some(SplitRule { split_by: SplitBy::Lookup(lookup), strategy: SplitStrategy::NearDuplicates }))
}
