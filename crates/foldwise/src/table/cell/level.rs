//! The equivalence of level names, and the escaping of text that a spreadsheet would evaluate.

use super::number;

/// A longer text is identified by its prefix, which bounds the memory for counting levels.
pub const MAX_LEVEL_CHARS: usize = 200;

pub fn truncate_level(text: &str) -> &str {
    if text.len() <= MAX_LEVEL_CHARS {
        return text;
    }
    text.char_indices().nth(MAX_LEVEL_CHARS).map_or(text, |(end, _)| &text[..end])
}

/// Removes the fraction that an integer gains when its column is saved as floats: `1.0` becomes `1`.
pub fn trim_zero_fraction(text: &str) -> &str {
    let integer = [".0", ".00", ",0", ",00"].iter().find_map(|fraction| text.strip_suffix(fraction));
    integer.filter(|integer| integer.parse::<i64>().is_ok()).unwrap_or(text)
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    [("false", false), ("true", true)].into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|pair| pair.1)
}

/// The canonical text of a decimal number or boolean: `001`, `+1`, `1.000` and `True` all give `1`. It is computed on
/// the digits, so integers of any length stay distinct.
pub fn to_canonical_value(text: &str) -> Option<String> {
    if let Some(boolean) = parse_boolean(text) {
        return Some(u8::from(boolean).to_string());
    }
    let magnitude = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (integer, fraction) = magnitude.split_once(['.', ',']).unwrap_or((magnitude, ""));
    let is_decimal = !integer.is_empty() && integer.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    // In `1,000` the comma may separate thousands.
    if !is_decimal || (magnitude.contains(',') && fraction.len() == 3) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(match (integer.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => "0".to_owned(),
        (integer, "") => format!("{sign}{integer}"),
        (integer, fraction) => format!("{sign}{integer}.{fraction}"),
    })
}

/// Whether a spreadsheet parses this text as a formula. Signed numbers such as `-1` and signs such as `++` are not.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start();
    match text.as_bytes() {
        [b'=' | b'@', _, ..] => true,
        // The most frequent case, and much faster to test.
        [b'-', b'0'..=b'9', ..] if text.parse::<f64>().is_ok() => false,
        [b'+' | b'-', ..] => !text.bytes().all(|byte| b"+-".contains(&byte)) && number::read(text).is_none(),
        _ => false,
    }
}

/// Whether text needs a leading apostrophe in CSV. A phone number, handle, measurement or duration calls no function.
pub fn needs_formula_escape(text: &str) -> bool {
    let is_inert = || match text.as_bytes() {
        [b'+', digits @ ..] if digits.iter().all(|byte| byte.is_ascii_digit() || b" -().".contains(byte)) => true,
        [b'@', name @ ..] => name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_'),
        _ => !matches!(super::Meaning::of(text), super::Meaning::Word),
    };
    is_formula(text) && !is_inert()
}

/// The level that a tidy text with this `meaning` names. It is empty if the cell is missing.
pub fn to_level_name<'a>(text: &'a str, meaning: super::Meaning<'_>, na_is_level: bool) -> &'a str {
    if meaning != super::Meaning::Missing || (na_is_level && text == "NA") { unescape_formula(text) } else { "" }
}

/// Removes the apostrophe that escapes a formula.
pub fn unescape_formula(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}
