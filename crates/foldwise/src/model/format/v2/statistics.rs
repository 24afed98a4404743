//! How format 2 stores target statistics: each variable's values once, and combinations as indices into those.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::data::sort_present_values;
use crate::features::TargetStatistics;
use crate::model::format::packed::{PackedArray, PackedIntegers};

#[derive(Serialize, Deserialize)]
pub struct StoredStatistics {
    dictionaries: Vec<StoredDictionary>,
    crosses: Vec<StoredCross>,
}

/// The distinct values of one variable, ascending.
#[derive(Serialize, Deserialize)]
struct StoredDictionary {
    variable: usize,
    values: PackedArray,
}

#[derive(Serialize, Deserialize)]
struct StoredCross {
    variables: Vec<usize>,
    /// For each variable, each combination's index in its dictionary. The dictionary's length stands for NaN.
    combinations: Vec<PackedIntegers>,
    names: Vec<SmolStr>,
    values: PackedArray,
    defaults: PackedArray,
}

impl StoredStatistics {
    pub fn new(statistics: &[TargetStatistics]) -> Self {
        let mut dictionaries: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        for (variable, values) in statistics.iter().flat_map(|cross| cross.variables.iter().zip(&cross.combinations)) {
            dictionaries.entry(*variable).or_default().extend(values);
        }
        for values in dictionaries.values_mut() {
            *values = sort_present_values(values);
            values.dedup();
        }
        let encode_values = |(variable, values): (&usize, &Vec<f64>)| {
            let find_index =
                |value: &f64| dictionaries[variable].partition_point(|known| value.is_nan() || known < value);
            PackedIntegers(values.iter().map(|value| find_index(value) as u32).collect())
        };
        let store_cross = |cross: &TargetStatistics| StoredCross {
            variables: cross.variables.clone(),
            combinations: cross.variables.iter().zip(&cross.combinations).map(encode_values).collect(),
            names: cross.names.clone(),
            values: PackedArray::from_singles(&cross.values),
            defaults: PackedArray::from_singles(&cross.defaults),
        };
        let crosses = statistics.iter().map(store_cross).collect();
        let store_dictionary = |(variable, values)| StoredDictionary { variable, values: PackedArray(values) };
        Self { dictionaries: dictionaries.into_iter().map(store_dictionary).collect(), crosses }
    }

    pub fn restore(self) -> Result<Arc<[TargetStatistics]>, String> {
        let decode_values = |(&variable, indices): (&usize, &PackedIntegers)| {
            let dictionary = self.dictionaries.iter().find(|dictionary| dictionary.variable == variable);
            let values = &dictionary.ok_or_else(|| format!("`dictionaries` lacks variable {variable}"))?.values.0;
            Ok(indices.0.iter().map(|&index| values.get(index as usize).copied().unwrap_or(f64::NAN)).collect())
        };
        let restore_cross = |cross: StoredCross| {
            let combinations = cross.variables.iter().zip(&cross.combinations).map(decode_values);
            Ok(TargetStatistics {
                combinations: combinations.collect::<Result<_, String>>()?,
                variables: cross.variables,
                names: cross.names,
                values: cross.values.to_singles(),
                defaults: cross.defaults.to_singles(),
                ..TargetStatistics::default()
            })
        };
        self.crosses.into_iter().map(restore_cross).collect()
    }
}
