"""On seeded random tables and models, contributions sum, constraints hold, and exports and rows equal `predict`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deployment_tables import assert_contributions_sum, assert_same_row
from export_engines import check_export

import foldwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FEATURES = ["linear", "splines", "pairs", "kernel", "additive", "trees", "additive,trees", "network", "auto"]
TASKS = ["gaussian", "binary", "multiclass", "poisson", "tweedie", "quantile", "offset"]


def draw_column(rng, row_count):
    """Cells of a random kind with some missing, and their effect on the target."""
    kind, latent = rng.integers(5), rng.normal(size=row_count)
    level = rng.integers(rng.choice([2, 6, 60]), size=row_count)
    cells, effect = [
        (latent * 10.0 ** rng.integers(-4, 7), np.sin(2 * latent)),
        (np.round(2 * latent).astype(int), np.abs(latent)),
        (np.char.add("level ", level.astype(str)), np.sin(level**2)),
        (latent > 0, np.sign(latent)),
        (np.datetime64("2022-01-01T00", "us") + (latent * 5000).astype("timedelta64[h]"), np.tanh(latent)),
    ][kind]
    return pa.array(cells, mask=rng.random(row_count) < rng.choice([0, 0.1])), effect


def draw_problem(rng, task, row_count):
    """A table, and the options of `fit` for its target."""
    columns, effects = zip(*(draw_column(rng, row_count) for _ in range(rng.integers(2, 6))), strict=True)
    x, weight = rng.uniform(-2, 2, size=row_count), rng.uniform(0.5, 2, size=row_count)
    signal = x + np.sin(3 * x) + x * effects[0] + sum(effects) + 0.5 * rng.normal(size=row_count)
    counts = rng.poisson(weight * np.exp(signal / 4))
    target, options = {
        "gaussian": (signal * 10.0 ** rng.integers(-3, 6), {}),
        "binary": (np.where(signal > np.median(signal), "yes", "no"), {"cost": {"yes": 3}}),
        "multiclass": (pd.qcut(signal, 4, labels=False), {"task": "classification", "cost": {2: 2}}),
        "poisson": (counts, {"family": "poisson", "exposure": "w"}),
        "tweedie": (counts * rng.gamma(5, size=row_count), {"family": "tweedie:1.5"}),
        "quantile": (signal, {"quantile": 0.8}),
        "offset": (signal + weight, {"offset": "w"}),
    }[task]
    return pa.table(
        {"x": x, "w": weight, **{f"c{index}": cells for index, cells in enumerate(columns)}, "y": target}
    ), options


def assert_monotone(model, rows, sign):
    grid = np.concatenate([[-1e3], np.linspace(-2.5, 2.5, 41), [1e3]])
    swept = pa.concat_tables(rows.set_column(0, "x", pa.array(np.full(len(rows), value))) for value in grid)
    predictions = model.predict(swept)
    values = predictions["p_yes" if "p_yes" in predictions.column_names else "prediction"].to_numpy()
    assert (sign * np.diff(values.reshape(len(grid), -1), axis=0)).min() >= -1e-9 * np.median(np.abs(values))


@pytest.mark.parametrize("seed", range(18))
def test_a_random_model_keeps_every_guarantee(request, seed):
    rng = np.random.default_rng(seed)
    features, task = FEATURES[seed % len(FEATURES)], TASKS[seed % len(TASKS)]
    table, options = draw_problem(rng, task, int(rng.integers(600, 900)))
    can_constrain = task != "multiclass" and features not in ("kernel", "network")
    sign = rng.choice([-1, 1]) if can_constrain and seed < 12 else 0
    if sign:
        options["increasing" if sign > 0 else "decreasing"] = "x"
    model = foldwise.fit(table.slice(60), "y", features=features, split="random", **options)
    rows = table.slice(0, 60)

    assert_contributions_sum(model, rows)
    if sign:
        assert_monotone(model, rows, sign)
    for engine in ("onnx", ["duckdb", "sqlite"][seed % 2]):
        check_export(request, engine, model, rows)
    for row, expected in zip(rows.to_pylist(), model.predict(rows).to_pylist(), strict=True):
        assert_same_row(model.predict(row), expected)
