//! Options given by name, as another language's keyword arguments are.

use clap::{Args, Command};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Reads a JSON object as the command reads its flags, with the same checks and messages. `{"test_fraction": 0.3}`
/// stands for `--test-fraction 0.3`, `true` for a flag, a list for a repeated option and `null` for the default.
pub fn parse_keywords<O: Args>(json: &str) -> Result<O> {
    let keywords: Map<String, Value> = serde_json::from_str(json).map_err(|cause| Error::Options(cause.to_string()))?;
    let command = O::augment_args(Command::new("foldwise").no_binary_name(true).disable_help_flag(true));
    let mut words = Vec::new();
    for (name, value) in &keywords {
        let flag = name.replace('_', "-");
        let known = command.get_arguments().find(|argument| argument.get_long() == Some(&flag));
        let is_switch = known.is_some_and(|argument| !argument.get_action().takes_values());
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Null if known.is_some() => {}
                Value::Bool(on) if is_switch => words.extend(on.then(|| format!("--{flag}"))),
                Value::String(text) => words.push(format!("--{flag}={text}")),
                other => words.push(format!("--{flag}={other}")),
            }
        }
    }
    command.try_get_matches_from(words).and_then(|matches| O::from_arg_matches(&matches)).map_err(|usage| {
        let text = usage.to_string();
        let message = text.split("\nUsage:").next().unwrap_or_default().trim_start_matches("error: ");
        Error::Options(message.split_whitespace().collect::<Vec<_>>().join(" "))
    })
}
