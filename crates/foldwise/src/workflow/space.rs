//! A table as points in a space: what every command without a target starts from.

use foldwise_core::kernels::View;
use foldwise_core::preprocessing::Spread;
use foldwise_core::random::mix;
use foldwise_core::rows::{Memory, OwnedBlock};
use foldwise_core::unsupervised::Centres;
use foldwise_core::{Error as CoreError, pool};
use serde::{Deserialize, Serialize};

use super::Shared;
use super::extremes::{Fence, Fences};
use super::steps::find_coarse_grid;
use crate::Result;
use crate::data::{
    ColumnProfile, Frame, MAX_LEVELS, Profile, Reader, Reading, RowMetadataBuilder, Sample, Scan, Source, SplitSizes,
    Splitter, Variable,
};
use crate::features::{EncodedRows, Encoding, Feature, OneHot};
use crate::model::{ExtremeRows, TableSummary, ValueGrid};
use crate::privacy::{MIN_DISCLOSED_COUNT, is_disclosable};
use crate::table::{Chunk, Kind};
use crate::wording::{count, list};

/// The sample has at most so many rows, and about so many cells.
const SAMPLE_ROWS: usize = 1 << 16;
const SAMPLE_CELLS: usize = 1 << 20;
/// How many rows may lend their numbers to rows with gaps.
const DONORS: usize = 512;

/// How a command encodes its columns.
#[derive(Clone, Copy, Default)]
pub(crate) struct SpaceConfig {
    /// Whether each number is divided by its standard deviation.
    pub is_scaled: bool,
    /// Whether a numeric column of two values counts as categorical, unless `--numeric` names it.
    pub has_flags_as_levels: bool,
    /// Whether every categorical variable has a level for a missing cell, which tells that from an unseen level.
    pub has_missing_levels: bool,
    /// The fraction of each tail that [`Fences`] ignore. With `None`, no value is extreme.
    pub tail_fraction: Option<f64>,
}

/// A table whose useful columns are features: numbers and dates centred and perhaps scaled, and levels one-hot.
/// Levels of too few rows to disclose count as unseen.
pub(crate) struct Space<'a> {
    pub source: Source<'a>,
    pub profile: Profile,
    /// Its folds hold out a fifth of the rows to test on.
    pub metadata_builder: RowMetadataBuilder,
    pub splitter: Splitter,
    /// It clamps each number to its fence.
    pub encoding: Encoding,
    /// The rows to fit to, after [`Fences::apply`].
    pub sample: Sample,
    /// The sample as it was drawn, if that differs.
    unfenced_sample: Option<Sample>,
    /// Those that some row of the table exceeds.
    pub fences: Fences,
    pub extreme_rows: ExtremeRows,
    /// The mean and variance of each number, counting weights, after [`Fences::apply`].
    pub spreads: Vec<Spread>,
    /// For each number, its grid if that is coarse.
    pub grids: Vec<Option<ValueGrid>>,
    pub scaled: bool,
}

impl<'a> Space<'a> {
    pub fn new(source: Source<'a>, shared: &Shared, config: SpaceConfig) -> Result<Self> {
        let source = source.with_weights(shared.weight.as_deref())?;
        if source.row_count() < 2 {
            return Err(
                source.error(format!("it has {}, which is too few to learn from", count(source.row_count(), "row")))
            );
        }
        pool::stage("profiling the columns");
        let mut profile = Profile::compute(source, &shared.read)?;
        let columns = profile.select_features(source, source.weight_column().as_slice())?;
        let mut metadata_builder = RowMetadataBuilder::new(source, profile.sort_by_contents(&columns), shared.seed);
        let (_, splitter) = metadata_builder.assign_folds(
            source,
            &[source.row_count()],
            SplitSizes { test_fraction: 0.2, fold_count: 5 },
        )?;

        let (variables, profiles) = select_variables(&profile, &columns, shared, config);
        if variables.is_empty() {
            return Err(source.error(format!(
                "no column is left to learn from: every level has fewer than {MIN_DISCLOSED_COUNT} rows"
            )));
        }
        let numbers: Vec<usize> =
            (0..variables.len()).filter(|&index| variables[index].reading == Reading::Number).collect();
        let reader = Reader::new(&variables, source)?;
        let sample =
            Sample::draw(source, &reader, &metadata_builder, (SAMPLE_CELLS / columns.len()).clamp(1024, SAMPLE_ROWS))?;
        let mut fences = config
            .tail_fraction
            .map(|fraction| Fences::estimate(&sample.frame, &numbers, fraction))
            .unwrap_or_default();
        let mut ranges = vec![None; variables.len()];
        for fence in &fences.fences {
            ranges[fence.variable] = Some(fence.range);
        }
        fences.fences.retain(|fence| {
            let numbers = profiles[fence.variable].numbers;
            fence.excludes(numbers.min) || fence.excludes(numbers.max)
        });
        let FencedSpreads { spreads, extreme_count } = if source.weight_column().is_some() || !fences.fences.is_empty()
        {
            let metadata_builder = metadata_builder.clone();
            source.scan(&WeightedSpreads {
                reader,
                metadata_builder,
                numbers: numbers.clone(),
                fences: fences.clone(),
            })?
        } else {
            let profiles = numbers.iter().map(|&variable| profiles[variable].numbers);
            let spreads = profiles.map(|of| Spread::new(of.count as f64, of.mean, of.std_dev().powi(2))).collect();
            FencedSpreads { spreads, extreme_count: 0 }
        };
        let to_feature = |(&variable, spread): (&usize, &Spread)| {
            let scale = if config.is_scaled && spread.weight() > 0.0 { spread.scale() } else { 1.0 };
            let center = steadied(spread.mean(), spread.scale());
            Feature::Number { variable, center, scale: steadied(scale, scale), range: ranges[variable] }
        };
        let find_grid =
            |(&variable, spread): (&usize, &Spread)| find_coarse_grid(profiles[variable], spread.variance().sqrt());
        let grids = numbers.iter().zip(&spreads).map(find_grid).collect();
        let one_hot = |(variable, of): (usize, &Variable)| {
            Some(OneHot { variable, level_count: of.level_count()?, reference: None })
        };
        let extreme_rows = ExtremeRows {
            rows: extreme_count,
            columns: fences.fences.iter().map(|&Fence { variable, .. }| variables[variable].name()).collect(),
            is_clamped: extreme_count > 0 && !fences.excludes_rows,
            isolated_rows: 0,
        };
        let encoding = Encoding {
            dense: numbers.iter().zip(&spreads).map(to_feature).collect(),
            one_hot: variables.iter().enumerate().filter_map(one_hot).collect(),
            variables,
            ..Encoding::default()
        };
        let (sample, unfenced_sample) =
            if extreme_count > 0 { (apply_fences(&fences, sample.clone()), Some(sample)) } else { (sample, None) };
        Ok(Self {
            source,
            profile,
            metadata_builder,
            splitter,
            encoding,
            sample,
            unfenced_sample,
            fences,
            extreme_rows,
            spreads,
            grids,
            scaled: config.is_scaled,
        })
    }

    /// The sample with its extreme rows as they are.
    pub fn get_unfenced_sample(&self) -> &Sample {
        self.unfenced_sample.as_ref().unwrap_or(&self.sample)
    }

    /// The encoding, without its fences.
    pub fn to_unfenced_encoding(&self) -> Encoding {
        Encoding {
            dense: self.encoding.list_numbers().into_iter().map(Feature::from).collect(),
            ..self.encoding.clone()
        }
    }

    /// Removes the rows for which `is_isolated` holds from the sample, and counts them.
    pub fn set_aside_rows(&mut self, is_isolated: impl Fn(usize) -> bool) {
        let row_count = self.sample.row_count();
        self.sample = retain_rows(&self.sample, |row| !is_isolated(row));
        self.extreme_rows.isolated_rows += row_count - self.sample.row_count();
    }

    /// All rows, under an encoding of the same variables. Extreme rows beyond the sample are only clamped.
    pub fn rows<'b>(&'b self, encoding: &'b Encoding) -> Result<EncodedRows<'b>> {
        EncodedRows::from_table(self.source, encoding, &self.metadata_builder, &self.sample)
    }

    /// The sample's rows, with the values of `frame`, under an encoding of the same variables.
    pub fn sample_block(&self, encoding: &Encoding, frame: &Frame<'_>) -> OwnedBlock {
        encoding.encode_rows(frame, &self.sample.metadata)
    }

    /// All rows at once, for a `method` that takes `bytes` of memory besides them. Refuses before reading them if
    /// they would not fit. `instead` names a way out.
    pub fn all_rows(&self, method: &str, bytes: usize, instead: &str) -> Result<Sample> {
        let rows = self.sample.population_size();
        let needed = (bytes + rows * (16 * self.encoding.variables.len() + 80)) as u64;
        // The table itself may take the other half.
        if 2 * needed > self.source.memory() {
            let (needed, allowed) = ((2 * needed).div_ceil(1 << 20), self.source.memory() >> 20);
            return Err(self.source.error(format!(
                "{method} needs all {} in memory at once, which takes about {needed} MB where {allowed} MB are \
                 allowed. Give `--memory {needed}M`, or {instead}.",
                count(rows, "row")
            )));
        }
        let reader = Reader::new(&self.encoding.variables, self.source)?;
        let rows = Sample::draw(self.source, &reader, &self.metadata_builder, self.source.row_count())?;
        Ok(apply_fences(&self.fences, rows))
    }

    /// The profile of each number's column.
    pub fn number_profiles(&self) -> Vec<&ColumnProfile> {
        let by_name: foldhash::HashMap<&str, _> =
            self.profile.columns.iter().map(|of| (of.column.name.as_str(), of)).collect();
        self.encoding
            .list_numbers()
            .iter()
            .map(|number| by_name[self.encoding.variables[number.variable].column.name.as_str()])
            .collect()
    }

    /// Whether some number is missing.
    pub fn has_gaps(&self) -> bool {
        self.number_profiles().iter().any(|profile| profile.missing_count > 0)
    }

    /// A copy of rows in random order, in which each gap has the number of the most similar complete row.
    /// The column's mean would pile those rows up where no true row need lie.
    pub fn filled(&self, frame: &Frame<'_>) -> Result<Frame<'static>> {
        let (numbers, gaps) = (self.encoding.list_numbers(), self.encoding.find_missing_features(frame));
        let mut filled = frame.gather(&(0..frame.row_count).collect::<Vec<_>>());
        if gaps.is_empty() {
            return Ok(filled);
        }
        // Where few rows are complete, others are completed with a random row's numbers.
        for number in &numbers {
            let mut last =
                frame.values[number.variable].iter().rfind(|value| !value.is_nan()).map_or(number.center, |last| *last);
            for value in filled.values[number.variable].to_mut() {
                last = if value.is_nan() { last } else { *value };
                *value = last;
            }
        }
        let lacking: Vec<usize> = gaps.iter().map(|gap| gap.0 as usize).collect();
        let is_donor = |row: &usize| frame.row_count - lacking.len() < 20 || lacking.binary_search(row).is_err();
        let donors = filled.gather(&(0..frame.row_count).filter(is_donor).take(DONORS).collect::<Vec<_>>());
        let centres = Centres { width: self.encoding.feature_count(), values: self.features(&donors)? };
        let (nearest, _) = self.encoding.find_nearest_centers(&centres, &frame.gather(&lacking))?;
        for ((row, features), donor) in gaps.iter().zip(nearest) {
            for variable in features.iter().map(|&feature| numbers[feature].variable) {
                filled.values[variable].to_mut()[*row as usize] = donors.values[variable][donor as usize];
            }
        }
        Ok(filled)
    }

    /// Each row's features in turn.
    fn features(&self, frame: &Frame<'_>) -> Result<Vec<f64>> {
        let mut values = vec![0.0; frame.row_count * self.encoding.feature_count()];
        self.encoding.for_each_block(frame, |x, start| {
            x.copy_to(&mut values[start * x.feature_count()..][..x.row_count() * x.feature_count()]);
            Ok(())
        })?;
        Ok(values)
    }

    /// A seed for one variable's random choices, which does not depend on where its column stands.
    pub fn stream(&self, variable: usize) -> u64 {
        self.sample.frame.values[variable].iter().fold(0, |hash, value| mix(hash, value.to_bits()))
    }

    /// Spreads each coarse number evenly over the values that round to it, so that its steps do not pass for structure.
    pub fn smoothed(&self, mut frame: Frame<'static>) -> Frame<'static> {
        for (number, grid) in self.encoding.list_numbers().into_iter().zip(&self.grids) {
            let Some(ValueGrid { step, .. }) = grid else { continue };
            let variable = number.variable;
            let stream = self.stream(variable);
            for (row, value) in frame.values[variable].to_mut().iter_mut().enumerate() {
                *value += step * (mix(stream, row as u64) as f64 / u64::MAX as f64 - 0.5);
            }
        }
        frame
    }

    /// How the table was read. `levels` and `gaps` finish the sentences on what was done with those.
    pub fn summary(&self, levels: &str, gaps: &str) -> TableSummary {
        let mut summary = TableSummary::new(self.source, &self.profile);
        let mut note = |names: Vec<String>, before: &str, after: &str| {
            summary.notes.extend((!names.is_empty()).then(|| format!("{before} {} {after}.", list(&names))));
        };
        let (variables, numbers) = (&self.encoding.variables, self.number_profiles());
        let names = |keep: fn(&ColumnProfile) -> bool| {
            numbers.iter().filter(|of| keep(of)).map(|of| of.column.name.clone()).collect()
        };
        note(
            self.encoding.one_hot.iter().map(|one_hot| variables[one_hot.variable].name()).collect(),
            "The categorical levels of",
            levels,
        );
        note(
            self.profile
                .columns
                .iter()
                .filter(|profile| profile.has_rare_levels())
                .map(|of| of.column.name.clone())
                .filter(|_| !levels.is_empty())
                .collect(),
            "The rarest levels of",
            &format!("have fewer than {MIN_DISCLOSED_COUNT} rows each, so the model treats them as unseen"),
        );
        note(names(|of| of.column.kind == Kind::Dates), "The dates in", "count as numbers of days");
        note(names(|of| of.missing_count > 0), "The missing numbers in", gaps);
        summary
    }

    /// An error of the engine as one about the table.
    pub fn explain(&self, error: crate::Error) -> crate::Error {
        match error {
            crate::Error::Core(error @ (CoreError::TooWide { .. } | CoreError::Shape(_))) => self.source.error(error),
            other => other,
        }
    }
}

/// The variables of `columns`, and each one's profile.
fn select_variables<'a>(
    profile: &'a Profile,
    columns: &[usize],
    shared: &Shared,
    config: SpaceConfig,
) -> (Vec<Variable>, Vec<&'a ColumnProfile>) {
    let mut variables = Variable::from_columns(profile, columns);
    variables.retain(|variable| !matches!(variable.reading, Reading::Calendar(_)));
    let convert_variable = |(variable, &column): (Variable, &usize)| {
        let profile = &profile.columns[column];
        let frequent_count = profile.levels.iter().filter(|&&(_, count)| is_disclosable(count)).count();
        let is_declared =
            shared.read.numeric.iter().any(|name| name.split(',').any(|name| name == profile.column.name));
        let is_flag = config.has_flags_as_levels && profile.column.kind == Kind::Numbers && !is_declared;
        let max_level_count = match (&variable.reading, profile.levels.len()) {
            (Reading::Levels { names, .. }, _) => names.len(),
            // One number with missing cells is a check box.
            (_, 1) => MAX_LEVELS,
            (_, 2) if is_flag && frequent_count == 2 && profile.missing_count == 0 => MAX_LEVELS,
            _ => return Some((variable, profile)),
        };
        let has_missing_level = config.has_missing_levels || is_disclosable(profile.missing_count);
        (frequent_count > 0)
            .then(|| (Variable::levels(profile, max_level_count.min(frequent_count), has_missing_level), profile))
    };
    variables.into_iter().zip(columns).filter_map(convert_variable).unzip()
}

/// The rows of `sample` that satisfy `predicate`. A complete sample stays its own population.
fn retain_rows(sample: &Sample, predicate: impl Fn(usize) -> bool) -> Sample {
    let retained = sample.select_rows(usize::MAX, predicate);
    if !sample.is_complete() {
        return retained;
    }
    let folds = retained.metadata.folds.clone();
    retained.with_folds(folds)
}

fn apply_fences(fences: &Fences, mut sample: Sample) -> Sample {
    if fences.apply(&mut sample.frame, &mut sample.metadata.weights) == 0 {
        return sample;
    }
    retain_rows(&sample, |row| sample.metadata.weights[row] > 0.0)
}

/// The scan for the weighted mean and variance of some variables, within their fences.
#[derive(Serialize, Deserialize)]
pub(crate) struct WeightedSpreads {
    reader: Reader,
    metadata_builder: RowMetadataBuilder,
    numbers: Vec<usize>,
    fences: Fences,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FencedSpreads {
    spreads: Vec<Spread>,
    /// The number of rows with a value beyond a fence.
    extreme_count: usize,
}

impl Scan for WeightedSpreads {
    const NAME: &'static str = "weighted spreads";
    type Output = FencedSpreads;

    fn empty(&self) -> FencedSpreads {
        FencedSpreads { spreads: vec![Spread::default(); self.numbers.len()], extreme_count: 0 }
    }

    fn add(&self, output: &mut FencedSpreads, chunk: &Chunk, first_row: usize) -> Result<()> {
        let mut frame = self.reader.read(chunk);
        let mut weights = self.metadata_builder.build(chunk, first_row).weights;
        output.extreme_count += self.fences.apply(&mut frame, &mut weights);
        if weights.iter().any(|&weight| weight > 0.0) {
            let values = frame.concatenate_columns(&self.numbers);
            let rows = Memory::new(View::column_major(&values, chunk.rows, self.numbers.len()).into())
                .with_weights(&weights)?;
            self.merge(output, FencedSpreads { spreads: Spread::of_columns(&rows)?, extreme_count: 0 });
        }
        Ok(())
    }

    fn merge(&self, earlier: &mut FencedSpreads, later: FencedSpreads) {
        earlier.extreme_count += later.extreme_count;
        for (spread, later) in earlier.spreads.iter_mut().zip(later.spreads) {
            spread.merge(later);
        }
    }
}

/// `value` to about eleven digits of `size`. A sum's last bits depend on the order and partitions of the rows, and
/// k-means seeds itself from the features' bits, so they would lead to other clusters.
fn steadied(value: f64, size: f64) -> f64 {
    let step = (size.log2().floor() - 36.0).exp2();
    Some((value / step).round() * step).filter(|rounded| rounded.is_finite()).unwrap_or(value)
}
