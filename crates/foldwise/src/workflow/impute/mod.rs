//! `impute`: filling a table's empty cells from its other cells.

mod field;
mod output;
mod trees;

use foldwise_core::pool;
use foldwise_core::random::mix;
use foldwise_core::rows::{Matrix, Memory};
use foldwise_core::unsupervised::{Imputer, ImputerModel};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use field::Field;
use trees::{TreeFiller, TreeSearch};

use super::{Shared, command_words};
use crate::Result;
use crate::data::{Frame, Profile, RowMetadataBuilder, Sample, Source};
use crate::model::{ImputeSummary, ImputedColumn, Summary, TableSummary};
use crate::privacy::is_disclosable;
use crate::table::{Purpose, ReadOptions};
use crate::wording::count;

/// The most numbers to learn from or to fill at once, and the most rows. More rows would hardly change a covariance.
const MOST_CELLS: usize = 1 << 22;
const MOST_ROWS: usize = 1 << 16;
const FOLDS: u64 = 5;
/// The cells to hide in each column, unless the table is too wide to afford them.
const HIDDEN_CELLS: usize = 4000;
const HIDING_OPERATIONS: usize = 20_000_000_000;
/// Where each step of a fit takes this many products, no further fold is fitted once so many rows were held out.
const DEAR_FIT: usize = 30_000_000;
const FEWEST_HELD_OUT: usize = 200;

/// The options of `impute`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct ImputeOptions {
    /// The options of every command that learns.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub shared: Shared,
}

impl ImputeOptions {
    /// How to read the table so that the output has a row for each of its rows.
    pub fn reading(&self) -> ReadOptions {
        ReadOptions { purpose: Purpose::Rewrite, ..self.shared.reading() }
    }
}

/// What `impute` learned of one table, ready to fill it.
#[derive(Clone, Debug)]
pub struct Imputation {
    fields: Vec<Field>,
    model: ImputerModel,
    /// For each field, whether the model fills it better than the baseline.
    from_others: Vec<bool>,
    /// For each field, the trees that fill it better than the model does.
    tree_fillers: Vec<Option<TreeFiller>>,
    summary: Summary,
}

impl Imputation {
    /// What was found.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

/// Learns to predict each column from the others, and measures that on known cells of held-out rows.
pub fn impute(whole: Source<'_>, options: &ImputeOptions) -> Result<Imputation> {
    pool::stage("looking at the columns");
    let source = whole.with_weights(options.shared.weight.as_deref())?;
    let mut profile = Profile::compute(source, &options.shared.read)?;
    let columns = profile.select_features(source, source.weight_column().as_slice())?;
    let mut metadata_builder = RowMetadataBuilder::new(source, profile.sort_by_contents(&columns), options.shared.seed);
    metadata_builder.choose_keys(source)?;
    let mut table = TableSummary::new(source, &profile);
    if source.zero_weight_count() > 0 {
        // Rows of weight 0 teach nothing, but are filled like the others.
        let all = Profile::compute(whole, &options.shared.read)?.columns;
        profile.columns.iter_mut().zip(all).for_each(|(column, all)| column.missing_count = all.missing_count);
    }
    for &index in &columns {
        let column = &mut profile.columns[index];
        let protected_count = source.count_protected_cells(index);
        column.missing_count -= protected_count;
        if protected_count > 0 {
            let cells = count(protected_count, "cell");
            table
                .notes
                .push(format!("Column {:?}: copied {cells} with other content, without filling.", column.column.name));
        }
    }
    let fields = Field::of_columns(source, &profile, &columns)?;
    let sample = Sample::draw(
        source,
        &Field::reader(&fields, source)?,
        &metadata_builder,
        (MOST_CELLS / width(&fields)).clamp(8192, MOST_ROWS),
    )?;
    let rows = Encoded { fields: &fields, values: encode(&fields, &sample.frame), sample: &sample };

    pool::stage("hiding known cells");
    let mut tallies = rows.validate()?;
    let find_filler = |(target, tally): (usize, &mut Tally)| {
        let search = TreeSearch { fields: &fields, sample: &sample, target, seed: options.shared.seed };
        let Some((filler, loss)) = search.find_filler(&tally.cells)?.filter(|(_, loss)| *loss < tally.errors[1]) else {
            return Ok(None);
        };
        tally.errors[0] = loss;
        Ok(Some(filler))
    };
    let tree_fillers: Vec<_> =
        pool::install(|| tallies.par_iter_mut().enumerate().map(find_filler).collect::<Result<_>>())?;
    let model = rows.fit(|_| true)?;
    let report = |((field, tally), filler): ((&Field, &Tally), &Option<TreeFiller>)| {
        let [error, baseline] =
            tally.errors.map(|sum| (tally.weight > 0.0).then(|| field.error_from_mean_loss(sum / tally.weight)));
        let (name, filled) = (field.variable.column.name.clone(), profile.columns[field.column].missing_count);
        let from_others = error < baseline;
        let error = if from_others { error } else { baseline };
        ImputedColumn {
            name,
            filled,
            measure: field.measure(),
            hidden: tally.cells.len(),
            error: error.filter(|_| is_disclosable(tally.cells.len())),
            baseline: baseline.filter(|_| is_disclosable(tally.cells.len())),
            from_others,
            uses_trees: filler.is_some(),
        }
    };
    let mut imputed: Vec<ImputedColumn> = fields.iter().zip(&tallies).zip(&tree_fillers).map(report).collect();
    let unfilled =
        profile.columns.iter().enumerate().filter(|(index, _)| fields.iter().all(|field| field.column != *index));
    let from_others = imputed.iter().map(|column| column.from_others).collect();
    imputed.retain(|column| column.filled > 0);
    let summary = ImputeSummary {
        table,
        filled: imputed.iter().map(|column| column.filled).sum(),
        imputed,
        left_empty: unfilled
            .filter(|(_, column)| column.missing_count > 0)
            .map(|(_, column)| column.column.name.clone())
            .collect(),
        learned_from: sample.row_count(),
        options: command_words(options),
    };
    Ok(Imputation { fields, model, from_others, tree_fillers, summary: Summary::Impute(Box::new(summary)) })
}

fn width(fields: &[Field]) -> usize {
    fields.last().map_or(0, |field| field.features.end)
}

/// Each row's features in turn, with NaN for what is not known.
fn encode(fields: &[Field], frame: &Frame<'_>) -> Vec<f64> {
    let mut features = vec![0.0; frame.row_count * width(fields)];
    for (row, features) in features.chunks_exact_mut(width(fields)).enumerate() {
        fields.iter().zip(&frame.values).for_each(|(field, values)| field.encode(values[row], features));
    }
    features
}

fn fill(model: &ImputerModel, features: &[f64]) -> Result<Vec<f64>> {
    let (mut filled, width) = (vec![0.0; features.len()], model.means.len());
    model.fill_into(Matrix::row_major(features, features.len() / width, width), None, &mut filled)?;
    Ok(filled)
}

/// One column's hidden cells, and the summed losses on them of the model and of the baseline.
#[derive(Clone, Default)]
struct Tally {
    cells: Vec<HiddenCell>,
    weight: f64,
    errors: [f64; 2],
}

/// A cell that was hidden together with the missing cells of `pattern_row`, and the Gaussian imputer's estimate of it.
#[derive(Clone)]
struct HiddenCell {
    row: usize,
    pattern_row: usize,
    estimate: f64,
}

fn compute_fold(sample: &Sample, row: usize) -> u64 {
    mix(sample.metadata.keys[row], 2) % FOLDS
}

/// A known cell to hide, and the row whose gaps are hidden with it.
struct Hidden {
    field: usize,
    row: usize,
    gaps_of: usize,
}

/// The sampled rows as features.
struct Encoded<'a> {
    fields: &'a [Field],
    sample: &'a Sample,
    values: Vec<f64>,
}

impl Encoded<'_> {
    fn fit(&self, keep: impl Fn(usize) -> bool) -> Result<ImputerModel> {
        // Neighbours with the same gaps share most of their work.
        let mut order: Vec<usize> = (0..self.sample.row_count()).filter(|&row| keep(row)).collect();
        let gaps = |row: usize| self.row(row).iter().fold(0, |hash, value| mix(hash, value.is_nan().into()));
        order.sort_by_cached_key(|&row| gaps(row));
        let values = order.iter().map(|&row| self.row(row)).collect::<Vec<_>>().concat();
        let weights: Vec<f64> = order.iter().map(|&row| self.sample.metadata.weights[row]).collect();
        let rows = Memory::new(Matrix::row_major(&values, order.len(), width(self.fields))).with_weights(&weights)?;
        let categories =
            self.fields.iter().filter(|field| field.is_categorical()).map(|field| field.features.clone()).collect();
        Ok(Imputer::default().with_categories(categories).fit(&rows)?)
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * width(self.fields)..][..width(self.fields)]
    }

    /// Holds out one fold after another, until each column with gaps has had enough cells hidden. Cells often go missing
    /// together, so a complete row is given the gaps of a row that really lacks the cell. Where few rows are
    /// complete, a row keeps its own gaps instead.
    fn validate(&self) -> Result<Vec<Tally>> {
        let (width, rows) = (width(self.fields), 0..self.sample.row_count());
        let gappy = self.fields.iter().filter(|field| field.has_gaps).count();
        let wanted = (HIDING_OPERATIONS / (gappy.max(1) * width * width)).clamp(50, HIDDEN_CELLS);
        let mut tallies = vec![Tally::default(); self.fields.len()];
        let complete: Vec<bool> = rows.clone().map(|row| !self.row(row).iter().any(|value| value.is_nan())).collect();
        let copy_gaps = complete.iter().filter(|&&complete| complete).count() >= (rows.len() / 4).min(500);
        let enough = if rows.len() * width * width > DEAR_FIT { wanted.min(FEWEST_HELD_OUT) } else { wanted };
        let mut rows_held_out = 0;
        for fold in 0..FOLDS {
            let held_out = |row: usize| compute_fold(self.sample, row) == fold;
            let count = rows.clone().filter(|&row| held_out(row)).count();
            if gappy == 0 || rows_held_out >= enough || count == 0 || count == rows.len() {
                continue;
            }
            let usable = |&row: &usize| held_out(row) && (complete[row] || !copy_gaps);
            rows_held_out += rows.clone().filter(usable).count();
            let mut cells = Vec::new();
            let fields = self.fields.iter().zip(&self.sample.frame.values).enumerate();
            for (index, (field, values)) in fields.filter(|(_, (field, _))| field.has_gaps) {
                let known = rows.clone().filter(usable).filter(|&row| !field.is_missing(values[row]));
                let lacking: Vec<usize> =
                    rows.clone().filter(|&row| copy_gaps && field.is_missing(values[row])).collect();
                let mut lacking = lacking.into_iter().cycle().skip(tallies[index].cells.len());
                let hidden = |row| Hidden { field: index, row, gaps_of: lacking.next().unwrap_or(row) };
                cells.extend(known.take(wanted - tallies[index].cells.len()).map(hidden));
            }
            let model = self.fit(|row| !held_out(row))?;
            cells.chunks(MOST_CELLS / width).try_for_each(|cells| self.score(&model, cells, &mut tallies))?;
        }
        Ok(tallies)
    }

    /// Hides each of the cells in a copy of its row.
    fn score(&self, model: &ImputerModel, cells: &[Hidden], tallies: &mut [Tally]) -> Result<()> {
        let width = width(self.fields);
        let mut copies = Vec::with_capacity(cells.len() * width);
        for cell in cells {
            let (start, pairs) = (copies.len(), self.row(cell.row).iter().zip(self.row(cell.gaps_of)));
            copies.extend(pairs.map(|(&value, other)| if other.is_nan() { f64::NAN } else { value }));
            copies[start..][self.fields[cell.field].features.clone()].fill(f64::NAN);
        }
        for (filled, &Hidden { field: index, row, gaps_of }) in fill(model, &copies)?.chunks_exact(width).zip(cells) {
            let (field, tally, weight) = (&self.fields[index], &mut tallies[index], self.sample.metadata.weights[row]);
            for (sum, guess) in tally.errors.iter_mut().zip([filled, &model.means]) {
                *sum += weight * field.loss(field.decode(guess), self.sample.frame.values[index][row]);
            }
            tally.cells.push(HiddenCell { row, pattern_row: gaps_of, estimate: field.decode(filled) });
            tally.weight += weight;
        }
        Ok(())
    }
}
