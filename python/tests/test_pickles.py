"""Every release must open the stored pickle of each class, and give the answers that were stored with it.

Run this file to store a pickle for each new class. Never replace one that has been released.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator

import foldwise

FOLDER = Path(__file__).parent / "fixtures" / "pickles"
PUBLIC = {name: getattr(foldwise, name) for name in foldwise.__all__}
CLASSES = [name for name, value in PUBLIC.items() if isinstance(value, type) and issubclass(value, BaseEstimator)]
ANSWERS = ["predict_proba", "transform", "score_samples", "predict"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", CLASSES)
def test_a_stored_pickle_gives_its_stored_answers(name):
    model, method, rows, expected = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert type(model) is PUBLIC[name]
    assert_allclose(getattr(model, method)(rows), expected, rtol=1e-6, atol=1e-9)


def fitted(name, X):
    rng, model = np.random.default_rng(1), PUBLIC[name]()
    if name == "Procrustes":
        return model.fit(X, X[:, ::-1])
    if name == "LinearBandit":
        return model.fit(X, np.arange(len(X)) % 2, X[:, 0])
    if name == "LSPI":
        return model.fit(X, np.arange(len(X)) % 2, X[:, 0], rng.permutation(X), X[:, 1] > 1)
    return model.fit(X, 1 + np.digitize(X[:, 0] + rng.normal(size=len(X)), [-1, 1]))


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = np.random.default_rng(0).normal(0, 2, (65, 3))
    for name in [name for name in CLASSES if not (FOLDER / f"{name}.pickle").exists()]:
        model, rows = fitted(name, table[5:]), table[:5]
        method = next(method for method in ANSWERS if hasattr(model, method))
        stored = (model, method, rows, getattr(model, method)(rows))
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(stored, protocol=4))
