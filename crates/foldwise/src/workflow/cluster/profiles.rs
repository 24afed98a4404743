//! What distinguishes each cluster, and where the clusters lie.

use foldwise_core::rows::Matrix;
use foldwise_core::unsupervised::{Components, Pca};

use super::partition::Partition;
use super::tally::ClusterSums;
use crate::Result;
use crate::model::{ClusterProfile, PlaneView, Trait};
use crate::privacy::is_disclosable;
use crate::workflow::space::Space;
use crate::workflow::view::{build_plane_view, name_component_axes, to_points};

const MAX_TRAIT_COUNT: usize = 5;
/// A smaller difference, in standard deviations, is no trait.
const MIN_TRAIT_DEVIATIONS: f64 = 0.2;

/// `stabilities` has one value per cluster.
pub(super) fn build_profiles(space: &Space<'_>, partition: &Partition, stabilities: &[f64]) -> Vec<ClusterProfile> {
    let clusters = &partition.tally.0;
    let total = partition.tally.compute_total();
    let names = space.encoding.list_feature_names();
    let numbers = space.encoding.list_numbers();
    let compare_feature = |cluster: &ClusterSums, reference: &ClusterSums, feature: usize| {
        if !is_disclosable(cluster.row_counts[feature]) {
            return None;
        }
        let means = [cluster.compute_mean(feature)?, reference.compute_mean(feature)?];
        let difference = means[0] - means[1];
        let (deviations, [value, overall]) = match numbers.get(feature) {
            Some(number) => (
                difference * number.scale / space.spreads[feature].scale(),
                means.map(|mean| number.inverse_transform(mean)),
            ),
            None => {
                // That a level is rare in a cluster follows from another's being common.
                let frequency = total.compute_mean(feature)?;
                (difference.max(0.0) / (frequency * (1.0 - frequency)).sqrt(), means)
            }
        };
        let (column, level) = names[feature].clone();
        (deviations.abs() > 0.0).then_some(Trait { column, level, value, overall, deviations })
    };
    // The first `min_count` differences are listed however small they are.
    let list_differences = |cluster: &ClusterSums, reference: &ClusterSums, min_count: usize| {
        let mut traits: Vec<Trait> =
            (0..names.len()).filter_map(|feature| compare_feature(cluster, reference, feature)).collect();
        traits.sort_by(|a, b| b.deviations.abs().total_cmp(&a.deviations.abs()));
        let strong_count = traits.partition_point(|of| of.deviations.abs() >= MIN_TRAIT_DEVIATIONS);
        traits.truncate(strong_count.clamp(min_count, MAX_TRAIT_COUNT));
        traits
    };
    let find_nearest = |index: usize| {
        let compute_distance = |other: usize| -> f64 {
            let pairs = partition.centers.centre(index).iter().zip(partition.centers.centre(other));
            pairs.map(|(a, b)| (a - b).powi(2)).sum()
        };
        let others =
            (0..clusters.len()).filter(|&other| other != index && is_disclosable(clusters[other].fitted_row_count));
        others.map(|other| (other, compute_distance(other))).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(other, _)| other)
    };
    let build_profile = |(index, cluster): (usize, &ClusterSums)| {
        let nearest = find_nearest(index);
        ClusterProfile {
            rows: cluster.assigned_row_count,
            share: cluster.assigned_weight / total.assigned_weight,
            stability: stabilities[index],
            traits: list_differences(cluster, &total, 0),
            nearest,
            contrasts: nearest.map(|other| list_differences(cluster, &clusters[other], 1)).unwrap_or_default(),
        }
    };
    clusters.iter().enumerate().map(build_profile).collect()
}

/// One or two numeric columns show as they are, and more on their first principal components.
pub(super) fn build_view(space: &Space<'_>, partition: &Partition) -> Result<PlaneView> {
    let encoding = &space.encoding;
    let centers = &partition.centers;
    let x = partition.features.block().x;
    let center_rows = Matrix::row_major(&centers.values, centers.count(), centers.width);
    let (axes, [points, center_points]) = if (1..=2).contains(&encoding.dense.len()) {
        let numbers = encoding.list_numbers();
        let to_column_units = |x: Matrix<'_>| {
            let get_value =
                |row, axis: usize| numbers.get(axis).map_or(0.0, |number| number.inverse_transform(x.get(row, axis)));
            (0..x.row_count()).map(|row| [get_value(row, 0), get_value(row, 1)]).collect()
        };
        let get_name = |axis: usize| {
            numbers.get(axis).map(|number| encoding.variables[number.variable].name()).unwrap_or_default()
        };
        ([get_name(0), get_name(1)], [to_column_units(x), to_column_units(center_rows)])
    } else {
        let width = x.feature_count().min(x.row_count()).min(2);
        let pca = Pca::default().with_components(Components::Count(width)).fit(&partition.features.as_memory())?;
        let scores = [pca.transform(x)?, pca.transform(center_rows)?];
        (name_component_axes(width), scores.map(|scores| to_points(&scores, width)))
    };
    let mut view = build_plane_view(axes, &points, &centers.predict(x)?);
    if partition.tally.0.iter().all(|cluster| is_disclosable(cluster.fitted_row_count)) {
        view.centres = center_points;
    }
    Ok(view)
}
