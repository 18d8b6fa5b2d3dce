"""Where a result goes: into a new array, into the caller's own array, into a file, or into an object such as Zarr's."""

import math
import os
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ._dtypes import name_of, numpy_dtype
from ._hdf5 import is_dataset
from ._libraries import chunk_edges, element_type, indexed_from_zero
from ._memory import Array, InMemory, Source, on_host, torch_of
from ._on_card import on_card
from ._opened import is_path

_MOST_SCRATCH_BYTES_IN_MEMORY = 256 << 20

_LEAST_SLICE_BYTES = 128 << 20
"""A slice of this size has enough chunks for an object's library to compress them on all the cores."""


def describe_out(out: Source) -> InMemory:
    if found := on_card(out):
        return found
    if not isinstance(out, np.ndarray) and not torch_of(out):
        raise TypeError(
            f"out must be an array, a tensor, a path or an object that takes slices, not {type(out).__name__}"
        )
    return on_host(out)


def destination(
    out: Source | None, shape: tuple[int, ...], dtype: str, is_typed: bool, is_dry: bool, is_read: bool = False
) -> InMemory | str:
    """Where the engine is to write a result.

    `is_typed` says that the caller asked for `dtype`. If not, an array as `out` may have another type. `is_read` says
    that the operation reads what `out` holds.
    """
    if out is None:
        return (
            InMemory.without_elements(shape, dtype) if is_dry else InMemory(np.empty(shape, numpy_dtype(dtype)), dtype)
        )
    if is_path(out):
        return os.fsdecode(out)
    array = _scratch_for(out, shape, dtype, is_read and not is_dry) if takes_slices(out) else describe_out(out)
    if array.layout.shape != shape:
        raise ValueError(f"the result has the shape {shape}, and out has {array.layout.shape}")
    if is_typed and array.dtype != dtype:
        raise TypeError(f"dtype is {dtype}, and out holds {array.dtype}")
    return array


def takes_slices(out: Source | None) -> bool:
    """Whether `out` is an object that can only be written by assigning to its slices, such as an array of Zarr."""
    is_container = hasattr(out, "__setitem__") and not isinstance(out, np.ndarray | Sequence | Mapping)
    # A data frame takes its keys as the names of columns.
    is_container = is_container and not hasattr(out, "columns")
    return is_container and not torch_of(out) and not on_card(out)


def _scratch_for(out: Source, shape: tuple[int, ...], dtype: str, is_read: bool) -> InMemory:
    """An array that takes the result first. A large one lies in an unnamed temporary file.

    The engine writes tiles in its own order, and the object would have to compress a chunk again for each tile. The
    object also keeps its old elements this way if the job fails.
    """
    if getattr(out, "read_only", False) or (is_dataset(out) and out.file.mode == "r"):
        raise ValueError("out is read-only")
    if (own_shape := tuple(getattr(out, "shape", shape))) != shape:
        raise ValueError(f"the result has the shape {shape}, and out has {own_shape}")
    element = element_type(out) if hasattr(out, "dtype") else numpy_dtype(dtype)
    if math.prod(shape) * element.itemsize <= _MOST_SCRATCH_BYTES_IN_MEMORY:
        scratch = np.empty(shape, element)
    else:
        with tempfile.TemporaryFile() as file:
            scratch = np.memmap(file, element, "w+", shape=shape)
    for key in _row_panels(out, scratch) if is_read else ():
        scratch[key] = indexed_from_zero(out)[key]
    return InMemory(scratch, name_of(element))


def assign_slices(out: Source, scratch: Array) -> None:
    for key in _row_panels(out, scratch):
        indexed_from_zero(out)[key] = np.asarray(scratch[key])


def _row_panels(out: Source, scratch: Array) -> Iterator[tuple[slice, ...]]:
    """Cuts `out` into slices of whole chunks."""
    if scratch.ndim == 0:
        yield ()
    elif scratch.size:
        (rows, *others), top = scratch.shape, 0
        edges, *_ = chunk_edges(out, scratch.shape) or [range(rows + 1)]
        least_rows = -(-_LEAST_SLICE_BYTES // (scratch.nbytes // rows))
        while top < rows:
            bottom = min(edges[bisect_left(edges, min(top + least_rows, rows))], rows)
            yield slice(top, bottom), *(slice(0, length) for length in others)
            top = bottom


def mark_written(tensor: Any) -> None:
    """Tells autograd, which would otherwise compute gradients from the new elements of a tensor that it has saved."""
    if (torch := torch_of(tensor)) and not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def map_new_file(descriptor: int, name: Path, shape: Sequence[int], dtype: str) -> Array:
    """A read-only memmap of a result. It is made from the descriptor, because the name may soon be another file's."""
    # Without ml_dtypes, NumPy knows an element of bfloat16 only as two raw bytes.
    element = np.dtype("V2") if dtype == "bf16" and not find_spec("ml_dtypes") else numpy_dtype(dtype)
    # In both formats, the elements follow the header and fill the rest of the file.
    offset = os.fstat(descriptor).st_size - math.prod(shape) * element.itemsize
    mapped = np.memmap(f"/proc/self/fd/{descriptor}", element, "r", offset, tuple(shape))
    mapped.filename = os.fspath(name)
    return mapped
