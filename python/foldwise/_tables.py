"""Users' tables to Arrow, and results back to the kind of table that was given."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain
from numbers import Number
from os import PathLike
from typing import Any, TypeAlias

Path: TypeAlias = str | PathLike[str]
Frame: TypeAlias = Any
"""A path, a pandas, polars, pyarrow or Spark table, a dict of columns, a list of records or any Arrow stream."""


def is_a(table: Frame, module: str, name: str) -> bool:
    """Whether the table is a `module.name`. A package that is not loaded has made no table, so none is imported."""
    return module in sys.modules and isinstance(table, getattr(sys.modules[module], name))


def readable(table: Frame) -> Frame:
    """The table as a path, an Arrow stream or a cluster. A pandas index is not a column."""
    if is_a(table, "pyspark.sql", "DataFrame"):
        from foldwise._spark import SparkCluster

        return SparkCluster(table)
    if is_a(table, "pandas", "DataFrame") or isinstance(table, Mapping) or _is_records(table):
        import pyarrow as pa

        columns = _list_columns(table)
        return pa.table([_column(cells) for _, cells in columns], names=[str(name) for name, _ in columns])
    if is_a(table, "polars", "LazyFrame") or is_a(table, "polars", "DataFrame"):
        polars = sys.modules["polars"]
        frame = table.collect() if isinstance(table, polars.LazyFrame) else table
        # polars exports a Null column with a buffer, which Arrow's C interface does not allow.
        return frame.cast({polars.Null: polars.String}) if polars.Null in frame.dtypes else frame
    is_column = is_a(table, "pandas", "Series")
    if isinstance(table, str | PathLike) or (hasattr(table, "__arrow_c_stream__") and not is_column):
        return table
    raise TypeError(f"a table is a path, or a pandas, polars or pyarrow table, not {type(table).__name__}")


def is_row(table: Frame) -> bool:
    """Whether it is a mapping of single values, and not of columns."""
    if not isinstance(table, Mapping) or not table:
        return False
    return all(isinstance(cell, str | bytes) or not hasattr(cell, "__iter__") for cell in table.values())


def _is_records(table: Frame) -> bool:
    return isinstance(table, list | tuple) and len(table) > 0 and all(isinstance(row, Mapping) for row in table)


def _list_columns(table: Frame) -> list[tuple[Any, Any]]:
    """The name and cells of each column of a pandas frame, a dict of columns or a list of records."""
    if isinstance(table, list | tuple):
        return [(name, [row.get(name) for row in table]) for name in dict.fromkeys(chain.from_iterable(table))]
    columns = list(table.items())
    if scalars := [name for name, cells in columns if isinstance(cells, str | Number | None)]:
        raise TypeError(f"a dict is a table of columns, but {scalars[0]!r} holds one value; put it in a list")
    # `DataFrame.to_dict()` gives each column as a mapping from the index to the cell.
    index = dict.fromkeys(chain.from_iterable(cells for _, cells in columns if isinstance(cells, Mapping)))
    return [(name, list(map(cells.get, index)) if isinstance(cells, Mapping) else cells) for name, cells in columns]


def _column(cells: Any) -> Any:
    import pyarrow as pa

    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        array = None
    if array is None or isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
        # Mixed cells, periods and intervals are read from their text, as they would be from a file.
        return pa.array([None if _is_missing(cell) else str(cell) for cell in cells], pa.string())
    return array


def _is_missing(cell: object) -> bool:
    return cell is None or str(cell) in ("nan", "NaT", "<NA>")


def like(given: Frame, result: Frame, copied: Collection[str] = ()) -> Frame:
    """An Arrow result as a pandas frame with the given one's index, as a polars frame, or else as a pyarrow table.

    The columns named in `copied` are taken from the given table, so that they keep their types. `["all"]` stands
    for every column, as it does in `keep`.
    """
    import pyarrow as pa

    table = pa.table(result)
    if list(copied) == ["all"] and "all" not in table.column_names:
        copied = table.column_names
    if is_a(given, "pandas", "DataFrame"):
        frame = table.to_pandas().set_axis(given.index)
        for name in _unique(given.columns, copied, table):
            frame[name] = given[name].array
        return frame
    if is_a(given, "polars", "LazyFrame"):
        return sys.modules["polars"].LazyFrame(table)
    if is_a(given, "polars", "DataFrame"):
        names = _unique(given.columns, copied, table)
        return sys.modules["polars"].DataFrame(table).with_columns(given[name] for name in names)
    if isinstance(given, pa.Table):
        for name in _unique(given.column_names, copied, table):
            table = table.set_column(table.column_names.index(name), given.field(name), given[name])
    return table


def restore_table(given: Frame, source: Frame, result: Frame) -> Frame:
    """Returns `given` with the cells in which `result` differs from `source`, which is `readable(given)`.

    Arrow does not represent every pandas or polars type, so unchanged cells are taken from `given` itself.
    """
    import pyarrow as pa

    result = pa.table(result)
    if is_a(given, "pandas", "DataFrame"):
        frame = given.copy()
        for index, (before, after) in enumerate(zip(source.columns, result.columns, strict=True)):
            if not pa.types.is_nested(before.type) and not before.equals(after):
                frame.isetitem(index, _patch_series(frame.iloc[:, index], before, after))
        return frame
    if is_a(given, "polars", "LazyFrame") or is_a(given, "polars", "DataFrame"):
        frame = sys.modules["polars"].DataFrame(result)
        schema = given.collect_schema()
        nulls = [frame[name].cast(dtype) for name, dtype in schema.items() if dtype == sys.modules["polars"].Null]
        frame = frame.with_columns(nulls)
        return frame.lazy() if is_a(given, "polars", "LazyFrame") else frame
    return result


def _patch_series(series: Any, before: Any, after: Any) -> Any:
    """Returns a pandas column with the cells in which its Arrow form `after` differs from `before`."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if before.type != after.type:
        # Cleaned integers have fractions.
        return after.to_pandas().set_axis(series.index)
    if pa.types.is_dictionary(before.type):
        before, after = before.cast(before.type.value_type), after.cast(after.type.value_type)
    is_changed = pc.and_(after.is_valid(), pc.not_equal(before, after).fill_null(True))
    values = after.filter(is_changed)
    rows = np.flatnonzero(is_changed.to_numpy())
    if isinstance(series.dtype, pd.SparseDtype):
        return _patch_series(series.sparse.to_dense(), before, after).astype(series.dtype)
    patched = series.copy()
    if pa.types.is_string(before.type) and not pd.api.types.is_string_dtype(series.dropna()):
        # The column was read from the text of its objects, so a level is restored from a cell with the same text.
        origins = pc.index_in(values, before).to_pylist()
        cells = zip(origins, values.to_pylist(), strict=True)
        patched.iloc[rows] = [_parse_cell(text, series) if row is None else series.iloc[row] for row, text in cells]
    else:
        patched.iloc[rows] = values.to_pandas().array
    return patched


def _parse_cell(text: str, series: Any) -> Any:
    """Converts a new value, which the engine wrote as text, to the type of `series`."""
    import pandas as pd

    if isinstance(series.dtype, pd.PeriodDtype):
        return pd.Period(text, series.dtype.freq)
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text


def _unique(names: Collection[str], wanted: Collection[str], result: Any) -> list[str]:
    """The wanted names that stand just once among `names`, and also in the result."""
    counts, written = Counter(names), set(result.column_names)
    return [name for name in wanted if counts[name] == 1 and name in written]
