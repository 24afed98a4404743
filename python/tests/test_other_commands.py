import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_digits

import foldwise


def survey():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, 300)
    frame = pd.DataFrame(
        {
            "age": pd.array(age, dtype="Int64"),
            "income": 1000 * age + rng.normal(0, 500, 300),
            "stage": pd.Categorical(np.where(age > 45, "late", "early")),
            "retired": pd.array(age > 60, dtype="boolean"),
            "visits": rng.integers(0, 9, 300).astype("uint8"),
        },
        index=np.arange(300)[::-1],
    )
    holed = frame.copy()
    for column in range(4):
        holed.iloc[column::12, column] = None
    return frame, holed


def test_impute_keeps_a_frames_index_types_and_present_cells():
    whole, holed = survey()
    filled, summary = foldwise.impute(holed, summary=True)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert summary["filled"] == holed.isna().sum().sum() == 100
    assert not filled.isna().any().any()
    assert (filled["age"] - whole["age"]).abs().max() <= 2
    assert whole["age"][filled["stage"] != whole["stage"]].between(40, 51).all(), "only rows near the border are wrong"


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["late", "early"])])
def test_impute_gives_polars_for_polars(text):
    holed = pl.from_pandas(survey()[1]).cast({"stage": text})
    filled = foldwise.impute(holed)
    assert filled.schema == holed.schema
    assert sum(filled.null_count().row(0)) == 0


def test_policy_learns_which_action_suits_which_row():
    rng = np.random.default_rng(0)
    x, action = rng.standard_normal(2000), rng.choice(["no", "yes"], 2000)
    log = pd.DataFrame({"x": x, "act": action, "won": (action == "yes") * x + rng.normal(0, 0.3, 2000)})
    model = foldwise.policy(log, "act", "won")
    assert list(model.predict(pd.DataFrame({"x": [-1.0, 1.0]}))["action"]) == ["no", "yes"]
    assert model.summary["value"]["value"] == pytest.approx(1 / np.sqrt(2 * np.pi), abs=0.1)


def test_fit_makes_three_errors_in_ten_fewer_on_digits_with_unlabelled_rows():
    digits = load_digits(as_frame=True).frame.astype({"target": str})
    errors = np.zeros(2)
    for seed in range(3):
        shuffled = digits.sample(frac=1, random_state=seed)
        known, others, new = shuffled[:100], shuffled[100:1400].drop(columns="target"), shuffled[1400:]
        for index, unlabelled in enumerate((None, others)):
            model = foldwise.fit(known, "target", task="classification", unlabelled=unlabelled)
            errors[index] += np.sum(model.predict(new)["prediction"].astype(int) != new["target"].astype(int))
    assert errors[1] < 0.7 * errors[0]
