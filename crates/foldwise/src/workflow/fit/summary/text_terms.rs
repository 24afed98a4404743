//! The words that move a text model's prediction most.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::get_output_class;
use crate::Result;
use crate::data::{Frame, Variable};
use crate::features::text::{iter_words, normalize_text};
use crate::model::{Component, ComponentSum, InfluentialTerm, TextEffect};

/// A word is shown only if this many distinct texts have it, so that it discloses none of them.
const MIN_TEXT_COUNT: usize = 10;
const MAX_TERM_COUNT: usize = 20;

/// For each text variable, the words of `rows` that move the raw prediction most.
pub fn list_text_effects(
    variables: &[Variable],
    target: &Variable,
    sum: &ComponentSum,
    rows: &Frame<'_>,
) -> Result<Vec<TextEffect>> {
    let mut sums: BTreeMap<usize, ComponentSum> = BTreeMap::new();
    for component in &sum.components {
        if let Component::Text(term) = component {
            let empty = || ComponentSum { intercepts: vec![0.0; sum.output_count()], components: Vec::new() };
            sums.entry(term.variable).or_insert_with(empty).components.push(component.clone());
        }
    }
    let describe = |(variable, sum): (usize, ComponentSum)| {
        let terms = find_influential_terms(variable, &sum, rows.get_texts(variable), target)?;
        Ok(TextEffect { column: variables[variable].name(), terms })
    };
    sums.into_iter().map(describe).collect()
}

fn find_influential_terms(
    variable: usize,
    sum: &ComponentSum,
    texts: &[SmolStr],
    target: &Variable,
) -> Result<Vec<InfluentialTerm>> {
    let distinct_texts: BTreeSet<String> = texts.iter().map(|text| normalize_text(text)).collect();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for text in &distinct_texts {
        for word in iter_words(text).collect::<BTreeSet<_>>() {
            *counts.entry(word).or_default() += 1;
        }
    }
    counts.retain(|_, count| *count >= MIN_TEXT_COUNT);
    let words: Vec<SmolStr> = counts.keys().copied().map(SmolStr::new).collect();
    let frame = Frame { row_count: words.len(), values: Vec::new(), texts: vec![(variable, words.into())] };
    let effects = sum.compute_raw_predictions(&frame)?;
    let describe = |((word, &count), effects): ((&&str, &usize), &[f64])| {
        let output = if effects.len() > 1 { foldwise_core::stats::argmax(effects) } else { 0 };
        let row_fraction = count as f64 / distinct_texts.len() as f64;
        InfluentialTerm {
            term: (*word).to_owned(),
            class: get_output_class(target, output),
            effect: effects[output],
            row_fraction,
        }
    };
    let mut terms: Vec<InfluentialTerm> =
        counts.iter().zip(effects.chunks_exact(sum.output_count())).map(describe).collect();
    // A rare word has more weight within a text, and a frequent one moves more rows.
    let get_influence =
        |term: &InfluentialTerm| term.effect.abs() * term.row_fraction.powf(0.25) * (1.0 - term.row_fraction.ln());
    terms.sort_by(|a, b| get_influence(b).total_cmp(&get_influence(a)));
    terms.truncate(MAX_TERM_COUNT);
    Ok(terms)
}
