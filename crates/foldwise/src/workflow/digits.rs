//! Rounding made-up numbers, whose last digits would only look precise and double the size of a file.

/// Rounds to about six digits of a size, such as a column's spread.
#[derive(Clone, Copy, Debug)]
pub struct Digits(f64);

impl Digits {
    pub const WHOLE: Self = Self(1.0);

    pub fn of(size: f64) -> Self {
        Self(10f64.powi((5.0 - size.log10()).ceil().clamp(0.0, 300.0) as i32))
    }

    /// A value that has no such digits to lose stays as it is.
    pub fn round(self, value: f64) -> f64 {
        let scaled = value * self.0;
        if scaled.abs() < 1e15 { scaled.round() / self.0 + 0.0 } else { value }
    }
}
