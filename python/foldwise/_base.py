"""What all of foldwise's scikit-learn estimators share."""

import warnings
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise._validation import Features, Table, features, is_numeric, weights

Outcome: TypeAlias = tuple[int, float | None]
"""The steps that a fit took and, unless it converged, the gap that it left."""
_Target = TypeVar("_Target")


def _has_names(X: Table, names: NDArray[Any] | None) -> bool:
    """Whether X plainly has these column names, or none."""
    columns = getattr(X, "columns", None)
    if names is None or columns is None:
        return names is columns
    return bool((columns.tolist() if hasattr(columns, "tolist") else columns) == names.tolist())


class Estimator(BaseEstimator):
    """An estimator whose fitted state is plain arrays, so that its pickles outlive a release."""

    _takes_sparse: ClassVar[bool] = False
    _flags: ClassVar[list[str]] = []
    n_features_in_: int

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("foldwise._") and not cls.__name__.startswith("_"):
            # Pickles then name `foldwise.Lasso`, wherever the class is defined.
            cls.__module__ = "foldwise"
            cls._flags = [name for name, kind in getattr(cls.__init__, "__annotations__", {}).items() if kind is bool]

    def _fit_features(self, X: Table) -> Features:
        """X for fitting. Records its width and column names, and checks the parameters that are True or False."""
        for name in self._flags:
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {flag!r}")
        checked = features(X, sparse=self._takes_sparse, estimator=self)
        if checked is X:
            self.__dict__.pop("feature_names_in_", None)
        else:
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = checked.shape[1]
        return checked

    def _features(self, X: Table) -> Features:
        """X for a fitted model. Refuses another width or other column names."""
        state = vars(self)
        if "n_features_in_" not in state:
            check_is_fitted(self)
        checked = features(X, sparse=self._takes_sparse, estimator=self)
        if checked.shape[1] != self.n_features_in_ or not _has_names(X, state.get("feature_names_in_")):
            validate_data(self, X, skip_check_array=True, reset=False)
        return checked

    def _required(self, y: _Target | None) -> _Target:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return y

    def _steps(self, outcome: Outcome) -> int:
        """The steps that a fit took. Warns if it ended before it converged."""
        steps, gap = outcome
        if gap is not None:
            message = f"{type(self).__name__} did not converge in {steps} steps (gap {gap:.2g}). Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return steps

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags


class Transformer(TransformerMixin, Estimator):
    """An estimator whose `transform` gives float32 for float32."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Classifier(ClassifierMixin):
    """Scores whole-number classes without scikit-learn's sorting of them."""

    classes_: NDArray[Any]

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The weighted share of the rows whose class is predicted."""
        predicted = self.predict(X)
        counts = weights(sample_weight, len(predicted))
        total = len(predicted) if counts is None else counts.sum()
        plain = predicted.dtype.kind in "iub" and is_numeric(y, "iub") and np.shape(y) == predicted.shape
        if not plain or not 0 < total < np.inf:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        right = predicted == np.asarray(y)
        return float((np.count_nonzero(right) if counts is None else (counts * right).sum()) / total)
