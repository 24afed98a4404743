//! The models that `cluster` and `reduce` save.

use foldwise_core::unsupervised::{Centres, Coding, Dictionary, IcaModel, PcaModel, UmapModel};
use serde::{Deserialize, Serialize};

use super::inference::FeatureModel;
use crate::Result;
use crate::data::Frame;
use crate::features::Encoding;
use crate::invariant::{Validation, check_length, check_that};
use crate::table::{Column, Kind, ValueType};

impl FeatureModel for Centres {
    fn list_output_columns(&self) -> Vec<Column> {
        vec![Column::new("cluster", Kind::Numbers).with_value_type(ValueType::Int64)]
    }

    fn compute_outputs(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        Ok(vec![encoding.find_nearest_centers(self, frame)?.0.into_iter().map(f64::from).collect()])
    }

    fn validate(&self, encoding: &Encoding) -> Validation {
        encoding.validate_standardized()?;
        check_that(
            self.width == encoding.feature_count() && self.count() > 0,
            "centers",
            "must have one value per feature",
        )?;
        check_length("centers", self.values.len(), self.count() * self.width)
    }
}

/// Turns a row's features into a few components.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reducer {
    /// Principal components.
    Pca(PcaModel),
    /// Independent components.
    Ica(IcaModel),
    /// Sparse codes.
    Sparse {
        /// The atoms.
        dictionary: Dictionary,
        /// The lasso's penalty on a row's code.
        alpha: f64,
    },
    /// A map, with the rows that were mapped.
    Umap(UmapModel),
}

impl Reducer {
    /// The number of components.
    pub fn components(&self) -> usize {
        match self {
            Self::Pca(pca) => pca.components(),
            Self::Ica(ica) => ica.explained.len(),
            Self::Sparse { dictionary, .. } => dictionary.atoms.len() / dictionary.width.max(1),
            Self::Umap(map) => map.settings.components,
        }
    }

    /// Each row's components in turn.
    pub(crate) fn transform(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<f64>> {
        let mut scores = Vec::with_capacity(frame.row_count * self.components());
        encoding.for_each_block(frame, |x, _| {
            scores.extend(match self {
                Self::Pca(pca) => pca.transform(x)?,
                Self::Ica(ica) => ica.transform(x)?,
                Self::Sparse { dictionary, alpha } => dictionary.coder(Coding::Lasso(*alpha), false)?.encode(x)?,
                Self::Umap(map) => map.transform(x)?,
            });
            Ok(())
        })?;
        Ok(scores)
    }
}

impl FeatureModel for Reducer {
    fn list_output_columns(&self) -> Vec<Column> {
        (1..=self.components()).map(|index| Column::new(format!("component_{index}"), Kind::Numbers)).collect()
    }

    fn compute_outputs(&self, encoding: &Encoding, frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
        let scores = self.transform(encoding, frame)?;
        let component_count = self.components();
        Ok((0..component_count)
            .map(|index| scores.iter().skip(index).step_by(component_count).copied().collect())
            .collect())
    }

    fn validate(&self, encoding: &Encoding) -> Validation {
        let feature_count = encoding.feature_count();
        let component_count = self.components();
        check_that(component_count > 0, "method", "must have a component")?;
        match self {
            Self::Pca(pca) => {
                check_length("pca.mean", pca.width(), feature_count)?;
                check_that(pca.spectrum.len() >= component_count, "pca.spectrum", "must cover every component")
            }
            Self::Ica(ica) => {
                check_length("ica.mean", ica.mean.len(), feature_count)?;
                check_length("ica.unmixing", ica.unmixing.len(), feature_count * component_count)
            }
            Self::Sparse { dictionary, .. } => {
                check_that(dictionary.width == feature_count, "dictionary.width", "must equal the feature count")
            }
            Self::Umap(map) => {
                let has_same_rows =
                    map.places.len().checked_mul(feature_count) == map.rows.len().checked_mul(component_count);
                check_that(!map.places.is_empty() && has_same_rows, "umap.rows", "must match the embedding")
            }
        }
    }
}
