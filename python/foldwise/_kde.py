"""Kernel density estimates."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Estimator
from foldwise._validation import Floats, RandomState, Table, choice, count, seed, weights


class KernelDensity(Estimator):
    """A density made of a bump on every row. Its logarithm stays accurate however far a row is from all others.

    Parameters
    ----------
    bandwidth : float, "scott", "silverman" or "cv", default=1.0
        The rules assume columns of unit variance, as in scikit-learn. "cv" maximises the likelihood of rows that
        are left out in turn.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, default="gaussian"
    metric : {"euclidean"}, default="euclidean"
    metric_params : None
    atol, rtol : float, default=0
        A density may be too low by `atol + rtol * density`.
    algorithm, breadth_first, leaf_size
        Accepted for compatibility.

    Attributes
    ----------
    bandwidth_ : float

    Examples
    --------
    >>> density = foldwise.KernelDensity(kernel="tophat", bandwidth=1).fit([[0], [10]])
    >>> np.exp(density.score_samples([[0.5], [5]]))
    array([0.25, 0.  ])
    """

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keeps the rows, and chooses the bandwidth if asked to."""
        choice("metric", self.metric, ("euclidean", "l2"))
        choice("metric_params", self.metric_params, (None, {}))
        choice("algorithm", self.algorithm, ("auto", "kd_tree", "ball_tree"))
        if isinstance(self.bandwidth, str):
            choice("bandwidth, if it is no number,", self.bandwidth, ("scott", "silverman", "cv"))
        X = self._fit_features(X)
        self._tree = _native.DensityTree.fit(X, weights(sample_weight, X.shape[0]), self.kernel, self.bandwidth)
        self._kernel, self.bandwidth_ = self.kernel, self._tree.bandwidth
        return self

    def score_samples(self, X: Table) -> Floats:
        """Each row's log density."""
        X = self._features(X)
        return self._tree.score(X, self.rtol, self.atol).ravel()

    def score(self, X: Table, y: object = None) -> float:
        """The sum of the rows' log densities."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Floats:
        """Random rows."""
        check_is_fitted(self)
        return self._tree.draw(count("n_samples", n_samples, least=0), seed(random_state))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_tree": self._tree.parts()} if "_tree" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_tree" in state:
            self._tree = _native.DensityTree(self._kernel, self.bandwidth_, *state["_tree"])
