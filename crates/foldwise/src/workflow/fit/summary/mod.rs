//! The saved model's terms, in forms that people read.

mod bands;
mod coefficients;
mod effects;
mod maps;
mod rating;
mod standard_errors;
mod surrogate;
mod terms;
mod text_terms;

pub use coefficients::list_coefficients;
pub use standard_errors::ErrorAssumptions;
pub use terms::{TermSummary, summarise_terms};

use crate::data::Variable;

/// The class whose log odds `output` is, or `None` in a regression.
fn get_output_class(target: &Variable, output: usize) -> Option<String> {
    target.level_names().into_iter().nth(output + usize::from(target.level_count() == Some(2)))
}
