//! Encodings of standardised numbers and one-hot levels only, as the unsupervised commands use.

use foldwise_core::unsupervised::Centres;

use super::{Encoding, Feature};
use crate::Result;
use crate::data::Frame;
use crate::invariant::{Validation, check_that};

/// A dense feature that is `(value - center) / scale` of a variable.
#[derive(Clone, Copy, Debug)]
pub struct ScaledNumber {
    pub variable: usize,
    pub center: f64,
    pub scale: f64,
}

impl ScaledNumber {
    /// Maps a feature back to the variable's units.
    pub(crate) fn inverse_transform(self, feature: f64) -> f64 {
        self.center + self.scale * feature
    }
}

impl From<ScaledNumber> for Feature {
    fn from(ScaledNumber { variable, center, scale }: ScaledNumber) -> Self {
        Self::Number { variable, center, scale, range: None }
    }
}

impl Encoding {
    /// The dense features that are scaled numbers. In a standardised encoding all are.
    pub(crate) fn list_numbers(&self) -> Vec<ScaledNumber> {
        let to_number = |feature: &Feature| match *feature {
            Feature::Number { variable, center, scale, .. } => Some(ScaledNumber { variable, center, scale }),
            _ => None,
        };
        self.dense.iter().filter_map(to_number).collect()
    }

    pub(crate) fn validate_standardized(&self) -> Validation {
        check_that(self.list_numbers().len() == self.dense.len(), "dense", "must hold only numbers")?;
        let has_no_reference = self.one_hot.iter().all(|one_hot| one_hot.reference.is_none());
        check_that(has_no_reference, "one_hot", "must have no reference level")
    }

    /// The same variables, with the dense features only.
    pub(crate) fn without_levels(&self) -> Self {
        Self { one_hot: Vec::new(), ..self.clone() }
    }

    /// Each feature's variable name, and its level if it is an indicator.
    pub(crate) fn list_feature_names(&self) -> Vec<(String, Option<String>)> {
        let numbers = self.list_numbers().into_iter().map(|number| (self.variables[number.variable].name(), None));
        let levels = self.one_hot.iter().flat_map(|one_hot| {
            let variable = &self.variables[one_hot.variable];
            variable.level_names().into_iter().map(|level| (variable.name(), Some(level)))
        });
        numbers.chain(levels).collect()
    }

    /// The index of each row with a missing number, and the indices of its missing dense features. Both ascend.
    pub(crate) fn find_missing_features(&self, frame: &Frame<'_>) -> Vec<(u32, Vec<usize>)> {
        let mut cells = Vec::new();
        for (feature, number) in self.list_numbers().into_iter().enumerate() {
            let values = &frame.values[number.variable];
            // Without an early exit, the scan vectorises.
            if values.iter().fold(false, |any, value| any | value.is_nan()) {
                let missing_rows = (0..).zip(values.iter()).filter(|(_, value)| value.is_nan());
                cells.extend(missing_rows.map(|(row, _)| (row, feature)));
            }
        }
        cells.sort_unstable();
        cells.chunk_by(|a, b| a.0 == b.0).map(|row| (row[0].0, row.iter().map(|cell| cell.1).collect())).collect()
    }

    /// Each row's nearest center and its squared distance from it, over the row's non-missing features.
    pub(crate) fn find_nearest_centers(&self, centers: &Centres, frame: &Frame<'_>) -> Result<(Vec<u32>, Vec<f64>)> {
        let mut labels = Vec::with_capacity(frame.row_count);
        let mut distances = Vec::with_capacity(frame.row_count);
        self.for_each_block(frame, |x, start| {
            let missing = self.find_missing_features(&frame.slice(start..start + x.row_count()));
            let (block_labels, block_distances) = centers.nearest_despite_gaps(x, &missing)?;
            labels.extend(block_labels);
            distances.extend(block_distances);
            Ok(())
        })?;
        Ok((labels, distances))
    }
}
