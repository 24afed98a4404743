//! The sentences that describe a forecast.

use crate::data::Role;
use crate::model::{FitSummary, Season, SplitStrategy};
use crate::wording::{format_amount, grouped, list, percent, rough};

/// The test scores beside the seasonal naive forecast's.
pub struct NaiveComparison {
    pub sentence: String,
    pub is_naive_better: bool,
}

pub fn compare_with_naive(summary: &FitSummary) -> Option<NaiveComparison> {
    let naive = summary.forecast.as_ref()?.naive?;
    let rmse = summary.test.rmse?.value;
    let repeated = match naive.season {
        Season::None => "value",
        Season::Day => "day",
        Season::Week => "week",
        Season::Year => "year",
    };
    let is_naive_better = naive.rmse < rmse;
    let difference = match is_naive_better {
        true => format!("{} below the model's", percent(1.0 - naive.rmse / rmse)),
        false => format!("and the model's is {} lower", percent(1.0 - rmse / naive.rmse.max(f64::MIN_POSITIVE))),
    };
    let sentence = format!(
        "A naive forecast that repeats the last {repeated} has an RMSE of {}, {difference}.",
        format_amount(naive.rmse)
    );
    Some(NaiveComparison { sentence, is_naive_better })
}

/// A duration in days, or in the units of a numeric time column.
fn format_duration(summary: &FitSummary, duration: f64) -> String {
    let (SplitStrategy::Time(time) | SplitStrategy::GroupAndTime { time, .. }) = &summary.split.strategy else {
        return rough(duration);
    };
    let is_date = summary.table.columns.iter().any(|column| column.name == *time && column.role == Role::Date);
    match duration {
        _ if !is_date => format!("{} units of {time:?}", rough(duration)),
        ..2.0 => format!("{} hours", rough(24.0 * duration)),
        ..730.0 => format!("{} days", rough(duration)),
        _ => format!("{} years", rough(duration / 365.25)),
    }
}

/// How the model continues its series.
pub fn describe_forecast(summary: &FitSummary) -> Option<String> {
    let forecast = summary.forecast.as_ref()?;
    let mut sentences = Vec::new();
    if !forecast.series_columns.is_empty() {
        let series_count = grouped(forecast.series_count);
        let columns = list(&forecast.series_columns);
        sentences.push(format!("Each of {series_count} series of {columns} has its own level and trend."));
    }
    sentences.push(format!("A row's weight halves every {}.", format_duration(summary, forecast.half_life)));
    sentences.push(match forecast.trend_fraction {
        ..0.005 => "The latest level is held, with no trend.".into(),
        0.995.. => "The trend continues undamped.".into(),
        fraction => format!(
            "The trend is damped, so {} of it is kept over {}.",
            percent(fraction),
            format_duration(summary, forecast.horizon)
        ),
    });
    if !forecast.holidays.is_empty() {
        sentences.push(format!("Days with their own effect: {}.", list(&forecast.holidays)));
    }
    Some(sentences.join(" "))
}
