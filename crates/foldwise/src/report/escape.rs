//! Escaping of the characters in users' text that a terminal or a browser would interpret instead of displaying.

/// Whether `character` is a control character, a line or paragraph separator, or has Unicode's `Bidi_Control`
/// property, which reorders the text around it.
pub fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each character that [needs it](needs_escape) with an escape sequence such as `\n` or `\u{202e}`.
/// Idempotent.
pub fn escape_controls(text: &str) -> String {
    escape_controls_with(text, |character| character.escape_default().to_string())
}

/// As [`escape_controls`], in the notation of `format_escape`.
pub fn escape_controls_with(text: &str, format_escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped += &format_escape(character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}
