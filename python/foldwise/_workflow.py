"""The commands as functions. Bad options and tables raise ValueError, with the command's messages."""

import json
from typing import Any, Unpack

from foldwise import _native
from foldwise._model import Model
from foldwise._options import (
    ClusterOptions,
    DensityOptions,
    FitOptions,
    LearnOptions,
    ReadOptions,
    ReduceOptions,
    keywords,
)
from foldwise._tables import Frame, Path, readable, restore_table


def inspect(table: Frame, **options: Unpack[ReadOptions]) -> dict[str, Any]:
    """How the table is read: each column's role and statistics.

    Examples
    --------
    >>> [column["role"] for column in foldwise.inspect("examples/penguins.csv")["columns"][:3]]
    ['categorical', 'categorical', 'numeric']
    """
    summary: dict[str, Any] = json.loads(_native.inspect(readable(table), keywords(options)))
    return summary


def fit(
    table: Frame,
    target: str,
    *,
    test: Frame | None = None,
    unlabelled: Frame | None = None,
    **options: Unpack[FitOptions],
) -> Model:
    """Learns to predict the column `target`, and tests how well that works on held-out rows or on `test`.

    Rows with an empty target, and those of `unlabelled`, are used if validation says that they help.

    Examples
    --------
    >>> model = foldwise.fit("examples/penguins.csv", target="body_mass_g")
    >>> model.summary["test"]["r2"]["value"] > 0.8
    True
    """
    if test is not None and "test_fraction" in options:
        raise ValueError("the argument '--test' cannot be used with '--test-fraction'")
    others = (None if other is None else readable(other) for other in (test, unlabelled))
    return Model(_native.fit(readable(table), keywords(options, target=target), *others))


def cluster(table: Frame, **options: Unpack[ClusterOptions]) -> Model:
    """Divides the rows into `k` clusters, or into as many as they show.

    If they show none, `summary["segmentation"]` suggests a `k`.

    Examples
    --------
    >>> model = foldwise.cluster("examples/penguins.csv", k=3)
    >>> sorted(set(model.predict("examples/penguins.csv")["cluster"].to_pylist()))
    [0, 1, 2]
    """
    return Model(_native.cluster(readable(table), keywords(options)))


def reduce(table: Frame, **options: Unpack[ReduceOptions]) -> Model:
    """Finds a few components that stand for all the columns.

    Examples
    --------
    >>> foldwise.reduce("examples/penguins.csv", components=2).predict("examples/penguins.csv").column_names
    ['component_1', 'component_2']
    """
    return Model(_native.reduce(readable(table), keywords(options)))


def density(table: Frame, **options: Unpack[DensityOptions]) -> Model:
    """Learns how the rows are spread, to find unusual rows by `outlier_score` and to draw new ones.

    Examples
    --------
    >>> model = foldwise.density("examples/penguins.csv")
    >>> model.predict("examples/penguins.csv", keep="all").column_names[-3:]
    ['year', 'log_density', 'outlier_score']
    >>> len(model.sample(5))
    5
    """
    return Model(_native.density(readable(table), keywords(options)))


def denoise(
    table: Frame, *, summary: bool = False, report: Path | None = None, **options: Unpack[LearnOptions]
) -> Frame:
    """The table with the noise taken out of its numeric columns. `report` names a page that says what changed.

    With `summary=True` the result is a pair: the table, and what `--json` prints.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=500)
    >>> cleaned = foldwise.denoise({name: signal + random.normal(size=500) for name in "abcdefgh"})
    >>> print(np.std(cleaned["a"].to_numpy() - signal) < 0.5)
    True
    """
    source = readable(table)
    cleaned, text = _native.denoise(source, keywords(options), report)
    result = restore_table(table, source, cleaned)
    return (result, json.loads(text)) if summary else result


def impute(
    table: Frame, *, summary: bool = False, report: Path | None = None, **options: Unpack[LearnOptions]
) -> Frame:
    """The table with its empty cells filled, as the same kind of table. A path gives a pyarrow table.

    With `summary=True` the result is a pair: the table, and what `--json` prints, with each column's measured error.
    `report` names a page to write.

    Examples
    --------
    >>> foldwise.impute("examples/penguins.csv")["body_mass_g"].null_count
    0
    """
    source = readable(table)
    filled, text = _native.impute(source, keywords(options), report)
    result = restore_table(table, source, filled)
    return (result, json.loads(text)) if summary else result


def policy(
    table: Frame,
    action: str,
    reward: str,
    *,
    propensity: str | None = None,
    test_fraction: float | None = None,
    **options: Unpack[LearnOptions],
) -> Model:
    """Learns from a log which action to take, and estimates on held-out rows what that would earn.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> age, offer = random.uniform(20, 80, 500), random.choice(["games", "garden"], 500)
    >>> log = {"age": age, "offer": offer, "spend": np.where(offer == "garden", age, 50) + random.normal(size=500)}
    >>> foldwise.policy(log, action="offer", reward="spend").predict({"age": [25, 70]})["action"].to_pylist()
    ['games', 'garden']
    """
    named = keywords(options, action=action, reward=reward, propensity=propensity, test_fraction=test_fraction)
    return Model(_native.policy(readable(table), named))
