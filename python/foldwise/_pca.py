"""Principal component analysis."""

from numbers import Integral, Real
from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Features, Floats, RandomState, Table, amount, choice, count, features, floats, seed

_EXACT_SOLVERS = ("full", "covariance_eigh", "arpack")


class PCA(ClassNamePrefixFeaturesOutMixin, Transformer):
    """The orthogonal axes along which the centred rows vary most.

    Parameters
    ----------
    n_components : int, float, "auto", "mle" or None, default=None
        How many components to keep, or the share of the variance that they must explain. "auto" keeps those that
        stand out from the noise, "mle" uses Minka's evidence, and None keeps all.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance. Unlike in scikit-learn, it does not change
        `score`, `score_samples`, `get_covariance` or `get_precision`, which describe X in its own units.
    svd_solver : {"auto", "randomized", "full", "covariance_eigh", "arpack"}, default="auto"
        The table's shape picks the route. A few components of a wide table are found by iteration, which the last
        three names carry on until the answer is exact.
    tol : float, default=0.0
        If positive, the iteration's largest residual, as a share of a component's variance.
    random_state : int, RandomState or None, default=None
        Decides where the iteration begins. None gives the same answer each time.
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        Accepted for compatibility. They only tune scikit-learn's route.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The largest loading of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components_,)
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> foldwise.PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]]).components_
    array([[0.6, 0.8]])
    """

    _takes_sparse = True

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: Table, y: object = None) -> Self:
        """Finds the components."""
        choice("svd_solver", self.svd_solver, ("auto", "randomized", *_EXACT_SOLVERS))
        X = self._fit_features(X)
        limits = (300, self.tol or 1e-10) if amount("tol", self.tol) or self.svd_solver in _EXACT_SOLVERS else None
        start = 0 if self.random_state is None else seed(self.random_state)
        mean, axes, variances, total, noise, outcome = _native.fit_pca(X, self._wanted(), limits, start)
        if limits:
            self._steps(outcome)
        self.n_samples_, self.n_components_ = X.shape[0], len(axes)
        self.mean_, self.components_ = mean.astype(X.dtype, copy=False), axes.astype(X.dtype, copy=False)
        self.explained_variance_ = variances.astype(X.dtype)
        self.explained_variance_ratio_ = (variances / (total or 1)).astype(X.dtype)
        self.singular_values_ = np.sqrt(variances * (self.n_samples_ - 1)).astype(X.dtype)
        self.noise_variance_ = noise
        return self

    def transform(self, X: Table) -> Floats:
        """Each row's scores on the components."""
        return self._apply(self._features(X), restore=False)

    def inverse_transform(self, X: Table) -> Floats:
        """The rows that have these scores and lie on the components."""
        check_is_fitted(self)
        return self._apply(features(X), restore=True)

    def get_covariance(self) -> Floats:
        """The covariance of the rows under probabilistic PCA."""
        check_is_fitted(self)
        return self._spectral(np.maximum(self.explained_variance_, self.noise_variance_), self.noise_variance_)

    def get_precision(self) -> Floats:
        """The inverse of `get_covariance`."""
        variances, noise = self._model_variances()
        return self._spectral(1 / variances, 1 / noise)

    def score_samples(self, X: Table) -> Floats:
        """Each row's log density under probabilistic PCA."""
        X = self._features(X)
        variances, noise = self._model_variances()
        return _native.pca_log_densities(X, floats(self.mean_), floats(self.components_), variances, noise).ravel()

    def score(self, X: Table, y: object = None) -> float:
        """The rows' mean log density."""
        return float(self.score_samples(X).mean())

    def _wanted(self) -> float | str | None:
        wanted: object = self.n_components
        if isinstance(wanted, Integral):
            return count("n_components", wanted, least=0)
        if isinstance(wanted, Real):
            return float(wanted)
        choice("n_components, if it is no number,", wanted, (None, "auto", "mle"))
        return self.n_components

    def _apply(self, X: Features, *, restore: bool) -> Floats:
        variances = floats(self.explained_variance_) if self.whiten else None
        return _native.apply_axes(X, floats(self.mean_), floats(self.components_), variances, restore)

    def _model_variances(self) -> tuple[Floats, float]:
        """The variances along the components and across them, of which none may be 0."""
        check_is_fitted(self)
        variances = floats(np.maximum(self.explained_variance_, self.noise_variance_))
        noise = 1.0 if self.n_components_ == self.n_features_in_ else self.noise_variance_
        if not noise or not variances.all():
            raise ValueError("The rows lie in a subspace, so they have no density: keep fewer components")
        return variances, noise

    def _spectral(self, along: Floats, across: float) -> Floats:
        """The symmetric matrix with these eigenvalues along the components, and one more across them."""
        across = 0.0 if self.n_components_ == self.n_features_in_ else across
        return floats((self.components_.T * (along - across)) @ self.components_ + across * np.eye(self.n_features_in_))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_
