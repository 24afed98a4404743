//! Numbers and lists as people read them.

/// A number to about four significant digits. Its thousands are separated from 10,000, so a year has no separator.
pub fn number(value: f64) -> String {
    format_significant(value, 4, 1e4)
}

/// As [`number`], for a score or an amount, whose thousands are always separated.
pub fn format_amount(value: f64) -> String {
    format_significant(value, 4, 1e3)
}

/// As [`number`], for a column's value, which is not padded with zeros.
pub fn format_value(value: f64) -> String {
    match value.abs() {
        ..1e4 => std::cmp::min_by_key(number(value), value.to_string(), String::len),
        _ => number(value),
    }
}

/// An amount to about two significant digits, or to its units if it has more before them.
pub fn rough(value: f64) -> String {
    format_significant(value, 2, 1e3)
}

/// Thousands are separated from `min_separated` on. Only an integer has fewer than `digit_count` digits.
fn format_significant(value: f64, digit_count: usize, min_separated: f64) -> String {
    let magnitude = value.abs().log10().floor();
    let format_digits = |value: f64, magnitude: f64| {
        let decimal_count = if value == value.trunc() { 0.0 } else { digit_count as f64 - 1.0 - magnitude };
        format!("{:.*}", decimal_count.max(0.0) as usize, value + 0.0)
    };
    match magnitude {
        _ if value == 0.0 => "0".into(),
        -4.0..=8.0 if value.abs().round() < min_separated => format_digits(value, magnitude),
        -4.0..=8.0 => separate_thousands(&format_digits(value, magnitude)),
        9.0..=11.0 => format_digits(value / 1e9, magnitude - 9.0) + " billion",
        12.0..=14.0 => format_digits(value / 1e12, magnitude - 12.0) + " trillion",
        _ => format!("{value:.*e}", digit_count - 1),
    }
}

/// Inserts commas in the integer part of a decimal number.
pub fn separate_thousands(text: &str) -> String {
    let integer_end = text.find('.').unwrap_or(text.len());
    let mut separated = text.to_owned();
    for index in (usize::from(text.starts_with('-'))..=integer_end).rev().step_by(3).skip(1) {
        if text[..index].ends_with(|character: char| character.is_ascii_digit()) {
            separated.insert(index, ',');
        }
    }
    separated
}

/// A whole number with its thousands set apart.
pub fn grouped(amount: usize) -> String {
    separate_thousands(&amount.to_string())
}

/// A relative change, such as "+12%" or "-0.35%".
pub fn format_signed_percent(fraction: f64) -> String {
    let rounded = (1e10 * fraction).round() / 1e8;
    format!("{}{}%", if rounded > 0.0 { "+" } else { "" }, rough(rounded))
}

/// A count, and its noun in the singular or with an `s`.
pub fn count(amount: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", grouped(amount), if amount == 1 { "" } else { plural })
}

/// A share as a percentage, with a decimal where it is small or all but whole.
pub fn percent(share: f64) -> String {
    match share.abs() {
        0.0 => "0%".into(),
        0.995..0.999_999 => format!("{:.1}%", (100.0 * share).clamp(-99.9, 99.9)),
        size => format!("{:.*}%", usize::from(size < 0.095), 100.0 * share),
    }
}

/// The first few names in quotes, and how many more there are.
pub fn list(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let mut words: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{:?}", name.as_ref())).collect();
    words.extend((names.len() > SHOWN).then(|| format!("{} more", names.len() - SHOWN)));
    match words.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{} and {last}", earlier.join(", ")),
        _ => words.concat(),
    }
}

/// The word by which an option's value is given and saved.
pub fn keyword(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

/// The text, or its first `letters` and an ellipsis.
pub fn clip(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_numbers_have_separators_or_words() {
        let values = [2024.0, 999.96, 60_488.3, -123_456.0, 1_234_567.8, 1.084e10, -2e12, 3e15, 0.012_345_6, -0.0];
        let expected = "2024|1000.0|60,488|-123,456|1,234,568|10.84 billion|-2 trillion|3.000e15|0.01235|0";
        assert_eq!(values.map(number).join("|"), expected);
        assert_eq!([4201.7, -999.96, -308.04].map(format_amount), ["4,202", "-1,000.0", "-308.0"]);
        assert_eq!([0.12, -0.0035, 12.5, 0.0].map(format_signed_percent), ["+12%", "-0.35%", "+1,250%", "0%"]);
    }
}
