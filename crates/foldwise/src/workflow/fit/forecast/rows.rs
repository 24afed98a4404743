//! The rows of a forecast in memory, with their calendar variables.

use std::sync::Arc;

use foldwise_core::random::mix;

use super::series::{MIN_ANNUAL_SPAN, TimeGrid, find_series_keys};
use crate::Result;
use crate::data::{Calendar, MAX_LEVELS, Reading, SplitSizes, Variable};
use crate::workflow::fit::prepare::{PreparedTable, count_search_rows};
use crate::workflow::fit::validation::{FitData, VariableTraits};
use crate::workflow::scoring::Dependence;

/// The training period is cut into this many blocks, which are assigned to folds at random.
const BLOCK_COUNT: f64 = 30.0;

/// A table of one or more series. Its sample is all the rows that fit in memory.
#[derive(Clone)]
pub struct SeriesRows {
    pub data: FitData<'static>,
    /// The index of the time among the variables.
    pub time: usize,
    /// The variables that identify a series.
    pub keys: Vec<usize>,
    /// The fraction of the labelled rows that `data` holds.
    pub row_fraction: f64,
}

impl SeriesRows {
    /// `None` unless `data` is a regression on series, whose form the options leave open.
    pub fn draw(table: &PreparedTable<'_>, data: &FitData<'_>) -> Result<Option<Self>> {
        let is_time = |variable: &Variable| {
            variable.reading == Reading::Number && Some(&variable.column.name) == data.time_column.as_ref()
        };
        let is_open = data.dependence == Dependence::Chronological
            && data.objective.class_count().is_none()
            && !table.options.features.is_parametric();
        let time = data.variables.iter().position(is_time);
        let Some(time) =
            time.filter(|&time| is_open && !data.traits[time].is_constrained() && !data.traits[time].has_missing)
        else {
            return Ok(None);
        };
        let get_profile =
            |variable: &Variable| table.source.find(&variable.column.name).map(|column| &table.profile.columns[column]);
        let profiles = data.variables.iter().map(get_profile).collect::<Result<Vec<_>>>()?;
        // Stores and products are often numbered.
        let may_be_key = |&index: &usize| match data.variables[index].reading {
            Reading::Levels { .. } => true,
            Reading::Number => {
                let is_code = profiles[index].numbers.is_integer
                    && profiles[index].has_all_levels
                    && profiles[index].missing_count == 0;
                is_code && !data.traits[index].is_time && !data.traits[index].is_constrained()
            }
            _ => false,
        };
        let mut candidates: Vec<usize> = (0..data.variables.len()).filter(may_be_key).collect();
        candidates.sort_by_key(|&index| data.variables[index].reading == Reading::Number);
        let Some(keys) = find_series_keys(data, time, &candidates) else { return Ok(None) };
        // Without `--time`, other columns may be there to fill in rows within the period.
        let has_other_columns = (0..profiles.len()).any(|index| !data.traits[index].is_time && !keys.contains(&index));
        if table.options.time.is_none() && has_other_columns {
            return Ok(None);
        }
        let mut sample = data.draw_larger_sample()?.unwrap_or_else(|| data.sample.clone());
        let row_fraction = sample.row_count() as f64 / sample.population_size() as f64;
        sample.frame.values.truncate(data.variables.len() + data.auxiliary_variables.len());
        let folds = std::mem::take(&mut sample.metadata.folds);
        let mut data = data.with_sample(sample.with_folds(folds));
        data.unlabelled = None;
        for &key in &keys {
            if data.variables[key].reading == Reading::Number {
                let variable = Variable::levels(profiles[key], MAX_LEVELS, false);
                data.sample.frame.values[key] = variable.convert_numbers(&data.sample.frame.values[key]).into();
                data.variables[key] = variable;
            }
        }
        Ok(Some(Self { data, time, keys, row_fraction }))
    }

    pub fn get_times(&self) -> &[f64] {
        &self.data.sample.frame.values[self.time]
    }

    /// The rows that are not test rows.
    pub fn select_training_rows(&self) -> Self {
        let mut sample = self.data.sample.select_rows(usize::MAX, |row| !self.data.is_test_row(row));
        let folds = std::mem::take(&mut sample.metadata.folds);
        Self { data: self.data.with_sample(sample.with_folds(folds)), keys: self.keys.clone(), ..*self }
    }

    /// Adds a variable of the time, right after it.
    pub fn insert_variable(&mut self, reading: Reading) {
        let data = &mut self.data;
        let index = self.time + 1;
        let variable = Variable { column: data.variables[self.time].column.clone(), reading };
        let frame = &mut data.sample.frame;
        frame.values.insert(index, variable.convert_numbers(&frame.values[self.time]).into());
        data.variables.insert(index, variable);
        data.traits.insert(index, VariableTraits { is_time: true, ..VariableTraits::default() });
        for other in self.keys.iter_mut().chain(frame.texts.iter_mut().map(|(variable, _)| variable)) {
            *other += usize::from(*other >= index);
        }
    }

    /// The rows as the search reads them: in folds of whole blocks of time, so that every fit sees all seasons.
    pub fn to_search_data(&self, grid: TimeGrid, seed: u64) -> FitData<'static> {
        let mut data = FitData { dependence: Dependence::Grouped, ..self.data.clone() };
        let get_block = |&time: &f64| mix(seed, ((time - grid.start) / (grid.span() + grid.step) * BLOCK_COUNT) as u64);
        data.sample.metadata.unit_keys = self.get_times().iter().map(get_block).collect();
        let sizes = SplitSizes { test_fraction: 0.0, fold_count: data.splitter.fold_count().max(2) };
        let mut data = data.resplit(sizes);
        let search_row_count = count_search_rows(data.sample.frame.values.len());
        if data.sample.row_count() > search_row_count {
            let prefix = data.sample.select_rows(search_row_count, |_| true);
            data.memory_rows = Some(Arc::new(std::mem::replace(&mut data.sample, prefix)));
        }
        data
    }
}

/// The cycles that `grid` covers, beyond those that every date has.
pub fn list_fine_cycles(grid: TimeGrid) -> Vec<Reading> {
    let cycles = [
        // A month's first weekday determines its number of working days.
        (Calendar::Weekday, (27.0..32.0).contains(&grid.step) && grid.span() > 3.0 * MIN_ANNUAL_SPAN),
        (Calendar::MinuteOfDay, grid.step < 0.9 / 24.0 && grid.span() >= 2.0),
        (Calendar::DayOfMonth, grid.step < 1.5 && grid.span() > 180.0),
        (Calendar::DayOfYear, grid.step < 16.0 && grid.span() > MIN_ANNUAL_SPAN),
    ];
    cycles
        .into_iter()
        .filter_map(|(cycle, is_covered)| (grid.has_dates && is_covered).then_some(Reading::Calendar(cycle)))
        .collect()
}
