//! Running the engine without the GIL, and raising its errors.

use foldwise_core::{Error, Stop, pool};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

/// Below this many operations, handing work to another thread takes a noticeable share of its time.
const FEWEST_WATCHED_OPERATIONS: usize = 200_000;

/// Below this many, work ends too soon for anyone to interrupt it.
const FEWEST_INTERRUPTED_OPERATIONS: usize = 50_000_000;

/// The exception for an error of the engine.
pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        Error::Driver(cause) => {
            cause.downcast::<PyErr>().map_or_else(|other| PyValueError::new_err(other.to_string()), |raised| *raised)
        }
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// Runs `work` on foldwise's threads without the GIL. If a signal handler raises, as Ctrl-C's does, the work is
/// cancelled and that exception is the result.
pub fn watched<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    let mut signals = Ok(());
    let result = py.detach(|| {
        pool::watch(work, |_| {
            signals = Python::attach(|py| py.check_signals());
            signals.is_ok()
        })
    });
    signals.map(|()| result)
}

/// Runs `work`, which takes very roughly `operations` steps: as [`watched`] does or, if they are few, on this thread.
pub fn run<R: Send>(py: Python<'_>, operations: usize, work: impl FnOnce() -> Result<R, Error> + Send) -> PyResult<R> {
    if operations < FEWEST_WATCHED_OPERATIONS { py.detach(work) } else { watched(py, work)? }.map_err(raise)
}

/// As [`run`], for one reading of the rows in which this thread takes its share.
pub fn run_shared<R: Send>(
    py: Python<'_>,
    operations: usize,
    work: impl FnOnce() -> Result<R, Error> + Send,
) -> PyResult<R> {
    run(py, if operations < FEWEST_INTERRUPTED_OPERATIONS { 0 } else { operations }, work)
}

/// The steps that an iterative fit took, and its remaining gap unless it converged.
pub fn outcome(stop: Stop) -> (u32, Option<f64>) {
    match stop {
        Stop::Converged { steps } => (steps, None),
        Stop::StepLimit { steps, gap } | Stop::Stalled { steps, gap } => (steps, Some(gap)),
    }
}

/// Sets the number of threads for later calls. None means FOLDWISE_THREADS, OMP_NUM_THREADS, or else one per core.
///
/// Examples
/// --------
/// >>> foldwise.set_threads(1)
/// >>> foldwise.set_threads(None)
#[pyfunction]
pub fn set_threads(threads: Option<std::num::NonZeroUsize>) {
    pool::set_threads(threads.map(usize::from));
}
