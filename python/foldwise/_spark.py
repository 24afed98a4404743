"""Spark DataFrames as tables. Spark schedules, caches and retries; the bytes that it moves are the engine's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import TaskContext, inheritable_thread_target
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from foldwise import _native
from foldwise._model import Model

Batches = Iterator[pa.RecordBatch]

# With more partitions than this, executors merge the answers in this many groups, which bounds the driver's share.
MOST_ANSWERS = 64
BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"


class SparkCluster:
    """A DataFrame's partitions, packed once into cached blocks that every scan then reads."""

    def __init__(self, frame: DataFrame) -> None:
        if frame.isStreaming:
            raise ValueError("a streaming DataFrame has no end to learn from; learn from a batch of it")
        self._frame = frame
        self._packed: DataFrame | None = None
        self._partitions = 0
        self.no_rows = _to_empty_table(frame)
        # The engine calls from its own threads, whose jobs should stay in the caller's job group and pool.
        inherit = inheritable_thread_target(frame.sparkSession)
        self.pack: Callable[[bytes], list[bytes]] = inherit(self._pack)
        self.scan: Callable[[bytes], list[bytes]] = inherit(self._scan)

    def _pack(self, request: bytes) -> list[bytes]:
        self.release()
        packed = _numbered(self._frame).mapInArrow(
            partial(_pack_partition, request, self._frame.columns), "block binary, report binary"
        )
        self._packed = packed.persist()
        reports = _collect(packed.select("report").dropna())
        self._partitions = len(reports)
        return reports

    def _scan(self, request: bytes) -> list[bytes]:
        assert self._packed is not None, "the engine packs before it scans"
        schema = "answer binary, partition long"
        answers = self._packed.select("block").mapInArrow(partial(_scan_partition, request), schema)
        if self._partitions > MOST_ANSWERS:
            group = functions.floor(answers["partition"] * MOST_ANSWERS / self._partitions)
            # Merging is slow for its few bytes, so Spark must not coalesce the groups into one task.
            groups = answers.withColumn("partition", group).repartition(MOST_ANSWERS, "partition")
            answers = groups.groupBy("partition").applyInArrow(lambda rows: _merge(request, rows), "answer binary")
        return _collect(answers.select("answer"))

    def release(self) -> None:
        """Frees the cached blocks."""
        if self._packed is not None:
            self._packed.unpersist()
            self._packed = None


def predict(model: Model, frame: DataFrame, keywords: str, keep: Sequence[str]) -> DataFrame:
    """The frame's columns, or only those in `keep`, and then the model's. Nothing runs until the result is used."""
    names = frame.columns
    if list(keep) == ["all"] and "all" not in names:
        keep = names
    no_rows = frame.sparkSession.createDataFrame([], frame.schema).toArrow()
    added = from_arrow_schema(model._predict_arrow(no_rows, keywords).schema)
    for name in keep or names:
        if name not in names:
            raise ValueError(f"`keep` names {name!r}, and the DataFrame has no such column")
        if name in added.names:
            raise ValueError(f"the DataFrame already has a column {name!r}. Rename it, or leave it out of `keep`.")
    kept = [names.index(name) for name in keep] or list(range(len(names)))
    schema = StructType([frame.schema[index] for index in kept] + added.fields)
    return _numbered(frame).mapInArrow(partial(_predict_partition, model, keywords, names, kept), schema)


def _to_empty_table(frame: DataFrame) -> pa.Table:
    """A table with the schema of the executors' batches, whose timestamps are in the session's time zone."""
    zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
    fields = [
        field.with_type(pa.timestamp(field.type.unit, zone)) if getattr(field.type, "tz", None) else field
        for field in frame.limit(0).toArrow().schema
    ]
    return pa.schema(fields).empty_table()


def _numbered(frame: DataFrame) -> DataFrame:
    """`mapInArrow` looks columns up by name, which fails if one holds a dot or two are alike."""
    return frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))


def _collect(column: DataFrame) -> list[bytes]:
    """Runs a job. Unless the user chose their size, its batches are small enough to stay in the processor's cache."""
    settings = column.sparkSession.conf
    with ExitStack() as stack:
        if settings.get(BATCH_BYTES, None) is None:
            settings.set(BATCH_BYTES, "2m")
            stack.callback(settings.unset, BATCH_BYTES)
        return [bytes(cell) for (cell,) in column.collect()]


def _begin_task() -> int:
    """Keeps the engine to the task's cores, and returns the task's partition."""
    task = TaskContext.get()
    assert task is not None, "only executors run tasks"
    _native.set_threads(max(1, task.cpus()))
    return task.partitionId()


def _pack_partition(request: bytes, names: list[str], batches: Batches) -> Batches:
    def rows(blocks: Sequence[bytes | None], report: bytes | None) -> pa.RecordBatch:
        columns = [pa.array(blocks, pa.binary()), pa.array([report] * len(blocks), pa.binary())]
        return pa.record_batch(columns, names=["block", "report"])

    packer = _native.Packer(request, _begin_task())
    for batch in batches:
        yield rows(packer.pack(batch.rename_columns(names)), None)
    yield rows([None], packer.report())


def _scan_partition(request: bytes, batches: Batches) -> Batches:
    partition, task = _begin_task(), _native.Task(request)
    for batch in batches:
        for block in batch["block"]:
            if block.is_valid:
                task.add(np.frombuffer(block.as_buffer(), np.uint8))
    yield pa.record_batch({"answer": [task.answer()], "partition": [partition]})


def _merge(request: bytes, rows: pa.Table) -> pa.Table:
    _begin_task()
    return pa.table({"answer": [_native.Task(request).merge(rows["answer"].to_pylist())]})


def _predict_partition(model: Model, keywords: str, names: list[str], kept: list[int], batches: Batches) -> Batches:
    _begin_task()
    for batch in batches:
        given = pa.table(batch.rename_columns(names))
        copied, added = given.select(kept), model._predict_arrow(given, keywords)
        yield from pa.table(copied.columns + added.columns, names=copied.column_names + added.column_names).to_batches()
