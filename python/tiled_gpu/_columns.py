"""Turns a column of polars, pandas or pyarrow into a vector of numbers, or a matrix with a row for each list."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._libraries import is_instance
from ._memory import Array

_NO_LIST = -1
"""The length of a row that is null."""


class _Lists(NamedTuple):
    """Some rows of a column of lists."""

    lengths: Array
    elements: Array
    """All the lists, one after the other."""
    is_null: Array
    """For each element, whether it is null."""


def is_column(source: Any) -> bool:
    """Whether this is a column that NumPy cannot view as it is. It can view a pandas series of plain numbers."""
    if is_instance(source, "pandas", "Series"):
        return not isinstance(source.dtype, np.dtype) or source.dtype == object
    return is_instance(source, "polars", "Series") or is_instance(source, "pyarrow", "Array", "ChunkedArray")


def convert(column: Any) -> tuple["ListColumn | Array", bool]:
    """Gives an input with the column's numbers, and tells whether that input has nulls, which are `_native.NULL`."""
    if is_instance(column, "pandas", "Series"):
        if not is_instance(column.dtype, "pandas", "ArrowDtype"):
            return _convert_pandas(column)
        column = column.array.__arrow_array__()
    if is_instance(column, "polars", "Series"):
        if is_instance(column.dtype, "polars", "List", "Array"):
            return ListColumn(column, _polars_lists), False
        return _with_nulls(column.to_numpy(), column.is_null())
    if is_instance(column.type, "pyarrow", "ListType", "LargeListType", "FixedSizeListType"):
        return ListColumn(column, _arrow_lists), False
    return _with_nulls(np.asarray(column), column.is_null())


def _with_nulls(numbers: Array, is_null: Any) -> tuple[Array, bool]:
    """Only a float64 can tell a null from a NaN."""
    if not (is_null := np.asarray(is_null)).any():
        return numbers, False
    return np.where(is_null, _native.NULL, numbers.astype(np.float64)), True


def _convert_pandas(series: Any) -> tuple["ListColumn | Array", bool]:
    if series.dtype == object and any(map(_is_list, series)):
        return ListColumn(series.to_numpy(), _object_lists), False
    # The nullable types, such as Int64 and Float32, name the type of NumPy that they extend.
    stored = getattr(series.dtype, "numpy_dtype", None)
    if stored is not None and series.hasnans:
        return _with_nulls(series.to_numpy(np.float64, na_value=np.nan), series.isna())
    return series.to_numpy(stored), False


class ListColumn:
    """A matrix whose rows are the lists of a column. It converts only the rows that a slice asks for."""

    def __init__(self, column: Any, unpack: Callable[[Any], _Lists]) -> None:
        self._column, self._unpack = column, unpack
        first = unpack(column[:1])
        self.shape, self.dtype = (len(column), len(first.elements)), first.elements.dtype
        self._checked(first, range(1))

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        rows, cols = key
        return self._checked(self._unpack(self._column[rows]), range(len(self._column))[rows])[:, cols]

    def _checked(self, lists: _Lists, rows: range) -> Array:
        width = self.shape[1]
        if len(odd := np.flatnonzero(lists.lengths != width)):
            length = lists.lengths[odd[0]]
            fault = "is null" if length == _NO_LIST else f"has {length} elements, but row 0 has {width}"
        elif len(odd := np.flatnonzero(lists.is_null) // max(width, 1)):
            fault = "has a null among its elements"
        else:
            return lists.elements.reshape(len(lists.lengths), width)
        advice = "every row needs a list of the same length, with no nulls; filter the other rows out, or fill them"
        raise ValueError(f"cannot read the column: row {rows[odd[0]]} {fault}\nhelp: {advice}")


def _polars_lists(series: Any) -> _Lists:
    lists = series.arr if is_instance(series.dtype, "polars", "Array") else series.list
    lengths, elements = lists.len().cast(int).fill_null(_NO_LIST).to_numpy(), series.explode()
    return _Lists(lengths, elements.to_numpy(), elements.is_null().to_numpy())


def _arrow_lists(array: Any) -> _Lists:
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    lengths, elements = np.asarray(array.value_lengths().fill_null(_NO_LIST)), array.flatten()
    return _Lists(lengths, np.asarray(elements), np.asarray(elements.is_null() if elements.null_count else False))


def _object_lists(rows: Array) -> _Lists:
    lengths = np.array([len(row) if _is_list(row) else _NO_LIST for row in rows])
    elements = np.concatenate([row for row in rows if _is_list(row)] or [[]])
    return _Lists(lengths, elements, np.asarray(elements.dtype == object and [one is None for one in elements]))


def _is_list(row: object) -> bool:
    return isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)
