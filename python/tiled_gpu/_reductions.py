"""Statistics of a whole matrix, or along an axis."""

import operator
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, Unpack

from numpy.typing import DTypeLike

from . import _native
from ._docs import document
from ._engine import Options, matrix_of, run
from ._matrices import Source
from ._results import Result

Axis: TypeAlias = int | tuple[int, ...] | None


def reduced_axes(axis: Axis, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    given = [operator.index(one) for one in (axis if isinstance(axis, tuple) else [axis])]
    axes = {one % ndim for one in given if -ndim <= one < ndim}
    if not axes or len(axes) < len(given):
        raise ValueError(f"an array of {ndim} dimensions has no axis {axis}")
    return tuple(sorted(axes))


def reduce(
    a: Source,
    statistics: Sequence[str],
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Sequence[Source | None] | None = None,
    *,
    keepdims: bool = False,
    **options: Unpack[Options],
) -> tuple[Any, ...]:
    """Several of "sum", "mean", "var", "std", "min", "max" and "norm", in one pass. `out` has one entry for each."""
    if isinstance(statistics, str) or not isinstance(out, list | tuple | None):
        raise TypeError("statistics and out are lists, with one entry for each result")
    cells = matrix_of(a, options)
    reduced = reduced_axes(axis, cells.ndim)
    shape = tuple(1 if i in reduced else n for i, n in enumerate(cells.numpy_shape) if keepdims or i not in reduced)
    per = "matrix" if len(reduced) == cells.ndim else ("column", "row")[reduced[0]]
    results = [
        Result.of(own, shape, dtype, _native.result_dtype(statistic, [cells.dtype]))
        for statistic, own in zip(statistics, [None] * len(statistics) if out is None else out, strict=True)
    ]
    run(["reduce", per, *statistics], [(cells, None, None)], results, options)
    return tuple(result.value() for result in results)


class Reduction(Protocol):
    def __call__(
        self,
        a: Source,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Source | None = None,
        *,
        keepdims: bool = False,
        **options: Unpack[Options],
    ) -> Any: ...


def _reduction(name: str, doc: str) -> Reduction:
    def function(
        a: Source,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Source | None = None,
        *,
        keepdims: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        return reduce(a, [name], axis, dtype, [out], keepdims=keepdims, **options)[0]

    document(function, name, doc)
    return function


sum = _reduction("sum", "The sum, compensated in float64. Of integers, it is an exact 64-bit integer.")
mean = _reduction("mean", "The mean.")
var = _reduction("var", "The variance, divided by the count. A large mean does it no harm.")
std = _reduction("std", "The root of the variance.")
min = _reduction("min", "The least cell, or NaN if there is one.")
max = _reduction("max", "The greatest cell, or NaN if there is one.")


def norm(
    a: Source,
    *,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Source | None = None,
    keepdims: bool = False,
    **options: Unpack[Options],
) -> Any:
    """The root of the sum of the squares. `axis` must be named, because NumPy has the norm's order in its place."""
    return reduce(a, ["norm"], axis, dtype, [out], keepdims=keepdims, **options)[0]
