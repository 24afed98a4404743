//! The fast path for numbers such as `-12.345`. Each SIMD lane reads one cell, eight characters to a word, and rounds
//! correctly.

use std::ops::Range;

/// The most cells that are read at once.
pub const BATCH: usize = 64;

const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// What a cell turned out to be, as one bit.
pub mod shape {
    /// Such as `12`.
    pub const WHOLE: u64 = 1;
    /// Such as `12.5`, whose mark can only be a decimal mark.
    pub const DECIMAL: u64 = 2;
    /// Such as `12.500`, whose mark could also separate thousands.
    pub const EITHER: u64 = 4;
    /// Such as `012`.
    pub const CODE: u64 = 8;
    pub const EMPTY: u64 = 16;
    /// Anything else, and the rare plain number that the fast path declines.
    pub const OTHER: u64 = 32;
}

/// A batch of cells. It is large, so one serves many columns in turn.
pub struct Batch {
    pub values: [f64; BATCH],
    pub shapes: [u64; BATCH],
    ends: [usize; BATCH],
    lengths: [u64; BATCH],
    /// The last eight characters of each cell, then the eight before, with whatever precedes a shorter cell.
    words: [[u64; BATCH]; 3],
    instructions: pulp::Arch,
}

impl Batch {
    pub fn new() -> Self {
        let (zeros, instructions) = ([0; BATCH], pulp::Arch::new());
        Self { values: [0.0; BATCH], shapes: zeros, ends: [0; BATCH], lengths: zeros, words: [zeros; 3], instructions }
    }

    /// Reads up to [`BATCH`] cells that have an optional minus, then up to 19 digits with at most one `mark`.
    #[inline(always)]
    pub fn read(&mut self, text: &[u8], cells: impl Iterator<Item = Range<usize>>, mark: u8) {
        let (mut count, mut longest) = (0, 0);
        for (lane, Range { start, end }) in (0..BATCH).zip(cells) {
            (self.ends[lane], self.lengths[lane]) = (end, (end - start) as u64);
            self.words[0][lane] = word_before(text, end);
            (count, longest) = (lane + 1, longest.max(end - start));
        }
        self.read_lanes(text, count, longest.div_ceil(8), mark);
    }

    fn read_lanes(&mut self, text: &[u8], count: usize, words: usize, mark: u8) {
        for (index, lanes) in self.words.iter_mut().enumerate().take(words).skip(1) {
            for (word, end) in lanes.iter_mut().zip(&self.ends[..count]) {
                *word = word_before(text, end.wrapping_sub(8 * index));
            }
        }
        match words {
            0 | 1 => self.instructions.dispatch(Lanes::<1> { batch: self, mark }),
            2 => self.instructions.dispatch(Lanes::<2> { batch: self, mark }),
            _ => self.instructions.dispatch(Lanes::<3> { batch: self, mark }),
        }
    }
}

/// At the very start of the text there is too little to load. Zero bytes then make the lane decline.
#[inline(always)]
fn word_before(text: &[u8], end: usize) -> u64 {
    text.get(..end).and_then(<[u8]>::last_chunk).map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

struct Lanes<'a, const WORDS: usize> {
    batch: &'a mut Batch,
    mark: u8,
}

impl<const WORDS: usize> pulp::WithSimd for Lanes<'_, WORDS> {
    type Output = ();

    /// The loop has no branches, so the compiler vectorises it for the instructions at hand.
    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        let Self { batch, mark } = self;
        for lane in 0..BATCH {
            let mut words = [0; WORDS];
            (0..WORDS).for_each(|word| words[word] = batch.words[WORDS - 1 - word][lane]);
            (batch.values[lane], batch.shapes[lane]) = read_cell(words, batch.lengths[lane], mark);
        }
    }
}

#[inline(always)]
fn read_cell<const WORDS: usize>(words: [u64; WORDS], full_length: u64, mark: u8) -> (f64, u64) {
    let first_of_last = |characters: u64| {
        let place = (8 * WORDS as u64).wrapping_sub(characters);
        let word = (1..WORDS).fold(words[0], |word, index| if place >= 8 * index as u64 { words[index] } else { word });
        word >> (place % 8 * 8) & 0xff
    };
    let is_negative = first_of_last(full_length) == u64::from(b'-');
    let length = full_length.wrapping_sub(is_negative.into());
    let has_leading_zero = first_of_last(length) == u64::from(b'0');
    let (mut digits, mut scale, mut marks, mut is_valid) = (0u64, 1.0, 0, full_length <= 8 * WORDS as u64);
    for (index, word) in words.into_iter().enumerate() {
        let foreign_bytes = (8 * (WORDS - index) as u64).saturating_sub(length);
        let word = Word::read(word, foreign_bytes, mark);
        digits = digits.wrapping_mul(if word.has_mark { 10_000_000 } else { 100_000_000 }).wrapping_add(word.digits);
        scale = if marks > 0 { scale * 1e8 } else { word.scale };
        marks += u64::from(word.has_mark);
        is_valid &= word.is_valid & (WORDS < 3 || index > 0 || word.digits < 1000);
    }
    // Two words hold a whole number, which converts correctly, or 15 digits, which one division rounds correctly.
    let (size, is_certain) = if WORDS < 3 { (digits as f64 / scale, true) } else { divide_long(digits, scale) };
    is_valid &= is_certain & (marks <= 1) & (length > marks);
    let shape = if marks == 0 {
        if has_leading_zero & (length > 1) & !is_negative { shape::CODE } else { shape::WHOLE }
    } else if (scale == 1e3) & (5..=7).contains(&length) & !has_leading_zero {
        shape::EITHER
    } else {
        shape::DECIMAL
    };
    // Subtracting from zero, unlike negating, never gives -0.
    let value = if is_negative { 0.0 - size } else { size };
    if full_length == 0 { (f64::NAN, shape::EMPTY) } else { (value, if is_valid { shape } else { shape::OTHER }) }
}

struct Word {
    digits: u64,
    /// Ten to the power of the digits after the mark.
    scale: f64,
    has_mark: bool,
    is_valid: bool,
}

impl Word {
    /// Reads eight characters, of which the first `foreign_bytes` count as zeros.
    #[inline(always)]
    fn read(word: u64, foreign_bytes: u64, mark: u8) -> Self {
        let own = if foreign_bytes < 8 { u64::MAX << (8 * foreign_bytes) } else { 0 };
        let bytes = (word ^ (ONES * u64::from(b'0'))) & own;
        // A one in each byte that is no digit.
        let others = ((bytes.wrapping_add(ONES * 0x76) | bytes) >> 7) & ONES;
        let other_bytes = (others << 8).wrapping_sub(others);
        let before_mark = others.saturating_sub(1);
        let is_valid = ((bytes ^ (ONES * u64::from(mark ^ b'0'))) & other_bytes) | (others & before_mark) == 0;
        let digits = (bytes & before_mark) << 8 | (bytes & !(before_mark | other_bytes));
        let pairs = (digits.wrapping_mul(10).wrapping_add(digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let join = |pairs: u64| (pairs & 0xffff) * 100 + (pairs >> 16 & 0xffff);
        let factor = |places: u64, factor| if others & places != 0 { factor } else { 1.0 };
        Self {
            digits: (join(pairs) & 0xffff_ffff) * 10_000 + join(pairs >> 32),
            scale: factor(0xffff_ffff, 1e4) * factor(0xffff_0000_ffff, 1e2) * factor(0xff_00ff_00ff_00ff, 1e1),
            has_mark: others != 0,
            is_valid,
        }
    }
}

/// The quotient, corrected by its remainder, and whether it is far enough from a tie to be surely right.
#[inline(always)]
fn divide_long(digits: u64, scale: f64) -> (f64, bool) {
    const DOUBT: f64 = 1e-9;
    let (high, low) = ((digits & !0x7ff) as f64, (digits & 0x7ff) as f64);
    let rounded = high + low;
    let quotient = rounded / scale;
    let correction = (quotient.mul_add(-scale, rounded) + (low - (rounded - high))) / scale;
    let (one, other) = (quotient + correction * (1.0 + DOUBT), quotient + correction * (1.0 - DOUBT));
    // Higher powers of ten are not exact.
    (one, (one == other) & (scale <= 1e22))
}
