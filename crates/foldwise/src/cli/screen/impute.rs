//! What `impute` filled, and how well.

use super::layout::{BOLD, CAUTION, columns, page, paragraph, section, short};
use super::table::overview;
use crate::model::ImputeSummary;
use crate::report::words;
use crate::wording::{count, list};

const SHOWN_COLUMNS: usize = 40;

pub fn impute(summary: &ImputeSummary) -> String {
    let filled = &summary.imputed;
    let header = words::IMPUTED.map(String::from).to_vec();
    let mut errors = columns(
        "lrlrrl",
        std::iter::once(header).chain(filled.iter().take(SHOWN_COLUMNS).map(|column| words::imputed(column, short))),
    );
    errors.extend(
        (filled.len() > SHOWN_COLUMNS)
            .then(|| format!("and {} more; `--json` lists all", filled.len() - SHOWN_COLUMNS)),
    );
    errors.extend(paragraph(
        "Errors are on known cells that were hidden in held-out rows; the baseline fills them with the mean or the \
         commonest level. If cells are missing because of what they held, the true errors are larger.",
    ));
    let left = format!(
        "{}: a wholly empty column, free text, an identifier or a tick box is not filled.",
        list(&summary.left_empty)
    );
    page([
        overview(&summary.table),
        section(BOLD, "Filled", [format!("{} in {}", count(summary.filled, "cell"), count(filled.len(), "column"))]),
        section(BOLD, "Errors", errors.into_iter().filter(|_| !filled.is_empty())),
        section(CAUTION, "Left", paragraph(&left).into_iter().filter(|_| !summary.left_empty.is_empty())),
    ])
}
