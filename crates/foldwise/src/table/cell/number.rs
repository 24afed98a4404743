//! Numbers as people write them.

use crate::table::DecimalMark;

/// A number's value under each decimal mark that its spelling allows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub with_point: Option<f64>,
    pub with_comma: Option<f64>,
    /// Digits alone, with a leading zero, such as `007`.
    pub is_code: bool,
    /// The currency or percent sign beside it.
    pub sign: Option<char>,
}

impl Number {
    pub fn value(&self, mark: DecimalMark) -> Option<f64> {
        match mark {
            DecimalMark::Point => self.with_point,
            DecimalMark::Comma => self.with_comma,
        }
    }
}

fn is_unit_sign(letter: char) -> bool {
    matches!(letter, '%' | '$' | '£' | '¥' | '¢' | '฿' | '\u{20a0}'..='\u{20bf}')
}

/// Reads tidy text such as `-1.5e3`, `$1,234.50`, `1 234,5 €`, `(12)`, `12-` or `7%`.
pub fn read(text: &str) -> Option<Number> {
    if text.len() > 400 {
        return None;
    }
    if !text.is_ascii() && text.chars().any(|letter| to_ascii(letter) != letter) {
        return read(&text.chars().map(to_ascii).collect::<String>());
    }
    let is_inner = |letter: char| letter.is_ascii_digit() || matches!(letter, '.' | ',');
    let (start, end) = (text.find(is_inner)?, text.rfind(is_inner)? + 1);
    let (is_negative, sign) = read_surroundings(&text[..start], &text[end..])?;
    let body = &text[start..end];
    let (digits, exponent) = match body.split_once(['e', 'E']) {
        Some((digits, exponent)) => (digits, i32::from(exponent.parse::<i16>().ok()?)),
        None => (body, 0),
    };
    let exponent = if sign == Some('%') { exponent - 2 } else { exponent };
    // Adding zero turns -0 into 0.
    let value = |mark| read_digits(digits, mark, exponent).map(|value| if is_negative { -value + 0.0 } else { value });
    let with_point = value('.');
    let with_comma = if digits.contains(['.', ',']) { value(',') } else { with_point };
    let is_code = text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit());
    with_point.or(with_comma).map(|_| Number { with_point, with_comma, is_code, sign })
}

fn to_ascii(letter: char) -> char {
    match letter {
        '\u{2212}' | '\u{2013}' => '-',
        '\u{2019}' => '\'',
        '\u{2009}' => ' ',
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(letter) - 0xfee0) as u8),
        _ => letter,
    }
}

/// Whether the text around the digits makes them negative, and its currency or percent sign.
fn read_surroundings(before: &str, after: &str) -> Option<(bool, Option<char>)> {
    let before = ["US", "R", "A", "C", "NZ", "HK"]
        .iter()
        .find_map(|country| before.strip_prefix(country).filter(|rest| rest.starts_with('$')))
        .unwrap_or(before);
    let (mut sign, mut rest, mut length) = (None, [0; 3], 0);
    for letter in before.chars().chain(['0']).chain(after.chars()).filter(|&letter| letter != ' ') {
        if is_unit_sign(letter) && sign.is_none() {
            sign = Some(letter);
        } else {
            *rest.get_mut(length)? = u8::try_from(letter).ok()?;
            length += 1;
        }
    }
    match &rest[..length] {
        b"0" | b"+0" => Some((false, sign)),
        b"-0" | b"0-" | b"(0)" => Some((true, sign)),
        _ => None,
    }
}

fn read_digits(digits: &str, mark: char, exponent: i32) -> Option<f64> {
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    if !is_digits(fraction) || !(is_digits(whole) || is_grouped(whole)) {
        return None;
    }
    let mut plain = Vec::with_capacity(digits.len() + 8);
    plain.extend(whole.bytes().filter(u8::is_ascii_digit).chain(*b".").chain(fraction.bytes()));
    if exponent != 0 {
        plain.extend(format!("e{exponent}").bytes());
    }
    fast_float2::parse(plain).ok().filter(|value: &f64| value.is_finite())
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the digits stand in thousands, or in the lakhs of `12,34,567`.
fn is_grouped(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|letter| matches!(letter, ',' | '.' | ' ' | '\'')) else { return false };
    let fits = |middle: usize| {
        let mut groups = whole.split(separator);
        groups.next().is_some_and(|first| (1..=middle).contains(&first.len()) && !first.starts_with('0'))
            && groups.next_back().is_some_and(|last| last.len() == 3)
            && groups.all(|group| group.len() == middle)
    };
    whole.split(separator).all(is_digits) && (fits(3) || (separator == ',' && fits(2)))
}

/// Splits text such as `12.5 kg` or `USD 40` into its number and its unit.
pub fn read_with_unit(text: &str) -> Option<(Number, &str)> {
    let is_unit = |unit: &str| {
        unit.chars().count() <= 8
            && unit.starts_with(|letter: char| letter.is_alphabetic() || letter == '°')
            && unit.chars().all(|letter| letter.is_alphabetic() || "°/²³.".contains(letter))
    };
    let is_currency = |unit: &str| ["USD", "EUR", "GBP", "CHF", "JPY", "INR", "CAD", "AUD", "CNY"].contains(&unit);
    let trailing = text.rsplit_once(' ').filter(|(_, unit)| is_unit(unit));
    let leading = || text.split_once(' ').filter(|(unit, _)| is_currency(unit)).map(|(unit, number)| (number, unit));
    let (number, unit) = trailing.or_else(leading)?;
    Some((read(number)?, unit))
}

/// Appends the shortest text that reads back as the same number, or nothing for NaN.
pub fn write(value: f64, text: &mut Vec<u8>) {
    if !value.is_nan() {
        let mut buffer = zmij::Buffer::new();
        let digits = buffer.format(value);
        text.extend_from_slice(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
    }
}

/// The text that [`write`] appends.
pub fn format(value: f64) -> String {
    let mut text = Vec::new();
    write(value, &mut text);
    text.into_iter().map(char::from).collect()
}
