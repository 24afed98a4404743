"""What ten times the rows cost each Python class's `fit`, in time and in peak memory with the input. Linux only.

Usage: python benches/scaling.py [CLASS ...]
"""

import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from cases import LEARNERS, case, features
from everywhere import seconds

import foldwise

COLUMNS = 17
# Even the smaller table must outgrow the processor's cache, or the ratio would measure only that.
ROWS = 500_000
SLOWER_ROWS = {"DictionaryLearning": 50_000, "LabelSpreading": 40_000, "UMAP": 40_000}
SETTINGS = {name: learner.settings for name, learner in LEARNERS.items()} | {"UMAP": {}}


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def cost(learner: str, rows: int) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    _, x, y, _ = case(learner, "plain", features("plain", rows, COLUMNS, np.random.default_rng(0)))
    model = getattr(foldwise, learner)(**SETTINGS[learner])
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    return seconds(partial(model.fit, x, y)), x.nbytes + resident_bytes("VmHWM") - before


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for learner in sys.argv[1:] or SETTINGS:
            rows = SLOWER_ROWS.get(learner, ROWS)
            few, many = (fresh.submit(cost, learner, count).result() for count in (rows, 10 * rows))
            print(f"{learner:22} {10 * rows:9} rows {many[0]:8.3f} s {many[1] / 1e6:6.0f} MB", end="")
            print(f"   time {many[0] / few[0]:5.1f}x   memory {many[1] / few[1]:5.1f}x", flush=True)


if __name__ == "__main__":
    main()
