import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats
from sklearn import datasets, decomposition, linear_model, semi_supervised
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from foldwise import UMAP, DictionaryLearning, FastICA, IterativeImputer, LabelSpreading, Procrustes

DIGITS, DIGIT_LABELS = datasets.load_digits(return_X_y=True)


@parametrize_with_checks(
    [
        LabelSpreading(),
        LabelSpreading("knn", n_neighbors=3),
        DictionaryLearning(),
        IterativeImputer(),
        FastICA(),
        UMAP(n_epochs=20),
        Procrustes(),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_classifiers_classes": "the class -1 means unlabelled"} if isinstance(estimator, LabelSpreading) else {}
    ),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:UMAP ignores y")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def few_labels(labels, count, seed=0):
    return np.where(np.random.default_rng(seed).permutation(len(labels)) < count, labels, -1)


def test_spreading_a_hundred_digit_labels_saves_three_errors_in_ten():
    errors = np.zeros(3)
    for seed in range(5):
        shown = few_labels(DIGIT_LABELS, 100, seed)
        known = shown >= 0
        alone = [linear_model.LogisticRegression(C=100, max_iter=1000), KNeighborsClassifier(1)]
        guesses = [model.fit(DIGITS[known] / 16, shown[known]).predict(DIGITS / 16) for model in alone]
        guesses.append(LabelSpreading("knn").fit(DIGITS, shown).transduction_)
        errors += [np.sum(guess[~known] != DIGIT_LABELS[~known]) for guess in guesses]
    assert errors[2] < 0.7 * errors[:2].min()


@pytest.mark.parametrize("settings", [{"kernel": "rbf", "gamma": 0.7}, {"kernel": "knn", "n_neighbors": 9}])
def test_spreading_agrees_with_scikit_learn(settings):
    X, labels = datasets.make_blobs(700, 3, centers=4, cluster_std=2.5, random_state=0)
    shown, settings = few_labels(labels, 60), settings | {"alpha": 0.6, "tol": 1e-12, "max_iter": 500}
    expected, model = semi_supervised.LabelSpreading(**settings).fit(X, shown), LabelSpreading(**settings).fit(X, shown)
    assert_allclose(model.label_distributions_, expected.label_distributions_, atol=1e-6)
    assert_allclose(model.predict_proba(X[:150] + 0.1), expected.predict_proba(X[:150] + 0.1), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "knn"])
def test_an_island_without_labels_takes_the_nearest_class(kernel):
    X, island = datasets.make_blobs(90, centers=[[0, 0], [100, 0], [130, 0]], cluster_std=0.3, random_state=0)
    model = LabelSpreading(kernel).fit(X, np.where(island < 2, island, -1))
    assert model.n_unreached_ == 30
    assert_array_equal(model.transduction_, island > 0)
    assert_allclose(model.predict_proba([[1e4, 0]]), [[0, 1]])


def test_spreading_needs_a_label():
    with pytest.raises(ValueError, match="no row has a label"):
        LabelSpreading().fit(np.eye(3), [-1, -1, -1])


@pytest.mark.parametrize("rows", [3000, 20_000])
def test_a_dictionary_recovers_planted_atoms(rows):
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((40, 24))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = (rng.standard_normal((rows, 40)) * (rng.random((rows, 40)) < 0.07)) @ atoms + rng.normal(0, 0.02, (rows, 24))
    model = DictionaryLearning(40, alpha=0.15, random_state=0).fit(X)
    assert np.abs(model.components_ @ atoms.T).max(axis=0).min() > 0.99
    assert np.all(np.diff(model.error_) <= 0)


@pytest.mark.parametrize(
    ("algorithm", "positive"), [("omp", False), ("lasso_lars", False), ("lasso_cd", True), ("threshold", False)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_codes_agree_with_scikit_learn_on_alike_atoms(algorithm, positive):
    settings = {"transform_algorithm": algorithm, "positive_code": positive, "dict_init": DIGITS[:90], "max_iter": 0}
    model = DictionaryLearning(90, alpha=0.5, **settings).fit(DIGITS[:100])
    X = DIGITS[100:120]
    expected = decomposition.sparse_encode(
        X, model.components_, algorithm=algorithm, alpha=0.5, positive=positive, max_iter=100_000
    )
    assert_allclose(model.inverse_transform(model.transform(X)), expected @ model.components_, atol=1e-2)


def with_holes(X, share):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize(("rows", "width", "share", "excess"), [(5000, 8, 0.3, 1.02), (60, 100, 0.1, 2.2)])
def test_imputing_comes_near_the_true_conditional_mean(rows, width, share, excess):
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((3, width))
    covariance = loadings.T @ loadings + 0.3 * np.eye(width)
    full = rng.multivariate_normal(np.zeros(width), covariance, rows)
    X = with_holes(full, share)
    best = X.copy()
    for row, gaps in zip(best, np.isnan(X), strict=True):
        row[gaps] = covariance[gaps][:, ~gaps] @ np.linalg.solve(covariance[~gaps][:, ~gaps], row[~gaps])
    filled = IterativeImputer().fit_transform(X + 1e6)
    assert_array_equal(filled[~np.isnan(X)], (X + 1e6)[~np.isnan(X)])
    assert np.sum((filled - 1e6 - full) ** 2) < excess * np.sum((best - full) ** 2)


def test_imputing_recovers_an_exact_sum():
    parts = np.random.default_rng(0).standard_normal((500, 2))
    X = np.c_[parts, parts.sum(axis=1), np.full(500, 7.0)]
    holed = X.copy()
    holed[np.arange(100), np.arange(100) % 4] = np.nan
    assert_allclose(IterativeImputer(tol=1e-8).fit_transform(holed), X, atol=1e-5)


def test_posterior_draws_restore_the_covariance():
    covariance = [[1, 0.6, 0.3], [0.6, 1, 0.5], [0.3, 0.5, 1]]
    X = with_holes(np.random.default_rng(0).multivariate_normal([0, 0, 0], covariance, 30_000), 0.5)
    assert_allclose(
        np.cov(IterativeImputer(sample_posterior=True, random_state=0).fit_transform(X).T), covariance, atol=0.04
    )


def test_the_imputer_drops_empty_columns_bounds_cells_and_marks_gaps():
    X = np.array([[1, -1, 2], [2, -1, 4], [3, -1, 6], [4, -1, 8], [50, -1, -1]], dtype=float)
    model = IterativeImputer(missing_values=-1, max_value=7, add_indicator=True, max_iter=1000).fit(X[:4])
    with pytest.warns(UserWarning, match=r"no value in fit: \[1\]"):
        assert_array_equal(model.transform(X)[3:], [[4, 8, 1], [50, 7, 1]])
    assert list(model.get_feature_names_out()) == ["x0", "x2", "missingindicator_x1"]
    with pytest.raises(ValueError, match="infinity at row 1, column 0"):
        IterativeImputer().fit([[np.nan, 1], [np.inf, 2]])


@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
@pytest.mark.parametrize("rows", [4000, 40_000])
def test_ica_unmixes_known_sources(fun, rows):
    rng, time = np.random.default_rng(0), np.linspace(0, 80, rows)
    sources = np.c_[np.sin(2 * time), np.sign(np.sin(3.1 * time)), rng.laplace(size=rows)]
    X = sources @ rng.standard_normal((3, 5)) * [1, 1e4, 1, 1e-2, 1] + 100
    model = FastICA(fun=fun, random_state=0).fit(X)
    found = model.transform(X)
    assert_allclose(np.cov(found.T, ddof=0), np.eye(3), atol=1e-6)
    assert np.abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(axis=0).min() > 0.995
    assert_allclose(model.inverse_transform(found), X, atol=1e-6)


def test_umap_unrolls_a_swiss_roll():
    X, along = datasets.make_swiss_roll(2000, random_state=0)
    places = UMAP(random_state=0).fit_transform(X)
    longest_axis = decomposition.PCA(1).fit_transform(places)[:, 0]
    assert abs(stats.spearmanr(longest_axis, along).statistic) > 0.95
    assert trustworthiness(X, places, n_neighbors=10) > 0.99


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_umap_maps_digits_faithfully_and_places_new_ones(metric):
    model = UMAP(metric=metric, random_state=0).fit(DIGITS[::2])
    classifier = KNeighborsClassifier().fit(model.embedding_, DIGIT_LABELS[::2])
    assert classifier.score(model.transform(sparse.csr_array(DIGITS[1::2])), DIGIT_LABELS[1::2]) > 0.95

    assert trustworthiness(DIGITS, UMAP(metric=metric, random_state=0).fit_transform(DIGITS), n_neighbors=10) > 0.986


def test_umap_keeps_islands_apart_and_copies_together():
    X, island = datasets.make_blobs(300, 5, centers=3, cluster_std=0.01, random_state=0)
    places = UMAP(random_state=0).fit_transform(np.tile(X, (20, 1)))
    assert_array_equal(places[:300], places[-300:])
    assert KNeighborsClassifier(20).fit(places[:300], island).score(places[:300], island) == 1


def test_procrustes_agrees_with_scipy_and_matches_unseen_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 12))
    Y = X @ stats.ortho_group.rvs(12, random_state=0) + rng.normal(0, 0.05, X.shape)
    model = Procrustes().fit(X[:30], Y[:30])
    rotation, scale = linalg.orthogonal_procrustes(X[:30], Y[:30])
    assert_allclose(model.rotation_, rotation, atol=1e-12)
    assert_allclose(model.scale_, scale)
    assert_array_equal(model.match(X[30:], Y, 3)[:, 0], np.arange(30, 900))


@pytest.mark.parametrize(("row_count", "column_count", "rank"), [(2000, 3, 0), (2000, 8, 2), (80, 60, 5), (60, 100, 3)])
def test_posterior_draws_have_the_spread_of_the_imputation_error(row_count, column_count, rank):
    rng = np.random.default_rng(0)
    complete = rng.normal(size=(row_count + 2000, rank)) @ rng.normal(size=(rank, column_count))
    complete += rng.normal(size=complete.shape)
    X = with_holes(complete, 0.1)
    model = IterativeImputer(random_state=0).fit(X[:row_count])
    means = model.transform(X[row_count:])
    draws = model.set_params(sample_posterior=True).transform(X[row_count:])
    assert np.linalg.norm(draws - means) == pytest.approx(np.linalg.norm(complete[row_count:] - means), rel=0.12)


def test_posterior_draws_advance_between_calls_and_repeat_after_a_fit():
    X = with_holes(np.random.default_rng(0).normal(size=(500, 2)), 0.2)
    model = IterativeImputer(sample_posterior=True, random_state=0)
    draws = [model.fit(X).transform([[np.nan, 0]])[0, 0] for _ in range(2)]
    assert draws[0] == draws[1]
    assert np.std([model.transform([[np.nan, 0]])[0, 0] for _ in range(200)]) == pytest.approx(1, abs=0.2)


def test_bounded_posterior_draws_follow_a_truncated_normal():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    model = IterativeImputer(sample_posterior=True, min_value=0, max_value=None, random_state=0).fit(X)
    draws = model.transform(np.tile([np.nan, -0.5], (1000, 1)))
    assert stats.kstest(draws[:, 0], stats.halfnorm.cdf).pvalue > 0.01
    assert_array_equal(draws[:, 1], -0.5)


def test_fill_value_fills_a_kept_empty_column():
    X = np.array([[1, np.nan, 2], [2, np.nan, 4], [3, np.nan, 6], [4, np.nan, 8]])
    model = IterativeImputer(initial_strategy="constant", fill_value=-7, keep_empty_features=True).fit(X)
    assert_allclose(model.transform([[5, np.nan, np.nan]]), [[5, -7, 10]], rtol=1e-3)
    with pytest.raises(ValueError, match="fill_value must be a finite number"):
        model.set_params(fill_value=np.nan).fit(X)


@pytest.mark.parametrize(("strategy", "expected"), [("mean", 4), ("median", 2), ("most_frequent", 1), ("constant", 9)])
def test_initial_strategy_applies_without_regressions(strategy, expected):
    X = np.array([[1, 0], [1, 1], [3, 2], [11, 3], [np.nan, 4]])
    model = IterativeImputer(initial_strategy=strategy, fill_value=9)
    assert model.fit_transform(X[:, :1])[-1, 0] == pytest.approx(expected)
    assert model.set_params(max_iter=0).fit_transform(X)[-1, 0] == pytest.approx(expected)


def test_dictionary_fit_transform_equals_transform():
    model = DictionaryLearning(8, random_state=0)
    assert_array_equal(model.fit_transform(DIGITS[:50]), model.transform(DIGITS[:50]))


def test_umap_warns_that_it_ignores_y():
    model = UMAP(n_epochs=5, random_state=0)
    with pytest.warns(UserWarning, match="UMAP ignores y"):
        embedding = model.fit_transform(DIGITS[:50], DIGIT_LABELS[:50])
    assert_array_equal(embedding, model.fit_transform(DIGITS[:50]))
