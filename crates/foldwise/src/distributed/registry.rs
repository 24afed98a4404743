//! Every scan that an executor can run.

use foldwise_core::rows::MomentsPass;
use foldwise_core::supervised::glm::{GradientPass, HessianPass};
use foldwise_core::supervised::{NormalProducts, Residuals};
use foldwise_core::unsupervised::{
    AllRows, ClusterSums, CodeSums, ComponentMoments, ContrastSums, RotatedProducts, ScatterTimes,
};
use serde::de::DeserializeOwned;

use super::task::{AnyScan, start};
use crate::Result;
use crate::data::{DuplicateScan, InvalidCellScan, ProfileScan, SampleScan, Scan, WeightScan};
use crate::features::EncodedPass;
use crate::workflow::{ClusterTally, HoldoutEvaluator, WeightedSpreads};

type Start = fn(&[u8]) -> Result<Box<dyn AnyScan>>;

const SCANS: &[(&str, Start)] = &[
    entry::<DuplicateScan>(),
    entry::<ClusterTally>(),
    entry::<SampleScan>(),
    entry::<InvalidCellScan>(),
    entry::<HoldoutEvaluator>(),
    entry::<ProfileScan>(),
    entry::<WeightedSpreads>(),
    entry::<WeightScan>(),
    entry::<EncodedPass<AllRows>>(),
    entry::<EncodedPass<ClusterSums>>(),
    entry::<EncodedPass<CodeSums>>(),
    entry::<EncodedPass<ComponentMoments>>(),
    entry::<EncodedPass<ContrastSums>>(),
    entry::<EncodedPass<HessianPass>>(),
    entry::<EncodedPass<MomentsPass>>(),
    entry::<EncodedPass<NormalProducts>>(),
    entry::<EncodedPass<Residuals>>(),
    entry::<EncodedPass<RotatedProducts>>(),
    entry::<EncodedPass<ScatterTimes>>(),
    entry::<EncodedPass<GradientPass>>(),
];

const fn entry<S: Scan + DeserializeOwned + Send + 'static>() -> (&'static str, Start) {
    (S::NAME, start::<S>)
}

/// What starts the scan of this name.
pub fn find(name: &str) -> Option<Start> {
    SCANS.iter().find(|(known, _)| *known == name).map(|&(_, start)| start)
}
