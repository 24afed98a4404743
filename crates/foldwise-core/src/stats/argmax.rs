//! The index of a maximum.

/// The index of the largest value, or of the first of several equal ones. It is 0 for an empty slice.
#[inline]
pub fn argmax(values: &[f64]) -> usize {
    let mut best_index = 0;
    let mut maximum = values.first().copied().unwrap_or_default();
    for (index, &value) in values.iter().enumerate() {
        best_index = std::hint::select_unpredictable(value > maximum, index, best_index);
        maximum = if value > maximum { value } else { maximum };
    }
    best_index
}
