//! The values of `--cost`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The cost of missing one class. Missing any other class costs 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ClassCost {
    /// The class, as the table spells it.
    pub class: String,
    /// Finite and above 0.
    pub cost: f64,
}

impl fmt::Display for ClassCost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.class, self.cost)
    }
}

impl FromStr for ClassCost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A class may contain an equals sign, as "<=50K" does.
        let parts = text.rsplit_once('=').and_then(|(class, cost)| Some((class.into(), cost.trim().parse().ok()?)));
        let (class, cost) =
            parts.ok_or_else(|| format!("`--cost` must be a class and a number, such as fraud=20, not {text:?}"))?;
        Ok(Self { class, cost })
    }
}

impl From<ClassCost> for String {
    fn from(cost: ClassCost) -> Self {
        cost.to_string()
    }
}

impl TryFrom<String> for ClassCost {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
