"""Times each Python class beside scikit-learn's on many kinds of input, and lists the smallest leads first.

Usage: python benches/everywhere.py [--inputs NAME ...] [--classes NAME ...]
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from cases import INPUTS, LEARNERS, Case, cases
from scipy.sparse import issparse
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.utils import all_estimators

import foldwise

METHODS = ("predict", "predict_proba", "transform", "score")
# Idle BLAS and OpenMP threads spin for a while, and would slow whatever is timed next.
SETTLING_SECONDS = 0.15


def seconds(work: Callable[[], object]) -> float:
    """The best of two to nine runs, or one if it takes seconds."""
    times: list[float] = []
    while len(times) < 9 and sum(times) < (0.2 if times[1:] else 2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(learner: type, case: Case) -> dict[str, float]:
    """Each method's time."""
    model: Any = learner(**LEARNERS[case.learner].settings)
    times = {"fit": seconds(partial(model.fit, case.x, case.y, **case.weights))}
    for method in METHODS:
        # scikit-learn's PCA cannot score sparse rows.
        if (
            hasattr(model, method)
            and not case.weights
            and not (method == "score" and case.learner == "PCA" and issparse(case.x))
        ):
            times[method] = seconds(partial(getattr(model, method), case.x, *[case.y][: method == "score"]))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="*", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--classes", nargs="*", choices=LEARNERS, default=list(LEARNERS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peers, results = dict(all_estimators()), []
    for kind in options.inputs:
        for case in cases(kind, options.classes):
            time.sleep(SETTLING_SECONDS)
            ours, theirs = measure(getattr(foldwise, case.learner), case), measure(peers[case.learner], case)
            results += [(theirs[name] / ours[name], f"{case.learner}.{name}, {kind}", ours[name]) for name in ours]
    for lead, label, time_taken in sorted(results):
        print(f"{label:52} {1000 * time_taken:10.2f} ms {1000 * lead * time_taken:10.2f} ms {lead:7.1f}x")
    leads = [lead for lead, _, _ in results]
    print(f"{len(leads)} cases: median lead {statistics.median(leads):.1f}x, {sum(lead < 1 for lead in leads)} slower")


if __name__ == "__main__":
    main()
