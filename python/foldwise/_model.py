"""A model from `fit`, `cluster` or another of the commands."""

import html
import json
import warnings
from typing import Any, Literal, Unpack

from foldwise._native import RowPredictor, SavedModel
from foldwise._options import Columns, EvaluateOptions, ReadOptions, keywords
from foldwise._tables import Frame, Path, is_a, is_row, like, readable

_MAX_ROW_PREDICTORS = 8


class Model:
    """What a learning function found. It never changes, and it pickles as its model file's text.

    Examples
    --------
    >>> model = foldwise.fit("examples/penguins.csv", target="species")
    >>> model.predict("examples/penguins.csv").column_names
    ['prediction', 'p_Adelie', 'p_Chinstrap', 'p_Gentoo']
    >>> row = {"island": "Biscoe", "bill_length_mm": 48, "bill_depth_mm": 15, "flipper_length_mm": 220}
    >>> row |= {"body_mass_g": 5200, "sex": None, "year": 2009}
    >>> model.predict(row)["prediction"]
    'Gentoo'
    >>> model.predict_proba(row).shape
    (3,)
    """

    __module__ = "foldwise"

    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved
        self._row_predictors: dict[tuple[float | None, bool], RowPredictor] = {}

    @property
    def summary(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        summary: dict[str, Any] = json.loads(self._saved.summary())
        return summary

    def predict(
        self,
        table: Frame,
        *,
        interval: float | None = None,
        explain: bool = False,
        keep: Columns = (),
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """One row for each of the table's, in the same kind of table. A path gives a pyarrow table, and a dict of
        single values gives such a dict.

        `interval=0.9` adds `low` and `high` to a regression's `prediction`. `explain=True` adds `base_value` and
        `contribution_<column>`, which sum to the raw prediction or to `outlier_score`. `keep` copies input columns,
        and `keep="all"` every one. Spark's rows have no order to match them by, so there all input columns are copied
        unless `keep` names some.

        Classes and actions have their type in training, and clusters are integers. A `UserWarning` names each column
        that has unseen levels or is empty.
        """
        if isinstance(table, dict) and not (keep or options):
            row = self._get_row_predictor(interval, explain).predict(table)
            if row is not None:
                return row
        kept = [keep] if isinstance(keep, str) else keep
        if is_a(table, "pyspark.sql", "DataFrame"):
            from foldwise._spark import predict

            return predict(self, table, keywords(options, interval=interval, explain=explain), kept)
        arguments = keywords(options, interval=interval, explain=explain, keep=keep)
        if is_row(table):
            return self._predict_arrow(readable([table]), arguments).to_pylist()[0] | {
                name: table[name] for name in kept if name in table
            }
        return like(table, self._predict_arrow(readable(table), arguments), kept)

    def predict_proba(self, table: Frame, **options: Unpack[ReadOptions]) -> Any:
        """A NumPy array with a row for each of the table's, and a column for each of `summary["classes"]`.

        A dict of single values gives a vector.
        """
        import numpy as np

        names = [name for name in self._get_row_predictor(None, False).list_output_names() if name.startswith("p_")]
        if not names:
            raise ValueError("predict_proba needs a classification model from `fit`; use predict")
        if is_a(table, "pyspark.sql", "DataFrame"):
            raise TypeError("predict_proba returns a NumPy array; for a Spark table, select the p_ columns of predict")
        if is_row(table):
            row = self.predict(table, **options)
            return np.array([row[name] for name in names])
        predictions = self._predict_arrow(readable(table), keywords(options))
        return np.column_stack([predictions[name].to_numpy() for name in names])

    def export(
        self,
        path: Path | None = None,
        *,
        format: Literal["sql", "onnx"] | None = None,
        dialect: Literal["duckdb", "sqlite", "postgres", "spark"] | None = None,
        table: str | None = None,
        keep: Columns = (),
    ) -> str | bytes:
        """The text of a SQL query or the bytes of an ONNX graph, which is also written to `path` if that is given.

        The format is SQL unless `path` ends in `.onnx`. The query reads `table`, and copies the columns in `keep`.
        """
        return self._saved.export(path, keywords({}, format=format, dialect=dialect, table=table, keep=keep))

    def evaluate(
        self, table: Frame, *, report: Path | None = None, **options: Unpack[EvaluateOptions]
    ) -> dict[str, Any]:
        """The scores on any labelled rows and the drift of all rows, as `foldwise evaluate --json` prints them.

        The table need not have the target's column. `report` names a page to write.
        """
        evaluation: dict[str, Any] = json.loads(self._saved.evaluate(readable(table), keywords(options), report))
        return evaluation

    def sample(self, rows: int, *, seed: int = 0) -> Frame:
        """New rows from a model of `density`, as a pyarrow table."""
        return like(None, self._saved.sample(keywords({}, rows=rows, seed=seed)))

    def report(self, path: Path | None = None) -> str:
        """The report as an HTML document, which is also written to `path` if that is given."""
        if path is not None:
            self._saved.save_report(path)
        return self._saved.report()

    def save(self, path: Path) -> None:
        """Writes the model file, whole or not at all."""
        self._saved.save(path)

    def _get_row_predictor(self, interval: float | None, explain: bool) -> RowPredictor:
        predictor = self._row_predictors.get((interval, explain))
        if predictor is None:
            # Each holds a copy of the model, and a caller may pass any number of intervals.
            if len(self._row_predictors) >= _MAX_ROW_PREDICTORS:
                self._row_predictors.clear()
            predictor = RowPredictor(self._saved, keywords({}, interval=interval, explain=explain))
            self._row_predictors[interval, explain] = predictor
        return predictor

    def _predict_arrow(self, table: Frame, options: str) -> Frame:
        """Returns a pyarrow table, and warns the caller's caller of unseen levels and empty columns."""
        import pyarrow as pa

        result, notes = self._saved.predict(table, options)
        for note in notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        return pa.table(result)

    def __repr__(self) -> str:
        return self._saved.describe().rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        style = "width:100%;height:640px;border:0"
        return (
            f'<iframe sandbox title="foldwise report" style="{style}" srcdoc="{html.escape(self.report())}"></iframe>'
        )

    def __getstate__(self) -> str:
        return self._saved.to_json()

    def __setstate__(self, text: str) -> None:
        Model.__init__(self, SavedModel(text))


def load(path: Path) -> Model:
    """Reads a model file, from Python or from the command. No code in it is run.

    Examples
    --------
    >>> foldwise.fit("examples/penguins.csv", target="species").save("penguins.fw")
    >>> foldwise.load("penguins.fw").summary["task"]
    'classification'
    """
    return Model(SavedModel.load(path))
