//! Trees, networks and text models, and their blend with the additive model.

mod blend;
mod config;
mod crosses;
mod data;
mod member;
mod network;
mod statistics;
mod streaming;
mod text;
mod text_features;
mod trees;
mod weights;

pub use blend::{Blend, BlendSpec};
pub use config::EnsembleConfig;
pub use data::EnsembleData;
pub use member::{Member, MemberSpec};
pub use network::NetworkLearner;
pub use text::TextLearner;
pub use text_features::TextCorpus;
pub use trees::{TreeInputs, TreeLearner};
pub use weights::fit_blend_weights;
