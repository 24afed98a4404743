"""Times one row in Rust and in Python, and explanations of trees beside LightGBM's `pred_contrib`.

Usage: python benches/deployment.py [TABLE TARGET]   (from the project's root; the default table is simulated)
"""

import base64
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import foldwise

ROW_LATENCY = os.environ.get("ROW_LATENCY", "cargo run --quiet --release --example row_latency").split()
ROW_COUNT = 2000


def simulate_table(row_count: int = 10_000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, levels = rng.normal(size=(12, row_count)), rng.integers(8, size=(4, row_count))
    signal = np.sin(2 * x[:4]).sum(0) + x[4] * x[5] + x[6] * (levels[0] > 3) + np.sin(levels).sum(0)
    signal += 2 * (x[7] > 0) * (x[8] > 0) * (x[9] > 0) + 2 * np.sin(x[6:].sum(0) / 1.5)
    numbers = {f"x{index}": values for index, values in enumerate(x)}
    categories = {f"c{index}": np.char.add("level", values.astype(str)) for index, values in enumerate(levels)}
    return pd.DataFrame(numbers | categories | {"y": signal + 0.5 * rng.normal(size=row_count)})


def measure_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_single_rows(model: foldwise.Model, rows: pd.DataFrame) -> str:
    with tempfile.TemporaryDirectory() as directory:
        model_path, table_path = Path(directory, "model.fw"), Path(directory, "rows.csv")
        model.save(model_path)
        rows.to_csv(table_path, index=False)
        rust = subprocess.run([*ROW_LATENCY, model_path, table_path], capture_output=True, check=True, text=True).stdout
    python = statistics.median(measure_seconds(partial(model.predict, row)) for row in rows.to_dict("records"))
    return f"one row in Rust {rust.strip()} us, from a dict {1e6 * python:.1f} us"


def count_splits(model: foldwise.Model) -> np.ndarray:
    """Each tree's number of splits, from the model file."""
    components = json.loads(model.__getstate__())["model"]["predictor"]["raw_prediction"]["components"]
    ((name, text),) = components[-1]["trees"]["split_counts"].items()
    return np.frombuffer(base64.b64decode(text), f"<u{int(name[1:]) // 8}")


def compare_tree_explanations(model: foldwise.Model, table: pd.DataFrame, target: str) -> str:
    """LightGBM grows as many trees, with as many leaves."""
    split_counts = count_splits(model)
    features = table.drop(columns=target)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    settings = {
        "num_leaves": round(split_counts.mean()) + 1,
        "learning_rate": 0.01,
        "min_data_in_leaf": 4,
        "verbose": -1,
    }
    labels = table[target] if model.summary["task"] == "regression" else pd.factorize(table[target])[0]
    booster = lightgbm.train(settings, lightgbm.Dataset(features, labels), len(split_counts))
    ours = measure_seconds(partial(model.predict, table.head(ROW_COUNT), explain=True))
    theirs = measure_seconds(partial(booster.predict, features.head(ROW_COUNT), pred_contrib=True))
    shape = f"{booster.num_trees()} trees of {settings['num_leaves']} leaves"
    return f"{shape}: explaining {ROW_COUNT} rows takes {ours:.2f} s, and LightGBM {theirs:.2f} s"


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    table, target = (pd.read_csv(sys.argv[1]), sys.argv[2]) if len(sys.argv) > 2 else (simulate_table(), "y")
    rows = table.head(ROW_COUNT)
    for features in ("additive", "auto"):
        model = foldwise.fit(table, target, features=features)
        seconds = measure_seconds(partial(model.predict, rows, explain=True))
        kind = model.summary["chosen"]["features"]
        print(f"{kind}: {time_single_rows(model, rows)}; explaining {len(rows)} rows {seconds:.2f} s", flush=True)
    print(compare_tree_explanations(foldwise.fit(table, target, features="trees"), table, target))


if __name__ == "__main__":
    main()
