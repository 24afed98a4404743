import os
import subprocess
import sys
from pathlib import Path

import pytest

COUNT_THREADS = """
import os, sys, foldwise
initial_count = len(os.listdir("/proc/self/task"))
foldwise._native.run_command(["foldwise", "inspect", "--quiet", sys.argv[1]])
print(len(os.listdir("/proc/self/task")) - initial_count)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize(
    ("variables", "expected_count"),
    [
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "5,2"}, 5),
        ({"OMP_NUM_THREADS": "5", "FOLDWISE_THREADS": "3"}, 3),
    ],
)
def test_the_environment_sets_the_thread_count(variables, expected_count):
    environment = {name: value for name, value in os.environ.items() if name != "FOLDWISE_THREADS"} | variables
    command = [sys.executable, "-c", COUNT_THREADS, Path(__file__).parents[2] / "examples" / "penguins.csv"]
    assert int(subprocess.run(command, env=environment, capture_output=True, check=True).stdout) == expected_count
