"""The command as the wheel installs it, on a pseudo-terminal and in pipes."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pty = pytest.importorskip("pty")

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "examples" / "penguins.csv"
COMMAND = [sys.executable, "-m", "foldwise"]
ESCAPE = b"\x1b["


@contextlib.contextmanager
def on_terminal(*words, **variables):
    """The running command, whose standard input is a pipe, and the terminal that it writes to."""
    terminal, its_end = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    environment = inherited | {"TERM": "xterm"} | variables
    line = [*COMMAND, *words]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=its_end, stderr=its_end, env=environment, preexec_fn=hear_ctrl_c
    ) as process:
        os.close(its_end)
        yield process, terminal
    os.close(terminal)


def hear_ctrl_c():
    # Tests that run in the background inherit a deaf ear.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def shown(terminal, until=None):
    text = b""
    with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error.
        while not (until and until in text) and (more := os.read(terminal, 4096)):
            text += more
    return text


@pytest.mark.parametrize("words", [["inspect", PENGUINS], ["inspect", "absent.csv"], ["fit", "--help"]])
def test_colour_is_for_terminals_without_no_color(words):
    for variables, coloured in [({}, True), ({"NO_COLOR": "1"}, False)]:
        with on_terminal(*words, "--threads=1", **variables) as (_, terminal):
            assert bool(re.search(rb"\x1b\[[\d;]*m", shown(terminal))) == coloured
    piped = subprocess.run([*COMMAND, *words], capture_output=True, check=False)
    assert ESCAPE not in piped.stdout + piped.stderr


def test_slow_work_shows_progress_and_ctrl_c_leaves_no_file(tmp_path):
    words = ["fit", "-", "--target=species", "-o", tmp_path / "m.fw", "--report", tmp_path / "m.html"]
    with on_terminal(*words) as (process, terminal):
        assert b"reading the table" in shown(terminal, until=b"reading the table")
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == -signal.SIGINT
        assert b"Traceback" not in shown(terminal)
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_ends_quietly(tmp_path):
    subprocess.run([*COMMAND, "density", PENGUINS, "-q", "-o", tmp_path / "m.fw"], check=True)
    line = [*COMMAND, "sample", tmp_path / "m.fw", "-n", "1000000"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"species" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_each_help_has_an_example_and_each_command_completes():
    def printed(*words):
        return subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=True).stdout

    names = set(re.findall(r"^  ([a-z]+)  ", printed("--help"), re.MULTILINE)) - {"help"}
    assert {"fit", "cluster", "show"} <= names
    completions = printed("completions", "bash")
    for name in names:
        assert f"foldwise {name} " in printed(name, "--help").partition("Example:")[2]
        assert f"foldwise,{name})" in completions


def test_a_report_never_replaces_an_input_or_the_model(tmp_path):
    table = shutil.copy(PENGUINS, tmp_path / "table.csv")
    for words in [["--report", table], ["--report", tmp_path / "m", "-o", tmp_path / "m"]]:
        assert subprocess.run([*COMMAND, "cluster", table, *words], capture_output=True, check=False).returncode == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [PENGUINS.read_bytes()]


def test_the_tutorial_runs(tmp_path):
    (tmp_path / "examples").mkdir()
    shutil.copy(PENGUINS, tmp_path / "examples")
    blocks = re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), re.DOTALL
    )
    shell = 'foldwise() { "$0" -m foldwise "$@"; }\n'
    for language, code in blocks:
        line = ["bash", "-euc", shell + code, sys.executable] if language == "sh" else [sys.executable, "-c", code]
        subprocess.run(line, cwd=tmp_path, check=True)
    reports = {f"{name}.html" for name in ["mass", "groups", "species", "claims", "debts", "births"]}
    assert {"mass.fw", "predicted.csv", "forecast.csv", *reports} <= set(os.listdir(tmp_path))
