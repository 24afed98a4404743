//! Target statistics as lookups. Each variable becomes a small integer, and a combination is those in mixed radix.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::expression::{Expression, Keys};
use super::variables::Variables;
use crate::Result;
use crate::data::{Conversion, Reading, sort_present_values};
use crate::features::TargetStatistics;
use crate::table::Kind;

/// Integers below this are exact in `f64`, and have at most the 15 digits that every engine parses exactly.
const MAX_KEY: f64 = 1e15;

/// One variable's index among `values`. Their count stands for a missing value, and one more for an unknown one.
struct Digit {
    /// Ascending.
    values: Vec<f64>,
    index: Expression,
}

fn find_digit(values: &[f64], value: f64) -> f64 {
    match values.binary_search_by(|known| known.total_cmp(&(value + 0.0))) {
        Ok(index) => index as f64,
        Err(_) => (values.len() + usize::from(!value.is_nan())) as f64,
    }
}

impl Digit {
    fn new(variable: usize, statistics: &[TargetStatistics], variables: &mut Variables<'_>) -> Result<Self> {
        let definition = &variables.definitions[variable];
        if let Some(level_count) = definition.level_count() {
            let index = variables.get_value(variable)?.fill_missing(level_count as f64);
            return Ok(Self { values: (0..level_count).map(|level| level as f64).collect(), index });
        }
        let columns = statistics.iter().flat_map(|cross| cross.variables.iter().zip(&cross.combinations));
        let columns = columns.filter(|(index, _)| **index == variable).flat_map(|(_, values)| values);
        let mut values = sort_present_values(&Vec::from_iter(columns.map(|value| value + 0.0)));
        values.dedup();
        let missing_digit = values.len() as f64;
        let index = if definition.reading == Reading::Code && definition.column.kind == Kind::Levels {
            // A level that is frequent enough for a cross is also so by itself.
            let names =
                statistics.iter().find(|cross| cross.variables == [variable]).map_or(&[][..], |cross| &cross.names);
            let conversion = Conversion::new(&definition.column, &definition.reading);
            let get_digit = |name: Option<&str>| find_digit(&values, conversion.convert_level(name));
            variables.look_up_level(variable, names, missing_digit + 1.0, get_digit)
        } else {
            let number = variables.get_value(variable)?;
            number.is_present().select(number.find_index(values.clone(), missing_digit + 1.0), missing_digit)
        };
        Ok(Self { values, index })
    }
}

/// The features of each of `statistics`.
pub fn lower_statistics(statistics: &[TargetStatistics], variables: &mut Variables<'_>) -> Result<Vec<Expression>> {
    let mut digits = HashMap::default();
    for &variable in statistics.iter().flat_map(|cross| &cross.variables) {
        if let Entry::Vacant(entry) = digits.entry(variable) {
            entry.insert(Digit::new(variable, statistics, variables)?);
        }
    }
    Ok(statistics.iter().map(|cross| lower_cross(cross, &digits)).collect())
}

fn lower_cross(cross: &TargetStatistics, digits: &HashMap<usize, Digit>) -> Expression {
    let mut row_key: Option<Expression> = None;
    let mut keys = vec![0.0; cross.combination_count()];
    let mut key_count = 1.0;
    for (variable, values) in cross.variables.iter().zip(&cross.combinations) {
        let digit = &digits[variable];
        let radix = (digit.values.len() + 2) as f64;
        if key_count * radix > MAX_KEY {
            // Few of the possible prefixes are known, so their ranks are small.
            let mut prefixes = sort_present_values(&keys);
            prefixes.dedup();
            for key in &mut keys {
                *key = find_digit(&prefixes, *key);
            }
            key_count = prefixes.len() as f64 + 1.0;
            row_key = row_key.map(|key| key.find_index(prefixes, key_count - 1.0));
        }
        for (key, &value) in keys.iter_mut().zip(values) {
            *key = *key * radix + find_digit(&digit.values, value);
        }
        key_count *= radix;
        row_key = Some(row_key.map_or_else(|| digit.index.clone(), |key| key * radix + &digit.index));
    }
    let to_doubles = |values: &[f32]| values.iter().copied().map(f64::from).collect();
    let row_key = row_key.expect("validation requires a variable");
    row_key.look_up(Keys::Numbers(keys), to_doubles(&cross.values), to_doubles(&cross.defaults))
}
