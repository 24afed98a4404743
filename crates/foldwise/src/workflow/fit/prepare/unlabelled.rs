//! Samples the rows that have no target.

use crate::Result;
use crate::data::{Frame, Reader, RowMetadataBuilder, Sample, Source, Variable};
use crate::model::{Decision, UnlabelledUsage};
use crate::workflow::fit::config::SearchConfig;
use crate::workflow::fit::options::FitOptions;

/// The rows to learn from, or else the reason why there are none, if that is worth a note.
#[derive(Default)]
pub struct UnlabelledRows {
    pub frame: Option<Frame<'static>>,
    pub decision: Option<Decision>,
}

/// Samples the `missing_target_count` rows of `source` that lack `target` and the `--unlabelled` table, in proportion.
pub fn collect_rows(
    source: Source<'_>,
    options: &FitOptions,
    config: &SearchConfig,
    variables: &[Variable],
    target: &Variable,
    missing_target_count: usize,
) -> Result<UnlabelledRows> {
    let min_row_count = config.unlabelled.min_row_count;
    let max_row_count = config.unlabelled.max_row_count;
    let second_table = options.unlabelled.as_deref().map(Source::from);
    let labelled_count = source.row_count() - missing_target_count;
    // A few rows with no target say nothing of the columns that the labelled rows do not.
    if second_table.is_none() && missing_target_count < min_row_count.max(2 * labelled_count / 5) {
        return Ok(UnlabelledRows::default());
    }
    let row_count = missing_target_count + second_table.map_or(0, Source::row_count);
    let skip =
        |usage| Ok(UnlabelledRows { frame: None, decision: Some(Decision::UnlabelledRows { row_count, usage }) });
    if !config.capacity.is_searched() {
        return skip(UnlabelledUsage::NotSearched);
    }
    let sampled_fraction = (max_row_count as f64 / row_count.max(1) as f64).min(1.0);
    let draw_sample = |source: Source<'_>, sampled_variables: &[Variable]| {
        let reader = Reader::new(sampled_variables, source)?;
        let key_columns = (0..variables.len()).map(|index| reader.column_index(index)).collect();
        let mut metadata_builder = RowMetadataBuilder::new(source, key_columns, config.seed);
        metadata_builder.choose_keys(source)?;
        Sample::draw(source, &reader, &metadata_builder, (sampled_fraction * source.row_count() as f64).ceil() as usize)
    };
    let mut samples = Vec::new();
    if missing_target_count >= labelled_count / 10 {
        let sample = draw_sample(source, &[variables, std::slice::from_ref(target)].concat())?;
        samples.push(sample.select_rows(max_row_count, |row| sample.frame.values[variables.len()][row].is_nan()));
    }
    if let Some(table) = second_table.filter(|table| table.row_count() > 0) {
        samples.push(draw_sample(table, variables)?);
    }
    let keys: Vec<u64> = samples.iter().flat_map(|sample| sample.metadata.keys.iter().copied()).collect();
    if keys.len() < min_row_count {
        return skip(UnlabelledUsage::TooFew { min_row_count });
    }
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&row| keys[row]);
    order.truncate(max_row_count);
    let concatenate =
        |variable: usize| samples.iter().flat_map(|sample| sample.frame.values[variable].iter().copied()).collect();
    let frame = Frame::new(keys.len(), (0..variables.len()).map(concatenate).collect());
    Ok(UnlabelledRows { frame: Some(frame.gather(&order)), decision: None })
}
