//! The options that all learning commands share.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::data::Source;
use crate::table::ReadOptions;

/// The options of every command that learns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct Shared {
    /// A column of weights; a weight of 2 counts the row twice
    #[cfg_attr(feature = "cli", arg(long, value_name = "COL"))]
    pub weight: Option<String>,
    /// The seed of every random choice
    #[cfg_attr(feature = "cli", arg(long, default_value_t = 0, value_name = "N"))]
    pub seed: u64,
    /// How the table is read.
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub read: ReadOptions,
}

impl Shared {
    /// How to read the table to learn from.
    pub fn reading(&self) -> ReadOptions {
        ReadOptions { weight_column: self.weight.clone(), ..self.read.clone() }
    }
}

/// The position of the column that an option names, if it names one.
pub(super) fn find_named(source: Source<'_>, name: Option<&String>) -> Result<Option<usize>> {
    name.map(|name| source.find(name)).transpose()
}

/// The command-line words for the options that differ from their defaults. `--memory` is left out, since it
/// changes no result.
pub fn command_words<O: Serialize + Default>(options: &O) -> Vec<String> {
    let [given, defaults] = [options, &O::default()].map(|options| serde_json::to_value(options).unwrap_or_default());
    let changed =
        given.as_object().into_iter().flatten().filter(|&(name, value)| *value != defaults[name] && name != "memory");
    let mut words = Vec::new();
    for (name, value) in changed {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            words.push(format!("--{}", name.replace('_', "-")));
            match value {
                Value::Bool(_) => {}
                Value::String(text) => words.push(text.clone()),
                other => words.push(other.to_string()),
            }
        }
    }
    words
}
