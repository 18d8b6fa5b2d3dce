"""Describes arrays, tensors and files to the engine, without copying them."""

import os
import sys
import weakref
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import name_of
from ._engine import Options
from ._objects import can_be_sliced
from ._on_card import on_card
from ._opened import Part, open

Array: TypeAlias = NDArray[Any]
Source: TypeAlias = Any
"""An array, a tensor, a cache, any input of the command, or an object with `shape`, `dtype` and slicing."""


class NativeBytes:
    """Lets NumPy make an array of bytes that `owner` holds, and keeps that alive."""

    def __init__(self, owner: object, address: int, length: int) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "shape": (length,), "typestr": "|u1", "data": (address, False)}


@dataclass(frozen=True, eq=False)
class Matrix:
    """An array in memory."""

    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, and for two axes at least: a vector is one row."""
    array: Array | None = None
    """Keeps the address valid."""
    is_on_card: bool = False
    gpu: int | None = None

    @staticmethod
    def without_cells(shape: tuple[int, ...], dtype: str) -> "Matrix":
        """To plan with, or to ask for a result's type."""
        return Matrix(0, dtype, shape, (shape[-1] if shape else 0, 1))


@dataclass(eq=False)
class Held:
    """What a cache shares with its transposes and its slices."""

    cache: _native.Cache
    source: "Described | None"
    """None once it is closed."""
    engine: _native.Engine
    options: Options


caches: "weakref.WeakSet[Held]" = weakref.WeakSet()
"""No `out` may overlap the source of any of these."""


@dataclass(frozen=True, eq=False)
class CachedPart:
    held: Held
    ranges: tuple[range, range]
    """Of the source's rows and columns."""
    transposed: bool = False

    @property
    def cache(self) -> _native.Cache:
        return self.held.cache

    @property
    def axes(self) -> list[tuple[int, int, int]]:
        return [(own.start, len(own), own.step if len(own) > 1 else 1) if own else (0, 0, 1) for own in self.ranges]


Described: TypeAlias = Matrix | Part | CachedPart | float
"""A float is a literal, which never widens a result's type."""


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def describe(source: Source, raw_is_bf16: bool, is_kept: bool = False) -> Matrix | Part | CachedPart:
    """`is_kept` says that the description serves more than one call."""
    if isinstance(part := getattr(source, "_cached", None), CachedPart):
        if part.held.source is None:
            raise ValueError("the cache is closed\nhelp: use it inside its `with` block, or make a new one")
        return part
    is_in_memory = isinstance(source, np.ndarray | np.generic) or torch_of(source) or on_card(source)
    if is_path(source) or (can_be_sliced(source) and not is_in_memory):
        opened = open(source, input_dtype="bf16" if raw_is_bf16 else None)
        if (source := opened._in_memory()) is None:
            return opened._part(is_kept)
    return describe_array(source, raw_is_bf16)


def describe_array(source: Source, raw_is_bf16: bool = False) -> Matrix:
    if card := on_card(source):
        array, dtype = card.layout, card.dtype
        if array.ndim > 2:
            raise ValueError(f"an array on a GPU may have two dimensions, not {array.ndim}\nhelp: reshape it")
    else:
        array, is_bf16 = _as_array(source)
        dtype = "bf16" if is_bf16 or (raw_is_bf16 and array.dtype == "V2") else name_of(array.dtype)
    if any(stride % array.itemsize for stride in array.strides):
        raise ValueError("the array's strides are not whole elements\nhelp: copy it with numpy.ascontiguousarray")
    strides = (0, 0, *(stride // array.itemsize for stride in array.strides))[-max(array.ndim, 2) :]
    return Matrix(array.ctypes.data, dtype, array.shape, strides, array, card is not None, card.gpu if card else None)


def torch_of(source: object) -> Any:
    """The module torch, if this is one of its tensors."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(source, torch.Tensor) else None


def _as_array(source: Source) -> tuple[Array, bool]:
    """With whether its 16-bit integers stand for bfloat16."""
    if torch := torch_of(source):
        is_bf16 = source.dtype == torch.bfloat16
        return (source.detach().view(torch.int16) if is_bf16 else source.detach()).numpy(), is_bf16
    if isinstance(source, np.ma.MaskedArray):
        raise TypeError("a mask would be ignored\nhelp: pass array.filled(value)")
    if not isinstance(source, list | tuple | range | int | float | complex) and not hasattr(source, "__array__"):
        advice = "pass an array, a tensor, a path, or an object with shape, dtype and slicing"
        raise TypeError(f"{type(source).__name__} is not a matrix\nhelp: {advice}")
    return np.asarray(source), False
