"""`foldwise fit` on a large CSV file, in memory and under `--memory`: time, peak resident size and equal results."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

WIDTH = 50
JOBS = {
    "regression": ["--target", "amount", "--drop", "large", "--features", "linear"],
    "classification": ["--target", "large", "--drop", "amount", "--features", "linear"],
    "additive": ["--target", "amount", "--drop", "large", "--features", "additive"],
}


def write_table(path: Path, size: float) -> None:
    """Appends fresh rows until the file has `size` bytes."""
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    slopes = random.normal(size=WIDTH) / np.sqrt(WIDTH)
    with path.open("wb") as file:
        while file.tell() < size:
            x = random.standard_normal((WIDTH, 100_000), np.float32)
            amount = slopes @ x + np.sin(2 * x[0]) + x[1] * x[2] + random.normal(size=x.shape[1])
            columns = {f"x{index}": values for index, values in enumerate(x)}
            rows = pl.DataFrame({**columns, "amount": amount, "large": amount > 0})
            rows.write_csv(file, include_header=file.tell() == 0, float_precision=5)


def measure(name: str, command: list[str]) -> bytes:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        summary = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    seconds, used, peak = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{name}: {seconds:.1f} s, {used:.1f} s of CPU, peak {peak:.0f} MB", flush=True)
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="target/release/foldwise")
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--memory", default="256M")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--table", type=Path, help="where to keep the file between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = arguments.table or Path(folder, "table.csv")
        if not table.exists():
            # A child's peak counts its parent's size at the fork, so this process stays small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_table, table, arguments.gigabytes * 1e9).result()
        for job in arguments.jobs:
            fit = [arguments.command, "fit", str(table), "--json", "--quiet", *JOBS[job], "--memory"]
            if len({measure(f"{job}, --memory {memory}", [*fit, memory]) for memory in ("1T", arguments.memory)}) > 1:
                sys.exit("the results differ")


if __name__ == "__main__":
    main()
