"""Arguments in the form that the native module reads. It finds NaN and infinity itself, as it reads them."""

import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.utils import check_array, check_random_state

Floats: TypeAlias = NDArray[np.float64]
Table: TypeAlias = Any
"""Whatever scikit-learn takes as X: an array, a list of rows, a pandas or polars frame, or a sparse matrix."""
Features: TypeAlias = Any
"""A contiguous float32 or float64 array of either order, or a CSR matrix with sorted, distinct columns."""
RandomState: TypeAlias = int | np.random.RandomState | None

_PRECISIONS = (np.dtype(np.float64), np.dtype(np.float32))


def is_plain(X: Table) -> bool:
    """Whether X needs no conversion, and so none of scikit-learn's slower checks."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in _PRECISIONS or not X.size:
        return False
    flags = X.flags
    return flags.forc and flags.aligned


def is_numeric(y: Any, kinds: str) -> bool:
    """Whether y is an array or a pandas series of one of these kinds of NumPy number, and not empty."""
    dtype = getattr(y, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in kinds and not issparse(y) and y.ndim in (1, 2) and y.size > 0


def _frame_precision(X: Table) -> np.dtype[Any] | None:
    """The precision for a pandas frame of NumPy numbers, which needs none of scikit-learn's slower checks."""
    pandas = sys.modules.get("pandas")
    if pandas is None or type(X) is not pandas.DataFrame or X.empty:
        return None
    dtypes = set(X.dtypes.to_numpy())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return None
    return _PRECISIONS[np.result_type(*dtypes) == np.float32]


def is_plain_sparse(X: Table) -> bool:
    """Whether X is a CSR matrix that needs no conversion."""
    is_csr = type(X) in (csr_array, csr_matrix) and X.ndim == 2
    return is_csr and X.dtype in _PRECISIONS and all(X.shape) and X.has_canonical_format


def features(X: Table, *, sparse: bool = False, estimator: object = None, name: str = "X") -> Features:
    """X as features, copied only if its type or layout demands it."""
    if is_plain(X) or (sparse and is_plain_sparse(X)):
        return X
    if (precision := _frame_precision(X)) is not None:
        X = X.to_numpy(precision)
        return X if is_plain(X) else np.array(X, order="F")
    X = check_array(
        X,
        accept_sparse="csr" if sparse else False,
        dtype=_PRECISIONS,
        ensure_all_finite=False,
        estimator=estimator,
        input_name=name,
    )
    if isinstance(X, np.ndarray):
        return X if is_plain(X) else np.array(X, order="C")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def floats(values: ArrayLike) -> Floats:
    """The values as a row-major float64 array."""
    return np.require(values, np.float64, ["C", "A", "E"])


def weights(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    """A weight for each row, or None for equal weights."""
    if sample_weight is None:
        return None
    values = floats(sample_weight)
    if values.ndim == 0:
        return np.full(rows, values)
    if values.shape != (rows,):
        raise ValueError(f"sample_weight has shape {values.shape}, but X has {rows} rows")
    return values


def seed(random_state: RandomState) -> int:
    """A seed for the engine's generator. None draws from NumPy's global one, as scikit-learn does."""
    if isinstance(random_state, Integral):
        return count("random_state", random_state, least=0)
    return int(check_random_state(random_state).randint(2**31))


def choice(name: str, value: object, options: Collection[object]) -> None:
    """Refuses a parameter that is not one of the options."""
    if value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be {'one of ' if len(options) > 1 else ''}{listed}, not {value!r}")


def count(name: str, value: object, *, least: int = 1) -> int:
    """A parameter that must be a whole number."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def step_limit(max_iter: object, *, least: int = 1) -> int:
    """`max_iter`, cut down to what the engine can count."""
    return min(count("max_iter", max_iter, least=least), 2**31)


def amount(name: str, value: object) -> float:
    """A parameter that must be a finite number of at least 0."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)
