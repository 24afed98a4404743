"""Offsets, the Tweedie and pinball losses, and class costs in `fit`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import foldwise

EXACT = {"features": "linear", "penalty": "none"}
FAMILIES = ["additive", "trees", "network", "auto"]


def make_policies(row_count, seed=0):
    """The exposure grows with `x`, so a model that ignores it gets the effect of `x` wrong."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, row_count))
    years = np.exp(0.8 * x + 0.5 * rng.normal(size=row_count))
    rate = np.exp(0.6 * np.sin(2 * z) - 0.3 * x + 0.5 * (x * z > 0.3))
    return pd.DataFrame({"x": x, "z": z, "years": years, "y": rng.poisson(years * rate)}), rate


def draw_tweedie(rng, means, power, dispersion):
    counts = rng.poisson(means ** (2 - power) / (dispersion * (2 - power)))
    return rng.gamma(counts * (2 - power) / (power - 1), dispersion * (power - 1) * means ** (power - 1))


def predict(model, table, column="prediction"):
    return np.asarray(model.predict(table)[column])


def test_exposure_gives_the_statsmodels_coefficients_and_errors():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=2000), "years": rng.uniform(0.1, 5, 2000)})
    table["y"] = rng.poisson(table.years * np.exp(0.4 * table.x - 1))
    reference = smf.glm("y ~ x", table, family=sm.families.Poisson(), exposure=table.years).fit()
    terms = foldwise.fit(table, target="y", exposure="years", **EXACT).summary["coefficients"]
    assert_allclose([term["estimate"] for term in terms], reference.params, rtol=1e-6)
    assert_allclose([term["standard_error"] for term in terms], reference.bse, rtol=1e-5)


@pytest.mark.parametrize("family", [sm.families.Gaussian(), sm.families.Binomial()])
def test_offset_gives_the_statsmodels_predictions(family):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.normal(size=1500), "prior": rng.normal(size=1500)})
    is_binomial = isinstance(family, sm.families.Binomial)
    raw = table.x + table.prior + rng.logistic(size=1500)
    table["y"] = (raw > 0).astype(int) if is_binomial else raw
    expected = smf.glm("y ~ x", table, family=family, offset=table.prior).fit().mu
    model = foldwise.fit(table, target="y", offset="prior", **EXACT)
    assert_allclose(predict(model, table, "p_1" if is_binomial else "prediction"), expected, atol=1e-6)


@pytest.mark.parametrize("features", FAMILIES)
def test_every_family_learns_the_rate_under_an_exposure(features):
    model = foldwise.fit(make_policies(5000)[0], target="y", exposure="years", features=features)
    new_rows, rate = make_policies(2000, seed=1)
    predicted_rate = predict(model, new_rows.assign(years=1.0))
    assert np.sqrt(np.mean(np.log(predicted_rate / rate) ** 2)) < 0.25
    assert_allclose(predict(model, new_rows.assign(years=1000.0)), 1000 * predicted_rate, rtol=1e-9)


def test_text_and_large_categories_allow_for_the_exposure():
    rng = np.random.default_rng(3)
    words = np.array([f"word{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"])
    notes = rng.choice(words, size=(4000, 6))
    is_risky = (notes == "wordaa").any(axis=1)
    years = np.where((notes == "wordbb").any(axis=1), 10.0, 1.0)
    rate = np.where(is_risky, 4.0, 1.0)
    table = pd.DataFrame({"note": [" ".join(note) for note in notes], "years": years, "y": rng.poisson(years * rate)})
    table["agent"] = [f"agent{index}" for index in rng.integers(100, size=4000)]
    predicted = predict(foldwise.fit(table, target="y", exposure="years"), table) / years
    assert predicted[is_risky].mean() > 3
    assert predicted[~is_risky & (years > 1)].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("power", [1.2, 1.5, 1.8])
def test_tweedie_power_is_recovered(power):
    rng = np.random.default_rng(4)
    x = rng.normal(size=6000)
    table = pd.DataFrame({"x": x, "y": draw_tweedie(rng, np.exp(0.7 * x), power, 2.0)})
    model = foldwise.fit(table, target="y", family="tweedie", features="additive")
    assert model.summary["chosen"]["objective"]["loss"]["tweedie"]["power"] == pytest.approx(power, abs=0.051)


def test_unpenalised_quantile_is_the_statsmodels_one():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"x": rng.uniform(0, 3, 1500), "z": rng.normal(size=1500)})
    table["y"] = table.x - table.z + (1 + table.x) * rng.exponential(size=1500)
    reference = smf.quantreg("y ~ x + z", table).fit(q=0.8, p_tol=1e-10, max_iter=10_000)
    terms = foldwise.fit(table, target="y", quantile=0.8, **EXACT).summary["coefficients"]
    assert_allclose([term["estimate"] for term in terms], reference.params, atol=2e-3)
    assert_allclose([term["standard_error"] for term in terms], reference.bse, rtol=0.4)


@pytest.mark.parametrize(("features", "quantile"), [*[(name, 0.9) for name in FAMILIES], ("auto", 0.05)])
@pytest.mark.parametrize("noise", [1.0, 0.02])
def test_every_family_estimates_a_conditional_quantile(features, quantile, noise):
    rng = np.random.default_rng(6)
    x, z = rng.uniform(0, 3, size=(2, 12_000))
    table = pd.DataFrame({"x": x, "z": z, "y": 1e4 * (np.sin(2 * x) + z + noise * (0.3 + z) * rng.normal(size=len(x)))})
    model = foldwise.fit(table[:5000], target="y", quantile=quantile, features=features)
    is_below = table.y[5000:].to_numpy() <= predict(model, table[5000:])
    # Trees and networks alone stop early, and cannot resolve so little noise.
    tolerance = 0.035 if features in ("additive", "auto") else 0.05 if noise == 1 else 0.15
    assert_allclose(pd.Series(is_below).groupby(z[5000:].astype(int)).mean(), quantile, atol=tolerance)


def test_quantile_takes_an_exposure():
    table = make_policies(8000)[0]
    table["y"] = table.years * np.exp(0.5 * table.z + 0.4 * np.random.default_rng(7).normal(size=8000))
    model = foldwise.fit(table[:4000], target="y", quantile=0.75, exposure="years")
    assert np.mean(table.y[4000:].to_numpy() <= predict(model, table[4000:])) == pytest.approx(0.75, abs=0.04)


def test_costs_move_the_class_and_not_the_probabilities():
    rng = np.random.default_rng(8)
    x = rng.normal(size=1500)
    table = pd.DataFrame({"x": x, "y": np.array(["<=a", "b", "c"])[rng.binomial(2, expit(2 * x))]})
    plain, costly = (foldwise.fit(table, target="y", cost=cost).predict(table) for cost in [None, {"<=a": 8, "c": 0.5}])
    pd.testing.assert_frame_equal(plain.drop(columns="prediction"), costly.drop(columns="prediction"))
    expected = (costly.drop(columns="prediction") * [8, 1, 0.5]).idxmax(axis=1).str.removeprefix("p_")
    assert list(costly.prediction) == list(expected) != list(plain.prediction)


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (("years", np.nan), {"exposure": "years"}, 'row 8, column "years": the cell is empty'),
        (("years", 0.0), {"exposure": "years"}, 'row 8, column "years": 0 is not positive'),
        (("years", -2.0), {"exposure": "years"}, 'row 8, column "years": -2 is not positive'),
        (("years", np.nan), {"offset": "years"}, "`--offset` needs a number in every row"),
        (("y", -1), {"family": "tweedie"}, 'row 8, column "y": -1 is negative, and `--family tweedie`'),
        (("y", -1), {"exposure": "years"}, 'row 8, column "y": -1 is negative, and `--exposure`'),
        (("y", 0), {"family": "tweedie:2.5"}, "needs targets above 0"),
        (("y", 0), {"family": "tweedie:0.5"}, "tweedie:1 to tweedie:3"),
        (("y", 0), {"quantile": 1}, "must be above 0 and below 1"),
        (("y", 0), {"quantile": 0.5, "family": "gamma"}, "each choose the loss"),
        (("y", 0), {"exposure": "y"}, "cannot be both the target"),
        (("y", 0), {"cost": {"1": 3}}, "is for classes"),
        (("y", 0), {"cost": {"fraud": 3}, "task": "classification"}, 'names the class "fraud", but the classes'),
        (("y", 0), {"cost": {"1": -3}, "task": "classification"}, "must be a number above 0"),
        (("y", 0), {"offset": "years", "task": "classification"}, "a number or two classes"),
    ],
)
def test_bad_input_is_refused(cell, options, message):
    table = make_policies(200)[0]
    table.loc[7, cell[0]] = cell[1]
    with pytest.raises(ValueError, match=message.replace("`--", "`(--)?")):
        foldwise.fit(table, target="y", **options)


def test_prediction_needs_a_valid_exposure():
    table = make_policies(600)[0]
    model = foldwise.fit(table, target="y", exposure="years", features="linear")
    for apply in (model.predict, model.evaluate):
        with pytest.raises(ValueError, match="years"):
            apply(table.drop(columns="years"))
        with pytest.raises(ValueError, match='row 3, column "years": 0 is not positive'):
            apply(table.assign(years=table.years.mask(table.index == 2, 0.0)))
