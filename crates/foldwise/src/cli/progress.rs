//! A spinner for work that takes a while.

use std::time::Duration;

use foldwise_core::pool;
use indicatif::{ProgressBar, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);

/// Runs `work`, and if `shown` says what it is doing after half a second. Only a terminal sees this.
pub fn showing<R: Send>(shown: bool, work: impl FnOnce() -> R + Send) -> R {
    let spinner = if shown { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    spinner.set_style(ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("the template is valid"));
    let result = pool::watch(work, |stage| {
        if spinner.elapsed() > PATIENCE {
            spinner.set_message(stage.to_owned());
            spinner.tick();
        }
        true
    });
    spinner.finish_and_clear();
    result
}
