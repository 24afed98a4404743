"""Every public name has docs, and the Python in docstrings and in the manual runs."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foldwise

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL))
    # Its Python reads what its commands write, so test_deployment_page.py runs both.
    and page.name != "deployment.md"
}


@pytest.fixture(autouse=True)
def in_a_folder_with_the_example_table(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def check_docs(public, **names):
    for name, member in inspect.getmembers(public) if inspect.isclass(public) else []:
        function = member.fget if isinstance(member, property) else member
        if not name.startswith("_") and str(getattr(function, "__module__", "")).startswith("foldwise"):
            assert function.__doc__, f"{name} has no docstring"
    names |= {"foldwise": foldwise, "np": np}
    examples = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("name", [name for name in foldwise.__all__ if name != "__version__"])
def test_a_public_name_has_an_example_that_holds(name):
    check_docs(getattr(foldwise, name))


def test_each_spark_stage_has_an_example_that_holds(spark):
    from foldwise import spark as stages

    for name in stages.__all__:
        check_docs(getattr(stages, name), **vars(stages), spark=spark)


def readers_data(rows=300):
    """What the manual takes the reader to have at hand."""
    random, ids = np.random.default_rng(0), np.arange(rows)
    X = random.normal(size=(rows, 3))
    y, actions = X[:, 0] + random.normal(size=rows), ids % 2
    frame = pd.DataFrame({"id": ids, "agent": actions, "street": ids % 50, "area": X[:, 0], "price": y})
    sales = pd.DataFrame({"order_id": ids, "items": X[:, 0], "amount": y})
    customers = pd.DataFrame({"customer": ids // 3, "plan": actions, "calls": y, "joined": X[:, 1], "churned": y > 0})
    customers.to_parquet("customers.parquet")
    sales.to_parquet("sales")
    return {
        **{"foldwise": foldwise, "X": X, "y": y, "new_rows": X, "weights": 1 + actions, "patients": ids // 3},
        **{"frame": frame, "customers": customers, "stream": X[:, None], "rewards_for": lambda actions: actions},
        **{"states": X, "actions": actions, "rewards": y, "next_states": X[::-1], "ended": y > 1},
        **{"english": X, "german": -X, "known": ids[:200], "their_translations": ids[:200], "new": ids[200:]},
    }


@pytest.mark.parametrize("page", PAGES)
def test_the_python_on_a_page_runs(page, request, tmp_path):
    names = readers_data()
    if "spark." in PAGES[page]:
        spark = request.getfixturevalue("spark")
        # The JVM has a working folder of its own.
        files = spark._jvm.org.apache.hadoop.fs
        files.FileSystem.get(spark._jsc.hadoopConfiguration()).setWorkingDirectory(files.Path(str(tmp_path)))
        names |= {"spark": spark, "customers": spark.createDataFrame(names["customers"])}
    exec(compile(PAGES[page], page, "exec"), names)
