//! Renders a summary: as sentences, as the object of `--json`, and as one offline HTML page with no script.
//!
//! A file for each command turns its summary into a `Page` of answers and figures, which the templates lay out.

mod axis;
mod blend;
mod checks;
pub(crate) mod constraints;
mod curves;
mod density;
pub(crate) mod drift;
pub(crate) mod effect_scale;
mod effects;
pub(crate) mod escape;
mod evaluation;
mod figure;
pub(crate) mod findings;
mod fit;
pub(crate) mod fit_text;
pub(crate) mod forecast;
mod grid;
mod json;
mod map;
mod other_learning;
mod page;
mod plot;
pub(crate) mod scores;
mod structure;
pub(crate) mod structure_text;
pub(crate) mod words;

use std::path::Path;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Output, State, Value, context, escape_formatter};

pub use json::{render_evaluation_json, render_json};

use crate::Result;
use crate::model::{Evaluation, Summary};
use crate::table::replace_file;
use escape::escape_controls;
use page::Page;
use words::abridge;

/// Their names end in `.html`, which makes minijinja escape every value.
const TEMPLATES: [(&str, &str); 3] = [
    ("page.html", include_str!("templates/page.html")),
    ("figures.html", include_str!("templates/figures.html")),
    ("style.html", include_str!("templates/style.css")),
];

/// The report, as a whole HTML document.
pub fn render_html(summary: &Summary) -> String {
    let page = match summary {
        Summary::Fit(summary) => fit::page(summary),
        Summary::Cluster(summary) => structure::cluster(summary),
        Summary::Reduce(summary) => structure::reduce(summary),
        Summary::Density(summary) => density::page(summary),
        Summary::Denoise(summary) => structure::denoise(summary),
        Summary::Impute(summary) => other_learning::impute(summary),
        Summary::Policy(summary) => other_learning::policy(summary),
    };
    render(&page).expect("the templates suit every page")
}

/// The report of `evaluate`, as a whole HTML document.
pub fn render_evaluation_html(evaluation: &Evaluation) -> String {
    render(&evaluation::build_page(evaluation)).expect("the templates suit every page")
}

/// Writes the report of `evaluate` atomically.
pub fn save_evaluation_html(evaluation: &Evaluation, path: impl AsRef<Path>) -> Result<()> {
    replace_file(path.as_ref(), |file| file.write_all(render_evaluation_html(evaluation).as_bytes()))
}

/// Writes the report atomically.
pub fn save_html(summary: &Summary, path: impl AsRef<Path>) -> Result<()> {
    replace_file(path.as_ref(), |file| file.write_all(render_html(summary).as_bytes()))
}

/// Writes every value of a page, with its control characters and its markup escaped.
fn format_value(output: &mut Output, state: &mut State, value: &Value) -> Result<(), minijinja::Error> {
    match value.as_str() {
        // A safe string is a macro's output, whose values have already passed through here.
        Some(text) if !value.is_safe() => escape_formatter(output, state, &escape_controls(text).into()),
        _ => escape_formatter(output, state, value),
    }
}

fn render(page: &Page) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_formatter(format_value);
    environment.add_filter("abridge", |text: &str, letters: usize| abridge(text, letters));
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    environment
        .get_template("page.html")?
        .render(context! { page => Serde(page), version => env!("CARGO_PKG_VERSION") })
}
