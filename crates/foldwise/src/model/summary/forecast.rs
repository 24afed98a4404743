//! The summary of a forecast.

use serde::{Deserialize, Serialize};

/// How a model continues its series beyond the training rows. Durations are in days, or in a numeric time's units.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ForecastSummary {
    /// The columns whose levels identify a series. Empty for a single series.
    pub series_columns: Vec<String>,
    /// The number of series that have a level and a trend of their own.
    pub series_count: usize,
    /// The age at which a row's weight in the level and the trend is halved.
    pub half_life: f64,
    /// The fraction of the trend that is kept over `horizon`: 0 for a constant level, and 1 for no damping.
    pub trend_fraction: f64,
    /// The horizon that `half_life` and `trend_fraction` are given for.
    pub horizon: f64,
    /// The days that have an effect of their own, strongest first.
    pub holidays: Vec<String>,
    /// The best seasonal naive forecast of the test rows.
    pub naive: Option<NaiveForecast>,
}

/// The forecast that repeats each series' last observed season.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NaiveForecast {
    /// The season that it repeats.
    pub season: Season,
    /// Its root mean squared error.
    pub rmse: f64,
    /// Its mean absolute error.
    pub mae: f64,
}

/// The period of a naive forecast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Season {
    /// The last value.
    None,
    /// The same time of the last day.
    Day,
    /// The same time of the last week.
    Week,
    /// The same month, or the same time 52 weeks earlier.
    Year,
}
