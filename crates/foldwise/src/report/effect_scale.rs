//! Effects as people read them: in the target's units, or under a link as relative changes.

use std::f64::consts::LN_10;

use foldwise_core::loss::Link;

use super::axis::Axis;
use crate::model::FitSummary;
use crate::wording::{format_amount, format_signed_percent, format_value, rough};

/// Under a log link, a multiplier up to this, or down to its reciprocal, is shown as a percent change.
const MAX_PERCENT_MULTIPLIER: f64 = 9.9;
/// Above this multiplier, the rise and the fall are too unequal to share one percentage.
const MAX_SYMMETRIC_MULTIPLIER: f64 = 1.5;

/// Converts a term of the raw prediction for display.
pub struct EffectScale {
    link: Link,
    target: String,
}

/// Such as "×1.05", "×0.25", "×1,200" or "×10⁷".
fn format_multiplier(logarithm: f64) -> String {
    let text = match logarithm / LN_10 {
        -0.3..0.3 => format_value((100.0 * logarithm.exp()).round() / 100.0),
        -3.5..0.0 => format_value(rough(logarithm.exp()).parse().unwrap_or(0.0)),
        0.0..5.5 => rough((1e3 * logarithm.exp()).round() / 1e3),
        exponent => {
            let to_superscript = |character: char| match character.to_digit(10) {
                Some(digit) => ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'][digit as usize],
                None => '⁻',
            };
            "10".chars().chain((exponent.round() as i32).to_string().chars().map(to_superscript)).collect()
        }
    };
    format!("×{text}")
}

impl EffectScale {
    pub fn new(summary: &FitSummary) -> Self {
        Self { link: summary.chosen.objective.link, target: summary.target.clone() }
    }

    pub fn is_multiplicative(&self) -> bool {
        self.link != Link::Identity
    }

    /// What an effect changes, such as "price", "the odds" or "the odds of fraud".
    pub fn describe_quantity(&self, class: Option<&String>) -> String {
        match (self.link, class) {
            (Link::Identity | Link::Log, _) => self.target.clone(),
            (Link::Logit | Link::Softmax, Some(class)) => format!("the odds of {class}"),
            (Link::Logit | Link::Softmax, None) => "the odds".into(),
        }
    }

    /// Such as "+1,200", "-35%" or "×4.0".
    pub fn format_effect(&self, value: f64) -> String {
        match self.link {
            Link::Identity if value > 0.0 => format!("+{}", rough(value)),
            Link::Identity => rough(value),
            Link::Log if value.abs() <= MAX_PERCENT_MULTIPLIER.ln() => format_signed_percent(value.exp_m1()),
            Link::Log | Link::Logit | Link::Softmax => format_multiplier(value),
        }
    }

    /// A standard deviation, such as "1,234", "±12%" or "×4.0".
    pub fn format_size(&self, size: f64) -> String {
        match self.link {
            Link::Identity => format_amount(size),
            Link::Log if size <= MAX_SYMMETRIC_MULTIPLIER.ln() => self.format_effect(size).replace('+', "±"),
            Link::Log | Link::Logit | Link::Softmax => format_multiplier(size),
        }
    }

    /// An axis of raw effects over `range`, whose ticks are round changes.
    pub fn build_axis(&self, class: Option<&String>, range: [f64; 2]) -> Axis {
        let title = format!("change in {}", self.describe_quantity(class));
        match self.is_multiplicative() {
            true => Axis::for_log_multipliers(&title, range, |value| self.format_effect(value)),
            false => Axis::exact(&title, range),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_are_percent_changes_or_multipliers() {
        let format_all = |link| {
            let scale = EffectScale { link, target: "y".into() };
            [1.0, 1.05, 0.8, 0.1, 4.0, 1200.0, 1e-7].map(|multiplier: f64| scale.format_effect(multiplier.ln()))
        };
        assert_eq!(format_all(Link::Log), ["0%", "+5%", "-20%", "×0.1", "+300%", "×1,200", "×10⁻⁷"]);
        assert_eq!(format_all(Link::Logit), ["×1", "×1.05", "×0.8", "×0.1", "×4", "×1,200", "×10⁻⁷"]);
    }
}
