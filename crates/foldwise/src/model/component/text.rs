//! A linear function of a text's n-grams.

use serde::{Deserialize, Serialize};

use crate::data::Frame;
use crate::features::KeyIndex;
use crate::features::text::{GRAM_GROUP_COUNT, compute_group_scale, get_gram_group, hash_grams, iter_term_frequencies};
use crate::invariant::{Validation, check_index, check_length};

/// A weighted sum of the TF-IDF values of a text's known n-grams. Word n-grams and character n-grams are each scaled
/// to unit length. It is 0 for a missing text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextTerm {
    /// The variable's index.
    pub variable: usize,
    /// The hashes of the known n-grams.
    pub grams: KeyIndex,
    /// Each n-gram's inverse document frequency.
    pub inverse_frequencies: Vec<f32>,
    /// Each n-gram's weight for each output in turn.
    pub weights: Vec<f32>,
}

impl TextTerm {
    pub(super) fn add_to(&self, frame: &Frame<'_>, output_count: usize, raw_predictions: &mut [f64]) {
        let mut hashes = Vec::new();
        let mut sums = vec![0.0; GRAM_GROUP_COUNT * output_count];
        for (row, text) in raw_predictions.chunks_exact_mut(output_count).zip(frame.get_texts(self.variable)) {
            hash_grams(text, &mut hashes);
            sums.fill(0.0);
            let mut sums_of_squares = [0.0; GRAM_GROUP_COUNT];
            for (hash, frequency) in iter_term_frequencies(&hashes) {
                let Some(index) = self.grams.find_index(hash) else { continue };
                let group = get_gram_group(hash);
                let value = f64::from(frequency) * f64::from(self.inverse_frequencies[index]);
                sums_of_squares[group] += value * value;
                let weights = &self.weights[index * output_count..][..output_count];
                for (sum, &weight) in sums[group * output_count..].iter_mut().zip(weights) {
                    *sum += value * f64::from(weight);
                }
            }
            for (sums, scale) in sums.chunks_exact(output_count).zip(sums_of_squares.map(compute_group_scale)) {
                for (raw_prediction, sum) in row.iter_mut().zip(sums) {
                    *raw_prediction += scale * sum;
                }
            }
        }
    }

    pub(super) fn validate(&self, variable_count: usize, output_count: usize) -> Validation {
        check_index("variable", self.variable, "variables", variable_count)?;
        check_length("inverse_frequencies", self.inverse_frequencies.len(), self.grams.keys().len())?;
        check_length("weights", self.weights.len(), self.grams.keys().len() * output_count)
    }
}
