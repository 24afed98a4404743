"""Times every command from CSV, on tables of many shapes, beside a polars and scikit-learn script that does the same.

The script runs in this process, so it is not charged for starting Python. It is stopped once it is clearly slower.
Last, ten times the rows should cost at most twelve times the time and the memory.

Usage: python benches/commands.py [WORD...]   (from the project's root, after `cargo build --release`)
Words choose shapes or commands, such as `wide fit`; `scaling` is a shape too.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn import cluster, decomposition, ensemble, linear_model, metrics, mixture, preprocessing
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

FOLDWISE = Path(os.environ.get("FOLDWISE", "target/release/foldwise")).resolve()
PATIENCE = 3.0  # a script is stopped at twice the command's time, but at most so many seconds after it
COMMANDS = {
    "inspect": "inspect table.csv",
    "fit": "fit table.csv --target y --features additive -o fit.fw",
    "predict": "predict fit.fw table.csv -o out.csv",
    "evaluate": "evaluate fit.fw table.csv",
    "cluster": "cluster table.csv --drop y -k 8",
    "reduce": "reduce table.csv --drop y",
    "density": "density table.csv --drop y -o density.fw",
    "sample": "sample density.fw -n {rows} -o out.csv",
    "denoise": "denoise table.csv -o out.csv",
    "impute": "impute gaps.csv -o out.csv",
    "policy": "policy table.csv --action action --reward y",
}


@dataclass(frozen=True)
class Shape:
    rows: int = 200_000
    numbers: int = 12
    categories: int = 0
    classes: int = 0
    weighted: bool = False
    threads: int = os.cpu_count() or 1


SHAPES = {
    "tiny": Shape(rows=200),
    "tall": Shape(),
    "narrow": Shape(numbers=2),
    "wide": Shape(rows=2000, numbers=3000),
    "categorical": Shape(numbers=2, categories=10),
    "classes": Shape(rows=50_000, classes=30),
    "weighted": Shape(weighted=True),
    "one-thread": Shape(threads=1),
}


def write_tables(shape: Shape) -> None:
    """Rows around a few centres, with a curved target. `gaps.csv` lacks a twentieth of the cells in five columns."""
    rng, rows = np.random.default_rng(0), shape.rows
    hidden = rng.standard_normal((rows, 3)) + 3 * rng.standard_normal((5, 3))[rng.integers(5, size=rows)]
    x = hidden @ rng.standard_normal((3, shape.numbers)) / 3 + rng.standard_normal((rows, shape.numbers))
    y = x[:, 0] + np.sin(x[:, 1]) + x[:, 0] * x[:, -1] / 4 + rng.standard_normal(rows)
    columns: dict[str, Any] = {f"x{j}": x[:, j].round(4) for j in range(shape.numbers)}
    for j in range(shape.categories):
        codes = (rng.zipf(1.5, rows) + (hidden[:, j % 3] > 0)) % (4 + 5 * j)
        columns[f"c{j}"], y = "level " + pl.Series(codes).cast(str), y + rng.standard_normal(50)[codes] / 3
    columns["action"] = "offer " + pl.Series(rng.integers(3, size=rows)).cast(str)
    columns["y"] = y.round(4)
    if shape.classes:
        scores = x @ rng.standard_normal((shape.numbers, shape.classes)) / 2 + rng.gumbel(size=(rows, shape.classes))
        columns["y"] = "class " + pl.Series(scores.argmax(axis=1)).cast(str)
    if shape.weighted:
        columns["weight"] = rng.integers(4, size=rows)
    table = pl.DataFrame(columns)
    table.write_csv("table.csv")
    gappy = (
        pl.when(pl.Series(rng.random(rows) > 0.05)).then(pl.col(name)) for name in table.columns[: shape.numbers][:5]
    )
    table.with_columns(gappy).write_csv("gaps.csv")


def features(table: pl.DataFrame, *, one_hot: bool = True) -> NDArray[np.float64]:
    table = table.drop("y", "weight", strict=False)
    if one_hot:
        return table.to_dummies(pl.selectors.string()).to_numpy().astype(float, copy=False)
    return table.with_columns(pl.selectors.string().rank("dense")).to_numpy().astype(float, copy=False)


def boosting(shape: Shape) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if shape.classes else ensemble.HistGradientBoostingRegressor
    return kind(categorical_features=np.arange(shape.numbers + shape.categories + 1) >= shape.numbers)


def script(command: str, shape: Shape, saved: dict[str, Any]) -> None:
    """What a scikit-learn user would write for a command. Models pass from one to the next in `saved`."""
    if command == "sample":
        pl.DataFrame(saved["density"].sample(shape.rows)[0]).write_csv("out.csv")
        return
    table = pl.read_csv("gaps.csv" if command == "impute" else "table.csv", infer_schema_length=1000)
    y, weight = table["y"].to_numpy(), table["weight"].to_numpy() if shape.weighted else None
    cut = shape.rows * 4 // 5
    if command == "inspect":
        for statistic in (table.null_count, table.min, table.max, table.mean, table.std):
            statistic()
        table.select(pl.selectors.string().n_unique())
    elif command == "fit":
        x, model = features(table, one_hot=False), boosting(shape)
        saved["fit"] = model.fit(x[:cut], y[:cut], None if weight is None else weight[:cut])
        model.score(x[cut:], y[cut:])
        boosting(shape).fit(x, y, weight)
    elif command in ("predict", "evaluate"):
        predicted = getattr(saved["fit"], "predict_proba", saved["fit"].predict)(features(table, one_hot=False))
        if command == "predict":
            pl.DataFrame(predicted).write_csv("out.csv")
        else:
            (metrics.log_loss if shape.classes else metrics.r2_score)(y, predicted, sample_weight=weight)
    elif command == "cluster":
        cluster.KMeans(8, random_state=0).fit(preprocessing.scale(features(table)), sample_weight=weight)
    elif command == "reduce":
        decomposition.PCA(min(shape.numbers, 10)).fit(preprocessing.scale(features(table)))
    elif command == "density":
        x, form = features(table, one_hot=False), "full" if shape.numbers < 300 else "diag"
        tried = [mixture.GaussianMixture(size, covariance_type=form, random_state=0) for size in (1, 2, 3, 4, 6, 8)]
        for model in tried:
            saved["density"] = model.fit(x)
        saved["density"] = min(tried, key=lambda model: model.bic(x))
    elif command == "denoise":
        numbers = table.select(pl.selectors.float())
        pca = decomposition.PCA(3)
        scores = pca.fit_transform(numbers.to_numpy())
        cleaned = pl.DataFrame(pca.inverse_transform(scores), numbers.columns)
        table.with_columns(cleaned).write_csv("out.csv")
    elif command == "impute":
        pl.DataFrame(IterativeImputer(skip_complete=True).fit_transform(features(table))).write_csv("out.csv")
    elif command == "policy":
        x, actions = preprocessing.scale(features(table.drop("action"))), table["action"].rank("dense").to_numpy()
        for action in np.unique(actions):
            taken = actions[:cut] == action
            linear_model.RidgeCV().fit(x[:cut][taken], y[:cut][taken]).predict(x[cut:])
        linear_model.LogisticRegression().fit(x[:cut], actions[:cut]).predict_proba(x[cut:])


def stop(*_: object) -> NoReturn:
    raise TimeoutError


def time_script(command: str, shape: Shape, saved: dict[str, Any], limit: float) -> tuple[float, bool]:
    """The script's seconds, and whether it finished. That of `fit` gets longer, since later ones need its model."""
    Path("out.csv").unlink(missing_ok=True)
    signal.signal(signal.SIGALRM, stop)
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, max(limit, 4 if command == "fit" else 1))
    try:
        script(command, shape, saved)
    except TimeoutError:
        return time.perf_counter() - start, False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return time.perf_counter() - start, True


def time_command(command: str, shape: Shape) -> tuple[float, float]:
    """The command's seconds and peak megabytes, or NaN if it refuses the table."""
    words = [*COMMANDS[command].format(rows=shape.rows).split(), "--threads", str(shape.threads)]
    if shape.weighted and command not in ("inspect", "predict", "sample"):
        words += ["--weight", "weight"]
    Path("out.csv").unlink(missing_ok=True)
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", FOLDWISE, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stderr.splitlines()[0])
        return np.nan, np.nan
    return time.perf_counter() - start, int(done.stderr.splitlines()[-1]) / 1024


def compare(name: str, commands: list[str]) -> None:
    shape = SHAPES[name]
    saved: dict[str, Any] = {}
    write_tables(shape)
    for command in commands[:4] if shape.classes else commands:
        ours, peak = time_command(command, shape)
        line = f"{name:12} {command:9} foldwise {ours:7.3f} s {peak:5.0f} MB"
        if {"predict": "fit", "evaluate": "fit", "sample": "density"}.get(command, "") in ("", *saved) and ours > 0:
            with threadpool_limits(shape.threads):
                theirs, finished = time_script(command, shape, saved, ours + min(ours, PATIENCE))
            over = " " if finished else ">"
            line += f"   script {over}{theirs:7.3f} s   {over}{theirs / ours:5.1f}x"
        print(line, flush=True)


def scaling(commands: list[str]) -> None:
    costs = []
    for shape in (Shape(), Shape(rows=10 * Shape.rows)):
        write_tables(shape)
        costs.append([time_command(command, shape) for command in commands])
    for command, small, large in zip(commands, *costs, strict=True):
        line = f"{'scaling':12} {command:9} foldwise {large[0]:7.3f} s {large[1]:5.0f} MB"
        print(f"{line}   {large[0] / small[0]:4.1f}x the time and {large[1] / small[1]:4.1f}x the memory", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    commands = [command for command in COMMANDS if command in sys.argv] or list(COMMANDS)
    names = [*SHAPES, "scaling"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in [name for name in names if name in sys.argv] or names:
            if name in SHAPES:
                compare(name, commands)
            else:
                scaling(commands)


if __name__ == "__main__":
    main()
