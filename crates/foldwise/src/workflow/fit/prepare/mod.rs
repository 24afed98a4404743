//! From a table and options to a validated target, variables, folds and a sample.

mod auxiliary;
mod constraints;
mod offsets;
mod split;
mod target;
mod unlabelled;
mod weights;

use foldwise_core::loss::Objective;
use foldwise_core::pool;
use foldwise_core::supervised::tree::Monotonicity;

pub use target::choose_family;

use super::config::SearchConfig;
use super::options::FitOptions;
use super::validation::{FitData, TableRows, VariableTraits};
use crate::Result;
use crate::data::{
    ColumnProfile, Duplicates, Frame, Profile, Reader, Reading, Role, RowMetadataBuilder, Sample, Source, SplitBy,
    SplitSizes, Variable, is_entity_name,
};
use crate::features::MAX_FEATURES;
use crate::model::{Decision, SplitStrategy, WeightKind};
use crate::table::Kind;
use crate::wording::count;
use crate::workflow::options::find_named;
use crate::workflow::scoring::Dependence;

/// The most training rows and cells that the search reads. The selected model is then fitted to all rows.
const MAX_SEARCH_ROWS: usize = 1 << 15;
const MIN_SEARCH_ROWS: usize = 1 << 12;
const MAX_SEARCH_CELLS: usize = 1 << 22;
/// The most columns that are tested as group keys.
const MAX_KEY_COLUMNS: usize = 32;

/// Everything about a table that does not depend on how its rows are split.
pub struct PreparedTable<'a> {
    pub source: Source<'a>,
    pub options: &'a FitOptions,
    pub profile: Profile,
    pub target_column: usize,
    pub target: Variable,
    /// The loss that compares candidates, with its canonical link.
    pub objective: Objective,
    pub class_costs: Vec<f64>,
    /// One per column.
    constraints: Vec<Monotonicity>,
    time_column: Option<usize>,
    pub variables: Vec<Variable>,
    pub auxiliary_variables: Vec<Variable>,
    /// Columns that may be group keys. A sample's frame has a hash of each, after all variables.
    pub key_columns: Vec<usize>,
    /// The split that `--group` or `--time` asks for, or else a random one.
    pub requested_split: SplitRule,
    pub decisions: Vec<Decision>,
    /// With no folds assigned.
    pub metadata_builder: RowMetadataBuilder,
    unlabelled: Option<Frame<'static>>,
}

/// Which rows share a fold, for the scans and for the summary.
#[derive(Clone)]
pub struct SplitRule {
    pub split_by: SplitBy,
    pub strategy: SplitStrategy,
}

/// A table's rows under one split, and what drawing them revealed.
pub struct SplitTable<'a> {
    pub data: FitData<'a>,
    pub duplicates: Duplicates,
    /// `None` without `--weight`.
    pub weight_kind: Option<WeightKind>,
    /// Whether the sample repeats each row as often as its weight counts.
    pub is_expanded: bool,
}

impl<'a> PreparedTable<'a> {
    pub fn new(source: Source<'a>, options: &'a FitOptions, config: &SearchConfig) -> Result<Self> {
        options.check()?;
        pool::stage("profiling the columns");
        let target_column = source.find(&options.target)?;
        let source = source.with_weights(options.shared.weight.as_deref())?;
        let group_column = find_named(source, options.group.as_ref())?;
        let time_column = find_named(source, options.time.as_ref())?;
        if [source.weight_column(), group_column, time_column].contains(&Some(target_column)) {
            return Err(
                source.error(format!("{:?} cannot be both the target and the weight, group or time", options.target))
            );
        }
        let mut profile = Profile::compute(source, &options.shared.read)?;
        let (target, objective) = target::validate_target(source, &mut profile, target_column, options)?;
        let requested_split = split::validate_split(source, &mut profile, group_column, time_column)?;
        let class_costs = target::list_class_costs(options, &target)?;
        let offset_variables = offsets::list_offset_variables(source, options, objective)?;
        let offset_columns: Vec<usize> =
            offset_variables.iter().map(|variable| source.find(&variable.column.name)).collect::<Result<_>>()?;
        let mut reserved = offset_columns.clone();
        reserved.extend([Some(target_column), source.weight_column(), group_column].into_iter().flatten());
        let constraints = constraints::list_constraints(source, &mut profile, options, objective, &reserved)?;
        let mut decisions = Vec::from_iter(exclude_nearly_constant_columns(&mut profile, &reserved));
        if config.families.trees {
            auxiliary::promote_large_categories(&mut profile);
        }
        let is_used = |role: Role| role.is_predictive() || (role == Role::Text && config.families.text);
        let feature_columns = profile.select_columns(source, &reserved, is_used)?;
        let mut variables = match objective.class_count().is_some() && config.defers_to_ensemble(source.row_count()) {
            true => {
                Variable::from_columns_within(&profile, &feature_columns, config.ensemble.max_deferring_level_count)
            }
            false => Variable::from_columns(&profile, &feature_columns),
        };
        // No function of a calendar cycle is monotone in the date.
        variables.retain(|variable| {
            let is_constrained =
                || source.find(&variable.column.name).is_ok_and(|column| constraints[column].sign() != 0.0);
            !(matches!(variable.reading, Reading::Calendar(_)) && is_constrained())
        });
        let mut auxiliary_variables =
            auxiliary::list_auxiliary_variables(&profile, &feature_columns, &variables, config.families);
        decisions.extend(auxiliary::report_cut_levels(&profile, &feature_columns, &variables));
        if config.families.is_text_only() && auxiliary_variables.is_empty() {
            return Err(source.error("`--features text` needs a column of text. `--text` names one."));
        }

        auxiliary_variables.extend(offset_variables);

        let indicator_count =
            feature_columns.iter().filter(|&&column| profile.columns[column].missing_count > 0).count();
        let feature_count =
            indicator_count + variables.iter().map(|variable| variable.level_count().unwrap_or(1)).sum::<usize>();
        let max_feature_count = MAX_FEATURES / objective.output_count().isqrt();
        if feature_count > max_feature_count {
            return Err(source.error(format!(
                "the columns expand to {feature_count} features, and the limit is {max_feature_count}. Leave some out with `--drop`."
            )));
        }
        let hashed_columns = [profile.sort_by_contents(&feature_columns), vec![target_column], offset_columns].concat();
        let metadata_builder = RowMetadataBuilder::new(source, hashed_columns, options.shared.seed)
            .with_target(&target, source)?
            .with_offsets(&auxiliary_variables, source)?;
        let key_columns = (0..profile.columns.len())
            .filter(|column| {
                !reserved.contains(column) && may_be_group_key(&profile.columns[*column], source.row_count())
            })
            .take(MAX_KEY_COLUMNS)
            .collect();
        let missing_target_count = profile.columns[target_column].missing_count;
        let unlabelled = unlabelled::collect_rows(source, options, config, &variables, &target, missing_target_count)?;
        decisions.extend(unlabelled.decision);
        Ok(Self {
            source,
            options,
            profile,
            target_column,
            target,
            objective,
            class_costs,
            constraints,
            time_column,
            variables,
            auxiliary_variables,
            key_columns,
            requested_split,
            decisions,
            metadata_builder,
            unlabelled: unlabelled.frame,
        })
    }

    pub fn target_profile(&self) -> &ColumnProfile {
        &self.profile.columns[self.target_column]
    }

    /// The number of rows with no target, in this table and in `--unlabelled`.
    pub fn count_unlabelled_rows(&self) -> usize {
        self.target_profile().missing_count + self.options.unlabelled.as_ref().map_or(0, |table| table.rows())
    }

    /// Assigns the folds and draws the sample.
    pub fn split_rows(&self, rule: &SplitRule, test_fraction: f64) -> Result<SplitTable<'a>> {
        let source = self.source;
        let combined_time_column = self
            .time_column
            .filter(|_| matches!(rule.strategy, SplitStrategy::GroupAndTime { .. }) && test_fraction > 0.0);
        let test_fraction = combined_time_column.map_or(test_fraction, |_| split::get_combined_fraction(test_fraction));
        let sizes = SplitSizes { test_fraction, fold_count: self.options.folds };
        let class_sizes: Vec<usize> = match self.objective.class_count() {
            Some(_) => self.target_profile().levels.iter().map(|(_, row_count)| *row_count).collect(),
            None => vec![source.row_count() - self.target_profile().missing_count],
        };
        let mut metadata_builder = self.metadata_builder.clone().with_split_by(rule.split_by.clone());
        let (duplicates, splitter) = metadata_builder.assign_folds(source, &class_sizes, sizes)?;
        if let Some(column) = combined_time_column {
            let start = split::find_test_start(source, &metadata_builder, column, test_fraction)?;
            metadata_builder = metadata_builder.with_test_start(column, start);
        }
        let to_key = |&column: &usize| Variable { column: source.columns()[column].clone(), reading: Reading::Key };
        let sampled_variables: Vec<Variable> = self
            .variables
            .iter()
            .chain(&self.auxiliary_variables)
            .cloned()
            .chain(self.key_columns.iter().map(to_key))
            .collect();
        let reader = Reader::new(&sampled_variables, source)?;
        let search_row_count = count_search_rows(reader.variable_count());
        let sample_size = (search_row_count as f64 / (1.0 - test_fraction.min(0.5))) as usize;
        let sample = Sample::draw(source, &reader, &metadata_builder, sample_size)?;

        let time_column = if let SplitBy::Time(column) = rule.split_by { Some(column) } else { self.time_column };
        let get_traits = |index: usize| {
            let column = reader.column_index(index);
            // The profile also counts rows that have no target, so a complete sample knows better.
            let is_missing_in_sample = || sample.frame.values[index].iter().any(|value| value.is_nan());
            VariableTraits {
                has_missing: self.profile.columns[column].missing_count > 0
                    && (!sample.is_complete() || is_missing_in_sample()),
                is_time: self.variables[index].column.kind == Kind::Dates || time_column == Some(column),
                monotonicity: self.constraints[column],
                is_capped: false,
            }
        };
        let weight_kind = source.weight_column().map(|column| {
            self.options.weight_kind.unwrap_or_else(|| {
                weights::infer_weight_kind(&self.profile.columns[column], &self.variables, &sample, duplicates)
            })
        });
        let is_expanded =
            weight_kind == Some(WeightKind::Count) && sample.is_complete() && rule.split_by == SplitBy::Contents;
        let mut data = FitData {
            variables: self.variables.clone(),
            auxiliary_variables: self.auxiliary_variables.clone(),
            traits: (0..self.variables.len()).map(get_traits).collect(),
            objective: self.objective,
            class_costs: self.class_costs.clone(),
            time_column: time_column.map(|column| source.columns()[column].name.clone()),
            dependence: match rule.split_by {
                SplitBy::Contents => Dependence::Independent,
                SplitBy::Group(_) | SplitBy::Lookup(_) => Dependence::Grouped,
                SplitBy::Time(_) => Dependence::Chronological,
            },
            splitter,
            table: (!sample.is_complete()).then_some(TableRows { source, metadata_builder }),
            memory_rows: None,
            sample,
            unlabelled: self.unlabelled.clone(),
        };
        if is_expanded {
            data.sample = data.sample.expand_counts(sample_size);
            data = data.resplit(sizes);
        }
        self.check_row_counts(&data, test_fraction)?;
        Ok(SplitTable { data, duplicates, weight_kind, is_expanded })
    }

    fn check_row_counts(&self, data: &FitData<'_>, test_fraction: f64) -> Result<()> {
        let is_chronological = data.dependence == Dependence::Chronological;
        let fold_count = data.splitter.fold_count();
        let has_rows = |fold: u16| data.sample.metadata.folds.contains(&fold);
        let can_validate =
            (fold_count >= 2 || is_chronological) && (0..fold_count + u16::from(is_chronological)).all(has_rows);
        if !can_validate || (test_fraction > 0.0 && data.test_row_count() == 0) {
            let unit = match data.dependence {
                Dependence::Independent => "distinct labelled row",
                Dependence::Grouped => "group",
                Dependence::Chronological => "distinct time",
            };
            let units = count(data.splitter.unit_count(), unit);
            return Err(self
                .source
                .error(format!("too few rows: {units} cannot be split into rows to train, validate and test on")));
        }
        if data.has_constant_training_target() {
            let name = &self.options.target;
            return Err(self
                .source
                .error(format!("the target {name:?} is constant in the training rows, so there is nothing to learn")));
        }
        Ok(())
    }
}

/// The most training rows that a search of this many variables reads.
pub fn count_search_rows(variable_count: usize) -> usize {
    (MAX_SEARCH_CELLS / variable_count).clamp(MIN_SEARCH_ROWS, MAX_SEARCH_ROWS)
}

fn may_be_group_key(column: &ColumnProfile, row_count: usize) -> bool {
    let has_key_role = matches!(column.role, Role::Categorical | Role::Identifier)
        || (column.role == Role::Numeric && is_entity_name(&column.column.name));
    has_key_role && (!column.has_all_levels || (5..row_count).contains(&column.levels.len()))
}

/// Gives the role `Constant` to numbers that differ only by rounding to `f32`, since scaling would amplify that noise.
fn exclude_nearly_constant_columns(profile: &mut Profile, reserved: &[usize]) -> Option<Decision> {
    let mut names = Vec::new();
    for (index, column) in profile.columns.iter_mut().enumerate() {
        let numbers = column.numbers;
        let is_rounding = numbers.max - numbers.min <= 2.0 * f64::from(f32::EPSILON) * numbers.max.abs();
        let has_few_values = column.has_all_levels && column.levels.len() <= 4 && column.missing_count == 0;
        if column.role == Role::Numeric
            && !numbers.is_integer
            && is_rounding
            && has_few_values
            && !reserved.contains(&index)
        {
            column.role = Role::Constant;
            names.push(column.column.name.clone());
        }
    }
    (!names.is_empty()).then_some(Decision::NearlyConstant(names))
}
