//! Forecasts: `raw prediction = trend of the row's series + a model of the calendar and the other columns`.
//!
//! A pilot model of main effects reveals the holidays and the trend. The usual search then runs with that trend as an
//! offset, and rolling-origin validation decides how the trend continues.

mod holidays;
mod naive;
mod projection;
mod rows;
mod series;
mod smoothing;
mod trend;

use std::sync::Arc;

use foldwise_core::kernels::dot;
use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::pool;

pub use rows::SeriesRows;

use super::capacity::{Capacity, FamilySet};
use super::config::{SearchBudget, SearchConfig};
use super::prepare::PreparedTable;
use super::search::run_additive_stages;
use super::testing::{score_holdout, search_predictor, test_search};
use super::validation::{FitData, FittedModel, TrainingData};
use crate::Result;
use crate::data::{Reading, Sample, Variable, add_offsets};
use crate::model::{
    Component, ComponentSum, ConformalModel, ForecastSummary, NaiveForecast, Predictor, SplineTerm, TestSource,
};
use crate::table::{Column, Kind};
use crate::workflow::scoring::HoldoutResult;
use series::{DAYS_PER_YEAR, SeriesIndex, TimeGrid};
use trend::{PilotResiduals, Trend};

/// The search sees the latest year, or this range of fractions of the period, as one time. So the future gets the
/// seasonal pattern of that whole stretch, and not the noise of its last days.
const CAPPED_FRACTION_RANGE: (f64, f64) = (0.1, 0.5);
/// The summary describes the horizon that is nearest to this fraction of the period.
const DESCRIBED_HORIZON: f64 = 0.1;
/// The test period is one draw of the future, so it counts for this much in the intervals' width, up to this ratio.
const TEST_WEIGHT: f64 = 0.7;
const MAX_ERROR_RATIO: f64 = 4.0;

/// What the test of a forecast shows, beyond its scores.
#[derive(Clone, Copy)]
pub struct ForecastTest {
    naive: Option<NaiveForecast>,
    /// The errors' size over the size that validation implied.
    error_ratio: f64,
}

/// The trend and the calendar of some series.
pub struct Forecast {
    /// With the calendar's variables, and with no trend in their offsets.
    rows: SeriesRows,
    added_readings: Vec<Reading>,
    grid: TimeGrid,
    /// The table's loss, with the link that the pilot model chose.
    objective: Objective,
    trend: Trend,
    /// The constant prediction without the trend.
    baseline: Vec<f64>,
}

fn fit_pilot(data: &mut FitData<'_>, config: &SearchConfig) -> Result<FittedModel> {
    if data.objective.quantile().is_some() {
        data.objective.loss = Loss::Squared;
    }
    let config = SearchConfig {
        capacity: Capacity::Splines,
        families: FamilySet::ADDITIVE,
        budget: SearchBudget::REDUCED,
        ..config.clone()
    };
    let training = TrainingData::new(data, &config);
    Ok(run_additive_stages(&training)?
        .selected()
        .model
        .fit_components(&training, &[data.splitter.get_full_split()])?
        .remove(0))
}

impl Forecast {
    /// `rows` must have no test rows.
    pub fn fit(mut rows: SeriesRows, config: &SearchConfig) -> Result<Self> {
        let grid = TimeGrid::new(rows.get_times(), rows.data.variables[rows.time].column.kind);
        let mut added_readings = rows::list_fine_cycles(grid);
        for reading in &added_readings {
            rows.insert_variable(reading.clone());
        }
        let pilot = fit_pilot(&mut rows.to_search_data(grid, config.seed), config)?;
        pool::stage("fitting the trend");
        let pilot_objective = pilot.description.objective;
        let residuals = PilotResiduals::new(&rows.data, rows.time, pilot_objective, pilot.sum)?;
        let has_days = grid.has_dates && grid.step < 1.5 && grid.span() > DAYS_PER_YEAR;
        let holidays = has_days.then(|| holidays::detect_holidays(&residuals.sum_by_day())).flatten();
        if let Some(holidays) = &holidays {
            let reading = Reading::Holiday(Arc::new(holidays.clone()));
            rows.insert_variable(reading.clone());
            added_readings.push(reading);
        }
        let index = SeriesIndex::new(&rows.data.variables, &rows.keys);
        let trend = residuals.fit_trend(&rows.data, grid, &index, holidays.as_ref())?;
        let baseline = TrainingData::new(&rows.data, config).compute_baseline();
        let objective = Objective { link: pilot_objective.link, ..rows.data.objective };
        Ok(Self { rows, added_readings, grid, objective, trend, baseline })
    }

    /// The rows for the search. The trend is an offset, and also their last variable.
    pub fn build_search_data(&self, seed: u64) -> Result<FitData<'static>> {
        let mut rows = self.rows.clone();
        let sum = ComponentSum { intercepts: vec![0.0], components: self.trend.components.clone() };
        let sample = &mut rows.data.sample;
        let trend = sum.compute_raw_predictions(&sample.frame)?;
        sample.metadata.offsets = add_offsets(trend.clone(), &sample.metadata.offsets);
        sample.frame.values.push(trend.into());
        rows.data
            .auxiliary_variables
            .push(Variable { column: Column::new("", Kind::Numbers), reading: Reading::Offset });
        rows.data.objective = self.objective;
        rows.data.traits[rows.time].is_capped = true;
        let mut data = rows.to_search_data(self.grid, seed);
        let (min_fraction, max_fraction) = CAPPED_FRACTION_RANGE;
        let year = if self.grid.get_annual_period().is_some() { DAYS_PER_YEAR } else { 0.0 };
        let cap = self.grid.end - year.clamp(min_fraction * self.grid.span(), max_fraction * self.grid.span());
        for sample in [&mut data.sample].into_iter().chain(data.memory_rows.as_mut().map(Arc::make_mut)) {
            sample.frame.values[rows.time].to_mut().iter_mut().for_each(|time| *time = time.min(cap));
        }
        Ok(data)
    }

    /// The rows with their true times, for summaries.
    pub fn get_rows(&self) -> &FitData<'static> {
        &self.rows.data
    }

    pub fn get_row_fraction(&self) -> f64 {
        self.rows.row_fraction
    }

    /// `fit` with the trend among its components.
    pub fn complete_fit(&self, fit: &FittedModel) -> FittedModel {
        let mut fit = fit.clone();
        fit.sum.components.extend_from_slice(&self.trend.components);
        fit
    }

    /// Moves the trend from the offsets of a model of [`Self::build_search_data`] into its components.
    pub fn complete_predictor(&self, predictor: &mut Predictor) {
        predictor.variables.pop();
        predictor.sum.components.extend_from_slice(&self.trend.components);
        predictor.baseline.clone_from(&self.baseline);
        if self.rows.data.sample.metadata.targets.iter().all(|&target| target >= 0.0) {
            predictor.bounds.min = Some(0.0);
        }
    }

    /// The logarithm of the factor by which the trend's error widens the `residuals` around a known trend, by time.
    fn build_horizon_term(&self, residuals: &[f64]) -> Component {
        let compute_mean_square = |values: &[f64]| dot(values, values) / values.len() as f64;
        let unit = if self.objective.link == Link::Log {
            compute_mean_square(&self.rows.data.sample.metadata.targets)
        } else {
            1.0
        };
        let noise_variance = compute_mean_square(residuals) / unit;
        let get_log_factor = |&(_, variance): &(f64, f64)| 0.5 * (variance / noise_variance).min(1e20).ln_1p();
        let variances = &self.trend.error_variances;
        let last_center = self.grid.get_center(self.grid.bucket_count() - 1);
        Component::Spline(SplineTerm {
            variable: self.rows.time,
            knots: [last_center].into_iter().chain(variances.iter().map(|&(time, _)| time)).collect(),
            values: [0.0].into_iter().chain(variances.iter().map(get_log_factor)).collect(),
        })
    }

    /// Widens the intervals with the horizon, and further if `test` had larger errors than validation led to expect.
    pub fn widen_intervals(&self, conformal: &mut ConformalModel, residuals: &[f64], test: Option<ForecastTest>) {
        let log_inflation = TEST_WEIGHT
            * test
                .map(|test| test.error_ratio)
                .filter(|&ratio| ratio > 1.0)
                .map_or(0.0, |ratio| ratio.min(MAX_ERROR_RATIO).ln());
        let knots = vec![self.grid.end, self.grid.end + self.grid.width];
        let inflation =
            Component::Spline(SplineTerm { variable: self.rows.time, knots, values: vec![0.0, log_inflation] });
        conformal.log_scale.components.extend([self.build_horizon_term(residuals), inflation]);
    }

    /// The root mean square of the errors on the rows of `test`, over what `residuals` and the trend's validation imply.
    fn compare_errors(&self, test: &Sample, predictor: &Predictor, residuals: &[f64]) -> Result<f64> {
        let horizon_term = ComponentSum { intercepts: vec![0.0], components: vec![self.build_horizon_term(residuals)] };
        let log_factors = horizon_term.compute_raw_predictions(&test.frame)?;
        let predictions = predictor.predict(&test.frame)?;
        let rows = test.metadata.targets.iter().zip(&predictions).zip(log_factors);
        let error_sum: f64 =
            rows.map(|((target, prediction), log_factor)| ((target - prediction) / log_factor.exp()).powi(2)).sum();
        let targets = &self.rows.data.sample.metadata.targets;
        // Under a log link, errors grow with the level.
        let row_count = match self.objective.link {
            Link::Log => dot(&predictions, &predictions) / dot(targets, targets) * targets.len() as f64,
            Link::Identity | Link::Logit | Link::Softmax => predictions.len() as f64,
        };
        Ok((error_sum / row_count / dot(residuals, residuals) * residuals.len() as f64).sqrt())
    }

    pub fn summarise(&self, test: Option<ForecastTest>) -> ForecastSummary {
        let projector = &self.trend.common_projector;
        let max_horizon = DESCRIBED_HORIZON * self.grid.bucket_count() as f64;
        let index = projector.horizons.partition_point(|&horizon| (horizon as f64) < max_horizon);
        let [half_life, trend_fraction] = projector.describe_weights(index);
        let variables = &self.rows.data.variables;
        let holidays = variables.iter().filter(|variable| matches!(variable.reading, Reading::Holiday(_)));
        ForecastSummary {
            series_columns: self.rows.keys.iter().map(|&key| variables[key].column.name.clone()).collect(),
            series_count: self.trend.series_count,
            half_life: half_life * self.grid.width,
            trend_fraction,
            horizon: projector.horizons[index] as f64 * self.grid.width,
            holidays: holidays.flat_map(|variable| variable.level_names().split_off(1)).collect(),
            naive: test.and_then(|test| test.naive),
        }
    }
}

/// Scores the whole search on the test rows of `data`, which are its latest. Series get a forecast.
pub fn test_on_later_rows(
    table: &PreparedTable<'_>,
    data: &FitData<'_>,
    config: &SearchConfig,
) -> Result<(HoldoutResult, Option<ForecastTest>)> {
    let target = &table.target;
    let Some(mut rows) = SeriesRows::draw(table, data)? else {
        return Ok((test_search(data, target, config, TestSource::Holdout)?, None));
    };
    let forecast = Forecast::fit(rows.select_training_rows(), config)?;
    let (mut predictor, reference_residuals) =
        search_predictor(&forecast.build_search_data(config.seed)?, target, config)?;
    forecast.complete_predictor(&mut predictor);
    for reading in &forecast.added_readings {
        rows.insert_variable(reading.clone());
    }
    let test_rows = rows.data.sample.select_rows(usize::MAX, |row| rows.data.is_test_row(row));
    let test = ForecastTest {
        naive: naive::score_naive_forecast(&rows.data, rows.time, &rows.keys, forecast.grid),
        error_ratio: forecast.compare_errors(&test_rows, &predictor, &reference_residuals)?,
    };
    Ok((score_holdout(&rows.data, &predictor, reference_residuals)?, Some(test)))
}
