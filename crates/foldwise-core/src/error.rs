//! What can go wrong in the engine.

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a fit or a prediction was refused. Rows and columns count from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("{input} contains {} at row {row}, column {column}", if value.is_nan() { "NaN" } else { "infinity" })]
    NotFinite { input: &'static str, row: usize, column: usize, value: f64 },
    #[error("sample_weight is negative ({value}) at row {row}")]
    NegativeWeight { row: usize, value: f64 },
    #[error("there are no rows to learn from: sample_weight is zero for all of them, or X is empty")]
    NoRows,
    #[error("y holds {value}, but {needs}")]
    BadTarget { value: f64, needs: &'static str },
    #[error("X or y holds values too large to square; divide them by a constant")]
    Overflow,
    #[error("{name} must be {needs}, not {value}")]
    BadSetting { name: &'static str, needs: &'static str, value: String },
    #[error("the {loss} loss does not support the {link} link")]
    UnsupportedLink { loss: &'static str, link: &'static str },
    #[error("{solver} does not support the {loss} loss, which is not twice differentiable")]
    UnsupportedLoss { loss: &'static str, solver: &'static str },
    #[error(
        "the identity link needs positive predictions under this loss, but no initial coefficients with positive \
         predictions on all rows were found; fit an intercept or use the log link"
    )]
    NoFeasibleStart,
    #[error("{0}")]
    Shape(String),
    #[error("{width} columns are more than the {limit} that {method} can take")]
    TooWide { width: usize, limit: usize, method: &'static str },
    #[error("the {0} did not converge")]
    Decomposition(&'static str),
    #[error("a component has no positive definite covariance, as when it collapses on a point; raise reg_covar")]
    Collapsed,
    #[error("no row has a label to learn from")]
    NoLabels,
    #[error("row {row} has the action {action}, but actions must be below {actions}")]
    UnknownAction { row: usize, action: usize, actions: usize },
    #[error("the action {action} was never taken, so nothing shows what it is worth")]
    UntriedAction { action: usize },
    #[error("X contains {value} at row {row}, column {column}; expected a level index (an integer >= 0) or NaN")]
    InvalidLevel { row: usize, column: usize, value: f64 },
    #[error("row {row} of X is too large for the network's f32 arithmetic; scale the features")]
    SinglePrecisionOverflow { row: usize },
    #[error(
        "training diverged in epoch {epoch}: the loss or a gradient overflowed. Scale X and y, or lower the learning rate"
    )]
    Diverged { epoch: usize },
    #[error("cancelled")]
    Cancelled,
    /// A failure of the file or cluster that holds the rows.
    #[error(transparent)]
    Driver(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Refuses the setting `name` unless `holds`.
    pub fn unless(holds: bool, name: &'static str, needs: &'static str, value: impl ToString) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::BadSetting { name, needs, value: value.to_string() }) }
    }
}
