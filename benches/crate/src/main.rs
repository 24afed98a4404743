//! Times foldwise-core beside linfa and smartcore, all without BLAS, on the jobs that they share.
//!
//! `cargo run --release --manifest-path benches/crate/Cargo.toml [JOB...]`
//!
//! Every side minimises the same objective at its default tolerance, from rows already in its own matrix type.
//! The losses are that objective on the training rows, all worked out by the same code.
//! Poisson regression is left out: smartcore has none, and linfa's stops short of the minimum or does not return.

mod data;
mod with_foldwise;
mod with_linfa;
mod with_smartcore;

use std::error::Error;
use std::hint::black_box;
use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use data::{Data, Found, Job};

const SHAPES: [(usize, usize); 4] = [(200, 8), (200_000, 3), (50_000, 37), (300, 1000)];
const TOO_SLOW: &str = "skipped: too slow";

type Outcome = Result<Run, Box<dyn Error>>;

struct Run {
    /// To fit, and to predict or transform.
    seconds: [f64; 2],
    found: Found,
}

/// The result of `work`, and its shortest time over as many calls as begin within 50 ms.
fn timed<T>(work: impl Fn() -> T) -> (T, f64) {
    let (first, mut best) = (Instant::now(), Duration::MAX);
    loop {
        let start = Instant::now();
        let result = black_box(work());
        best = best.min(start.elapsed());
        if first.elapsed().as_millis() >= 50 {
            return (result, best.as_secs_f64());
        }
    }
}

/// Times `fit` and `apply`. `read` puts their results in the form that all sides share.
fn run<Model, Output, Failure: Error + 'static>(
    fit: impl Fn() -> Result<Model, Failure>,
    apply: impl Fn(&Model) -> Output,
    read: impl Fn(&Model, Output) -> Found,
) -> Outcome {
    let (model, fitting) = timed(fit);
    let model = model?;
    let (output, applying) = timed(|| apply(&model));
    Ok(Run { seconds: [fitting, applying], found: read(&model, output) })
}

fn main() -> Result<(), Box<dyn Error>> {
    let wanted: Vec<String> = std::env::args().skip(1).map(|name| name.to_lowercase()).collect();
    let is_wanted = |job: &Job| wanted.is_empty() || wanted.contains(&format!("{job:?}").to_lowercase());
    let (steps, mut leads) = (["fit", "apply"], [Vec::new(), Vec::new()]);
    println!("{:31}{:>14}{:>14}{:>14}{:>9}   losses, in the same order", "", "foldwise", "linfa", "smartcore", "lead");
    for job in Job::ALL.into_iter().filter(is_wanted) {
        // Full covariances need more rows than columns.
        for (rows, width) in SHAPES.into_iter().filter(|(rows, width)| job != Job::Mixture || rows > width) {
            let data = Data::new(job, rows, width);
            let peer = |race: fn(&Data) -> Outcome| catch_unwind(|| race(&data)).unwrap_or(Err("panicked".into()));
            let runs = [Ok(with_foldwise::race(&data)?), peer(with_linfa::race), peer(with_smartcore::race)];
            let losses = runs.each_ref().map(|run| match run {
                Ok(run) => format!("{:.7}", data.loss(&run.found)),
                Err(error) => format!("({:.40})", error.to_string()),
            });
            for (step, name) in steps.iter().enumerate() {
                let seconds = runs.each_ref().map(|run| run.as_ref().ok().map(|run| run.seconds[step]));
                let fastest_peer = seconds[1..].iter().flatten().copied().reduce(f64::min);
                let lead = fastest_peer.zip(seconds[0]).map(|(peer, ours)| peer / ours);
                leads[step].extend(lead);
                let cell = |time: Option<f64>| time.map_or("-".into(), |time| format!("{:.4} ms", 1e3 * time));
                println!(
                    "{:13}{:>11} {name:6}{}{:>9}   {}",
                    format!("{job:?}"),
                    format!("{rows} x {width}"),
                    seconds.map(|time| format!("{:>14}", cell(time))).concat(),
                    lead.map_or("-".into(), |lead| format!("{lead:.1}x")),
                    if step == 0 { losses.join("  ") } else { String::new() },
                );
            }
        }
    }
    for (name, mut leads) in steps.iter().zip(leads).filter(|(_, leads)| !leads.is_empty()) {
        leads.sort_by(f64::total_cmp);
        let median = leads[(leads.len() - 1) / 2].midpoint(leads[leads.len() / 2]);
        println!("{name}: median lead {median:.1}x over {} cases, least {:.2}x", leads.len(), leads[0]);
    }
    Ok(())
}
