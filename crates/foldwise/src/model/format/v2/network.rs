//! How format 2 stores a network.

use std::sync::Arc;

use foldwise_core::loss::Objective;
use foldwise_core::supervised::network::{
    Activation, CosineTerm, DenseLayer, FeatureEncoder, LevelEncoder, MissingValuePolicy, NetworkModel, NetworkParts,
    NumericEncoder,
};
use serde::{Deserialize, Serialize};

use crate::model::NetworkTerm;
use crate::model::format::packed::PackedArray;

#[derive(Serialize, Deserialize)]
pub struct StoredNetwork {
    variables: Vec<usize>,
    objective: Objective,
    encoders: Vec<StoredEncoder>,
    layers: Vec<StoredLayer>,
    activation: Activation,
    output_scale: f64,
    intercepts: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredEncoder {
    Numeric {
        center: f64,
        scale: f64,
        clip_limit: Option<f64>,
        cosines: PackedArray,
        missing_values: MissingValuePolicy,
    },
    Categorical {
        level_count: usize,
        dimension: usize,
        vectors: PackedArray,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredLayer {
    weights: PackedArray,
    biases: PackedArray,
}

fn store_encoder(encoder: &FeatureEncoder) -> StoredEncoder {
    match *encoder {
        FeatureEncoder::Numeric(NumericEncoder { center, scale, clip_limit, ref cosines, missing_values }) => {
            let cosines = PackedArray::from_singles(bytemuck::cast_slice(cosines));
            StoredEncoder::Numeric { center, scale, clip_limit, cosines, missing_values }
        }
        FeatureEncoder::Categorical(LevelEncoder { level_count, dimension, ref vectors }) => {
            StoredEncoder::Categorical { level_count, dimension, vectors: PackedArray::from_singles(vectors) }
        }
    }
}

fn restore_encoder(stored: StoredEncoder) -> Result<FeatureEncoder, String> {
    Ok(match stored {
        StoredEncoder::Numeric { center, scale, clip_limit, cosines, missing_values } => {
            let cosines = bytemuck::try_cast_slice::<_, CosineTerm>(&cosines.to_singles())
                .map_err(|_| "`cosines` must hold a whole number of terms")?
                .to_vec();
            FeatureEncoder::Numeric(NumericEncoder { center, scale, clip_limit, cosines, missing_values })
        }
        StoredEncoder::Categorical { level_count, dimension, vectors } => {
            FeatureEncoder::Categorical(LevelEncoder { level_count, dimension, vectors: vectors.to_singles() })
        }
    })
}

impl From<&NetworkTerm> for StoredNetwork {
    fn from(term: &NetworkTerm) -> Self {
        let parts = term.network.parts();
        let store_layer = |layer: &DenseLayer| StoredLayer {
            weights: PackedArray::from_singles(&layer.weights),
            biases: PackedArray::from_singles(&layer.biases),
        };
        Self {
            variables: term.variables.clone(),
            objective: parts.objective,
            encoders: parts.encoders.iter().map(store_encoder).collect(),
            layers: parts.layers.iter().map(store_layer).collect(),
            activation: parts.activation,
            output_scale: parts.output_scale,
            intercepts: parts.intercepts.clone(),
        }
    }
}

impl StoredNetwork {
    pub fn restore(self) -> Result<NetworkTerm, String> {
        let restore_layer =
            |layer: &StoredLayer| DenseLayer { weights: layer.weights.to_singles(), biases: layer.biases.to_singles() };
        let parts = NetworkParts {
            objective: self.objective,
            encoders: self.encoders.into_iter().map(restore_encoder).collect::<Result<_, _>>()?,
            sparse_feature_count: 0,
            layers: self.layers.iter().map(restore_layer).collect(),
            activation: self.activation,
            output_scale: self.output_scale,
            intercepts: self.intercepts,
        };
        let network = NetworkModel::try_from(parts).map_err(|cause| cause.to_string())?;
        Ok(NetworkTerm { variables: self.variables, network: Arc::new(network) })
    }
}
