"""Gaussian mixtures."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Estimator
from foldwise._validation import Floats, RandomState, Table, amount, choice, count, floats, seed, step_limit

_FIRST_SHARES = {
    "kmeans": "clusters",
    "k-means++": "spread-rows",
    "random_from_data": "random-rows",
    "random": "random",
}


class GaussianMixture(DensityMixin, Estimator):
    """A weighted sum of normal distributions, fitted by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float or None, default=None
        Stop once a step raises the mean log density by less than this. None is 1e-4, and on a small table as much
        less as comes cheaply.
    reg_covar : float, default=1e-6
        Added to every variance, so that no component collapses on a repeated point.
    max_iter : int, default=1000
        The most passes over all rows.
    n_init : int, default=1
        How many starts to take the best of.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
    weights_init, means_init, precisions_init : array or None, default=None
        Parts of the first mixture.
    random_state : int, RandomState or None, default=None
    warm_start : bool, default=False
        Whether a further fit begins where the last ended.
    verbose, verbose_interval
        Accepted for compatibility.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
        Shaped as in scikit-learn, and always float64.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
    lower_bounds_ : list of float
        The mean log density before each pass over all rows.

    Examples
    --------
    >>> mixture = foldwise.GaussianMixture(2, random_state=0).fit([[0], [1], [2], [20], [22]])
    >>> np.sort(mixture.weights_).round(3)
    array([0.4, 0.6])
    """

    weights_: Floats

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float = 1e-6,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Table, y: object = None) -> Self:
        """Finds the mixture."""
        choice("init_params", self.init_params, _FIRST_SHARES)
        X = self._fit_features(X)
        warm = self.warm_start and hasattr(self, "weights_")
        guess = (
            (self.weights_, self.means_, self.precisions_)
            if warm
            else (self.weights_init, self.means_init, self.precisions_init)
        )
        settings = {
            "components": (components := count("n_components", self.n_components)),
            "form": self.covariance_type,
            "floor": amount("reg_covar", self.reg_covar),
            "first_shares": _FIRST_SHARES[self.init_params],
            "runs": 1 if warm else count("n_init", self.n_init),
            "steps": step_limit(self.max_iter, least=0),
            "tolerance": self.tol,
            "seed": seed(self.random_state),
        }
        for name, part in zip(("weights", "means", "precisions"), guess, strict=True):
            settings[name] = None if part is None else floats(part)
        (self.weights_, means, *matrices, history), outcome = _native.fit_mixture(X, settings)
        width = X.shape[1]
        shapes = {"full": (components, width, width), "tied": (width, width), "diag": (components, width)}
        shape = shapes.get(self.covariance_type, (components,))
        self.means_: Floats = means.reshape(components, width)
        self.covariances_: Floats = matrices[0].reshape(shape)
        self.precisions_: Floats = matrices[1].reshape(shape)
        self.precisions_cholesky_: Floats = matrices[2].reshape(shape)
        self.lower_bounds_ = history.tolist()
        self.lower_bound_ = history[-1] if len(history) else -np.inf
        self.converged_ = outcome[1] is None
        self.n_iter_ = self._steps(outcome) if self.max_iter else 0
        return self

    def predict(self, X: Table) -> NDArray[np.int64]:
        """Each row's most probable component."""
        return _native.likeliest_components(self._features(X), self._parts()).ravel().astype(np.int64)

    def fit_predict(self, X: Table, y: object = None) -> NDArray[np.int64]:
        """Finds the mixture, and gives each row's most probable component."""
        return self.fit(X).predict(X)

    def predict_proba(self, X: Table) -> Floats:
        """Each row's probability of coming from every component."""
        return _native.score_mixture(self._features(X), self._parts(), shares=True)

    def score_samples(self, X: Table) -> Floats:
        """Each row's log density."""
        return _native.score_mixture(self._features(X), self._parts(), shares=False).ravel()

    def score(self, X: Table, y: object = None) -> float:
        """The rows' mean log density."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Table) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        logs = self.score_samples(X)
        return float(_native.mixture_parameters(self._parts()) * np.log(len(logs)) - 2 * logs.sum())

    def aic(self, X: Table) -> float:
        """Akaike's information criterion on these rows. Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * _native.mixture_parameters(self._parts()))

    def sample(self, n_samples: int = 1) -> tuple[Floats, NDArray[np.int64]]:
        """Random rows, in no order, and each one's component."""
        check_is_fitted(self)
        rows, labels = _native.draw_from_mixture(self._parts(), count("n_samples", n_samples), seed(self.random_state))
        return rows, labels.astype(np.int64)

    def _parts(self) -> tuple[str, Floats, Floats, Floats]:
        return self.covariance_type, floats(self.weights_), floats(self.means_), floats(self.covariances_)
