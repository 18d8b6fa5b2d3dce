"""The operations on Dask arrays. Each chunk is one call on its worker's GPU, and may be larger than that GPU.

A worker uses the first GPU that CUDA_VISIBLE_DEVICES shows it, and keeps one engine for each set of options. Partial
results are merged in pairs as they come, so a worker holds only a few, however many there are.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from numpy.typing import DTypeLike

import tiled_gpu as tg

from . import _native
from ._dtypes import name_of, numpy_dtype
from ._engine import Options, check_names
from ._matrices import Array
from ._reductions import Axis, reduced_axes

__all__ = ["gram", "matmul", "max", "mean", "min", "norm", "std", "sum", "transpose", "var"]


def _chunked(a: object, options: Options, dimensions: Sequence[int] = (2,)) -> da.Array:
    # The options go to the call on each chunk, where an argument such as `out` would mean something else.
    check_names(options)
    array: da.Array = da.asarray(a)
    if array.ndim not in dimensions:
        raise ValueError(f"the array has {array.ndim} dimensions, not {' or '.join(map(str, dimensions))}")
    if np.isnan(array.size):
        raise ValueError("the sizes of the array's chunks are unknown\nhelp: call its compute_chunk_sizes() first")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _result_dtype(statistic: str | None, inputs: Sequence[da.Array], dtype: DTypeLike | None) -> np.dtype[Any]:
    by_default = _native.result_dtype(statistic, [name_of(array.dtype) for array in inputs])
    return numpy_dtype(by_default if dtype is None else name_of(dtype))


def _arithmetic(dtypes: Sequence[DTypeLike]) -> np.dtype[Any]:
    """Partial sums are of this type, even where the result is narrower."""
    return numpy_dtype(_native.result_dtype(None, [name_of(dtype) for dtype in dtypes]))


def transpose(a: object, **options: Unpack[Options]) -> da.Array:
    """`a.T`, with each chunk really moved."""
    array = _chunked(a, options)
    return da.blockwise(tg.transpose, "ji", array, "ij", meta=np.empty((0, 0), array.dtype), **options)


def matmul(a: object, b: object, *, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> da.Array:
    """`a @ b`, with a's chunks down the result and b's across it."""
    left, right = _chunked(a, options, (1, 2)), _chunked(b, options, (1, 2))
    if left.ndim == 1:
        return matmul(left[None], right, dtype=dtype, **options)[0]
    if right.ndim == 1:
        return matmul(left, right[:, None], dtype=dtype, **options)[:, 0]
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply: {left.shape[1]} columns against {right.shape[0]} rows")

    stored = _result_dtype(None, [left, right], dtype)
    arithmetic = _arithmetic([left.dtype, right.dtype, stored])
    product = functools.partial(_partial_product, dtype=arithmetic, **options)
    meta = np.empty((0, 0, 0), arithmetic)
    partials = da.blockwise(product, "ijk", left, "ik", right, "kj", adjust_chunks={"k": 1}, meta=meta)
    return partials.sum(axis=2, split_every=2).astype(stored)


def _partial_product(a: Array, b: Array, dtype: DTypeLike, **options: Unpack[Options]) -> Array:
    return np.expand_dims(tg.matmul(a, b, dtype=dtype, **options), 2)


@dataclass(frozen=True)
class _Moments:
    """Of some samples, in float64: their means, and the sums of their squared distances from those."""

    count: int
    mean: Array
    squares: Array

    def merged(self, other: "_Moments", times: Callable[[Array, Array], Array]) -> "_Moments":
        """Chan's formula, in which nothing cancels."""
        if 0 in (self.count, other.count):
            return self if self.count else other
        count, step = self.count + other.count, other.mean - self.mean
        between = times(step, step) * (self.count * other.count / count)
        mean = self.mean * (self.count / count) + other.mean * (other.count / count)
        return _Moments(count, mean, self.squares + other.squares + between)


def gram(a: object, *, center: bool = False, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> da.Array:
    """`a.T @ a`, as one chunk. `center` subtracts the column means, and each chunk is still read once."""
    array = _chunked(a, options)
    bands = array if array.numblocks[1] == 1 else array.rechunk({0: "auto", 1: -1})
    stored = _result_dtype(None, [array], dtype)
    arithmetic = _arithmetic([array.dtype, stored])
    parts = [dask.delayed(_partial_gram)(band, center, arithmetic, options) for band in bands.to_delayed().flat]
    merge = dask.delayed(functools.partial(_Moments.merged, times=np.outer))
    while len(parts) > 1:
        parts = [merge(*parts[i : i + 2]) if i + 1 < len(parts) else parts[i] for i in range(0, len(parts), 2)]
    return da.from_delayed(parts[0].squares, (array.shape[1],) * 2, np.float64).astype(stored)


def _partial_gram(band: Array, center: bool, dtype: DTypeLike, options: Options) -> _Moments:
    means = tg.mean(band, 0, np.float64, **options) if center else np.zeros(band.shape[1])
    return _Moments(len(band), means, tg.gram(band, center=center, dtype=dtype, **options).astype(np.float64))


def _summarise(
    chunk: Array, axis: tuple[int, ...], keepdims: bool, statistic: str, options: Options, computing_meta: bool = False
) -> object:
    # Dask tries this on an empty chunk in the client, which must not open a GPU for it.
    if computing_meta:
        return chunk
    count = math.prod(chunk.shape[i] for i in axis)
    if statistic in ("var", "std"):
        means, variances = tg.reduce(chunk, ["mean", "var"], axis, np.float64, keepdims=True, **options)
        return _Moments(count, means, variances * count)
    if count == 0 and statistic in ("min", "max"):
        return None
    is_exact = statistic in ("min", "max") or (statistic == "sum" and chunk.dtype.kind in "biu")
    names = ["sum" if statistic == "mean" else statistic]
    return tg.reduce(chunk, names, axis, None if is_exact else np.float64, keepdims=True, **options)[0]


_MERGERS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": np.add,
    "mean": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "norm": lambda a, b: np.where(np.isnan(a + b), np.nan, np.hypot(a, b)),
    "var": functools.partial(_Moments.merged, times=np.multiply),
    "std": functools.partial(_Moments.merged, times=np.multiply),
}


def _merge(nested: object, axis: tuple[int, ...], keepdims: bool, statistic: str) -> Any:
    parts = [part for part in flatten([nested]) if part is not None]
    return functools.reduce(_MERGERS[statistic], parts) if parts else None


def _finish(nested: object, axis: tuple[int, ...], keepdims: bool, statistic: str, count: int, to: DTypeLike) -> Array:
    total = _merge(nested, axis, keepdims, statistic)
    total = total.squares if isinstance(total, _Moments) else total
    total = total / count if statistic in ("mean", "var", "std") else total
    cells: Array = np.asarray(np.sqrt(total) if statistic == "std" else total).astype(to)
    return cells if keepdims else cells.squeeze(axis)


def _reduction(statistic: str) -> Callable[..., da.Array]:
    def function(
        a: object,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        **options: Unpack[Options],
    ) -> da.Array:
        array = _chunked(a, options, (1, 2))
        axes = reduced_axes(axis, array.ndim)
        stored, count = _result_dtype(statistic, [array], dtype), math.prod(array.shape[i] for i in axes)
        if count == 0 and statistic in ("min", "max"):
            raise ValueError(f"there is no {statistic} of no cells")
        return da.reduction(
            array,
            functools.partial(_summarise, statistic=statistic, options=options),
            functools.partial(_finish, statistic=statistic, count=count, to=stored),
            combine=functools.partial(_merge, statistic=statistic),
            axis=axes,
            keepdims=keepdims,
            dtype=stored,
            split_every=2,
            concatenate=False,
            name=statistic,
            meta=np.empty((0,) * array.ndim, stored),
        )

    function.__name__ = function.__qualname__ = statistic
    function.__doc__ = f"As `tiled_gpu.{statistic}`, chunk by chunk."
    return function


sum, mean, var, std, min, max = map(_reduction, ["sum", "mean", "var", "std", "min", "max"])


def norm(
    a: object, *, axis: Axis = None, dtype: DTypeLike | None = None, keepdims: bool = False, **options: Unpack[Options]
) -> da.Array:
    """As `tiled_gpu.norm`, chunk by chunk."""
    return _reduction("norm")(a, axis, dtype, keepdims=keepdims, **options)
