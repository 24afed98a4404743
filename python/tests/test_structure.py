import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import cluster, datasets, decomposition, mixture, neighbors
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from foldwise import PCA, GaussianMixture, KernelDensity, KMeans

FORMS = ["full", "tied", "diag", "spherical"]
KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]


@parametrize_with_checks([PCA(), KMeans(), GaussianMixture(), KernelDensity()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def factors(rows, width, rank, noise=0.1):
    rng = np.random.default_rng(rows + width)
    scores = rng.standard_normal((rows, rank)) * np.linspace(3, 1, rank)
    return scores @ rng.standard_normal((rank, width)) + noise * rng.standard_normal((rows, width)) + 5


def blobs(rows, width, clusters):
    return datasets.make_blobs(rows, width, centers=clusters, random_state=0)


@pytest.mark.parametrize("shape", [(500, 9), (40, 300), (1500, 900)])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csr_array])
def test_pca_agrees_with_a_full_svd(shape, whiten, layout):
    X = factors(*shape, 6)
    expected, model = (
        decomposition.PCA(4, whiten=whiten, svd_solver="full").fit(X),
        PCA(4, whiten=whiten).fit(layout(X)),
    )
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_"):
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-6, atol=1e-6, err_msg=name)
    assert_allclose(model.noise_variance_, expected.noise_variance_, rtol=1e-6)
    scores = expected.transform(X)
    assert_allclose(model.transform(layout(X)), scores, atol=1e-4)
    assert_allclose(model.inverse_transform(scores), expected.inverse_transform(scores), atol=1e-4)


@pytest.mark.parametrize("wanted", [0.9, "mle", 3, None])
def test_pca_agrees_on_the_rank_and_the_density(wanted):
    X = factors(300, 12, 5)
    expected, model = decomposition.PCA(wanted, svd_solver="full").fit(X), PCA(wanted).fit(X)
    assert model.n_components_ == expected.n_components_
    assert_allclose(model.get_covariance(), expected.get_covariance(), atol=1e-8)
    assert_allclose(model.get_precision(), expected.get_precision(), atol=1e-7)
    assert_allclose(model.score_samples(X), expected.score_samples(X), atol=1e-6)


@pytest.mark.parametrize(("rows", "width", "rank"), [(2000, 30, 4), (80, 600, 7), (3000, 10, 7), (200, 200, 12)])
def test_pca_finds_the_rank_under_noise(rows, width, rank):
    assert PCA("auto").fit(factors(rows, width, rank)).n_components_ == rank


def test_pca_of_a_wide_table_gives_a_full_orthonormal_set():
    for X in (factors(20, 90, 3), factors(20, 90, 3, noise=0), np.ones((20, 90))):
        axes = PCA().fit(X).components_
        assert_allclose(axes @ axes.T, np.eye(20), atol=1e-9)


def test_an_exact_solver_is_exact_on_a_flat_spectrum():
    X = np.random.default_rng(0).standard_normal((1200, 800))
    expected = np.linalg.svd(X - X.mean(0), compute_uv=False)[:3]
    assert_allclose(PCA(3, svd_solver="arpack").fit(X).singular_values_, expected, rtol=1e-10)


@pytest.mark.parametrize("width", [3, 150])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
def test_kmeans_recovers_blobs_and_reports_them_truly(width, layout):
    X, truth = datasets.make_blobs(20_000, width, centers=12, cluster_std=0.2, random_state=1)
    model = KMeans(12, random_state=0).fit(layout(X))
    assert adjusted_rand_score(truth, model.labels_) == 1
    distances = np.linalg.norm(X[:500, None] - model.cluster_centers_, axis=2)
    assert_allclose(model.transform(layout(X[:500])), distances, atol=1e-4)
    assert_allclose(model.inertia_, np.sum((X - model.cluster_centers_[model.labels_]) ** 2), rtol=1e-5)
    assert_allclose(model.score(layout(X)), -model.inertia_, rtol=1e-5)


def test_kmeans_from_given_centres_is_lloyds_method():
    X, _ = blobs(3000, 4, 3)
    weights = np.random.default_rng(0).uniform(0, 2, len(X))
    expected = cluster.KMeans(6, init=X[:6], tol=0).fit(X, sample_weight=weights)
    model = KMeans(6, init=X[:6], tol=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-10)
    assert_array_equal(model.labels_, expected.labels_)


def test_kmeans_warns_of_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="Only 2 of n_clusters=3"):
        KMeans(3).fit(np.tile(np.eye(2), (5, 1)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("width", [1, 7, 27])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mixture_takes_the_same_steps_as_scikit_learn(form, width):
    X = factors(1001, width, 2, noise=1)
    start = mixture.GaussianMixture(3, covariance_type=form, max_iter=1, random_state=0).fit(X)
    settings = {"weights_init": start.weights_, "means_init": start.means_, "precisions_init": start.precisions_}
    settings |= {"covariance_type": form, "max_iter": 5, "tol": 0}
    expected, model = mixture.GaussianMixture(3, **settings).fit(X), GaussianMixture(3, **settings).fit(X)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-7, err_msg=name)
    for name in ("score_samples", "predict_proba", "predict", "bic", "aic"):
        assert_allclose(getattr(model, name)(X), getattr(expected, name)(X), atol=1e-6, err_msg=name)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random_from_data", "random"])
def test_every_start_of_a_mixture_finds_two_plain_clusters(start):
    X, truth = datasets.make_blobs(600, centers=[[0, 0], [8, 0]], random_state=0)
    model = GaussianMixture(2, covariance_type="diag", init_params=start, n_init=3, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(X)) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_carries_on():
    X = factors(500, 3, 2, noise=1)
    warm = GaussianMixture(3, max_iter=2, tol=0, warm_start=True, random_state=0).fit(X).fit(X)
    assert_allclose(warm.means_, GaussianMixture(3, max_iter=4, tol=0, random_state=0).fit(X).means_)


@pytest.mark.parametrize("form", FORMS)
def test_draws_follow_the_mixture(form):
    model = GaussianMixture(2, covariance_type=form, random_state=0).fit(factors(500, 3, 1, noise=1))
    rows, labels = model.sample(100_000)
    refit = GaussianMixture(2, covariance_type=form, means_init=model.means_, tol=1e-6).fit(rows)
    assert_allclose(np.bincount(labels) / len(labels), model.weights_, atol=0.01)
    assert_allclose(refit.covariances_, model.covariances_, rtol=0.1, atol=0.1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_density_agrees_with_scikit_learn(kernel):
    X, _ = blobs(1500, 3, 4)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    expected = neighbors.KernelDensity(kernel=kernel, bandwidth=1.3).fit(X, sample_weight=weights)
    model = pickle.loads(pickle.dumps(KernelDensity(kernel=kernel, bandwidth=1.3).fit(X, sample_weight=weights)))
    assert_allclose(model.score_samples(X[:101] + 0.3), expected.score_samples(X[:101] + 0.3), atol=1e-7)


@pytest.mark.parametrize("rtol", [0, 1e-3])
def test_density_keeps_its_tolerance_far_into_the_tails(rtol):
    X, _ = blobs(2000, 2, 3)
    queries = np.random.default_rng(0).standard_normal((70, 2)) * np.geomspace(1, 1e5, 70)[:, None]
    exponents = -0.5 * np.sum((queries[:, None] - X) ** 2, axis=2) / 0.04
    expected = special.logsumexp(exponents, axis=1) - np.log(2000 * 2 * np.pi * 0.04)
    assert_allclose(
        KernelDensity(bandwidth=0.2, rtol=rtol).fit(X).score_samples(queries), expected, 1e-12, rtol + 1e-11
    )


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_bandwidth_rules_are_scikit_learns(rule):
    X, _ = blobs(100, 3, 2)
    assert_allclose(
        KernelDensity(bandwidth=rule).fit(X).bandwidth_, neighbors.KernelDensity(bandwidth=rule).fit(X).bandwidth_
    )


def test_other_metrics_are_refused_by_name():
    with pytest.raises(ValueError, match="metric must be one of 'euclidean'"):
        KernelDensity(metric="haversine").fit(np.eye(2))


def test_whitening_does_not_change_the_pca_density():
    X = np.random.default_rng(0).normal(size=(200, 4)) * [10, 5, 1, 1]
    expected = decomposition.PCA(2, whiten=False).fit(X)
    model = PCA(2, whiten=True).fit(X)
    assert_allclose(model.score_samples(X), expected.score_samples(X))
    assert_allclose(model.get_covariance(), expected.get_covariance(), atol=1e-9)
