"""k-means."""

import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Features, Floats, RandomState, Table, choice, count, floats, seed, step_limit, weights


class KMeans(ClassNamePrefixFeaturesOutMixin, ClusterMixin, Transformer):
    """Centres that minimise the sum of squared distances from the rows. One run mends its own poor start.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        Where the centres begin. Given centres are refined by Lloyd's steps alone, and keep their order.
    n_init : int or "auto", default="auto"
        How many runs to take the best of. "auto" is one.
    max_iter : int, default=300
        The most passes over all rows.
    tol : float or None, default=None
        Stop once the centres' squared moves add up to less than this share of the columns' mean variance. With
        None a small table converges fully, and a large one until a pass no longer lowers the inertia noticeably.
    random_state : int, RandomState or None, default=None
    verbose, copy_x, algorithm
        Accepted for compatibility.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Unless `init` gave them, the largest cluster comes first.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    n_iter_ : int
        The passes over all rows, after the search on a sample.

    Examples
    --------
    >>> foldwise.KMeans(2, random_state=0).fit([[0], [1], [2], [10], [12]]).cluster_centers_.ravel()
    array([ 1., 11.])
    """

    _takes_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Finds the clusters."""
        choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        X = self._fit_features(X)
        row_weights = weights(sample_weight, X.shape[0])
        settings = {
            "clusters": count("n_clusters", self.n_clusters),
            "random": isinstance(self.init, str) and self.init == "random",
            "runs": (runs := 1 if self.n_init == "auto" else count("n_init", self.n_init)),
            "steps": step_limit(self.max_iter),
            "tolerance": self.tol,
            "seed": seed(self.random_state),
        }
        fits = (_native.fit_kmeans(X, row_weights, settings | {"given": given}) for given in self._starts(X, runs))
        centres, self.inertia_, filled, (self.n_iter_, _) = min(fits, key=lambda fit: fit[1])
        self.cluster_centers_ = centres.astype(X.dtype, copy=False)
        self.labels_ = _native.nearest_centres(X, floats(self.cluster_centers_), row_weights).ravel()
        if filled < self.n_clusters:
            message = f"Only {filled} of n_clusters={self.n_clusters} clusters have rows: X has too few distinct ones"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Table) -> NDArray[np.int32]:
        """Each row's nearest centre."""
        return _native.nearest_centres(self._features(X), floats(self.cluster_centers_), None).ravel()

    def fit_predict(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> NDArray[np.int32]:
        """Finds the clusters, and gives each row's."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: Table) -> Floats:
        """Each row's distance to every centre."""
        return _native.centre_distances(self._features(X), floats(self.cluster_centers_))

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The negative of these rows' inertia."""
        X = self._features(X)
        return -_native.inertia(X, floats(self.cluster_centers_), weights(sample_weight, X.shape[0]))

    def _starts(self, X: Features, runs: int) -> list[Floats | None]:
        if isinstance(self.init, str):
            choice("init", self.init, ("k-means++", "random"))
            return [None]
        if callable(self.init):
            generator = check_random_state(self.random_state)
            starts = [floats(self.init(X, self.n_clusters, random_state=generator)) for _ in range(runs)]
        else:
            starts = [floats(self.init)]
        if starts[0].shape != (self.n_clusters, X.shape[1]):
            raise ValueError(f"init has shape {starts[0].shape}, not (n_clusters, n_features)")
        return [*starts]

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
