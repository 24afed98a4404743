//! Continues a blend's trees on the rows that did not fit in memory, one part of the table at a time.

use std::sync::Arc;

use foldwise_core::pool;
use foldwise_core::random::mix;
use foldwise_core::rows::Split;
use foldwise_core::supervised::tree::{BinnedRows, Booster, EarlyStopping};

use super::data::{EnsembleData, gather_rows};
use super::trees::{bin_columns, choose_binning, choose_growth_settings, list_constraints};
use crate::Result;
use crate::data::{Reader, Sample, add_offsets};
use crate::model::{Component, ComponentSum, TreesTerm};
use crate::workflow::fit::validation::{FitData, FittedModel, TableRows};

/// Each part costs a scan of the table.
const MAX_PART_COUNT: u64 = 40;
/// One in this many of a part's rows decides when its trees stop.
const VALIDATION_DIVISOR: u64 = 8;
const MIN_VALIDATION_ROW_COUNT: usize = 100;
/// The iterations of all parts together, and the range of one part's.
const MAX_TOTAL_ITERATION_COUNT: usize = 1600;
const PART_ITERATION_RANGE: (usize, usize) = (40, 300);
const MAX_STALE_ITERATION_COUNT: usize = 10;

/// Trees on the features of `term`, which correct `sum` on the rows of `part` that `split` trains on.
fn fit_part(
    data: &EnsembleData,
    part: &Sample,
    split: &Split,
    term: &TreesTerm,
    sum: &ComponentSum,
    max_iteration_count: usize,
) -> Result<Option<ComponentSum>> {
    let metadata = &part.metadata;
    let rows = (0..part.row_count() as u32).filter(|&row| split.train.contains(&metadata.folds[row as usize]));
    let (validation_rows, training_rows): (Vec<u32>, Vec<u32>) =
        rows.partition(|&row| mix(metadata.unit_keys[row as usize], 5).is_multiple_of(VALIDATION_DIVISOR));
    if validation_rows.len().min(training_rows.len()) < MIN_VALIDATION_ROW_COUNT {
        return Ok(None);
    }
    let binning = choose_binning(data, &term.variables);
    let Some(bins) =
        bin_columns(&binning, &term.compute_feature_columns(&part.frame), part.row_count(), &training_rows)?
    else {
        return Ok(None);
    };
    let raw_predictions = add_offsets(sum.compute_raw_predictions(&part.frame)?, &metadata.offsets);
    let select_rows = |rows: &[u32]| BinnedRows {
        bins: bins.select_rows(rows),
        targets: gather_rows(&metadata.targets, rows, 1),
        weights: gather_rows(&metadata.weights, rows, 1),
        offsets: gather_rows(&raw_predictions, rows, data.output_count()),
    };
    let settings = choose_growth_settings(data, training_rows.len(), metadata.keys[0])
        .with_intercept(false)
        .with_monotonicity(list_constraints(data, &term.variables, &term.statistics))
        .with_max_iteration_count(max_iteration_count)
        .with_early_stopping(Some(EarlyStopping { iteration_count: MAX_STALE_ITERATION_COUNT, tolerance: 0.0 }));
    let mut booster = Booster::new(&settings, select_rows(&training_rows), Some(select_rows(&validation_rows)))?;
    booster.advance(max_iteration_count)?;
    let model = booster.into_model();
    let trees = Component::Trees(TreesTerm { ensemble: Arc::new(model.ensemble), ..term.clone() });
    Ok((model.iteration_count > 0)
        .then(|| ComponentSum { intercepts: vec![0.0; data.output_count()], components: vec![trees] }))
}

fn find_trees(sum: &ComponentSum) -> Option<TreesTerm> {
    sum.components
        .iter()
        .find_map(|component| if let Component::Trees(term) = component { Some(term.clone()) } else { None })
}

/// Adds trees to the blend of each of `splits`. Each part of the table is as large as the rows in memory. The result is
/// the mean of the models after each of the later half of the parts, so that it does not favour the last part.
pub fn continue_on_other_rows(
    data: &EnsembleData,
    all_rows: &FitData<'_>,
    splits: &[Split],
    fits: &mut [FittedModel],
) -> Result<()> {
    let is_local = |table: &&TableRows<'_>| data.sampled_fraction < 1.0 && !table.source.is_remote();
    let terms: Option<Vec<TreesTerm>> = fits.iter().map(|fit| find_trees(&fit.sum)).collect();
    let (Some(TableRows { source, metadata_builder }), Some(terms)) = (all_rows.table.as_ref().filter(is_local), terms)
    else {
        return Ok(());
    };
    let reader = Reader::new(&data.variables, *source)?;
    let key_width = data.sample.metadata.keys.iter().copied().max().unwrap_or(0).saturating_add(1);
    let part_count = (u64::MAX / key_width).min(MAX_PART_COUNT);
    let (min_iteration_count, max_iteration_count) = PART_ITERATION_RANGE;
    let iteration_count = (MAX_TOTAL_ITERATION_COUNT / data.output_count().isqrt() / part_count as usize)
        .clamp(min_iteration_count, max_iteration_count);
    let mut running_sums: Vec<ComponentSum> = fits.iter().map(|fit| fit.sum.clone()).collect();
    for index in (1..=part_count).take_while(|_| data.config.deadline.has_time_for(std::time::Duration::ZERO)) {
        pool::stage(format!("fitting trees to part {} of {}", index + 1, part_count + 1));
        let last_key = (index * key_width).saturating_add(key_width - 1);
        let part =
            Sample::draw_keys(*source, &reader, metadata_builder, index * key_width..=last_key)?.merge_duplicates();
        let weight = ((part_count + 1 - index) as f64 / part_count.div_ceil(2) as f64).min(1.0);
        for (((split, term), running_sum), fit) in splits.iter().zip(&terms).zip(&mut running_sums).zip(&mut *fits) {
            if let Some(trees) = fit_part(data, &part, split, term, running_sum, iteration_count)? {
                running_sum.add_scaled(&trees, 1.0)?;
                fit.sum.add_scaled(&trees, weight)?;
            }
            if let Some(blend) = &mut fit.blend {
                blend.streamed_fraction = Some(last_key as f64 / u64::MAX as f64);
            }
        }
    }
    fits.iter_mut().try_for_each(|fit| fit.sum.merge_trees())
}
