"""Where a result goes: a new array, the caller's own, or a file."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._dtypes import numpy_dtype
from ._matrices import Array, Matrix, NativeBytes, Source, describe_array, is_path, torch_of
from ._on_card import on_card
from ._overlap import overlaps_itself

_LENGTH_BYTES = 8
"""A .safetensors file starts with the length of its header."""


@dataclass(frozen=True, eq=False)
class Result:
    home: Matrix | _native.Grown | str
    out: Source | None
    grown_like: Array | None = None
    """An array of no rows, with the type and the other axes of a result that grows."""

    @staticmethod
    def of(out: Source | None, shape: tuple[int, ...], dtype: str, *, is_typed: bool, is_dry: bool) -> "Result":
        """Unless `dtype` was asked for, which `is_typed` says, an array as `out` may have another."""
        if out is None and is_dry:
            return Result(Matrix.without_cells(shape, dtype), None)
        if out is None:
            return Result(describe_array(np.empty(shape, numpy_dtype(dtype))), None)
        if is_path(out):
            return Result(os.fsdecode(out), out)

        if not isinstance(out, np.ndarray) and not torch_of(out) and not on_card(out):
            raise TypeError(f"out must be an array, a tensor or a path, not {type(out).__name__}")
        matrix = describe_array(out)
        if matrix.shape != shape:
            raise ValueError(f"the result has the shape {shape}, and out has {matrix.shape}")
        if is_typed and matrix.dtype != dtype:
            raise TypeError(f"dtype is {dtype}, and out holds {matrix.dtype}")
        if matrix.array is None or not matrix.array.flags.writeable:
            raise ValueError("out is read-only")
        if len(shape) > 2 and not matrix.array.flags.c_contiguous:
            raise ValueError("with more than two dimensions, out must be dense and in C order")
        if overlaps_itself(matrix.array):
            raise ValueError("out has cells that share their memory")
        return Result(matrix, out)

    @staticmethod
    def growing(out: Source | None, shape: tuple[int, ...], dtype: str) -> "Result":
        """For a result whose first axis is known only afterwards."""
        if out is None:
            return Result(_native.Grown(dtype), None, np.empty(shape, numpy_dtype(dtype)))
        if not is_path(out):
            raise TypeError("the size of this result is not known beforehand, so only a path can take it")
        return Result(os.fsdecode(out), out)

    def mark_written(self) -> None:
        """Tells autograd, which would else compute gradients from the new cells of a tensor that it has saved."""
        tensor: Any = self.out
        if (torch := torch_of(tensor)) and not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)

    def value(self, new_files: Iterator[Array]) -> Any:
        """The next of the new files; the caller's own array; or else a new array or number."""
        if isinstance(self.home, str):
            return next(new_files)
        if isinstance(self.home, _native.Grown):
            like: Any = self.grown_like
            return np.asarray(NativeBytes(self.home, *self.home.cells())).view(like.dtype).reshape(-1, *like.shape[1:])
        array: Any = self.home.array
        return self.out if self.out is not None else array if array.ndim else array[()]


def map_new_file(descriptor: int, name: Path) -> Array:
    """A read-only memmap. It is made from the descriptor, because the name may soon be another file's."""
    path, start = f"/proc/self/fd/{descriptor}", os.pread(descriptor, _LENGTH_BYTES, 0)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        mapped: np.memmap[Any, Any] = np.load(path, mmap_mode="r")
    else:
        length = int.from_bytes(start, "little")
        tensor = json.loads(os.pread(descriptor, length, _LENGTH_BYTES))["data"]
        dtype = np.dtype("V2") if tensor["dtype"] == "BF16" else numpy_dtype(tensor["dtype"].lower())
        mapped = np.memmap(path, dtype, "r", _LENGTH_BYTES + length, tuple(tensor["shape"]))
    mapped.filename = os.fspath(name)
    # Of bfloat16, the file says only "2 raw bytes".
    return mapped.view(numpy_dtype("bf16")) if mapped.dtype == "V2" and find_spec("ml_dtypes") else mapped
