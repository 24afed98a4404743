//! Every linear learner honours offsets, on each of its code paths.

use foldwise_core::loss::{Link, Loss, Objective};
use foldwise_core::rows::{Matrix, Memory};
use foldwise_core::supervised::glm::Glm;
use foldwise_core::supervised::{ElasticNet, Fitting, Inference, LeastSquares, Linear, RidgeFits};

use crate::support::{assert_close, generate_uniform};

fn list_terms(linear: &Linear) -> Vec<f64> {
    [&linear.intercepts[..], &linear.coefficients].concat()
}

#[test]
fn glms_with_an_offset_match_statsmodels() {
    let x: Vec<f64> = (0..10).map(|row| f64::from(row) / 4.0).collect();
    let y = [1.0, 3.0, 2.0, 6.0, 4.0, 1.0, 9.0, 12.0, 5.0, 20.0];
    let offsets = [1.0, 2.0, 1.0, 3.0, 2.0, 0.5, 2.0, 3.0, 1.0, 4.0].map(f64::ln);
    let log_squared = Objective::new(Loss::Squared, Link::Log).unwrap();
    // `GLM(y, X, family, offset).fit()`: the two `params`, the two `bse` and the `deviance`.
    let cases = [
        (Loss::Squared.into(), y, [-0.482936127847, 5.587515375902, 2.176785113572, 1.630996841787, 109.7312162892]),
        (log_squared, y, [0.343366067710, 0.575879924122, 0.146151286424, 0.073629190398, 7.912486266883]),
        (Loss::Poisson.into(), y, [0.246890476187, 0.637998413122, 0.331023212770, 0.190939920776, 1.287091323573]),
        (Loss::Gamma.into(), y, [0.157271733251, 0.699483651525, 0.115782178802, 0.086751956720, 0.309213998108]),
        (
            Loss::Tweedie { power: 1.5 }.into(),
            y.map(|y| y - 1.0),
            [-0.523296558161, 0.987172310851, 0.314227181529, 0.195271012412, 8.068275096660],
        ),
        (
            Loss::Tweedie { power: 3.0 }.into(),
            y,
            [0.121611302896, 0.686631561081, 0.107486755754, 0.109281237429, 0.139645084989],
        ),
        (
            Loss::Binomial.into(),
            y.map(|y| y % 2.0),
            [0.360361169193, -0.777731574726, 1.225706796470, 0.918622239607, 17.63250800908],
        ),
    ];
    for (objective, targets, expected) in cases {
        let rows =
            Memory::new(Matrix::row_major(&x, 10, 1)).with_targets(&targets).unwrap().with_offsets(&offsets).unwrap();
        let model = Glm::new(objective).fit(&rows).unwrap();
        assert!(model.stop.converged());
        assert_close(&list_terms(&model.linear), &expected[..2], 1e-6);
        let fitting = Fitting { objective, settings: LeastSquares::default(), selected: false };
        let inference = Inference::of(&rows, &model.linear, fitting, 0.95).unwrap();
        let errors: Vec<f64> = inference.terms.iter().flat_map(|term| term.standard_error).collect();
        assert_close(&errors, &expected[2..4], 1e-6);
        assert_close(&[inference.deviance], &expected[4..], 1e-10);
    }
}

#[test]
fn an_offset_that_is_linear_in_the_features_only_shifts_the_coefficients() {
    // The larger size starts from a subsample.
    for row_count in [500, 40_000] {
        let values = generate_uniform(1, 2 * row_count);
        let x = Matrix::row_major(&values, row_count, 2);
        let noise = generate_uniform(2, row_count);
        let targets: Vec<f64> =
            (0..row_count).map(|row| (1.0 + 0.5 * values[2 * row] + noise[row]).round().clamp(0.0, 2.0)).collect();
        let weights: Vec<f64> = (0..row_count).map(|row| (row % 3) as f64).collect();
        let shift = Linear { coefficients: vec![1.0, -2.0, 3.0, 0.5, -4.0, 1.5], intercepts: vec![2.0, -3.0, 1.0] };
        let offsets = shift.predict(x).unwrap();
        let rows = Memory::new(x).with_targets(&targets).unwrap().with_weights(&weights).unwrap();
        let glm = Glm::new(Loss::from_class_count(3));
        let plain = glm.fit(&rows).unwrap();
        let shifted = glm.fit(&rows.with_offsets(&offsets).unwrap()).unwrap();
        for ((plain, shifted), shift) in
            list_terms(&plain.linear).iter().zip(list_terms(&shifted.linear)).zip(list_terms(&shift))
        {
            assert!((plain - shifted - shift).abs() < 1e-5, "{row_count} rows: {plain} is not {shifted} + {shift}");
        }
    }
}

#[test]
fn squared_error_learners_fit_the_targets_less_the_offsets() {
    // Tall rows are solved from moments, and wide ones in the dual or on a working set.
    for (row_count, feature_count) in [(300, 5), (30, 200)] {
        let values = generate_uniform(3, row_count * feature_count);
        let features = Memory::new(Matrix::row_major(&values, row_count, feature_count));
        let differences = generate_uniform(4, row_count);
        let offsets: Vec<f64> = generate_uniform(5, row_count).iter().map(|value| 20.0 + 5.0 * value).collect();
        let targets: Vec<f64> = differences.iter().zip(&offsets).map(|(a, b)| a + b).collect();
        let fit_all = |rows: Memory<'_>| {
            let mut results = Vec::new();
            for ridge in [0.0, 2.0] {
                results.extend(list_terms(
                    LeastSquares::default().with_ridge(ridge).fit_in_memory(&rows).unwrap().linear(),
                ));
            }
            results.extend(
                RidgeFits::of(&LeastSquares::default(), &rows, &[2.0]).unwrap().left_out_squares(&rows).unwrap(),
            );
            results.extend(list_terms(&ElasticNet::default().with_strength(0.02).fit(&rows).unwrap().linear));
            let glm = Glm::new(Loss::Squared).with_strength(0.05);
            results.extend(list_terms(&glm.fit_in_memory(&rows).unwrap().linear));
            results
        };
        let actual = fit_all(features.with_targets(&targets).unwrap().with_offsets(&offsets).unwrap());
        assert_close(&actual, &fit_all(features.with_targets(&differences).unwrap()), 1e-6);
    }
}

#[test]
fn iterative_refinement_subtracts_the_offsets() {
    let powers: Vec<f64> = (0..40).flat_map(|x| (1..=9).map(move |power| f64::from(x).powi(power))).collect();
    let offsets: Vec<f64> = (0..40).map(|row| f64::from(row * row % 7)).collect();
    let targets: Vec<f64> =
        powers.chunks(9).zip(&offsets).map(|(row, offset)| offset + 1.0 + row.iter().sum::<f64>()).collect();
    let rows = Memory::new(Matrix::row_major(&powers, 40, 9)).with_targets(&targets).unwrap();
    let model = LeastSquares::default().fit(&rows.with_offsets(&offsets).unwrap()).unwrap();
    assert_close(&list_terms(model.linear()), &[1.0; 10], 1e-13);
}

#[test]
fn invalid_offsets_are_named() {
    let rows = Memory::new(Matrix::row_major(&[0.0, 1.0], 2, 1)).with_targets(&[0.0, 1.0]).unwrap();
    assert_eq!(rows.with_offsets(&[0.0; 3]).unwrap_err().to_string(), "offsets has 3 values, but X has 2 rows");
    assert_eq!(rows.with_offsets(&[0.0, f64::NAN]).unwrap_err().to_string(), "offsets contains NaN at row 1, column 0");
    let rows = rows.with_offsets(&[0.0; 4]).unwrap();
    let errors = [
        LeastSquares::default().fit(&rows).unwrap_err(),
        ElasticNet::default().fit(&rows).unwrap_err(),
        Glm::new(Loss::Binomial).fit(&rows).unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.to_string(), "offsets has 2 values per row; expected 1");
    }
}
