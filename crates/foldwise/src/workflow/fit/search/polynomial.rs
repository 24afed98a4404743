//! The polynomial stage.

use super::{Proposals, SearchHistory, SearchStage, to_proposals};
use crate::workflow::fit::capacity::Capacity;
use crate::workflow::fit::gam::GamCandidate;
use crate::workflow::fit::gam::parametric::build_polynomial_spec;
use crate::workflow::fit::validation::TrainingData;
use crate::{Error, Result};

/// An odd function gains nothing from an even degree, so the stage goes on this far past the selected one.
const MAX_REJECTED_DEGREES: usize = 3;

/// Proposes the requested degree, or one higher degree per round.
pub struct PolynomialStage;

impl SearchStage for PolynomialStage {
    fn get_progress_label(&self) -> &'static str {
        "fitting polynomials"
    }

    fn propose_candidates(&self, data: &TrainingData<'_>, history: &SearchHistory, round: usize) -> Result<Proposals> {
        let budget = data.config.budget;
        let is_improving = round <= history.selected_index + MAX_REJECTED_DEGREES;
        let degree = match data.config.capacity {
            Capacity::Poly(Some(degree)) if round == 0 => degree,
            Capacity::Poly(None) if round < budget.max_polynomial_degree && is_improving => round + 1,
            _ => return Ok(Vec::new()),
        };
        let spec = build_polynomial_spec(data, degree);
        if spec.is_none() && round == 0 {
            return Err(Error::Options(format!(
                "a polynomial of degree {degree} in these columns has more than {} terms, which is the limit. \
                 Lower the degree, or try `--features splines`.",
                budget.max_polynomial_features
            )));
        }
        let previous = round.checked_sub(1).and_then(|index| history.get_gam(index));
        let larger = spec.filter(|spec| previous.is_none_or(|gam| spec.terms().len() > gam.spec.terms().len()));
        Ok(to_proposals(larger.map(|spec| GamCandidate::new(spec, data))))
    }
}
