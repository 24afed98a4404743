//! The rows of a fit, and the training rows among them.

use std::sync::Arc;

use foldwise_core::loss::Objective;
use foldwise_core::random::mix;
use foldwise_core::supervised::tree::Monotonicity;

use super::{CvPlan, SelectionCriterion};
use crate::Result;
use crate::data::{
    Frame, Reader, Reading, RowMetadataBuilder, Sample, Source, SplitSizes, Splitter, Variable, add_offsets,
};
use crate::features::{EncodedRows, Encoding};
use crate::model::{ComponentSum, apply_inverse_link};
use crate::workflow::fit::config::SearchConfig;
use crate::workflow::scoring::Dependence;

/// What the whole table says of a variable.
#[derive(Clone, Copy, Debug, Default)]
pub struct VariableTraits {
    pub has_missing: bool,
    /// Whether it comes from dates, or from the column that orders the split.
    pub is_time: bool,
    pub monotonicity: Monotonicity,
    /// Whether its latest values were lowered to one, so that every model must be constant in it from there on.
    pub is_capped: bool,
}

impl VariableTraits {
    pub fn is_constrained(self) -> bool {
        self.monotonicity != Monotonicity::Unconstrained
    }
}

/// A table that is larger than its sample.
#[derive(Clone)]
pub struct TableRows<'a> {
    pub source: Source<'a>,
    pub metadata_builder: RowMetadataBuilder,
}

/// All labelled rows, with their folds.
#[derive(Clone)]
pub struct FitData<'a> {
    pub variables: Vec<Variable>,
    pub traits: Vec<VariableTraits>,
    /// Keys and texts, which only the ensemble reads, and offsets.
    pub auxiliary_variables: Vec<Variable>,
    /// The loss that compares candidates, with its canonical link.
    pub objective: Objective,
    pub class_costs: Vec<f64>,
    /// The column that orders the split.
    pub time_column: Option<String>,
    pub dependence: Dependence,
    pub splitter: Splitter,
    /// Rows of all folds. Its frame starts with `variables` and `auxiliary_variables`.
    pub sample: Sample,
    /// `None` if `sample` or `memory_rows` holds every row.
    pub table: Option<TableRows<'a>>,
    /// All rows, if they are in memory and `sample` is only the first of them.
    pub memory_rows: Option<Arc<Sample>>,
    /// The variables of rows that have no target, if there are enough to learn from.
    pub unlabelled: Option<Frame<'static>>,
}

impl<'a> FitData<'a> {
    /// Independent rows in memory, which keep their unit keys and are split into folds afresh.
    pub fn from_sample(variables: Vec<Variable>, objective: Objective, sample: Sample, fold_count: u16) -> Self {
        let get_traits = |values: &[f64]| VariableTraits {
            has_missing: values.iter().any(|value| value.is_nan()),
            ..VariableTraits::default()
        };
        let traits = sample.frame.values.iter().take(variables.len()).map(|values| get_traits(values)).collect();
        let sizes = SplitSizes { test_fraction: 0.0, fold_count };
        let splitter = Splitter::from_rows(&[], &[], false, sizes);
        let dependence = Dependence::Independent;
        Self {
            variables,
            traits,
            auxiliary_variables: Vec::new(),
            objective,
            class_costs: Vec::new(),
            time_column: None,
            dependence,
            splitter,
            sample,
            table: None,
            memory_rows: None,
            unlabelled: None,
        }
        .resplit(sizes)
    }

    /// The same variables and splitter, with `sample` as all rows.
    pub fn with_sample(&self, sample: Sample) -> FitData<'static> {
        FitData {
            variables: self.variables.clone(),
            traits: self.traits.clone(),
            auxiliary_variables: self.auxiliary_variables.clone(),
            objective: self.objective,
            class_costs: self.class_costs.clone(),
            time_column: self.time_column.clone(),
            dependence: self.dependence,
            splitter: self.splitter.clone(),
            sample,
            table: None,
            memory_rows: None,
            unlabelled: self.unlabelled.clone(),
        }
    }

    /// As many of the table's rows as fit in its memory budget, if that is clearly more than the sample has.
    pub fn draw_larger_sample(&self) -> Result<Option<Sample>> {
        let Some(TableRows { source, metadata_builder }) = &self.table else { return Ok(None) };
        let max_row_count = source.get_sample_budget() as usize / self.estimate_ensemble_row_bytes();
        let is_larger = max_row_count > 2 * self.sample.row_count() || max_row_count >= self.sample.population_size();
        let draw = || {
            Sample::draw(*source, &Reader::new(&self.list_all_variables(), *source)?, metadata_builder, max_row_count)
        };
        is_larger.then(draw).transpose()
    }

    /// Builds a splitter for the sample's rows at `rows`, under the given unit keys.
    fn build_splitter(&self, unit_keys: &[u64], rows: &[usize], sizes: SplitSizes) -> Splitter {
        let is_stratified = self.objective.class_count().is_some() && self.dependence == Dependence::Independent;
        let keys: Vec<u64> = rows.iter().map(|&row| unit_keys[row]).collect();
        let classes: Vec<f64> =
            rows.iter().filter(|_| is_stratified).map(|&row| self.sample.metadata.targets[row]).collect();
        Splitter::from_rows(&keys, &classes, self.dependence == Dependence::Chronological, sizes)
    }

    /// Splits the sample afresh. It then stands for the whole table.
    pub fn resplit(self, sizes: SplitSizes) -> Self {
        let metadata = &self.sample.metadata;
        let splitter = self.build_splitter(&metadata.unit_keys, &Vec::from_iter(0..self.sample.row_count()), sizes);
        let folds = splitter.assign_folds(&metadata.unit_keys, &metadata.targets);
        Self { splitter, sample: self.sample.with_folds(folds), table: None, memory_rows: None, ..self }
    }

    /// One copy of the sample for each of `outer_count` random folds, with that fold as its test rows.
    pub fn make_outer_folds(&self, outer_count: u16, seed: u64) -> Vec<FitData<'static>> {
        let metadata = &self.sample.metadata;
        let assign_folds = |rows: &[usize], fold_count: u16, seed: u64| {
            let keys: Vec<u64> = metadata.unit_keys.iter().map(|&key| mix(key, seed)).collect();
            let splitter = self.build_splitter(&keys, rows, SplitSizes { test_fraction: 0.0, fold_count });
            let mut folds = vec![splitter.test_fold(); keys.len()];
            let subset = metadata.gather(rows);
            let subset_keys: Vec<u64> = rows.iter().map(|&row| keys[row]).collect();
            for (&row, fold) in rows.iter().zip(splitter.assign_folds(&subset_keys, &subset.targets)) {
                folds[row] = fold;
            }
            (splitter, folds)
        };
        let all_rows = Vec::from_iter(0..self.sample.row_count());
        let (outer_splitter, outer_folds) = assign_folds(&all_rows, outer_count, mix(seed, 0));
        let hold_out = |outer_fold: u16| {
            let training_rows: Vec<usize> =
                all_rows.iter().copied().filter(|&row| outer_folds[row] != outer_fold).collect();
            let (splitter, folds) = assign_folds(&training_rows, self.splitter.fold_count(), mix(seed, 1));
            FitData { splitter, ..self.with_sample(self.sample.clone().with_folds(folds)) }
        };
        (0..outer_splitter.fold_count()).map(hold_out).collect()
    }

    /// All labelled rows under `encoding`.
    pub fn encode_rows<'b>(&'b self, encoding: &'b Encoding) -> Result<EncodedRows<'b>> {
        match &self.table {
            Some(table) => EncodedRows::from_table(table.source, encoding, &table.metadata_builder, &self.sample),
            None => Ok(EncodedRows::from_sample(encoding, self.memory_rows.as_deref().unwrap_or(&self.sample))),
        }
    }

    pub fn list_all_variables(&self) -> Vec<Variable> {
        [&self.variables[..], &self.auxiliary_variables].concat()
    }

    /// An estimate of the bytes that the ensemble holds for one row, with two fits in progress.
    pub fn estimate_ensemble_row_bytes(&self) -> usize {
        let indexed = (self.variables.len()..).zip(&self.auxiliary_variables);
        let texts = indexed.filter(|(_, variable)| variable.reading == Reading::Text);
        let text_bytes: usize =
            texts.flat_map(|(index, _)| self.sample.frame.get_texts(index)).map(|text| text.len()).sum();
        let variable_count = self.variables.len() + self.auxiliary_variables.len();
        256 + 32 * variable_count + 96 * self.objective.output_count() + 100 * text_bytes / self.sample.row_count()
    }

    pub fn has_constraints(&self) -> bool {
        self.traits.iter().any(|traits| traits.is_constrained())
    }

    pub fn is_test_row(&self, row: usize) -> bool {
        self.sample.metadata.folds[row] == self.splitter.test_fold()
    }

    /// Whether a regression's training rows all have one target.
    pub fn has_constant_training_target(&self) -> bool {
        let targets = &self.sample.metadata.targets;
        let mut training_targets = (0..targets.len()).filter(|&row| !self.is_test_row(row)).map(|row| targets[row]);
        let first = training_targets.next();
        self.objective.class_count().is_none() && training_targets.all(|target| Some(target) == first)
    }

    /// A copy without the variables that come from the named columns.
    pub fn without_columns(&self, names: &[String]) -> Self {
        let variables = self.list_all_variables();
        let kept: Vec<usize> =
            (0..variables.len()).filter(|&index| !names.contains(&variables[index].column.name)).collect();
        let mut data = Self { unlabelled: None, ..self.clone() };
        (data.auxiliary_variables, data.variables) =
            kept.iter().map(|&index| variables[index].clone()).partition(Variable::is_auxiliary);
        data.traits = kept.iter().filter_map(|&index| self.traits.get(index).copied()).collect();
        for sample in [&mut data.sample].into_iter().chain(data.memory_rows.as_mut().map(Arc::make_mut)) {
            sample.frame = sample.frame.select_variables(&kept);
        }
        data
    }

    /// The number of test rows in the whole table.
    pub fn test_row_count(&self) -> usize {
        self.sample.fold_sizes.get(usize::from(self.splitter.test_fold())).copied().unwrap_or(0)
    }

    /// The number of training rows in the whole table.
    pub fn training_row_count(&self) -> usize {
        self.sample.population_size() - self.test_row_count()
    }

    /// The fraction of the labelled rows that the sample holds.
    pub fn sampled_fraction(&self) -> f64 {
        self.sample.row_count() as f64 / self.sample.population_size() as f64
    }
}

/// What a search reads: the sampled training rows, their cross-validation plan, and the settings.
pub struct TrainingData<'a> {
    pub all_rows: &'a FitData<'a>,
    /// The training rows, with duplicates merged and weights that average 1.
    pub sample: Sample,
    pub plan: CvPlan,
    pub criterion: SelectionCriterion,
    pub config: &'a SearchConfig,
}

impl<'a> TrainingData<'a> {
    pub fn new(all_rows: &'a FitData<'a>, config: &'a SearchConfig) -> Self {
        Self::with_max_rows(all_rows, config, usize::MAX)
    }

    pub fn with_max_rows(all_rows: &'a FitData<'a>, config: &'a SearchConfig, max_row_count: usize) -> Self {
        let sample = all_rows.sample.select_rows(max_row_count, |row| !all_rows.is_test_row(row)).merge_duplicates();
        let plan =
            CvPlan::new(all_rows.splitter.get_cv_splits(), sample.metadata.folds.clone(), &sample.metadata.weights);
        let criterion = SelectionCriterion::new(config, all_rows.objective, sample.row_count());
        Self { all_rows, sample, plan, criterion, config }
    }

    /// These rows, followed by the test rows and by as many more of the table's as fit in its memory budget. Also
    /// returns the fraction of the labelled rows that it has.
    pub fn draw_extended_sample(&self) -> Result<(Sample, f64)> {
        let FitData { sample: search_sample, memory_rows, splitter, .. } = self.all_rows;
        let variables = self.all_rows.list_all_variables();
        let larger_sample = self.all_rows.draw_larger_sample()?;
        let drawn = larger_sample.as_ref().or(memory_rows.as_deref()).unwrap_or(search_sample);
        let is_other =
            |row: usize| row >= search_sample.row_count() || drawn.metadata.folds[row] == splitter.test_fold();
        let mut others = drawn.select_rows(usize::MAX, is_other);
        let other_weight: f64 = others.metadata.weights.iter().sum();
        others = others.merge_duplicates();
        // Merging normalised each part's weights on its own.
        let mean_training_weight =
            search_sample.metadata.sum_weights_in(self.plan.training_folds()) / self.row_count() as f64;
        let scale = other_weight / others.row_count() as f64 / mean_training_weight;
        others.metadata.weights.iter_mut().for_each(|weight| *weight *= scale);
        let mut sample = self.sample.clone();
        sample.frame.values.truncate(variables.len());
        sample.append(others);
        Ok((sample, drawn.row_count() as f64 / drawn.population_size() as f64))
    }

    pub fn variables(&self) -> &'a [Variable] {
        &self.all_rows.variables
    }

    pub fn objective(&self) -> Objective {
        self.all_rows.objective
    }

    pub fn row_count(&self) -> usize {
        self.sample.row_count()
    }

    pub fn targets(&self) -> &[f64] {
        &self.sample.metadata.targets
    }

    /// Whether there is anything to learn, and a split to validate on.
    pub fn can_search(&self) -> bool {
        !self.variables().is_empty()
            && !self.all_rows.has_constant_training_target()
            && !self.plan.cv_splits().is_empty()
    }

    pub fn fit_constant(&self) -> ComponentSum {
        ComponentSum {
            intercepts: self.objective().compute_constant(self.sample.metadata.as_block()),
            components: Vec::new(),
        }
    }

    /// Adds the rows' offsets to one raw prediction per row.
    pub fn add_offsets(&self, raw_predictions: Vec<f64>) -> Vec<f64> {
        add_offsets(raw_predictions, &self.sample.metadata.offsets)
    }

    pub fn has_offsets(&self) -> bool {
        !self.sample.metadata.offsets.is_empty()
    }

    /// The training rows' mean target or quantile, or their frequency of each class, at an offset of 0.
    pub fn compute_baseline(&self) -> Vec<f64> {
        if self.has_offsets() || self.objective().quantile().is_some() {
            return apply_inverse_link(self.objective(), &self.fit_constant().intercepts);
        }
        let mut means = vec![0.0; self.objective().class_count().unwrap_or(1)];
        for (&target, &weight) in self.targets().iter().zip(&self.sample.metadata.weights) {
            let (index, value) = if means.len() > 1 { (target as usize, 1.0) } else { (0, target) };
            means[index] += weight * value / self.row_count() as f64;
        }
        means
    }
}
