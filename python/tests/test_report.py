"""Every kind of report, in a real browser."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import foldwise

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
MARKUP = "</svg></style>\"'><img id=planted src=x onerror=console.error(1)>{{ 7 * 7 }}$(date)"
LONG = "Long_name_without_a_space_" * 12

# Whatever sticks out of the window, except inside a table's own scrolling box.
OUTSIDE = """() => [...document.querySelectorAll('body *:not(svg *, .scroll *)')]
    .filter(element => { const box = element.getBoundingClientRect(); return box.left < 0 || box.right > innerWidth })
    .map(element => element.outerHTML.slice(0, 100))"""


def simulated(rows, name="x", seed=0):
    """A curve, a pair, levels, a date and gaps."""
    random = np.random.default_rng(seed)
    a, b, level = random.normal(size=rows), random.normal(size=rows), random.integers(4, size=rows)
    return pd.DataFrame(
        {
            f"{name} a": a,
            f"{name} b": np.where(random.random(rows) < 0.05, np.nan, 1e7 * b),
            f"{name} level": [f"{index} {name}" for index in level],
            f"{name} date": np.datetime64("2020-01-01") + random.integers(900, size=rows),
            f"{name} y": np.sin(2 * a) + a * b + level * (1 + a) + 0.2 * random.normal(size=rows),
        }
    )


def wide():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(900, 300))).add_prefix(LONG)
    return frame.assign(y=frame.sum(axis=1))


def classes(count, name):
    random = np.random.default_rng(0)
    codes = np.arange(30 * count) % count
    frame = pd.DataFrame(2 * random.normal(size=(count, 4))[codes] + random.normal(size=(len(codes), 4)))
    return frame.assign(
        level=[f"{code % 3} {name}" for code in codes + (frame[0] > 0)], y=[f"{code} {name}" for code in codes]
    )


def written(function, table):
    def make(folder):
        function(table, report=folder / "page.html")
        return (folder / "page.html").read_text(encoding="utf-8")

    return make


def make_houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"lat": random.uniform(47, 48, 2000), "lon": random.uniform(-123, -122, 2000)})
    frame = frame.assign(id=range(2000), state="WA", area=random.lognormal(5, 0.3, 2000), agent=random.random(2000))
    return frame.assign(price=3000 * frame.area * np.exp(frame.lat - 47 + 0.2 * random.normal(size=2000)))


def fit_houses():
    return foldwise.fit(make_houses(), "price", family="gamma", increasing=["area"], drop=["agent"], features="splines")


def make_evaluation_page(directory):
    model = foldwise.fit(simulated(600, MARKUP), f"{MARKUP} y", features="linear")
    new_rows = simulated(600, MARKUP, seed=1)
    new_rows[f"{MARKUP} a"] += 2
    model.evaluate(new_rows, report=directory / "e.html")
    return (directory / "e.html").read_text(encoding="utf-8")


PAGES = {
    "houses": lambda _: fit_houses().report(),
    "costs": lambda _: foldwise.fit(PENGUINS, "sex", cost={"male": 20}, features="linear").report(),
    "quantile": lambda _: foldwise.fit(PENGUINS, "body_mass_g", quantile=0.9, features="linear").report(),
    "time": lambda _: foldwise.fit(simulated(900, MARKUP), f"{MARKUP} y", time=f"{MARKUP} date").report(),
    "evaluation": make_evaluation_page,
    "regression": lambda _: foldwise.fit(PENGUINS, "body_mass_g", features="linear", penalty="none").report(),
    "two classes": lambda _: foldwise.fit(PENGUINS, "sex").report(),
    "300 columns": lambda _: foldwise.fit(wide(), "y", features="linear").report(),
    "40 classes": lambda _: foldwise.fit(classes(40, LONG), "y", features="linear").report(),
    "long names": lambda _: foldwise.fit(simulated(1500, LONG), f"{LONG} y").report(),
    "markup": lambda _: foldwise.fit(simulated(1500, MARKUP), f"{MARKUP} y").report(),
    "markup in classes": lambda _: foldwise.fit(classes(5, MARKUP), "y", features="linear").report(),
    "cluster": lambda _: foldwise.cluster(simulated(500, MARKUP), k=4).report(),
    "chosen clusters": lambda _: foldwise.cluster(PENGUINS).report(),
    "reduce": lambda _: foldwise.reduce(simulated(500, MARKUP)).report(),
    "umap": lambda _: foldwise.reduce(PENGUINS, method="umap").report(),
    "density": lambda _: foldwise.density(simulated(500, MARKUP)).report(),
    "kde": lambda _: foldwise.density(PENGUINS, method="kde").report(),
    "denoise": written(foldwise.denoise, PENGUINS),
    "impute": written(foldwise.impute, simulated(500, MARKUP)),
    "policy": lambda _: foldwise.policy(simulated(900, MARKUP), f"{MARKUP} level", f"{MARKUP} y").report(),
}


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("kind", PAGES)
def test_a_report_is_small_offline_and_fits_the_window(browser, kind, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(PAGES[kind](tmp_path), encoding="utf-8")
    assert path.stat().st_size < 1_000_000
    page, requests, messages = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in [340, 1280]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OUTSIDE) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".answers strong").count() == 3
    assert page.locator("svg").count() > 0
    assert page.locator("#planted, script").count() == 0
    assert (requests, messages) == ([path.as_uri()], [])
    page.close()


def test_names_stay_text_in_the_page_and_in_its_command(browser):
    page = browser.new_page(offline=True)
    page.set_content(foldwise.fit(simulated(200, MARKUP), f"{MARKUP} y", features="linear").report())
    assert page.inner_text("h1") == f"Predicting {MARKUP} y"
    assert shlex.split(page.inner_text("pre"))[-4:] == ["--target", f"{MARKUP} y", "--features", "linear"]


def test_a_report_does_not_grow_with_the_rows():
    # Both have enough test rows to fill the same cells of the plots, which show no cell of under five rows.
    few, many = (len(foldwise.fit(simulated(rows), "x y", features="linear").report()) for rows in [200_000, 800_000])
    assert many < 1.2 * few


def test_the_first_screen_quotes_the_test_and_warns_of_a_leak():
    table = simulated(1000)
    model = foldwise.fit(table, "x y")
    assert f"Off by {model.summary['test']['mae']['value']:.4f} on average" in model.report()
    leaky = foldwise.fit(table.assign(refund=3 * table["x y"] + 1), "x y").report()
    assert "a column may give the answer away" in leaky
    assert "Yes, for rows like these" not in leaky


def test_the_page_speaks_in_amounts_and_percentages(browser):
    model = fit_houses()
    page = browser.new_page(offline=True, viewport={"width": 340, "height": 640})
    page.set_content(model.report())
    scores = model.summary["test"]
    headline = f"Off by {scores['mae']['value']:,.0f} ({scores['wape']['value']:.0%}) on average"
    assert page.inner_text(".answers strong") == headline
    assert all(f'"{name}"' in page.inner_text("header") for name in ["id", "state", "agent"])
    assert 'never falls with a rise in "area"' in page.inner_text(".facts")
    assert page.locator(".map").count() == 1
    assert not re.search(r"log of price|\de\d|(?<![.\d])\d{5}", page.inner_text("main"))
    is_unbroken = """cell => {
        const range = document.createRange()
        range.selectNodeContents(cell)
        return range.getClientRects().length == 1 && range.getBoundingClientRect().right <= innerWidth
    }"""
    cells = page.locator(".double td.r").all()
    assert cells and all(cell.evaluate(is_unbroken) for cell in cells)


def damaged(value, change):
    """The value with `change` applied to every list and every fraction in it."""
    if isinstance(value, dict):
        return {key: damaged(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return change([damaged(inner, change) for inner in value])
    return change(value) if isinstance(value, float) else value


@pytest.mark.parametrize(
    "change",
    [
        lambda value: value if isinstance(value, list) else 0.0,
        lambda value: value if isinstance(value, list) else -1.7e308 if value < 0.5 else 1.7e308,
        lambda value: value[: len(value) // 3] if isinstance(value, list) and len(value) > 2 else value,
    ],
)
def test_an_edited_summary_still_gives_a_page(change, tmp_path):
    models = [foldwise.fit(simulated(600), "x y"), foldwise.fit(classes(8, "kind"), "y", features="linear")]
    models += [fit_houses(), foldwise.fit(PENGUINS, "sex", cost={"male": 20}, features="linear")]
    for model in [*models, foldwise.cluster(PENGUINS), foldwise.reduce(PENGUINS), foldwise.density(PENGUINS)]:
        model.save(tmp_path / "m.fw")
        saved = json.loads((tmp_path / "m.fw").read_text(encoding="utf-8"))
        (tmp_path / "m.fw").write_text(json.dumps(saved | {"summary": damaged(saved["summary"], change)}))
        assert foldwise.load(tmp_path / "m.fw").report().endswith("</html>")
