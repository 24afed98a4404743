//! Matrices, splits and moments agree with scalar arithmetic at every small shape.

use foldwise_core::rows::{FoldMoments, Matrix, Memory, OwnedSparse, Sparse, Split, View};
use foldwise_core::unsupervised::Centres;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::generate_uniform;

/// Four sparse columns with two entries per row.
fn generate_sparse(row_count: usize) -> OwnedSparse {
    let mut sparse = OwnedSparse::new(4, 0);
    for (row, value) in (0..).zip(generate_uniform(4, row_count)) {
        sparse.push_row((&[row % 2, 2 + (row / 5) % 2], &[value, 1.0]));
    }
    sparse
}

fn view_dense(values: &[f64], row_count: usize, is_column_major: bool) -> Matrix<'_> {
    let create_view = if is_column_major { View::column_major } else { View::row_major };
    create_view(values, row_count, values.len() / row_count).into()
}

#[test]
fn splits_hold_out_each_fold_once() {
    let create_split = |train: &[u16], fold| Split { train: train.to_vec(), held_out: vec![fold] };
    assert_eq!(Split::k_fold(3), [create_split(&[1, 2], 0), create_split(&[0, 2], 1), create_split(&[0, 1], 2)]);
    assert_eq!(Split::forward_chaining(3), [create_split(&[0], 1), create_split(&[0, 1], 2)]);
    assert_eq!(Split::count_folds(&Split::forward_chaining(3)), 3);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn sparse_rows_are_accepted_only_if_each_ascends(rows in prop::collection::vec(prop::collection::vec(0..9u32, 0..3), 0..4)) {
        let row_starts: Vec<usize> = (0..=rows.len()).map(|row| rows[..row].iter().map(Vec::len).sum()).collect();
        let columns = rows.concat();
        let values = vec![1.0; columns.len()];
        let is_valid = rows.iter().all(|row| row.is_sorted_by(|a, b| a < b)) && !columns.contains(&8);
        prop_assert_eq!(Sparse::new(8, &row_starts, &columns, &values).is_ok(), is_valid);
    }

    #[test]
    fn densified_copies_hold_every_value(row_count in 2..70usize, dense_count in 0..14usize, is_column_major: bool, has_sparse: bool) {
        let values = generate_uniform(3, row_count * dense_count);
        let sparse = generate_sparse(row_count);
        let dense = view_dense(&values, row_count, is_column_major);
        let x = if has_sparse { dense.with_sparse(sparse.view()) } else { dense }.slice(1..row_count);
        prop_assume!(x.feature_count() > 0);
        let expected: Vec<f64> = (0..x.row_count()).flat_map(|i| (0..x.feature_count()).map(move |j| x.get(i, j))).collect();
        let mut copy = vec![f64::NAN; expected.len()];
        x.copy_to(&mut copy);
        prop_assert_eq!(&copy, &expected);
        prop_assert_eq!(&x.to_panel().unwrap().to_vec(), &expected);
        // The nearest-centre kernel reads a third layout, in which each row must be nearest to itself.
        let centres = Centres { width: x.feature_count(), values: expected };
        prop_assert_eq!(centres.predict(x).unwrap(), Vec::from_iter(0..x.row_count() as u32));
    }

    #[test]
    fn merged_folds_have_the_moments_of_their_rows(row_count in 12..700usize, dense_count in 0..14usize, is_column_major: bool) {
        let values: Vec<f64> = generate_uniform(3, row_count * dense_count).iter().map(|value| 1e6 + value).collect();
        let sparse = generate_sparse(row_count);
        let x = view_dense(&values, row_count, is_column_major).with_sparse(sparse.view());
        let targets = generate_uniform(5, row_count);
        let weights: Vec<f64> = (0..row_count).map(|row| (row % 4) as f64).collect();
        let folds: Vec<u16> = (0..row_count).map(|row| (row % 3) as u16).collect();
        let rows = Memory::new(x).with_targets(&targets).unwrap().with_weights(&weights).unwrap().with_folds(&folds).unwrap();
        let moments = FoldMoments::from_rows(&rows, 3).unwrap().merge_folds(&[0, 2]);

        let get_value = |row: usize, column: usize| if column == x.feature_count() { targets[row] } else { x.get(row, column) };
        let sum_rows = |function: &dyn Fn(usize) -> f64| {
            (0..row_count).filter(|&row| folds[row] != 1).map(|row| weights[row] * function(row)).sum::<f64>()
        };
        let columns = 0..=x.feature_count();
        let means: Vec<f64> = columns.clone().map(|j| sum_rows(&|row| get_value(row, j)) / sum_rows(&|_| 1.0)).collect();
        for (i, j) in columns.clone().flat_map(|i| columns.clone().map(move |j| (i, j))) {
            let expected = sum_rows(&|row| (get_value(row, i) - means[i]) * (get_value(row, j) - means[j]));
            prop_assert!((moments.scatter()[(i, j)] - expected).abs() < 1e-9 && (moments.mean(i) - means[i]).abs() < 1e-8);
        }
    }
}
