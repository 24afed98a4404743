"""Times the additive search of `foldwise fit`, from Parquet, beside one default HistGradientBoosting fit in memory.

Usage: python benches/capacity.py [ROWS]   (from the project's root, after `cargo build --release`)
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

FOLDWISE = os.environ.get("FOLDWISE", "target/release/foldwise")
COLUMNS = 40


def main() -> None:
    rows, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, np.random.default_rng(0)
    x = rng.standard_normal((rows, COLUMNS))
    signal = x[:, :10] @ rng.standard_normal(10) / 3 + np.sin(2 * x[:, 10:14]).sum(1) + x[:, 14] * x[:, 15]
    numbers, cut = signal + rng.standard_normal(rows), rows * 4 // 5
    for task, y in (("regression", numbers), ("classification", numbers > 0)):
        with tempfile.TemporaryDirectory() as folder:
            path, peak = Path(folder, "table.parquet"), Path(folder, "peak")
            pq.write_table(pa.table({f"x{j}": x[:, j] for j in range(COLUMNS)} | {"y": y}), path)
            start = time.perf_counter()
            command = ["time", "-f", "%M", "-o", str(peak), FOLDWISE, "fit", str(path), "--target", "y", "--json"]
            command += ["--features", "additive"]
            summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            ours, share = time.perf_counter() - start, 1024 * int(peak.read_text()) / (x.nbytes + 8 * rows)
        start = time.perf_counter()
        peer = (HistGradientBoostingRegressor if task == "regression" else HistGradientBoostingClassifier)()
        peer.fit(x[:cut], y[:cut])
        theirs = time.perf_counter() - start
        if task == "regression":
            losses = summary["test"]["rmse"]["value"], root_mean_squared_error(y[cut:], peer.predict(x[cut:]))
        else:
            losses = summary["test"]["log_loss"]["value"], log_loss(y[cut:], peer.predict_proba(x[cut:]))
        print(f"{task}: foldwise {ours:.2f} s, loss {losses[0]:.4f}, peak memory {share:.2f}x the table; ", end="")
        print(f"boosting {theirs:.2f} s, loss {losses[1]:.4f}", flush=True)


if __name__ == "__main__":
    main()
