"""The operations but the reductions. Each only describes its request."""

import json
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ._docs import document
from ._dtypes import name_of, numpy_dtype
from ._engine import Options, engine_for
from ._matrices import Array, NativeBytes, Source
from ._request import Request, dtype_name, operand, run_one


def matmul(
    a: Source,
    b: Source,
    out: Source | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    dtype: DTypeLike | None = None,
    subtract: Source | None = None,
    divide: Source | None = None,
    standardize: bool = False,
    missing: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """`alpha * ((a - subtract) / divide) @ b + beta * out`. The shift and the scale are applied on the device.

    `standardize` takes them from each column's mean and deviation. If `out` is a path, `beta` scales the file that
    is there.
    """
    if beta != 0 and out is None:
        raise ValueError("beta scales what out holds, and there is no out")
    factors = [operand(a, options, subtract, divide), operand(b, options)]
    request = Request(
        "matmul", factors, dtype_name(dtype), alpha=alpha, beta=beta, standardize=bool(standardize), missing=missing
    )
    return run_one(request, out, options)


def gram(
    a: Source,
    out: Source | None = None,
    *,
    center: bool = False,
    outer: bool = False,
    dtype: DTypeLike | None = None,
    subtract: Source | None = None,
    divide: Source | None = None,
    standardize: bool = False,
    missing: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """`a.T @ a`, or with `outer`, `a @ a.T`: exactly symmetric, and not divided by the number of rows.

    `center` subtracts the column means: in the same pass, or with `outer` in one before it. A vector is one column.
    Of complex numbers, the transpose is the conjugate one.
    """
    operands, precision = [operand(a, options, subtract, divide)], str(options.get("precision", "full"))
    request = Request(
        "gram",
        operands,
        dtype_name(dtype),
        precision,
        center=bool(center),
        outer=bool(outer),
        standardize=bool(standardize),
        missing=missing,
    )
    return run_one(request, out, options)


def gram_matmul(
    a: Source,
    q: Source,
    out: Source | None = None,
    *,
    center: bool = False,
    dtype: DTypeLike | None = None,
    subtract: Source | None = None,
    divide: Source | None = None,
    standardize: bool = False,
    missing: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """`x.T @ (x @ q)` in one pass, where `x` is `(a - subtract) / divide`.

    `center` and `standardize` measure the columns in a pass of their own, so in a loop pass `subtract` and `divide`.
    """
    operands, precision = [operand(a, options, subtract, divide), operand(q, options)], options.get("precision", "full")
    request = Request(
        "gram_matmul",
        operands,
        dtype_name(dtype),
        str(precision),
        center=bool(center),
        standardize=bool(standardize),
        missing=missing,
    )
    return run_one(request, out, options)


def transpose(
    a: Source,
    out: Source | None = None,
    *,
    axes: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Any:
    """`a.T`, really moved: a new result is in C order. More than two axes take a rotation, as `axes=(1, 2, 0)`."""
    operands, order = [operand(a, options, has_literals=False)], None if axes is None else [*map(operator.index, axes)]
    return run_one(Request("transpose", operands, dtype_name(dtype), axes=order), out, options)


def copy(
    a: Source,
    out: Source | None = None,
    *,
    dtype: DTypeLike | None = None,
    subtract: Source | None = None,
    divide: Source | None = None,
    standardize: bool = False,
    missing: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """`(a - subtract) / divide`, rounded once. With neither, and in its own type, the bits are kept.

    `standardize` takes them from each column's mean and deviation. A constant column becomes zeros.
    A cell whose value is `missing` is read as the mean of its column's other cells.
    """
    request = Request(
        "copy",
        [operand(a, options, subtract, divide)],
        dtype_name(dtype),
        standardize=bool(standardize),
        missing=missing,
    )
    return run_one(request, out, options)


def random(
    shape: int | Sequence[int],
    out: Source | None = None,
    *,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Any:
    """Standard normal numbers, in float32 by default. They depend on the seed and the shape alone."""
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"{seed} is not a seed: expected an integer from 0 to 2**64 - 1")
    return run_one(Request("random", [], dtype_name(dtype), shape=_lengths(shape, most=2), seed=seed), out, options)


class Elementwise(Protocol):
    def __call__(
        self,
        a: Source,
        b: Source,
        out: Source | None = None,
        *,
        dtype: DTypeLike | None = None,
        **options: Unpack[Options],
    ) -> Any: ...


def _elementwise(name: str, word: str, sign: str) -> Elementwise:
    def function(
        a: Source, b: Source, out: Source | None = None, *, dtype: DTypeLike | None = None, **options: Unpack[Options]
    ) -> Any:
        return run_one(Request(word, [operand(a, options), operand(b, options)], dtype_name(dtype)), out, options)

    document(function, name, f"`a {sign} b`, broadcast as in NumPy. The result is a float, for integers too.")
    return function


add = _elementwise("add", "add", "+")
subtract = _elementwise("subtract", "sub", "-")
multiply = _elementwise("multiply", "mul", "*")
divide = _elementwise("divide", "div", "/")


def probe(*sections: str, **options: Unpack[Options]) -> dict[str, Any]:
    """Measures this machine, as `tiled probe --json` does."""
    findings: dict[str, Any] = json.loads(engine_for(options).probe(sections))
    return findings


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64, **options: Unpack[Options]) -> Array:
    """A new array in pinned memory, which the GPU reads and writes directly. It cannot be swapped."""
    lengths, element = _lengths(shape, most=32), numpy_dtype(name_of(dtype))
    size = math.prod(lengths) * element.itemsize
    memory = engine_for(options).pinned(size)
    return np.asarray(NativeBytes(memory, memory.address, size)).view(element).reshape(lengths)


def _lengths(shape: int | Sequence[int], most: int) -> tuple[int, ...]:
    lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if len(lengths) > most or any(length < 0 for length in lengths):
        raise ValueError(f"{shape} is not a shape of at most {most} dimensions")
    return lengths
