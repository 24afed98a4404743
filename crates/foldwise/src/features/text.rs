//! Text to hashed n-grams. The hashes are stored in model files, so changing them needs a new format.

use foldwise_core::random::mix;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Bounds the cost of one cell.
const MAX_TEXT_BYTES: usize = 1 << 14;
const CHARACTER_GRAM_LENGTHS: [usize; 3] = [2, 3, 4];
/// Unicode code points have 21 bits, so a character n-gram packs into one `u128`.
const BITS_PER_CHARACTER: usize = 21;

/// Word n-grams and character n-grams are normalised separately. The lowest bit of a hash is its group.
pub const GRAM_GROUP_COUNT: usize = 2;
const WORD_GROUP: u32 = 0;
const CHARACTER_GROUP: u32 = 1;

pub fn get_gram_group(hash: u32) -> usize {
    (hash & 1) as usize
}

fn to_gram_hash(key: u64, group: u32) -> u32 {
    (key >> 32) as u32 & !1 | group
}

/// The start of `text`, in lower case and in Unicode normalisation form KC.
pub fn normalize_text(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().flat_map(char::to_lowercase).collect() }
}

/// The words of a normalised text. In scripts without spaces, each ideograph or letter is a word.
pub fn iter_words(text: &str) -> impl Iterator<Item = &str> {
    text.unicode_words()
}

fn hash_word(word: &str) -> u64 {
    word.as_bytes().chunks(8).fold(word.len() as u64, |key, chunk| {
        let mut bytes = [0; 8];
        bytes[..chunk.len()].copy_from_slice(chunk);
        mix(key, u64::from_le_bytes(bytes))
    })
}

/// Replaces `hashes` with those of the words, word pairs and character n-grams of `text`, ascending and with repeats.
pub fn hash_grams(text: &str, hashes: &mut Vec<u32>) {
    hashes.clear();
    let text = normalize_text(text);
    let mut previous_key = None;
    for key in iter_words(&text).map(hash_word) {
        hashes.push(to_gram_hash(key, WORD_GROUP));
        hashes.extend(previous_key.replace(key).map(|previous| to_gram_hash(mix(mix(previous, 1), key), WORD_GROUP)));
    }
    for token in text.split_whitespace() {
        let mut window = u128::from(' ');
        for (character, length) in token.chars().chain([' ']).zip(2..) {
            window = window << BITS_PER_CHARACTER | u128::from(character);
            for gram_length in CHARACTER_GRAM_LENGTHS.into_iter().filter(|&gram_length| gram_length <= length) {
                let gram = window & ((1 << (BITS_PER_CHARACTER * gram_length)) - 1);
                hashes.push(to_gram_hash(mix(mix(2, (gram >> 64) as u64), gram as u64), CHARACTER_GROUP));
            }
        }
    }
    hashes.sort_unstable();
}

/// Each distinct hash of `hash_grams`, with its sublinear term frequency.
pub fn iter_term_frequencies(hashes: &[u32]) -> impl Iterator<Item = (u32, f32)> {
    hashes.chunk_by(|a, b| a == b).map(|run| (run[0], if run.len() == 1 { 1.0 } else { 1.0 + (run.len() as f32).ln() }))
}

/// The factor that gives a group's TF-IDF values unit length.
pub fn compute_group_scale(sum_of_squares: f64) -> f64 {
    if sum_of_squares > 0.0 { sum_of_squares.sqrt().recip() } else { 0.0 }
}
