//! `denoise`: the same columns, less what each does not share with the others.

use foldwise_core::kernels::View;
use foldwise_core::pool;
use foldwise_core::rows::Matrix;
use foldwise_core::unsupervised::PcaModel;
use serde::{Deserialize, Serialize};

use super::digits::Digits;
use super::rank::{above_noise, compute_noise_curve, equal_noise};
use super::space::{Space, SpaceConfig};
use super::{Shared, command_words};
use crate::Result;
use crate::data::{Frame, Reader, Source};
use crate::features::Encoding;
use crate::model::{ColumnChange, DenoiseSummary, Summary};
use crate::table::{Cells, Edit, Kind, OutputPlan, OutputTable, Purpose, ReadOptions, Table};
use crate::wording::list;

/// How often the patterns are learned again once they have filled the gaps.
const REFITS: usize = 3;
/// The rounds in which a row's gaps take the values that its patterns give them.
const FILLING_ROUNDS: usize = 25;

/// The options of `denoise`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct DenoiseOptions {
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

impl DenoiseOptions {
    /// How to read the table so that the output has a row for each of its rows.
    pub fn reading(&self) -> ReadOptions {
        ReadOptions { purpose: Purpose::Rewrite, ..self.shared.reading() }
    }
}

/// What [`denoise`] learned, ready to clean the table that it came from.
#[derive(Clone, Debug)]
pub struct Denoiser {
    patterns: Patterns,
    /// For each number, the digits that its change leaves meaningful.
    digits: Vec<Digits>,
    summary: Summary,
}

/// Principal components of the numeric columns once those are scaled to equal noise.
#[derive(Clone, Debug)]
struct Patterns {
    encoding: Encoding,
    pca: PcaModel,
    /// The share of each component's scores that is signal.
    shrinkage: Vec<f64>,
    /// The numbers that are left as they are.
    spared: Vec<usize>,
}

/// Learns the patterns that a table's numeric columns share.
pub fn denoise(source: Source<'_>, options: &DenoiseOptions) -> Result<Denoiser> {
    let mut space = Space::new(source, &options.shared, SpaceConfig { is_scaled: true, ..SpaceConfig::default() })?;
    let (copied, variables) = (space.encoding.one_hot.clone(), &space.encoding.variables);
    let numbers = space.encoding.list_numbers().into_iter().zip(space.spreads.clone());
    // A few columns of two values among measurements are flags, which a cleaned 0.2 would spoil.
    let is_flag: Vec<bool> = space.number_profiles().iter().map(|profile| profile.levels.len() == 2).collect();
    let few_flags = 2 * is_flag.iter().filter(|&&is_flag| is_flag).count() < is_flag.len();
    let (mut measured, mut others) = (Vec::new(), Vec::new());
    for ((number, spread), is_flag) in numbers.zip(is_flag) {
        let column = &variables[number.variable].column;
        let is_measured = column.kind == Kind::Numbers && column.format.notation.is_none() && !(is_flag && few_flags);
        if is_measured { measured.push((number, spread)) } else { others.push(number.variable) }
    }
    if measured.len() < 2 {
        return Err(source
            .error("`denoise` needs at least two numeric columns, since it tells noise by what they do not share"));
    }
    let copied = copied.iter().map(|one_hot| one_hot.variable).chain(others);
    let copied: Vec<String> = copied.map(|variable| variables[variable].name()).collect();
    (space.encoding.dense, space.spreads) =
        measured.into_iter().map(|(number, spread)| (number.into(), spread)).unzip();
    space.encoding.one_hot.clear();

    let mut patterns = learn(&space).map_err(|error| space.explain(error))?;
    patterns.spared = unrelated(&space, &changes(&space, &patterns)?);
    let (curve, changes) = (compute_noise_curve(&patterns.pca), changes(&space, &patterns)?);
    let mut table =
        space.summary("", if curve.rank > 0 { "are filled in from the rest of their row" } else { "stay missing" });
    table.notes.extend(
        (!copied.is_empty()).then(|| {
            format!("The categorical levels, dates, times or flags of {} are copied unchanged.", list(&copied))
        }),
    );
    let spared: Vec<&str> = patterns.spared.iter().map(|&feature| changes[feature].column.as_str()).collect();
    let note = || {
        format!("The numbers in {} share nothing with the other columns, so they are copied unchanged.", list(&spared))
    };
    table.notes.extend((!spared.is_empty()).then(note));
    let removed = changes.iter().map(|change| change.share).sum::<f64>() / changes.len() as f64;
    let digits = changes.iter().map(|of| Digits::of(of.change)).collect();
    let summary =
        DenoiseSummary { components: curve.rank, removed, table, curve, changes, options: command_words(options) };
    Ok(Denoiser { patterns, digits, summary: Summary::Denoise(Box::new(summary)) })
}

/// With gaps the patterns come from the sample alone, which can be filled in and learned from again.
fn learn(space: &Space<'_>) -> Result<Patterns> {
    let (mut frame, mut refits) = (space.sample.frame.slice(0..space.sample.row_count()), 0);
    loop {
        let encoding = equal_noise(&space.encoding, &space.sample_block(&space.encoding, &frame))?;
        let pca = match space.has_gaps() {
            true => above_noise().fit(&space.sample_block(&encoding, &frame).as_memory())?,
            false => above_noise().fit(&space.rows(&encoding)?)?,
        };
        let patterns = Patterns { shrinkage: pca.shrinkage(), encoding, pca, spared: Vec::new() };
        if !space.has_gaps() || refits == REFITS {
            return Ok(patterns);
        }
        refits += 1;
        for (number, cleaned) in patterns.encoding.list_numbers().into_iter().zip(patterns.clean(&space.sample.frame)?)
        {
            let cells = space.sample.frame.values[number.variable].iter().zip(cleaned);
            frame.values[number.variable] =
                cells.map(|(&value, cleaned)| if value.is_nan() { cleaned } else { value }).collect();
        }
    }
}

fn changes(space: &Space<'_>, patterns: &Patterns) -> Result<Vec<ColumnChange>> {
    let (frame, weights) = (&space.sample.frame, &space.sample.metadata.weights);
    let columns = space.encoding.list_numbers().into_iter().zip(patterns.clean(frame)?).map(|(number, cleaned)| {
        let cells =
            frame.values[number.variable].iter().zip(cleaned).zip(weights).filter(|((value, _), _)| !value.is_nan());
        let (squares, weight) = cells.fold((0.0, f64::MIN_POSITIVE), |(squares, total), ((value, cleaned), weight)| {
            (squares + weight * (value - cleaned).powi(2), total + weight)
        });
        let change = (squares / weight).sqrt();
        ColumnChange {
            column: space.encoding.variables[number.variable].name(),
            change,
            share: (change / number.scale).powi(2),
        }
    });
    Ok(columns.collect())
}

/// The numbers that follow no pattern, and are not the size of the other columns' noise either. Such a column is
/// another quantity, like a year beside measurements, and cleaning would flatten it to its mean.
fn unrelated(space: &Space<'_>, changes: &[ColumnChange]) -> Vec<usize> {
    const LONE: f64 = 0.9;
    let mut noises: Vec<f64> = changes.iter().filter(|of| of.share <= LONE).map(|of| of.change).collect();
    noises.sort_by(f64::total_cmp);
    let (typical, profiles) = (noises.get(noises.len() / 2).unwrap_or(&0.0), space.number_profiles());
    let most_are_whole = 2 * profiles.iter().filter(|of| of.numbers.is_integer).count() > profiles.len();
    let is_like_noise = |feature: usize| {
        (0.5..2.0).contains(&(changes[feature].change / typical))
            && (most_are_whole || !profiles[feature].numbers.is_integer)
    };
    (0..changes.len()).filter(|&feature| changes[feature].share > LONE && !is_like_noise(feature)).collect()
}

impl Patterns {
    /// Each row's cleaned features in turn.
    fn project(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let (mut scores, mut rows) = (self.pca.transform(x)?, vec![0.0; x.row_count() * x.feature_count()]);
        scores.iter_mut().zip(self.shrinkage.iter().cycle()).for_each(|(score, share)| *score *= share);
        self.pca.restore_into(Matrix::row_major(&scores, x.row_count(), self.shrinkage.len()), &mut rows)?;
        Ok(rows)
    }

    /// Each number's cleaned values, in its own unit.
    fn clean(&self, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        let numbers = self.encoding.list_numbers();
        if self.shrinkage.is_empty() {
            return Ok(numbers.iter().map(|number| frame.values[number.variable].to_vec()).collect());
        }
        let (columns, gaps, width) =
            (self.encoding.compute_dense_columns(frame), self.encoding.find_missing_features(frame), numbers.len());
        let x = Matrix::from(View::column_major(&columns, frame.row_count, width));
        let mut cleaned = self.project(x)?;
        let mut lacking: Vec<f64> =
            gaps.iter().flat_map(|gap| (0..width).map(|feature| x.get(gap.0 as usize, feature))).collect();
        for _ in 0..if gaps.is_empty() { 0 } else { FILLING_ROUNDS } {
            let projected = self.project(Matrix::row_major(&lacking, gaps.len(), width))?;
            for (((row, features), own), projected) in
                gaps.iter().zip(lacking.chunks_exact_mut(width)).zip(projected.chunks_exact(width))
            {
                features.iter().for_each(|&feature| own[feature] = projected[feature]);
                cleaned[*row as usize * width..][..width].copy_from_slice(projected);
            }
        }
        let column = |feature: usize| match self.spared.contains(&feature) {
            true => frame.values[numbers[feature].variable].to_vec(),
            false => cleaned
                .iter()
                .skip(feature)
                .step_by(width)
                .map(|&value| numbers[feature].inverse_transform(value))
                .collect(),
        };
        Ok((0..width).map(column).collect())
    }
}

impl Denoiser {
    /// What was found.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The parsed columns of `table`, with the numeric ones cleaned.
    pub fn clean(&self, table: &Table) -> Result<Table> {
        self.stream_cleaned(table)?.collect_table(table.name())
    }

    /// Every column of `table`'s source, in which only the cleaned numbers change.
    pub fn stream_cleaned<'a>(&'a self, table: &'a Table) -> Result<OutputTable<'a>> {
        pool::stage("cleaning the rows");
        let patterns = &self.patterns;
        let reader = Reader::new(&patterns.encoding.variables, table.into())?;
        let numbers = patterns.encoding.list_numbers();
        let is_cleaned = |feature: &usize| !patterns.shrinkage.is_empty() && !patterns.spared.contains(feature);
        let features: Vec<usize> = (0..numbers.len()).filter(is_cleaned).collect();
        let to_edit = |&feature: &usize| Edit {
            column_index: reader.column_index(numbers[feature].variable),
            levels: Vec::new(),
            has_fractions: true,
        };
        let plan = OutputPlan::Rewrite(features.iter().map(to_edit).collect());
        OutputTable::new(table, plan, move |chunk| {
            let columns = patterns.clean(&reader.read(chunk))?;
            let round =
                |&feature: &usize| columns[feature].iter().map(|&value| self.digits[feature].round(value)).collect();
            Ok(features.iter().map(round).map(Cells::Numbers).collect())
        })
    }
}
