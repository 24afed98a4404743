"""Stages for a `pyspark.ml` Pipeline. They save and load with it, and need no encoder or scaler before them."""

from collections.abc import Callable
from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCols, HasLabelCol, HasPredictionCol, HasWeightCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame, functions

import foldwise
from foldwise._native import SavedModel

__all__ = ["Clusterer", "FittedModel", "Predictor", "Reducer"]


def _param(name: str, doc: str, convert: Callable[[Any], Any]) -> Param[Any]:
    return Param(Params._dummy(), name, doc, convert)


class _Stage(HasPredictionCol, DefaultParamsReadable[Any], DefaultParamsWritable):
    options = _param("options", "further keyword arguments of the function that the stage calls", dict)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(options={})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Sets parameters by name."""
        return self._set(**params)


class FittedModel(_Stage, Model):
    """Adds the columns of `Model.predict`, with `prediction` or `cluster` under the name in `predictionCol`.

    Its `options` are those of `Model.predict`, such as `{"interval": 0.9}`.

    Examples
    --------
    >>> rows = spark.range(200).selectExpr("sin(id) x", "2 * sin(id) + cos(7 * id) label")
    >>> fitted = Predictor().fit(rows).setParams(options={"interval": 0.9})
    >>> fitted.transform(rows).columns
    ['x', 'label', 'prediction', 'low', 'high']
    """

    modelText = _param("modelText", "the text of the model file", TypeConverters.toString)
    vectorSizes = _param("vectorSizes", "the length of each vector column that the model reads", dict)
    labelType = _param("labelType", "the SQL type of the predictions", TypeConverters.toString)

    @property
    def model(self) -> foldwise.Model:
        """The model, to read, to save, or to use without Spark."""
        return foldwise.Model(SavedModel(self.getOrDefault(self.modelText)))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        # An earlier stage may have left a column called `prediction`, so the input goes through under other names.
        copies = {f"foldwise copy {index}": name for index, name in enumerate(dataset.columns)}
        inputs = _spread(dataset.columns, self.getOrDefault(self.vectorSizes))
        rows = dataset.select(*inputs, *(_column(name).alias(copy) for copy, name in copies.items()))
        result = self.model.predict(rows, keep=list(copies), **self.getOrDefault(self.options))
        if self.isSet(self.labelType):
            result = result.withColumn("prediction", result["prediction"].cast(self.getOrDefault(self.labelType)))
        renamed = dict.fromkeys(("prediction", "cluster"), self.getPredictionCol())
        added = [renamed.get(name, name) for name in result.columns[len(copies) :]]
        if taken := sorted(set(added) & set(dataset.columns)):
            raise ValueError(f"the DataFrame already has the columns {taken}. Rename them, or set `predictionCol`.")
        return result.toDF(*dataset.columns, *added)  # type: ignore[no-any-return]


class _Learner(_Stage, HasInputCols, HasWeightCol, Estimator[FittedModel]):
    """Learns from `inputCols`, or else from all columns. A vector column counts as one column for each element."""

    def _learn(self, learn: Callable[..., foldwise.Model], dataset: DataFrame, **named: Any) -> FittedModel:
        weight = self.getWeightCol() if self.isSet(self.weightCol) else None
        options = {"weight": weight, **named, **self.getOrDefault(self.options)}
        roles = [options[role] for role in ("target", "weight", "group", "time") if options.get(role)]
        names = list(dict.fromkeys([*self.getInputCols(), *roles])) if self.isSet(self.inputCols) else dataset.columns
        vectors = [name for name in names if isinstance(dataset.schema[name].dataType, VectorUDT)]
        sizes = {name: len(row[0]) for name in vectors for row in dataset.select(_column(name)).dropna().head(1)}
        model = learn(dataset.select(*_spread(names, sizes)), **options)
        reading = {name: options[name] for name in ("decimal", "dates") if name in options}
        return FittedModel(
            modelText=model.__getstate__(), vectorSizes=sizes, predictionCol=self.getPredictionCol(), options=reading
        )

    def _given(self, *params: Param[Any]) -> dict[str, Any]:
        return {param.name: self.getOrDefault(param) for param in params if self.isSet(param)}


class Predictor(_Learner, HasLabelCol):
    """`foldwise.fit` as an Estimator, which learns to predict `labelCol`. Predicted classes have the label's type.

    Examples
    --------
    >>> rows = spark.range(200).selectExpr("sin(id) x", "sin(id) > cos(7 * id) churned")
    >>> Predictor(labelCol="churned").fit(rows).model.summary["task"]
    'classification'
    """

    features = _param("features", "auto, linear, poly, poly:N, splines, pairs or kernel", TypeConverters.toString)
    penalty = _param("penalty", "ridge, lasso, elastic-net or none", TypeConverters.toString)

    def _fit(self, dataset: DataFrame) -> FittedModel:
        label = self.getLabelCol()
        fitted = self._learn(foldwise.fit, dataset, target=label, **self._given(self.features, self.penalty))
        if fitted.model.summary["task"] == "classification":
            fitted.setParams(labelType=dataset.schema[label].dataType.simpleString())
        return fitted


class Clusterer(_Learner):
    """`foldwise.cluster` as an Estimator.

    Examples
    --------
    >>> rows = spark.range(200).selectExpr("sin(id) + 10 * (id % 2) x")
    >>> Clusterer(k=2, predictionCol="segment").fit(rows).transform(rows).columns
    ['x', 'segment']
    """

    k = _param("k", "the number of clusters; by default as many as the rows show", TypeConverters.toInt)

    def _fit(self, dataset: DataFrame) -> FittedModel:
        return self._learn(foldwise.cluster, dataset, **self._given(self.k))


class Reducer(_Learner):
    """`foldwise.reduce` as an Estimator. Its model adds `component_1`, `component_2` and so on.

    Examples
    --------
    >>> rows = spark.range(200).selectExpr("sin(id) x", "sin(id) + cos(7 * id) y")
    >>> Reducer(components=1).fit(rows).transform(rows).columns
    ['x', 'y', 'component_1']
    """

    components = _param("components", "how many to keep; by default those above the noise", TypeConverters.toInt)

    def _fit(self, dataset: DataFrame) -> FittedModel:
        return self._learn(foldwise.reduce, dataset, **self._given(self.components))


def _column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")


def _spread(names: list[str], sizes: dict[str, int]) -> list[Column]:
    """The named columns, with each vector as `name[0]`, `name[1]` and so on."""
    columns = []
    for name in names:
        if name in sizes:
            elements = vector_to_array(_column(name))
            columns += [elements[index].alias(f"{name}[{index}]") for index in range(sizes[name])]
        else:
            columns.append(_column(name))
    return columns
