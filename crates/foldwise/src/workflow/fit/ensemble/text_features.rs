//! The sparse features of the text model: n-grams, beside a basis for each other variable.

use foldhash::HashMap;
use foldwise_core::rows::OwnedSparse;
use foldwise_core::stats::{QuantileMethod, compute_quantile};
use rayon::prelude::*;
use smol_str::SmolStr;

use super::data::{EnsembleData, gather_rows};
use crate::data::{Reading, sort_present_values};
use crate::features::text::{GRAM_GROUP_COUNT, compute_group_scale, get_gram_group, hash_grams, iter_term_frequencies};
use crate::features::{KeyIndex, locate_value};
use crate::model::{CategoricalTerm, Component, SplineTerm, TextTerm};

const KNOT_COUNT: usize = 8;
/// Marks an n-gram that a vocabulary omits.
const OMITTED: u32 = u32::MAX;

/// The n-grams of one text variable, for all rows.
pub struct TextCorpus {
    variable: usize,
    /// Ascending.
    hashes: Vec<u32>,
    /// Each row's indices into `hashes`, ascending, with their term frequencies.
    documents: Vec<Box<[(u32, f32)]>>,
}

impl TextCorpus {
    pub fn list_all(data: &EnsembleData) -> Vec<Self> {
        let variables = (0..data.variables.len()).filter(|&index| data.variables[index].reading == Reading::Text);
        variables.map(|variable| Self::new(variable, data.sample.frame.get_texts(variable))).collect()
    }

    fn new(variable: usize, texts: &[SmolStr]) -> Self {
        let hash_text = |hashes: &mut Vec<u32>, text: &SmolStr| {
            hash_grams(text, hashes);
            iter_term_frequencies(hashes).collect()
        };
        let mut documents: Vec<Box<[(u32, f32)]>> = texts.par_iter().map_init(Vec::new, hash_text).collect();
        let mut indices: HashMap<u32, u32> = HashMap::default();
        for &(hash, _) in documents.iter().flatten() {
            indices.insert(hash, 0);
        }
        let mut hashes: Vec<u32> = indices.keys().copied().collect();
        hashes.sort_unstable();
        indices.extend(hashes.iter().copied().zip(0..));
        documents.par_iter_mut().for_each(|document| document.iter_mut().for_each(|(gram, _)| *gram = indices[gram]));
        Self { variable, hashes, documents }
    }
}

/// The n-grams of a corpus that one set of training rows supports.
struct Vocabulary<'a> {
    corpus: &'a TextCorpus,
    /// For each of the corpus's n-grams, its index in the next two, or [`OMITTED`].
    features: Vec<u32>,
    inverse_frequencies: Vec<f32>,
    /// Multiplies a feature after normalisation, which scales its prior.
    scales: Vec<f64>,
}

impl<'a> Vocabulary<'a> {
    fn new(data: &EnsembleData, corpus: &'a TextCorpus, training_rows: &[u32], scales_by_class: bool) -> Self {
        let config = &data.config.ensemble.text;
        let class_count = data.objective.class_count().filter(|_| scales_by_class).unwrap_or(1);
        let mut class_counts = vec![0_u32; corpus.hashes.len() * class_count];
        let mut class_sizes = vec![0.0; class_count];
        for &row in training_rows {
            let class = if class_count > 1 { data.sample.metadata.targets[row as usize] as usize } else { 0 };
            class_sizes[class] += 1.0;
            for &(gram, _) in &corpus.documents[row as usize] {
                class_counts[gram as usize * class_count + class] += 1;
            }
        }
        let counts: Vec<u32> = class_counts.chunks_exact(class_count).map(|counts| counts.iter().sum()).collect();
        let max_gram_count = config.max_weight_count / data.output_count();
        let mut min_count = config.min_document_count as u32;
        if counts.len() > max_gram_count {
            min_count = min_count.max(*counts.clone().select_nth_unstable(counts.len() - max_gram_count - 1).1 + 1);
        }
        let row_count = training_rows.len() as f64;
        let smoothing = config.count_smoothing;
        let mut vocabulary =
            Self { corpus, features: vec![OMITTED; counts.len()], inverse_frequencies: Vec::new(), scales: Vec::new() };
        for (gram, &count) in counts.iter().enumerate().filter(|(_, count)| **count >= min_count) {
            vocabulary.features[gram] = vocabulary.scales.len() as u32;
            vocabulary.inverse_frequencies.push((((1.0 + row_count) / f64::from(1 + count)).ln() + 1.0) as f32);
            // The range of the smoothed log-count ratios (Wang and Manning 2012).
            let ratios = class_counts[gram * class_count..].iter().zip(&class_sizes).filter(|(_, size)| **size > 0.0);
            let log_ratios =
                ratios.map(|(&count, size)| ((f64::from(count) + smoothing * size / row_count) / size).ln());
            let (min, max) =
                log_ratios.fold((f64::MAX, f64::MIN), |(min, max), ratio| (min.min(ratio), max.max(ratio)));
            vocabulary.scales.push(if class_count > 1 { 0.2 + max - min } else { 1.0 });
        }
        vocabulary
    }

    fn push_row(&self, row: usize, first_column: u32, matrix: &mut OwnedSparse) {
        let iter_entries = || {
            self.corpus.documents[row].iter().filter_map(|&(gram, frequency)| {
                let feature = self.features[gram as usize];
                let value = f64::from(frequency) * f64::from(*self.inverse_frequencies.get(feature as usize)?);
                Some((feature, get_gram_group(self.corpus.hashes[gram as usize]), value))
            })
        };
        let mut sums_of_squares = [0.0; GRAM_GROUP_COUNT];
        for (_, group, value) in iter_entries() {
            sums_of_squares[group] += value * value;
        }
        let group_scales = sums_of_squares.map(compute_group_scale);
        for (feature, group, value) in iter_entries() {
            matrix.push(first_column + feature, value * group_scales[group] * self.scales[feature as usize]);
        }
    }
}

/// The consecutive features of one variable.
enum FeatureBlock<'a> {
    Grams(Vocabulary<'a>),
    Levels {
        variable: usize,
        level_count: usize,
    },
    /// One hat function per knot.
    Knots {
        variable: usize,
        knots: Vec<f64>,
    },
}

impl FeatureBlock<'_> {
    fn feature_count(&self) -> usize {
        match self {
            Self::Grams(vocabulary) => vocabulary.scales.len(),
            Self::Levels { level_count, .. } => *level_count,
            Self::Knots { knots, .. } => knots.len(),
        }
    }
}

/// The features that one set of training rows supports.
pub struct TextDesign<'a> {
    data: &'a EnsembleData,
    blocks: Vec<FeatureBlock<'a>>,
}

impl<'a> TextDesign<'a> {
    pub fn new(
        data: &'a EnsembleData,
        corpora: &'a [TextCorpus],
        training_rows: &[u32],
        scales_by_class: bool,
    ) -> Self {
        let build_block = |variable: usize| {
            if let Some(level_count) = data.variables[variable].level_count() {
                return Some(FeatureBlock::Levels { variable, level_count });
            }
            let sorted = sort_present_values(&gather_rows(&data.sample.frame.values[variable], training_rows, 1));
            sorted.first()?;
            let get_knot = |index| {
                compute_quantile(&sorted, 0.01 + 0.98 * index as f64 / (KNOT_COUNT - 1) as f64, QuantileMethod::Nearest)
            };
            let mut knots: Vec<f64> = (0..KNOT_COUNT).map(get_knot).collect();
            knots.dedup();
            (knots.len() > 1).then_some(FeatureBlock::Knots { variable, knots })
        };
        let variables = data.list_free_variables().into_iter();
        let vocabularies = corpora.iter().map(|corpus| Vocabulary::new(data, corpus, training_rows, scales_by_class));
        Self { data, blocks: variables.filter_map(build_block).chain(vocabularies.map(FeatureBlock::Grams)).collect() }
    }

    /// At least 1, so that a design with nothing to learn from still fits an intercept.
    fn feature_count(&self) -> usize {
        self.blocks.iter().map(FeatureBlock::feature_count).sum::<usize>().max(1)
    }

    pub fn encode_rows(&self, rows: &[u32]) -> OwnedSparse {
        let scale = self.data.config.ensemble.text.variable_scale;
        let values = &self.data.sample.frame.values;
        let count_entries = |block: &FeatureBlock<'_>| match block {
            FeatureBlock::Grams(vocabulary) => {
                rows.iter().map(|&row| vocabulary.corpus.documents[row as usize].len()).sum()
            }
            FeatureBlock::Levels { .. } | FeatureBlock::Knots { .. } => 2 * rows.len(),
        };
        let mut matrix = OwnedSparse::new(self.feature_count(), self.blocks.iter().map(count_entries).sum());
        for row in rows.iter().map(|&row| row as usize) {
            let mut first_column = 0;
            for block in &self.blocks {
                match block {
                    FeatureBlock::Grams(vocabulary) => vocabulary.push_row(row, first_column, &mut matrix),
                    FeatureBlock::Levels { variable, .. } | FeatureBlock::Knots { variable, .. }
                        if values[*variable][row].is_nan() => {}
                    FeatureBlock::Levels { variable, .. } => {
                        matrix.push(first_column + values[*variable][row] as u32, scale)
                    }
                    FeatureBlock::Knots { variable, knots } => {
                        let position = locate_value(knots, values[*variable][row]);
                        matrix.push(first_column + position.interval as u32, scale * (1.0 - position.fraction));
                        matrix.push(first_column + position.interval as u32 + 1, scale * position.fraction);
                    }
                }
                first_column += block.feature_count() as u32;
            }
            matrix.end_row();
        }
        matrix
    }

    /// Converts output-major `coefficients` to one component per variable.
    pub fn into_components(self, coefficients: &[f64]) -> Vec<Component> {
        let feature_count = self.feature_count();
        let variable_scale = self.data.config.ensemble.text.variable_scale;
        let mut first_column = 0;
        let convert_block = |block: FeatureBlock<'_>| {
            let columns = first_column..first_column + block.feature_count();
            first_column = columns.end;
            let gather_values = |get_scale: &dyn Fn(usize) -> f64| -> Vec<f64> {
                let iter_outputs = |(feature, column): (usize, usize)| {
                    let scale = get_scale(feature);
                    coefficients.iter().skip(column).step_by(feature_count).map(move |coefficient| scale * coefficient)
                };
                columns.clone().enumerate().flat_map(iter_outputs).collect()
            };
            match block {
                FeatureBlock::Levels { variable, .. } => {
                    Component::Categorical(CategoricalTerm { variable, values: gather_values(&|_| variable_scale) })
                }
                FeatureBlock::Knots { variable, knots } => {
                    Component::Spline(SplineTerm { variable, knots, values: gather_values(&|_| variable_scale) })
                }
                FeatureBlock::Grams(Vocabulary { corpus, features, inverse_frequencies, scales }) => {
                    let kept = corpus.hashes.iter().zip(features).filter(|(_, feature)| *feature != OMITTED);
                    Component::Text(TextTerm {
                        variable: corpus.variable,
                        grams: KeyIndex::new(kept.map(|(&hash, _)| hash).collect()),
                        inverse_frequencies,
                        weights: gather_values(&|feature| scales[feature])
                            .into_iter()
                            .map(|weight| weight as f32)
                            .collect(),
                    })
                }
            }
        };
        self.blocks.into_iter().map(convert_block).collect()
    }
}
