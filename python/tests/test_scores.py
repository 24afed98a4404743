"""The scores of `fit` and `evaluate` against scikit-learn's, and the summaries that the report draws."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics
from statsmodels.api import families

import foldwise


def make_policies(row_count, seed, power=1.0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(20, 60, row_count),
            "region": random.choice(["north", "south", "west"], row_count, p=[0.2, 0.5, 0.3]),
            "years": random.uniform(0.1, 3, row_count),
            "weight": random.uniform(0.5, 2, row_count),
        }
    )
    mean = table.years * np.exp(0.03 * (table.age - 40) + 0.7 * (table.region == "north") - 1)
    counts = random.poisson(mean)
    targets = {1.0: counts, 1.5: random.gamma(2 * counts, 50), 2.0: random.gamma(2, mean)}
    return table.assign(y=targets[power])


def get_values(scores):
    assert all(score["low"] <= score["value"] <= score["high"] for score in scores.values())
    return {name: score["value"] for name, score in scores.items()}


@pytest.mark.parametrize(("family", "power"), [("poisson", 1.0), ("tweedie:1.5", 1.5), ("gamma", 2.0)])
def test_rate_scores_match_scikit_learn(family, power):
    train, test = make_policies(3000, 0, power).drop(columns="weight"), make_policies(2000, 1, power)
    model = foldwise.fit(train, "y", family=family, exposure="years", features="linear")
    evaluation = model.evaluate(test, weight="weight")
    predictions = model.predict(test).prediction

    def compute_deviance(predictions):
        return metrics.mean_tweedie_deviance(test.y, predictions, sample_weight=test.weight, power=power)

    def fit_constant_rate(table, weights):
        return np.average(table.y / table.years, weights=weights * table.years ** (2 - power))

    masses = test[["years", "y"]].mul(test.weight, axis=0).groupby((predictions / test.years).round(9)).sum()
    lorenz_curve = np.vstack([[0, 0], masses.cumsum() / masses.sum()])
    null_deviance = compute_deviance(fit_constant_rate(test, test.weight) * test.years)
    expected = {
        "deviance": compute_deviance(predictions),
        "deviance_explained": 1 - compute_deviance(predictions) / null_deviance,
        "gini": 1 - 2 * metrics.auc(*lorenz_curve.T),
        "rmse": metrics.root_mean_squared_error(test.y, predictions, sample_weight=test.weight),
        "mae": metrics.mean_absolute_error(test.y, predictions, sample_weight=test.weight),
        "r2": metrics.r2_score(test.y, predictions, sample_weight=test.weight),
        "wape": (test.weight * abs(test.y - predictions)).sum() / (test.weight * test.y).sum(),
    }
    assert get_values(evaluation["test"]) == pytest.approx(expected, rel=1e-9)
    # The saved baseline comes from the training split, which is most of the table.
    baseline = compute_deviance(fit_constant_rate(train, 1) * test.years)
    assert evaluation["test"]["deviance"]["baseline"] == pytest.approx(baseline, rel=0.01)

    lift = pd.DataFrame(evaluation["lift"])
    assert len(lift) == 10 and lift.predicted.is_monotonic_increasing and lift.rows.sum() == len(test)
    assert_allclose(lift.exposure_fraction, 0.1, atol=0.03)
    assert lift.observed @ lift.exposure_fraction == pytest.approx(masses.y.sum() / masses.years.sum())
    assert lift.predicted.between(lift.low, lift.high).sum() >= 8
    assert model.summary["test"].keys() == expected.keys()


def test_a_target_outside_the_family_has_no_deviance():
    model = foldwise.fit(make_policies(600, 0), "y", family="poisson", features="linear")
    test = make_policies(100, 1)
    test.loc[7, "y"] = -1
    assert model.evaluate(test)["test"].keys() == {"rmse", "mae", "r2"}


def test_quantile_scores_match_scikit_learn():
    train, test = make_policies(3000, 0, 2.0), make_policies(2000, 1, 2.0)
    model = foldwise.fit(train, "y", quantile=0.8, features="linear")
    scores = model.evaluate(test)["test"]
    predictions = model.predict(test).prediction
    pinball = metrics.mean_pinball_loss(test.y, predictions, alpha=0.8)
    assert get_values(scores) == pytest.approx({"pinball": pinball, "coverage": (test.y <= predictions).mean()})
    baseline = metrics.mean_pinball_loss(test.y, np.full(len(test), train.y.quantile(0.8)), alpha=0.8)
    assert scores["pinball"]["baseline"] == pytest.approx(baseline, rel=0.01)


@pytest.mark.parametrize("other_classes", [["valid"], ["declined", "valid"]])
def test_decision_scores_match_scikit_learn(other_classes):
    random = np.random.default_rng(0)
    x = random.normal(size=6000).round(1)
    others = random.choice(other_classes, len(x))
    table = pd.DataFrame({"x": x, "y": np.where(random.logistic(size=len(x)) < 2 * x - 3, "fraud", others)})
    model = foldwise.fit(table[:4000], "y", cost=["fraud=9"], features="linear")
    test = table[4000:].assign(weight=random.uniform(0.5, 2, 2000))
    evaluation = model.evaluate(test, weight="weight")
    predictions = model.predict(test)
    is_fraud, is_flagged = test.y == "fraud", predictions.prediction == "fraud"
    costs = np.where(is_fraud, 9, 1)
    expected = {
        "accuracy": metrics.accuracy_score(test.y, predictions.prediction, sample_weight=test.weight),
        "expected_cost": np.average(costs * (test.y != predictions.prediction), weights=test.weight),
        "precision": metrics.precision_score(is_fraud, is_flagged, sample_weight=test.weight),
        "recall": metrics.recall_score(is_fraud, is_flagged, sample_weight=test.weight),
        "average_precision": metrics.average_precision_score(is_fraud, predictions.p_fraud, sample_weight=test.weight),
    }
    values = get_values(evaluation["test"])
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    assert evaluation["confusion"] == metrics.confusion_matrix(test.y, predictions.prediction).tolist()

    curve = evaluation["decision"]
    assert (curve["class"], curve["threshold"]) == ("fraud", 0.1 if len(other_classes) == 1 else None)
    assert len(curve["points"]) > 20
    best_other = predictions[[f"p_{name}" for name in other_classes]].idxmax(axis=1).str[2:]
    for point in curve["points"]:
        is_above = predictions.p_fraud > point["threshold"]
        is_wrong = test.y != best_other.mask(is_above, "fraud")
        assert point["expected_cost"] == pytest.approx(np.average(costs * is_wrong, weights=test.weight))
        assert point["precision"] == pytest.approx(np.average(is_fraud[is_above], weights=test.weight[is_above]))
        assert point["recall"] == pytest.approx(np.average(is_above[is_fraud], weights=test.weight[is_fraud]))


def look_up_multipliers(factor, table):
    grids = [next(iter(grid.values())) for grid in factor["at"]]
    multipliers = pd.Series(factor["multipliers"], pd.MultiIndex.from_product(grids))
    return multipliers.loc[pd.MultiIndex.from_frame(table[factor["columns"]])].to_numpy()


def test_rating_table_holds_the_relativities_of_statsmodels():
    table = make_policies(3000, 0).drop(columns="weight")
    model = foldwise.fit(table, "y", family="poisson", exposure="years", features="linear", penalty="none")
    formula = "y ~ age + C(region, Treatment('south'))"
    expected = smf.glm(formula, table, family=families.Poisson(), exposure=table.years).fit()
    (region,) = (factor for factor in model.summary["rating_table"]["factors"] if factor["columns"] == ["region"])
    assert_allclose(region["multipliers"], np.exp([expected.params.iloc[1], 0, expected.params.iloc[2]]), rtol=1e-5)


def test_rating_table_reproduces_the_predictions():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.integers(20, 40, 8000), "kind": random.choice(list("abc"), 8000)})
    table["years"] = random.uniform(0.5, 2, len(table))
    table["y"] = random.poisson(table.years * np.exp(np.sin(table.age / 3) * (1 + (table.kind == "a"))))
    model = foldwise.fit(table, "y", family="poisson", exposure="years", features="additive")
    rating = model.summary["rating_table"]
    assert any(len(factor["columns"]) == 2 for factor in rating["factors"])
    product = np.prod([look_up_multipliers(factor, table) for factor in rating["factors"]], axis=0)
    assert_allclose(rating["base"] * table.years * product, model.predict(table).prediction, rtol=1e-9)


def test_timeline_averages_consecutive_times():
    random = np.random.default_rng(0)
    days = np.repeat(np.arange(200), 6)
    table = pd.DataFrame({"date": np.datetime64("2024-01-01") + days, "x": random.normal(size=len(days))})
    table["y"] = 0.05 * days + table.x + random.normal(size=len(days))
    model = foldwise.fit(table[:900], "y", time="date", features="linear")
    future = table[900:].assign(prediction=model.predict(table[900:]).prediction)
    evaluation = model.evaluate(future.sample(frac=1, random_state=0))
    buckets = pd.DataFrame(evaluation["timeline"]["buckets"])
    assert_allclose(buckets[["actual", "predicted"]], future.groupby("date")[["y", "prediction"]].mean())
    assert [shift["name"] for shift in evaluation["drift"]["columns"]] == ["x"] and not evaluation["findings"]
    assert "Over time" in model.report()


def test_map_shows_the_effect_of_the_location():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"home_lat": random.uniform(47, 48, 4000), "homeLon": random.uniform(-123, -121, 4000)})
    table["size"] = random.normal(size=len(table)) + table.home_lat
    table["y"] = 3 * table.home_lat + 2 * table.homeLon + 5 * table["size"] + 0.1 * random.normal(size=len(table))
    model = foldwise.fit(table, "y", features="linear")
    (location,) = model.summary["maps"]
    assert location["columns"] == ["homeLon", "home_lat"]
    expected = [
        3 * (np.mean(cell["latitude"]) - 47.5) + 2 * (np.mean(cell["longitude"]) + 122) for cell in location["cells"]
    ]
    assert_allclose([cell["value"] for cell in location["cells"]], expected, atol=0.2)
    assert "maps" not in foldwise.fit(table.assign(home_lat=1000 * table.home_lat), "y", features="linear").summary


def test_evaluate_writes_a_report_without_targets(tmp_path):
    model = foldwise.fit(make_policies(1000, 0), "y", features="linear")
    new_rows = make_policies(500, 1).drop(columns="y").assign(region="east")
    evaluation = model.evaluate(new_rows, report=tmp_path / "drift.html")
    assert (evaluation["scored"], evaluation["test"], evaluation["findings"][0]["columns"]) == (0, {}, ["region"])
    assert "unseen or missing: 0% → 100%" in (tmp_path / "drift.html").read_text(encoding="utf-8")
