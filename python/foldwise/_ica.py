"""Independent components."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Floats, RandomState, Table, amount, choice, count, features, floats, seed, step_limit


class FastICA(ClassNamePrefixFeaturesOutMixin, Transformer):
    """Unmixes rows into sources that are as independent as can be.

    Parameters
    ----------
    n_components : int or None, default=None
        None finds as many sources as there are axes along which the rows vary.
    algorithm : {"parallel"}, default="parallel"
    whiten : {"unit-variance", "arbitrary-variance"}, default="unit-variance"
    fun : {"logcosh", "exp", "cube"}, default="logcosh"
    fun_args : dict or None, default=None
        `{"alpha": 1.0}` sets the steepness of "logcosh", from 1 to 2.
    max_iter : int, default=200
    tol : float, default=1e-4
    w_init : array of shape (n_components, n_components) or None, default=None
    random_state : int, RandomState or None, default=None
    whiten_solver
        Accepted for compatibility.

    Attributes
    ----------
    components_, whitening_ : ndarray of shape (n_components, n_features)
        The source that explains most variance comes first.
    mixing_ : ndarray of shape (n_features, n_components)
    mean_ : ndarray of shape (n_features,)
    n_iter_ : int
        The passes over all rows, after those over a sample.

    Examples
    --------
    >>> sources = np.random.default_rng(0).uniform(size=(1000, 2))
    >>> found = foldwise.FastICA(random_state=0).fit_transform(sources @ [[2, 1], [1, 1]])
    >>> abs(np.corrcoef(sources.T, found.T)[:2, 2:]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str = "unit-variance",
        fun: str = "logcosh",
        fun_args: dict[str, float] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: ArrayLike | None = None,
        whiten_solver: str = "svd",
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state

    def fit(self, X: Table, y: object = None) -> Self:
        """Finds the sources."""
        choice("algorithm", self.algorithm, ("parallel",))
        choice("whiten", self.whiten, ("unit-variance", "arbitrary-variance"))
        choice("fun", self.fun, ("logcosh", "exp", "cube"))
        choice("whiten_solver", self.whiten_solver, ("svd", "eigh"))
        X = self._fit_features(X)
        wanted = None if self.n_components is None else count("n_components", self.n_components)
        self.mean_, (unmixing, mixing, whitening), outcome = _native.fit_ica(
            X,
            wanted,
            (self.fun, (self.fun_args or {}).get("alpha", 1.0)),
            (step_limit(self.max_iter), amount("tol", self.tol)),
            None if self.w_init is None else floats(self.w_init),
            seed(self.random_state),
        )
        if wanted is not None and len(unmixing) < wanted:
            warnings.warn(f"n_components is too large: it will be set to {len(unmixing)}", stacklevel=2)
        # scikit-learn's whitening gives scores of unit length, not of unit variance.
        length = np.sqrt(X.shape[0])
        shrink = 1.0 if self.whiten == "unit-variance" else length
        self.components_, self.mixing_, self.whitening_ = unmixing / shrink, mixing.T * shrink, whitening / length
        self.n_iter_ = self._steps(outcome)
        return self

    def transform(self, X: Table, copy: bool = True) -> Floats:
        """Each row's sources."""
        return _native.apply_axes(self._features(X), floats(self.mean_), floats(self.components_), None, restore=False)

    def inverse_transform(self, X: Table, copy: bool = True) -> Floats:
        """The rows that these sources mix into."""
        check_is_fitted(self)
        return _native.apply_axes(features(X), floats(self.mean_), floats(self.mixing_.T), None, restore=True)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
