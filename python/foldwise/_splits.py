"""scikit-learn's splitters, as the folds that the engine shares its passes between."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from foldwise._linear_base import Training

Splitter: TypeAlias = Any
"""None for five folds, a number of folds, a scikit-learn splitter, or pairs of training and held-out rows."""
Rows: TypeAlias = NDArray[np.intp]
Folds: TypeAlias = tuple[list[int], list[int]]
"""The folds to fit on, and those to score on."""

# Each fold has its own cross-products in memory.
_MOST_FOLDS = 32


class CrossValidating:
    """An estimator whose `fit` hands `groups` to its `cv`."""

    __metadata_request__fit: ClassVar = {"groups": UNUSED}
    cv: Splitter

    def get_metadata_routing(self) -> MetadataRouter:
        """Under scikit-learn's metadata routing, asks for `groups` if the splitter does."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))


def split_rows(
    cv: Splitter, data: Training, groups: ArrayLike | None, *, classes: bool = False
) -> list[tuple[Rows, Rows]]:
    """The training and held-out rows of each split."""
    everyone = np.arange(len(data.y))
    y = data.y.astype(np.intp) if classes else data.y
    splits = check_cv(cv, y, classifier=classes).split(data.x, y, groups)
    pairs = [(everyone[train], everyone[held_out]) for train, held_out in splits]
    if not pairs or not all(len(train) and len(held_out) for train, held_out in pairs):
        raise ValueError("cv must give at least one split, each with rows to fit on and rows to score on")
    return pairs


def batches(data: Training, pairs: Sequence[tuple[Rows, Rows]]) -> Iterator[tuple[Training, list[Folds]]]:
    """Runs of consecutive splits, each with the rows divided into folds that no split of the run divides further."""
    folds, roles = np.zeros(len(data.y), np.intp), np.zeros((1, 0), np.intp)
    for train, held_out in pairs:
        role = np.zeros(len(folds), np.int8)
        role[train], role[held_out] = 1, 2
        repeats = np.count_nonzero(role) < len(train) + len(held_out)
        keys = 3 * folds + role
        if roles.size and (repeats or np.count_nonzero(np.bincount(keys)) > _MOST_FOLDS):
            yield _batch(data, folds, roles)
            folds, roles, keys = np.zeros_like(folds), np.zeros((1, 0), np.intp), role.astype(np.intp)
        if repeats:
            sides = np.repeat([0, 1], [len(train), len(held_out)])
            yield _batch(data.take(np.r_[train, held_out]), sides, np.array([[1], [2]]))
            continue
        used = np.bincount(keys) > 0
        earlier, latest = np.divmod(np.flatnonzero(used), 3)
        folds, roles = (np.cumsum(used) - 1)[keys], np.c_[roles[earlier], latest]
    if roles.size:
        yield _batch(data, folds, roles)


def _batch(data: Training, folds: Rows, roles: Rows) -> tuple[Training, list[Folds]]:
    """`roles` says of each fold (row) whether each split (column) fits on it (1) or scores on it (2)."""
    splits = [(np.flatnonzero(role == 1).tolist(), np.flatnonzero(role == 2).tolist()) for role in roles.T]
    return data._replace(folds=folds.astype(np.uint16)), splits
