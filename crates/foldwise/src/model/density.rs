//! The model that `density` saves.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use foldwise_core::kernels::{View, add_scaled};
use foldwise_core::random::Generator;
use foldwise_core::rows::Matrix;
use foldwise_core::unsupervised::{Accuracy, KernelDensityModel, Mixture, OutlierModel};
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};

use super::OutlierInput;
use super::inference::FeatureModel;
use super::outliers::find_missing_level;
use crate::data::Frame;
use crate::features::Encoding;
use crate::invariant::{Validation, Violation, check_length, check_that};
use crate::privacy::is_disclosable;
use crate::table::{Column, Kind};
use crate::{Error, Result};

const ACCURACY: Accuracy = Accuracy { relative: 1e-8, absolute: 0.0 };

/// Equally spaced values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ValueGrid {
    /// One of the values.
    pub origin: f64,
    /// Their spacing, which is positive.
    pub step: f64,
}

impl ValueGrid {
    /// The value of the grid that is nearest to `value`.
    pub fn round(self, value: f64) -> f64 {
        self.origin + self.step * ((value - self.origin) / self.step).round()
    }
}

/// The density of a row's numbers, times the probability of its levels given those. A missing number is
/// integrated out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Density {
    /// A mixture over the scaled numbers. A row's shares in its components decide which levels are likely.
    pub mixture: Mixture,
    /// The density of the scaled numbers, if that is not the mixture's. It holds the training rows' numbers.
    pub kde: Option<KernelDensityModel>,
    /// For each sparse feature, its level's probability in every component. A probability of 0 stands for `unseen`.
    pub levels: Vec<Vec<f64>>,
    /// The probability given to a level that training never saw.
    pub unseen: f64,
    /// For each number, whether it only takes whole values.
    pub whole: Vec<bool>,
    /// For each number, the least and the greatest value to draw. Without them, draws have no bounds.
    #[serde(default)]
    pub bounds: Vec<(f64, f64)>,
    /// For each number, the coarse grid that draws are rounded to. It may be empty.
    #[serde(skip)]
    pub grids: Vec<Option<ValueGrid>>,
    /// The probability of the background component, in which the scaled numbers are independent and standard Cauchy.
    /// It accounts for extreme rows, and is not drawn from.
    #[serde(skip)]
    pub background: f64,
    /// The model of `outlier_score`. A format-1 file has none.
    #[serde(skip)]
    pub outliers: Option<OutlierModel>,
}

/// Each sparse feature that a row has for a categorical variable, or `None` for an unseen level.
pub(crate) fn level_features<'a>(
    encoding: &'a Encoding,
    frame: &'a Frame<'_>,
    row: usize,
) -> impl Iterator<Item = Option<usize>> {
    encoding.one_hot.iter().scan(0, move |end, one_hot| {
        let (first, level) = (std::mem::replace(end, *end + one_hot.level_count), frame.values[one_hot.variable][row]);
        Some((!level.is_nan()).then(|| first + level as usize))
    })
}

impl Density {
    fn get_outlier_model(&self) -> Result<&OutlierModel> {
        let message = "`--explain` needs `outlier_score`, which this model is too old to have. Run `density` again.";
        self.outliers.as_ref().ok_or_else(|| Error::Options(message.into()))
    }

    /// Each row's log density, in the columns' own units.
    pub(crate) fn log_densities(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<f64>> {
        let (numbers, mut logs) = (encoding.list_numbers(), vec![0.0; frame.row_count]);
        for_each_pattern(encoding, frame, |known, rows, x| {
            let jacobian: f64 = known.iter().map(|&feature| numbers[feature].scale.ln()).sum();
            let own = self.marginal_log_densities(known, x)?;
            rows.iter().zip(own).for_each(|(&row, log)| logs[row] = log - jacobian);
            if self.levels.is_empty() {
                return Ok(());
            }
            for (&row, shares) in rows.iter().zip(self.shares(known, x)?.chunks_exact_mut(self.mixture.components())) {
                // Rescaled at each column, since a product of many probabilities would underflow.
                for feature in level_features(encoding, frame, row) {
                    let probabilities = feature.map(|feature| &self.levels[feature]).filter(|all| all[0] > 0.0);
                    let chance = |component: usize| probabilities.map_or(self.unseen, |all| all[component]);
                    shares.iter_mut().enumerate().for_each(|(component, share)| *share *= chance(component));
                    let total: f64 = shares.iter().sum();
                    shares.iter_mut().for_each(|share| *share /= total);
                    logs[row] += total.ln();
                }
            }
            Ok(())
        })?;
        Ok(logs)
    }

    /// The log density of the scaled numbers `known`, at each row of `x`, which holds just those.
    pub(crate) fn marginal_log_densities(&self, known: &[usize], x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut logs = vec![0.0; x.row_count()];
        match &self.kde {
            _ if known.is_empty() => {}
            Some(kde) if known.iter().copied().eq(0..kde.width()) => kde.log_densities_into(x, ACCURACY, &mut logs)?,
            Some(kde) => kde.marginal(known).log_densities_into(x, ACCURACY, &mut logs)?,
            None => self.mixture.marginal(known).whitened()?.log_densities_into(x, &mut logs)?,
        }
        if self.background > 0.0 && !known.is_empty() {
            add_background(self.background, x, &mut logs);
        }
        Ok(logs)
    }

    /// Each row's shares in the components in turn, given the scaled numbers `known`.
    fn shares(&self, known: &[usize], x: Matrix<'_>) -> Result<Vec<f64>> {
        let mut shares = self.mixture.weights.repeat(x.row_count());
        if !known.is_empty() {
            self.mixture.marginal(known).whitened()?.probabilities_into(x, &mut shares)?;
        }
        Ok(shares)
    }

    /// Sets each component's probabilities of the levels, from the rows' shares in it.
    pub(crate) fn learn_levels(&mut self, encoding: &Encoding, frame: &Frame<'_>, weights: &[f64]) -> Result<()> {
        let components = self.mixture.components();
        let mut counts = vec![vec![0.0; components]; encoding.feature_count() - encoding.dense.len()];
        // Counted in typical rows, so that the weights' unit does not decide how much is smoothed.
        let unit =
            weights.iter().copied().fold(1.0, f64::min).max(1e-3 * weights.iter().sum::<f64>() / weights.len() as f64);
        self.unseen = 0.5 * unit / (unit + weights.iter().sum::<f64>());
        if counts.is_empty() {
            return Ok(());
        }
        for_each_pattern(encoding, frame, |known, rows, x| {
            for (&row, shares) in rows.iter().zip(self.shares(known, x)?.chunks_exact(components)) {
                let features = level_features(encoding, frame, row).flatten();
                features.for_each(|feature| add_scaled(&mut counts[feature], weights[row] / unit, shares));
            }
            Ok(())
        })?;
        let mut remaining = &mut counts[..];
        for one_hot in &encoding.one_hot {
            let levels = remaining.split_off_mut(..one_hot.level_count).expect("each level has a count");
            let values = &frame.values[one_hot.variable];
            let missing_level = find_missing_level(&encoding.variables[one_hot.variable]);
            let is_modelled = |level: usize| {
                Some(level) != missing_level
                    || is_disclosable(values.iter().filter(|&&value| value == level as f64).count())
            };
            // Each component is shrunk towards the whole table's frequencies, by about half a row for each level.
            let get_total =
                |level: usize| if is_modelled(level) { 0.5 + levels[level].iter().sum::<f64>() } else { 0.0 };
            let totals: Vec<f64> = (0..levels.len()).map(get_total).collect();
            let modelled_total: f64 = totals.iter().sum();
            let prior_weight = 0.5 * totals.iter().filter(|&&total| total > 0.0).count() as f64 / modelled_total;
            let unseen_total: f64 =
                values.iter().zip(weights).filter(|(value, _)| value.is_nan()).map(|(_, weight)| weight / unit).sum();
            let modelled_fraction = modelled_total / (modelled_total + unseen_total);
            for component in 0..components {
                for (counts, &total) in levels.iter_mut().zip(&totals) {
                    counts[component] = if total > 0.0 { counts[component] + prior_weight * total } else { 0.0 };
                }
                let factor = modelled_fraction / levels.iter().map(|counts| counts[component]).sum::<f64>();
                for counts in levels.iter_mut() {
                    counts[component] *= factor;
                }
            }
        }
        self.levels = counts;
        Ok(())
    }

    /// Some random rows.
    pub(crate) fn draw(&self, encoding: &Encoding, rows: usize, random: &mut Generator) -> Result<Frame<'static>> {
        let (numbers, mut values) = (encoding.list_numbers(), vec![vec![f64::NAN; rows]; encoding.variables.len()]);
        let mut scaled = vec![0.0; rows * numbers.len()];
        match &self.kde {
            _ if numbers.is_empty() => {}
            Some(kde) => kde.draw(&mut scaled, random)?,
            None => _ = self.mixture.draw(&mut scaled, random)?,
        }
        for (feature, (number, &whole)) in numbers.iter().zip(&self.whole).enumerate() {
            let own =
                scaled.iter().skip(feature).step_by(numbers.len()).map(|&feature| number.inverse_transform(feature));
            let (low, high) = self.bounds.get(feature).copied().unwrap_or((f64::MIN, f64::MAX));
            let grid = self.grids.get(feature).copied().flatten();
            let own = own.map(|value| grid.map_or(value, |grid| grid.round(value)).max(low).min(high));
            values[number.variable] = own.map(|value| if whole { value.round() + 0.0 } else { value }).collect();
        }
        if !self.levels.is_empty() {
            let all: Vec<usize> = (0..numbers.len()).collect();
            let shares = self.shares(&all, Matrix::row_major(&scaled, rows, all.len()))?;
            let chosen =
                shares.chunks_exact(self.mixture.components()).map(|shares| Ok(random.sample(choice(shares)?)));
            let (chosen, mut rest) = (chosen.collect::<Result<Vec<usize>>>()?, &self.levels[..]);
            for one_hot in &encoding.one_hot {
                let levels = rest.split_off(..one_hot.level_count).expect("each level has probabilities");
                let choices =
                    (0..self.mixture.components()).map(|component| choice(levels.iter().map(|all| &all[component])));
                let choices = choices.collect::<Result<Vec<_>>>()?;
                values[one_hot.variable] =
                    chosen.iter().map(|&component| random.sample(&choices[component]) as f64).collect();
            }
        }
        Ok(Frame::new(rows, values.into_iter().map(Into::into).collect()))
    }
}

/// Mixes the log densities of the rows of `x` with the background component, which has this `probability`.
fn add_background(probability: f64, x: Matrix<'_>, logs: &mut [f64]) {
    /// A term that is smaller by this many nats changes no digit that matters.
    const NEGLIGIBLE: f64 = 30.0;
    let peak = probability.ln() - x.feature_count() as f64 * PI.ln();
    let foreground_weight = (-probability).ln_1p();
    let mut values = vec![0.0; x.row_count() * x.feature_count()];
    x.copy_to(&mut values);
    for (log, row) in logs.iter_mut().zip(values.chunks_exact(x.feature_count())) {
        *log += foreground_weight;
        if *log < peak + NEGLIGIBLE {
            let product: f64 = row.iter().map(|value| 1.0 + value * value).product();
            let decay = if product.is_finite() {
                product.ln()
            } else {
                row.iter().map(|value| 2.0 * value.hypot(1.0).ln()).sum()
            };
            let background = peak - decay;
            *log = log.max(background) + (-(*log - background).abs()).exp().ln_1p();
        }
    }
}

fn choice<'a>(chances: impl IntoIterator<Item = &'a f64>) -> Result<WeightedIndex<f64>> {
    WeightedIndex::new(chances)
        .map_err(|cause| Error::file("the model", format!("its probabilities are damaged: {cause}")))
}

/// Hands `visit` each set of numbers that some rows have, those rows, and their scaled values of those numbers.
fn for_each_pattern(
    encoding: &Encoding,
    frame: &Frame<'_>,
    mut visit: impl FnMut(&[usize], &[usize], Matrix<'_>) -> Result<()>,
) -> Result<()> {
    let (columns, gaps) = (encoding.compute_dense_columns(frame), encoding.find_missing_features(frame));
    let mut patterns: BTreeMap<&[usize], Vec<usize>> = BTreeMap::new();
    gaps.iter().for_each(|(row, lacking)| patterns.entry(lacking).or_default().push(*row as usize));
    let is_complete = |&row: &usize| gaps.binary_search_by_key(&row, |gap| gap.0 as usize).is_err();
    patterns.insert(&[], (0..frame.row_count).filter(is_complete).collect());
    for (lacking, rows) in patterns.iter().filter(|(_, rows)| !rows.is_empty()) {
        let known: Vec<usize> = (0..encoding.dense.len()).filter(|feature| !lacking.contains(feature)).collect();
        let known_columns = known.iter().map(|feature| &columns[feature * frame.row_count..]);
        let values: Vec<f64> = known_columns.flat_map(|column| rows.iter().map(|&row| column[row])).collect();
        visit(&known, rows, View::column_major(&values, rows.len(), known.len()).into())?;
    }
    Ok(())
}

impl FeatureModel for Density {
    fn list_output_columns(&self) -> Vec<Column> {
        let names = std::iter::once("log_density").chain(self.outliers.is_some().then_some("outlier_score"));
        names.map(|name| Column::new(name, Kind::Numbers)).collect()
    }

    fn compute_outputs(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        let mut outputs = vec![self.log_densities(encoding, frame)?];
        if let Some(model) = &self.outliers {
            outputs.push(model.compute_scores(&OutlierInput::new(encoding, frame).to_columns())?);
        }
        Ok(outputs)
    }

    fn list_explanation_columns(&self, encoding: &Encoding) -> Result<Vec<Column>> {
        self.get_outlier_model()?;
        let contributions = encoding.variables.iter().map(|variable| format!("contribution_{}", variable.name()));
        Ok(std::iter::once("base_value".into())
            .chain(contributions)
            .map(|name| Column::new(name, Kind::Numbers))
            .collect())
    }

    fn explain_rows(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        let explanation = OutlierInput::new(encoding, frame).explain_scores(self.get_outlier_model()?)?;
        Ok(std::iter::once(explanation.base_values).chain(explanation.contributions).collect())
    }

    fn validate(&self, encoding: &Encoding) -> Validation {
        let number_count = encoding.dense.len();
        let component_count = self.mixture.components();
        encoding.validate_standardized()?;
        let has_shape = component_count > 0 && self.mixture.width() == number_count;
        check_that(has_shape, "mixture", "must have one mean per component and number")?;
        check_that(number_count == 0 || self.mixture.whitened().is_ok(), "mixture", "must have valid covariances")?;
        check_length("is_integer", self.whole.len(), number_count)?;
        if let Some(kde) = &self.kde {
            check_length("kde.points", kde.points().len(), number_count * kde.weights().len())?;
            check_that(kde.bandwidth > 0.0, "kde.bandwidth", "must be positive")?;
        }
        check_that((0.0..1.0).contains(&self.background), "background", "must be at least 0 and below 1")?;
        check_that(self.grids.iter().flatten().all(|grid| grid.step > 0.0), "grids", "must have positive steps")?;
        if let Some(model) = &self.outliers {
            model.validate_shapes().map_err(|cause| Violation::new("outliers", format!("is invalid: {cause}")))?;
            let has_columns =
                model.centers.len() == number_count && model.level_counts == OutlierInput::count_levels(encoding);
            check_that(has_columns, "outliers", "must match the encoding's numbers and levels")?;
        }
        check_length("level_probabilities", self.levels.len(), encoding.feature_count() - number_count)?;
        let has_all_components = self.levels.iter().all(|probabilities| probabilities.len() == component_count);
        check_that(has_all_components, "level_probabilities", "must have one value per component")
    }
}
