import multiprocessing
import os
import pickle
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise
from foldwise import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(300, 5))
SCORES = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
TARGETS = {
    "regression": SCORES,
    "multi-output": np.c_[SCORES, X[:, 3]],
    "poisson": np.round(np.exp(SCORES / 2)),
    "binary": np.where(SCORES > 0, "yes", "no"),
    "multiclass": np.digitize(SCORES, [-1, 0, 1]) * 10,
    "multilabel": (np.c_[SCORES, X[:, 3], X[:, 4]] > 0).astype(int),
}


def create_model(task, library=foldwise, **parameters):
    if task in ("binary", "multiclass", "multilabel"):
        return library.MLPClassifier(random_state=0, **parameters)
    return library.MLPRegressor("poisson" if task == "poisson" else "squared_error", random_state=0, **parameters)


def predict_numbers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def fit_both_from_equal_weights(task, sample_weight=None, **parameters):
    """foldwise's and scikit-learn's models, each trained from the same weights on the same batches."""
    y = TARGETS[task]
    model, expected = (
        create_model(task, library, **{"hidden_layer_sizes": (19, 7), "shuffle": False} | parameters | {"max_iter": 1})
        for library in (foldwise, neural_network)
    )
    model.fit(X, y)
    expected.fit(X, y)
    model.coefs_ = [matrix.copy() for matrix in expected.coefs_]
    model.intercepts_ = [vector.copy() for vector in expected.intercepts_]
    # A warm start in scikit-learn keeps these, which belong to the first fit.
    expected.t_, expected.best_loss_, expected._no_improvement_count = 0, np.inf, 0
    for estimator in (model, expected):
        estimator.set_params(warm_start=True, max_iter=parameters.get("max_iter", 8)).fit(X, y, sample_weight)
    return model, expected


@parametrize_with_checks(
    [MLPRegressor(), MLPClassifier(), MLPRegressor(solver="lbfgs", max_iter=30), MLPClassifier(solver="sgd")]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MLPRegressor", "MLPClassifier"])
def test_defaults_equal_scikit_learns(name):
    assert getattr(foldwise, name)().get_params() == getattr(neural_network, name)().get_params()


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "parameters",
    [
        {"alpha": 0.5},
        {"activation": "tanh", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3, "learning_rate_init": 0.01},
        {"activation": "logistic", "solver": "sgd", "learning_rate_init": 0.05, "batch_size": 37},
        {"activation": "identity", "solver": "sgd", "nesterovs_momentum": False, "momentum": 0.5, "alpha": 2},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2, "learning_rate_init": 0.05},
        {"solver": "lbfgs", "activation": "tanh", "alpha": 1},
    ],
)
def test_training_follows_scikit_learn(task, parameters):
    if task == "multi-output" and parameters.get("solver") == "lbfgs":
        pytest.skip("scikit-learn's loss is a mean over the targets, but its gradient is that of their sum")
    model, expected = fit_both_from_equal_weights(task, **parameters)
    assert_allclose(predict_numbers(model, X), predict_numbers(expected, X), atol=2e-4, rtol=2e-4)
    assert model.score(X, TARGETS[task]) == pytest.approx(expected.score(X, TARGETS[task]), abs=0.004)
    for name in ("n_iter_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(model, name) == getattr(expected, name)
    if task != "multi-output":
        assert model.loss_ == pytest.approx(expected.loss_, rel=1e-4)


def test_weighted_full_batches_follow_scikit_learn():
    model, expected = fit_both_from_equal_weights("multiclass", np.arange(300) % 4, batch_size=300, alpha=5)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("learning_rate", ["constant", "adaptive"])
def test_training_stops_in_scikit_learns_epoch(learning_rate):
    parameters = {"solver": "sgd", "tol": 0.01, "n_iter_no_change": 2, "learning_rate_init": 0.01, "max_iter": 500}
    model, expected = fit_both_from_equal_weights("regression", learning_rate=learning_rate, **parameters)
    assert model.n_iter_ == expected.n_iter_ < 500


def test_fit_averages_away_the_noise_of_the_last_batches():
    features = np.random.default_rng(1).normal(size=(20_000, 5))
    y = features[:, 0] + np.random.default_rng(2).normal(size=20_000)
    model = MLPRegressor(batch_size=16, learning_rate_init=0.01, max_iter=1, random_state=0)
    averaged_error, last_step_error = (
        np.mean((fitted.predict(features) - features[:, 0]) ** 2)
        for fitted in (clone(model).fit(features, y), clone(model).partial_fit(features, y))
    )
    assert averaged_error < 0.6 * last_step_error


def test_digits_are_classified_as_well_as_by_scikit_learn():
    pixels, digits = datasets.load_digits(return_X_y=True)
    accuracies = [
        library.MLPClassifier(max_iter=60, random_state=0)
        .fit(pixels[::2] / 16, digits[::2])
        .score(pixels[1::2] / 16, digits[1::2])
        for library in (foldwise, neural_network)
    ]
    assert accuracies[0] > accuracies[1] - 0.02


@pytest.mark.parametrize("task", ["regression", "multi-output", "binary", "multiclass", "multilabel"])
def test_early_stopping_keeps_the_epoch_with_the_best_score(task):
    y = TARGETS[task]
    model = create_model(task, early_stopping=True, validation_fraction=0.3, learning_rate_init=0.02).fit(X, y)
    _, validation_weights = model._split_weights(None, (y == "yes") if task == "binary" else y, 0)
    assert model.n_iter_ == len(model.validation_scores_) < 200
    assert model.t_ == 210 * model.n_iter_
    assert model.best_loss_ is None
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.best_validation_score_ == pytest.approx(model.score(X, y, validation_weights))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_equals_fit_also_across_a_pickle(solver):
    y = TARGETS["multiclass"]
    expected = MLPClassifier(solver=solver, learning_rate="invscaling", max_iter=3, random_state=0).fit(X, y)
    model = clone(expected)
    for _ in range(3):
        model = pickle.loads(pickle.dumps(model.partial_fit(X, y, classes=[30, 20, 10, 0])))
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert (model.loss_curve_, model.t_) == (expected.loss_curve_, expected.t_)


def test_partial_fit_checks_its_classes():
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X[:1], ["a"])
    model = MLPClassifier().partial_fit(X[:1], ["a"], classes=["a", "b"])
    with pytest.raises(ValueError, match=r"y has the classes \['c'\]"):
        model.partial_fit(X[:1], ["c"])
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray, np.float32])
def test_every_input_layout_gives_the_same_network(convert):
    features = np.where(abs(X) > 0.7, X, 0)
    expected = MLPRegressor(max_iter=5, random_state=0).fit(features, SCORES)
    model = clone(expected).fit(convert(features), SCORES)
    assert_allclose(model.predict(features), expected.predict(convert(features)), atol=1e-5)


def test_large_offsets_lose_no_precision():
    features = X + np.array([0, 1e9, 0, 0, 0])
    model = MLPRegressor(learning_rate_init=0.01, random_state=0).fit(features, SCORES + 1e9)
    assert model.score(features, SCORES + 1e9) > 0.95
    hidden = np.maximum(features @ model.coefs_[0] + model.intercepts_[0], 0)
    expected = (hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0]
    assert_allclose(model.predict(sparse.csr_array(features)), expected, rtol=0, atol=1e-4)


def test_log_probabilities_stay_finite():
    for task in ("binary", "multiclass"):
        model = create_model(task, max_iter=5).fit(X, TARGETS[task])
        assert np.isfinite(model.predict_log_proba(X * 1e6)).all()
        assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {"hidden_layer_sizes": (3, 0)},
        {"hidden_layer_sizes": 10**30},
        {"activation": "gelu"},
        {"solver": "newton"},
        {"loss": "huber"},
        {"alpha": -1},
        {"batch_size": "large"},
        {"learning_rate_init": 0},
        {"beta_1": 1},
        {"epsilon": 0},
        {"n_iter_no_change": 0},
        {"momentum": 2, "solver": "sgd"},
        {"validation_fraction": 1, "early_stopping": True},
    ],
)
def test_an_invalid_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        MLPRegressor(**parameters).fit(X, SCORES)


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN at row 7, column 2"), (np.inf, "infinity at row 7, column 2"), (1e300, "row 7 of X is too large")],
)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_an_invalid_cell_is_located(value, message, convert):
    features = X.copy()
    features[7, 2] = value
    with pytest.raises(ValueError, match=message):
        MLPRegressor(max_iter=1).fit(X, SCORES).predict(convert(features))
    with pytest.raises(ValueError, match=message):
        MLPRegressor(early_stopping=True).fit(convert(features), SCORES)


def test_invalid_targets_are_refused():
    with pytest.raises(ValueError, match="only one class"):
        MLPClassifier().fit(X, np.ones(300))
    with pytest.raises(ValueError, match=r"Poisson.* targets >= 0"):
        MLPRegressor("poisson").fit(X, SCORES)


def test_a_warm_start_refuses_another_architecture():
    model = MLPRegressor(warm_start=True, max_iter=1).fit(X, SCORES)
    with pytest.raises(ValueError, match=r"hidden_layer_sizes is 5, but the fitted network has \[100\]"):
        model.set_params(hidden_layer_sizes=5).fit(X, SCORES)


def test_divergence_is_an_error_that_leaves_no_model():
    model = MLPRegressor(solver="sgd", max_iter=2, random_state=0).fit(X, SCORES)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate_init=100, max_iter=50).fit(X, SCORES)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_reaching_max_iter_warns(solver):
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        MLPRegressor(solver=solver, max_iter=2).fit(X, SCORES)


def fit_and_predict(solver):
    return (
        MLPRegressor(hidden_layer_sizes=(128, 128), solver=solver, max_iter=3, random_state=0).fit(X, SCORES).predict(X)
    )


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_the_thread_count_changes_no_bit(solver):
    expected = fit_and_predict(solver)
    try:
        for thread_count in (1, 3):
            foldwise.set_threads(thread_count)
            assert_array_equal(fit_and_predict(solver), expected)
    finally:
        foldwise.set_threads(None)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fit_and_predict("adam")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict, ["adam"]).get(timeout=60), expected)


def test_ctrl_c_interrupts_a_fit():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf).fit(X, SCORES)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous_handler)
