"""Scaling and polynomial features."""

from itertools import combinations, combinations_with_replacement
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Features, Floats, Table, choice, count, features, floats, weights


class StandardScaler(OneToOneFeatureMixin, Transformer):
    """Gives each column a mean of 0 and a variance of 1. NaN is a missing value, and passes through.

    Parameters
    ----------
    copy : bool, default=True
        Accepted for compatibility. The input is never changed.
    with_mean : bool, default=True
        Whether to subtract the mean. A sparse matrix needs False.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_features,) or None
        A constant column has a scale of 1.
    n_samples_seen_ : number or ndarray of shape (n_features,)
        The sum of the weights, per column if missing values make them differ.

    Examples
    --------
    >>> foldwise.StandardScaler().fit([[10], [20]]).transform([[10], [30]]).ravel()
    array([-1.,  3.])
    """

    _takes_sparse = True
    n_samples_seen_: ArrayLike

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learns each column's mean and variance."""
        return self._learn(self._fit_features(X), sample_weight, None)

    def partial_fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Adds more rows to those already seen."""
        if not hasattr(self, "scale_"):
            return self.fit(X, y, sample_weight)
        parts = (self.n_samples_seen_, self.mean_, self.var_)
        earlier = [np.full(self.n_features_in_, 0 if part is None else part, float) for part in parts]
        return self._learn(self._features(X), sample_weight, earlier)

    def transform(self, X: Table, copy: bool | None = None) -> Features:
        """Centres and scales X."""
        X = self._features(X)
        mean, scale = self._mean_and_scale()
        return self._rescale(X, mean, 1 / scale, np.zeros_like(mean))

    def inverse_transform(self, X: Table, copy: bool | None = None) -> Features:
        """Returns scaled rows to their own units."""
        check_is_fitted(self)
        mean, scale = self._mean_and_scale()
        return self._rescale(features(X, sparse=True), np.zeros_like(mean), scale, mean)

    def _learn(self, X: Features, sample_weight: ArrayLike | None, earlier: list[Floats] | None) -> Self:
        self._refuse_centring_sparse(X)
        seen, mean, variance, scale = _native.column_spreads(X, weights(sample_weight, X.shape[0]), earlier)
        counts = seen.astype(np.int64) if sample_weight is None and not np.any(seen % 1) else seen
        self.n_samples_seen_ = counts[0] if np.all(counts == counts[0]) else counts
        self.mean_: Floats | None = np.where(seen > 0, mean, np.nan) if self.with_mean or self.with_std else None
        self.var_: Floats | None = variance if self.with_std else None
        self.scale_: Floats | None = scale if self.with_std else None
        return self

    def _mean_and_scale(self) -> tuple[Floats, Floats]:
        mean = floats(self.mean_) if self.with_mean and self.mean_ is not None else np.zeros(self.n_features_in_)
        return mean, floats(self.scale_) if self.with_std and self.scale_ is not None else np.ones_like(mean)

    def _refuse_centring_sparse(self, X: Features) -> None:
        if self.with_mean and not isinstance(X, np.ndarray):
            raise ValueError("Centring would fill the sparse matrix X: pass with_mean=False")

    def _rescale(self, X: Features, before: Floats, factors: Floats, after: Floats) -> Features:
        if isinstance(X, np.ndarray):
            return _native.rescale(X, (before, factors, after))
        self._refuse_centring_sparse(X)
        if np.isinf(X.data).any():
            raise ValueError("X contains infinity")
        scaled = X.copy()
        scaled.data *= factors[X.indices]
        return scaled

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not self.with_mean
        return tags


class PolynomialFeatures(Transformer):
    """All products of the columns up to a degree, ordered by degree: 1, a, b, a^2, a b, b^2.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Whether a product takes each column at most once.
    include_bias : bool, default=True
        Whether a column of ones comes first.
    order : {"C", "F"}, default="C"
        The memory order of a dense result.

    Attributes
    ----------
    n_output_features_ : int

    Examples
    --------
    >>> foldwise.PolynomialFeatures(degree=2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    _takes_sparse = True

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order

    def fit(self, X: Table, y: object = None) -> Self:
        """Counts the products."""
        choice("order", self.order, ("C", "F"))
        degrees = [count("degree", degree, least=0) for degree in np.ravel(self.degree)]
        if len(degrees) not in (1, 2) or degrees[0] > degrees[-1] or not (degrees[-1] or self.include_bias):
            raise ValueError(f"degree must be a number or an ascending pair that gives a column, not {self.degree!r}")
        X = self._fit_features(X)
        _native.check_finite(X)
        self._degrees = (degrees[0] if degrees[1:] else 0, degrees[-1])
        self.n_output_features_ = _native.polynomial_width(X.shape[1], *self._terms())
        return self

    def transform(self, X: Table) -> Features:
        """The products of each row. Those of a sparse matrix are sparse."""
        X = self._features(X)
        if isinstance(X, np.ndarray):
            products = _native.polynomial_features(X, *self._terms())
            return np.asfortranarray(products) if self.order == "F" else products
        values, columns, starts = _native.sparse_polynomial_features(X, *self._terms())
        # SciPy would widen the columns to match wider starts.
        parts = values[0], columns[0], starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
        return type(X)(parts, shape=(X.shape[0], self.n_output_features_), dtype=X.dtype)

    @property
    def powers_(self) -> NDArray[np.intp]:
        """The exponent of each input column (column) in each product (row)."""
        return np.array([np.bincount(np.array(term, int), minlength=self.n_features_in_) for term in self._factors()])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Each product's name, such as "age^2 dose"."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)

        def name(term: tuple[int, ...]) -> str:
            powers = ((names[column], term.count(column)) for column in dict.fromkeys(term))
            return " ".join(f"{base}^{power}" if power > 1 else base for base, power in powers) or "1"

        return np.array([name(term) for term in self._factors()], object)

    def _terms(self) -> tuple[tuple[int, int], bool, bool]:
        return self._degrees, self.interaction_only, self.include_bias

    def _factors(self) -> list[tuple[int, ...]]:
        check_is_fitted(self)
        choose = combinations if self.interaction_only else combinations_with_replacement
        degrees = [0] * self.include_bias + list(range(max(self._degrees[0], 1), self._degrees[1] + 1))
        return [term for degree in degrees for term in choose(range(self.n_features_in_), degree)]
