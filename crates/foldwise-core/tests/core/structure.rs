//! Principal components, k-means, mixtures and kernel densities, against closed forms and planted truth.

use std::f64::consts::TAU;

use foldwise_core::kernels::View;
use foldwise_core::random::generator;
use foldwise_core::rows::{Matrix, Memory};
use foldwise_core::unsupervised::{
    Accuracy, Bandwidth, Centres, ClusterCount, Components, Covariance, GaussianMixture, KMeans, Kernel, KernelDensity,
    Pca, Stability, Start,
};
use foldwise_core::{Error, pool};
use rand::RngExt;
use rand_distr::StandardNormal;

fn normals(count: usize, seed: u64) -> Vec<f64> {
    generator(seed).sample_iter(StandardNormal).take(count).collect()
}

fn rows(values: &[f64], width: usize) -> Memory<'_> {
    Memory::new(Matrix::row_major(values, values.len() / width, width))
}

/// Round clusters of unit spread on a grid with this spacing. Row `i` belongs to cluster `i % clusters`.
fn grid(clusters: usize, each: usize, spacing: f64) -> Vec<f64> {
    let side = clusters.isqrt() + 1;
    let place = |cell: usize| [cell / 2 % clusters % side, cell / 2 % clusters / side][cell % 2] as f64;
    normals(2 * clusters * each, 1).into_iter().enumerate().map(|(cell, noise)| spacing * place(cell) + noise).collect()
}

fn near(actual: f64, expected: f64, tolerance: f64) -> bool {
    (actual - expected).abs() <= tolerance * expected.abs()
}

#[test]
fn one_run_puts_a_centre_in_each_of_many_clusters() {
    let values = grid(60, 200, 6.0);
    for seed in 0..3 {
        let model = KMeans::new(60).with_seed(seed).fit(&rows(&values, 2)).unwrap();
        assert!(model.weights.iter().all(|&weight| near(weight, 200.0, 0.05)), "{:?}", model.weights);
    }
}

#[test]
fn a_tiny_far_cluster_that_the_sample_misses_is_found() {
    let mut values = grid(3, 100_000, 20.0);
    values.splice(1001 * 2..1001 * 2, [9000.0, 9000.0, 9001.0, 9000.0]);
    let model = KMeans::new(4).fit(&rows(&values, 2)).unwrap();
    assert_eq!(model.weights, [100_000.0, 100_000.0, 100_000.0, 2.0]);
    assert_eq!(model.centres.centre(3), [9000.5, 9000.0]);
}

#[test]
fn clusters_finer_than_single_precision_are_told_apart() {
    let places = [0.0, 1.0, 1e10, 1e10 + 1.0];
    let values: Vec<f64> =
        normals(400, 2).iter().zip(places.iter().cycle()).map(|(noise, place)| place + 0.01 * noise).collect();
    assert_eq!(KMeans::new(4).fit(&rows(&values, 1)).unwrap().weights, [100.0; 4]);
}

#[test]
fn an_empty_given_cluster_moves_to_a_far_row() {
    let settings = KMeans::new(2).with_start(Start::Given(vec![1.0, 1000.0]));
    assert_eq!(settings.fit(&rows(&[0.0, 2.0, 10.0, 12.0], 1)).unwrap().centres.values, [1.0, 11.0]);
}

#[test]
fn a_row_of_no_weight_may_hold_anything() {
    let (values, weights) = ([0.0, 2.0, f64::NAN, 10.0], [1.0, 3.0, 0.0, 1.0]);
    let weighted = rows(&values, 1).with_weights(&weights).unwrap();
    assert_eq!(KMeans::new(2).fit(&weighted).unwrap().centres.values, [1.5, 10.0]);
    assert!(near(GaussianMixture::new(1).fit(&weighted).unwrap().mixture.means[0], 3.2, 1e-12));
    assert!(near(Pca::default().fit(&weighted).unwrap().variances()[0], 60.8 / 4.0, 1e-12));
    assert!(matches!(KMeans::new(2).fit(&rows(&values, 1)), Err(Error::NotFinite { row: 2, .. })));
}

#[test]
fn distances_are_right_at_every_width_in_both_precisions() {
    for width in 1..20 {
        let (values, centres) = (normals(70 * width, 3), Centres { width, values: normals(13 * width, 4) });
        let singles: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        for x in [Matrix::row_major(&values, 70, width), View::row_major(&singles, 70, width).into()] {
            let mut distances = vec![0.0f64; 70 * 13];
            centres.distances_into(x, &mut distances).unwrap();
            for (cell, distance) in distances.iter().enumerate() {
                let pairs = values[cell / 13 * width..].iter().zip(centres.centre(cell % 13));
                assert!(
                    (distance - pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()).abs() < 1e-5,
                    "width {width}"
                );
            }
        }
    }
}

#[test]
fn the_number_of_clusters_is_found_from_one_to_fifty() {
    for (clusters, each) in [(1, 2000), (2, 30), (7, 100), (50, 60)] {
        assert_eq!(ClusterCount::of(&rows(&grid(clusters, each, 7.0), 2), 0).unwrap().clusters, clusters);
    }
}

#[test]
fn one_cloud_of_any_shape_is_one_cluster() {
    let uniform: Vec<f64> = generator(5).random_iter().take(3000).collect();
    let skewed: Vec<f64> = normals(3000, 6).into_iter().map(f64::exp).collect();
    for (values, width) in [(&uniform, 1), (&uniform, 2), (&uniform, 30), (&skewed, 2), (&skewed, 10)] {
        assert_eq!(ClusterCount::of(&rows(values, width), 0).unwrap().clusters, 1, "width {width}");
    }
}

#[test]
fn true_clusters_are_stable_and_slices_of_a_cloud_are_not() {
    let agreement = |values: &[f64], width| {
        let model = KMeans::new(4).fit(&rows(values, width)).unwrap();
        Stability::of(&model.centres, &rows(values, width), 0).unwrap().agreement
    };
    assert_eq!(agreement(&grid(4, 200, 20.0), 2), 1.0);
    assert!(agreement(&normals(8000, 7), 10) < 0.6);
}

/// Centred rows whose singular values are `spectrum`, made of cosines, which are orthogonal.
fn with_spectrum(count: usize, width: usize, spectrum: &[f64]) -> Vec<f64> {
    let wave = |length: usize, order: usize, at: usize| {
        let height = (if order == 0 { 1.0 } else { 2.0 } / length as f64).sqrt();
        height * (0.5 * TAU * order as f64 * (at as f64 + 0.5) / length as f64).cos()
    };
    let term = |cell: usize, (order, size): (usize, &f64)| {
        size * wave(count, order + 1, cell / width) * wave(width, order, cell % width)
    };
    (0..count * width).map(|cell| spectrum.iter().enumerate().map(|one| term(cell, one)).sum()).collect()
}

#[test]
fn faint_components_survive_on_every_route() {
    let spectrum = [1.0, 1e-2, 1e-4, 1e-6, 1e-8, 1e-9];
    for (count, width, kept) in [(500, 6, 6), (30, 200, 6), (700, 600, 2), (700, 600, 6)] {
        let values = with_spectrum(count, width, &spectrum);
        let model = Pca::default().with_components(Components::Count(kept)).fit(&rows(&values, width)).unwrap();
        for (variance, expected) in model.variances().iter().zip(spectrum) {
            assert!(near((variance * (count - 1) as f64).sqrt(), expected, 1e-5), "{count} by {width}: {expected}");
        }
    }
}

#[test]
fn a_mixture_recovers_what_it_drew_far_from_the_origin() {
    let values: Vec<f64> = grid(3, 20_000, 9.0).into_iter().map(|value| 1e9 + 2.0 * value).collect();
    for form in [Covariance::Full, Covariance::Tied, Covariance::Diagonal, Covariance::Spherical] {
        let model = GaussianMixture::new(3).with_form(form).fit(&rows(&values, 2)).unwrap();
        assert!(model.stop.converged() && near(model.mixture.covariances[0], 4.0, 0.04), "{form:?}");
        assert!(near(model.lower_bound(), -(3.0 * TAU * 4.0).ln() - 1.0, 0.005), "{form:?}");
    }
}

#[test]
fn a_collapsed_component_gets_the_floor_or_a_clear_error() {
    let values = [1.0, 1.0, 1.0, 5e6, 5e6];
    assert_eq!(GaussianMixture::new(2).fit(&rows(&values, 1)).unwrap().mixture.covariances, [1e-6; 2]);
    assert!(matches!(GaussianMixture::new(2).with_floor(0.0).fit(&rows(&values, 1)), Err(Error::Collapsed)));
}

#[test]
fn every_kernel_holds_all_the_mass_and_draws_from_its_own_shape() {
    use Kernel::*;
    for kernel in [Gaussian, Exponential, Tophat, Epanechnikov, Linear, Cosine] {
        let model = KernelDensity::new(kernel, Bandwidth::Fixed(2.0)).fit(&rows(&[0.0; 3], 3)).unwrap();
        let radii: Vec<f64> = (0..20_000).map(|shell| 0.004 * (f64::from(shell) + 0.5)).collect();
        let (places, mut logs): (Vec<f64>, _) =
            (radii.iter().flat_map(|&radius| [radius, 0.0, 0.0]).collect(), radii.clone());
        model.log_densities_into(rows(&places, 3).block().x, Accuracy::default(), &mut logs).unwrap();
        let moment = |power| {
            radii.iter().zip(&logs).map(|(radius, log)| 2.0 * TAU * radius.powi(power) * 0.004 * log.exp()).sum::<f64>()
        };
        assert!(near(moment(2), 1.0, 1e-4), "{kernel:?}");
        let mut draws = vec![0.0; 90_000];
        model.draw(&mut draws, &mut generator(0)).unwrap();
        assert!(near(draws.iter().map(|value| value * value).sum::<f64>() / 30_000.0, moment(4), 0.03), "{kernel:?}");
    }
}

#[test]
fn cross_validation_finds_the_best_bandwidth_despite_copies() {
    let values: Vec<f64> = normals(4000, 8).into_iter().map(|value| 100.0 * value).collect();
    let settings = KernelDensity::new(Kernel::Gaussian, Bandwidth::CrossValidated);
    // For normal rows in two dimensions, the bandwidth of least squared error is the deviation over the sixth root.
    for values in [values.clone(), values.repeat(3)] {
        assert!(near(settings.fit(&rows(&values, 2)).unwrap().bandwidth, 100.0 / 2000f64.powf(1.0 / 6.0), 0.35));
    }
}

#[test]
fn the_thread_count_changes_no_bit() {
    let (tall, wide) = (grid(5, 8000, 3.0), normals(1100 * 1500, 9));
    let fit = |threads| {
        pool::set_threads(Some(threads));
        let pca = Pca::default().with_components(Components::Count(3)).fit(&rows(&wide, 1500)).unwrap();
        (pca, KMeans::new(7).fit(&rows(&tall, 2)).unwrap(), GaussianMixture::new(4).fit(&rows(&tall, 2)).unwrap())
    };
    assert!(fit(1) == fit(3));
}
