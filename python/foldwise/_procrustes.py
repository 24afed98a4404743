"""Aligning two spaces."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from foldwise import _native
from foldwise._base import Estimator
from foldwise._validation import Floats, Table, count, features, floats


class Procrustes(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The rotation that best carries each row of X onto the same row of Y. Neither is centred or scaled.

    Parameters
    ----------
    metric : {"cosine", "euclidean"}, default="cosine"
        How `match` measures nearness.

    Attributes
    ----------
    rotation_ : ndarray of shape (n_features, n_targets)
        `X @ rotation_` is near Y. It may also reflect, and the two widths may differ.
    scale_ : float
        The sum of the singular values of `X.T @ Y`, as SciPy's `orthogonal_procrustes` gives it.

    Examples
    --------
    >>> quarter_turn = foldwise.Procrustes().fit([[1, 0], [0, 1]], [[0, 1], [-1, 0]])
    >>> quarter_turn.transform([[2, 3]])
    array([[-3.,  2.]])
    """

    def __init__(self, *, metric: str = "cosine") -> None:
        self.metric = metric

    def fit(self, X: Table, y: Table) -> Self:
        """Learns the rotation from known pairs of rows."""
        X = self._fit_features(X)
        targets = np.asarray(self._required(y))
        transposed, self.scale_ = _native.fit_procrustes(X, features(targets.reshape(len(targets), -1), name="Y"))
        self.rotation_ = transposed.T
        return self

    def transform(self, X: Table) -> Floats:
        """The rows in the other space."""
        X = self._features(X)
        return _native.apply_axes(X, np.zeros(X.shape[1]), floats(self.rotation_.T), None, restore=False)

    def match(self, X: Table, candidates: Table, n_matches: int = 1) -> NDArray[np.int64]:
        """For each row, the positions of the nearest rows of `candidates` in the other space, nearest first."""
        rotated, rows = features(self.transform(X)), features(candidates, name="candidates")
        if rows.shape[1] != rotated.shape[1]:
            raise ValueError(f"candidates has {rows.shape[1]} features, but Y had {rotated.shape[1]}")
        return _native.nearest_rows(rotated, rows, count("n_matches", n_matches), self.metric).astype(np.int64)

    @property
    def _n_features_out(self) -> int:
        return int(self.rotation_.shape[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
