"""The commands' options as keyword arguments. `foldwise COMMAND --help` says what each does."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Columns: TypeAlias = str | Sequence[str]


class ReadOptions(TypedDict, total=False):
    """How a table is read."""

    drop: Columns
    numeric: Columns
    categorical: Columns
    text: Columns
    sheet: str | int | None
    header: int | None
    delimiter: str | None
    decimal: Literal["point", "comma", ".", ","] | None
    dates: Literal["day-first", "month-first"] | None
    encoding: str | None
    memory: str | int | None


class LearnOptions(ReadOptions, total=False):
    """The options of every function that learns."""

    weight: str | None
    seed: int


class FitOptions(LearnOptions, total=False):
    """The options of `fit`."""

    task: Literal["regression", "classification"] | None
    family: str | None
    quantile: float | None
    exposure: str | None
    offset: str | None
    cost: Mapping[Any, float] | Columns | None
    increasing: Columns
    decreasing: Columns
    features: str
    penalty: Literal["ridge", "lasso", "elastic-net", "none"]
    select: Literal["cv", "one-se", "holdout", "aic", "bic", "gcv"]
    test_fraction: float
    folds: int
    group: str | None
    time: str | None
    split: Literal["auto", "random"]
    weight_kind: Literal["count", "sampling"] | None
    time_limit: float | None


class ClusterOptions(LearnOptions, total=False):
    """The options of `cluster`."""

    k: int | None
    no_scale: bool


class ReduceOptions(LearnOptions, total=False):
    """The options of `reduce`."""

    method: Literal["pca", "ica", "sparse", "umap"]
    components: int | None
    no_scale: bool


class DensityOptions(LearnOptions, total=False):
    """The options of `density`."""

    method: Literal["mixture", "kde"]


class EvaluateOptions(ReadOptions, total=False):
    """The options of `Model.evaluate`."""

    weight: str | None
    group: str | None


def keywords(options: Mapping[str, object], **more: object) -> str:
    """The options as JSON, for the command's own parser to check."""
    given = {**options, **more}
    for role in ("target", "weight", "group", "time", "exposure", "offset", "action", "reward", "propensity"):
        if isinstance(cells := given.get(role), Collection) and not isinstance(cells, str):
            raise ValueError(f"{role} is the name of one of the table's columns, not a {type(cells).__name__}")
    if isinstance(costs := given.get("cost"), Mapping):
        given["cost"] = [f"{name}={cost}" for name, cost in costs.items()]
    return json.dumps(given, default=_plain, allow_nan=False)


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"an option is text, a number or a list of those, not {type(value).__name__}")
