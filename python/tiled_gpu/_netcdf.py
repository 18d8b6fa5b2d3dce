"""Lets several threads decompress a NetCDF-4 variable that xarray has opened. The NetCDF library takes one at a time.

A variable that xarray has not loaded is a chain of lazy arrays, which slice it, scale it and mask its fill values. The
last array of the chain reads the file. A copy of the chain gets another last array, which reads the same chunks of HDF5
through the engine. So every value is still worked out by xarray's own code.
"""

import copy
import importlib
import math
from contextlib import suppress
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from . import _native
from ._hdf5 import ChunkGrid, grid_of
from ._memory import Array

_NETCDF_ARRAYS = ("NetCDF4ArrayWrapper", "H5NetCDFArrayWrapper")


def with_own_reader(source: Any) -> Any:
    """The same `DataArray` or `Variable`, in which the engine reads whichever compressed NetCDF files it can."""
    variable = copy.copy(getattr(source, "variable", source))
    # xarray reads the file itself if h5py is not installed, or if the chain lacks a private attribute used here.
    with suppress(ImportError, AttributeError, KeyError, OSError):
        elements = math.prod(source.shape)
        variable._data = (_rewritten if source.chunks is None else _rewritten_graph)(variable._data, elements)
        return variable
    return source


def _rewritten_graph(array: Any, elements_read: int) -> Any:
    """In a Dask array, each file's chain is the only entry of a layer whose name starts with "original"."""
    graph = array.dask.copy()
    for name in [name for name in graph.layers if name.startswith("original-")]:
        graph.layers[name] = type(graph.layers[name])({name: _rewritten(graph.layers[name][name], elements_read)})
    return type(array)(graph, array.name, array.chunks, meta=array)


def _rewritten(lazy: Any, elements_read: int) -> Any:
    if (
        type(lazy).__name__ in _NETCDF_ARRAYS
        and lazy.datastore._mode == "r"
        and isinstance(path := lazy.datastore._filename, str)
    ):
        with importlib.import_module("h5py").File(path, "r") as file:
            dataset = file[lazy.datastore._group or "/"][lazy.variable_name]
            is_same = (dataset.shape, dataset.dtype) == (lazy.shape, lazy.dtype)
            grid = is_same and dataset.compression and grid_of(dataset, elements_read)
            return _ChunkedArray(path, grid, lazy.dtype.newbyteorder("=")) if grid else lazy
    if type(lazy).__module__.startswith("xarray.") and hasattr(lazy, "array"):
        lazy = copy.copy(lazy)
        lazy.array = _rewritten(lazy.array, elements_read)
    return lazy


class _ChunkedArray(BackendArray):  # type: ignore[misc]
    """The stored elements of a variable, as a backend of xarray.

    Each read opens the file anew, so thousands of files take no descriptors, and Dask can send the array to a worker.
    """

    def __init__(self, path: str, grid: ChunkGrid, dtype: np.dtype[Any]) -> None:
        self._path, self._grid, self.shape, self.dtype = path, grid, grid.shape, dtype

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> Array:
        """Takes an integer or a rising slice for each axis."""
        taken = [range(length)[index] for length, index in zip(self.shape, key, strict=True)]
        block = [(axis.start, len(axis), axis.step) if isinstance(axis, range) else (axis, 1, 1) for axis in taken]
        with open(self._path, "rb") as file:
            elements = _native.Chunks(file.fileno(), self._path, self._grid, has_a_writer=False).read(block)
        return np.frombuffer(elements, self.dtype).reshape([len(axis) for axis in taken if isinstance(axis, range)])
