//! The model file: one JSON document. Format 2 is written, and format 1 is converted on load.

mod packed;
mod v1;
mod v2;

use serde::Deserialize;

use super::{Learner, Summary};

/// The format that this release writes. It reads this and every earlier one.
pub const FORMAT: u32 = 2;

#[derive(Deserialize)]
struct Header {
    format: u64,
}

fn describe_invalid(cause: impl std::fmt::Display) -> String {
    format!("invalid model file: {cause}. Restore the damaged file, or fit the model again.")
}

/// Parses and validates a model file. The error is a message.
pub(super) fn read_model(bytes: &[u8]) -> Result<(Learner, Option<Summary>), String> {
    let header: Header = serde_json::from_slice(bytes).map_err(|cause| match () {
        () if bytes.trim_ascii().is_empty() => describe_invalid("it is empty"),
        () if cause.is_eof() => describe_invalid("it is cut short"),
        () if bytes.starts_with(b"{\"format\"") => describe_invalid(cause),
        () => "this is not a foldwise model file. The model comes first, and then the table.".to_owned(),
    })?;
    let (learner, summary) = match header.format {
        0 => Err("there is no format 0".to_owned()),
        1 => v1::read_document(bytes),
        2 => v2::read_document(bytes),
        newer => {
            return Err(format!(
                "the model has format {newer}, from a newer foldwise; this one reads up to format {FORMAT}. Upgrade foldwise."
            ));
        }
    }
    .map_err(describe_invalid)?;
    learner.as_table_predictor().validate().map_err(describe_invalid)?;
    Ok((learner, summary))
}

pub(super) fn write_model(learner: &Learner, summary: Option<&Summary>) -> String {
    v2::write_document(learner, summary) + "\n"
}
