"""Classical machine learning that chooses its own capacity and tells the truth about its error."""

from importlib import import_module

from foldwise._native import VERSION as __version__
from foldwise._native import set_threads

# Each public name's module, imported on first use because scikit-learn takes a second to load.
# Type checkers read __init__.pyi instead.
_HOMES = {
    "AutoClassifier": "_auto",
    "AutoRegressor": "_auto",
    "DictionaryLearning": "_dictionary",
    "ElasticNet": "_elastic_net",
    "ElasticNetCV": "_elastic_net",
    "Estimates": "_inference",
    "FastICA": "_ica",
    "GammaRegressor": "_generalised",
    "GaussianMixture": "_mixture",
    "HistGradientBoostingClassifier": "_boosting",
    "HistGradientBoostingRegressor": "_boosting",
    "Inference": "_inference",
    "IterativeImputer": "_impute",
    "KMeans": "_kmeans",
    "KernelDensity": "_kde",
    "LSPI": "_reinforcement",
    "LabelSpreading": "_spreading",
    "Lasso": "_elastic_net",
    "LassoCV": "_elastic_net",
    "LinearBandit": "_reinforcement",
    "LinearRegression": "_least_squares",
    "LogisticRegression": "_logistic",
    "LogisticRegressionCV": "_logistic_cv",
    "MLPClassifier": "_network",
    "MLPRegressor": "_network",
    "Model": "_model",
    "PCA": "_pca",
    "PoissonRegressor": "_generalised",
    "PolynomialFeatures": "_preprocessing",
    "Procrustes": "_procrustes",
    "QuantileRegressor": "_quantile",
    "Ridge": "_least_squares",
    "RidgeCV": "_least_squares",
    "StandardScaler": "_preprocessing",
    "TweedieRegressor": "_generalised",
    "UMAP": "_umap",
    "cluster": "_workflow",
    "denoise": "_workflow",
    "density": "_workflow",
    "fit": "_workflow",
    "impute": "_workflow",
    "inspect": "_workflow",
    "load": "_model",
    "policy": "_workflow",
    "reduce": "_workflow",
}

__all__ = ["__version__", "set_threads"]
__all__ += sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"foldwise.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
