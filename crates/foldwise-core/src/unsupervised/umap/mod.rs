//! UMAP: a map of few dimensions in which near rows stay near.

mod curve;
mod layout;
mod start;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use curve::Curve;
use layout::Forces;

use crate::kernels::{Panel, add_scaled};
use crate::learner::{define_setters, implement_fit};
use crate::neighbours::{Graph, Index, Metric, Neighbours, Thoroughness};
use crate::rows::Matrix;
use crate::{Error, Result, pool};

/// Where the rows stand before they are moved.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum UmapStart {
    /// The smoothest functions on the neighbour graph, or principal components if the graph is in pieces.
    #[default]
    Spectral,
    /// The principal components.
    Principal,
    /// Uniformly random places.
    Random,
    /// Each row's coordinates in turn.
    Given(Vec<f64>),
}

/// Uniform manifold approximation and projection (McInnes, Healy and Melville, 2018). Equal rows get one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Umap {
    /// The neighbours of a row, with itself: at least 2. More give a more global map.
    pub neighbours: usize,
    /// The dimensions of the map.
    pub components: usize,
    /// The distance between rows.
    pub metric: Metric,
    /// How closeness in the map falls with distance.
    pub curve: Curve,
    /// The rounds of moves. `None` means 500 up to 10,000 rows, and 300 beyond.
    pub epochs: Option<usize>,
    /// The first round's step, above 0.
    pub learning_rate: f64,
    /// The weight of pushing against pulling, at least 0.
    pub repulsion: f64,
    /// The random rows pushed away for each neighbour pulled.
    pub pushes: usize,
    /// Seeds every random choice.
    pub seed: u64,
}

define_setters!(Umap {
    with_neighbours(neighbours: usize),
    with_components(components: usize),
    with_metric(metric: Metric),
    with_curve(curve: Curve),
    with_epochs(epochs: Option<usize>),
    with_learning_rate(learning_rate: f64),
    with_repulsion(repulsion: f64),
    with_pushes(pushes: usize),
    with_seed(seed: u64),
});
implement_fit!(Umap, Matrix => UmapModel);

impl Default for Umap {
    fn default() -> Self {
        Self {
            neighbours: 15,
            components: 2,
            metric: Metric::Euclidean,
            curve: Curve::default(),
            epochs: None,
            learning_rate: 1.0,
            repulsion: 1.0,
            pushes: 5,
            seed: 0,
        }
    }
}

/// The distinct training rows and their places in the map.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UmapModel {
    /// The settings that made the map.
    pub settings: Umap,
    /// Each distinct row's features in turn.
    pub rows: Vec<f64>,
    /// Each distinct row's coordinates in turn.
    pub places: Vec<f64>,
}

impl Umap {
    /// Maps the rows of `x` from a spectral start.
    pub fn fit(&self, x: &Matrix<'_>) -> Result<UmapModel> {
        Ok(self.fit_transform(*x, &UmapStart::default())?.0)
    }

    /// Maps the rows of `x`. Also gives each row's coordinates in turn.
    pub fn fit_transform(&self, x: Matrix<'_>, start: &UmapStart) -> Result<(UmapModel, Vec<f64>)> {
        self.check()?;
        let all = x.to_panel()?;
        let (distinct, copy_of) = distinct_rows(&all);
        let rows = all.picked(&distinct);
        drop(all);
        pool::stage("finding neighbours");
        let nearest = Index::new(rows.view().into(), self.metric)?.among_themselves(self.neighbours)?;
        let graph = memberships(&nearest, 1).symmetric(|one, other| one + other - one * other);
        pool::stage("laying out the map");
        let mut places = match start {
            UmapStart::Given(places) => {
                let (needs, given) = ("one place for each row", format!("{} numbers", places.len()));
                Error::unless(places.len() == x.row_count() * self.components, "init", needs, given)?;
                start::spread_out(
                    Matrix::row_major(places, x.row_count(), self.components).to_panel()?.picked(&distinct),
                    self.seed,
                )
            }
            UmapStart::Random => start::spread_out(Panel::zeros(rows.rows(), self.components), self.seed),
            UmapStart::Spectral if graph.is_connected() => start::spectral(&graph, &rows, self.components, self.seed)?,
            UmapStart::Spectral | UmapStart::Principal => start::principal(&rows, self.components, self.seed)?,
        };
        let epochs = self.epochs.unwrap_or(if rows.rows() <= 10_000 { 500 } else { 300 });
        Forces::new(self, epochs, self.learning_rate).arrange(&graph, &mut places)?;
        let model = UmapModel { settings: self.clone(), rows: rows.to_vec(), places: places.to_vec() };
        Ok((model, places.picked(&copy_of).to_vec()))
    }

    fn check(&self) -> Result<()> {
        let (rate, repulsion) = (self.learning_rate, self.repulsion);
        Error::unless(self.neighbours >= 2, "n_neighbors", "at least 2", self.neighbours)?;
        Error::unless(self.components >= 1, "n_components", "at least 1", self.components)?;
        Error::unless(rate > 0.0 && rate <= 1e6, "learning_rate", "above 0 and at most 1e6", rate)?;
        Error::unless((0.0..=1e6).contains(&repulsion), "repulsion_strength", "from 0 to 1e6", repulsion)?;
        self.curve.check()
    }
}

impl UmapModel {
    /// Each new row's coordinates in turn. The map stays as it is, and no new row affects another.
    pub fn transform(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        let settings = &self.settings;
        settings.check()?;
        let count = self.places.len() / settings.components;
        if count == 0 || !self.rows.len().is_multiple_of(count) {
            return Err(Error::Shape("the model's rows and places do not match".into()));
        }
        let index = Index::new(Matrix::row_major(&self.rows, count, self.rows.len() / count), settings.metric)?;
        let nearest = index.search(x, settings.neighbours, Thoroughness::Bounded)?;
        let graph = memberships(&nearest, 0);
        let map =
            Matrix::row_major(&self.places[..count * settings.components], count, settings.components).to_panel()?;
        let mut places = Panel::zeros(x.row_count(), settings.components);
        for row in 0..x.row_count() {
            let total: f32 = graph.edges(row).iter().map(|edge| edge.1).sum();
            for &(other, weight) in graph.edges(row) {
                add_scaled(places.row_mut(row), f64::from(weight / total), map.row(other as usize));
            }
        }
        let epochs = settings.epochs.map_or(100, |epochs| epochs / 3);
        Forces::new(settings, epochs, settings.learning_rate / 4.0).settle_among(&graph, &map, &mut places)?;
        for row in (0..x.row_count()).filter(|&row| nearest.of(row).1[0] == 0.0) {
            places.row_mut(row).copy_from_slice(map.row(nearest.of(row).0[0] as usize));
        }
        Ok(places.to_vec())
    }
}

/// The first of each set of equal rows, and for every row which of those it equals. Copies would fill each
/// other's neighbour lists and cut themselves off from the graph.
fn distinct_rows(rows: &Panel) -> (Vec<usize>, Vec<usize>) {
    let (mut seen, mut distinct) = (HashMap::<&[u8], usize>::with_capacity(rows.rows()), Vec::new());
    let mut place_of = |row| {
        *seen.entry(bytemuck::cast_slice(rows.row(row))).or_insert_with(|| {
            distinct.push(row);
            distinct.len() - 1
        })
    };
    let copy_of = (0..rows.rows()).map(&mut place_of).collect();
    (distinct, copy_of)
}

/// How strongly each row holds its neighbours after the first `skip`: 1 for the nearest, then falling at the rate
/// that makes them sum to `log2` of their number.
fn memberships(nearest: &Neighbours, skip: usize) -> Graph {
    let total = (nearest.count as f64).log2();
    let edges = |row| {
        let (others, distances) = nearest.of(row);
        let (others, distances) = (&others[skip..], &distances[skip..]);
        let closest = distances.iter().copied().find(|&distance| distance > 0.0).unwrap_or(0.0);
        let mean = distances.iter().sum::<f64>() / distances.len() as f64;
        let gap = move |distance: f64| if distance > closest { (distance - closest) / mean } else { 0.0 };
        // The sum is convex in the rate, so Newton's steps rise to the root without passing it.
        let mut rate = 0.0;
        for _ in 0..32 {
            let weights = distances.iter().map(|&distance| (gap(distance), (-rate * gap(distance)).exp()));
            let (sum, slope) =
                weights.fold((0.0, 0.0), |(sum, slope), (gap, weight)| (sum + weight, slope + gap * weight));
            if sum < total * 1.001 || slope == 0.0 || rate == 1e3 {
                break;
            }
            rate = f64::min(rate + sum * (sum / total).ln() / slope, 1e3);
        }
        others.iter().zip(distances).map(move |(&other, &distance)| (other, (-rate * gap(distance)).exp() as f32))
    };
    Graph::new((0..nearest.rows.len() / nearest.count).map(edges))
}
