"""Control and bidirectional characters of users' text never reach a terminal or a page unescaped."""

import html
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

CONTROLS = "\x1b\x07\x7f\x9b\u061c\u200f\u2028\u202e\u2066"
NAME = f"a{CONTROLS}'\\1"


def run_command(*arguments):
    # Forced colour disables the stripping of escape sequences from piped output, as on a terminal.
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"CLICOLOR_FORCE": "1"}
    command = [sys.executable, "-m", "foldwise", *arguments]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, check=False)
    return re.sub(r"\x1b\[[\d;]*m", "", process.stdout + process.stderr)


def assert_escaped(text):
    assert not set(CONTROLS) & set(text)
    assert r"\u{202e}" in text


@pytest.fixture
def table_path(tmp_path):
    values = np.random.default_rng(0).normal(size=200)
    levels = np.where(values > 0, f"high{CONTROLS}x", f"low{CONTROLS}x")
    pd.DataFrame({NAME: values + np.arange(200) % 3, f"b{NAME}": levels, "c": values}).to_csv(
        tmp_path / "table.csv", index=False
    )
    return tmp_path / "table.csv"


@pytest.mark.parametrize("arguments", [["fit", "--target", NAME], ["fit", "--target", f"b{NAME}"], ["reduce"]])
def test_screens_and_reports_are_escaped(table_path, arguments):
    report_path = table_path.with_suffix(".html")
    assert_escaped(run_command(*arguments, table_path, "--report", report_path))
    assert_escaped(report_path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("arguments", [["inspect", NAME], ["inspect", "table.csv", f"--{NAME}"], [NAME]])
def test_errors_are_escaped(arguments):
    assert_escaped(run_command(*arguments))


def test_json_is_escaped_without_loss(table_path):
    output = run_command("inspect", table_path, "--json")
    assert not set(CONTROLS) & set(output)
    assert json.loads(output)["columns"][0]["name"] == NAME


def test_the_reports_command_reproduces_a_name_with_controls(table_path):
    report_path = table_path.with_suffix(".html")
    run_command("fit", table_path, "--target", NAME, "--report", report_path)
    command = html.unescape(re.search("<pre><code>(.*)</code></pre>", report_path.read_text(encoding="utf-8"))[1])
    printed = subprocess.run(["bash", "-c", f"printf '%s\\n' {command}"], capture_output=True, check=True).stdout
    assert NAME in printed.decode().split("\n")
