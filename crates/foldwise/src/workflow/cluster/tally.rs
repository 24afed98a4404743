//! Each cluster's sums, from one scan of the table.

use foldwise_core::kernels::add_scaled;
use foldwise_core::pool;
use foldwise_core::unsupervised::Centres;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::{Reader, RowMetadataBuilder, Scan};
use crate::features::Encoding;
use crate::model::level_features;
use crate::privacy::is_disclosable;
use crate::table::Chunk;
use crate::workflow::extremes::Fences;
use crate::workflow::space::Space;

/// The scan that adds up each cluster's rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClusterTally {
    reader: Reader,
    metadata_builder: RowMetadataBuilder,
    encoding: Encoding,
    fences: Fences,
    centers: Centres,
}

/// The sums of each cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tally(pub(super) Vec<ClusterSums>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ClusterSums {
    /// The number and weight of the rows that `predict` assigns to it.
    pub assigned_row_count: usize,
    pub assigned_weight: f64,
    /// The number of those that are not set aside as extreme. The other fields count only these.
    pub fitted_row_count: usize,
    weight: f64,
    inertia: f64,
    /// For each feature, its weighted sum, and the weight of the rows in which it is missing.
    sums: Vec<f64>,
    missing_weights: Vec<f64>,
    /// For a number, the rows that have it. For a level, the rows of that level.
    pub row_counts: Vec<usize>,
}

impl ClusterSums {
    fn merge(&mut self, other: &Self) {
        self.assigned_row_count += other.assigned_row_count;
        self.assigned_weight += other.assigned_weight;
        self.fitted_row_count += other.fitted_row_count;
        self.weight += other.weight;
        self.inertia += other.inertia;
        add_scaled(&mut self.sums, 1.0, &other.sums);
        add_scaled(&mut self.missing_weights, 1.0, &other.missing_weights);
        for (count, other) in self.row_counts.iter_mut().zip(&other.row_counts) {
            *count += other;
        }
    }

    fn get_present_weight(&self, feature: usize) -> f64 {
        self.weight - self.missing_weights[feature]
    }

    /// `None` if the feature is missing in some rows, and the others are too few to disclose.
    pub fn compute_mean(&self, feature: usize) -> Option<f64> {
        let is_known = self.missing_weights[feature] == 0.0 || is_disclosable(self.row_counts[feature]);
        (is_known && self.weight > 0.0).then(|| self.sums[feature] / self.get_present_weight(feature))
    }
}

impl ClusterTally {
    pub(super) fn run(space: &Space<'_>, centers: &Centres) -> Result<Tally> {
        pool::stage("describing the clusters");
        space.source.scan(&Self {
            reader: Reader::new(&space.encoding.variables, space.source)?,
            metadata_builder: space.metadata_builder.clone(),
            encoding: space.encoding.clone(),
            fences: space.fences.clone(),
            centers: centers.clone(),
        })
    }
}

impl Scan for ClusterTally {
    const NAME: &'static str = "cluster tally";
    type Output = Tally;

    fn empty(&self) -> Tally {
        let width = self.centers.width;
        let sums = ClusterSums {
            assigned_row_count: 0,
            assigned_weight: 0.0,
            fitted_row_count: 0,
            weight: 0.0,
            inertia: 0.0,
            sums: vec![0.0; width],
            missing_weights: vec![0.0; width],
            row_counts: vec![0; width],
        };
        Tally(vec![sums; self.centers.count()])
    }

    fn add(&self, Tally(clusters): &mut Tally, chunk: &Chunk, first_row: usize) -> Result<()> {
        let mut frame = self.reader.read(chunk);
        let mut assigned_weights = self.metadata_builder.build(chunk, first_row).weights;
        if assigned_weights.contains(&0.0) {
            frame = frame.gather(&(0..frame.row_count).filter(|&row| assigned_weights[row] > 0.0).collect::<Vec<_>>());
            assigned_weights.retain(|&weight| weight > 0.0);
        }
        let mut weights = assigned_weights.clone();
        self.fences.apply(&mut frame, &mut weights);
        let (labels, distances) = self.encoding.find_nearest_centers(&self.centers, &frame)?;
        for (row, &weight) in weights.iter().enumerate() {
            let cluster = &mut clusters[labels[row] as usize];
            cluster.assigned_row_count += 1;
            cluster.assigned_weight += assigned_weights[row];
            cluster.fitted_row_count += usize::from(weight > 0.0);
            cluster.weight += weight;
            cluster.inertia += weight * distances[row];
            for level in level_features(&self.encoding, &frame, row).flatten() {
                let feature = self.encoding.dense.len() + level;
                cluster.sums[feature] += weight;
                cluster.row_counts[feature] += usize::from(weight > 0.0);
            }
        }
        for (feature, number) in self.encoding.list_numbers().into_iter().enumerate() {
            let inverse_scale = number.scale.recip();
            for ((value, &label), &weight) in frame.values[number.variable].iter().zip(&labels).zip(&weights) {
                let cluster = &mut clusters[label as usize];
                if value.is_nan() {
                    cluster.missing_weights[feature] += weight;
                } else {
                    cluster.sums[feature] += weight * (value - number.center) * inverse_scale;
                    cluster.row_counts[feature] += usize::from(weight > 0.0);
                }
            }
        }
        Ok(())
    }

    fn merge(&self, earlier: &mut Tally, later: Tally) {
        for (sums, later) in earlier.0.iter_mut().zip(&later.0) {
            sums.merge(later);
        }
    }
}

impl Tally {
    pub(super) fn compute_inertia(&self) -> f64 {
        self.0.iter().map(|cluster| cluster.inertia).sum()
    }

    /// The sums of all clusters together.
    pub(super) fn compute_total(&self) -> ClusterSums {
        let mut total = self.0[0].clone();
        for cluster in &self.0[1..] {
            total.merge(cluster);
        }
        total
    }

    /// The fraction of the variance that lies between the clusters.
    pub(super) fn compute_explained_fraction(&self) -> f64 {
        let total = self.compute_total();
        let compute_square = |cluster: &ClusterSums, feature: usize| {
            Some(
                cluster.get_present_weight(feature)
                    * (cluster.compute_mean(feature)? - total.compute_mean(feature)?).powi(2),
            )
        };
        let sum_squares =
            |cluster| (0..total.sums.len()).filter_map(|feature| compute_square(cluster, feature)).sum::<f64>();
        let between: f64 = self.0.iter().map(sum_squares).sum();
        between / (between + total.inertia).max(f64::MIN_POSITIVE)
    }

    /// Each cluster's means, the heaviest cluster first. An unknown mean is the table's, which is 0.
    pub(super) fn compute_centers(&self) -> Centres {
        let mut clusters: Vec<&ClusterSums> = self.0.iter().collect();
        clusters.sort_by(|a, b| b.assigned_weight.total_cmp(&a.assigned_weight));
        let width = clusters[0].sums.len();
        let values = clusters
            .into_iter()
            .flat_map(|cluster| (0..width).map(|feature| cluster.compute_mean(feature).unwrap_or(0.0)));
        Centres { width, values: values.collect() }
    }
}
