//! Infers whether letter case distinguishes a column's levels. It does in codes, and does not in words.

use serde::{Deserialize, Serialize};

/// With this many letters in both cases, a column of single letters is an alphabet and not inconsistent typing.
const MIN_ALPHABET_SIZE: u32 = 5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CaseEvidence {
    cell_count: usize,
    /// Cells that are not ordinary words: at most two letters, letters with digits, genotypes or mixed case.
    code_count: usize,
    /// Cells whose case is not explained by upper, lower or title case: `aB3x`, or the heterozygote `Aa`.
    mixed_case_count: usize,
    single_letter_count: usize,
    /// Bit sets of the single letters that occur in lower and in upper case.
    lowercase_letters: u32,
    uppercase_letters: u32,
}

impl CaseEvidence {
    pub fn add(&mut self, text: &str, count: usize) {
        self.cell_count += count;
        let bytes = text.as_bytes();
        if bytes.len() > 64 || bytes.contains(&b' ') {
            return;
        }
        if let &[letter] = bytes
            && letter.is_ascii_alphabetic()
        {
            self.single_letter_count += count;
            let letters =
                if letter.is_ascii_lowercase() { &mut self.lowercase_letters } else { &mut self.uppercase_letters };
            *letters |= 1 << (letter.to_ascii_lowercase() - b'a');
        }
        let is_genotype = is_genotype(bytes);
        let is_mixed_case = bytes.array_windows().any(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase())
            || (is_genotype && bytes.iter().any(u8::is_ascii_lowercase) && bytes.iter().any(u8::is_ascii_uppercase));
        if is_mixed_case {
            self.mixed_case_count += count;
        }
        if is_mixed_case || is_genotype || bytes.len() <= 2 || bytes.iter().any(u8::is_ascii_digit) {
            self.code_count += count;
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.cell_count += later.cell_count;
        self.code_count += later.code_count;
        self.mixed_case_count += later.mixed_case_count;
        self.single_letter_count += later.single_letter_count;
        self.lowercase_letters |= later.lowercase_letters;
        self.uppercase_letters |= later.uppercase_letters;
    }

    pub fn is_case_sensitive(&self) -> bool {
        if self.single_letter_count == self.cell_count {
            const CHECK_MARKS: u32 = 1 << (b'x' - b'a') | 1 << (b'y' - b'a');
            let in_both_cases = self.lowercase_letters & self.uppercase_letters;
            let would_become_constant = (self.lowercase_letters | self.uppercase_letters).count_ones() == 1;
            return in_both_cases.count_ones() >= MIN_ALPHABET_SIZE
                || (would_become_constant && in_both_cases & !CHECK_MARKS != 0);
        }
        // A few stray words do not count against the codes, nor a few typing errors for them.
        50 * self.code_count >= 49 * self.cell_count && 50 * self.mixed_case_count > self.cell_count
    }
}

/// Whether the text is pairs of alleles, such as `Aa`, `AaBB` or `A/a`.
fn is_genotype(text: &[u8]) -> bool {
    match text {
        [first, b'/' | b'|', second, rest @ ..] | [first, second, rest @ ..] => {
            first.is_ascii_alphabetic() && first.eq_ignore_ascii_case(second) && (rest.is_empty() || is_genotype(rest))
        }
        _ => false,
    }
}
