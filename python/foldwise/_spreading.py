"""Label spreading."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from foldwise import _native
from foldwise._base import Classifier, Estimator
from foldwise._validation import Floats, Table, amount, choice, count, floats, step_limit


class LabelSpreading(Classifier, Estimator):
    """Spreads the known classes along a graph of similar rows. In `y`, -1 marks a row without a label.

    Parameters
    ----------
    kernel : {"rbf", "knn"}, default="rbf"
        Neither stores a weight for every pair of rows. "rbf" works them all out at each step, and takes up to
        100,000 rows.
    gamma : float or None, default=20
        The weight of two rows under "rbf" is `exp(-gamma * distance**2)`. None is `1 / n_features`.
    n_neighbors : int, default=7
    alpha : float, default=0.2
        The share of a row's classes that comes from its neighbours.
    max_iter : int, default=1000
    tol : float, default=1e-3
    n_jobs
        Accepted for compatibility.

    Attributes
    ----------
    X_ : ndarray of shape (n_samples, n_features)
    classes_ : ndarray of shape (n_classes,)
    label_distributions_ : ndarray of shape (n_samples, n_classes)
    transduction_ : ndarray of shape (n_samples,)
    n_unreached_ : int
        The rows that no label reached through the graph. Each takes the classes of the nearest row reached.
    n_iter_ : int

    Examples
    --------
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, -1, -1, -1, -1, 1]
    >>> foldwise.LabelSpreading(gamma=1).fit(X, y).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    _takes_sparse = True

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float | None = 20,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Gives every row a class."""
        self.X_ = self._fit_features(X)
        targets = column_or_1d(self._required(y), warn=True)
        assert_all_finite(targets, input_name="y")
        labelled = targets != -1
        check_classification_targets(targets[labelled])
        labels = np.full(len(targets), -1, dtype=np.int64)
        self.classes_, labels[labelled] = np.unique(targets[labelled], return_inverse=True)
        limits = step_limit(self.max_iter), amount("tol", self.tol)
        self.label_distributions_, self.n_unreached_, outcome = _native.spread_labels(
            self.X_, labels, self._kernel(), amount("alpha", self.alpha), limits
        )
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        self.n_iter_ = self._steps(outcome)
        return self

    def predict_proba(self, X: Table) -> Floats:
        """Each row's class probabilities: the weighted mean of those of similar training rows."""
        return _native.predict_spread(self._features(X), self.X_, floats(self.label_distributions_), self._kernel())

    def predict(self, X: Table) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(np.take(self.classes_, likeliest))

    def _kernel(self) -> float:
        """A whole number of neighbours, or gamma as a float."""
        choice("kernel", self.kernel, ("rbf", "knn"))
        if self.kernel == "knn":
            return count("n_neighbors", self.n_neighbors)
        return 1 / self.n_features_in_ if self.gamma is None else float(self.gamma)
