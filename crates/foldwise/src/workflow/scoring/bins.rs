//! Equal-mass bins of ordered rows.

use crate::privacy::is_disclosable;

/// Splits `rows`, which are sorted by `get_key`, into at most `max_count` bins of about equal mass. Rows with equal
/// keys share a bin, and every bin is disclosable, so too few rows give no bin.
pub fn split_into_bins(
    rows: &[usize],
    max_count: usize,
    get_key: impl Fn(usize) -> f64,
    get_mass: impl Fn(usize) -> f64,
) -> Vec<&[usize]> {
    let mut remaining_mass: f64 = rows.iter().map(|&row| get_mass(row)).sum();
    let mut bins = Vec::new();
    let mut start = 0;
    let mut mass = 0.0;
    for end in 1..rows.len() {
        mass += get_mass(rows[end - 1]);
        let remaining_count = max_count - bins.len();
        let is_full = remaining_count > 1 && mass * remaining_count as f64 >= remaining_mass * (1.0 - 1e-9);
        let is_boundary = get_key(rows[end - 1]) != get_key(rows[end]);
        if is_full && is_boundary && is_disclosable(end - start) && is_disclosable(rows.len() - end) {
            bins.push(&rows[start..end]);
            remaining_mass -= mass;
            start = end;
            mass = 0.0;
        }
    }
    bins.extend(is_disclosable(rows.len()).then_some(&rows[start..]));
    bins
}
