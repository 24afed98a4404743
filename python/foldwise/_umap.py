"""UMAP."""

import warnings
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Floats, RandomState, Table, choice, count, floats, seed


class UMAP(ClassNamePrefixFeaturesOutMixin, Transformer):
    """A map of few dimensions in which near rows stay near. A seed gives the same map on any number of threads.

    Parameters
    ----------
    n_neighbors : int, default=15
    n_components : int, default=2
    metric : {"euclidean", "cosine"}, default="euclidean"
    n_epochs : int or None, default=None
        None is 500 up to 10,000 rows, and 300 beyond.
    learning_rate : float, default=1.0
    init : {"spectral", "pca", "random"} or array of shape (n_samples, n_components), default="spectral"
        "spectral", also called "auto", is "pca" if the neighbour graph is in pieces.
    min_dist : float, default=0.1
    spread : float, default=1.0
    repulsion_strength : float, default=1.0
    negative_sample_rate : int, default=5
    a, b : float or None, default=None
        The curve of closeness, in place of `min_dist` and `spread`.
    random_state : int, RandomState or None, default=None
    low_memory, n_jobs, verbose
        Accepted for compatibility.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Equal rows have one place.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> foldwise.UMAP(random_state=0).fit_transform(X).shape
    (100, 2)
    """

    _takes_sparse = True

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str = "euclidean",
        *,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: str | ArrayLike = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        low_memory: bool = True,
        n_jobs: int = -1,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        a: float | None = None,
        b: float | None = None,
        random_state: RandomState = None,
        verbose: int = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.low_memory = low_memory
        self.n_jobs = n_jobs
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Table, y: object = None) -> Self:
        """Lays out the map. The map is unsupervised: unlike in umap-learn, `y` is ignored, with a warning."""
        if y is not None:
            message = "UMAP ignores y: its map is unsupervised, whereas umap-learn's is supervised when y is given"
            warnings.warn(message, stacklevel=2)
        if isinstance(self.init, str):
            choice("init", self.init, ("spectral", "auto", "pca", "random"))
        if (self.a is None) != (self.b is None):
            raise ValueError("a and b must be given together")
        X = self._fit_features(X)
        self._settings = {
            "neighbours": count("n_neighbors", self.n_neighbors),
            "components": count("n_components", self.n_components),
            "metric": self.metric,
            "curve": _native.umap_curve(self.min_dist, self.spread) if self.a is None else (self.a, self.b),
            "epochs": None if self.n_epochs is None else count("n_epochs", self.n_epochs, least=0),
            "learning_rate": self.learning_rate,
            "repulsion": self.repulsion_strength,
            "pushes": count("negative_sample_rate", self.negative_sample_rate, least=0),
            "seed": seed(self.random_state),
        }
        start = self.init if isinstance(self.init, str) else floats(self.init)
        embedding, self._rows, self._places = _native.fit_umap(X, self._settings, start)
        self.embedding_ = embedding.astype(X.dtype, copy=False)
        return self

    def fit_transform(self, X: Table, y: object = None) -> Floats:
        """Lays out the map, and gives each row's place."""
        return self.fit(X, y).embedding_

    def transform(self, X: Table) -> Floats:
        """Each new row's place. The map stays as it is, and no new row affects another."""
        X = self._features(X)
        return _native.place_in_umap(X, self._settings, self._rows, self._places).astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])
