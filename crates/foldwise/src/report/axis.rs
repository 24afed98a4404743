//! Scales, and their ticks at round values.

use std::f64::consts::LN_10;

use serde::Serialize;

use super::words::abridge;
use crate::table::format_date;
use crate::wording::separate_thousands;

const TICKS: f64 = 5.0;
const MARGIN: f64 = 0.04;
const LONGEST_LEVEL: usize = 16;
const DAYS_PER_YEAR: f64 = 365.2425;

/// Maps values to places, which run from 0 to 100.
#[derive(Serialize)]
pub struct Axis {
    title: String,
    ticks: Vec<(f64, String)>,
    /// Whether the ticks are names, which stand upright under a plot.
    named: bool,
    #[serde(skip)]
    range: (f64, f64),
    #[serde(skip)]
    logarithmic: bool,
}

/// The least and greatest finite values, moved apart if they are equal.
pub fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let finite = values.into_iter().filter(|value| value.abs() < f64::MAX / 4.0);
    match finite.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value))) {
        (low, high) if low > high => (0.0, 1.0),
        (low, high) if high - low <= 1e-12 * high.abs() + 1e-300 => (low, low + (0.1 * low.abs()).max(1.0)),
        range => range,
    }
}

fn widened((low, high): (f64, f64)) -> (f64, f64) {
    (low - MARGIN * (high - low), high + MARGIN * (high - low))
}

/// 1, 2 or 5 times a power of ten, and at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least * (1.0 - 1e-9)).unwrap_or(10.0)
}

fn multiples(step: f64, (low, high): (f64, f64)) -> impl Iterator<Item = f64> {
    let first = (low / step - 1e-9).ceil();
    (0..20).map(move |index| (first + f64::from(index)) * step).take_while(move |&value| value <= high + 1e-9 * step)
}

/// A tick with just the digits that tell it from one that is `step` away.
fn tick_label(value: f64, step: f64) -> String {
    let (magnitude, precision) = (value.abs().log10().floor(), (step.log10() + 1e-9).floor());
    let in_units =
        |power: f64, suffix| format!("{:.*}{suffix}", (power - precision).max(0.0) as usize, value / 10f64.powf(power));
    match magnitude {
        _ if value == 0.0 => "0".into(),
        ..-4.0 | 15.0.. => format!("{value:.*e}", (magnitude - precision).max(0.0) as usize),
        12.0.. if precision >= 10.0 => in_units(12.0, "T"),
        9.0.. if precision >= 7.0 => in_units(9.0, "B"),
        6.0.. if precision >= 4.0 => in_units(6.0, "M"),
        4.0.. if precision >= 3.0 => in_units(3.0, "k"),
        4.0.. => separate_thousands(&in_units(0.0, "")),
        _ => in_units(0.0, ""),
    }
}

impl Axis {
    fn over(title: &str, range: (f64, f64)) -> Self {
        Self { title: title.into(), ticks: Vec::new(), named: false, range, logarithmic: false }
    }

    fn with_ticks(mut self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        self.ticks = ticks.into_iter().map(|(value, label)| (self.place(value), label)).collect();
        self
    }

    fn stepping(title: &str, range: (f64, f64), least_step: f64) -> Self {
        let step = round_step(((range.1 - range.0) / TICKS).max(least_step));
        Self::over(title, range).with_ticks(multiples(step, range).map(|value| (value, tick_label(value, step))))
    }

    /// Ends at the least and the greatest of the values.
    pub fn exact(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::stepping(title, extent(values), 0.0)
    }

    /// Leaves some room around the values.
    pub fn linear(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::stepping(title, widened(extent(values)), 0.0)
    }

    /// Has ticks at whole numbers only.
    pub fn whole(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::stepping(title, widened(extent(values)), 1.0)
    }

    /// Logarithmic if the values are positive and span a factor of 20, and otherwise linear.
    pub fn fitting(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        if low <= 0.0 || high < 20.0 * low {
            return Self::linear(title, [low, high]);
        }
        let range = widened((low.log10(), high.log10()));
        let step = ((range.1 - range.0) / TICKS).ceil();
        let factors = if range.1 - range.0 < 2.5 { &[1.0, 3.0][..] } else { &[1.0] };
        let powers = multiples(step, (range.0 - 1.0, range.1)).map(|exponent| 10f64.powf(exponent));
        let values = powers.flat_map(|power| factors.iter().map(move |factor| factor * power));
        let ticks = values.filter(|value| (range.0..=range.1).contains(&value.log10()));
        Self { logarithmic: true, ..Self::over(&format!("{title} (log scale)"), range) }
            .with_ticks(ticks.map(|value| (value, tick_label(value, value))))
    }

    /// For logarithms of multipliers, with ticks at round changes. `format_tick` takes a logarithm.
    pub fn for_log_multipliers(title: &str, values: [f64; 2], format_tick: impl Fn(f64) -> String) -> Self {
        let range = extent(values);
        let mut ticks: Vec<f64> = match range.1 - range.0 {
            ..1.3 => {
                let changes = (range.0.exp_m1(), range.1.exp_m1());
                multiples(round_step((changes.1 - changes.0) / (1.5 * TICKS)), changes).map(f64::ln_1p).collect()
            }
            ..2.2 => [0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0].map(f64::ln).into(),
            ..5.0 => [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0].map(f64::ln).into(),
            span => multiples(LN_10 * (span / LN_10 / TICKS).ceil(), range).collect(),
        };
        ticks.retain(|tick| (range.0..=range.1).contains(tick));
        Self::over(title, range).with_ticks(ticks.into_iter().map(|tick| (tick, format_tick(tick))))
    }

    /// For days since 1970.
    pub fn dates(title: &str, days: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(days);
        let (axis, month) = (Self::over(title, (low, high)), DAYS_PER_YEAR / 12.0);
        let (step, letters) = match (high - low) / 3.0 {
            least if least > 6.0 * month => {
                (DAYS_PER_YEAR * round_step((least / DAYS_PER_YEAR / 1.5).max(1.0)), "2025".len())
            }
            least if least > 20.0 => (month * (least / month).ceil(), "2025-12".len()),
            least if least > 0.5 => (least.ceil(), "2025-12-31".len()),
            least => ((1.5 * least * 24.0).ceil() / 24.0, "2025-12-31 23:00".len()),
        };
        // Months and years of average length start within days of the real ones.
        let label = |days: f64| {
            format_date(days + step / 10.0 * f64::from(letters < 10) + 1e-7).chars().take(letters).collect()
        };
        axis.with_ticks(multiples(step, (low, high)).map(|days| (days, label(days))))
    }

    /// A cell of width 1 for each name, starting from 0. Empty names get no tick.
    pub fn cells(title: &str, names: &[String]) -> Self {
        let ticks = names.iter().enumerate().filter(|(_, name)| !name.is_empty());
        Self { named: names.iter().any(|name| name.len() > 2), ..Self::over(title, (0.0, names.len().max(1) as f64)) }
            .with_ticks(ticks.map(|(index, name)| (index as f64 + 0.5, abridge(name, LONGEST_LEVEL))))
    }

    /// The same scale without ticks, where its numbers mean nothing to a reader.
    pub fn bare(self) -> Self {
        self.with_ticks([])
    }

    /// Where a value stands, to a tenth. Values far outside the range stay near enough to be drawn.
    pub fn place(&self, value: f64) -> f64 {
        let value = if self.logarithmic { value.log10() } else { value };
        let share = (value - self.range.0) / (self.range.1 - self.range.0);
        if share.is_nan() { 0.0 } else { (1000.0 * share.clamp(-9.0, 9.0)).round() / 10.0 + 0.0 }
    }
}
