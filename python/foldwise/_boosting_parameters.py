"""Checks the parameters of the boosting classes, and converts them to the engine's settings."""

from collections.abc import Mapping
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np

from foldwise._validation import amount, choice, count

_UNLIMITED = 2**31


def _check_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {value!r}")
    return float(value)


def _check_count(name: str, value: object, *, least: int = 1) -> int:
    return min(count(name, value, least=least), _UNLIMITED)


def build_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that do not depend on the data."""
    if not amount("learning_rate", parameters["learning_rate"]):
        raise ValueError("learning_rate must be above 0")
    if count("max_bins", parameters["max_bins"], least=2) > 255:
        raise ValueError(f"max_bins must be at most 255, not {parameters['max_bins']}")
    choice("early_stopping", parameters["early_stopping"], ("auto", True, False))
    fraction = parameters["validation_fraction"]
    is_row_count = isinstance(fraction, Integral) and int(fraction) >= 1
    if not (fraction is None or is_row_count or (isinstance(fraction, Real) and 0 < float(fraction) < 1)):
        raise ValueError(f"validation_fraction must be between 0 and 1, a number of rows or None, not {fraction!r}")
    strategy = parameters.get("multi_strategy", "one_output_per_tree")
    choice("multi_strategy", strategy, ("one_output_per_tree", "multi_output_tree"))

    settings: dict[str, Any] = {"has_vector_leaves": strategy == "multi_output_tree"}
    for name in ("learning_rate", "l2_regularization", "tol"):
        settings[name] = amount(name, parameters[name])
    for name in ("max_iter", "min_samples_leaf", "max_bins", "n_iter_no_change"):
        settings[name] = _check_count(name, parameters[name])
    for name, least in (("max_leaf_nodes", 2), ("max_depth", 1)):
        settings[name] = _UNLIMITED if parameters[name] is None else _check_count(name, parameters[name], least=least)
    for name in ("max_features", "max_features_per_tree", "subsample"):
        settings[name] = _check_fraction(name, parameters[name])
    return settings


def convert_monotonic_constraints(constraints: Any, feature_count: int, names: list[str]) -> list[int]:
    """Each feature's sign, or an empty list for no constraints."""
    if constraints is None:
        return []
    if isinstance(constraints, Mapping):
        if unknown_names := [name for name in constraints if name not in names]:
            raise ValueError(f"monotonic_cst names {unknown_names}, but the column names of X are {names}")
        constraints = [constraints.get(name, 0) for name in names or range(feature_count)]
    signs = np.asarray(constraints)
    if signs.shape != (feature_count,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must have -1, 0 or 1 for each of {feature_count} features, not {constraints!r}"
        )
    return [int(sign) for sign in signs]


def convert_interaction_constraints(constraints: Any, feature_count: int) -> list[list[int]]:
    """The groups of features that may interact, or an empty list for no constraints."""
    if constraints is None:
        return []
    if isinstance(constraints, str):
        choice("interaction_cst", constraints, ("pairwise", "no_interactions"))
        return [list(group) for group in combinations(range(feature_count), 2 if constraints == "pairwise" else 1)]
    message = f"interaction_cst must be a sequence of groups of indices below {feature_count}, not {constraints!r}"
    try:
        groups = [list(group) for group in constraints]
    except TypeError as error:
        raise ValueError(message) from error
    if not all(isinstance(index, Integral) and 0 <= int(index) < feature_count for group in groups for index in group):
        raise ValueError(message)
    return [[int(index) for index in group] for group in groups]
