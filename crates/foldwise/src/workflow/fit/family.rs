//! The values of `--family`.

use std::fmt;
use std::str::FromStr;

use foldwise_core::loss::Loss;
use serde::{Deserialize, Serialize};

/// The power under which a pilot model is fitted, before the power is chosen.
const PILOT_TWEEDIE_POWER: f64 = 1.5;

/// The values of `--family`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum FamilyName {
    /// Squared error.
    Gaussian,
    /// For counts and other amounts of 0 or more.
    Poisson,
    /// For positive amounts whose errors grow with them.
    Gamma,
    /// For amounts that are often exactly 0, with this variance power or a chosen one.
    Tweedie(Option<f64>),
}

impl FamilyName {
    const NAMES: [(&str, Self); 4] = [
        ("gaussian", Self::Gaussian),
        ("poisson", Self::Poisson),
        ("gamma", Self::Gamma),
        ("tweedie", Self::Tweedie(None)),
    ];
}

impl From<FamilyName> for Loss {
    fn from(family: FamilyName) -> Self {
        match family {
            FamilyName::Gaussian => Self::Squared,
            FamilyName::Poisson | FamilyName::Tweedie(Some(1.0)) => Self::Poisson,
            FamilyName::Gamma | FamilyName::Tweedie(Some(2.0)) => Self::Gamma,
            FamilyName::Tweedie(power) => Self::Tweedie { power: power.unwrap_or(PILOT_TWEEDIE_POWER) },
        }
    }
}

impl fmt::Display for FamilyName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tweedie(Some(power)) => write!(formatter, "tweedie:{power}"),
            _ => {
                formatter.write_str(Self::NAMES.iter().find(|(_, family)| family == self).map_or("", |(name, _)| name))
            }
        }
    }
}

impl FromStr for FamilyName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let power = text.strip_prefix("tweedie:").and_then(|power| power.parse().ok());
        let named = Self::NAMES.iter().find(|(name, _)| *name == text).map(|(_, family)| *family);
        named.or(power.filter(|power| (1.0..=3.0).contains(power)).map(|power| Self::Tweedie(Some(power)))).ok_or_else(
            || format!("`--family` must be gaussian, poisson, gamma, tweedie, or tweedie:1 to tweedie:3, not {text:?}"),
        )
    }
}

impl From<FamilyName> for String {
    fn from(family: FamilyName) -> Self {
        family.to_string()
    }
}

impl TryFrom<String> for FamilyName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
