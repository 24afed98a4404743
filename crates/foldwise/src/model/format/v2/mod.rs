//! The schema of format 2. Any change here that affects predictions needs a new format.

mod component;
mod learner;
mod network;
mod statistics;
mod trees;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{Learner, Summary};
use learner::StoredLearner;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document<Model, Description> {
    format: u32,
    /// The version of foldwise that wrote the file.
    writer: String,
    model: Model,
    summary: Option<Description>,
}

pub fn write_document(learner: &Learner, summary: Option<&Summary>) -> String {
    let document =
        Document { format: 2, writer: env!("CARGO_PKG_VERSION").into(), model: StoredLearner::from(learner), summary };
    serde_json::to_string(&document).expect("a model has only maps with string keys")
}

pub fn read_document(bytes: &[u8]) -> Result<(Learner, Option<Summary>), String> {
    let document: Document<&RawValue, &RawValue> = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
    let add_writer = |cause: String| format!("{cause} (written by foldwise {:?})", document.writer);
    // Ignoring a field of the predictive part could change the predictions, at any depth.
    let mut unknown_field = None;
    let mut deserializer = serde_json::Deserializer::from_str(document.model.get());
    let stored: StoredLearner = serde_ignored::deserialize(&mut deserializer, |path| {
        unknown_field.get_or_insert_with(|| path.to_string().replace("?.", ""));
    })
    .map_err(|cause| add_writer(cause.to_string()))?;
    if let Some(path) = unknown_field {
        return Err(add_writer(format!("unknown field `{path}`")));
    }
    let summary = document.summary.and_then(|summary| serde_json::from_str(summary.get()).ok());
    Ok((stored.restore()?, summary))
}
