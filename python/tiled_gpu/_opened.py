"""An input that has been opened but not read, with the steps that will prepare it on the device."""

import importlib
import math
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from . import _columns, _native, _sparse
from ._docs import operation
from ._dtypes import DType, name_of, numpy_dtype
from ._engine import real, settings_of
from ._indexing import indexed, is_basic, with_all_axes
from ._libraries import element_type
from ._memory import Array, InMemory, Source, has_partial_strides, on_host, torch_of
from ._objects import can_be_sliced
from ._on_card import on_card

Step: TypeAlias = tuple[str, Any]
"""The name of a step, and its argument. `Step::new` in python/src/inputs.rs lists the names."""

MOVING_STEPS = ("select", "reshape")
"""The steps that only choose and arrange elements, and change no value."""

_FUNCTIONS = {np.log: "log", np.log1p: "log1p", np.exp: "exp", np.sqrt: "sqrt", np.square: "square", np.abs: "abs"}

_OPERATORS = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv"}


class Prepared(NamedTuple):
    """An input followed by one step, after which it has this shape."""

    before: "Opened"
    step: Step
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Opened:
    """What `open` gives: an input of any operation, which reads nothing until an operation uses it.

    Each of the following *steps* gives a new input. They take effect in the order in which they were written, on the
    GPU, as the tiles pass. An input takes up to 16 steps that change its values.

    - `+`, `-`, `*` and `/` with a number, a row or a column;
    - `np.log1p`, `np.log`, `np.exp`, `np.sqrt`, `np.abs` and `np.square`;
    - the methods `clip`, `standardize`, `missing`, `fill` and `reshape`;
    - `.T`, and indexing by slices, integers, masks and arrays of indices.

    `@` multiplies at once, and `numpy.asarray` reads the result. Any other function of NumPy's reads the result first.
    """

    _base: Any
    """A `_native.File`, an `InMemory`, a `Sparse`, a cache's `Held`, a `Prepared`, or the user's object."""
    _indices: tuple[range, ...]
    """The selected indices of each axis of the base."""
    _axes: tuple[int, ...]
    """The base's axes that no integer has indexed, in the order that they have here."""

    @classmethod
    def _all_of(cls, base: Any, shape: Any) -> Self:
        return cls(base, tuple(map(range, shape)), tuple(range(len(shape))))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self._indices[axis]) for axis in self._axes)

    @property
    def ndim(self) -> int:
        return len(self._axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        from ._call import Call  # That module imports this one.

        if isinstance(self._base, Prepared | _native.File):
            return numpy_dtype(_native.copy(Call({}).input(self)).results(None)[0][1])
        return numpy_dtype(name_of(element_type(self._base)) if can_be_sliced(self._base) else self._base.dtype)

    @property
    def T(self) -> Self:
        return replace(self, _axes=self._axes[::-1])

    def __len__(self) -> int:
        if not self._axes:
            raise TypeError("a single number has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> "Opened":
        keys = with_all_axes(list(key) if isinstance(key, tuple) else [key], self.ndim)
        if not all(map(is_basic, keys)):
            return indexed(self, keys)
        indices, kept = list(self._indices), []
        for axis, one in zip(self._axes, keys, strict=True):
            if isinstance(one, slice):
                indices[axis] = indices[axis][one]
                kept.append(axis)
            else:
                index = indices[axis][operator.index(one)]
                indices[axis] = range(index, index + 1)
        return replace(self, _indices=tuple(indices), _axes=tuple(kept))

    def _permuted(self, order: Sequence[int]) -> Self:
        return replace(self, _axes=tuple(self._axes[axis] for axis in order))

    def _then(self, name: str, argument: Any = None, shape: tuple[int, ...] | None = None) -> "Opened":
        shape = self.shape if shape is None else shape
        return Opened._all_of(Prepared(self, (name, argument), shape), shape)

    def __add__(self, shift: Source) -> "Opened":
        return self._then("add", shift)

    def __sub__(self, shift: Source) -> "Opened":
        return self._then("subtract", shift)

    def __mul__(self, factor: Source) -> "Opened":
        return self._then("multiply", factor)

    def __truediv__(self, scale: Source) -> "Opened":
        return self._then("divide", scale)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Opened":
        return self * -1

    def __rsub__(self, minuend: Source) -> "Opened":
        return (-self)._then("add", minuend)

    def __abs__(self) -> "Opened":
        return self._then("apply", "abs")

    def __pow__(self, exponent: float) -> "Opened":
        if exponent not in (2, 0.5):
            raise ValueError(f"the only powers among the steps are 2 and 0.5, not {exponent}\nhelp: use exp and log")
        return self._then("apply", "square" if exponent == 2 else "sqrt")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "__call__" and not keywords:
            is_first, other = inputs[0] is self, inputs[-1 if inputs[0] is self else 0]
            if ufunc in _FUNCTIONS:
                return self._then("apply", _FUNCTIONS[ufunc])
            if ufunc is np.negative:
                return -self
            if ufunc is np.matmul and self.ndim <= 2 and np.ndim(other) <= 2:
                return self @ other if is_first else self.__rmatmul__(other)
            if ufunc in _OPERATORS and self._is_broadcast(other) and (is_first or ufunc is not np.divide):
                return getattr(self, f"__{'' if is_first else 'r'}{_OPERATORS[ufunc]}__")(other)
        if any(isinstance(out, Opened) for out in keywords.get("out", ())):
            return NotImplemented
        arrays = (np.asarray(one) if isinstance(one, Opened) else one for one in inputs)
        return getattr(ufunc, method)(*arrays, **keywords)

    def _is_broadcast(self, other: Any) -> bool:
        """Whether `other` is a real number, or an array that runs along the first or the last axes of this input."""
        if isinstance(other, Opened) or np.iscomplexobj(other) or np.ndim(other) > self.ndim:
            return False
        shape, ones = (1,) * (self.ndim - np.ndim(other)) + np.shape(other), (1,) * self.ndim
        row, column = (*ones[:1], *self.shape[1:]), (*self.shape[:1], *ones[1:])
        return shape in (ones, row, column)

    def clip(self, min: float | None = None, max: float | None = None, out: None = None) -> "Opened":
        """Limits each element to a range. A NaN stays NaN.

        Parameters
        ----------
        min, max
            The lowest and the highest value. None leaves that side open.
        out
            Must be None. `numpy.clip` passes it.

        Returns
        -------
        The input with this step.

        Examples
        --------
        >>> np.asarray(tg.open(np.array([-20.0, 3, 20])).clip(-10, 10))
        array([-10.,   3.,  10.])
        """
        if out is not None or any(np.ndim(limit) for limit in (min, max) if limit is not None):
            raise TypeError("clip takes two numbers as its limits, and no out")
        low, high = -math.inf if min is None else real("min", min), math.inf if max is None else real("max", max)
        return self._then("clip", (float(low), float(high)))

    def standardize(self) -> "Opened":
        """Subtracts each column's mean, and divides by its deviation. A constant column becomes zeros.

        Missing values are skipped, and the deviation's divisor is the number of known values.

        Returns
        -------
        The input with this step.

        Examples
        --------
        >>> np.asarray(tg.open(np.array([[1.0, 7], [5, 7]])).standardize())
        array([[-1.,  0.],
               [ 1.,  0.]])
        """
        return self._then("standardize")

    def missing(self, value: float) -> "Opened":
        """Marks the elements that have this value as missing.

        A missing value stays missing through arithmetic. Reductions and `standardize` skip it. Any other operation
        takes the mean of its column in its place, unless `fill` has replaced it.

        Parameters
        ----------
        value
            A number, or NaN for every NaN.

        Returns
        -------
        The input with this step.

        Examples
        --------
        >>> np.asarray(tg.open(np.array([[1.0], [-127], [3]])).missing(-127)).ravel()
        array([1., 2., 3.])
        """
        return self._then("missing", value)

    def fill(self, values: Source) -> "Opened":
        """Replaces the values that are marked as missing.

        Parameters
        ----------
        values
            A number, a row with a value for each column, or a column with a value for each row.

        Returns
        -------
        The input with this step.

        Examples
        --------
        >>> np.asarray(tg.open(np.array([1.0, np.nan, 3])).missing(np.nan).fill(0))
        array([1., 0., 3.])
        """
        return self._then("fill", values)

    def reshape(self, *shape: Any, order: Literal["C"] = "C") -> "Opened":
        """The same elements in another shape, in C order.

        Parameters
        ----------
        shape
            The new lengths, by themselves or in a tuple. One of them may be -1, and then takes what the others leave.
        order
            Must be "C". `numpy.reshape` passes it.

        Returns
        -------
        The input with this step.

        Examples
        --------
        >>> tg.open(np.zeros((100, 8, 8))).reshape(100, -1).shape
        (100, 64)
        """
        if order != "C":
            raise ValueError(f"an input is reshaped only in C order, not {order!r}\nhelp: transpose it first")
        # An array whose elements take no bytes lets NumPy work out the shape.
        new = np.empty(self.shape, np.dtype([])).reshape(*shape).shape
        return self if new == self.shape else self._then("reshape", new, new)

    def __matmul__(self, other: Source) -> Any:
        from ._operations import matmul  # That module imports this one.

        return matmul(self, other)

    def __rmatmul__(self, other: Source) -> Any:
        from ._operations import matmul  # That module imports this one.

        return matmul(other, self)

    def rmatmat(self, other: Source) -> Any:
        """The conjugate transpose of this matrix, times another. SciPy's solvers call this method.

        Parameters
        ----------
        other
            A matrix or a vector, with as many rows as this matrix.

        Returns
        -------
        The product, as an array.

        Examples
        --------
        >>> tg.open(np.array([[1.0, 2], [3, 4]])).rmatmat(np.ones(2))
        array([4., 6.])
        """
        return np.conj(self.T @ np.conj(other)) if self.dtype.kind == "c" else self.T @ other

    matvec = matmat = __matmul__
    rmatvec = rmatmat

    def linear_operator(self) -> Any:
        """This matrix as SciPy's `LinearOperator`, whose product with a matrix takes one pass.

        SciPy's `aslinearoperator` takes an input too, but then makes one pass for each column of the other factor.

        Returns
        -------
        The operator, for the functions of `scipy.sparse.linalg`.

        Examples
        --------
        >>> tg.open(np.array([[1.0, 2], [3, 4]])).linear_operator() @ np.ones(2)
        array([3., 7.])
        """
        products = {name: getattr(self, name) for name in ("matvec", "rmatvec", "matmat", "rmatmat")}
        return importlib.import_module("scipy.sparse.linalg").LinearOperator(self.shape, dtype=self.dtype, **products)

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> Array:
        from ._operations import copy as read  # That module imports this one.

        if copy is False:
            raise ValueError("an input that is not yet read cannot become an array without a copy")
        return np.asarray(read(self), dtype)

    def __repr__(self) -> str:
        return f"<tiled_gpu.Opened {self.shape} of {self.dtype}>"


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def is_list_of_paths(source: object) -> bool:
    return isinstance(source, list | tuple) and len(source) > 0 and all(map(is_path, source))


def in_memory(source: Source, raw_is_bf16: bool = False) -> InMemory | None:
    """Describes an array or a tensor, wherever it lies. Gives None for a path or an object that must be sliced."""
    if isinstance(source, np.ndarray | np.generic):
        return on_host(source, raw_is_bf16)
    if (
        is_list_of_paths(source)
        or _columns.is_column(source)
        or _sparse.is_sparse(source)
        or _sparse.is_annotated(source)
    ):
        return None
    if found := on_card(source):
        return found
    is_lazy = is_path(source) or (can_be_sliced(source) and not torch_of(source))
    return None if is_lazy else on_host(source, raw_is_bf16)


@operation
def open(source: Source, *, input_dtype: Literal["bf16"] | None = None) -> Opened:
    """Opens any input, so that it can be selected from and prepared before an operation reads it.

    Only headers are read, and of a sparse matrix its `indptr`.

    Parameters
    ----------
    source
        A path such as "shards/", "a.parquet:emb" or "cohort.bed", a list of paths, an array, a tensor, a sparse matrix
        of SciPy's or AnnData's, a column of polars, pandas or pyarrow, or an object with `shape`, `dtype` and slicing,
        such as a dataset of h5py.
    input_dtype
        "bf16" says that elements of two raw bytes are bfloat16.

    Returns
    -------
    An `Opened`, which is an input of any operation. Its help lists the steps.

    Examples
    --------
    >>> counts = np.array([[1.0, 3], [0, 0], [2, 2]])
    >>> totals = counts.sum(axis=1, keepdims=True)
    >>> tg.mean((tg.open(counts) / totals)[totals[:, 0] > 0], axis=0)
    array([0.375, 0.625])
    """
    settings_of({"input_dtype": input_dtype})
    if isinstance(source, Opened):
        return source
    if _sparse.is_annotated(source):
        return open(source.X, input_dtype=input_dtype)
    if _sparse.is_sparse(source):
        sparse = _sparse.describe(source)
        return Opened._all_of(sparse, sparse.shape)
    if _columns.is_column(source):
        numbers, has_nulls = _columns.convert(source)
        return open(numbers).missing(_native.NULL) if has_nulls else open(numbers)
    if is_path(source) or is_list_of_paths(source):
        names = os.fsdecode(source) if is_path(source) else list(map(os.fsdecode, source))
        source = _native.File(names, input_dtype == "bf16")
    elif not _needs_converting(source) and (array := in_memory(source, input_dtype == "bf16")):
        return Opened._all_of(array, array.layout.shape)
    return Opened._all_of(source, source.shape)


def _needs_converting(source: Source) -> bool:
    """Whether this is an array that the engine cannot read where it lies, and reads through slices instead."""
    return isinstance(source, np.ndarray) and (not source.dtype.isnative or has_partial_strides(source))
