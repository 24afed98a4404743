//! Summaries as text for a terminal. Styles are dropped on the way out where they are not wanted.

mod fit;
mod impute;
mod layout;
mod policy;
mod structure;
mod table;

pub use fit::evaluation;
pub use table::{inspection, notes};

use crate::Error;
use crate::model::Summary;
use crate::report::escape::escape_controls;

pub fn summary(summary: &Summary) -> String {
    match summary {
        Summary::Fit(fit) => fit::fit(fit),
        Summary::Cluster(found) => structure::cluster(found),
        Summary::Reduce(found) => structure::reduce(found),
        Summary::Density(found) => structure::density(found),
        Summary::Denoise(found) => structure::denoise(found),
        Summary::Impute(imputed) => impute::impute(imputed),
        Summary::Policy(policy) => policy::policy(policy),
    }
}

/// A summary as the command prints it, without styles.
pub fn describe(of: &Summary) -> String {
    anstream::adapter::strip_str(&summary(of)).to_string()
}

pub fn error(error: &Error) -> String {
    format!("{} {}", layout::styled(layout::ALARM, "error:"), escape_controls(&error.to_string()))
}
