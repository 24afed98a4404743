//! The spellings of levels that an export looks for.
//!
//! An engine can trim a text and lower its case, but cannot apply every rule by which `predict` matches levels. So the
//! export lists each level's likely spellings, and `predict`'s own rules decide what each of them means.

use foldhash::HashSet;
use unicode_normalization::UnicodeNormalization;

use crate::table::{iter_missing_marks, to_canonical_value, truncate_level};

/// How a column of integers, floats, decimals or booleans renders the value that `name` spells.
fn list_numeric_spellings(name: &str) -> Vec<String> {
    let Some(value) = to_canonical_value(name) else { return Vec::new() };
    let value = if value.trim_start_matches('-').starts_with('.') { value.replacen('.', "0.", 1) } else { value };
    let mut spellings = match value.as_str() {
        "0" => vec!["false".to_owned()],
        "1" => vec!["true".to_owned()],
        _ => Vec::new(),
    };
    if !value.contains('.') {
        spellings.extend([format!("{value}.0"), format!("{value}.00")]);
    }
    spellings.push(value);
    spellings
}

/// Some engines lower only ASCII letters, and none composes accents.
fn list_unicode_spellings(name: &str) -> Vec<String> {
    if name.is_ascii() {
        return Vec::new();
    }
    let lowercase = name.to_lowercase();
    let mut characters = lowercase.chars();
    let capitalized = characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect();
    vec![name.to_uppercase(), capitalized, lowercase, name.nfd().collect()]
}

/// What an engine may give for the lower case of `text`: by ASCII, by character, or by Unicode's full rules.
fn list_lowercase_forms(text: &str) -> [String; 3] {
    let by_character = text.chars().filter_map(|character| character.to_lowercase().next()).collect();
    [text.to_ascii_lowercase(), by_character, text.to_lowercase()]
}

/// Distinct keys to look for, each with a cell that gives it. The names come first, so they win any tie.
pub fn list_spellings(names: &[impl AsRef<str>], is_lowercased: bool) -> Vec<(String, String)> {
    let iter_names = || names.iter().map(AsRef::as_ref);
    let marks = iter_missing_marks().flat_map(|mark| [mark.to_owned(), mark.to_lowercase()]);
    let spellings = (iter_names().map(str::to_owned).chain([String::new()]).chain(marks))
        .chain(iter_names().flat_map(list_numeric_spellings))
        .chain(iter_names().flat_map(list_unicode_spellings));
    let mut seen = HashSet::default();
    let mut entries = Vec::new();
    for spelling in spellings {
        let text = truncate_level(&spelling);
        let keys = if is_lowercased { list_lowercase_forms(text).to_vec() } else { vec![text.to_owned()] };
        entries.extend(keys.into_iter().filter(|key| seen.insert(key.clone())).map(|key| (key, spelling.clone())));
    }
    entries
}
