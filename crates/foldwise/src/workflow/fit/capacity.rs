//! The values of `--features`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_DEGREE: usize = 20;

/// The families that a blend may have. Parse one as a [`Capacity`], such as `"additive,trees"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FamilySet {
    pub(super) additive: bool,
    pub(super) trees: bool,
    pub(super) network: bool,
    pub(super) text: bool,
}

impl FamilySet {
    pub(super) const ALL: Self = Self { additive: true, trees: true, network: true, text: true };
    pub(super) const ADDITIVE: Self = Self { additive: true, trees: false, network: false, text: false };
    const NAMES: [&str; 4] = ["additive", "trees", "network", "text"];

    pub(super) fn is_text_only(self) -> bool {
        self.list_names() == ["text"]
    }

    fn parse_list(list: &str) -> Option<Self> {
        let names: Vec<&str> = list.split(',').map(str::trim).collect();
        let [additive, trees, network, text] = Self::NAMES.map(|name| names.contains(&name));
        names.iter().all(|name| Self::NAMES.contains(name)).then_some(Self { additive, trees, network, text })
    }

    fn list_names(self) -> Vec<&'static str> {
        let flags = [self.additive, self.trees, self.network, self.text];
        Self::NAMES.into_iter().zip(flags).filter_map(|(name, is_included)| is_included.then_some(name)).collect()
    }
}

/// The values of `--features`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Capacity {
    /// Every family of model.
    #[default]
    Auto,
    /// Linear terms, then splines, interactions and kernel features, for as long as the validation loss falls.
    Additive,
    /// A slope for each number and an effect for each level.
    Linear,
    /// A polynomial in the numbers, of this degree or of a chosen one.
    Poly(Option<usize>),
    /// A spline for each number.
    Splines,
    /// Splines, and interactions of two or three columns.
    Pairs,
    /// Those, and an RBF kernel expansion in the strongest columns.
    Kernel,
    /// A blend of these families.
    Families(FamilySet),
}

impl Capacity {
    /// Whether the search chooses among the capacities.
    pub(super) fn is_searched(self) -> bool {
        matches!(self, Self::Auto | Self::Additive | Self::Families(_))
    }

    /// Whether the features are fixed in advance, and share one penalty.
    pub(super) fn is_parametric(self) -> bool {
        matches!(self, Self::Linear | Self::Poly(_))
    }

    /// Whether it has a model that can be held monotone in a column.
    pub(super) fn supports_constraints(self) -> bool {
        match self {
            Self::Poly(_) => false,
            Self::Families(families) => families.additive || families.trees,
            Self::Auto | Self::Additive | Self::Linear | Self::Splines | Self::Pairs | Self::Kernel => true,
        }
    }

    const NAMES: [(&str, Self); 7] = [
        ("auto", Self::Auto),
        ("additive", Self::Additive),
        ("linear", Self::Linear),
        ("poly", Self::Poly(None)),
        ("splines", Self::Splines),
        ("pairs", Self::Pairs),
        ("kernel", Self::Kernel),
    ];
}

impl fmt::Display for Capacity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Poly(Some(degree)) => write!(formatter, "poly:{degree}"),
            Self::Families(families) => formatter.write_str(&families.list_names().join(",")),
            _ => formatter.write_str(Self::NAMES.iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Capacity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let degree = text
            .strip_prefix("poly:")
            .and_then(|degree| degree.parse().ok())
            .filter(|degree| (1..=MAX_DEGREE).contains(degree));
        let named = Self::NAMES.iter().find(|(name, _)| *name == text).map(|(_, kind)| *kind);
        named.or(degree.map(|degree| Self::Poly(Some(degree)))).or(FamilySet::parse_list(text).map(Self::Families)).ok_or_else(|| {
            format!("`--features` must be auto, linear, poly, poly:1 to poly:{MAX_DEGREE}, splines, pairs, kernel, or any of additive, trees, network and text joined by commas, not {text:?}")
        })
    }
}

impl From<Capacity> for String {
    fn from(capacity: Capacity) -> Self {
        capacity.to_string()
    }
}

impl TryFrom<String> for Capacity {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
