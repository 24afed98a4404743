from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from foldwise._base import Outcome
from foldwise._linear_base import Family, Training
from foldwise._splits import Folds
from foldwise._validation import Features, Floats

_Limits: TypeAlias = tuple[int, float]

def linear_means(x: Features, model: tuple[Floats, Floats], family: Family) -> Floats: ...
def linear_classes(x: Features, model: tuple[Floats, Floats]) -> NDArray[np.int64]: ...
def linear_score(data: Training, model: tuple[Floats, Floats], family: Family, explained: bool) -> float: ...
def least_squares(
    data: Training, intercept: bool, ridge: float, limits: _Limits | None
) -> tuple[Floats, Floats | None, Outcome]: ...
def generalised_linear(
    data: Training,
    family: tuple[Family, int],
    problems: Sequence[tuple[Folds, float]],
    l1_ratio: float,
    intercept: bool,
    limits: _Limits,
    start: tuple[Floats, Floats] | None,
) -> tuple[Floats, Floats, list[Outcome]]: ...
def fit_quantile_regression(
    data: Training, quantile: float, strength: float, intercept: bool, max_iterations: int | None
) -> tuple[Floats, Outcome]: ...
def linear_inference(
    data: Training,
    model: tuple[Floats, Floats],
    family: Family,
    intercept: bool,
    penalty: tuple[float, bool],
    level: float,
) -> tuple[Floats, dict[str, float]]: ...

@final
class RidgeFits:
    def __new__(cls, data: Training, intercept: bool, ridges: Floats) -> RidgeFits: ...
    @staticmethod
    def of_splits(
        data: Training, splits: Sequence[Folds], intercept: bool, ridges: Floats
    ) -> list[tuple[RidgeFits, list[float]]]: ...
    def parameters(self, index: int) -> Floats: ...
    def left_out_squares(self, data: Training) -> Floats: ...
    def left_out_errors(self, data: Training) -> Floats: ...

@final
class ElasticNetRows:
    def __new__(cls, data: Training, intercept: bool, positive: bool, limits: _Limits) -> ElasticNetRows: ...
    def largest_strength(self) -> float: ...
    def fit(self, target: int, strength: float, l1_ratio: float) -> tuple[Floats, float, Outcome]: ...
    def errors(self, splits: Sequence[Folds], strengths: Floats, l1_ratio: float) -> tuple[Floats, Outcome]: ...
