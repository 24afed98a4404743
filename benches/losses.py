"""Times TweedieRegressor and QuantileRegressor beside their peers, and prints the objective that each fit reaches.

Usage: python benches/losses.py [--losses NAME ...] [--shapes ROWSxFEATURES ...] [--timeout SECONDS]
"""

import argparse
import multiprocessing
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import glum
import numpy as np
import statsmodels.api as sm
from cases import features, target
from everywhere import seconds
from sklearn import linear_model, metrics

import foldwise

POWER = 1.5
QUANTILE = 0.9
TWEEDIE_ALPHA = 1e-3
# Only wide input gets this penalty, because statsmodels has none.
WIDE_QUANTILE_ALPHA = 0.01
Fit = Callable[[Any, Any], Any]


def fit_estimator(estimator: Any, x: Any, y: Any) -> Any:
    """The intercept and then the coefficients."""
    estimator.fit(x, y)
    return np.r_[estimator.intercept_, estimator.coef_]


def fit_statsmodels(x: Any, y: Any) -> Any:
    return sm.QuantReg(y, sm.add_constant(x)).fit(QUANTILE).params


def list_contenders(loss: str, alpha: float) -> dict[str, Fit]:
    if loss == "tweedie":
        settings = {"power": POWER, "alpha": alpha}
        estimators = {
            "foldwise": foldwise.TweedieRegressor(power=POWER, alpha=alpha),
            "scikit-learn lbfgs": linear_model.TweedieRegressor(**settings),
            "scikit-learn newton-cholesky": linear_model.TweedieRegressor(**settings, solver="newton-cholesky"),
            "glum": glum.GeneralizedLinearRegressor(family=glum.TweedieDistribution(POWER), alpha=alpha, l1_ratio=0),
        }
    else:
        estimators = {
            "foldwise": foldwise.QuantileRegressor(quantile=QUANTILE, alpha=alpha),
            "scikit-learn highs": linear_model.QuantileRegressor(quantile=QUANTILE, alpha=alpha),
        }
    contenders: dict[str, Fit] = {name: partial(fit_estimator, estimator) for name, estimator in estimators.items()}
    if alpha == 0:
        contenders["statsmodels"] = fit_statsmodels
    return contenders


def measure_fit(loss: str, shape: tuple[int, int], alpha: float, name: str) -> str:
    """One contender's time and objective, as text."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    x = features("dense", *shape, rng)
    y = target(f"{loss.title()}Regressor", x, "dense", rng)
    fit = list_contenders(loss, alpha)[name]
    results = []
    elapsed = seconds(lambda: results.append(fit(x, y)))
    coefficients = results[0][1:]
    raw_predictions = results[0][0] + x @ coefficients
    if loss == "tweedie":
        deviance = metrics.mean_tweedie_deviance(y, np.exp(raw_predictions), power=POWER)
        objective = (deviance + alpha * coefficients @ coefficients) / 2
    else:
        objective = metrics.mean_pinball_loss(y, raw_predictions, alpha=QUANTILE) + alpha * np.abs(coefficients).sum()
    return f"{1000 * elapsed:10.2f} ms   objective {objective:.13f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--losses", nargs="*", choices=["tweedie", "quantile"], default=["tweedie", "quantile"])
    parser.add_argument("--shapes", nargs="*", default=["200x8", "300x3000", "5000x50", "500000x50"])
    parser.add_argument("--timeout", type=float, default=60, help="seconds per contender")
    options = parser.parse_args()
    for loss in options.losses:
        for shape in options.shapes:
            row_count, feature_count = map(int, shape.split("x"))
            alpha = TWEEDIE_ALPHA if loss == "tweedie" else WIDE_QUANTILE_ALPHA * (feature_count > row_count)
            for name in list_contenders(loss, alpha):
                # HiGHS cannot be interrupted, so each contender runs in a process that can be terminated.
                with multiprocessing.Pool(1) as pool:
                    job = pool.apply_async(measure_fit, (loss, (row_count, feature_count), alpha, name))
                    job.wait(options.timeout)
                    result = job.get() if job.ready() else f"timeout after {options.timeout:g} s"
                print(f"{loss:9}{shape:11}{name:29}{result}", flush=True)


if __name__ == "__main__":
    main()
