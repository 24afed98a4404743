"""Filling missing cells."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.utils import Tags

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Features, Floats, RandomState, Table, amount, choice, floats, seed, step_limit

_MAX_REDRAW_COUNT = 100


class IterativeImputer(OneToOneFeatureMixin, Transformer):
    """Fills each missing cell from a ridge regression on its row's present cells, which come back unchanged.

    All regressions come from one covariance, learned by expectation-maximisation. Filled cells therefore never
    pass for measurements, and neither a starting fill nor an order of columns matters.

    Parameters
    ----------
    missing_values : number, default=nan
    sample_posterior : bool, default=False
        Whether to draw each cell from its distribution instead of taking its expected value. Each call of
        `transform` makes new draws.
    max_iter : int, default=100
        With 0, each cell gets its column's `initial_strategy` statistic.
    tol : float, default=1e-3
        Stop once a pass moves no standardised mean or covariance by more than this.
    min_value, max_value : float or array of shape (n_features,), default=-inf and inf
        Bounds on filled cells. A draw outside them is repeated, up to 100 times, and then clipped.
    add_indicator : bool, default=False
        Whether to append a column of 0 and 1 for each feature that had missing cells in `fit`.
    keep_empty_features : bool, default=False
        Whether a column with no value in `fit` is filled with a constant instead of being dropped.
    random_state : int, RandomState or None, default=None
    initial_strategy : {"mean", "median", "most_frequent", "constant"}, default="mean"
        The fill where there is no regression: with `max_iter=0`, or if only one column has values.
    fill_value : number or None, default=None
        With `initial_strategy="constant"`, that fill and the fill of a kept empty column. None is 0.
    estimator, n_nearest_features : None
    skip_complete : False
    imputation_order, verbose
        Accepted for compatibility.

    Attributes
    ----------
    n_iter_ : int
    n_features_with_missing_ : int
    indicator_ : MissingIndicator or None
    random_state_ : RandomState or None
        The generator of the draws. None is NumPy's global one.

    Examples
    --------
    >>> X = np.outer(np.arange(100), [1, 2])
    >>> foldwise.IterativeImputer().fit(X).transform([[40, np.nan]]).round()
    array([[40., 80.]])
    """

    def __init__(
        self,
        estimator: None = None,
        *,
        missing_values: float = np.nan,
        sample_posterior: bool = False,
        max_iter: int = 100,
        tol: float = 1e-3,
        n_nearest_features: None = None,
        initial_strategy: str = "mean",
        fill_value: float | None = None,
        imputation_order: str = "ascending",
        skip_complete: bool = False,
        min_value: ArrayLike | None = -np.inf,
        max_value: ArrayLike | None = np.inf,
        verbose: int = 0,
        random_state: RandomState = None,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.estimator = estimator
        self.missing_values = missing_values
        self.sample_posterior = sample_posterior
        self.max_iter = max_iter
        self.tol = tol
        self.n_nearest_features = n_nearest_features
        self.initial_strategy = initial_strategy
        self.fill_value = fill_value
        self.imputation_order = imputation_order
        self.skip_complete = skip_complete
        self.min_value = min_value
        self.max_value = max_value
        self.verbose = verbose
        self.random_state = random_state
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    def fit(self, X: Table, y: object = None) -> Self:
        """Learns each column from the others."""
        choice("estimator", self.estimator, (None,))
        choice("n_nearest_features", self.n_nearest_features, (None,))
        choice("skip_complete", self.skip_complete, (False,))
        choice("imputation_order", self.imputation_order, ("ascending", "descending", "roman", "arabic", "random"))
        steps = step_limit(self.max_iter, least=0)
        choice("initial_strategy", self.initial_strategy, ("mean", "median", "most_frequent", "constant"))
        X = self._marked(self._fit_features(X))
        self._bounds()
        self._parts, self._posterior_correction, outcome = _native.fit_imputer(X, steps, amount("tol", self.tol))
        self.n_iter_ = self._steps(outcome) if steps else 0
        missing = np.isnan(X)
        self.n_features_with_missing_ = int(missing.any(axis=0).sum())
        is_empty = missing.all(axis=0)
        self._kept = ~is_empty | self.keep_empty_features
        has_regressions = steps > 0 and np.count_nonzero(~is_empty) > 1
        self._apply_initial_strategy(X, is_empty if has_regressions else np.ones_like(is_empty))
        is_seed = isinstance(self.random_state, Integral)
        self.random_state_: RandomState = (
            np.random.RandomState(np.random.PCG64(seed(self.random_state))) if is_seed else self.random_state
        )
        self.indicator_ = MissingIndicator(error_on_new=False).fit(X) if self.add_indicator else None
        return self

    def transform(self, X: Table) -> Floats:
        """X with every missing cell filled."""
        X = self._marked(self._features(X))
        filled = self._fill_missing(X)
        if np.isfinite(self._bounds()).any():
            self._enforce_bounds(filled, np.isnan(X))
        if not self._kept.all():
            warnings.warn(f"Dropping the columns with no value in fit: {np.flatnonzero(~self._kept)}", stacklevel=2)
            filled = filled[:, self._kept]
        if self.indicator_ is not None:
            filled = np.hstack([filled, np.isnan(X[:, self.indicator_.features_])])
        return filled.astype(X.dtype, copy=False)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The names of the kept columns, and then of any indicators."""
        names = super().get_feature_names_out(input_features)
        indicators = [] if self.indicator_ is None else names[self.indicator_.features_]
        return np.array([*names[self._kept], *(f"missingindicator_{name}" for name in indicators)], dtype=object)

    def _apply_initial_strategy(self, X: Features, column_mask: NDArray[np.bool_]) -> None:
        """Makes the columns of `column_mask` constants at their `initial_strategy` statistic."""
        if self.initial_strategy == "mean" or not column_mask.any():
            return
        if not isinstance(self.fill_value, Real | None) or not np.isfinite(self.fill_value or 0):
            raise ValueError(f"fill_value must be a finite number or None, not {self.fill_value!r}")
        imputer = SimpleImputer(strategy=self.initial_strategy, fill_value=self.fill_value, keep_empty_features=True)
        means, scales, _ = self._parts
        means[column_mask] = imputer.fit(floats(X[:, column_mask])).statistics_
        scales[column_mask] = 0

    def _fill_missing(self, X: Features) -> Floats:
        # A pickle of release 0.1.0 has neither attribute.
        random_state = getattr(self, "random_state_", self.random_state)
        correction = getattr(self, "_posterior_correction", None)
        return _native.fill_missing(X, self._parts, correction, seed(random_state) if self.sample_posterior else None)

    def _enforce_bounds(self, filled: Floats, is_missing: NDArray[np.bool_]) -> None:
        """Brings the filled cells within their bounds in place. Draws are truncated by rejection sampling."""
        low, high = self._bounds()
        rows = np.arange(len(filled))
        for _ in range(_MAX_REDRAW_COUNT if self.sample_posterior else 0):
            is_rejected = is_missing[rows] & ((filled[rows] < low) | (filled[rows] > high))
            has_rejection = is_rejected.any(axis=1)
            rows = rows[has_rejection]
            if not rows.size:
                break
            filled[rows] = self._fill_missing(np.where(is_rejected[has_rejection], np.nan, filled[rows]))
        np.clip(filled, low, high, out=filled, where=is_missing)

    def _marked(self, X: Features) -> Features:
        """X with NaN for its missing cells."""
        if not isinstance(self.missing_values, Real) or np.isnan(self.missing_values):
            return X
        if np.isnan(X).any():
            raise ValueError(f"X contains NaN, but missing_values is {self.missing_values}")
        return np.where(self.missing_values == X, np.nan, X)

    def _bounds(self) -> tuple[Floats, Floats]:
        bounds = (
            floats(-np.inf if self.min_value is None else self.min_value),
            floats(np.inf if self.max_value is None else self.max_value),
        )
        if any(bound.shape not in ((), (self.n_features_in_,)) for bound in bounds):
            raise ValueError(f"min_value and max_value must be numbers or of shape ({self.n_features_in_},)")
        low, high = np.broadcast_arrays(*bounds)
        if not (low < high).all():
            raise ValueError("min_value must be below max_value for every feature")
        return low, high

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
