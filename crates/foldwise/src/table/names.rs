//! Tidying and matching the names of columns and levels.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use crate::wording::list;

/// Text without padding, with plain spaces for no-break ones and with its accents composed.
pub(super) fn tidy(text: &str) -> Cow<'_, str> {
    let text = text.trim_matches(|letter: char| {
        letter.is_whitespace() || matches!(letter, '\0' | '\x1a' | '\u{200b}' | '\u{feff}')
    });
    if text.is_ascii() {
        return text.into();
    }
    text.nfc().map(|letter| if matches!(letter, '\u{a0}' | '\u{202f}') { ' ' } else { letter }).collect()
}

/// Gives every column a name of its own: `column_3` where it has none, and `price_2` for a second `price`.
pub(super) fn make_unique(headers: &[String]) -> Vec<String> {
    let given: HashSet<&str> = headers.iter().map(String::as_str).collect();
    let mut taken = HashSet::default();
    let mut repeats: HashMap<String, usize> = HashMap::default();
    let name_column = |(index, header): (usize, &String)| {
        let stem = if header.is_empty() { format!("column_{}", index + 1) } else { header.clone() };
        let mut name = stem.clone();
        let repeat = repeats.entry(stem.clone()).or_insert(1);
        while (name != *header && given.contains(name.as_str())) || !taken.insert(name.clone()) {
            *repeat += 1;
            name = format!("{stem}_{repeat}");
        }
        name
    };
    headers.iter().enumerate().map(name_column).collect()
}

/// Finds columns by their exact name, or else regardless of case and padding if that leaves only one.
pub(super) struct NameIndex<'a> {
    exact: HashMap<&'a str, usize>,
    folded: HashMap<String, Option<usize>>,
}

impl<'a> NameIndex<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut index = Self { exact: HashMap::default(), folded: HashMap::default() };
        for (position, name) in names.into_iter().enumerate() {
            index.exact.insert(name, position);
            index.folded.entry(name.to_lowercase()).and_modify(|only| *only = None).or_insert(Some(position));
        }
        index
    }

    pub fn exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.exact(name).or_else(|| *self.folded.get(&tidy(name).to_lowercase())?)
    }

    /// The column's position, or a message that suggests what was meant.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        self.get(name).ok_or_else(|| {
            let mut names: Vec<_> = self.exact.iter().map(|(&name, &position)| (position, name)).collect();
            names.sort_unstable();
            let names: Vec<_> = names.into_iter().map(|(_, name)| name).collect();
            format!("there is no column {name:?}. {}", suggest(name, &names))
        })
    }
}

/// A sentence that offers the nearest of `names`, or lists them if none is near.
pub(super) fn suggest(wanted: &str, names: &[&str]) -> String {
    let wanted = shorten(wanted).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&wanted, &shorten(name).to_lowercase());
    let nearest = names.iter().rev().map(|name| (likeness(name), name)).max_by(|one, other| one.0.total_cmp(&other.0));
    match nearest {
        Some((likeness, name)) if likeness >= 0.7 => format!("Did you mean {name:?}?"),
        _ => format!("Choose from {}.", list(names)),
    }
}

/// As much of a text as a message has room for.
pub(super) fn shorten(text: &str) -> Cow<'_, str> {
    text.char_indices().nth(60).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]).into())
}
