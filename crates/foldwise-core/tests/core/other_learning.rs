//! The neighbour search, and the learners that stand on it or on their own passes.

use foldwise_core::neighbours::{Index, Metric, Thoroughness};
use foldwise_core::random::generator;
use foldwise_core::rows::{Matrix, Memory};
use foldwise_core::unsupervised::{Coder, Coding, Curve, FastIca, Imputer, LaplacianEigenmap};
use rand::RngExt;

fn uniform(count: usize, seed: u64) -> Vec<f64> {
    let mut generator = generator(seed);
    (0..count).map(|_| generator.random_range(-1.0..1.0)).collect()
}

fn distances(rows: &[f64], query: &[f64]) -> Vec<f64> {
    let distance = |row: &[f64]| row.iter().zip(query).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt();
    let mut distances: Vec<f64> = rows.chunks(query.len()).map(distance).collect();
    distances.sort_by(f64::total_cmp);
    distances
}

#[test]
fn the_search_agrees_with_comparing_all_pairs() {
    for (rows, width, offset, scale) in
        [(5, 3, 0.0, 1.0), (257, 1, 0.0, 1e-30), (1500, 7, 1e9, 1.0), (900, 70, 0.0, 1e40)]
    {
        let mut values: Vec<f64> = uniform(rows * width, 0).iter().map(|value| offset + scale * value).collect();
        values.copy_within(..width, width);
        let found = Index::new(Matrix::row_major(&values, rows, width), Metric::Euclidean)
            .unwrap()
            .among_themselves(9)
            .unwrap();
        for (row, query) in values.chunks(width).enumerate() {
            assert_eq!(found.of(row).0[0] as usize, row);
            for (found, expected) in found.of(row).1.iter().zip(distances(&values, query)) {
                assert!((found - expected).abs() <= 1e-3 * expected, "{rows} x {width}: {found} is not {expected}");
            }
        }
    }
}

#[test]
fn a_wild_row_hides_no_neighbour_of_the_others() {
    let mut values = uniform(600, 0);
    values[0] = 1e12;
    let found = Index::new(Matrix::row_major(&values, 200, 3), Metric::Euclidean).unwrap().among_themselves(4).unwrap();
    for (row, query) in values.chunks(3).enumerate().skip(1) {
        assert!((found.of(row).1[3] / distances(&values, query)[3] - 1.0).abs() < 1e-3);
    }
}

#[test]
fn a_bounded_search_of_many_rows_misses_little() {
    let (values, queries) = (uniform(100_000 * 10, 0), uniform(200 * 10, 1));
    let index = Index::new(Matrix::row_major(&values, 100_000, 10), Metric::Euclidean).unwrap();
    let search = |thoroughness| index.search(Matrix::row_major(&queries, 200, 10), 10, thoroughness).unwrap();
    let (exact, bounded) = (search(Thoroughness::Exact), search(Thoroughness::Bounded));
    assert!((exact.of(0).1[9] - distances(&values, &queries[..10])[9]).abs() < 1e-12);
    assert!(exact.rows.iter().zip(&bounded.rows).filter(|(exact, bounded)| exact != bounded).count() < 20);
}

#[test]
fn the_smoothest_functions_on_a_ring_are_waves() {
    let angle = |row: usize| std::f64::consts::TAU * row as f64 / 200.0;
    let ring: Vec<f64> = (0..200).flat_map(|row| [angle(row).cos(), angle(row).sin()]).collect();
    let x = Matrix::row_major(&ring, 200, 2);
    let values = LaplacianEigenmap::new(3).fit(&x).unwrap().transform(x).unwrap();
    for row in values.chunks(3) {
        assert!((row[0].abs() - 1.0).abs() < 0.01 && (row[1].hypot(row[2]) - 2f64.sqrt()).abs() < 0.1, "{row:?}");
    }
}

#[test]
fn the_default_curve_has_umap_learns_published_values() {
    let Curve { scale, power } = Curve::default();
    assert!((scale - 1.577).abs() < 1e-3 && (power - 0.895).abs() < 1e-3);
}

#[test]
fn lasso_codes_meet_the_optimality_conditions_with_more_atoms_than_features() {
    let (atoms, rows, alpha) = (uniform(40 * 5, 0), uniform(100 * 5, 1), 0.01);
    let coder = Coder::new(Matrix::row_major(&atoms, 40, 5), Coding::Lasso(alpha), false).unwrap();
    for (row, code) in rows.chunks(5).zip(coder.encode(Matrix::row_major(&rows, 100, 5)).unwrap().chunks(40)) {
        let left = |column: usize| row[column] - (0..40).map(|atom| code[atom] * atoms[5 * atom + column]).sum::<f64>();
        for (atom, &value) in atoms.chunks(5).zip(code) {
            let slope: f64 = (0..5).map(|column| atom[column] * left(column)).sum();
            assert!(if value == 0.0 {
                slope.abs() < alpha + 1e-7
            } else {
                (slope - alpha * value.signum()).abs() < 1e-7
            });
        }
    }
}

#[test]
fn a_weight_of_two_counts_a_row_twice() {
    let mut values: Vec<f64> =
        uniform(900, 0).chunks(3).flat_map(|row| [row[0] + row[1], row[1], row[2] - row[0]]).collect();
    let weights: Vec<f64> = (0..300).map(|row| if row < 100 { 2.0 } else { 1.0 }).collect();
    let compare = |values: &[f64], fit: &dyn Fn(&Memory<'_>) -> Vec<f64>| {
        let repeated = [values, &values[..300]].concat();
        let weighted = fit(&Memory::new(Matrix::row_major(values, 300, 3)).with_weights(&weights).unwrap());
        assert!(
            weighted
                .iter()
                .zip(fit(&Memory::new(Matrix::row_major(&repeated, 400, 3))))
                .all(|(a, b)| (a - b).abs() < 1e-8)
        );
    };
    compare(&values, &|rows| FastIca::default().fit(rows).unwrap().unmixing);
    values.iter_mut().step_by(7).for_each(|value| *value = f64::NAN);
    compare(&values, &|rows| Imputer::default().fit(rows).unwrap().covariance);
}
