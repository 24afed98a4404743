"""Finds the categorical columns of X, and replaces their values with level codes."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from foldwise._validation import Features, Table, features

Levels: TypeAlias = Mapping[int, list[Any]]
"""Each categorical column's sorted values. A value's code is its index."""

_CATEGORICAL_DTYPES = ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def convert_to_table(X: Table) -> Table:
    """X as a data frame or a 2D array, without converting its cells to numbers."""
    if len(getattr(X, "shape", ())) != 2 or hasattr(X, "tocsr"):
        X = np.asarray(X, dtype=object)
        if X.ndim != 2:
            raise ValueError(f"With categorical features, X must be dense and 2D, but it has shape {X.shape}")
    return X


def _get_column_names(X: Table) -> list[Any]:
    return list(getattr(X, "column_names" if isinstance(X, pa.Table) else "columns", ()))


def find_categorical_mask(X: Table, categorical_features: object) -> NDArray[np.bool_] | None:
    """Whether each column is categorical, or None if no column is."""
    if categorical_features is None:
        return None
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        dtypes = X.schema.types if isinstance(X, pa.Table) else X.dtypes if _get_column_names(X) else ()
        mask = np.array([type(dtype).__name__ in _CATEGORICAL_DTYPES for dtype in dtypes], dtype=bool)
        return mask if mask.any() else None

    selection = np.asarray(categorical_features)
    if selection.size == 0:
        return None
    feature_count = convert_to_table(X).shape[1]
    names = _get_column_names(X)
    if selection.dtype == bool and selection.shape == (feature_count,):
        mask = selection.copy()
    elif (
        selection.ndim == 1 and selection.dtype.kind in "iu" and 0 <= selection.min() <= selection.max() < feature_count
    ):
        mask = np.isin(np.arange(feature_count), selection)
    elif selection.ndim == 1 and selection.dtype.kind in "UO" and set(selection) <= set(names):
        mask = np.array([name in selection for name in names])
    else:
        raise ValueError(
            f"categorical_features must be 'from_dtype', None, a boolean mask of length {feature_count}, indices below "
            f"{feature_count}, or column names of X ({names}), not {categorical_features!r}"
        )
    return mask if mask.any() else None


def _describe_column(X: Table, index: int) -> str:
    names = _get_column_names(X)
    return f"Categorical feature {names[index]!r}" if names else f"Categorical feature at index {index}"


def _factorize_column(X: Table, index: int) -> tuple[list[Any], NDArray[np.int64]]:
    """The column's distinct values followed by None, and each row's index among them."""
    column = _safe_indexing(X, index, axis=1)
    try:
        array = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
        array = (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).dictionary_encode()
    except pa.ArrowException as error:
        raise ValueError(f"{_describe_column(X, index)} must hold values of one type: {error}") from error
    values = array.dictionary.to_pylist()
    return [*values, None], array.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()


def fit_levels(X: Table, mask: NDArray[np.bool_], max_level_count: int) -> Levels:
    """The values that occur in each categorical column, except missing ones."""
    X = convert_to_table(X)
    levels = {}
    for index in np.flatnonzero(mask).tolist():
        values, codes = _factorize_column(X, index)
        observed = (values[code] for code in np.flatnonzero(np.bincount(codes)))
        levels[index] = sorted(value for value in observed if value is not None and value == value)
        if (level_count := len(levels[index])) > max_level_count:
            raise ValueError(
                f"{_describe_column(X, index)} has {level_count} levels, but max_bins is {max_level_count}"
            )
    return levels


def encode_levels(X: Table, levels: Levels, estimator: object) -> Features:
    """X as numbers, with NaN for each missing or unknown level."""
    numeric_indices = [index for index in range(X.shape[1]) if index not in levels]
    if numeric_indices:
        numbers = features(_safe_indexing(X, numeric_indices, axis=1), estimator=estimator)
    else:
        numbers = np.empty((X.shape[0], 0), np.float32)
    encoded = np.empty(X.shape, numbers.dtype, order="F")
    encoded[:, numeric_indices] = numbers
    for index, known_values in levels.items():
        code_of_value = {value: code for code, value in enumerate(known_values)}
        values, codes = _factorize_column(X, index)
        encoded[:, index] = np.array([code_of_value.get(value, np.nan) for value in values])[codes]
    return encoded
