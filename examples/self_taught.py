"""Learns features from unlabelled digits of five classes, and measures how they help to tell the other five apart.

The atoms are small patches of strokes, learned from 0 to 4 alone. A digit's features are the sizes of its patches'
codes, pooled over regions. The data is scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak, 1998).

python examples/self_taught.py
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import foldwise

SIDE = 4
ATOMS = 48
DRAWS = 50


def patches(images: NDArray[np.float64]) -> NDArray[np.float64]:
    """Every patch of every image, less its own mean."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    rows = sliding_window_view(padded, (SIDE, SIDE), axis=(1, 2)).reshape(-1, SIDE * SIDE)
    return rows - rows.mean(axis=1, keepdims=True)


def pooled_codes(dictionary: foldwise.DictionaryLearning, images: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each atom's largest code in each of nine overlapping regions."""
    codes = dictionary.transform(patches(images)).reshape(len(images), 11 - SIDE, 11 - SIDE, -1)
    regions = sliding_window_view(codes, (3, 3), axis=(1, 2))[:, ::2, ::2]
    return regions.max(axis=(-2, -1)).reshape(len(images), -1)


def error_rate(features: NDArray[np.float64], labels: NDArray[np.int64], per_class: int) -> float:
    """The mean error on the other rows, over random draws of so many labelled rows per class."""
    generator, errors = np.random.default_rng(0), []
    for _ in range(DRAWS):
        picks = [generator.choice(np.flatnonzero(labels == label), per_class, replace=False) for label in set(labels)]
        known = np.isin(np.arange(len(labels)), picks)
        model = foldwise.LogisticRegression(C=10).fit(features[known], labels[known])
        errors.append(1 - model.score(features[~known], labels[~known]))
    return float(np.mean(errors))


def main() -> None:
    digits = load_digits()
    images, wanted = digits.images / 16, digits.target >= 5
    settings = {"alpha": 0.3, "transform_algorithm": "threshold", "split_sign": True, "random_state": 0}
    dictionary = foldwise.DictionaryLearning(ATOMS, **settings).fit(patches(images[~wanted]))
    pixels, learned = images[wanted].reshape(-1, 64), pooled_codes(dictionary, images[wanted])
    print("labels per class   errors from pixels   from features learned on 0 to 4")
    for per_class in (1, 3, 10, 30):
        errors = [error_rate(features, digits.target[wanted], per_class) for features in (pixels, learned)]
        print(f"{per_class:16}   {errors[0]:18.1%}   {errors[1]:31.1%}")


if __name__ == "__main__":
    main()
