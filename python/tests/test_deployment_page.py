"""The commands and the Python of docs/deployment.md run in order, and agree with `predict`."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[2]


def test_the_page_takes_a_model_to_a_warehouse_and_to_a_service(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = {}
    page = (ROOT / "docs/deployment.md").read_text("utf-8")
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(block, "deployment.md", "exec"), names)
        else:
            subprocess.run([sys.executable, "-m", *shlex.split(block)], check=True, capture_output=True)

    reasons = pd.read_csv("reasons.csv")
    np.testing.assert_allclose(names["warehouse"].sql("FROM predicted_mass").df().prediction, reasons.prediction)
    assert 4500 < names["answer"]["prediction"] < 6000
